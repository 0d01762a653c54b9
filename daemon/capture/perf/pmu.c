// SPDX-License-Identifier: MIT
#include "capture/perf/pmu.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "util/file.h"
#include "util/log.h"
#include "capture/modprobe.h"

#define DEVARCH_IS_ETE(devarch) (((devarch)&0xffff) == 0x5a13)
#define AUTHSTATUS_FORBIDS(status) (((status) >> 2 & 3) == 2) /* non-secure, non-invasive */
#define IDR0_CYCLES (1U << 7)
#define IDR0_TIMESTAMPS (0x1fU << 24)
#define LEGACY_TRACE_ID(cpu) (0x10 + 2 * (cpu))
/* The values of coresight_etm4x.pm_save_enable. */
#define PM_SAVE_FIRMWARE 0
#define PM_SAVE_SELF_HOSTED 2

/* The number after @prefix in the file at @dir/@name. */
static bool read_number(const char *dir, const char *name, const char *prefix, uint32_t *value)
{
	CLEANUP(free) char *path = xasprintf("%s/%s", dir, name);
	CLEANUP(fclose) FILE *file = fopen(path, "re");
	char line[32];

	if (!file || !fgets(line, sizeof(line), file) || strncmp(line, prefix, strlen(prefix)) != 0)
		return false;
	*value = strtoull(line + strlen(prefix), NULL, 0);
	return true;
}

int perf_pmu_load(uint32_t *type)
{
	static const char *const drivers[] = {
		"coresight-funnel", "coresight-replicator", "coresight-tmc",
		"coresight-etb10",  "coresight-catu",	    "coresight-trbe",
		"coresight-etm4x",  "coresight-etm3x",	    NULL,
	};

#if !defined(__aarch64__) && !defined(__arm__)
	return fail(ENODEV, "this is not an Arm machine");
#endif
	modprobe(drivers);
	if (!read_number(PERF_PMU_DIR, "type", "", type))
		return fail(ENODEV, "Linux's CoreSight drivers are not loaded, and modprobe cannot "
				    "load them; the kernel needs CONFIG_CORESIGHT");
	return 0;
}

/* Linux 6.12 restores an ETE, but not the TRBE that it feeds. */
bool perf_pmu_restores(const struct perf_unit *unit)
{
	CLEANUP(free)
	char *property = xasprintf(PERF_PMU_DIR
				   "/cpu%d/../of_node/arm,coresight-loses-context-with-cpu",
				   unit->stream.cpu);
	uint32_t mode;

	if (unit->stream.protocol != PROTOCOL_ETMV4 ||
	    !read_number("/sys/module/coresight_etm4x/parameters", "pm_save_enable", "", &mode))
		return false;
	return mode == PM_SAVE_SELF_HOSTED || (mode == PM_SAVE_FIRMWARE && !access(property, F_OK));
}

static bool read_registers(const char *dir, struct trace_stream *stream)
{
	uint32_t *regs = stream->regs;

	if (read_number(dir, "mgmt/etmidr", "", &regs[ETMIDR])) {
		stream->protocol = perf_v7_protocol(regs[ETMIDR]);
		return read_number(dir, "mgmt/etmccer", "", &regs[ETMCCER]);
	}
	for (int reg = TRCIDR0; reg <= TRCIDR13; reg++) {
		CLEANUP(free)
		char *name = xasprintf("trcidr/trcidr%s",
				       unit_register_names[reg] + strlen("TRCIDR"));

		if (!read_number(dir, name, "", &regs[reg]))
			return false;
	}
	read_number(dir, "mgmt/trcauthstatus", "", &regs[TRCAUTHSTATUS]);
	read_number(dir, "mgmt/trcdevarch", "", &regs[TRCDEVARCH]);
	stream->protocol = DEVARCH_IS_ETE(regs[TRCDEVARCH]) ? PROTOCOL_ETE : PROTOCOL_ETMV4;
	return true;
}

int perf_pmu_read_unit(const char *dir, int cpu, struct perf_unit *unit)
{
	CLEANUP(free) char *own = xasprintf("%s/cpu%d", dir, cpu);
	CLEANUP(free) char *trbe = xasprintf("sinks/trbe%d", cpu);
	uint32_t value;

	/* Kernels that hand out other IDs than this say so when the event first runs. */
	*unit = (struct perf_unit){ .stream = { .cpu = cpu,
						.trace_id = LEGACY_TRACE_ID(cpu) & 0x7f } };
	if (!read_registers(own, &unit->stream))
		return fail(ENODEV,
			    "Linux's drivers have no trace unit for it; see the device tree");
	if (AUTHSTATUS_FORBIDS(unit->stream.regs[TRCAUTHSTATUS]))
		return fail(ENODEV, "firmware forbids trace (TRCAUTHSTATUS)");
	unit->unframed = unit->stream.protocol == PROTOCOL_ETE &&
			 read_number(dir, trbe, "", &value);
	unit->counter_time = read_number(own, "ts_source", "", &value) && value == 1;
	return 0;
}

static int configure_stream(struct trace_stream *stream, uint64_t config)
{
	uint32_t *regs = stream->regs;

	if (stream->protocol == PROTOCOL_ETMV3 || stream->protocol == PROTOCOL_PTM) {
		regs[ETMCR] = config;
	} else if (config & OPTION_CYCLES && !(regs[TRCIDR0] & IDR0_CYCLES)) {
		return fail(ENOTSUP, "CPU %d cannot count cycles; set capture.cycles = off",
			    stream->cpu);
	} else if (config & OPTION_TIMESTAMPS && !(regs[TRCIDR0] & IDR0_TIMESTAMPS)) {
		return fail(ENOTSUP, "CPU %d has no timestamps; set capture.timestamps = off",
			    stream->cpu);
	} else {
		regs[TRCCONFIGR] = (config & OPTION_CYCLES ? CONFIGR_CYCLES : 0) |
				   (config & OPTION_TIMESTAMPS ? CONFIGR_TIMESTAMPS : 0) |
				   (config & OPTION_VMID ? CONFIGR_VMID : CONFIGR_CONTEXTID);
	}
	perf_unit_complete(stream);
	return 0;
}

int perf_pmu_configure(const char *dir, const struct source_request *request,
		       struct perf_units *units, uint64_t *config)
{
	bool has_clock = true;
	uint32_t bit;
	int err = 0;

	/* It names the bit for CONTEXTIDR_EL2 where the kernel runs at EL2. */
	if (!read_number(dir, "format/contextid", "config:", &bit))
		return fail(ENOTSUP, "this kernel's cs_etm event cannot trace thread IDs; use "
				     "capture.source = module");
	*config = bit == (unsigned int)__builtin_ctz(OPTION_VMID) ? OPTION_VMID : OPTION_CONTEXTID;
	/* In ETMCR the two bits are the ID's size. */
	if (units->units[0].stream.regs[ETMIDR])
		*config = OPTION_CONTEXTID | OPTION_VMID;
	if (request->cycles)
		*config |= OPTION_CYCLES;

	/* The drivers have only dense timestamps, which are not worth their bytes with no clock. */
	for (size_t i = 0; i < units->count; i++)
		has_clock &= units->units[i].counter_time;
	if (request->timestamps == TIMESTAMPS_DENSE ||
	    (request->timestamps == TIMESTAMPS_SPARSE && has_clock))
		*config |= OPTION_TIMESTAMPS;

	for (size_t i = 0; !err && i < units->count; i++)
		err = configure_stream(&units->units[i].stream, *config);
	/* Newer drivers have moved this option, to a field in which 1 means the same. */
	if (*config & OPTION_TIMESTAMPS && read_number(dir, "format/timestamp", "config:", &bit) &&
	    bit < 64)
		*config = (*config & ~(uint64_t)OPTION_TIMESTAMPS) | (uint64_t)1 << bit;
	return err;
}

/* By address: the path that a process has for a file may lead to another one here, or now. */
static void add_filter(char **text, const char *action, uint64_t start, uint64_t size)
{
	CLEANUP(free) char *before = *text;
	char extent[24] = "";

	if (size)
		snprintf(extent, sizeof(extent), "/%#" PRIx64, size);
	*text = xasprintf("%s%s%s %#" PRIx64 "%s", before, *before ? "," : "", action, start,
			  extent);
}

int perf_pmu_filter(const struct source_request *request, char **text)
{
	const struct code_range *ranges = request->ranges;

	if (request->nr_ranges && (request->start.start || request->stop.start))
		return fail(ENOTSUP, "the perf source cannot combine capture.start or .stop with "
				     "capture.object or .range; drop one, or use the module");
	/* Linux's driver begins in the stopped state, whatever the filters are. */
	if (request->stop.start && !request->start.start)
		return fail(ENOTSUP, "the perf source traces nothing until capture.start; set that "
				     "too, such as to main, or use the module");
	*text = xstrdup("");
	for (size_t i = 0; i < request->nr_ranges; i++)
		add_filter(text, "filter", ranges[i].start, ranges[i].end - ranges[i].start);
	if (request->start.start)
		add_filter(text, "start", request->start.start, 0);
	if (request->stop.start)
		add_filter(text, "stop", request->stop.start, 0);
	return 0;
}
