// SPDX-License-Identifier: MIT
#include "trace/untraced.h"

#include <stdio.h>
#include <string.h>

#define MAX_RUNS 128
#define MAX_NAMED 8

/* One process on one CPU. */
struct untraced_run {
	int32_t pid;
	int cpu;
	uint64_t ran_ns, last_ns;
	char comm[COMM_SIZE];
	const char *cause; /* while warnings are made; NULL once it is in one */
};

static struct untraced_run *run_of(struct untraced_runs *runs, const struct record *record)
{
	struct untraced_run *oldest = runs->runs;

	for (size_t i = 0; i < runs->count; i++) {
		if (runs->runs[i].pid == record->pid && runs->runs[i].cpu == record->cpu)
			return &runs->runs[i];
		if (runs->runs[i].last_ns < oldest->last_ns)
			oldest = &runs->runs[i];
	}
	if (runs->count < MAX_RUNS)
		oldest = APPEND(runs->runs, runs->count);
	*oldest = (struct untraced_run){ record->pid, record->cpu };
	return oldest;
}

void untraced_runs_add(struct untraced_runs *runs, const struct record *record, const char *comm)
{
	struct untraced_run *run = run_of(runs, record);

	run->ran_ns += record->ran_ns;
	run->last_ns = record->until_ns;
	snprintf(run->comm, sizeof(run->comm), "%s", comm);
}

static const char *cause_of(const struct untraced_run *run, const struct trace_config *config)
{
	const struct untraced_cpu *cpu = trace_config_untraced(config, run->cpu);

	if (run->cpu == UNTRACED_SETUID)
		return "Linux ends the perf source's trace at an exec that gains privileges "
		       "(set-user-ID, set-group-ID or file capabilities), until csmon joins the "
		       "process again; the module does not miss that";
	return cpu ? cpu->reason : "the CPU had a fault, or was offline";
}

static void name_run(FILE *out, const struct untraced_run *run)
{
	if (run->pid == TID_UNKNOWN) {
		fprintf(out, "whatever ran on CPU %d while scheduling records were missing",
			run->cpu);
		return;
	}
	fprintf(out, "%s (process %d)", run->comm, run->pid);
	if (run->cpu != UNTRACED_SETUID)
		fprintf(out, " for %s on CPU %d", text_duration((double)run->ran_ns).s, run->cpu);
}

/* Takes the runs from @first to @end that have the same cause. */
static void warn_of_cause(struct untraced_run *first, const struct untraced_run *end,
			  struct quality *quality)
{
	const char *cause = first->cause;
	CLEANUP(free) char *list = NULL;
	size_t len, count = 0;
	FILE *out = open_memstream(&list, &len);

	if (!out)
		out_of_memory();
	for (struct untraced_run *run = first; run < end; run++) {
		if (!run->cause || strcmp(run->cause, cause) != 0)
			continue;
		run->cause = NULL;
		if (++count > MAX_NAMED)
			continue;
		fputs(count > 1 ? ", " : "", out);
		name_run(out, run);
	}
	if (count > MAX_NAMED)
		fputs(" and others", out);
	if (fclose(out))
		out_of_memory();
	quality_warn(quality, "ran untraced: %s; the cause: %s", list, cause);
}

static int longest_first(const void *a, const void *b)
{
	const struct untraced_run *x = a, *y = b;

	return COMPARE(y->ran_ns, x->ran_ns) ?: COMPARE(x->pid, y->pid);
}

void untraced_runs_warn(struct untraced_runs *runs, const struct trace_config *config,
			struct quality *quality)
{
	if (!runs->count)
		return;
	qsort(runs->runs, runs->count, sizeof(*runs->runs), longest_first);
	for (size_t i = 0; i < runs->count; i++)
		runs->runs[i].cause = cause_of(&runs->runs[i], config);
	for (size_t i = 0; i < runs->count; i++) {
		if (runs->runs[i].cause)
			warn_of_cause(&runs->runs[i], runs->runs + runs->count, quality);
	}
}

void untraced_runs_clear(struct untraced_runs *runs)
{
	free(TAKE(runs->runs));
	runs->count = 0;
}

void untraced_cpus_warn(const struct trace_config *config, struct quality *quality)
{
	for (size_t i = 0; i < config->nr_untraced; i++) {
		if (!config->untraced[i].left_out)
			quality_warn(quality, "CPU %d was not traced: %s", config->untraced[i].cpu,
				     config->untraced[i].reason);
	}
}
