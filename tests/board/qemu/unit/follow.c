// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Turns execution into trace elements. A block is traced when it ends, at a waypoint or an
 * exception, so one that QEMU leaves half way needs no special case.
 */
#include "qemu/osdep.h"

#include "qemu/timer.h"

#include "unit.h"

#include "../hooks.h"
#include "exec/helper-proto.h"
#include "internals.h"

enum {
	EXCEPTION_CALL = 0x2,
	EXCEPTION_TRAP = 0x3,
	EXCEPTION_SYSTEM_ERROR = 0x4,
	EXCEPTION_INSTRUCTION_DEBUG = 0x6,
	EXCEPTION_DATA_DEBUG = 0x7,
	EXCEPTION_ALIGNMENT = 0xa,
	EXCEPTION_INSTRUCTION_FAULT = 0xb,
	EXCEPTION_DATA_FAULT = 0xc,
	EXCEPTION_IRQ = 0xe,
	EXCEPTION_FIQ = 0xf,
};

#define TRFCR_TS_VIRTUAL 1

/* The SoC's timestamp generator shares neither rate nor origin with the CPUs' timers. */
#define GENERATOR_PERIOD_NS 25
#define GENERATOR_ORIGIN 0x1234567890ull

uint64_t cs_generator_ticks(const struct cs_component *c)
{
	if (cs_faulty(c, CS_FAULT_NO_TIMESTAMPS))
		return 0;
	return GENERATOR_ORIGIN + qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL) / GENERATOR_PERIOD_NS;
}

uint64_t cs_timestamp(const struct cs_unit *u)
{
	unsigned int source = extract64(u->trfcr[2], 5, 2) ?: extract64(u->trfcr[1], 5, 2);

	if (source)
		return qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL) / gt_cntfrq_period_ns(u->cpu) -
		       (source == TRFCR_TS_VIRTUAL ? u->cpu->env.cp15.cntvoff_el2 : 0);
	return cs_generator_ticks(&u->c);
}

static unsigned int cycle_threshold(const struct cs_unit *u)
{
	return REG(u, TRCCONFIGR) & TRCCONFIGR_CCI ? extract32(REG(u, TRCCCCTLR), 0, 12) : 0;
}

static uint32_t current_vmid(const struct cs_unit *u)
{
	const CPUARMState *env = &u->cpu->env;

	if (u->arch == CS_ETE)
		return u->trfcr[2] & TRFCR_CX ? env->cp15.contextidr_el[2] : 0;
	if (REG(u, TRCCONFIGR) & TRCCONFIGR_VMIDOPT)
		return env->cp15.contextidr_el[2];
	return extract64(env->cp15.vttbr_el2, 48, u->arch == CS_ETM_4_0 ? 8 : 16);
}

/* A context synchronization event. Returns whether what is traced of the context changed. */
static bool sample_context(struct cs_unit *u)
{
	struct cs_context *now = &u->flow.context, old = *now;
	uint32_t config = REG(u, TRCCONFIGR);

	now->el = arm_current_el(&u->cpu->env);
	now->cid = u->cpu->env.cp15.contextidr_el[1];
	now->vmid = current_vmid(u);
	now->cid_size = config & TRCCONFIGR_CID ? 4 : 0;
	now->vmid_size = config & TRCCONFIGR_VMID ? extract32(REG(u, TRCIDR2), 10, 5) : 0;
	u->flow.wants_timestamp = true;
	return now->el != old.el || (now->cid_size && now->cid != old.cid) ||
	       (now->vmid_size && now->vmid != old.vmid);
}

/* Tells a decoder that has just joined, or has missed some blocks, where the CPU is. */
static void introduce_block(struct cs_unit *u)
{
	struct cs_flow *f = &u->flow;
	unsigned int period = REG(u, TRCSYNCPR) & 0x1f;
	bool sync = f->wants_sync || (period && u->encoder.since_sync >> period);

	if (!sync && f->active)
		return;
	if (sync) {
		cs_put_sync(&u->encoder, cycle_threshold(u));
		f->wants_sync = false;
		f->wants_timestamp = true;
	}
	if (!f->active)
		cs_put_trace_on(&u->encoder);
	cs_put_address_context(&u->encoder, f->block, &f->context);
	f->nr_returns = 0;
	f->active = true;
}

/* The running block ends just before @end. Returns whether it is traced. */
static bool end_block(struct cs_unit *u, uint64_t end)
{
	struct cs_flow *f = &u->flow;
	/* A branch to a bad address faults with the top byte that the block's start has lost. */
	uint64_t length = extract64(end - f->block, 0, 56), instructions = length / 4;
	struct cs_block block = { f->block, f->block + length };
	struct cs_events events = { .view = true };

	if (!f->in_block)
		return false;
	if (u->resources.in_use)
		events = cs_run_resources(u, block);
	f->wants_timestamp |= events.timestamp;
	cs_fifo_elapse(u, instructions);
	if (!cs_passes_filters(u, block) || !events.view || cs_fifo_overflows(u)) {
		cs_put_pending_timestamp(&u->encoder);
		f->active = false;
		return false;
	}
	introduce_block(u);
	u->counters[CS_COUNT_INSTRUCTIONS] += instructions;
	if (f->context.el == 0)
		u->counters[CS_COUNT_USER_INSTRUCTIONS] += instructions;
	f->cycles += instructions;
	return true;
}

/* A cycle count and a timestamp each give the time of the element before them. */
static void put_time(struct cs_unit *u)
{
	struct cs_flow *f = &u->flow;
	unsigned int threshold = cycle_threshold(u);

	if (!threshold) {
		f->cycles = 0;
	} else if (f->cycles >= threshold) {
		cs_put_cycle_count(&u->encoder, f->cycles - threshold);
		f->cycles = 0;
	}
	if (f->wants_timestamp && (REG(u, TRCCONFIGR) & TRCCONFIGR_TS)) {
		int cycles = threshold ? (int)f->cycles : -1;

		if (REG(u, TRCIDR0) & TRCIDR0_TSMARK)
			cs_put_marked_timestamp(&u->encoder, cs_timestamp(u), cycles);
		else
			cs_put_timestamp(&u->encoder, cs_timestamp(u), cycles);
	}
	f->wants_timestamp = false;
}

/* Returns whether the return stack predicts the branch, whose target is then left out. */
static bool use_return_stack(struct cs_flow *f, uint64_t pc, uint64_t target, uint32_t kind)
{
	if (kind & CS_WP_LINK) {
		memmove(f->returns + 1, f->returns, sizeof(f->returns) - sizeof(*f->returns));
		f->returns[0] = pc + 4;
		f->nr_returns = MIN(f->nr_returns + 1, CS_RETURN_STACK_DEPTH);
		return false;
	}
	if (!(kind & CS_WP_INDIRECT) || !f->nr_returns || f->returns[0] != target)
		return false;
	memmove(f->returns, f->returns + 1, sizeof(f->returns) - sizeof(*f->returns));
	f->nr_returns--;
	return true;
}

static void put_waypoint(struct cs_unit *u, uint64_t pc, uint64_t next, uint32_t kind)
{
	bool has_address = kind & CS_WP_INDIRECT;

	cs_put_atom(&u->encoder, kind & CS_WP_TAKEN);
	if (kind & CS_WP_ERET) {
		if (u->arch != CS_ETE)
			cs_put_exception_return(&u->encoder);
		u->flow.wants_timestamp = true;
	} else if (cs_is_broadcast(u, pc)) {
		has_address = (kind & CS_WP_TAKEN) && !(kind & (CS_WP_ISB | CS_WP_WFI | CS_WP_WFE));
		u->flow.nr_returns = 0;
	} else if (REG(u, TRCCONFIGR) & TRCCONFIGR_RS) {
		has_address &= !use_return_stack(&u->flow, pc, next, kind);
	}
	if (has_address)
		cs_put_address(&u->encoder, next);
	put_time(u);
}

static bool is_watched(const struct cs_unit *u)
{
	CPUARMState *env = &u->cpu->env;

	return is_a64(env) && (u->els & BIT(arm_current_el(env)));
}

/* Linux traps a WFI at EL0, which then does not execute, unless an interrupt is pending. */
static bool is_wait_a_waypoint(const struct cs_unit *u, uint32_t kind)
{
	return (REG(u, TRCIDR2) & TRCIDR2_WFXMODE) &&
	       ((kind & CS_WP_WFE) || arm_current_el(&u->cpu->env) || cpu_has_work(CPU(u->cpu)));
}

void HELPER(cs_waypoint)(CPUARMState *env, uint64_t pc, uint64_t next, uint32_t kind)
{
	struct cs_unit *u = env->trace_unit;
	struct cs_flow *f = &u->flow;

	if ((kind & (CS_WP_WFI | CS_WP_WFE)) && !is_wait_a_waypoint(u, kind))
		return;
	/* A branch ignores the tag in the top byte of its target. */
	next = sextract64(next, 0, 56);
	qemu_spin_lock(&u->lock);
	if (end_block(u, pc + 4))
		put_waypoint(u, pc, next, kind);
	if (f->in_block ? kind & CS_WP_ISB : is_watched(u)) {
		if (sample_context(u) && f->active)
			cs_put_address_context(&u->encoder, next, &f->context);
		f->in_block = true;
	}
	f->block = next;
	cs_fifo_unlock(u);
}

static unsigned int exception_type(ARMCPU *cpu)
{
	switch (CPU(cpu)->exception_index) {
	case EXCP_IRQ:
	case EXCP_VIRQ:
		return EXCEPTION_IRQ;
	case EXCP_FIQ:
	case EXCP_VFIQ:
		return EXCEPTION_FIQ;
	case EXCP_VSERR:
		return EXCEPTION_SYSTEM_ERROR;
	}
	switch (syn_get_ec(cpu->env.exception.syndrome)) {
	case EC_AA64_SVC ... EC_AA64_SMC:
		return EXCEPTION_CALL;
	case EC_AA64_BKPT:
	case EC_BREAKPOINT ... EC_SOFTWARESTEP_SAME_EL:
		return EXCEPTION_INSTRUCTION_DEBUG;
	case EC_WATCHPOINT ... EC_WATCHPOINT_SAME_EL:
		return EXCEPTION_DATA_DEBUG;
	case EC_PCALIGNMENT:
	case EC_SPALIGNMENT:
		return EXCEPTION_ALIGNMENT;
	case EC_INSNABORT ... EC_INSNABORT_SAME_EL:
		return EXCEPTION_INSTRUCTION_FAULT;
	case EC_DATAABORT ... EC_DATAABORT_SAME_EL:
		return EXCEPTION_DATA_FAULT;
	default:
		return EXCEPTION_TRAP;
	}
}

/* The pc is already the preferred return address. ERET comes here too, but was a waypoint. */
static void before_el_change(ARMCPU *cpu, void *unit)
{
	struct cs_unit *u = unit;

	u->core_suspended = false;
	if (!cpu->env.trace_els || CPU(cpu)->exception_index < 0)
		return;
	qemu_spin_lock(&u->lock);
	if (end_block(u, cpu->env.pc)) {
		cs_put_exception(&u->encoder, exception_type(cpu), cpu->env.pc);
		u->flow.wants_timestamp = true;
		put_time(u);
	}
	cs_fifo_unlock(u);
}

static void after_el_change(ARMCPU *cpu, void *unit)
{
	struct cs_unit *u = unit;
	struct cs_flow *f = &u->flow;
	bool changed;

	if (!cpu->env.trace_els)
		return;
	qemu_spin_lock(&u->lock);
	changed = sample_context(u);
	f->block = cpu->env.pc;
	f->in_block = is_watched(u);
	f->active &= f->in_block;
	/* The bus catches up while the CPU is at a level that is not watched. */
	if (!f->in_block) {
		cs_put_pending_timestamp(&u->encoder);
		cs_fifo_elapse(u, UINT32_MAX);
	}
	if (f->active && changed)
		cs_put_address_context(&u->encoder, f->block, &f->context);
	else if (f->active)
		cs_put_address(&u->encoder, f->block);
	cs_fifo_unlock(u);
}

static void set_els(struct cs_unit *u, unsigned int els)
{
	qemu_spin_lock(&u->lock);
	u->els = els;
	if (!els || !(els & BIT(u->flow.context.el)))
		u->flow.in_block = u->flow.active = false;
	qemu_spin_unlock(&u->lock);
}

static void update_on_own_thread(CPUState *cpu, run_on_cpu_data unit)
{
	cs_unit_update(unit.host_ptr);
}

void cs_follow(struct cs_unit *u, unsigned int els)
{
	CPUARMState *env;

	if (!u->cpu)
		return;
	if (current_cpu != CPU(u->cpu)) {
		/* Trace can stop at once, but start only where the CPU's translation can change. */
		if (!els && u->arch != CS_ETE)
			set_els(u, 0);
		async_run_on_cpu(CPU(u->cpu), update_on_own_thread, RUN_ON_CPU_HOST_PTR(u));
		return;
	}
	env = &u->cpu->env;
	set_els(u, els);
	if (env->trace_els != els) {
		env->trace_els = els;
		arm_rebuild_hflags(env);
		/* Or translation blocks that are chained would run on with the old flags. */
		cpu_exit(current_cpu);
	}
}

void HELPER(cs_tsb)(CPUARMState *env)
{
	if (env->trace_unit && env->trace_unit->arch == CS_ETE)
		cs_fifo_flush(env->trace_unit);
}

void cs_follow_init(struct cs_unit *u)
{
	u->cpu->env.trace_unit = u;
	arm_register_pre_el_change_hook(u->cpu, before_el_change, u);
	arm_register_el_change_hook(u->cpu, after_el_change, u);
}
