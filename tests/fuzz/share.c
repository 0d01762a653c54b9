// SPDX-License-Identifier: MIT
/* A shared capture: trace for the extractor, a client's request, and the service's messages. */
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "capture/share/extract.h"
#include "capture/share/wire.h"
#include "service/share-request.h"
#include "support/etm-builder.h"
#include "support/words.h"

#define MAX_MESSAGES 8

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len);

static bool is_odd(void *context, int32_t tid)
{
	return tid & 1;
}

static void extract(const uint8_t *bytes, size_t len)
{
	const struct trace_stream stream = etm_unit(PROTOCOL_ETE, 0x10, ETM_CONFIG_TIMESTAMPS);
	struct trace_config config = { 0 };
	struct extractor *extractor;

	trace_config_add_sink(&config, "sink", len & 1 ? FRAMING_FRAMES : FRAMING_NONE);
	trace_config_add_stream(&config, &stream);
	extractor = extractor_new(&config, is_odd, NULL);
	for (size_t at = 0, part; at < len; at += part) {
		CLEANUP(chunk_put) struct chunk *chunk = NULL;

		part = MIN(1U + bytes[at], len - at);
		chunk = chunk_new(part);
		memcpy(chunk->data, bytes + at, part);
		chunk_put(extractor_run(extractor, chunk));
	}
	extractor_free(extractor);
	trace_config_clear(&config);
}

/* The input's keys replace those of a valid request. */
static void request(const uint8_t *bytes, size_t len)
{
	static const char *const words[] = {
		"{\"pids\":[", "],\"comm\":\"", "\",\"cgroup\":\"", "\",\"levels\":", "}", NULL,
	};
	CLEANUP(free) char *text = words_expand(bytes, &len, words);
	CLEANUP(json_decref) json_t *changes = json_loadb(text, len, 0, NULL);
	CLEANUP(json_decref) json_t *json = NULL;
	struct share_request share = { .reader = 1 };
	struct capture_settings settings;

	settings_init(&share.needs);
	settings_init(&settings);
	settings_set(&settings, "comm", "planner");
	json = share_request_json(&share);
	json_object_update(json, changes);
	if (!share_request_parse(json, &share))
		share_request_merge(&share, &settings);
}

/* A byte for the kind, one for the body's length in words, and one for the head's. */
static void receive(const uint8_t *bytes, size_t len)
{
	struct wire_state state = { 0 };
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair))
		abort();
	for (size_t at = 0, n = 0; at + 3 < len && n < MAX_MESSAGES; n++) {
		struct wire_head head = { bytes[at] % 8, .len = 4U * bytes[at + 1] };
		size_t part = MIN(bytes[at + 2], len - at - 3);

		memcpy(&head.chunk, bytes + at + 3, part);
		at += 3 + part;
		head.len = MIN(head.len, len - at);
		send(pair[0], &head, sizeof(head), MSG_DONTWAIT);
		if (head.len)
			send(pair[0], bytes + at, head.len, MSG_DONTWAIT);
		at += head.len;
	}
	close(pair[0]);
	while (wire_receive(pair[1], &state) >= 0)
		continue;
	wire_state_clear(&state);
	close(pair[1]);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
	extract(bytes, len);
	request(bytes, len);
	receive(bytes, len);
	return 0;
}
