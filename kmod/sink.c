// SPDX-License-Identifier: GPL-2.0-only
#include <linux/math64.h>
#include <linux/timex.h>

#include "messages.h"
#include "sink.h"
#include "sync_probe.h"

/*
 * The age at which a slot is swapped.  Polls come before the tick, because a CPU that is alone in
 * filling a sink can swap it without a gap.
 */
#define POLL_AGE_NS		(100 * NSEC_PER_MSEC)
#define TICK_AGE_NS		(110 * NSEC_PER_MSEC)

/* By then a swap has been postponed for long enough, unless the reader allows any stall. */
#define OVERDUE_AGE_NS		(200 * NSEC_PER_MSEC)

/* How long a swap waits for late CPUs, unless ->max_stall_ns allows less. */
#define HOLD_SHORT_TIMEOUT_NS	(500 * NSEC_PER_USEC)
#define HOLD_LONG_TIMEOUT_NS	(50 * NSEC_PER_MSEC)

/* After a hold that failed, none begins for so many times its length, or they would add up. */
#define HOLD_BACK_OFF		10

/* A reader that borrows is woken for full slots at most this often, while its ring stays low. */
#define WAKEUP_INTERVAL_NS	(5 * NSEC_PER_MSEC)
#define WAKEUP_PERCENT		25

enum urgency {
	CAN_WAIT,	/* a quiesced swap is postponed after the short timeout */
	SHOULD_SWAP,	/* it is postponed after the long timeout */
	MUST_SWAP,	/* after the long timeout it goes ahead, with a gap */
};

enum next_state { RESTART, HALT, LAST };

struct csmon_stamp csmon_stamp_now(void)
{
	struct csmon_stamp now;
	unsigned int tries = 0;

	/* Read again if the CPU was delayed between the two reads. */
	do {
		now.ns = ktime_get_ns();
		now.ticks = get_cycles();
	} while (ktime_get_ns() - now.ns > CSMON_STAMP_ERROR_NS && ++tries < 4);
	return now;
}

static u32 eighths(const struct csmon_sink *sink, u32 count)
{
	return sink->ring.slot_size / 8 * count;
}

/* The next poll must come before the slot is 7/8 full. */
static u32 room_above(const struct csmon_sink *sink, u32 level)
{
	return eighths(sink, 7) - min(level, eighths(sink, 7));
}

static void wake_reader(struct csmon_sink *sink)
{
	sink->woken_ns = ktime_get_ns();
	sink->owes_wakeup = false;
	csmon_wakeup_request(sink->wakeup);
}

void csmon_sink_count_gap(struct csmon_sink *sink, enum csmon_gap cause)
{
	atomic_inc(&sink->pending_gaps[cause]);
}

/* Adds the pending gap counts and lost time to the chunk being filled. */
static void account_gaps(struct csmon_sink *sink, struct csmon_stamp now)
{
	unsigned int cause;

	/* A guest that runs while the hardware is stopped does not count as active. */
	if (sink->guest_stall_ns &&
	    (sink->in_gap || atomic_read(&sink->pending_gaps[CSMON_GAP_SINK_STOP]))) {
		sink->ring.next.flags |= CSMON_CHUNK_GUESTS;
		sink->ring.next.flags &= ~CSMON_CHUNK_GUESTS_WHOLE;
	}
	for (cause = 0; cause < CSMON_GAPS; cause++)
		if (atomic_read(&sink->pending_gaps[cause]))
			csmon_ring_count(&sink->ring, cause,
					 atomic_xchg(&sink->pending_gaps[cause], 0));
	if (sink->in_gap)
		csmon_ring_skip(&sink->ring, now);
}

static void begin_gap(struct csmon_sink *sink, enum csmon_gap cause)
{
	if (!sink->in_gap)
		csmon_ring_break(&sink->ring, cause, 0);
	sink->in_gap = true;
}

static void mark_stopped(struct csmon_sink *sink)
{
	WRITE_ONCE(sink->running, false);
	if (sink->ops->detach)
		sink->ops->detach(sink);
}

static void fail(struct csmon_sink *sink, const struct csmon_problem *error)
{
	mark_stopped(sink);
	begin_gap(sink, CSMON_GAP_SINK_STOP);
	csmon_fault_raise(sink->fault, error);
}

static int start_slot(struct csmon_sink *sink, struct csmon_problem *error)
{
	return sink->ops->start(sink, sink->slots.in_ring[csmon_ring_filling(&sink->ring)], error);
}

/* As a chunk begins.  Returns whether they changed, in which case the CPUs must be told. */
static bool update_strobes(struct csmon_sink *sink)
{
	bool changed = csmon_strobes_update(&sink->strobes, &sink->next_strobes);

	sink->ring.next.strobes = sink->strobes.generation;
	return changed;
}

/* Once the sink has stopped.  A guest that is running now counts for the next chunk too. */
static void note_guests(struct csmon_sink *sink)
{
	struct csmon_activity then = sink->guests_drained;

	if (!sink->guest_stall_ns)
		return;
	sink->guests_drained = csmon_hold_guest_activity(sink);
	if (then.active || then.seq_sum != sink->guests_drained.seq_sum)
		sink->ring.next.flags |= CSMON_CHUNK_GUESTS;
}

/* Ends the chunk.  Returns true if the stream broke within it or at its end. */
static bool finish(struct csmon_sink *sink, const struct csmon_result *result,
		   enum next_state next_state)
{
	struct csmon_stamp now = csmon_stamp_now();
	struct csmon_ring *ring = &sink->ring;
	bool kept = true;

	account_gaps(sink, now);
	note_guests(sink);
	/* The Full bit does not tell how often the ETR wrapped, so count the whole span as lost. */
	if (result->wrapped)
		csmon_ring_break(ring, CSMON_GAP_WRAP,
				 next_state == LAST || csmon_ring_has_room(ring) ?
				 now.ns - ring->next.start_ns : 0);
	if (next_state == LAST)
		csmon_ring_finish_last(ring, result->fill, now);
	else
		kept = csmon_ring_finish(ring, result->fill, now);
	update_strobes(sink);
	if (result->overran)
		csmon_ring_break(ring, CSMON_GAP_SINK_STOP, 0);
	return result->wrapped || result->overran || !kept;
}

/* Returns whether the stream broke. */
static bool change_slot(struct csmon_sink *sink, struct csmon_cpu *self, enum next_state next_state)
{
	struct csmon_result result = { 0 };
	struct csmon_problem error;
	bool broke = false;
	int err;

	sink->swaps++;
	WRITE_ONCE(sink->crowded, false);
	sink->drained = csmon_hold_activity(sink, NULL);
	csmon_messages_pause(sink);
	err = sink->ops->stop(sink, &result, &error);
	if (!err)
		broke = finish(sink, &result, next_state);
	if (!err && next_state == RESTART)
		err = csmon_sync_probe_send_if_due(sink, self, &error) ?: start_slot(sink, &error);
	if (err)
		fail(sink, &error);
	else if (next_state != RESTART)
		mark_stopped(sink);
	csmon_messages_resume(sink);
	return broke;
}

static bool bounds_stalls(const struct csmon_sink *sink)
{
	return sink->config->max_stall_ns < CSMON_STALL_MAX;
}

/* The other half of the stall allowed is for the swap itself. */
static u64 hold_timeout_ns(u32 max_stall_ns, enum urgency urgency)
{
	return min_t(u64, urgency == CAN_WAIT ? HOLD_SHORT_TIMEOUT_NS : HOLD_LONG_TIMEOUT_NS,
		     max_stall_ns / 2);
}

/* Other tasks are not held for a guest's CPU, so they would overrun the slot while that is late. */
static void crowd_out(struct csmon_sink *sink, struct csmon_cpu *self)
{
	if (sink->crowded || !csmon_hold_guest_cpu(sink, self))
		return;
	sink->crowded_ns = ktime_get_ns();
	WRITE_ONCE(sink->crowded, true);
	csmon_hold_kick(sink, self);
}

/* Only a guest's CPU may wait as long as guests allow, and only if no other CPU waits for it. */
static bool may_wait_for_guests(const struct csmon_sink *sink, const struct csmon_cpu *self)
{
	return self && self->guest && !sink->caller_spins;
}

static bool hold_guests(struct csmon_sink *sink, struct csmon_cpu *self, enum urgency urgency)
{
	u64 timeout_ns = 0;

	if (may_wait_for_guests(sink, self))
		timeout_ns = hold_timeout_ns(sink->guest_stall_ns,
					     urgency == MUST_SWAP ? MUST_SWAP : CAN_WAIT);
	else if (self && self->guest)
		timeout_ns = hold_timeout_ns(sink->config->max_stall_ns, CAN_WAIT);
	if (urgency == MUST_SWAP)
		crowd_out(sink, self);
	if (csmon_hold_begin(sink, self, CSMON_HELD_GUESTS, timeout_ns))
		return true;
	csmon_hold_end(sink);
	sink->owes_guest_call = !self || !self->guest;
	return false;
}

/* Returns false if the swap is to be postponed.  Unless *@held is none, csmon_hold_end() is due. */
static bool prepare_swap(struct csmon_sink *sink, struct csmon_cpu *self, enum urgency urgency,
			 bool may_hold, enum csmon_held *held)
{
	u64 timeout_ns = hold_timeout_ns(sink->config->max_stall_ns, urgency);
	u64 since_ns = ktime_get_ns();

	*held = CSMON_HELD_NONE;
	/* With the ring full the chunk will be dropped, so do not hold CPUs for it. */
	if (sink->cpu || !csmon_ring_has_room(&sink->ring))
		return true;
	if (csmon_sink_is_quiesced(sink) && may_hold && !sink->crowded) {
		*held = csmon_hold_begin(sink, self, CSMON_HELD_ALL, timeout_ns) ? CSMON_HELD_ALL :
										   CSMON_HELD_SOME;
		if (*held == CSMON_HELD_ALL || (urgency == MUST_SWAP && !sink->guest_stall_ns))
			return true;
		csmon_hold_end(sink);
		*held = CSMON_HELD_NONE;
		if (bounds_stalls(sink))
			sink->next_hold_ns = since_ns + HOLD_BACK_OFF * (ktime_get_ns() - since_ns);
		if (urgency != MUST_SWAP)
			return false;
	}
	if (!sink->guest_stall_ns)
		return true;
	if (hold_guests(sink, self, urgency))
		*held = CSMON_HELD_GUESTS;
	return *held || (urgency == MUST_SWAP && may_wait_for_guests(sink, self));
}

static void swap_prepared(struct csmon_sink *sink, struct csmon_cpu *self, enum csmon_held held,
			  bool units_are_off)
{
	struct csmon_activity others = csmon_hold_activity(sink, self);
	bool crowded = sink->crowded, broke, quiet;
	u64 lost_ns = crowded ? sink->crowded_ns : ktime_get_ns();
	u32 generation = sink->strobes.generation;

	broke = change_slot(sink, self, RESTART);
	lost_ns = ktime_get_ns() - lost_ns;
	quiet = held != CSMON_HELD_ALL && csmon_hold_was_quiet(sink, self, others);
	if (held)
		held = min(held, csmon_hold_end(sink));
	quiet = !crowded && (quiet || held == CSMON_HELD_ALL);

	if (!quiet && sink->running && held >= CSMON_HELD_GUESTS && sink->guest_stall_ns)
		csmon_ring_break_others(&sink->ring, CSMON_GAP_SWAP, lost_ns);
	else if (!quiet && sink->running)
		csmon_ring_break(&sink->ring, CSMON_GAP_SWAP, lost_ns);
	/*
	 * An idle CPU's unit stays enabled through a free swap, and the timestamp that the flush
	 * asked of it may have come too late.  Later ones are relative to that, until a sync point.
	 */
	if (broke || !quiet || (!units_are_off && !sink->cpu))
		csmon_hold_resync(sink, self);
	else if (held != CSMON_HELD_ALL && generation != sink->strobes.generation)
		csmon_hold_kick(sink, self);
	sink->owes_wakeup = true;
}

/* @self is the current CPU, or NULL if it does not feed this sink.  Returns false if postponed. */
static bool swap_slot(struct csmon_sink *sink, struct csmon_cpu *self, enum urgency urgency)
{
	bool isolated_runs = csmon_hold_isolated_is_active(sink);
	bool may_hold = !isolated_runs && ktime_get_ns() >= sink->next_hold_ns;
	u64 since_ns = ktime_get_ns();
	enum csmon_held held;
	bool go;

	/* At a later poll, an isolated CPU's loop may be asleep, or CPUs may be held again. */
	if (isolated_runs ? urgency == CAN_WAIT : !may_hold && urgency != MUST_SWAP) {
		sink->postponed++;
		return false;
	}
	if (self)
		csmon_cpu_mute(self);
	go = prepare_swap(sink, self, urgency, may_hold, &held);
	if (go)
		swap_prepared(sink, self, held, csmon_sink_is_quiesced(sink) && may_hold);
	else
		sink->postponed++;
	if (self) {
		csmon_cpu_resume(self);
		csmon_cpu_note_stall(self, since_ns);
	}
	return go;
}

/*
 * The level from which a slot is swapped: half, unless its chunk will be lent and so pin all of it.
 * A swap that can be postponed must be tried before the level at which it becomes urgent.
 */
static u32 swap_level(const struct csmon_sink *sink, u64 bytes_per_us)
{
	u32 count = csmon_sink_is_quiesced(sink) || sink->proxy.nr_isolated ? 5 : 6;

	if (bytes_per_us * USEC_PER_SEC < sink->config->loan_rate)
		return eighths(sink, 4);
	while (count > 4 &&
	       !csmon_pace_allows(sink, room_above(sink, eighths(sink, count)), bytes_per_us))
		count--;
	return eighths(sink, count);
}

/* At a thousand chunks a second, waking for each would be most of what the reader costs. */
static bool may_delay_wakeup(const struct csmon_sink *sink)
{
	return sink->config->loan_size && sink->running &&
	       ktime_get_ns() - sink->woken_ns < WAKEUP_INTERVAL_NS &&
	       csmon_ring_percent(&sink->ring) < WAKEUP_PERCENT;
}

static enum urgency urgency_of(const struct csmon_sink *sink, u32 level, u64 age_ns)
{
	bool is_bounded = bounds_stalls(sink) || sink->proxy.nr_isolated;

	if (level >= eighths(sink, 7) || sink->crowded ||
	    (is_bounded && age_ns >= OVERDUE_AGE_NS && csmon_ring_is_drained(&sink->ring) &&
	     ktime_get_ns() >= sink->next_hold_ns))
		return MUST_SWAP;
	return level >= eighths(sink, 6) ? SHOULD_SWAP : CAN_WAIT;
}

/*
 * Swaps a slot at that level if the ring has room; if it has none, waits until 7/8 full.  Swaps for
 * age alone only if the reader has caught up, so as not to use up slots while it is behind.
 */
static void poll_locked(struct csmon_sink *sink, struct csmon_cpu *self, u64 max_age_ns)
{
	u64 age_ns = ktime_get_ns() - sink->ring.next.start_ns;
	u32 level = sink->ops->level(sink);
	u64 bytes_per_us = div64_u64((u64)level * NSEC_PER_USEC, age_ns + 1);
	enum urgency urgency = urgency_of(sink, level, age_ns);

	sink->polls++;
	if ((urgency == MUST_SWAP ||
	     (level >= swap_level(sink, bytes_per_us) && csmon_ring_has_room(&sink->ring)) ||
	     (age_ns >= max_age_ns && csmon_ring_is_drained(&sink->ring))) &&
	    swap_slot(sink, self, urgency))
		level = 0;
	csmon_pace_set(sink, room_above(sink, level), bytes_per_us);
	if (sink->owes_wakeup && !(self && self->task_traced && may_delay_wakeup(sink)))
		wake_reader(sink);
}

/* The guest's CPU would find the lock taken if it were called any sooner. */
static void unlock_after_poll(struct csmon_sink *sink) __releases(&sink->lock)
{
	bool owes_guest_call = sink->owes_guest_call;

	sink->owes_guest_call = false;
	sink->caller_spins = false;
	raw_spin_unlock(&sink->lock);
	if (owes_guest_call)
		csmon_hold_call_guest(sink);
}

void csmon_sink_poll(struct csmon_sink *sink, struct csmon_cpu *self)
{
	/*
	 * The swapping CPU loses none of its own trace, so leave the swap to one that is tracing,
	 * unless several are and they count on this one's polls.
	 */
	if (!sink->cpu && !self->task_traced && csmon_hold_busy_cpu(sink) &&
	    (READ_ONCE(sink->pace.leader) != self || csmon_hold_nr_busy(sink) < 2))
		return;
	/*
	 * Never spin on an ETR's lock: its holder may be waiting for this CPU, and is polling
	 * anyway.
	 */
	if (sink->cpu)
		raw_spin_lock(&sink->lock);
	else if (!raw_spin_trylock(&sink->lock))
		return;
	if (sink->running)
		poll_locked(sink, self, POLL_AGE_NS);
	unlock_after_poll(sink);
}

struct csmon_cpu *csmon_sink_this_member(const struct csmon_sink *sink)
{
	struct csmon_cpu *cpu;
	unsigned int i;

	csmon_for_each_member(sink, cpu, i)
		if (cpu->number == smp_processor_id())
			return cpu;
	return NULL;
}

void csmon_sink_poll_for_isolated(struct csmon_sink *sink)
{
	if ((!csmon_hold_isolated_is_active(sink) && csmon_hold_busy_cpu(sink)) ||
	    !raw_spin_trylock(&sink->lock))
		return;
	if (sink->running && !csmon_hold_was_quiet(sink, NULL, sink->drained))
		poll_locked(sink, csmon_sink_this_member(sink), POLL_AGE_NS);
	unlock_after_poll(sink);
}

void csmon_sink_begin(struct csmon_sink *sink)
{
	csmon_ring_begin(&sink->ring, csmon_stamp_now());
	update_strobes(sink);
	csmon_pace_set(sink, room_above(sink, 0), 0);
}

void csmon_sink_end(struct csmon_sink *sink)
{
	struct csmon_stamp now = csmon_stamp_now();

	account_gaps(sink, now);
	csmon_ring_end(&sink->ring, now);
}

/*
 * Spins with interrupts enabled between tries: the lock's holder may be a swap that is waiting for
 * this CPU to take its IPI.
 */
static unsigned long lock_sink(struct csmon_sink *sink) __acquires(&sink->lock)
{
	unsigned long flags;

	while (!raw_spin_trylock_irqsave(&sink->lock, flags))
		cpu_relax();
	return flags;
}

void csmon_sink_start(struct csmon_sink *sink)
{
	unsigned long flags = lock_sink(sink);
	struct csmon_problem error;

	if (!sink->running) {
		if (sink->ops->attach)
			sink->ops->attach(sink);
		if (start_slot(sink, &error)) {
			fail(sink, &error);
		} else {
			account_gaps(sink, csmon_stamp_now());
			sink->in_gap = false;
			WRITE_ONCE(sink->running, true);
			csmon_messages_resume(sink);
			csmon_hold_notify(sink);
		}
	}
	raw_spin_unlock_irqrestore(&sink->lock, flags);
	csmon_proxy_place(sink);
}

void csmon_sink_halt(struct csmon_sink *sink, bool last)
{
	unsigned long flags = lock_sink(sink);

	if (sink->running) {
		change_slot(sink, NULL, last ? LAST : HALT);
		wake_reader(sink);
	}
	raw_spin_unlock_irqrestore(&sink->lock, flags);
	csmon_proxy_stop(sink);
}

void csmon_sink_begin_gap(struct csmon_sink *sink, enum csmon_gap cause)
{
	unsigned long flags = lock_sink(sink);

	begin_gap(sink, cause);
	/*
	 * Pause the units, so that their trace cannot overwrite the sync probes that retest the
	 * sink.
	 */
	csmon_hold_notify(sink);
	raw_spin_unlock_irqrestore(&sink->lock, flags);
}

/* Ends the chunk without touching the hardware, if no CPU can have put anything in it. */
static bool finish_if_clean(struct csmon_sink *sink, u64 max_age_ns)
{
	unsigned long flags = lock_sink(sink);
	struct csmon_stamp now = csmon_stamp_now();
	bool clean = !sink->running || csmon_hold_was_quiet(sink, NULL, sink->drained);

	if (clean && now.ns - sink->ring.next.start_ns >= max_age_ns) {
		account_gaps(sink, now);
		csmon_ring_finish(&sink->ring, (struct csmon_fill){ 0 }, now);
		if (update_strobes(sink))
			csmon_hold_kick(sink, NULL);
		wake_reader(sink);
	}
	raw_spin_unlock_irqrestore(&sink->lock, flags);
	return clean;
}

struct drain_request {
	struct csmon_sink *sink;
	bool flush;
	int err;
};

static void drain_local(void *info)
{
	struct drain_request *request = info;
	struct csmon_sink *sink = request->sink;
	struct csmon_cpu *self = csmon_sink_this_member(sink);

	request->err = -EAGAIN;
	if (!raw_spin_trylock(&sink->lock))
		return;
	request->err = 0;
	sink->caller_spins = true;
	if (sink->running && !request->flush)
		poll_locked(sink, self, TICK_AGE_NS);
	else if (sink->running && csmon_ring_has_room(&sink->ring))
		request->err = swap_slot(sink, self, MUST_SWAP) ? 0 : -EAGAIN;
	else if (sink->running)
		request->err = -ENOSPC;
	if (sink->owes_wakeup)
		wake_reader(sink);
	unlock_after_poll(sink);
}

/*
 * Prefers a CPU that is running a guest, then one that is running a traced task, then the current
 * CPU, then any that feeds the sink: only those can send a sync probe.  It spares isolated ones
 * that run no guest.
 */
static unsigned int choose_cpu(const struct csmon_sink *sink)
{
	unsigned int i, here = raw_smp_processor_id(), chosen = here;
	struct csmon_cpu *cpu = csmon_hold_guest_cpu(sink, NULL) ?: csmon_hold_busy_cpu(sink);

	if (cpu)
		return cpu->number;
	csmon_for_each_member(sink, cpu, i) {
		if (!sink->cpu && (cpu->isolated || !READ_ONCE(cpu->live)))
			continue;
		chosen = cpu->number;
		if (chosen == here)
			break;
	}
	return chosen;
}

static int request_drain(struct csmon_sink *sink, bool flush)
{
	struct drain_request request = { .sink = sink, .flush = flush };

	cpus_read_lock();
	smp_call_function_single(choose_cpu(sink), drain_local, &request, true);
	cpus_read_unlock();
	return request.err;
}

void csmon_sink_tick(struct csmon_sink *sink)
{
	csmon_proxy_place(sink);
	if (ktime_get_ns() - READ_ONCE(sink->ring.next.start_ns) >= TICK_AGE_NS &&
	    !finish_if_clean(sink, TICK_AGE_NS))
		request_drain(sink, false);
}

void csmon_sink_set_strobes(struct csmon_sink *sink, const struct csmon_strobes *strobes)
{
	unsigned long flags = lock_sink(sink);

	sink->next_strobes = *strobes;
	raw_spin_unlock_irqrestore(&sink->lock, flags);
}

void csmon_sink_set_guests(struct csmon_sink *sink, u32 max_stall_ns)
{
	unsigned long flags = lock_sink(sink);

	WRITE_ONCE(sink->guest_stall_ns, max_stall_ns);
	sink->guests_drained = csmon_hold_guest_activity(sink);
	csmon_hold_resync(sink, NULL);
	raw_spin_unlock_irqrestore(&sink->lock, flags);
}

int csmon_sink_flush(struct csmon_sink *sink)
{
	int err;

	do {
		err = finish_if_clean(sink, 0) ? 0 : request_drain(sink, true);
		cond_resched();
	} while (err == -EAGAIN);
	return err;
}
