// SPDX-License-Identifier: MIT
#include "capture/sideband/patched.h"

#include <string.h>

#include "util/checksum.h"
#include "util/limits.h"
#include "decode/etm4/a64.h"
#include "decode/etm4/packet.h"
#include "capture/sideband/regions.h"

#define WORD sizeof(uint32_t)
/* Each is an image of a snapshot. */
#define MAX_VERSIONS (LIMIT_IMAGES / 4)

/* Processes that have the same patch share its image, as all do that have a library's uprobe. */
struct patch_version {
	struct version_key {
		uint64_t file_id, offset;
		uint32_t len, crc;
	} key;
	struct image *image;
	UT_hash_handle hh;
};

static void drop_version(struct patched *patched, struct patch_version *version)
{
	HASH_DEL(patched->versions, version); /* NOLINT(clang-analyzer-*) */
	image_put(version->image);
	free(version);
}

void patched_clear(struct patched *patched)
{
	while (patched->versions)
		drop_version(patched, patched->versions); /* NOLINT(clang-analyzer-unix.Malloc) */
	while (patched->nr_originals)
		image_put(patched->originals[--patched->nr_originals]);
	free(TAKE(patched->originals));
}

void patched_prune(struct patched *patched)
{
	struct patch_version *version, *next;
	size_t kept = 0;

	HASH_ITER(hh, patched->versions, version, next) {
		if (image_retired(version->image))
			drop_version(patched, version);
	}
	for (size_t i = 0; i < patched->nr_originals; i++) {
		if (image_retired(image_stand_in(patched->originals[i], PATCH_WRITABLE)))
			image_put(patched->originals[i]);
		else
			patched->originals[kept++] = patched->originals[i];
	}
	patched->nr_originals = kept;
}

struct image *patched_file(const struct patched *patched, struct image *image)
{
	for (size_t i = 0; i < patched->nr_originals && image_why_absent(image); i++) {
		if (image_stand_in(patched->originals[i], PATCH_WRITABLE) == image)
			return patched->originals[i];
	}
	return image_original(image);
}

void patched_keep_original(struct patched *patched, struct image *image)
{
	if (patched_file(patched, image_stand_in(image, PATCH_WRITABLE)) != image)
		*APPEND(patched->originals, patched->nr_originals) = image_get(image);
}

/* Past the end of its file, a mapping reads as zeros. */
static void read_mapping(const struct mapping *mapping, uint8_t *to)
{
	size_t len = mapping->end - mapping->start;
	size_t got = image_read(mapping->image, mapping->offset, to, len);

	memset(to + got, 0, len - got);
}

static bool add_to_span(const struct patched *patched, struct code_span *span,
			const struct region *part)
{
	struct mapping file = part->mapping;

	file.image = patched_file(patched, file.image);
	if (!span->file.image) {
		span->file.image = file.image;
		span->file.offset = file.offset - (file.start - span->file.start);
	}
	span->first_ns = MIN(span->first_ns, part->life.from_ns);
	span->last_ns = MAX(span->last_ns, part->life.from_ns);
	span->unknown |= !region_has_code(part);
	return image_is_file(file.image) && same_code(&file, &span->file);
}

bool patched_span(const struct patched *patched, int32_t pid, uint64_t start, uint64_t end,
		  struct code_span *span)
{
	const struct part_query query = { start, end, TIME_NEVER };
	uint64_t covered = 0;
	size_t count;
	CLEANUP(free)
	struct region *parts = visible_parts(addr_spaces_process(patched->spaces, pid), &query,
					     &count);

	memset(span, 0, offsetof(struct code_span, bytes));
	span->pid = pid;
	span->file = (struct mapping){ start, end };
	span->first_ns = TIME_NEVER;
	for (size_t i = 0; i < count; i++) {
		if (!add_to_span(patched, span, &parts[i]))
			return false;
		covered += parts[i].mapping.end - parts[i].mapping.start;
	}
	if (!count || covered != end - start)
		return false;
	read_mapping(&span->file, span->file_bytes);
	memcpy(span->bytes, span->file_bytes, end - start);
	for (size_t i = 0; i < count && !span->unknown; i++) {
		if (parts[i].mapping.image != span->file.image)
			read_mapping(&parts[i].mapping,
				     span->bytes + (parts[i].mapping.start - start));
	}
	return true;
}

static size_t span_size(const struct code_span *span)
{
	return span->file.end - span->file.start;
}

/* The kernel emulates a branch that has a uprobe, and the trace does not say where it led. */
static bool is_usable_uprobe(uint32_t word, uint32_t file_word)
{
	struct waypoint waypoint;

	return word == A64_UPROBE && !a64_waypoint(file_word, true, &waypoint);
}

/* A uprobe that has gone may stay on record, because it matters only when it is hit. */
enum span_change span_compare(const struct code_span *span, const uint8_t *bytes)
{
	enum span_change change = SPAN_SAME;

	for (size_t at = 0; at < span_size(span); at += WORD) {
		uint32_t word = load_le32(bytes + at), old = load_le32(span->bytes + at);

		if (word == old || (old == A64_UPROBE && word == load_le32(span->file_bytes + at)))
			continue;
		if (word != A64_UPROBE)
			return SPAN_CHANGED;
		change = SPAN_NEW_UPROBES;
	}
	return change;
}

/* Lent; NULL past the limit. */
static struct image *find_version(struct patched *patched, const struct mapping *file,
				  const uint8_t *bytes)
{
	uint32_t len = file->end - file->start;
	const struct version_key key = { image_id(file->image), file->offset, len,
					 checksum(0, bytes, len) };
	struct patch_version *version;
	uint8_t known[IMAGE_PAGE];

	/* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): uthash reads bytes */
	HASH_FIND(hh, patched->versions, &key, sizeof(key), version);
	if (version) {
		image_read(version->image, file->offset, known, len);
		return memcmp(known, bytes, len) ? NULL : version->image;
	}
	if (HASH_COUNT(patched->versions) == MAX_VERSIONS)
		return NULL;
	version = xcalloc(1, sizeof(*version));
	version->key = key;
	version->image = image_patched(file->image, file->offset, bytes, len);
	HASH_ADD(hh, patched->versions, key, sizeof(key), version);
	return version->image;
}

/* Narrows *@from to *@to, to the first and the last word that differ. */
static void trim_same(const uint8_t *a, const uint8_t *b, size_t *from, size_t *to)
{
	while (*from < *to && !memcmp(a + *from, b + *from, WORD))
		*from += WORD;
	while (*from < *to && !memcmp(a + *to - WORD, b + *to - WORD, WORD))
		*to -= WORD;
}

static struct mapping span_part(const struct code_span *span, size_t from, size_t to)
{
	return mapping_part(&span->file, span->file.start + from, span->file.start + to);
}

int patched_map(struct patched *patched, int32_t pid, struct mapping mapping,
		struct code_change change, uint64_t floor_ns)
{
	mapping.tid = change.time_ns >= floor_ns ? change.tid : 0;
	return addr_spaces_map(patched->spaces, MAX(change.time_ns, floor_ns), pid, &mapping);
}

bool patched_set(struct patched *patched, const struct code_span *span, struct code_change change,
		 const uint8_t *bytes)
{
	size_t from = 0, to = span_size(span), first, last;
	struct mapping parts[3];
	uint8_t code[IMAGE_PAGE];

	for (size_t at = 0; at < to; at += WORD) {
		uint32_t word = load_le32(bytes + at), file_word = load_le32(span->file_bytes + at);
		bool left_out = a64_is_breakpoint(word) && word != file_word &&
				!is_usable_uprobe(word, file_word);

		memcpy(code + at, (left_out ? span->bytes : bytes) + at, WORD);
	}
	if (!span->unknown)
		trim_same(code, span->bytes, &from, &to);
	first = from;
	last = to;
	trim_same(code, span->file_bytes, &first, &last);
	parts[0] = span_part(span, first, last);
	parts[1] = span_part(span, from, first);
	parts[2] = span_part(span, last, to);
	if (first < last)
		parts[0].image = find_version(patched, &parts[0], code + first);
	if (!parts[0].image)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		if (patched_map(patched, span->pid, parts[i], change, span->last_ns))
			return false;
	}
	return true;
}
