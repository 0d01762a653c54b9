// SPDX-License-Identifier: MIT
/* The reference scan: decodes the trace to learn which processes, files and code it needs. */
#include "storage/snapshot/internal.h"

#include "util/file.h"
#include "util/log.h"
#include "process/jit/code.h"

#define SCAN_CACHE (32 * MIB)

static void mark_code(struct analysis *analysis, const struct block_count *block)
{
	struct snapshot_writer *writer = container_of(analysis, struct snapshot_writer,
						      code_marker);

	if (!image_is_jit(block->image))
		ranges_add(&stored_image(writer, block->image)->ran, block->offset,
			   block->offset + block->size);
}

/* The pipeline's own lookups mark the processes and mappings that the trace refers to as used. */
int scan_start(struct snapshot_writer *writer)
{
	static const struct analysis_ops ops = { .block = mark_code };
	const struct pipeline_options options = { .cache_limit = SCAN_CACHE,
						  .counts_interrupted = true };

	pipeline_free(writer->reference_scan);
	writer->jit_generation = jit_generation();
	writer->code_marker.ops = &ops;
	writer->reference_scan = pipeline_new();
	pipeline_add(writer->reference_scan, &writer->code_marker);
	return pipeline_start(writer->reference_scan, &writer->config, writer->spaces, &options);
}

void snapshot_allow_late_scan(struct snapshot_writer *writer, const struct atomic_dir *dir)
{
	writer->written_to = dir;
}

int scan_written(struct snapshot_writer *writer)
{
	CLEANUP(free) char *dir = xasprintf("/proc/self/fd/%d", writer->written_to->dir);
	struct input input = { .config = writer->config };
	struct snapshot_reader reader = { &input, dir, .run_fd = -1 };
	struct chunk *chunk;
	int err;

	input.reader = &reader;
	if (fflush(writer->index) || !writer->index_len)
		return 0;
	reader.index = fmemopen(writer->index_text, writer->index_len, "r");
	if (!reader.index)
		out_of_memory();
	err = scan_start(writer);
	/* What cannot be read back is damage that the snapshot's reader will report. */
	while (!err && chunks_read(&input, &chunk) > 0) {
		CLEANUP(record_put) struct record record = record_of_chunk(chunk);

		pipeline_push(writer->reference_scan, &record);
	}
	fclose(reader.index);
	cleanup_close(&reader.run_fd);
	quality_clear(&input.quality);
	free(reader.damage);
	return err;
}
