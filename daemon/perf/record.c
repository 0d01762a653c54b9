// SPDX-License-Identifier: MIT
#include "perf/record.h"

#include <string.h>

void fields_skip(struct fields *fields, size_t len)
{
	fields->overrun |= len > fields->left;
	len = MIN(len, fields->left);
	fields->at += len;
	fields->left -= len;
}

void fields_copy(struct fields *fields, void *to, size_t len)
{
	if (len <= fields->left)
		memcpy(to, fields->at, len);
	else
		memset(to, 0, len);
	fields_skip(fields, len);
}

uint32_t fields_u32(struct fields *fields)
{
	uint32_t value;

	fields_copy(fields, &value, sizeof(value));
	return value;
}

uint64_t fields_u64(struct fields *fields)
{
	uint64_t value;

	fields_copy(fields, &value, sizeof(value));
	return value;
}

const char *fields_text(struct fields *fields)
{
	if (memchr(fields->at, '\0', fields->left))
		return (const char *)fields->at;
	fields->overrun = true;
	return "";
}

void perf_record_init(struct perf_record *record, const void *bytes)
{
	struct perf_event_header header;

	memcpy(&header, bytes, sizeof(header));
	*record = (struct perf_record){
		.type = header.type,
		.misc = header.misc,
		.body = { (const uint8_t *)bytes + sizeof(header), header.size - sizeof(header) },
		.tid = -1,
		.cpu = -1,
	};
}

void perf_record_identify(struct perf_record *record, uint64_t sample_type)
{
	const uint64_t ids = PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID;
	const uint64_t all = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | ids | PERF_SAMPLE_CPU |
			     PERF_SAMPLE_IDENTIFIER;
	size_t size = sizeof(uint64_t) * __builtin_popcountll(sample_type & all);
	struct fields tail = record->body;

	if (size > tail.left) {
		record->body.overrun = true;
		return;
	}
	fields_skip(&tail, tail.left - size);
	if (sample_type & PERF_SAMPLE_TID)
		record->tid = (int32_t)(fields_u64(&tail) >> 32);
	if (sample_type & PERF_SAMPLE_TIME)
		record->time_ns = fields_u64(&tail);
	fields_skip(&tail, sizeof(uint64_t) * __builtin_popcountll(sample_type & ids));
	if (sample_type & PERF_SAMPLE_CPU)
		record->cpu = (int32_t)fields_u32(&tail);
}

void perf_record_aux(struct perf_record *record, struct perf_aux *aux)
{
	aux->offset = fields_u64(&record->body);
	aux->size = fields_u64(&record->body);
	aux->flags = fields_u64(&record->body);
	/* In snapshot mode the drivers move the head first, so the record gives the end. */
	if (aux->flags & PERF_AUX_FLAG_OVERWRITE) {
		aux->size = MIN(aux->size, aux->offset);
		aux->offset -= aux->size;
	}
}

enum gap_cause perf_aux_gap_before(const struct perf_aux *aux)
{
	/* An ETR, ETF or ETB keeps the newest bytes.  A TRBE stops, and keeps the oldest. */
	if (aux->flags & PERF_AUX_FLAG_TRUNCATED && aux->size && !(aux->flags & AUX_FLAG_RAW))
		return GAP_WRAP;
	return aux->flags & AUX_FLAG_PARTIAL && !(aux->flags & AUX_FLAG_RAW) ? GAP_SINK_STOP :
									       NO_GAP;
}

enum gap_cause perf_aux_gap_after(const struct perf_aux *aux)
{
	/* The kernel disables an event whose record was truncated, until its owner enables it. */
	if (aux->flags & PERF_AUX_FLAG_TRUNCATED)
		return aux->flags & AUX_FLAG_RAW ? GAP_RING_FULL : GAP_SINK_STOP;
	/* The TRBE driver may report a stop at the limit as either of these. */
	if (aux->flags & AUX_FLAG_PARTIAL && aux->flags & AUX_FLAG_RAW)
		return GAP_SINK_STOP;
	return aux->flags & AUX_FLAG_COLLISION ? GAP_SINK_STOP : NO_GAP;
}
