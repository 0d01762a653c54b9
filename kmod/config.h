/* SPDX-License-Identifier: GPL-2.0-only */
/* A capture's settings.  csmon.h gives their meaning.  They are fixed once it is configured. */
#ifndef CSMON_CONFIG_H
#define CSMON_CONFIG_H

#include <linux/sched.h>

#include <csmon.h>

struct csmon_config {
	u32 cpus[CSMON_MAX_CPUS / 32];
	unsigned int nr_cpu_words;	/* 0 for all CPUs */
	u32 isolated[CSMON_MAX_CPUS / 32];
	u32 levels;

	s32 pids[CSMON_MAX_PIDS];
	unsigned int nr_pids;
	bool select;
	struct csmon_comm comms[CSMON_MAX_COMMS];
	unsigned int nr_comms;
	char cgroup[CSMON_MAX_CGROUP];
	s32 programs[CSMON_MAX_PROGRAMS];	/* descriptors of the task that configures */
	unsigned int nr_programs;

	struct csmon_range ranges[CSMON_MAX_RANGES];
	unsigned int nr_ranges;
	u64 start, stop;		/* 0 if unused */

	u32 swap;
	u32 max_stall_ns;
	u64 ring_size;
	bool ring_auto;
	u64 loan_size, loan_rate;
	u32 timestamps, timestamp_cycles;
	bool cycles;
	bool sched;
	bool messages;

	struct csmon_ports ports[CSMON_MAX_PORTS];
	unsigned int nr_ports;
};

static inline void csmon_config_reset(struct csmon_config *config)
{
	memset(config, 0, sizeof(*config));
	config->levels = CSMON_LEVEL_USER;
	config->swap = CSMON_SWAP_FREE;
	config->max_stall_ns = CSMON_STALL_MAX;
	config->ring_size = CSMON_RING_DEFAULT;
	config->loan_rate = U64_MAX;
	config->timestamps = CSMON_TIMESTAMPS_SPARSE;
	config->timestamp_cycles = 256;
}

static inline bool csmon_config_has_cpu(const struct csmon_config *config, unsigned int cpu)
{
	return !config->nr_cpu_words ||
	       (cpu / 32 < config->nr_cpu_words && (config->cpus[cpu / 32] & BIT(cpu % 32)));
}

static inline bool csmon_config_isolates(const struct csmon_config *config, unsigned int cpu)
{
	return cpu < CSMON_MAX_CPUS && (config->isolated[cpu / 32] & BIT(cpu % 32));
}

static inline bool csmon_config_has_start_stop(const struct csmon_config *config)
{
	return config->start || config->stop;
}

#endif
