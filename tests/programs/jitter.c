// SPDX-License-Identifier: MIT
/*
 * A JIT compiler for A64: jitter TELLS MEMORY ACTION [COUNT]
 *
 * TELLS:  none, map, dump, or buffered for a jitdump that reaches its file only at the exit.
 * MEMORY: rwx, or rx for pages that are writable only while code is put there.
 */
#include <elf.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PAGE 4096
#define ARENA (64L << 20)
#define RX (PROT_READ | PROT_EXEC)

#define MOV_X1(n) (0xd2800001 | (n) << 5)
#define SUBS_X1_1 0xf1000421
#define BNE_BACK 0x54ffffe1
#define B_NEXT_BUT_ONE 0x14000002
#define RET 0xd65f03c0

struct function {
	uint32_t words[4];
};

static FILE *map, *dump;
static int is_rwx, is_buffered;
static char *arena;

static uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

static void open_files(const char *tells)
{
	uint32_t header[10] = { 0x4A695444, 1, sizeof(header), EM_AARCH64, 0, getpid() };
	char path[64];

	is_buffered = !strcmp(tells, "buffered");
	if (!strcmp(tells, "map")) {
		snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
		map = fopen(path, "w");
	} else if (is_buffered || !strcmp(tells, "dump")) {
		snprintf(path, sizeof(path), "/tmp/jit-%d.dump", getpid());
		dump = fopen(path, "w+");
		if (!dump || mmap(NULL, PAGE, RX, MAP_PRIVATE, fileno(dump), 0) == MAP_FAILED)
			exit(1);
		fwrite(header, sizeof(header), 1, dump);
	}
}

static void tell(const char *at, const char *name, const struct function *code)
{
	struct {
		uint32_t id, size;
		uint64_t time;
		uint32_t pid, tid;
		uint64_t vma, address, code_size, index;
	} load = { 0,
		   sizeof(load) + strlen(name) + 1 + sizeof(*code),
		   dump ? now() : 0,
		   0,
		   0,
		   (uintptr_t)at,
		   (uintptr_t)at,
		   sizeof(*code),
		   0 };

	if (map)
		fprintf(map, "%lx %zx %s\n", (unsigned long)at, sizeof(*code), name);
	if (dump) {
		fwrite(&load, sizeof(load), 1, dump);
		fwrite(name, strlen(name) + 1, 1, dump);
		fwrite(code, sizeof(*code), 1, dump);
	}
}

static void protect(char *at, size_t len, int protection)
{
	size_t before = (uintptr_t)at % PAGE;

	if (!is_rwx && mprotect(at - before, len + before, protection))
		exit(1);
}

static void publish(char *at, size_t len)
{
	__builtin___clear_cache(at, at + len);
	protect(at, len, RX);
}

static void flush(void)
{
	if (!is_buffered)
		fflush(NULL);
}

/* It runs 2 * @laps + 2 instructions. */
static struct function loop(unsigned int laps)
{
	return (struct function){ { MOV_X1(laps), SUBS_X1_1, BNE_BACK, RET } };
}

static void put(char *at, struct function code)
{
	protect(at, sizeof(code), PROT_READ | PROT_WRITE);
	memcpy(at, &code, sizeof(code));
	publish(at, sizeof(code));
}

static void compile(char *at, const char *name, struct function code)
{
	put(at, code);
	tell(at, name, &code);
	flush();
}

static __attribute__((noipa)) void call(char *at, long times)
{
	while (times--)
		((void (*)(void))at)();
}

/* "first" runs COUNT times, "second" twice as often, and so on. */
static void reuse(long count, long pause_us)
{
	static const char *const names[] = { "first", "second", "third" };

	/* The last two differ only in name. */
	for (int i = 0; i < 3; i++) {
		compile(arena, names[i], loop(i ? 3 : 2));
		if (pause_us) {
			call(arena, 1);
			usleep(pause_us);
		}
		call(arena, (i + 1) * count - !!pause_us);
		if (pause_us)
			usleep(pause_us);
	}
}

/* Until it is killed.  "hot" crosses from one page into the next. */
static void steady(void)
{
	compile(arena, "cool", loop(2));
	compile(arena + PAGE - 8, "hot", loop(200));
	for (;;) {
		call(arena, 10);
		call(arena + PAGE - 8, 100);
		usleep(5000);
	}
}

/* Every @stride-th of them runs once, and then the last 1000 times more. */
static void many(long count, long stride)
{
	const struct function code = loop(1);
	char name[32];

	protect(arena, count * sizeof(code), PROT_READ | PROT_WRITE);
	for (long i = 0; i < count; i++)
		memcpy(arena + i * sizeof(code), &code, sizeof(code));
	publish(arena, count * sizeof(code));
	for (long i = 0; i < count; i++) {
		snprintf(name, sizeof(name), "piece%ld", i);
		tell(arena + i * sizeof(code), i == count - 1 ? "last" : name, &code);
	}
	flush();
	for (long i = 0; i < count; i += stride)
		call(arena + i * sizeof(code), 1);
	call(arena + (count - 1) * sizeof(code), 1000);
}

/* What it tells has a branch that is always taken where the real code falls through. */
static void lie(long count)
{
	struct function told = loop(1);

	told.words[2] = B_NEXT_BUT_ONE;
	put(arena, loop(1));
	tell(arena, "lie", &told);
	compile(arena + 64, "truth", loop(1));
	call(arena + 64, count);
	call(arena, count);
}

static void inherit(long count)
{
	compile(arena, "inherited", loop(2));
	if (fork()) {
		wait(NULL);
		return;
	}
	call(arena, count);
	_exit(0);
}

int main(int argc, char **argv)
{
	long count = argc > 4 ? atol(argv[4]) : 0;

	if (argc < 4)
		return 2;
	is_rwx = !strcmp(argv[2], "rwx");
	open_files(argv[1]);
	arena = mmap(NULL, ARENA, PROT_READ | PROT_WRITE | (is_rwx ? PROT_EXEC : 0),
		     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	/* An executable page that never runs.  The program itself does not hold this word. */
	snprintf(arena + ARENA - PAGE, PAGE, "%s%d", "SECRET", 42);
	publish(arena + ARENA - PAGE, PAGE);

	if (!strcmp(argv[3], "reuse") || !strcmp(argv[3], "slow-reuse"))
		reuse(count, argv[3][0] == 's' ? 700000 : 0);
	else if (!strcmp(argv[3], "steady"))
		steady();
	else if (!strcmp(argv[3], "many") || !strcmp(argv[3], "all"))
		many(count, argv[3][0] == 'a' ? 1 : 1000);
	else if (!strcmp(argv[3], "lie"))
		lie(count);
	else if (!strcmp(argv[3], "inherit"))
		inherit(count);
	else
		return 2;
	/* So that its memory can still be read. */
	sleep(argc > 5 ? atoi(argv[5]) : 0);
	return 0;
}
