// SPDX-License-Identifier: MIT
/* Reads an Arm trace snapshot, as Arm's debuggers, CSAL and OpenCSD's tests write them. */
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "util/file.h"
#include "util/limits.h"
#include "util/log.h"
#include "util/parse.h"
#include "decode/frames.h"
#include "storage/arm/parts.h"
#include "storage/raw/images.h"
#include "storage/readers.h"

static int read_ini(const char *dir, const char *name, struct ini **ini)
{
	CLEANUP(free) char *relative = arm_path(name);
	CLEANUP(free) char *path = xasprintf("%s/%s", dir, relative);
	CLEANUP(close) int fd = file_open_inside(dir, relative);

	return fd < 0 ? fd : ini_read(fd, path, ini);
}

/* "cpu_3" is CPU 3; -1 for any other name. */
static int cpu_in_name(const char *name)
{
	uint64_t number;

	if (strncasecmp(name, "cpu", 3) != 0 ||
	    parse_bounded(name + 3 + (name[3] == '_'), 0, LIMIT_CPUS, &number))
		return -1;
	return (int)number;
}

/* Cores are numbered in the order of their files, unless all have such a name. */
static void number_cores(struct parts *parts)
{
	struct device *end = parts->devices + parts->nr_devices;
	bool all_named = true;
	int count = 0;

	for (struct device *device = parts->devices; device < end; device++)
		all_named &= !arm_is_core(device->ini) || cpu_in_name(device->name) >= 0;
	for (struct device *device = parts->devices; device < end; device++) {
		if (arm_is_core(device->ini))
			device->cpu = all_named ? cpu_in_name(device->name) : count++;
	}
}

static void add_device(struct parts *parts, const char *file)
{
	CLEANUP(ini_free) struct ini *ini = NULL;
	int err = read_ini(parts->dir, file, &ini);
	const char *name = err ? NULL : ini_get(ini, "device", "name");

	if (!err && (!name || !*name))
		err = fail(EINVAL, "%s: [device] has no name", ini->name);
	if (err)
		quality_warn(&parts->input->quality, "%s; that device is left out", failure());
	else
		*APPEND(parts->devices, parts->nr_devices) = (struct device){ TAKE(ini), name, -1 };
}

static int read_devices(struct parts *parts)
{
	const struct ini_entry *entry = NULL;

	for (size_t count = 0; (entry = ini_next(parts->snapshot, "device_list", entry)); count++) {
		if (count == LIMIT_STREAMS)
			return fail(E2BIG, "%s: more than %d devices", parts->snapshot->name,
				    LIMIT_STREAMS);
		add_device(parts, entry->value);
	}
	number_cores(parts);
	return 0;
}

/* `raw/trace.ini` may name `../trace.raw`, so only absolute paths are refused. */
static int add_file(const struct parts *parts, struct buffer *buffer, const char *name)
{
	CLEANUP(free) char *relative = arm_path(name);
	CLEANUP(free) char *path = xasprintf("%s/%s", parts->dir, relative);

	if (*relative == '/')
		return fail(EXDEV, "%s: the snapshot names %s, but its paths must be relative",
			    parts->dir, name);
	return stored_buffer_add_file(&buffer->stored, path);
}

static bool has_frames(enum framing framing)
{
	return framing == FRAMING_FRAMES || framing == FRAMING_PORT;
}

/* The format "coresight" stands for frames with or without a trace port's sync words. */
static int set_layout(struct parts *parts, struct buffer *buffer, enum framing format)
{
	const struct layout *fit = &buffer->layout;
	struct input *input = parts->input;
	int err = layout_find(&buffer->stored, format, &buffer->layout);

	if (err)
		return err;
	if (fit->framing == format || (has_frames(format) && has_frames(fit->framing))) {
		stored_buffer_set_layout(&buffer->stored, fit->framing, fit->start);
		if (fit->framing == FRAMING_FRAMES && fit->start)
			quality_warn(&input->quality,
				     "the first whole frame of %s is at byte %" PRIu64,
				     buffer->name, fit->start);
		return 0;
	}
	stored_buffer_set_layout(&buffer->stored, format, 0);
	free(input->why_empty);
	input->why_empty =
		xasprintf("%s: [%s] has format=%s, but its bytes fit format=%s", parts->trace->name,
			  buffer->section, framing_names[format],
			  framing_names[has_frames(fit->framing) ? FRAMING_FRAMES : fit->framing]);
	quality_incomplete(&input->quality, "%s", input->why_empty);
	return 0;
}

static int read_buffer(struct parts *parts, struct buffer *buffer)
{
	const struct ini *trace = parts->trace;
	CLEANUP(free) char *files = xstrdup(ini_get(trace, buffer->section, "file") ?: "");
	int format = parse_choice(ini_get(trace, buffer->section, "format") ?: "coresight",
				  framing_names, FRAMINGS);
	int err = 0;

	if (!*files)
		return fail(EINVAL, "%s: [%s] needs a file", trace->name, buffer->section);
	if (format < 0)
		return fail(EINVAL, "%s: the format of [%s]: %s", trace->name, buffer->section,
			    failure());
	for (char *rest = files, *file; !err && (file = arm_next_item(&rest));)
		err = *file ? add_file(parts, buffer, file) : 0;
	err = err ?: stored_buffer_find_fill(&buffer->stored);
	return err ?: set_layout(parts, buffer, format);
}

static bool has_buffer(const struct parts *parts, const char *section)
{
	for (size_t i = 0; i < parts->nr_buffers; i++) {
		if (!strcasecmp(parts->buffers[i].section, section))
			return true;
	}
	return false;
}

/* Cuts up @list, which the buffers then point into.  Fails only if none can be read. */
static int read_buffers(struct parts *parts, char *list)
{
	int err = fail(EINVAL, "%s: [trace_buffers] lists no buffers", parts->trace->name);
	bool any = false;

	for (char *section; (section = arm_next_item(&list));) {
		struct buffer *buffer;

		if (!*section || has_buffer(parts, section))
			continue;
		if (parts->nr_buffers == LIMIT_SINKS)
			return fail(E2BIG, "more than %d trace buffers", LIMIT_SINKS);
		buffer = APPEND(parts->buffers, parts->nr_buffers);
		buffer->section = section;
		buffer->name = ini_get(parts->trace, section, "name") ?: section;
		err = read_buffer(parts, buffer);
		buffer->unreadable = err;
		any |= !err;
		if (err)
			quality_incomplete(&parts->input->quality, "%s; buffer %s is left out",
					   failure(), buffer->name);
	}
	return any ? 0 : err;
}

/* If no source has any trace ID at which the buffer could be decoded. */
static void explain_wrong_ids(struct input *input, const struct buffer *buffer)
{
	uint64_t ids[TRACE_IDS / 64] = { 0 };
	CLEANUP(free) char *found = trace_ids_text(buffer->layout.ids), *expected = NULL;

	for (size_t i = 0; i < buffer->nr_streams; i++) {
		if (id_set_has(buffer->layout.ids, buffer->streams[i].trace_id))
			return;
		id_set_add(ids, buffer->streams[i].trace_id);
	}
	if (input->why_empty || !*found || !buffer->nr_streams ||
	    buffer->stored.framing == FRAMING_NONE)
		return;
	expected = trace_ids_text(ids);
	input->why_empty =
		xasprintf("the trace in %s has ID %s, but its sources have %s; correct the "
			  "trace ID in their device files",
			  buffer->name, found, expected);
}

static int attach_buffer(struct input *input, const struct buffer *buffer)
{
	int sink = stored_buffer_attach(&buffer->stored, input, buffer->name), err = sink;
	uint64_t *ignored;

	if (sink < 0)
		return sink;
	ignored = input->config.sinks[sink].ignored_ids;
	memcpy(ignored, buffer->ignored_ids, sizeof(buffer->ignored_ids));
	/* In the wrong format, its trace IDs mean nothing. */
	if (buffer->layout.framing != buffer->stored.framing)
		memset(ignored, 0xff, sizeof(buffer->ignored_ids));
	for (size_t i = 0; err >= 0 && i < buffer->nr_streams; i++) {
		buffer->streams[i].sink = sink;
		err = trace_config_add_stream(&input->config, &buffer->streams[i]);
	}
	explain_wrong_ids(input, buffer);
	return MIN(err, 0);
}

/* Whether all that it is known to hold is read elsewhere, or is data trace. */
static bool is_needless(const struct buffer *buffer)
{
	return !buffer->nr_streams && (buffer->ignored_ids[0] || buffer->ignored_ids[1]);
}

static int attach_buffers(struct parts *parts)
{
	const struct quality *quality = &parts->input->quality;
	size_t count;
	int err = 0;

	for (size_t i = 0; !err && i < parts->nr_buffers; i++) {
		if (!parts->buffers[i].unreadable && !is_needless(&parts->buffers[i]))
			err = attach_buffer(parts->input, &parts->buffers[i]);
	}
	if (err || parts->input->config.nr_streams)
		return err;
	/* The first says what is wrong with a file, and the last what follows from that. */
	count = quality->nr_warnings;
	return fail(EINVAL, "%s names no source that can be decoded%s%s%s%s", parts->trace->name,
		    count ? ": " : "", count ? quality->warnings[0] : "", count > 1 ? "; " : "",
		    count > 1 ? quality->warnings[count - 1] : "");
}

static bool all_cores_have_thumb(const struct trace_config *config)
{
	for (size_t i = 0; i < config->nr_streams; i++) {
		if (config->streams[i].protocol <= PROTOCOL_PTM &&
		    config->streams[i].core == CORE_V8A)
			return false;
	}
	return true;
}

/* A device's number is that of its memory, from 1.  What the user gives comes before any dump. */
static int map_memory(struct parts *parts)
{
	struct input *input = parts->input;
	struct arm_dumps dumps = { input, parts->dir, all_cores_have_thumb(&input->config) };
	int err = given_images_map(input, MEMORY_OF_ALL);

	for (size_t i = 0; !err && i < parts->nr_devices; i++)
		err = arm_map_dumps(&dumps, parts->devices[i].ini, i + 1);
	arm_dumps_clear(&dumps);
	input->code_advice =
		"a [dump] section of the core's file, or --image FILE[@ADDRESS], gives "
		"the code that ran";
	return err;
}

static int read_head(struct parts *parts, const char *ini)
{
	struct quality *quality = &parts->input->quality;
	int err = read_ini(parts->dir, ini, &parts->snapshot);
	const char *version, *metadata;

	if (err)
		return err;
	version = ini_get(parts->snapshot, "snapshot", "version") ?: "1.0";
	if (strtoul(version, NULL, 10) > 1)
		return fail(ENOTSUP, "%s has version %s of the format, and csmon knows only 1.0",
			    parts->snapshot->name, version);
	if (!strcasecmp(ini_get(parts->snapshot, "snapshot", "description") ?: "",
			ARM_VIEW_DESCRIPTION))
		quality_incomplete(quality, "csmon.json is missing, and with it the gaps, the "
					    "checksums and every process but one");
	metadata = ini_get(parts->snapshot, "trace", "metadata");
	if (!metadata)
		return fail(EINVAL, "%s: [trace] names no metadata file, so there is no trace",
			    parts->snapshot->name);
	return read_ini(parts->dir, metadata, &parts->trace);
}

static void cleanup_parts_clear(struct parts *parts)
{
	for (size_t i = 0; i < parts->nr_devices; i++)
		ini_free(parts->devices[i].ini);
	for (size_t i = 0; i < parts->nr_buffers; i++) {
		stored_buffer_clear(&parts->buffers[i].stored);
		free(parts->buffers[i].totals);
		free(parts->buffers[i].streams);
	}
	ini_free(parts->snapshot);
	ini_free(parts->trace);
	free(parts->devices);
	free(parts->buffers);
}

int arm_snapshot_open(struct input *input, const char *dir, const char *ini)
{
	CLEANUP(parts_clear) struct parts parts = { input, dir };
	CLEANUP(free) char *list = NULL;
	int err = read_head(&parts, ini);

	if (err)
		return err;
	list = xstrdup(ini_get(parts.trace, "trace_buffers", "buffers") ?: "");
	err = read_devices(&parts);
	err = err ?: read_buffers(&parts, list);
	err = err ?: arm_assign_sources(&parts);
	err = err ?: attach_buffers(&parts);
	return err ?: map_memory(&parts);
}
