// SPDX-License-Identifier: MIT
/*
 * markers count ROUNDS
 *	Hits each probe of count_round() a known number of times, in each of two threads.
 * markers steady|compute|sleep FRAMES MILLISECONDS [MICROSECONDS]
 *	Runs a loop from app:frame__begin to app:frame__end, in which it computes for the last
 *	argument.  Unless steady, one frame takes MILLISECONDS more.  Prints by its own clock, in
 *	nanoseconds: the longest frame, the longest period, and the sum of all frames.
 */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sdt.h>
#include <time.h>

/* As it would be if it were in another file. */
#define SEPARATE __attribute__((noipa))

int library_call(int value);
void guarded_call(void);

static __thread volatile uint64_t state = 1;

static uint64_t now_ns(void)
{
	struct timespec t;

	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000ULL + t.tv_nsec;
}

static inline __attribute__((always_inline)) void inlined_step(void)
{
	STAP_PROBE(app, inlined);
	state = state * 3 + 1;
}

SEPARATE static void descend(int depth) /* NOLINT(misc-no-recursion) */
{
	STAP_PROBE1(app, enter, depth);
	if (depth)
		descend(depth - 1);
	STAP_PROBE(app, leave);
}

SEPARATE static void count_round(long round)
{
	STAP_PROBE(app, first);
	STAP_PROBE(app, second);
	inlined_step();
	if (round % 2) {
		STAP_PROBE2(app, odd, round, state);
		inlined_step();
	}
	for (volatile int i = 0; i < 3; i++)
		inlined_step();
	if (round < 0)
		STAP_PROBE(app, never);
	STAP_PROBE(app, twice);
	state += library_call(1);
	STAP_PROBE(app, twice);
	descend(3);
	guarded_call();
}

static void *count(void *rounds)
{
	for (long round = 0; round < *(long *)rounds; round++)
		count_round(round);
	return NULL;
}

SEPARATE static void filter(int rounds)
{
	while (rounds--)
		state = state * 6364136223846793005ULL + state / 7;
}

SEPARATE static void compute(uint64_t ns)
{
	for (uint64_t end = now_ns() + ns; now_ns() < end;)
		filter(1000);
}

SEPARATE static void rebuild_map(uint64_t ns)
{
	compute(ns);
	state++;
}

SEPARATE static void wait_for_sensor(uint64_t ns)
{
	struct timespec t = { ns / 1000000000, ns % 1000000000 };

	nanosleep(&t, NULL);
}

static void run_frames(const char *mode, long frames, uint64_t setback_ns, uint64_t work_ns)
{
	uint64_t longest = 0, period = 0, sum = 0, last = 0;

	for (long i = 0; i < frames; i++) {
		uint64_t start = now_ns(), took;

		STAP_PROBE1(app, frame__begin, i);
		filter(20);
		if (work_ns)
			compute(work_ns);
		if (i == frames * 2 / 3 && !strcmp(mode, "compute"))
			rebuild_map(setback_ns);
		if (i == frames * 2 / 3 && !strcmp(mode, "sleep"))
			wait_for_sensor(setback_ns);
		STAP_PROBE(app, frame__end);
		took = now_ns() - start;
		sum += took;
		longest = took > longest ? took : longest;
		period = last && start - last > period ? start - last : period;
		last = start;
		nanosleep(&(struct timespec){ 0, 200000 }, NULL);
	}
	fprintf(stderr, "own %llu %llu %llu\n", (unsigned long long)longest,
		(unsigned long long)period, (unsigned long long)sum);
}

int main(int argc, char **argv)
{
	long number = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
	pthread_t thread;

	if (argc == 3 && !strcmp(argv[1], "count")) {
		if (pthread_create(&thread, NULL, count, &number))
			return 1;
		count(&number);
		return pthread_join(thread, NULL);
	}
	if (argc < 4) {
		fputs("usage: markers count ROUNDS | steady|compute|sleep FRAMES MS [US]\n",
		      stderr);
		return 2;
	}
	run_frames(argv[1], number, strtoull(argv[3], NULL, 10) * 1000000,
		   argc > 4 ? strtoull(argv[4], NULL, 10) * 1000 : 0);
	return 0;
}
