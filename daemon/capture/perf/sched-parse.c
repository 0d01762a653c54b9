// SPDX-License-Identifier: MIT
#include "capture/perf/sched-parse.h"

#include <linux/futex.h>

#include "trace/syscalls.h"

/* From Linux 4.17 on. */
#define MISC_SWITCH_OUT_PREEMPT (1 << 14)
/* In a tracepoint's common_flags, as in linux/trace_events.h. */
#define FLAG_HARDIRQ 0x08
#define FLAG_SOFTIRQ 0x10
/* In sched_switch's prev_state, from Linux 4.14 on. */
#define STATE_SLEEPING 0xc1 /* S, P and I */
#define STATE_UNINTERRUPTIBLE 0x02
#define STATE_STOPPED 0x0c
#define STATE_DEAD 0x30

#define COMMAND_LOCK_PI2 13
/* The futex word of a glibc mutex that has waiters. */
#define MUTEX_CONTENDED 2
#define MAX_FRAME_SIZE MIB
#define UNKNOWN_PRIORITY 255

const struct sched_probe_kind sched_probe_kinds[SCHED_PROBES] = {
	[PROBE_SWITCH] = { "sched/sched_switch",
			   { "prev_pid", "prev_prio", "prev_state", "next_pid", "next_prio" },
			   true },
	[PROBE_WAKING] = { "sched/sched_waking", { "pid", "prio" } },
	[PROBE_TIMER_START] = { "timer/hrtimer_start",
				{ "hrtimer", "function", "softexpires" },
				true },
	[PROBE_EXPIRE_ENTRY] = { "timer/hrtimer_expire_entry", { "hrtimer", "function", "now" } },
	[PROBE_EXPIRE_EXIT] = { "timer/hrtimer_expire_exit" },
	[PROBE_SIGNAL] = { "signal/signal_deliver", { "sig" } },
};

/* In the order of SCHED_SAMPLE_REGS. */
struct user_regs {
	uint64_t x1, x2, x8, fp, lr, sp, pc;
};

struct sample {
	const struct tracepoint *probe;
	struct fields chain, raw;
	struct fields rest; /* the registers */
	/* As struct trace_entry. */
	struct {
		uint16_t type;
		uint8_t flags, preempt_count;
		int32_t tid;
	} common;
};

static uint64_t field(const struct sample *sample, size_t index)
{
	return tracepoint_field(sample->probe, index, &sample->raw);
}

static struct fields take(struct fields *from, uint64_t len)
{
	struct fields part = { from->at, MIN(len, from->left) };

	fields_skip(from, MIN(len, from->left + 1));
	return part;
}

static bool split_sample(const struct perf_record *record, struct sample *sample)
{
	struct fields body = record->body, common;

	fields_skip(&body, 2 * sizeof(uint64_t));
	sample->chain = take(&body, (fields_u64(&body) & UINT16_MAX) * sizeof(uint64_t));
	common = sample->raw = take(&body, fields_u32(&body));
	sample->rest = body;
	fields_copy(&common, &sample->common, sizeof(sample->common));
	return !body.overrun;
}

static uint64_t mix(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15;
	return hash ^ hash >> 29;
}

/* Without frame pointers x29 may lead anywhere, so the last entry must look like code. */
static uint64_t mix_callers(uint64_t hash, struct fields chain)
{
	while (chain.left) {
		uint64_t address = fields_u64(&chain);

		if (chain.left || (address > UINT32_MAX && address % 4 == 0))
			hash = mix(hash, address);
	}
	return hash;
}

static bool waits_for_mutex(const struct user_regs *regs)
{
	int command = (int)regs->x1 & FUTEX_CMD_MASK;

	return regs->x8 == NR_FUTEX &&
	       (command == FUTEX_LOCK_PI || command == COMMAND_LOCK_PI2 ||
		(command == FUTEX_WAIT && (uint32_t)regs->x2 == MUTEX_CONTENDED));
}

/* x8 holds the system call's number only while the thread is in one. */
static void add_site(const struct sample *sample, bool in_syscall, struct sched_event *event)
{
	struct fields rest = sample->rest;
	uint64_t abi = fields_u64(&rest), hash;
	struct user_regs regs;

	fields_copy(&rest, &regs, sizeof(regs));
	if (abi == PERF_SAMPLE_REGS_ABI_NONE || rest.overrun)
		return;
	hash = mix(mix(mix(0, regs.pc), regs.sp), regs.lr);
	if (regs.fp - regs.sp < MAX_FRAME_SIZE)
		hash = mix_callers(hash, sample->chain);
	event->site = hash >> 1 ?: 1;
	if (abi != PERF_SAMPLE_REGS_ABI_64 || !in_syscall || regs.x8 > INT16_MAX)
		return;
	event->number = (int32_t)regs.x8;
	event->site |= waits_for_mutex(&regs) ? SITE_LOCK : 0;
}

static enum switch_state switch_state(uint64_t state)
{
	if (state & STATE_DEAD)
		return SWITCH_DEAD;
	if (state & STATE_STOPPED)
		return SWITCH_STOPPED;
	if (state & STATE_UNINTERRUPTIBLE)
		return SWITCH_UNINTERRUPTIBLE;
	return state & STATE_SLEEPING ? SWITCH_SLEEPING : SWITCH_PREEMPTED;
}

static struct timer_reader *reader_of(struct sched_parser *parser, int32_t tid)
{
	return &parser->readers[(uint32_t)tid % SCHED_READER_SLOTS];
}

static void on_switch(struct sched_parser *parser, const struct sample *sample,
		      struct sched_event *event)
{
	struct timer_reader *reader;

	event->kind = SCHED_SWITCH;
	event->tid = (int32_t)field(sample, 0);
	event->priority = (uint8_t)(field(sample, 1) + 1);
	event->state = switch_state(field(sample, 2));
	event->other = (int32_t)field(sample, 3);
	event->other_priority = (uint8_t)(field(sample, 4) + 1);
	if (event->state != SWITCH_PREEMPTED)
		add_site(sample, event->state == SWITCH_SLEEPING || event->state == SWITCH_DEAD,
			 event);
	if (event->number != NR_READ)
		return;
	reader = reader_of(parser, event->tid);
	*reader = (struct timer_reader){ event->tid, true,
					 reader->tid == event->tid ? reader->function : 0 };
}

static struct expiry *expiry_of(struct sched_cpu_state *cpu, const struct sample *sample)
{
	return &cpu->expiries[!!(sample->common.flags & FLAG_HARDIRQ)];
}

static void on_waking(struct sched_parser *parser, struct sched_cpu_state *cpu,
		      const struct sample *sample, struct sched_event *event)
{
	const struct expiry *expiry = expiry_of(cpu, sample);

	event->kind = SCHED_WAKE;
	event->tid = (int32_t)field(sample, 0);
	event->priority = (uint8_t)(field(sample, 1) + 1);
	if (expiry->active && expiry->tid == sample->common.tid) {
		struct timer_reader *reader = reader_of(parser, event->tid);

		event->state = WAKE_TIMER;
		event->due_ns = expiry->due_ns;
		if (reader->tid == event->tid && reader->slept && !expiry->sleeper)
			reader->function = expiry->function;
		if (expiry->sleeper && expiry->sleeper == event->tid && !parser->sleeper_function)
			parser->sleeper_function = expiry->function;
	} else if (sample->common.flags & FLAG_HARDIRQ) {
		event->state = WAKE_INTERRUPT;
	} else {
		event->state = sample->common.flags & FLAG_SOFTIRQ ? WAKE_SOFTIRQ : WAKE_TASK;
	}
}

static struct started_timer *slot_of(struct sched_parser *parser, uint64_t timer)
{
	return &parser->timers[mix(0, timer) % SCHED_TIMER_SLOTS];
}

/*
 * A read() of a periodic timerfd restarts the timer that ends such reads.  If the read blocked
 * first, the switch has shown the wait already.
 */
static bool is_unblocked_timerfd_read(struct sched_parser *parser, int32_t tid, uint64_t function)
{
	struct timer_reader *reader = reader_of(parser, tid);
	bool slept = reader->slept;

	if (reader->tid != tid || reader->function != function)
		return false;
	reader->slept = false;
	return !slept;
}

/* The scheduler starts timers of its own in the same context, which only their function tells. */
static bool on_timer_start(struct sched_parser *parser, const struct sample *sample,
			   struct sched_event *event)
{
	struct started_timer *slot = slot_of(parser, field(sample, 0));

	*slot = (struct started_timer){ field(sample, 0), (int64_t)field(sample, 2) };
	if (sample->common.flags & (FLAG_HARDIRQ | FLAG_SOFTIRQ))
		return false;
	event->kind = SCHED_TIMER;
	add_site(sample, true, event);
	if (event->number == NR_NANOSLEEP || event->number == NR_CLOCK_NANOSLEEP)
		slot->sleeper = event->tid;
	if (event->site && field(sample, 1) == parser->sleeper_function)
		return true;
	event->state = TIMER_EXPIRED;
	return event->number == NR_READ &&
	       is_unblocked_timerfd_read(parser, event->tid, field(sample, 1));
}

static void on_expire_entry(struct sched_parser *parser, struct expiry *expiry,
			    const struct sample *sample, uint64_t time_ns)
{
	struct started_timer *slot = slot_of(parser, field(sample, 0));
	uint64_t now = field(sample, 2), late_ns = now - (uint64_t)slot->expires;

	*expiry = (struct expiry){ true, sample->common.tid, .function = field(sample, 1) };
	if (slot->timer != field(sample, 0))
		return;
	slot->timer = 0;
	expiry->sleeper = slot->sleeper;
	/* @now is by the timer's clock, a moment ago.  Unless that is ours, the moment is lost. */
	if (time_ns - now > NSEC_PER_SEC)
		now = time_ns;
	expiry->due_ns = late_ns < now ? now - late_ns : 0;
}

static bool parse_sample(struct sched_parser *parser, struct sched_cpu_state *cpu,
			 const struct perf_record *record, struct sched_event *event)
{
	struct sample sample = { parser->probes };

	if (!split_sample(record, &sample))
		return false;
	if (!sample.common.type) {
		add_site(&sample, true, event);
		cpu->sampled = *event;
		return false;
	}
	while (sample.probe < parser->probes + SCHED_PROBES &&
	       sample.probe->id != sample.common.type)
		sample.probe++;
	cpu->running = event->tid = event->other = sample.common.tid;
	switch (sample.probe - parser->probes) {
	case PROBE_SWITCH:
		on_switch(parser, &sample, event);
		cpu->running = event->other;
		return true;
	case PROBE_WAKING:
		on_waking(parser, cpu, &sample, event);
		return true;
	case PROBE_TIMER_START:
		return on_timer_start(parser, &sample, event);
	case PROBE_EXPIRE_ENTRY:
		on_expire_entry(parser, expiry_of(cpu, &sample), &sample, event->time_ns);
		return false;
	case PROBE_EXPIRE_EXIT:
		expiry_of(cpu, &sample)->active = false;
		return false;
	case PROBE_SIGNAL:
		event->kind = SCHED_SIGNAL;
		event->number = (int32_t)field(&sample, 0);
		return true;
	default:
		return false;
	}
}

static struct perf_record identified(const struct perf_record *record)
{
	struct perf_record copy = *record;

	perf_record_identify(&copy, SCHED_SAMPLE_TYPE);
	return copy;
}

/* Each switch has a second record, from the thread that comes in. */
static bool parse_switch(struct sched_cpu_state *cpu, struct perf_record record,
			 struct sched_event *event)
{
	if (!(record.misc & PERF_RECORD_MISC_SWITCH_OUT))
		return false;
	event->kind = SCHED_SWITCH;
	event->state = record.misc & MISC_SWITCH_OUT_PREEMPT ? SWITCH_PREEMPTED : SWITCH_UNKNOWN;
	if (event->state != SWITCH_PREEMPTED && cpu->sampled.site) {
		event->site = cpu->sampled.site;
		event->number = cpu->sampled.number;
	}
	cpu->sampled.site = 0;
	/* A thread has lost its number by its last switch. */
	event->tid = record.tid < 0 ? cpu->running : record.tid;
	fields_skip(&record.body, sizeof(uint32_t));
	cpu->running = event->other = (int32_t)fields_u32(&record.body);
	return true;
}

uint64_t sched_record_time(const struct perf_record *record)
{
	struct fields body = record->body;

	if (record->type != PERF_RECORD_SAMPLE)
		return identified(record).time_ns;
	fields_skip(&body, sizeof(uint64_t));
	return fields_u64(&body);
}

bool sched_parse(struct sched_parser *parser, struct sched_cpu_state *cpu,
		 const struct perf_record *record, struct sched_event *event)
{
	*event = (struct sched_event){ sched_record_time(record), .number = SYSCALL_NONE,
				       .priority = UNKNOWN_PRIORITY,
				       .other_priority = UNKNOWN_PRIORITY };
	if (record->type == PERF_RECORD_SAMPLE)
		return parse_sample(parser, cpu, record, event);
	if (record->type == PERF_RECORD_SWITCH_CPU_WIDE)
		return parse_switch(cpu, identified(record), event);
	event->kind = SCHED_LOST;
	event->until_ns = event->time_ns;
	return record->type == PERF_RECORD_LOST;
}
