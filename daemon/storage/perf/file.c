// SPDX-License-Identifier: MIT
#include "storage/perf/file.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <zstd.h>

#include "util/file.h"
#include "util/log.h"

#define PIPE_HEADER_SIZE offsetof(struct perf_file_header, attr_size)
#define WINDOW_SIZE (2 * (size_t)PERF_REC_MAX_SIZE)
#define MAX_ATTRS 4096
/* Real recordings shrink some tens of times. */
#define MAX_NAME_FEATURE 256
#define PERF_REC_FEATURE 80 /* in pipe mode: its number, and then its section */
#define MAX_COMPRESSION 500

struct event_id {
	uint64_t id, sample_type;
};

struct walker {
	struct perf_walk *walk;
	uint64_t file_size;
	uint64_t position; /* of the current record */

	uint8_t window[WINDOW_SIZE];
	struct perf_section in_window;

	size_t nr_attrs;
	uint64_t sample_type; /* of the first event */
	struct event_id *ids;
	size_t nr_ids, nr_sorted;

	ZSTD_DStream *zstd;
	uint8_t plain[WINDOW_SIZE];
	size_t nr_plain;
	uint64_t total_plain;
};

static int damaged(const struct walker *w, const char *what)
{
	return fail(EINVAL, "%s is damaged: %s at offset %#" PRIx64 "; copy or record it again",
		    w->walk->path, what, w->position);
}

static bool in_file(const struct walker *w, uint64_t offset, uint64_t size)
{
	return offset <= w->file_size && size <= w->file_size - offset;
}

/* Lends at most PERF_REC_MAX_SIZE bytes until the next call.  -ENODATA if the file ends first. */
static int peek(struct walker *w, uint64_t offset, size_t len, const uint8_t **bytes)
{
	struct perf_section *held = &w->in_window;

	if (!in_file(w, offset, len))
		return -ENODATA;
	if (offset < held->offset || offset + len > held->offset + held->size) {
		/* A little at a time: most of a file is trace, which is skipped. */
		ssize_t n = file_read_at(w->walk->fd, w->window, len + 16 * KIB, offset);

		if (n < 0)
			return fail(EIO, "cannot read %s: %m", w->walk->path);
		*held = (struct perf_section){ offset, n };
		if ((size_t)n < len)
			return -ENODATA;
	}
	*bytes = w->window + (offset - held->offset);
	return 0;
}

static int copy_out(struct walker *w, uint64_t offset, void *to, size_t len)
{
	const uint8_t *bytes;
	int err = peek(w, offset, len, &bytes);

	if (!err)
		memcpy(to, bytes, len);
	return err;
}

/* Returns the sample type of its records' trailers.  All versions begin with the same fields. */
static uint64_t add_attr(struct walker *w, const struct perf_event_attr *attr)
{
	uint64_t sample_type = attr->sample_id_all ? attr->sample_type : 0;

	if (!w->nr_attrs++) {
		w->sample_type = sample_type;
		w->walk->timed = true;
	}
	w->walk->timed &= !!(sample_type & PERF_SAMPLE_TIME);
	if (w->walk->visit_attr && w->nr_attrs <= MAX_ATTRS)
		w->walk->visit_attr(w->walk->context, attr);
	return sample_type;
}

static int add_id(struct walker *w, uint64_t id, uint64_t sample_type)
{
	if (w->nr_ids == LIMIT_PERF_EVENTS || w->nr_attrs > MAX_ATTRS)
		return fail(E2BIG, "%s has more than %d events, or %d kinds of them", w->walk->path,
			    LIMIT_PERF_EVENTS, MAX_ATTRS);
	*APPEND(w->ids, w->nr_ids) = (struct event_id){ id, sample_type };
	return 0;
}

static int read_attrs(struct walker *w, const struct perf_file_header *header)
{
	int err = 0;

	if (header->attr_size < PERF_ATTR_SIZE_VER0 + sizeof(struct perf_section) ||
	    header->attr_size > PERF_REC_MAX_SIZE)
		return damaged(w, "the header has a wrong attr size");
	for (uint64_t i = 0; !err && i < header->attrs.size / header->attr_size; i++) {
		uint64_t at = header->attrs.offset + i * header->attr_size, sample_type, id;
		struct perf_event_attr attr = { 0 };
		struct perf_section ids = { 0 };

		err = copy_out(w, at, &attr,
			       MIN(header->attr_size - sizeof(ids), PERF_ATTR_SIZE_VER1));
		err = err ?: copy_out(w, at + header->attr_size - sizeof(ids), &ids, sizeof(ids));
		sample_type = add_attr(w, &attr);
		for (uint64_t n = 0; !err && n < ids.size / sizeof(id); n++) {
			err = copy_out(w, ids.offset + n * sizeof(id), &id, sizeof(id));
			err = err ?: add_id(w, id, sample_type);
		}
	}
	return err;
}

static int take_attr(struct walker *w, struct fields *body)
{
	struct perf_event_attr attr = { 0 };
	uint64_t sample_type;
	int err = 0;

	fields_copy(body, &attr, PERF_ATTR_SIZE_VER0);
	if (attr.size >= PERF_ATTR_SIZE_VER1) {
		attr.config2 = fields_u64(body);
		fields_skip(body, attr.size - PERF_ATTR_SIZE_VER1);
	}
	sample_type = add_attr(w, &attr);
	while (!err && body->left >= sizeof(uint64_t))
		err = add_id(w, fields_u64(body), sample_type);
	return err;
}

static int by_id(const void *a, const void *b)
{
	return COMPARE(((const struct event_id *)a)->id, ((const struct event_id *)b)->id);
}

/* Where events differ in how their records end, perf has each end with its event's ID. */
static uint64_t sample_type_of(struct walker *w, const struct perf_record *record)
{
	struct fields tail = record->body;
	struct event_id key, *found;

	if (!(w->sample_type & PERF_SAMPLE_IDENTIFIER) || !w->nr_ids || tail.left < sizeof(key.id))
		return w->sample_type;
	/* All events come before the first record of any. */
	if (!w->nr_sorted) {
		qsort(w->ids, w->nr_ids, sizeof(*w->ids), by_id);
		w->nr_sorted = w->nr_ids;
	}
	fields_skip(&tail, tail.left - sizeof(key.id));
	key.id = fields_u64(&tail);
	found = bsearch(&key, w->ids, w->nr_sorted, sizeof(key), by_id);
	return found ? found->sample_type : w->sample_type;
}

/* These features are a length and a string. */
static void take_feature(struct perf_walk *walk, uint64_t feature, struct fields body)
{
	char *to = feature == FEATURE_HOSTNAME ? walk->hostname : walk->release;

	fields_u32(&body);
	if (feature == FEATURE_HOSTNAME || feature == FEATURE_OSRELEASE)
		snprintf(to, sizeof(walk->release), "%s", fields_text(&body));
}

static int visit(struct walker *w, struct perf_record *record, const struct perf_section *payload)
{
	int err;

	if (record->type == PERF_RECORD_SAMPLE)
		return 0;
	if (record->type < PERF_REC_ATTR) {
		struct perf_record probe = *record;

		/* Records that perf synthesises may lack some of the trailing fields. */
		perf_record_identify(&probe, sample_type_of(w, record));
		if (!probe.body.overrun)
			*record = probe;
	}
	if (record->type == PERF_REC_FEATURE) {
		struct fields body = record->body;
		uint64_t feature = fields_u64(&body);

		take_feature(w->walk, feature, body);
	}
	if (record->type == PERF_REC_ATTR)
		err = take_attr(w, &record->body);
	else
		err = w->walk->visit(w->walk->context, record, payload);
	return record->body.overrun ? damaged(w, "a record is too short for its fields") : err;
}

/* Visits the whole records in ->plain, and keeps the rest for the next compressed record. */
static int visit_plain(struct walker *w)
{
	struct perf_event_header header;
	size_t at = 0;
	int err = 0;

	for (; !err && w->nr_plain - at >= sizeof(header); at += header.size) {
		struct perf_record record;

		memcpy(&header, w->plain + at, sizeof(header));
		if (header.size < sizeof(header) || header.type == PERF_REC_AUXTRACE)
			return damaged(w, "compressed data holds a wrong record");
		if (header.size > w->nr_plain - at)
			break;
		perf_record_init(&record, w->plain + at);
		err = visit(w, &record, NULL);
	}
	w->nr_plain -= at;
	memmove(w->plain, w->plain + at, w->nr_plain);
	return err;
}

/* All compressed records together are one zstd stream, cut at any byte. */
static int decompress(struct walker *w, struct perf_record *record)
{
	uint64_t size = record->type == PERF_REC_COMPRESSED2 ? fields_u64(&record->body) :
							       record->body.left;
	ZSTD_inBuffer in = { record->body.at, size, 0 };
	bool more = true;
	int err = 0;

	if (size > record->body.left)
		return damaged(w, "a compressed record has a wrong size");
	if (!w->zstd) {
		w->zstd = ZSTD_createDStream();
		if (!w->zstd || ZSTD_isError(ZSTD_initDStream(w->zstd)))
			return fail(ENOMEM, "no memory to decompress %s", w->walk->path);
	}
	while (!err && more) {
		ZSTD_outBuffer out = { w->plain, sizeof(w->plain), w->nr_plain };

		if (ZSTD_isError(ZSTD_decompressStream(w->zstd, &out, &in)))
			return damaged(w, "a record cannot be decompressed");
		w->total_plain += out.pos - w->nr_plain;
		if (w->total_plain / MAX_COMPRESSION > w->file_size)
			return fail(E2BIG, "%s grows more than %d times when decompressed",
				    w->walk->path, MAX_COMPRESSION);
		w->nr_plain = out.pos;
		more = in.pos < in.size || out.pos == out.size;
		err = visit_plain(w);
	}
	return err;
}

/* How many bytes follow a record without being part of it. */
static uint64_t payload_size(const struct perf_record *record)
{
	struct fields body = record->body;

	if (record->type == PERF_REC_AUXTRACE)
		return fields_u64(&body);
	return record->type == PERF_REC_TRACING_DATA ? fields_u32(&body) : 0;
}

/* A non-zero @type replaces the records' own, which the table of build IDs leaves unset. */
static int walk_records(struct walker *w, uint64_t start, uint64_t end, uint32_t type)
{
	for (w->position = start; w->position < end;) {
		struct perf_event_header header;
		struct perf_section payload;
		struct perf_record record;
		const uint8_t *bytes;
		uint64_t announced;
		int err = copy_out(w, w->position, &header, sizeof(header));

		if (!err && header.size < sizeof(header))
			return damaged(w, "a record has no size");
		err = err ?: peek(w, w->position, header.size, &bytes);
		if (err)
			return err;
		perf_record_init(&record, bytes);
		record.type = type ?: record.type;
		announced = payload_size(&record);
		payload.offset = w->position + header.size;
		payload.size = MIN(announced, w->file_size - payload.offset);
		if (payload.offset + payload.size > end)
			return damaged(w, "a record runs past the end of its section");

		if (record.type == PERF_REC_COMPRESSED || record.type == PERF_REC_COMPRESSED2)
			err = decompress(w, &record);
		else
			err = visit(w, &record, &payload);
		if (err || payload.size < announced)
			return err ?: -ENODATA;
		w->position = payload.offset + payload.size;
	}
	return w->nr_plain ? -ENODATA : 0;
}

static uint64_t end_of(const struct perf_section *section)
{
	return section->offset + MIN(section->size, UINT64_MAX - section->offset);
}

static int read_name(struct walker *w, unsigned int feature, const struct perf_section *section)
{
	struct fields body = { .left = MIN(section->size, MAX_NAME_FEATURE) };
	int err = peek(w, section->offset, body.left, &body.at);

	if (!err)
		take_feature(w->walk, feature, body);
	return err;
}

static int walk_features(struct walker *w, const struct perf_file_header *header)
{
	uint64_t at = end_of(&header->data);

	for (unsigned int bit = 0; bit < 8 * sizeof(header->features); bit++) {
		struct perf_section section;
		int err;

		if (!(header->features[bit / 64] >> bit % 64 & 1))
			continue;
		err = copy_out(w, at, &section, sizeof(section));
		if (!err && bit == FEATURE_BUILD_ID)
			err = walk_records(w, section.offset, end_of(&section), PERF_REC_BUILD_ID);
		if (!err && (bit == FEATURE_HOSTNAME || bit == FEATURE_OSRELEASE))
			err = read_name(w, bit, &section);
		if (err || !in_file(w, section.offset, section.size))
			return err ?: -ENODATA;
		at += sizeof(section);
	}
	return 0;
}

static int walk_file(struct walker *w)
{
	struct perf_file_header header;
	int err = copy_out(w, 0, &header, PIPE_HEADER_SIZE);

	if (err)
		return err;
	if (memcmp(header.magic, PERF_FILE_MAGIC, sizeof(header.magic)) != 0)
		return fail(ENOTSUP, "%s is not the perf.data of a little-endian machine",
			    w->walk->path);
	if (header.size == PIPE_HEADER_SIZE)
		return walk_records(w, PIPE_HEADER_SIZE, w->file_size, 0);
	if (header.size < sizeof(header))
		return damaged(w, "the header has a wrong size");
	err = copy_out(w, 0, &header, sizeof(header)) ?: read_attrs(w, &header);
	if (err)
		return err;
	/* perf fills in the size last of all, so one that was killed leaves 0. */
	if (!header.data.size)
		return walk_records(w, header.data.offset, w->file_size, 0) ?: -ENODATA;
	err = walk_records(w, header.data.offset, end_of(&header.data), 0);
	return err ?: walk_features(w, &header);
}

int perf_file_walk(struct perf_walk *walk)
{
	CLEANUP(free) struct walker *w = xcalloc(1, sizeof(*w));
	struct stat st;
	int err;

	if (fstat(walk->fd, &st))
		return fail_errno("cannot read %s: %m", walk->path);
	w->walk = walk;
	w->file_size = st.st_size;
	err = walk_file(w);
	ZSTD_freeDStream(w->zstd);
	free(w->ids);
	walk->cut = err == -ENODATA;
	return walk->cut ? 0 : err;
}
