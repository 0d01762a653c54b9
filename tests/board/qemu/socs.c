// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * How each SoC is wired, after its vendor's kernel or firmware, or Linux's tree for it. Nothing
 * here comes from dts/, so that an overlay that is wrong gives no trace.
 *
 * No source says what a cluster's funnel does when the cluster is off, or why NVIDIA's driver and
 * coresight-trace keep to bursts of four beats on Nano and TX2. These take the worst reading.
 */
#include "qemu/osdep.h"

#include "coresight.h"

static const struct cs_core a53 = { 0x410fd034, CS_ETM_4_0, 0x95d, 30, .can_stall = true };
static const struct cs_core a57 = { 0x411fd071, CS_ETM_4_0, 0x95e, 110 };
static const struct cs_core a72 = { 0x410fd080, CS_ETM_4_0, 0x95a, 110 };
static const struct cs_core a78ae = { 0x410fd421, CS_ETM_4_2, 0xd42, .can_stall = true };
static const struct cs_core denver = { 0x4e0f0030, CS_NO_UNIT };
static const struct cs_core n1 = { 0x414fd0c1, CS_ETM_4_2, 0xd0c };
static const struct cs_core v3ae = { 0x410fd830, CS_ETE, 0xd83 };

enum { PART_CTI = 0x906, PART_A53_CTI = 0x9a8, PART_A53_DEBUG = 0xd03 };

/* clang-format off */
static const struct cs_soc socs[] = {
	{
		/* NVIDIA's driver restores only the trace units after idle. */
		.name = "nano",
		.max_burst = 4,
		.clocks = { [CS_APB_CLOCK] = 185, [CS_ATB_CLOCK] = 73 },
		.cpus = {
			{ &a57, 0x73440000, { 0x73010000, 0 } },
			{ &a57, 0x73540000, { 0x73010000, 1 } },
			{ &a57, 0x73640000, { 0x73010000, 2 } },
			{ &a57, 0x73740000, { 0x73010000, 3 } },
		},
		.links = {
			{ CS_FUNNEL,     0x73010000, { { 0x72010000, 0 } } },
			{ CS_FUNNEL,     0x72010000, { { 0x72030000 } } },
			{ CS_ETF,        0x72030000, { { 0x72040000 } } },
			{ CS_REPLICATOR, 0x72040000, { { 0x72050000 } } },
			{ CS_ETR,        0x72050000 },
		},
	},
	{
		/* NVIDIA's tree puts all four cores on port 1, but a port takes one source. */
		.name = "tx2",
		.max_burst = 4,
		.clocks = { [CS_APB_CLOCK] = 196 },
		.cpus = {
			{ &a57, 0x9840000, { 0x9010000, 0 } },
			{ &denver },
			{ &denver },
			{ &a57, 0x9940000, { 0x9010000, 1 } },
			{ &a57, 0x9a40000, { 0x9010000, 2 } },
			{ &a57, 0x9b40000, { 0x9010000, 3 } },
		},
		.links = {
			{ CS_FUNNEL,     0x9010000, { { 0x8010000, 0 } }, CS_OFF_WHEN_IDLE },
			{ CS_FUNNEL,     0x8010000, { { 0x8030000 } } },
			{ CS_ETF,        0x8030000, { { 0x8040000 } } },
			{ CS_REPLICATOR, 0x8040000, { { 0x8050000 }, { 0x8060000 } } },
			{ CS_ETR,        0x8050000 },
			{ CS_TPIU,       0x8060000 },
		},
	},
	{
		/* No source says which generation its components are. */
		.name = "orin",
		.soc600 = true,
		.wires_syncreq = true,
		.max_burst = 16,
		.clocks = { [CS_APB_CLOCK] = 213, [CS_ATB_CLOCK] = 168 },
		.smmu = { 0x12000000, .stage = 1, .stream = 5 },
		.cpus = {
			{ &a78ae, 0x27040000, { 0x26030000, 0 } },
			{ &a78ae, 0x27140000, { 0x26030000, 1 } },
			{ &a78ae, 0x27240000, { 0x26030000, 2 } },
			{ &a78ae, 0x27340000, { 0x26030000, 3 } },
			{ &a78ae, 0x27440000, { 0x26040000, 0 } },
			{ &a78ae, 0x27540000, { 0x26040000, 1 } },
			{ &a78ae, 0x27640000, { 0x26040000, 2 } },
			{ &a78ae, 0x27740000, { 0x26040000, 3 } },
			{ &a78ae, 0x27840000, { 0x26050000, 0 } },
			{ &a78ae, 0x27940000, { 0x26050000, 1 } },
			{ &a78ae, 0x27a40000, { 0x26050000, 2 } },
			{ &a78ae, 0x27b40000, { 0x26050000, 3 } },
		},
		.links = {
			{ CS_FUNNEL,     0x26030000, { { 0x26020000, 0 } }, CS_OFF_WHEN_OFFLINE },
			{ CS_FUNNEL,     0x26040000, { { 0x26020000, 1 } }, CS_OFF_WHEN_OFFLINE },
			{ CS_FUNNEL,     0x26050000, { { 0x26020000, 2 } }, CS_OFF_WHEN_OFFLINE },
			{ CS_FUNNEL,     0x26020000, { { 0x24040000, 2 } } },
			{ CS_FUNNEL,     0x24040000, { { 0x24050000 } } },
			{ CS_ETF,        0x24050000, { { 0x24060000 } } },
			{ CS_REPLICATOR, 0x24060000, { { 0x24070000 } } },
			{ CS_ETR,        0x24070000 },
		},
	},
	{
		.name = "thor",
		.cpus = { [0 ... 13] = { &v3ae } },
	},
	{
		.name = "juno",
		.honours_power_request = true,
		.tpiu_stalls = true,
		.max_burst = 16,
		.smmu = { 0x2b600000, .stage = 2, .stream = 0 },
		.cpus = {
			{ &a53, 0x23040000, { 0x230c0000, 0 } },
			{ &a72, 0x22040000, { 0x220c0000, 0 } },
			{ &a72, 0x22140000, { 0x220c0000, 1 } },
			{ &a53, 0x23140000, { 0x230c0000, 1 } },
			{ &a53, 0x23240000, { 0x230c0000, 2 } },
			{ &a53, 0x23340000, { 0x230c0000, 3 } },
		},
		.links = {
			{ CS_FUNNEL,     0x220c0000, { { 0x20040000, 0 } }, CS_OFF_WHEN_IDLE },
			{ CS_FUNNEL,     0x230c0000, { { 0x20040000, 1 } }, CS_OFF_WHEN_IDLE },
			{ CS_FUNNEL,     0x20040000, { { 0x20010000 } } },
			{ CS_ETF,        0x20010000, { { 0x20150000, 0 } } },
			{ CS_STM,        0x20100000, { { 0x20130000, 0 } },
			  .stimulus = { 0x28000000, 0x1000000 } },
			{ CS_FUNNEL,     0x20130000, { { 0x20140000 } } },
			{ CS_ETF,        0x20140000, { { 0x20150000, 1 } } },
			{ CS_FUNNEL,     0x20150000, { { 0x20120000 } } },
			{ CS_REPLICATOR, 0x20120000, { { 0x20030000 }, { 0x20070000 } } },
			{ CS_ETR,        0x20070000 },
			{ CS_TPIU,       0x20030000 },
		},
	},
	{
		/* Its clocks are the RPM's QDSS and QDSS_A. */
		.name = "db410c",
		.tpiu_stalls = true,
		.max_burst = 16,
		.clocks = { [CS_APB_CLOCK] = 8, [CS_ATB_CLOCK] = 9 },
		.cpus = {
			{ &a53, 0x85c000, { 0x841000, 0 } },
			{ &a53, 0x85d000, { 0x841000, 1 } },
			{ &a53, 0x85e000, { 0x841000, 2 } },
			{ &a53, 0x85f000, { 0x841000, 3 } },
		},
		.links = {
			{ CS_FUNNEL,     0x841000, { { 0x821000, 4 } } },
			{ CS_STM,        0x802000, { { 0x821000, 7 } },
			  .stimulus = { 0x9280000, 0x180000 } },
			{ CS_FUNNEL,     0x821000, { { 0x825000 } } },
			{ CS_ETF,        0x825000, { { 0x824000 } } },
			{ CS_REPLICATOR, 0x824000, { { 0x826000 }, { 0x820000 } } },
			{ CS_ETR,        0x826000 },
			{ CS_TPIU,       0x820000 },
		},
		.stubs = {
			{ 0x810000, PART_CTI },
			{ 0x811000, PART_CTI },
			{ 0x850000, PART_A53_DEBUG },
			{ 0x852000, PART_A53_DEBUG },
			{ 0x854000, PART_A53_DEBUG },
			{ 0x856000, PART_A53_DEBUG },
			{ 0x858000, PART_A53_CTI },
			{ 0x859000, PART_A53_CTI },
			{ 0x85a000, PART_A53_CTI },
			{ 0x85b000, PART_A53_CTI },
		},
	},
	{
		/* The real addresses are 0x400000000 higher. */
		.name = "n1sdp",
		.tpiu_stalls = true,
		.max_burst = 16,
		.cpus = {
			{ &n1, 0x2040000, { 1, 0 } },
			{ &n1, 0x2140000, { 1, 1 } },
			{ &n1, 0x3040000, { 2, 0 } },
			{ &n1, 0x3140000, { 2, 1 } },
		},
		.links = {
			{ CS_FUNNEL,     1,        { { 0x410000 } }, .is_static = true },
			{ CS_FUNNEL,     2,        { { 0x420000 } }, .is_static = true },
			{ CS_ETF,        0x410000, { { 0x0b0000, 0 } } },
			{ CS_ETF,        0x420000, { { 0x0b0000, 1 } } },
			{ CS_FUNNEL,     0x0b0000, { { 0x0a0000, 0 } } },
			{ CS_FUNNEL,     0x0a0000, { { 0x110000 } } },
			{ CS_REPLICATOR, 0x110000, { { 0x130000 }, { 0x120000 } } },
			{ CS_ETR,        0x120000 },
			{ CS_TPIU,       0x130000 },
		},
	},
};
/* clang-format on */

const struct cs_soc *cs_find_soc(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(socs); i++)
		if (!g_strcmp0(name, socs[i].name))
			return &socs[i];
	return NULL;
}
