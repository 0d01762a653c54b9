// SPDX-License-Identifier: MIT
#include "csmonctl/guard.h"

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
static pid_t start_anchor(void)
{
	pid_t parent = getpid(), anchor = fork();

	if (anchor)
		return anchor;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	while (getppid() == parent)
		pause();
	_exit(0);
}

/* The signal of a parent's death does not wait, as a pipe would, for a thread on a slow disk. */
static void __attribute__((noreturn)) run_helper(struct guard *guard, pid_t parent)
{
	sigset_t wake;
	pid_t anchor;

	/* Under another name it survives `killall csmonctl`. */
	prctl(PR_SET_NAME, "csmon-guard");
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		close(fd);
	anchor = start_anchor();
	setpgid(0, 0);
	prctl(PR_SET_PDEATHSIG, WAKE_SIGNAL);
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

int guard_start(struct guard **guard)
{
	struct guard *made = mmap(NULL, sizeof(*made), PROT_READ | PROT_WRITE,
				  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t parent = getpid(), helper;
	sigset_t all, old;
	int err = 0;

	if (made == MAP_FAILED)
		out_of_memory();
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &old);
	helper = fork();
	if (!helper)
		run_helper(made, parent);
	if (helper < 0) {
		err = fail_errno("cannot start a process: %m");
		munmap(made, sizeof(*made));
	} else {
		made->helper = helper;
		*guard = made;
	}
	sigprocmask(SIG_SETMASK, &old, NULL);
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
