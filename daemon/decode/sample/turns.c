// SPDX-License-Identifier: MIT
/*
 * Only a call or a return says which Python function the interpreter serves, and a short sample
 * mostly has neither.  So a stream of Python is decoded whole in turns, with pauses between them.
 */
#include "decode/sample/plan.h"
#include "decode/sample/spans.h"

/* A turn and a pause together last about so long; with no clock, they have so many bytes. */
#define PERIOD_NS 250e6
#define CLOCKLESS_PERIOD (4.0 * MIB)
/* Each byte of a turn stands for at most so many times the usual number. */
#define MAX_WEIGHT 4

double turns_period(const struct chunk *chunk)
{
	if (!chunk->start_ns || chunk->end_ns <= chunk->start_ns)
		return CLOCKLESS_PERIOD;
	return (double)chunk->len * PERIOD_NS / (double)(chunk->end_ns - chunk->start_ns);
}

/* Whether the next @len bytes are in a turn.  Pauses vary, so that no program keeps step with them. */
static bool take_turn(struct plan *plan, struct turns *turns, double len, double share,
		      double period)
{
	double size;

	turns->credit += share * len;
	if (!turns->running && turns->credit < turns->due && share < 1) {
		turns->skipped += len;
		return false;
	}
	if (!turns->running) {
		size = share < 1 ? turns->credit / (1 - share) : period;
		turns->ratio = MIN(turns->skipped / MAX(size, len), MAX_WEIGHT / share);
	}
	turns->ratio = MIN(turns->ratio, turns->skipped / len);
	turns->skipped -= turns->ratio * len;
	turns->credit -= len;
	turns->running = turns->credit > 0;
	turns->due = period * share * (1 - share) * (0.5 + sample_random(&plan->random));
	return true;
}

void plan_turn(struct plan *plan, struct stream *stream, const struct slice *slice, double share)
{
	struct turns *turns = &plan->arrears[stream->number].turns;
	size_t first = plan->nr_walks;

	if (!take_turn(plan, turns, (double)(stream->queue.len - stream->seen), share,
		       slice->turn_period)) {
		plan_walk(plan, stream, stream->resume, stream->resume, true)->end = WALK_CUT;
		return;
	}
	plan_all(plan, stream, slice->threads);
	for (size_t i = first; i < plan->nr_walks; i++)
		plan->walks[i].skipped_ratio =
			(float)((1 + slice->unread_ratio) * (1 + turns->ratio) - 1);
}
