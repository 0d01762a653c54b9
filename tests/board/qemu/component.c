// SPDX-License-Identifier: GPL-2.0-or-later
/* What every component has: identification, claim tags, the software lock and a place in memory. */
#include "qemu/osdep.h"

#include "exec/address-spaces.h"

#include "coresight.h"

enum {
	ITCTRL = 0xf00,
	CLAIMSET = 0xfa0,
	CLAIMCLR = 0xfa4,
	DEVAFF0 = 0xfa8,
	DEVAFF1 = 0xfac,
	LAR = 0xfb0,
	LSR = 0xfb4,
	AUTHSTATUS = 0xfb8,
	DEVARCH = 0xfbc,
	DEVID = 0xfc8,
	DEVTYPE = 0xfcc,
	PIDR4 = 0xfd0,
	PIDR0 = 0xfe0,
	CIDR0 = 0xff0,
};

#define TRCOSLAR 0x300
#define DEVTYPE_CPU_TRACE 0x13
#define LAR_KEY 0xc5acce55
#define CLAIM_TAGS 0xf
#define CLAIM_EXTERNAL 0x1
#define AUTH_NONSECURE_ENABLED 0xf
#define AUTH_NONSECURE_DISABLED 0xa
#define PIDR_ARM 0xbb000
#define CIDR_CORESIGHT 0xb105900d

static uint32_t management_read(struct cs_component *c, unsigned int offset)
{
	switch (offset) {
	case CLAIMSET:
		return CLAIM_TAGS;
	case CLAIMCLR:
		return c->claim | (cs_faulty(c, CS_FAULT_CLAIMED) ? CLAIM_EXTERNAL : 0);
	case DEVAFF0:
		return c->devaff;
	case DEVAFF1:
		return c->devaff >> 32;
	case LSR:
		return c->has_lock | c->locked << 1;
	case AUTHSTATUS:
		return c->devtype == DEVTYPE_CPU_TRACE && cs_faulty(c, CS_FAULT_NO_AUTH) ?
			       AUTH_NONSECURE_DISABLED :
			       AUTH_NONSECURE_ENABLED;
	case DEVARCH:
		return c->devarch;
	case DEVID:
		return c->devid;
	case DEVTYPE:
		return c->devtype;
	case PIDR4:
		return 4;
	case PIDR0 ... PIDR0 + 12:
		return extract32(PIDR_ARM | c->part, (offset - PIDR0) * 2, 8);
	case CIDR0 ... CIDR0 + 12:
		return extract32(CIDR_CORESIGHT, (offset - CIDR0) * 2, 8);
	default:
		return 0;
	}
}

static bool management_write(struct cs_component *c, unsigned int offset, uint32_t value)
{
	if (offset == CLAIMSET)
		c->claim |= value & CLAIM_TAGS;
	else if (offset == CLAIMCLR)
		c->claim &= ~value;
	else
		return offset == ITCTRL && !value;
	return true;
}

static void begin_access(struct cs_component *c, unsigned int offset, bool is_write)
{
	cs_count_access(c->devtype == DEVTYPE_CPU_TRACE, is_write);
	if (!cs_clock_runs(CS_APB_CLOCK))
		cs_violation(c, "access to %#x while its clock is off", offset);
}

uint64_t cs_component_read(void *component, hwaddr offset, unsigned int size)
{
	struct cs_component *c = component;
	uint64_t value = 0;

	begin_access(c, offset, false);
	if (offset >= ITCTRL)
		return management_read(c, offset);
	if (!c->ops->read(c, offset, &value))
		cs_violation(c, "read of %#x, which is no readable register", (unsigned int)offset);
	return extract64(value, 0, size * 8);
}

void cs_component_write(void *component, hwaddr offset, uint64_t value, unsigned int size)
{
	struct cs_component *c = component;

	begin_access(c, offset, true);
	if (!cs_link_is_powered(c))
		return;
	if (offset == LAR) {
		c->locked = c->has_lock && value != LAR_KEY;
	} else if (c->locked) {
		/*
		 * Linux probes a trace unit by writing TRCOSLAR in vain, before it unlocks. And a
		 * cluster's funnel can lock itself between two writes from another cluster.
		 */
		if ((c->devtype != DEVTYPE_CPU_TRACE || offset != TRCOSLAR) &&
		    c->domain == CS_ALWAYS_ON)
			cs_violation(c, "write to %#x while the software lock is set",
				     (unsigned int)offset);
	} else if (offset >= ITCTRL ? !management_write(c, offset, value) :
				      !c->ops->write(c, offset, value, size)) {
		cs_violation(c, "write to %#x, which is no writable register",
			     (unsigned int)offset);
	}
}

static const MemoryRegionOps component_ops = {
	.read = cs_component_read,
	.write = cs_component_write,
	.endianness = DEVICE_LITTLE_ENDIAN,
	.valid = { 4, 8 },
	.impl = { 4, 8 },
};

void cs_component_init(struct cs_component *c, const struct cs_ops *ops, const char *kind,
		       uint32_t base)
{
	c->ops = ops;
	c->name = g_strdup_printf("%s@%x", kind, base);
	c->fault_mask = UINT64_MAX;
}

void cs_component_map(struct cs_component *c, uint32_t base)
{
	memory_region_init_io(&c->registers, NULL, &component_ops, c, c->name, 0x1000);
	memory_region_add_subregion(get_system_memory(), CS_WINDOW + base, &c->registers);
}

static bool stub_read(struct cs_component *c, unsigned int offset, uint64_t *value)
{
	return false;
}

static bool stub_write(struct cs_component *c, unsigned int offset, uint64_t value,
		       unsigned int size)
{
	return false;
}

/* It has only the management registers, so a driver that programs it fails the run. */
void cs_stub_init(const struct cs_stub_spec *spec)
{
	static const struct cs_ops ops = { stub_read, stub_write };
	struct cs_component *c = g_new0(struct cs_component, 1);

	cs_component_init(c, &ops, "stub", spec->base);
	c->part = spec->part;
	c->has_lock = c->locked = true;
	cs_component_map(c, spec->base);
}

static uint64_t hole_read(void *opaque, hwaddr offset, unsigned int size)
{
	cs_violation(NULL, "access to %#x, where there is no component", (unsigned int)offset);
	return 0;
}

static void hole_write(void *opaque, hwaddr offset, uint64_t value, unsigned int size)
{
	hole_read(opaque, offset, size);
}

/* On a real SoC a stray access can hang the bus. */
void cs_window_init(void)
{
	static const MemoryRegionOps ops = { .read = hole_read, .write = hole_write };
	static MemoryRegion hole;

	memory_region_init_io(&hole, NULL, &ops, NULL, "coresight-window", CS_WINDOW_SIZE);
	memory_region_add_subregion_overlap(get_system_memory(), CS_WINDOW, &hole, -1);
}
