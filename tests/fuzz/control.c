// SPDX-License-Identifier: MIT
/* The control protocol: a request as the service reads it, and packets as csmonctl does. */
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "service/control.h"
#include "service/snapshot-request.h"
#include "support/scratch.h"
#include "support/words.h"

#define MAX_PACKETS 8

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len);

/* Packets are separated by newlines. */
static void receive(const char *text, size_t len)
{
	CLEANUP(atomic_dir_free) struct atomic_dir *dir = NULL;
	CLEANUP(json_decref) json_t *reply = NULL;
	const char *end = text + len;
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair) ||
	    atomic_dir_create(scratch_path("out"), &dir))
		abort();
	for (int i = 0; i < MAX_PACKETS && text < end; i++) {
		const char *next = memchr(text, '\n', end - text) ?: end;

		send(pair[0], text, next - text, MSG_DONTWAIT);
		text = next + 1;
	}
	close(pair[0]);
	control_await(pair[1], &dir->out, &reply);
	close(pair[1]);
	if (!access(scratch_path("escaped"), F_OK))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
	static const char *const words[] = {
		"{\"command\":",    "\"snapshot\"", "\"focus\"",   ",\"pid\":",
		",\"stream\":true", ",\"label\":",  ",\"last\":",  ",\"comm\":",
		"\"self\"",	    "\"2s\"",	    "}",	   "{\"error\":\"",
		"{\"path\":\"",	    "\"}",	    "trace-0.bin", "../",
		"escaped",	    "\\u0000",	    NULL,
	};
	CLEANUP(free) char *text = words_expand(bytes, &len, words);
	CLEANUP(json_decref) json_t *request = NULL;
	struct snapshot_request snapshot;
	const char *command;

	if (!control_parse(text, len, &request, &command) &&
	    !snapshot_request_parse(request, 1, &snapshot))
		free(snapshot_request_text(&snapshot));
	receive(text, len);
	return 0;
}
