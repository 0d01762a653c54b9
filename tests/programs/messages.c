// SPDX-License-Identifier: MIT
/*
 * messages COUNT THREADS PAUSE_US [crash|hang]
 * Thread N writes the numbers below COUNT to channel N of the STM, each between two calls.
 */
#include <csmon.h>
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static volatile uint32_t latest;
static uint32_t count, pause_us;
static int fd;

static void __attribute__((noinline)) before(uint32_t number)
{
	latest = number;
}

static void __attribute__((noinline)) after(uint32_t number)
{
	latest = ~number;
}

static void *send_all(void *channel)
{
	for (uint32_t number = 0; number < count; number++) {
		before(number);
		if (pwrite(fd, &number, sizeof(number), (intptr_t)channel) != sizeof(number))
			err(1, "cannot write");
		after(number);
		if (pause_us)
			usleep(pause_us);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	intptr_t nr_threads = argc > 3 ? atoi(argv[2]) : 0;
	pthread_t threads[16];

	if (nr_threads < 1 || nr_threads > 16)
		errx(2, "usage: messages COUNT THREADS PAUSE_US [crash|hang]");
	count = atoi(argv[1]);
	pause_us = atoi(argv[3]);
	fd = open(CSMON_STM_DEVICE, O_WRONLY);
	if (fd < 0)
		err(1, CSMON_STM_DEVICE);

	for (intptr_t i = 1; i < nr_threads; i++)
		pthread_create(&threads[i], NULL, send_all, (void *)i);
	send_all(NULL);
	for (intptr_t i = 1; i < nr_threads; i++)
		pthread_join(threads[i], NULL);
	if (argc > 4 && !strcmp(argv[4], "crash"))
		abort();
	if (argc > 4 && write(STDOUT_FILENO, "done\n", 5) > 0)
		pause();
	return 0;
}
