// SPDX-License-Identifier: MIT
/* [crash] sections: a snapshot when a process dies by a signal. */
#include "csmond/service.h"

#include <signal.h>
#include <string.h>

#include "util/fatal-signal.h"
#include "util/log.h"
#include "capture/modprobe.h"

#define LOST_WARNING "reports of deaths were lost, so a crash may have been missed"

/* SIGKILL is also a routine way to stop a process, so it counts only for one that a rule names. */
static bool is_crash(const struct trigger_rule *rule, const struct death *death)
{
	return death->signal != SIGKILL || !selector_is_empty(&rule->tasks);
}

static void identify(struct session *session, const struct death *death, struct thread_info *who)
{
	*who = (struct thread_info){ .tid = death->tid,
				     .comm = "[unknown]",
				     .process_comm = "[unknown]" };
	if (*death->process_comm) {
		memcpy(who->comm, death->comm, COMM_SIZE);
		memcpy(who->process_comm, death->process_comm, COMM_SIZE);
	} else if (session) {
		session_catch_up(session);
		addr_spaces_thread(session->spaces, death->tid, death->time_ns, who);
	}
	who->pid = death->pid;
}

static void handle_death(struct service *service, const struct death *death,
			 const struct thread_info *who)
{
	const char *name = who->process_comm;
	const char *signal = fatal_signal_name(death->signal);
	bool killed = death->signal == SIGKILL, named = signal && !killed;
	CLEANUP(free)
	char *detail = xasprintf("%s (process %d, thread %d) %s%s%s", name, death->pid, death->tid,
				 killed ? "was killed" : "crashed", named ? " with " : "",
				 named ? signal : "");
	struct crash crash = {
		.trigger = { .kind = "crash",
			     .detail = detail,
			     .tid = death->tid,
			     .start_ns = death->time_ns,
			     .end_ns = death->time_ns,
			     .signal = signal,
			     .has_address = death->has_address,
			     .address = death->address },
		.pid = death->pid,
		.name = name,
		.why_paused = service->reason ?: "capture had stopped",
	};

	for (size_t i = 0; i < service->config.nr_rules; i++) {
		const struct trigger_rule *rule = &service->config.rules[i];

		if (rule->crash && is_crash(rule, death) && task_matches(&rule->tasks, who))
			crash.rules[crash.nr_rules++] = rule;
	}
	if (!killed || crash.nr_rules)
		events_post_crash(service->events, &crash.trigger, death->pid, name);
	if (crash.nr_rules)
		monitor_crash(service->monitor, &crash);
}

void crashes_read(struct service *service)
{
	struct thread_info who;
	struct death death;

	while (service->deaths && service->deaths->ops->read(service->deaths, &death)) {
		identify(service->session, &death, &who);
		handle_death(service, &death, &who);
	}
}

static int on_deaths(sd_event_source *source, int fd, uint32_t events, void *service)
{
	crashes_read(service);
	return 0;
}

static int listen_for_deaths(struct service *service)
{
	CLEANUP(deaths_close) struct deaths *deaths = NULL;
	int err = deaths_open(&deaths);

	if (err)
		return err;
	errno = -sd_event_add_io(service->event, &service->deaths_event, deaths->fd, EPOLLIN,
				 on_deaths, service);
	if (errno)
		return fail_errno("cannot wait for deaths: %m");
	log_info("hearing of crashes from %s", deaths->name);
	service->deaths = TAKE(deaths);
	return 0;
}

void crashes_close(struct service *service)
{
	service->deaths_event = sd_event_source_unref(service->deaths_event);
	deaths_close(TAKE(service->deaths));
	free(TAKE(service->crash_warning));
}

/* To begin listening patches the kernel's code, of which kernel trace needs a true copy. */
static bool traces_kernel(const struct service *service)
{
	return service->config.capture.levels != LEVELS_USER ||
	       (service->shared_settings && service->shared_settings->levels != LEVELS_USER);
}

int crashes_listen_for_events(struct service *service)
{
	if (service->deaths || service->options->replay)
		return 0;
	if (traces_kernel(service))
		return fail(EBUSY, "with kernel trace that takes a [crash] section");
	return listen_for_deaths(service);
}

void crashes_configure(struct service *service)
{
	free(TAKE(service->crash_warning));
	if (!config_has_rule(&service->config, true) || service->options->replay) {
		if (!followers_any(service))
			crashes_close(service);
		return;
	}
	if (service->deaths)
		return;
	if (service->config.capture.source != SOURCE_PERF)
		modprobe_csmon();
	if (listen_for_deaths(service))
		service->crash_warning = xasprintf("[crash] has no effect: %s", failure());
}

void crashes_tick(struct service *service)
{
	struct deaths *deaths = service->deaths;

	if (!deaths)
		return;
	if (deaths->ops->tick)
		deaths->ops->tick(deaths);
	if (deaths->lost && !service->crash_warning)
		service->crash_warning = xstrdup(LOST_WARNING);
	deaths->lost = false;
}
