// SPDX-License-Identifier: MIT
/* The trace metadata of an Arm snapshot: the core of each source, and the buffer to read it from. */
#include "storage/arm/parts.h"

#include <ctype.h>

#include "util/log.h"
#include "util/parse.h"

#define ANY_STREAM (-1)

/* A line of [source_buffers] or [core_trace_sources]. */
struct link {
	char *key;
	const char *value;
	int stream; /* from "(stream:N)" after a source's name */
	const struct device *device; /* that the key names; NULL if none */
};

struct links {
	struct link *all;
	size_t count;
};

char *arm_next_item(char **list)
{
	char *item = strsep(list, ","), *end;

	if (!item)
		return NULL;
	item += strspn(item, " \t");
	for (end = item + strlen(item); end > item && isblank((unsigned char)end[-1]);)
		*--end = '\0';
	return item;
}

/* Case matters only between two names that differ in nothing else. */
static const struct device *find_device(const struct parts *parts, const char *name)
{
	const struct device *found = NULL;

	for (const struct device *d = parts->devices; d < parts->devices + parts->nr_devices; d++) {
		if (!strcmp(d->name, name))
			return d;
		if (!found && !strcasecmp(d->name, name))
			found = d;
	}
	return found;
}

static void cut_spaces(char *text)
{
	for (size_t len = strlen(text); len && isblank((unsigned char)text[len - 1]);)
		text[--len] = '\0';
}

static struct link make_link(const struct parts *parts, const struct ini_entry *entry)
{
	const char *equals = strchr(entry->value, '=');
	struct link link = { .value = entry->value, .stream = ANY_STREAM };
	char *suffix;

	/* A name may have a colon in it, at which the line has been split. */
	if (equals) {
		link.key = xasprintf("%s:%.*s", entry->key, (int)(equals - entry->value),
				     entry->value);
		link.value = equals + 1 + strspn(equals + 1, " \t");
	} else {
		link.key = xstrdup(entry->key);
	}
	suffix = strrchr(link.key, '(');
	if (suffix && strcasestr(suffix, "stream") && strchr(suffix, ':')) {
		link.stream = (int)(strtoul(strchr(suffix, ':') + 1, NULL, 0) % TRACE_IDS);
		*suffix = '\0';
	}
	cut_spaces(link.key);
	link.device = find_device(parts, link.key);
	return link;
}

static struct links read_links(const struct parts *parts, const char *section)
{
	const struct ini_entry *entry = NULL;
	struct links links = { 0 };

	while ((entry = ini_next(parts->trace, section, entry)))
		*APPEND(links.all, links.count) = make_link(parts, entry);
	return links;
}

static void cleanup_links_clear(struct links *links)
{
	for (size_t i = 0; i < links->count; i++)
		free(links->all[i].key);
	free(links->all);
}

/* As "dap:2" or "address:0x80010000".  Numbers may be written in either base. */
static bool same_step(char *a, char *b)
{
	char *key_a = strsep(&a, ":"), *key_b = strsep(&b, ":");
	uint64_t x, y;

	cut_spaces(key_a);
	cut_spaces(key_b);
	if (strcasecmp(key_a, key_b) != 0 || !a != !b)
		return false;
	if (!a || !strcasecmp(a, b))
		return true;
	return !parse_number(a, &x) && !parse_number(b, &y) && x == y;
}

static bool same_location(const char *one, const char *other)
{
	CLEANUP(free) char *copy_a = xstrdup(one), *copy_b = xstrdup(other);
	char *rest_a = copy_a, *rest_b = copy_b;

	while (rest_a && rest_b) {
		if (!same_step(arm_next_item(&rest_a), arm_next_item(&rest_b)))
			return false;
	}
	return !rest_a && !rest_b;
}

static bool names_source(const struct parts *parts, const char *value, const struct device *source)
{
	const char *location = *value == '@' ? ini_get(source->ini, "device", "location") : NULL;

	if (location)
		return same_location(value + 1, location);
	return !strcasecmp(value, source->name) && find_device(parts, value) == source;
}

static void attach_core(const struct parts *parts, const struct links *cores,
			const struct device *source, struct trace_stream *stream)
{
	struct quality *quality = &parts->input->quality;
	const char *given = parts->input->options->core;
	const struct device *core = NULL;
	struct core_model model;

	for (size_t i = 0; !core && i < cores->count; i++) {
		if (cores->all[i].device && names_source(parts, cores->all[i].value, source))
			core = cores->all[i].device;
	}
	if (core)
		stream->cpu = core->cpu;
	if (core || stream->protocol <= PROTOCOL_PTM)
		stream->memory = (core ?: source) - parts->devices + 1;
	if (stream->protocol > PROTOCOL_PTM)
		return;
	if (!core)
		quality_warn(quality,
			     "%s: [core_trace_sources] gives %s no core that has a device "
			     "file, so it is decoded with the memory of any",
			     parts->trace->name, source->name);
	if (!core_parse(given ?: core ? arm_core_type(core->ini) : "", &model)) {
		stream->core = model.core;
		return;
	}
	stream->core = arm_infer_core(core ? core->ini : NULL, stream);
	if (core)
		quality_warn(
			quality,
			"the core type \"%s\" is unknown, so it is taken to be %s, as its trace "
			"unit suggests; --core NAME gives another",
			arm_core_type(core->ini), core_names[stream->core]);
}

/* By its name or, failing that, by its section's. */
static struct buffer *find_buffer(const struct parts *parts, const char *name)
{
	struct buffer *found = NULL;

	for (struct buffer *b = parts->buffers; b < parts->buffers + parts->nr_buffers; b++) {
		if (!strcasecmp(b->name, name))
			return b;
		if (!found && !strcasecmp(b->section, name))
			found = b;
	}
	return found;
}

/* A buffer that may hold a source's instruction trace, and the line that says so. */
struct place {
	struct buffer *buffer;
	const struct link *link;
	struct id_total total;
};

struct source {
	const struct device *device;
	struct trace_stream stream;
	struct place *places;
	size_t nr_places;
};

static void ignore(struct buffer *buffer, unsigned int trace_id)
{
	id_set_add(buffer->ignored_ids, trace_id % TRACE_IDS);
}

static void add_place(struct source *source, struct buffer *buffer, const struct link *link)
{
	for (size_t i = 0; i < source->nr_places; i++) {
		if (source->places[i].buffer == buffer)
			return;
	}
	if (!buffer->unreadable)
		*APPEND(source->places, source->nr_places) = (struct place){ buffer, link };
}

/* With @qualified, another line names the buffers of the instruction trace. */
static void add_link(struct parts *parts, struct source *source, const struct link *link,
		     bool qualified)
{
	struct quality *quality = &parts->input->quality;
	CLEANUP(free) char *list = xstrdup(link->value);

	for (char *rest = list, *name; (name = arm_next_item(&rest));) {
		struct buffer *buffer = find_buffer(parts, name);

		if (!*name)
			continue;
		if (!buffer) {
			quality_incomplete(quality,
					   "%s: source %s writes to %s, which [trace_buffers] does "
					   "not list",
					   parts->trace->name, link->key, name);
		} else if (!link->stream || (link->stream == ANY_STREAM && !qualified)) {
			add_place(source, buffer, link);
		} else {
			ignore(buffer, source->stream.trace_id + MAX(link->stream, 1));
			quality_warn(quality, "the data trace in %s is not decoded", buffer->name);
		}
	}
}

/* Without [source_buffers], a source may be in any buffer. */
static void find_places(struct parts *parts, const struct links *links, struct source *source)
{
	bool qualified = false;

	for (size_t i = 0; !links->count && i < parts->nr_buffers; i++)
		add_place(source, &parts->buffers[i], NULL);
	for (size_t i = 0; i < links->count; i++)
		qualified |= links->all[i].device == source->device && !links->all[i].stream;
	for (size_t i = 0; i < links->count; i++) {
		if (links->all[i].device == source->device)
			add_link(parts, source, &links->all[i], qualified);
	}
}

static int measure_place(struct place *place, unsigned int trace_id)
{
	struct buffer *buffer = place->buffer;
	CLEANUP(survey_free) struct survey *survey = NULL;
	int err = buffer->totals ? 0 : survey_read(&buffer->stored, UINT64_MAX, &survey);

	if (err)
		return err;
	buffer->totals = buffer->totals ?: xcalloc(TRACE_IDS, sizeof(*buffer->totals));
	for (unsigned int id = 0; survey && id < TRACE_IDS; id++)
		buffer->totals[id] = (struct id_total){ survey->ids[id].bytes,
							survey->ids[id].crc };
	place->total = buffer->totals[buffer->stored.framing == FRAMING_NONE ? 0 : trace_id];
	return 0;
}

/*
 * The buffers of one line are copies, of which the fullest is read.  Those of several lines are
 * separate captures, unless they have the same bytes.
 */
static const struct place *better_place(const struct source *source, const struct place *place)
{
	const struct place *best = place;

	for (const struct place *p = source->places; p < source->places + source->nr_places; p++) {
		bool is_copy = p->link == place->link || (p->total.bytes == place->total.bytes &&
							  p->total.crc == place->total.crc);

		if (is_copy && (p->total.bytes > best->total.bytes ||
				(p->total.bytes == best->total.bytes && p < best)))
			best = p;
	}
	return best == place ? NULL : best;
}

static void add_stream(struct parts *parts, const struct source *source, struct buffer *buffer)
{
	struct quality *quality = &parts->input->quality;
	uint8_t id = source->stream.trace_id;

	for (size_t i = 0; i < buffer->nr_streams; i++) {
		if (buffer->stored.framing == FRAMING_NONE) {
			quality_incomplete(quality,
					   "buffer %s has no frames, so it can have only one "
					   "source; %s is left out",
					   buffer->name, source->device->name);
			return;
		}
		if (buffer->streams[i].trace_id != id)
			continue;
		/* Units that were never set up all have ID 0. */
		quality_warn(quality,
			     "two sources of buffer %s have trace ID 0x%02x; %s is left out",
			     buffer->name, id, source->device->name);
		quality->incomplete |= !!id;
		return;
	}
	*APPEND(buffer->streams, buffer->nr_streams) = source->stream;
}

static int place_source(struct parts *parts, struct source *source)
{
	int err = 0;

	for (size_t i = 0; !err && source->nr_places > 1 && i < source->nr_places; i++)
		err = measure_place(&source->places[i], source->stream.trace_id);
	for (size_t i = 0; !err && i < source->nr_places; i++) {
		const struct place *place = &source->places[i],
				   *better = better_place(source, place);

		if (!better) {
			add_stream(parts, source, place->buffer);
		} else if (place->total.bytes) {
			ignore(place->buffer, source->stream.trace_id);
			quality_warn(&parts->input->quality,
				     "a source that is in both %s and %s is read only from %s",
				     better->buffer->name, place->buffer->name,
				     better->buffer->name);
		}
	}
	return err;
}

/* What a source that is left out has traced is skipped, which makes the result inexact. */
static int add_source(struct parts *parts, const struct links *links, const struct links *cores,
		      const struct device *device)
{
	struct source source = { device, { .cpu = -1 } };
	int err = 0, flaw = arm_read_source(device->ini, &source.stream);
	CLEANUP(free) char *why = flaw ? xstrdup(failure()) : NULL;

	if (!flaw || flaw == -ENOKEY)
		find_places(parts, links, &source);
	/* Without frames, no trace ID is needed. */
	if (flaw == -ENOKEY && source.nr_places == 1 &&
	    source.places->buffer->stored.framing == FRAMING_NONE)
		flaw = 0;
	if (flaw) {
		quality_warn(&parts->input->quality, "%s; its trace is left out", why);
	} else {
		attach_core(parts, cores, device, &source.stream);
		err = place_source(parts, &source);
	}
	free(source.places);
	return err;
}

int arm_assign_sources(struct parts *parts)
{
	CLEANUP(links_clear) struct links links = read_links(parts, "source_buffers");
	CLEANUP(links_clear) struct links cores = read_links(parts, "core_trace_sources");
	CLEANUP(free) bool *added = xcalloc(parts->nr_devices + 1, sizeof(*added));
	int err = 0;

	for (size_t i = 0; !err && !links.count && i < parts->nr_devices; i++) {
		if (arm_is_source(parts->devices[i].ini))
			err = add_source(parts, &links, &cores, &parts->devices[i]);
	}
	for (size_t i = 0; !err && i < links.count; i++) {
		const struct device *device = links.all[i].device;

		if (!device) {
			quality_warn(&parts->input->quality,
				     "%s: no device file describes %s; its trace is left out",
				     parts->trace->name, links.all[i].key);
		} else if (!added[device - parts->devices]) {
			added[device - parts->devices] = true;
			err = add_source(parts, &links, &cores, device);
		}
	}
	return err;
}
