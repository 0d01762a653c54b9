// SPDX-License-Identifier: MIT
/* Finds separate debug files. */
#include "symbols/debug.h"

#include <elfutils/libdwelf.h>
#include <string.h>
#include <unistd.h>

#include "util/file.h"
#include "util/limits.h"
#include "symbols/internal.h"

/* The file at @path, which it frees, under @root. */
static struct image *open_under(const char *root, char *path)
{
	CLEANUP(free) char *owned = path;
	CLEANUP(free) char *joined = xasprintf("%s/%s", root, owned);
	/* Another process's root is a link that only the kernel can follow. */
	int fd = strncmp(root, "/proc/", strlen("/proc/")) ? file_open_inside(root, owned) :
							     file_open_regular(AT_FDCWD, joined, 0);

	return fd < 0 ? NULL : image_from_fd(fd, joined);
}

/* The same, if it has the build ID @id; or where that is "", the checksum @crc. */
static struct image *open_matching(const char *root, char *path, const char *id, uint32_t crc)
{
	CLEANUP(image_put) struct image *debug = open_under(root, path);

	if (!debug || (*id ? strcmp(id, image_build_id(debug)) != 0 :
			     image_size(debug) > LIMIT_ELF_SECTION || image_checksum(debug) != crc))
		return NULL;
	return TAKE(debug);
}

static struct image *find_by_id(const char *root, const char *id)
{
	static const char *const patterns[] = {
		"usr/lib/debug/.build-id/%.2s/%s.debug", ".build-id/%.2s/%s.debug",
		".build-id/%.2s/%s/debug", /* perf's cache */
		"%.2s%s/debuginfo", /* debuginfod's */
	};
	struct image *found = NULL;

	for (size_t i = 0; !found && *id && i < ARRAY_SIZE(patterns); i++)
		found = open_matching(root, xasprintf(patterns[i], id, id + 2), id, 0);
	return found;
}

/* Where GDB looks for the file that .gnu_debuglink names. */
static struct image *follow_link(struct image *image, const char *root, const char *path)
{
	static const char *const patterns[] = { "%.*s/%s", "%.*s/.debug/%s",
						"usr/lib/debug%.*s/%s" };
	CLEANUP(elf_end) Elf *elf = image_elf(image);
	const char *slash = strrchr(path, '/'), *link;
	struct image *found = NULL;
	GElf_Word crc;

	link = elf && slash ? dwelf_elf_gnu_debuglink(elf, &crc) : NULL;
	if (!link || strchr(link, '/'))
		return NULL;
	for (size_t i = !strcmp(link, slash + 1); !found && i < ARRAY_SIZE(patterns); i++)
		found = open_matching(root, xasprintf(patterns[i], (int)(slash - path), path, link),
				      image_build_id(image), crc);
	return found;
}

Elf_Scn *elf_section_named(Elf *elf, const char *name)
{
	Elf_Scn *section = NULL;
	size_t names;

	if (!elf || elf_getshdrstrndx(elf, &names) || !elf_section_data(elf_getscn(elf, names)))
		return NULL;
	while ((section = elf_nextscn(elf, section))) {
		GElf_Shdr header;

		if (gelf_getshdr(section, &header) && header.sh_type != SHT_NOBITS &&
		    !strcmp(elf_strptr(elf, names, header.sh_name) ?: "", name))
			break;
	}
	return section;
}

/* .gnu_debugaltlink holds a path, for the caller to free, and then a build ID. */
static char *read_shared_link(struct image *holder, char id[BUILD_ID_TEXT_SIZE])
{
	CLEANUP(elf_end) Elf *elf = image_elf(holder);
	Elf_Data *data = elf_section_data(elf_section_named(elf, ".gnu_debugaltlink"));
	size_t at = data ? strnlen(data->d_buf, data->d_size) + 1 : 0;

	if (!data || at >= data->d_size)
		return NULL;
	for (size_t i = 0; i < MIN(data->d_size - at, BUILD_ID_TEXT_SIZE / 2); i++)
		sprintf(id + 2 * i, "%02x", ((const uint8_t *)data->d_buf)[at + i]);
	return xstrdup(data->d_buf);
}

bool image_holds_dwarf(struct image *image)
{
	CLEANUP(elf_end) Elf *elf = image_elf(image);

	return elf_section_named(elf, ".debug_info") || elf_section_named(elf, ".zdebug_info");
}

struct image *image_shared_debug(struct image *holder)
{
	struct image *next = image_debug(holder);
	char id[BUILD_ID_TEXT_SIZE];
	CLEANUP(free) char *link = next ? read_shared_link(holder, id) : NULL;

	return link && !strcmp(id, image_build_id(next)) ? next : NULL;
}

struct image *image_own_debug(struct image *image)
{
	return image_shared_debug(image) ? NULL : image_debug(image);
}

/* @path is the holder's own within @root, or NULL. */
static void find_shared(struct image *holder, const char *root, const char *path)
{
	char id[BUILD_ID_TEXT_SIZE] = "";
	CLEANUP(free) char *link = image_debug(holder) ? NULL : read_shared_link(holder, id);
	const char *slash = path ? strrchr(path, '/') : NULL;
	struct image *found;

	if (!link)
		return;
	found = find_by_id(root, id);
	if (!found && *link == '/')
		found = open_matching(root, xstrdup(link), id, 0);
	else if (!found && slash)
		found = open_matching(root, xasprintf("%.*s/%s", (int)(slash - path), path, link),
				      id, 0);
	if (found)
		image_set_debug(holder, found);
}

static struct image *find_own(struct image *image, const char *root, const char *path)
{
	return find_by_id(root, image_build_id(image)) ?:
		       path			       ? follow_link(image, root, path) :
							 NULL;
}

static void complete_chain(struct image *image, const char *root, const char *path)
{
	struct image *debug = image_own_debug(image);

	if (!debug)
		find_shared(image, root, path);
	else if (!strncmp(image_name(debug), root, strlen(root)))
		find_shared(debug, root, image_name(debug) + strlen(root));
	else
		find_shared(debug, root, NULL);
}

void image_find_debug(struct image *image, const char *root, const char *path)
{
	if (!image_debug(image))
		image_set_debug(image, find_own(image, root, path));
	complete_chain(image, root, path);
}

/* Where libdebuginfod keeps what it has fetched, for the caller to free; NULL if nowhere. */
static char *debuginfod_cache(void)
{
	const char *given = getenv("DEBUGINFOD_CACHE_PATH"), *home = getenv("HOME");
	const char *caches = getenv("XDG_CACHE_HOME");
	CLEANUP(free) char *old = home ? xasprintf("%s/.debuginfod_client_cache", home) : NULL;

	if (given)
		return xstrdup(given);
	if (old && !access(old, F_OK))
		return TAKE(old);
	if (caches)
		return xasprintf("%s/debuginfod_client", caches);
	return home ? xasprintf("%s/.cache/debuginfod_client", home) : NULL;
}

static bool has_dwarf(struct image *image)
{
	CLEANUP(elf_end) Elf *elf = image_elf(image);

	return elf_section_named(elf, ".debug_info") || elf_section_named(elf, ".zdebug_info");
}

/* Whether it has found one with DWARF. */
static bool supply_from(struct image *image, const char *root, const char *path)
{
	CLEANUP(image_put) struct image *found = find_own(image, root, path);
	bool whole = found && has_dwarf(found);

	if (whole || (found && !image_debug(image)))
		image_set_debug(image, TAKE(found));
	return whole;
}

void image_supply_debug(struct image *image, const char *symfs, const char *path)
{
	CLEANUP(free) char *cache = debuginfod_cache();

	if (cache && access(cache, F_OK))
		free(TAKE(cache));
	if (!(symfs && supply_from(image, symfs, path)) && cache)
		supply_from(image, cache, NULL);
	if (symfs)
		complete_chain(image, symfs, path);
	if (cache)
		complete_chain(image, cache, NULL);
}
