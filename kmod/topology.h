/* SPDX-License-Identifier: GPL-2.0-only */
/* The parts that carry CPU trace, as the device tree's CoreSight graph describes them. */
#ifndef CSMON_TOPOLOGY_H
#define CSMON_TOPOLOGY_H

#include <linux/cpumask.h>
#include <linux/of.h>

#include <csmon.h>

#define CSMON_MAX_EDGES		4
#define CSMON_MAX_PATH		24	/* real paths have under ten parts */
#define CSMON_FUNNEL_PORTS	8
#define CSMON_REPLICATOR_PORTS	2

struct csmon_edge {
	struct csmon_part *to;
	u32 out_port, in_port;
};

/* See funnel.c. */
struct csmon_funnel {
	bool may_be_reset;		/* while it has no user */
	bool may_be_off;		/* likewise, and a later funnel can shut it out */
	bool is_fixed;			/* behind an ETF or a replicator: its ports stay open */
	bool needs_claim;		/* its CPUs were all offline when it was opened */
	struct cpumask cpus;		/* whose units are behind it */
	unsigned int users;		/* the units behind it that are awake */
	u16 port_users[CSMON_FUNNEL_PORTS];
	u32 kept;			/* ports on the STM's path, which are always open */
	u32 open;			/* its ports, as they are or as they will be restored */
	struct list_head node;
};

struct csmon_part {
	/* From the device tree. */
	int index;
	struct device_node *node;
	char name[CSMON_NAME_SIZE];
	enum csmon_kind kind;		/* binding may correct that of a TMC */
	int cpu;			/* of a trace unit; else -1 */
	u64 address;			/* 0 if it has no memory-mapped registers */
	struct csmon_edge edges[CSMON_MAX_EDGES];
	unsigned int nr_edges;
	bool is_stm_only;		/* no CPU's trace can reach it */

	/* From binding. */
	struct device *dev;
	void __iomem *base;
	u32 nr_ports;
	struct csmon_problem error;

	/* From routing. */
	bool routed;
	const struct csmon_edge *via;	/* towards the sink; NULL for a sink, or with no route */
	struct csmon_part *sink;
	unsigned int distance;		/* from the sink */

	/* From the capture's settings. */
	bool used;
	u32 ports;			/* to open */
	bool has_chosen_ports;		/* the reader's, not the device tree's */
	bool uses_own_port;		/* a unit, rather than all of its cluster's */
	bool up;
	struct csmon_funnel funnel;
};

struct csmon_topology {
	struct csmon_part *parts[CSMON_MAX_PARTS];
	unsigned int nr_parts;
	struct csmon_part *trbe, *stm;
};

/* Every kind of part.  A match's data is its enum csmon_kind. */
extern const struct of_device_id csmon_part_matches[];

#define csmon_for_each_part(topology, part, i) \
	for ((i) = 0; (i) < (topology)->nr_parts && ((part) = (topology)->parts[i]); (i)++)

static inline bool csmon_part_is_unit(const struct csmon_part *part)
{
	return part->kind == CSMON_KIND_ETM || part->kind == CSMON_KIND_ETE;
}

static inline u32 csmon_port_bit(u32 port, u32 nr_ports)
{
	return port < nr_ports ? BIT(port) : 0;
}

/* The first STM that is not disabled, for of_node_put(); or NULL. */
struct device_node *csmon_topology_get_stm(void);

/* Finds the trace units, the STM and all parts downstream.  Free them even if this fails. */
int csmon_topology_read(struct csmon_topology *topology);
void csmon_topology_free(struct csmon_topology *topology);

/* Chooses each part's route to a sink.  Call after binding, which finds out which parts work. */
void csmon_topology_route(struct csmon_topology *topology);

struct csmon_part *csmon_topology_find(const struct csmon_topology *topology,
				       const struct device_node *node);
struct csmon_part *csmon_topology_unit(const struct csmon_topology *topology, int cpu);

/* The first error on the path from @part to its sink, or NULL. */
const struct csmon_problem *csmon_path_error(const struct csmon_part *part);

#endif
