// SPDX-License-Identifier: GPL-2.0-only
#include <linux/hash.h>
#include <linux/io.h>
#include <linux/moduleparam.h>
#include <linux/timex.h>

#include <asm/cputype.h>
#include <asm/virt.h>

#include "error.h"
#include "funnel.h"
#include "tracer-regs.h"
#include "tracer.h"

#define SYNC_PERIOD_LOG2	12
/* A prime, so that the windows do not keep falling on the same part of a loop. */
#define WINDOW_CYCLES		4999
#define CYCLE_THRESHOLD		16
#define ID_SIZE			4	/* of a context ID or VMID that can hold a thread ID */

static bool stall_cpus;
module_param(stall_cpus, bool, 0644);
MODULE_PARM_DESC(stall_cpus, "Let trace units stall their CPUs rather than overflow (default N)");

/* MRS and MSR encode the register in the instruction, so each register used needs a case. */
#define COMPARATOR(X, n) X(TRCACVR(n)) X(TRCACATR(n))
#define COMPARATORS(X, n) \
	COMPARATOR(X, (n)) COMPARATOR(X, (n) + 1) COMPARATOR(X, (n) + 2) COMPARATOR(X, (n) + 3)
#define COUNTER(X, n) X(TRCCNTRLDVR(n)) X(TRCCNTCTLR(n)) X(TRCCNTVR(n)) X(TRCRSCTLR((n) + 2))
#define WRITABLE(X)									\
	X(TRCPRGCTLR) X(TRCCONFIGR) X(TRCAUXCTLR) X(TRCEVENTCTL0R) X(TRCEVENTCTL1R)	\
	X(TRCRSR) X(TRCSTALLCTLR) X(TRCTSCTLR) X(TRCSYNCPR) X(TRCCCCTLR) X(TRCTRACEIDR)	\
	X(TRCVICTLR) X(TRCVIIECTLR) X(TRCVISSCTLR) X(TRCVIPCSSCTLR) COUNTER(X, 0)	\
	COUNTER(X, 1) X(TRCOSLAR) X(CS_CLAIMSET) X(CS_CLAIMCLR) COMPARATORS(X, 0)	\
	COMPARATORS(X, 4) COMPARATORS(X, 8) COMPARATORS(X, 12)
#define READABLE(X)									\
	X(TRCSTATR) X(TRCVICTLR) X(TRCOSLSR) X(CS_CLAIMCLR)				\
	X(CS_AUTHSTATUS) X(CS_DEVARCH) X(TRCIDR(0)) X(TRCIDR(1)) X(TRCIDR(2))		\
	X(TRCIDR(3)) X(TRCIDR(4)) X(TRCIDR(5)) X(TRCIDR(8)) X(TRCIDR(9)) X(TRCIDR(10))	\
	X(TRCIDR(11)) X(TRCIDR(12)) X(TRCIDR(13)) X(TRCCNTVR(0)) X(TRCCNTVR(1))

#define WRITE_CASE(offset) case (offset): write_sysreg_s(value, TRC_SYSREG(offset)); break;
#define READ_CASE(offset) case (offset): value = read_sysreg_s(TRC_SYSREG(offset)); break;

static bool is_mmio(const struct csmon_tracer *tracer)
{
	return tracer->part->kind == CSMON_KIND_ETM;
}

static u32 read_reg(const struct csmon_tracer *tracer, u32 offset)
{
	u32 value = 0;

	if (is_mmio(tracer))
		return readl_relaxed(tracer->part->base + offset);
	switch (offset) {
	READABLE(READ_CASE)
	}
	return value;
}

static void write_reg(const struct csmon_tracer *tracer, u32 offset, u64 value)
{
	if (!is_mmio(tracer)) {
		switch (offset) {
		WRITABLE(WRITE_CASE)
		}
	} else if (offset >= TRCACVR(0) && offset <= TRCACATR(15)) {
		writeq_relaxed(value, tracer->part->base + offset);
	} else {
		writel_relaxed(value, tracer->part->base + offset);
	}
}

/* Only an idle unit may be programmed, and only a stable one read. */
static int wait_for_state(const struct csmon_tracer *tracer, bool enabled,
			  struct csmon_problem *error)
{
	const u32 at_rest = TRCSTATR_IDLE | TRCSTATR_PMSTABLE;
	unsigned int step = 0;
	u32 status;

	do {
		isb();
		status = read_reg(tracer, TRCSTATR);
		if (enabled ? !(status & TRCSTATR_IDLE) : (status & at_rest) == at_rest) {
			/* Order later instructions after the state change. */
			dsb(sy);
			isb();
			return 0;
		}
	} while (cs_keep_waiting(&step));
	return csmon_error_set(error, CSMON_CAUSE_TIMEOUT, tracer->part,
			       "never %s: TRCSTATR reads %#x",
			       enabled ? "starts" : "becomes idle", status);
}

static int set_enabled(struct csmon_tracer *tracer, bool enabled, struct csmon_problem *error)
{
	/* Complete all earlier memory-mapped and system register writes first. */
	dsb(sy);
	isb();
	write_reg(tracer, TRCPRGCTLR, enabled ? TRCPRGCTLR_EN : 0);
	tracer->enabled = enabled;
	return wait_for_state(tracer, enabled, error);
}

static void allow_levels(const struct csmon_tracer *tracer, u32 levels)
{
	if (!tracer->has_trfcr)
		return;
	write_sysreg_s(CSMON_TRFCR_TS_VIRTUAL | (is_kernel_in_hyp_mode() ? CSMON_TRFCR_CX : 0) |
		       (levels & CSMON_LEVEL_USER ? CSMON_TRFCR_USER : 0) |
		       (levels & CSMON_LEVEL_KERNEL ? CSMON_TRFCR_KERNEL : 0), CSMON_TRFCR);
	isb();
	if (!levels)
		csmon_trace_barrier();
}

/*
 * This comes first: any other access to a powered-down unit can hang the bus.  Returns whether the
 * unit has been reset since the last call, as far as TRCPDSR tells, or a negative errno.
 */
static int check_power(const struct csmon_tracer *tracer, struct csmon_problem *error)
{
	u32 status;

	if (!is_mmio(tracer))
		return false;
	status = read_reg(tracer, TRCPDSR);
	if (!(status & TRCPDSR_POWER))
		return csmon_error_set(error, CSMON_CAUSE_POWERED_DOWN, tracer->part,
				       "is powered down: TRCPDSR reads %#x", status);
	/* A debugger's read clears STICKYPD, but a reset sets the OS lock too. */
	return !!(status & (TRCPDSR_STICKYPD | TRCPDSR_OSLK));
}

/* Returns our claim tag if that is set, else 0, or a negative errno. */
static int unlock(const struct csmon_tracer *tracer, struct csmon_problem *error)
{
	u32 tags;

	if (is_mmio(tracer)) {
		write_reg(tracer, CS_LAR, CS_LAR_KEY);
		/* A read under the software lock does not clear STICKYPD. */
		read_reg(tracer, TRCPDSR);
	}
	if (tracer->os_lock_status & TRCOSLSR_OWN_LOCK)
		write_reg(tracer, TRCOSLAR, 0);
	else if (tracer->os_lock_status & TRCOSLSR_PE_LOCK)
		write_sysreg(0, oslar_el1);
	isb();
	tags = read_reg(tracer, CS_CLAIMCLR);
	if (tags & CS_CLAIM_EXTERNAL)
		return csmon_error_set(error, CSMON_CAUSE_CLAIMED, tracer->part,
				       "is claimed by an external debugger");
	return tags & CS_CLAIM_SELF_HOSTED;
}

static void lock(const struct csmon_tracer *tracer)
{
	if (is_mmio(tracer))
		write_reg(tracer, CS_LAR, 0);
}

static u32 choose_configr(const struct csmon_tracer *tracer)
{
	const struct csmon_config *config = tracer->config;
	bool timestamps = config->timestamps != CSMON_TIMESTAMPS_OFF &&
			  TRCIDR_TIMESTAMP_SIZE(tracer->info.trcidr);

	return (is_kernel_in_hyp_mode() ? TRCCONFIGR_VMID | TRCCONFIGR_VMIDOPT : TRCCONFIGR_CID) |
	       (timestamps ? TRCCONFIGR_TS : 0) | (config->cycles ? TRCCONFIGR_CCI : 0);
}

static int read_ids(struct csmon_tracer *tracer, struct csmon_problem *error)
{
	struct csmon_unit *info = &tracer->info;
	bool vhe = is_kernel_in_hyp_mode();
	unsigned int i;
	u32 arch;

	info->trcdevarch = read_reg(tracer, CS_DEVARCH);
	arch = info->trcdevarch & TRCDEVARCH_ID_MASK;
	if (arch != TRCDEVARCH_ETMV4 && arch != TRCDEVARCH_ETE)
		return csmon_error_set(error, CSMON_CAUSE_UNSUPPORTED, tracer->part,
				       "is not an ETMv4 or ETE: TRCDEVARCH reads %#x",
				       info->trcdevarch);
	for (i = 0; i < ARRAY_SIZE(info->trcidr); i++)
		info->trcidr[i] = i == 6 || i == 7 ? 0 : read_reg(tracer, TRCIDR(i));
	info->trcauthstatus = read_reg(tracer, CS_AUTHSTATUS);
	info->trcconfigr = choose_configr(tracer);
	info->flags = (arch == TRCDEVARCH_ETE ? CSMON_UNIT_ETE : 0) |
		      (vhe ? CSMON_UNIT_TID_IN_VMID : 0);

	/* With TRFCR, the debug authentication signals do not control self-hosted trace. */
	if (!tracer->has_trfcr && cs_field(info->trcauthstatus, 3, 2) == CS_AUTH_DISABLED)
		return csmon_error_set(error, CSMON_CAUSE_FORBIDDEN, tracer->part,
				       "is disabled by firmware: TRCAUTHSTATUS reads %#x",
				       info->trcauthstatus);
	if ((vhe ? TRCIDR_VMID_SIZE(info->trcidr) : TRCIDR_CID_SIZE(info->trcidr)) != ID_SIZE)
		return csmon_error_set(error, CSMON_CAUSE_UNSUPPORTED, tracer->part,
				       "cannot trace thread IDs");
	if (arch == TRCDEVARCH_ETMV4 && TRCIDR_IS_SHARED(info->trcidr))
		return csmon_error_set(error, CSMON_CAUSE_UNSUPPORTED, tracer->part,
				       "is shared by several CPUs");
	return 0;
}

/* TRCDEVAFF0 is a copy of the low half of its CPU's MPIDR, where it is implemented. */
static int check_affinity(const struct csmon_tracer *tracer, struct csmon_problem *error)
{
	u32 found = is_mmio(tracer) ? read_reg(tracer, CS_DEVAFF0) : 0;
	u32 own = read_cpuid_mpidr() & TRCDEVAFF_AFFINITY;

	if (!(found & TRCDEVAFF_RES1) || (found & TRCDEVAFF_AFFINITY) == own)
		return 0;
	return csmon_error_set(error, CSMON_CAUSE_WRONG_CPU, tracer->part,
			       "belongs to the core with MPIDR %#lx, but CPU %d has MPIDR %#x",
			       found & TRCDEVAFF_AFFINITY, tracer->part->cpu, own);
}

int csmon_tracer_identify(struct csmon_tracer *tracer, struct csmon_problem *error)
{
	u64 dfr0 = read_sysreg(id_aa64dfr0_el1);
	int err;

	if (!is_mmio(tracer) && !DFR0_HAS_SYSREG_TRACE(dfr0))
		return csmon_error_set(error, CSMON_CAUSE_NO_DEVICE, tracer->part,
				       "is in the device tree, but the CPU does not have it");
	tracer->has_trfcr = DFR0_HAS_TRFCR(dfr0);
	err = check_power(tracer, error);
	if (err >= 0)
		err = check_affinity(tracer, error);
	if (err)
		return err;
	tracer->os_lock_status = read_reg(tracer, TRCOSLSR);
	err = unlock(tracer, error);
	if (err < 0)
		return err;
	err = read_ids(tracer, error) ?: set_enabled(tracer, false, error);
	lock(tracer);
	return err;
}

int csmon_tracer_check_request(const struct csmon_tracer *tracer, struct csmon_problem *error)
{
	const struct csmon_config *config = tracer->config;
	u32 pairs = config->nr_ranges + csmon_config_has_start_stop(config);
	const u32 *idr = tracer->info.trcidr;

	if (pairs > TRCIDR_ADDRESS_PAIRS(idr))
		return csmon_error_set(error, CSMON_CAUSE_REQUEST, tracer->part,
				       "has %u pairs of address comparators; the filters need %u",
				       TRCIDR_ADDRESS_PAIRS(idr), pairs);
	if (config->cycles && !TRCIDR_HAS_CYCLES(idr))
		return csmon_error_set(error, CSMON_CAUSE_REQUEST, tracer->part,
				       "cannot count cycles");
	if (config->timestamps == CSMON_TIMESTAMPS_DENSE &&
	    !(TRCIDR_TIMESTAMP_SIZE(idr) && TRCIDR_COUNTERS(idr) && TRCIDR_HAS_SELECTORS(idr)))
		return csmon_error_set(error, CSMON_CAUSE_REQUEST, tracer->part,
				       "has no counter for dense timestamps");
	return 0;
}

/* The exception levels to leave out, in the order that TRCVICTLR and TRCACATR share. */
static u32 excluded_levels(const struct csmon_tracer *tracer, u32 levels)
{
	u32 excluded = TRCIDR_EXLEVELS(tracer->info.trcidr);

	if (levels & CSMON_LEVEL_USER)
		excluded &= ~TRC_EXLEVEL_NS(0);
	if (levels & CSMON_LEVEL_KERNEL)
		excluded &= ~TRC_EXLEVEL_NS(is_kernel_in_hyp_mode() ? 2 : 1);
	return excluded;
}

static void set_comparator(const struct csmon_tracer *tracer, unsigned int n, u64 address)
{
	write_reg(tracer, TRCACVR(n), address);
	write_reg(tracer, TRCACATR(n),
		  excluded_levels(tracer, tracer->config->levels) << TRCACATR_EXLEVEL_SHIFT);
}

/* The ranges take the first pairs of comparators.  Start and stop share the next. */
static void program_filters(const struct csmon_tracer *tracer, bool unfiltered)
{
	const struct csmon_config *config = tracer->config;
	u32 n, ranges = 0, points = 0;

	if (!TRCIDR_ADDRESS_PAIRS(tracer->info.trcidr))
		return;
	for (n = 0; !unfiltered && n < config->nr_ranges; n++) {
		set_comparator(tracer, 2 * n, config->ranges[n].start);
		set_comparator(tracer, 2 * n + 1, config->ranges[n].end - 1);
		ranges |= BIT(n);
	}
	if (!unfiltered && config->start) {
		set_comparator(tracer, 2 * n, config->start);
		points |= BIT(2 * n);
	}
	if (!unfiltered && config->stop) {
		set_comparator(tracer, 2 * n + 1, config->stop);
		points |= BIT(2 * n + 1) << TRCVISSCTLR_STOP_SHIFT;
	}
	write_reg(tracer, TRCVIIECTLR, ranges);
	write_reg(tracer, TRCVISSCTLR, points);
}

/* Counter 0 is at zero once in every @cycles, which selector 2 shows. */
static void program_cycle_counter(const struct csmon_tracer *tracer, u32 cycles)
{
	write_reg(tracer, TRCCNTRLDVR(0), cycles - 1);
	write_reg(tracer, TRCCNTVR(0), cycles - 1);
	write_reg(tracer, TRCCNTCTLR(0), TRCCNTCTLR_RLDSELF | TRC_EVENT_ALWAYS);
	write_reg(tracer, TRCRSCTLR(2), TRCRSCTLR_AT_ZERO(0));
}

/*
 * The counters serve either dense timestamps or, with a @divisor, strobing.  That is as in Linux's
 * "autofdo" configuration: counter 1 counts windows down, and the one that it spends at zero is
 * traced.  That window's end reloads it, and asks for a timestamp.
 */
static void program_counters(struct csmon_tracer *tracer, u32 divisor)
{
	const struct csmon_config *config = tracer->config;
	u32 timestamp_event = TRC_EVENT_NEVER;

	if (divisor) {
		program_cycle_counter(tracer, WINDOW_CYCLES);
		write_reg(tracer, TRCCNTRLDVR(1), divisor - 1);
		write_reg(tracer, TRCCNTCTLR(1),
			  TRC_EVENT_2_AND_3 << TRCCNTCTLR_RLDEVENT_SHIFT | TRC_EVENT_SELECTOR2);
		write_reg(tracer, TRCRSCTLR(3), TRCRSCTLR_AT_ZERO(1));
		timestamp_event = TRC_EVENT_2_AND_3;
	} else if (config->timestamps == CSMON_TIMESTAMPS_DENSE) {
		program_cycle_counter(tracer, config->timestamp_cycles);
		timestamp_event = TRC_EVENT_SELECTOR2;
	} else if (tracer->divisor) {
		write_reg(tracer, TRCCNTCTLR(0), TRC_EVENT_NEVER);
	}
	if (!divisor && tracer->divisor)
		write_reg(tracer, TRCCNTCTLR(1), TRC_EVENT_NEVER);
	if (TRCIDR_TIMESTAMP_SIZE(tracer->info.trcidr))
		write_reg(tracer, TRCTSCTLR, timestamp_event);
	tracer->divisor = divisor;
}

/* Returns the event during which instructions are to be traced. */
static u32 load_phase(struct csmon_tracer *tracer)
{
	const struct csmon_phase *phase = tracer->phase;
	u32 divisor = phase ? phase->divisor : 0;

	if (divisor != tracer->divisor)
		program_counters(tracer, divisor);
	if (!phase)
		return TRC_EVENT_ALWAYS;
	write_reg(tracer, TRCCNTVR(0), phase->cycles_left);
	write_reg(tracer, TRCCNTVR(1), phase->windows_left);
	return TRC_EVENT_SELECTOR3;
}

/* Programs the registers that a sync probe overwrites. */
static void program_stream(const struct csmon_tracer *tracer)
{
	write_reg(tracer, TRCCONFIGR, tracer->info.trcconfigr);
	write_reg(tracer, TRCTRACEIDR, tracer->info.trace_id);
	program_filters(tracer, false);
}

static void request_power(const struct csmon_tracer *tracer, bool wanted)
{
	if (is_mmio(tracer) && tracer->may_request_power)
		write_reg(tracer, TRCPDCR, wanted ? TRCPDCR_PU : 0);
}

static u32 stall_control(const struct csmon_tracer *tracer)
{
	if (!READ_ONCE(stall_cpus) || !TRCIDR_MAY_STALL(tracer->info.trcidr))
		return 0;
	return TRCSTALLCTLR_ISTALL | TRCSTALLCTLR_LEVEL_HIGH;
}

/* These reset to UNKNOWN values.  Resources that nothing selects need no initialising. */
static void program_registers(struct csmon_tracer *tracer)
{
	const u32 *idr = tracer->info.trcidr;

	write_reg(tracer, TRCEVENTCTL0R, 0);
	write_reg(tracer, TRCEVENTCTL1R, 0);
	if (TRCIDR_HAS_STALL(idr))
		write_reg(tracer, TRCSTALLCTLR, stall_control(tracer));
	if (TRCIDR_PE_COMPARATORS(idr))
		write_reg(tracer, TRCVIPCSSCTLR, 0);
	if (!TRCIDR_HAS_FIXED_SYNC(idr))
		write_reg(tracer, TRCSYNCPR, SYNC_PERIOD_LOG2);
	if (tracer->config->cycles)
		write_reg(tracer, TRCCCCTLR, max_t(u32, CYCLE_THRESHOLD, TRCIDR_MIN_CYCLES(idr)));
	program_counters(tracer, 0);
	program_stream(tracer);
	tracer->victlr = 0;
}

/*
 * Returns whether the unit needs programming, or a negative errno.  TRCPDSR is not among the system
 * registers, so there the sign of a reset is that it has cleared our claim tag.
 */
static int reopen(const struct csmon_tracer *tracer, struct csmon_problem *error)
{
	int was_reset = check_power(tracer, error), tag;

	if (was_reset < 0 || (!was_reset && tracer->claimed && is_mmio(tracer)))
		return was_reset;
	tag = unlock(tracer, error);
	return tag < 0 ? tag : was_reset || !tag || !tracer->claimed;
}

static int claim(struct csmon_tracer *tracer, struct csmon_problem *error)
{
	int err;

	allow_levels(tracer, 0);
	/* TRCPRGCTLR and TRCAUXCTLR reset to zero, which is also how a suspend leaves them. */
	if (tracer->claimed) {
		err = wait_for_state(tracer, false, error);
	} else {
		err = set_enabled(tracer, false, error);
		if (!err)
			write_reg(tracer, TRCAUXCTLR, 0);
	}
	if (err)
		return err;
	write_reg(tracer, CS_CLAIMSET, CS_CLAIM_SELF_HOSTED);
	tracer->claimed = true;
	return 0;
}

int csmon_tracer_program(struct csmon_tracer *tracer, struct csmon_problem *error)
{
	int lost = reopen(tracer, error);
	int err = lost > 0 ? claim(tracer, error) : lost;

	if (err)
		return err;
	if (lost || tracer->loses_context)
		request_power(tracer, true);
	if (lost)
		program_registers(tracer);
	csmon_funnels_enter(tracer->part);
	tracer->programmed = true;
	return lost;
}

/* As in Linux's driver, the request for power stands in idle unless the tree says it is in vain. */
int csmon_tracer_suspend(struct csmon_tracer *tracer, struct csmon_problem *error)
{
	int err;

	if (!tracer->programmed)
		return 0;
	err = csmon_tracer_disable(tracer, error);
	tracer->path_was_reset |= csmon_funnels_leave(tracer->part);
	if (tracer->loses_context)
		request_power(tracer, false);
	tracer->programmed = false;
	return err;
}

int csmon_tracer_release(struct csmon_tracer *tracer, struct csmon_problem *error)
{
	int err = 0;

	if (!tracer->claimed)
		return 0;
	tracer->claimed = false;
	if (tracer->programmed) {
		err = csmon_tracer_disable(tracer, error);
		tracer->path_was_reset |= csmon_funnels_leave(tracer->part);
		tracer->programmed = false;
	} else if (reopen(tracer, error) < 0) {
		/* Since it was suspended, it has lost power or a debugger has taken it. */
		return 0;
	}
	request_power(tracer, false);
	write_reg(tracer, CS_CLAIMCLR, CS_CLAIM_SELF_HOSTED);
	lock(tracer);
	return err;
}

static int enable(struct csmon_tracer *tracer, u32 levels, bool started, u32 event,
		  struct csmon_problem *error)
{
	u32 victlr = excluded_levels(tracer, levels) << TRCVICTLR_EXLEVEL_SHIFT |
		     (started ? TRCVICTLR_SSSTATUS : 0) | event;

	/* Only the start/stop filter changes this register behind our back. */
	if (victlr != tracer->victlr || csmon_config_has_start_stop(tracer->config))
		write_reg(tracer, TRCVICTLR, victlr);
	tracer->victlr = victlr;
	if (tracer->info.flags & CSMON_UNIT_ETE)
		write_reg(tracer, TRCRSR, TRCRSR_TA);
	return set_enabled(tracer, true, error);
}

int csmon_tracer_resume(struct csmon_tracer *tracer, struct csmon_problem *error)
{
	const struct csmon_config *config = tracer->config;
	bool started = tracer->started || !csmon_config_has_start_stop(config);

	if (tracer->on)
		return 0;
	tracer->on = true;
	allow_levels(tracer, config->levels);
	if (tracer->enabled)
		return 0;
	return enable(tracer, config->levels, started, load_phase(tracer), error);
}

int csmon_tracer_pause(struct csmon_tracer *tracer, struct csmon_problem *error)
{
	if (!tracer->has_trfcr)
		return csmon_tracer_disable(tracer, error);
	if (tracer->on)
		allow_levels(tracer, 0);
	tracer->on = false;
	return 0;
}

int csmon_tracer_disable(struct csmon_tracer *tracer, struct csmon_problem *error)
{
	int err;

	if (!tracer->enabled)
		return 0;
	allow_levels(tracer, 0);
	tracer->on = false;
	err = set_enabled(tracer, false, error);
	if (!err && csmon_config_has_start_stop(tracer->config))
		tracer->started = read_reg(tracer, TRCVICTLR) & TRCVICTLR_SSSTATUS;
	if (!err && tracer->phase) {
		tracer->phase->cycles_left = read_reg(tracer, TRCCNTVR(0));
		tracer->phase->windows_left = read_reg(tracer, TRCCNTVR(1));
	}
	return err;
}

int csmon_tracer_strobe(struct csmon_tracer *tracer, struct csmon_phase *phase, u32 divisor,
			struct csmon_problem *error)
{
	int err;

	if (phase == tracer->phase && (!phase || phase->divisor == divisor))
		return 0;
	err = csmon_tracer_disable(tracer, error);
	/* Start anywhere in the period, or frequent changes would bias the share. */
	if (phase && phase->divisor != divisor)
		*phase = (struct csmon_phase){
			.divisor = divisor,
			.cycles_left = WINDOW_CYCLES - 1,
			.windows_left = hash_64(get_cycles(), 32) % divisor,
		};
	tracer->phase = phase;
	return err;
}

int csmon_tracer_emit_sync_probe(struct csmon_tracer *tracer, u64 *before, u64 *after,
				 struct csmon_problem *error)
{
	int err;

	write_reg(tracer, TRCCONFIGR, tracer->info.trcconfigr & TRCCONFIGR_TS);
	write_reg(tracer, TRCTRACEIDR, CSMON_SYNC_PROBE_TRACE_ID);
	program_filters(tracer, true);
	allow_levels(tracer, CSMON_LEVEL_KERNEL);

	*before = get_cycles();
	err = enable(tracer, CSMON_LEVEL_KERNEL, true, TRC_EVENT_ALWAYS, error);
	allow_levels(tracer, 0);
	err = set_enabled(tracer, false, error) ?: err;
	*after = get_cycles();

	if (!err)
		program_stream(tracer);
	return err;
}
