// SPDX-License-Identifier: GPL-2.0-only
/*
 * A port stays open when its last user leaves, and is closed only for a flush.  So most wake-ups
 * write to no funnel, and the user's last bytes have long since passed.
 */
#include <linux/io.h>
#include <linux/ktime.h>

#include "coresight.h"
#include "funnel.h"
#include "links.h"

#define FUNNEL_CTL		0x000
#define FUNNEL_PRIORITY		0x004
#define FUNNEL_CTL_HOLD_TIME	GENMASK(11, 8)
#define HOLD_TIME		(7 << 8)	/* not the reset value, so a reset shows */

/* For an idle unit's last bytes to cross the bridges on their way. */
#define DRAIN_NS		2000

/* Guards these, and each struct csmon_funnel.  No other lock is taken under it. */
static DEFINE_RAW_SPINLOCK(funnel_lock);
static LIST_HEAD(open_funnels);
static unsigned int nr_flushes;
static u64 last_left_ns;

/* The next part towards the sink, if that is a funnel.  It works before routing too. */
static struct csmon_part *next_funnel(const struct csmon_part *part)
{
	struct csmon_part *next = part->via ? part->via->to : part->edges[0].to;

	return next && next->kind == CSMON_KIND_FUNNEL ? next : NULL;
}

/* The funnels before a unit's first ETF, replicator or sink.  The unit must have a route. */
#define for_each_hop(unit, from, to) \
	for ((from) = (unit); ((to) = next_funnel(from)); (from) = (to))

static bool feeds(const struct csmon_part *unit, const struct csmon_part *funnel)
{
	unsigned int hops;

	for (hops = 0; unit && unit != funnel && hops < CSMON_MAX_PATH; hops++)
		unit = next_funnel(unit);
	return unit == funnel;
}

bool csmon_funnel_call(const struct csmon_topology *topology, const struct csmon_part *funnel,
		       smp_call_func_t function, void *info)
{
	const struct csmon_part *unit;
	bool has_cpus = false;
	unsigned long flags;
	unsigned int i;

	csmon_for_each_part(topology, unit, i) {
		if (unit->cpu < 0 || !feeds(unit, funnel))
			continue;
		if (!smp_call_function_single(unit->cpu, function, info, true))
			return true;
		has_cpus = true;
	}
	if (has_cpus)
		return false;
	local_irq_save(flags);
	function(info);
	local_irq_restore(flags);
	return true;
}

void csmon_funnels_add_unit(struct csmon_part *unit)
{
	struct csmon_part *from, *to, *last = NULL;

	unit->uses_own_port = false;
	for_each_hop(unit, from, to) {
		if (!to->base)
			continue;
		cpumask_set_cpu(unit->cpu, &to->funnel.cpus);
		to->funnel.may_be_reset |= from == unit;
		if (last) {
			last->funnel.may_be_reset = true;
			last->funnel.may_be_off = true;
		}
		last = to;
	}
	for (; from->via; from = to) {
		to = from->via->to;
		if (to->kind == CSMON_KIND_FUNNEL)
			to->funnel.is_fixed = true;
	}
}

/* An STM serves every CPU, so its path is in the power domain of none. */
void csmon_funnels_add_stm(struct csmon_part *stm)
{
	const struct csmon_edge *edge;

	for (edge = stm->via; edge; edge = edge->to->via) {
		struct csmon_funnel *funnel = &edge->to->funnel;

		funnel->kept = csmon_port_bit(edge->in_port, CSMON_FUNNEL_PORTS);
		funnel->may_be_reset = false;
		funnel->may_be_off = false;
	}
}

/* The ports of @to that have to be open for trace from @from. */
static unsigned long ports_for(const struct csmon_part *from, const struct csmon_part *to)
{
	if (to->has_chosen_ports || (csmon_part_is_unit(from) && !from->uses_own_port))
		return to->ports;
	return csmon_port_bit(from->via->in_port, CSMON_FUNNEL_PORTS);
}

bool csmon_funnels_use_own_port(struct csmon_part *unit, bool own)
{
	const struct csmon_part *funnel = next_funnel(unit);
	unsigned long before;

	if (!funnel || !funnel->base)
		return false;
	before = ports_for(unit, funnel);
	unit->uses_own_port = own;
	return ports_for(unit, funnel) != before;
}

static u32 wanted_ports(const struct csmon_part *part)
{
	u32 port, ports = part->funnel.is_fixed ? part->ports : part->funnel.kept;

	for (port = 0; port < CSMON_FUNNEL_PORTS; port++)
		if (part->funnel.port_users[port])
			ports |= BIT(port);
	return ports;
}

static void set_ports(struct csmon_part *part, u32 ports)
{
	part->funnel.open = ports;
	writel(HOLD_TIME | ports, part->base + FUNNEL_CTL);
}

static bool was_reset(u32 control)
{
	return (control & FUNNEL_CTL_HOLD_TIME) != HOLD_TIME;
}

/* A reset while it was in use has lost trace.  A sync probe finds that, or its last user. */
static void change_ports(struct csmon_part *part, u32 ports)
{
	if (!was_reset(readl_relaxed(part->base + FUNNEL_CTL)))
		set_ports(part, ports);
	part->funnel.open = ports;
}

/* For the first CPU to wake behind it. */
static void restore(struct csmon_part *part)
{
	u32 control = readl_relaxed(part->base + FUNNEL_CTL);
	u32 ports = part->funnel.open | wanted_ports(part);

	if (was_reset(control) || part->funnel.needs_claim) {
		part->funnel.needs_claim = false;
		writel_relaxed(CS_LAR_KEY, part->base + CS_LAR);
		writel_relaxed(CS_CLAIM_SELF_HOSTED, part->base + CS_CLAIMSET);
		writel_relaxed(0, part->base + FUNNEL_PRIORITY);
	}
	if (control != (HOLD_TIME | ports))
		set_ports(part, ports);
	part->funnel.open = ports;
}

static void count_user(const struct csmon_part *from, struct csmon_part *to, int change)
{
	unsigned long port, ports = ports_for(from, to);

	to->funnel.users += change;
	for_each_set_bit(port, &ports, CSMON_FUNNEL_PORTS)
		to->funnel.port_users[port] += change;
}

/* From the CPU outwards, since a flush may follow each port as it opens. */
void csmon_funnels_enter(const struct csmon_part *unit)
{
	const struct csmon_part *from;
	struct csmon_part *to;

	if (!next_funnel(unit))
		return;
	raw_spin_lock(&funnel_lock);
	for_each_hop(unit, from, to) {
		struct csmon_funnel *funnel = &to->funnel;

		count_user(from, to, 1);
		if (!to->up)
			continue;
		if (funnel->users == 1 && (funnel->may_be_reset || funnel->needs_claim))
			restore(to);
		else if (wanted_ports(to) & ~funnel->open)
			change_ports(to, funnel->open | wanted_ports(to));
	}
	raw_spin_unlock(&funnel_lock);
}

static bool is_known_powered(const struct csmon_funnel *funnel)
{
	return funnel->users || !funnel->may_be_reset ||
	       cpumask_test_cpu(smp_processor_id(), &funnel->cpus);
}

/* A funnel that may be off is left alone: the next one's port, if it has one, shuts it out. */
static void close_unused_ports(void)
{
	struct csmon_part *part;

	list_for_each_entry(part, &open_funnels, funnel.node) {
		u32 ports = part->funnel.open & wanted_ports(part);

		if (ports == part->funnel.open)
			continue;
		while (ktime_get_ns() - last_left_ns < DRAIN_NS)
			cpu_relax();
		if (!part->funnel.users && part->funnel.may_be_off)
			part->funnel.open = ports;
		else if (is_known_powered(&part->funnel))
			change_ports(part, ports);
	}
}

bool csmon_funnels_leave(const struct csmon_part *unit)
{
	const struct csmon_part *from;
	struct csmon_part *to;
	bool lost = false;

	if (!next_funnel(unit))
		return false;
	raw_spin_lock(&funnel_lock);
	for_each_hop(unit, from, to) {
		count_user(from, to, -1);
		/* The next to enter could not tell that from a reset in idle. */
		if (to->up && !to->funnel.users && to->funnel.may_be_reset &&
		    !to->funnel.needs_claim)
			lost |= was_reset(readl_relaxed(to->base + FUNNEL_CTL));
	}
	last_left_ns = ktime_get_ns();
	if (nr_flushes)
		close_unused_ports();
	raw_spin_unlock(&funnel_lock);
	return lost;
}

void csmon_funnels_prune(void)
{
	unsigned long flags;

	raw_spin_lock_irqsave(&funnel_lock, flags);
	close_unused_ports();
	raw_spin_unlock_irqrestore(&funnel_lock, flags);
}

void csmon_funnels_begin_flush(void)
{
	unsigned long flags;

	raw_spin_lock_irqsave(&funnel_lock, flags);
	nr_flushes++;
	close_unused_ports();
	raw_spin_unlock_irqrestore(&funnel_lock, flags);
}

void csmon_funnels_end_flush(void)
{
	unsigned long flags;

	raw_spin_lock_irqsave(&funnel_lock, flags);
	nr_flushes--;
	raw_spin_unlock_irqrestore(&funnel_lock, flags);
}

struct open_request {
	struct csmon_part *part;
	struct csmon_problem *error;
	int err;
};

static void open_local(void *info)
{
	struct open_request *request = info;
	struct csmon_part *part = request->part;

	raw_spin_lock(&funnel_lock);
	request->err = csmon_part_claim(part, request->error);
	if (!request->err) {
		writel_relaxed(0, part->base + FUNNEL_PRIORITY);
		set_ports(part, wanted_ports(part));
	}
	raw_spin_unlock(&funnel_lock);
}

/* If its CPUs are all offline, the first of them to return programs it. */
int csmon_funnel_open(const struct csmon_topology *topology, struct csmon_part *funnel,
		      struct csmon_problem *error)
{
	struct open_request request = { funnel, error };
	unsigned long flags;

	/* Hotplug is held off, so that no CPU enters between the two steps. */
	cpus_read_lock();
	funnel->funnel.needs_claim = !csmon_funnel_call(topology, funnel, open_local, &request);
	if (!request.err) {
		raw_spin_lock_irqsave(&funnel_lock, flags);
		funnel->up = true;
		list_add(&funnel->funnel.node, &open_funnels);
		raw_spin_unlock_irqrestore(&funnel_lock, flags);
	}
	cpus_read_unlock();
	return request.err;
}

static void close_local(void *info)
{
	struct csmon_part *part = info;

	/* A reset sets the software lock. */
	writel(CS_LAR_KEY, part->base + CS_LAR);
	set_ports(part, 0);
	csmon_part_disclaim(part);
}

void csmon_funnel_close(const struct csmon_topology *topology, struct csmon_part *funnel)
{
	unsigned long flags;

	raw_spin_lock_irqsave(&funnel_lock, flags);
	funnel->up = false;
	funnel->funnel.open = 0;
	list_del(&funnel->funnel.node);
	raw_spin_unlock_irqrestore(&funnel_lock, flags);
	csmon_funnel_call(topology, funnel, close_local, funnel);
}
