// SPDX-License-Identifier: MIT
#include "csmonctl/doctor/doctor.h"

#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "util/file.h"
#include "util/parse.h"
#include "capture/idle.h"
#include "capture/perf/cpu.h"
#include "csmonctl/client.h"
#include "csmonctl/cost/cost.h"
#include "csmonctl/csmonctl.h"

#define IDLE_FIX \
	"disable the deepest idle state (/sys/devices/system/cpu/cpu*/cpuidle/state*/disable), " \
	"and report it with the output of `csmonctl doctor --json`"

static const char help[] =
	"Usage: csmonctl doctor [--cost [--rounds N]] [--json]\n\n"
	"Runs a known loop on each CPU and follows its trace through every stage: kernel,\n"
	"module, device tree, authorisation, trace unit, each link, sink, DMA and decode,\n"
	"and then again after idle. Names the first stage that fails, and its fix. Where\n"
	"a port carries nothing, it tries the others. A running service pauses meanwhile.\n"
	"Needs root.\n\n"
	"  --json      Print JSON with the topology and ID registers, as for a bug report\n"
	"  --cost      Instead, measure what tracing costs here, and suggest settings. It\n"
	"              loads every CPU that is not isolated, for about half a minute\n"
	"  --rounds N  Rounds of --cost, from 3 to 99; more narrow its ranges (default 9)\n\n"
	"Example: sudo csmonctl doctor\n";

void finding_set(struct finding *finding, enum stage stage, int part, const char *problem,
		 const char *fix)
{
	const char *end = fix ? NULL : strstr(problem, "; ");

	if (finding->failed)
		return;
	*finding =
		(struct finding){ .failed = true, .stage = stage, .proven = stage, .part = part };
	finding->problem = xasprintf("%.*s", (int)(end ? (size_t)(end - problem) : strlen(problem)),
				     problem);
	finding->fix = xstrdup(fix ?: end ? end + 2 : "report it with this output");
}

int diagnosis_find_unit(const struct diagnosis *diagnosis, int cpu)
{
	for (size_t i = 0; i < diagnosis->nr_parts; i++)
		if (diagnosis->parts[i].cpu == cpu)
			return (int)i;
	return -1;
}

static enum stage stage_of_part(const struct diagnosis *diagnosis, int part)
{
	if (part < 0 || (size_t)part >= diagnosis->nr_parts)
		return STAGE_MODULE;
	switch (diagnosis->parts[part].kind) {
	case CSMON_KIND_ETM:
	case CSMON_KIND_ETE:
		return STAGE_TRACE_UNIT;
	case CSMON_KIND_ETR:
	case CSMON_KIND_TRBE:
		return STAGE_SINK;
	default:
		return STAGE_LINK;
	}
}

static enum stage stage_of(const struct diagnosis *diagnosis, const struct csmon_problem *problem)
{
	switch (problem->cause) {
	case CSMON_CAUSE_KPTI:
	case CSMON_CAUSE_HELD:
		return STAGE_KERNEL;
	case CSMON_CAUSE_NO_HARDWARE:
	case CSMON_CAUSE_NO_PATH:
	case CSMON_CAUSE_NO_DEVICE:
	case CSMON_CAUSE_WRONG_CPU:
		return STAGE_DEVICE_TREE;
	case CSMON_CAUSE_FORBIDDEN:
		return STAGE_AUTHORISATION;
	case CSMON_CAUSE_DMA:
		return STAGE_DMA;
	default:
		return stage_of_part(diagnosis, problem->part);
	}
}

static void add_problem(struct diagnosis *diagnosis, struct finding *finding,
			const struct csmon_problem *problem)
{
	CLEANUP(free) char *text = text_printable(problem->text);
	CLEANUP(free) char *fix = doctor_advice(diagnosis, problem);
	enum stage stage = diagnosis->has_slept ? STAGE_IDLE : stage_of(diagnosis, problem);

	if (finding->failed)
		return;
	finding_set(finding, stage, problem->part, text, diagnosis->has_slept ? IDLE_FIX : fix);
	/* The module sets up a sink before its links, and reads a unit's power state first. */
	if (stage == STAGE_LINK || stage == STAGE_SINK)
		finding->proven = problem->cause == CSMON_CAUSE_UNSUPPORTED ? STAGE_AUTHORISATION :
									      STAGE_LINK;
	if (stage == STAGE_TRACE_UNIT && problem->cause != CSMON_CAUSE_TIMEOUT)
		finding->proven = STAGE_AUTHORISATION;
}

static bool check_kernel(struct diagnosis *diagnosis)
{
	CLEANUP(free) char *model = file_first_line("/proc/device-tree/model");
	struct utsname system;

	uname(&system);
	diagnosis->kernel = xasprintf("%s %s %s", system.sysname, system.release, system.machine);
	diagnosis->model = model ? text_printable(model) : NULL;
	if (strncmp(system.machine, "aarch64", 7) != 0 && strncmp(system.machine, "arm", 3) != 0)
		finding_set(&diagnosis->machine, STAGE_KERNEL, -1, "this is not an Arm machine",
			    "run csmon on the board; here it can only read stored captures");
	return !diagnosis->machine.failed;
}

static void read_layout(struct diagnosis *diagnosis, const struct csmon_layout *layout)
{
	const struct csmon_buffer *buffers = (const void *)(layout + 1);
	const struct csmon_unit *units = (const void *)(buffers + layout->nr_buffers);

	diagnosis->clock_error_ns = layout->clock_error_ns;
	for (size_t i = 0; i < layout->nr_units; i++) {
		if (units[i].cpu < LIMIT_CPUS) {
			diagnosis->cpus[units[i].cpu].listed = true;
			diagnosis->cpus[units[i].cpu].unit = units[i];
		}
	}
}

static void add_untraced(struct diagnosis *diagnosis, const struct csmon_problem *problem,
			 cpu_set_t *silent)
{
	struct cpu_result *cpu;

	if (problem->cpu < 0 || problem->cpu >= LIMIT_CPUS)
		return;
	cpu = &diagnosis->cpus[problem->cpu];
	cpu->listed = true;
	if (problem->cause == CSMON_CAUSE_NO_HARDWARE || problem->cause == CSMON_CAUSE_OFFLINE)
		cpu->skipped = text_printable(problem->text);
	else if (problem->cause == CSMON_CAUSE_SILENT)
		CPU_SET(problem->cpu, silent);
	else
		add_problem(diagnosis, &cpu->finding, problem);
}

static bool any_cpu_failed(const struct diagnosis *diagnosis)
{
	for (int cpu = 0; cpu < LIMIT_CPUS; cpu++)
		if (diagnosis->cpus[cpu].finding.failed)
			return true;
	return false;
}

/* Configuring tests every stage up to an ETR's DMA.  Returns how that went. */
static int check_module(struct diagnosis *diagnosis, cpu_set_t *silent)
{
	struct source_request request = { .timestamps = TIMESTAMPS_SPARSE };
	CLEANUP(module_close) struct module *module = NULL;
	int err = module_open(&module) ?: module_topology(module);

	if (!err) {
		diagnosis->parts = TAKE(module->parts);
		diagnosis->nr_parts = module->nr_parts;
		err = module_configure(module, &request, NULL, 0) ?: module_status(module);
		if (!err)
			read_layout(diagnosis, module->layout);
		for (size_t i = 0; i < module->nr_untraced; i++)
			add_untraced(diagnosis, &module->untraced[i], silent);
		if (module->status.problem.cause && !any_cpu_failed(diagnosis))
			add_problem(diagnosis, &diagnosis->machine, &module->status.problem);
	}
	if (err && !any_cpu_failed(diagnosis))
		finding_set(&diagnosis->machine, STAGE_MODULE, -1, failure(), NULL);
	return err;
}

/* Calls that an overflow took are missing, but every stage has done its job. */
static void check_calls(struct cpu_result *cpu, const struct loop *loop, int number)
{
	uint64_t calls = loop->calls[number];
	CLEANUP(free)
	char *text = xasprintf("the loop made %d calls, and the trace shows %llu", DOCTOR_CALLS,
			       (unsigned long long)calls);

	cpu->calls = cpu->decoded && calls == DOCTOR_CALLS ? cpu->calls : calls;
	cpu->decoded = true;
	cpu->overflows += loop->overflows[number];
	if (calls == DOCTOR_CALLS || (loop->overflows[number] && calls && calls < DOCTOR_CALLS))
		return;
	if (loop->sleeps)
		finding_set(&cpu->finding, STAGE_IDLE, -1, text, IDLE_FIX);
	else
		finding_set(&cpu->finding, STAGE_DECODE, -1, text,
			    "`csmonctl record` and `report` show what was lost; report it with the "
			    "output of `csmonctl doctor --json`");
}

static bool is_healthy(const struct cpu_result *cpu)
{
	return cpu->listed && !cpu->skipped && !cpu->finding.failed;
}

void diagnosis_add_fault(struct diagnosis *diagnosis, const struct csmon_problem *problem)
{
	for (int n = 0; n < LIMIT_CPUS; n++)
		if (is_healthy(&diagnosis->cpus[n]) && (problem->cpu == n || problem->cpu < 0))
			add_problem(diagnosis, &diagnosis->cpus[n].finding, problem);
}

static void add_loop_failure(const struct diagnosis *diagnosis, struct finding *finding, int err)
{
	if (diagnosis->has_slept)
		finding_set(finding, STAGE_IDLE, -1, failure(), IDLE_FIX);
	else if (diagnosis->has_acpi)
		finding_set(finding, STAGE_KERNEL, -1, failure(), err == -ENODEV ? ACPI_FIX : NULL);
	else
		finding_set(finding, STAGE_DECODE, -1, failure(), NULL);
}

/* This is also where a TRBE first has to write anything. */
static void check_loop(struct diagnosis *diagnosis, const cpu_set_t *allowed, bool sleeps)
{
	struct loop loop = { .source = diagnosis->has_acpi ? SOURCE_PERF : SOURCE_MODULE,
			     .sleeps = sleeps };
	int err;

	for (int n = 0; n < LIMIT_CPUS; n++) {
		if (is_healthy(&diagnosis->cpus[n]) && !CPU_ISSET(n, allowed))
			diagnosis->cpus[n].skipped = xstrdup("it is outside this process's cpuset");
		if (is_healthy(&diagnosis->cpus[n]))
			CPU_SET(n, &loop.cpus);
	}
	if (!CPU_COUNT(&loop.cpus))
		return;
	diagnosis->has_slept = sleeps;
	err = doctor_run_loop(diagnosis, &loop);
	diagnosis->power_losses = loop.power_losses;
	for (int n = 0; n < LIMIT_CPUS; n++) {
		if (is_healthy(&diagnosis->cpus[n]) && err)
			add_loop_failure(diagnosis, &diagnosis->cpus[n].finding, err);
		else if (is_healthy(&diagnosis->cpus[n]))
			check_calls(&diagnosis->cpus[n], &loop, n);
	}
}

/* Loading Linux's drivers would take the path from the module, if it could ever have one. */
static bool may_try_perf(void)
{
	return !access("/sys/bus/event_source/devices/cs_etm", F_OK) ||
	       access("/proc/device-tree/compatible", F_OK) || access(CSMON_DEVICE, F_OK);
}

static void check_perf(struct diagnosis *diagnosis, const cpu_set_t *allowed)
{
	struct loop loop = { .source = SOURCE_PERF, .cpus = *allowed };
	bool any = false;

	diagnosis->tried_perf = true;
	if (doctor_run_loop(diagnosis, &loop)) {
		diagnosis->perf_problem = xstrdup(failure());
		return;
	}
	for (int n = 0; n < LIMIT_CPUS; n++)
		any |= loop.calls[n] == DOCTOR_CALLS || (loop.calls[n] && loop.overflows[n]);
	if (!any)
		diagnosis->perf_problem = xstrdup("its trace does not show the loop's calls");
}

/* Whatever affinity this process was given, as far as its cpuset allows. */
static void get_allowed_cpus(cpu_set_t *allowed)
{
	memset(allowed, 0xff, sizeof(*allowed));
	sched_setaffinity(0, sizeof(*allowed), allowed);
	sched_getaffinity(0, sizeof(*allowed), allowed);
}

/* With ACPI only Linux's drivers know the path, so there is no stage between them and the decoder. */
static void list_cpus_for_perf(struct diagnosis *diagnosis)
{
	int count = MIN(sysconf(_SC_NPROCESSORS_CONF), LIMIT_CPUS);

	diagnosis->tried_perf = true;
	for (int n = 0; n < count; n++) {
		diagnosis->cpus[n].listed = true;
		if (!perf_cpu_online(n))
			diagnosis->cpus[n].skipped = xstrdup("it is offline");
	}
}

/* So that a fault of idle is not taken for one of the wiring. */
static int examine_awake(struct diagnosis *diagnosis, const cpu_set_t *allowed)
{
	int awake = idle_keep_cores_powered(); /* which needs cpuidle */
	cpu_set_t silent;
	int err = 0;

	CPU_ZERO(&silent);
	if (diagnosis->has_acpi)
		list_cpus_for_perf(diagnosis);
	else
		err = check_module(diagnosis, &silent);
	if (err == -ENODEV && may_try_perf())
		check_perf(diagnosis, allowed);
	if (!err && CPU_COUNT(&silent))
		err = doctor_find_ports(diagnosis, &silent);
	if (!err)
		check_loop(diagnosis, allowed, false);
	cleanup_close(&awake);
	return err;
}

static void examine(struct diagnosis *diagnosis)
{
	CLEANUP(close) int lease = -1;
	cpu_set_t allowed;
	int err;

	if (!check_kernel(diagnosis))
		return;
	diagnosis->has_acpi = !access("/sys/firmware/acpi", F_OK);
	err = client_lease(&lease);
	if (!err && lease < 0 && !diagnosis->has_acpi)
		doctor_warn_of_panic();
	get_allowed_cpus(&allowed);
	err = err ?: examine_awake(diagnosis, &allowed);
	if (!err)
		check_loop(diagnosis, &allowed, true);
	else if (!any_cpu_failed(diagnosis))
		finding_set(&diagnosis->machine, STAGE_MODULE, -1, failure(), NULL);
	if (diagnosis->has_acpi && any_cpu_failed(diagnosis))
		diagnosis->perf_problem = xstrdup("it does not trace every CPU");
	doctor_add_warnings(diagnosis);
}

static void clear_finding(struct finding *finding)
{
	free(finding->problem);
	free(finding->fix);
}

static void diagnosis_free(struct diagnosis *diagnosis)
{
	for (int cpu = 0; cpu < LIMIT_CPUS; cpu++) {
		clear_finding(&diagnosis->cpus[cpu].finding);
		free(diagnosis->cpus[cpu].skipped);
	}
	clear_finding(&diagnosis->machine);
	while (diagnosis->nr_warnings)
		free(diagnosis->warnings[--diagnosis->nr_warnings]);
	free(diagnosis->warnings);
	free(diagnosis->kernel);
	free(diagnosis->model);
	free(diagnosis->parts);
	free(diagnosis->corrections);
	free(diagnosis->perf_problem);
	free(diagnosis);
}

int doctor_main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "cost", no_argument, NULL, 'c' },
		{ "rounds", required_argument, NULL, 'r' },
		{ NULL },
	};
	CLEANUP(json_decref) json_t *result = NULL;
	struct diagnosis *diagnosis;
	bool json = false, cost = false;
	uint64_t rounds = 0;
	int option;

	while ((option = next_option(argc, argv, "", options, help)) != -1) {
		json |= option == 'j';
		cost |= option == 'c';
		if (option == 'r')
			check_option("--rounds", parse_bounded(optarg, COST_MIN_ROUNDS,
							       COST_MAX_ROUNDS, &rounds));
	}
	no_arguments(argc, argv);
	if (rounds && !cost)
		usage_error("--rounds needs --cost");
	if (cost)
		return doctor_cost(rounds ?: COST_ROUNDS, json);

	diagnosis = xcalloc(1, sizeof(*diagnosis));
	examine(diagnosis);
	result = doctor_json(diagnosis);
	diagnosis_free(diagnosis);
	if (json) {
		json_dumpf(result, stdout, JSON_STYLE);
		putchar('\n');
	} else {
		doctor_print(result);
	}
	return finish(0) ?: !json_is_true(json_object_get(result, "ok"));
}
