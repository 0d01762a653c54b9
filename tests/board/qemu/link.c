// SPDX-License-Identifier: GPL-2.0-or-later
/* Funnels and replicators. A static link has no registers and is always open. */
#include "qemu/osdep.h"

#include "coresight.h"

enum { FUNNEL_CTRL, FUNNEL_PRIORITY };

#define FUNNEL_CTRL_RESET 0x300
#define FUNNEL_ALL_PORTS 0xff
#define REPLICATOR_ALL_IDS 0xff

struct cs_link {
	struct cs_component c;
	/* A funnel's control and priority, or the ID filter of each output of a replicator. */
	uint32_t reg[2];
	/* Trace is waiting at a replicator's output, for a sink that will not take it. */
	bool stalled[CS_MAX_OUTPUTS];
};

static GSList *funnels;

static struct cs_link *to_link(struct cs_component *c)
{
	return container_of(c, struct cs_link, c);
}

static bool link_read(struct cs_component *c, unsigned int offset, uint64_t *value)
{
	if (offset >= sizeof(to_link(c)->reg))
		return false;
	*value = to_link(c)->reg[offset / 4];
	return true;
}

static bool link_write(struct cs_component *c, unsigned int offset, uint64_t value,
		       unsigned int size)
{
	if (offset >= sizeof(to_link(c)->reg))
		return false;
	qatomic_set(&to_link(c)->reg[offset / 4], value);
	return true;
}

static bool funnel_is_open(struct cs_component *c, unsigned int port)
{
	return qatomic_read(&to_link(c)->reg[FUNNEL_CTRL]) & BIT(port);
}

static bool funnel_push(struct cs_component *c, unsigned int port, unsigned int id,
			const uint8_t *data, unsigned int len)
{
	return funnel_is_open(c, port) && cs_send(c, 0, id, data, len);
}

static bool funnel_request(struct cs_component *c, enum cs_request request)
{
	bool acknowledged = true;

	if (!cs_link_is_powered(c))
		return false;
	for (unsigned int port = 0; port < CS_MAX_INPUTS; port++)
		if (funnel_is_open(c, port))
			acknowledged &= cs_request_input(c, port, request);
	return acknowledged;
}

void cs_funnel_reset(struct cs_component *c)
{
	qatomic_set(&to_link(c)->reg[FUNNEL_CTRL], FUNNEL_CTRL_RESET);
	to_link(c)->reg[FUNNEL_PRIORITY] = 0;
	c->claim = 0;
	c->locked = c->has_lock;
}

static bool has_input_in(const struct cs_component *c, uint64_t cpus)
{
	for (unsigned int port = 0; port < CS_MAX_INPUTS; port++)
		if (c->input[port] && is_power_of_2(c->input[port]->fault_mask) &&
		    c->input[port]->fault_mask & cpus)
			return true;
	return false;
}

void cs_funnels_reset(uint64_t cpus)
{
	for (GSList *item = funnels; item; item = item->next)
		if (cpus == UINT64_MAX || has_input_in(item->data, cpus))
			cs_funnel_reset(item->data);
}

static uint8_t filter(struct cs_component *c, unsigned int output)
{
	return qatomic_read(&to_link(c)->reg[output]);
}

/* Each bit of a filter discards sixteen trace IDs. */
static bool passes(struct cs_component *c, unsigned int output, unsigned int id)
{
	return !(filter(c, output) & BIT(id / 16));
}

/* One output that stalls holds up both, until its sink is stopped or its filter is shut. */
static bool is_stalled(struct cs_component *c)
{
	bool *stalled = to_link(c)->stalled, any = false;

	for (unsigned int output = 0; output < CS_MAX_OUTPUTS; output++) {
		struct cs_component *to = c->output[output].to;

		stalled[output] = stalled[output] && filter(c, output) != REPLICATOR_ALL_IDS &&
				  to && to->ops->stalls && to->ops->stalls(to);
		any |= stalled[output];
	}
	return any;
}

static bool replicator_push(struct cs_component *c, unsigned int port, unsigned int id,
			    const uint8_t *data, unsigned int len)
{
	bool kept = false;

	for (unsigned int output = 0; output < CS_MAX_OUTPUTS; output++)
		to_link(c)->stalled[output] |= passes(c, output, id);
	if (is_stalled(c))
		return false;
	for (unsigned int output = 0; output < CS_MAX_OUTPUTS; output++)
		if (passes(c, output, id))
			kept |= cs_send(c, output, id, data, len);
	return kept;
}

static bool replicator_request(struct cs_component *c, enum cs_request request)
{
	return cs_request_input(c, 0, request) && !is_stalled(c);
}

static const struct cs_ops funnel_ops = { link_read, link_write, funnel_push, funnel_request };
static const struct cs_ops replicator_ops = { link_read, link_write, replicator_push,
					      replicator_request };

struct cs_component *cs_link_new(const struct cs_link_spec *spec, bool soc600, bool is_static)
{
	struct cs_link *link = g_new0(struct cs_link, 1);
	struct cs_component *c = &link->c;

	if (spec->kind == CS_FUNNEL) {
		cs_component_init(c, &funnel_ops, "funnel", spec->base);
		c->part = soc600 ? 0x9eb : 0x908;
		c->devtype = 0x12;
		c->devid = 0x30 | CS_MAX_INPUTS;
		link->reg[FUNNEL_CTRL] = is_static ? FUNNEL_ALL_PORTS : FUNNEL_CTRL_RESET;
	} else {
		cs_component_init(c, &replicator_ops, "replicator", spec->base);
		c->part = soc600 ? 0x9ec : 0x909;
		c->devtype = 0x22;
		c->devid = CS_MAX_OUTPUTS;
	}
	c->has_lock = c->locked = !soc600;
	if (is_static)
		return c;
	if (spec->kind == CS_FUNNEL)
		funnels = g_slist_prepend(funnels, c);
	c->domain = spec->domain;
	cs_component_map(c, spec->base);
	return c;
}
