// SPDX-License-Identifier: MIT
/* Reads the manifest's "images". */
#include "storage/snapshot/internal.h"

#include "util/file.h"
#include "util/limits.h"
#include "util/log.h"
#include "symbols/debug.h"
#include "symbols/excerpt/excerpt.h"
#include "symbols/symbols.h"
#include "symbols/trim.h"

/* NULL if there is no such file, or after noting why it cannot be used.  Then it may set *@why. */
static struct image *open_file(struct snapshot_reader *reader, json_t *entry, const char *key,
			       const char **why)
{
	json_t *described = json_object_get(entry, key);
	const char *name = json_get_text(entry, "name");
	struct image *image = NULL;
	int err = json_object_get(described, "withheld") ? -ENOKEY : 0;

	if (!described && !why)
		return NULL;
	err = err ?: stored_file_open(reader, described, name, &image);
	if (err && err != -ENOKEY)
		mark_damaged(reader);
	if (err && why)
		*why = err == -ENOKEY ?
			       "its file is private, and you may not read it; " PRIVATE_ADVICE :
			       "its copy in the snapshot is damaged";
	else if (err == -ENOKEY)
		quality_warn(&reader->input->quality,
			     "%s lacks some names and lines, since its debug file is private; %s",
			     name, PRIVATE_ADVICE);
	return image;
}

static struct image *unpack_pages(struct image *packed, json_t *entry)
{
	struct image *image = image_from_pages(json_integer_value(json_object_get(entry, "size")),
					       image_name(packed));
	uint8_t page[IMAGE_PAGE];
	json_t *value;
	size_t i;

	image_set_readers(image, image_readers(packed));
	json_array_foreach(json_object_get(entry, "pages"), i, value) {
		if (image_read(packed, (uint64_t)i * IMAGE_PAGE, page, IMAGE_PAGE) == IMAGE_PAGE)
			image_add_page(image, json_integer_value(value), page);
	}
	json_array_foreach(json_object_get(entry, "symbols"), i, value)
		image_add_symbol(image, json_integer_value(json_array_get(value, 0)),
				 json_integer_value(json_array_get(value, 1)),
				 json_string_value(json_array_get(value, 2)));
	return image;
}

static struct image *unpack_patch(struct snapshot_reader *reader, struct image *packed,
				  json_t *entry)
{
	uint64_t number = json_integer_value(json_object_get(entry, "patches"));
	uint64_t offset = json_integer_value(json_object_get(entry, "offset"));
	size_t len = MIN(image_size(packed), LIMIT_PATCH);
	CLEANUP(free) uint8_t *bytes = xcalloc(len + 1, 1);
	struct image *image;

	reader->unpacked += len;
	if (number >= reader->nr_images || offset > LIMIT_IMAGE_SIZE ||
	    reader->unpacked > LIMIT_UNPACKED ||
	    image_read(packed, 0, bytes, len) != image_size(packed)) {
		failure_set("a patch of %s is malformed", image_name(packed));
		mark_damaged(reader);
		return image_absent(image_name(packed), "its copy in the snapshot is damaged");
	}
	if (image_why_absent(reader->images[number]))
		return image_get(reader->images[number]);
	image = image_patched(reader->images[number], offset, bytes, len);
	image_set_readers(image, image_readers(packed));
	return image;
}

/* Takes @fd, unless that is a failure.  NULL unless the file has the entry's build ID. */
static struct image *same_build(int fd, json_t *entry)
{
	const char *name = json_get_text(entry, "name"), *id = json_get_text(entry, "build_id");
	CLEANUP(image_put) struct image *image = fd < 0 ? NULL : image_from_fd(fd, name);

	return image && !strcmp(image_build_id(image), id) ? TAKE(image) : NULL;
}

/* A file that the snapshot lacks, or has only an excerpt of, may be under --symfs. */
static struct image *find_elsewhere(const struct input *input, json_t *entry)
{
	const char *name = json_get_text(entry, "name"), *id = json_get_text(entry, "build_id");

	if (!input->symfs || !*id)
		return NULL;
	return same_build(file_open_inside(input->symfs, name), entry) ?:
		       same_build(symfs_top_open_id(input->symfs_top, id), entry);
}

/* Only a file with a build ID can be found elsewhere. */
static struct image *not_stored(json_t *entry, const char *why)
{
	bool findable = *json_get_text(entry, "build_id") && !strstr(why, "--symfs");
	CLEANUP(free)
	char *text = xasprintf("%s%s", why, findable ? "; --symfs DIR can supply it" : "");

	return image_absent(json_get_text(entry, "name"), text);
}

/* The file under --symfs may have been stripped of what the excerpt has. */
static struct image *find_whole(const struct input *input, json_t *entry)
{
	CLEANUP(image_put) struct image *image = find_elsewhere(input, entry);
	const char *section = json_object_get(entry, "debug") ? ".debug_info" : ".symtab";

	if (!image)
		return NULL;
	image_supply_debug(image, input->symfs, image_name(image));
	return image_has_section(image, section) ||
			       image_has_section(image_own_debug(image), section) ?
		       TAKE(image) :
		       NULL;
}

static void read_names(struct snapshot_reader *reader, json_t *entry, struct image *image)
{
	CLEANUP(image_put) struct image *file = open_file(reader, entry, "names", NULL);
	size_t len = file ? MIN(image_size(file), LIMIT_ELF_SECTION) : 0;
	CLEANUP(free) uint8_t *names = xcalloc(len + 1, 1);

	if (!file)
		return;
	/* A later snapshot of this one takes the names' readers from the image. */
	image_set_readers(image, readers_common(image_readers(image), image_readers(file)));
	if (image_read(file, 0, names, len) != image_size(file) ||
	    !excerpt_load_names(image, names, len)) {
		failure_set("the names of %s are malformed", image_name(image));
		mark_damaged(reader);
	}
}

static void read_debug(struct snapshot_reader *reader, json_t *entry, struct image *image)
{
	const char *missing = json_get_text(entry, "lines_missing");
	struct image *own = open_file(reader, entry, "debug", NULL);
	struct image *shared = open_file(reader, entry, "dwz", NULL);

	if (own)
		image_set_debug(image, own);
	if (shared)
		image_set_debug(own ?: image, shared);
	if (*missing)
		quality_warn(&reader->input->quality,
			     "%s lacks some source lines: %s; give --symfs its debug file",
			     image_name(image), missing);
}

static struct image *read_image(struct snapshot_reader *reader, json_t *entry)
{
	const char *name = json_get_text(entry, "name"), *why = json_get_text(entry, "absent");
	bool partial = json_is_true(json_object_get(entry, "partial")), stored = !*why;
	CLEANUP(image_put)
	struct image *image = stored ? open_file(reader, entry, "file", &why) : NULL;
	struct image *whole;

	if (image && json_object_get(entry, "pages"))
		return unpack_pages(image, entry);
	if (image && json_object_get(entry, "patches"))
		return unpack_patch(reader, image, entry);
	whole = image && partial ? find_whole(reader->input, entry) : NULL;
	if (whole)
		return whole;
	partial &= !!image;
	image = image ?: find_elsewhere(reader->input, entry);
	if (!image && stored)
		quality_warn(&reader->input->quality, "no code for %s: %s", name, why);
	if (!image)
		return not_stored(entry, why);

	read_debug(reader, entry, image);
	image_supply_debug(image, reader->input->symfs, name);
	if (partial) {
		image_set_partial(image);
		read_names(reader, entry, image);
	}
	return TAKE(image);
}

int images_read(struct snapshot_reader *reader, json_t *manifest)
{
	json_t *list = json_object_get(manifest, "images"), *entry;
	size_t i;

	if (json_array_size(list) > LIMIT_IMAGES)
		return fail(E2BIG, "more than %d images", LIMIT_IMAGES);
	json_array_foreach(list, i, entry) {
		struct image *image = read_image(reader, entry);

		*APPEND(reader->images, reader->nr_images) = image;
	}
	return 0;
}
