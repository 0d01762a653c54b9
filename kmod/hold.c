// SPDX-License-Identifier: GPL-2.0-only
/*
 * A CPU increments ->activity_seq on each entry and exit, so it is odd while the CPU is active.
 * From it a swap learns whether any trace was lost, and which CPUs need an IPI, so that idle ones
 * are left asleep.
 *
 *	csmon_hold_enter()			a swap
 *	    activity_seq++			    entry_blocked = true, or epoch++
 *	    smp_mb()  (A)			    smp_mb()  (B)
 *	    read entry_blocked and epoch	    read activity_seq
 *
 * At least one side sees the other's write.  A CPU enters with its run queue locked, so its wait
 * must be short: it spins only while ->entry_blocked is set, and a swap sets that only once it is
 * waiting for no other CPU.
 *
 * ->guest_seq counts in the same way, for the time in which the CPU runs a guest.  A CPU leaves
 * before it changes ->guest.
 */
#include <linux/delay.h>

#include "cpu.h"
#include "hold.h"
#include "sink.h"

static bool is_active(unsigned long seq)
{
	return seq & 1;
}

/* Spins once.  At the longest stall allowed, flags the timeout to the swap and returns false. */
static bool keep_waiting(struct csmon_cpu *cpu, u64 since_ns)
{
	struct csmon_sink *sink = cpu->sink;
	u32 limit_ns = cpu->guest ? READ_ONCE(sink->guest_stall_ns) : sink->config->max_stall_ns;

	cpu_relax();
	if (ktime_get_ns() - since_ns < limit_ns)
		return true;
	WRITE_ONCE(sink->hold.timed_out, true);
	if (cpu->guest)
		WRITE_ONCE(sink->hold.guest_timed_out, true);
	/* Order the flag before any new trace.  Pairs with the barrier in csmon_hold_end(). */
	mb();
	return false;
}

static bool is_exempt(const struct csmon_cpu *cpu)
{
	return !cpu->guest && READ_ONCE(cpu->sink->hold.guests_only);
}

static void count_activity(struct csmon_cpu *cpu)
{
	WRITE_ONCE(cpu->activity_seq, cpu->activity_seq + 1);
	if (cpu->guest)
		WRITE_ONCE(cpu->guest_seq, cpu->guest_seq + 1);
}

void csmon_hold_enter(struct csmon_cpu *cpu)
{
	struct csmon_hold *hold = &cpu->sink->hold;
	u64 since_ns;

	if (is_active(cpu->activity_seq))
		return;
	count_activity(cpu);
	/* (A).  Pairs with (B) in csmon_hold_activity(), csmon_hold_begin() and kick(). */
	smp_mb();
	/* Proceed only once the ETR runs again.  Pairs with the release in csmon_hold_end(). */
	if (!smp_load_acquire(&hold->entry_blocked) || is_exempt(cpu))
		return;
	since_ns = ktime_get_ns();
	/* Same pairing as above. */
	while (smp_load_acquire(&hold->entry_blocked) && keep_waiting(cpu, since_ns))
		;
	csmon_cpu_note_stall(cpu, since_ns);
}

void csmon_hold_leave(struct csmon_cpu *cpu)
{
	if (!is_active(cpu->activity_seq))
		return;
	/* Our trace must reach the unit before a swap can flush.  Pairs with (B). */
	mb();
	count_activity(cpu);
}

void csmon_hold_handle_ipi(struct csmon_cpu *cpu)
{
	struct csmon_hold *hold = &cpu->sink->hold;
	unsigned long seq;
	u64 since_ns;

	/* Fully ordered, so we see the sender's writes.  Pairs with the xchg() in send_ipi(). */
	xchg(&cpu->ipi_pending, 0);
	/* So that ->guests_only is not older.  Pairs with the release in csmon_hold_begin(). */
	seq = smp_load_acquire(&hold->seq);
	/* The swap may have sent a second IPI before it saw this CPU held. */
	if (!(seq & 1) || cpu->held_seq == seq || is_exempt(cpu))
		return;

	since_ns = ktime_get_ns();
	csmon_cpu_mute(cpu);
	/* As in csmon_hold_leave().  Pairs with (B) in csmon_hold_begin(). */
	mb();
	WRITE_ONCE(cpu->held_seq, seq);
	/* Proceed only once the ETR runs again.  Pairs with the release in csmon_hold_end(). */
	while (smp_load_acquire(&hold->seq) == seq && keep_waiting(cpu, since_ns))
		;
	csmon_cpu_note_stall(cpu, since_ns);
}

/* Sends nothing if an IPI is already pending: that one serves this request too. */
static void send_ipi(struct csmon_cpu *cpu)
{
	/* Pairs with the xchg() in csmon_hold_handle_ipi(). */
	if (!xchg(&cpu->ipi_pending, 1) && smp_call_function_single_async(cpu->number, &cpu->csd))
		WRITE_ONCE(cpu->ipi_pending, 0);
}

bool csmon_hold_is_busy(const struct csmon_cpu *cpu)
{
	return is_active(READ_ONCE(cpu->activity_seq)) && READ_ONCE(cpu->tid);
}

struct csmon_cpu *csmon_hold_busy_cpu(const struct csmon_sink *sink)
{
	struct csmon_cpu *cpu;
	unsigned int i;

	csmon_for_each_member(sink, cpu, i)
		if (!cpu->isolated && csmon_hold_is_busy(cpu))
			return cpu;
	return NULL;
}

struct csmon_cpu *csmon_hold_guest_cpu(const struct csmon_sink *sink,
				       const struct csmon_cpu *except)
{
	struct csmon_cpu *cpu;
	unsigned int i;

	csmon_for_each_member(sink, cpu, i)
		if (cpu != except && is_active(READ_ONCE(cpu->guest_seq)))
			return cpu;
	return NULL;
}

void csmon_hold_call_guest(const struct csmon_sink *sink)
{
	struct csmon_cpu *cpu = csmon_hold_guest_cpu(sink, NULL);

	if (cpu && cpu->number != smp_processor_id())
		send_ipi(cpu);
}

bool csmon_hold_isolated_is_active(const struct csmon_sink *sink)
{
	struct csmon_cpu *cpu;
	unsigned int i;

	csmon_for_each_member(sink, cpu, i)
		if (cpu->isolated && is_active(READ_ONCE(cpu->activity_seq)))
			return true;
	return false;
}

unsigned int csmon_hold_nr_busy(const struct csmon_sink *sink)
{
	unsigned int i, count = 0;
	struct csmon_cpu *cpu;

	csmon_for_each_member(sink, cpu, i)
		count += csmon_hold_is_busy(cpu);
	return count;
}

struct csmon_activity csmon_hold_activity(const struct csmon_sink *sink,
					  const struct csmon_cpu *except)
{
	struct csmon_activity activity = { 0 };
	struct csmon_cpu *cpu;
	unsigned int i;

	/* (B), which also orders the sink's registers.  Pairs with (A) in csmon_hold_enter(). */
	mb();
	csmon_for_each_member(sink, cpu, i) {
		unsigned long seq = cpu == except ? 0 : READ_ONCE(cpu->activity_seq);

		activity.seq_sum += seq;
		activity.active |= is_active(seq);
	}
	return activity;
}

bool csmon_hold_was_quiet(const struct csmon_sink *sink, const struct csmon_cpu *except,
			  struct csmon_activity then)
{
	return !then.active && csmon_hold_activity(sink, except).seq_sum == then.seq_sum;
}

struct csmon_activity csmon_hold_guest_activity(const struct csmon_sink *sink)
{
	struct csmon_activity activity = { 0 };
	struct csmon_cpu *cpu;
	unsigned int i;

	/* (B), as in csmon_hold_activity(). */
	mb();
	csmon_for_each_member(sink, cpu, i) {
		unsigned long seq = READ_ONCE(cpu->guest_seq);

		activity.seq_sum += seq;
		activity.active |= is_active(seq);
	}
	return activity;
}

/*
 * Returns whether any other active CPU is not held yet.  Each gets an IPI, but an isolated one only
 * for its guest's sake.
 */
static bool ipi_unheld_cpus(struct csmon_sink *sink, const struct csmon_cpu *self)
{
	bool guests_only = sink->hold.guests_only, any = false;
	struct csmon_cpu *cpu;
	unsigned int i;

	csmon_for_each_member(sink, cpu, i) {
		unsigned long *seq = guests_only ? &cpu->guest_seq : &cpu->activity_seq;

		if (cpu == self || !is_active(READ_ONCE(*seq)) ||
		    READ_ONCE(cpu->held_seq) == sink->hold.seq)
			continue;
		if (!cpu->isolated || guests_only)
			send_ipi(cpu);
		any = true;
	}
	return any;
}

bool csmon_hold_begin(struct csmon_sink *sink, const struct csmon_cpu *self, enum csmon_held which,
		      u64 timeout_ns)
{
	struct csmon_hold *hold = &sink->hold;
	u64 since_ns = ktime_get_ns();

	WRITE_ONCE(hold->timed_out, false);
	WRITE_ONCE(hold->guest_timed_out, false);
	WRITE_ONCE(hold->guests_only, which == CSMON_HELD_GUESTS);
	/* Set these before a CPU can use them.  Pairs with csmon_hold_handle_ipi(). */
	smp_store_release(&hold->seq, hold->seq + 1);
	for (;;) {
		bool is_last_try = ktime_get_ns() - since_ns >= timeout_ns;

		/* This CPU was delayed for so long that another has run on. */
		if (READ_ONCE(hold->timed_out))
			return false;
		if (!ipi_unheld_cpus(sink, self)) {
			/* After ->guests_only.  Pairs with the acquires in csmon_hold_enter(). */
			smp_store_release(&hold->entry_blocked, true);
			/* (B).  Pairs with (A) in csmon_hold_enter(). */
			smp_mb();
			if (!ipi_unheld_cpus(sink, self))
				return true;
			WRITE_ONCE(hold->entry_blocked, false);
		}
		if (is_last_try)
			return false;
		udelay(1);
	}
}

enum csmon_held csmon_hold_end(struct csmon_sink *sink)
{
	struct csmon_hold *hold = &sink->hold;
	enum csmon_held held = CSMON_HELD_ALL;

	/* Restart the ETR before reading ->timed_out.  Pairs with the barrier in keep_waiting(). */
	mb();
	if (READ_ONCE(hold->guest_timed_out))
		held = CSMON_HELD_NONE;
	else if (READ_ONCE(hold->timed_out) || hold->guests_only)
		held = CSMON_HELD_GUESTS;
	/* Pairs with the acquires in csmon_hold_enter(). */
	smp_store_release(&hold->entry_blocked, false);
	/* Pairs with the acquire in csmon_hold_handle_ipi(). */
	smp_store_release(&hold->seq, hold->seq + 1);
	return held;
}

static void kick(struct csmon_sink *sink, const struct csmon_cpu *self, bool isolated_too)
{
	struct csmon_cpu *cpu;
	unsigned int i;

	/* (B).  Pairs with (A) in csmon_hold_enter(). */
	smp_mb();
	csmon_for_each_member(sink, cpu, i)
		if (cpu != self && (isolated_too || !cpu->isolated) && csmon_hold_is_busy(cpu))
			send_ipi(cpu);
}

void csmon_hold_kick(struct csmon_sink *sink, const struct csmon_cpu *self)
{
	kick(sink, self, false);
}

void csmon_hold_resync(struct csmon_sink *sink, const struct csmon_cpu *self)
{
	WRITE_ONCE(sink->epoch, sink->epoch + 1);
	kick(sink, self, false);
}

void csmon_hold_notify(struct csmon_sink *sink)
{
	WRITE_ONCE(sink->epoch, sink->epoch + 1);
	kick(sink, sink->cpu, true);
}
