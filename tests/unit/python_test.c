// SPDX-License-Identifier: MIT
/* Python's functions: their names, what is charged to them, and their stacks. */
#include "support/unit.h"

#include "symbols/names/nearest.h"
#include "analysis/backtrace/backtrace.h"
#include "analysis/calltree.h"
#include "analysis/explain/explain.h"
#include "analysis/source/call-sums.h"
#include "analysis/summary.h"
#include "analysis/watch/watch.h"
#include "output/backtrace.h"
#include "support/python-machine.h"

static inline void cleanup_machine(struct python_machine *machine)
{
	python_machine_clear(machine);
}

static enum name_match match(const char *typed, const char *name)
{
	CLEANUP(name_query_free) struct name_query *query = name_query_new(typed);

	return name_query_match(query, name);
}

static void names_match_as_people_write_them(void **state)
{
	static const char step[] = "py::Robot.step:/src/my arm/arm/robot.py";
	static const struct {
		const char *typed, *name;
		enum name_match how;
	} cases[] = {
		{ "Robot.step", step, MATCH_EXACT },
		{ "Robot.step()", step, MATCH_EXACT },
		{ "step", step, MATCH_PARTIAL },
		{ "py::step", step, MATCH_PARTIAL },
		{ step, step, MATCH_EXACT },
		{ "robot.Robot.step", step, MATCH_EXACT },
		{ "arm.robot.Robot.step", step, MATCH_EXACT },
		{ "step@robot.py", step, MATCH_PARTIAL },
		{ "Robot.step:arm/robot.py", step, MATCH_EXACT },
		{ "step@bot.py", step, MATCH_NONE },
		{ "::step", step, MATCH_NONE },
		{ "tep", step, MATCH_NONE },
		{ "Robot", step, MATCH_NONE },
		{ "robot", step, MATCH_NONE },
		{ "py", step, MATCH_NONE },
		{ "leg.Robot.step", step, MATCH_NONE },
		{ "Robot::step", step, MATCH_NONE },
		{ "", step, MATCH_NONE },
		{ "main.tick", "py::main.<locals>.tick:a.py", MATCH_EXACT },
		{ "main.<locals>.tick", "py::main.<locals>.tick:a.py", MATCH_EXACT },
		{ "json.loads", "py::loads:/usr/lib/python3.13/json/__init__.py", MATCH_EXACT },
		{ "os.walk", "py::walk:<frozen os>", MATCH_EXACT },
		{ "<module>@a.py", "py::<module>:/x:y/a.py", MATCH_EXACT },
		{ "größe", "py::größe:a.py", MATCH_EXACT },
		{ "f", "py::f", MATCH_EXACT },
		{ "f", "py::", MATCH_NONE },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		bool right = match(cases[i].typed, cases[i].name) == cases[i].how;

		assert_string_equal(right ? "right" : cases[i].typed, "right");
	}
	assert_true(python_may_match("Robot.step@robot.py"));
	assert_false(python_may_match("Robot::step") || python_may_match("update(double)"));
}

static void short_name_is_the_qualified_name_whatever_the_file(void **state)
{
	CLEANUP(image_put) struct image *image = image_from_memory((char[8]){ 0 }, 8, "[jit]");
	CLEANUP(free) char *candidates = NULL;
	struct nearest nearest = { 0 };
	struct symbol *symbol;

	image_add_symbol(image, 0, 4, "py::Robot.step:/a (old)/\033.cold");
	symbol = image_symbol_at(image, 0);
	assert_string_equal(symbol_short_name(image, symbol), "Robot.step");
	assert_string_equal(symbol_object(image, symbol), "/a (old)/\\x1b.cold");
	assert_true(symbol_is_entry(symbol));
	nearest_add_image(&nearest, "stepp", image);
	candidates = nearest_text(&nearest);
	assert_contains(candidates, "Robot.step");
}

static void program_that_embeds_python_is_no_interpreter(void **state)
{
	static const char *const names[] = { "_PyEval_EvalFrameDefault", "main", "render" };

	for (size_t count = 1; count <= ARRAY_SIZE(names); count += 2) {
		CLEANUP(image_put)
		struct image *image = image_from_memory((char[12]){ 0 }, 12, "a");

		for (size_t i = 0; i < count; i++)
			image_add_symbol(image, 4 * i, 4 * i + 4, names[i]);
		assert_int_equal(image_is_interpreter(image), count == 1);
	}
}

/* With recursion, and calls back from an extension. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static void add_random_call(struct python_program *program, uint64_t *seed, int depth)
{
	python_call(program, (int)pick(seed, PYTHON_FUNCTIONS));
	for (uint32_t parts = 1 + pick(seed, 5); parts--;) {
		python_work(program, pick(seed, 8) ? pick(seed, 10) : pick(seed, 1500));
		if (depth && pick(seed, 2)) {
			add_random_call(program, seed, depth - 1);
		} else if (!pick(seed, 3)) {
			python_enter_extension(program);
			if (depth && pick(seed, 2))
				add_random_call(program, seed, depth - 1);
			python_leave_extension(program);
		}
	}
	python_return(program);
}

static void write_random_programs(struct python_machine *machine, uint64_t seed)
{
	for (int i = 0; i < PYTHON_THREADS; i++) {
		python_work(&machine->threads[i], 20);
		while (machine->threads[i].count < 10000)
			add_random_call(&machine->threads[i], &seed, 6);
	}
}

struct counted {
	struct summary_row functions[PYTHON_FUNCTIONS + 1], evaluator, extension;
	uint64_t instructions; /* of all rows */
};

static struct counted count(const struct python_machine *machine, struct pipeline_options options,
			    struct analysis *beside, double share)
{
	CLEANUP(profile_free) struct profile *profile = profile_new(false);
	CLEANUP(pipeline_free) struct pipeline *pipeline = pipeline_new();
	CLEANUP(summary_clear) struct summary summary = { 0 };
	const struct summary_list *list = &summary.periods[PERIOD_ALL].functions;
	struct counted counted = { 0 };

	pipeline_add(pipeline, &profile->analysis);
	if (beside)
		pipeline_add(pipeline, beside);
	python_machine_analyse(machine, pipeline, &options, share);
	summary_init(&summary, profile, pipeline_quality(pipeline), SIZE_MAX, 0);
	for (const struct summary_row *row = list->rows; row < list->rows + list->count; row++) {
		if (!strcmp(row->object, "/src/robot.py"))
			counted.functions[row->short_name[1] - '0'] = *row;
		else if (!strcmp(row->name, SYMBOL_INTERPRETER))
			counted.functions[NO_FUNCTION] = *row;
		else if (!strcmp(row->name, "_PyEval_EvalFrameDefault"))
			counted.evaluator = *row;
		else if (!strcmp(row->name, "dot"))
			counted.extension = *row;
		counted.instructions += row->count;
	}
	assert_int_equal(counted.instructions, pipeline_quality(pipeline)->totals.instructions);
	return counted;
}

static void assert_exact(const struct python_machine *machine, struct counted counted)
{
	for (int i = 0; i <= PYTHON_FUNCTIONS; i++)
		assert_int_equal(counted.functions[i].count, machine->instructions[i]);
	for (int i = 0; i < PYTHON_FUNCTIONS; i++)
		assert_int_equal(counted.functions[i].calls, machine->calls[i]);
	assert_int_equal(counted.extension.count, machine->extension_instructions);
	assert_int_equal(counted.evaluator.count, 0);
}

static void interpreter_is_charged_exactly_on_every_path_of_the_decoder(void **state)
{
	static const struct pipeline_options ways[] = {
		{ DECODER_FAST }, { DECODER_OPENCSD }, { .threads = 3 }, { .live = true }
	};

	for (uint64_t seed = 1; seed <= 6; seed++) {
		CLEANUP(machine) struct python_machine machine;
		CLEANUP(watcher_free) struct watcher *watcher = watcher_new();
		CLEANUP(calltree_clear) struct calltree tree;
		const struct watch *watch =
			watcher_add(watcher, &(struct watch_options){ .function = "robot.f4" });

		python_machine_init(&machine, true);
		write_random_programs(&machine, seed);
		python_machine_run(&machine, seed, seed % 2 ? 5 : 2000);
		for (size_t i = 0; i < ARRAY_SIZE(ways); i++)
			assert_exact(&machine, count(&machine, ways[i], NULL, 1));
		calltree_init(&tree, CALLTREE_FUNCTIONS);
		assert_exact(&machine, count(&machine, ways[0], &tree.analysis, 1));
		assert_exact(&machine, count(&machine, ways[0], &watcher->analysis, 1));
		assert_true(machine.calls[4] > 5);
		assert_int_equal(watch->calls, machine.calls[4]);
		assert_int_equal(watch->latency.count, machine.calls[4]);
	}
}

static void return_names_a_function_whose_call_came_before_the_trace(void **state)
{
	for (uint64_t seed = 1; seed <= 6; seed++) {
		CLEANUP(machine) struct python_machine machine;

		python_machine_init(&machine, true);
		write_random_programs(&machine, seed);
		machine.threads[0].skipped = 3000 + seed;
		machine.threads[1].skipped = 7000;
		python_machine_run(&machine, seed, 300);
		assert_exact(&machine, count(&machine, (struct pipeline_options){ 0 }, NULL, 1));
	}
}

static void gap_credits_nothing_to_the_function_before_it(void **state)
{
	CLEANUP(machine) struct python_machine machine;
	struct python_program *program = machine.threads;
	struct counted counted;

	python_machine_init(&machine, true);
	python_call(program, 0);
	python_work(program, 100);
	program->lost_from = program->count;
	python_return(program);
	python_call(program, 1);
	program->lost_until = program->count;
	python_work(program, 1000);
	python_machine_run(&machine, 1, 50);
	counted = count(&machine, (struct pipeline_options){ 0 }, NULL, 1);
	assert_int_equal(counted.functions[0].count, machine.instructions[0]);
	assert_int_equal(counted.functions[NO_FUNCTION].count,
			 machine.instructions[NO_FUNCTION] + machine.instructions[1]);
}

static void greenlet_that_is_resumed_is_charged_for_its_own_work(void **state)
{
	for (uint64_t seed = 1; seed <= 4; seed++) {
		CLEANUP(machine) struct python_machine machine;
		struct python_program *program = machine.threads;
		struct counted counted;

		python_machine_init(&machine, true);
		python_call(program, 0);
		python_work(program, 100);
		python_switch(program, 1);
		python_work(program, 1000);
		python_return(program);
		python_machine_run(&machine, seed, seed % 2 ? 3 : 2000);
		counted = count(&machine, (struct pipeline_options){ 0 }, NULL, 1);
		assert_int_equal(counted.functions[0].count, machine.instructions[0]);
		assert_int_equal(counted.functions[1].count, machine.instructions[1]);
	}
}

static void interpreter_keeps_its_functions_when_asked_or_without_trampolines(void **state)
{
	for (int trampolines = 0; trampolines <= 1; trampolines++) {
		const struct pipeline_options options = { .interpreter = trampolines };
		CLEANUP(machine) struct python_machine machine;
		struct counted counted;

		python_machine_init(&machine, trampolines);
		write_random_programs(&machine, 1);
		python_machine_run(&machine, 1, 300);
		counted = count(&machine, options, NULL, 1);
		assert_true(counted.evaluator.count > counted.instructions / 10 * 9);
		assert_int_equal(counted.functions[NO_FUNCTION].count, 0);
		assert_int_equal(counted.functions[2].count, trampolines * 5 * machine.calls[2]);
	}
}

/* A call of f1 takes 90 KB of trace, and that of f0 a ninth: each is longer than a plain sample. */
static void sampled_shares_follow_the_work_in_long_functions(void **state)
{
	CLEANUP(machine) struct python_machine machine;
	struct python_program *program = machine.threads;
	struct counted counted;

	python_machine_init(&machine, true);
	for (int i = 0; i < 2 * 40; i++) {
		python_call(program, i % 2);
		python_work(program, i % 2 ? 45000 : 5000);
		python_return(program);
	}
	machine.cpus = 1;
	python_machine_run(&machine, 1, 2000);
	counted = count(&machine, (struct pipeline_options){ 0 }, NULL, 0.4);
	assert_true(counted.instructions < (machine.instructions[0] + machine.instructions[1]) / 2);
	assert_in_range(100 * counted.functions[1].estimate / machine.instructions[1], 80, 120);
	assert_in_range(counted.functions[1].estimate / counted.functions[0].estimate, 7, 11);
}

static void write_nested_calls(struct python_machine *machine)
{
	struct python_program *program = machine->threads;

	python_machine_init(machine, true);
	python_call(program, 0);
	python_call(program, 1);
	python_call(program, 1);
	python_work(program, 10);
	python_return(program);
	python_return(program);
	python_enter_extension(program);
	python_call(program, 5);
	python_work(program, 20);
}

static void print_paths(FILE *out, const struct calltree *tree)
{
	for (size_t node = 1; node < tree->nr_nodes; node++) {
		uint64_t labels[32];

		if (!tree->nodes[node].instructions)
			continue;
		for (size_t i = calltree_path(tree, node, labels); i--;) {
			const struct function *function = tree->labels[labels[i]]->function;

			if (function)
				fprintf(out, "%s%s", function_short_name(function), i ? ";" : " ");
		}
		fprintf(out, "%d\n", (int)tree->nodes[node].instructions);
	}
}

static void call_paths_have_no_frames_of_the_interpreter(void **state)
{
	CLEANUP(machine) struct python_machine machine;

	write_nested_calls(&machine);
	python_return(machine.threads);
	python_leave_extension(machine.threads);
	python_return(machine.threads);
	python_machine_run(&machine, 1, 3);
	for (int interpreter = 0; interpreter <= 1; interpreter++) {
		CLEANUP(pipeline_free) struct pipeline *pipeline = pipeline_new();
		CLEANUP(calltree_clear) struct calltree tree;
		char paths[4096];
		FILE *out = fmemopen(paths, sizeof(paths), "w");

		calltree_init(&tree, CALLTREE_FUNCTIONS);
		pipeline_add(pipeline, &tree.analysis);
		python_machine_analyse(&machine, pipeline,
				       &(struct pipeline_options){ .interpreter = interpreter }, 1);
		print_paths(out, &tree);
		fclose(out);
		if (interpreter)
			assert_contains(paths,
					";f0;_PyEval_EvalFrameDefault;dot;PyObject_Call;f5 5\n");
		else
			assert_string_equal(strchr(paths, '\n') + 1,
					    "[interpreter];f0 25\n"
					    "[interpreter];f0;f1 21\n"
					    "[interpreter];f0;f1;f1 95\n"
					    "[interpreter];f0;dot 14\n"
					    "[interpreter];f0;dot;f5 175\n");
	}
}

static void callers_and_inclusive_counts_pass_over_the_interpreter(void **state)
{
	CLEANUP(pipeline_free) struct pipeline *pipeline = pipeline_new();
	CLEANUP(call_sums_clear) struct call_sums sums;
	CLEANUP(machine) struct python_machine machine;

	write_nested_calls(&machine);
	python_machine_run(&machine, 1, 3);
	call_sums_init(&sums, "f1");
	pipeline_add(pipeline, &sums.analysis);
	python_machine_analyse(&machine, pipeline, &(struct pipeline_options){ 0 }, 1);
	assert_int_equal(sums.nr_sites, 2);
	assert_string_equal(function_short_name(sums.sites[0].caller), "f0");
	assert_string_equal(function_short_name(sums.sites[1].caller), "f1");
	assert_int_equal(sums.sites[0].instructions, machine.instructions[1]);
}

static char *backtrace_of(const struct python_machine *machine)
{
	static const struct selection all;
	const struct backtrace_options options = { &all, PYTHON_PID };
	CLEANUP(backtrace_free) struct backtrace *backtrace = backtrace_new(&options);
	CLEANUP(pipeline_free) struct pipeline *pipeline = pipeline_new();
	CLEANUP(json_decref) json_t *json = NULL;
	char *text = NULL;
	size_t len;
	FILE *out = open_memstream(&text, &len);

	pipeline_add(pipeline, &backtrace->analysis);
	python_machine_analyse(machine, pipeline, &(struct pipeline_options){ 0 }, 1);
	json = backtrace_json(backtrace, &(struct trigger){ 0 }, pipeline_quality(pipeline));
	backtrace_print(out, json);
	fclose(out);
	return text;
}

static void backtrace_lists_python_functions_with_their_files(void **state)
{
	for (uint64_t seed = 1; seed <= 8; seed++) {
		CLEANUP(machine) struct python_machine machine;
		CLEANUP(free) char *text = NULL;

		write_nested_calls(&machine);
		python_machine_run(&machine, seed, 3);
		text = backtrace_of(&machine);
		assert_contains(text, "  #0   f5 (robot.py)\n"
				      "  #1   dot (fast.so 0xc)\n"
				      "  #2   f0 (robot.py)\n"
				      "  #3   [interpreter] (python3)\n");
	}
}

static void note_slow(void *context, const struct watch *watch, const struct watched_call *call)
{
	struct explain_request *request = context;

	request->from_ns = request->from_ns ?: call->start_ns;
	request->until_ns = call->end_ns;
}

/* f0 never returns.  It calls f1, which calls f2, and once also f3. */
static void write_slow_call(struct python_program *program, bool with_gap)
{
	python_call(program, 0);
	program->skipped = program->count;
	for (int i = 0; i < 30; i++) {
		python_call(program, 1);
		python_call(program, 2);
		python_work(program, 50);
		python_return(program);
		if (i == 25) {
			python_call(program, 3);
			python_work(program, 3000);
			program->lost_from = with_gap ? program->count - 2000 : 0;
			program->lost_until = program->lost_from + 10;
			python_return(program);
		}
		python_return(program);
		python_work(program, 10);
	}
}

static void explain_names_the_function_that_a_slow_call_went_into(void **state)
{
	for (int with_gap = 0; with_gap <= 1; with_gap++) {
		struct explain_request request = { PYTHON_PID, .subject = SUBJECT_CALL,
						   .function = "f1" };
		CLEANUP(explanation_clear) struct explanation explanation = { 0 };
		CLEANUP(watcher_free) struct watcher *watcher = watcher_new();
		CLEANUP(pipeline_free) struct pipeline *pipeline = pipeline_new();
		CLEANUP(explainer_free) struct explainer *explainer = NULL;
		CLEANUP(machine) struct python_machine machine;
		const struct cause *cause;
		struct analysis *analysis;

		python_machine_init(&machine, true);
		write_slow_call(machine.threads, with_gap);
		python_machine_run(&machine, 1, 100);
		watcher_add(watcher, &(struct watch_options){ .function = "f1",
							      .over_ns = 50 * NSEC_PER_USEC,
							      .on_slow = note_slow,
							      .context = &request });
		count(&machine, (struct pipeline_options){ 0 }, &watcher->analysis, 1);
		explainer = explainer_new(&request, machine.spaces);
		for (size_t i = 0; i < machine.nr_chunks; i++)
			explainer_scan(explainer, &(struct record){ .kind = RECORD_TRACE,
								    .chunk = machine.chunks[i] });
		assert_succeeds(explainer_plan(explainer, &analysis));
		pipeline_add(pipeline, analysis);
		python_machine_analyse(&machine, pipeline, &(struct pipeline_options){ 0 }, 1);
		assert_succeeds(explainer_conclude(explainer, &explanation));
		cause = explanation.causes;
		assert_true(cause->kind == CAUSE_RUNNING && cause->unusual);
		assert_true(cause->ns >
			    (request.until_ns - request.from_ns) / 20 * (with_gap ? 13 : 19));
		assert_int_equal(cause->path.count, 2);
		assert_string_equal(cause->path.frames[0].function, "f1");
		assert_string_equal(cause->path.frames[1].function, "f3");
	}
}

static void watch_follows_python_before_its_function_has_been_called(void **state)
{
	CLEANUP(watcher_free) struct watcher *watcher = watcher_new();
	CLEANUP(pipeline_free) struct pipeline *pipeline = pipeline_new();
	CLEANUP(machine) struct python_machine machine;
	struct watch *watch = watcher_add(watcher, &(struct watch_options){ .function = "later" });
	struct thread_info thread;

	write_nested_calls(&machine);
	python_machine_run(&machine, 1, 3);
	pipeline_add(pipeline, &watcher->analysis);
	assert_succeeds(pipeline_start(pipeline, &machine.config, machine.spaces,
				       &(struct pipeline_options){ 0 }));
	addr_spaces_thread(machine.spaces, PYTHON_PID, 0, &thread);
	assert_true(watcher_follows(watcher, &thread));
	watcher_look_up(watcher, true, false, true);
	assert_null(watch->why_unknown);
	pipeline_finish(pipeline);
	assert_contains(watch->why_unknown ?: "", "known once it has been called");
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_match_as_people_write_them),
		cmocka_unit_test(short_name_is_the_qualified_name_whatever_the_file),
		cmocka_unit_test(program_that_embeds_python_is_no_interpreter),
		cmocka_unit_test(interpreter_is_charged_exactly_on_every_path_of_the_decoder),
		cmocka_unit_test(return_names_a_function_whose_call_came_before_the_trace),
		cmocka_unit_test(gap_credits_nothing_to_the_function_before_it),
		cmocka_unit_test(greenlet_that_is_resumed_is_charged_for_its_own_work),
		cmocka_unit_test(interpreter_keeps_its_functions_when_asked_or_without_trampolines),
		cmocka_unit_test(sampled_shares_follow_the_work_in_long_functions),
		cmocka_unit_test(call_paths_have_no_frames_of_the_interpreter),
		cmocka_unit_test(callers_and_inclusive_counts_pass_over_the_interpreter),
		cmocka_unit_test(backtrace_lists_python_functions_with_their_files),
		cmocka_unit_test(explain_names_the_function_that_a_slow_call_went_into),
		cmocka_unit_test(watch_follows_python_before_its_function_has_been_called),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
