// SPDX-License-Identifier: MIT
/* Shared and indexed mappings, against a model in which each process has a plain list. */
#include "support/unit.h"

#include <unistd.h>

#include "util/limits.h"
#include "process/process.h"
#include "support/sample.h"
#include "support/scratch.h"

#define PAGE 0x1000
#define IMAGES 3

static struct addr_spaces *spaces;
static struct image *files[IMAGES], *anonymous;

static int fresh(void **state)
{
	static const char bytes[64] = "code";

	for (int i = 0; i < IMAGES; i++)
		files[i] = image_from_memory(bytes, sizeof(bytes) - i, (char[]){ 'a' + i, 0 });
	anonymous = image_absent("[anon]", "it is code made at run time");
	spaces = addr_spaces_new();
	return 0;
}

/* Also shows that no reference to an image is left. */
static int clear(void **state)
{
	addr_spaces_put(spaces);
	for (int i = 0; i < IMAGES; i++) {
		assert_true(image_retired(files[i]));
		image_put(files[i]);
	}
	image_put(anonymous);
	return 0;
}

static void map(uint64_t time_ns, int32_t pid, uint64_t page, uint64_t pages, struct image *image)
{
	const struct mapping mapping = { page * PAGE, (page + pages) * PAGE,
					 image == anonymous ? page * PAGE : 0, image };

	assert_succeeds(addr_spaces_map(spaces, time_ns, pid, &mapping));
}

static struct mapping found;

static const char *in(struct addr_spaces *where, int32_t tid, uint64_t from_ns, uint64_t until_ns,
		      uint64_t page)
{
	const struct exec_context exec = { .tid = tid, .from_ns = from_ns, .until_ns = until_ns };
	enum lookup result = addr_spaces_find(where, &exec, page * PAGE, &found);

	if (result != LOOKUP_FOUND)
		return result == LOOKUP_AMBIGUOUS ? "ambiguous" : "unmapped";
	image_put(found.image);
	return image_name(found.image);
}

static const char *at(int32_t tid, uint64_t time_ns, uint64_t page)
{
	return in(spaces, tid, time_ns, time_ns, page);
}

/* What a snapshot of the address spaces gives back. */
static struct input *stored(const char *name)
{
	uint64_t instructions;
	CLEANUP(history_slice_free)
	struct history_slice *sample = sample_slice(1, 1000, &instructions);
	CLEANUP(snapshot_writer_free) struct snapshot_writer *writer = NULL;
	CLEANUP(atomic_dir_free) struct atomic_dir *dir = NULL;
	struct input *input;

	assert_succeeds(atomic_dir_create(scratch_path(name), &dir));
	assert_succeeds(snapshot_begin(&dir->out, &sample->config, spaces, false, &writer));
	assert_succeeds(snapshot_finish(writer, &(struct trigger){ 0 }, &(struct quality){ 0 }));
	assert_succeeds(atomic_dir_commit(dir));
	assert_succeeds(input_open(scratch_path(name), NULL, &input));
	return input;
}

#define MODEL_PAGES 24
#define MODEL_PIDS 40
#define MODEL_STEPS 300

/* For each time and process: the image at each page plus one, or 0, and where it starts. */
static struct model_process {
	bool alive;
	uint8_t image[MODEL_PAGES], first[MODEL_PAGES];
} model[MODEL_STEPS + 1][MODEL_PIDS];

/* Step n happens at time 2n.  Later processes are preferred, so that the chains grow long. */
static void take_step(unsigned int *seed, int step, int *nr_pids)
{
	struct model_process *now = model[step];
	int pid = rand_r(seed) % 2 ? *nr_pids - 1 : 1 + rand_r(seed) % (*nr_pids - 1);
	int choice = rand_r(seed) % 40, first = rand_r(seed) % (MODEL_PAGES - 4);

	memcpy(now, model[step - 1], sizeof(model[step]));
	if (!now[pid].alive)
		pid = 1;
	if (choice < 5 && *nr_pids < MODEL_PIDS) {
		assert_succeeds(addr_spaces_fork(spaces, 2 * step, *nr_pids, *nr_pids, pid, pid));
		now[(*nr_pids)++] = now[pid];
	} else if (choice == 5 && step % 2) {
		assert_succeeds(addr_spaces_comm(spaces, 2 * step, pid, pid, "next", true));
		now[pid] = (struct model_process){ true };
	} else if (choice < 9 && pid != 1 && pid != *nr_pids - 1) {
		addr_spaces_exit(spaces, 2 * step, pid);
		now[pid] = (struct model_process){ 0 };
	} else {
		int image = rand_r(seed) % IMAGES, pages = 1 + rand_r(seed) % 4;

		map(2 * step, pid, first, pages, files[image]);
		memset(now[pid].image + first, image + 1, pages);
		memset(now[pid].first + first, first, pages);
	}
}

/* An answer must be right for every page that it claims, at every time in the span. */
static void check_answer(struct addr_spaces *where, int pid, int from, int until, int page)
{
	const char *name = in(where, pid, 2 * from + 1, 2 * until + 1, page);

	if (from == until)
		assert_int_equal(strlen(name) == 1, model[from][pid].image[page] != 0);
	if (strlen(name) != 1)
		return;
	for (int step = from; step <= until; step++) {
		const struct model_process *truth = &model[step][pid];

		for (uint64_t p = found.start / PAGE; p < found.end / PAGE; p++) {
			if (!truth->image[p])
				continue;
			assert_int_equal(*name - 'a' + 1, truth->image[p]);
			assert_int_equal(found.start - found.offset, truth->first[p] * PAGE);
		}
	}
}

static void check_model(struct addr_spaces *where, unsigned int *seed, int oldest)
{
	for (int i = 0; i < 3000; i++) {
		int from = oldest + rand_r(seed) % (MODEL_STEPS - oldest + 1);
		int length = i % 2 ? rand_r(seed) % 8 : 0;

		check_answer(where, 1 + rand_r(seed) % (MODEL_PIDS - 1), from,
			     MIN(from + length, MODEL_STEPS), rand_r(seed) % MODEL_PAGES);
	}
}

static void lookups_agree_with_a_model_in_memory_in_a_copy_and_in_a_snapshot(void **state)
{
	for (unsigned int round = 0; round < 20; round++) {
		CLEANUP(free) char *name = xasprintf("model-%u", round);
		int nr_pids = 2, oldest = 0;
		unsigned int seed = round;
		struct addr_spaces *copy;
		struct input *input;

		addr_spaces_put(spaces);
		spaces = addr_spaces_new();
		addr_spaces_comm(spaces, 0, 1, 1, "first", false);
		model[0][1].alive = true;
		for (int step = 1; step <= MODEL_STEPS; step++) {
			take_step(&seed, step, &nr_pids);
			if (round % 2 && step % 20 == 0 && step > 60) {
				oldest = step - 60;
				addr_spaces_forget(spaces, 2 * oldest + 1);
			}
		}
		check_model(spaces, &seed, oldest);
		copy = addr_spaces_copy(spaces);
		check_model(copy, &seed, oldest);
		addr_spaces_put(copy);
		input = stored(name);
		check_model(input->spaces, &seed, oldest);
		input_close(input);
	}
}

static void forks_share_their_mappings_though_both_sides_map_more(void **state)
{
	CLEANUP(input_close) struct input *input = NULL;

	for (int i = 0; i < 400; i++)
		map(0, 1, 10 + i, 1, files[0]);
	for (int pid = 2; pid < 6002; pid++) {
		map(10 * pid, 1, 1, 1, files[pid % 2]);
		assert_succeeds(addr_spaces_fork(spaces, 10 * pid + 1, pid, pid, 1, 1));
		map(10 * pid + 2, pid, 2, 1, files[2]);
		addr_spaces_exit(spaces, 10 * pid + 5, pid);
	}
	assert_int_equal(spaces->nr_regions, 400 + 2 * 6000);
	input = stored("forks");
	assert_int_equal(input->spaces->nr_regions, 2 * 400 + 3 * 6000);
	assert_string_equal(in(input->spaces, 2001, 0, TIME_NEVER, 1), "b");
	assert_string_equal(in(input->spaces, 6000, 0, TIME_NEVER, 1), "a");
	assert_string_equal(in(input->spaces, 6000, 0, TIME_NEVER, 409), "a");
	assert_int_equal(access(scratch_path("forks/processes.jsonl"), R_OK), 0);
	addr_spaces_forget(spaces, 70000);
	assert_int_equal(spaces->nr_regions, 401);
}

static void a_process_that_forks_and_exits_for_ever_takes_bounded_memory(void **state)
{
	map(0, 1, 10, 1, files[0]);
	for (int pid = 1; pid < 5000; pid++) {
		map(10 * pid, pid, 1, 1, files[pid % 2]);
		assert_succeeds(addr_spaces_fork(spaces, 10 * pid + 1, pid + 1, pid + 1, pid, pid));
		addr_spaces_exit(spaces, 10 * pid + 2, pid);
		addr_spaces_forget(spaces, 10 * pid + 3);
		assert_in_range(spaces->nr_regions, 2, 2 * MAP_TABLE_DEPTH);
	}
	assert_string_equal(at(5000, 50000, 10), "a");
	assert_string_equal(at(5000, 50000, 1), "b");
}

static void a_jit_compilers_mappings_take_bounded_memory_and_hide_no_file(void **state)
{
	const uint64_t library = 500001, late = 2000001;
	unsigned int seed = 1;
	uint64_t page = 0;

	map(0, 1, 1, 1, files[0]);
	map(0, 1, library, 1, files[1]);
	map(0, 1, 3, 2, files[2]);
	map(5, 1, 4, 1, anonymous);
	for (uint64_t i = 0; i < 300000; i++) {
		/* Each mapping of a file that is no program has an image of its own. */
		CLEANUP(image_put) struct image *shared = image_absent("/memfd:jit", "a test");

		page = 10 + 2 * (rand_r(&seed) % 4000000);
		map(10 + i, 1, page, 1, i % 2 ? anonymous : shared);
		if (i == 200000)
			map(10 + i, 1, late, 1, files[0]);
		assert_in_range(spaces->nr_regions, 1, 3000);
	}
	assert_string_equal(in(spaces, 1, 0, TIME_NEVER, 1), "a");
	assert_string_equal(in(spaces, 1, 0, TIME_NEVER, library), "b");
	assert_string_equal(in(spaces, 1, 200011, TIME_NEVER, late), "a");
	assert_string_equal(at(1, 4, 4), "c");
	assert_string_equal(at(1, 6, 4), "[anon]");
	assert_string_not_equal(at(1, 400000, page), "unmapped");
	assert_non_null(image_why_absent(found.image));
}

static void every_file_is_found_among_very_many(void **state)
{
	for (uint64_t i = 0; i < 60000; i++)
		map(i, 1, 10 + i * 7919 % 60000, 1, files[i % IMAGES]);
	for (uint64_t i = 0; i < 60000; i++)
		map(60000 + 2 * i, 1, 1, 1, files[i % IMAGES]);
	for (uint64_t i = 0; i < 60000; i++) {
		assert_int_equal(*at(1, 60000, 10 + i * 7919 % 60000), 'a' + i % IMAGES);
		assert_int_equal(*at(1, 60001 + 2 * i, 1), 'a' + i % IMAGES);
	}
}

static void a_process_past_the_limit_keeps_the_code_that_it_has(void **state)
{
	uint64_t end_ns = LIMIT_PROCESS_MAPPINGS;

	map(0, 1, 1, 1, files[2]);
	for (uint64_t i = 1; i < end_ns; i++)
		map(i, 1, 2, 1, files[i % 2]);
	map(end_ns, 1, 3, 1, files[0]);
	assert_int_equal(spaces->nr_regions, LIMIT_PROCESS_MAPPINGS / 2 + 1);
	assert_string_equal(in(spaces, 1, 0, TIME_NEVER, 1), "c");
	assert_string_equal(at(1, end_ns, 2), "[many]");
	assert_string_equal(at(1, end_ns, 3), "unmapped");
	addr_spaces_forget(spaces, end_ns);
	map(end_ns + 1, 1, 2, 1, files[0]);
	assert_string_equal(at(1, end_ns + 2, 2), "a");
}

static void a_pinned_threads_code_is_kept_until_it_is_unpinned(void **state)
{
	map(0, 1, 1, 1, files[0]);
	addr_spaces_fork(spaces, 10, 2, 2, 1, 1);
	map(11, 2, 2, 1, files[1]);
	addr_spaces_pin(spaces, 2, 12, 14);
	map(20, 2, 3, 1, files[2]);
	addr_spaces_invalidate(spaces, 30, 31);
	addr_spaces_forget(spaces, 100);
	assert_string_equal(at(2, 13, 1), "a");
	assert_string_equal(at(2, 13, 2), "b");
	assert_int_equal(spaces->nr_regions, 2);
	addr_spaces_pin(spaces, 2, 0, 0);
	addr_spaces_forget(spaces, 100);
	assert_int_equal(spaces->nr_threads + spaces->nr_regions, 0);
}

static void note_live(void *seen, int32_t pid, const struct mapping *mapping)
{
	((int32_t *)seen)[*image_name(mapping->image) - 'a'] = pid;
}

static void live_mappings_include_those_inherited_from_a_dead_parent(void **state)
{
	map(0, 1, 1, 1, files[0]);
	addr_spaces_fork(spaces, 10, 2, 2, 1, 1);
	map(11, 1, 2, 1, files[1]);
	map(12, 2, 2, 1, files[2]);
	addr_spaces_exit(spaces, 13, 1);
	for (int each_process = 0; each_process < 2; each_process++) {
		int32_t seen[IMAGES] = { 0 };

		addr_spaces_each_live(spaces, each_process, note_live, seen);
		assert_memory_equal(seen, ((int32_t[]){ 2, 0, 2 }), sizeof(seen));
	}
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, fresh, clear)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(lookups_agree_with_a_model_in_memory_in_a_copy_and_in_a_snapshot),
		TEST(forks_share_their_mappings_though_both_sides_map_more),
		TEST(a_process_that_forks_and_exits_for_ever_takes_bounded_memory),
		TEST(a_jit_compilers_mappings_take_bounded_memory_and_hide_no_file),
		TEST(every_file_is_found_among_very_many),
		TEST(a_process_past_the_limit_keeps_the_code_that_it_has),
		TEST(a_pinned_threads_code_is_kept_until_it_is_unpinned),
		TEST(live_mappings_include_those_inherited_from_a_dead_parent),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
