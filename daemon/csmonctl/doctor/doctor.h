/* SPDX-License-Identifier: MIT */
/* What the files of `csmonctl doctor` share. */
#ifndef CSMON_CSMONCTL_DOCTOR_DOCTOR_H
#define CSMON_CSMONCTL_DOCTOR_DOCTOR_H

#include "util/json.h"
#include "util/limits.h"
#include "capture/module/link.h"
#include "capture/settings.h"

/* The loop calls one function this often on each CPU. */
#define DOCTOR_CALLS 10000

#define ACPI_FIX \
	"check that Linux's CoreSight drivers are loaded, and that the firmware's ACPI tables " \
	"describe each CPU's path; dmesg and /sys/bus/coresight/devices show what the drivers found"

/* In the order in which trace depends on them. */
enum stage {
	STAGE_KERNEL,
	STAGE_MODULE,
	STAGE_DEVICE_TREE,
	STAGE_AUTHORISATION,
	STAGE_TRACE_UNIT,
	STAGE_LINK,
	STAGE_SINK,
	STAGE_DMA,
	STAGE_DECODE,
	STAGE_IDLE, /* all of them again, after the cores have slept */
	STAGES
};

/* The first stage that fails, for the machine or for one CPU. */
struct finding {
	bool failed;
	enum stage stage;
	enum stage proven; /* the stages before this one are known to work */
	int part; /* index into the topology, or -1 */
	char *problem, *fix;
};

struct cpu_result {
	bool listed; /* the kernel has this CPU */
	char *skipped; /* why it is not examined, if that is no fault */
	struct csmon_unit unit; /* all zero if it was not identified */
	struct finding finding;
	bool decoded;
	uint64_t calls, overflows;
};

/* One run of the loop. */
struct loop {
	enum source_kind source;
	cpu_set_t cpus;
	bool sleeps; /* halfway through its calls on each CPU, for long enough to power it down */

	uint64_t calls[LIMIT_CPUS], overflows[LIMIT_CPUS];
	uint64_t power_losses; /* of trace units */
};

/* Trace takes another port of a funnel or replicator than the device tree says. */
struct correction {
	int part;
	int neighbour; /* the part at the other end */
	unsigned int described, found;
};

struct diagnosis {
	char *kernel, *model;
	struct finding machine;

	struct csmon_part_info *parts;
	size_t nr_parts;
	struct correction *corrections;
	size_t nr_corrections;
	struct cpu_result cpus[LIMIT_CPUS];
	uint64_t clock_error_ns;
	bool has_slept; /* what fails from now on worked with the cores awake */
	uint64_t power_losses;
	char **warnings;
	size_t nr_warnings;

	/* The module is of no use, so the CPUs' results are those of the perf source. */
	bool has_acpi;
	/* Tried only if the module has no path. */
	bool tried_perf;
	char *perf_problem; /* NULL if it works */
};

/* Keeps only the first.  @fix may be NULL, if @problem holds it after a semicolon. */
void finding_set(struct finding *finding, enum stage stage, int part, const char *problem,
		 const char *fix);
/* Gives the CPU that @problem names its finding, or else every CPU. */
void diagnosis_add_fault(struct diagnosis *diagnosis, const struct csmon_problem *problem);
/* The index of a CPU's trace unit, or -1. */
int diagnosis_find_unit(const struct diagnosis *diagnosis, int cpu);

/* For the CPUs in @silent, looks for ports that carry their trace, and sets their findings. */
int doctor_find_ports(struct diagnosis *diagnosis, const cpu_set_t *silent);

/*
 * Runs the loop on each of its CPUs, traces it as `record` would, and counts each CPU's calls.
 * Faults that the module saw meanwhile go into @diagnosis, as does the perf source's layout with ACPI.
 */
int doctor_run_loop(struct diagnosis *diagnosis, struct loop *loop);

/* The fix for @problem on this board, for the caller to free. */
char *doctor_advice(const struct diagnosis *diagnosis, const struct csmon_problem *problem);

/* What is wrong, a semicolon, and the fix.  It does not fail the diagnosis. */
void diagnosis_warn(struct diagnosis *diagnosis, const char *format, ...) PRINTF(2, 3);
/* Once the stages have been examined. */
void doctor_add_warnings(struct diagnosis *diagnosis);
/* Warns of each optional feature that cannot work, on a machine that can be traced. */
void doctor_check_features(struct diagnosis *diagnosis);
/* Before any hardware is touched.  This one goes to standard error, and syncs the disks. */
void doctor_warn_of_panic(void);

/* The whole result.  The text is made from it. */
json_t *doctor_json(const struct diagnosis *diagnosis);
void doctor_print(const json_t *result);

#endif
