/* SPDX-License-Identifier: MIT */
/*
 * The threads that make snapshots.  One takes the trace out of history at once, so that the ring gets
 * its chunks back.  Two more write at low priority, one for users and one for triggers, so that a slow
 * disk or client holds up neither capture nor decoding, and a user holds up no trigger.
 */
#ifndef CSMON_SERVICE_SAVER_H
#define CSMON_SERVICE_SAVER_H

#include "storage/store.h"
#include "capture/excerpt/excerpt.h"
#include "service/events.h"
#include "service/stats.h"

struct save_job {
	struct history_slice *slice; /* the saver makes it */
	const char *cause; /* for on_saved: a slow call's leading cause in one line, or NULL */
	struct store store;
	char label[80]; /* of an automatic snapshot; else "" */
	int client; /* a control connection that gets the reply; -1 for none */
	bool skip_reference_scan; /* see snapshot_begin() */
	bool stream; /* the files go to the client, not into the store */
};

/* Runs on the thread that wrote it, for each snapshot that is put in the store. */
typedef void (*saved_handler)(void *context, const struct save_job *job, const char *path);

struct saver;

/* @events may be NULL. */
int saver_start(saved_handler on_saved, void *context, struct event_queue *events,
		struct saver **saver);
/* Finishes the jobs that it has, and frees it. */
void saver_stop(struct saver *saver);

/* The first of those threads, for a keeper; and where that is to count its processor time. */
struct workqueue *saver_queue(struct saver *saver, uint64_t **cpu_ns);

/* What its jobs hold. */
struct saver_load {
	size_t user_jobs, automatic_jobs;
	uint64_t user_bytes;
};

struct saver_load saver_load(struct saver *saver);
/*
 * Adds @cut to @excerpt, and saves that with a copy of @trigger.  Takes both, and the job's
 * descriptor.
 */
void saver_submit(struct saver *saver, const struct save_job *job, const struct trigger *trigger,
		  struct excerpt *excerpt, struct history_cut *cut);
/* Only adds it, as excerpt_add() does.  @excerpt is then for saver_submit() or saver_discard(). */
void saver_add(struct saver *saver, struct excerpt *excerpt, struct history_cut *cut,
	       uint64_t room);
void saver_discard(struct saver *saver, struct excerpt *excerpt);
/* Waits for the jobs that it has. */
void saver_flush(struct saver *saver);
/* Waits until no job has a loan. */
void saver_await_copies(struct saver *saver);
/* The processor time that all this has taken, but for the keeper's.  Any thread may ask. */
uint64_t saver_cpu_ns(const struct saver *saver);

/* Counts a crash that gets no snapshot. */
void saver_miss_crash(struct saver *saver, const struct trigger *trigger, const char *why);
/* Adds what became of the snapshots, and warns if the last one failed or a crash was not saved. */
void saver_status(struct saver *saver, struct status *status);

#endif
