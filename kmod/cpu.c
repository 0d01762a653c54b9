// SPDX-License-Identifier: GPL-2.0-only
#include <linux/cpu.h>

#include "cpu.h"
#include "gate.h"
#include "hold.h"
#include "power.h"
#include "sink.h"

void csmon_cpu_fail(struct csmon_cpu *cpu, const struct csmon_problem *error)
{
	cpu->task_traced = false;
	WRITE_ONCE(cpu->live, false);
	csmon_hold_leave(cpu);
	csmon_fault_raise(&cpu->fault, error);
}

static void run_tracer_op(struct csmon_cpu *cpu,
			  int (*op)(struct csmon_tracer *tracer, struct csmon_problem *error))
{
	struct csmon_problem error;

	if (cpu->live && op(&cpu->tracer, &error))
		csmon_cpu_fail(cpu, &error);
}

static int program(struct csmon_cpu *cpu, struct csmon_problem *error)
{
	int lost = cpu->tracer.programmed ? 0 : csmon_tracer_program(&cpu->tracer, error);

	if (lost < 0)
		return lost;
	/* Even a unit that kept its state has missed the kernel's way into idle and out. */
	if (cpu->suspended_for_idle && (lost || (cpu->tracer.config->levels & CSMON_LEVEL_KERNEL)))
		csmon_sink_count_gap(cpu->sink, CSMON_GAP_POWER);
	cpu->suspended_for_idle = false;
	return 0;
}

int csmon_cpu_prepare_sync_probe(struct csmon_cpu *cpu, struct csmon_problem *error)
{
	return program(cpu, error) ?: csmon_tracer_disable(&cpu->tracer, error);
}

/*
 * A unit that is still enabled can emit bytes after it has acknowledged an ETR's flush: a timestamp
 * that the flush asked for, or those of Cortex-A53 errata 852071 and 853172.
 */
void csmon_cpu_mute(struct csmon_cpu *cpu)
{
	run_tracer_op(cpu, cpu->sink->cpu ? csmon_tracer_pause : csmon_tracer_disable);
}

static int choose_strobe(struct csmon_cpu *cpu, struct csmon_problem *error)
{
	unsigned int index;
	u32 divisor;

	/* It could not be told of a change in time. */
	if (cpu->isolated)
		return 0;
	divisor = csmon_strobes_find(&cpu->sink->strobes, cpu->tid, cpu->born_ns, &index);
	return csmon_tracer_strobe(&cpu->tracer, divisor ? &cpu->phases[index] : NULL, divisor,
				   error);
}

/* An isolated CPU would not be told when to resume. */
bool csmon_cpu_is_crowded_out(const struct csmon_cpu *cpu)
{
	return READ_ONCE(cpu->sink->crowded) && !cpu->guest && !cpu->isolated;
}

void csmon_cpu_resume(struct csmon_cpu *cpu)
{
	unsigned int epoch = READ_ONCE(cpu->sink->epoch);
	struct csmon_problem error;

	if (!cpu->task_traced)
		return;
	if (!READ_ONCE(cpu->sink->running) || csmon_cpu_is_crowded_out(cpu)) {
		run_tracer_op(cpu, csmon_tracer_pause);
		return;
	}
	if (program(cpu, &error) || choose_strobe(cpu, &error)) {
		csmon_cpu_fail(cpu, &error);
		return;
	}
	if (cpu->epoch != epoch) {
		cpu->epoch = epoch;
		run_tracer_op(cpu, csmon_tracer_disable);
	}
	run_tracer_op(cpu, csmon_tracer_resume);
}

/* Do not poll for the idle task (thread ID 0): the timer would keep the CPU awake. */
static bool needs_polling(const struct csmon_cpu *cpu)
{
	return cpu->task_traced && cpu->tid && !cpu->isolated;
}

/*
 * A sink is polled by the CPUs that fill it, from a hard timer.  So an idle system is not woken,
 * and no task, whatever its priority, can generate trace while starving the drain.
 */
static enum hrtimer_restart poll_sink(struct hrtimer *timer)
{
	struct csmon_cpu *cpu = container_of(timer, struct csmon_cpu, timer);
	u64 ns;

	csmon_sink_poll(cpu->sink, cpu);
	ns = csmon_pace_next_ns(cpu, needs_polling(cpu));
	if (!ns)
		return HRTIMER_NORESTART;
	hrtimer_forward_now(timer, ns_to_ktime(ns));
	return HRTIMER_RESTART;
}

void csmon_cpu_enter_task(struct csmon_cpu *cpu)
{
	/* CONFIG_PID_IN_CONTEXTIDR writes this too, but later, when the unit may be running. */
	write_sysreg(cpu->tid, contextidr_el1);
	isb();
	csmon_hold_enter(cpu);
	csmon_cpu_resume(cpu);
	if (needs_polling(cpu) && !hrtimer_active(&cpu->timer))
		hrtimer_start(&cpu->timer, csmon_pace_first(cpu), HRTIMER_MODE_REL_PINNED_HARD);
}

/* The start/stop filter's state is per thread, so save it from the unit at each switch. */
static void save_thread(struct csmon_cpu *cpu)
{
	if (!cpu->task_traced || !csmon_config_has_start_stop(cpu->tracer.config))
		return;
	run_tracer_op(cpu, csmon_tracer_disable);
	csmon_gate_set_started(cpu->gate, cpu->tid, cpu->tracer.started);
}

/* A quiesced swap holds only active CPUs, so the others' units must be off already. */
static bool may_stay_on(const struct csmon_cpu *cpu)
{
	return !csmon_tracer_emits_in_kernel(&cpu->tracer) && !csmon_sink_is_quiesced(cpu->sink);
}

/* So that each of a guest's timeslices is a whole number of sync intervals. */
static void change_guest(struct csmon_cpu *cpu, bool guest)
{
	if (cpu->tracer.enabled) {
		csmon_hold_enter(cpu);
		run_tracer_op(cpu, csmon_tracer_disable);
	}
	csmon_hold_leave(cpu);
	WRITE_ONCE(cpu->guest, guest);
}

void csmon_cpu_switch(struct csmon_cpu *cpu, const struct task_struct *task,
		      enum csmon_verdict verdict)
{
	bool guest = verdict == CSMON_VERDICT_GUEST && !cpu->probes_only;
	const struct csmon_config *config = cpu->tracer.config;

	save_thread(cpu);
	if (cpu->guest || guest)
		change_guest(cpu, guest);
	cpu->task_traced = cpu->live && !cpu->probes_only &&
			   (guest || verdict == CSMON_VERDICT_TRACE);
	if (cpu->task_traced) {
		WRITE_ONCE(cpu->tid, task->pid);
		cpu->born_ns = task->start_time;
		if (csmon_config_has_start_stop(config))
			cpu->tracer.started = csmon_gate_is_started(cpu->gate, task->pid);
		csmon_cpu_enter_task(cpu);
		return;
	}
	if (cpu->tracer.on && (verdict == CSMON_VERDICT_EXCLUDE || !may_stay_on(cpu))) {
		csmon_hold_enter(cpu);
		run_tracer_op(cpu, csmon_tracer_pause);
	}
	csmon_hold_leave(cpu);
}

static void handle_ipi(void *info)
{
	struct csmon_cpu *cpu = info;

	csmon_hold_handle_ipi(cpu);
	csmon_cpu_resume(cpu);
	/* Another CPU may have left a swap to this one. */
	if (cpu->guest && cpu->task_traced)
		csmon_sink_poll(cpu->sink, cpu);
}

void csmon_cpu_init(struct csmon_cpu *cpu, unsigned int number, struct csmon_gate *gate,
		    const struct csmon_config *config)
{
	*cpu = (struct csmon_cpu){ .number = number, .gate = gate, .tracer.config = config };
	cpu->csd.func = handle_ipi;
	cpu->csd.info = cpu;
	hrtimer_setup(&cpu->timer, poll_sink, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
}

int csmon_cpu_identify(struct csmon_cpu *cpu, struct csmon_problem *error)
{
	const struct csmon_part *sink = cpu->tracer.part->sink;
	int err = csmon_tracer_identify(&cpu->tracer, error);

	if (!err && sink->kind == CSMON_KIND_TRBE)
		err = csmon_trbe_check(sink, error);
	cpu->identified = !err;
	return err;
}

/*
 * Identifies a CPU that was offline at configuration.  The reader already has a layout with another
 * unit's ID registers in its place, so the two must decode alike.
 */
static int identify_late(struct csmon_cpu *cpu, struct csmon_problem *error)
{
	struct csmon_unit assumed = cpu->tracer.info, *found = &cpu->tracer.info;
	int err = csmon_cpu_identify(cpu, error) ?:
		  csmon_tracer_check_request(&cpu->tracer, error);

	if (!err && (found->flags != assumed.flags || found->trcidr[0] != assumed.trcidr[0] ||
		     found->trcidr[2] != assumed.trcidr[2] ||
		     found->trcidr[8] != assumed.trcidr[8] ||
		     (CSMON_UNIT_CAN_STROBE(&assumed) && !CSMON_UNIT_CAN_STROBE(found))))
		err = csmon_error_set(error, CSMON_CAUSE_OFFLINE, cpu->tracer.part,
				      "was offline when capture began, and differs from other units");
	if (err) {
		*found = assumed;
		cpu->identified = false;
	}
	return err;
}

void csmon_cpu_start(void *info)
{
	struct csmon_cpu *cpu = info;
	struct csmon_problem error;

	if (!cpu->sink || cpu->live || csmon_fault_is_raised(&cpu->fault))
		return;
	if (!cpu->identified && identify_late(cpu, &error)) {
		csmon_cpu_fail(cpu, &error);
		return;
	}
	if (cpu->sink->cpu)
		csmon_sink_start(cpu->sink);
	if (program(cpu, &error)) {
		csmon_cpu_fail(cpu, &error);
		return;
	}
	WRITE_ONCE(cpu->live, true);
	csmon_cpu_switch(cpu, current, csmon_gate_verdict(cpu->gate, current));
}

/* Disabling a unit can emit its last bytes, so the CPU is active meanwhile. */
static void put_unit(struct csmon_cpu *cpu,
		     int (*op)(struct csmon_tracer *tracer, struct csmon_problem *error))
{
	struct csmon_problem error;

	if (cpu->tracer.enabled)
		csmon_hold_enter(cpu);
	if (op(&cpu->tracer, &error))
		csmon_cpu_fail(cpu, &error);
	if (cpu->tracer.path_was_reset)
		csmon_sink_count_gap(cpu->sink, CSMON_GAP_SINK_STOP);
	cpu->tracer.path_was_reset = false;
	csmon_hold_leave(cpu);
}

void csmon_cpu_prepare_idle(struct csmon_cpu *cpu)
{
	cpu->suspended_for_idle |= cpu->tracer.programmed;
	put_unit(cpu, csmon_tracer_suspend);
}

static void stop(struct csmon_cpu *cpu, bool last)
{
	if (!cpu->sink)
		return;
	save_thread(cpu);
	cpu->task_traced = false;
	WRITE_ONCE(cpu->live, false);
	/*
	 * The timer is pinned to this CPU and interrupts are off, so its callback is not running.
	 */
	hrtimer_try_to_cancel(&cpu->timer);
	put_unit(cpu, csmon_tracer_release);
	cpu->suspended_for_idle = false;
	if (cpu->sink->cpu)
		csmon_sink_halt(cpu->sink, last);
	if (!IS_ENABLED(CONFIG_PID_IN_CONTEXTIDR))
		write_sysreg(0, contextidr_el1);
}

void csmon_cpu_stop(void *cpu)
{
	stop(cpu, false);
}

static void end_local(void *cpu)
{
	stop(cpu, true);
}

static void call_each(struct csmon_cpu *cpus, smp_call_func_t function)
{
	unsigned int n;

	for_each_online_cpu(n)
		smp_call_function_single(n, function, &cpus[n], true);
}

void csmon_cpus_start(struct csmon_cpu *cpus)
{
	cpus_read_lock();
	csmon_power_follow(cpus);
	call_each(cpus, csmon_cpu_start);
	cpus_read_unlock();
}

void csmon_cpus_stop(struct csmon_cpu *cpus, bool last)
{
	cpus_read_lock();
	call_each(cpus, last ? end_local : csmon_cpu_stop);
	csmon_power_follow(NULL);
	/* Wait for any CPU PM notifier that saw the pointer, and for any queued cross-call. */
	kick_all_cpus_sync();
	cpus_read_unlock();
}

static void call_one(struct csmon_cpu *cpu, smp_call_func_t function)
{
	cpus_read_lock();
	smp_call_function_single(cpu->number, function, cpu, true);
	cpus_read_unlock();
}

void csmon_cpu_suspend(struct csmon_cpu *cpu)
{
	call_one(cpu, csmon_cpu_stop);
	if (cpu->sink->cpu)
		csmon_sink_begin_gap(cpu->sink, CSMON_GAP_SINK_STOP);
	else
		csmon_sink_count_gap(cpu->sink, CSMON_GAP_SINK_STOP);
}

void csmon_cpu_retry(struct csmon_cpu *cpu)
{
	call_one(cpu, csmon_cpu_start);
}
