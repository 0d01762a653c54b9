// SPDX-License-Identifier: MIT
/* How single values are stored and checked. */
#include "storage/snapshot/internal.h"

#include <ctype.h>
#include <inttypes.h>
#include <sys/mman.h>

#include "util/checksum.h"
#include "util/file.h"
#include "util/log.h"
#include "util/parse.h"

/* As text, because JSON numbers are signed here and inexact elsewhere. */
json_t *address_json(uint64_t address)
{
	char text[24];

	snprintf(text, sizeof(text), "0x%" PRIx64, address);
	return json_string(text);
}

int address_from_json(const char *text, uint64_t *address)
{
	return parse_number(text ?: "", address);
}

void comm_from_json(char to[COMM_SIZE], const json_t *object)
{
	CLEANUP(free) char *shown = text_printable(json_get_text(object, "comm"));

	snprintf(to, COMM_SIZE, "%s", strlen(shown) < COMM_SIZE ? shown : "");
}

char *run_file_name(size_t run)
{
	return xasprintf("trace-%zu.bin", run);
}

uint32_t manifest_checksum(const json_t *manifest)
{
	CLEANUP(free) char *text = json_dumps(manifest, JSON_COMPACT | JSON_SORT_KEYS);

	return checksum(0, text, strlen(text));
}

uint32_t ini_checksum(uint32_t crc, const char *section, const char *key, const char *value)
{
	CLEANUP(free) char *line = xasprintf("%s\n%s\n%s\n", section, key, value);

	for (char *c = line; *c; c++)
		*c = (char)tolower((unsigned char)*c);
	return checksum(crc, line, strlen(line));
}

int unpack(json_t *value, const char *what, const char *format, ...)
{
	json_error_t error;
	va_list args;
	int bad;

	va_start(args, format);
	bad = json_vunpack_ex(value, &error, 0, format, args);
	va_end(args);
	return bad ? fail(EINVAL, "%s: %s", what, error.text) : 0;
}

int open_checked_file(const struct snapshot_reader *reader, const char *name, json_int_t crc,
		      FILE **file)
{
	int fd = file_open_inside(reader->dir, name);
	CLEANUP(fclose) FILE *opened = NULL;
	uint8_t block[16 * KIB];
	uint32_t actual = 0;
	size_t len;

	if (fd < 0)
		return fd;
	opened = fdopen(fd, "r");
	if (!opened)
		out_of_memory();
	while ((len = fread(block, 1, sizeof(block), opened)))
		actual = checksum(actual, block, len);
	if (actual != crc)
		return fail(EBADMSG, "%s has a checksum mismatch", name);
	rewind(opened);
	*file = TAKE(opened);
	return 0;
}

/* Writes each value of @from on a line, as csmon does.  Returns the checksum, or -1. */
static json_int_t respell_lines(FILE *from, FILE *to)
{
	/* Only the pages that a line reaches are ever touched. */
	CLEANUP(free) char *text = xrealloc(NULL, 1, 64 * MIB);
	char bom[3];
	uint32_t crc = 0;

	if (fread(bom, sizeof(bom), 1, from) != 1 || memcmp(bom, "\xef\xbb\xbf", sizeof(bom)) != 0)
		rewind(from);
	while (fscanf(from, " %67108863[^\r\n]", text) == 1) {
		CLEANUP(json_decref) json_t *value = json_loads(text, 0, NULL);
		CLEANUP(free) char *line = json_dumps(value, JSON_COMPACT);

		if (!line || fprintf(to, "%s\n", line) < 0)
			return -1;
		crc = checksum(checksum(crc, line, strlen(line)), "\n", 1);
	}
	return fseek(to, 0, SEEK_SET) ? -1 : (json_int_t)crc;
}

int open_checked_lines(const struct snapshot_reader *reader, const char *name, json_int_t crc,
		       FILE **file)
{
	CLEANUP(fclose) FILE *saved = NULL;
	CLEANUP(fclose) FILE *clean = NULL;
	int err = open_checked_file(reader, name, crc, file);

	/* One that is as it was written is read in place, whatever its size. */
	if (err != -EBADMSG)
		return err;
	saved = fdopen(file_open_inside(reader->dir, name), "r");
	clean = fdopen(memfd_create("csmon-lines", MFD_CLOEXEC), "w+");
	if (!saved || !clean)
		return fail_errno("cannot read %s: %m", name);
	if (respell_lines(saved, clean) != (json_int_t)(uint32_t)crc)
		return err;
	*file = TAKE(clean);
	return 0;
}

void mark_damaged(struct snapshot_reader *reader)
{
	quality_incomplete(&reader->input->quality, "the snapshot is damaged: %s", failure());
	if (!reader->damage)
		reader->damage = xstrdup(failure());
}
