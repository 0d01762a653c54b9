// SPDX-License-Identifier: GPL-2.0-only
/* Loading the module touches no trace hardware.  Only using /dev/csmon does. */
#include <linux/module.h>

#include "capture.h"
#include "deaths.h"
#include "device.h"
#include "messages.h"
#include "netlink.h"
#include "patches.h"
#include "power.h"
#include "text.h"

static int __init csmon_init(void)
{
	int err = csmon_power_init();

	if (err)
		return err;
	err = csmon_capture_module_init();
	if (err)
		goto undo_power;
	err = csmon_netlink_init();
	if (err)
		goto undo_capture;
	err = csmon_deaths_init();
	if (err)
		goto undo_netlink;
	err = csmon_text_init();
	if (err)
		goto undo_deaths;
	err = csmon_patches_init();
	if (err)
		goto undo_text;
	err = csmon_device_init();
	if (err)
		goto undo_patches;
	/* Last, since anyone may open it, and a module whose load fails is freed even if in use. */
	err = csmon_messages_init();
	if (err)
		goto undo_device;
	return 0;

undo_device:
	csmon_device_exit();
undo_patches:
	csmon_patches_exit();
undo_text:
	csmon_text_exit();
undo_deaths:
	csmon_deaths_exit();
undo_netlink:
	csmon_netlink_exit();
undo_capture:
	csmon_capture_module_exit();
undo_power:
	csmon_power_exit();
	return err;
}

static void __exit csmon_exit(void)
{
	csmon_messages_exit();
	csmon_device_exit();
	csmon_patches_exit();
	csmon_text_exit();
	csmon_deaths_exit();
	csmon_netlink_exit();
	csmon_capture_module_exit();
	csmon_power_exit();
}

module_init(csmon_init);
module_exit(csmon_exit);
MODULE_DESCRIPTION("Continuous Arm CoreSight trace from ETR and TRBE");
MODULE_LICENSE("GPL");
