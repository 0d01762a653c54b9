// SPDX-License-Identifier: MIT
/* The calls or cycles before the slow one, and how it compares with them at each node. */
#include "analysis/watch/cycles.h"
#include "analysis/explain/internal.h"

/* A place is unusual if fewer than one usual call in so many goes there. */
#define RARE 10

static void keep_event(void *context, int32_t tid, const struct thread_event *event)
{
	struct explainer *explainer = context;

	if ((!tid || tid == explainer->request.tid) && explainer->nr_events < SCHED_LOG_MAX_EVENTS)
		*APPEND(explainer->events, explainer->nr_events) = *event;
}

void usual_scan(struct explainer *explainer, const struct record *record)
{
	uint64_t ns = sched_merge_add(&explainer->merge, record);

	if (ns)
		sched_merge_until(&explainer->merge, ns, keep_event, explainer);
}

static void keep_cycle(void *context, const struct watch *watch, const struct watched_call *cycle)
{
	struct explainer *explainer = context;

	if (!cycle->cut && !cycle->unfinished && !cycle->withdrawn)
		*APPEND(explainer->cycles, explainer->nr_cycles) =
			(struct window){ { cycle->start_ns, cycle->end_ns }, -1 };
}

void usual_find_cycles(struct explainer *explainer, size_t max)
{
	CLEANUP(free) struct watch *watch = xcalloc(1, sizeof(*watch));
	struct cycle_timer timer = { watch, .tid = explainer->request.tid };
	size_t count = 0;

	watch->options =
		(struct watch_options){ .over_ns = 1, .on_slow = keep_cycle, .context = explainer };
	sched_merge_until(&explainer->merge, explainer->time.from_ns, keep_event, explainer);
	/* The loop's own wait is the one with which the slow cycle began. */
	for (; count < explainer->nr_events; count++) {
		const struct thread_event *event = &explainer->events[count];

		if (event->time_ns > explainer->time.from_ns)
			break;
		if (event->kind == THREAD_TIMER || event->kind == THREAD_WAIT)
			timer.site = event->site;
	}
	for (size_t i = 0; i < count; i++)
		cycle_timer_add(&timer, &explainer->events[i]);
	if (explainer->nr_cycles <= max)
		return;
	for (size_t i = 0; i < max; i++)
		explainer->cycles[i] = explainer->cycles[explainer->nr_cycles - max + i];
	explainer->nr_cycles = max;
}

static enum cause_kind kind_of(const struct node *node, const struct node_facts *parent)
{
	switch (node->kind) {
	case NODE_FAULT:
		return CAUSE_PAGE_FAULT;
	case NODE_SYSCALL:
	case NODE_TRAP:
		return CAUSE_SYSTEM_CALL;
	case NODE_INTERRUPT:
		return CAUSE_INTERRUPT;
	case NODE_UNSEEN:
		return CAUSE_UNKNOWN;
	default:
		if (!node->kernel)
			return CAUSE_RUNNING;
		return parent->entry ? parent->kind : CAUSE_SYSTEM_CALL;
	}
}

static void classify(struct explainer *explainer)
{
	const struct tree *tree = &explainer->tracker.tree;

	explainer->facts = xcalloc(tree->count, sizeof(*explainer->facts));
	explainer->facts[ROOT].kind = CAUSE_UNKNOWN;
	for (size_t i = 1; i < tree->count; i++) {
		const struct node *node = &tree->nodes[i];
		struct node_facts *facts = &explainer->facts[i];
		const struct node_facts *parent = &explainer->facts[node->parent];
		bool in_user = node->kind == NODE_CALL && !node->kernel;

		facts->kind = kind_of(node, parent);
		facts->user = in_user ? i : parent->user;
		if (!in_user)
			facts->entry = parent->entry ?: node_is_exception(node) ? i : ROOT;
	}
}

static void add_usage(struct usage *usage, const struct tally *tally, bool running)
{
	usage->own_ns += running ? tally->ns : 0;
	usage->count += tally->count;
	usage->instructions += tally->instructions;
	usage->by_block += tally->by_block;
}

static void add_usual(struct explainer *explainer, const struct window *window)
{
	uint64_t seen_ns = 0;

	for (size_t i = 0; i < window->count; i++)
		seen_ns += window->tallies[i].ns;
	if (!window->count || seen_ns < span_length(window->time) / 2)
		return;
	explainer->nr_compared++;
	for (size_t i = 0; i < window->count; i++) {
		struct node_facts *facts = &explainer->facts[window->tallies[i].node];

		add_usage(&facts->usual, &window->tallies[i], facts->kind == CAUSE_RUNNING);
		facts->visits += facts->last_visit != explainer->nr_compared;
		facts->last_visit = explainer->nr_compared;
	}
}

static int by_size(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* Leaves out the others that were slow. */
static void add_all_usual(struct explainer *explainer, const struct window *windows, size_t count,
			  struct explanation *explanation)
{
	CLEANUP(free) uint64_t *lengths = xcalloc(count + 1, sizeof(*lengths));
	uint64_t limit_ns;

	for (size_t i = 0; i < count; i++)
		lengths[i] = span_length(windows[i].time);
	qsort(lengths, count, sizeof(*lengths), by_size);
	explanation->nr_usual = count;
	explanation->usual_ns = lengths[count ? (count - 1) / 2 : 0];
	limit_ns = MAX(2 * explanation->usual_ns, span_length(explainer->time) / 4);
	for (size_t i = 0; i < count; i++) {
		if (span_length(windows[i].time) <= limit_ns)
			add_usual(explainer, &windows[i]);
	}
}

static void add_slow(struct explainer *explainer)
{
	uint32_t order = 0;

	for (size_t p = 0; p < explainer->pieces.nr_own; p++) {
		const struct piece *piece = &explainer->pieces.all[p];

		for (size_t i = 0; i < piece->window.count; i++) {
			struct node_facts *facts = &explainer->facts[piece->window.tallies[i].node];

			add_usage(&facts->slow, &piece->window.tallies[i],
				  facts->kind == CAUSE_RUNNING && !piece_is_waiting(piece));
			facts->first = facts->first ?: ++order;
		}
	}
}

static void gather_facts(struct explainer *explainer, struct explanation *explanation)
{
	const struct tracker *tracker = &explainer->tracker;

	free(explainer->facts);
	explainer->nr_compared = 0;
	classify(explainer);
	if (explainer->request.subject != SUBJECT_CYCLE)
		add_all_usual(explainer, tracker->calls, tracker->nr_calls, explanation);
	else
		add_all_usual(explainer, explainer->cycles, explainer->nr_cycles, explanation);
	add_slow(explainer);
	for (size_t i = tracker->tree.count - 1; i; i--) {
		const struct node *node = &tracker->tree.nodes[i];
		struct node_facts *facts = &explainer->facts[i];
		struct node_facts *parent = &explainer->facts[node->parent];

		facts->slow.ns += facts->slow.own_ns;
		facts->usual.ns += facts->usual.own_ns;
		parent->slow.ns += facts->slow.ns;
		parent->usual.ns += facts->usual.ns;
		parent->visits = MAX(parent->visits, facts->visits);
		if (node->kind == NODE_JUMP &&
		    facts->slow.count > explainer->facts[parent->busiest_jump].slow.count)
			parent->busiest_jump = i;
	}
}

/*
 * A compiler may copy a call, so that the slow one calls the usual function from another place.
 * This gives the usual call that place, if the slow one made no call from there.
 */
static bool join_copied_call(struct explainer *explainer, uint32_t slow)
{
	struct tree *tree = &explainer->tracker.tree;
	const struct node *node = &tree->nodes[slow];

	for (size_t i = node->parent + 1; i < tree->count; i++) {
		if (tree->nodes[i].parent == node->parent &&
		    tree->nodes[i].function == node->function && !explainer->facts[i].first &&
		    !node_is_unusual(explainer, i)) {
			tree->nodes[i].address = node->address;
			return true;
		}
	}
	return false;
}

void usual_compare(struct explainer *explainer, struct explanation *explanation)
{
	const struct tree *tree = &explainer->tracker.tree;
	bool joined = false;

	gather_facts(explainer, explanation);
	for (size_t i = 1; i < tree->count; i++) {
		if (tree->nodes[i].kind == NODE_CALL && node_is_unusual(explainer, i) &&
		    !node_is_unusual(explainer, tree->nodes[i].parent) &&
		    explainer->facts[i].slow.ns > span_length(explainer->time) / RARE)
			joined |= join_copied_call(explainer, i);
	}
	if (!joined)
		return;
	tracker_settle(&explainer->tracker);
	gather_facts(explainer, explanation);
}

bool node_is_unusual(const struct explainer *explainer, uint32_t node)
{
	return node != ROOT &&
	       (size_t)explainer->facts[node].visits * RARE < explainer->nr_compared;
}
