// SPDX-License-Identifier: MIT
/* The service's state, for stats.json, the journal and systemd. */
#include "csmond/service.h"

#include <string.h>
#include <systemd/sd-daemon.h>

#include "util/log.h"
#include "util/text.h"
#include "csmond/crash-loop.h"

static bool has_warning(const struct quality *quality, const char *warning)
{
	for (size_t i = 0; i < quality->nr_warnings; i++) {
		if (!strcmp(quality->warnings[i], warning))
			return true;
	}
	return false;
}

/* What was asked for and cannot be had.  Each goes to the journal when it first holds. */
static void add_shortcomings(struct service *service, struct status *status)
{
	const struct session *session = service->options->replay ? NULL : service->monitor->session;
	struct quality now = { 0 };

	if (service->crash_warning)
		quality_warn(&now, "%s", service->crash_warning);
	if (service->blind_ns)
		quality_warn(&now,
			     "[watch] and [crash] sections have missed %s of trace in all, while "
			     "csmonctl had borrowed the hardware",
			     text_duration(service->blind_ns).s);
	if (session)
		quality_merge(&now, session_quality(session));
	if (session && service->config.capture.max_rate && !session->source->ops->strobe)
		quality_warn(&now,
			     "capture.max_rate has no effect, because the %s source cannot strobe "
			     "here; set it to off",
			     session->source->name);
	for (size_t i = 0; i < now.nr_warnings; i++) {
		if (!has_warning(&service->logged, now.warnings[i]))
			log_warning("%s", now.warnings[i]);
	}
	quality_merge(&status->quality, &now);
	quality_clear(&service->logged);
	service->logged = now;
}

void status_update(struct service *service, bool at_once)
{
	struct status *status = monitor_status(service->monitor, service->state, service->reason);

	add_shortcomings(service, status);
	if (service->in_crash_loop)
		quality_warn(&status->quality, CRASH_LOOP_WARNING);
	decode_thread_set_status(service->monitor->decoding, status, at_once);
}

void status_set(struct service *service, enum state state, const char *reason)
{
	CLEANUP(free) char *before = TAKE(service->reason);
	CLEANUP(free) char *line = NULL;
	bool same = state == service->state && reason && before;

	service->state = state;
	service->reason = reason ? text_printable(reason) : NULL;
	if (same && !strcmp(before, service->reason))
		return;
	if (state == STATE_TRACING)
		line = xasprintf("tracing from the %s source",
				 service->monitor->session->source->name);
	else
		line = xasprintf("%s%s%s", state_names[state], reason ? ": " : "",
				 service->reason ?: "");
	log_line(state == STATE_FAILED ? LOG_ERR : LOG_INFO, "%s", line);
	sd_notifyf(0, "STATUS=%s", line);
	if (state == STATE_FAILED)
		events_post_fault(service->events, service->reason ?: "", 0, true);
	status_update(service, true);
}
