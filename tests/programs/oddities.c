// SPDX-License-Identifier: MIT
/*
 * "oddities WHAT..." does each of these things that a tracer could get wrong, then calls tick()
 * 5,000 times.
 *
 *   plugins  loads libfirst.so and libsecond.so in turn, five times, printing where each is, and
 *            calls first_step() 1,000 and second_step() 2,000 times in each turn
 *   unlink   deletes its own file
 *   vdso     reads the clock 300 times
 *   jit      runs code of its own making 7 times
 *   name     takes a name with a quote, a newline, an escape and a byte that is not UTF-8
 */
#include <dlfcn.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define A64_RET 0xd65f03c0
/* Between a library's code and a change of mapping: more than the clock's error on a busy host. */
#define MARGIN_US 5000

static volatile unsigned long sum;
static char self[PATH_MAX];

static __attribute__((noinline, noclone)) void tick(void)
{
	sum++;
}

static void run_plugin(const char *name, int calls)
{
	char text[PATH_MAX + 32];
	void (*step)(int i);
	void *library;
	Dl_info info;

	snprintf(text, sizeof(text), "%.*slib%s.so", (int)(strrchr(self, '/') + 1 - self), self,
		 name);
	library = dlopen(text, RTLD_NOW);
	snprintf(text, sizeof(text), "%s_step", name);
	step = library ? dlsym(library, text) : NULL;
	if (!step || !dladdr(step, &info))
		abort();
	printf("%p\n", info.dli_fbase);
	usleep(MARGIN_US);
	for (int i = 0; i < calls; i++)
		step(i);
	usleep(MARGIN_US);
	dlclose(library);
}

static void run_made_code(void)
{
	uint32_t *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	*code = A64_RET;
	__builtin___clear_cache((char *)code, (char *)(code + 1));
	for (int i = 0; i < 7; i++)
		((void (*)(void))code)();
}

static void act(const char *what)
{
	struct timespec now;

	for (int i = 0; !strcmp(what, "plugins") && i < 5; i++) {
		run_plugin("first", 1000);
		run_plugin("second", 2000);
	}
	for (int i = 0; !strcmp(what, "vdso") && i < 300; i++)
		clock_gettime(CLOCK_MONOTONIC, &now);
	if (!strcmp(what, "unlink"))
		unlink(self);
	if (!strcmp(what, "jit"))
		run_made_code();
	if (!strcmp(what, "name"))
		prctl(PR_SET_NAME, "a\"b\n\033[2J;\xff");
}

int main(int argc, char **argv)
{
	if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0)
		return 1;
	for (int i = 1; i < argc; i++)
		act(argv[i]);
	for (int i = 0; i < 5000; i++)
		tick();
	return 0;
}
