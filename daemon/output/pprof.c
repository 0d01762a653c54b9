// SPDX-License-Identifier: MIT
/*
 * A pprof profile.  Protocol buffers that follow each other read as one, with their lists joined,
 * so it is written as many small ones.
 */
#include <unistd.h>
#include <zlib.h>

#include "util/log.h"
#include "symbols/lines.h"
#include "output/export.h"
#include "pprof.pb-c.h"

struct writer {
	gzFile file;
	uint8_t *packed;
	size_t room;
	int64_t nr_strings;
	struct image **images; /* a mapping's ID is its index plus one, as is a label's */
	size_t nr_images;
	bool with_lines;
	struct pair_map strings; /* by address: its index */
	struct pair_map functions; /* by the addresses of its name and its file: its ID */
};

/* In one piece: pprof__profile__pack_to_buffer() would call gzwrite() for each number. */
static void put(struct writer *writer, const Pprof__Profile *profile)
{
	size_t len = pprof__profile__get_packed_size(profile);

	if (len > writer->room) {
		writer->room = 2 * len;
		writer->packed = xrealloc(writer->packed, writer->room, 1);
	}
	gzwrite(writer->file, writer->packed, pprof__profile__pack(profile, writer->packed));
}

/* Writes a profile with the fields given. */
#define PUT(writer, ...) \
	put(writer, &(Pprof__Profile){ PROTOBUF_C_MESSAGE_INIT(&pprof__profile__descriptor), \
				       __VA_ARGS__ })
/* Adds one element to one of its lists. */
#define PUT_ONE(writer, list, element) \
	PUT(writer, .n_##list = 1, .list = (__typeof__(element)[]){ element })

static int64_t put_string(struct writer *writer, const char *text)
{
	PUT_ONE(writer, string_table, (char *)text);
	return writer->nr_strings++;
}

static int64_t put_sample_type(struct writer *writer, const char *name)
{
	Pprof__ValueType type = PPROF__VALUE_TYPE__INIT;

	type.type = put_string(writer, name);
	type.unit = put_string(writer, "count");
	PUT_ONE(writer, sample_type, &type);
	return type.type;
}

/* Each image is a mapping at address 0, so that addresses are file offsets. */
static uint64_t put_mapping(struct writer *writer, struct image *image)
{
	Pprof__Mapping mapping = PPROF__MAPPING__INIT;

	for (size_t i = writer->nr_images; i--;) {
		if (writer->images[i] == image)
			return i + 1;
	}
	*APPEND(writer->images, writer->nr_images) = image;
	mapping.id = writer->nr_images;
	mapping.memory_limit = image_size(image);
	mapping.filename = put_string(writer, image_name(image));
	mapping.build_id = put_string(writer, image_build_id(image));
	mapping.has_functions = true;
	mapping.has_filenames = mapping.has_line_numbers = mapping.has_inline_frames =
		writer->with_lines && image_has_lines(image);
	PUT_ONE(writer, mapping, &mapping);
	return mapping.id;
}

/* For a @text that stays where it is; NULL is "". */
static int64_t put_once(struct writer *writer, const char *text)
{
	struct pair *known = text ? pair_map_get(&writer->strings, (uintptr_t)text, 0) : NULL;

	if (known && !known->first)
		known->first = put_string(writer, text);
	return known ? known->first : 0;
}

static uint64_t put_function(struct writer *writer, const char *name, const char *file)
{
	struct pair *known = pair_map_get(&writer->functions, (uintptr_t)name, (uintptr_t)file);
	Pprof__Function function = PPROF__FUNCTION__INIT;

	if (!known->first) {
		function.id = known->first = writer->functions.count;
		function.name = put_once(writer, name);
		function.filename = put_once(writer, file);
		PUT_ONE(writer, function, &function);
	}
	return known->first;
}

/* Innermost first.  A function's calls stand at the line that declares it. */
static size_t frames_of(const struct writer *writer, const struct call_label *label,
			struct source_frame frames[SOURCE_MAX_FRAMES])
{
	const struct function *function = label->function;
	const struct source_function *source = NULL;
	size_t count = 1;

	if (label->is_place) {
		count = image_source_frames(function->image, label->offset, frames,
					    SOURCE_MAX_FRAMES);
	} else {
		if (writer->with_lines && function && function->symbol)
			source = image_source_function(function->image, function->symbol->start);
		frames[0].at = source ? source->declared : (struct source_line){ 0 };
		if (function && function->python)
			frames[0].at.file = python_file(function_name(function));
	}
	frames[count - 1].name = function && function->symbol ? function_name(function) :
								label->name;
	return count;
}

static void put_label(struct writer *writer, const struct call_label *label)
{
	Pprof__Line lines[SOURCE_MAX_FRAMES], *pointers[SOURCE_MAX_FRAMES];
	Pprof__Location location = PPROF__LOCATION__INIT;
	struct source_frame frames[SOURCE_MAX_FRAMES];

	location.id = label->index + 1;
	location.n_line = frames_of(writer, label, frames);
	location.line = pointers;
	for (size_t i = 0; i < location.n_line; i++) {
		pprof__line__init(pointers[i] = &lines[i]);
		lines[i].function_id = put_function(writer, frames[i].name, frames[i].at.file);
		lines[i].line = frames[i].at.line;
	}
	if (label->function && label->function->image)
		location.mapping_id = put_mapping(writer, label->function->image);
	if (label->is_place)
		location.address = label->offset;
	else if (label->function && label->function->symbol)
		location.address = label->function->symbol->start;
	PUT_ONE(writer, location, &location);
}

static void put_samples(struct writer *writer, const struct calltree *tree)
{
	CLEANUP(free) uint64_t *path = xcalloc(CALLTREE_MAX_PATH, sizeof(*path));
	Pprof__Label thread = PPROF__LABEL__INIT, *labels = &thread;
	Pprof__Sample sample = PPROF__SAMPLE__INIT;

	thread.key = put_string(writer, "thread");
	sample.location_id = path;
	sample.label = &labels;
	sample.n_value = 2;
	for (size_t node = 1; node < tree->nr_nodes; node++) {
		int64_t values[] = { tree->nodes[node].calls, tree->nodes[node].instructions };

		if (!values[0] && !values[1])
			continue;
		sample.value = values;
		sample.n_location_id = calltree_path(tree, node, path) - 1;
		thread.str = put_once(writer, tree->labels[path[sample.n_location_id]]->name);
		sample.n_label = !!*tree->labels[path[sample.n_location_id]]->name;
		for (size_t i = 0; i < sample.n_location_id; i++)
			path[i]++;
		PUT_ONE(writer, sample, &sample);
	}
}

static void put_profile(struct writer *writer, const struct calltree *tree, const char *comment)
{
	const struct call_node *hottest = tree->nodes;

	put_string(writer, "");
	put_sample_type(writer, "calls");
	PUT(writer, .default_sample_type = put_sample_type(writer, "instructions"));
	if (comment)
		PUT_ONE(writer, comment, put_string(writer, comment));

	/* pprof titles the profile after the first mapping. */
	for (size_t i = 1; i < tree->nr_nodes; i++) {
		if (tree->nodes[i].instructions > hottest->instructions)
			hottest = &tree->nodes[i];
	}
	if (hottest->instructions && tree->labels[hottest->label]->function->image)
		put_mapping(writer, tree->labels[hottest->label]->function->image);

	for (size_t i = 0; i < tree->nr_labels; i++)
		put_label(writer, tree->labels[i]);
	put_samples(writer, tree);
}

int export_pprof(struct export_job *job)
{
	CLEANUP(calltree_clear) struct calltree tree = { 0 };
	struct writer writer = { 0 };
	int err = export_calltree(job, &tree);

	if (err)
		return err;
	writer.with_lines = job->detail == CALLTREE_LINES;
	writer.file = gzdopen(dup(fileno(job->out)), "wb1");
	if (!writer.file)
		return fail_errno("cannot start to compress the profile: %m");
	gzbuffer(writer.file, 128 * KIB);
	put_profile(&writer, &tree, job->incomplete);
	free(writer.images);
	free(writer.packed);
	free(writer.strings.slots);
	free(writer.functions.slots);
	gzerror(writer.file, &err);
	if (gzclose(writer.file) != Z_OK || err)
		return fail_errno("cannot write the profile: %m");
	return 0;
}
