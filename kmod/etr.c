// SPDX-License-Identifier: GPL-2.0-only
/* The ETR as a circular buffer.  Its pointers and its memory are read only while it is stopped. */
#include <linux/io.h>
#include <linux/sizes.h>

#include "coresight.h"
#include "links.h"
#include "sink.h"
#include "sync_probe.h"

#define PART_SOC600_ETR		0x9e8
#define FRAME_SIZE		16
#define SCRATCH_SIZE		SZ_128K

#define DEVID_HAS_ADDRESS_BITS	BIT(16)
#define DEFAULT_ADDRESS_BITS	40

#define AXICTL_FIELDS		0xfbf
#define AXICTL_NON_SECURE	BIT(1)
#define AXICTL_WRITE_BACK	(0xf << 2)
#define AXICTL_BURST_SHIFT	8
#define AXICTL_SHORT_BURST	0x3		/* the number of beats, less one */
#define AXICTL_MAX_BURST	0xf
#define AXICTL_READ_BACK	(0xf << 16)	/* SoC-600 only */

/* Bidirectional, because the CPU writes the canary into each slot. */
#define DIRECTION		DMA_BIDIRECTIONAL

/* This reclaims and compacts if need be, but never starts the OOM killer. */
static struct page *alloc_and_map(struct device *dev, struct csmon_slot *slot)
{
	gfp_t zone = dma_get_mask(dev) <= DMA_BIT_MASK(32) ? GFP_DMA : 0;
	struct page *page = alloc_pages(GFP_KERNEL | __GFP_RETRY_MAYFAIL | __GFP_NOWARN |
					__GFP_ZERO | zone, get_order(slot->size));

	if (!page)
		return NULL;
	slot->dma = dma_map_page(dev, page, 0, slot->size, DIRECTION);
	if (!dma_mapping_error(dev, slot->dma))
		return page;
	__free_pages(page, get_order(slot->size));
	return NULL;
}

/* A ring whose size nobody chose can make do with smaller slots, and any ring without spares. */
static bool may_use_cma(const struct csmon_sink *sink, const struct csmon_slot *slot)
{
	return !slot->is_optional &&
	       (!sink->config->ring_auto || sink->etr.cma_size < CSMON_RING_DEFAULT);
}

/*
 * Cacheable, with streaming syncs: a coherent mapping is uncached on a Nano.  dma_alloc_pages() is
 * the last resort, because it begins with the CMA area that cameras and the GPU depend on.
 */
static int etr_alloc(struct csmon_sink *sink, struct csmon_slot *slot)
{
	struct page *page = alloc_and_map(sink->part->dev, slot);

	slot->is_mapped = page;
	if (!page && may_use_cma(sink, slot))
		page = dma_alloc_pages(sink->part->dev, slot->size, &slot->dma, DIRECTION,
				       GFP_KERNEL | __GFP_NOWARN | __GFP_NORETRY);
	if (!page)
		return -ENOMEM;
	if (!slot->is_mapped)
		sink->etr.cma_size += slot->size;
	slot->data = page_address(page);
	return 0;
}

static void etr_free(struct csmon_sink *sink, struct csmon_slot *slot)
{
	struct page *page = virt_to_page(slot->data);
	struct device *dev = sink->part->dev;

	if (sink->etr.may_write && slot == sink->slot) {
		dev_err(dev, "never stopped, so its last slot cannot be freed\n");
	} else if (slot->is_mapped) {
		dma_unmap_page(dev, slot->dma, slot->size, DIRECTION);
		__free_pages(page, get_order(slot->size));
	} else {
		dma_free_pages(dev, slot->size, page, slot->dma, DIRECTION);
		sink->etr.cma_size -= slot->size;
	}
	slot->data = NULL;
}

static void etr_sync_for_cpu(struct csmon_sink *sink, struct csmon_slot *slot, u32 from, u32 len)
{
	dma_sync_single_range_for_cpu(sink->part->dev, slot->dma, from, len, DIRECTION);
}

static void etr_sync_for_sink(struct csmon_sink *sink, struct csmon_slot *slot, u32 len)
{
	dma_sync_single_for_device(sink->part->dev, slot->dma, len, DIRECTION);
}

static void write_pair(void __iomem *base, u32 low, u32 high, u64 value)
{
	writel_relaxed(lower_32_bits(value), base + low);
	writel_relaxed(upper_32_bits(value), base + high);
}

static int etr_start(struct csmon_sink *sink, struct csmon_slot *slot,
		     struct csmon_problem *error)
{
	void __iomem *base = sink->part->base;

	sink->slot = slot;
	sink->etr.may_write = true;
	writel_relaxed(slot->size / 4, base + TMC_RSZ);
	write_pair(base, TMC_DBALO, TMC_DBAHI, slot->dma);
	if (sink->etr.keeps_pointers) {
		write_pair(base, TMC_RRP, TMC_RRPHI, slot->dma);
		write_pair(base, TMC_RWP, TMC_RWPHI, slot->dma);
		writel_relaxed(0, base + TMC_STS);
	}
	return csmon_tmc_start(sink->part, error);
}

/* If the ETR is running, trace that it has not yet written to memory is lost. */
static int disable(struct csmon_sink *sink, struct csmon_problem *error)
{
	int err;

	writel_relaxed(0, sink->part->base + TMC_CTL);
	err = csmon_tmc_wait_ready(sink->part, error);
	if (!err)
		sink->etr.may_write = false;
	return err;
}

static int read_result(struct csmon_sink *sink, struct csmon_result *result,
		       struct csmon_problem *error)
{
	const struct csmon_slot *slot = sink->slot;
	void __iomem *base = sink->part->base;
	u32 status = readl_relaxed(base + TMC_STS);
	u32 offset = readl_relaxed(base + TMC_RWP) - lower_32_bits(slot->dma);

	if (status & TMC_STS_MEMERR)
		return csmon_error_set(error, CSMON_CAUSE_DMA, sink->part,
				       "had a bus error writing to memory: STS reads %#x",
				       status);
	if (offset >= slot->size || offset % FRAME_SIZE)
		return csmon_error_set(error, CSMON_CAUSE_POINTER, sink->part,
				       "has its write pointer at %#x in a slot of %#x bytes",
				       offset, slot->size);
	result->wrapped = status & TMC_STS_FULL;
	result->fill.first = result->wrapped ? offset : 0;
	result->fill.len = result->wrapped ? slot->size : offset;
	return 0;
}

/* Polls rely on CBUFLEVEL.  If it stayed at zero, every slot would wrap. */
static int check_level(struct csmon_sink *sink, const struct csmon_result *result,
		       struct csmon_problem *error)
{
	u32 words = readl_relaxed(sink->part->base + TMC_CBUFLEVEL);

	if (result->wrapped || words >= result->fill.len / 4 / 2)
		return 0;
	return csmon_error_set(error, CSMON_CAUSE_UNSUPPORTED, sink->part,
			       "has no usable fill level: CBUFLEVEL reads %#x after %u bytes",
			       words, result->fill.len);
}

static int etr_stop(struct csmon_sink *sink, struct csmon_result *result,
		    struct csmon_problem *error)
{
	int err = csmon_tmc_flush_and_stop(sink->part, error) ?: read_result(sink, result, error);

	/* The scratch slot of a sink that is not running holds a self-test. */
	if (!err && sink->slot == &sink->clock.scratch && !sink->running)
		err = check_level(sink, result, error);
	return err ?: disable(sink, error);
}

static u32 etr_level(struct csmon_sink *sink)
{
	void __iomem *base = sink->part->base;

	if (readl_relaxed(base + TMC_STS) & (TMC_STS_FULL | TMC_STS_MEMERR | TMC_STS_READY))
		return sink->slot->size;
	return min(readl_relaxed(base + TMC_CBUFLEVEL), sink->slot->size / 4) * 4;
}

const struct csmon_sink_ops csmon_etr_ops = {
	.alloc = etr_alloc,
	.free = etr_free,
	.sync_for_cpu = etr_sync_for_cpu,
	.sync_for_sink = etr_sync_for_sink,
	.start = etr_start,
	.stop = etr_stop,
	.level = etr_level,
};

int csmon_etr_init(struct csmon_sink *sink, struct csmon_problem *error)
{
	struct csmon_part *part = sink->part;
	u32 devid = readl_relaxed(part->base + CS_DEVID), bits = cs_field(devid, 23, 17);

	if (!(devid & DEVID_HAS_ADDRESS_BITS) || bits < 32 || bits > 52)
		bits = DEFAULT_ADDRESS_BITS;
	if (dma_set_mask_and_coherent(part->dev, DMA_BIT_MASK(bits)))
		return csmon_error_set(error, CSMON_CAUSE_DMA, part,
				       "cannot be set up for %u-bit DMA", bits);
	sink->etr.keeps_pointers = csmon_part_number(part) == PART_SOC600_ETR;
	sink->clock.scratch.size = SCRATCH_SIZE;
	if (etr_alloc(sink, &sink->clock.scratch))
		return csmon_error_set(error, CSMON_CAUSE_NO_MEMORY, part,
				       "found no memory for its self-test");
	return 0;
}

/* NVIDIA's driver limits these SoCs to four beats, but its device trees do not say so. */
static u32 default_burst(void)
{
	if (of_machine_is_compatible("nvidia,tegra210") ||
	    of_machine_is_compatible("nvidia,tegra186"))
		return AXICTL_SHORT_BURST;
	return AXICTL_MAX_BURST;
}

static void set_bus_attributes(const struct csmon_sink *sink)
{
	u32 control = readl_relaxed(sink->part->base + TMC_AXICTL) & ~AXICTL_FIELDS;
	u32 burst = default_burst();

	of_property_read_u32(sink->part->node, "arm,max-burst-size", &burst);
	control |= AXICTL_NON_SECURE | AXICTL_WRITE_BACK |
		   min_t(u32, burst, AXICTL_MAX_BURST) << AXICTL_BURST_SHIFT;
	if (sink->etr.keeps_pointers)
		control |= AXICTL_READ_BACK;
	writel_relaxed(control, sink->part->base + TMC_AXICTL);
}

int csmon_etr_up(struct csmon_sink *sink, struct csmon_topology *topology,
		 struct csmon_problem *error)
{
	int err = csmon_part_claim(sink->part, error) ?: disable(sink, error);

	if (err)
		return err;
	csmon_tmc_set_mode(sink->part, TMC_MODE_CIRCULAR);
	set_bus_attributes(sink);
	return csmon_links_open(topology, sink->part, sink->stm, error) ?:
	       csmon_sync_probe_test(sink, error);
}

void csmon_etr_down(struct csmon_sink *sink, struct csmon_topology *topology)
{
	struct csmon_problem ignored;

	if (!sink->part->up)
		return;
	disable(sink, &ignored);
	csmon_links_close(topology, sink->part);
	csmon_part_disclaim(sink->part);
}
