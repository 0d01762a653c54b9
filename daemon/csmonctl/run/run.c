// SPDX-License-Identifier: MIT
#include "csmonctl/run/run.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/text.h"
#include "process/process.h"
#include "csmonctl/csmonctl.h"

/* The command is stopped when this much waits, and goes on when half of it is left. */
#define PAUSE_BYTES (24 * MIB)
#define PAUSE_RING_PERCENT 50
/* Trace that cannot be paused is left to overflow the ring past this, where it is counted. */
#define MAX_BYTES (128 * MIB)
#define POLL_MS 10
#define IDLE_POLL_MS 1000
/* Descendants that end within this time of their command are not worth a word. */
#define LINGER_NS NSEC_PER_SEC
#define READER_NICENESS (-10)

/* A key's option has hyphens for its underscores. */
static const char *option_name(int key)
{
	static char names[RUN_OPTIONS_ROOM][16];

	snprintf(names[key], sizeof(names[key]), "%s", settings_keys[key]);
	for (char *at = names[key]; (at = strchr(at, '_'));)
		*at = '-';
	return names[key];
}

void run_add_options(struct option options[RUN_OPTIONS_ROOM])
{
	for (int key = 0; settings_keys[key]; key++) {
		const char *name = option_name(key);
		bool is_switch = !strcmp(name, "cycles");
		struct option *o = options;

		while (o->name && strcmp(o->name, name) != 0)
			o++;
		if (!o->name)
			*o = (struct option){ name,
					      is_switch ? optional_argument : required_argument,
					      NULL, OPTION_SETTING + key };
	}
}

bool run_take_option(struct capture_settings *settings, int option)
{
	int key = option - OPTION_SETTING;

	if (key >= 0 && settings_set(settings, settings_keys[key], optarg ?: "on"))
		usage_error("--%s: %s", option_name(key), failure());
	return key >= 0;
}

/* With a process filter, a command only says how long to trace. */
static bool is_about_command(const struct run *run)
{
	return run->session->command && !settings_pick_processes(&run->session->settings);
}

/* Otherwise the scheduler would decide how much of it is traced.  It may still choose for itself. */
static void keep_on_traced_cpus(const struct run *run)
{
	const struct trace_config *config = &run->session->source->config;
	int32_t command = run->session->command;
	cpu_set_t allowed, traced;

	if (!is_about_command(run) || sched_getaffinity(command, sizeof(allowed), &allowed))
		return;
	traced = allowed;
	for (size_t i = 0; i < config->nr_untraced; i++)
		CPU_CLR(config->untraced[i].cpu, &traced);
	if (CPU_COUNT(&traced) && !CPU_EQUAL(&traced, &allowed) &&
	    !sched_setaffinity(command, sizeof(traced), &traced))
		log_info("%s runs on the %d of its %d CPUs that can be traced", run->command_name,
			 CPU_COUNT(&traced), CPU_COUNT(&allowed));
}

/* Under the perf source, a thread that changes CPU forgets that it has passed the start. */
static void keep_on_one_cpu(const struct run *run)
{
	const struct session *session = run->session;
	int cpu = sched_getcpu();
	cpu_set_t cpus;

	if (!is_about_command(run) || !*session->settings.start ||
	    strcmp(session->source->name, "perf") != 0 ||
	    sched_getaffinity(session->command, sizeof(cpus), &cpus) || CPU_COUNT(&cpus) < 2)
		return;
	while (cpu < 0 || !CPU_ISSET(cpu, &cpus))
		cpu = (cpu + 1) % CPU_SETSIZE;
	CPU_ZERO(&cpus);
	CPU_SET(cpu, &cpus);
	if (!sched_setaffinity(session->command, sizeof(cpus), &cpus))
		log_info("%s runs on CPU %d alone, since the perf source keeps start and stop for "
			 "each CPU",
			 run->command_name, cpu);
}

void run_init(struct run *run)
{
	*run = (struct run){ .command_status = -1, .wake_fd = -1, .signals = -1 };
	run->borrowing.lease = -1;
}

int run_open(struct run *run, const struct capture_settings *settings, char **argv)
{
	sigset_t signals;
	int err;

	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGHUP);
	sigaddset(&signals, SIGQUIT);
	sigaddset(&signals, SIGCHLD);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	signal(SIGCHLD, SIG_DFL);
	run->signals = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	if (run->signals < 0)
		return fail_errno("cannot wait for signals: %m");
	run->command_name = argv ? text_printable(argv[0]) : NULL;
	err = argv ? family_open(&run->family) : 0;
	err = err ?: session_open_by(borrow_source, &run->borrowing, settings, argv, &run->session);
	if (!err) {
		keep_on_traced_cpus(run);
		keep_on_one_cpu(run);
	}
	/* The command has been forked, so it inherits none of these. */
	signal(SIGXFSZ, SIG_IGN);
	setpriority(PRIO_PROCESS, 0, READER_NICENESS);
	return err;
}

/* The address spaces hold exactly the command and its descendants, as of the last read. */
static void pause_family(const struct run *run)
{
	for (const struct process *p = run->session->spaces->alive; p; p = p->hh.next)
		guard_pause(run->guard, p->pid);
}

static void set_paused(struct run *run, bool paused)
{
	if (!run->session->only_command || (!paused && !run->paused_since_ns))
		return;
	/* Repeated while paused, to catch children that were being forked. */
	if (paused) {
		pause_family(run);
	} else {
		guard_resume(run->guard);
		run->paused_ns += now_ns() - run->paused_since_ns;
	}
	run->paused_since_ns = paused ? run->paused_since_ns ?: now_ns() : 0;
}

static void regulate(struct run *run)
{
	struct source *source = run->session->source;
	size_t limit = run->paused_since_ns ? PAUSE_BYTES / 2 : PAUSE_BYTES;
	struct source_health health;

	if (run->never_pause)
		return;
	source->ops->health(source, &health);
	set_paused(run, !run->ended && (chunk_memory() > limit ||
					health.ring_percent > PAUSE_RING_PERCENT));
}

/* Once the command has ended: whether to wait no longer for what it started. */
static bool family_is_done(struct run *run)
{
	run->command_ended_ns = run->command_ended_ns ?: now_ns();
	if (!family_is_running(&run->family))
		return true;
	if (now_ns() - run->command_ended_ns < LINGER_NS)
		return false;
	if (!run->command_signalled && !run->said_waiting) {
		CLEANUP(free) char *ending = run_describe_end(run, run->command_name);

		log_info("%s; waiting for what it started: %s; Ctrl-C stops waiting", ending,
			 family_describe(&run->family).s);
		run->said_waiting = true;
	}
	return run->command_signalled;
}

/* The first signal is passed to the command, if that still runs.  Any other ends the capture. */
static bool should_end(struct run *run)
{
	int32_t command = run->session->command;
	struct signalfd_siginfo info;
	bool end = run->enough;

	while (read(run->signals, &info, sizeof(info)) == sizeof(info)) {
		if (info.ssi_signo == SIGCHLD) {
			if (command)
				family_reap(&run->family, command, &run->command_status);
			continue;
		}
		end |= !command || run->command_signalled || run->command_status != -1;
		/* A terminal has sent its own to the whole group. */
		if (command && !end && info.ssi_code != SI_KERNEL)
			kill(command, (int)info.ssi_signo);
		run->command_signalled = true;
	}
	return end || (run->command_status != -1 && family_is_done(run));
}

static int end_tracing(struct run *run)
{
	struct source *source = run->session->source;

	run->ended = true;
	if (run->session->command) {
		family_reap(&run->family, run->session->command, &run->command_status);
		if (family_is_running(&run->family))
			run->still_running = family_describe(&run->family);
	}
	return source->ops->stop(source);
}

int run_step(struct run *run, record_handler handler, void *context)
{
	bool room = run->ended || chunk_memory() < MAX_BYTES + run->kept_bytes;
	struct pollfd fds[] = { { run->signals, POLLIN },
				{ run->wake_fd, POLLIN },
				{ run->session->fd, POLLIN } };
	int got = 0;

	if (!run->ended && should_end(run))
		got = end_tracing(run);
	if (!got && room)
		got = session_read(run->session, handler, context);
	regulate(run);
	if (got)
		return got == -ENODATA ? 0 : got;
	poll(fds, ARRAY_SIZE(fds) - !room,
	     run->paused_since_ns || !room || run->ended ? POLL_MS : IDLE_POLL_MS);
	return 1;
}

void run_quality(const struct run *run, struct quality *quality)
{
	struct source *source = run->session->source;
	struct source_health health;

	source->ops->health(source, &health);
	if (*run->still_running.s && is_about_command(run))
		quality_incomplete(quality, "tracing ended while these were still running: %s",
				   run->still_running.s);
	quality_merge(quality, session_quality(run->session));
	for (size_t i = 0; i < health.nr_untraced; i++)
		quality_warn(quality, "CPU %d was not traced: %s", health.untraced[i].cpu,
			     health.untraced[i].reason);
	if (health.faults)
		quality_warn(quality, "hardware fault: %s", health.last_fault);
	if (health.cut_off)
		quality_incomplete(quality, "%s", health.cut_off);
}

char *run_describe_end(const struct run *run, const char *command)
{
	CLEANUP(free) char *shown = text_printable(command);
	int status = run->command_status;

	if (status == -1)
		return xasprintf("%s was still running", shown);
	if (WIFSIGNALED(status))
		return xasprintf("%s was ended by signal %d", shown, WTERMSIG(status));
	return xasprintf("%s exited with status %d", shown, WEXITSTATUS(status));
}

void run_close(struct run *run)
{
	if (run->session)
		set_paused(run, false);
	session_close(TAKE(run->session));
	cleanup_close(&run->borrowing.lease);
	cleanup_close(&run->signals);
	run->borrowing.lease = run->signals = -1;
	family_close(&run->family);
	free(TAKE(run->command_name));
}
