// SPDX-License-Identifier: MIT
/* Starting, reloading and stopping, and the event loop in between. */
#include "csmond/service.h"

#include <signal.h>
#include <string.h>
#include <systemd/sd-daemon.h>

#include "util/log.h"
#include "util/privilege.h"
#include "util/thread.h"
#include "csmond/crash-loop.h"

#define USEC_PER_SEC 1000000
#define TICK_SLACK_USEC 100000

static bool same_capture(const struct config *a, const struct config *b)
{
	const struct capture_settings left = feed_settings(a), right = feed_settings(b);

	/* Listening for deaths patches the kernel's code, of which kernel trace needs a true copy. */
	if (left.levels != LEVELS_USER && config_has_rule(a, true) != config_has_rule(b, true))
		return false;
	return settings_equal(&left, &right);
}

static int apply(struct service *service, const struct config *config)
{
	bool restart = !service->options->replay && service->state != STATE_PAUSED &&
		       !service->share &&
		       (!service->monitor->session || !same_capture(&service->config, config));

	if (restart && service->monitor->session)
		feed_stop(service, STATE_WAITING, "the capture settings have changed");
	memcpy(&service->config, config, sizeof(*config));
	monitor_configure(service->monitor);
	crashes_configure(service);
	return restart ? feed_start(service) : 0;
}

int service_reload(struct service *service)
{
	CLEANUP(free) struct config *fresh = xcalloc(1, sizeof(*fresh));
	CLEANUP(free) struct config *old = xcalloc(1, sizeof(*old));
	CLEANUP(free) char *why = NULL;
	int err = config_load(&service->options->config, fresh);
	bool tried = !err;

	memcpy(old, &service->config, sizeof(*old));
	err = err ?: apply(service, fresh);
	if (!err) {
		log_info("reloaded the configuration");
		status_update(service, true);
		return 0;
	}
	why = xasprintf("%s; the old settings are kept", failure());
	log_error("%s", why);
	if (tried && apply(service, old))
		feed_stop(service, STATE_FAILED, failure());
	return fail(-err, "%s", why);
}

static int on_signal(sd_event_source *source, const struct signalfd_siginfo *info, void *context)
{
	struct service *service = context;

	if (info->ssi_signo != SIGHUP)
		return sd_event_exit(service->event, 0);
	service_reload(service);
	return 0;
}

static int on_monitor(sd_event_source *source, int fd, uint32_t events, void *context)
{
	struct service *service = context;

	monitor_dispatch(service->monitor);
	feed_continue(service);
	return 0;
}

static int on_tick(sd_event_source *source, uint64_t usec, void *context)
{
	struct service *service = context;
	uint64_t beat_ns = decode_thread_heartbeat_ns(service->monitor->decoding);

	/* Before the tick drops the last trace of threads that have ended. */
	crashes_read(service);
	feed_tick(service);
	clients_tick(service);
	share_tick(service);
	crashes_tick(service);
	status_update(service, false);
	/* Not sd_event_set_watchdog(): the decoding thread must be alive too. */
	if (beat_ns != service->beat_ns)
		sd_notify(0, "WATCHDOG=1");
	service->beat_ns = beat_ns;
	sd_event_source_set_time(source, now_ns() / NSEC_PER_USEC + USEC_PER_SEC);
	return sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
}

/* Before any thread starts, so that all have these signals blocked. */
static int make_loop(struct service *service)
{
	static const int signals[] = { SIGTERM, SIGINT, SIGHUP };
	int err = sd_event_new(&service->event);
	sigset_t blocked;

	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	sigemptyset(&blocked);
	for (size_t i = 0; err >= 0 && i < ARRAY_SIZE(signals); i++) {
		sigaddset(&blocked, signals[i]);
		sigprocmask(SIG_BLOCK, &blocked, NULL);
		err = sd_event_add_signal(service->event, NULL, signals[i], on_signal, service);
	}
	if (err >= 0)
		err = sd_event_add_time(service->event, NULL, CLOCK_MONOTONIC,
					now_ns() / NSEC_PER_USEC + USEC_PER_SEC / 2,
					TICK_SLACK_USEC, on_tick, service);
	return err < 0 ? fail(-err, "cannot make the event loop: %s", strerror(-err)) : 0;
}

static void log_snapshot(void *context, const struct save_job *job, const char *path)
{
	const char *detail = job->slice->trigger.detail;

	log_info("saved %s%s%s%s%s", path, *detail ? ": " : "", detail, job->cause ? ": " : "",
		 job->cause ?: "");
}

static int start_monitor(struct service *service)
{
	const struct options *options = service->options;
	struct monitor_options monitor = {
		.pace = options->replay && !options->rate ? PACE_BACKPRESSURE : PACE_BUDGET,
		.state_dir = options->state_dir,
		.on_stats = publish,
		.on_saved = log_snapshot,
		.context = &service->publisher,
		.events = service->events,
	};
	int err;

	service->in_crash_loop = crash_loop_arm(options->state_dir);
	if (service->in_crash_loop) {
		log_warning(CRASH_LOOP_WARNING);
		monitor.pace = PACE_NONE;
	}
	err = monitor_start(&monitor, &service->config, &service->monitor);
	if (err)
		return err;
	errno = -sd_event_add_io(service->event, NULL, monitor_fd(service->monitor), EPOLLIN,
				 on_monitor, service);
	return errno ? fail_errno("cannot make the event loop: %m") : 0;
}

/* docs/security.md says what each is for.  A reload opens everything anew. */
static int drop_privileges(void)
{
	static const cap_value_t needed[] = {
		CAP_SYS_ADMIN, CAP_SYS_PTRACE, CAP_DAC_READ_SEARCH, CAP_IPC_LOCK,
		CAP_NET_ADMIN, CAP_SYSLOG,     CAP_SYS_RAWIO,	    CAP_SYS_NICE,
	};

	return privilege_keep(needed, ARRAY_SIZE(needed));
}

static int start(struct service *service)
{
	const struct options *options = service->options;
	int err = config_load(&options->config, &service->config);

	err = err ?: publisher_open(&service->publisher, options->run_dir);
	err = err ?: make_loop(service);
	err = err ?: followers_open(service);
	err = err ?: start_monitor(service);
	err = err ?: clients_listen(service);
	if (err)
		return err;
	store_tidy(&(struct store){ options->state_dir });
	crashes_configure(service);
	err = feed_start(service);
	if (err || options->replay)
		return err;
	/* The ring fills while this thread waits for a CPU.  The others have a backlog. */
	if (thread_favour_self())
		log_warning("%s; without CAP_SYS_NICE, busy CPUs may cost trace", failure());
	return drop_privileges();
}

static void stop(struct service *service)
{
	clients_close(service);
	if (service->monitor && (service->monitor->session || service->reason)) {
		crashes_read(service);
		feed_stop(service, STATE_ENDED, "csmond was stopped");
		monitor_drain(service->monitor);
	}
	feed_close(service);
	crashes_close(service);
	monitor_stop(service->monitor);
	followers_close(service);
	sd_event_unref(service->event);
	publisher_close(&service->publisher);
	quality_clear(&service->logged);
	free(service->reason);
}

int service_run(const struct options *options)
{
	CLEANUP(free) struct service *service = xcalloc(1, sizeof(*service));
	CLEANUP(free) char *why = NULL;
	int err;

	service->options = options;
	service->publisher = (struct publisher){ .dir = -1, .lock = -1 };
	err = start(service);
	if (!err) {
		/* So that `cat /run/csmon/stats` works as soon as `systemctl start` returns. */
		decode_thread_sync(service->monitor->decoding);
		sd_notify(0, "READY=1");
		errno = -sd_event_loop(service->event);
		err = errno ? fail_errno("the event loop failed: %m") : 0;
		sd_notify(0, "STOPPING=1");
		crash_loop_clear();
	}
	why = xstrdup(failure());
	stop(service);
	return err ? fail(-err, "%s", why) : 0;
}
