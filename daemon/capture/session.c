// SPDX-License-Identifier: MIT
#include "capture/session.h"

#include <signal.h>
#include <sys/epoll.h>

#include "util/log.h"
#include "process/lineage.h"
#include "capture/filter.h"
#include "capture/interrupts.h"
#include "capture/isolated.h"
#include "capture/launch.h"
#include "capture/replay.h"
#include "capture/sideband/kernel.h"
#include "capture/sideband/sideband.h"
#include "capture/untraced.h"

/* Trace can be older than its chunk: a unit holds its last bytes until more push them out. */
#define FORGET_MARGIN_NS (2 * NSEC_PER_SEC)
/* The source passes a choice on to children itself, so a further pass is only for a late fork. */
#define MAX_SELECT_PASSES 8

static struct session *session_new(void)
{
	struct session *session = xcalloc(1, sizeof(*session));

	session->fd = epoll_create1(EPOLL_CLOEXEC);
	return session;
}

static int watch(struct session *session, int fd)
{
	if (epoll_ctl(session->fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN }))
		return fail_errno("cannot wait for trace: %m");
	return 0;
}

/* A name that a held command lacks may be in a library that its loader has yet to map. */
static int resolve(struct session *session, struct source_request *request)
{
	int err = filter_resolve(session->filter, request);
	CLEANUP(free) char *unknown = NULL;
	int loaded;

	if (err != -ENOENT || !session->command)
		return err;
	unknown = xstrdup(failure());
	loaded = launch_load_libraries(session->command, session->spaces);
	if (loaded <= 0)
		return loaded ?: fail(ENOENT, "%s", unknown);
	sideband_drain(session->sideband, false);
	return filter_resolve(session->filter, request);
}

static int open_source(struct session *session)
{
	struct source_request request;
	int err = resolve(session, &request);

	if (!err && session->settings.spares_isolated)
		isolated_cpus(&request.isolated);
	if (!err && session->opener)
		return session->opener(session->opener_context, session, &request,
				       &session->source);
	return err ?: source_open(session->settings.source, &request, &session->source);
}

/* One that was traced before may have ended since, and left children. */
static int check_pids(const struct capture_settings *settings, struct addr_spaces *spaces)
{
	for (size_t i = 0; i < settings->nr_pids; i++) {
		if (!(spaces && addr_spaces_followed(spaces, settings->pids[i])) &&
		    kill(settings->pids[i], 0) && errno == ESRCH)
			return fail(EINVAL,
				    "there is no process %d; a comm or cgroup filter outlasts "
				    "a restart",
				    settings->pids[i]);
	}
	return 0;
}

/* One that could not be read is tried again. */
static void open_kernel(struct session *session)
{
	if (session->kernel_quality.incomplete) {
		kernel_close(TAKE(session->kernel));
		quality_clear(&session->kernel_quality);
	}
	if (!session->kernel) {
		session->kernel = kernel_open(session->spaces, &session->kernel_quality);
		session->kernel_started = false;
	}
	quality_merge(&session->quality, &session->kernel_quality);
}

static int open_sideband(struct session *session)
{
	int err = sideband_open(session->spaces, session->only_command ? session->command : 0,
				record_list_add, &session->undelivered, &session->sideband);

	return err ?: watch(session, sideband_fd(session->sideband));
}

static int open_capture(struct session *session)
{
	const struct capture_settings *settings = &session->settings;
	int err = filter_open(settings, session->spaces, session->command, &session->filter);

	/* With no names to look up, the hardware comes first, since it is the likelier to fail. */
	if (!err && !settings_pick_code(settings))
		err = open_source(session);
	if (!err && !session->sideband)
		err = open_sideband(session);
	if (!err && settings->levels != LEVELS_USER)
		open_kernel(session);
	if (!err && !session->source)
		err = open_source(session);
	if (err)
		return err;
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): source_open() has set it */
	if (session->source->warning)
		quality_warn(&session->quality, "%s", session->source->warning);
	interrupts_read(&session->source->config);
	session->untraced = untraced_finder_new(session->source, session->spaces, settings,
						session->only_command);
	return watch(session, session->source->fd) ?: watch(session, filter_fd(session->filter));
}

static void close_capture(struct session *session)
{
	untraced_finder_free(TAKE(session->untraced));
	if (session->source) {
		epoll_ctl(session->fd, EPOLL_CTL_DEL, session->source->fd, NULL);
		session->source->ops->close(session->source);
		session->source = NULL;
	}
	filter_close(TAKE(session->filter));
}

int session_open(const struct capture_settings *settings, char **argv, struct session **session)
{
	return session_open_by(NULL, NULL, settings, argv, session);
}

int session_open_by(source_opener opener, void *context, const struct capture_settings *settings,
		    char **argv, struct session **session)
{
	CLEANUP(session_close) struct session *made = session_new();
	int err = settings_check(settings, argv) ?: check_pids(settings, NULL);

	made->settings = *settings;
	made->opener = opener;
	made->opener_context = context;
	made->spaces = addr_spaces_new();
	made->only_command = argv && !settings_pick_processes(settings) && !settings->traces_all;
	if (!err && argv)
		err = launch_hold(argv, &made->command);
	err = err ?: open_capture(made);
	if (!err)
		*session = TAKE(made);
	return err;
}

void session_suspend(struct session *session)
{
	/* Closing the source patches the kernel, and the trace so far ran before that. */
	if (session->started)
		session_check_kernel(session);
	session->started = false;
	close_capture(session);
}

bool session_can_resume(const struct session *session, const struct capture_settings *settings)
{
	return !session->kernel || settings->levels != LEVELS_USER;
}

int session_open_after(struct session *old, struct session **session)
{
	CLEANUP(session_close) struct session *made = session_new();
	int err;

	session_catch_up(old);
	made->spaces = addr_spaces_new_after(old->spaces);
	err = open_sideband(made);
	if (!err)
		*session = TAKE(made);
	return err;
}

int session_resume(struct session *session, const struct capture_settings *settings)
{
	int err = settings_check(settings, false) ?: check_pids(settings, session->spaces);

	if (err)
		return err;
	session->settings = *settings;
	quality_clear(&session->quality);
	session_catch_up(session);
	err = open_capture(session);
	if (err) {
		CLEANUP(free) char *why = xstrdup(failure());

		close_capture(session);
		return fail(-err, "%s", why);
	}
	return 0;
}

int session_replay(const char *path, const char *symfs, bool loop, uint64_t rate,
		   struct session **session)
{
	CLEANUP(session_close) struct session *made = session_new();
	int err = input_open(path, symfs, &made->input);

	err = err ?: replay_source_open(made->input, loop, rate, &made->source);
	if (err)
		return err;
	made->spaces = addr_spaces_get(made->input->spaces);
	err = watch(made, made->source->fd);
	if (!err)
		*session = TAKE(made);
	return err;
}

void session_close(struct session *session)
{
	if (!session)
		return;
	if (session->command > 0 && !session->started)
		launch_abandon(session->command);
	close_capture(session);
	sideband_close(session->sideband);
	kernel_close(session->kernel);
	input_close(session->input);
	addr_spaces_put(session->spaces);
	cleanup_close(&session->fd);
	record_list_clear(&session->undelivered);
	quality_clear(&session->quality);
	quality_clear(&session->kernel_quality);
	free(session);
}

/* Hands the source the children that the filter has had under earlier captures, and between. */
static int select_children(struct session *session)
{
	int more = session->filter != NULL;

	for (int pass = 0; more > 0 && pass < MAX_SELECT_PASSES; pass++) {
		session_catch_up(session);
		more = filter_select(session->filter, session->source);
	}
	return MIN(more, 0);
}

int session_start(struct session *session)
{
	int err = select_children(session);

	if (err)
		return err;
	/* What was patched while the session was suspended spoils no trace. */
	if (session->kernel && session->kernel_started)
		kernel_refresh(session->kernel, true);
	else if (session->kernel)
		kernel_start(session->kernel);
	session->kernel_started = true;
	err = session->source->ops->start(session->source);
	if (!err && session->command)
		err = launch_release(session->command);
	session->started = !err;
	return err;
}

/* Trace that was decoded before a patch was noticed may be wrong, so that counts as a gap. */
static void refresh_kernel(struct session *session, bool all)
{
	if (!session->kernel || !session->source || !kernel_refresh(session->kernel, all))
		return;
	quality_warn(&session->quality,
		     "the kernel has patched its code, as for a tracepoint; trace of the patched "
		     "parts is left out for up to some seconds around each change");
	session->sideband_gaps += !session->command;
}

/* Reads the side-band up to now, which is after the end of @chunk, if there is one. */
static void read_sideband(struct session *session, struct chunk *chunk)
{
	session->sideband_gaps += sideband_drain(session->sideband,
						 chunk && chunk->gaps[GAP_POWER]);
	sideband_take_warnings(session->sideband, &session->quality);
	refresh_kernel(session, false);
	if (chunk) {
		chunk->gaps[GAP_SIDEBAND] += session->sideband_gaps;
		session->sideband_gaps = 0;
	}
}

static void find_untraced(struct session *session, const struct record *chunk)
{
	struct record_list *setuid_execs = sideband_setuid_execs(session->sideband);

	if (chunk)
		untraced_finder_add(session->untraced, chunk);
	untraced_finder_report(session->untraced, setuid_execs, &session->undelivered);
	record_list_clear(setuid_execs);
}

/* No chunk is left to carry a gap. */
static void check_code_at_end(struct session *session)
{
	refresh_kernel(session, true);
	if (!session->sideband)
		return;
	session->quality.incomplete |= sideband_check_files(session->sideband);
	if (session->command)
		sideband_finish(session->sideband);
	sideband_take_warnings(session->sideband, &session->quality);
}

int session_read(struct session *session, record_handler handler, void *context)
{
	struct source *source = session->source;
	struct record record;
	int got = 0;

	while (source && (got = source->ops->read(source, &record)) > 0 &&
	       record.kind != RECORD_TRACE) {
		untraced_finder_add(session->untraced, &record);
		handler(context, &record);
		record_put(&record);
	}
	if (session->sideband && got >= 0)
		read_sideband(session, got ? record.chunk : NULL);
	if (session->sideband)
		find_untraced(session, got > 0 ? &record : NULL);
	if (got == -ENODATA)
		check_code_at_end(session);
	for (size_t i = 0; i < session->undelivered.count; i++)
		handler(context, &session->undelivered.records[i]);
	record_list_clear(&session->undelivered);
	if (got > 0) {
		handler(context, &record);
		record_put(&record);
	}
	return got;
}

const struct quality *session_quality(const struct session *session)
{
	return session->input ? &session->input->quality : &session->quality;
}

void session_catch_up(struct session *session)
{
	if (session->sideband)
		session->sideband_gaps += sideband_drain(session->sideband, false);
}

void session_check_kernel(struct session *session)
{
	refresh_kernel(session, true);
	if (session->sideband)
		session->sideband_gaps += sideband_check_files(session->sideband);
}

void session_tick(struct session *session, uint64_t time_ns)
{
	if (session->input)
		return;
	if (time_ns > FORGET_MARGIN_NS)
		sideband_forget(session->sideband, time_ns - FORGET_MARGIN_NS);
	if (session->filter)
		filter_recheck(session->filter);
}

bool session_outdated(const struct session *session)
{
	return session->filter && filter_outdated(session->filter);
}

void session_keep_filter(struct session *session)
{
	static const char warning[] =
		"the code that the filter names is now at other addresses too, as after a "
		"restart, and is not traced there; start again, or drop the filter on code";

	epoll_ctl(session->fd, EPOLL_CTL_DEL, filter_fd(session->filter), NULL);
	filter_close(TAKE(session->filter));
	log_warning("%s", warning);
	quality_incomplete(&session->quality, "%s", warning);
}
