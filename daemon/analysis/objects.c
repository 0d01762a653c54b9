// SPDX-License-Identifier: MIT
#include "analysis/objects.h"

#include <string.h>

#include "util/log.h"
#include "util/text.h"

#define LISTED_OBJECTS 8

bool image_is_program(struct image *image)
{
	const char *file = basename(image_name(image));
	const char *suffix = strstr(file, ".so");

	return *file != '[' && !(suffix && (!suffix[3] || suffix[3] == '.'));
}

/* How well @image matches @name, which may also be a local copy whose build ID is @local. */
static int match(struct image *image, const char *name, const char *local)
{
	const char *path = image_name(image), *build_id = image_build_id(image);

	if (*build_id && (!strcmp(build_id, name) || !strcmp(build_id, local)))
		return 3;
	return !strcmp(path, name) ? 2 : !strcmp(basename(path), name);
}

static int refuse_name(struct image *const *images, size_t count, const char *name,
		       const char *problem)
{
	CLEANUP(free) char *list = xstrdup("");

	for (size_t i = 0; i < MIN(count, LISTED_OBJECTS); i++) {
		const char *build_id = image_build_id(images[i]);
		CLEANUP(free) char *before = list;

		list = xasprintf("%s%s %s (%s)", before, i ? "," : "", image_name(images[i]),
				 *build_id ? build_id : "no build ID");
	}
	return fail(ENOENT,
		    "%s \"%s\" ran, so the profile is refused; --object takes the path or "
		    "build ID of:%s",
		    problem, name, list);
}

int find_object(struct image *const *images, size_t count, const char *name)
{
	CLEANUP(image_put) struct image *copy = NULL;
	CLEANUP(free) char *shown = text_printable(name);
	const char *local = image_open(name, name, &copy) ? "" : image_build_id(copy);
	int best = 0, ties = 0, chosen = 0;

	for (size_t i = 0; i < count; i++) {
		int score = match(images[i], shown, local);

		ties = score > best ? 0 : ties + (score == best);
		if (score > best) {
			best = score;
			chosen = i;
		}
	}
	if (!best || ties)
		return refuse_name(images, count, shown, best ? "more than one" : "no code of");
	return chosen;
}
