// SPDX-License-Identifier: MIT
/* A recorded command: waiting for its descendants, and what happens to it if csmonctl is killed. */
#include "support/unit.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "storage/dir-writer.h"
#include "csmonctl/run/family.h"
#include "csmonctl/run/guard.h"
#include "support/scratch.h"

/* Ends with status 7 once all writers have closed the pipe @gate. */
static pid_t start_waiter(const int gate[2], const char *name)
{
	pid_t pid = fork();
	char byte;

	if (pid)
		return pid;
	prctl(PR_SET_NAME, name);
	close(gate[1]);
	_exit(read(gate[0], &byte, 1) ? 1 : 7);
}

/* Leaves it to be reaped. */
static void await_end(pid_t pid)
{
	siginfo_t info;

	assert_int_equal(waitid(P_PID, pid, &info, WEXITED | WNOWAIT), 0);
}

static void a_daemon_is_waited_for_and_an_earlier_child_is_not(void **state)
{
	int early_gate[2], gate[2], told[2], status = -1;
	CLEANUP(free) char *expected = NULL;
	struct family family = { 0 };
	pid_t stranger, command, daemon;

	assert_int_equal(pipe(early_gate), 0);
	stranger = start_waiter(early_gate, "tee");
	assert_succeeds(family_open(&family));
	assert_int_equal(pipe(gate) | pipe(told), 0);
	command = fork();
	if (!command) {
		setsid();
		prctl(PR_SET_NAME, "a) R 1\n");
		daemon = start_waiter(gate, "a) R 1\n");
		_exit(write(told[1], &daemon, sizeof(daemon)) > 0 ? 3 : 1);
	}
	assert_int_equal(read(told[0], &daemon, sizeof(daemon)), sizeof(daemon));
	await_end(command);
	family_reap(&family, command, &status);
	assert_int_equal(WEXITSTATUS(status), 3);
	assert_true(family_is_running(&family));
	expected = xasprintf("a) R 1\\x0a (process %d)", daemon);
	assert_string_equal(family_describe(&family).s, expected);

	close(gate[1]);
	await_end(daemon);
	family_reap(&family, command, &status);
	assert_int_equal(WEXITSTATUS(status), 3);
	assert_false(family_is_running(&family));
	close(early_gate[1]);
	await_end(stranger);
	family_reap(&family, command, &status);
	family_close(&family);
}

/* As a job of a shell: its death orphans its process group, which has the paused command in it. */
static void __attribute__((noreturn)) pause_and_die(const int gate[2], const char *path, int told)
{
	struct atomic_dir *dir = NULL;
	struct guard *guard = NULL;
	pid_t command;

	setpgid(0, 0);
	if (guard_start(&guard))
		_exit(1);
	command = start_waiter(gate, "command");
	if (atomic_dir_create(path, &dir) || dir->out.append(&dir->out, "trace-0.bin", "x", 1))
		_exit(1);
	guard_set_remains(guard, dir->aside);
	guard_pause(guard, command);
	waitpid(command, NULL, WUNTRACED);
	if (write(told, &command, sizeof(command)) > 0)
		raise(SIGKILL);
	_exit(1);
}

static void a_killed_recording_leaves_its_command_running_and_no_files(void **state)
{
	const char *place = scratch_path("place"), *path = scratch_path("place/run");
	int gate[2], told[2], status;
	pid_t recorder, command;

	assert_int_equal(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
	assert_int_equal(mkdir(place, 0700) | pipe(gate) | pipe(told), 0);
	recorder = fork();
	if (!recorder) {
		/* The shell, in a session of its own, so that adopting the orphans changes nothing. */
		setsid();
		if (!fork())
			pause_and_die(gate, path, told[1]);
		_exit(wait(NULL) < 0);
	}
	close(gate[1]);
	close(told[1]);
	assert_int_equal(read(told[0], &command, sizeof(command)), sizeof(command));
	assert_int_equal(waitpid(recorder, NULL, 0), recorder);
	assert_int_equal(waitpid(command, &status, 0), command);
	assert_true(WIFEXITED(status) && WEXITSTATUS(status) == 7);
	while (wait(NULL) > 0)
		continue;
	assert_int_equal(rmdir(place), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_daemon_is_waited_for_and_an_earlier_child_is_not),
		cmocka_unit_test(a_killed_recording_leaves_its_command_running_and_no_files),
	};

	/* A command that stays stopped would be waited for without end. */
	alarm(120);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
