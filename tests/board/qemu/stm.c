// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * An STM-500: each store to an extended stimulus port becomes an STPv2 packet. Hardware events, DMA,
 * port selection and overrides are not modelled. The bus lock guards all of its state.
 */
#include "qemu/osdep.h"

#include "exec/address-spaces.h"

#include "coresight.h"

enum {
	STMHEER = 0xd00,
	STMHETER = 0xd20,
	STMHEBSR = 0xd60,
	STMHEMCR = 0xd64,
	STMSPER = 0xe00,
	STMSPTER = 0xe20,
	STMPRIVMASKR = 0xe40,
	STMSPSCR = 0xe60,
	STMSPMSCR = 0xe64,
	STMSPOVERRIDER = 0xe68,
	STMSPMOVERRIDER = 0xe6c,
	STMSPTRIGCSR = 0xe70,
	STMTCSR = 0xe80,
	STMTSFREQR = 0xe8c,
	STMSYNCR = 0xe90,
	STMFEAT1R = 0xea0,
	STMFEAT2R = 0xea4,
	STMFEAT3R = 0xea8,
};

#define TCSR_EN BIT(0)
#define TCSR_TSEN BIT(1)
#define TCSR_SYNCEN BIT(2)
#define TCSR_TRACEID 0x7f0000
#define TCSR_BUSY BIT(23)

/* The bits of an offset within a port. */
#define PORT_SIZE 256
#define PORT_NO_TIMESTAMP BIT(3)
#define PORT_UNMARKED BIT(4) /* with PORT_NO_DATA, a trigger and not a flag */
#define PORT_NO_DATA 0x60
#define PORT_INVARIANT BIT(7)

/* Bit 6 of a master says that the access was Non-secure. */
#define FIRST_MASTER 0x40
#define NO_MASTER (-1)

/* It holds back fewer bytes than this, until it is flushed or has drained. */
#define HELD_BACK 32
/* After a disable, BUSY clears at this read. */
#define DRAIN_READS 3
/* With the overflow fault, OVERFLOW_STORES invariant stores are lost after every OVERFLOW_PERIOD. */
#define OVERFLOW_PERIOD 100
#define OVERFLOW_STORES 10

struct cs_stm {
	struct cs_component c;
	MemoryRegion ports;
	uint32_t tcsr, sper, syncr, frequency, trigger_control;
	unsigned int busy_reads, stores;

	uint8_t bytes[2 * HELD_BACK + 32];
	unsigned int nibbles, since_sync;
	bool wants_sync, has_ticks, overflowed;
	int master;
	unsigned int channel;
	uint64_t ticks;
};

static struct cs_stm *to_stm(struct cs_component *c)
{
	return container_of(c, struct cs_stm, c);
}

/* A value goes most significant nibble first, and a byte's low half is filled first. */
static void put(struct cs_stm *s, uint64_t value, unsigned int nibbles)
{
	s->since_sync += nibbles;
	while (nibbles--) {
		uint8_t *byte = &s->bytes[s->nibbles / 2], nibble = value >> 4 * nibbles & 0xf;

		*byte = s->nibbles++ % 2 ? *byte | nibble << 4 : nibble;
	}
}

static void send_bytes(struct cs_stm *s)
{
	unsigned int len = s->nibbles / 2;

	if (len)
		cs_send(&s->c, 0, extract32(s->tcsr, 16, 7), s->bytes, len);
	s->bytes[0] = s->bytes[len];
	s->nibbles %= 2;
}

static void put_sync(struct cs_stm *s)
{
	s->since_sync = 0;
	put(s, UINT64_MAX, 16);
	put(s, 0xfffff0, 6); /* the end of ASYNC */
	put(s, 0xf003, 4); /* VERSION: timestamps are natural binary */
	if (s->tcsr & TCSR_TSEN)
		put(s, 0xf08ull << 32 | s->frequency, 11);
	s->wants_sync = s->has_ticks = false;
	s->master = NO_MASTER;
}

static void put_overflow(struct cs_stm *s)
{
	if (!s->overflowed)
		return;
	put(s, 0x200, 3); /* MERR */
	s->channel = 0;
	s->overflowed = false;
}

static void flush(struct cs_stm *s)
{
	put_overflow(s);
	put(s, 0, s->nibbles % 2); /* NULL */
	send_bytes(s);
}

static void put_origin(struct cs_stm *s, int master, unsigned int channel)
{
	if (master != s->master) {
		put(s, 0x100 | master, 3); /* M8 */
		s->channel = 0;
	}
	if ((channel ^ s->channel) > 0xff)
		put(s, 0xf30000 | channel, 6); /* C16 */
	else if (channel != s->channel)
		put(s, 0x300 | (channel & 0xff), 3); /* C8 */
	s->master = master;
	s->channel = channel;
}

/* Only the nibbles that have changed. The sizes 13 and 14 stand for 14 and 16 nibbles. */
static void put_timestamp(struct cs_stm *s)
{
	uint64_t ticks = cs_generator_ticks(&s->c);
	unsigned int nibbles = s->has_ticks ? DIV_ROUND_UP(64 - clz64(ticks ^ s->ticks), 4) : 16;

	nibbles = nibbles > 12 ? ROUND_UP(nibbles, 2) : nibbles;
	put(s, nibbles > 12 ? 6 + nibbles / 2 : nibbles, 1);
	put(s, ticks, nibbles);
	s->ticks = ticks;
	s->has_ticks = true;
}

static void put_packet(struct cs_stm *s, unsigned int type, uint64_t value, unsigned int size)
{
	bool stamped = !(type & PORT_NO_TIMESTAMP) && (s->tcsr & TCSR_TSEN);
	bool marked = !(type & PORT_UNMARKED);

	if ((type & PORT_NO_DATA) && !marked) {
		put(s, stamped ? 0xf0700 : 0xf0600, 5); /* TRIG */
	} else if (type & PORT_NO_DATA) {
		put(s, 0xfe, stamped ? 1 : 2); /* FLAG */
	} else {
		put(s, 0xf0 | (marked ? 8 : 4) | ctz32(size), marked == stamped ? 1 : 2);
		put(s, value, 2 * size);
	}
	if (stamped)
		put_timestamp(s);
}

static bool is_lost(struct cs_stm *s, unsigned int type)
{
	if (!(type & PORT_INVARIANT) || !cs_faulty(&s->c, CS_FAULT_OVERFLOW))
		return false;
	s->stores = (s->stores + 1) % (OVERFLOW_PERIOD + OVERFLOW_STORES);
	return s->stores >= OVERFLOW_PERIOD && s->master != NO_MASTER && !s->wants_sync;
}

static void trace_store(struct cs_stm *s, unsigned int channel, unsigned int type, uint64_t value,
			unsigned int size)
{
	unsigned int period = s->syncr & 0xfff;

	if (is_lost(s, type)) {
		s->overflowed = true;
		return;
	}
	put_overflow(s);
	if (s->wants_sync || (period && s->since_sync / 2 >= period))
		put_sync(s);
	put_origin(s, FIRST_MASTER + (current_cpu ? current_cpu->cpu_index : 0), channel);
	put_packet(s, type, value, size);
	if (s->nibbles / 2 >= HELD_BACK)
		send_bytes(s);
}

static uint64_t port_read(void *opaque, hwaddr offset, unsigned int size)
{
	return 0;
}

static void port_write(void *opaque, hwaddr offset, uint64_t value, unsigned int size)
{
	unsigned int channel = offset / PORT_SIZE, type = offset % PORT_SIZE;
	struct cs_stm *s = opaque;

	if (type % 8 || ((type & PORT_NO_DATA) && (type & PORT_NO_DATA) != PORT_NO_DATA)) {
		cs_violation(&s->c, "store to %#x of a stimulus port, which is reserved", type);
		return;
	}
	cs_bus_lock();
	if ((s->tcsr & TCSR_EN) && (s->sper & BIT(channel % 32)) &&
	    !cs_faulty(&s->c, CS_FAULT_NO_AUTH))
		trace_store(s, channel, type, value, size);
	cs_bus_unlock();
}

static uint32_t read_status(struct cs_stm *s)
{
	uint32_t status;

	cs_bus_lock();
	if (s->busy_reads && !cs_faulty(&s->c, CS_FAULT_UNIT_STUCK) && !--s->busy_reads)
		flush(s);
	status = s->tcsr | TCSR_SYNCEN | (s->busy_reads || s->nibbles ? TCSR_BUSY : 0);
	cs_bus_unlock();
	return status;
}

static void write_control(struct cs_stm *s, uint32_t value)
{
	bool was_enabled = s->tcsr & TCSR_EN;

	value &= TCSR_EN | TCSR_TSEN | TCSR_TRACEID;
	if ((was_enabled || s->busy_reads) && ((value ^ s->tcsr) & TCSR_TRACEID))
		cs_violation(&s->c, "trace ID changed while it is enabled or busy");
	if ((value & TCSR_EN) && s->busy_reads)
		cs_violation(&s->c, "enabled before it has reported that it has drained");
	if ((value & TCSR_EN) && (!(value & TCSR_TRACEID) || value >> 16 >= 0x70))
		cs_violation(&s->c, "enabled with the reserved trace ID %#x", value >> 16);
	if (was_enabled && !(value & TCSR_EN))
		s->busy_reads = DRAIN_READS;
	s->wants_sync |= !was_enabled;
	s->tcsr = value;
}

static uint32_t *plain_register(struct cs_stm *s, unsigned int offset)
{
	return offset == STMSPER      ? &s->sper :
	       offset == STMSYNCR     ? &s->syncr :
	       offset == STMTSFREQR   ? &s->frequency :
	       offset == STMSPTRIGCSR ? &s->trigger_control :
					NULL;
}

/* These must stay zero. */
static bool is_unmodelled(unsigned int offset)
{
	return offset == STMHEER || offset == STMHETER || offset == STMHEBSR ||
	       offset == STMHEMCR || offset == STMSPTER || offset == STMPRIVMASKR ||
	       (offset >= STMSPSCR && offset <= STMSPMOVERRIDER);
}

static bool stm_read(struct cs_component *c, unsigned int offset, uint64_t *value)
{
	static const uint32_t features[] = { 0x006587d1, 0x000114f2, 0x7f };
	const uint32_t *plain = plain_register(to_stm(c), offset);

	if (plain)
		*value = *plain;
	else if (offset == STMTCSR)
		*value = read_status(to_stm(c));
	else if (offset >= STMFEAT1R && offset <= STMFEAT3R)
		*value = features[(offset - STMFEAT1R) / 4];
	else
		return is_unmodelled(offset);
	return true;
}

static bool stm_write(struct cs_component *c, unsigned int offset, uint64_t value,
		      unsigned int size)
{
	uint32_t *plain = plain_register(to_stm(c), offset);

	if (is_unmodelled(offset) && value)
		cs_violation(c, "register %#x turns on a feature that is not modelled", offset);
	cs_bus_lock();
	if (plain)
		*plain = value;
	else if (offset == STMTCSR)
		write_control(to_stm(c), value);
	cs_bus_unlock();
	return plain || offset == STMTCSR || is_unmodelled(offset);
}

static bool stm_request(struct cs_component *c, enum cs_request request)
{
	if (request == CS_FLUSH)
		flush(to_stm(c));
	to_stm(c)->wants_sync |= request == CS_SYNC;
	return true;
}

static const struct cs_ops stm_ops = { stm_read, stm_write, NULL, stm_request };

struct cs_component *cs_stm_new(const struct cs_link_spec *spec)
{
	static const MemoryRegionOps port_ops = {
		.read = port_read,
		.write = port_write,
		.endianness = DEVICE_LITTLE_ENDIAN,
		.valid = { 1, 8 },
		.impl = { 1, 8 },
	};
	struct cs_stm *s = g_new0(struct cs_stm, 1);

	cs_component_init(&s->c, &stm_ops, "stm", spec->base);
	s->c.part = 0x963;
	s->c.devtype = 0x63;
	s->c.devarch = 0x47710a63;
	s->c.devid = spec->stimulus.size / PORT_SIZE;
	s->c.has_lock = s->c.locked = true;
	cs_component_map(&s->c, spec->base);
	memory_region_init_io(&s->ports, NULL, &port_ops, s, "stm-stimulus", spec->stimulus.size);
	memory_region_add_subregion(get_system_memory(), CS_WINDOW + spec->stimulus.base,
				    &s->ports);
	return &s->c;
}
