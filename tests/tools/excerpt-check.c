// SPDX-License-Identifier: MIT
/*
 * excerpt-check FILE STEP [DEBUG]: makes an excerpt as if every STEPth function had run, and compares
 * the lines, inlined functions and names of each of their instructions with what libdw finds in the
 * whole file.  Prints how many instructions had a line, how many were inlined, and the two sizes.
 */
#include <inttypes.h>
#include <stdio.h>

#include "util/file.h"
#include "util/log.h"
#include "symbols/debug.h"
#include "symbols/excerpt/excerpt.h"
#include "symbols/lines.h"
#include "symbols/trim.h"

static struct image *open_whole(const char *path)
{
	CLEANUP(free) char *real = realpath(path, NULL);
	struct image *image;

	if (!real || image_open(real, real, &image)) {
		log_error("cannot open %s", path);
		exit(2);
	}
	image_find_debug(image, "/", real);
	return image;
}

/* The file with no section left but its notes, so that all else must come from the excerpt. */
static struct image *open_bare(struct image *whole)
{
	CLEANUP(buffer_clear) struct buffer headers = { 0 };
	uint64_t at = image_trim_section_headers(whole, 0, &headers);
	CLEANUP(free) uint8_t *bytes = xcalloc(1, image_size(whole));

	image_read(whole, 0, bytes, image_size(whole));
	memcpy(bytes + at, headers.bytes, headers.len);
	return image_from_memory(bytes, image_size(whole), "excerpt");
}

static void print_line(FILE *out, const char *name, struct source_line at)
{
	fprintf(out, " %s %s:%" PRIu32, name, at.file ?: "?", at.line);
}

static char *describe(struct image *image, uint64_t offset)
{
	const struct source_function *function = image_source_function(image, offset);
	struct symbol *symbol = image_symbol_at(image, offset);
	char *text;
	size_t len;
	FILE *out = open_memstream(&text, &len);

	if (symbol)
		fprintf(out, "%" PRIx64 "-%" PRIx64 " of %s", symbol->start, symbol->end,
			symbol_name(image, symbol_function(symbol)));
	print_line(out, symbol_name(image, symbol), image_line_at(image, offset, NULL));
	for (const struct inlined *in = image_inlined_at(image, offset, NULL); in;
	     in = in->caller) {
		print_line(out, in->function->name, in->function->declared);
		print_line(out, "called at", in->call);
		fprintf(out, " entry %" PRIx64, in->entry);
	}
	if (function)
		print_line(out, function->name, function->declared);
	fclose(out);
	return text;
}

int main(int argc, char **argv)
{
	CLEANUP(image_put) struct image *whole = argc > 2 ? open_whole(argv[1]) : NULL;
	CLEANUP(image_put) struct image *excerpt = whole ? open_bare(whole) : NULL;
	CLEANUP(ranges_clear) struct ranges ran = { 0 };
	CLEANUP(ranges_clear) struct ranges code = { 0 };
	CLEANUP(buffer_clear) struct buffer names = { 0 };
	CLEANUP(buffer_clear) struct buffer dwarf = { 0 };
	size_t count, with_line = 0, inlined = 0, wrong = 0;
	const struct symbol *symbols;
	const char *problem;

	if (!whole)
		return 2;
	symbols = image_symbols(whole, &count);
	for (size_t i = 0; i < count; i += MAX(strtoul(argv[2], NULL, 10), 1))
		ranges_add(&ran, symbols[i].start, symbols[i].start + 1);
	excerpt_functions(whole, &ran, &code, &names);
	problem = excerpt_dwarf(whole, &code, &dwarf);
	if (problem)
		log_error("%s", problem);
	if (argc > 3) {
		CLEANUP(close) int fd = creat(argv[3], 0644);

		file_write(fd, dwarf.bytes, dwarf.len);
	}
	image_set_debug(excerpt, image_from_memory(dwarf.bytes, dwarf.len, "excerpt.debug"));
	wrong += !excerpt_load_names(excerpt, names.bytes, names.len);
	ranges_for_each(range, &code) {
		for (uint64_t at = range->start; at < range->end; at += 4) {
			CLEANUP(free) char *expected = describe(whole, at);
			CLEANUP(free) char *got = describe(excerpt, at);

			with_line += !!image_line_at(excerpt, at, NULL).line;
			inlined += !!image_inlined_at(excerpt, at, NULL);
			if (strcmp(expected, got) != 0 && wrong++ < 5)
				fprintf(stderr, "at %" PRIx64 ":\n  %s\n  %s\n", at, expected, got);
		}
	}
	printf("%zu %zu %zu %zu\n", with_line, inlined, names.len, dwarf.len);
	return problem || wrong;
}
