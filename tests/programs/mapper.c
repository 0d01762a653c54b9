// SPDX-License-Identifier: MIT
/*
 * "mapper forks MAPS FORKS" maps its own file MAPS times, and forks children that call work() once.
 * "mapper jit PAGES" makes every other page of some memory executable, one at a time.  It calls
 * work() once for each, and then runs a few instructions in the last.
 * "mapper rename" has a thread that spins on CPU 1 until the main thread has named it "motor", and
 * then calls work() 1,000 times without ever sleeping.  The main thread calls other().
 */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define RET_A64 0xd65f03c0

static volatile long sum;
static volatile int spinning, named;

static __attribute__((noinline, noclone)) void work(void)
{
	sum += 1;
}

static __attribute__((noinline, noclone)) void other(void)
{
	sum += 2;
}

static int forks(long maps, long count)
{
	int fd = open("/proc/self/exe", O_RDONLY);

	while (maps--) {
		if (mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0) == MAP_FAILED)
			return 1;
	}
	while (count--) {
		if (!fork()) {
			work();
			_exit(0);
		}
		wait(NULL);
	}
	return 0;
}

static int jit(long pages)
{
	size_t size = getpagesize();
	char *page = mmap(NULL, (2 * pages + 1) * size, PROT_NONE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	for (; pages--; page += 2 * size) {
		if (mprotect(page, size, PROT_READ | PROT_EXEC) || mprotect(page, size, PROT_NONE))
			return 1;
		work();
	}
	/* It stays writable, so no later reading can say what ran there. */
	if (mprotect(page, size, PROT_READ | PROT_WRITE | PROT_EXEC))
		return 1;
	*(uint32_t *)page = RET_A64;
	__builtin___clear_cache(page, page + sizeof(uint32_t));
	((void (*)(void))page)();
	return 0;
}

static void move_to(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	sched_setaffinity(0, sizeof(set), &set);
}

static void *spin(void *unused)
{
	move_to(1);
	spinning = 1;
	while (!named)
		;
	for (int i = 0; i < 1000; i++)
		work();
	return unused;
}

static int rename_running_thread(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, spin, NULL);
	move_to(2);
	while (!spinning)
		other();
	pthread_setname_np(thread, "motor");
	/* The cross-call takes a moment, and a long one on a busy host. */
	usleep(300000);
	other();
	named = 1;
	return pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
	if (argc == 4 && !strcmp(argv[1], "forks"))
		return forks(atol(argv[2]), atol(argv[3]));
	if (argc == 3 && !strcmp(argv[1], "jit"))
		return jit(atol(argv[2]));
	return argc == 2 && !strcmp(argv[1], "rename") ? rename_running_thread() : 2;
}
