// SPDX-License-Identifier: MIT
/* The doctor's findings, as JSON and as text. */
#include <stdio.h>
#include <string.h>

#include "util/text.h"
#include "csmonctl/doctor/doctor.h"

#define SCHEMA 1

static const char *const stage_names[STAGES] = {
	"kernel", "module", "device tree", "authorisation", "trace unit",
	"link",	  "sink",   "DMA",	   "decode",	    "idle",
};

static const char *const kind_names[] = {
	[CSMON_KIND_ETM] = "ETM",	[CSMON_KIND_ETE] = "ETE",
	[CSMON_KIND_FUNNEL] = "funnel", [CSMON_KIND_REPLICATOR] = "replicator",
	[CSMON_KIND_ETF] = "ETF",	[CSMON_KIND_ETB] = "ETB",
	[CSMON_KIND_ETR] = "ETR",	[CSMON_KIND_TRBE] = "TRBE",
};

static json_t *part_name(const struct diagnosis *diagnosis, int part)
{
	CLEANUP(free) char *name = NULL;

	if (part < 0 || (size_t)part >= diagnosis->nr_parts)
		return json_null();
	name = text_printable(diagnosis->parts[part].name);
	return json_string(name);
}

static json_t *hex(uint64_t value)
{
	CLEANUP(free) char *text = xasprintf("0x%llx", (unsigned long long)value);

	return json_string(text);
}

static json_t *or_null(const char *text)
{
	return (text ? json_string(text) : NULL) ?: json_null();
}

static json_t *finding_json(const struct diagnosis *diagnosis, const struct finding *finding,
			    int cpu)
{
	if (!finding->failed)
		return json_null();
	return json_pack("{s:s, s:o, s:o, s:o, s:o}", "stage", stage_names[finding->stage], "cpu",
			 cpu < 0 ? json_null() : json_integer(cpu), "part",
			 part_name(diagnosis, finding->part), "problem", or_null(finding->problem),
			 "fix", or_null(finding->fix));
}

/* Links lie in a row, so those before the one that fails are not proven either. */
static void add_stage(json_t *stages, const struct diagnosis *diagnosis,
		      const struct finding *finding, enum stage stage, int part)
{
	const char *result = "ok";

	if (finding->failed && stage == finding->stage &&
	    (stage != STAGE_LINK || part == finding->part))
		result = "failed";
	else if (finding->failed && stage >= finding->proven)
		result = "untested";
	json_array_append_new(stages,
			      json_pack("{s:s, s:o, s:s}", "stage", stage_names[stage], "part",
					part_name(diagnosis, part), "result", result));
}

static json_t *cpu_stages(const struct diagnosis *diagnosis, int cpu)
{
	const struct finding *finding = &diagnosis->cpus[cpu].finding;
	int part = diagnosis_find_unit(diagnosis, cpu);
	json_t *stages = json_array();

	if (diagnosis->has_acpi) {
		add_stage(stages, diagnosis, finding, STAGE_KERNEL, -1);
		add_stage(stages, diagnosis, finding, STAGE_DECODE, -1);
		add_stage(stages, diagnosis, finding, STAGE_IDLE, -1);
		return stages;
	}
	for (enum stage stage = STAGE_KERNEL; stage <= STAGE_TRACE_UNIT; stage++)
		add_stage(stages, diagnosis, finding, stage,
			  stage < STAGE_AUTHORISATION ? -1 : part);
	while (part >= 0 && (part = diagnosis->parts[part].next) >= 0 &&
	       diagnosis->parts[part].next >= 0)
		add_stage(stages, diagnosis, finding, STAGE_LINK, part);
	add_stage(stages, diagnosis, finding, STAGE_SINK, part);
	add_stage(stages, diagnosis, finding, STAGE_DMA, part);
	add_stage(stages, diagnosis, finding, STAGE_DECODE, -1);
	add_stage(stages, diagnosis, finding, STAGE_IDLE, -1);
	return stages;
}

static json_t *registers_json(const struct csmon_unit *unit)
{
	json_t *registers;

	if (!unit->trcdevarch)
		return json_null();
	registers = json_pack("{s:o, s:o}", "TRCDEVARCH", hex(unit->trcdevarch), "TRCAUTHSTATUS",
			      hex(unit->trcauthstatus));
	for (size_t i = 0; i < ARRAY_SIZE(unit->trcidr); i++) {
		CLEANUP(free) char *name = xasprintf("TRCIDR%zu", i);

		if (i != 6 && i != 7)
			json_object_set_new(registers, name, hex(unit->trcidr[i]));
	}
	return registers;
}

static json_t *cpu_json(const struct diagnosis *diagnosis, int number)
{
	const struct cpu_result *cpu = &diagnosis->cpus[number];
	bool passed = cpu->decoded && !cpu->finding.failed;
	bool examined = cpu->decoded || cpu->finding.failed;

	return json_pack("{s:i, s:s, s:o, s:o, s:o, s:I, s:o, s:o}", "cpu", number, "result",
			 passed	  ? "ok" :
			 examined ? "failed" :
				    "skipped",
			 "reason", or_null(cpu->skipped), "failure",
			 finding_json(diagnosis, &cpu->finding, number), "calls",
			 cpu->decoded ? json_integer((json_int_t)cpu->calls) : json_null(),
			 "overflows", (json_int_t)cpu->overflows, "stages",
			 examined ? cpu_stages(diagnosis, number) : json_array(), "registers",
			 registers_json(&cpu->unit));
}

static json_t *part_json(const struct diagnosis *diagnosis, int index)
{
	const struct csmon_part_info *part = &diagnosis->parts[index];
	CLEANUP(free) char *problem = text_printable(part->problem.text);

	return json_pack(
		"{s:o, s:o, s:o, s:o, s:o, s:i, s:i, s:o}", "name", part_name(diagnosis, index),
		"kind",
		or_null(part->kind < ARRAY_SIZE(kind_names) ? kind_names[part->kind] : NULL),
		"address", part->address ? hex(part->address) : json_null(), "cpu",
		part->cpu < 0 ? json_null() : json_integer(part->cpu), "next",
		part_name(diagnosis, part->next), "out_port", (int)part->out_port, "in_port",
		(int)part->in_port, "problem", or_null(*problem ? problem : NULL));
}

static json_t *correction_json(const struct diagnosis *diagnosis,
			       const struct correction *correction)
{
	bool is_input = diagnosis->parts[correction->part].kind == CSMON_KIND_FUNNEL;

	return json_pack("{s:o, s:s, s:o, s:i, s:i}", "part",
			 part_name(diagnosis, correction->part), "ports",
			 is_input ? "in-ports" : "out-ports", "neighbour",
			 part_name(diagnosis, correction->neighbour), "described",
			 (int)correction->described, "found", (int)correction->found);
}

/* The earliest stage, and within it the lowest CPU. */
static json_t *first_failure(const struct diagnosis *diagnosis)
{
	const struct finding *first = &diagnosis->machine;
	int first_cpu = -1;

	for (int cpu = 0; cpu < LIMIT_CPUS; cpu++) {
		const struct finding *finding = &diagnosis->cpus[cpu].finding;

		if (finding->failed && (!first->failed || finding->stage < first->stage)) {
			first = finding;
			first_cpu = cpu;
		}
	}
	return finding_json(diagnosis, first, first_cpu);
}

json_t *doctor_json(const struct diagnosis *diagnosis)
{
	json_t *cpus = json_array(), *parts = json_array(), *corrections = json_array();
	json_t *failure = first_failure(diagnosis), *perf = json_null(), *warnings = json_array();
	bool any_decoded = false;
	/* With no module or no graph, the perf source is the way that is meant to work. */
	bool perf_suffices = diagnosis->tried_perf && !diagnosis->perf_problem &&
			     !diagnosis->nr_parts && !diagnosis->has_acpi;

	for (int cpu = 0; cpu < LIMIT_CPUS; cpu++) {
		if (diagnosis->cpus[cpu].listed)
			json_array_append_new(cpus, cpu_json(diagnosis, cpu));
		any_decoded |= diagnosis->cpus[cpu].decoded;
	}
	for (size_t i = 0; i < diagnosis->nr_parts; i++)
		json_array_append_new(parts, part_json(diagnosis, (int)i));
	for (size_t i = 0; i < diagnosis->nr_corrections; i++)
		json_array_append_new(corrections,
				      correction_json(diagnosis, &diagnosis->corrections[i]));
	for (size_t i = 0; i < diagnosis->nr_warnings; i++)
		json_array_append_new(warnings, or_null(diagnosis->warnings[i]));
	if (diagnosis->tried_perf)
		perf = json_pack("{s:b, s:o}", "ok", !diagnosis->perf_problem, "problem",
				 or_null(diagnosis->perf_problem));
	return json_pack("{s:i, s:s, s:b, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:I, s:o, s:b}",
			 "schema", SCHEMA, "version", CSMON_VERSION, "ok",
			 perf_suffices || (json_is_null(failure) && any_decoded), "failure",
			 failure, "kernel", or_null(diagnosis->kernel), "model",
			 or_null(diagnosis->model), "clock_error_ns",
			 diagnosis->clock_error_ns ?
				 json_integer((json_int_t)diagnosis->clock_error_ns) :
				 json_null(),
			 "cpus", cpus, "corrections", corrections, "parts", parts, "perf_source",
			 perf, "power_losses", (json_int_t)diagnosis->power_losses, "warnings",
			 warnings, "acpi", diagnosis->has_acpi);
}

/* ---- Text ---- */

static void print_path(const json_t *stages)
{
	const char *separator = "";
	const json_t *stage;
	size_t i;

	json_array_foreach(stages, i, stage) {
		const char *name = json_get_text(stage, "stage");

		if (!strcmp(name, stage_names[STAGE_TRACE_UNIT]) ||
		    !strcmp(name, stage_names[STAGE_LINK]) ||
		    !strcmp(name, stage_names[STAGE_SINK])) {
			printf("%s%s", separator, json_get_text(stage, "part"));
			separator = " > ";
		}
	}
	if (!*separator)
		fputs("through Linux's own drivers", stdout);
}

static void print_cpu(const json_t *cpu)
{
	const json_t *failure = json_object_get(cpu, "failure");
	const char *result = json_get_text(cpu, "result");

	printf("CPU %-3.0f %-8s", json_get_number(cpu, "cpu"), result);
	if (json_is_object(failure))
		printf("%s: %s", json_get_text(failure, "stage"),
		       json_get_text(failure, "problem"));
	else if (!strcmp(result, "ok"))
		print_path(json_object_get(cpu, "stages"));
	else
		fputs(json_get_text(cpu, "reason"), stdout);
	putchar('\n');
}

static void print_corrections(const json_t *corrections)
{
	const json_t *correction;
	size_t i;

	json_array_foreach(corrections, i, correction) {
		int found = (int)json_get_number(correction, "found");

		printf("%s  %s, %s, for %s: port@%.0f should be port@%d { reg = <%d>; }\n",
		       i ? "" : "\nCorrections for the device tree:\n",
		       json_get_text(correction, "part"), json_get_text(correction, "ports"),
		       json_get_text(correction, "neighbour"),
		       json_get_number(correction, "described"), found, found);
	}
}

static void print_verdict(const json_t *result)
{
	const json_t *failure = json_object_get(result, "failure");
	const json_t *perf = json_object_get(result, "perf_source");
	double error_ns = json_get_number(result, "clock_error_ns");
	bool has_acpi = json_is_true(json_object_get(result, "acpi"));

	if (json_is_object(failure))
		printf("\nThe first stage that fails: %s\n  Problem: %s\n  Fix: %s\n",
		       json_get_text(failure, "stage"), json_get_text(failure, "problem"),
		       json_get_text(failure, "fix"));
	else if (!json_is_true(json_object_get(result, "ok")))
		puts("\nNo CPU could be tested.");
	else if (has_acpi)
		puts("\nEvery stage works with the perf source, which a machine with ACPI uses.");
	else if (error_ns)
		printf("\nEvery stage works, and timestamps are good to %s.\n",
		       text_duration(error_ns).s);
	else
		puts("\nEvery stage works, but timestamps stand still.");

	if (has_acpi)
		return;
	if (json_is_true(json_object_get(perf, "ok")))
		puts("\nThe perf source works, and capture.source = auto takes it.");
	else if (json_is_object(perf))
		printf("\nThe perf source fails too: %s\n", json_get_text(perf, "problem"));
}

void doctor_print(const json_t *result)
{
	const char *model = json_get_text(result, "model");
	const json_t *cpu, *warning;
	size_t i;

	printf("%s%s%s\n", json_get_text(result, "kernel"), *model ? " on " : "", model);
	json_array_foreach(json_object_get(result, "cpus"), i, cpu)
		print_cpu(cpu);
	print_verdict(result);
	print_corrections(json_object_get(result, "corrections"));
	json_array_foreach(json_object_get(result, "warnings"), i, warning)
		printf("%sWarning: %s\n", i ? "" : "\n", json_string_value(warning));
}
