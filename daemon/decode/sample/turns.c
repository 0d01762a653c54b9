// SPDX-License-Identifier: MIT
/*
 * Only a call or a return says which Python function the interpreter serves, and a short sample
 * mostly has neither.  So a stream of Python is decoded whole in turns, with pauses between them.
 */
#include "decode/sample/plan.h"
#include "decode/sample/spans.h"

/* A turn that would be shorter than this is stretched, up to so many times. */
#define SHORT_TURN (512.0 * KIB)
#define MAX_STRETCH 4
/* Each byte of a turn stands for at most so many times the usual number. */
#define MAX_WEIGHT 4

double turn_size(const struct allowance *allowance)
{
	double bytes = allowance->turn ? (double)allowance->turn : SHORT_TURN;

	return MAX(bytes, MIN(SHORT_TURN, MAX_STRETCH * bytes));
}

/* Whether the next @len bytes are in a turn.  Pauses vary, so that no program keeps step with them. */
static bool take_turn(struct plan *plan, struct turns *turns, double len, double share, double size)
{
	turns->credit += share * len;
	if (!turns->running && turns->credit < turns->due && share < 1) {
		turns->skipped += len;
		return false;
	}
	if (!turns->running) {
		double length = share < 1 ? turns->credit / (1 - share) : size;

		turns->ratio = MIN(turns->skipped / MAX(length, len), MAX_WEIGHT / share);
	}
	turns->ratio = MIN(turns->ratio, turns->skipped / len);
	turns->skipped -= turns->ratio * len;
	turns->credit -= len;
	turns->running = turns->credit > 0;
	turns->due = size * (1 - share) * (0.5 + sample_random(&plan->random));
	return true;
}

void plan_turn(struct plan *plan, struct stream *stream, const struct slice *slice, double share)
{
	struct turns *turns = &plan->arrears[stream->number].turns;
	size_t first = plan->nr_walks;

	if (!take_turn(plan, turns, (double)(stream->queue.len - stream->seen), share,
		       slice->turn)) {
		plan_walk(plan, stream, stream->resume, stream->resume, true)->end = WALK_CUT;
		return;
	}
	plan_all(plan, stream, slice->threads);
	for (size_t i = first; i < plan->nr_walks; i++)
		plan->walks[i].skipped_ratio =
			(float)((1 + slice->unread_ratio) * (1 + turns->ratio) - 1);
}
