// SPDX-License-Identifier: MIT
/*
 * periodic timer|sleep|poll|timerfd|condition MILLISECONDS [FAULT]...
 *
 * A real-time thread named "motor" runs a 1 kHz loop with that kind of wait, and a short sleep
 * inside each cycle.  Each fault (compute, block, preempt, late, hang) then delays one cycle by so
 * long.  By its own clock, it prints "slow START_NS NS" for each cycle of more than half that, and
 * at the end "cycles COUNT".  A hang lasts until the program exits, five seconds later.
 */
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

/* As it would be if it were in another file. */
#define SEPARATE __attribute__((noipa))

#define MS 1000000ULL
#define PERIOD_NS MS
#define CYCLES_BETWEEN_FAULTS 200
#define MAX_SLOW 64

static uint64_t delay_ns, due_ns;
static int timer_fd, cpu;
static char **faults;
static void (*wait_for_cycle)(void);

static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER, map_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t queue_filled = PTHREAD_COND_INITIALIZER;
static uint64_t queued_ns;

static sem_t rival_wanted, motor_done;
static void (*rival_job)(void);

static struct {
	uint64_t start_ns, ns;
} slow[MAX_SLOW];
static unsigned int nr_slow, cycles;
static volatile int hung;

static uint64_t now_ns(void)
{
	struct timespec t;

	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000 * MS + t.tv_nsec;
}

static struct timespec timespec_of(uint64_t ns)
{
	return (struct timespec){ ns / (1000 * MS), ns % (1000 * MS) };
}

static void sleep_until(uint64_t ns)
{
	const struct timespec t = timespec_of(ns);

	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &t, NULL);
}

SEPARATE static void spin_until(uint64_t ns)
{
	while (now_ns() < ns) {
		for (volatile int i = 0; i < 1000; i++)
			continue;
	}
}

/* Each of these sets due_ns to when the thread was due to wake. */
static void wait_timer(void)
{
	due_ns += PERIOD_NS;
	sleep_until(due_ns);
}

static void wait_sleep(void)
{
	due_ns = now_ns() + PERIOD_NS;
	usleep(PERIOD_NS / 1000);
}

static void wait_poll(void)
{
	due_ns = now_ns() + PERIOD_NS;
	poll(NULL, 0, PERIOD_NS / MS);
}

static void wait_timerfd(void)
{
	uint64_t count;

	due_ns = (now_ns() / PERIOD_NS + 1) * PERIOD_NS;
	if (read(timer_fd, &count, sizeof(count)) < 0)
		exit(1);
	if (now_ns() < due_ns)
		due_ns = 0;
}

/* What was queued during the last cycle is stale. */
static void wait_condition(void)
{
	pthread_mutex_lock(&queue_lock);
	for (queued_ns = 0; !queued_ns;)
		pthread_cond_wait(&queue_filled, &queue_lock);
	due_ns = queued_ns;
	pthread_mutex_unlock(&queue_lock);
}

static void become(const char *name, int priority)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(cpu, &cpus);
	if (sched_setaffinity(0, sizeof(cpus), &cpus) ||
	    sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ priority })) {
		perror("periodic: cannot make a real-time thread");
		exit(1);
	}
	pthread_setname_np(pthread_self(), name);
}

/* It runs only while the motor sleeps.  A wait that it ended sooner would begin no cycle. */
static void *produce(void *unused)
{
	become("producer", 5);
	for (uint64_t next_ns = now_ns();; sleep_until(next_ns += PERIOD_NS)) {
		pthread_mutex_lock(&queue_lock);
		queued_ns = queued_ns ?: now_ns();
		pthread_cond_signal(&queue_filled);
		pthread_mutex_unlock(&queue_lock);
	}
	return unused;
}

static void hold_map(void)
{
	pthread_mutex_lock(&map_lock);
	sleep_until(now_ns() + delay_ns);
	pthread_mutex_unlock(&map_lock);
}

static void take_cpu(void)
{
	spin_until(now_ns() + delay_ns);
}

static void take_cpu_when_due(void)
{
	sleep_until(due_ns - 50 * MS);
	spin_until(due_ns + delay_ns);
}

/* It shares the motor's CPU at a higher priority, so it starts each job at once. */
static void *rival(void *unused)
{
	become("rival", 20);
	while (!sem_wait(&rival_wanted))
		rival_job();
	return unused;
}

static void call_rival(void (*job)(void))
{
	rival_job = job;
	sem_post(&rival_wanted);
}

SEPARATE static void rebuild_map(void)
{
	take_cpu();
}

SEPARATE static void read_map(void)
{
	call_rival(hold_map);
	pthread_mutex_lock(&map_lock);
	pthread_mutex_unlock(&map_lock);
}

SEPARATE static void deadlock(void)
{
	hung = 1;
	sem_post(&motor_done);
	pthread_mutex_lock(&map_lock);
	pthread_mutex_lock(&map_lock);
}

SEPARATE static void motor_step(const char *fault)
{
	usleep(20);
	if (!strcmp(fault, "compute"))
		rebuild_map();
	if (!strcmp(fault, "block"))
		read_map();
	if (!strcmp(fault, "preempt"))
		call_rival(take_cpu);
	if (!strcmp(fault, "hang"))
		deadlock();
	/* Only for the timer.  The rival needs a long wait, to be sure of starting within it. */
	if (!strcmp(fault, "late")) {
		due_ns = now_ns() + 150 * MS;
		call_rival(take_cpu_when_due);
	}
}

static void *motor(void *unused)
{
	uint64_t end_ns;

	become("motor", 10);
	/* Start-up is no cycle. */
	sleep_until(now_ns() + delay_ns);
	due_ns = end_ns = now_ns();
	for (unsigned int next = CYCLES_BETWEEN_FAULTS;; cycles++) {
		uint64_t start_ns;

		wait_for_cycle();
		if (cycles == next && !*faults)
			break;
		start_ns = due_ns > end_ns ? due_ns : end_ns;
		motor_step(cycles == next ? *faults++ : "");
		next += cycles == next ? CYCLES_BETWEEN_FAULTS : 0;
		end_ns = now_ns();
		if (end_ns - start_ns > delay_ns / 2 && nr_slow < MAX_SLOW) {
			slow[nr_slow].start_ns = start_ns;
			slow[nr_slow++].ns = end_ns - start_ns;
		}
	}
	sem_post(&motor_done);
	return unused;
}

static void choose_wait(const char *kind)
{
	const struct itimerspec ticks = { timespec_of(PERIOD_NS),
					  timespec_of(now_ns() / PERIOD_NS * PERIOD_NS) };
	pthread_t thread;

	if (!strcmp(kind, "timer"))
		wait_for_cycle = wait_timer;
	if (!strcmp(kind, "sleep"))
		wait_for_cycle = wait_sleep;
	if (!strcmp(kind, "poll"))
		wait_for_cycle = wait_poll;
	if (!strcmp(kind, "timerfd")) {
		wait_for_cycle = wait_timerfd;
		timer_fd = timerfd_create(CLOCK_MONOTONIC, 0);
		timerfd_settime(timer_fd, TFD_TIMER_ABSTIME, &ticks, NULL);
	}
	if (!strcmp(kind, "condition")) {
		wait_for_cycle = wait_condition;
		pthread_create(&thread, NULL, produce, NULL);
	}
}

int main(int argc, char **argv)
{
	pthread_t thread;

	cpu = sched_getcpu();
	if (argc >= 3)
		choose_wait(argv[1]);
	if (!wait_for_cycle) {
		fputs("usage: periodic timer|sleep|poll|timerfd|condition MILLISECONDS [FAULT]...\n",
		      stderr);
		return 2;
	}
	delay_ns = strtoull(argv[2], NULL, 10) * MS;
	faults = argv + 3;
	sem_init(&rival_wanted, 0, 0);
	sem_init(&motor_done, 0, 0);
	pthread_create(&thread, NULL, rival, NULL);
	pthread_create(&thread, NULL, motor, NULL);
	sem_wait(&motor_done);
	if (hung)
		sleep(5);
	for (unsigned int i = 0; i < nr_slow; i++)
		fprintf(stderr, "slow %llu %llu\n", (unsigned long long)slow[i].start_ns,
			(unsigned long long)slow[i].ns);
	fprintf(stderr, "cycles %u\n", cycles);
	return 0;
}
