// SPDX-License-Identifier: MIT
#include "storage/symfs.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>

#include "util/file.h"
#include "symbols/internal.h"

struct symfs_top {
	const char *dir;
	bool listed;
	struct top_file {
		char *name, *build_id;
	} * files;
	size_t count;
};

struct symfs_top *symfs_top_new(const char *dir)
{
	struct symfs_top *top = dir ? xcalloc(1, sizeof(*top)) : NULL;

	if (top)
		top->dir = dir;
	return top;
}

void symfs_top_free(struct symfs_top *top)
{
	if (!top)
		return;
	for (size_t i = 0; i < top->count; i++) {
		free(top->files[i].name);
		free(top->files[i].build_id);
	}
	free(top->files);
	free(top);
}

int symfs_top_open_name(const struct symfs_top *top, const char *path)
{
	return top ? file_open_inside(top->dir, basename(path)) : -ENOENT;
}

/* A separate debug file has the program's build ID, and empty sections in place of its code. */
static bool is_debug_file(struct image *image)
{
	CLEANUP(elf_end) Elf *elf = image_elf(image);
	Elf_Scn *section = NULL;
	GElf_Shdr header;

	while (elf && (section = elf_nextscn(elf, section))) {
		if (gelf_getshdr(section, &header) && header.sh_flags & SHF_EXECINSTR)
			return header.sh_type == SHT_NOBITS;
	}
	return false;
}

static void add_file(struct symfs_top *top, const char *name)
{
	int fd = file_open_inside(top->dir, name);
	CLEANUP(image_put) struct image *image = fd < 0 ? NULL : image_from_fd(fd, name);

	if (image && *image_build_id(image) && !is_debug_file(image))
		*APPEND(top->files, top->count) =
			(struct top_file){ xstrdup(name), xstrdup(image_build_id(image)) };
}

static void list_files(struct symfs_top *top)
{
	DIR *dir = opendir(top->dir);
	const struct dirent *entry;

	top->listed = true;
	if (!dir)
		return;
	for (size_t seen = 0; seen < LIMIT_SYMFS_FILES && (entry = readdir(dir)); seen++)
		add_file(top, entry->d_name);
	closedir(dir);
}

int symfs_top_open_id(struct symfs_top *top, const char *build_id)
{
	if (!top || !*build_id)
		return -ENOENT;
	if (!top->listed)
		list_files(top);
	for (size_t i = 0; i < top->count; i++) {
		const char *id = top->files[i].build_id;

		if (!strncmp(id, build_id, MIN(strlen(id), strlen(build_id))))
			return file_open_inside(top->dir, top->files[i].name);
	}
	return -ENOENT;
}
