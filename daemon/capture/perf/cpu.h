/* SPDX-License-Identifier: MIT */
/* One CPU's cs_etm events, and the two rings that they share: one of records, one of trace. */
#ifndef CSMON_CAPTURE_PERF_CPU_H
#define CSMON_CAPTURE_PERF_CPU_H

#include "perf/cs-etm.h"
#include "perf/ring.h"

/* What the events of all CPUs have in common. */
struct perf_event_kind {
	struct perf_event_attr attr;
	const char *filter;
	bool to_tasks; /* each event follows one thread and its children, and not a whole CPU */
	int cgroup; /* or -1 */
};

struct perf_cpu {
	const struct perf_event_kind *kind;
	struct perf_unit *unit;
	size_t aux_size;

	struct perf_ring ring; /* its event owns the AUX area too */
	const uint8_t *aux;
	int sentinel; /* stops counting when the CPU goes offline; -1 where that does no harm */
	struct cpu_event *events;
	size_t nr_events;
	bool ran; /* what perf_cpu_ran() last said */

	/* For the reader of its records. */
	uint64_t started_ns, stalled_ns;
	bool lost_records;
};

/* Waits for a CPU that is on its way up or down. */
bool perf_cpu_online(int cpu);

/* The first three members are set.  Its events are disabled.  -ENODEV if the CPU is offline. */
int perf_cpu_open(struct perf_cpu *pcpu);
void perf_cpu_close(struct perf_cpu *pcpu);
/* 1 if @tid now has an event; 0 if it had one, or is gone. */
int perf_cpu_attach(struct perf_cpu *pcpu, int32_t tid, bool enable);
/* Whether the CPU has been offline, so that its events must be opened again. */
bool perf_cpu_dead(const struct perf_cpu *pcpu);

void perf_cpu_switch(struct perf_cpu *pcpu, bool on);
/* Whether any event has run since the last call.  Closes those whose threads have all ended. */
bool perf_cpu_ran(struct perf_cpu *pcpu);
/* Stops and starts each event that ran, with nothing of user space running in between. */
void perf_cpu_restart(struct perf_cpu *pcpu);

/* No record that is read from the ring is larger. */
#define AUX_RECORD_SIZE 128
/* Copies the trace of @aux, and gives back the ring up to its end. */
struct chunk *perf_cpu_take(struct perf_cpu *pcpu, const struct perf_aux *aux);
/* The offset up to which trace has been taken, and how much is waiting beyond it. */
uint64_t perf_cpu_taken(const struct perf_cpu *pcpu);
uint64_t perf_cpu_waiting(const struct perf_cpu *pcpu);

#endif
