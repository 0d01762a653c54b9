// SPDX-License-Identifier: MIT
#include "csmond/service.h"

#include "util/log.h"

/* At one wake-up, so that a flood cannot starve the clients and the watchdog. */
#define CHUNKS_AT_ONCE 16
/* A source lends memory in pieces of some megabytes. */
#define MIN_LOAN_SIZE (16 * MIB)
#define FIRST_RETRY_NS NSEC_PER_SEC
#define LAST_RETRY_NS (300 * NSEC_PER_SEC)

struct capture_settings feed_settings(const struct config *config)
{
	struct capture_settings settings = config->capture;

	settings.loan_size = MAX(config->history_size, MIN_LOAN_SIZE);
	for (size_t i = 0; i < config->nr_rules; i++) {
		if (rule_needs_trace(&config->rules[i])) {
			settings_for_watch(&settings);
			settings_fit_timestamps(&settings, config->rules[i].over_ns);
		}
	}
	return settings;
}

static struct capture_settings settings_due(const struct service *service)
{
	return service->shared_settings ? *service->shared_settings :
					  feed_settings(&service->config);
}

void feed_stop(struct service *service, enum state state, const char *reason)
{
	CLEANUP(free) char *why = reason ? xstrdup(reason) : NULL;

	share_close(service);
	if (service->monitor->session) {
		monitor_detach(service->monitor);
		session_suspend(service->session);
	}
	status_set(service, state, why);
}

void feed_close(struct service *service)
{
	if (!service->session)
		return;
	service->session_event = sd_event_source_unref(service->session_event);
	monitor_forget(service->monitor);
	session_close(TAKE(service->session));
}

static void give_up(struct service *service)
{
	service->retry_delay_ns = MIN(MAX(2 * service->retry_delay_ns, FIRST_RETRY_NS),
				      LAST_RETRY_NS);
	service->retry_ns = now_ns() + service->retry_delay_ns;
	feed_stop(service, STATE_FAILED, failure());
}

/* The session stays, so that its history can still be saved. */
static void end_replay(struct service *service, int err)
{
	service->session_event = sd_event_source_unref(service->session_event);
	decode_thread_finish(service->monitor->decoding);
	if (err == -ENODATA)
		status_set(service, STATE_ENDED, NULL);
	else
		status_set(service, STATE_FAILED, failure());
}

static int on_readable(sd_event_source *source, int fd, uint32_t events, void *context)
{
	struct service *service = context;
	struct monitor *monitor = service->monitor;
	int got = 1;

	if (session_outdated(service->session)) {
		feed_stop(service, STATE_WAITING, "the code that the filter names has moved");
		feed_resume(service);
		return 0;
	}
	for (int i = 0; got > 0 && i < CHUNKS_AT_ONCE; i++) {
		got = session_read(service->session, monitor_push, monitor);
		if (got > 0 && monitor_is_full(monitor))
			return sd_event_source_set_enabled(source, SD_EVENT_OFF);
	}
	if (got >= 0)
		return 0;
	if (service->options->replay) {
		end_replay(service, got);
		return 0;
	}
	if (got == -ENODATA)
		failure_set("the trace source has stopped");
	give_up(service);
	return 0;
}

static int open_session(struct service *service, struct session **session)
{
	const struct options *options = service->options;

	if (options->replay)
		return session_replay(options->replay, options->symfs, options->loop, options->rate,
				      session);
	return session_open(&service->settings, NULL, session);
}

/* In place of the one that it has, if any. */
static int add_session(struct service *service)
{
	CLEANUP(session_close) struct session *session = NULL;
	int err = service->session ? session_open_after(service->session, &session) :
				     open_session(service, &session);

	if (err)
		return err;
	feed_close(service);
	errno = -sd_event_add_io(service->event, &service->session_event, session->fd, EPOLLIN,
				 on_readable, service);
	if (errno)
		return fail_errno("cannot wait for trace: %m");
	/* A replay is always readable, and must not keep signals and clients waiting. */
	sd_event_source_set_priority(service->session_event,
				     SD_EVENT_PRIORITY_NORMAL + !!service->options->replay);
	service->session = TAKE(session);
	return 0;
}

static int open_capture(struct service *service)
{
	const struct capture_settings *settings = &service->settings;
	int err = 0;

	service->settings = settings_due(service);
	if (!service->session)
		return add_session(service);
	if (!session_can_resume(service->session, settings)) {
		log_info("dropping the history, since it holds kernel trace");
		err = add_session(service);
	}
	return err ?: session_resume(service->session, settings);
}

int feed_start(struct service *service)
{
	int err = open_capture(service);

	if (err == -ESRCH) {
		service->retry_ns = 0;
		status_set(service, STATE_WAITING, failure());
		return 0;
	}
	if (err)
		return err;
	err = session_start(service->session);
	if (err) {
		session_suspend(service->session);
		return err;
	}
	monitor_attach(service->monitor, service->session);
	service->retry_ns = now_ns() + LAST_RETRY_NS;
	status_set(service, STATE_TRACING, NULL);
	return 0;
}

void feed_resume(struct service *service)
{
	if (feed_start(service))
		give_up(service);
}

void feed_follow_settings(struct service *service)
{
	const struct capture_settings due = settings_due(service);

	if (!service->monitor->session || settings_equal(&due, &service->settings))
		return;
	feed_stop(service, STATE_WAITING, "the capture settings have changed");
	feed_resume(service);
}

void feed_continue(struct service *service)
{
	if (service->session_event)
		sd_event_source_set_enabled(service->session_event, SD_EVENT_ON);
}

void feed_tick(struct service *service)
{
	monitor_tick(service->monitor);
	if (service->options->replay || service->state == STATE_PAUSED ||
	    now_ns() < service->retry_ns)
		return;
	/* A session that has run for this long resets the back-off. */
	if (service->monitor->session)
		service->retry_delay_ns = 0;
	else
		feed_resume(service);
}
