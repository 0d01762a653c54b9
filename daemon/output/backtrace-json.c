// SPDX-License-Identifier: MIT
#include "output/backtrace.h"

#include <inttypes.h>
#include <string.h>

#include "trace/syscalls.h"
#include "symbols/lines.h"
#include "output/summary-json.h"

static void set_address(json_t *json, const char *key, bool known, uint64_t address)
{
	CLEANUP(free) char *text = known ? xasprintf("0x%" PRIx64, address) : NULL;

	json_set_text(json, key, text);
}

static void set_known(json_t *json, const char *key, uint64_t count)
{
	if (count)
		json_set_count(json, key, count);
	else
		json_object_set_new(json, key, json_null());
}

static const char *branch_name(enum branch_kind branch)
{
	return branch == BRANCH_RETURN ? "return" : branch_is_call(branch) ? "call" : "jump";
}

static json_t *frame_json(const struct saved_frame *frame, const struct source_frame *source)
{
	static const char *const links[] = { [ENTERED_BY_CALL] = "call",
					     [ENTERED_BY_TAIL_CALL] = "tail_call",
					     [ENTERED_BY_SIGNAL] = "signal",
					     [ENTERED_BY_STRAY_RETURN] = "stray_return" };
	CLEANUP(free) char *brief = source->inlined ? name_shorten(source->name) : NULL;
	json_t *json = json_object();
	uint64_t address = frame->offset;
	bool python = symbol_is_python(frame->symbol);
	bool placed = frame->image && frame->offset != NO_OFFSET && !python && !frame->interpreter;
	const char *name = frame->interpreter ? SYMBOL_INTERPRETER :
						symbol_name(frame->image, frame->symbol);

	if (placed)
		image_link_address(frame->image, frame->offset, &address);
	json_set_text(json, "name", source->inlined ? source->name : name);
	json_set_text(json, "short_name",
		      frame->interpreter ? name :
		      brief		 ?:
					   symbol_short_name(frame->image, frame->symbol));
	json_set_text(json, "file", python ? python_file(name) : source->at.file);
	set_known(json, "line", source->at.line);
	json_object_set_new(json, "inlined", json_boolean(source->inlined));
	json_set_text(json, "object",
		      frame->image ? symbol_object(frame->image, frame->symbol) : NULL);
	set_address(json, "address", placed, address);
	json_set_text(json, "entered_by", links[source->inlined ? ENTERED_BY_CALL : frame->link]);
	json_object_set_new(json, "joined", json_boolean(frame->joined && !source->inlined));
	return json;
}

static void add_frames(json_t *list, const struct saved_frame *frame, struct quality *quality)
{
	struct source_frame sources[SOURCE_MAX_FRAMES] = { { NULL } };
	size_t count = 1, first = json_array_size(list);

	if (frame->image && frame->offset != NO_OFFSET && !frame->interpreter) {
		count = image_source_frames(frame->image, frame->offset, sources,
					    ARRAY_SIZE(sources));
		if (image_lines_problem(frame->image))
			quality_warn(quality, "%s: %s", image_name(frame->image),
				     image_lines_problem(frame->image));
	}
	for (size_t i = 0; i < count; i++)
		json_array_append_new(list, frame_json(frame, &sources[i]));
	if (frame->bad_branch) {
		json_set_text(json_array_get(list, first), "bad_branch",
			      branch_name(frame->bad_branch));
		set_address(json_array_get(list, first), "bad_target", true, frame->bad_target);
	}
}

static void set_stack(json_t *json, const struct saved_stack *stack, struct quality *quality)
{
	json_t *frames = json_array();

	for (size_t i = stack->depth; i--;)
		add_frames(frames, &stack->frames[i], quality);
	json_object_set_new(json, "complete", json_boolean(stack->complete));
	json_object_set_new(json, "frames", frames);
}

static json_t *thread_json(const struct thread_backtrace *thread, struct quality *quality)
{
	static const char *const states[THREAD_STATES] = {
		"crashed", "running", "runnable", "blocked", "stopped", "exited", "unknown",
	};
	json_t *json = json_pack("{si si ss ss ss}", "pid", thread->who.pid, "tid", thread->who.tid,
				 "comm", thread->who.comm, "process", thread->who.process_comm,
				 "state", states[thread->state]);
	json_t *thrown = thread->throwing ? json_object() : json_null();
	bool outdated = thread->outdated && thread->stack.depth;

	json_set_text(json, "signal", thread->signal);
	json_set_text(json, "fault", thread->fault);
	set_known(json, "waited_ns", thread->waited_ns);
	json_set_text(json, "system_call", syscall_name(thread->syscall));
	set_known(json, "time_ns", thread->time_ns);
	json_object_set_new(json, "outdated", json_boolean(outdated));
	set_stack(json, &thread->stack, quality);
	if (outdated)
		json_object_set_new(json, "complete", json_false());
	if (thread->throwing)
		set_stack(thrown, &thread->thrown, quality);
	json_object_set_new(json, "thrown", thrown);
	return json;
}

/* The trace itself shows the address of code that could not be fetched. */
static void set_fault_address(json_t *json, const struct thread_backtrace *thread,
			      const struct trigger *trigger)
{
	bool known = thread && trigger->has_address && thread->who.tid == trigger->tid;
	uint64_t address = trigger->address;

	for (size_t i = thread && !thread->outdated ? thread->stack.depth : 0; !known && i--;) {
		known = thread->stack.frames[i].bad_branch;
		address = thread->stack.frames[i].bad_target;
	}
	set_address(json, "fault_address", known, address);
}

json_t *backtrace_json(const struct backtrace *backtrace, const struct trigger *trigger,
		       struct quality *quality)
{
	const struct thread_backtrace *crashed = NULL;
	json_t *json = json_object(), *threads = json_array();

	for (size_t i = 0; i < backtrace->nr_threads; i++) {
		if (!crashed && backtrace->threads[i].state == THREAD_CRASHED)
			crashed = &backtrace->threads[i];
		json_array_append_new(threads, thread_json(&backtrace->threads[i], quality));
	}
	json_set_text(json, "signal", crashed ? crashed->signal : NULL);
	set_fault_address(json, crashed, trigger);
	set_known(json, "end_ns", backtrace->end_ns);
	json_object_set_new(json, "threads", threads);
	quality_json(json, quality);
	return json;
}
