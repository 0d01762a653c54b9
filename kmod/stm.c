// SPDX-License-Identifier: GPL-2.0-only
#include <linux/io.h>
#include <linux/log2.h>
#include <linux/of_address.h>

#include "coresight.h"
#include "error.h"
#include "sink.h"
#include "stm.h"

#define STMHEMCR		0xd64
#define STMSPER			0xe00
#define STMSPTER		0xe20
#define STMSPSCR		0xe60
#define STMSPMSCR		0xe64
#define STMSPOVERRIDER		0xe68
#define STMSPMOVERRIDER		0xe6c
#define STMSPTRIGCSR		0xe70
#define STMTCSR			0xe80
#define STMSYNCR		0xe90
#define STMFEAT2R		0xea4

#define STMTCSR_EN		BIT(0)
#define STMTCSR_TSEN		BIT(1)
#define STMTCSR_TRACEID_SHIFT	16
#define STMTCSR_BUSY		BIT(23)
#define STMSYNCR_4K		0xfff

/* Each channel has a port.  These offsets in it take data with invariant timing. */
#define PORT_SIZE		256
#define PORT_MARKED_TIMESTAMPED	0x80
#define PORT_PLAIN		0x98

#define NR_PORTS		(CSMON_STM_THREAD_CHANNEL + 1)
#define PORTS_SIZE		(NR_PORTS * PORT_SIZE)

int csmon_stm_open(struct csmon_stm *stm, struct csmon_part *part,
		   const struct csmon_config *config, struct csmon_problem *error)
{
	int index = of_property_match_string(part->node, "reg-names", "stm-stimulus-base");
	struct resource area;

	if (index < 0 || of_address_to_resource(part->node, index, &area))
		return csmon_error_set(error, CSMON_CAUSE_NO_DEVICE, part,
				       "has no stm-stimulus-base in the device tree");
	if (resource_size(&area) < PORTS_SIZE ||
	    cs_field(readl_relaxed(part->base + CS_DEVID), 16, 0) < NR_PORTS)
		return csmon_error_set(error, CSMON_CAUSE_UNSUPPORTED, part,
				       "has fewer than %u channels", NR_PORTS);
	stm->region = request_mem_region(area.start, PORTS_SIZE, KBUILD_MODNAME);
	if (!stm->region)
		return csmon_error_set(error, CSMON_CAUSE_HELD, part,
				       "has stimulus ports that are held (see /proc/iomem)");
	stm->ports = ioremap(area.start, PORTS_SIZE);
	if (!stm->ports)
		return csmon_error_no_memory(error, "the stimulus ports");

	stm->part = part;
	stm->word_size = cs_field(readl_relaxed(part->base + STMFEAT2R), 15, 12) ? 8 : 4;
	stm->control = CSMON_STM_TRACE_ID << STMTCSR_TRACEID_SHIFT;
	if (config->timestamps != CSMON_TIMESTAMPS_OFF)
		stm->control |= STMTCSR_TSEN;
	return 0;
}

void csmon_stm_close(struct csmon_stm *stm)
{
	if (stm->ports)
		iounmap(stm->ports);
	if (stm->region)
		release_mem_region(stm->region->start, PORTS_SIZE);
	memset(stm, 0, sizeof(*stm));
}

void csmon_stm_describe(const struct csmon_stm *stm, struct csmon_unit *unit)
{
	unit->cpu = CSMON_NO_CPU;
	unit->trace_id = CSMON_STM_TRACE_ID;
	unit->flags = CSMON_UNIT_STM;
	unit->trcconfigr = stm->control | STMTCSR_EN;
}

/* The trace ID must stay as it is until the FIFO is empty. */
static bool drain(const struct csmon_part *part)
{
	u32 status = readl_relaxed(part->base + STMTCSR);
	unsigned int step = 0;

	if (!(status & (STMTCSR_EN | STMTCSR_BUSY)))
		return true;
	writel_relaxed(status & ~STMTCSR_EN, part->base + STMTCSR);
	do {
		if (!(readl(part->base + STMTCSR) & STMTCSR_BUSY))
			return true;
	} while (cs_keep_waiting(&step));
	return false;
}

static int never_drains(const struct csmon_part *part, struct csmon_problem *error)
{
	return csmon_error_set(error, CSMON_CAUSE_TIMEOUT, part, "stays busy once it is disabled");
}

/* Firmware may have left hardware events, triggers, filters or overrides turned on. */
int csmon_stm_program(struct csmon_part *part, struct csmon_problem *error)
{
	static const u32 unused[] = {
		STMHEMCR, STMSPTER, STMSPTRIGCSR, STMSPSCR, STMSPMSCR, STMSPOVERRIDER,
		STMSPMOVERRIDER,
	};
	unsigned int i;

	if (!drain(part))
		return never_drains(part, error);
	for (i = 0; i < ARRAY_SIZE(unused); i++)
		writel_relaxed(0, part->base + unused[i]);
	writel_relaxed(STMSYNCR_4K, part->base + STMSYNCR);
	writel_relaxed(U32_MAX, part->base + STMSPER);
	return 0;
}

bool csmon_stm_drain(const struct csmon_stm *stm)
{
	return drain(stm->part);
}

/* The registers and the ports are on different buses, so each is read back before the other. */
void csmon_stm_begin(const struct csmon_stm *stm, pid_t tid)
{
	writel_relaxed(stm->control | STMTCSR_EN, stm->part->base + STMTCSR);
	readl(stm->part->base + STMTCSR);
	writel(tid, stm->ports + CSMON_STM_THREAD_CHANNEL * PORT_SIZE + PORT_PLAIN);
}

static void store(void __iomem *port, const u8 *data, size_t size)
{
	__le64 word = 0;

	memcpy(&word, data, size);
	if (size == 8)
		writeq_relaxed(le64_to_cpu(word), port);
	else if (size == 4)
		writel_relaxed(le64_to_cpu(word), port);
	else if (size == 2)
		writew_relaxed(le64_to_cpu(word), port);
	else
		writeb_relaxed(le64_to_cpu(word), port);
}

void csmon_stm_send(const struct csmon_stm *stm, unsigned int channel, const u8 *data, size_t len)
{
	void __iomem *port = stm->ports + channel * PORT_SIZE;
	size_t at, size;

	for (at = 0; at < len; at += size) {
		size = rounddown_pow_of_two(min_t(size_t, len - at, stm->word_size));
		store(port + (at ? PORT_PLAIN : PORT_MARKED_TIMESTAMPED), data + at, size);
	}
	readl(port);
}

static int send_test(const struct csmon_stm *stm, struct csmon_sink *sink,
		     struct csmon_result *result, struct csmon_problem *error)
{
	int err = sink->ops->start(sink, &sink->clock.scratch, error);
	static const u8 byte;
	bool drained;

	if (err)
		return err;
	csmon_stm_begin(stm, 0);
	csmon_stm_send(stm, 0, &byte, sizeof(byte));
	drained = drain(stm->part);
	err = sink->ops->stop(sink, result, error);
	return err || drained ? err : never_drains(stm->part, error);
}

/* In a frame, an even byte with its low bit set is a trace ID. */
static bool has_trace_id(const u8 *frames, u32 len)
{
	u32 i;

	for (i = 0; i < len; i += 2)
		if (frames[i] == (CSMON_STM_TRACE_ID << 1 | 1))
			return true;
	return false;
}

int csmon_stm_test(const struct csmon_stm *stm, struct csmon_sink *sink,
		   struct csmon_problem *error)
{
	struct csmon_slot *scratch = &sink->clock.scratch;
	struct csmon_result result = { 0 };
	int err;

	local_irq_disable();
	err = send_test(stm, sink, &result, error);
	local_irq_enable();
	if (err)
		return err;
	err = csmon_slot_to_cpu(sink, scratch, 0, result.fill.len, error);
	if (!err && !has_trace_id(scratch->data, result.fill.len))
		err = csmon_error_set(error, CSMON_CAUSE_SILENT, stm->part,
				      "sends nothing that reaches %s", sink->part->name);
	csmon_slot_to_sink(sink, scratch, 0);
	return err;
}
