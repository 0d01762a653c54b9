// SPDX-License-Identifier: MIT
#include <sys/socket.h>
#include <unistd.h>
#include <time.h>

#include "csmonctl/client.h"
#include "csmonctl/csmonctl.h"

#define MAX_EVENT (64 * KIB)

static const char help[] =
	"Usage: csmonctl events [--json]\n\n"
	"Follows the service, and prints a line for each slow call, crash, snapshot and\n"
	"fault as it happens. If they are not read in time, a line says how many were\n"
	"lost. It runs until Ctrl-C, or fails when the service stops.\n\n"
	"  --json  Print each as a JSON object\n\n"
	"Example: csmonctl events --json | jq -r 'select(.path).path'\n";

static void print_event(const json_t *event, bool json)
{
	json_int_t ms = json_integer_value(json_object_get(event, "time_ms"));
	time_t seconds = (time_t)(ms / 1000);
	struct tm parts = { 0 };
	char clock[32];

	if (json) {
		json_dumpf(event, stdout, JSON_STYLE);
		putchar('\n');
		return;
	}
	localtime_r(&seconds, &parts);
	strftime(clock, sizeof(clock), "%F %T", &parts);
	printf("%s.%03d  %-9s %s\n", clock, (int)(ms % 1000), json_get_text(event, "kind"),
	       json_get_text(event, "detail"));
}

static int print_next(int fd, char *packet, bool json)
{
	ssize_t len = TEMP_FAILURE_RETRY(recv(fd, packet, MAX_EVENT, 0));
	CLEANUP(json_decref) json_t *event = len > 0 ? json_loadb(packet, len, 0, NULL) : NULL;

	if (len <= 0)
		return fail(ECONNRESET, "csmond has stopped; see `systemctl status csmond`");
	if (!*json_get_text(event, "kind"))
		return fail(EPROTO,
			    "csmond sent something that is no event; restart it after an upgrade");
	print_event(event, json);
	return fflush(stdout) ? fail_errno("cannot write the output: %m") : 0;
}

static int follow(bool json)
{
	CLEANUP(close) int fd = client_send(json_pack("{ss}", "command", "events"));
	CLEANUP(free) char *packet = xcalloc(1, MAX_EVENT);
	CLEANUP(json_decref) json_t *reply = NULL;
	int err = fd < 0 ? fd : control_await(fd, NULL, &reply);
	const json_t *warning;
	size_t i;

	if (err)
		return err;
	json_array_foreach(json_object_get(reply, "warnings"), i, warning)
		log_warning("%s", json_string_value(warning) ?: "");
	log_info("following csmond; Ctrl-C ends it");
	while (!err)
		err = print_next(fd, packet, json);
	return err;
}

int events_main(int argc, char **argv)
{
	static const struct option options[] = { { "json", no_argument, NULL, 'j' }, { NULL } };
	bool json = false;

	while (next_option(argc, argv, "", options, help) != -1)
		json = true;
	no_arguments(argc, argv);
	return finish(follow(json));
}
