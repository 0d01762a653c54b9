/* SPDX-License-Identifier: MIT */
/*
 * A monitor keeps a session's records in history, decodes them on another thread, and saves
 * snapshots on a third.  csmond and `csmonctl watch` each run one.  All calls are for the thread
 * that reads the session.
 */
#ifndef CSMON_SERVICE_MONITOR_H
#define CSMON_SERVICE_MONITOR_H

#include "capture/history.h"
#include "service/crash-limits.h"
#include "service/decode-thread.h"
#include "service/saver.h"
#include "service/snapshot-request.h"

struct monitor_options {
	enum pace pace;
	const char *state_dir;
	struct analysis *analysis; /* runs beside the profile and the watches; may be NULL */
	stats_handler
		on_stats; /* on the decoding thread: each second, and at each change of state */
	saved_handler on_saved; /* on the snapshot thread */
	void *context;
	struct event_queue *events; /* lent; may be NULL */
};

/* A second user of the capture. */
struct monitor_tap {
	record_handler on_record;
	bool (*needs_whole)(void *context, int32_t tid); /* such a thread is not strobed */
	void *context;
};

struct monitor {
	struct decode_thread *decoding;
	struct session *session; /* NULL between captures */

	/* private */
	struct monitor_options options;
	const struct config *config;
	struct monitor_tap tap; /* or zeros */
	struct session *suspended; /* between captures: the one whose records history holds */
	struct history history;
	struct saver *saver;
	uint64_t waiting; /* bytes in the backlog, as of the latest record */
	uint64_t started_ns; /* of this capture */
	uint64_t stopped_ns; /* when the previous one ended; 0 if there was none */
	bool *resumed; /* for each sink: it has yielded a chunk in this session */
	bool has_loans; /* it has yielded a lent one */
	struct strobe_table strobes;
	char *strobe_failure; /* why the source does not have them; or NULL */
	const char *source_name;
	uint64_t faults, worst_stall_ns; /* of the previous sessions */
	uint64_t posted_faults; /* so many have been in an event */
	uint64_t rule_free_ns[MAX_TRIGGERS]; /* for ratelimit_allows() */
	uint64_t refusals_free_ns; /* likewise, for logging requests that are refused */
	struct pending_call *pending; /* slow calls whose snapshots wait for their ends */
	struct crash_limits crashes;
	uint64_t limited, suppressed; /* snapshots not taken: by a watch's limit; otherwise */
	uint64_t limited_logged, next_log_ns;
};

/* @config is lent.  After changing it, call monitor_configure(). */
int monitor_start(const struct monitor_options *options, const struct config *config,
		  struct monitor **monitor);
/* Decodes and saves all that waits, reports once more, and frees it. */
void monitor_stop(struct monitor *monitor);
void monitor_configure(struct monitor *monitor);

/* Starts a capture.  @session is lent until monitor_forget() or monitor_stop(). */
void monitor_attach(struct monitor *monitor, struct session *session);
/*
 * Stops the source, takes its last records, and waits until no chunk is on loan.  History stays, and
 * the session's side-band is still to be pushed.  The next capture must be of the same session.
 */
void monitor_detach(struct monitor *monitor);
/* After that: drops the history, so that the session may be closed. */
void monitor_forget(struct monitor *monitor);

/* NULL for none. */
void monitor_set_tap(struct monitor *monitor, const struct monitor_tap *tap);

/* A record_handler, for session_read(). */
void monitor_push(void *monitor, const struct record *record);
/* Whether the source should pause until monitor_fd() is readable. */
bool monitor_is_full(const struct monitor *monitor);
int monitor_fd(const struct monitor *monitor);
/* Saves slow calls, strobes threads and trims history.  Due when monitor_fd() is readable. */
void monitor_dispatch(struct monitor *monitor);
/* To be called about once a second. */
void monitor_tick(struct monitor *monitor);
/* After the last record: waits until all is decoded, and each slow call is saved. */
void monitor_drain(struct monitor *monitor);

/* For the caller to add to, and to give to decode_thread_set_status(). */
struct status *monitor_status(struct monitor *monitor, enum state state, const char *reason);
/* Takes the records that a flush or a stop has made ready, but not those that keep coming. */
void monitor_read_ready(struct monitor *monitor);

/* triggers.c */
/*
 * Saves all history and the last trace of sleeping threads, or the part that @request names.  It
 * fills in the rest of @job, and takes its descriptor unless it fails.
 */
int monitor_snapshot(struct monitor *monitor, const struct snapshot_request *request,
		     struct save_job *job);

struct crash {
	struct trigger trigger;
	int32_t pid;
	const char *name; /* of the process */
	const char *why_paused; /* if nothing is being captured */
	const struct trigger_rule *rules[MAX_TRIGGERS]; /* the sections that match it */
	size_t nr_rules;
};

/*
 * Saves the process's trace for each section, as one crash of its program's allowance; or logs and
 * counts why not.
 */
void monitor_crash(struct monitor *monitor, const struct crash *crash);
void monitor_save_slow_calls(struct monitor *monitor);
/* Stops waiting for the ends of unfinished calls, and saves them as they are. */
void monitor_save_pending(struct monitor *monitor);
/* From when on their snapshots need the address spaces; TIME_NEVER if there is none. */
uint64_t monitor_pending_start_ns(const struct monitor *monitor);
/* How many slow calls came too close together to be saved. */
uint64_t monitor_limited_calls(const struct monitor *monitor);
/* Logs sums of what was not saved, if they are due at @now. */
void monitor_log_unsaved(struct monitor *monitor, uint64_t now);

#endif
