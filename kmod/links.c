// SPDX-License-Identifier: GPL-2.0-only
#include <linux/io.h>

#include "coresight.h"
#include "error.h"
#include "funnel.h"
#include "links.h"
#include "stm.h"

#define REPLICATOR_IDFILTER(port)	(4 * (port))
#define REPLICATOR_DISCARD_ALL		0xff

/* An ID is spread over four registers, one byte in each. */
static u32 read_id(const struct csmon_part *part, u32 first)
{
	u32 i, id = 0;

	for (i = 0; i < 4; i++)
		id |= (readl_relaxed(part->base + first + 4 * i) & 0xff) << (8 * i);
	return id;
}

u32 csmon_part_number(const struct csmon_part *part)
{
	return cs_field(read_id(part, CS_PIDR0), 11, 0);
}

static void identify_tmc(struct csmon_part *part, u32 devid)
{
	static const enum csmon_kind kinds[] = {
		CSMON_KIND_ETB, CSMON_KIND_ETR, CSMON_KIND_ETF, CSMON_KIND_ETB,
	};
	bool has_output = part->kind == CSMON_KIND_ETF;

	part->kind = kinds[cs_field(devid, 7, 6)];
	if (part->kind != CSMON_KIND_ETR)
		return;
	if (has_output)
		csmon_error_set(&part->error, CSMON_CAUSE_UNSUPPORTED, part,
				"writes through a CATU, which the module does not drive");
	else if (cs_field(readl_relaxed(part->base + CS_AUTHSTATUS), 1, 0) != CS_AUTH_ENABLED)
		csmon_error_set(&part->error, CSMON_CAUSE_FORBIDDEN, part,
				"is not authorised to write to memory");
}

static void identify(void *info)
{
	struct csmon_part *part = info;
	u32 id = read_id(part, CS_CIDR0), devid;

	if (id != CS_COMPONENT_ID) {
		csmon_error_set(&part->error, CSMON_CAUSE_NO_DEVICE, part,
				"is not a CoreSight component: its ID reads %#x", id);
		return;
	}
	devid = readl_relaxed(part->base + CS_DEVID);
	if (part->kind == CSMON_KIND_FUNNEL)
		part->nr_ports = min_t(u32, cs_field(devid, 3, 0), CSMON_FUNNEL_PORTS);
	else if (part->kind == CSMON_KIND_REPLICATOR)
		part->nr_ports = CSMON_REPLICATOR_PORTS;
	else if (part->kind != CSMON_KIND_STM)
		identify_tmc(part, devid);
}

void csmon_part_identify(const struct csmon_topology *topology, struct csmon_part *part)
{
	if (part->kind == CSMON_KIND_FUNNEL)
		csmon_funnel_call(topology, part, identify, part);
	else
		identify(part);
}

/* We are the part's driver, so a self-hosted claim tag can only be left from an earlier kernel. */
int csmon_part_claim(struct csmon_part *part, struct csmon_problem *error)
{
	writel(CS_LAR_KEY, part->base + CS_LAR);
	writel(CS_CLAIM_SELF_HOSTED, part->base + CS_CLAIMSET);
	if (!(readl(part->base + CS_CLAIMCLR) & CS_CLAIM_EXTERNAL)) {
		part->up = true;
		return 0;
	}
	csmon_part_disclaim(part);
	return csmon_error_set(error, CSMON_CAUSE_CLAIMED, part,
			       "is claimed by an external debugger");
}

void csmon_part_disclaim(struct csmon_part *part)
{
	writel(CS_CLAIM_SELF_HOSTED, part->base + CS_CLAIMCLR);
	writel(0, part->base + CS_LAR);
	part->up = false;
}

static int wait_for(struct csmon_part *part, u32 offset, u32 mask, u32 wanted, const char *what,
		    struct csmon_problem *error)
{
	unsigned int step = 0;
	u32 value;

	do {
		value = readl(part->base + offset);
		if ((value & mask) == wanted)
			return 0;
	} while (cs_keep_waiting(&step));
	return csmon_error_set(error, offset == TMC_FFCR ? CSMON_CAUSE_FLUSH : CSMON_CAUSE_TIMEOUT,
			       part, "%s reads %#x", what, value);
}

int csmon_tmc_wait_ready(struct csmon_part *part, struct csmon_problem *error)
{
	return wait_for(part, TMC_STS, TMC_STS_READY, TMC_STS_READY, "never becomes ready: STS",
			error);
}

int csmon_tmc_flush_and_stop(struct csmon_part *part, struct csmon_problem *error)
{
	u32 control = TMC_FFCR_FORMAT | TMC_FFCR_STOP_ON_FLUSH;
	int err;

	csmon_funnels_begin_flush();
	writel(control, part->base + TMC_FFCR);
	writel_relaxed(control | TMC_FFCR_FLUSH, part->base + TMC_FFCR);
	err = wait_for(part, TMC_FFCR, TMC_FFCR_FLUSH, 0, "never ends a flush: FFCR", error);
	csmon_funnels_end_flush();
	return err ?: csmon_tmc_wait_ready(part, error);
}

/*
 * Out of reset, a TMC asks every unit for a sync point after each KiB of the whole stream.  The
 * units have a period of their own.
 */
void csmon_tmc_set_mode(struct csmon_part *part, u32 mode)
{
	writel_relaxed(mode, part->base + TMC_MODE);
	writel_relaxed(0, part->base + TMC_PSCR);
}

int csmon_tmc_start(struct csmon_part *part, struct csmon_problem *error)
{
	writel_relaxed(TMC_FFCR_FORMAT, part->base + TMC_FFCR);
	writel(TMC_CTL_CAPTURE, part->base + TMC_CTL);
	return wait_for(part, TMC_STS, TMC_STS_READY, 0, "never starts: STS", error);
}

void csmon_links_reset(struct csmon_topology *topology)
{
	struct csmon_part *part;
	unsigned int i;

	csmon_for_each_part(topology, part, i) {
		part->used = false;
		part->ports = 0;
		part->has_chosen_ports = false;
		memset(&part->funnel, 0, sizeof(part->funnel));
	}
}

void csmon_links_add_path(struct csmon_part *unit)
{
	struct csmon_part *part;

	for (part = unit; part->via; part = part->via->to) {
		struct csmon_part *to = part->via->to;

		part->used = true;
		if (part->kind == CSMON_KIND_REPLICATOR)
			part->ports |= csmon_port_bit(part->via->out_port, CSMON_REPLICATOR_PORTS);
		if (to->kind == CSMON_KIND_FUNNEL)
			to->ports |= csmon_port_bit(part->via->in_port, CSMON_FUNNEL_PORTS);
	}
	if (unit->kind == CSMON_KIND_STM)
		csmon_funnels_add_stm(unit);
	else
		csmon_funnels_add_unit(unit);
}

/*
 * Adds the port of every core on the funnel, traced or not: device trees get the order of a
 * cluster's cores wrong.  The stock TX2 tree puts all four cores on one port, which gives only
 * their number; in that case also add that many ports, from port 0.
 */
static void add_cluster(const struct csmon_topology *topology, struct csmon_part *funnel)
{
	unsigned int i, cores = 0;
	struct csmon_part *part;
	u32 named = 0;

	csmon_for_each_part(topology, part, i) {
		if (part->cpu >= 0 && part->via && part->via->to == funnel) {
			named |= csmon_port_bit(part->via->in_port, CSMON_FUNNEL_PORTS);
			cores++;
		}
	}
	funnel->ports |= named;
	if (hweight32(named) < cores)
		funnel->ports |= BIT(min(cores, funnel->nr_ports)) - 1;
}

int csmon_links_adjust(struct csmon_topology *topology, const struct csmon_config *config,
		       struct csmon_problem *error)
{
	const struct csmon_ports *ports;
	struct csmon_part *part;
	unsigned int i;

	csmon_for_each_part(topology, part, i)
		if (part->used && part->kind == CSMON_KIND_FUNNEL)
			add_cluster(topology, part);

	for (ports = config->ports; ports < config->ports + config->nr_ports; ports++) {
		part = ports->part < topology->nr_parts ? topology->parts[ports->part] : NULL;
		if (!part || !part->nr_ports || ports->mask >> part->nr_ports)
			return csmon_error_set(error, CSMON_CAUSE_REQUEST, NULL,
					       "part %u has no ports %#x", ports->part,
					       ports->mask);
		part->ports = ports->mask;
		part->has_chosen_ports = true;
	}
	return 0;
}

static void set_outputs(struct csmon_part *part, u32 ports)
{
	u32 port;

	for (port = 0; port < CSMON_REPLICATOR_PORTS; port++)
		writel_relaxed(ports & BIT(port) ? 0 : REPLICATOR_DISCARD_ALL,
			       part->base + REPLICATOR_IDFILTER(port));
}

static int open_link(const struct csmon_topology *topology, struct csmon_part *part,
		     struct csmon_problem *error)
{
	int err;

	if (part->kind == CSMON_KIND_FUNNEL)
		return csmon_funnel_open(topology, part, error);
	err = csmon_part_claim(part, error);
	if (err)
		return err;
	if (part->kind == CSMON_KIND_STM)
		return csmon_stm_program(part, error);
	if (part->kind == CSMON_KIND_REPLICATOR) {
		set_outputs(part, part->ports);
		return 0;
	}
	writel_relaxed(0, part->base + TMC_CTL);
	err = csmon_tmc_wait_ready(part, error);
	if (err)
		return err;
	csmon_tmc_set_mode(part, TMC_MODE_HARDWARE_FIFO);
	writel_relaxed(0, part->base + TMC_BUFWM);
	return csmon_tmc_start(part, error);
}

static void close_link(const struct csmon_topology *topology, struct csmon_part *part)
{
	struct csmon_problem ignored;

	if (part->kind == CSMON_KIND_FUNNEL) {
		csmon_funnel_close(topology, part);
		return;
	}
	if (part->kind == CSMON_KIND_ETF) {
		/* The sink's own flush has emptied it, or has already failed. */
		if (readl(part->base + TMC_CTL) & TMC_CTL_CAPTURE)
			csmon_tmc_flush_and_stop(part, &ignored);
		writel_relaxed(0, part->base + TMC_CTL);
	} else if (part->kind == CSMON_KIND_REPLICATOR) {
		set_outputs(part, 0);
	}
	csmon_part_disclaim(part);
}

static bool is_link(const struct csmon_part *part, const struct csmon_part *sink,
		    unsigned int distance)
{
	return part->used && part->base && part->sink == sink && part->distance == distance &&
	       !csmon_part_is_unit(part);
}

/* An STM that has failed since it was tested must not take the CPUs' trace with it. */
static void reopen_stm(const struct csmon_topology *topology, struct csmon_part *stm)
{
	struct csmon_problem error;

	if (!open_link(topology, stm, &error))
		return;
	pr_err("software messages are no longer captured: %s\n", error.text);
	if (stm->up)
		csmon_part_disclaim(stm);
}

int csmon_links_open(struct csmon_topology *topology, const struct csmon_part *sink,
		     bool has_tested_stm, struct csmon_problem *error)
{
	unsigned int distance, i;
	struct csmon_part *part;
	int err = 0;

	for (distance = 1; distance < topology->nr_parts; distance++) {
		csmon_for_each_part(topology, part, i) {
			if (err || !is_link(part, sink, distance))
				continue;
			if (part->kind == CSMON_KIND_STM && has_tested_stm)
				reopen_stm(topology, part);
			else
				err = open_link(topology, part, error);
		}
	}
	return err;
}

void csmon_links_close(struct csmon_topology *topology, const struct csmon_part *sink)
{
	unsigned int distance, i;
	struct csmon_part *part;

	for (distance = topology->nr_parts; distance > 0; distance--)
		csmon_for_each_part(topology, part, i)
			if (part->up && is_link(part, sink, distance))
				close_link(topology, part);
}
