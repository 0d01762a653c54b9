// SPDX-License-Identifier: MIT
#include "csmonctl/dump/dump.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "util/log.h"
#include "decode/opencsd/listing.h"

#define BYTES_SHOWN 20
#define BYTES_COLUMNS 26

struct packet_lines {
	const struct dump *dump;
	char **ring; /* with --last */
	uint64_t count;
};

static void on_packet(void *context, const struct listed_packet *packet)
{
	struct packet_lines *lines = context;
	CLEANUP(free) char *line = NULL;
	char bytes[3 * BYTES_SHOWN + 1] = "";
	int text_len = (int)strlen(packet->text);

	for (size_t i = 0; i < MIN(packet->len, BYTES_SHOWN); i++)
		sprintf(bytes + 3 * i, "%02x ", packet->bytes[i]);
	while (text_len && strchr("; \n", packet->text[text_len - 1]))
		text_len--;
	line = xasprintf("%-6s %9" PRIu64 "  %-*s %.*s",
			 dump_stream_name(&lines->dump->input->config, packet->stream).s,
			 packet->offset, BYTES_COLUMNS, bytes, text_len, packet->text);
	if (lines->ring) {
		free(lines->ring[lines->count % lines->dump->last]);
		lines->ring[lines->count % lines->dump->last] = TAKE(line);
	} else {
		puts(line);
	}
	lines->count++;
}

static void print_ring(struct packet_lines *lines)
{
	for (size_t i = 0; i < lines->dump->last; i++) {
		CLEANUP(free) char *line = lines->ring[(lines->count + i) % lines->dump->last];

		if (line)
			puts(line);
	}
	free(lines->ring);
}

int dump_packets(const struct dump *dump)
{
	struct input *input = dump->input;
	struct packet_lines lines = { dump,
				      dump->last ? xcalloc(dump->last, sizeof(char *)) : NULL };
	CLEANUP(listing_free)
	struct listing *listing = listing_new(&input->config, on_packet, &lines);
	struct chunk *chunk;
	int err = 0;

	while (!ferror(stdout) && (err = input_read_chunk(input, &chunk)) > 0) {
		if (listing_feed(listing, chunk))
			quality_warn(&input->quality, "%s", failure());
		chunk_put(chunk);
	}
	listing_finish(listing, &input->quality);
	print_ring(&lines);
	quality_log_warnings(&input->quality);
	if (!err && !lines.count)
		return fail(ENODATA, "%s holds no packets that can be listed%s%s", input->path,
			    input->why_empty ? ": " : "", input->why_empty ?: "");
	return err;
}
