// SPDX-License-Identifier: MIT
#include "storage/raw/buffer.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/file.h"
#include "util/log.h"
#include "util/text.h"
#include "decode/etm4/packet.h"
#include "storage/lazy.h"

#define WORD 4
#define SCAN_BLOCK (16 * KIB)
/* Unless it is zeros, fill is at least this long. */
#define FILL_MIN 64
/* The most zeros with which a packet can end.  So many are still short of a sync point. */
#define PACKET_ZEROS 8
#define DSTREAM_BLOCK 512

int stored_buffer_add_file(struct stored_buffer *buffer, const char *path)
{
	CLEANUP(close) int fd = file_open_regular(AT_FDCWD, path, 0);
	struct stat st;

	if (fd < 0)
		return fd;
	if (fstat(fd, &st))
		return fail_errno("cannot read %s: %m", path);
	if ((uint64_t)st.st_size > LIMIT_BUFFER_SIZE - buffer->size)
		return fail(EFBIG, "%s passes the limit of 64 GiB of trace in one buffer", path);
	*APPEND(buffer->files, buffer->nr_files) = (struct buffer_file){ xstrdup(path),
									 st.st_size };
	buffer->size += st.st_size;
	return 0;
}

static int read_file(const char *path, uint64_t offset, void *to, size_t len)
{
	CLEANUP(close) int fd = file_open_regular(AT_FDCWD, path, 0);
	ssize_t got;

	if (fd < 0)
		return fd;
	got = file_read_at(fd, to, len, offset);
	if (got < 0)
		return fail_errno("cannot read %s: %m", path);
	if ((size_t)got < len)
		return fail(EBADMSG, "%s was cut short while it was being read", path);
	return 0;
}

int stored_buffer_read(const struct stored_buffer *buffer, uint64_t offset, void *to, size_t len)
{
	int err = 0;

	for (size_t i = 0; !err && len && i < buffer->nr_files; i++) {
		const struct buffer_file *file = &buffer->files[i];
		size_t part = MIN(len, file->size - MIN(offset, file->size));

		if (part)
			err = read_file(file->path, offset, to, part);
		to = (uint8_t *)to + part;
		len -= part;
		offset -= MIN(offset, file->size);
	}
	return err;
}

/*
 * No formatter names another trace ID in every half word, as 0xdeadbeef would, or uses ID 0x7f
 * outside a sync word.
 */
static bool is_no_frame(const uint8_t word[WORD])
{
	return (word[0] & word[2] & 1 && word[0] != word[2]) || load_le32(word) == UINT32_MAX;
}

/* From the start or, if @backward, from the end. */
static int measure_fill(const struct stored_buffer *buffer, bool backward, struct fill *fill)
{
	uint8_t word[WORD] = { 0 }, block[SCAN_BLOCK] = { 0 };
	int err = stored_buffer_read(buffer, backward ? (buffer->size / WORD - 1) * WORD : 0, word,
				     WORD);
	bool more = !err && (!load_le32(word) || is_no_frame(word));

	*fill = (struct fill){ .zeros = more && !load_le32(word),
			       .is_common = load_le32(word) == UINT32_MAX ||
					    load_le32(word) == 0xdeadbeef };
	while (more && fill->len < buffer->size) {
		size_t len = MIN(sizeof(block), buffer->size - fill->len);
		uint64_t start = backward ? buffer->size - fill->len - len : fill->len;

		err = stored_buffer_read(buffer, start, block, len);
		if (err)
			return err;
		for (size_t i = 0; more && i < len; i++) {
			size_t at = backward ? len - 1 - i : i;

			more = block[at] == word[(start + at) % WORD];
			fill->len += more;
		}
	}
	if (!fill->zeros && fill->len < FILL_MIN)
		fill->len = 0;
	return err;
}

int stored_buffer_find_fill(struct stored_buffer *buffer)
{
	if (buffer->size < WORD)
		return 0;
	return measure_fill(buffer, false, &buffer->head) ?:
							    measure_fill(buffer, true, &buffer->tail);
}

static uint64_t fill_len(const struct fill *fill, enum framing framing)
{
	return fill->zeros || fill->is_common || framing != FRAMING_NONE ? fill->len : 0;
}

void stored_buffer_set_layout(struct stored_buffer *buffer, enum framing framing, uint64_t start)
{
	uint64_t head = fill_len(&buffer->head, framing);
	uint64_t end = buffer->size - fill_len(&buffer->tail, framing);
	uint64_t unit = framing == FRAMING_DSTREAM ? DSTREAM_BLOCK : FRAME_SIZE;

	/* Trace itself may begin and end with zeros. */
	head -= buffer->head.zeros && framing == FRAMING_NONE ? MIN(head, SYNC_SIZE) : 0;
	buffer->framing = framing;
	buffer->from = MIN(start, buffer->size);
	if (head > start)
		buffer->from += (head - start) / unit * unit;
	if (end <= buffer->from)
		end = buffer->from;
	else if (framing == FRAMING_FRAMES)
		end = buffer->from + roundup(end - buffer->from, FRAME_SIZE);
	else if (framing != FRAMING_NONE)
		end += FRAME_SIZE - 1;
	else if (buffer->tail.zeros)
		end += PACKET_ZEROS;
	buffer->to = MIN(end, buffer->size);
}

void stored_buffer_clear(struct stored_buffer *buffer)
{
	for (size_t i = 0; i < buffer->nr_files; i++)
		free(buffer->files[i].path);
	free(buffer->files);
	*buffer = (struct stored_buffer){ 0 };
}

struct reader {
	/* The bytes of one file that are trace. */
	struct file_part {
		char *path;
		unsigned int sink;
		uint64_t from, to;
	} * parts;
	size_t count;

	size_t current;
	uint64_t taken, seq; /* @taken bytes of the current one have been read */
};

static int open_part(struct input *input, uint64_t file)
{
	const struct reader *reader = input->reader;

	return file_open_regular(AT_FDCWD, reader->parts[file].path, 0);
}

static int read_chunk(struct input *input, struct chunk **chunk)
{
	struct reader *r = input->reader;
	CLEANUP(chunk_put) struct chunk *made = NULL;
	struct stored_bytes bytes = { open_part, r->current };
	const struct file_part *part;
	int err;

	if (r->current == r->count)
		return 0;
	part = &r->parts[r->current];
	bytes.offset = part->from + r->taken;
	bytes.len = MIN(part->to - bytes.offset, INPUT_CHUNK_SIZE);
	made = input->lazy ? lazy_chunk_new(input, &bytes) : chunk_new(bytes.len);
	err = input->lazy ? 0 : read_file(part->path, bytes.offset, made->data, bytes.len);
	if (err)
		return err;
	made->sink = part->sink;
	made->seq = r->seq++;
	made->restart = !r->taken && (!r->current || part[-1].sink != part->sink);
	r->taken += bytes.len;
	if (r->taken == part->to - part->from) {
		r->current++;
		r->taken = 0;
	}
	*chunk = TAKE(made);
	return 1;
}

static int rewind_reader(struct input *input)
{
	struct reader *reader = input->reader;

	reader->current = 0;
	reader->taken = 0;
	return 0;
}

static void close_reader(void *context)
{
	struct reader *reader = context;

	for (size_t i = 0; i < reader->count; i++)
		free(reader->parts[i].path);
	free(reader->parts);
	free(reader);
}

int stored_buffer_attach(const struct stored_buffer *buffer, struct input *input, const char *name)
{
	static const struct input_ops ops = { read_chunk, rewind_reader, close_reader };
	struct reader *reader = input->reader ?: xcalloc(1, sizeof(*reader));
	int sink = trace_config_add_sink(&input->config, name, buffer->framing);
	uint64_t start = 0;

	input->ops = &ops;
	input->reader = reader;
	for (size_t i = 0; sink >= 0 && i < buffer->nr_files; start += buffer->files[i++].size) {
		uint64_t from = MAX(start, buffer->from);
		uint64_t to = MIN(start + buffer->files[i].size, buffer->to);

		if (from >= to)
			continue;
		*APPEND(reader->parts,
			reader->count) = (struct file_part){ xstrdup(buffer->files[i].path), sink,
							     from - start, to - start };
		input->size += to - from;
	}
	if (buffer->framing == FRAMING_NONE && buffer->tail.is_common && buffer->tail.len)
		quality_warn(
			&input->quality,
			"the last %s of %s repeat one word, and are taken for unwritten memory",
			text_bytes((double)buffer->tail.len).s, name);
	return sink;
}
