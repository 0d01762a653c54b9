// SPDX-License-Identifier: GPL-2.0-only
#include <linux/amba/bus.h>
#include <linux/clk.h>
#include <linux/completion.h>
#include <linux/delay.h>
#include <linux/io.h>
#include <linux/module.h>
#include <linux/platform_device.h>
#include <linux/pm_runtime.h>

#include "bind.h"
#include "error.h"
#include "links.h"

/* Set in the peripheral ID of every CoreSight component, and of no classic PrimeCell. */
#define PERIPHID_JEDEC BIT(19)

static struct csmon_topology *bound;
static void (*report_removal)(struct csmon_part *part);
static struct task_struct *binding_task;	/* set while the drivers are being registered */
static DECLARE_COMPLETION(unbinding);

static void stop_clock(void *clock)
{
	clk_disable_unprepare(clock);
	clk_put(clock);
}

static int start_clocks(struct device *dev)
{
	int i, err, count = of_count_phandle_with_args(dev->of_node, "clocks", "#clock-cells");

	for (i = 0; i < count; i++) {
		struct clk *clock = of_clk_get(dev->of_node, i);

		if (IS_ERR(clock))
			return PTR_ERR(clock);
		err = clk_prepare_enable(clock);
		if (err) {
			clk_put(clock);
			return err;
		}
		err = devm_add_action_or_reset(dev, stop_clock, clock);
		if (err)
			return err;
	}
	return 0;
}

/* Rejects a probe from the driver core's deferred work, which may come after csmon_bind(). */
static struct csmon_part *part_to_probe(struct device *dev)
{
	struct csmon_part *part;

	if (READ_ONCE(binding_task) != current)
		return NULL;
	part = csmon_topology_find(bound, dev->of_node);
	return part && !part->error.cause ? part : NULL;
}

/* Always fails with -ENODEV, which the driver core does not log. */
static int probe_part(struct csmon_part *part, struct device *dev, struct resource *registers)
{
	int err = start_clocks(dev);

	if (err == -ENOMEM) {
		csmon_error_set(&part->error, CSMON_CAUSE_NO_MEMORY, part,
				"could not be set up for lack of memory");
		return -ENODEV;
	}
	if (err)
		return csmon_error_set(&part->error, CSMON_CAUSE_NO_DEVICE, part,
				       "has a clock that does not start (error %d)", err);
	if (registers && part->address) {
		if (resource_size(registers) < SZ_4K)
			return csmon_error_set(&part->error, CSMON_CAUSE_NO_DEVICE, part,
					       "has under 4 KiB of registers in the device tree");
		/* Neither call says why it failed. */
		if (!devm_request_mem_region(dev, registers->start, resource_size(registers),
					     KBUILD_MODNAME))
			return csmon_error_set(&part->error, CSMON_CAUSE_HELD, part,
					       "is held (see /proc/iomem), or memory ran out");
		part->base = devm_ioremap(dev, registers->start, resource_size(registers));
		if (!part->base)
			return csmon_error_set(&part->error, CSMON_CAUSE_NO_DEVICE, part,
					       "has a wrong address, or memory ran out");
	}
	part->dev = dev;
	dev_set_drvdata(dev, part);
	return 0;
}

static void remove_part(struct device *dev)
{
	/* Do not wait in csmon_unbind(), nor when a failed registration unwinds in our thread. */
	if (completion_done(&unbinding) || READ_ONCE(binding_task) == current)
		return;
	report_removal(dev_get_drvdata(dev));
	wait_for_completion(&unbinding);
}

/* The AMBA bus holds a runtime PM reference for us.  Keeping it keeps the device powered. */
static int csmon_amba_probe(struct amba_device *adev, const struct amba_id *id)
{
	struct csmon_part *part = part_to_probe(&adev->dev);

	return part ? probe_part(part, &adev->dev, &adev->res) : -ENODEV;
}

static void csmon_amba_remove(struct amba_device *adev)
{
	remove_part(&adev->dev);
}

DEFINE_COMPAT_REMOVE(csmon_amba_remove, struct amba_device)

static void power_off(struct device *dev)
{
	pm_runtime_put_sync(dev);
	pm_runtime_disable(dev);
}

static int csmon_platform_probe(struct platform_device *pdev)
{
	struct csmon_part *part = part_to_probe(&pdev->dev);
	int err;

	if (!part)
		return -ENODEV;
	pm_runtime_enable(&pdev->dev);
	err = pm_runtime_get_sync(&pdev->dev);
	if (err < 0)
		err = csmon_error_set(&part->error, CSMON_CAUSE_NO_DEVICE, part,
				      "is in a power domain that does not start (error %d)", err);
	else
		err = probe_part(part, &pdev->dev, platform_get_resource(pdev, IORESOURCE_MEM, 0));
	if (err)
		power_off(&pdev->dev);
	return err;
}

static void csmon_platform_remove(struct platform_device *pdev)
{
	remove_part(&pdev->dev);
	power_off(&pdev->dev);
}

DEFINE_COMPAT_REMOVE(csmon_platform_remove, struct platform_device)

/* Match any CoreSight component: the device tree gives its kind, so no list of IDs is needed. */
static const struct amba_id csmon_amba_ids[] = {
	{ .id = PERIPHID_JEDEC, .mask = PERIPHID_JEDEC },
	{}
};

static struct amba_driver csmon_amba_driver = {
	.drv = {
		.name = KBUILD_MODNAME,
		.owner = THIS_MODULE,
		.suppress_bind_attrs = true,
		.probe_type = PROBE_FORCE_SYNCHRONOUS,
	},
	.id_table = csmon_amba_ids,
	.probe = csmon_amba_probe,
	.remove = COMPAT_REMOVE(struct amba_driver, csmon_amba_remove),
};

static struct platform_driver csmon_platform_driver = {
	.driver = {
		.name = KBUILD_MODNAME,
		.of_match_table = csmon_part_matches,
		.suppress_bind_attrs = true,
		.probe_type = PROBE_FORCE_SYNCHRONOUS,
	},
	.probe = csmon_platform_probe,
	.remove = COMPAT_REMOVE(struct platform_driver, csmon_platform_remove),
};

static int check_other_driver(struct device *dev, void *unused)
{
	struct csmon_part *part = csmon_topology_find(bound, dev->of_node);

	if (!part || part->dev || part->error.cause)
		return 0;
	device_lock(dev);
	if (dev->driver)
		csmon_error_set(&part->error, CSMON_CAUSE_HELD, part,
				"is held by the driver %s", dev->driver->name);
	device_unlock(dev);
	return 0;
}

static void check_part(struct csmon_part *part)
{
	bool is_static_link = !part->address &&
		       (part->kind == CSMON_KIND_FUNNEL || part->kind == CSMON_KIND_REPLICATOR);
	bool needs_registers = part->kind != CSMON_KIND_ETE && part->kind != CSMON_KIND_TRBE;

	if (part->error.cause || is_static_link)
		return;
	if (!part->dev)
		csmon_error_set(&part->error, CSMON_CAUSE_NO_DEVICE, part,
				"is in the device tree, but the kernel could not bring it up");
	else if (needs_registers && !part->base)
		csmon_error_set(&part->error, CSMON_CAUSE_NO_DEVICE, part,
				"has no address in the device tree");
	else if (part->kind == CSMON_KIND_TRBE && arm64_kernel_unmapped_at_el0())
		csmon_error_set(&part->error, CSMON_CAUSE_KPTI, part,
				"cannot write to kernel memory while KPTI is on");
	else if (needs_registers && !csmon_part_is_unit(part))
		csmon_part_identify(bound, part);
}

static unsigned int count_bound(void)
{
	unsigned int i, count = 0;
	struct csmon_part *part;

	csmon_for_each_part(bound, part, i)
		count += !!part->dev;
	return count;
}

/*
 * Where only one end of a connection names the other, as in NVIDIA's TX2 tree, fw_devlink defers
 * that end until the other is bound.  So probe again for as long as that binds more.
 */
static void bind_deferred(void)
{
	unsigned int before = 0, count;

	while ((count = count_bound()) > before && count < bound->nr_parts) {
		before = count;
		if (driver_attach(&csmon_amba_driver.drv) ||
		    driver_attach(&csmon_platform_driver.driver))
			return;
	}
}

/* Also gives each part that another driver holds its error. */
static bool is_any_part_missing(void)
{
	struct csmon_part *part;
	unsigned int i;

	bus_for_each_dev(csmon_amba_driver.drv.bus, NULL, NULL, check_other_driver);
	bus_for_each_dev(csmon_platform_driver.driver.bus, NULL, NULL, check_other_driver);
	csmon_for_each_part(bound, part, i)
		if (part->address && !part->dev && !part->error.cause && !part->is_stm_only)
			return true;
	return false;
}

/* A service that starts at boot can come before the kernel has added every device. */
static void bind_late(void)
{
	while (is_any_part_missing() && ktime_get_seconds() < COMPAT_AMBA_SETTLED_S &&
	       !msleep_interruptible(250) && !driver_attach(&csmon_amba_driver.drv))
		;
}

int csmon_bind(struct csmon_topology *topology, void (*removed)(struct csmon_part *part))
{
	struct csmon_part *part;
	unsigned int i;
	int err;

	bound = topology;
	report_removal = removed;
	reinit_completion(&unbinding);

	WRITE_ONCE(binding_task, current);
	err = amba_driver_register(&csmon_amba_driver);
	if (!err) {
		err = platform_driver_register(&csmon_platform_driver);
		if (err) {
			complete_all(&unbinding);
			amba_driver_unregister(&csmon_amba_driver);
		}
	}
	if (!err) {
		bind_deferred();
		bind_late();
	}
	WRITE_ONCE(binding_task, NULL);
	if (err)
		return err;

	csmon_for_each_part(topology, part, i)
		check_part(part);
	return 0;
}

void csmon_unbind(void)
{
	complete_all(&unbinding);
	platform_driver_unregister(&csmon_platform_driver);
	amba_driver_unregister(&csmon_amba_driver);
}
