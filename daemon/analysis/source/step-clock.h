/* SPDX-License-Identifier: MIT */
/* How long each step of a thread ran, for an analysis that uses its stacks' marks for nothing else. */
#ifndef CSMON_ANALYSIS_SOURCE_STEP_CLOCK_H
#define CSMON_ANALYSIS_SOURCE_STEP_CLOCK_H

#include "pipeline/analysis.h"

/* Starts as zeros.  Its user frees @ran_ns. */
struct step_clock {
	uint64_t *ran_ns; /* for each thread, when it was last asked */
	size_t nr_threads;
};

/* The time for which the thread has run traced code. */
static inline uint64_t stack_ran_ns(const struct stack *stack)
{
	return stack->now.user_ns + stack->now.kernel_ns;
}

/* Numbers the threads from 1. */
static inline uint32_t step_clock_thread(struct step_clock *clock, const struct analysis *analysis,
					 struct stack *stack)
{
	if (unlikely(!stack->marks[analysis->slot])) {
		*APPEND(clock->ran_ns, clock->nr_threads) = 0;
		stack->marks[analysis->slot] = clock->nr_threads;
	}
	return stack->marks[analysis->slot];
}

/* How much of that is new since the last call. */
static inline uint64_t step_clock_lap(struct step_clock *clock, const struct analysis *analysis,
				      struct stack *stack)
{
	uint32_t thread = step_clock_thread(clock, analysis, stack);
	uint64_t before = clock->ran_ns[thread - 1];

	clock->ran_ns[thread - 1] = stack_ran_ns(stack);
	return stack_ran_ns(stack) - before;
}

/* The bytes of a step that is one straight run.  One that no branch ends is A64. */
static inline uint32_t step_run_size(const struct step *step)
{
	return step->next > 0 ? (uint32_t)step->next : 4 * step->instructions;
}

#endif
