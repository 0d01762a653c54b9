// SPDX-License-Identifier: MIT
/*
 * patcher HOW [ARGUMENT]: calls old_step() BEFORE times through a branch, changes its own code, and
 * takes the branch AFTER times more.  Prints how often old_step() and new_step() ran.
 *
 *   none         changes nothing
 *   rwx          points the branch at new_step(), with its page writable and executable
 *   open         the same, and leaves the page so
 *   wx           the same, with the page never both
 *   text         the same, and then makes all of its code executable again, as a loader does
 *   mem SECONDS  the same through /proc/self/mem, and then lives on for so long
 *   undo         the same, and after half of the calls puts the branch back
 *   seek, vector as mem, with write() and with pwritev()
 *   uring        as mem, through io_uring
 *   jit          calls four instructions in no file instead, and then makes the first a return
 *   data         writes only to its data, through /proc/self/mem
 *   poke         is traced by a parent that points the branch at new_step(), and detaches
 *   same SECONDS writes the branch as it is, through /proc/self/mem
 *   break        is traced by a parent that stops it once at a breakpoint on the branch
 *   brk          runs a breakpoint instruction that is in its file, and goes on
 *   offset       only prints the offset of old_step() in the file, for a uprobe
 *
 * patcher keep|close LIBRARY FUNCTION: loads the library and calls the function BEFORE times.  With
 * "close" it unloads it.  It prints a line, and waits for the end of its input.
 *
 * patcher overwrite LIBRARY FUNCTION OTHER: the same, but it then writes the file OTHER over the
 * library, calls the function AFTER times more, and ends at once.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/io_uring.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define BEFORE 1000
#define AFTER 3000

#define A64_B 0x14000000
#define A64_BRK 0xd4200000
#define A64_NOP 0xd503201f
#define A64_RET 0xd65f03c0

extern char __executable_start[], etext[]; /* NOLINT(bugprone-reserved-identifier) */
void old_step(void);
void new_step(void);
void step(void);

static volatile long olds, news;

__attribute__((noinline)) void old_step(void)
{
	olds++;
}

__attribute__((noinline)) void new_step(void)
{
	news++;
}

#ifdef __aarch64__
/* It has a page to itself, so that the page need not be executable while it is written. */
__asm__(".text\n.balign 4096\n.globl step\n.type step, %function\n"
	"step: b old_step\n.size step, 4\n.balign 4096");

static void skip_breakpoint(int signal, siginfo_t *info, void *context)
{
	(void)signal, (void)info;
	((ucontext_t *)context)->uc_mcontext.pc += 4;
}

static void run_breakpoint(void)
{
	sigaction(SIGTRAP,
		  &(struct sigaction){ .sa_sigaction = skip_breakpoint, .sa_flags = SA_SIGINFO },
		  NULL);
	__asm__ volatile("brk #1");
}
#else
void step(void)
{
	old_step();
}

static void run_breakpoint(void)
{
}
#endif

static void check(int failed, const char *what)
{
	if (failed) {
		perror(what);
		exit(1);
	}
}

static uint32_t branch_to(void (*target)(void))
{
	return A64_B | (((uintptr_t)target - (uintptr_t)step) / 4 & 0x3ffffff);
}

static void patch(int protection, char *from, char *to)
{
	check(mprotect((void *)step, 4096, protection), "mprotect");
	*(volatile uint32_t *)step = branch_to(new_step);
	__builtin___clear_cache((char *)step, (char *)step + 4);
	check(from && mprotect(from, to - from, PROT_READ | PROT_EXEC), "mprotect");
}

static void write_word(void (*function)(void), uint32_t word)
{
	int fd = open("/proc/self/mem", O_WRONLY);

	check(pwrite(fd, &word, sizeof(word), (off_t)(uintptr_t)function) != sizeof(word),
	      "pwrite");
}

static void write_memory(uint32_t word)
{
	write_word(step, word);
}

static void write_through_ring(uint32_t word)
{
	struct io_uring_params params = { 0 };
	int ring = (int)syscall(SYS_io_uring_setup, 1, &params);
	char *queue = mmap(NULL, 4096, PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
	struct io_uring_sqe *entry = mmap(NULL, 4096, PROT_WRITE, MAP_SHARED, ring,
					  IORING_OFF_SQES);

	check(queue == MAP_FAILED || entry == MAP_FAILED, "io_uring_setup");
	*entry = (struct io_uring_sqe){ .opcode = IORING_OP_WRITE,
					.fd = open("/proc/self/mem", O_WRONLY),
					.off = (uintptr_t)step,
					.addr = (uintptr_t)&word,
					.len = sizeof(word) };
	__atomic_store_n((uint32_t *)(queue + params.sq_off.tail), 1, __ATOMIC_RELEASE);
	check(syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0) != 1,
	      "io_uring_enter");
}

/* It waits for each version to be read. */
static int patch_jit_code(void)
{
	static const uint32_t words[] = { A64_NOP, A64_NOP, A64_NOP, A64_RET };
	char *code = mmap(NULL, 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	void (*function)(void) = (void (*)(void))code;

	memcpy(code, words, sizeof(words));
	check(mprotect(code, 4096, PROT_READ | PROT_EXEC), "mprotect");
	for (int i = 0; i < BEFORE + AFTER; i++) {
		if (i == BEFORE) {
			sleep(2);
			write_word(function, A64_RET);
		}
		function();
	}
	return (int)sleep(2);
}

static void write_otherwise(const char *how)
{
	uint32_t word = branch_to(new_step);
	off_t address = (off_t)(*how == 'd' ? (uintptr_t)&word : (uintptr_t)step);
	int fd = open("/proc/thread-self/mem", O_WRONLY);

	if (*how == 'v')
		check(pwritev(fd, &(struct iovec){ &word, sizeof(word) }, 1, address) < 0, how);
	else
		check(lseek(fd, address, SEEK_SET) < 0 || write(fd, &word, sizeof(word)) < 0, how);
}

/* Returns in the child, which has been stopped at a breakpoint once, or with @poke is patched. */
static void start_debugger(int poke)
{
	pid_t child = fork();
	unsigned long word;
	int status;

	if (!child) {
		check(ptrace(PTRACE_TRACEME, 0, NULL, NULL) || raise(SIGSTOP), "ptrace");
		return;
	}
	waitpid(child, &status, 0);
	word = ptrace(PTRACE_PEEKTEXT, child, step, NULL);
	ptrace(PTRACE_POKETEXT, child, step,
	       (word & ~0xfffffffful) | (poke ? branch_to(new_step) : A64_BRK));
	if (!poke) {
		ptrace(PTRACE_CONT, child, NULL, NULL);
		waitpid(child, &status, 0);
		ptrace(PTRACE_POKETEXT, child, step, word);
	}
	ptrace(PTRACE_DETACH, child, NULL, NULL);
	waitpid(child, &status, 0);
	exit(status != 0);
}

static void overwrite(const char *path, const char *other)
{
	static char bytes[1 << 20];
	ssize_t len = read(open(other, O_RDONLY), bytes, sizeof(bytes));

	check(len <= 0 || write(open(path, O_WRONLY), bytes, len) != len, other);
}

static int use_library(const char *path, const char *name, int unload, const char *other)
{
	void *library = dlopen(path, RTLD_NOW);
	void (*function)(int) = library ? (void (*)(int))dlsym(library, name) : NULL;

	check(!function, path);
	for (int i = 0; i < BEFORE; i++)
		function(i);
	if (other) {
		usleep(500000);
		overwrite(path, other);
		for (int i = 0; i < AFTER; i++)
			function(i);
		_exit(0);
	}
	if (unload)
		dlclose(library);
	puts("called");
	fflush(stdout);
	while (getchar() != EOF)
		continue;
	return 0;
}

int main(int argc, char **argv)
{
	const char *how = argc > 1 ? argv[1] : "none";

	if (argc >= 4)
		return use_library(argv[2], argv[3], !strcmp(how, "close"), argv[4]);
	if (!strcmp(how, "offset"))
		return printf("%#tx\n", (char *)old_step - __executable_start) < 0;
	if (!strcmp(how, "jit"))
		return patch_jit_code();
	for (int i = 0; i < BEFORE; i++)
		step();
	if (!strcmp(how, "rwx"))
		patch(PROT_READ | PROT_WRITE | PROT_EXEC, (char *)step, (char *)step + 4096);
	else if (!strcmp(how, "open"))
		patch(PROT_READ | PROT_WRITE | PROT_EXEC, NULL, NULL);
	else if (!strcmp(how, "wx"))
		patch(PROT_READ | PROT_WRITE, (char *)step, (char *)step + 4096);
	else if (!strcmp(how, "text"))
		patch(PROT_READ | PROT_WRITE, __executable_start, etext);
	else if (!strcmp(how, "mem") || !strcmp(how, "undo") || !strcmp(how, "same"))
		write_memory(branch_to(*how == 's' ? old_step : new_step));
	else if (!strcmp(how, "seek") || !strcmp(how, "vector") || !strcmp(how, "data"))
		write_otherwise(how);
	else if (!strcmp(how, "uring"))
		write_through_ring(branch_to(new_step));
	else if (!strcmp(how, "break") || !strcmp(how, "poke"))
		start_debugger(*how == 'p');
	else if (!strcmp(how, "brk"))
		run_breakpoint();
	for (int i = 0; i < AFTER; i++) {
		if (i == AFTER / 2 && !strcmp(how, "undo"))
			write_memory(branch_to(old_step));
		step();
	}
	printf("%ld %ld\n", olds, news);
	fflush(stdout);
	return argc > 2 ? (int)sleep(atoi(argv[2])) : 0;
}
