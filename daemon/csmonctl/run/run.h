/* SPDX-License-Identifier: MIT */
/* A capture that csmonctl runs itself, until its command and all that it started have ended. */
#ifndef CSMON_CSMONCTL_RUN_RUN_H
#define CSMON_CSMONCTL_RUN_RUN_H

#include <getopt.h>

#include "capture/session.h"
#include "csmonctl/run/borrow.h"
#include "csmonctl/run/family.h"
#include "csmonctl/run/guard.h"

/* next_option() returns this plus the index into settings_keys. */
#define OPTION_SETTING 0x1000
#define RUN_OPTIONS_ROOM 32

/* Appends an option for each capture setting that @options, ending with zeros, does not have. */
void run_add_options(struct option options[RUN_OPTIONS_ROOM]);
/* Sets optarg if @option is one of those.  A wrong value is a usage error. */
bool run_take_option(struct capture_settings *settings, int option);

struct run {
	struct session *session;
	bool ended; /* tracing has stopped; what it left is still to be read */
	int command_status; /* as from waitpid(); -1 while it runs */
	struct text still_running; /* those of the command's family that outlived the tracing */
	uint64_t paused_ns;

	/* For the caller to set. */
	struct borrowing borrowing;
	bool enough; /* tracing is to end */
	bool never_pause;
	struct guard *guard; /* lent; it pauses the command */
	int wake_fd; /* run_step() stops waiting when this is readable */
	uint64_t kept_bytes; /* chunks that it keeps on purpose, which are not backlog */

	/* private */
	int signals;
	uint64_t paused_since_ns;
	struct family family;
	char *command_name; /* printable */
	uint64_t command_ended_ns;
	bool command_signalled, said_waiting;
};

void run_init(struct run *run);
/* Opens a session, on hardware that a running service lends or shares.  @argv may be NULL. */
int run_open(struct run *run, const struct capture_settings *settings, char **argv);
/*
 * After session_start(): gives @handler the records that are ready, or waits up to a second for
 * some.  Returns 1 until the end, then 0; or a failure.  While the chunks that the caller still
 * holds pile up, it keeps the command stopped.
 */
int run_step(struct run *run, record_handler handler, void *context);
/* Adds what went wrong in the capture. */
void run_quality(const struct run *run, struct quality *quality);
/* "./sort exited with status 0", for the caller to free. */
char *run_describe_end(const struct run *run, const char *command);
/* Gives the hardware back.  It may be called after run_open() failed, and more than once. */
void run_close(struct run *run);

#endif
