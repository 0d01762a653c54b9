// SPDX-License-Identifier: MIT
/* Writes the manifest's "images", and as much of each as the snapshot can afford. */
#include "storage/snapshot/internal.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "storage/private.h"
#include "symbols/debug.h"
#include "symbols/excerpt/excerpt.h"
#include "symbols/symbols.h"
#include "symbols/trim.h"

/* A file that is no larger, with its debug files, may be kept whole. */
#define MAX_WHOLE (4 * MIB)
/* How much a snapshot spends on files of which it keeps more than what ran. */
#define ALLOWANCE_AUTOMATIC (6 * MIB)
#define ALLOWANCE_USER (16 * MIB)
#define ALLOWANCE_RECORD (128 * MIB)
/* Fewer parts make a shorter Arm view. */
#define PART_ALIGNMENT 512
#define PART_GAP (2 * KIB)

static struct stored_image *find_or_add(struct snapshot_writer *writer, struct image *image,
					struct stored_image *original)
{
	struct stored_image *stored;

	HASH_FIND_PTR(writer->images, &image, stored);
	if (!stored) {
		stored = xcalloc(1, sizeof(*stored));
		stored->image = image_get(image);
		stored->original = original;
		stored->number = HASH_COUNT(writer->images);
		HASH_ADD_PTR(writer->images, image, stored);
	}
	return stored;
}

struct stored_image *stored_image(struct snapshot_writer *writer, struct image *image)
{
	struct stored_image *original = find_or_add(writer, image_original(image), NULL);

	return original->image == image ? original : find_or_add(writer, image, original);
}

void images_free(struct snapshot_writer *writer)
{
	struct stored_image *stored = writer->images;

	HASH_CLEAR(hh, writer->images);
	for (struct stored_image *next; stored; stored = next) {
		next = stored->hh.next;
		image_put(stored->image);
		ranges_clear(&stored->ran);
		free(stored->layout.parts);
		free(stored->file);
		free(stored);
	}
}

/* Its owner may have taken rights away since it was opened. */
static struct readers present_readers(struct image *image)
{
	const char *path = image_name(image);
	CLEANUP(close) int fd = *path == '/' ? open(path, O_PATH | O_CLOEXEC) : -1;
	struct stat st;

	if (fd < 0 || fstat(fd, &st) || (uint64_t)st.st_size != image_size(image))
		return image_readers(image);
	return readers_common(image_readers(image), readers_of(fd));
}

/* The state while one image is written. */
struct job {
	struct dir_writer *out;
	struct stored_image *stored;
	json_t *entry;
	struct stored_file file;
	int err;
};

/* False if the file is not to be written.  The traced program chose the name, so it is only a hint. */
static bool begin_file(struct job *job, const char *key, const char *suffix, struct readers readers)
{
	CLEANUP(free)
	char *name = xasprintf("image-%u-%.48s", job->stored->number,
			       basename(image_name(job->stored->image)));

	if (job->err)
		return false;
	if (readers.restricted && !(job->out->admits && job->out->admits(job->out, readers))) {
		json_object_set_new(job->entry, key, json_pack("{sb}", "withheld", true));
		return false;
	}
	for (char *c = name; *c; c++) {
		if (!isascii(*c) || (!isalnum((unsigned char)*c) && !strchr(".-+", *c)))
			*c = '_';
	}
	job->file = (struct stored_file){ job->out, private_name(name, suffix, readers) };
	return true;
}

static void end_file(struct job *job, const char *key)
{
	json_t *described = stored_file_finish(&job->file);
	bool is_code = !strcmp(key, "file");

	job->err = job->file.err;
	if (described)
		json_object_set_new(job->entry, key, described);
	else if (is_code)
		json_set_text(job->entry, "absent", "its file was overwritten after it ran");
	else
		json_set_text(job->entry, "lines_missing", "its debug file was overwritten");
	if (described && is_code && job->stored->layout.count)
		job->stored->file = TAKE(job->file.name);
	free(job->file.name);
}

/* With an image's debug files, only the lines and names in them matter. */
static uint64_t needed_ranges(struct image *file, bool is_code, struct ranges *ranges)
{
	image_needed_ranges(file, is_code ? NEED_ALL : NEED_NAMES | NEED_LINES, ranges);
	return ranges_size(ranges);
}

static void write_link(struct job *job, struct image *image, const char *key, const char *suffix)
{
	CLEANUP(ranges_clear) struct ranges ranges = { 0 };
	bool is_code = image == job->stored->image;
	/* A whole file opens faster, and other tools can read it. */
	bool whole = job->stored->extent == EXTENT_WHOLE ||
		     needed_ranges(image, is_code, &ranges) >= image_size(image) / 8 * 7;
	CLEANUP(free) char *ending = xasprintf("%s%s", suffix, whole ? "" : ".parts");
	struct layout other = { 0 }, *layout = is_code ? &job->stored->layout : &other;

	if (!begin_file(job, key, ending, present_readers(image)))
		return;
	if (whole)
		stored_file_add_whole(&job->file, image, layout);
	else
		stored_file_add_parts(&job->file, image, &ranges, NEED_ALL, layout);
	end_file(job, key);
	free(other.parts);
}

static void write_chain(struct job *job)
{
	struct image *image = job->stored->image, *debug = image_own_debug(image);
	struct image *shared = image_shared_debug(debug ?: image);

	write_link(job, image, "file", "");
	if (debug && job->stored->file)
		write_link(job, debug, "debug", ".debug");
	if (shared && job->stored->file)
		write_link(job, shared, "dwz", ".dwz");
}

static void write_bytes(struct job *job, const char *key, const char *suffix,
			struct readers readers, const struct buffer *bytes)
{
	if (!bytes->len || !begin_file(job, key, suffix, readers))
		return;
	stored_file_add(&job->file, bytes->bytes, bytes->len);
	end_file(job, key);
}

static void write_code(struct job *job, const struct ranges *code, struct readers readers)
{
	struct image *image = job->stored->image;
	CLEANUP(ranges_clear) struct ranges parts = { 0 };

	if (!begin_file(job, "file", ".parts", readers))
		return;
	ranges_for_each(range, code)
		ranges_add(&parts, range->start / PART_ALIGNMENT * PART_ALIGNMENT,
			   MIN(roundup(range->end, PART_ALIGNMENT), image_size(image)));
	ranges_merge(&parts, PART_GAP);
	image_needed_ranges(image, 0, &parts);
	stored_file_add_parts(&job->file, image, &parts, 0, &job->stored->layout);
	end_file(job, "file");
}

static void write_excerpt(struct job *job)
{
	struct image *image = job->stored->image, *debug = image_own_debug(image);
	struct image *shared = image_shared_debug(debug ?: image);
	CLEANUP(ranges_clear) struct ranges code = { 0 };
	CLEANUP(buffer_clear) struct buffer bytes = { 0 };
	struct readers readers = present_readers(image);
	const char *problem;

	json_object_set_new(job->entry, "partial", json_true());
	excerpt_functions(image, &job->stored->ran, &code, &bytes);
	write_code(job, &code, readers);
	if (!job->stored->file)
		return;
	readers = debug ? readers_common(readers, present_readers(debug)) : readers;
	write_bytes(job, "names", ".names", readers, &bytes);
	buffer_clear(&bytes);

	readers = shared ? readers_common(readers, present_readers(shared)) : readers;
	problem = excerpt_dwarf(image, &code, &bytes);
	if (problem)
		json_set_text(job->entry, "lines_missing", problem);
	write_bytes(job, "debug", ".debug", readers, &bytes);
}

/* One page more than ran: a decoder reads on to the next branch past a block that was cut short. */
static bool pages_needed(const struct stored_image *stored, uint64_t start, uint64_t end)
{
	start -= start % IMAGE_PAGE;
	return !stored->in_kernel || ranges_overlap(&stored->ran, start - MIN(start, IMAGE_PAGE),
						    roundup(end, IMAGE_PAGE));
}

static json_t *symbols_json(const struct stored_image *stored)
{
	json_t *list = json_array();
	size_t count;
	struct symbol *symbols = image_symbols(stored->image, &count);

	for (struct symbol *s = symbols; s < symbols + count; s++) {
		CLEANUP(free) char *name = NULL;

		if (s->start >= image_size(stored->image) ||
		    !pages_needed(stored, s->start, MIN(s->end, image_size(stored->image))))
			continue;
		name = text_printable(s->linkage_name ?: symbol_name(stored->image, s));
		json_array_append_new(
			list, json_pack("[I I s]", (json_int_t)s->start, (json_int_t)s->end, name));
	}
	return list;
}

static void write_pages(struct job *job)
{
	struct image *image = job->stored->image;
	json_t *offsets;

	if (!begin_file(job, "file", ".pages", image_readers(image)))
		return;
	offsets = json_array();
	for (uint64_t at = 0; !job->file.err && at < image_size(image); at += IMAGE_PAGE) {
		uint8_t page[IMAGE_PAGE];

		if (!pages_needed(job->stored, at, at + 1))
			continue;
		memset(page, 0, sizeof(page));
		if (!image_read(image, at, page, IMAGE_PAGE))
			continue;
		stored_file_add(&job->file, page, IMAGE_PAGE);
		json_array_append_new(offsets, json_integer((json_int_t)at));
	}
	end_file(job, "file");
	json_set_count(job->entry, "size", image_size(image));
	json_object_set_new(job->entry, "pages", offsets);
	json_object_set_new(job->entry, "symbols", symbols_json(job->stored));
}

static void write_patch(struct job *job)
{
	struct image *image = job->stored->image;
	uint64_t start = image_patch_start(image), len = image_size(image) - start;
	CLEANUP(buffer_clear) struct buffer bytes = { 0 };

	json_set_count(job->entry, "patches", job->stored->original->number);
	json_set_count(job->entry, "offset", start);
	image_read(image, start, buffer_extend(&bytes, len), len);
	write_bytes(job, "file", ".patch",
		    readers_common(image_readers(image), present_readers(image_original(image))),
		    &bytes);
}

static bool is_written_from_file(const struct stored_image *stored)
{
	return stored->needed && !stored->in_kernel && image_is_file(stored->image);
}

static uint64_t whole_size(struct image *image)
{
	uint64_t size = 0;

	for (; image; image = image_debug(image))
		size += image_size(image);
	return size;
}

static uint64_t needed_size(struct image *image)
{
	uint64_t size = 0;

	for (struct image *file = image; file; file = image_debug(file)) {
		CLEANUP(ranges_clear) struct ranges ranges = { 0 };

		size += needed_ranges(file, file == image, &ranges);
	}
	return size;
}

static uint64_t allowance(const struct trigger *trigger)
{
	if (!trigger->kind || !strcmp(trigger->kind, "user"))
		return ALLOWANCE_USER;
	return !strcmp(trigger->kind, "record") ? ALLOWANCE_RECORD : ALLOWANCE_AUTOMATIC;
}

struct candidate {
	struct stored_image *stored;
	uint64_t cost;
	enum extent extent;
};

static int by_cost(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	return COMPARE(a->cost, b->cost) ?: COMPARE(a->stored->number, b->stored->number);
}

/* With no scan, any function of a file that is already an excerpt may have run. */
static void assume_all_ran(struct stored_image *stored)
{
	size_t count;
	const struct symbol *symbols = image_symbols(stored->image, &count);

	for (size_t i = 0; i < count; i++)
		ranges_add(&stored->ran, symbols[i].start, symbols[i].end);
}

/* The allowance goes to the cheapest first. */
static void choose_extents(struct snapshot_writer *writer, uint64_t left)
{
	CLEANUP(free) struct candidate *all = NULL;
	size_t count = 0;

	for (struct stored_image *s = writer->images; s; s = s->hh.next) {
		uint64_t whole = whole_size(s->image);

		s->extent = EXTENT_EXCERPT;
		if (image_is_partial(s->image) && !writer->reference_scan)
			assume_all_ran(s);
		ranges_merge(&s->ran, 0);
		if (!is_written_from_file(s) || image_is_partial(s->image))
			continue;
		*APPEND(all, count) = whole <= MAX_WHOLE ?
					      (struct candidate){ s, whole, EXTENT_WHOLE } :
					      (struct candidate){ s, needed_size(s->image),
								  EXTENT_NEEDED };
	}
	if (count)
		qsort(all, count, sizeof(*all), by_cost);
	for (size_t i = 0; i < count && (all[i].cost <= left || !writer->reference_scan); i++) {
		all[i].stored->extent = all[i].extent;
		left -= MIN(left, all[i].cost);
	}
}

bool images_need_scan(struct snapshot_writer *writer, const struct trigger *trigger)
{
	uint64_t size = 0;

	for (struct stored_image *s = writer->images; s; s = s->hh.next)
		size += is_written_from_file(s) ? needed_size(s->image) : 0;
	return size > allowance(trigger);
}

int images_write(struct snapshot_writer *writer, const struct trigger *trigger, json_t *manifest)
{
	json_t *list = json_array();
	int err = 0;

	json_object_set_new(manifest, "images", list);
	choose_extents(writer, allowance(trigger));
	for (struct stored_image *s = writer->images; s && !err; s = s->hh.next) {
		struct job job = { writer->out, s,
				   json_pack("{ss ss}", "name", image_name(s->image), "build_id",
					     image_build_id(s->image)) };

		json_array_append_new(list, job.entry);
		if (image_why_absent(s->image) || !s->needed)
			json_set_text(job.entry, "absent",
				      image_why_absent(s->image) ?:
					      "the snapshot left it out as unused");
		else if (s->original)
			write_patch(&job);
		else if (!is_written_from_file(s))
			write_pages(&job);
		else if (s->extent == EXTENT_EXCERPT)
			write_excerpt(&job);
		else
			write_chain(&job);
		err = job.err;
	}
	return err;
}
