// SPDX-License-Identifier: MIT
/*
 * "lockstep ROUNDS" has threads on CPUs 0 and 1 that go to sleep at the same moment, once a round.
 * In round N the first calls tally() N times and then end_round(), so its trace shows what is missing.
 */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

static atomic_int arrivals;
static volatile int sum;
static int rounds;

static __attribute__((noipa)) void tally(void)
{
	sum++;
}

static __attribute__((noipa)) void end_round(void)
{
	sum = 0;
}

static void *run(void *is_second)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(!!is_second, &cpus);
	if (sched_setaffinity(0, sizeof(cpus), &cpus))
		exit(1);
	for (int round = 1; round <= rounds; round++) {
		for (int i = 0; !is_second && i < round; i++)
			tally();
		if (!is_second)
			end_round();
		for (arrivals++; arrivals < 2 * round;)
			;
		usleep(2000);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t second;

	rounds = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 0;
	if (pthread_create(&second, NULL, run, &rounds))
		return 1;
	run(NULL);
	return pthread_join(second, NULL);
}
