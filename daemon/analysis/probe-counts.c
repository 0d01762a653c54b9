// SPDX-License-Identifier: MIT
#include "analysis/probe-counts.h"

#include <string.h>
#include <uthash.h>

struct probed_image {
	struct image *image;
	const struct probe_table *table;
	UT_hash_handle hh;
	struct site_count {
		uint64_t hits;
		double unseen;
	} sites[];
};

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
		HASH_ADD_PTR(counts->images, image, probed);
	}
	return counts->latest = probed;
}

static void count_block(struct analysis *analysis, const struct block_count *block)
{
	struct probe_counts *counts = container_of(analysis, struct probe_counts, analysis);
	struct probed_image *probed = counts->latest;
	const struct probe_table *table;

	if (!probed || probed->image != block->image)
		probed = find_image(counts, block->image);
	if (!probed || !block->instructions)
		return;
	table = probed->table;
	for (size_t i = probe_table_find(table, block->offset);
	     i < table->count && table->sites[i].offset - block->offset < block->size; i++) {
		probed->sites[i].hits += block->count;
		probed->sites[i].unseen += block->unseen;
	}
}

void probe_counts_init(struct probe_counts *counts)
{
	static const struct analysis_ops ops = { .block = count_block };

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
	counts->latest = NULL;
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
