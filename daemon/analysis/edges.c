// SPDX-License-Identifier: MIT
#include "analysis/edges.h"

#include <string.h>
#include <uthash.h>

#include "util/log.h"
#include "util/text.h"
#include "analysis/objects.h"

#define SMALL_BUCKET 64

/* One file of code, which several images may show. */
struct object {
	struct image *image;
	uint64_t instructions;
	struct edge *slots; /* a hash table; a free slot has no count */
	size_t nr_slots, count;
};

struct alias {
	uint64_t image_id;
	struct object *object;
	UT_hash_handle hh;
};

/* The run that a CPU is in. */
struct open_run {
	struct object *object; /* NULL if there is none */
	struct edge edge; /* its count is 0 until it holds an instruction that is not yet counted */
};

static inline struct edge *find_slot(const struct object *object, const struct edge *edge)
{
	size_t at = ((edge->from * 0x9e3779b97f4a7c15 + edge->to) * 0x9e3779b97f4a7c15) >> 36;

	for (;; at++) {
		struct edge *slot = &object->slots[at & (object->nr_slots - 1)];

		if (!slot->count ||
		    (slot->from == edge->from && slot->to == edge->to && slot->kind == edge->kind))
			return slot;
	}
}

static void grow_slots(struct object *object)
{
	CLEANUP(free) struct edge *old = object->slots;
	size_t nr_old = object->nr_slots;

	object->nr_slots = MAX(2 * nr_old, 256);
	object->slots = xcalloc(object->nr_slots, sizeof(*old));
	for (size_t i = 0; i < nr_old; i++) {
		if (old[i].count)
			*find_slot(object, &old[i]) = old[i];
	}
}

static __attribute__((noinline)) void add_edge(struct object *object, struct edge edge)
{
	if (2 * ++object->count >= object->nr_slots)
		grow_slots(object);
	*find_slot(object, &edge) = edge;
}

static inline void count_edge(struct object *object, struct edge edge)
{
	struct edge *slot = find_slot(object, &edge);

	if (likely(slot->count))
		slot->count += edge.count;
	else
		add_edge(object, edge);
}

static struct object *add_object(struct edge_counter *counter, struct image *image)
{
	const char *build_id = image_build_id(image);
	struct object *object;

	for (size_t i = 0; *build_id && i < counter->nr_objects; i++) {
		if (!strcmp(image_build_id(counter->objects[i]->image), build_id))
			return counter->objects[i];
	}
	object = xcalloc(1, sizeof(*object));
	object->image = image_get(image);
	grow_slots(object);
	return *APPEND(counter->objects, counter->nr_objects) = object;
}

static struct object *object_of(struct edge_counter *counter, struct image *image)
{
	struct alias *alias = counter->latest;
	uint64_t id = image_id(image);

	if (!alias || alias->image_id != id)
		HASH_FIND(hh, counter->aliases, &id, sizeof(id), alias);
	if (!alias) {
		alias = xcalloc(1, sizeof(*alias));
		*alias = (struct alias){ id, add_object(counter, image) };
		HASH_ADD(hh, counter->aliases, image_id, sizeof(id), alias);
	}
	counter->latest = alias;
	return alias->object;
}

static inline void end_run(struct open_run *run)
{
	if (run->object && run->edge.count)
		count_edge(run->object, run->edge);
	run->edge.count = 0;
	run->object = NULL;
}

static struct edge_counter *counter_of(struct analysis *analysis)
{
	return container_of(analysis, struct edge_counter, analysis);
}

static void add_counted_edge(struct analysis *analysis, struct image *image,
			     const struct edge *edge)
{
	count_edge(object_of(counter_of(analysis), image), *edge);
}

static void count_block(struct analysis *analysis, const struct block_count *block)
{
	object_of(counter_of(analysis), block->image)->instructions += block->count *
								       block->instructions;
}

/* Takes over the run that the decoder has left open. */
static void rejoin(struct edge_counter *counter, struct open_run *run, const struct event *range)
{
	run->object = object_of(counter, range->image);
	run->edge = (struct edge){
		.from = range->offset,
		.to = range->offset + range->size - range->last_size,
		.count = range->size && range->branch == BRANCH_NONE,
		.kind = range->after_return ? EDGE_RESUMED_RUN : EDGE_RUN,
	};
}

/* An exception that returns to where it was taken does not affect the profile. */
static void count_flow(struct analysis *analysis, const struct flow *flow)
{
	struct edge_counter *counter = counter_of(analysis);
	struct open_run *run = &counter->runs[flow->stream];
	bool branched = flow->follows && flow->branch != BRANCH_NONE;
	bool returned = flow->follows && flow->branch == BRANCH_RETURN;
	struct object *object;

	if (flow->kind == FLOW_EDGES_END)
		rejoin(counter, run, flow->event);
	if (flow->kind != FLOW_CODE && flow->kind != FLOW_EDGES_BEGIN)
		return;
	object = flow->to.image == flow->from.image ? run->object :
						      object_of(counter, flow->to.image);
	if (branched && run->object == object)
		count_edge(object,
			   (struct edge){ flow->from.offset, flow->to.offset, 1, EDGE_BRANCH });
	else if (branched && !returned)
		count_edge(object, (struct edge){ 0, flow->to.offset, 1, EDGE_ENTRY });

	if (!flow->follows || branched || run->object != object) {
		end_run(run);
		run->object = object;
		run->edge.from = flow->to.offset;
		run->edge.kind = returned ? EDGE_RESUMED_RUN : EDGE_RUN;
	}
	run->edge.count = flow->kind == FLOW_CODE;
	run->edge.to = flow->to.offset + flow->event->size - flow->event->last_size;
}

static void start(struct analysis *analysis)
{
	counter_of(analysis)->runs = xcalloc(analysis->config->nr_streams, sizeof(struct open_run));
}

static void finish(struct analysis *analysis)
{
	struct edge_counter *counter = counter_of(analysis);

	for (size_t i = 0; i < analysis->config->nr_streams; i++)
		end_run(&counter->runs[i]);
	free(TAKE(counter->runs));
}

void edge_counter_init(struct edge_counter *counter)
{
	static const struct analysis_ops ops = { .start = start,
						 .block = count_block,
						 .flow = count_flow,
						 .edge = add_counted_edge,
						 .finish = finish };

	*counter = (struct edge_counter){ .analysis.ops = &ops };
}

static int compare_objects(const void *left, const void *right)
{
	const struct object *const *a = left, *const *b = right;

	return COMPARE((*b)->instructions, (*a)->instructions);
}

static inline bool is_before(const struct edge *a, const struct edge *b)
{
	if (a->from != b->from)
		return a->from < b->from;
	return a->to != b->to ? a->to < b->to : a->kind < b->kind;
}

static int compare_edges(const void *left, const void *right)
{
	return is_before(right, left) - is_before(left, right);
}

static void sort_bucket(struct edge *edges, size_t count)
{
	if (count > SMALL_BUCKET) {
		qsort(edges, count, sizeof(*edges), compare_edges);
		return;
	}
	for (size_t i = 1; i < count; i++) {
		const struct edge edge = edges[i];
		size_t at = i;

		for (; at && is_before(&edge, &edges[at - 1]); at--)
			edges[at] = edges[at - 1];
		edges[at] = edge;
	}
}

/* By buckets of addresses first: for a large program, qsort() alone takes a tenth of the export. */
static struct edge *sorted_edges(const struct object *object)
{
	const struct edge *end = object->slots + object->nr_slots;
	struct edge *sorted = xrealloc(NULL, object->count, sizeof(*sorted));
	CLEANUP(free) size_t *places = xcalloc(object->count + 2, sizeof(*places));
	unsigned int shift = 0;

	for (const struct edge *edge = object->slots; edge < end; edge++) {
		while (edge->from >> shift > object->count)
			shift++;
	}
	for (const struct edge *edge = object->slots; edge < end; edge++)
		places[(edge->from >> shift) + 1] += !!edge->count;
	for (size_t i = 1; i <= object->count; i++)
		places[i] += places[i - 1];
	for (const struct edge *edge = object->slots; edge < end; edge++) {
		if (edge->count)
			sorted[places[edge->from >> shift]++] = *edge;
	}
	for (size_t i = 0, start = 0; i <= object->count; start = places[i++])
		sort_bucket(sorted + start, places[i] - start);
	return sorted;
}

static struct object *named_object(const struct edge_counter *counter, const char *name)
{
	CLEANUP(free) struct image **images = xcalloc(counter->nr_objects, sizeof(*images));
	int chosen;

	for (size_t i = 0; i < counter->nr_objects; i++)
		images[i] = counter->objects[i]->image;
	chosen = find_object(images, counter->nr_objects, name);
	return chosen < 0 ? NULL : counter->objects[chosen];
}

/* The objects are in order of instructions. */
static struct object *hottest_program(const struct edge_counter *counter)
{
	struct object *chosen = counter->objects[0];
	uint64_t total = 0;

	for (size_t i = 0; i < counter->nr_objects; i++) {
		total += counter->objects[i]->instructions;
		if (!image_is_program(chosen->image) &&
		    image_is_program(counter->objects[i]->image))
			chosen = counter->objects[i];
	}
	log_info("the profile is for %s, with %s of the instructions; --object chooses another",
		 image_name(chosen->image), text_percent(chosen->instructions, total).s);
	return chosen;
}

void cleanup_edge_counter_clear(struct edge_counter *counter)
{
	struct alias *alias = counter->aliases, *next;

	HASH_CLEAR(hh, counter->aliases);
	for (; alias; alias = next) {
		next = alias->hh.next;
		free(alias);
	}
	for (size_t i = 0; i < counter->nr_objects; i++) {
		image_put(counter->objects[i]->image);
		free(counter->objects[i]->slots);
		free(counter->objects[i]);
	}
	free(counter->objects);
	free(counter->runs);
}

int edge_counter_take(struct edge_counter *counter, const char *object, const char *input_name,
		      struct edges *edges)
{
	struct object *chosen;

	if (!counter->nr_objects)
		return fail(ENODATA, "%s holds no code of any file", input_name);
	qsort(counter->objects, counter->nr_objects, sizeof(*counter->objects), compare_objects);
	chosen = object ? named_object(counter, object) : hottest_program(counter);
	if (!chosen)
		return -ENOENT;
	*edges = (struct edges){ image_get(chosen->image), sorted_edges(chosen), chosen->count };
	return 0;
}

void cleanup_edges_clear(struct edges *edges)
{
	if (edges->image)
		image_put(edges->image);
	free(edges->edges);
}
