// SPDX-License-Identifier: MIT
/* The stack where a thread's trace ends, and what is joined to it across a gap. */
#include "support/unit.h"

#include <stdio.h>

#include "analysis/backtrace/backtrace.h"
#include "support/script.h"

/*
 * Thread 7's frames, outermost first, each with the offset that it is at.  "?" stands for missing
 * ones, "~" for a gap, "^" for a signal, ">" for a tail call and "<" for a stray return.
 */
static char *describe(const struct thread_backtrace *thread)
{
	static const char *const links[] = { "", ">", "^", "<" };
	const struct saved_stack *stack = &thread->stack;
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	fputs(stack->complete ? "" : "?", out);
	for (const struct saved_frame *f = stack->frames; f < stack->frames + stack->depth; f++) {
		fprintf(out, " %s%s%s+%d", f->joined ? "~" : "", links[f->link],
			symbol_name(f->image, f->symbol), (int)(f->offset % 256));
		if (f->bad_branch)
			fputs(f->bad_branch == BRANCH_RETURN ? " bad-return" : " bad-call", out);
	}
	fputs(thread->outdated ? " outdated" : "", out);
	if (thread->throwing) {
		stack = &thread->thrown;
		fputs(" thrown in", out);
		for (const struct saved_frame *f = stack->frames; f < stack->frames + stack->depth;
		     f++)
			fprintf(out, " %s", symbol_name(f->image, f->symbol));
		fputs(stack->depth ? "" : " ?", out);
	}
	fclose(out);
	return text;
}

static void assert_backtrace(const char *words, const char *expected)
{
	static const struct selection seven = { .threads = { { 7 }, 1 } };
	CLEANUP(backtrace_free)
	struct backtrace *backtrace = backtrace_new(&(struct backtrace_options){ &seven });
	struct analysis *analysis = &backtrace->analysis;
	CLEANUP(free) char *text = NULL;
	struct script script;

	script_init(&script, analysis, (struct timeline_options){ .queue_limit = 1000 });
	analysis->config = &script.config;
	backtrace->end_ns = 100 * SCRIPT_EPOCH;
	script_run(&script, words);
	timeline_flush(script.timeline);
	analysis->ops->finish(analysis);
	assert_int_equal(backtrace->nr_threads, 1);
	text = describe(backtrace->threads);
	script_clear(&script);
	assert_string_equal(text, expected);
}

static void each_frame_is_at_its_call_and_the_last_at_its_fault(void **state)
{
	assert_backtrace("t7 a+8:c b+0:c*3 c+0:n*2 !c+8", "? a+8 b+8 c+8");
	assert_backtrace("t7 a+8:c b+0:j*2 c+0:n !c+4", "? a+8 b+4 >c+4");
}

static void a_fault_at_a_first_instruction_is_in_that_function(void **state)
{
	assert_backtrace("t7 a+8:c !b+0", "? a+8 b+0");
	assert_backtrace("t7 a+8:c a+0:c !a+0", "? a+8 a+0 a+0");
}

static void a_handler_stands_above_the_instruction_that_faulted(void **state)
{
	assert_backtrace("t7 a+8:c b+0:n*3 !b+12 on h+0:c i+0:n !i+4", "? a+8 b+12 ^h+0 i+4");
	assert_backtrace("t7 a+8:c !b+0 on h+0:n !h+4", "? a+8 b+0 ^h+4");
}

static void kernel_frames_are_left_out(void **state)
{
	assert_backtrace("t7 a+8:c b+0:n !b+4 k7 k+0:c l+0:n", "? a+8 b+4");
}

static void a_branch_to_no_code_keeps_the_frames_that_made_it(void **state)
{
	assert_backtrace("t7 a+8:c b+0:c*2 !z+4096", "? a+8 b+4 bad-call");
	assert_backtrace("t7 a+8:c b+0:r*5 !z+4096", "? a+8 b+16 bad-return");
}

static void a_return_into_other_code_keeps_them_too(void **state)
{
	assert_backtrace("t7 a+8:c b+0:r*5 e+40:c f+0:n !f+4", "? a+8 b+16 <e+40 f+4");
	assert_backtrace("t7 a+8:c b+0:r*5 e+0:n !e+4", "? a+8 b+16 <e+4");
}

static void stacks_are_joined_across_a_short_gap(void **state)
{
	assert_backtrace("t7 @0 a+8:c b+0:c c+0:n @10 gap t7 @20 d+8:r b+40:c e+0:n !e+4 @30",
			 "? a+8 ~b+40 e+4");
	assert_backtrace(
		"t7 @0 a+8:c b+0:c c+0:n @10 gap t7 @20 c+8:n @30 gap t7 @40 c+16:n !c+20 @50",
		"? a+8 b+0 ~c+20");
}

static void stacks_that_do_not_match_are_not_joined(void **state)
{
	assert_backtrace("t7 @0 a+8:c b+0:n @10 gap t7 @20 d+8:n !d+12 @30", "? d+12");
	/* This is another call of b. */
	assert_backtrace("t7 @0 a+8:c b+0:n @10 gap t7 @20 b+0:n !b+4 @30", "? b+4");
	/* Either frame of b could be the one. */
	assert_backtrace("t7 @0 a+8:c b+0:c b+0:n @10 gap t7 @20 b+8:n !b+12 @30", "? b+12");
}

static void a_gap_that_could_hide_another_caller_is_not_joined(void **state)
{
	assert_backtrace("t7 @0 a+8:c b+0:r a+12:c b+0:n @10 gap t7 @20 b+8:n !b+12 @30", "? b+12");
	assert_backtrace("t7 @0 a+8:c b+0:n @10 gap t7 @900000 b+8:n !b+12 @900010", "? b+12");
	/* Unless the call is far longer than the gap. */
	assert_backtrace("t7 @0 a+8:c b+0:r a+12:c @1 b+0:n @500 gap t7 @510 b+8:n !b+12 @520",
			 "? a+12 ~b+12");
}

static void a_function_that_begins_after_a_gap_is_no_signal_handler(void **state)
{
	assert_backtrace(
		"t7 @0 a+8:c b+0:n !b+4 @10 ..15 15..90~2 gap t7 @20 on c+0:r b+40:r a+12:n !a+16 @30",
		"? a+16");
}

static void a_stack_from_before_a_last_gap_is_outdated(void **state)
{
	assert_backtrace("t7 @0 a+8:c b+0:n @10 gap", "? a+8 b+0 outdated");
}

static void an_exception_in_flight_has_its_throw(void **state)
{
	assert_backtrace("t7 a+8:c b+0:c m+0:r b+4:r a+12:c r+0:r a+16:n !a+20",
			 "? a+20 thrown in a b");
	assert_backtrace("t7 a+8:c m+0:r a+12:c r+0:r a+16:c o+0:r a+20:n !a+24", "? a+24");
}

static void a_throw_that_a_gap_could_hide_is_unknown(void **state)
{
	assert_backtrace("t7 a+12:c r+0:r a+16:n !a+20", "? a+20 thrown in ?");
	assert_backtrace("t7 @0 a+8:c b+0:c m+0:n @10 gap t7 @20 c+12:c r+0:r c+16:n !c+20 @30",
			 "? c+20 thrown in ?");
	assert_backtrace("t7 m+8:c c+0:n !c+4", "? __cxa_throw+8 c+4 thrown in ?");
	/* Nothing since the gap shows an exception. */
	assert_backtrace("t7 @0 a+8:c b+0:c m+0:n @10 gap t7 @20 c+16:n !c+20 @30", "? c+20");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_frame_is_at_its_call_and_the_last_at_its_fault),
		cmocka_unit_test(a_fault_at_a_first_instruction_is_in_that_function),
		cmocka_unit_test(a_handler_stands_above_the_instruction_that_faulted),
		cmocka_unit_test(kernel_frames_are_left_out),
		cmocka_unit_test(a_branch_to_no_code_keeps_the_frames_that_made_it),
		cmocka_unit_test(a_return_into_other_code_keeps_them_too),
		cmocka_unit_test(stacks_are_joined_across_a_short_gap),
		cmocka_unit_test(stacks_that_do_not_match_are_not_joined),
		cmocka_unit_test(a_gap_that_could_hide_another_caller_is_not_joined),
		cmocka_unit_test(a_function_that_begins_after_a_gap_is_no_signal_handler),
		cmocka_unit_test(a_stack_from_before_a_last_gap_is_outdated),
		cmocka_unit_test(an_exception_in_flight_has_its_throw),
		cmocka_unit_test(a_throw_that_a_gap_could_hide_is_unknown),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
