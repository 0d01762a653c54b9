// SPDX-License-Identifier: MIT
#include "util/thread.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "util/log.h"
#include "util/privilege.h"

#define FAVOUR 10 /* steps of niceness, which give nine times the weight */

struct start {
	const char *name;
	void (*run)(void *context);
	void *context;
	int favour; /* to give up */
};

static __thread int own_favour;

/* On Linux each thread has its own niceness, and 0 means the calling one. */
static int niceness(void)
{
	return getpriority(PRIO_PROCESS, 0);
}

int thread_add_niceness(int steps)
{
	if (setpriority(PRIO_PROCESS, 0, niceness() + steps))
		return fail_errno("cannot change a thread's priority: %m");
	return 0;
}

int thread_favour_self(void)
{
	int before = niceness(), err = thread_add_niceness(-FAVOUR);

	own_favour += before - niceness();
	return err;
}

static void *trampoline(void *argument)
{
	/* One that csmond starts after giving up the right to write any file still resolves paths. */
	const cap_value_t file_caps[] = {
		CAP_CHOWN,
		privilege_has(CAP_DAC_OVERRIDE) ? CAP_DAC_OVERRIDE : CAP_DAC_READ_SEARCH,
	};
	const struct start start = *(struct start *)argument;

	free(argument);
	prctl(PR_SET_NAME, start.name);
	thread_add_niceness(start.favour);
	if (privilege_keep(file_caps, ARRAY_SIZE(file_caps)))
		log_warning("%s: %s", start.name, failure());
	start.run(start.context);
	return NULL;
}

int thread_start(pthread_t *thread, const char *name, void (*run)(void *context), void *context)
{
	struct start *start = xcalloc(1, sizeof(*start));
	sigset_t blocked, old;
	int error;

	*start = (struct start){ name, run, context, own_favour };
	/* A fault must still reach the crash handler: blocked, it would kill at once. */
	sigfillset(&blocked);
	sigdelset(&blocked, SIGSEGV);
	sigdelset(&blocked, SIGBUS);
	sigdelset(&blocked, SIGILL);
	sigdelset(&blocked, SIGFPE);
	pthread_sigmask(SIG_SETMASK, &blocked, &old);
	error = pthread_create(thread, NULL, trampoline, start);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	if (!error)
		return 0;
	free(start);
	errno = error;
	return fail_errno("cannot start the thread %s: %m", name);
}
