// SPDX-License-Identifier: GPL-2.0-or-later
/* Faults, counters and the log of undefined accesses. */
#include "qemu/osdep.h"

#include "exec/address-spaces.h"
#include "qapi/error.h"
#include "qemu/cutils.h"
#include "qemu/log.h"
#include "qemu/main-loop.h"

#include "unit/unit.h"

#define MAX_LOGGED_VIOLATIONS 50

uint64_t cs_faults[CS_NR_FAULTS];
uint64_t cs_counters[CS_MAX_CPUS + 1][CS_NR_COUNTERS];

static const char *const fault_names[] = { CS_FAULTS(CS_AS_NAME) NULL };

void cs_violation(const struct cs_component *c, const char *format, ...)
{
	g_autofree char *message = NULL;
	va_list arguments;

	if (qatomic_fetch_inc(&cs_counters[CS_MAX_CPUS][CS_COUNT_VIOLATIONS]) >=
	    MAX_LOGGED_VIOLATIONS)
		return;
	va_start(arguments, format);
	message = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	qemu_log("coresight: %s: %s (by CPU %d)\n", c ? c->name : "bus", message,
		 current_cpu ? current_cpu->cpu_index : -1);
}

void cs_count_access(bool to_unit, bool is_write)
{
	uint64_t *counters = cs_counters[current_cpu ? current_cpu->cpu_index : CS_MAX_CPUS];

	if (is_write) {
		counters[CS_COUNT_WRITES]++;
		counters[to_unit ? CS_COUNT_UNIT_WRITES : CS_COUNT_SINK_WRITES]++;
	} else {
		counters[CS_COUNT_READS]++;
		counters[to_unit ? CS_COUNT_UNIT_READS : CS_COUNT_SINK_READS]++;
	}
}

static bool parse_fault(char *name, Error **errp)
{
	g_autofree char *known = g_strjoinv(" ", (char **)fault_names);
	char *argument = strchr(name, '=');
	unsigned int cpu = 0;

	if (argument) {
		*argument++ = '\0';
		if (qemu_strtoui(argument, NULL, 10, &cpu) || !qemu_get_cpu(cpu)) {
			error_setg(errp, "fault %s: there is no CPU '%s'", name, argument);
			return false;
		}
	}
	for (int i = 0; i < CS_NR_FAULTS; i++) {
		if (!strcmp(name, fault_names[i])) {
			cs_faults[i] |= argument ? BIT_ULL(cpu) : UINT64_MAX;
			return true;
		}
	}
	error_setg(errp, "no fault '%s'; there are: %s", name, known);
	return false;
}

bool cs_parse_faults(const char *list, Error **errp)
{
	g_auto(GStrv) names = g_strsplit(list, " ", 0);

	for (char **name = names; *name; name++)
		if (**name && !parse_fault(*name, errp))
			return false;
	return true;
}

static void apply_faults(CPUState *cpu, run_on_cpu_data unused)
{
	struct cs_unit *u = ARM_CPU(cpu)->env.trace_unit;

	if (!u)
		return;
	cs_unit_update(u);
	if (u->arch == CS_ETE)
		cs_trbe_update_irq(u);
}

/* Outside the CPU's execution loop, where no other CPU waits for it. */
static void stall(CPUState *cpu, run_on_cpu_data milliseconds)
{
	qemu_mutex_unlock_iothread();
	g_usleep(milliseconds.host_ulong * 1000);
	qemu_mutex_lock_iothread();
}

static uint64_t control_read(void *opaque, hwaddr offset, unsigned int size)
{
	hwaddr fault = (offset - CS_CONTROL_FAULT(0)) / 8;
	hwaddr counter = (offset - CS_CONTROL_COUNTER(0, 0)) / 8;
	unsigned int cpus = 0;

	if (fault < CS_NR_FAULTS)
		return cs_faults[fault];
	if (counter < (CS_MAX_CPUS + 1) * CS_NR_COUNTERS)
		return cs_counters[counter / CS_NR_COUNTERS][counter % CS_NR_COUNTERS];
	while (offset == CS_CONTROL_CPUS && qemu_get_cpu(cpus))
		cpus++;
	return cpus;
}

static void control_write(void *opaque, hwaddr offset, uint64_t value, unsigned int size)
{
	hwaddr fault = (offset - CS_CONTROL_FAULT(0)) / 8;
	CPUState *cpu;

	if (offset == CS_CONTROL_STALL)
		async_run_on_cpu(current_cpu, stall, RUN_ON_CPU_HOST_ULONG(value));
	if (fault >= CS_NR_FAULTS)
		return;
	if (fault == CS_FAULT_LINK_RESET && value)
		cs_funnels_reset(value);
	qatomic_set(&cs_faults[fault], value);
	CPU_FOREACH(cpu)
	{
		async_run_on_cpu(cpu, apply_faults, RUN_ON_CPU_NULL);
	}
}

void cs_control_init(void)
{
	static const MemoryRegionOps ops = {
		.read = control_read,
		.write = control_write,
		.endianness = DEVICE_LITTLE_ENDIAN,
		.valid = { 8, 8 },
		.impl = { 8, 8 },
	};
	static MemoryRegion page;

	memory_region_init_io(&page, NULL, &ops, NULL, "coresight-control", CS_CONTROL_SIZE);
	memory_region_add_subregion(get_system_memory(), CS_CONTROL_BASE, &page);
}
