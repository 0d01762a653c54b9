// SPDX-License-Identifier: MIT
/*
 * Snapshots of both kinds.  The input is a list of edits to a generated one.  Checksums are
 * recomputed afterwards, as an attacker would, so that the parsers behind them are reached.
 */
#include <glob.h>
#include <unistd.h>

#include "util/checksum.h"
#include "util/file.h"
#include "storage/snapshot/internal.h"
#include "support/sample.h"
#include "support/scratch.h"

#define MAX_FILES 48
#define MAX_EDITS 16

struct edit {
	uint8_t file, kind, where[2], value;
};

static struct file {
	char *name, *bytes;
	size_t len;
} files[MAX_FILES];
static size_t nr_files;

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len);

/* Every optional part of the manifest.  With no scan, the forks are stored though they never ran. */
static void add_extras(struct history_slice *slice)
{
	int32_t pid = slice->spaces->processes->pid;

	addr_spaces_fork(slice->spaces, 1, 9000, 9000, pid, pid);
	addr_spaces_fork(slice->spaces, 2, 9001, 9001, 9000, 9000);
	slice->skip_reference_scan = true;
	trace_config_add_interrupt(&slice->config, 11, "timer");
	trace_config_add_untraced(&slice->config, 5, "it has no trace unit", false);
	slice->trigger = (struct trigger){ .tid = pid, .signal = "SIGSEGV", .has_address = true };
	slice->quality.whole_pid = pid;
}

/* As happens in a snapshot with very many. */
static void move_process_to_file(void)
{
	CLEANUP(json_decref)
	json_t *manifest = json_load_file(scratch_path("s/" MANIFEST_NAME), 0, NULL);
	json_t *processes = json_object_get(manifest, "processes");
	size_t last = json_array_size(processes) - 1;
	CLEANUP(free) char *text = json_dumps(json_array_get(processes, last), JSON_COMPACT);
	CLEANUP(free) char *line = xasprintf("%s\n", text);

	scratch_write("s/" PROCESSES_NAME, line, strlen(line));
	json_array_remove(processes, last);
	json_dump_file(manifest, scratch_path("s/" MANIFEST_NAME), 0);
}

static void make_original(void)
{
	uint64_t instructions;
	CLEANUP(history_slice_free)
	struct history_slice *slice = sample_slice(1, 256, &instructions);
	glob_t found;

	sample_add_cycles(slice, 24);
	sample_each_image(slice, sample_vary_image);
	add_extras(slice);
	if (sample_save(scratch_path("s"), slice))
		abort();
	move_process_to_file();
	if (glob(scratch_path("s/*"), 0, NULL, &found))
		abort();
	for (; nr_files < MIN(found.gl_pathc, MAX_FILES); nr_files++) {
		CLEANUP(close) int fd = open(found.gl_pathv[nr_files], O_RDONLY);
		struct file *file = &files[nr_files];

		file->name = xasprintf("s/%s", strrchr(found.gl_pathv[nr_files], '/') + 1);
		file_read_whole(fd, file->name, GIB, &file->bytes, &file->len);
	}
	globfree(&found);
}

/* Most edits replace a number, which keeps a text file readable. */
static char *edited(char *text, size_t *len, const struct edit *edit)
{
	static const char *const numbers[] = {
		"0",
		"1",
		"2",
		"-1",
		"-2",
		"127",
		"4096",
		"2147483647",
		"268435456",
		"17179869184",
		"9223372036854775807",
		"ffffffffffffffff",
		"null",
		"[]",
		"{}",
		"\"\"",
	};
	size_t at = (edit->where[0] << 8 | edit->where[1]) % (*len + 1), cut = at < *len, put = 1;
	const char *piece = (const char *)&edit->value;
	char *result;

	if (edit->kind % 4) {
		at += strcspn(text + at, "0123456789");
		cut = strspn(text + at, "0123456789abcdef");
		piece = numbers[edit->value % ARRAY_SIZE(numbers)];
		put = strlen(piece);
	}
	result = xcalloc(*len - cut + put + 1, 1);
	memcpy(mempcpy(mempcpy(result, text, at), piece, put), text + at + cut, *len - at - cut);
	*len += put - cut;
	free(text);
	return result;
}

/* A private file's checksum is beside it, and is left as it is. */
static void reseal_file(json_t *described)
{
	CLEANUP(free) char *name = xasprintf("s/%s", json_get_text(described, "name"));
	CLEANUP(image_put) struct image *image = NULL;

	if (!json_object_get(described, "crc32") || strchr(name + 2, '/') ||
	    image_open(scratch_path(name), name, &image))
		return;
	json_set_count(described, "size", image_size(image));
	json_set_count(described, "crc32", image_checksum(image));
}

struct checksums {
	uint32_t index, sideband, sched, processes;
};

static void reseal(const struct checksums *crc)
{
	CLEANUP(json_decref)
	json_t *manifest = json_load_file(scratch_path("s/" MANIFEST_NAME), 0, NULL);
	json_t *image;
	size_t i;

	if (!json_is_object(manifest))
		return;
	json_array_foreach(json_object_get(manifest, "images"), i, image) {
		reseal_file(json_object_get(image, "file"));
		reseal_file(json_object_get(image, "names"));
	}
	json_set_count(json_object_get(manifest, "trace"), "index_crc32", crc->index);
	json_set_count(manifest, "sideband_crc32", crc->sideband);
	json_set_count(manifest, "sched_crc32", crc->sched);
	json_set_count(manifest, "processes_crc32", crc->processes);
	json_object_del(manifest, "crc32");
	json_set_count(manifest, "crc32", manifest_checksum(manifest));
	json_dump_file(manifest, scratch_path("s/" MANIFEST_NAME), 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
	const struct edit *edits = (const struct edit *)bytes;
	size_t nr_edits = MIN(len / sizeof(*edits), MAX_EDITS);
	uint64_t instructions;
	struct checksums crc = { 0 };
	bool exact;

	if (!nr_files)
		make_original();
	for (size_t f = 0; f < nr_files; f++) {
		size_t size = files[f].len;
		CLEANUP(free) char *text = memcpy(xcalloc(size + 1, 1), files[f].bytes, size);
		uint32_t sum;

		for (size_t e = 0; e < nr_edits; e++)
			text = edits[e].file % nr_files == f ? edited(text, &size, &edits[e]) :
							       text;
		scratch_write(files[f].name, text, size);
		/* With the old checksum, JSON Lines are parsed as if an editor had saved them. */
		if (len % 8 == 2 && strstr(files[f].name, ".jsonl"))
			sum = checksum(0, files[f].bytes, files[f].len);
		else
			sum = checksum(0, text, size);
		crc.index = strstr(files[f].name, INDEX_NAME) ? sum : crc.index;
		crc.sideband = strstr(files[f].name, SIDEBAND_NAME) ? sum : crc.sideband;
		crc.sched = strstr(files[f].name, SCHED_NAME) ? sum : crc.sched;
		crc.processes = strstr(files[f].name, PROCESSES_NAME) ? sum : crc.processes;
	}
	if (len % 2)
		unlink(scratch_path("s/" MANIFEST_NAME));
	else
		reseal(&crc);
	sample_read(scratch_path("s"), &instructions, &exact);
	return 0;
}
