// SPDX-License-Identifier: GPL-2.0-only
#include <linux/cpu.h>
#include <linux/pid.h>
#include <linux/threads.h>
#include <linux/vmalloc.h>

#include "capture.h"
#include "guests.h"

static unsigned long *processes_of(const struct csmon_guests *guests)
{
	/* Pairs with the release in admit(). */
	return smp_load_acquire(&guests->is_in_use) ? guests->processes : NULL;
}

enum csmon_verdict csmon_guests_verdict(const struct csmon_guests *guests,
					const struct task_struct *task, enum csmon_verdict verdict)
{
	const unsigned long *processes = processes_of(guests);

	if (!processes || !task->tgid)
		return verdict;
	if (task->tgid == READ_ONCE(guests->reader))
		return CSMON_VERDICT_EXCLUDE;
	if (!test_bit(task->tgid, processes))
		return verdict;
	return READ_ONCE(guests->apart) ? CSMON_VERDICT_GUEST : CSMON_VERDICT_TRACE;
}

void csmon_guests_fork(struct csmon_guests *guests, const struct task_struct *parent,
		       const struct task_struct *child)
{
	unsigned long *processes = processes_of(guests);

	if (!processes || child->pid != child->tgid)
		return;
	if (test_bit(parent->tgid, processes))
		set_bit(child->tgid, processes);
	else
		clear_bit(child->tgid, processes);
}

/* Notes the CPUs that may be running the process.  On any other, a context switch comes first. */
static bool find_cpus(struct csmon_capture *capture, pid_t pid)
{
	struct task_struct *process, *thread;

	rcu_read_lock();
	process = pid > 0 ? pid_task(find_pid_ns(pid, &init_pid_ns), PIDTYPE_PID) : NULL;
	if (process && !thread_group_leader(process))
		process = NULL;
	if (process)
		for_each_thread(process, thread)
			capture->cpus[task_cpu(thread)].verdict_is_stale = true;
	rcu_read_unlock();
	return process;
}

static void judge_current(void *info)
{
	struct csmon_cpu *cpu = info;

	if (cpu->live)
		csmon_cpu_switch(cpu, current, csmon_gate_verdict(cpu->gate, current));
}

/* Calls no other CPU, so as to spare isolated ones. */
static void renew_verdicts(struct csmon_capture *capture)
{
	unsigned int n;

	cpus_read_lock();
	for_each_online_cpu(n) {
		struct csmon_cpu *cpu = &capture->cpus[n];

		if (cpu->verdict_is_stale || READ_ONCE(cpu->guest))
			smp_call_function_single(n, judge_current, cpu, true);
		cpu->verdict_is_stale = false;
	}
	cpus_read_unlock();
}

static void set_sinks(struct csmon_capture *capture, u32 max_stall_ns)
{
	struct csmon_sink *sink;
	unsigned int i;

	csmon_for_each_sink(capture, sink, i)
		csmon_sink_set_guests(sink, max_stall_ns);
}

static void dismiss(struct csmon_capture *capture)
{
	struct csmon_guests *guests = &capture->gate.guests;
	unsigned long pid;

	WRITE_ONCE(guests->is_in_use, false);
	/* As in admit(). */
	smp_mb();
	find_cpus(capture, guests->reader);
	for_each_set_bit(pid, guests->processes, PID_MAX_LIMIT)
		find_cpus(capture, pid);
	renew_verdicts(capture);
	set_sinks(capture, 0);
}

static int admit(struct csmon_capture *capture, const struct csmon_guest_request *request)
{
	struct csmon_guests *guests = &capture->gate.guests;
	unsigned int i;

	set_sinks(capture, request->max_stall_ns);
	WRITE_ONCE(guests->apart, request->max_stall_ns);
	WRITE_ONCE(guests->reader, request->reader);
	bitmap_zero(guests->processes, PID_MAX_LIMIT);
	for (i = 0; i < request->nr_pids; i++)
		set_bit(request->pids[i], guests->processes);
	/* Pairs with the acquire in processes_of(). */
	smp_store_release(&guests->is_in_use, true);
	/* A thread that moves after find_cpus() has looked sees these.  Pairs with schedule(). */
	smp_mb();
	find_cpus(capture, request->reader);
	for (i = 0; i < request->nr_pids; i++)
		if (!find_cpus(capture, request->pids[i]))
			return -ESRCH;
	renew_verdicts(capture);
	return 0;
}

static bool is_valid(const struct csmon_guest_request *request)
{
	unsigned int i;

	for (i = 0; i < request->nr_pids; i++)
		if (request->pids[i] <= 0 || request->pids[i] >= PID_MAX_LIMIT)
			return false;
	return !request->max_stall_ns || (request->max_stall_ns >= CSMON_STALL_MIN &&
					  request->max_stall_ns <= CSMON_STALL_MAX);
}

int csmon_guests_set(struct csmon_capture *capture, const struct csmon_guest_request *request)
{
	struct csmon_guests *guests = &capture->gate.guests;
	int err;

	if (capture->state != CSMON_STATE_RUNNING)
		return -EBADFD;
	if (!is_valid(request))
		return -EINVAL;
	if (guests->is_in_use)
		dismiss(capture);
	if (!request->nr_pids && !request->reader)
		return 0;
	if (!guests->processes)
		guests->processes = __vmalloc(PID_MAX_LIMIT / BITS_PER_BYTE,
					      GFP_KERNEL | __GFP_NOWARN);
	if (!guests->processes)
		return -ENOMEM;
	err = admit(capture, request);
	if (err)
		dismiss(capture);
	return err;
}

void csmon_guests_free(struct csmon_guests *guests)
{
	vfree(guests->processes);
}
