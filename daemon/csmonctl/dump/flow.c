// SPDX-License-Identifier: MIT
/* The analysis behind --branches, --disasm and --messages. */
#include "csmonctl/dump/dump.h"

#include "util/log.h"
#include "analysis/summary.h"
#include "csmonctl/input-options.h"
#include "csmonctl/progress.h"

/* Streams are interleaved in slices of this many bytes, so that lines roughly keep sink order. */
#define SLICE_SIZE (1 * KIB)

/* With --last: at least that many of a stream's latest entries. */
struct tail {
	struct entry *entries;
	size_t count;
	size_t untimed; /* how many of those came since a break, and before any timestamp */
	bool timed;
	bool in_exception; /* the stream's latest flow was one */
};

struct lister {
	struct analysis analysis;
	const struct dump *dump;
	struct printer *printer;
	struct tail *tails;
	uint64_t count;
	/* The thread that was asked about last, or 0, and the answer. */
	int32_t asked_tid;
	bool is_selected;
};

static void keep(struct tail *tail, size_t last, const struct entry *entry)
{
	if (tail->count == 2 * last) {
		CLEANUP(free) struct entry *old = TAKE(tail->entries);

		tail->count = 0;
		for (size_t i = last; i < 2 * last; i++)
			*APPEND(tail->entries, tail->count) = old[i];
	}
	*APPEND(tail->entries, tail->count) = *entry;
	tail->untimed += !tail->timed;
}

static bool is_selected(struct lister *lister, int32_t tid, uint64_t ns)
{
	if (!tid || tid != lister->asked_tid)
		lister->is_selected = selection_has_tid(&lister->dump->selection,
							lister->analysis.spaces, tid, ns);
	lister->asked_tid = tid;
	return lister->is_selected;
}

static void add_entry(struct lister *lister, struct entry *entry)
{
	if (!is_selected(lister, entry->tid, entry->ns))
		return;
	entry->serial = lister->count++;
	if (lister->dump->last)
		keep(&lister->tails[entry->stream], lister->dump->last, entry);
	else
		printer_print(lister->printer, entry, 0);
}

static void emit(struct lister *lister, const struct flow *flow, struct entry entry)
{
	entry.stream = flow->stream;
	entry.ticks = flow->ticks;
	entry.ns = flow->ns;
	if (!lister->dump->user_only || !flow->el)
		add_entry(lister, &entry);
}

static void list_message(struct analysis *analysis, const struct message *message)
{
	struct lister *lister = container_of(analysis, struct lister, analysis);

	add_entry(lister,
		  &(struct entry){ ENTRY_MESSAGE, message->stream, message->tid, message->ticks,
				   message->ns, .message = *message->event });
}

static bool shows_branch(const struct lister *lister, const struct flow *flow)
{
	return lister->dump->mode == DUMP_BRANCHES && flow->unbroken && flow->branch != BRANCH_NONE;
}

/* If execution has come to ->to by a branch. */
static void list_branch(struct lister *lister, const struct flow *flow)
{
	if (shows_branch(lister, flow))
		emit(lister, flow,
		     (struct entry){ ENTRY_BRANCH, .tid = flow->from_tid, .from = flow->from,
				     .to = flow->to, .has_to = true, .branch = flow->branch,
				     .number = FLOW_NO_GAP });
}

static void list_code(struct lister *lister, const struct flow *flow)
{
	const struct event *range = flow->event;

	if (!flow->unbroken)
		emit(lister, flow,
		     (struct entry){ ENTRY_START, .tid = flow->tid, .to = flow->to, .has_to = true,
				     .number = flow->gap });
	list_branch(lister, flow);
	if (lister->dump->mode == DUMP_DISASM)
		emit(lister, flow,
		     (struct entry){ ENTRY_CODE, .tid = flow->tid, .from = flow->to,
				     .isa = range->isa, .size = range->size,
				     .instructions = range->instructions });
}

static void list_stop(struct lister *lister, const struct flow *flow)
{
	bool missing = flow->kind == FLOW_MISSING;
	const struct entry entry = {
		.kind = missing ? ENTRY_MISSING : ENTRY_EXCEPTION,
		.tid = flow->tid,
		.from = flow->from,
		.has_from = flow->from.image && flow->from_tid == flow->tid,
		.to = flow->to,
		.has_to = true,
		.number = missing ? FLOW_NO_GAP : flow->event->exception,
	};

	list_branch(lister, flow);
	emit(lister, flow, entry);
}

/* An image lasts as long as the capture, so no reference is kept. */
static void list_handler(struct lister *lister, const struct flow *flow)
{
	const struct exec_context exec = {
		.memory = lister->analysis.config->streams[flow->stream].memory,
		.security_state = SECURITY_ANY,
		.tid = flow->tid,
		.from_ns = flow->ns,
		.until_ns = flow->ns ?: TIME_NEVER,
	};
	struct location to = { flow->event->address };
	struct mapping found;

	if (addr_spaces_find(lister->analysis.spaces, &exec, to.address, &found) == LOOKUP_FOUND) {
		to.image = found.image;
		to.offset = found.offset + to.address - found.start;
		image_put(found.image);
	}
	emit(lister, flow,
	     (struct entry){ ENTRY_HANDLER, .tid = flow->tid, .to = to, .has_to = true,
			     .number = FLOW_NO_GAP });
}

static void list_break(struct lister *lister, const struct flow *flow)
{
	struct tail *tail = &lister->tails[flow->stream];

	if (tail->in_exception && flow->event && flow->event->kind == EVENT_TRACE_ON &&
	    flow->event->address)
		list_handler(lister, flow);
	if (flow->unbroken)
		emit(lister, flow,
		     (struct entry){ shows_branch(lister, flow) ? ENTRY_BRANCH : ENTRY_END,
				     .tid = flow->from_tid, .from = flow->from,
				     .branch = flow->branch, .number = flow->gap });
	tail->timed = false;
	tail->untimed = 0;
}

/* A start has only the time of whatever ran there before, until its own timestamp comes. */
static void date_tail(struct tail *tail, const struct flow *flow)
{
	for (size_t i = 1; i <= MIN(tail->untimed, tail->count); i++) {
		tail->entries[tail->count - i].ticks = flow->ticks;
		tail->entries[tail->count - i].ns = flow->ns;
	}
	tail->untimed = 0;
	tail->timed = true;
}

static void list_flow(struct analysis *analysis, const struct flow *flow)
{
	struct lister *lister = container_of(analysis, struct lister, analysis);

	if (flow->kind == FLOW_CODE)
		list_code(lister, flow);
	else if (flow->kind == FLOW_BREAK)
		list_break(lister, flow);
	else if (flow->kind == FLOW_TIME)
		date_tail(&lister->tails[flow->stream], flow);
	else
		list_stop(lister, flow);
	if (flow->kind != FLOW_TIME)
		lister->tails[flow->stream].in_exception = flow->kind == FLOW_EXCEPTION;
}

static bool is_later(const struct entry *a, const struct entry *b)
{
	if (a->ticks && b->ticks && a->ticks != b->ticks)
		return a->ticks > b->ticks;
	return a->serial > b->serial;
}

/* Takes the latest of the entries that the streams have kept; NULL if there is none. */
static const struct entry *take_latest(struct lister *lister)
{
	struct tail *latest = NULL;

	for (size_t i = 0; i < lister->dump->input->config.nr_streams; i++) {
		struct tail *tail = &lister->tails[i];

		if (tail->count && (!latest || is_later(&tail->entries[tail->count - 1],
							&latest->entries[latest->count - 1])))
			latest = tail;
	}
	return latest ? &latest->entries[--latest->count] : NULL;
}

static void print_last(struct lister *lister)
{
	CLEANUP(free) const struct entry **chosen = NULL;
	size_t count = 0, lines = 0, last = lister->dump->last;
	const struct entry *entry;

	while (lines < last && (entry = take_latest(lister))) {
		*APPEND(chosen, count) = entry;
		lines += entry_lines(entry);
	}
	for (size_t skip = lines - MIN(lines, last); count--; skip = 0)
		printer_print(lister->printer, chosen[count], skip);
}

static int explain_no_output(const struct dump *dump, struct profile *profile,
			     const struct quality *quality)
{
	CLEANUP(summary_clear) struct summary summary;
	CLEANUP(free) char *why = NULL;

	summary_init(&summary, profile, quality, 1, 0);
	why = input_why_empty(dump->input, &summary, NULL);
	if (dump->mode == DUMP_MESSAGES && !quality->totals.messages &&
	    quality->totals.bytes.decoded)
		return fail(ENODATA, "%s holds no software message; try --branches or --packets",
			    dump->input->path);
	if (why)
		return fail(ENODATA, "nothing was decoded from %s: %s", dump->input->path, why);
	if (dump->selection.threads.nr_pids == 1 && selector_is_empty(&dump->selection.processes) &&
	    selector_is_empty(&dump->selection.names))
		return fail(ENODATA, "%s holds no trace of thread %d; try --tid all",
			    dump->input->path, dump->selection.threads.pids[0]);
	if (!selection_is_empty(&dump->selection)) {
		why = selection_text(&dump->selection);
		return fail(ENODATA, "%s holds no trace of a thread that matches %s; try --tid all",
			    dump->input->path, why);
	}
	return fail(ENODATA, "%s holds no instruction trace; try --packets", dump->input->path);
}

int dump_flow(const struct dump *dump)
{
	const struct analysis_ops ops = { .flow = dump->mode == DUMP_MESSAGES ? NULL : list_flow,
					  .message = list_message };
	const struct trace_config *config = &dump->input->config;
	CLEANUP(free) struct tail *tails = xcalloc(config->nr_streams, sizeof(*tails));
	CLEANUP(printer_free) struct printer *printer = printer_new(config);
	CLEANUP(profile_free) struct profile *profile = profile_new(false);
	CLEANUP(pipeline_free) struct pipeline *pipeline = pipeline_new();
	struct lister lister = {
		.analysis.ops = &ops, .dump = dump, .printer = printer, .tails = tails
	};
	int err;

	pipeline_add(pipeline, &profile->analysis);
	pipeline_add(pipeline, &lister.analysis);
	err = analyse_with_progress(
		dump->input, pipeline,
		&(struct pipeline_options){ .slice_size = SLICE_SIZE, .shows_end = true });
	quality_log_warnings(pipeline_quality(pipeline));
	print_last(&lister);
	for (size_t i = 0; i < config->nr_streams; i++)
		free(tails[i].entries);
	return err || lister.count ? err :
				     explain_no_output(dump, profile, pipeline_quality(pipeline));
}
