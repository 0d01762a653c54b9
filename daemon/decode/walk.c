// SPDX-License-Identifier: MIT
#include "decode/walk.h"

#include "decode/etm4/user-run.h"
#include "decode/opencsd/adapter.h"
#include "decode/sync.h"

/* Of an A-profile core, in ETMv4 and ETE: a breakpoint or a single step. */
#define EXCEPTION_INSTRUCTION_DEBUG 6

void cursor_init(struct cursor *cursor, enum sync_state sync)
{
	*cursor =
		(struct cursor){ .sync = sync, .tid = TID_UNKNOWN, .security_state = SECURITY_ANY };
}

/* About when the cursor's thread ran. */
static uint64_t rough_time(const struct walk *walk)
{
	if (walk->cursor.time_ns >= walk->chunk->start_ns && walk->cursor.time_ns)
		return walk->cursor.time_ns;
	return walk->chunk->end_ns;
}

static void choose_view(struct walk *walk)
{
	const struct decoder_options *options = &walk->setting->options;
	const struct stream *stream = walk->stream;
	struct exec_context exec = {
		.memory = stream->config.memory,
		.security_state = walk->cursor.security_state,
		.tid = stream->config.memory && !options->selects ? TID_UNKNOWN : walk->cursor.tid,
		.from_ns = stream->from_ns,
		.until_ns = walk->chunk->end_ns ?: TIME_NEVER,
	};
	uint32_t divisor = stream->config.isolated ?
				   1 :
				   chunk_strobe_divisor(walk->chunk, walk->cursor.tid);

	if (options->execs)
		exec_marks_narrow(&options->execs[stream->number], stream->base + walk->at, &exec);
	walk->unselected = options->selects &&
			   !options->selects(options->context, walk->cursor.tid, rough_time(walk));
	walk->strobed = divisor > 1;
	walk->unseen = (1 + walk->skipped_ratio) * (float)divisor - 1;
	if (walk->unseen)
		cache_keep_estimates(&walk->worker->cache);
	if (walk->view && walk->view->has_transient)
		view_forget_transient(walk->view);
	walk->view = view_for(walk->worker->views, &walk->worker->cache, &exec,
			      stream->etm_config.waits);
}

static void flush_thread_count(struct walk *walk)
{
	const struct thread_count count = {
		.instructions = walk->instructions,
		.unseen = (double)walk->instructions * walk->unseen,
		.strobed = walk->strobed,
	};

	if (walk->unselected)
		walk->instructions = 0;
	if (!walk->instructions)
		return;
	thread_counts_add(&walk->worker->threads, walk->cursor.tid, rough_time(walk), &count);
	walk->counts.instructions += walk->instructions;
	walk->instructions = 0;
}

static void switch_to(struct walk *walk, int32_t tid, unsigned int security_state)
{
	struct cursor *cursor = &walk->cursor;

	if (tid == cursor->tid && security_state == cursor->security_state)
		return;
	if (tid != cursor->tid)
		flush_thread_count(walk);
	cursor->tid = tid;
	cursor->security_state = security_state;
	cursor->last.size = 0;
	choose_view(walk);
	if (cursor->opencsd)
		opencsd_adapter_code_changed(walk);
}

static void context_event(struct walk *walk)
{
	const struct decoder_options *options = &walk->setting->options;
	struct event event = { .kind = EVENT_CONTEXT };

	if (options->needs.wants_thread)
		event.ignored = walk->cursor.ignored =
			walk->unselected ||
			!options->needs.wants_thread(options->context, walk->cursor.tid,
						     rough_time(walk));
	if (options->needs.wants_ranges && !event.ignored)
		event.ranges = walk->cursor.ranges = options->needs.wants_ranges(
			options->context, walk->cursor.tid, rough_time(walk));
	event.tid = walk->cursor.tid;
	event.el = walk->cursor.el;
	event.strobed = walk->cursor.shown_strobed = walk->strobed;
	walk_event(walk, &event);
}

/* The thread, for as long as the trace names none. */
static int32_t given_thread(const struct walk *walk)
{
	return walk->chunk->tid ?: TID_UNKNOWN;
}

void walk_begin(struct walk *walk, struct worker *worker)
{
	struct cursor *cursor = &walk->cursor;
	bool named = walk->stream->config.tid_field != TID_NONE && cursor->tid != TID_UNKNOWN;

	walk->worker = worker;
	walk->at = walk->from;
	choose_view(walk);
	if (!named && cursor->tid != given_thread(walk) && walk->from < walk->to) {
		switch_to(walk, given_thread(walk), cursor->security_state);
		if (cursor->has_context)
			context_event(walk);
	}
	if (cursor->has_context && cursor->shown_strobed != walk->strobed && walk->from < walk->to)
		context_event(walk);
	if (cursor->opencsd && !walk->stream->config.memory)
		opencsd_adapter_code_changed(walk);
}

void walk_deliver_events(struct walk *walk)
{
	const struct decoder_options *options = &walk->setting->options;
	struct worker *worker = walk->worker;

	if (worker->nr_events)
		options->on_events(options->context, walk->stream->number, worker->events,
				   worker->nr_events);
	worker->nr_events = 0;
}

void walk_flush(struct walk *walk)
{
	flush_thread_count(walk);
	python_close(walk);
	walk_deliver_events(walk);
	if (walk->near_jit_change && cursor_synced(&walk->cursor))
		barriers_catch_up(walk);
	if (walk->view->has_transient)
		view_forget_transient(walk->view);
}

/* Narrows @exec to the span between the timestamps around the walk's position. */
static void narrow(struct walk *walk, struct exec_context *exec)
{
	uint64_t error = walk->setting->clock_error_ns, ticks, passed = 0, ns;

	if (!walk->narrowed) {
		walk->narrowed = true;
		walk->has_run_end = false;
		walk->from_ns = walk->cursor.time_ns;
		if (!walk->from_ns && !walk->timestamps)
			walk->from_ns = sync_time_before(walk);
		walk->has_next_time = sync_next_timestamp(walk, &ticks, &passed);
		if (passed && chunk_time(walk->chunk, passed, &ns))
			walk->from_ns = ns;
		walk->until_ns = TIME_NEVER;
		walk->dated = (struct byte_range){ 0 };
		if (walk->has_next_time && chunk_time(walk->chunk, ticks, &ns)) {
			walk->until_ns = ns + error;
			walk->dated = sync_dated_places(walk);
		}
	}
	if (walk->at >= walk->dated.start && walk->at < walk->dated.end)
		walk->from_ns = walk->until_ns - error;
	if (walk->from_ns > error)
		exec->from_ns = MAX(exec->from_ns, walk->from_ns - error);
	exec->until_ns = MIN(exec->until_ns, walk->until_ns);
}

/* After narrow().  Clears *@is_final if bytes that have yet to come may decide. */
static enum lookup find_by_time(struct walk *walk, struct exec_context *exec, uint64_t address,
				struct mapping *mapping, bool *is_final)
{
	struct addr_spaces *spaces = walk->setting->spaces;
	enum lookup lookup = addr_spaces_enter(spaces, exec, address, mapping);

	if (!addr_spaces_have_jit(spaces) || !walk->stream->etm4 ||
	    walk->stream->etm_config.speculates)
		return lookup;
	walk->near_jit_change |= lookup == LOOKUP_FOUND && image_is_jit(mapping->image);
	/* Each address in a loss would have the trace after it searched, in vain. */
	if (lookup != LOOKUP_AMBIGUOUS || addr_spaces_lost_during(spaces, exec))
		return lookup;
	walk->near_jit_change = true;
	*is_final &= barriers_narrow(walk, exec);
	return exec->own_until_ns ? addr_spaces_enter(spaces, exec, address, mapping) : lookup;
}

const struct window *walk_find_window(struct walk *walk, uint64_t address)
{
	const struct window *window = view_find(walk->view, address);
	struct exec_context exec = walk->view->exec;
	struct mapping mapping;
	enum lookup lookup;
	bool transient, is_final = true;

	if (window)
		return window;
	lookup = addr_spaces_enter(walk->setting->spaces, &exec, address, &mapping);
	transient = lookup == LOOKUP_AMBIGUOUS && walk->stream->etm_config.timestamps &&
		    walk->chunk->end_ticks;
	if (transient) {
		narrow(walk, &exec);
		is_final = walk->has_next_time;
		if (exec.from_ns <= exec.until_ns)
			lookup = find_by_time(walk, &exec, address, &mapping, &is_final);
		if (lookup == LOOKUP_AMBIGUOUS && exec.from_ns <= exec.until_ns)
			lookup = user_run_enter(walk, &exec, address, &mapping);
	}
	if (lookup != LOOKUP_FOUND) {
		walk->needs_time = lookup == LOOKUP_AMBIGUOUS && !is_final;
		return NULL;
	}
	if (mapping.unverified && !walk->unselected)
		walk->unverified_tid = exec.tid;
	if (walk->unselected)
		mapping.group = GROUP_UNSELECTED;
	else if (mapping.python && walk->setting->options.python)
		python_group(&walk->worker->python, &mapping);
	window = view_add(walk->view, &walk->worker->cache, &mapping, address, transient);
	image_put(mapping.image);
	return window;
}

void walk_block(struct walk *walk, struct region *region, uint32_t index, struct event *range)
{
	struct block *block = &region->blocks[index];

	range->instructions = block->end == BLOCK_CUT ? block->instructions : block->size / 4;
	range->image = region->image;
	range->offset = region->key.offset + block->start;
	range->size = block->size;
	if (!walk->unselected)
		walk_event(walk, range);
	block->count++;
	if (walk->unseen)
		region_extra(region, index)->unseen += walk->unseen;
	walk->instructions += range->instructions;
	if (unlikely(python_follows(region)))
		python_ran(walk, region, block->start, range->instructions);
	walk->cursor.last.address = range->address;
	walk->cursor.last.size = range->size;
	walk->cursor.last.instructions = range->instructions;
}

void walk_range(struct walk *walk, const struct event *range)
{
	struct event part = *range;

	for (uint32_t left = range->size; left; left -= part.size, part.address += part.size) {
		const struct window *window = walk_window(walk, part.address);
		uint32_t start, size, instructions;

		if (!window) {
			walk_missing(walk, part.address);
			return;
		}
		start = part.address - window->start;
		size = range->isa == ISA_T32 ? left : MIN(left, window->size - start);
		instructions = range->isa == ISA_T32 ? range->instructions :
						       left / 4 - (left - size) / 4;
		part.branch = size == left ? range->branch : BRANCH_NONE;
		part.taken = size == left && range->taken;
		walk_block(walk, window->region,
			   region_cut(window->region, start, size, instructions), &part);
	}
}

static void count_missing(struct walk *walk, const struct event *event)
{
	walk_event(walk, event);
	thread_counts_add_missing(&walk->worker->threads, walk->cursor.tid, rough_time(walk),
				  event->image);
	walk->counts.missing_image++;
}

/* What runs there has been counted at its uprobe. */
static bool is_uprobe_step(const struct window *window)
{
	return window && window->region->absent &&
	       !strcmp(image_name(window->region->image), UPROBES_IMAGE_NAME);
}

void walk_missing(struct walk *walk, uint64_t address)
{
	const struct window *window = walk_window(walk, address);
	struct event event = { .kind = EVENT_MISSING, .address = address };

	walk->missing++;
	walk->cursor.last.size = 0;
	if (walk->unselected || is_uprobe_step(window))
		return;
	if (window) {
		event.image = window->region->image;
		event.offset = window->region->key.offset + (address - window->start);
	}
	count_missing(walk, &event);
}

/* Whether the process has a uprobe's breakpoint at @at, where its file has none. */
static bool has_uprobe(struct region *region, uint32_t at)
{
	uint32_t opcode;
	size_t avail;
	const uint8_t *file;

	if (region->bytes == region->image || !region_word(region, at, &opcode) ||
	    opcode != A64_UPROBE)
		return false;
	file = image_bytes(region->image, region->key.offset + at, &avail);
	return file && avail >= sizeof(opcode) && load_le32(file) != A64_UPROBE;
}

/*
 * A process has hit a breakpoint that its file lacks.  The kernel or the debugger then runs the
 * instruction elsewhere, or emulates it, and the trace need not show that.  At a known uprobe it is
 * no branch, and runs exactly once.  Returns where the process goes on, or 0 if that is unknown.
 */
static NOINLINE uint64_t take_breakpoint(struct walk *walk, uint64_t address)
{
	const struct stream *stream = walk->stream;
	struct event event = { .kind = EVENT_MISSING, .address = address };
	const struct window *window = NULL;
	uint32_t opcode, at;

	if (stream->etm4 && !stream->config.memory && !walk->cursor.el && address)
		window = walk_window(walk, address);
	if (!window || is_uprobe_step(window))
		return window ? 0 : address;
	at = address - window->start;
	if (has_uprobe(window->region, at)) {
		walk_block(walk, window->region, region_cut(window->region, at, 4, 1),
			   &(struct event){ .address = address, .last_size = 4 });
		return address + 4;
	}
	if (region_word(window->region, at, &opcode) && !a64_is_breakpoint(opcode)) {
		event.image = image_stand_in(window->region->image, PATCH_BREAKPOINT);
		event.offset = window->region->key.offset + at;
		count_missing(walk, &event);
	}
	return address;
}

/* An interrupt can come before a uretprobe's breakpoint, which never resumes there.  No lookup. */
static bool is_at_uprobe_step(const struct walk *walk, uint64_t address)
{
	const struct window *window = view_guess(walk->view, address);

	return window_holds(window, address) && is_uprobe_step(window);
}

void walk_exception(struct walk *walk, uint32_t number, uint64_t address)
{
	struct event event = { .kind = EVENT_EXCEPTION, .address = address };
	const struct window *window;

	if (walk->unselected)
		return;
	if (unlikely(number == EXCEPTION_INSTRUCTION_DEBUG))
		event.address = take_breakpoint(walk, address);
	else if (unlikely(is_at_uprobe_step(walk, address)))
		event.address = 0;
	event.exception = number;
	walk_event(walk, &event);
	walk->counts.exceptions++;
	window = walk->setting->options.counts_interrupted ? walk_window(walk, address) : NULL;
	if (window && !window->region->absent) {
		uint32_t index = region_cut(window->region, address - window->start, 1, 0);

		window->region->blocks[index].count++;
	}
}

void walk_context(struct walk *walk, const struct context *context)
{
	int32_t tid = walk->cursor.tid;

	python_close(walk);
	context_thread(context, &walk->stream->config, &tid);
	if (walk->cursor.run == RUN_LEFT || tid != walk->cursor.tid) {
		walk->cursor.run = context->el ? RUN_LEFT : RUN_BEGUN;
		walk->cursor.run_ns = 0;
		walk->has_run_end = false;
	}
	switch_to(walk, tid, context_security_state(context));
	walk->cursor.has_context = true;
	walk->cursor.el = context->el == EL_UNKNOWN ? 0 : context->el;
	context_event(walk);
}

void walk_cycles(struct walk *walk, uint64_t cycles)
{
	const struct cursor *cursor = &walk->cursor;
	const struct window *window = NULL;

	if (walk->unselected)
		return;
	walk_event(walk, &(struct event){ .kind = EVENT_CYCLES, .value = cycles });
	walk->counts.cycles += cycles;
	if (cursor->last.size && (walk->stream->etm_config.cycle_counts || !walk->stream->etm4))
		window = walk_window(walk, cursor->last.address);
	if (window) {
		uint32_t block = region_cut(window->region, cursor->last.address - window->start,
					    cursor->last.size, cursor->last.instructions);

		region_extra(window->region, block)->cycles += cycles;
		python_cycles(walk, window->region, cycles);
	}
}

void walk_message(struct walk *walk, uint64_t value)
{
	walk_event(walk, &(struct event){ .kind = EVENT_MESSAGE, .value = value });
	walk->counts.messages++;
}

void walk_time_marker(struct walk *walk)
{
	walk->narrowed = false;
	if (walk->view->has_transient) {
		view_forget_transient(walk->view);
		if (walk->cursor.opencsd)
			opencsd_adapter_code_changed(walk);
	}
}

void walk_time(struct walk *walk, uint64_t ticks)
{
	walk->cursor.ticks = ticks;
	walk->timestamps++;
	python_time(&walk->python, ticks);
	if (!chunk_time(walk->chunk, ticks, &walk->cursor.time_ns))
		walk->stray_timestamps++;
	else if (!walk->cursor.run_ns &&
		 walk->cursor.run ==
			 (walk->stream->etm_config.time_markers ? RUN_MARKED : RUN_BEGUN))
		walk->cursor.run_ns = walk->cursor.time_ns;
	walk_time_marker(walk);
}

void walk_time_event(struct walk *walk, uint64_t ticks)
{
	struct event event = { .kind = EVENT_TIME };

	if (!walk_wants_events(walk))
		return;
	event.ticks = ticks;
	if (!chunk_time(walk->chunk, ticks, &event.ns))
		event.ns = 0;
	walk_event(walk, &event);
}

void walk_stop(struct walk *walk, enum sync_state sync)
{
	if (walk->cursor.opencsd)
		opencsd_adapter_close(walk);
	flush_thread_count(walk);
	python_close(walk);
	cursor_init(&walk->cursor, sync);
	walk->cursor.tid = given_thread(walk);
	walk->narrowed = false;
	choose_view(walk);
}

static void walk_pause(struct walk *walk)
{
	bool synced = cursor_synced(&walk->cursor), unbroken = cursor_unbroken(&walk->cursor);

	walk_stop(walk, SYNC_LOST);
	walk->cursor.paused = unbroken;
	if (synced)
		walk_event(walk, &(struct event){ .kind = EVENT_TRACE_ON });
}

void walk_break(struct walk *walk, unsigned int cause)
{
	struct event event = { .kind = EVENT_GAP };
	bool unbroken = cursor_unbroken(&walk->cursor);

	if (cause == GAP_LOSSLESS) {
		walk_pause(walk);
		return;
	}
	walk->python.breaks += unbroken;
	walk->python.break_ticks = walk->cursor.ticks ?: walk->python.break_ticks;
	walk_stop(walk, gap_is_skip(cause) ? SYNC_SKIPPING : SYNC_LOST);
	event.cause = cause;
	if (unbroken || cause == GAP_SKIPPED)
		walk_event(walk, &event);
}

void walk_bad(struct walk *walk)
{
	walk->bad_gaps++;
	walk_break(walk, GAP_BAD_TRACE);
}

/* The inner loops do not keep the place of an indirect branch. */
static void distrust_jit_code(struct walk *walk)
{
	const struct cursor *cursor = &walk->cursor;
	bool is_after = cursor->pc_state == PC_INDIRECT;
	uint64_t address = is_after ? cursor->last.address : cursor->pc;
	const struct window *window = view_find(walk->view, address);

	if (window && image_is_jit(window->region->image) && !cursor->opencsd &&
	    (!is_after || address + cursor->last.size == cursor->pc))
		addr_spaces_distrust(walk->setting->spaces, &walk->view->exec, address);
}

bool walk_code_mismatch(struct walk *walk)
{
	distrust_jit_code(walk);
	walk_notice(walk, NOTICE_CODE_MISMATCH);
	if (!walk_tolerates_mismatch(walk))
		return true;
	if (!walk->cursor.code_mismatch) {
		walk->bad_gaps++;
		walk_event(walk, &(struct event){ .kind = EVENT_GAP, .cause = GAP_BAD_TRACE });
	}
	walk->cursor.code_mismatch = true;
	return false;
}
