// SPDX-License-Identifier: MIT
/* Sharing the capture with `record` or `watch`, so that standing watches and [crash] go on. */
#include "csmond/service.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "util/log.h"
#include "process/lineage.h"
#include "process/procfs.h"
#include "capture/share/extract.h"
#include "capture/share/sender.h"
#include "capture/share/wire.h"
#include "service/control.h"
#include "service/share-request.h"

#define SEND_TIMEOUT_S 10
#define SEND_BUFFER (2 * MIB)
#define MIN_BACKLOG (8 * MIB)

struct share {
	struct service *service;
	struct share_request request;
	struct task_selector needed;
	struct capture_settings settings; /* which serve both */
	int fd;
	sd_event_source *event;
	struct sender *sender;
	bool is_sending, has_guests;
	uint64_t earlier_faults;
};

static struct source *source_of(const struct share *share)
{
	return share->service->session->source;
}

static int flush(struct share *share)
{
	struct source *source = source_of(share);
	int err = source->ops->flush(source);

	monitor_read_ready(share->service->monitor);
	return err ? fail(-err, "its last trace could not be flushed") : 0;
}

static void send_health(struct share *share)
{
	struct source_health health;

	source_of(share)->ops->health(source_of(share), &health);
	health.faults -= MIN(health.faults, share->earlier_faults);
	if (!health.faults)
		*health.last_fault = '\0';
	sender_push_health(share->sender, &health);
}

static void on_record(void *context, const struct record *record)
{
	struct share *share = context;

	if (share->is_sending || record->kind == RECORD_FORK)
		sender_push(share->sender, record);
}

static bool needs_whole(void *context, int32_t tid)
{
	struct share *share = context;
	struct thread_info thread;

	if (sender_has_guest(share->sender, tid))
		return true;
	addr_spaces_thread(share->service->session->spaces, tid, now_ns(), &thread);
	return !selector_is_empty(&share->needed) && task_matches(&share->needed, &thread);
}

static void add_guest(void *sender, const struct thread_info *thread, uint64_t exit_ns)
{
	if (exit_ns == TIME_NEVER)
		sender_add_guest(sender, thread->tid);
}

static int admit_guests(struct share *share)
{
	const struct capture_settings *needs = &share->request.needs;
	struct guests guests = { .reader = share->request.reader,
				 .max_stall_ns = share->request.apart ? needs->max_stall_ns : 0 };
	struct session *session = share->service->session;

	session_catch_up(session);
	for (size_t i = 0; i < needs->nr_pids; i++) {
		int32_t pid = proc_thread_pid(needs->pids[i]);

		if (!pid)
			continue;
		guests.pids[guests.nr_pids++] = pid;
		sender_add_guest(share->sender, pid);
		addr_spaces_add_guest(session->spaces, pid);
		addr_spaces_each_thread(session->spaces, pid, add_guest, share->sender);
	}
	monitor_set_tap(share->service->monitor,
			&(struct monitor_tap){ on_record, needs_whole, share });
	share->has_guests = true;
	return session->source->ops->set_guests(session->source, &guests);
}

static void dismiss_guests(struct share *share)
{
	struct source *source = source_of(share);

	monitor_set_tap(share->service->monitor, NULL);
	share->is_sending = false;
	if (share->has_guests)
		source->ops->set_guests(source, &(struct guests){ 0 });
	share->has_guests = false;
}

/*
 * Admitting guests forces a sync point on every unit.  A client that reads all trace must get
 * those; one that reads only guests' must get nothing from before them.
 */
static int start(struct share *share)
{
	int err;

	flush(share);
	share->is_sending = !share->request.apart;
	err = admit_guests(share);
	sender_admitted(share->sender);
	flush(share);
	share->is_sending = true;
	sender_synced(share->sender);
	return err;
}

static int obey(struct share *share, uint8_t order)
{
	int err;

	if (order == ORDER_START && !share->has_guests)
		return start(share);
	if (order != ORDER_FLUSH && order != ORDER_STOP)
		return fail(EPROTO, "it has sent an unknown order");
	err = flush(share);
	if (order == ORDER_FLUSH)
		return 0;
	dismiss_guests(share);
	return err;
}

static int on_order(sd_event_source *source, int fd, uint32_t events, void *context)
{
	struct share *share = context;
	struct service *service = share->service;
	uint8_t order;
	ssize_t len = recv(fd, &order, 1, MSG_DONTWAIT);

	if (len < 0 && errno == EAGAIN)
		return 0;
	if (len > 0 && !obey(share, order)) {
		send_health(share);
		sender_push_done(share->sender);
		return 0;
	}
	if (len > 0)
		log_warning("csmonctl no longer shares the capture: %s", failure());
	share_close(service);
	feed_follow_settings(service);
	return 0;
}

static void exempt_from_budget(void *decoding, uint64_t ns)
{
	decode_thread_exempt(decoding, ns);
}

static int start_sender(struct share *share)
{
	struct service *service = share->service;
	const struct sender_options options = {
		.fd = share->fd,
		.config = &source_of(share)->config,
		.apart = share->request.apart,
		.max_backlog = MAX(service->config.history_size / 2, MIN_BACKLOG),
		.on_work = exempt_from_budget,
		.context = service->monitor->decoding,
	};
	struct source_health health;
	int err;

	errno = -sd_event_add_io(service->event, &share->event, share->fd, EPOLLIN, on_order,
				 share);
	if (errno)
		return fail_errno("cannot wait for its orders: %m");
	control_reply(share->fd, 0,
		      json_pack("{sb sb}", "shared", true, "filtered",
				settings_pick_processes(&share->settings)));
	fcntl(share->fd, F_SETFL, 0);
	setsockopt(share->fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){ SEND_TIMEOUT_S },
		   sizeof(struct timeval));
	setsockopt(share->fd, SOL_SOCKET, SO_SNDBUFFORCE, &(int){ SEND_BUFFER }, sizeof(int));
	source_of(share)->ops->health(source_of(share), &health);
	share->earlier_faults = health.faults;
	err = sender_start(&options, &share->sender);
	if (err)
		return err;
	send_health(share);
	sender_push_done(share->sender);
	return 0;
}

static int check_source(const struct service *service)
{
	const struct session *session = service->monitor->session;

	if (!session)
		return fail(EXDEV, "the service is not tracing");
	if (!session->source->ops->set_guests || !extractor_can_read(&session->source->config))
		return fail(EXDEV, "the %s source cannot be shared", session->source->name);
	return 0;
}

static int agree(struct share *share, const json_t *json, int32_t peer)
{
	struct service *service = share->service;
	int err = check_source(service) ?: share_request_parse(json, &share->request);

	if (!err && share->request.reader != peer)
		return fail(EXDEV, "it is in another PID namespace");
	share->settings = feed_settings(&service->config);
	settings_selector(&share->request.needs, &share->needed);
	return err ?: share_request_merge(&share->request, &share->settings);
}

int share_open(struct service *service, int fd, const json_t *request, int32_t peer)
{
	CLEANUP(free) struct share *made = xcalloc(1, sizeof(*made));
	CLEANUP(free) char *why = NULL;
	int err;

	made->service = service;
	err = agree(made, request, peer);
	if (err)
		return err;
	service->shared_settings = &made->settings;
	feed_follow_settings(service);
	made->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	service->share = TAKE(made);
	err = check_source(service) ?: start_sender(service->share);
	if (!err) {
		log_info("sharing the capture with csmonctl (process %d)", peer);
		return 0;
	}
	why = xstrdup(failure());
	share_close(service);
	feed_follow_settings(service);
	return fail(-err, "%s", why);
}

int32_t share_reader(const struct service *service)
{
	return service->share ? service->share->request.reader : 0;
}

void share_tick(struct service *service)
{
	if (service->share && service->share->is_sending)
		send_health(service->share);
}

void share_close(struct service *service)
{
	struct share *share = TAKE(service->share);

	if (!share)
		return;
	dismiss_guests(share);
	sd_event_source_unref(share->event);
	sender_stop(share->sender);
	cleanup_close(&share->fd);
	service->shared_settings = NULL;
	free(share);
}
