// SPDX-License-Identifier: MIT
#include "storage/store/survey.h"

#include <ctype.h>
#include <dirent.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/file.h"
#include "storage/private.h"

DEFINE_CLEANUP(DIR *, closedir)

bool store_is_automatic(const char *name)
{
	return isdigit((unsigned char)*name) && strstr(name, STORE_AUTOMATIC);
}

/* Not the text files, which someone may edit in place. */
static bool is_shared_kind(const char *name)
{
	const char *dot = strrchr(name, '.');

	return !strncmp(name, "image-", strlen("image-")) || (dot && !strcmp(dot, ".bin"));
}

static void add_files(struct survey *survey, int snapshot)
{
	CLEANUP(free) char *dir = xasprintf("%s/%s", survey->dir, survey->names[snapshot]);
	CLEANUP(closedir) DIR *entries = opendir(dir);
	bool automatic = store_is_automatic(survey->names[snapshot]);
	const struct dirent *entry;
	struct stat st;

	while (entries && (entry = readdir(entries))) {
		const char *name = entry->d_name;

		if (fstatat(dirfd(entries), name, &st, AT_SYMLINK_NOFOLLOW) || !S_ISREG(st.st_mode))
			continue;
		*APPEND(survey->files, survey->nr_files) = (struct surveyed_file){
			st.st_ino,
			st.st_size,
			MAX(st.st_size, (off_t)st.st_blocks * 512),
			st.st_nlink - automatic,
			automatic ? snapshot : -1,
			is_shared_kind(name) ? xasprintf("%s/%s", dir, name) : NULL,
		};
	}
}

static int by_number(const void *a, const void *b)
{
	return COMPARE(strtoul(*(char *const *)a, NULL, 10), strtoul(*(char *const *)b, NULL, 10));
}

static int by_size(const void *left, const void *right)
{
	const struct surveyed_file *a = left, *b = right;

	return COMPARE(a->size, b->size) ?: COMPARE(a->inode, b->inode);
}

static void join_links(struct survey *survey)
{
	struct surveyed_file *last = survey->files;

	qsort(survey->files, survey->nr_files, sizeof(*last), by_size);
	for (struct surveyed_file *f = last + 1; f < survey->files + survey->nr_files; f++) {
		if (by_size(last, f)) {
			*++last = *f;
			continue;
		}
		last->other_links -= f->last_automatic >= 0;
		last->last_automatic = MAX(last->last_automatic, f->last_automatic);
		free(f->path);
	}
	survey->nr_files = last + 1 - survey->files;
}

void survey_take(struct survey *survey, const char *dir)
{
	CLEANUP(closedir) DIR *entries = opendir(dir);
	const struct dirent *entry;

	*survey = (struct survey){ xstrdup(dir) };
	while (entries && (entry = readdir(entries))) {
		if (*entry->d_name != '.')
			*APPEND(survey->names, survey->nr_names) = xstrdup(entry->d_name);
	}
	if (survey->nr_names)
		qsort(survey->names, survey->nr_names, sizeof(*survey->names), by_number);
	for (size_t i = 0; i < survey->nr_names; i++)
		add_files(survey, (int)i);
	if (survey->nr_files)
		join_links(survey);
}

void survey_clear(struct survey *survey)
{
	for (size_t i = 0; i < survey->nr_names; i++)
		free(survey->names[i]);
	for (size_t i = 0; i < survey->nr_files; i++)
		free(survey->files[i].path);
	free(survey->names);
	free(survey->files);
	free(survey->dir);
	*survey = (struct survey){ 0 };
}

/* A link has the rights of its target, so those must be what the new file would get. */
static bool has_rights(int fd, const char *path, struct readers readers)
{
	struct stat st;

	if (!readers_equal(private_readers(strrchr(path, '/')), readers) || fstat(fd, &st) ||
	    st.st_uid != geteuid() || (st.st_mode & (S_IWGRP | S_IWOTH)))
		return false;
	return readers.restricted ? readers_are_granted(readers, fd) : st.st_mode & S_IROTH;
}

struct surveyed_file *survey_find_twin(const struct survey *survey, const char *name, uint64_t size,
				       content_test same, void *context)
{
	size_t low = 0, high = survey->nr_files;

	if (!size || !is_shared_kind(name))
		return NULL;
	while (low < high) {
		size_t middle = (low + high) / 2;

		if (survey->files[middle].size < size)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low < survey->nr_files && survey->files[low].size == size; low++) {
		struct surveyed_file *file = &survey->files[low];
		CLEANUP(close)
		int fd = file->path ? file_open_regular(AT_FDCWD, file->path, O_NOFOLLOW) : -1;

		if (fd >= 0 && same(fd, context) &&
		    has_rights(fd, file->path, private_readers(name)))
			return file;
	}
	return NULL;
}
