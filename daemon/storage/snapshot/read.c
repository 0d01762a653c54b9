// SPDX-License-Identifier: MIT
#include "storage/snapshot/internal.h"

#include "util/fatal-signal.h"
#include "util/file.h"
#include "util/limits.h"
#include "util/log.h"
#include "util/text.h"
#include "storage/readers.h"

static int load_manifest(const char *dir, json_t **manifest)
{
	CLEANUP(close) int fd = file_open_inside(dir, MANIFEST_NAME);
	CLEANUP(free) char *text = NULL;
	json_error_t error;
	size_t len, bom;
	int err = fd < 0 ? fd : file_read_whole(fd, MANIFEST_NAME, LIMIT_MANIFEST + 1, &text, &len);

	if (err)
		return err;
	bom = strncmp(text, "\xef\xbb\xbf", 3) ? 0 : 3;
	*manifest = json_loadb(text + bom, len - bom, 0, &error);
	return *manifest ? 0 : fail(EBADMSG, MANIFEST_NAME ":%d: %s", error.line, error.text);
}

static int check_manifest(json_t *manifest)
{
	json_int_t format, crc;
	int err = unpack(manifest, MANIFEST_NAME, "{sI sI}", "format", &format, "crc32", &crc);

	if (err)
		return err;
	json_object_del(manifest, "crc32");
	if (format < 1 || crc != manifest_checksum(manifest))
		return fail(EBADMSG, MANIFEST_NAME " has a checksum mismatch");
	return 0;
}

static void read_preamble(struct input *input, json_t *manifest)
{
	const json_t *trigger = json_object_get(manifest, "trigger"), *line;
	size_t i;

	input->trigger = trigger_copy(&(struct trigger){
		.kind = (char *)json_get_text(trigger, "kind"),
		.detail = (char *)json_get_text(trigger, "detail"),
		.tid = (int32_t)json_integer_value(json_object_get(trigger, "tid")),
		.start_ns = json_integer_value(json_object_get(trigger, "start_ns")),
		.end_ns = json_integer_value(json_object_get(trigger, "end_ns")),
		.signal = fatal_signal_name(fatal_signal_number(json_get_text(trigger, "signal"))),
		.untraced = json_is_true(json_object_get(trigger, "untraced")),
		.label = (char *)json_get_text(trigger, "label"),
		.function = (char *)json_get_text(trigger, "function"),
		.thread = (char *)json_get_text(trigger, "thread"),
		.from = (char *)json_get_text(trigger, "from"),
		.to = (char *)json_get_text(trigger, "to"),
		.unfinished = json_is_true(json_object_get(trigger, "unfinished")),
		.cut = json_is_true(json_object_get(trigger, "cut")),
	});
	if (*json_get_text(trigger, "address"))
		input->trigger.has_address = !address_from_json(json_get_text(trigger, "address"),
								&input->trigger.address);
	json_array_foreach(json_object_get(manifest, "warnings"), i, line)
		quality_warn(&input->quality, "%s", json_string_value(line) ?: "");
	input->quality.incomplete = json_is_true(json_object_get(manifest, "incomplete"));
	input->quality.whole_pid =
		(int32_t)json_integer_value(json_object_get(manifest, "whole_pid"));
}

static int read_sideband(struct input *input, struct record *record)
{
	struct snapshot_reader *r = input->reader;
	struct record *next = &r->next_sideband;
	bool *has = &r->has_sideband;

	r->has_sideband = r->has_sideband || sideband_file_read(r, &r->next_sideband);
	r->has_sched = r->has_sched || sched_read(r, &r->next_sched);
	if (r->has_sched && (!*has || r->next_sched.sched->start_ns < next->time_ns)) {
		next = &r->next_sched;
		has = &r->has_sched;
	}
	if (!*has)
		return 0;
	*record = *next;
	*next = (struct record){ 0 };
	*has = false;
	return 1;
}

static void drop_read_ahead(struct snapshot_reader *reader)
{
	record_put(&reader->next_sideband);
	record_put(&reader->next_sched);
	reader->has_sideband = reader->has_sched = false;
}

static int rewind_reader(struct input *input)
{
	struct snapshot_reader *reader = input->reader;

	rewind(reader->index);
	if (reader->sideband)
		rewind(reader->sideband);
	if (reader->sched)
		rewind(reader->sched);
	reader->sched_context = (struct sched_context){ 0 };
	drop_read_ahead(reader);
	reader->unread_runs = 0;
	return 0;
}

static void close_reader(void *context)
{
	struct snapshot_reader *reader = context;

	for (size_t i = 0; i < reader->nr_images; i++)
		image_put(reader->images[i]);
	cleanup_fclose(&reader->index);
	cleanup_fclose(&reader->sideband);
	cleanup_fclose(&reader->sched);
	drop_read_ahead(reader);
	cleanup_close(&reader->run_fd);
	free(reader->images);
	free(reader->damage);
	free(reader->dir);
	free(reader);
}

static int read_parts(struct snapshot_reader *reader, json_t *manifest)
{
	int err = check_manifest(manifest);

	if (err)
		return err;
	read_preamble(reader->input, manifest);
	arm_view_check(reader, manifest);
	sideband_file_open(reader, manifest);
	sched_open(reader, manifest);
	err = config_from_json(manifest, &reader->input->config);
	err = err ?: images_read(reader, manifest);
	err = err ?: processes_from_json(reader, manifest);
	return err ?: chunks_open(reader, manifest);
}

int snapshot_open(struct input *input, const char *dir)
{
	static const struct input_ops ops = {
		.read = chunks_read,
		.read_sideband = read_sideband,
		.rewind = rewind_reader,
		.close = close_reader,
	};
	struct snapshot_reader *reader = xcalloc(1, sizeof(*reader));
	CLEANUP(json_decref) json_t *manifest = NULL;
	int err = load_manifest(dir, &manifest);

	*reader = (struct snapshot_reader){ .input = input, .dir = xstrdup(dir), .run_fd = -1 };
	input->ops = &ops;
	input->reader = reader;
	if (json_get_number(manifest, "format") > SNAPSHOT_FORMAT)
		return fail(ENOTSUP,
			    "%s has snapshot format %.0f, and csmon " CSMON_VERSION
			    " reads up to format %d; upgrade csmon",
			    dir, json_get_number(manifest, "format"), SNAPSHOT_FORMAT);
	err = err ?: read_parts(reader, manifest);
	if (err == -EBADMSG || err == -EINVAL || err == -ENOENT)
		return fail(EBADMSG, "%s is damaged: %s; copy it again from where it was made", dir,
			    failure());
	return err;
}
