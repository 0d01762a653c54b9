// SPDX-License-Identifier: MIT
/* filter ROUNDS: nested inlined functions, a switch, a recursion, and code that never runs. */
#include <stdio.h>
#include <stdlib.h>

#define SAMPLES 64

static int samples[SAMPLES];

int step(int round, int mode);
int even_step(int round);
int odd_step(int round);

static inline int clamp(int value, int limit)
{
	if (value > limit)
		return limit;
	return value < -limit ? -limit : value;
}

static inline int smooth(const int *values, int count)
{
	int sum = 0;

	for (int i = 0; i < count; i++)
		sum += clamp(values[i] - sum / 8, 100);
	return sum;
}

__attribute__((noinline)) static void refill(unsigned int seed)
{
	for (int i = 0; i < SAMPLES; i++)
		samples[i] = rand_r(&seed) % 400 - 200; /* 64 calls */
}

/* NOLINTNEXTLINE(misc-no-recursion) */
__attribute__((noinline)) static int fibonacci(int n)
{
	return n < 2 ? n : fibonacci(n - 1) ^ fibonacci(n - 2);
}

__attribute__((noinline)) static void complain(int rounds)
{
	fprintf(stderr, "%d rounds are too many\n", rounds); /* never */
	exit(2);
}

__attribute__((noinline)) int step(int round, int mode)
{
	switch (mode) {
	case 0:
		return smooth(samples, SAMPLES);
	case 1:
		return fibonacci(round % 8);
	default:
		return rand_r((unsigned int *)samples) % 2; /* one call */
	}
}

__attribute__((noinline)) int even_step(int round)
{
	return step(round, 0) + 1;
}

__attribute__((noinline)) int odd_step(int round)
{
	return step(round, round > 10 ? 2 : 1) + 2;
}

int main(int argc, char **argv)
{
	int rounds = atoi(argv[argc - 1]), total = 0;

	if (rounds > 1000)
		complain(rounds);
	for (int round = 0; round < rounds; round++) {
		refill(round);
		if (round % 2) /* half */
			total += odd_step(round);
		else
			total += even_step(round);
	}
	printf("%d\n", total);
	return 0;
}
