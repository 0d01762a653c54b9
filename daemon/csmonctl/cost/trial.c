// SPDX-License-Identifier: MIT
#include "csmonctl/cost/trial.h"

#include <poll.h>

#include "util/log.h"
#include "csmonctl/cost/speed.h"
#include "csmonctl/run/run.h"

#define WARM_UP_NS (80 * NSEC_PER_MSEC)
#define ALONE_NS (100 * NSEC_PER_MSEC)
#define LOOP_NS (LOOP_MAX_PERIODS * LOOP_PERIOD_NS)
#define PHASE_TIMEOUT_SECONDS 20
#define POLL_MS 1000
/* So much of a trial's latest trace is decoded.  As in the service, it is lent and not copied. */
#define KEPT_SIZE (48 * MIB)
#define LOAN_SIZE (64 * MIB)

struct capture {
	struct session *session; /* NULL with capture off */
	struct backlog backlog;
	uint64_t passes, stored_bytes;
	uint64_t phase_end_ns;
};

static void cleanup_capture(struct capture *capture)
{
	struct record record;
	uint64_t arrived_ns;

	while (backlog_pop(&capture->backlog, &record, &arrived_ns))
		record_put(&record);
	session_close(capture->session);
}

/* Side-band is in the address spaces already, and no analysis wants it. */
static void keep_chunk(void *context, const struct record *record)
{
	const struct chunk *chunk = record_chunk(record);
	struct capture *capture = context;

	if (!chunk)
		return;
	capture->stored_bytes += chunk->len + chunk->dropped;
	backlog_push(&capture->backlog, record, KEPT_SIZE);
}

static int read_all(struct capture *capture)
{
	int got;

	while ((got = session_read(capture->session, keep_chunk, capture)) > 0)
		continue;
	return got;
}

static int await_phase(const struct bench *bench, struct capture *capture)
{
	uint64_t deadline_ns = now_ns() + PHASE_TIMEOUT_SECONDS * NSEC_PER_SEC;
	struct pollfd fds[] = { { bench->signals, POLLIN },
				{ bench->workload->fd, POLLIN },
				{ capture->session ? capture->session->fd : -1, POLLIN } };
	int got = 0;

	for (;;) {
		poll(fds, ARRAY_SIZE(fds), got ? 0 : POLL_MS);
		if (fds[0].revents)
			return fail(EINTR, "interrupted");
		got = workload_wait(bench->workload);
		if (got <= 0)
			return got;
		if (now_ns() > deadline_ns)
			return fail(ETIME,
				    "the workload did not end within %d s; use taskset to keep it "
				    "off any CPU that a real-time task holds",
				    PHASE_TIMEOUT_SECONDS);
		got = capture->session ? session_read(capture->session, keep_chunk, capture) : 0;
		if (got < 0)
			return got;
	}
}

int bench_await_workload(const struct bench *bench)
{
	return await_phase(bench, &(struct capture){ 0 });
}

/* Afterwards all of the phase's trace has been read. */
static int run_phase(const struct bench *bench, struct capture *capture, const cpu_set_t *workers,
		     bool loop, uint64_t ns)
{
	struct source *source = capture->session ? capture->session->source : NULL;
	int err;

	workload_run(bench->workload, workers, loop, ns);
	err = await_phase(bench, capture);
	capture->phase_end_ns = now_ns();
	if (err)
		return err;
	capture->passes += workload_passes(bench->workload);
	if (!source)
		return 0;
	return source->ops->flush(source) ?: read_all(capture);
}

/*
 * Setting up a capture and decoding one both raise the clock frequency, and only trials with
 * capture on do those.  A warm-up puts the governor in the same state for every trial.
 */
static int warm_up(const struct bench *bench, struct capture *capture)
{
	return run_phase(bench, capture, &bench->settings.cpus, false, WARM_UP_NS);
}

static int measure_alone(const struct bench *bench, struct capture *capture, struct trial *trial)
{
	cpu_set_t workers;
	int err = warm_up(bench, capture);

	if (err)
		return err;
	CPU_ZERO(&workers);
	CPU_SET(bench->loop_cpu, &workers);
	err = run_phase(bench, capture, &workers, false, ALONE_NS);
	if (err)
		return err;
	trial->pass_ns[LOAD_ALONE] = workload_pass_ns(bench->workload);

	CPU_ZERO(&workers);
	err = run_phase(bench, capture, &workers, true, LOOP_NS);
	if (!err)
		trial->latency[LOAD_ALONE] = workload_latency(bench->workload);
	return err;
}

static int measure_busy(const struct bench *bench, struct capture *capture, struct trial *trial)
{
	int err = warm_up(bench, capture);
	uint64_t start_ns = now_ns(), start_bytes = capture->stored_bytes;

	err = err ?: run_phase(bench, capture, &bench->settings.cpus, true, LOOP_NS);
	if (err)
		return err;
	trial->pass_ns[LOAD_BUSY] = workload_pass_ns(bench->workload);
	trial->latency[LOAD_BUSY] = workload_latency(bench->workload);
	trial->busy = (struct work){ workload_passes(bench->workload),
				     capture->stored_bytes - start_bytes,
				     capture->phase_end_ns - start_ns };
	return 0;
}

/* The busy phase comes last, so that its trace is what is kept. */
static int measure(const struct bench *bench, struct capture *capture, struct trial *trial)
{
	uint64_t start_ns = now_ns();
	int err;

	*trial = (struct trial){ 0 };
	err = measure_alone(bench, capture, trial) ?: measure_busy(bench, capture, trial);
	trial->time_ns = start_ns + (now_ns() - start_ns) / 2;
	trial->passes = capture->passes;
	return err;
}

int trial_run_off(const struct bench *bench, struct trial *trial)
{
	return measure(bench, &(struct capture){ 0 }, trial);
}

/* Linux's drivers stop a TRBE each time that its ring comes round, at any rate. */
static bool overran(const struct totals *totals, enum source_kind source)
{
	return totals->gaps[GAP_OVERFLOW] || totals->gaps[GAP_WRAP] ||
	       totals->gaps[GAP_RING_FULL] ||
	       (totals->gaps[GAP_SINK_STOP] && source == SOURCE_MODULE);
}

/* Only now that capture has stopped, so that the decoder disturbs no measurement. */
static int decode(const struct bench *bench, struct capture *capture, struct trial *trial,
		  struct quality *quality)
{
	CLEANUP(quality_clear) struct quality own = { 0 };
	const struct session *session = capture->session;
	int err = speed_measure(&capture->backlog, &session->source->config, session->spaces, trial,
				&own);

	if (err)
		return err;
	trial->overran = overran(&own.totals, bench->settings.source);
	quality_merge(quality, &own);
	if (!own.totals.instructions)
		return fail(ENODATA, "the workload left no trace; run `csmonctl doctor`");
	return 0;
}

static int stop(struct capture *capture, struct trial *trial, struct quality *quality)
{
	struct source *source = capture->session->source;
	struct source_health health;
	int err;

	source->ops->health(source, &health);
	trial->worst_stall_ns = health.worst_stall_ns;
	run_quality(&(struct run){ .session = capture->session }, quality);
	/* What a fault costs, with the retries after it, is not the cost of tracing. */
	if (health.faults)
		return fail(EIO, "hardware fault: %s; run `csmonctl doctor`", health.last_fault);
	err = source->ops->stop(source) ?: read_all(capture);
	return err == -ENODATA ? 0 : err;
}

int trial_run_on(const struct bench *bench, enum swap_kind swap, struct trial *trial,
		 struct quality *quality)
{
	CLEANUP(capture) struct capture capture = { 0 };
	struct capture_settings settings = bench->settings;
	int err;

	settings.swap = swap;
	settings.loan_size = LOAN_SIZE;
	err = session_open(&settings, NULL, &capture.session);
	if (err)
		return err;
	err = session_start(capture.session) ?: measure(bench, &capture, trial);
	if (err)
		return err;
	return stop(&capture, trial, quality) ?: decode(bench, &capture, trial, quality);
}
