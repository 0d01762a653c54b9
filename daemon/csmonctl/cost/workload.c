// SPDX-License-Identifier: MIT
#include "csmonctl/cost/workload.h"

#include <fcntl.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "util/log.h"
#include "util/thread.h"

#define KEYS 512

struct worker {
	struct workload_shared *shared;
	int cpu;
	sem_t go;
	uint64_t passes, ns;
};

/* The semaphores and the pipe order all access to this. */
struct workload_shared {
	int done; /* takes a byte from each thread that has finished its part of a phase */
	uint64_t phase_ns;
	sem_t loop_go;
	size_t nr_wakeups;
	double late_ns[LOOP_MAX_PERIODS];
	struct worker workers[CPU_SETSIZE];
};

static void sift_down(uint32_t *heap, size_t at, size_t count)
{
	uint32_t key = heap[at];

	for (size_t child; (child = 2 * at + 1) < count; at = child) {
		if (child + 1 < count && heap[child + 1] > heap[child])
			child++;
		if (heap[child] <= key)
			break;
		heap[at] = heap[child];
	}
	heap[at] = key;
}

static int compare_keys(const void *a, const void *b)
{
	return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

/* Volatile, so that the calls stay indirect. */
static int (*volatile comparison)(const void *a, const void *b) = compare_keys;

/*
 * The same instructions each time: a heap sort, whose direct branches make little trace, and
 * searches through a callback, each call and return of which sends an address.
 */
static NOINLINE void run_pass(void)
{
	uint32_t keys[KEYS], random = 1;

	for (size_t i = 0; i < KEYS; i++) {
		random = random * 1664525 + 1013904223;
		keys[i] = random;
	}
	for (size_t i = KEYS / 2; i--;)
		sift_down(keys, i, KEYS);
	for (size_t i = KEYS - 1; i; i--) {
		uint32_t largest = keys[0];

		keys[0] = keys[i];
		keys[i] = largest;
		sift_down(keys, 0, i);
	}
	for (size_t i = 0; i < KEYS; i++)
		if (!bsearch(&keys[i], keys, KEYS, sizeof(*keys), comparison))
			abort();
}

static int pin(pid_t pid, int cpu)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	if (sched_setaffinity(pid, sizeof(one), &one))
		return fail_errno("cannot run on CPU %d: %m", cpu);
	return 0;
}

static void exit_if_failed(int err)
{
	if (!err)
		return;
	log_error("%s", failure());
	_exit(EXIT_FAILURE);
}

/* Reports the end of one phase, and sleeps until the next. */
static void await_phase(const struct workload_shared *shared, sem_t *go)
{
	if (write(shared->done, "", 1) != 1)
		_exit(EXIT_FAILURE);
	TEMP_FAILURE_RETRY(sem_wait(go));
}

static void run_worker(void *context)
{
	struct worker *worker = context;

	for (;;) {
		uint64_t start_ns, ns, passes = 0;

		await_phase(worker->shared, &worker->go);
		/* Each time, since hotplug takes a thread's affinity away. */
		exit_if_failed(pin(0, worker->cpu));
		start_ns = now_ns();
		do {
			run_pass();
			passes++;
			ns = now_ns() - start_ns;
		} while (ns < worker->shared->phase_ns);
		worker->passes = passes;
		worker->ns = ns;
	}
}

/* As in cyclictest, periods that a late wake-up has missed are left out. */
static void run_loop(struct workload_shared *shared)
{
	uint64_t due_ns = now_ns() + LOOP_PERIOD_NS, end_ns = due_ns + shared->phase_ns;
	size_t count = 0;

	while (due_ns < end_ns && count < LOOP_MAX_PERIODS) {
		const struct timespec due = { (time_t)(due_ns / NSEC_PER_SEC),
					      (long)(due_ns % NSEC_PER_SEC) };
		uint64_t late_ns;

		if (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL))
			continue;
		late_ns = now_ns() - due_ns;
		shared->late_ns[count++] = (double)late_ns;
		due_ns += (late_ns / LOOP_PERIOD_NS + 1) * LOOP_PERIOD_NS;
	}
	shared->nr_wakeups = count;
}

static __attribute__((noreturn)) void run_child(struct workload_shared *shared,
						const cpu_set_t *cpus, pid_t parent)
{
	pthread_t thread;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent)
		_exit(EXIT_FAILURE);
	prctl(PR_SET_NAME, "csmon-loop");
	prctl(PR_SET_TIMERSLACK, 1);
	/* Under chrt, real-time workers would starve every other task. */
	sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){ 0 });
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, cpus))
			exit_if_failed(thread_start(&thread, "csmon-load", run_worker,
						    &shared->workers[cpu]));
	for (;;) {
		await_phase(shared, &shared->loop_go);
		run_loop(shared);
	}
}

static int share_memory(struct workload *workload, const cpu_set_t *cpus)
{
	struct workload_shared *shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE,
					      MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (shared == MAP_FAILED)
		return fail_errno("cannot share memory with the workload: %m");
	workload->shared = shared;
	sem_init(&shared->loop_go, true, 0);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (!CPU_ISSET(cpu, cpus))
			continue;
		shared->workers[cpu] = (struct worker){ shared, cpu };
		sem_init(&shared->workers[cpu].go, true, 0);
	}
	return 0;
}

/* Its start counts as a phase, which ends when every thread is asleep. */
int workload_start(const cpu_set_t *cpus, struct workload **workload)
{
	CLEANUP(workload_free) struct workload *made = xcalloc(1, sizeof(*made));
	CLEANUP(close) int done = -1;
	pid_t parent = getpid();
	int fds[2], err;

	made->fd = -1;
	err = share_memory(made, cpus);
	if (err)
		return err;
	if (pipe2(fds, O_CLOEXEC | O_NONBLOCK))
		return fail_errno("cannot make a pipe: %m");
	made->fd = fds[0];
	done = fds[1];
	made->shared->done = done;
	made->running = CPU_COUNT(cpus) + 1;
	made->pid = fork();
	if (made->pid < 0)
		return fail_errno("cannot fork: %m");
	if (!made->pid)
		run_child(made->shared, cpus, parent);
	*workload = TAKE(made);
	return 0;
}

void workload_free(struct workload *workload)
{
	if (!workload)
		return;
	/* Not awaited: a real-time task that holds a CPU can keep a thread from dying. */
	if (workload->pid > 0)
		kill(workload->pid, SIGKILL);
	if (workload->shared)
		munmap(workload->shared, sizeof(*workload->shared));
	cleanup_close(&workload->fd);
	free(workload);
}

int workload_pin_loop(struct workload *workload, int cpu)
{
	return pin(workload->pid, cpu);
}

int workload_raise_loop(struct workload *workload)
{
	if (sched_setscheduler(workload->pid, SCHED_FIFO, &(struct sched_param){ LOOP_PRIORITY }))
		return fail_errno("cannot give the timer loop a real-time priority: %m");
	return 0;
}

void workload_run(struct workload *workload, const cpu_set_t *cpus, bool loop, uint64_t ns)
{
	struct workload_shared *shared = workload->shared;

	shared->phase_ns = ns;
	workload->workers = *cpus;
	workload->running = CPU_COUNT(cpus) + loop;
	if (loop)
		sem_post(&shared->loop_go);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, cpus))
			sem_post(&shared->workers[cpu].go);
}

int workload_wait(struct workload *workload)
{
	char bytes[CPU_SETSIZE + 1];
	ssize_t got = read(workload->fd, bytes, sizeof(bytes));

	if (!got)
		return fail(ECHILD, "the workload's process has died");
	if (got > 0)
		workload->running -= (size_t)got;
	return workload->running > 0;
}

double workload_pass_ns(const struct workload *workload)
{
	double speed = 0;

	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		const struct worker *worker = &workload->shared->workers[cpu];

		if (CPU_ISSET(cpu, &workload->workers))
			speed += (double)worker->passes / (double)worker->ns;
	}
	return CPU_COUNT(&workload->workers) / speed;
}

uint64_t workload_passes(const struct workload *workload)
{
	uint64_t passes = 0;

	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &workload->workers))
			passes += workload->shared->workers[cpu].passes;
	return passes;
}

struct latency workload_latency(struct workload *workload)
{
	return latency_of(workload->shared->late_ns, workload->shared->nr_wakeups);
}
