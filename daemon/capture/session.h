/* SPDX-License-Identifier: MIT */
/*
 * A source of trace, its side-band, and the address spaces that decode it.  A session can be
 * suspended between captures: the source is closed, and the side-band goes on.
 */
#ifndef CSMON_CAPTURE_SESSION_H
#define CSMON_CAPTURE_SESSION_H

#include "storage/input.h"
#include "capture/settings.h"

struct session;

/* Takes the place of source_open(). */
typedef int (*source_opener)(void *context, const struct session *session,
			     const struct source_request *request, struct source **source);

struct session {
	struct source *source; /* for name, config, flush(), stop(), health(); NULL if suspended */
	struct addr_spaces *spaces;
	int fd; /* readable when session_read() has work to do */
	/* The command that it launched, or 0.  Once started, it is the caller's to wait for. */
	int32_t command;
	bool only_command; /* the address spaces hold only it and its descendants */

	/* private */
	struct capture_settings settings;
	struct quality quality, kernel_quality;
	source_opener opener; /* or NULL */
	void *opener_context;
	struct filter *filter;
	struct sideband *sideband;
	struct kernel *kernel;
	struct untraced_finder *untraced;
	struct input *input;
	struct record_list undelivered; /* side-band */
	unsigned int sideband_gaps;
	bool started, kernel_started;
};

/*
 * Claims the hardware.  @argv, unless NULL, is a command to run, which is all that is traced if the
 * settings pick no process.  -ESRCH if the settings name code in a process that is not running.
 */
int session_open(const struct capture_settings *settings, char **argv, struct session **session);
int session_open_by(source_opener opener, void *context, const struct capture_settings *settings,
		    char **argv, struct session **session);
/* Both strings must outlive the session.  See replay_source_open() for the rest. */
int session_replay(const char *path, const char *symfs, bool loop, uint64_t rate,
		   struct session **session);
void session_close(struct session *session);
DEFINE_CLEANUP(struct session *, session_close)

/* Gives up the hardware.  No chunk may be on loan.  session_read() is still due, for side-band. */
void session_suspend(struct session *session);
/* False if the settings leave out the kernel, whose mappings would keep snapshots for root alone. */
bool session_can_resume(const struct session *session, const struct capture_settings *settings);
/* A suspended one in place of such a session.  It keeps only which processes the filter has chosen. */
int session_open_after(struct session *old, struct session **session);
/* Claims the hardware again, for session_start().  Fails as session_open(), and stays suspended. */
int session_resume(struct session *session, const struct capture_settings *settings);

/* Starts tracing, then the command. */
int session_start(struct session *session);
/*
 * Gives @handler the side-band that has arrived, and then a chunk if there is one.  Returns 1 after
 * a chunk, and else as the source's read().  Every record is applied to the address spaces before
 * @handler gets it.
 */
int session_read(struct session *session, record_handler handler, void *context);
/* Its warnings, valid until the next call into the session. */
const struct quality *session_quality(const struct session *session);
/* Brings the address spaces up to date. */
void session_catch_up(struct session *session);
/* Compares all of the kernel's code with its copy, as a snapshot of kernel trace needs. */
void session_check_kernel(struct session *session);
/*
 * To be called about once a second.  Frees what only trace from before @time_ns needs, and
 * starts to check the filter.
 */
void session_tick(struct session *session, uint64_t time_ns);
/* Whether the code that the settings name has moved.  If so, ->fd stays readable. */
bool session_outdated(const struct session *session);
/* For a caller that goes on regardless: ends the checks, and makes the result incomplete. */
void session_keep_filter(struct session *session);

#endif
