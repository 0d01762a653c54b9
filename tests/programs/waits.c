// SPDX-License-Identifier: MIT
/*
 * "waits ROUNDS" waits once a round in each of several ways and places, and prints a line of JSON
 * for each wait: its place, its span, and when its timer was due.
 *
 * "waits ROUNDS yield" only makes two threads yield to each other that often.  "waits ROUNDS ticks"
 * reads a fast timerfd that often, while a real-time thread keeps preempting it, and prints its ID.
 */
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

#define PAUSE_US 5000
#define PAUSE_NS (PAUSE_US * 1000ull)
#define NSEC_PER_SEC 1000000000

/* A macro, so that each wait is called from a place of its own in one function. */
#define WAIT(place, due, call) \
	do { \
		uint64_t from = now(); \
\
		(void)!(call); \
		print(place, from, now(), due); \
	} while (0)

static pthread_mutex_t contended = PTHREAD_MUTEX_INITIALIZER, idle = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static int to_helper[2], from_helper[2];
static volatile int rounds;
static volatile long helper_tid;

static uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * (uint64_t)NSEC_PER_SEC + time.tv_nsec;
}

static struct timespec timespec_of(uint64_t ns)
{
	return (struct timespec){ (time_t)(ns / NSEC_PER_SEC), (long)(ns % NSEC_PER_SEC) };
}

static void print(const char *place, uint64_t from, uint64_t until, uint64_t due)
{
	printf("{\"place\":\"%s\",\"tid\":%d,\"helper\":%ld,\"from\":%" PRIu64 ",\"until\":%" PRIu64
	       ",\"due\":%" PRIu64 "}\n",
	       place, getpid(), helper_tid, from, until, due);
}

static void *help(void *unused)
{
	char byte;

	helper_tid = syscall(SYS_gettid);
	while (read(to_helper[0], &byte, 1) == 1) {
		pthread_mutex_lock(&contended);
		usleep(PAUSE_US);
		(void)!write(from_helper[1], &byte, 1);
		usleep(PAUSE_US);
		pthread_mutex_unlock(&contended);
	}
	return unused;
}

static void *yield(void *unused)
{
	for (int round = 0; round < rounds; round++)
		sched_yield();
	return unused;
}

static void ignore(int signal)
{
	(void)signal;
}

/* In odd rounds, the first wait and the timerfd are due already. */
static __attribute__((noinline)) void wait_in_each_way(int timer, uint64_t late_ns)
{
	uint64_t due = now() + PAUSE_NS - late_ns, expiries;
	struct timespec time = timespec_of(due);
	char byte = 0;

	WAIT("absolute_a", due, clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL));
	time = timespec_of(due = now() + PAUSE_NS);
	WAIT("absolute_b", due, clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL));
	WAIT("usleep_a", 0, usleep(PAUSE_US));
	WAIT("usleep_b", 0, usleep(PAUSE_US));
	time = timespec_of(due = now() + PAUSE_NS);
	WAIT("condition_a", due, pthread_cond_clockwait(&never, &idle, CLOCK_MONOTONIC, &time));
	time = timespec_of(due = now() + PAUSE_NS);
	WAIT("condition_b", due, pthread_cond_clockwait(&never, &idle, CLOCK_MONOTONIC, &time));

	due = now() + PAUSE_NS;
	timerfd_settime(
		timer, TFD_TIMER_ABSTIME,
		&(struct itimerspec){ .it_interval.tv_sec = 100, .it_value = timespec_of(due) },
		NULL);
	usleep(late_ns / 1000);
	WAIT("timerfd", due, read(timer, &expiries, sizeof(expiries)));

	(void)!write(to_helper[1], &byte, 1);
	WAIT("pipe", 0, read(from_helper[0], &byte, 1));
	WAIT("mutex", 0, pthread_mutex_lock(&contended));
	pthread_mutex_unlock(&contended);
	WAIT("signal", 0, raise(SIGUSR1));
}

static void *preempt(void *unused)
{
	prctl(PR_SET_NAME, "preemptor");
	pthread_setschedparam(pthread_self(), SCHED_FIFO, &(struct sched_param){ 1 });
	while (rounds)
		usleep(500);
	return unused;
}

static int read_ticks(int timer)
{
	uint64_t expiries;
	pthread_t helper;

	if (pthread_create(&helper, NULL, preempt, NULL))
		return 1;
	timerfd_settime(timer, 0, &(struct itimerspec){ { 0, 50000 }, { 0, 50000000 } }, NULL);
	for (; rounds; rounds--) {
		if (read(timer, &expiries, sizeof(expiries)) < 0)
			return 1;
	}
	printf("%d\n", getpid());
	return pthread_join(helper, NULL);
}

int main(int argc, char **argv)
{
	int timer = timerfd_create(CLOCK_MONOTONIC, 0);
	pthread_t helper;

	rounds = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 0;
	if (argc > 2 && !strcmp(argv[2], "ticks"))
		return read_ticks(timer);
	if (pipe(to_helper) || pipe(from_helper) ||
	    pthread_create(&helper, NULL, argc > 2 ? yield : help, NULL))
		return 1;
	if (argc > 2)
		return yield(NULL) || pthread_join(helper, NULL);
	signal(SIGUSR1, ignore);
	pthread_mutex_lock(&idle);
	for (volatile int round = 0; round < rounds; round++)
		wait_in_each_way(timer, 2 * PAUSE_NS * (round % 2));
	return 0;
}
