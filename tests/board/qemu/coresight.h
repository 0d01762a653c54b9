/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * CoreSight components for QEMU's arm64 "virt" machine, and the trace bus between them.
 *
 * Every access to a register in memory holds QEMU's big lock. Inside it, the bus lock guards the
 * TMCs, the SMMU and what leaves an ETM's FIFO. A trace unit's own lock is taken at every branch,
 * so the host often preempts its holder: nothing that holds the bus lock waits for it.
 */
#ifndef CORESIGHT_H
#define CORESIGHT_H

#include "cpu.h"
#include "exec/memory.h"

#include "control.h"

#define CS_MAX_INPUTS 8
#define CS_MAX_OUTPUTS 2

struct cs_component;

/* What travels up the trace bus, from a sink towards the trace units. */
enum cs_request {
	/* Send on whatever is held back. */
	CS_FLUSH,
	/* The sink has acted on the acknowledgement of a flush. */
	CS_FLUSHED,
	CS_SYNC,
};

/* When a link loses power: never, or once all the cores that feed it are offline, or idle too. */
enum cs_domain { CS_ALWAYS_ON, CS_OFF_WHEN_OFFLINE, CS_OFF_WHEN_IDLE };

enum cs_clock { CS_APB_CLOCK, CS_ATB_CLOCK, CS_NR_CLOCKS };

struct cs_ops {
	/* The registers below the management block. Each returns false if there is none. */
	bool (*read)(struct cs_component *c, unsigned int offset, uint64_t *value);
	bool (*write)(struct cs_component *c, unsigned int offset, uint64_t value,
		      unsigned int size);
	/* Takes trace at an input port. Returns whether a sink kept it. */
	bool (*push)(struct cs_component *c, unsigned int port, unsigned int id,
		     const uint8_t *data, unsigned int len);
	/* Acts on a request, and passes it on. Returns whether all acknowledged it. */
	bool (*request)(struct cs_component *c, enum cs_request request);
	/* Whether it refuses trace, which holds up the bus. Optional. */
	bool (*stalls)(struct cs_component *c);
};

struct cs_component {
	const struct cs_ops *ops;
	char *name;
	MemoryRegion registers;

	uint32_t part, devtype, devarch, devid, claim;
	uint64_t devaff;
	/* The bit that selects this component in a fault's mask. */
	uint64_t fault_mask;
	bool has_lock, locked;
	enum cs_domain domain;

	struct cs_component *input[CS_MAX_INPUTS];
	struct {
		struct cs_component *to;
		unsigned int port;
	} output[CS_MAX_OUTPUTS];
};

/* What a board is made of. Addresses are those of the real SoC. */

enum cs_kind { CS_END, CS_FUNNEL, CS_REPLICATOR, CS_ETF, CS_ETR, CS_TPIU, CS_STM };

struct cs_wire {
	uint32_t to;
	unsigned int port;
};

struct cs_link_spec {
	enum cs_kind kind;
	uint32_t base;
	struct cs_wire output[CS_MAX_OUTPUTS];
	enum cs_domain domain;
	/* An STM's ports. */
	struct {
		uint32_t base, size;
	} stimulus;
	/* It has no registers, so @base only names it. */
	bool is_static;
};

/* A component that is on no trace path here, but that the AMBA bus identifies at boot. */
struct cs_stub_spec {
	uint32_t base, part;
};

enum cs_arch { CS_NO_UNIT, CS_ETM_4_0, CS_ETM_4_2, CS_ETE };

struct cs_core {
	uint32_t midr;
	enum cs_arch arch;
	uint32_t part;
	/* TRCIDR5.NUMEXTIN, or 0 where no source gives it. */
	unsigned int external_inputs;
	/* Whether the trace unit can stall the core rather than overflow. */
	bool can_stall;
};

struct cs_cpu_spec {
	const struct cs_core *core;
	uint32_t base;
	struct cs_wire output;
};

/* Orin's MMU-500 translates at stage 1, and Juno's MMU-401 at stage 2. */
struct cs_smmu_spec {
	uint32_t base;
	unsigned int stage, stream;
};

struct cs_soc {
	const char *name;
	bool soc600;
	/* Whether TRCPDCR.PU keeps a trace unit powered while its core is not. */
	bool honours_power_request;
	/* Whether a TMC's requests for synchronization reach the trace units. */
	bool wires_syncreq;
	/* Whether the TPIU stalls without the fault that makes it. */
	bool tpiu_stalls;
	/* The most beats in a burst that the ETR's bus takes. */
	unsigned int max_burst;
	/* The vendor's number for each clock, or 0 if it always runs. */
	unsigned int clocks[CS_NR_CLOCKS];
	struct cs_smmu_spec smmu;
	struct cs_cpu_spec cpus[CS_MAX_CPUS];
	struct cs_link_spec links[14];
	struct cs_stub_spec stubs[12];
};

/* socs.c */
const struct cs_soc *cs_find_soc(const char *name);

/* component.c */
void cs_component_init(struct cs_component *c, const struct cs_ops *ops, const char *kind,
		       uint32_t base);
void cs_component_map(struct cs_component *c, uint32_t base);
uint64_t cs_component_read(void *component, hwaddr offset, unsigned int size);
void cs_component_write(void *component, hwaddr offset, uint64_t value, unsigned int size);
void cs_window_init(void);
void cs_stub_init(const struct cs_stub_spec *spec);

/* bus.c */
void cs_bus_init(void);
void cs_bus_lock(void);
void cs_bus_unlock(void);
void cs_connect(struct cs_component *from, unsigned int output, struct cs_component *to,
		unsigned int port);
/* These two need the bus lock. */
bool cs_send(struct cs_component *from, unsigned int output, unsigned int id, const uint8_t *data,
	     unsigned int len);
bool cs_request_input(struct cs_component *c, unsigned int port, enum cs_request request);

/* link.c */
struct cs_component *cs_link_new(const struct cs_link_spec *spec, bool soc600, bool is_static);
void cs_funnel_reset(struct cs_component *c);
/* Of those that have registers: all, or the first after the trace unit of each of these CPUs. */
void cs_funnels_reset(uint64_t cpus);

/* tmc.c */
struct cs_component *cs_tmc_new(const struct cs_link_spec *spec, const struct cs_soc *soc);

/* tpiu.c */
struct cs_component *cs_tpiu_new(const struct cs_link_spec *spec, const struct cs_soc *soc);

/* stm.c */
struct cs_component *cs_stm_new(const struct cs_link_spec *spec);

/* unit/follow.c */
/* The count of the SoC's timestamp generator, as @c receives it. */
uint64_t cs_generator_ticks(const struct cs_component *c);

/* power.c */
bool cs_link_is_powered(const struct cs_component *c);

/* clock.c */
/* Stops the SoC's clocks, until the guest starts them. */
void cs_clocks_init(const struct cs_soc *soc);
/* Points the clocks of a component's node at their gates. */
void cs_clocks_redirect(void *fdt, int node);
bool cs_clock_runs(enum cs_clock clock);

/* memory.c */
void cs_memory_init(void);
/* Where @len bytes of the guest's RAM are in the host, or NULL if they are not all RAM. */
uint8_t *cs_ram(hwaddr address, hwaddr len);
/* Write as a bus master that snoops the CPUs' caches, or does not. False is a bus error. */
bool cs_write_coherent(hwaddr address, const void *data, hwaddr len);
bool cs_write_noncoherent(hwaddr address, const void *data, hwaddr len);

/* smmu.c */
#define CS_SMMU_PAGE 0x1000

void cs_smmu_init(const struct cs_smmu_spec *spec, qemu_irq irq);
/* Translates the address of the ETR's write, if there is an SMMU. Returns false on an abort. */
bool cs_smmu_translate(hwaddr *address);

/* control.c */
extern uint64_t cs_faults[CS_NR_FAULTS];
extern uint64_t cs_counters[CS_MAX_CPUS + 1][CS_NR_COUNTERS];

void cs_control_init(void);
/* Counts an access to a trace unit, or else to a link or sink, for the CPU that makes it. */
void cs_count_access(bool to_unit, bool is_write);
/* Switches on each NAME[=CPU] of a list separated by spaces. */
bool cs_parse_faults(const char *list, Error **errp);
/* Logs an access whose effect the specifications leave undefined, which fails the run. */
void G_GNUC_PRINTF(2, 3) cs_violation(const struct cs_component *c, const char *format, ...);

static inline bool cs_faulty(const struct cs_component *c, enum cs_fault fault)
{
	return qatomic_read(&cs_faults[fault]) & c->fault_mask;
}

#endif
