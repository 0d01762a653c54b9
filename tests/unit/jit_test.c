// SPDX-License-Identifier: MIT
/* This process acts as a runtime, and is read as a traced one would be.  None of its code is run. */
#include "support/unit.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/file.h"
#include "util/limits.h"
#include "symbols/symbols.h"
#include "process/jit/attach.h"
#include "storage/jit/pack.h"
#include "capture/jit/follower.h"
#include "support/jit-files.h"
#include "support/scratch.h"

#define RX (PROT_READ | PROT_EXEC)
#define RWX (RX | PROT_WRITE)
#define ARENA (16 * MIB)
#define CHANGED "may have changed"
#define GONE "was gone"
#define NO_ROOM "too much to keep"

struct code {
	uint32_t words[5];
};

/* MOV X1, #n, and then NOP until a RET. */
#define CODE(n) \
	((struct code){ { 0xd2800001 | (n) << 5, 0xd503201f, 0xd503201f, 0xd503201f, 0xd65f03c0 } })
static const struct code trampoline = { { 0xa9bf7bfd, 0x910003fd, 0xd63f0060, 0xa8c17bfd,
					  0xd65f03c0 } };

static struct addr_spaces *spaces;
static struct jit_follower *follower;
static struct image *anonymous;
static struct quality quality;
static char *arena, *map_path;
static int rights, dump;
static int32_t pid;
static pthread_t answering;
static bool is_over;
static struct mapping found; /* by the last at(), but not its image */

/* As the thread that applies the records does.  Each has been noted before its call returns. */
static void *answer(void *unused)
{
	while (!__atomic_load_n(&is_over, __ATOMIC_RELAXED)) {
		eventfd_t count;

		poll(&(struct pollfd){ jit_follower_fd(follower), POLLIN }, 1, -1);
		eventfd_read(jit_follower_fd(follower), &count);
		jit_follower_advance(follower, now_ns());
	}
	return NULL;
}

static void note(struct record record)
{
	const struct mapping mapping = { record.start, record.end, record.start, anonymous };

	record.time_ns = now_ns();
	record.pid = record.tid = record.pid ?: pid;
	assert_succeeds(addr_spaces_apply(spaces, &record, &mapping));
	jit_follower_note(follower, &record, anonymous);
	record_put(&record);
}

static void protect(int protection)
{
	assert_succeeds(mprotect(arena, ARENA, protection));
	if (protection & PROT_EXEC)
		note((struct record){ RECORD_MMAP, .start = (uintptr_t)arena,
				      .end = (uintptr_t)arena + ARENA,
				      .file = mapped_file_new("//anon") });
}

static void start(int protection)
{
	rights = protection;
	protect(rights);
}

static int setup(void **state)
{
	pid = getpid();
	map_path = xasprintf("/tmp/perf-%d.map", pid);
	unlink(map_path);
	spaces = addr_spaces_new();
	follower = jit_follower_new(spaces);
	anonymous = image_absent("[anon]", "it is code made at run time");
	arena = mmap(NULL, ARENA, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	dump = -1;
	rights = RWX;
	is_over = false;
	return pthread_create(&answering, NULL, answer, NULL);
}

static int teardown(void **state)
{
	__atomic_store_n(&is_over, true, __ATOMIC_RELAXED);
	eventfd_write(jit_follower_fd(follower), 1);
	pthread_join(answering, NULL);
	jit_follower_free(follower);
	addr_spaces_put(spaces);
	image_put(anonymous);
	quality_clear(&quality);
	munmap(arena, ARENA);
	cleanup_close(&dump);
	unlink(map_path);
	free(map_path);
	assert_int_equal(jit_memory_used(), 0);
	return 0;
}

static void put(size_t offset, struct code code)
{
	if (rights == RX)
		protect(PROT_READ | PROT_WRITE);
	memcpy(arena + offset, &code, sizeof(code));
	if (rights == RX)
		protect(RX);
}

static void add_to_map(const char *text)
{
	CLEANUP(close) int fd = open(map_path, O_WRONLY | O_APPEND | O_CREAT, 0600);

	assert_succeeds(file_write(fd, text, strlen(text)));
}

static void name(size_t offset, const char *text)
{
	CLEANUP(free)
	char *line = xasprintf("%" PRIxPTR " %zx %s\n", (uintptr_t)arena + offset,
			       sizeof(struct code), text);

	add_to_map(line);
}

static void add_to_dump(struct buffer *bytes)
{
	assert_succeeds(file_write(dump, bytes->bytes, bytes->len));
	buffer_clear(bytes);
}

static void open_dump(uint64_t flags)
{
	const char *path = scratch_write("jit-1.dump", "", 0);
	struct record mmap = { RECORD_MMAP, .start = 0x1000, .end = 0x2000,
			       .file = mapped_file_new(path) };
	struct buffer bytes = { 0 };
	struct stat st;

	dump = open(path, O_WRONLY | O_APPEND);
	assert_succeeds(fstat(dump, &st));
	mmap.file->device = st.st_dev;
	mmap.file->inode = st.st_ino;
	note(mmap);
	jitdump_add_header(&bytes, flags);
	add_to_dump(&bytes);
}

static void declare(uint64_t time_ns, size_t offset, const char *text, struct code code)
{
	struct buffer bytes = { 0 };

	jitdump_add_load(&bytes, time_ns, (uintptr_t)arena + offset, text, &code, sizeof(code));
	add_to_dump(&bytes);
}

/* Returns a time at which the code is there. */
static uint64_t compile(size_t offset, const char *text, struct code code)
{
	put(offset, code);
	if (dump >= 0)
		declare(now_ns(), offset, text, code);
	else
		name(offset, text);
	return now_ns();
}

static const char *in_brief(const char *why_absent)
{
	static const char *const reasons[] = { CHANGED, GONE, NO_ROOM };

	for (size_t i = 0; i < ARRAY_SIZE(reasons); i++) {
		if (strstr(why_absent, reasons[i]))
			return reasons[i];
	}
	return "absent";
}

/* "NAME N" for CODE(N), the reason if it is absent, or "ambiguous".  Valid until the next call. */
static const char *within(struct exec_context exec, size_t offset)
{
	static char text[256];
	uint64_t address = (uintptr_t)arena + offset;
	CLEANUP(image_put) struct image *image = NULL;
	uint32_t word = 0;

	exec.tid = exec.tid ?: pid;
	jit_follower_advance(follower, now_ns());
	if (addr_spaces_enter(spaces, &exec, address, &found) != LOOKUP_FOUND)
		return "ambiguous";
	image = found.image;
	assert_in_range(address, found.start, found.end - 1);
	address += found.offset - found.start;
	if (image_why_absent(image))
		return in_brief(image_why_absent(image));
	image_read(image, address, &word, sizeof(word));
	snprintf(text, sizeof(text), "%s %u", symbol_name(image, image_symbol_at(image, address)),
		 word >> 5 & 0xff);
	return text;
}

static const char *at(uint64_t time_ns, size_t offset)
{
	return within((struct exec_context){ .from_ns = time_ns, .until_ns = time_ns }, offset);
}

/* Has it read, and returns a time just after. */
static uint64_t enter(size_t offset)
{
	at(now_ns(), offset);
	return now_ns();
}

static void assert_warned(const char *part)
{
	jit_follower_take_warnings(follower, &quality);
	for (size_t i = 0; i < quality.nr_warnings; i++) {
		if (strstr(quality.warnings[i], part))
			return;
	}
	assert_string_equal(quality.nr_warnings ? quality.warnings[0] : "no warning", part);
}

static void jitdump_dates_each_use_of_an_address(void **state)
{
	uint64_t first, second;

	start(RWX);
	open_dump(0);
	first = compile(0, "first", CODE(1));
	second = compile(0, "second", CODE(2));
	note((struct record){ RECORD_EXIT });
	assert_string_equal(at(first, 0), "first 1");
	assert_string_equal(at(second, 0), "second 2");
	assert_string_equal(
		within((struct exec_context){ .from_ns = first, .until_ns = second }, 0),
		"ambiguous");
}

static void own_span_decides_only_for_the_thread_that_made_the_code(void **state)
{
	struct exec_context exec = { 0 };

	start(RWX);
	open_dump(0);
	assert_succeeds(addr_spaces_fork(spaces, now_ns(), pid, pid + 1, pid, pid));
	exec.from_ns = exec.own_from_ns = exec.own_until_ns = compile(0, "first", CODE(1));
	exec.until_ns = compile(0, "second", CODE(2));
	assert_string_equal(within(exec, 0), "first 1");
	exec.tid = pid + 1;
	assert_string_equal(within(exec, 0), "ambiguous");
}

static void moved_code_keeps_its_name(void **state)
{
	struct buffer bytes = { 0 };

	start(RWX);
	open_dump(0);
	compile(0, "moved", CODE(1));
	put(MIB, CODE(1));
	jitdump_add_move(&bytes, now_ns(), (uintptr_t)arena, (uintptr_t)arena + MIB,
			 sizeof(struct code));
	add_to_dump(&bytes);
	assert_string_equal(at(now_ns(), MIB), "moved 1");
}

static void code_that_differs_from_its_record_is_in_doubt_until_the_next_comes(void **state)
{
	uint64_t first, made_ns, second;

	start(RWX);
	open_dump(0);
	compile(0, "first", CODE(1));
	first = enter(0);
	put(0, CODE(2));
	made_ns = now_ns();
	second = now_ns();
	assert_string_equal(at(second, 0), CHANGED);
	declare(made_ns, 0, "second", CODE(2));
	enter(0);
	assert_string_equal(at(first, 0), "first 1");
	assert_string_equal(at(second, 0), "second 2");
}

static void times_of_another_clock_are_not_used(void **state)
{
	uint64_t first;

	start(RWX);
	open_dump(1);
	first = compile(0, "first", CODE(1));
	compile(0, "second", CODE(2));
	enter(0);
	assert_string_not_equal(at(first, 0), "second 2");
	assert_string_equal(at(now_ns(), 0), "second 2");
}

static void neighbours_share_a_mapping_and_a_long_piece_has_one_image(void **state)
{
	const struct image *image;
	uint64_t time_ns;

	start(RWX);
	open_dump(0);
	time_ns = now_ns();
	for (size_t i = 0; i < 100; i++) {
		put(32 * i, CODE(i));
		declare(time_ns, 32 * i, "short", CODE(i));
	}
	time_ns = compile(JIT_PAGE - 8, "long", CODE(7));
	assert_string_equal(at(time_ns, 32 * 50), "short 50");
	assert_int_equal(found.end - found.start, 32 * 99 + sizeof(struct code));
	assert_string_equal(at(time_ns, JIT_PAGE - 8), "long 7");
	image = found.image;
	at(time_ns, JIT_PAGE);
	assert_ptr_equal(found.image, image);
	assert_int_equal(found.end - found.start, sizeof(struct code));
}

static void writable_code_counts_only_between_readings_that_agree(void **state)
{
	uint64_t before, between, after;

	start(RWX);
	before = compile(0, "first", CODE(1));
	assert_string_equal(at(before, 0), CHANGED);
	between = now_ns();
	assert_string_equal(at(between, 0), "first 1");
	after = now_ns();
	compile(0, "second", CODE(2));
	assert_string_equal(at(after, 0), CHANGED);
	assert_string_equal(at(now_ns(), 0), "second 2");
	assert_string_equal(at(between, 0), "first 1");
}

/* A reading that has waited too long for the records does not date back, so this may take several. */
static void code_that_is_not_writable_counts_from_its_mprotect(void **state)
{
	size_t offset = 0;
	uint64_t old, new;

	start(RX);
	do {
		offset += 64 * KIB;
		assert_true(offset < ARENA);
		put(offset, CODE(1));
		old = now_ns();
		put(offset, CODE(2));
		new = now_ns();
		assert_string_equal(at(old, offset), CHANGED);
	} while (now_ns() - new > 50 * NSEC_PER_MSEC);
	assert_string_equal(at(new, offset), SYMBOL_UNKNOWN " 2");
	new = now_ns();
	note((struct record){ RECORD_EXIT });
	assert_string_equal(at(new, offset), SYMBOL_UNKNOWN " 2");
}

static void a_name_is_lost_with_the_code_that_it_named(void **state)
{
	struct code linked = CODE(1);

	start(RWX);
	linked.words[1] = 0x14000010;
	compile(0, "first", linked);
	enter(0);
	linked.words[1] = 0x14000020;
	put(0, linked);
	assert_string_equal(at(enter(0), 0), "first 1");
	put(0, CODE(2));
	assert_string_equal(at(enter(0), 0), SYMBOL_UNKNOWN " 2");
	name(0, "second");
	assert_string_equal(at(enter(0), 0), "second 2");
}

static void the_same_bytes_under_two_names_are_not_credited_to_the_first(void **state)
{
	uint64_t time_ns;

	start(RWX);
	compile(0, "first", CODE(1));
	time_ns = enter(0);
	name(0, "second");
	assert_string_equal(at(enter(0), 0), "second 1");
	assert_string_equal(at(time_ns, 0), CHANGED);
}

static void a_piece_may_replace_several(void **state)
{
	start(RWX);
	compile(0, "left", CODE(1));
	compile(20, "right", CODE(2));
	enter(0);
	compile(12, "middle", CODE(3));
	assert_string_equal(at(enter(12), 12), "middle 3");
	assert_string_equal(at(now_ns(), 24), "middle 0");
}

static void a_moved_pointer_is_no_change(void **state)
{
	struct code code = { { CODE(1).words[0], 0xd65f03c0, 0x12345678, 0xffff } };
	uint64_t time_ns;

	start(RWX);
	compile(0, "pool", code);
	time_ns = enter(0);
	code.words[2]++;
	put(0, code);
	assert_string_equal(at(time_ns, 0), "pool 1");
}

static void only_pages_that_are_entered_and_executable_are_read(void **state)
{
	uint8_t resident[ARENA / JIT_PAGE];

	start(RWX);
	madvise(arena, ARENA, MADV_NOHUGEPAGE);
	add_to_map("");
	name(MIB, "never");
	compile(0, "first", CODE(1));
	enter(0);
	assert_succeeds(mincore(arena, ARENA, resident));
	for (size_t i = 1; i < ARENA / getpagesize(); i++)
		assert_false(resident[i] & 1);
	protect(PROT_READ | PROT_WRITE);
	put(0, CODE(2));
	assert_string_equal(at(enter(0), 0), GONE);
}

static void trampolines_are_known_after_the_exit_and_in_a_child(void **state)
{
	const int32_t child = INT32_MAX;
	uint64_t time_ns;

	put(0, trampoline);
	put(MIB, trampoline);
	start(RX);
	name(0, "py::main:<frozen a b>");
	enter(0);
	assert_true(found.python);
	name(MIB, "py::last:a.py");
	time_ns = now_ns();
	note((struct record){ RECORD_FORK, child, .parent_pid = pid, .parent_tid = pid });
	note((struct record){ RECORD_EXIT });
	protect(PROT_NONE);
	assert_string_equal(at(time_ns, MIB), "py::last:a.py 223");
	time_ns = now_ns();
	assert_string_equal(within((struct exec_context){ .tid = child, time_ns, time_ns }, 0),
			    "py::main:<frozen a b> 223");
	assert_true(addr_spaces_runs_python(spaces, child, time_ns));
}

static void a_map_may_have_a_bom_crlf_prefixes_and_half_a_line(void **state)
{
	CLEANUP(free)
	char *text = xasprintf("\xef\xbb\xbf"
			       "0X%" PRIXPTR "\t0x14  two \x1bwords\r\n\r\n%" PRIxPTR " 14 ha",
			       (uintptr_t)arena, (uintptr_t)arena + 64);

	start(RWX);
	put(0, CODE(1));
	put(64, CODE(2));
	add_to_map(text);
	assert_string_equal(at(enter(0), 0), "two \\x1bwords 1");
	assert_string_equal(at(now_ns(), 64), SYMBOL_UNKNOWN " 2");
	add_to_map("lf\n");
	assert_string_equal(at(now_ns(), 64), "half 2");
	jit_follower_take_warnings(follower, &quality);
	assert_int_equal(quality.nr_warnings, 0);
}

static void a_map_that_is_written_anew_is_read_anew(void **state)
{
	start(RWX);
	compile(0, "aaaa", CODE(1));
	enter(0);
	assert_succeeds(truncate(map_path, 0));
	compile(0, "bbbb", CODE(2));
	assert_string_equal(at(enter(0), 0), "bbbb 2");
}

static void a_map_from_before_the_process_is_passed_over(void **state)
{
	name(0, "stale");
	assert_succeeds(utimensat(AT_FDCWD, map_path, (struct timespec[2]){ { 1 }, { 1 } }, 0));
	put(0, CODE(1));
	start(RWX);
	assert_string_equal(at(enter(0), 0), SYMBOL_UNKNOWN " 1");
	compile(64, "fresh", CODE(2));
	assert_string_equal(at(enter(64), 64), "fresh 2");
}

static void assert_map_is_refused(const char *why)
{
	put(0, CODE(1));
	start(RWX);
	assert_string_equal(at(enter(0), 0), SYMBOL_UNKNOWN " 1");
	assert_warned(why);
}

static void a_fifo_is_refused(void **state)
{
	assert_succeeds(mkfifo(map_path, 0600));
	assert_map_is_refused("is refused: it is a FIFO");
}

static void a_symbolic_link_is_refused(void **state)
{
	assert_succeeds(symlink(scratch_write("real", "", 0), map_path));
	assert_map_is_refused("it is a symbolic link");
}

static void a_hard_link_is_refused(void **state)
{
	CLEANUP(free) char *other = xasprintf("%s.other", map_path);

	name(0, "linked");
	assert_succeeds(link(map_path, other));
	assert_map_is_refused("it is a hard link");
	unlink(other);
}

static void a_huge_map_is_refused(void **state)
{
	name(0, "huge");
	assert_succeeds(truncate(map_path, LIMIT_PERF_MAP + 1));
	assert_map_is_refused("larger than the limit of 256 MiB");
}

static void a_map_that_is_not_text_is_refused(void **state)
{
	name(0, "binary");
	assert_succeeds(truncate(map_path, MIB));
	assert_map_is_refused("its line 2 is not text");
}

static void a_bad_line_is_passed_over_and_many_end_the_map(void **state)
{
	start(RWX);
	compile(0, "first", CODE(1));
	add_to_map("the rest of a name\n");
	assert_string_equal(at(enter(0), 0), "first 1");
	assert_warned("line 2 of /tmp/perf-");
	add_to_map("x\ny\nz\n");
	assert_string_equal(at(now_ns(), 0), SYMBOL_UNKNOWN " 1");
	assert_warned("its line 4 is damaged");
}

static void a_damaged_jitdump_holds_only_up_to_its_last_sound_record(void **state)
{
	struct buffer bytes = { 0 };
	uint64_t first;

	start(RWX);
	open_dump(0);
	first = compile(0, "first", CODE(1));
	compile(64, "second", CODE(2));
	jitdump_begin(&bytes, 0, 0, now_ns(), 0);
	add_to_dump(&bytes);
	assert_string_equal(at(first, 0), "first 1");
	assert_string_equal(at(enter(0), 0), SYMBOL_UNKNOWN " 1");
	assert_warned("too short for its kind");
}

static void a_jitdump_that_is_cut_short_does_not_vouch_for_the_end(void **state)
{
	struct buffer bytes = { 0 };
	uint64_t checked, later;

	start(RWX);
	open_dump(0);
	checked = compile(0, "first", CODE(1));
	enter(0);
	later = now_ns();
	jitdump_begin(&bytes, 0, 100, now_ns(), 0);
	add_to_dump(&bytes);
	note((struct record){ RECORD_EXIT });
	assert_string_equal(at(later, 0), GONE);
	assert_string_equal(at(checked, 0), "first 1");
	assert_warned("it is cut short");
}

static void code_that_does_not_fit_the_trace_is_withheld(void **state)
{
	struct exec_context exec = { .tid = pid };

	start(RWX);
	open_dump(0);
	compile(0, "wrong", CODE(1));
	exec.from_ns = exec.until_ns = compile(20, "right", CODE(2));
	at(exec.from_ns, 0);
	addr_spaces_distrust(spaces, &exec, (uintptr_t)arena + 4);
	assert_string_equal(at(exec.from_ns, 0), "absent");
	assert_string_equal(at(exec.from_ns, 20), "right 2");
}

static void packed_code_gives_the_same_answers(void **state)
{
	CLEANUP(jit_code_put) struct jit_code *copy = xcalloc(1, sizeof(*copy));
	struct process *process;
	struct jit_code *live;
	uint64_t first, second, memory = 0;
	struct jit_pack pack;

	start(RWX);
	open_dump(0);
	first = compile(JIT_PAGE - 8, "first", CODE(1));
	second = compile(JIT_PAGE - 8, "second", CODE(2));
	compile(MIB, "never", CODE(3));
	enter(JIT_PAGE - 8);
	process = addr_spaces_process(spaces, pid);
	live = process->jit[0];
	jit_pack(live, 0, false, &pack);
	assert_true(pack.readers.restricted && !pack.has_public);
	assert_null(memmem(pack.bytes.bytes, pack.bytes.len, "never", 5));
	jit_code_init(copy, NULL, 0);
	assert_int_equal(
		jit_unpack(pack.bytes.bytes, pack.bytes.len - 2, pack.readers, &memory, copy),
		-EBADMSG);
	assert_succeeds(jit_unpack(pack.bytes.bytes, pack.bytes.len, pack.readers, &memory, copy));
	buffer_clear(&pack.bytes);
	process->jit[0] = copy;
	assert_string_equal(at(first, JIT_PAGE - 8), "first 1");
	assert_string_equal(at(second, JIT_PAGE - 8), "second 2");
	assert_string_equal(at(second, MIB), "absent");
	process->jit[0] = live;
}

static void pieces_that_never_run_take_under_fifty_bytes_each(void **state)
{
	const size_t count = 200000;
	struct buffer bytes = { 0 };
	uint64_t time_ns;

	start(RWX);
	open_dump(0);
	time_ns = now_ns();
	for (size_t i = 0; i < count; i++)
		jitdump_add_load(&bytes, time_ns, (uintptr_t)arena + 32 * i, "piece", &CODE(9),
				 sizeof(struct code));
	add_to_dump(&bytes);
	time_ns = compile(32 * count, "last", CODE(1));
	assert_string_equal(at(time_ns, 32 * count), "last 1");
	assert_in_range(jit_memory_used(), count, 50 * count);
}

static void a_program_that_fills_memory_leaves_room_for_a_small_one(void **state)
{
	const size_t room = 2 * MIB, taken = jit_memory_limit() - room;
	struct jit_account *others = jit_account_open(), *small = jit_account_open();
	size_t offset = 0;

	jit_account_charge(others, taken);
	start(RX);
	open_dump(0);
	while (offset < ARENA - JIT_PAGE &&
	       !strcmp(at(compile(offset, "f", CODE(1)), offset), "f 1"))
		offset += JIT_PAGE;
	assert_string_equal(at(now_ns(), offset), NO_ROOM);
	assert_in_range(jit_memory_used() - taken, room / 8 * 6, room / 16 * 15);
	enter(0);
	assert_warned("past the limit on memory");

	jit_account_charge(small, room / 16);
	assert_false(jit_account_is_full(small));
	jit_account_refund(small, room / 16);
	jit_account_close(small);
	jit_account_close(others);
	jit_account_refund(others, taken);
}

static void check_late_record(int protection)
{
	uint64_t first_ns, second_ns;

	start(protection);
	open_dump(0);
	put(0, CODE(1));
	first_ns = now_ns();
	put(0, CODE(2));
	second_ns = now_ns();
	enter(0);
	declare(first_ns, 0, "replaced", CODE(1));
	enter(0);
	assert_string_not_equal(at(second_ns, 0), "replaced 1");
	assert_string_not_equal(at(enter(0), 0), "replaced 1");
}

static void a_late_record_of_replaced_code_is_not_believed_in_writable_memory(void **state)
{
	check_late_record(RWX);
}

static void a_late_record_of_replaced_code_is_not_believed_in_fixed_memory(void **state)
{
	check_late_record(RX);
}

static void a_loss_of_sideband_does_not_make_a_jitdump_cut_short(void **state)
{
	struct buffer bytes = { 0 };
	uint64_t time_ns;

	start(RWX);
	open_dump(0);
	time_ns = compile(0, "first", CODE(1));
	jitdump_begin(&bytes, 0, 100, now_ns(), 0);
	add_to_dump(&bytes);
	jit_follower_note(follower, &(struct record){ RECORD_LOST, .time_ns = now_ns() }, NULL);
	assert_string_equal(at(time_ns, 0), "first 1");
	jit_follower_take_warnings(follower, &quality);
	assert_int_equal(quality.nr_warnings, 0);
}

static void moves_of_a_long_piece_are_not_all_loaded(void **state)
{
	CLEANUP(free) void *code = xcalloc(ARENA, 1);
	struct buffer bytes = { 0 };
	uint64_t time_ns;

	start(RWX);
	open_dump(0);
	time_ns = now_ns();
	jitdump_add_load(&bytes, time_ns, (uintptr_t)arena, "long", code, ARENA);
	for (int i = 0; i < 20; i++)
		jitdump_add_move(&bytes, time_ns, (uintptr_t)arena, (uintptr_t)arena, ARENA);
	add_to_dump(&bytes);
	assert_string_equal(at(enter(0), 0), "[unknown] 0");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(jitdump_dates_each_use_of_an_address),
		TEST(own_span_decides_only_for_the_thread_that_made_the_code),
		TEST(moved_code_keeps_its_name),
		TEST(code_that_differs_from_its_record_is_in_doubt_until_the_next_comes),
		TEST(a_late_record_of_replaced_code_is_not_believed_in_writable_memory),
		TEST(a_late_record_of_replaced_code_is_not_believed_in_fixed_memory),
		TEST(a_loss_of_sideband_does_not_make_a_jitdump_cut_short),
		TEST(moves_of_a_long_piece_are_not_all_loaded),
		TEST(times_of_another_clock_are_not_used),
		TEST(neighbours_share_a_mapping_and_a_long_piece_has_one_image),
		TEST(writable_code_counts_only_between_readings_that_agree),
		TEST(code_that_is_not_writable_counts_from_its_mprotect),
		TEST(a_name_is_lost_with_the_code_that_it_named),
		TEST(the_same_bytes_under_two_names_are_not_credited_to_the_first),
		TEST(a_piece_may_replace_several),
		TEST(a_moved_pointer_is_no_change),
		TEST(only_pages_that_are_entered_and_executable_are_read),
		TEST(trampolines_are_known_after_the_exit_and_in_a_child),
		TEST(a_map_may_have_a_bom_crlf_prefixes_and_half_a_line),
		TEST(a_map_that_is_written_anew_is_read_anew),
		TEST(a_map_from_before_the_process_is_passed_over),
		TEST(a_fifo_is_refused),
		TEST(a_symbolic_link_is_refused),
		TEST(a_hard_link_is_refused),
		TEST(a_huge_map_is_refused),
		TEST(a_map_that_is_not_text_is_refused),
		TEST(a_bad_line_is_passed_over_and_many_end_the_map),
		TEST(a_damaged_jitdump_holds_only_up_to_its_last_sound_record),
		TEST(a_jitdump_that_is_cut_short_does_not_vouch_for_the_end),
		TEST(code_that_does_not_fit_the_trace_is_withheld),
		TEST(packed_code_gives_the_same_answers),
		TEST(pieces_that_never_run_take_under_fifty_bytes_each),
		TEST(a_program_that_fills_memory_leaves_room_for_a_small_one),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
