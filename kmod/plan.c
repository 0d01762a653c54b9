// SPDX-License-Identifier: GPL-2.0-only
#include <linux/acpi.h>
#include <linux/pid_namespace.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "links.h"
#include "patches.h"
#include "plan.h"

#define A64_SIZE 4

#define AUTO_RING_PER_CPU	SZ_8M
#define AUTO_RING_MEMORY_SHARE	32	/* it takes no more than one part in so many */

#define invalid_request(error, ...) \
	csmon_error_set(error, CSMON_CAUSE_REQUEST, NULL, __VA_ARGS__)

static int check_settings(const struct csmon_config *config, struct csmon_problem *error)
{
	unsigned int i, nr_cpus = 0;

	if (!config->levels || config->levels & ~(CSMON_LEVEL_USER | CSMON_LEVEL_KERNEL) ||
	    config->swap > CSMON_SWAP_QUIESCED || config->timestamps > CSMON_TIMESTAMPS_DENSE)
		return invalid_request(error, "invalid value for levels, swap or timestamps");
	if (config->ring_size < CSMON_RING_MIN || config->ring_size > CSMON_RING_MAX)
		return invalid_request(error, "the ring's size must be from 256K to 1G");
	if (config->max_stall_ns < CSMON_STALL_MIN || config->max_stall_ns > CSMON_STALL_MAX)
		return invalid_request(error, "the longest stall must be from 10 us to 200 ms");
	if (config->timestamp_cycles < 2 || config->timestamp_cycles > CSMON_MAX_COUNT)
		return invalid_request(error, "dense timestamps must be 2 to 65536 cycles apart");
	for (i = 0; i < config->nr_ranges; i++)
		if (config->ranges[i].start >= config->ranges[i].end)
			return invalid_request(error, "address range %u is empty", i + 1);
	if (config->start % A64_SIZE || config->stop % A64_SIZE)
		return invalid_request(error, "start and stop must be instruction addresses");
	if (config->start && config->start == config->stop)
		return invalid_request(error, "start and stop are the same address");

	for (i = 0; i < 32 * config->nr_cpu_words; i++) {
		if (!csmon_config_has_cpu(config, i))
			continue;
		if (i >= nr_cpu_ids || !cpu_possible(i))
			return invalid_request(error, "there is no CPU %u", i);
		nr_cpus++;
	}
	return config->nr_cpu_words && !nr_cpus ? invalid_request(error, "no CPU was chosen") : 0;
}

static int check_machine(const struct csmon_capture *capture, struct csmon_problem *error)
{
	const struct csmon_part *part;
	unsigned int i;

	/* The trace's thread IDs would mean nothing to the reader. */
	if (ns_of_pid(capture->opener) != &init_pid_ns)
		return csmon_error_set(error, CSMON_CAUSE_NAMESPACE, NULL,
				       "the reader is inside a PID namespace");
	csmon_for_each_part(&capture->topology, part, i)
		if (csmon_part_is_unit(part))
			return 0;
	if (!acpi_disabled)
		return csmon_error_set(error, CSMON_CAUSE_UNSUPPORTED, NULL,
				       "the module needs a device tree, and this machine has ACPI");
	return csmon_error_set(error, CSMON_CAUSE_NO_HARDWARE, NULL,
			       "the device tree describes no ETMv4 or ETE trace unit");
}

static bool is_planned(struct csmon_cpu *cpu)
{
	return cpu->tracer.part && !csmon_fault_is_raised(&cpu->fault);
}

static void identify_local(void *info)
{
	struct csmon_cpu *cpu = info;
	struct csmon_problem error;

	if (csmon_cpu_identify(cpu, &error))
		csmon_fault_set_final(&cpu->fault, &error);
}

static void examine_cpu(struct csmon_capture *capture, struct csmon_cpu *cpu)
{
	struct csmon_part *part = csmon_topology_unit(&capture->topology, cpu->number);
	struct csmon_problem error;

	if (!part) {
		csmon_error_set(&error, CSMON_CAUSE_NO_HARDWARE, NULL,
				"the device tree gives it no trace unit");
		csmon_fault_set_final(&cpu->fault, &error);
	} else if (csmon_path_error(part)) {
		csmon_fault_set_final(&cpu->fault, csmon_path_error(part));
	} else {
		cpu->tracer.part = part;
		cpu->isolated = part->sink->kind != CSMON_KIND_TRBE &&
				csmon_config_isolates(&capture->config, cpu->number);
		cpu->tracer.may_request_power = !of_property_read_bool(part->node,
								       "qcom,skip-power-up");
		cpu->tracer.loses_context =
			of_property_read_bool(part->node, "arm,coresight-loses-context-with-cpu");
		/* An offline CPU is identified when it comes online. */
		smp_call_function_single(cpu->number, identify_local, cpu, true);
	}
}

/* Fails if no CPU can be traced, with the most specific of the CPUs' errors. */
static int check_some_cpu(struct csmon_capture *capture, struct csmon_problem *error)
{
	const struct csmon_problem *best = NULL;
	unsigned int n;

	for_each_possible_cpu(n) {
		struct csmon_cpu *cpu = &capture->cpus[n];

		if (cpu->probes_only)
			continue;
		if (is_planned(cpu) && cpu->identified)
			return 0;
		if (csmon_fault_is_raised(&cpu->fault) &&
		    (!best || best->cause == CSMON_CAUSE_NO_HARDWARE))
			best = &cpu->fault.error;
	}
	if (!best)
		return csmon_error_set(error, CSMON_CAUSE_OFFLINE, NULL,
				       "every CPU that was chosen is offline");
	*error = *best;
	return csmon_error_errno(error);
}

/*
 * Only a CPU that feeds an ETR can renew its clock with sync probes, and an isolated one cannot be
 * asked to.  So if all of them are isolated, another joins just for that.
 */
static void add_probing_cpu(struct csmon_capture *capture, const struct csmon_part *sink)
{
	unsigned int n;

	for_each_possible_cpu(n) {
		struct csmon_cpu *cpu = &capture->cpus[n];

		if (cpu->identified && !cpu->isolated && cpu->tracer.part->sink == sink)
			return;
	}
	for_each_online_cpu(n) {
		const struct csmon_part *part = csmon_topology_unit(&capture->topology, n);
		struct csmon_cpu *cpu = &capture->cpus[n];

		if (!part || part->sink != sink || csmon_config_has_cpu(&capture->config, n) ||
		    csmon_config_isolates(&capture->config, n))
			continue;
		cpu->probes_only = true;
		examine_cpu(capture, cpu);
		if (cpu->identified)
			return;
	}
}

static int examine_cpus(struct csmon_capture *capture, struct csmon_problem *error)
{
	const struct csmon_cpu *reference = NULL;
	unsigned int n;
	int err = 0;

	for_each_possible_cpu(n) {
		struct csmon_cpu *cpu = &capture->cpus[n];

		if (csmon_config_has_cpu(&capture->config, n))
			examine_cpu(capture, cpu);
		if (cpu->identified) {
			err = err ?: csmon_tracer_check_request(&cpu->tracer, error);
			reference = cpu;
		}
	}
	for_each_possible_cpu(n)
		if (capture->cpus[n].isolated && is_planned(&capture->cpus[n]))
			add_probing_cpu(capture, capture->cpus[n].tracer.part->sink);
	for_each_possible_cpu(n)
		if (reference && !capture->cpus[n].identified)
			capture->cpus[n].tracer.info = reference->tracer.info;
	return err ?: check_some_cpu(capture, error);
}

static int init_sink(struct csmon_capture *capture, struct csmon_sink *sink, struct csmon_cpu *cpu,
		     struct csmon_problem *error)
{
	bool is_trbe = cpu->tracer.part->sink->kind == CSMON_KIND_TRBE;

	sink->ops = is_trbe ? &csmon_trbe_ops : &csmon_etr_ops;
	sink->config = &capture->config;
	sink->part = cpu->tracer.part->sink;
	sink->cpu = is_trbe ? cpu : NULL;
	sink->fault = is_trbe ? &cpu->fault : &sink->etr.fault;
	sink->wakeup = &capture->wakeup;
	raw_spin_lock_init(&sink->lock);
	csmon_proxy_init(sink);
	mutex_init(&sink->clock.lock);
	sink->clock.is_counter = is_trbe && capture->config.timestamps != CSMON_TIMESTAMPS_OFF;
	sink->clock.due = U64_MAX;
	sink->members = kcalloc(is_trbe ? 1 : nr_cpu_ids, sizeof(*sink->members), GFP_KERNEL);
	if (!sink->members)
		return csmon_error_no_memory(error, "a sink");
	return is_trbe ? csmon_trbe_claim(sink->part, error) : csmon_etr_init(sink, error);
}

static int join_sink(struct csmon_capture *capture, struct csmon_cpu *cpu,
		     struct csmon_problem *error)
{
	struct csmon_unit *info = &cpu->tracer.info;
	struct csmon_sink *sink;
	unsigned int i;
	int err;

	csmon_for_each_sink(capture, sink, i)
		if (!sink->cpu && sink->part == cpu->tracer.part->sink)
			break;
	if (i == capture->nr_sinks) {
		sink = kzalloc(sizeof(*sink), GFP_KERNEL);
		if (!sink)
			return csmon_error_no_memory(error, "a sink");
		capture->sinks[capture->nr_sinks++] = sink;
		err = init_sink(capture, sink, cpu, error);
		if (err)
			return err;
	}

	info->cpu = cpu->number;
	info->buffer = i;
	info->trace_id = CSMON_FIRST_TRACE_ID + sink->nr_members;
	if (info->trace_id == CSMON_SYNC_PROBE_TRACE_ID)
		return csmon_error_set(error, CSMON_CAUSE_REQUEST, sink->part,
				       "has trace IDs for only %u CPUs", sink->nr_members);
	sink->members[sink->nr_members++] = cpu;
	sink->proxy.nr_isolated += cpu->isolated;
	cpu->sink = sink;
	return 0;
}

static u64 available_memory(void)
{
	return (u64)si_mem_available() << PAGE_SHIFT;
}

/* With CSMON_A_RING_AUTO, a ring lasts about as long in a burst however many CPUs fill it. */
static u64 ring_size(const struct csmon_capture *capture, const struct csmon_sink *sink)
{
	if (!capture->config.ring_auto)
		return capture->config.ring_size;
	return max_t(u64, min_t(u64, (sink->nr_members + 1ULL) * AUTO_RING_PER_CPU,
				available_memory() / AUTO_RING_MEMORY_SHARE), CSMON_RING_DEFAULT);
}

/*
 * Too large an allocation would make the OOM killer end the programs that are being traced.  So the
 * rings must fit in half of the memory, and the spares get no more than half of what that leaves.
 */
static int check_memory(struct csmon_capture *capture, struct csmon_problem *error)
{
	u64 needed = capture->config.sched ? csmon_sched_size() : 0, available = available_memory();
	const struct csmon_sink *sink;
	unsigned int i;

	csmon_for_each_sink(capture, sink, i)
		needed += ring_size(capture, sink);
	if (needed > available / 2)
		return csmon_error_set(error, CSMON_CAUSE_NO_MEMORY, NULL,
				       "the rings need %llu MiB, over half of the %llu MiB available",
				       needed / SZ_1M, available / SZ_1M);
	capture->config.loan_size = min(capture->config.loan_size, (available / 2 - needed) / 2);
	return 0;
}

/* A TRBE can write to any memory, so those with slots of one size share their spares. */
static struct csmon_sink *lender_of(const struct csmon_capture *capture, struct csmon_sink *sink)
{
	struct csmon_sink *other;
	unsigned int i;

	csmon_for_each_sink(capture, other, i)
		if (sink->cpu && other->cpu && other->ring.slot_size == sink->ring.slot_size)
			return other;
	return sink;
}

/* Shares the loan among the sinks by their CPUs.  What one cannot use goes to the next. */
static void add_spares(struct csmon_capture *capture)
{
	u64 left = capture->config.loan_size, map_offset = 0;
	unsigned int i, nr_cpus = 0;
	struct csmon_sink *sink;

	csmon_for_each_sink(capture, sink, i)
		nr_cpus += sink->nr_members;
	csmon_for_each_sink(capture, sink, i) {
		left -= csmon_slots_add_spares(sink, lender_of(capture, sink),
					       left * sink->nr_members / nr_cpus);
		nr_cpus -= sink->nr_members;
		csmon_slots_place(sink, map_offset);
		map_offset += csmon_slots_size(sink);
	}
}

static int choose_links(struct csmon_capture *capture, struct csmon_problem *error)
{
	unsigned int n;

	csmon_links_reset(&capture->topology);
	for_each_possible_cpu(n)
		if (capture->cpus[n].sink)
			csmon_links_add_path(capture->cpus[n].tracer.part);
	return csmon_links_adjust(&capture->topology, &capture->config, error);
}

static int make_sinks(struct csmon_capture *capture, struct csmon_problem *error)
{
	struct csmon_sink *sink;
	unsigned int i;
	int err = 0;

	capture->sinks = kcalloc(nr_cpu_ids, sizeof(*capture->sinks), GFP_KERNEL);
	if (!capture->sinks)
		return csmon_error_no_memory(error, "the sinks");
	for_each_possible_cpu(i)
		if (!err && is_planned(&capture->cpus[i]))
			err = join_sink(capture, &capture->cpus[i], error);
	err = err ?: check_memory(capture, error);
	csmon_for_each_sink(capture, sink, i)
		err = err ?: csmon_slots_alloc(sink, i, ring_size(capture, sink),
					       capture->config.loan_size, error);
	if (err)
		return err;
	add_spares(capture);
	return choose_links(capture, error);
}

/* Leaves @sink up if the STM works with it, and otherwise as if it had never been tried. */
static int join_stm(struct csmon_capture *capture, struct csmon_sink *sink,
		    struct csmon_problem *error)
{
	struct csmon_topology *topology = &capture->topology;
	int err = csmon_stm_open(&capture->stm, topology->stm, &capture->config, error);

	if (!err) {
		csmon_links_add_path(topology->stm);
		err = csmon_etr_up(sink, topology, error) ?:
		      csmon_stm_test(&capture->stm, sink, error);
	}
	if (!err) {
		sink->stm = &capture->stm;
		return 0;
	}
	csmon_etr_down(sink, topology);
	csmon_stm_close(&capture->stm);
	sink->clock.is_tested = false;
	return err;
}

/* No fault of the STM or its path keeps the CPUs from being traced.  No ETR may be up yet. */
static int add_stm(struct csmon_capture *capture, struct csmon_problem *error)
{
	const struct csmon_part *stm = capture->topology.stm;
	struct csmon_sink *sink = NULL;
	struct csmon_problem failure;
	unsigned int i;

	if (!stm || !capture->config.messages)
		return 0;
	csmon_for_each_sink(capture, sink, i)
		if (!sink->cpu && sink->part == stm->sink)
			break;
	if (csmon_path_error(stm))
		failure = *csmon_path_error(stm);
	else if (i == capture->nr_sinks)
		csmon_error_set(&failure, CSMON_CAUSE_NO_PATH, stm,
				"shares no ETR with a traced CPU");
	else if (!join_stm(capture, sink, &failure))
		return 0;
	pr_info("software messages are not captured: %s\n", failure.text);
	return choose_links(capture, error);
}

static int test_etrs(struct csmon_capture *capture, struct csmon_problem *error)
{
	struct csmon_problem failure;
	struct csmon_sink *sink;
	struct csmon_cpu *cpu;
	unsigned int i, j;

	csmon_for_each_sink(capture, sink, i) {
		if (sink->cpu || sink->stm || !csmon_etr_up(sink, &capture->topology, &failure))
			continue;
		csmon_etr_down(sink, &capture->topology);
		csmon_fault_set_final(sink->fault, &failure);
		csmon_for_each_member(sink, cpu, j)
			csmon_fault_set_final(&cpu->fault, &failure);
	}
	return check_some_cpu(capture, error);
}

static void describe_sink(const struct csmon_sink *sink, struct csmon_buffer *buffer)
{
	if (sink->cpu)
		snprintf(buffer->name, sizeof(buffer->name), "trbe%u", sink->cpu->number);
	else
		memcpy(buffer->name, sink->part->name, sizeof(buffer->name));
	buffer->flags = sink->cpu ? 0 : CSMON_BUFFER_FRAMED;
	if (sink->cpu && sink->config->loan_size)
		buffer->flags |= CSMON_BUFFER_COHERENT;
	buffer->nr_slots = sink->ring.nr_slots;
	buffer->nr_spares = sink->slots.count - sink->ring.nr_slots;
	buffer->slot_size = sink->ring.slot_size;
}

static int make_layout(struct csmon_capture *capture, struct csmon_problem *error)
{
	struct csmon_layout *layout;
	struct csmon_buffer *buffers;
	struct csmon_unit *units;
	struct csmon_sink *sink;
	struct csmon_cpu *cpu;
	unsigned int i, j;

	layout = kzalloc(sizeof(*layout) + (nr_cpu_ids + 1) * (sizeof(*buffers) + sizeof(*units)),
			 GFP_KERNEL);
	if (!layout)
		return csmon_error_no_memory(error, "the layout");
	buffers = (void *)(layout + 1);
	units = (void *)(buffers + capture->nr_sinks);
	memcpy(layout->magic, CSMON_LAYOUT_MAGIC, sizeof(layout->magic));
	layout->abi = CSMON_ABI_VERSION;
	layout->nr_buffers = capture->nr_sinks;
	csmon_for_each_sink(capture, sink, i) {
		describe_sink(sink, &buffers[i]);
		layout->map_size += csmon_slots_size(sink);
		layout->clock_error_ns = max(layout->clock_error_ns,
					     csmon_clock_error_ns(&sink->clock));
		csmon_for_each_member(sink, cpu, j) {
			if (cpu->probes_only)
				continue;
			units[layout->nr_units] = cpu->tracer.info;
			units[layout->nr_units++].flags |= cpu->isolated ? CSMON_UNIT_ISOLATED : 0;
		}
		if (sink->stm) {
			units[layout->nr_units].buffer = i;
			csmon_stm_describe(sink->stm, &units[layout->nr_units++]);
		}
	}
	capture->layout = layout;
	capture->layout_size = (void *)(units + layout->nr_units) - (void *)layout;
	return 0;
}

int csmon_plan_make(struct csmon_capture *capture, struct csmon_problem *error)
{
	unsigned int n;

	for_each_possible_cpu(n)
		csmon_cpu_init(&capture->cpus[n], n, &capture->gate, &capture->config);
	csmon_patches_set_kernel_traced(capture->config.levels & CSMON_LEVEL_KERNEL);
	return check_settings(&capture->config, error) ?:
	       check_machine(capture, error) ?:
	       examine_cpus(capture, error) ?:
	       csmon_gate_open(&capture->gate, &capture->config, capture->cpus, capture->opener,
			       error) ?:
	       make_sinks(capture, error) ?:
	       (capture->config.sched ? csmon_sched_open(&capture->sched, error) : 0) ?:
	       add_stm(capture, error) ?:
	       test_etrs(capture, error) ?:
	       make_layout(capture, error);
}

static void free_sink(struct csmon_capture *capture, struct csmon_sink *sink)
{
	if (!sink->cpu)
		csmon_etr_down(sink, &capture->topology);
	if (sink->clock.scratch.data)
		sink->ops->free(sink, &sink->clock.scratch);
	csmon_slots_free(sink);
	kfree(sink->members);
	kfree(sink);
}

void csmon_plan_free(struct csmon_capture *capture)
{
	unsigned int n;

	csmon_gate_close(&capture->gate);
	csmon_sched_close(&capture->sched);
	csmon_trbe_release();
	while (capture->nr_sinks)
		free_sink(capture, capture->sinks[--capture->nr_sinks]);
	csmon_stm_close(&capture->stm);
	for_each_possible_cpu(n)
		capture->cpus[n].sink = NULL;
	kfree(capture->sinks);
	capture->sinks = NULL;
	kfree(capture->layout);
	capture->layout = NULL;
	csmon_patches_set_kernel_traced(false);
}
