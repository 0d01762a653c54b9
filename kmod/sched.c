// SPDX-License-Identifier: GPL-2.0-only
#include <linux/interrupt.h>
#include <linux/slab.h>
#include <linux/timekeeping.h>
#include <linux/vmalloc.h>

#include "probes.h"
#include "sched.h"
#include "site.h"

/* At 200,000 events a second, a ring lasts for more than two of the capture's slow ticks. */
#define NR_EVENTS	65536
#define RING_SIZE	(sizeof(struct csmon_sched_ring) + \
			 NR_EVENTS * sizeof(struct csmon_sched_event))
/* Below this rate, a ring lasts four times as long as the reader can go without a chunk. */
#define BUSY_EVENTS_PER_MS (NR_EVENTS / 1000)

/* A handler can call others, as that of a PCIe controller does for each MSI. */
#define MAX_IRQ_DEPTH	4

#define NONE		(-1)

/* The hrtimer whose function is running, if ->task is not NULL. */
struct expiry {
	const struct task_struct *task;	/* in which; on PREEMPT_RT, others can preempt it */
	u64 due_ns;
};

/* Only its own CPU uses this, with interrupts off. */
struct csmon_sched_cpu {
	struct csmon_sched_ring *ring;
	bool is_recording;
	unsigned int irq_depth;
	int irqs[MAX_IRQ_DEPTH];	/* whose handlers are running, the outermost first */
	int resumed_fd;			/* the running task has slept in its read() of this */
	struct expiry hard, soft;
	u64 ticked_head;		/* but this is under csmon_lock */
} ____cacheline_aligned;

/* Returns NULL if nothing is to be recorded.  Else the caller must restore @flags. */
static struct csmon_sched_cpu *get_cpu_state(struct csmon_sched *sched, unsigned long *flags)
{
	struct csmon_sched_cpu *cpu;

	/* A pseudo-NMI could land in the middle of another event. */
	if (in_nmi())
		return NULL;
	local_irq_save(*flags);
	cpu = &sched->cpus[smp_processor_id()];
	if (cpu->is_recording)
		return cpu;
	local_irq_restore(*flags);
	return NULL;
}

static struct csmon_sched_event event_of(enum csmon_sched_kind kind, const struct task_struct *task,
					 const struct task_struct *other)
{
	return (struct csmon_sched_event){
		.kind = kind,
		.number = NONE,
		.tid = task->pid,
		.priority = task->prio + 1,
		.other = other->pid,
		.other_priority = other->prio + 1,
	};
}

static void record(struct csmon_sched_cpu *cpu, struct csmon_sched_event *event)
{
	struct csmon_sched_event *events = (void *)(cpu->ring + 1);
	u64 head = cpu->ring->head;

	/* Unlike ktime_get(), this may be called while timekeeping is suspended. */
	event->time_ns = ktime_get_mono_fast_ns();
	/* Show the last head before overwriting.  Pairs with the reader's barrier; see csmon.h. */
	smp_wmb();
	events[head % NR_EVENTS] = *event;
	/* Publishes the event.  Pairs with the reader's acquire. */
	smp_store_release(&cpu->ring->head, head + 1);
}

static void add_site(struct csmon_sched_event *event)
{
	event->number = csmon_site_syscall(current);
	event->value = csmon_site_hash();
}

static enum csmon_switch_state switch_state(bool preempt, struct task_struct *prev,
					    unsigned int state)
{
	/* A pending signal keeps a task runnable, which @state does not show on every kernel. */
	if (preempt || task_is_running(prev))
		return CSMON_SWITCH_PREEMPTED;
	if (state & TASK_DEAD)
		return CSMON_SWITCH_DEAD;
	if (state & (__TASK_STOPPED | __TASK_TRACED))
		return CSMON_SWITCH_STOPPED;
	if (state & (TASK_INTERRUPTIBLE | TASK_NOLOAD | TASK_PARKED | TASK_WAKING))
		return CSMON_SWITCH_SLEEPING;
	return CSMON_SWITCH_UNINTERRUPTIBLE;
}

static pid_t *reader_slot(struct csmon_sched *sched, const struct task_struct *task)
{
	return &sched->preempted_readers[task->pid % ARRAY_SIZE(sched->preempted_readers)];
}

/*
 * A task that comes back inside a read() has slept in it, unless it was only preempted.  It may
 * come back on another CPU, which the scheduler orders after this one.
 */
static void follow_reads(struct csmon_sched *sched, struct csmon_sched_cpu *cpu,
			 struct task_struct *prev, bool sleeps, struct task_struct *next)
{
	int fd = csmon_site_read_fd(prev);

	if (fd != NONE && fd != cpu->resumed_fd && !sleeps)
		WRITE_ONCE(*reader_slot(sched, prev), prev->pid);
	cpu->resumed_fd = csmon_site_read_fd(next);
	if (cpu->resumed_fd != NONE && READ_ONCE(*reader_slot(sched, next)) == next->pid) {
		WRITE_ONCE(*reader_slot(sched, next), 0);
		cpu->resumed_fd = NONE;
	}
}

static void probe_switch(void *sched, bool preempt, struct task_struct *prev,
			 struct task_struct *next COMPAT_SWITCH_STATE)
{
	struct csmon_sched_event event = event_of(CSMON_SCHED_SWITCH, prev, next);
	unsigned long flags;
	struct csmon_sched_cpu *cpu = get_cpu_state(sched, &flags);

	if (!cpu)
		return;
	event.state = switch_state(preempt, prev, COMPAT_PREV_STATE);
	if (event.state != CSMON_SWITCH_PREEMPTED)
		add_site(&event);
	record(cpu, &event);
	follow_reads(sched, cpu, prev, event.state == CSMON_SWITCH_SLEEPING, next);
	local_irq_restore(flags);
}

static struct expiry *current_expiry(struct csmon_sched_cpu *cpu)
{
	return hardirq_count() ? &cpu->hard : &cpu->soft;
}

static int current_irq(const struct csmon_sched_cpu *cpu)
{
	return cpu->irq_depth && cpu->irq_depth <= MAX_IRQ_DEPTH ? cpu->irqs[cpu->irq_depth - 1] :
								   NONE;
}

static void probe_wake(void *sched, struct task_struct *task)
{
	struct csmon_sched_event event = event_of(CSMON_SCHED_WAKE, task, current);
	unsigned long flags;
	struct csmon_sched_cpu *cpu = get_cpu_state(sched, &flags);

	if (!cpu)
		return;
	if (current_expiry(cpu)->task == current) {
		event.state = CSMON_WAKE_TIMER;
		event.value = current_expiry(cpu)->due_ns;
	} else if (hardirq_count()) {
		event.state = CSMON_WAKE_INTERRUPT;
		event.number = current_irq(cpu);
	} else {
		event.state = in_serving_softirq() ? CSMON_WAKE_SOFTIRQ : CSMON_WAKE_TASK;
	}
	record(cpu, &event);
	local_irq_restore(flags);
}

/* The soft expiry is the time that was asked for.  Its base's offset makes that CLOCK_MONOTONIC. */
static u64 due_ns(const struct hrtimer *timer)
{
	ktime_t due = ktime_sub(hrtimer_get_softexpires(timer), timer->base->offset);

	return max_t(s64, ktime_to_ns(due), 0);
}

static void set_expiry(struct csmon_sched *sched, struct expiry expiry)
{
	unsigned long flags;
	struct csmon_sched_cpu *cpu = get_cpu_state(sched, &flags);

	if (!cpu)
		return;
	*current_expiry(cpu) = expiry;
	local_irq_restore(flags);
}

static void probe_expire_entry(void *sched, struct hrtimer *timer, COMPAT_EXPIRE_NOW now)
{
	set_expiry(sched, (struct expiry){ current, due_ns(timer) });
}

static void probe_expire_exit(void *sched, struct hrtimer *timer)
{
	set_expiry(sched, (struct expiry){ NULL });
}

/* Newer kernels cancel a sleep whose timer is due already, where older ones wake the thread. */
static void probe_start_expired(void *sched, struct hrtimer *timer)
{
	struct csmon_sched_event event = event_of(CSMON_SCHED_WAKE, current, current);
	unsigned long flags;
	struct csmon_sched_cpu *cpu = get_cpu_state(sched, &flags);

	if (!cpu)
		return;
	event.state = CSMON_WAKE_TIMER;
	event.value = due_ns(timer);
	if (csmon_site_is_sleeper(timer))
		record(cpu, &event);
	local_irq_restore(flags);
}

/*
 * A read() of a periodic timerfd restarts its timer once that has expired.  If the read blocked
 * first, the switch has shown the wait already.
 */
static bool is_unblocked_timerfd_read(struct csmon_sched_cpu *cpu, const struct hrtimer *timer)
{
	int fd = csmon_site_read_fd(current);

	if (!csmon_site_is_timerfd(timer, fd))
		return false;
	if (fd != cpu->resumed_fd)
		return true;
	cpu->resumed_fd = NONE;
	return false;
}

static void timer_started(struct csmon_sched *sched, struct hrtimer *timer)
{
	struct csmon_sched_event event = event_of(CSMON_SCHED_TIMER, current, current);
	struct csmon_sched_cpu *cpu;
	unsigned long flags;

	if (hardirq_count() || in_serving_softirq())
		return;
	cpu = get_cpu_state(sched, &flags);
	if (!cpu)
		return;
	if (is_unblocked_timerfd_read(cpu, timer))
		event.state = CSMON_TIMER_EXPIRED;
	if (event.state || csmon_site_is_sleeper(timer)) {
		add_site(&event);
		record(cpu, &event);
	}
	local_irq_restore(flags);
}

DEFINE_COMPAT_HRTIMER_START(timer_started)

/* Returns false for the exit of the handler inside which recording started. */
static bool track_irq(struct csmon_sched_cpu *cpu, enum csmon_sched_kind kind, int irq)
{
	if (kind == CSMON_SCHED_IRQ_ENTER) {
		if (cpu->irq_depth < MAX_IRQ_DEPTH)
			cpu->irqs[cpu->irq_depth] = irq;
		cpu->irq_depth++;
	} else if (kind == CSMON_SCHED_IRQ_EXIT) {
		if (!cpu->irq_depth)
			return false;
		cpu->irq_depth--;
	}
	return true;
}

static void record_number(struct csmon_sched *sched, enum csmon_sched_kind kind, int number)
{
	struct csmon_sched_event event = event_of(kind, current, current);
	unsigned long flags;
	struct csmon_sched_cpu *cpu = get_cpu_state(sched, &flags);

	if (!cpu)
		return;
	event.number = number;
	if (track_irq(cpu, kind, number))
		record(cpu, &event);
	local_irq_restore(flags);
}

static void probe_irq_entry(void *sched, int irq, struct irqaction *action)
{
	record_number(sched, CSMON_SCHED_IRQ_ENTER, irq);
}

static void probe_irq_exit(void *sched, int irq, struct irqaction *action, int result)
{
	record_number(sched, CSMON_SCHED_IRQ_EXIT, irq);
}

static void probe_signal(void *sched, int signal, struct kernel_siginfo *info,
			 struct k_sigaction *action)
{
	record_number(sched, CSMON_SCHED_SIGNAL, signal);
}

static struct csmon_probe probes[] = {
	{ "sched_switch", probe_switch },
	{ "sched_waking", probe_wake, CSMON_PROBE_WANTED },
	{ "sched_wakeup_new", probe_wake, CSMON_PROBE_WANTED },
	{ "hrtimer_start", COMPAT_HRTIMER_START(timer_started), CSMON_PROBE_WANTED },
	{ "hrtimer_start_expired", probe_start_expired, CSMON_PROBE_IF_PRESENT },
	{ "hrtimer_expire_entry", probe_expire_entry, CSMON_PROBE_WANTED },
	{ "hrtimer_expire_exit", probe_expire_exit, CSMON_PROBE_WANTED },
	{ "irq_handler_entry", probe_irq_entry, CSMON_PROBE_WANTED },
	{ "irq_handler_exit", probe_irq_exit, CSMON_PROBE_WANTED },
	{ "signal_deliver", probe_signal, CSMON_PROBE_WANTED },
	{ }
};

u64 csmon_sched_size(void)
{
	return PAGE_ALIGN(nr_cpu_ids * RING_SIZE);
}

int csmon_sched_open(struct csmon_sched *sched, struct csmon_problem *error)
{
	unsigned int n;

	sched->map = vmalloc_user(csmon_sched_size());
	sched->cpus = kcalloc(nr_cpu_ids, sizeof(*sched->cpus), GFP_KERNEL);
	if (!sched->map || !sched->cpus)
		return csmon_error_no_memory(error, "scheduling events");
	for (n = 0; n < nr_cpu_ids; n++)
		sched->cpus[n] = (struct csmon_sched_cpu){
			.ring = sched->map + n * RING_SIZE,
			.resumed_fd = NONE,
		};
	return csmon_probes_attach(probes, sched, error);
}

void csmon_sched_close(struct csmon_sched *sched)
{
	csmon_probes_detach(probes, sched);
	vfree(sched->map);
	kfree(sched->cpus);
	memset(sched, 0, sizeof(*sched));
}

void csmon_sched_describe(struct csmon_sched_layout *layout, u64 map_offset)
{
	*layout = (struct csmon_sched_layout){
		.nr_cpus = nr_cpu_ids,
		.nr_events = NR_EVENTS,
		.map_offset = map_offset,
		.map_size = csmon_sched_size(),
	};
}

int csmon_sched_map(const struct csmon_sched *sched, struct vm_area_struct *vma)
{
	if (!sched->map || vma->vm_end - vma->vm_start != csmon_sched_size())
		return -EINVAL;
	return remap_vmalloc_range(vma, sched->map, 0);
}

static void start_local(void *info)
{
	struct csmon_sched_event event = event_of(CSMON_SCHED_SWITCH, current, current);
	struct csmon_sched_cpu *cpu = info;

	event.tid = 0;
	event.priority = U8_MAX;
	record(cpu, &event);
	cpu->is_recording = true;
}

void csmon_sched_start(struct csmon_sched *sched)
{
	unsigned int n;

	if (!sched->map)
		return;
	cpus_read_lock();
	for_each_possible_cpu(n) {
		if (cpu_online(n))
			smp_call_function_single(n, start_local, &sched->cpus[n], true);
		else
			sched->cpus[n].is_recording = true;
	}
	cpus_read_unlock();
}

bool csmon_sched_is_busy(struct csmon_sched *sched, unsigned int elapsed_ms)
{
	bool is_busy = false;
	unsigned int n;

	for (n = 0; sched->map && n < nr_cpu_ids; n++) {
		struct csmon_sched_cpu *cpu = &sched->cpus[n];
		u64 head = READ_ONCE(cpu->ring->head);

		is_busy |= head - cpu->ticked_head > (u64)elapsed_ms * BUSY_EVENTS_PER_MS;
		cpu->ticked_head = head;
	}
	return is_busy;
}
