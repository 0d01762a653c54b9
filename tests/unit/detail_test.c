// SPDX-License-Identifier: MIT
/* Each short cut through the memo must give what following every range gives, on generated trace. */
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "pipeline/pipeline.h"
#include "analysis/edges.h"
#include "analysis/watch/watch.h"
#include "support/etm-generator.h"

#undef fail
#include <cmocka.h>

#define SEEDS 40
#define LENGTH (24 * KIB)
#define PIECE 5000
/* Three never reach the memo.  With no clock, which frames a gap affects depends on batching. */
#define NEVER (FEATURE_CYCLES | FEATURE_RETURN_STACK | FEATURE_FOREIGN | FEATURE_OVERFLOW)

static void ignore_flow(struct analysis *analysis, const struct flow *flow)
{
}

static void generate_any(struct generated *trace, uint64_t seed, unsigned int cpus)
{
	uint64_t choice = seed;

	generate(trace, seed, pick(&choice, FEATURES) & ~NEVER, cpus, LENGTH, 0);
}

/* With a @divisor, every thread is strobed.  Returns whether the result is exact. */
static bool analyse(const struct generated *trace, struct analysis *analysis, bool every_range,
		    size_t cache_limit, uint32_t divisor)
{
	static const struct analysis_ops flow_ops = { .flow = ignore_flow };
	CLEANUP(pipeline_free) struct pipeline *pipeline = pipeline_new();
	struct analysis flow = { &flow_ops };

	pipeline_add(pipeline, analysis);
	if (every_range)
		pipeline_add(pipeline, &flow);
	assert_int_equal(pipeline_start(pipeline, &trace->config, trace->spaces,
					&(struct pipeline_options){ .cache_limit = cache_limit }),
			 0);
	for (size_t at = 0; at < trace->sink.len; at += PIECE) {
		CLEANUP(record_put)
		struct record record = record_of_chunk(chunk_new(MIN(PIECE, trace->sink.len - at)));

		memcpy(record.chunk->data, trace->sink.bytes + at, record.chunk->len);
		record.chunk->strobes[0] = (struct strobe){ STROBE_EVERY_THREAD, divisor };
		record.chunk->nr_strobes = !!divisor;
		pipeline_push(pipeline, &record);
	}
	pipeline_finish(pipeline);
	return quality_exact(pipeline_quality(pipeline));
}

/* Every other seed has too little memory to keep its memos. */
static size_t limit_for(uint64_t seed)
{
	return seed % 2 * 16 * KIB;
}

struct frame_digest {
	struct analysis analysis;
	uint64_t hash, count;
};

static void digest_frame(struct analysis *analysis, struct stack *stack, struct frame *frame)
{
	struct frame_digest *digest = container_of(analysis, struct frame_digest, analysis);
	const uint64_t values[] = { stack->thread.tid,	    stack->depth,  stack->now.instructions,
				    frame->function->entry, frame->called, frame->ended,
				    frame->uncertain };

	for (size_t i = 0; i < ARRAY_SIZE(values); i++)
		digest->hash = digest->hash * 1000003 + values[i];
	digest->count++;
}

static void stretches_give_the_same_frames(void **state)
{
	static const struct analysis_ops ops = { .enter = digest_frame, .leave = digest_frame };

	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		struct frame_digest quick = { { &ops } }, full = quick;
		struct generated trace;

		generate_any(&trace, seed, 1);
		analyse(&trace, &quick.analysis, false, limit_for(seed), 0);
		analyse(&trace, &full.analysis, true, 0, 0);
		assert_true(full.count > 1000);
		assert_int_equal(quick.count, full.count);
		assert_int_equal(quick.hash, full.hash);
		generated_clear(&trace);
	}
}

static uint64_t count_calls(const struct generated *trace, const char *name, bool every_range,
			    size_t limit)
{
	CLEANUP(watcher_free) struct watcher *watcher = watcher_new();
	const struct watch *watch = watcher_add(watcher,
						&(struct watch_options){ .function = name });

	analyse(trace, &watcher->analysis, every_range, limit, 0);
	return watch->calls;
}

/* Unlike compiled code, this calls into the middle of a function, and from there loops to its start. */
static void a_watch_misses_no_call(void **state)
{
	uint64_t total = 0, more = 0;

	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		struct generated trace;

		generate_any(&trace, seed, 1);
		for (unsigned int i = 0; i < 4; i++) {
			CLEANUP(free) char *name = xasprintf("f%u", i);
			uint64_t calls = count_calls(&trace, name, true, 0);
			uint64_t quick = count_calls(&trace, name, false, limit_for(seed));

			assert_true(quick >= calls);
			more += quick - calls;
			total += calls;
		}
		generated_clear(&trace);
	}
	assert_true(total > 1000 && more < total / 100);
}

static void count_edges(const struct generated *trace, bool every_range, size_t limit,
			struct edges *edges)
{
	CLEANUP(edge_counter_clear) struct edge_counter counter;

	edge_counter_init(&counter);
	analyse(trace, &counter.analysis, every_range, limit, 0);
	assert_int_equal(edge_counter_take(&counter, NULL, "generated", edges), 0);
}

/* The memo also counts a branch whose target then does not run, as the thread is interrupted. */
static void check_edges(const struct edges *quick, const struct edges *full)
{
	const struct edge *expected = full->edges;
	uint64_t more = 0, total = 0;

	for (const struct edge *edge = quick->edges; edge < quick->edges + quick->count; edge++) {
		uint64_t count = 0;

		if (expected < full->edges + full->count && expected->from == edge->from &&
		    expected->to == edge->to && expected->kind == edge->kind)
			count = expected++->count;
		assert_in_range(edge->count, count, edge->kind >= EDGE_BRANCH ? UINT64_MAX : count);
		more += edge->count - count;
		total += count;
	}
	assert_ptr_equal(expected, full->edges + full->count);
	assert_true(more < total / 100);
}

static void the_memo_counts_the_same_edges(void **state)
{
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		CLEANUP(edges_clear) struct edges quick = { 0 };
		CLEANUP(edges_clear) struct edges full = { 0 };
		struct generated trace;

		generate_any(&trace, seed, 1 + seed % 3);
		count_edges(&trace, false, limit_for(seed), &quick);
		count_edges(&trace, true, 0, &full);
		assert_true(full.count > 100);
		check_edges(&quick, &full);
		generated_clear(&trace);
	}
}

struct estimates {
	struct analysis analysis;
	uint64_t divisor, instructions;
};

static void check_block(struct analysis *analysis, const struct block_count *block)
{
	struct estimates *estimates = container_of(analysis, struct estimates, analysis);

	assert_int_equal(block->unseen, (estimates->divisor - 1) * block->count);
	estimates->instructions += block->count * block->instructions;
}

static void check_thread(struct analysis *analysis, const struct thread_info *thread,
			 const struct thread_count *count)
{
	assert_true(count->strobed);
	assert_int_equal(count->unseen,
			 (container_of(analysis, struct estimates, analysis)->divisor - 1) *
				 count->instructions);
}

static void ignore_frame(struct analysis *analysis, struct stack *stack, struct frame *frame)
{
}

static void every_loop_scales_strobed_counts(void **state)
{
	static const struct analysis_ops ops[] = {
		{ .block = check_block, .thread = check_thread },
		{ .block = check_block, .thread = check_thread, .flow = ignore_flow },
		{ .block = check_block, .thread = check_thread, .enter = ignore_frame },
		{ .block = check_block,
		  .thread = check_thread,
		  .enter = ignore_frame,
		  .marked_only = true },
	};

	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		struct estimates estimates = { { &ops[seed / 2 % ARRAY_SIZE(ops)] }, 2 + seed };
		struct generated trace;

		generate_any(&trace, seed, 2);
		assert_false(analyse(&trace, &estimates.analysis, false, limit_for(seed),
				     estimates.divisor));
		assert_int_equal(estimates.instructions, trace.digest.instructions);
		generated_clear(&trace);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(stretches_give_the_same_frames),
		cmocka_unit_test(a_watch_misses_no_call),
		cmocka_unit_test(the_memo_counts_the_same_edges),
		cmocka_unit_test(every_loop_scales_strobed_counts),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
