// SPDX-License-Identifier: MIT
#include "decode/etm4/runner.h"

#include "decode/etm4/cuts.h"
#include "decode/etm4/etm4.h"
#include "decode/etm4/hot.h"
#include "decode/sync.h"

/* Every guess in it is wrong, so an inner loop stops whenever it leaves its window. */
static struct view empty_view;

/* Gives python_ran() all since the last time. */
static NOINLINE void end_visit(struct runner *runner)
{
	if (runner->visited && python_follows(runner->visited))
		python_ran(runner->walk, runner->visited, runner->visit_start,
			   runner->instructions - runner->visit_position);
	runner->visited = runner->window ? runner->window->region : NULL;
	runner->visit_start = memo_offset(runner->state);
	runner->visit_position = runner->instructions;
}

struct runner runner_start(struct walk *walk, const struct window *window)
{
	uint32_t start = walk->cursor.pc - window->start;

	return (struct runner){ reader_load(walk),
				walk,
				window,
				memo_state(start),
				walk->view->has_python ? &empty_view : walk->view,
				.visited = window->region,
				.visit_start = start };
}

bool runner_jump(struct runner *runner)
{
	uint64_t address = runner->reader.newest;

	if (!window_holds(runner->window, address))
		runner->window = view_guess(runner->walk->view, address);
	if (!window_holds(runner->window, address))
		runner->window = view_find(runner->walk->view, address);
	if (runner->window)
		runner->state = memo_state(address - runner->window->start);
	if (unlikely(runner->view == &empty_view))
		end_visit(runner);
	return runner->window;
}

enum runner_stop runner_run(struct runner *runner, runner_loop loop)
{
	for (;;) {
		enum runner_stop stop = loop(runner);

		if (stop == RUNNER_MEMO) {
			if (!cache_memo(&runner->walk->worker->cache, runner->window->region,
					runner->state, *runner->reader.at))
				return RUNNER_PACKET;
		} else if (stop != RUNNER_WINDOW) {
			return stop;
		} else if (!runner_jump(runner)) {
			return RUNNER_PACKET;
		}
	}
}

/* Of timestamps that lie within their chunk, only the last needs converting. */
static void settle_time(struct runner *runner)
{
	if (!runner->timestamps)
		return;
	runner->walk->timestamps += runner->timestamps - 1;
	runner->timestamps = 0;
	walk_time(runner->walk, runner->walk->cursor.ticks);
}

/* Takes a timestamp packet, and moves the cursor's ticks. */
static void take_timestamp(struct runner *runner)
{
	struct walk *walk = runner->walk;
	const uint8_t *at = runner->reader.at;
	struct packet packet = { .size = 1 };
	uint64_t ticks;

	packet_take_ticks(at, &packet);
	ticks = packet_update(&packet, walk->cursor.ticks);
	if (ticks > walk->chunk->start_ticks && ticks <= walk->chunk->end_ticks &&
	    walk->chunk->end_ns > walk->chunk->start_ns) {
		walk->cursor.ticks = ticks;
		runner->timestamps++;
	} else {
		settle_time(runner);
		walk_time(walk, ticks);
	}
	runner->reader.at = at + packet.size;
}

/* Takes a marker that its timestamp does not follow at once. */
static enum runner_time take_marker(struct runner *runner, uint64_t *ticks)
{
	struct walk *walk = runner->walk;
	size_t at = runner->reader.at - walk->stream->queue.data;

	if (ticks && sync_marker_time(walk, at, ticks) != MARKER_TIMED)
		return TIME_NOT_TAKEN;
	walk_time_marker(walk);
	runner->reader.at++;
	return TIME_HERE;
}

enum runner_time runner_timestamp(struct runner *runner, uint64_t *ticks)
{
	struct walk *walk = runner->walk;
	const uint8_t *at = runner->reader.at;
	bool markers = walk->stream->etm_config.time_markers;
	bool marked = markers && *at == HEADER_TIME_MARKER;

	/* A transient window ends at a timestamp. */
	if (!runner->window || at + 2 >= runner->reader.end || walk->view->has_transient)
		return TIME_NOT_TAKEN;
	if (at[marked] != HEADER_TIMESTAMP)
		return marked ? take_marker(runner, ticks) : TIME_NOT_TAKEN;
	runner->reader.at += marked;
	take_timestamp(runner);
	if (ticks)
		*ticks = walk->cursor.ticks;
	return marked || !markers ? TIME_HERE : TIME_ELSEWHERE;
}

void runner_finish(struct runner *runner)
{
	struct walk *walk = runner->walk;

	if (unlikely(runner->view == &empty_view))
		end_visit(runner);
	settle_time(runner);
	reader_store(&runner->reader, walk);
	walk->instructions += runner->instructions - runner->counted;
	runner->counted = runner->instructions;
	if (!runner->window)
		walk->cursor.pc = runner->reader.newest;
	else if (runner->state == STATE_INDIRECT)
		walk->cursor.pc_state = PC_INDIRECT;
	else
		walk->cursor.pc = runner->window->start + memo_offset(runner->state);
}

bool runner_pass_sync(struct runner *runner)
{
	struct walk *walk = runner->walk;
	const uint8_t *from = runner->reader.at;

	if (!runner->window || runner->state == STATE_INDIRECT)
		return false;
	runner_finish(runner);
	while (walk->stream->queue.data[walk->at] < HEADER_ATOMS && etm4_take_restatement(walk))
		;
	runner->reader = reader_load(walk);
	return runner->reader.at != from;
}

static ALWAYS_INLINE enum runner_stop count_packets(struct runner *runner, bool cuts,
						    bool estimates)
{
	struct reader reader = runner->reader;
	struct window window = *runner->window;
	struct memo memo = window.region->memo;
	size_t state = runner->state;
	uint64_t instructions = runner->instructions;
	const double unseen = runner->walk->unseen;
	enum runner_stop stop;

	for (;;) {
		size_t header = *reader.at;

		OPAQUE(header);
		if (header >= HEADER_ATOMS) {
			const struct memo_entry *entry = take_atoms(&memo, &state, header,
								    estimates, unseen);

			if (unlikely(!entry)) {
				stop = RUNNER_MEMO;
				break;
			}
			instructions += cuts ? entry->instructions % CUT_SCALE :
					       entry->instructions;
			reader.at++;
		} else if (!read_address(&reader, header)) {
			stop = RUNNER_PACKET;
			break;
		} else if (!take_address(runner, reader.newest, &window, &memo, &state)) {
			stop = RUNNER_WINDOW;
			break;
		}
	}
	runner->reader = reader;
	runner->state = cuts ? MIN(state, STATE_INDIRECT) : state;
	runner->instructions = instructions;
	return stop;
}

#define DEFINE_LOOP(name, cuts, estimates) \
	static NOINLINE enum runner_stop name(struct runner *runner) \
	{ \
		return count_packets(runner, cuts, estimates); \
	}

DEFINE_LOOP(count_alone, false, false)
DEFINE_LOOP(count_and_estimate, false, true)
DEFINE_LOOP(count_past_cuts, true, false)
DEFINE_LOOP(count_and_estimate_past_cuts, true, true)

void hot_packets(struct walk *walk, const struct window *window)
{
	struct runner runner = runner_start(walk, window);
	runner_loop loop = walk->unseen ? count_and_estimate : count_alone;

	if (window->region->cuts)
		loop = walk->unseen ? count_and_estimate_past_cuts : count_past_cuts;
	do
		runner_run(&runner, loop);
	while (runner_timestamp(&runner, NULL));
	runner_finish(&runner);
}
