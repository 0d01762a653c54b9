// SPDX-License-Identifier: MIT
#include "capture/replay.h"

#include <string.h>
#include <sys/timerfd.h>

#include "util/log.h"
#include "storage/lazy.h"

/* After a longer delay the schedule starts afresh, instead of catching up in a burst. */
#define MAX_DEBT_NS NSEC_PER_SEC
/* Like hardware, it delivers all that is due at intervals: this often, or once so much is. */
#define POLL_NS (10 * NSEC_PER_MSEC)
#define POLL_BYTES (8 * MIB)
/* The memory in which a loop keeps its records, less their trace, so as to parse them only once. */
#define MAX_KEPT (16 * MIB)

struct replay {
	struct source source;
	struct input *input;
	bool loop, stopped;
	uint64_t rate;
	uint64_t due_ns;
	uint64_t pass_bytes;
	bool *restart_due; /* for each sink */

	bool keeping, kept_all;
	struct record_list kept;
	size_t kept_size, next_kept;
};

static struct replay *replay_of(struct source *source)
{
	return container_of(source, struct replay, source);
}

/* Setting the timer also makes it unreadable until then. */
static void wake_at(struct replay *replay, uint64_t time_ns)
{
	struct itimerspec when = { .it_value = { time_ns / NSEC_PER_SEC, time_ns % NSEC_PER_SEC } };

	timerfd_settime(replay->source.fd, TFD_TIMER_ABSTIME, &when, NULL);
}

static int replay_start(struct source *source)
{
	struct replay *replay = replay_of(source);

	replay->due_ns = now_ns();
	wake_at(replay, replay->due_ns);
	return 0;
}

static void keep(struct replay *replay, const struct record *record)
{
	const struct chunk *chunk = record_chunk(record);

	replay->kept_size += record_footprint(record) - (chunk ? chunk_unread(chunk) : 0);
	replay->keeping = replay->kept_size <= MAX_KEPT;
	if (replay->keeping)
		record_list_add(&replay->kept, record);
	else
		record_list_clear(&replay->kept);
}

static int read_input(struct replay *replay, struct record *record)
{
	int got = input_read(replay->input, record);
	struct chunk *chunk = got > 0 ? record_chunk(record) : NULL;

	if (chunk) {
		/* A pass of the loop does not continue the one before it. */
		if (replay->restart_due[chunk->sink])
			chunk_set_restart(chunk);
		replay->restart_due[chunk->sink] = false;
		replay->pass_bytes += chunk->len;
	}
	if (got > 0 && replay->keeping)
		keep(replay, record);
	return got;
}

static int read_kept(struct replay *replay, struct record *record)
{
	*record = record_get(&replay->kept.records[replay->next_kept++ % replay->kept.count]);
	return 1;
}

static void begin_pass(struct replay *replay)
{
	replay->pass_bytes = 0;
	memset(replay->restart_due, replay->loop, replay->source.config.nr_sinks);
}

static int next_record(struct replay *replay, struct record *record)
{
	int got = replay->kept_all ? read_kept(replay, record) : read_input(replay, record);

	if (got || !replay->loop || !replay->pass_bytes)
		return got;
	replay->kept_all = replay->keeping;
	if (replay->kept_all)
		return read_kept(replay, record);
	begin_pass(replay);
	return input_rewind(replay->input) ?: read_input(replay, record);
}

static int replay_read(struct source *source, struct record *record)
{
	struct replay *replay = replay_of(source);
	uint64_t now = now_ns();
	int got;

	if (replay->stopped)
		return -ENODATA;
	if (replay->rate && now < replay->due_ns) {
		wake_at(replay, MAX(replay->due_ns,
				    now + MIN(POLL_NS, POLL_BYTES * NSEC_PER_SEC / replay->rate)));
		return 0;
	}
	got = next_record(replay, record);
	if (got <= 0)
		return got ?: -ENODATA;
	if (now - replay->due_ns > MAX_DEBT_NS)
		replay->due_ns = now;
	if (replay->rate && record->kind == RECORD_TRACE)
		replay->due_ns += record->chunk->len * NSEC_PER_SEC / replay->rate;
	return 1;
}

static int replay_stop(struct source *source)
{
	replay_of(source)->stopped = true;
	return 0;
}

static void replay_health(struct source *source, struct source_health *health)
{
	*health = (struct source_health){ 0 };
}

static void replay_close(struct source *source)
{
	struct replay *replay = replay_of(source);

	cleanup_close(&source->fd);
	trace_config_clear(&source->config);
	record_list_clear(&replay->kept);
	free(replay->restart_due);
	free(replay);
}

int replay_source_open(struct input *input, bool loop, uint64_t rate, struct source **source)
{
	static const struct source_ops ops = {
		.start = replay_start,
		.read = replay_read,
		.stop = replay_stop,
		.health = replay_health,
		.close = replay_close,
	};
	int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	struct replay *replay;

	if (timer < 0)
		return fail_errno("cannot make a timer: %m");
	replay = xcalloc(1, sizeof(*replay));
	*replay = (struct replay){
		.source = { .ops = &ops, .name = "replay", .fd = timer },
		.input = input,
		.loop = loop,
		.rate = rate,
		.keeping = loop && rate,
		.restart_due = xcalloc(input->config.nr_sinks, sizeof(bool)),
	};
	trace_config_copy(&replay->source.config, &input->config);
	begin_pass(replay);
	if (rate)
		input_make_lazy(input);
	*source = &replay->source;
	return 0;
}
