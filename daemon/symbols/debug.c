// SPDX-License-Identifier: MIT
/* Finds separate debug files. */
#include "symbols/internal.h"

#include <elfutils/libdwelf.h>
#include <string.h>

#include "util/file.h"
#include "util/limits.h"

/* Adopts the file at @path, which it frees, if that belongs to the image. */
static bool try_debug(struct image *image, const char *root, char *path, uint32_t crc)
{
	CLEANUP(free) char *owned = path;
	CLEANUP(image_put) struct image *debug = NULL;
	CLEANUP(free) char *joined = xasprintf("%s/%s", root, owned);
	/* Another process's root is a link that only the kernel can follow. */
	int fd = strncmp(root, "/proc/", strlen("/proc/")) ? file_open_inside(root, owned) :
							     file_open_regular(AT_FDCWD, joined, 0);

	if (fd < 0)
		return false;
	debug = image_from_fd(fd, joined);
	if (*image_build_id(image) ?
		    strcmp(image_build_id(image), image_build_id(debug)) != 0 :
		    image_size(debug) > LIMIT_ELF_SECTION || image_checksum(debug) != crc)
		return false;
	image_set_debug(image, TAKE(debug));
	return true;
}

/* Where GDB looks for the file that .gnu_debuglink names. */
static void follow_link(struct image *image, const char *root, const char *path)
{
	static const char *const patterns[] = { "%.*s/%s", "%.*s/.debug/%s",
						"usr/lib/debug%.*s/%s" };
	CLEANUP(elf_end) Elf *elf = image_elf(image);
	const char *slash = strrchr(path, '/'), *link;
	GElf_Word crc;

	link = elf && slash ? dwelf_elf_gnu_debuglink(elf, &crc) : NULL;
	if (!link || strchr(link, '/'))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++) {
		if (i == 0 && !strcmp(link, slash + 1))
			continue;
		if (try_debug(image, root, xasprintf(patterns[i], (int)(slash - path), path, link),
			      crc))
			return;
	}
}

void image_find_debug(struct image *image, const char *root, const char *path)
{
	static const char *const patterns[] = {
		"usr/lib/debug/.build-id/%.2s/%s.debug", ".build-id/%.2s/%s.debug",
		".build-id/%.2s/%s/debug", /* perf's cache */
	};
	const char *id = image_build_id(image);

	for (size_t i = 0; !image->debug && *id && i < ARRAY_SIZE(patterns); i++)
		try_debug(image, root, xasprintf(patterns[i], id, id + 2), 0);
	if (!image->debug && path)
		follow_link(image, root, path);
}
