// SPDX-License-Identifier: MIT
/*
 * Programs whose last trace must be kept, and a neighbour that pushes it out of the history.
 *
 *   flood     makes indirect calls for ever
 *   deadlock  two threads take two locks in opposite orders; it prints their IDs
 *   crash N   calls tick() N times, a millisecond apart, and then reads through a null pointer
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define KEEP __attribute__((noipa)) static

static volatile unsigned long sum;
static int *volatile nowhere;
static pthread_mutex_t map = PTHREAD_MUTEX_INITIALIZER, route = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t barrier;

KEEP void tick(void)
{
	sum++;
}

KEEP void flood(void)
{
	void (*volatile call)(void) = tick;

	for (;;)
		call();
}

KEEP void bad_read(void)
{
	sum += *nowhere;
}

static inline __attribute__((always_inline)) void take_both(pthread_mutex_t *first,
							    pthread_mutex_t *second)
{
	printf("%ld\n", syscall(SYS_gettid));
	fflush(stdout);
	pthread_mutex_lock(first);
	pthread_barrier_wait(&barrier);
	pthread_mutex_lock(second);
	sum++;
}

KEEP void *update_map(void *argument)
{
	take_both(&map, &route);
	return argument;
}

KEEP void plan_route(void)
{
	take_both(&route, &map);
}

int main(int argc, char **argv)
{
	const char *what = argc > 1 ? argv[1] : "";
	pthread_t thread;

	if (!strcmp(what, "flood"))
		flood();
	if (!strcmp(what, "deadlock")) {
		pthread_barrier_init(&barrier, NULL, 2);
		pthread_create(&thread, NULL, update_map, NULL);
		plan_route();
	}
	if (!strcmp(what, "crash") && argc > 2) {
		for (long i = strtol(argv[2], NULL, 10); i > 0; i--) {
			tick();
			usleep(1000);
		}
		bad_read();
	}
	return 2;
}
