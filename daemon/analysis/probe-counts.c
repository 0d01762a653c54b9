// SPDX-License-Identifier: MIT
#include "analysis/probe-counts.h"

#include <string.h>
#include <uthash.h>

/* Most blocks are passed over by one look at a filter, which has an entry for each span of code. */
#define FILTER_SPAN 256
#define FILTER_SIZE 4096

struct probed_image {
	struct image *image;
	const struct probe_table *table;
	UT_hash_handle hh;
	bool near_site[FILTER_SIZE]; /* one may lie in this span or the next */
	struct site_count {
		uint64_t hits;
		double unseen;
	} sites[];
};

static inline size_t filter_index(uint64_t offset)
{
	return offset / FILTER_SPAN % FILTER_SIZE;
}

/* NULL if it has no probes. */
static struct probed_image *find_image(struct probe_counts *counts, struct image *image)
{
	const struct probe_table *table = image_probes(image);
	struct probed_image *probed;

	if (!table->count && !table->problem)
		return NULL;
	HASH_FIND_PTR(counts->images, &image, probed);
	if (!probed) {
		probed = xcalloc(1, sizeof(*probed) + table->count * sizeof(*probed->sites));
		probed->image = image_get(image);
		probed->table = table;
		for (size_t i = 0; i < table->count; i++) {
			probed->near_site[filter_index(table->sites[i].offset)] = true;
			probed->near_site[filter_index(table->sites[i].offset - FILTER_SPAN)] =
				true;
		}
		HASH_ADD_PTR(counts->images, image, probed);
	}
	return probed;
}

static NOINLINE void count_sites(struct probe_counts *counts, const struct block_count *block)
{
	const struct probe_table *table;
	struct probed_image *probed;

	if (counts->latest_image != block->image)
		counts->latest = find_image(counts, block->image);
	counts->latest_image = block->image;
	probed = counts->latest;
	if (!probed || !block->instructions)
		return;
	table = probed->table;
	for (size_t i = probe_table_find(table, block->offset);
	     i < table->count && table->sites[i].offset - block->offset < block->size; i++) {
		probed->sites[i].hits += block->count;
		probed->sites[i].unseen += block->unseen;
	}
}

static void count_block(struct analysis *analysis, const struct block_count *block)
{
	struct probe_counts *counts = container_of(analysis, struct probe_counts, analysis);
	const struct probed_image *probed = counts->latest;

	if (counts->latest_image != block->image ||
	    (probed &&
	     (probed->near_site[filter_index(block->offset)] || block->size > FILTER_SPAN)))
		count_sites(counts, block);
}

/* Its image may be freed before the next batch. */
static void end_batch(struct analysis *analysis, const struct totals *totals,
		      const struct stream_counts *streams)
{
	container_of(analysis, struct probe_counts, analysis)->latest_image = NULL;
}

void probe_counts_init(struct probe_counts *counts)
{
	static const struct analysis_ops ops = { .block = count_block, .collected = end_batch };

	*counts = (struct probe_counts){ .analysis.ops = &ops };
}

void probe_counts_clear(struct probe_counts *counts)
{
	struct probed_image *probed = counts->images;

	HASH_CLEAR(hh, counts->images);
	for (struct probed_image *next; probed; probed = next) {
		next = probed->hh.next;
		image_put(probed->image);
		free(probed);
	}
	counts->latest_image = NULL;
}

static int by_name(const void *left, const void *right)
{
	const struct probe_count *a = left, *b = right;

	return strcmp(a->name, b->name) ?: strcmp(a->object, b->object);
}

static int by_hits(const void *left, const void *right)
{
	const struct probe_count *a = left, *b = right;

	return COMPARE(b->hits, a->hits) ?: by_name(a, b);
}

/* Adds up the sites of each probe, and returns how many rows are left. */
static size_t merge_sites(struct probe_count *rows, size_t count)
{
	size_t kept = 1;

	qsort(rows, count, sizeof(*rows), by_name);
	for (size_t i = 1; i < count; i++) {
		struct probe_count *last = &rows[kept - 1];

		if (by_name(last, &rows[i])) {
			rows[kept++] = rows[i];
			continue;
		}
		last->hits += rows[i].hits;
		last->unseen += rows[i].unseen;
		last->sites++;
	}
	return kept;
}

struct probe_count *probe_counts_list(const struct probe_counts *counts, size_t *count)
{
	struct probe_count *rows = NULL;

	*count = 0;
	for (const struct probed_image *p = counts->images; p; p = p->hh.next) {
		for (size_t i = 0; i < p->table->count; i++) {
			if (p->sites[i].hits)
				*APPEND(rows, *count) = (struct probe_count){
					p->table->sites[i].name, image_name(p->image),
					p->sites[i].hits, p->sites[i].unseen, 1
				};
		}
	}
	if (!rows)
		return NULL;
	*count = merge_sites(rows, *count);
	qsort(rows, *count, sizeof(*rows), by_hits);
	return rows;
}

void probe_counts_warn(const struct probe_counts *counts, struct quality *quality)
{
	for (const struct probed_image *p = counts->images; p; p = p->hh.next) {
		if (p->table->problem)
			quality_warn(quality, "not every probe of %s is counted: %s",
				     image_name(p->image), p->table->problem);
	}
}
