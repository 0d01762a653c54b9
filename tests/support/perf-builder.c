// SPDX-License-Identifier: MIT
#include "support/perf-builder.h"

#include <string.h>
#include <sys/mman.h>
#include <zstd.h>

#define EVENT_ID 77
/* So small that records straddle the compressed ones. */
#define SLICE 21

void bytes_add(struct bytes *bytes, const void *data, size_t len)
{
	bytes->data = xrealloc(bytes->data, bytes->len + len + 1, 1);
	if (data)
		memcpy(bytes->data + bytes->len, data, len);
	else
		memset(bytes->data + bytes->len, 0, len);
	bytes->len += len;
}

static void add_header(struct bytes *to, uint32_t type, uint16_t misc, size_t size)
{
	struct perf_event_header header = { type, misc, sizeof(header) + size };

	bytes_add(to, &header, sizeof(header));
}

static void add_text(struct bytes *to, const char *text)
{
	bytes_add(to, text, strlen(text));
	bytes_add(to, NULL, 8 - strlen(text) % 8);
}

static void add_compressed(struct perf_builder *b, const struct bytes *record)
{
	if (!b->zstd) {
		b->zstd = ZSTD_createCStream();
		ZSTD_initCStream(b->zstd, 1);
	}
	for (size_t at = 0; at < record->len; at += SLICE) {
		uint8_t packed[256] = { 0 };
		ZSTD_inBuffer in = { record->data + at, MIN(SLICE, record->len - at), 0 };
		ZSTD_outBuffer out = { packed, sizeof(packed), 0 };
		size_t size;

		ZSTD_compressStream(b->zstd, &out, &in);
		ZSTD_flushStream(b->zstd, &out);
		size = b->compress == 81 ? out.pos : roundup(out.pos, 8);
		add_header(&b->records, b->compress, 0, size + (b->compress == 81 ? 0 : 8));
		if (b->compress != 81)
			bytes_add(&b->records, WORDS(out.pos));
		bytes_add(&b->records, packed, size);
	}
}

void build_record(struct perf_builder *b, uint32_t type, uint16_t misc, const uint64_t *words,
		  size_t size, const char *text)
{
	struct bytes body = { 0 }, record = { 0 };

	bytes_add(&body, words, size);
	if (text)
		add_text(&body, text);
	if (type < 64) {
		bytes_add(&body, WORDS(PAIR(b->tid, b->tid)));
		if (!b->untimed)
			bytes_add(&body, WORDS(b->time_ns));
		bytes_add(&body, WORDS((uint32_t)b->cpu, EVENT_ID));
	}
	add_header(&record, type, misc, body.len);
	bytes_add(&record, body.data, body.len);
	if (b->compress && type < 64)
		add_compressed(b, &record);
	else
		bytes_add(&b->records, record.data, record.len);
	free(body.data);
	free(record.data);
}

void build_units(struct perf_builder *b, uint64_t magic, int nr_cpus, uint32_t configr)
{
	struct bytes body = { 0 };

	bytes_add(&body, WORDS(3, 2, PAIR(nr_cpus, 10), 0));
	for (int cpu = 0; cpu < nr_cpus; cpu++) {
		bytes_add(&body, WORDS(magic, cpu, magic == MAGIC_ETE ? 9 : 8, configr,
				       0x10 + 2 * cpu, 0x28000ea1));
		if (magic == MAGIC_ETE)
			bytes_add(&body, WORDS(0x4100fff0, 0x40001088, 0, 0xcc, 0x47705a13, 1));
		else
			bytes_add(&body, WORDS(0x4100f400, 0x488, 0, 0xcc, 1));
	}
	build_record(b, 70, 0, (const uint64_t *)body.data, body.len, NULL);
	free(body.data);
}

void build_hw_id(struct perf_builder *b, int cpu, uint32_t sink, uint8_t trace_id)
{
	b->cpu = cpu;
	build_record(b, 21, 0, WORDS((uint64_t) !!sink << 56 | (uint64_t)sink << 8 | trace_id),
		     NULL);
}

void build_aux(struct perf_builder *b, int cpu, uint64_t time_ns, uint64_t offset, uint64_t size,
	       uint64_t flags)
{
	b->cpu = cpu;
	b->time_ns = time_ns;
	build_record(b, PERF_RECORD_AUX, 0, WORDS(offset, size, flags), NULL);
}

void build_auxtrace(struct perf_builder *b, int cpu, uint64_t offset, const void *data, size_t len)
{
	build_record(b, 71, 0,
		     WORDS(roundup(len, 8), offset, 0, PAIR(MAX(cpu, 0), b->tid), PAIR(cpu, 0)),
		     NULL);
	bytes_add(&b->records, data, len);
	bytes_add(&b->records, NULL, roundup(len, 8) - len);
}

void build_mmap(struct perf_builder *b, uint64_t start, uint64_t size, const char *path)
{
	build_record(b, PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER,
		     WORDS(PAIR(b->tid, b->tid), start, size, 0, 0, 0, 0,
			   PAIR(PROT_READ | PROT_EXEC, MAP_PRIVATE)),
		     path);
}

void build_build_id(struct perf_builder *b, const char *path, uint8_t id)
{
	struct bytes *to = b->pipe ? &b->records : &b->build_ids;
	uint8_t body[28] = { 0xff, 0xff, 0xff, 0xff, [24] = 20 };

	memset(body + 4, id, 20);
	add_header(to, b->pipe ? 67 : 0, PERF_RECORD_MISC_USER | 1 << 15,
		   sizeof(body) + roundup(strlen(path) + 1, 8));
	bytes_add(to, body, sizeof(body));
	add_text(to, path);
}

static void add_attr(struct bytes *to, const struct perf_builder *b, size_t size)
{
	const struct perf_event_attr attr = {
		.type = 10,
		.size = size,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_CPU |
			       PERF_SAMPLE_IDENTIFIER | (b->untimed ? 0 : PERF_SAMPLE_TIME),
		.exclude_kernel = b->exclude_kernel,
		.sample_id_all = 1,
		.config = b->config,
		.config2 = b->config2,
	};

	bytes_add(to, &attr, MIN(size, 72));
	bytes_add(to, NULL, size - MIN(size, 72));
}

struct bytes build_finish(struct perf_builder *b)
{
	size_t size = b->attr_size ?: 128, data = 112 + size + 16;
	struct bytes file = { 0 };

	bytes_add(&file, "PERFILE2", 8);
	if (b->pipe) {
		bytes_add(&file, WORDS(16));
		add_header(&file, 64, 0, size + 8);
		add_attr(&file, b, size);
		bytes_add(&file, WORDS(EVENT_ID));
		bytes_add(&file, b->records.data, b->records.len);
	} else {
		bytes_add(&file, WORDS(104, size + 16, 112, size + 16, data, b->records.len, 0, 0,
				       1 << 2, 0, 0, 0, EVENT_ID));
		add_attr(&file, b, size);
		bytes_add(&file, WORDS(104, 8));
		bytes_add(&file, b->records.data, b->records.len);
		bytes_add(&file, WORDS(file.len + 16, b->build_ids.len));
		bytes_add(&file, b->build_ids.data, b->build_ids.len);
	}
	ZSTD_freeCStream(b->zstd);
	free(b->records.data);
	free(b->build_ids.data);
	*b = (struct perf_builder){ 0 };
	return file;
}

struct bytes build_sample(unsigned int variant)
{
	struct perf_builder b = { .pipe = variant & 1, .compress = variant & 2 ? 83 : 0, .tid = 9 };
	uint64_t flags = variant & 4 ? FLAG_RAW : 0;
	bool per_thread = variant & 8;
	uint8_t trace[96];

	for (size_t i = 0; i < sizeof(trace); i++)
		trace[i] = i < 11 ? 0 : 0x80 + i - 11;
	b.untimed = per_thread;
	build_record(&b, 79, 0, WORDS(21, 40 << 21, 100), NULL);
	build_units(&b, flags ? MAGIC_ETE : MAGIC_ETMV4, 2, 1 << 6 | 1 << 11);
	build_record(&b, PERF_RECORD_MMAP, PERF_RECORD_MISC_KERNEL,
		     WORDS(PAIR(-1, 0), 0xffff800000000000, 0x10000, 0), "[kernel.kallsyms]_text");
	b.time_ns = 1000;
	build_record(&b, PERF_RECORD_ITRACE_START, 0, WORDS(PAIR(9, 9)), NULL);
	build_hw_id(&b, 0, 5, 0x10);
	build_hw_id(&b, 1, 5, 0x12);
	build_record(&b, PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC, WORDS(PAIR(9, 9)), "sample");
	build_mmap(&b, 0x400000, 0x1000, "/no/such/program");
	build_mmap(&b, 0x500000, 0x1000, "[vdso]");
	build_record(&b, PERF_RECORD_FORK, 0, WORDS(PAIR(10, 9), PAIR(10, 9), 0), NULL);
	build_aux(&b, 0, 2000, 0, 32, flags);
	build_aux(&b, 0, 3000, 32, 32, flags);
	build_auxtrace(&b, per_thread ? -1 : 0, 0, trace, 48);
	build_auxtrace(&b, per_thread ? -1 : 0, 48, trace + 48, 16);
	build_aux(&b, 1, 4000, per_thread ? 64 : 0, 32, flags);
	build_record(&b, PERF_RECORD_EXIT, 0, WORDS(PAIR(9, 1), PAIR(9, 1), 0), NULL);
	build_auxtrace(&b, per_thread ? -1 : 1, per_thread ? 64 : 0, trace + 64, 32);
	build_build_id(&b, "/no/such/program", 0xab);
	return build_finish(&b);
}
