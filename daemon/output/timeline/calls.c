// SPDX-License-Identifier: MIT
/* A Perfetto trace: a track of nested calls and probes for each thread, and tracks for gaps and the trigger. */
#include <uthash.h>

#include "util/text.h"
#include "symbols/lines.h"
#include "process/lifetime.h"
#include "output/export.h"
#include "output/timeline/inlined.h"
#include "output/timeline/messages.h"
#include "output/timeline/states.h"

/* Perfetto drops deeper slices, and their ends then close others.  One more level is for a wait. */
#define MAX_SLICE_DEPTH 254
/* A larger file strains the memory that a browser gives the viewer. */
#define LARGE_FILE (500 * MIB)

/* A name that is written once, and then referred to by number. */
struct name {
	uintptr_t key; /* a struct function, plus 1 where it is uncertain */
	uint64_t iid;
	UT_hash_handle hh;
};

struct writer {
	struct analysis analysis;
	struct export_job *job;
	struct perfetto perfetto;
	struct sched_log log;
	struct name *names;
	uint64_t nr_names;
	struct inlined_slices inlined;
	struct message_tracks messages;
	struct drawn_thread *threads;
	size_t nr_threads;
	uint32_t *gap_tracks; /* one for each stream, then one for each sink */
	uint64_t instructions;
	bool too_deep;
	const struct stack *last_asleep; /* the latest that was drawn as blocked to the end */
};

static uint32_t add_thread_track(struct writer *writer, struct stack *stack)
{
	const struct thread_info *info = &stack->thread;
	uint32_t track;

	if (info->pid <= 0 || info->tid <= 0) {
		const struct trace_stream *stream =
			&writer->analysis.config->streams[stack->stream];
		CLEANUP(free)
		char *name = info->tid > 0   ? xasprintf("Thread %d", info->tid) :
			     stream->cpu < 0 ? xasprintf("Trace ID %#x", stream->trace_id) :
					       xasprintf("%s CPU %d", info->comm, stream->cpu);

		return perfetto_track(&writer->perfetto, name, 0);
	}
	track = perfetto_thread_track(&writer->perfetto, info);
	*APPEND(writer->threads, writer->nr_threads) = (struct drawn_thread){
		info->tid,
		track,
		{ info->born_ns, addr_spaces_thread_end(writer->analysis.spaces, info) }
	};
	return track;
}

static uint64_t time_of(const struct writer *writer, const struct stack *stack)
{
	return writer->job->timed ? stack->now.ns ?: writer->job->start_ns : writer->instructions;
}

static uint32_t track_of(struct writer *writer, struct stack *stack)
{
	if (!stack->marks[writer->analysis.slot])
		stack->marks[writer->analysis.slot] = add_thread_track(writer, stack);
	return stack->marks[writer->analysis.slot];
}

static struct writer *writer_of(struct analysis *analysis)
{
	return container_of(analysis, struct writer, analysis);
}

/* Of the top frame's slice. */
static size_t slice_depth(struct writer *writer, struct stack *stack)
{
	return stack->depth - stack->nr_folded +
	       inlined_slices_open(&writer->inlined, track_of(writer, stack));
}

static void enter(struct analysis *analysis, struct stack *stack, struct frame *frame)
{
	uintptr_t key = (uintptr_t)frame->function + frame->uncertain;
	struct writer *writer = writer_of(analysis);
	CLEANUP(free) char *text = NULL;
	struct name *known;

	if (slice_depth(writer, stack) > MAX_SLICE_DEPTH) {
		writer->too_deep = true;
		return;
	}
	HASH_FIND(hh, writer->names, &key, sizeof(key), known);
	if (!known) {
		CLEANUP(free) char *label = function_short_label(frame->function);

		known = xcalloc(1, sizeof(*known));
		*known = (struct name){ key, ++writer->nr_names };
		HASH_ADD(hh, writer->names, key, sizeof(key), known);
		text = xasprintf("%s%s", label, frame->uncertain ? " [uncertain]" : "");
	}
	perfetto_event(
		&writer->perfetto, track_of(writer, stack),
		&(struct slice_event){ SLICE_BEGIN, time_of(writer, stack), text, known->iid });
}

/* Whether the thread left its CPU after its last step, and never had one again. */
static bool waits_to_the_end(const struct writer *writer, const struct stack *stack)
{
	const struct sched_log *log = &writer->log;
	const struct thread_log *thread = sched_log_thread(log, stack->thread.tid);

	if (!log->time.until_ns || log->full || !stack->now.clocked || stack->thread.tid <= 0 ||
	    !stack_is_at_rest(stack))
		return false;
	if (!thread || !thread->nr_spans)
		return addr_spaces_thread_end(writer->analysis.spaces, &stack->thread) ==
		       TIME_NEVER;
	return thread->spans[thread->nr_spans - 1].state != SPAN_RUNNING &&
	       sched_log_between_runs(log, thread->tid, stack->now.ns).until_ns ==
		       log->time.until_ns;
}

static void leave(struct analysis *analysis, struct stack *stack, struct frame *frame)
{
	struct writer *writer = writer_of(analysis);

	/* Its frames end with that wait, since time never runs back on a track. */
	if (!frame->ended && !frame->parked && stack != writer->last_asleep &&
	    waits_to_the_end(writer, stack)) {
		perfetto_span(&writer->perfetto, track_of(writer, stack), stack->now.ns,
			      writer->log.time.until_ns, "[not running]");
		writer->last_asleep = stack;
	}
	if (stack->depth == 1)
		writer->last_asleep = NULL;
	inlined_slices_leave(&writer->inlined, track_of(writer, stack), stack,
			     time_of(writer, stack));
	if (slice_depth(writer, stack) <= MAX_SLICE_DEPTH)
		perfetto_event(&writer->perfetto, track_of(writer, stack),
			       &(struct slice_event){ SLICE_END, time_of(writer, stack) });
}

static bool wants_runs(struct analysis *analysis, struct image *image)
{
	return writer_of(analysis)->job->detail != CALLTREE_FUNCTIONS && image_has_lines(image);
}

static void ran(struct analysis *analysis, struct stack *stack, uint32_t instructions)
{
	struct writer *writer = writer_of(analysis);

	writer->instructions += instructions;
	if (writer->job->detail != CALLTREE_FUNCTIONS)
		inlined_slices_run(&writer->inlined, track_of(writer, stack), stack,
				   time_of(writer, stack), writer->job->timed);
}

static void waited(struct analysis *analysis, struct stack *stack, uint64_t since_ns)
{
	struct writer *writer = writer_of(analysis);

	if (writer->job->timed)
		perfetto_span(&writer->perfetto, track_of(writer, stack), since_ns, stack->now.ns,
			      "[not running]");
}

static void cut(struct analysis *analysis, struct stack *stack)
{
	struct writer *writer = writer_of(analysis);

	perfetto_span(&writer->perfetto, track_of(writer, stack), time_of(writer, stack), 0,
		      "[gap]");
}

static bool wants_probe(struct analysis *analysis, const struct probe_site *site)
{
	return true;
}

static void put_probe(struct analysis *analysis, struct stack *stack, const struct probe_site *site)
{
	struct writer *writer = writer_of(analysis);

	perfetto_span(&writer->perfetto, track_of(writer, stack), time_of(writer, stack), 0,
		      site->name);
}

static const char *cause_name(uint32_t cause)
{
	if (cause < GAP_CAUSES)
		return gap_names[cause];
	return cause == GAP_SKIPPED ? "skipped" : "unexplained";
}

static uint32_t gap_track(struct writer *writer, const struct gap *gap)
{
	const struct trace_config *config = writer->analysis.config;
	size_t index = gap->stream < 0 ? config->nr_streams + gap->sink : (size_t)gap->stream;
	CLEANUP(free) char *name = NULL;

	if (writer->gap_tracks[index])
		return writer->gap_tracks[index];
	if (gap->stream < 0)
		name = xasprintf("Gaps in %s", config->sinks[gap->sink].name);
	else
		name = xasprintf("Gaps on CPU %d", config->streams[gap->stream].cpu);
	return writer->gap_tracks[index] = perfetto_track(&writer->perfetto, name, 0);
}

static void put_gap(struct analysis *analysis, const struct gap *gap)
{
	CLEANUP(free) char *text = xasprintf("gap: %s", cause_name(gap->cause));
	struct writer *writer = writer_of(analysis);

	if (writer->job->timed)
		perfetto_span(&writer->perfetto, gap_track(writer, gap),
			      gap->from_ns ?: writer->job->start_ns, gap->until_ns, text);
}

static void put_message(struct analysis *analysis, const struct message *message)
{
	struct writer *writer = writer_of(analysis);

	message_tracks_draw(&writer->messages, message, writer->instructions);
}

static void put_trigger(struct writer *writer)
{
	const struct trigger *trigger = &writer->job->input->trigger;
	bool placed = writer->job->timed && trigger->start_ns;
	CLEANUP(free) char *text = NULL;

	if (!trigger->kind)
		return;
	text = xasprintf("%s%s%s%s%s", trigger->kind, trigger->label ? " " : "",
			 trigger->label ?: "", trigger->detail ? ": " : "", trigger->detail ?: "");
	perfetto_span(&writer->perfetto, perfetto_track(&writer->perfetto, "Trigger", 0),
		      placed ? trigger->start_ns : writer->perfetto.end,
		      placed ? trigger->end_ns : 0, text);
}

/* A track of its own, as long as the trace, so that it is seen at any zoom. */
static void put_banner(struct writer *writer, const char *title, const char *text)
{
	perfetto_span(&writer->perfetto, perfetto_track(&writer->perfetto, title, 0),
		      writer->job->timed ? writer->job->start_ns : 0, writer->perfetto.end, text);
}

static void put_remarks(struct writer *writer)
{
	static const char axis[] = "the trace has no usable timestamps, so the axis counts "
				   "instructions: 1 ns is 1 instruction, and threads take turns";
	struct export_job *job = writer->job;

	put_trigger(writer);
	if (job->incomplete)
		put_banner(writer, "Incomplete trace", job->incomplete);
	if (!job->timed) {
		put_banner(writer, "Axis: instructions, not time", axis);
		quality_warn(&job->input->quality, "%s", axis);
	}
	if (writer->too_deep)
		quality_warn(&job->input->quality,
			     "calls more than %d deep are drawn as part of their callers, since "
			     "Perfetto cannot nest them",
			     MAX_SLICE_DEPTH);
	if (writer->perfetto.size > LARGE_FILE)
		quality_warn(&job->input->quality,
			     "at %s the timeline may be too large for a browser; open it "
			     "with Perfetto's trace_processor, or record less",
			     text_bytes(writer->perfetto.size).s);
}

static const struct analysis_ops perfetto_ops = {
	.enter = enter,
	.leave = leave,
	.wants_runs = wants_runs,
	.ran = ran,
	.waited = waited,
	.cut = cut,
	.gap = put_gap,
	.wants_probe = wants_probe,
	.probe = put_probe,
	.message = put_message,
};

int export_perfetto(struct export_job *job)
{
	const struct trace_config *config = &job->input->config;
	struct writer writer = { .analysis.ops = &perfetto_ops,
				 .job = job,
				 .perfetto.out = job->out };
	struct name *name, *next;
	int err;

	writer.inlined = (struct inlined_slices){ &writer.perfetto, &writer.nr_names,
						  MAX_SLICE_DEPTH };
	writer.messages = (struct message_tracks){ &writer.perfetto, job };
	if (job->timed)
		states_read(job->input, &writer.log);
	writer.gap_tracks = xcalloc(config->nr_streams + config->nr_sinks, sizeof(uint32_t));
	err = export_analyse(job, &writer.analysis);
	states_draw(&writer.perfetto, job->input, &writer.log, writer.threads, writer.nr_threads);
	put_remarks(&writer);

	name = writer.names;
	HASH_CLEAR(hh, writer.names);
	for (; name; name = next) {
		next = name->hh.next;
		free(name);
	}
	free(writer.gap_tracks);
	free(writer.threads);
	inlined_slices_clear(&writer.inlined);
	message_tracks_clear(&writer.messages);
	sched_log_clear(&writer.log);
	perfetto_clear(&writer.perfetto);
	return err;
}
