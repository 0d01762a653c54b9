// SPDX-License-Identifier: GPL-2.0-only
#include <linux/of_address.h>
#include <linux/of_graph.h>
#include <linux/slab.h>

#include "error.h"
#include "topology.h"

#define MATCH(name, kind) { .compatible = name, .data = (void *)CSMON_KIND_##kind }

const struct of_device_id csmon_part_matches[] = {
	MATCH("arm,coresight-etm4x", ETM),
	MATCH("arm,coresight-etm4x-sysreg", ETE),
	MATCH("arm,embedded-trace-extension", ETE),
	MATCH("arm,coresight-funnel", FUNNEL),
	MATCH("arm,coresight-dynamic-funnel", FUNNEL),
	MATCH("arm,coresight-static-funnel", FUNNEL),
	MATCH("arm,coresight-replicator", REPLICATOR),
	MATCH("arm,coresight-dynamic-replicator", REPLICATOR),
	MATCH("arm,coresight-static-replicator", REPLICATOR),
	MATCH("qcom,coresight-replicator1x", REPLICATOR),
	MATCH("arm,coresight-tmc", ETR),
	MATCH("arm,trace-buffer-extension", TRBE),
	MATCH("arm,coresight-stm", STM),
	{}
};

/* Returns -1 if the node is disabled, or is not a component that csmon drives. */
static int kind_of(const struct device_node *node)
{
	const struct of_device_id *match = of_match_node(csmon_part_matches, node);

	return match && of_device_is_available(node) ? (long)match->data : -1;
}

/* Such a link needs no programming, even where a tree gives it an address. */
static bool is_static(const struct device_node *node)
{
	return !of_device_is_compatible(node, "arm,primecell") &&
	       (of_device_is_compatible(node, "arm,coresight-static-funnel") ||
		of_device_is_compatible(node, "arm,coresight-static-replicator") ||
		of_device_is_compatible(node, "arm,coresight-replicator"));
}

static int cpu_of(const struct device_node *node)
{
	struct device_node *wanted = of_parse_phandle(node, "cpu", 0);
	int cpu, found = -1;

	for_each_possible_cpu(cpu) {
		struct device_node *candidate = of_get_cpu_node(cpu, NULL);

		if (wanted && candidate == wanted)
			found = cpu;
		of_node_put(candidate);
	}
	of_node_put(wanted);
	return found;
}

struct csmon_part *csmon_topology_find(const struct csmon_topology *topology,
				       const struct device_node *node)
{
	struct csmon_part *part;
	unsigned int i;

	csmon_for_each_part(topology, part, i)
		if (part->node == node)
			return part;
	return NULL;
}

struct csmon_part *csmon_topology_unit(const struct csmon_topology *topology, int cpu)
{
	struct csmon_part *part;
	unsigned int i;

	csmon_for_each_part(topology, part, i)
		if (part->cpu == cpu)
			return part;
	return NULL;
}

static struct csmon_part *add_part(struct csmon_topology *topology, struct device_node *node)
{
	struct csmon_part *part = csmon_topology_find(topology, node);
	struct resource registers;

	if (part)
		return part;
	if (topology->nr_parts == CSMON_MAX_PARTS)
		return ERR_PTR(-E2BIG);
	part = kzalloc(sizeof(*part), GFP_KERNEL);
	if (!part)
		return ERR_PTR(-ENOMEM);

	part->index = topology->nr_parts;
	part->node = of_node_get(node);
	snprintf(part->name, sizeof(part->name), "%s", kbasename(of_node_full_name(node)));
	part->kind = kind_of(node);
	part->cpu = csmon_part_is_unit(part) ? cpu_of(node) : -1;
	if (!is_static(node) && !of_address_to_resource(node, 0, &registers))
		part->address = registers.start;
	if (csmon_part_is_unit(part) && part->cpu < 0)
		csmon_error_set(&part->error, CSMON_CAUSE_OFFLINE, part,
				"names no CPU that this kernel has");
	topology->parts[topology->nr_parts++] = part;
	return part;
}

static bool has_child(const struct device_node *node, const char *name)
{
	struct device_node *child = of_get_child_by_name(node, name);

	of_node_put(child);
	return child;
}

/* The old binding keeps all ports together, and marks the inputs with "slave-mode". */
static struct device_node *get_outputs(struct device_node *node)
{
	if (has_child(node, "ports") || has_child(node, "port"))
		return of_node_get(node);
	return of_get_child_by_name(node, "out-ports");
}

static struct device_node *get_owner(const struct device_node *endpoint)
{
	struct device_node *node = of_get_parent(endpoint);

	while (node && !of_find_property(node, "compatible", NULL))
		node = of_get_next_parent(node);
	return node;
}

static int add_edge(struct csmon_topology *topology, struct csmon_part *part,
		    const struct device_node *endpoint)
{
	struct device_node *remote = of_parse_phandle(endpoint, "remote-endpoint", 0);
	struct device_node *owner = remote ? get_owner(remote) : NULL;
	struct of_endpoint out, in;
	struct csmon_part *to = NULL;

	if (owner && kind_of(owner) >= 0 && kind_of(owner) != CSMON_KIND_STM &&
	    part->nr_edges < CSMON_MAX_EDGES &&
	    !of_graph_parse_endpoint(endpoint, &out) && !of_graph_parse_endpoint(remote, &in))
		to = add_part(topology, owner);
	if (!IS_ERR_OR_NULL(to) && !csmon_part_is_unit(to))
		part->edges[part->nr_edges++] = (struct csmon_edge){ to, out.port, in.port };
	of_node_put(owner);
	of_node_put(remote);
	return PTR_ERR_OR_ZERO(to);
}

static int add_edges(struct csmon_topology *topology, struct csmon_part *part)
{
	struct device_node *outputs = get_outputs(part->node), *endpoint;
	int err = 0;

	if (!outputs)
		return 0;
	for_each_endpoint_of_node(outputs, endpoint) {
		if (err || of_find_property(endpoint, "slave-mode", NULL))
			continue;
		/*
		 * Only DEVID tells a TMC's kind.  Until binding, assume an ETF if it has an output.
		 */
		if (part->kind == CSMON_KIND_ETR)
			part->kind = CSMON_KIND_ETF;
		err = add_edge(topology, part, endpoint);
	}
	of_node_put(outputs);
	return err;
}

struct device_node *csmon_topology_get_stm(void)
{
	struct device_node *node;

	for_each_matching_node(node, csmon_part_matches)
		if (kind_of(node) == CSMON_KIND_STM)
			break;
	return node;
}

/* Its parts come after those of the CPUs, whose indices therefore do not depend on it. */
static int add_stm(struct csmon_topology *topology)
{
	struct device_node *node = csmon_topology_get_stm();
	struct csmon_part *part = node ? add_part(topology, node) : NULL;
	unsigned int i;
	int err = 0;

	of_node_put(node);
	if (IS_ERR_OR_NULL(part))
		return PTR_ERR_OR_ZERO(part);
	topology->stm = part;
	for (i = part->index; !err && i < topology->nr_parts; i++) {
		topology->parts[i]->is_stm_only = true;
		err = add_edges(topology, topology->parts[i]);
	}
	return err;
}

int csmon_topology_read(struct csmon_topology *topology)
{
	struct device_node *node;
	struct csmon_part *part;
	unsigned int i;
	int err = 0;

	for_each_matching_node(node, csmon_part_matches) {
		int kind = kind_of(node);

		if (kind != CSMON_KIND_ETM && kind != CSMON_KIND_ETE && kind != CSMON_KIND_TRBE)
			continue;
		part = add_part(topology, node);
		if (IS_ERR(part)) {
			of_node_put(node);
			return PTR_ERR(part);
		}
		if (kind == CSMON_KIND_TRBE)
			topology->trbe = part;
	}

	/* The list grows as it is walked. */
	csmon_for_each_part(topology, part, i)
		err = err ?: add_edges(topology, part);
	return err ?: add_stm(topology);
}

void csmon_topology_free(struct csmon_topology *topology)
{
	while (topology->nr_parts) {
		struct csmon_part *part = topology->parts[--topology->nr_parts];

		of_node_put(part->node);
		kfree(part);
	}
}

const struct csmon_problem *csmon_path_error(const struct csmon_part *part)
{
	for (; part; part = part->via ? part->via->to : NULL)
		if (part->error.cause)
			return &part->error;
	return NULL;
}

/* Whether to route @part through @to: it is the first route found, or the first that works. */
static bool is_better(const struct csmon_part *part, const struct csmon_part *to)
{
	if (!to->sink)
		return false;
	return !part->via || (csmon_path_error(part->via->to) && !csmon_path_error(to));
}

/* A part that is being routed has no sink yet, so a loop in the graph leads nowhere. */
static void route(struct csmon_part *part, unsigned int depth)
{
	const struct csmon_edge *edge;

	if (part->routed || depth > CSMON_MAX_PATH)
		return;
	part->routed = true;
	if (part->kind == CSMON_KIND_ETR || part->kind == CSMON_KIND_TRBE) {
		part->sink = part;
		return;
	}
	for (edge = part->edges; edge < part->edges + part->nr_edges; edge++) {
		route(edge->to, depth + 1);
		if (is_better(part, edge->to))
			part->via = edge;
	}
	if (part->via) {
		part->sink = part->via->to->sink;
		part->distance = part->via->to->distance + 1;
	}
}

/* Each ETE has its own TRBE, which the graph does not show.  Prefer it to any other sink. */
static void add_trbe_edge(struct csmon_part *unit, struct csmon_part *trbe)
{
	memmove(unit->edges + 1, unit->edges, sizeof(unit->edges) - sizeof(unit->edges[0]));
	unit->edges[0] = (struct csmon_edge){ .to = trbe };
	unit->nr_edges = min_t(unsigned int, unit->nr_edges + 1, CSMON_MAX_EDGES);
}

void csmon_topology_route(struct csmon_topology *topology)
{
	struct csmon_part *part;
	unsigned int i;

	csmon_for_each_part(topology, part, i) {
		if (!csmon_part_is_unit(part) && part != topology->stm)
			continue;
		if (part->kind == CSMON_KIND_ETE && topology->trbe)
			add_trbe_edge(part, topology->trbe);
		route(part, 0);
		if (!part->sink && !part->error.cause)
			csmon_error_set(&part->error, CSMON_CAUSE_NO_PATH, part,
					"leads to no ETR or TRBE in the device tree");
	}
}
