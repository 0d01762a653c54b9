// SPDX-License-Identifier: MIT
/* Adds the pieces of an interval up to causes, and follows each wait to the threads behind it. */
#include <string.h>

#include "trace/syscalls.h"
#include "analysis/explain/internal.h"

/* Only a cause of at least one part in so many is searched for its loop and its fork. */
#define COMPARED_PART 200
/* Timer ticks that take more than one part in so many of the time on a CPU are a cause themselves. */
#define TICKS_PART 3

const char *const cause_kind_names[CAUSE_KINDS] = {
	"running", "page_fault", "system_call", "interrupt", "blocked", "runnable", "unknown",
};

/* A piece, or the share of it that one node has. */
struct part {
	uint8_t kind; /* enum cause_kind */
	int64_t key; /* those with the same kind and key are one cause */
	int64_t who; /* of a wait: the same for the same waker or occupant */
	const struct piece *piece;
	uint32_t node; /* ROOT if unknown */
	uint64_t ns, count;
	bool tick; /* it is a timer interrupt, which counts with the code that it hit */
};

struct parts {
	struct part *all;
	size_t count;
};

static int64_t who_of(const struct piece *piece)
{
	const struct wake *wake = piece->kind == PIECE_BLOCKED ? piece->span->wake : NULL;

	if (piece->other >= TID_IDLE)
		return piece->other;
	if (wake)
		return -2 - ((int64_t)wake->context << 32 | (uint32_t)wake->interrupt);
	return piece->interrupt >= 0 ? -2 - (int64_t)piece->interrupt : TID_UNKNOWN;
}

static uint32_t heaviest_node(const struct window *window)
{
	const struct tally *best = NULL;

	for (size_t i = 0; i < window->count; i++) {
		if (window->tallies[i].ns > (best ? best->ns : 0))
			best = &window->tallies[i];
	}
	return best && best->ns >= span_length(window->time) / 4 ? best->node : ROOT;
}

static void add_whole(const struct explainer *explainer, struct parts *parts,
		      const struct piece *piece)
{
	struct part part = { CAUSE_RUNNABLE,
			     who_of(piece),
			     who_of(piece),
			     piece,
			     heaviest_node(&piece->window),
			     span_length(piece->window.time),
			     1 };

	if (piece->kind == PIECE_HANDLER) {
		part.kind = CAUSE_INTERRUPT;
		part.key = piece->window.handler;
	} else if (piece->kind == PIECE_BLOCKED) {
		part.kind = CAUSE_BLOCKED;
		part.key = part.node ? (int64_t)explainer->facts[part.node].user :
				       -2 - (int64_t)piece->span->syscall;
	}
	*APPEND(parts->all, parts->count) = part;
}

static int64_t key_of(const struct explainer *explainer, const struct piece *piece,
		      const struct tally *tally)
{
	const struct node_facts *facts = &explainer->facts[tally->node];

	if (facts->kind == CAUSE_RUNNING)
		return piece->depth ? 0 : facts->group;
	if (facts->kind == CAUSE_INTERRUPT)
		return tally->interrupt;
	return facts->kind == CAUSE_SYSTEM_CALL ? facts->entry : 0;
}

/* Without scheduling records, time in the kernel may be time off the CPU. */
static void add_by_trace(const struct explainer *explainer, struct parts *parts,
			 const struct piece *piece)
{
	uint64_t left = span_length(piece->window.time);

	for (size_t i = 0; i < piece->window.count; i++) {
		const struct tally *tally = &piece->window.tallies[i];
		enum cause_kind kind = explainer->facts[tally->node].kind;
		bool counts = node_is_exception(&explainer->tracker.tree.nodes[tally->node]) &&
			      (kind != CAUSE_INTERRUPT || piece->kind == PIECE_UNRECORDED);
		struct part part = { kind,
				     key_of(explainer, piece, tally),
				     0,
				     piece,
				     tally->node,
				     MIN(tally->ns, left),
				     counts ? tally->count : 0 };

		if (kind == CAUSE_UNKNOWN || (piece->kind == PIECE_LOST && kind != CAUSE_RUNNING) ||
		    (!part.ns && !part.count))
			continue;
		left -= part.ns;
		*APPEND(parts->all, parts->count) = part;
	}
	if (left)
		*APPEND(parts->all, parts->count) = (struct part){
			CAUSE_UNKNOWN, piece->kind == PIECE_LOST, 0, piece, ROOT, left
		};
}

static void add_pieces(const struct explainer *explainer, struct parts *parts, size_t first,
		       size_t count)
{
	for (size_t i = first; i < first + count; i++) {
		const struct piece *piece = &explainer->pieces.all[i];

		if (piece->kind == PIECE_HANDLER || piece_is_waiting(piece))
			add_whole(explainer, parts, piece);
		else
			add_by_trace(explainer, parts, piece);
	}
}

static int by_cause(const void *left, const void *right)
{
	const struct part *a = left, *b = right;

	return COMPARE(a->kind, b->kind)	   ?:
		       COMPARE(a->key, b->key)	   ?:
		       COMPARE(a->who, b->who)	   ?:
		       COMPARE(a->piece, b->piece) ?:
						     COMPARE(a->node, b->node);
}

static void sort_parts(struct parts *parts)
{
	if (parts->count)
		qsort(parts->all, parts->count, sizeof(*parts->all), by_cause);
}

static uint64_t time_of(struct parts parts)
{
	uint64_t ns = 0;

	for (size_t i = 0; i < parts.count; i++)
		ns += parts.all[i].ns;
	return ns;
}

enum sameness { SAME_KIND, SAME_CAUSE, SAME_WHO };

/* Takes those that are like the first off the front of sorted @parts. */
static struct parts take_alike(struct parts *parts, enum sameness sameness)
{
	struct parts taken = { parts->all, 1 };

	for (; taken.count < parts->count; taken.count++) {
		const struct part *a = parts->all, *b = &parts->all[taken.count];

		if (a->kind != b->kind || (sameness >= SAME_CAUSE && a->key != b->key) ||
		    (sameness >= SAME_WHO && a->who != b->who))
			break;
	}
	parts->all += taken.count;
	parts->count -= taken.count;
	return taken;
}

/* @parts is not empty, here and below. */
static struct parts longest_alike(struct parts parts, enum sameness sameness)
{
	struct parts best = take_alike(&parts, sameness);
	uint64_t best_ns = time_of(best);

	while (parts.count) {
		struct parts next = take_alike(&parts, sameness);

		if (time_of(next) > best_ns) {
			best = next;
			best_ns = time_of(next);
		}
	}
	return best;
}

static const struct part *longest_part(struct parts parts)
{
	const struct part *best = parts.all;

	for (size_t i = 1; i < parts.count; i++)
		best = parts.all[i].ns > best->ns ? &parts.all[i] : best;
	return best;
}

/* The innermost node at or below which more than half of the placed time was spent. */
static uint32_t leading_node(struct explainer *explainer, struct parts parts)
{
	const struct node *nodes = explainer->tracker.tree.nodes;
	struct node_facts *facts = explainer->facts;
	uint32_t best = ROOT;
	uint64_t total = 0;

	for (size_t i = 0; i < parts.count; i++)
		total += parts.all[i].node ? parts.all[i].ns : 0;
	for (size_t i = 0; i < parts.count; i++) {
		for (uint32_t n = parts.all[i].node; n != ROOT; n = nodes[n].parent) {
			facts[n].weight += parts.all[i].ns;
			if (facts[n].weight > total / 2)
				best = MAX(best, n);
		}
	}
	for (size_t i = 0; i < parts.count; i++) {
		for (uint32_t n = parts.all[i].node; facts[n].weight; n = nodes[n].parent)
			facts[n].weight = 0;
	}
	return best ?: longest_part(parts)->node;
}

static char *interrupt_name(const struct explainer *explainer, int32_t number)
{
	const char *name = trace_config_interrupt(explainer->tracker.analysis.config, number);

	return name ? xstrdup(name) : xasprintf("irq %d", number);
}

static void name_interrupt(const struct explainer *explainer, struct other *by, int32_t number)
{
	by->name = number >= 0 ? interrupt_name(explainer, number) : NULL;
	by->is_interrupt = number >= 0;
}

static void name_waker(const struct explainer *explainer, struct other *by, const struct wake *wake)
{
	if (wake->context == WAKE_TIMER)
		by->name = xstrdup("timer");
	else if (wake->interrupt >= 0)
		name_interrupt(explainer, by, wake->interrupt);
	else if (wake->context != WAKE_UNKNOWN)
		by->name = xstrdup(wake->context == WAKE_INTERRUPT ? "interrupt" :
				   wake->context == WAKE_SOFTIRQ   ? "softirq" :
								     "idle");
}

static const char *call_of(const struct explainer *explainer, const struct part *part)
{
	const struct tree *tree = &explainer->tracker.tree;
	uint32_t entry = explainer->facts[part->node].entry;

	if (tree->nodes[entry].kind == NODE_FAULT)
		return "page fault";
	if (tree->nodes[entry].kind == NODE_TRAP)
		return "trap";
	if (part->kind == CAUSE_BLOCKED && part->piece->span->syscall != SYSCALL_NONE)
		return syscall_name(part->piece->span->syscall);
	return syscall_name(place_syscall(tree, entry));
}

static enum cause_detail detail_of(const struct explainer *explainer, const struct part *part)
{
	const struct piece *piece = part->piece;

	switch (part->kind) {
	case CAUSE_RUNNING:
		if (explainer->tracker.tree.nodes[part->node].kind == NODE_FILTERED)
			return DETAIL_FILTERED;
		return part->key == GROUP_AS_USUAL ? DETAIL_AS_USUAL : DETAIL_NONE;
	case CAUSE_BLOCKED:
		if (piece->span->left_as == SWITCH_STOPPED)
			return DETAIL_STOPPED;
		return !piece->span->wake &&
				       piece->span->time.until_ns == explainer->log.time.until_ns ?
			       DETAIL_STILL_BLOCKED :
			       DETAIL_NONE;
	case CAUSE_RUNNABLE:
		if (piece->kind == PIECE_TIMER_LATE)
			return DETAIL_TIMER_LATE;
		return piece->span->left_as == SWITCH_PREEMPTED ? DETAIL_PREEMPTED : DETAIL_WOKEN;
	case CAUSE_UNKNOWN:
		return piece->kind == PIECE_LOST ? DETAIL_NO_RECORDS : DETAIL_NO_TRACE;
	default:
		return DETAIL_NONE;
	}
}

/* Fills in all but the paths, and for a wait, whom it waited for. */
static void describe(const struct explainer *explainer, struct cause *cause, struct parts parts)
{
	const struct part *part = longest_part(parts);
	const struct thread_span *span = part->piece->span;

	*cause = (struct cause){ part->kind, detail_of(explainer, part), time_of(parts), .cpu = -1,
				 .priority = span ? span->priority : PRIORITY_UNKNOWN };
	for (size_t i = 0; i < parts.count; i++)
		cause->count += parts.all[i].count;
	for (size_t i = 0; i < parts.count; i++)
		cause->ticks_ns += parts.all[i].tick ? parts.all[i].ns : 0;
	if (part->kind == CAUSE_SYSTEM_CALL || part->kind == CAUSE_BLOCKED)
		cause->call = call_of(explainer, part);
	else if (part->kind == CAUSE_INTERRUPT)
		name_interrupt(explainer, &cause->by, (int32_t)part->key);
	else if (part->kind == CAUSE_RUNNABLE && span)
		cause->cpu = part->piece->kind == PIECE_TIMER_LATE ? span->wake->cpu : span->cpu;
}

/* Names the one for whom most of a wait was, and adds that thread's parts of it to @next. */
static void describe_other(const struct explainer *explainer, struct other *by, struct parts wait,
			   struct parts *next)
{
	struct parts parts = longest_alike(wait, SAME_WHO);
	const struct piece *piece = longest_part(parts)->piece;

	by->ns = time_of(parts);
	by->priority = PRIORITY_UNKNOWN;
	if (piece->other > 0)
		addr_spaces_thread(explainer->spaces, piece->other, piece->window.time.until_ns,
				   &by->thread);
	else if (piece->other == TID_IDLE)
		by->name = xstrdup("idle");
	else if (piece->kind != PIECE_BLOCKED)
		name_interrupt(explainer, by, piece->interrupt);
	else if (piece->span->wake)
		name_waker(explainer, by, piece->span->wake);
	for (size_t i = 0; i < parts.count; i++)
		add_pieces(explainer, next, parts.all[i].piece->first_child,
			   parts.all[i].piece->nr_children);
	sort_parts(next);
}

/*
 * What another thread did for most of its @parts: sleep, wait for a CPU, or run.  Returns the parts
 * of that wait, if it is one.
 */
static struct parts describe_doing(struct explainer *explainer, struct cause *cause,
				   struct parts parts)
{
	struct parts kinds[CAUSE_KINDS] = { { 0 } }, chosen = { 0 };
	CLEANUP(free) struct part *placed = NULL;
	uint64_t on_cpu_ns = 0, blocked_ns, runnable_ns;
	size_t nr_placed = 0;

	for (struct parts rest = parts; rest.count;) {
		struct parts kind = take_alike(&rest, SAME_KIND);

		kinds[kind.all->kind] = kind;
		if (kind.all->kind == CAUSE_BLOCKED || kind.all->kind == CAUSE_RUNNABLE)
			continue;
		on_cpu_ns += time_of(kind);
		if (time_of(kind) > time_of(chosen))
			chosen = kind;
	}
	blocked_ns = time_of(kinds[CAUSE_BLOCKED]);
	runnable_ns = time_of(kinds[CAUSE_RUNNABLE]);
	if (blocked_ns > on_cpu_ns + runnable_ns)
		chosen = kinds[CAUSE_BLOCKED];
	else if (runnable_ns > on_cpu_ns)
		chosen = kinds[CAUSE_RUNNABLE];
	if (!chosen.count)
		chosen = parts;
	chosen = longest_alike(chosen, SAME_CAUSE);
	describe(explainer, cause, chosen);
	if (cause->kind == CAUSE_BLOCKED) {
		places_describe(explainer, cause, leading_node(explainer, chosen));
		return chosen;
	}
	for (size_t i = 0; i < parts.count; i++) {
		if (parts.all[i].kind != CAUSE_BLOCKED)
			*APPEND(placed, nr_placed) = parts.all[i];
	}
	if (nr_placed)
		places_describe(explainer, cause,
				leading_node(explainer, (struct parts){ placed, nr_placed }));
	if (cause->kind == CAUSE_RUNNABLE)
		return chosen;
	cause->ns = on_cpu_ns;
	if (cause->detail == DETAIL_NO_TRACE)
		cause->kind = CAUSE_RUNNING;
	return (struct parts){ 0 };
}

/* A higher number is a lower priority. */
static bool is_inversion(const struct cause *first, const struct cause *link)
{
	return first->kind == CAUSE_BLOCKED && link->kind == CAUSE_RUNNABLE &&
	       link->by.priority != PRIORITY_UNKNOWN && link->by.priority > first->priority;
}

static void follow_wait(struct explainer *explainer, struct cause *first, struct parts wait)
{
	CLEANUP(free) struct part *held = NULL;

	for (struct cause *link = first; wait.count; link = link->by.doing) {
		struct parts next = { 0 };

		describe_other(explainer, &link->by, wait, &next);
		free(held);
		held = next.all;
		if (!next.count)
			break;
		link->by.doing = xcalloc(1, sizeof(*link->by.doing));
		wait = describe_doing(explainer, link->by.doing, next);
		link->by.priority = link->by.doing->priority;
		first->inversion |= is_inversion(first, link);
	}
}

static void add_cause(struct explainer *explainer, struct explanation *explanation,
		      struct parts parts)
{
	struct cause *cause = APPEND(explanation->causes, explanation->nr_causes);
	uint32_t node = leading_node(explainer, parts);

	describe(explainer, cause, parts);
	/* The kernel code that an interrupt happened to hit is not its own. */
	if (cause->kind == CAUSE_INTERRUPT && explainer->facts[node].kind != CAUSE_INTERRUPT)
		node = explainer->facts[node].user;
	places_describe(explainer, cause, node);
	if (cause->kind == CAUSE_BLOCKED || cause->kind == CAUSE_RUNNABLE)
		follow_wait(explainer, cause, parts);
	if (cause->ns >= span_length(explainer->time) / COMPARED_PART)
		running_compare(explainer, cause, node,
				cause->kind == CAUSE_RUNNING ? parts.all->key : ROOT);
	else
		cause->unusual = cause->detail != DETAIL_AS_USUAL &&
				 node_is_unusual(explainer, explainer->facts[node].user);
}

static int by_time(const void *left, const void *right)
{
	const struct cause *a = left, *b = right;

	return COMPARE(b->ns, a->ns) ?: COMPARE(a->kind, b->kind);
}

static bool is_tick(const struct explainer *explainer, const struct part *part)
{
	const struct trace_config *config = explainer->tracker.analysis.config;

	return part->kind == CAUSE_INTERRUPT &&
	       !strcmp(trace_config_interrupt(config, (int32_t)part->key) ?: "", "arch_timer");
}

/* The timer ticks for as long as a thread runs, so without the code that it hit, it would not have. */
static void charge_ticks(const struct explainer *explainer, struct parts parts)
{
	uint64_t ticks_ns = 0, on_cpu_ns = 0;

	for (struct part *part = parts.all; part < parts.all + parts.count; part++) {
		ticks_ns += is_tick(explainer, part) ? part->ns : 0;
		on_cpu_ns += part->kind <= CAUSE_INTERRUPT ? part->ns : 0;
	}
	if (ticks_ns > on_cpu_ns / TICKS_PART)
		return;
	for (struct part *part = parts.all; part < parts.all + parts.count; part++) {
		struct tally hit = { part->node };

		while (explainer->facts[hit.node].kind == CAUSE_INTERRUPT)
			hit.node = explainer->tracker.tree.nodes[hit.node].parent;
		if (is_tick(explainer, part) && explainer->facts[hit.node].kind < CAUSE_INTERRUPT)
			*part = (struct part){ explainer->facts[hit.node].kind,
					       key_of(explainer, part->piece, &hit),
					       0,
					       part->piece,
					       hit.node,
					       part->ns,
					       .tick = true };
	}
}

void causes_list(struct explainer *explainer, struct explanation *explanation)
{
	struct parts parts = { 0 };

	add_pieces(explainer, &parts, 0, explainer->pieces.nr_own);
	charge_ticks(explainer, parts);
	sort_parts(&parts);
	for (struct parts rest = parts; rest.count;) {
		struct parts alike = take_alike(&rest, SAME_CAUSE);

		if (time_of(alike))
			add_cause(explainer, explanation, alike);
	}
	free(parts.all);
	qsort(explanation->causes, explanation->nr_causes, sizeof(*explanation->causes), by_time);
}
