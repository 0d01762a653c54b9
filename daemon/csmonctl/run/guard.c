// SPDX-License-Identifier: MIT
#include "csmonctl/run/guard.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/log.h"
#include "storage/dir-writer.h"

/* Linux's PID_MAX_LIMIT. */
#define MAX_PIDS (4 << 20)
#define WAKE_SIGNAL SIGUSR1

/* Shared with the helper, and valid at every instant. */
struct guard {
	pid_t helper;
	bool dismissed;
	char remains[PATH_MAX];
	int32_t lowest, highest; /* bound the bits that are set; 0 for none */
	uint8_t paused[MAX_PIDS / NBBY];
};

void guard_pause(struct guard *guard, int32_t pid)
{
	if (pid <= 0 || pid >= MAX_PIDS)
		return;
	guard->lowest = MIN(guard->lowest ?: pid, pid);
	guard->highest = MAX(guard->highest, pid);
	setbit(guard->paused, pid);
	kill(pid, SIGSTOP);
}

void guard_resume(struct guard *guard)
{
	for (int32_t pid = guard->lowest; pid && pid <= guard->highest; pid++) {
		if (isclr(guard->paused, pid))
			continue;
		kill(pid, SIGCONT);
		clrbit(guard->paused, pid);
	}
	guard->lowest = guard->highest = 0;
}

void guard_set_remains(struct guard *guard, const char *aside)
{
	snprintf(guard->remains, sizeof(guard->remains), "%s", aside);
}

/*
 * When a process group with a stopped member is orphaned, Linux sends SIGHUP to all of it.  It is
 * not orphaned while it holds this process, whose parent is in another group of the same session.
 */
static pid_t start_anchor(int ready)
{
	pid_t parent = getpid(), anchor = fork();

	if (anchor)
		return anchor;
	close(ready);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	while (getppid() == parent)
		pause();
	_exit(0);
}

/* The signal of a parent's death does not wait, as a pipe would, for a thread on a slow disk. */
static void __attribute__((noreturn)) run_helper(struct guard *guard, pid_t parent, int ready)
{
	sigset_t wake;
	pid_t anchor;

	/* Under another name it survives `killall csmonctl`. */
	prctl(PR_SET_NAME, "csmon-guard");
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		if (fd != ready)
			close(fd);
	}
	anchor = start_anchor(ready);
	setpgid(0, 0);
	prctl(PR_SET_PDEATHSIG, WAKE_SIGNAL);
	close(ready);
	sigemptyset(&wake);
	sigaddset(&wake, WAKE_SIGNAL);
	for (siginfo_t info = { 0 }; info.si_pid != parent && getppid() == parent;)
		sigwaitinfo(&wake, &info);

	guard_resume(guard);
	if (anchor > 0 && !kill(anchor, SIGKILL))
		waitpid(anchor, NULL, 0);
	if (!guard->dismissed && *guard->remains)
		atomic_dir_remove_remains(guard->remains);
	_exit(0);
}

/* Returns once the helper is in place, which it shows by closing a pipe.  -1 and errno on failure. */
static pid_t start_helper(struct guard *guard)
{
	pid_t parent = getpid(), helper;
	sigset_t all, old;
	int ready[2];
	char none;

	if (pipe2(ready, O_CLOEXEC))
		return -1;
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &old);
	helper = fork();
	if (!helper)
		run_helper(guard, parent, ready[1]);
	sigprocmask(SIG_SETMASK, &old, NULL);
	close(ready[1]);
	if (helper > 0)
		TEMP_FAILURE_RETRY(read(ready[0], &none, sizeof(none)));
	close(ready[0]);
	return helper;
}

int guard_start(struct guard **guard)
{
	struct guard *made = mmap(NULL, sizeof(*made), PROT_READ | PROT_WRITE,
				  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	int err;

	if (made == MAP_FAILED)
		out_of_memory();
	made->helper = start_helper(made);
	if (made->helper > 0) {
		*guard = made;
		return 0;
	}
	err = fail_errno("cannot start a process: %m");
	munmap(made, sizeof(*made));
	return err;
}

void guard_stop(struct guard *guard)
{
	if (!guard)
		return;
	guard_resume(guard);
	guard->dismissed = true;
	/* Once it has been waited for, its number may be another's. */
	if (waitpid(guard->helper, NULL, WNOHANG) == 0) {
		kill(guard->helper, WAKE_SIGNAL);
		kill(guard->helper, SIGCONT);
		TEMP_FAILURE_RETRY(waitpid(guard->helper, NULL, 0));
	}
	munmap(guard, sizeof(*guard));
}
