// SPDX-License-Identifier: MIT
#include "capture/filter.h"

#include <ctype.h>
#include <string.h>
#include <sys/eventfd.h>
#include <zlib.h>

#include "util/log.h"
#include "util/workqueue.h"
#include "process/lineage.h"

struct filter {
	const struct capture_settings *settings;
	struct addr_spaces *spaces;
	struct task_selector picked;
	/* Its PIDs, without those that an earlier capture has found and so needs to select. */
	int32_t new_pids[SELECTOR_MAX_PIDS];
	size_t nr_new_pids;
	bool selects;
	int32_t *selected; /* sorted */
	size_t nr_selected;
	struct workqueue *resolver; /* NULL if the settings name no code */
	int event;
	bool outdated; /* atomic */

	/* The resolver's, while it has a job. */
	struct source_request request;
	uint32_t fingerprint;
	int err;
	char *why;
};

/* The next item of a list, which it cuts up.  A C++ name may have commas of its own. */
static char *next_name(char **list)
{
	char *name = *list + strspn(*list, ", \t"), *end = name;

	for (int depth = 0; *end && (depth > 0 || *end != ','); end++)
		depth += !!strchr("(<", *end) - !!strchr(")>", *end);
	*list = end + !!*end;
	while (end > name && isblank((unsigned char)end[-1]))
		end--;
	*end = '\0';
	return *name ? name : NULL;
}

static int resolve_ranges(const struct capture_settings *settings, const struct scope *scope,
			  struct source_request *request)
{
	CLEANUP(free) char *list = xstrdup(settings->range);
	int err = 0;

	if (!*list && *settings->object)
		return resolve_object(scope, request->ranges, &request->nr_ranges);
	for (char *rest = list, *name; !err && (name = next_name(&rest));)
		err = resolve_function(scope, name, request->ranges, &request->nr_ranges);
	return err;
}

static int resolve_point(const struct scope *scope, const char *name, struct code_range *point)
{
	/* The points may lie outside the file that is traced between them. */
	const struct scope anywhere = { scope->process, scope->kernel, "" };
	struct code_range found;
	int err;

	if (!*name)
		return 0;
	err = resolve_code(&anywhere, name, &found);
	if (err)
		return err;
	if (point->start && point->start != found.start)
		return fail(ENOTUNIQ,
			    "%s has another address in each process that the filter picks, "
			    "and trace can start or stop at only one; pick one process by pid",
			    name);
	*point = found;
	return 0;
}

static int resolve_in(const struct capture_settings *settings, struct addr_spaces *spaces,
		      const struct process *process, struct source_request *request)
{
	const struct scope scope = { process,
				     settings->levels != LEVELS_USER ? &spaces->kernel : NULL,
				     settings->object };
	int err = resolve_ranges(settings, &scope, request);

	err = err ?: resolve_point(&scope, settings->start, &request->start);
	return err ?: resolve_point(&scope, settings->stop, &request->stop);
}

static bool picks_any(const struct filter *filter, const struct addr_spaces *spaces)
{
	for (const struct process *p = spaces->alive; p; p = p->hh.next) {
		if (process_matches(&filter->picked, p))
			return true;
	}
	return false;
}

/* Names are looked up in the processes that are picked, or once those have ended in their @heirs. */
static bool is_searched(const struct filter *filter, const struct addr_spaces *spaces,
			const struct process *process, bool heirs)
{
	return heirs ? process_is_selected(spaces, process) :
		       process_matches(&filter->picked, process);
}

/* A name need not be in every process that is picked, but it must be in one. */
static int resolve_all(const struct filter *filter, struct addr_spaces *spaces,
		       struct source_request *request)
{
	int result = fail(ESRCH, "no process that the filter picks is running");
	bool heirs = !picks_any(filter, spaces);

	if (filter->settings->levels == LEVELS_KERNEL)
		return resolve_in(filter->settings, spaces, NULL, request);
	for (const struct process *p = spaces->alive; p; p = p->hh.next) {
		int err;

		if (!is_searched(filter, spaces, p, heirs))
			continue;
		err = resolve_in(filter->settings, spaces, p, request);
		if (err && err != -ENOENT)
			return err;
		result = result ? err : 0;
	}
	if (heirs && result == -ENOENT)
		return fail(ESRCH, "no process that the filter picks is running");
	return result;
}

static uint32_t hash_mappings(uint32_t hash, const struct process *process)
{
	size_t count;
	CLEANUP(free) struct region *regions = process_regions(process, &count);

	for (size_t i = 0; i < count; i++) {
		const struct mapping *m = &regions[i].mapping;
		const uint64_t key[] = { process->pid, m->start, m->offset, image_id(m->image) };

		if (regions[i].life.until_ns == TIME_NEVER)
			hash = crc32(hash, (const uint8_t *)key, sizeof(key));
	}
	return hash;
}

/* Of all the mappings in which names are looked up. */
static uint32_t fingerprint(const struct filter *filter, const struct addr_spaces *spaces)
{
	uint32_t hash = hash_mappings(0, &spaces->kernel);

	for (const struct process *p = spaces->alive; p; p = p->hh.next) {
		if (process_matches(&filter->picked, p))
			hash = hash_mappings(hash, p);
	}
	return hash;
}

static bool has_range(const struct source_request *request, const struct code_range *range)
{
	for (size_t i = 0; i < request->nr_ranges; i++) {
		if (request->ranges[i].start == range->start &&
		    request->ranges[i].end == range->end)
			return true;
	}
	return false;
}

/* One of several processes may have ended, and left a range unused. */
static bool covers(const struct source_request *old, const struct source_request *now)
{
	for (size_t i = 0; i < now->nr_ranges; i++) {
		if (!has_range(old, &now->ranges[i]))
			return false;
	}
	return old->start.start == now->start.start && old->stop.start == now->stop.start;
}

static void resolve_job(void *context)
{
	struct filter *filter = context;

	filter->fingerprint = fingerprint(filter, filter->spaces);
	filter->err = resolve_all(filter, filter->spaces, &filter->request);
	free(filter->why);
	filter->why = xstrdup(failure());
}

static void recheck_job(void *context)
{
	struct filter *filter = context;
	CLEANUP(addr_spaces_put) struct addr_spaces *spaces = addr_spaces_copy(filter->spaces);
	uint32_t before = filter->fingerprint;
	struct source_request now = { 0 };

	filter->fingerprint = fingerprint(filter, spaces);
	if (filter->fingerprint == before)
		return;
	/* While the process is not running, the old addresses stay. */
	if (!picks_any(filter, spaces) && filter->settings->levels != LEVELS_KERNEL)
		return;
	if (resolve_all(filter, spaces, &now) || covers(&filter->request, &now))
		return;
	__atomic_store_n(&filter->outdated, true, __ATOMIC_RELAXED);
	eventfd_write(filter->event, 1);
}

/* A process that an earlier capture has chosen may have ended, or its number be another's. */
static void follow(struct filter *filter)
{
	const struct task_selector *picked = &filter->picked;
	bool is_first;

	for (size_t i = 0; i < picked->nr_pids; i++) {
		if (!addr_spaces_followed(filter->spaces, picked->pids[i]))
			filter->new_pids[filter->nr_new_pids++] = picked->pids[i];
	}
	is_first = !addr_spaces_follow(filter->spaces, picked);
	filter->selects = !is_first && (picked->nr_pids || *picked->comm) &&
			  !filter->settings->traces_all;
}

int filter_open(const struct capture_settings *settings, struct addr_spaces *spaces,
		int32_t command, struct filter **filter)
{
	struct filter *made = xcalloc(1, sizeof(*made));
	int err = 0;

	made->settings = settings;
	made->spaces = spaces;
	settings_selector(settings, &made->picked);
	if (command && selector_is_empty(&made->picked))
		made->picked.pids[made->picked.nr_pids++] = command;
	follow(made);
	made->event = eventfd(0, EFD_CLOEXEC);
	if (made->event < 0)
		err = fail_errno("cannot set up the filter: %m");
	else if (settings_pick_code(settings))
		err = workqueue_start("csmon-filter", &made->resolver);
	if (err)
		filter_close(made);
	else
		*filter = made;
	return err;
}

void filter_close(struct filter *filter)
{
	if (!filter)
		return;
	workqueue_stop(filter->resolver);
	cleanup_close(&filter->event);
	free(filter->selected);
	free(filter->why);
	free(filter);
}

static void request_processes(const struct filter *filter, struct source_request *request)
{
	const struct capture_settings *settings = filter->settings;

	memcpy(request->pids, filter->new_pids, sizeof(request->pids));
	request->nr_pids = filter->nr_new_pids;
	request->comm = *settings->comm ? settings->comm : NULL;
	request->cgroup = *settings->cgroup ? settings->cgroup : NULL;
	request->selects = filter->selects;
}

int filter_resolve(struct filter *filter, struct source_request *request)
{
	const struct capture_settings *settings = filter->settings;

	filter->request = (struct source_request){
		.cpus = settings->cpus,
		.levels = settings->levels,
		.max_stall_ns = settings->max_stall_ns,
		.swap = settings->swap,
		.ring_size = settings->ring,
		.timestamps = settings->timestamps,
		.cycles = settings->cycles,
		.loan_size = settings->loan_size,
		.timestamp_cycles = settings->timestamp_cycles,
		.sched = settings->sched,
		.messages = settings->messages,
		.traces_own_program = settings->traces_own_program,
	};
	if (!settings->traces_all)
		request_processes(filter, &filter->request);
	if (filter->resolver) {
		workqueue_add(filter->resolver, resolve_job, filter);
		workqueue_flush(filter->resolver);
	}
	*request = filter->request;
	return filter->err ? fail(-filter->err, "%s", filter->why) : 0;
}

static int by_pid(const void *a, const void *b)
{
	return COMPARE(*(const int32_t *)a, *(const int32_t *)b);
}

int filter_select(struct filter *filter, struct source *source)
{
	size_t before = filter->nr_selected;
	int err;

	if (!filter->selects)
		return 0;
	for (const struct process *p = filter->spaces->alive; p; p = p->hh.next) {
		if (process_is_selected(filter->spaces, p) &&
		    !(before && bsearch(&p->pid, filter->selected, before, sizeof(p->pid), by_pid)))
			*APPEND(filter->selected, filter->nr_selected) = p->pid;
	}
	if (filter->nr_selected == before)
		return 0;
	err = source->ops->select(source, filter->selected + before, filter->nr_selected - before);
	qsort(filter->selected, filter->nr_selected, sizeof(*filter->selected), by_pid);
	return err ?: 1;
}

void filter_recheck(struct filter *filter)
{
	if (filter->resolver && !workqueue_pending(filter->resolver))
		workqueue_add(filter->resolver, recheck_job, filter);
}

bool filter_outdated(const struct filter *filter)
{
	return __atomic_load_n(&filter->outdated, __ATOMIC_RELAXED);
}

int filter_fd(const struct filter *filter)
{
	return filter->event;
}
