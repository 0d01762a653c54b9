// SPDX-License-Identifier: MIT
#include "pipeline/cpu-timeline.h"

#include <string.h>

#define MIN_ROOM 1024
/* Chunks vary in size, and memory that is given back too soon costs page faults to get again. */
#define SHRINK_AFTER 64
/* Trace with timestamps has one at each sync point, far sooner than after this many steps. */
#define MAX_UNTIMED_STEPS 65536

static void set_room(struct cpu_timeline *queue, size_t room)
{
	queue->room = MAX(room, MIN_ROOM);
	queue->steps = xrealloc(queue->steps, queue->room, sizeof(*queue->steps));
}

void cpu_timeline_compact(struct cpu_timeline *queue)
{
	if (!queue->head || queue->head < queue->count - queue->head)
		return;
	queue->roomy = queue->count + 1 < queue->room / 4 ? queue->roomy + 1 : 0;
	if (queue->roomy >= SHRINK_AFTER && queue->room > MIN_ROOM)
		set_room(queue, queue->room / 2);
	queue->count -= queue->head;
	queue->ready -= queue->head;
	memmove(queue->steps, queue->steps + queue->head,
		(queue->count + queue->open) * sizeof(*queue->steps));
	queue->head = 0;
}

/* No timestamp will come for the steps that wait: they are no earlier than the latest one. */
static void give_up_waiting(struct cpu_timeline *queue)
{
	for (; queue->ready < queue->count; queue->ready++) {
		struct step *step = &queue->steps[queue->ready];
		bool stamped = queue->run_stamped && step->ns == queue->stamp_position;

		step->slack_ns = stamped ? 0 : UINT32_MAX;
		step->ns = queue->run_stamped ? queue->ns : 0;
	}
}

/* The place of the next step.  None is open. */
static inline struct step *next_step(struct cpu_timeline *queue)
{
	if (unlikely(queue->count - queue->ready >= MAX_UNTIMED_STEPS))
		give_up_waiting(queue);
	if (unlikely(queue->count == queue->room))
		set_room(queue, queue->room + queue->room / 2);
	return &queue->steps[queue->count];
}

/* Until it is ready, a step's ->ns holds its position. */
static inline void close_step(struct cpu_timeline *queue)
{
	queue->steps[queue->count++].ns = queue->clockless ? 0 : queue->position;
	queue->ready += queue->clockless;
	queue->open = false;
}

void cpu_timeline_close(struct cpu_timeline *queue)
{
	if (queue->open)
		close_step(queue);
}

static void append(struct cpu_timeline *queue, const struct step *step)
{
	cpu_timeline_close(queue);
	*next_step(queue) = *step;
	close_step(queue);
}

void cpu_timeline_settle(struct cpu_timeline *queue)
{
	cpu_timeline_close(queue);
	give_up_waiting(queue);
}

static void end_run(struct cpu_timeline *queue)
{
	cpu_timeline_settle(queue);
	queue->in_run = queue->run_stamped = false;
}

static void begin_run(struct cpu_timeline *queue)
{
	append(queue, &(struct step){ .kind = STEP_RUN,
				      .ticks = queue->ticks,
				      .tid = queue->tid,
				      .trace_on = queue->trace_on,
				      .strobed = queue->strobed });
	queue->in_run = true;
	queue->trace_on = false;
}

/*
 * Steps between two timestamps share the time by their instructions.  Those before a timeslice's
 * first take that one, as the time before it was another thread's.
 */
static void add_time(struct cpu_timeline *queue, const struct event *event)
{
	bool between = queue->run_stamped && queue->ns && event->ns > queue->ns;
	uint64_t passed = event->ns > queue->ns ? event->ns - queue->ns : 0;
	double pace = (double)passed / (double)MAX(queue->position - queue->stamp_position, 1);

	for (; queue->ready < queue->count; queue->ready++) {
		struct step *step = &queue->steps[queue->ready];
		uint64_t position = step->ns;

		step->ns = event->ns;
		if (step->kind == STEP_RUN && !queue->run_stamped)
			step->ticks = event->ticks;
		if (position == queue->position)
			continue;
		if (between)
			step->ns = queue->ns +
				   (uint64_t)(pace * (double)(position - queue->stamp_position));
		if (!between || position != queue->stamp_position)
			step->slack_ns = MIN(passed, UINT32_MAX);
	}
	queue->ticks = event->ticks;
	queue->ns = event->ns;
	queue->stamp_position = queue->position;
	queue->run_stamped = true;
}

/* Adds code that began @skip bytes into @event, and is all in the current function span. */
static ALWAYS_INLINE void add_code(struct cpu_timeline *queue, const struct event *event,
				   uint32_t skip, int32_t end, uint32_t instructions,
				   enum branch_kind branch)
{
	const struct function *function = queue->span.function;
	struct step *step = &queue->steps[queue->count];
	int64_t next = queue->open ? (int64_t)(event->address + end - step->address) : 0;

	if (queue->open && step->function == function && next == (int32_t)next &&
	    step->instructions <= INT32_MAX) {
		step->next = (int32_t)next;
		step->instructions += instructions;
	} else {
		cpu_timeline_close(queue);
		step = next_step(queue);
		step->function = function;
		step->address = event->address + skip;
		step->offset = event->offset + skip;
		step->slack_ns = 0;
		step->instructions = instructions;
		step->next = end - (int32_t)skip;
		step->kind = STEP_CODE;
		step->by_block = queue->by_block;
		step->jumps = false;
		step->entry = queue->span.entry == event->offset + skip;
		step->program_start = function->program_start == event->offset + skip;
		step->kernel = queue->kernel;
		queue->open = true;
	}
	step->branch = branch;
	queue->position += instructions;
	if (branch >= BRANCH_CALL || queue->by_runs)
		close_step(queue);
}

static inline void find_span(struct cpu_timeline *queue, struct image *image, uint64_t offset)
{
	struct function_span *span = &queue->span;

	if (span->image != image || offset < span->start || offset >= span->end)
		*span = *functions_at(queue->functions, image, offset);
}

/* Straight-line code may run on from one function into the next. */
static void add_range(struct cpu_timeline *queue, const struct event *range)
{
	const struct function_span *span = &queue->span;
	uint32_t skip = 0, counted = 0;

	do {
		uint64_t offset = range->offset + skip;
		uint32_t end = range->size, instructions = range->instructions;

		find_span(queue, range->image, offset);
		if (span->end > offset && span->end - range->offset < end) {
			end = span->end - range->offset;
			instructions = (uint64_t)instructions * end / range->size;
		}
		add_code(queue, range, skip, (int32_t)end, instructions - counted,
			 end == range->size ? range_branch(range) : BRANCH_NONE);
		skip = end;
		counted = instructions;
	} while (skip < range->size);
	if (queue->by_block && queue->open && range->branch != BRANCH_NONE) {
		queue->steps[queue->count].jumps = true;
		queue->jumps++;
		close_step(queue);
	}
}

/* Takes the first @size bytes off @range, which has more. */
static struct event split_range(struct event *range, uint32_t size)
{
	struct event head = *range;

	head.size = size;
	head.instructions = (uint64_t)range->instructions * size / range->size;
	head.branch = BRANCH_NONE;
	range->address += size;
	range->offset += size;
	range->size -= size;
	range->instructions -= head.instructions;
	return head;
}

/* Each probe's step comes just after its nop, so that the stack already has its function. */
static NOINLINE void add_range_with_probes(struct cpu_timeline *queue, const struct event *range)
{
	const struct probe_table *table = image_probes(range->image);
	uint64_t end = range->offset + range->size, nop_size = range->isa == ISA_T32 ? 2 : 4;
	size_t i = probe_table_find(table, range->offset);
	struct event rest = *range;

	for (; (i = probe_next_wanted(queue->probe_users, table, i, end)) < table->count; i++) {
		uint64_t after = table->sites[i].offset + nop_size;

		if (rest.size && after >= end) {
			add_range(queue, &rest);
			rest.size = 0;
		} else if (rest.size && after > rest.offset) {
			const struct event head = split_range(&rest, after - rest.offset);

			add_range(queue, &head);
		}
		append(queue, &(struct step){ .kind = STEP_PROBE,
					      .function = queue->span.function,
					      .offset = i,
					      .kernel = queue->kernel });
	}
	if (rest.size)
		add_range(queue, &rest);
}

static void add_flow(struct cpu_timeline *queue, const struct event *event)
{
	struct step step = { .address = event->address, .kernel = queue->kernel };

	if (!queue->in_run)
		begin_run(queue);
	queue->in_exception = event->kind == EVENT_EXCEPTION;
	if (event->kind == EVENT_RANGE) {
		if (queue->probe_users && event->image && image_probes(event->image)->count)
			add_range_with_probes(queue, event);
		else
			add_range(queue, event);
		return;
	}
	step.kind = event->kind == EVENT_MISSING ? STEP_MISSING : STEP_EXCEPTION;
	if (step.kind == STEP_MISSING)
		step.function = functions_get(queue->functions, event->image, NULL);
	else
		step.exception = MIN(event->exception, UINT8_MAX);
	append(queue, &step);
}

/*
 * The common case of add_code(): no step is open, and each stretch ends in a branch and so is a
 * whole step.  It stops where the queue needs attention, and returns the event after the last.
 */
static const struct event *add_whole_steps(struct cpu_timeline *queue, const struct event *event,
					   const struct event *end)
{
	size_t untimed = queue->count - queue->ready;
	size_t room = MIN(queue->room - queue->count,
			  MAX_UNTIMED_STEPS - MIN(untimed, MAX_UNTIMED_STEPS));
	const bool kernel = queue->kernel, by_block = queue->by_block;
	const uint64_t clock_mask = queue->clockless ? 0 : UINT64_MAX;
	struct step *first = queue->steps + queue->count, *step = first;
	struct functions *functions = queue->functions;
	uint64_t position = queue->position;

	end = event + MIN((size_t)(end - event), room);
	for (; event < end && event->kind == EVENT_STRETCH && event->branch != BRANCH_NONE;
	     event++, step++) {
		const struct function_span *span = functions_at(functions, event->image,
								event->offset);

		position += event->instructions;
		step->function = span->function;
		step->address = event->address;
		step->ns = position & clock_mask;
		step->instructions = event->instructions;
		step->offset = event->offset;
		step->next = event->next;
		step->slack_ns = 0;
		step->kind = STEP_CODE;
		step->branch = event->branch;
		step->entry = span->entry == event->offset;
		step->program_start = span->function->program_start == event->offset;
		step->kernel = kernel;
		step->by_block = by_block;
		step->jumps = false;
	}
	queue->position = position;
	queue->count += step - first;
	queue->ready += queue->clockless ? step - first : 0;
	return event;
}

const struct event *cpu_timeline_add_stretches(struct cpu_timeline *queue,
					       const struct event *events, const struct event *end)
{
	const struct event *event = events;

	if (!queue->in_run)
		begin_run(queue);
	queue->in_exception = false;
	for (; event < end && event->kind == EVENT_STRETCH; event++) {
		find_span(queue, event->image, event->offset);
		add_code(queue, event, 0, event->next, event->instructions, event->branch);
		if (!queue->open)
			event = add_whole_steps(queue, event + 1, end) - 1;
	}
	return event;
}

void cpu_timeline_add(struct cpu_timeline *queue, const struct event *event)
{
	switch (event->kind) {
	case EVENT_RANGE:
	case EVENT_EXCEPTION:
	case EVENT_MISSING:
		if (!queue->ignored)
			add_flow(queue, event);
		break;
	case EVENT_TIME:
		add_time(queue, event);
		break;
	case EVENT_CONTEXT:
		if ((event->tid != queue->tid || event->strobed != queue->strobed) && queue->in_run)
			end_run(queue);
		queue->tid = event->tid;
		queue->kernel = event->el;
		queue->strobed = event->strobed;
		queue->ignored = event->ignored;
		if (queue->by_block != event->ranges)
			cpu_timeline_close(queue);
		queue->by_block = event->ranges;
		break;
	case EVENT_TRACE_ON:
		end_run(queue);
		queue->trace_on = true;
		break;
	case EVENT_GAP:
		if (queue->in_run && !queue->in_exception)
			append(queue, &(struct step){ .kind = STEP_GAP });
		end_run(queue);
		queue->trace_on = true;
		break;
	default:
		break;
	}
}

bool cpu_timeline_holds(const struct cpu_timeline *queue, int32_t first_tid, int32_t tid)
{
	for (size_t i = queue->head; i < queue->count; i++) {
		if (queue->steps[i].kind == STEP_RUN)
			first_tid = queue->steps[i].tid;
		if (first_tid == tid)
			return true;
	}
	return queue->open && queue->tid == tid;
}

void cpu_timeline_keep(const struct cpu_timeline *queue)
{
	function_keep(queue->span.function);
	for (size_t i = queue->head; i < queue->count + queue->open; i++)
		function_keep(queue->steps[i].function);
}
