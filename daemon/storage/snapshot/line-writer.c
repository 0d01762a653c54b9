// SPDX-License-Identifier: MIT
#include "storage/snapshot/line-writer.h"

#include "util/checksum.h"

#define PIECE_SIZE (256 * KIB)

static void flush(struct line_writer *writer)
{
	if (!writer->piece)
		return;
	if (ferror(writer->piece) || fclose(TAKE(writer->piece)))
		out_of_memory();
	writer->crc = checksum(writer->crc, writer->text, writer->len);
	if (!writer->err)
		writer->err = writer->out->append(writer->out, writer->name, writer->text,
						  writer->len);
	free(TAKE(writer->text));
}

void line_writer_add(struct line_writer *writer, json_t *value)
{
	if (!writer->piece)
		writer->piece = open_memstream(&writer->text, &writer->len);
	if (!writer->piece)
		out_of_memory();
	json_dumpf(value, writer->piece, JSON_COMPACT);
	json_decref(value);
	fputc('\n', writer->piece);
	writer->any = true;
	if (ftell(writer->piece) >= (long)PIECE_SIZE)
		flush(writer);
}

int line_writer_finish(struct line_writer *writer, json_t *manifest, const char *key)
{
	flush(writer);
	if (writer->any)
		json_set_count(manifest, key, writer->crc);
	return writer->err;
}
