// SPDX-License-Identifier: MIT
#include "symbols/lines.h"

#include "util/limits.h"
#include "symbols/dwarf/index.h"
#include "symbols/internal.h"

void line_index_free(struct line_index *index)
{
	if (!index)
		return;
	index_free_units(index);
	index_free_names(index);
	index_close(index);
	for (size_t i = 0; i < index->nr_owned; i++)
		free(index->owned[i]);
	free(index->owned);
	pthread_mutex_destroy(&index->lock);
	free(index);
}

static void make_index(struct image *image)
{
	image->lines = xcalloc(1, sizeof(*image->lines));
	image->lines->image = image;
	pthread_mutex_init(&image->lines->lock, NULL);
}

/* Locks it.  It is read under its own lock, so that no decoding thread waits for the image's. */
static struct line_index *lock_index(struct image *image)
{
	struct line_index *index;

	image_once(image, &image->has_lines, make_index);
	index = image->lines;
	pthread_mutex_lock(&index->lock);
	if (!index->opened) {
		index->opened = true;
		image_link_base(image); /* loads the segments */
		index_open(index);
		if (index->own.dwarf)
			index_load_units(index);
	}
	return index;
}

static void unlock_index(struct line_index *index)
{
	pthread_mutex_unlock(&index->lock);
}
DEFINE_CLEANUP(struct line_index *, unlock_index)

/* Link addresses for which one answer holds. */
struct query {
	uint64_t address, until;
};

static struct unit *find_unit(struct line_index *index, uint64_t offset, struct query *query)
{
	const struct image *image = index->image;

	*query = (struct query){ offset, MAX(offset + 1, image->size) };
	for (size_t i = 0; index->nr_units && i < image->nr_segments; i++) {
		const struct segment *s = &image->segments[i];

		if (offset - s->offset < s->size) {
			*query = (struct query){ offset - s->offset + s->address,
						 s->address + s->size };
			return span_map_find(&index->unit_map, query->address, &query->until);
		}
		if (s->offset > offset)
			query->until = MIN(query->until, s->offset);
	}
	return NULL;
}

static void end_query(const struct query *query, uint64_t offset, uint64_t *until)
{
	if (until)
		*until = offset + MIN(MAX(query->until - query->address, 1), LIMIT_IMAGE_SIZE);
}

struct source_line image_line_at(struct image *image, uint64_t offset, uint64_t *until)
{
	CLEANUP(unlock_index) struct line_index *index = lock_index(image);
	struct source_line line = { 0 };
	struct query query;
	struct unit *unit = find_unit(index, offset, &query);

	if (unit)
		line = unit_line_at(index, unit, query.address, &query.until);
	end_query(&query, offset, until);
	return line;
}

static struct body *find_body(struct line_index *index, uint64_t offset, struct query *query)
{
	struct unit *unit = find_unit(index, offset, query);

	return unit ? unit_body_at(index, unit, query->address, &query->until) : NULL;
}

const struct inlined *image_inlined_at(struct image *image, uint64_t offset, uint64_t *until)
{
	CLEANUP(unlock_index) struct line_index *index = lock_index(image);
	const struct inlined *inlined = NULL;
	struct query query;
	struct body *body = find_body(index, offset, &query);

	if (body)
		inlined = body_inlined_at(index, body, query.address, &query.until);
	end_query(&query, offset, until);
	return inlined;
}

void image_each_inlined(struct image *image,
			void (*visit)(void *context, const struct inlined *inlined,
				      uint64_t offset),
			void *context)
{
	for (uint64_t offset = 0, until; offset < image_size(image); offset = until) {
		const struct inlined *inlined = image_inlined_at(image, offset, &until);

		if (inlined)
			visit(context, inlined, offset);
	}
}

const struct source_function *image_source_function(struct image *image, uint64_t offset)
{
	CLEANUP(unlock_index) struct line_index *index = lock_index(image);
	struct query query;
	struct body *body = find_body(index, offset, &query);

	return body ? index_function(index, &body->die) : NULL;
}

size_t image_source_frames(struct image *image, uint64_t offset, struct source_frame *frames,
			   size_t max)
{
	struct source_line at = image_line_at(image, offset, NULL);
	struct symbol *symbol = symbol_function(image_symbol_at(image, offset));
	size_t count = 0;

	if (!max)
		return 0;
	for (const struct inlined *in = image_inlined_at(image, offset, NULL); in;
	     in = in->caller) {
		if (count + 1 < max)
			frames[count++] = (struct source_frame){ in->function->name,
								 in->function->short_name, at,
								 true };
		at = in->call;
	}
	frames[count] = (struct source_frame){ symbol_name(image, symbol),
					       symbol_short_name(image, symbol), at };
	return count + 1;
}

bool image_has_lines(struct image *image)
{
	CLEANUP(unlock_index) struct line_index *index = lock_index(image);

	return index->unit_map.count;
}

const char *image_lines_problem(struct image *image)
{
	CLEANUP(unlock_index) struct line_index *index = lock_index(image);

	return index->problem;
}
