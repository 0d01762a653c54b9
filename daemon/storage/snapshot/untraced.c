// SPDX-License-Identifier: MIT
/* Whether a snapshot's trigger happened on a CPU that was not traced. */
#include "storage/snapshot/internal.h"

#include "pipeline/occupancy.h"

struct search {
	const struct trigger *trigger;
	bool found;
};

static void take_run(void *context, const struct cpu_run *run)
{
	struct search *search = context;

	search->found |= run->tid == search->trigger->tid &&
			 run->from_ns <= search->trigger->end_ns &&
			 run->until_ns >= search->trigger->start_ns;
}

static bool ran_on(const struct history_slice *slice, int cpu)
{
	struct search search = { &slice->trigger };
	struct occupancy occupancy = { 0 };

	for (size_t i = 0; !search.found && i < slice->records.count; i++) {
		const struct record *record = &slice->records.records[i];

		if (record->kind == RECORD_SCHED && record->sched->cpu == cpu &&
		    batch_is_sound(record->sched))
			occupancy_add(&occupancy, record->sched, take_run, &search);
	}
	return search.found;
}

void slice_check_trigger_cpu(struct history_slice *slice)
{
	struct trigger *trigger = &slice->trigger;
	bool crash = trigger->kind && !strcmp(trigger->kind, "crash");

	for (size_t i = 0; trigger->tid > 0 && i < slice->config.nr_untraced; i++) {
		const struct untraced_cpu *cpu = &slice->config.untraced[i];

		if (!ran_on(slice, cpu->cpu))
			continue;
		trigger->untraced = true;
		quality_incomplete(
			&slice->quality, "thread %d %s on CPU %d, which was untraced, so %s: %s",
			trigger->tid, crash ? "died" : "spent some of that time", cpu->cpu,
			crash ? "its last branches are missing" : "that part is missing",
			cpu->reason);
	}
}
