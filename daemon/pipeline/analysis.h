/* SPDX-License-Identifier: MIT */
/*
 * An analysis is a set of callbacks, any of which may be NULL.  Several run side by side in one
 * pipeline, which takes the cheapest path that serves them all: counts cost least, then the calls of marked functions, then call stacks and flow.  Callbacks run on the thread that calls the pipeline, and their arguments are lent.
 */
#ifndef CSMON_PIPELINE_ANALYSIS_H
#define CSMON_PIPELINE_ANALYSIS_H

#include "symbols/probes.h"
#include "decode/decode.h"
#include "pipeline/flow.h"
#include "pipeline/messages.h"
#include "pipeline/stack.h"

/* To be embedded in the analysis's own state, which the callbacks find by container_of(). */
struct analysis {
	const struct analysis_ops *ops;

	/* Set by pipeline_start(), and valid until the next one or pipeline_free(). */
	const struct trace_config *config;
	struct addr_spaces *spaces;
	unsigned int slot; /* its own index into the ->marks of functions, frames and stacks */
};

struct analysis_ops {
	/* A trace begins.  The service starts a new one each time that capture is set up again. */
	void (*start)(struct analysis *analysis);
	/* Each piece of side-band, and each chunk before it is decoded. */
	void (*record)(struct analysis *analysis, const struct record *record);

	/* Counts, in no order.  They come in batches, each of which ends with collected(). */
	void (*block)(struct analysis *analysis, const struct block_count *block);
	void (*thread)(struct analysis *analysis, const struct thread_info *thread,
		       const struct thread_count *count);
	/* Trace led @count times to code with no bytes: in @image, or no unique mapping if NULL. */
	void (*missing)(struct analysis *analysis, const struct thread_info *thread,
			struct image *image, uint64_t count);
	/* With this, the interpreter's blocks are also charged to Python's functions. */
	void (*python)(struct analysis *analysis, const struct python_count *count);
	/* What the batch held and lost, in all and in each of the config's streams. */
	void (*collected)(struct analysis *analysis, const struct totals *totals,
			  const struct stream_counts *streams);

	/* Each CPU's code, branches and exceptions, in that CPU's order. */
	void (*flow)(struct analysis *analysis, const struct flow *flow);
	/* With this, most of that flow may come as counted edges instead, at far less cost. */
	void (*edge)(struct analysis *analysis, struct image *image, const struct edge *edge);
	/* Each stream's software messages, in order.  They may come well ahead of the calls below. */
	void (*message)(struct analysis *analysis, const struct message *message);

	/*
	 * Each thread's calls, in order across CPUs.  Stacks are rebuilt for the threads that any
	 * analysis wants, so these may also come for a thread that this one has refused.
	 */
	bool (*wants_thread)(struct analysis *analysis, const struct thread_info *thread);
	/* Comes before the first use of any function of @image. */
	void (*image)(struct analysis *analysis, struct functions *functions, struct image *image);
	/* It needs only the frames of functions that it marks there.  That costs little more than counts. */
	bool marked_only;
	/* Each frame that enters also leaves, and is the top one both times. */
	void (*enter)(struct analysis *analysis, struct stack *stack, struct frame *frame);
	void (*leave)(struct analysis *analysis, struct stack *stack, struct frame *frame);
	/* A frame that left to be parked will not enter again. */
	void (*abandon)(struct analysis *analysis, struct stack *stack, struct frame *frame);
	/* A frame has passed its deadline: it is known to last until its ->known_until_ns. */
	void (*overdue)(struct analysis *analysis, struct stack *stack, struct frame *frame);
	/* By the scheduling records, the thread had a CPU for @ran_ns more, @lost_ns of it in gaps. */
	void (*scheduled)(struct analysis *analysis, struct stack *stack, uint64_t ran_ns,
			  uint64_t lost_ns);
	/* Whether each step in @image is to be one straight run.  The answer for an image never changes. */
	bool (*wants_runs)(struct analysis *analysis, struct image *image);
	/* The top frame's own code ran: the stack's ->step. */
	void (*ran)(struct analysis *analysis, struct stack *stack, uint32_t instructions);
	/* From @since_ns until now the thread was preempted, blocked or in untraced kernel code. */
	void (*waited)(struct analysis *analysis, struct stack *stack, uint64_t since_ns);
	/* Its frames are about to leave with no end seen: at a gap, a stray return or the trace's end. */
	void (*losing)(struct analysis *analysis, struct stack *stack);
	/* The thread's trace breaks off here, at a gap. */
	void (*cut)(struct analysis *analysis, struct stack *stack);
	void (*gap)(struct analysis *analysis, const struct gap *gap);
	/* With no other analysis of call stacks, it may take steps by run_plain_calls(). */
	const struct step *(*run_plain)(struct analysis *analysis, struct stack *stack,
					const struct step *steps, const struct step *end);
	/* After each step, with the frames and the clock as it left them; with ran(), not for code. */
	void (*step)(struct analysis *analysis, struct stack *stack, const struct step *step);
	/* Before a timeslice: since its last step, the thread may have run unseen between these times. */
	void (*unseen)(struct analysis *analysis, struct stack *stack, uint64_t from_ns,
		       uint64_t until_ns);
	/*
	 * Whether each jump of the thread is to end a step, for up to a sync interval from about
	 * @time_ns.  It is asked while decoding, well ahead of step(); @decoded says how far that is.
	 */
	bool (*wants_branches)(struct analysis *analysis, int32_t tid, uint64_t time_ns,
			       const struct step_counts *decoded);

	/* Whether probe() is to come for @site.  The answer for a site never changes. */
	bool (*wants_probe)(struct analysis *analysis, const struct probe_site *site);
	/* The thread has just run a site that this analysis or another wants.  It is in the top frame. */
	void (*probe)(struct analysis *analysis, struct stack *stack,
		      const struct probe_site *site);
	/* After stack_set_alarm(): the thread is known to reach no further probe or call before @ns. */
	void (*alarm)(struct analysis *analysis, struct stack *stack, uint64_t ns);
	/* The stack is about to be freed: its thread or the trace has ended, or there are too many. */
	void (*dropping)(struct analysis *analysis, struct stack *stack);

	/* The trace has ended, and all of it has been delivered. */
	void (*finish)(struct analysis *analysis);
};

/* Calls one callback of every analysis in a struct analysis_list that has it. */
#define ANALYSES_CALL(list, callback, ...) \
	do { \
		for (unsigned int each_ = 0; each_ < (list)->count; each_++) { \
			struct analysis *analysis_ = (list)->analyses[each_]; \
\
			if (analysis_->ops->callback) \
				analysis_->ops->callback(analysis_, ##__VA_ARGS__); \
		} \
	} while (0)

#define MAX_ANALYSES 8

struct analysis_list {
	struct analysis *analyses[MAX_ANALYSES];
	unsigned int count;
	bool folds_interpreter; /* in their call stacks: see stack.h */
};

#endif
