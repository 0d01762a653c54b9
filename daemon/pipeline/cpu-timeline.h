/* SPDX-License-Identifier: MIT */
/*
 * A CPU timeline reduces one stream's events to steps, gives each step a time, and queues them.
 *
 * A step covers all that ran in one function until it called, returned or left, so a loop of any
 * length takes one.  Its time is known only at the next timestamp, and until then it is not ready.
 */
#ifndef CSMON_PIPELINE_CPU_TIMELINE_H
#define CSMON_PIPELINE_CPU_TIMELINE_H

#include "process/addr-space.h"
#include "decode/event.h"
#include "pipeline/functions.h"
#include "pipeline/probe-filter.h"

enum step_kind {
	STEP_RUN, /* begins a thread's timeslice on this CPU, which lasts until the next one */
	STEP_CODE,
	STEP_MISSING, /* code with no image */
	STEP_EXCEPTION, /* ->address is where it will return to, or 0 */
	STEP_GAP, /* the rest of the timeslice is lost */
	STEP_PROBE, /* the code before it ended at the site with index ->offset in its image */
};

struct step {
	const struct function *function; /* code, missing, probe */
	union {
		uint64_t address; /* where it began */
		uint64_t ticks; /* run: a timestamp of the timeslice, for ordering them */
	};
	uint64_t ns; /* when it ended; 0 with no usable clock */
	uint32_t slack_ns; /* how far @ns may be off */
	uint32_t instructions;
	uint32_t offset; /* code: the low bits of that of @address; see function_offset() */
	union {
		int32_t next; /* code: from @address to just after its last instruction */
		int32_t tid; /* run */
	};
	uint8_t kind; /* enum step_kind */
	union {
		uint8_t branch; /* code: the enum branch_kind that ended it, if that was taken */
		uint8_t exception; /* its number in the trace protocol, or UINT8_MAX if larger */
	};
	bool entry; /* code: it began where a call of its function does */
	bool program_start; /* code: it began at its file's entry point */
	bool kernel;
	union {
		bool trace_on; /* run: code that was not traced came before it */
		bool by_block; /* code: it has no jump but at its end, as wants_branches() asked */
	};
	union {
		bool strobed; /* run */
		bool jumps; /* code: it is that, and ends at one, whether or not that was taken */
	};
};

struct step_counts {
	uint64_t instructions;
	uint64_t jumps; /* steps that have ->jumps */
};

/* The whole offset for the low bits of one in @function. */
static inline uint64_t function_offset(const struct function *function, uint32_t low)
{
	return function->symbol ? function->entry + (int32_t)(low - function->entry) : low;
}

/* Starts as zeros after @functions, and with TID_UNKNOWN in @tid. */
struct cpu_timeline {
	struct functions *functions;
	int32_t tid;
	bool clockless; /* for its user to set: its stream has no timestamps to wait for */
	bool by_runs; /* likewise: it joins no ranges or stretches into one step */
	/* Likewise: unless it is NULL, each probe that one of these wants makes a step. */
	const struct analysis_list *probe_users;
	uint64_t ticks, ns; /* the latest timestamp */

	/* Those from @head to @ready have their times. */
	struct step *steps;
	size_t head, ready, count;
	uint64_t position, jumps; /* the instructions so far; the steps with ->jumps */

	/* private */
	size_t room;
	size_t roomy; /* how many compactions in a row found it mostly unused */
	bool open; /* the step at @count is the code that is running */
	struct function_span span;
	bool in_run, run_stamped, trace_on, kernel, strobed;
	bool ignored; /* the current thread makes no steps */
	bool in_exception; /* the latest step is one, so its thread may have left this CPU */
	bool by_block; /* its code comes as ranges */
	uint64_t stamp_position; /* that of the latest timestamp */
};

void cpu_timeline_add(struct cpu_timeline *queue, const struct event *event);
/* Adds the stretches at the start of @events, up to @end, and returns the event after them. */
const struct event *cpu_timeline_add_stretches(struct cpu_timeline *queue,
					       const struct event *events, const struct event *end);
/* Ends the step that is running, so that it is ready at the next timestamp. */
void cpu_timeline_close(struct cpu_timeline *queue);
/* Whether any step of @tid is waiting, if those up to the first STEP_RUN are of @first_tid. */
bool cpu_timeline_holds(const struct cpu_timeline *queue, int32_t first_tid, int32_t tid);
/* Makes every step ready, with the latest time that is known. */
void cpu_timeline_settle(struct cpu_timeline *queue);
/* Frees the space of the steps before @head. */
void cpu_timeline_compact(struct cpu_timeline *queue);
/* Calls function_keep() for all that the CPU timeline refers to. */
void cpu_timeline_keep(const struct cpu_timeline *queue);

#endif
