// SPDX-License-Identifier: MIT
/*
 * cycles INPUT: what a thread watch adds to the processor time of one second of a busy machine, with
 * 300 MB of that trace, a 1 kHz loop, and 100,000 scheduling events of other threads.
 */
#include <inttypes.h>
#include <stdio.h>

#include "util/log.h"
#include "analysis/profile.h"
#include "analysis/watch/thread-watch.h"
#include "support/loaded.h"
#include "support/scheduler.h"

#define TID 4000000
#define CYCLES 1000
#define OTHER_EVENTS 100
#define BYTES_PER_NS 0.3
#define ROUNDS 11

static struct loaded loaded;
static struct record_list records;

/* The scheduler's own chunks are empty, and mark its polls. */
static void add_record(void *scheduler, const struct record *record)
{
	static uint64_t bytes;
	static size_t next;
	uint64_t elapsed_ns = ((struct scheduler *)scheduler)->now - NSEC_PER_SEC;

	record_list_add(&records, record);
	while (record->kind == RECORD_TRACE && (double)bytes < (double)elapsed_ns * BYTES_PER_NS) {
		struct record trace = record_of_chunk(loaded.chunks[next++ % loaded.nr_chunks]);

		bytes += trace.chunk->len;
		record_list_add(&records, &trace);
	}
}

static void make_records(void)
{
	struct scheduler s = { add_record, &s, TID, NSEC_PER_SEC, 1, .migrates = true };

	for (uint64_t cycle = 1; cycle <= CYCLES; cycle++) {
		scheduler_sleep(&s, (struct wait_place){ 1000, 115 },
				NSEC_PER_SEC + cycle * NSEC_PER_MSEC, 0);
		for (int i = 0; i < OTHER_EVENTS; i++)
			scheduler_event(&s, (s.cpu + 1) % SCHEDULER_CPUS,
					(struct sched_event){ .tid = TID + 1 + i,
							      .other = TID + 2 + i,
							      .state = SWITCH_SLEEPING });
	}
	scheduler_flush(&s);
}

static const struct analysis_ops *watch_ops;
static uint64_t watch_ns;

/* The difference between two runs would be lost in their noise, so the watch itself is timed. */
static void timed_record(struct analysis *analysis, const struct record *record)
{
	uint64_t began_ns = now_ns();

	watch_ops->record(analysis, record);
	watch_ns += now_ns() - began_ns;
}

static double added_share(uint64_t *cycles)
{
	CLEANUP(watcher_free) struct watcher *watcher = watcher_new();
	CLEANUP(thread_watcher_free) struct thread_watcher *threads = thread_watcher_new();
	CLEANUP(profile_free) struct profile *profile = profile_new(true);
	CLEANUP(pipeline_free) struct pipeline *pipeline = pipeline_new();
	const struct watch_options options = { .thread = "motor", .over_ns = NSEC_PER_MSEC };
	struct watch *watch = watcher_add(watcher, &options);
	struct analysis *analysis = thread_watcher_analysis(threads);
	struct analysis_ops ops = *(watch_ops = analysis->ops);
	uint64_t began_ns;

	ops.record = timed_record;
	analysis->ops = &ops;
	thread_watcher_add(threads, watch, options.thread);
	pipeline_add(pipeline, &profile->analysis);
	pipeline_add(pipeline, analysis);
	if (pipeline_start(pipeline, &loaded.input->config, loaded.input->spaces,
			   &(struct pipeline_options){ .live = true }))
		give_up();
	watch_ns = 0;
	began_ns = thread_cpu_ns();
	for (size_t i = 0; i < records.count; i++)
		pipeline_push(pipeline, &records.records[i]);
	pipeline_finish(pipeline);
	*cycles = watch->calls;
	return (double)watch_ns / (double)(thread_cpu_ns() - began_ns - watch_ns);
}

static int by_value(const void *a, const void *b)
{
	return COMPARE(*(const double *)a, *(const double *)b);
}

int main(int argc, char **argv)
{
	double shares[ROUNDS];
	uint64_t cycles;

	if (argc != 2) {
		log_error("usage: cycles INPUT");
		return 2;
	}
	loaded_load(&loaded, argv[1]);
	addr_spaces_comm(loaded.input->spaces, 0, TID, TID, "motor", false);
	make_records();
	for (size_t i = 0; i < ROUNDS; i++)
		shares[i] = added_share(&cycles);
	qsort(shares, ROUNDS, sizeof(*shares), by_value);
	printf("%" PRIu64 " cycles timed, adding %.2f%%\n", cycles, 100 * shares[ROUNDS / 2]);
	record_list_clear(&records);
	loaded_clear(&loaded);
	return 0;
}
