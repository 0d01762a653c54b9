// SPDX-License-Identifier: MIT
/* The source of chunks that csmon.ko drains from the hardware. */
#include <stdio.h>
#include <string.h>

#include "util/log.h"
#include "trace/module-abi.h"
#include "process/cgroup.h"
#include "capture/module/advice.h"
#include "capture/module/link.h"
#include "capture/module/sched-rings.h"

/* A flush that finds a ring full empties it and tries again. */
#define MAX_FLUSHES 8

struct module_source {
	struct source source;
	struct source_ops ops;
	struct module *module;
	struct sched_rings *sched; /* or NULL */
	struct record_list queue; /* taken out of the rings; those before ->next were read */
	size_t next;
	struct untraced_cpu *untraced;
};

static struct module_source *of(struct source *source)
{
	return container_of(source, struct module_source, source);
}

struct module *module_of_source(struct source *source)
{
	return of(source)->module;
}

static int select_processes(struct source *source, const int32_t *pids, size_t count)
{
	return module_select(of(source)->module, pids, count);
}

static int start(struct source *source)
{
	return module_command(of(source)->module, CSMON_CMD_START);
}

static void log_faults(struct module *module)
{
	struct csmon_problem problem;

	while (module_next_fault(module, &problem))
		log_warning("hardware fault: %s", module_error_text(&problem).s);
}

/* Queues the oldest chunk, behind the scheduling events that it needs.  Returns as read() does. */
static int queue_chunk(struct module_source *self, uint64_t *end_ns)
{
	CLEANUP(record_put) struct record record = record_of_chunk(NULL);
	int got = module_read(self->module, &record.chunk);

	*end_ns = got > 0 ? record.chunk->end_ns : 0;
	if (self->sched && got >= 0)
		sched_rings_read(self->sched, *end_ns, record_list_add, &self->queue);
	if (got > 0)
		record_list_add(&self->queue, &record);
	return got;
}

static int read_record(struct source *source, struct record *record)
{
	struct module_source *self = of(source);
	uint64_t end_ns;
	int got;

	*record = record_of_chunk(NULL);
	if (self->next == self->queue.count) {
		record_list_clear(&self->queue);
		self->next = 0;
		got = queue_chunk(self, &end_ns);
		if (got <= 0)
			log_faults(self->module);
		if (!self->queue.count)
			return got;
	}
	*record = self->queue.records[self->next];
	self->queue.records[self->next++] = record_of_chunk(NULL);
	return 1;
}

/* Takes no more than was there, so that a fast source cannot keep it going. */
static int make_room(struct module_source *self)
{
	uint64_t until_ns = now_ns(), end_ns;
	int got;

	do {
		got = queue_chunk(self, &end_ns);
	} while (got > 0 && end_ns < until_ns);
	return MIN(got, 0);
}

/* Once a capture has ended, everything is queued, and read() tells how it ended. */
static int unless_ended(int err)
{
	return err == -EBADFD ? 0 : err;
}

static int flush(struct source *source)
{
	int err = module_command(of(source)->module, CSMON_CMD_FLUSH);

	for (int tries = 1; err == -ENOSPC && tries < MAX_FLUSHES; tries++)
		err = make_room(of(source)) ?: module_command(of(source)->module, CSMON_CMD_FLUSH);
	if (err == -ENOSPC)
		return fail(ENOSPC,
			    "trace arrives faster than it can be flushed; raise capture.ring");
	return unless_ended(err);
}

static int stop(struct source *source)
{
	return unless_ended(module_command(of(source)->module, CSMON_CMD_STOP));
}

static int strobe(struct source *source, const struct strobe *strobes, size_t count)
{
	return unless_ended(module_strobe(of(source)->module, strobes, count));
}

static int set_guests(struct source *source, const struct guests *guests)
{
	return unless_ended(module_set_guests(of(source)->module, guests));
}

static bool wants_loan_back(struct source *source, unsigned int sink)
{
	return loans_are_wanted_back(of(source)->module->loans, sink);
}

static void get_health(struct source *source, struct source_health *health)
{
	struct module_source *self = of(source);
	const struct module *module = self->module;

	*health = (struct source_health){ 0 };
	if (module_status(self->module)) {
		snprintf(health->last_fault, sizeof(health->last_fault), "%s", failure());
		return;
	}
	health->worst_stall_ns = module->status.worst_stall_ns;
	health->faults = module->status.faults;
	health->ring_percent = module->status.ring_percent;
	snprintf(health->last_fault, sizeof(health->last_fault), "%s", module->status.problem.text);

	self->untraced = xrealloc(self->untraced, module->nr_untraced + 1, sizeof(*self->untraced));
	for (size_t i = 0; i < module->nr_untraced; i++) {
		struct untraced_cpu *cpu = &self->untraced[i];

		cpu->cpu = module->untraced[i].cpu;
		snprintf(cpu->reason, sizeof(cpu->reason), "%.*s", (int)sizeof(cpu->reason) - 1,
			 module->untraced[i].text);
	}
	health->untraced = self->untraced;
	health->nr_untraced = module->nr_untraced;
}

static void close_source(struct source *source)
{
	struct module_source *self = of(source);

	record_list_clear(&self->queue);
	sched_rings_free(self->sched);
	module_close(self->module);
	trace_config_clear(&source->config);
	free(source->warning);
	free(self->untraced);
	free(self);
}

static const struct source_ops module_ops = {
	.select = select_processes,
	.start = start,
	.read = read_record,
	.flush = flush,
	.stop = stop,
	.wants_loan_back = wants_loan_back,
	.set_guests = set_guests,
	.health = get_health,
	.close = close_source,
};

/* The rings for scheduling events take some megabytes for each CPU. */
static int configure(struct module_source *self, const struct source_request *request)
{
	struct source_request less = *request;
	int err = module_configure(self->module, request, NULL, 0);

	if (!err || !request->sched || self->module->layout ||
	    self->module->status.problem.cause != CSMON_CAUSE_NO_MEMORY)
		return err;
	self->source.warning = xasprintf(NO_SCHED_WARNING "memory is short; lower capture.ring");
	less.sched = false;
	return module_configure(self->module, &less, NULL, 0);
}

int module_source_new(struct module *module, const struct source_request *request,
		      struct source **source)
{
	struct module_source *self = xcalloc(1, sizeof(*self));
	int err;

	self->module = module;
	err = configure(self, request);
	if (!err)
		err = module_layout_read(self->module->layout, CSMON_DEVICE, &self->source.config);
	if (err) {
		close_source(&self->source);
		return err;
	}
	if (request->cgroup && !cgroup_exists(request->cgroup, false))
		log_warning("there is no cgroup %s, in v2 or under a v1 controller; it will be "
			    "traced if it appears",
			    request->cgroup);
	if (self->module->sched_map)
		self->sched = sched_rings_new(&self->module->sched_layout, self->module->sched_map);
	self->ops = module_ops;
	if (module_can_strobe(self->module))
		self->ops.strobe = strobe;
	self->source.ops = &self->ops;
	self->source.name = "module";
	self->source.fd = self->module->fd;
	*source = &self->source;
	return 0;
}

int module_source_open(const struct source_request *request, struct source **source)
{
	struct module *module = NULL;

	return module_open(&module) ?: module_source_new(module, request, source);
}
