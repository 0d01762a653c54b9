// SPDX-License-Identifier: MIT
/* Call stacks, through each way in which control can leave a function or a CPU. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "analysis/calltree.h"
#include "pipeline/timeline.h"
#include "support/script.h"

/* The stack at each step, as "a ab a"; a "?" follows each uncertain frame. */
struct seen {
	struct analysis analysis;
	char text[512];
	size_t open, deepest;
	uint64_t instructions;
};

static void enter(struct analysis *analysis, struct stack *stack, struct frame *frame)
{
	struct seen *seen = container_of(analysis, struct seen, analysis);

	seen->open++;
	seen->deepest = MAX(seen->deepest, stack->depth);
}

static void leave(struct analysis *analysis, struct stack *stack, struct frame *frame)
{
	assert_ptr_equal(frame, &stack->frames[stack->depth - 1]);
	container_of(analysis, struct seen, analysis)->open--;
}

static void ran(struct analysis *analysis, struct stack *stack, uint32_t instructions)
{
	struct seen *seen = container_of(analysis, struct seen, analysis);
	char *at = seen->text + strlen(seen->text);

	assert_true(stack->depth > 0);
	seen->instructions += instructions;
	if (at + 2 * stack->depth + 2 > seen->text + sizeof(seen->text))
		return;
	if (*seen->text)
		*at++ = ' ';
	for (size_t i = 0; i < stack->depth; i++) {
		const struct symbol *symbol = stack->frames[i].function->symbol;

		*at++ = (char)(symbol ? 'a' + symbol->start / 256 : 'z');
		if (stack->frames[i].uncertain && i)
			*at++ = '?';
	}
}

/* Runs @first, then @repeated so many @times. */
static struct seen run_limited(const char *first, const char *repeated, int times, size_t limit)
{
	static const struct analysis_ops ops = { .enter = enter, .leave = leave, .ran = ran };
	struct seen seen = { .analysis.ops = &ops };
	struct script script;

	script_init(&script, &seen.analysis, (struct timeline_options){ .queue_limit = limit });
	script_run(&script, first);
	while (times--)
		script_run(&script, repeated);
	timeline_flush(script.timeline);
	script_clear(&script);
	assert_int_equal(seen.open, 0);
	return seen;
}

static struct seen run_script(const char *first, const char *repeated, int times)
{
	return run_limited(first, repeated, times, MIB);
}

#define assert_stacks(words, expected) assert_string_equal(run_script(words, "", 0).text, expected)

static void stack_follows_calls_and_returns(void **state)
{
	assert_stacks("a+0:c b+0:j b+8:c b+0:r b+12:r a+4:n", "a ab abb ab a");
	/* The trace began inside c. */
	assert_stacks("c+8:r b+8:c c+0:r b+12:r a+8:n", "c b bc b a");
	/* Straight-line code runs on into the next function. */
	assert_stacks("a+0:c b+248:r*4 a+4:n", "a ab abc a");
}

static void stack_follows_tail_calls_and_stubs(void **state)
{
	assert_stacks("a+0:c b+0:j c+0:r a+4:n", "a ab abc a");
	assert_stacks("a+0:c z+0:i b+0:j z+16:i c+0:r a+4:n", "a az ab abz abc a");
	assert_stacks("a+0:c b+0:j c+0:j b+8:r a+4:n", "a ab abc ab a");
	assert_int_equal(run_script("a+0:c", "b+0:i c+0:i d+0:i", 1000).deepest, 4);
}

static void longjmp_finds_its_frame(void **state)
{
	assert_stacks("a+0:c b+0:c c+0:c d+0:i a+20:n", "a ab abc abcd a");
	/* Only the outer b called setjmp(). */
	assert_stacks("a+0:c b+0:c x+0:r b+4:c b+0:j b+4:c d+0:i b+4:r a+4:n",
		      "a ab abx ab abb abbd ab a");
	assert_int_equal(run_script("a+0:c x+0:r", "a+4:c b+0:c b+0:c b+0:c d+0:i", 10000).deepest,
			 5);
	/* To a frame from before the trace. */
	assert_stacks("b+8:c d+0:i a+20:n", "b bd a");
}

static void exceptions_find_their_frame(void **state)
{
	/* Each b cleans up, and a catches. */
	assert_stacks("a+0:c b+0:c b+0:c u+0:r b+40:c y+0:r b+40:c y+0:r a+40:n",
		      "a ab abb abbu abb abby ab aby a");
	/* Either b could catch this. */
	assert_stacks("a+0:c b+0:c b+0:j b+8:c u+0:r b+40:n", "a ab abb abbu abb?");
	assert_true(run_script("a+0:c b+0:j", "b+20:c b+0:j b+8:c u+0:r b+40:j", 10000).deepest <
		    7);
}

static void signal_handler_is_pushed_above_the_interrupted_code(void **state)
{
	assert_stacks("a+0:c b+0:n !b+4 on h+0:c c+0:r h+4:r s+0:n !s+4 on b+4:r a+4:n",
		      "a ab abh abhc abh abs ab a");
	/* Between a call and its first instruction. */
	assert_stacks("a+0:c !b+0 on h+0:r s+0:n !s+4 on b+0:r a+4:n", "a ah as ab a");
	/* The kernel emulates an instruction, as it does a read of MIDR_EL1. */
	assert_stacks("a+0:c b+0:n !b+4 on b+8:r a+4:n", "a ab ab a");
	/* A system call is restarted. */
	assert_stacks("a+0:c b+0:n*2 !b+8 on b+4:r a+4:n", "a ab ab a");
	assert_stacks("a+0:c x+0:r a+4:c b+0:n !b+4 on h+0:c d+0:i a+4:n", "a ax a ab abh abhd a");
}

static void kernel_frames_are_pushed_above_user_frames(void **state)
{
	assert_stacks("t7 a+0:c b+0:n !b+4 k7 v+8:c w+0:r v+12:e t7 b+4:r a+4:n",
		      "a ab abv abvw abv ab a");
	assert_stacks("k7 a+0:c w+0:n k9 w+4:r b+8:c w+0:n k7 w+4:r a+4:n", "a aw w b bw aw a");
	/* The task gate stops the trace in c, and starts it again in d. */
	assert_stacks(
		"t7 a+0:c b+0:n !b+4 k7 v+8:c w+0:c c+0:n on d+8:r w+4:r v+12:e t7 b+4:r a+4:n",
		"a ab abv abvw abvwc abvwd abvw abv ab a");
}

static void stack_survives_missing_and_filtered_code(void **state)
{
	assert_stacks("a+0:c b+0:c ?z+0 b+4:r a+4:n", "a ab ab a");
	assert_stacks("a+0:c ?z+0 c+0:r ?z+8 a+4:n", "a azc a");
	/* A filter lets only b and c through. */
	assert_stacks("b+0:c on c+0:r on b+4:r on b+0:j on b+0:n", "b bc b b b");
}

static void gaps_leave_no_false_frames(void **state)
{
	assert_stacks("a+0:c b+0:c gap c+8:c d+0:r c+12:r b+4:n", "a ab c cd c b");
	/* Thread 7 may have run in the gap. */
	assert_stacks("t7 a+0:c @1 b+0:n !b+4 @2 on t8 c+0:n @3 gap c+8:n @5 !c+12 on t7 b+4:c @6 "
		      "d+0:n",
		      "a ab c c ab? ab?d");
	/* It resumes elsewhere than it stopped. */
	assert_stacks("a+0:c b+0:c c+0:n !c+4 on b+40:n", "a ab abc ab?");
}

/* p switches stacks: a is the scheduler, and b and c are coroutines that yield in d. */
static void coroutines_keep_their_own_frames(void **state)
{
	assert_stacks("a+0:c p+0:i b+0:c d+0:c p+0:i a+4:c p+0:i d+4:r b+4:n",
		      "a ap apb apbd apbdp a ap apbd apb");
	/* They yield at one place, and the later one is resumed first. */
	assert_stacks(
		"a+0:c p+0:i b+0:c d+0:c p+0:i a+4:c p+0:i c+0:c d+0:c p+0:i "
		"a+8:c p+0:i d+4:r c+4:c d+0:c p+0:i a+12:c p+0:i d+4:r b+4:n",
		"a ap apb apbd apbdp a ap apc apcd apcdp a ap apbd apc apcd apcdp a ap apbd apb");
	assert_int_equal(run_script("a+0:c p+0:i b+0:c d+0:c p+0:i",
				    "a+4:c p+0:i d+4:r b+4:c d+0:c p+0:i a+8:j", 1000)
				 .deepest,
			 5);
	/* By setjmp() and longjmp(). */
	assert_stacks(
		"a+0:c x+0:r a+4:c b+0:c x+0:r b+4:c q+0:i a+4:j a+8:c x+0:r a+12:c q+0:i b+4:n",
		"a ax a ab abx ab abq a ax a aq b");
}

static void timeslices_are_merged_by_time(void **state)
{
	static const char words[] =
		"cpu0 on t7 a+0:c @1 b+0:n !b+4 @2 on c+4:r @5 b+8:r a+4:n !a+8 @6 ..9 "
		"cpu1 on t7 b+4:c @3 c+0:n !c+4 @4 ..9";

	assert_stacks(words, "a ab ab abc abc ab a");
	/* With no room to wait, the late timeslice must not be joined to the wrong frames. */
	assert_string_equal(run_limited(words, "", 0, 0).text, "a ab c b a b bc");
}

static void stack_depth_is_bounded(void **state)
{
	struct seen seen = run_script("", "b+0:c", 100000);

	assert_int_equal(seen.deepest, STACK_MAX_DEPTH);
	assert_int_equal(seen.instructions, 100000);
}

/* Whatever comes, every instruction has a frame and every frame that enters leaves. */
/* A thousand events, of which all but six in @kinds are @instructions. */
static char *random_words(unsigned int *seed, int kinds, uint64_t *instructions)
{
	static const char *const others[] = { "on", "gap", "t7", "t8", "k7", "T8", "cpu0", "cpu1" };
	char *words;
	size_t len;
	FILE *out = open_memstream(&words, &len);

	*instructions = 0;
	for (int i = 0; i < 1000; i++) {
		char function = "abcqxyz"[rand_r(seed) % 7];
		int kind = rand_r(seed) % kinds;
		int offset = rand_r(seed) % 3 * 4;

		*instructions += kind >= 6;
		if (kind >= 6)
			fprintf(out, "%c+%d:%c ", function, offset, "njicccrrre"[kind % 10]);
		else if (kind < 2)
			fprintf(out, "%c%c+%d ", kind ? '!' : '?', function, offset);
		else if (kind < 4)
			fprintf(out, "%s%d ", kind == 2 ? "@" : "..", rand_r(seed) % 99 + i);
		else
			fprintf(out, "%s ", others[rand_r(seed) % ARRAY_SIZE(others)]);
	}
	fclose(out);
	return words;
}

static void random_events_keep_the_stack_balanced(void **state)
{
	unsigned int seed = 1;

	for (int round = 0; round < 200; round++) {
		uint64_t instructions;
		CLEANUP(free) char *words = random_words(&seed, 16, &instructions);

		assert_int_equal(run_limited(words, "", 0, round * 40).instructions, instructions);
	}
}

static void grow_tree(struct calltree *tree, const char *words, bool with_plain_calls)
{
	struct analysis_ops ops;
	struct script script;

	calltree_init(tree, CALLTREE_FUNCTIONS);
	ops = *tree->analysis.ops;
	assert_non_null(ops.run_plain);
	if (!with_plain_calls)
		ops.run_plain = NULL;
	tree->analysis.ops = &ops;
	script_init(&script, &tree->analysis, (struct timeline_options){ .queue_limit = MIB });
	script_run(&script, words);
	timeline_flush(script.timeline);
	script_clear(&script);
	tree->analysis.ops = NULL;
}

static void the_loop_for_plain_calls_changes_no_path(void **state)
{
	unsigned int seed = 2;

	for (int round = 0; round < 300; round++) {
		CLEANUP(calltree_clear) struct calltree fast = { 0 };
		CLEANUP(calltree_clear) struct calltree slow = { 0 };
		uint64_t instructions;
		CLEANUP(free) char *words = random_words(&seed, 16 + round, &instructions);

		grow_tree(&fast, words, true);
		grow_tree(&slow, words, false);
		assert_int_equal(fast.nr_nodes, slow.nr_nodes);
		assert_memory_equal(fast.nodes, slow.nodes, fast.nr_nodes * sizeof(*fast.nodes));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(stack_follows_calls_and_returns),
		cmocka_unit_test(stack_follows_tail_calls_and_stubs),
		cmocka_unit_test(longjmp_finds_its_frame),
		cmocka_unit_test(exceptions_find_their_frame),
		cmocka_unit_test(signal_handler_is_pushed_above_the_interrupted_code),
		cmocka_unit_test(kernel_frames_are_pushed_above_user_frames),
		cmocka_unit_test(stack_survives_missing_and_filtered_code),
		cmocka_unit_test(gaps_leave_no_false_frames),
		cmocka_unit_test(coroutines_keep_their_own_frames),
		cmocka_unit_test(timeslices_are_merged_by_time),
		cmocka_unit_test(stack_depth_is_bounded),
		cmocka_unit_test(random_events_keep_the_stack_balanced),
		cmocka_unit_test(the_loop_for_plain_calls_changes_no_path),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
