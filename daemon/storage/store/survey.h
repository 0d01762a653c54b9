/* SPDX-License-Identifier: MIT */
/* What the store holds, with each file counted once, however many snapshots share it. */
#ifndef CSMON_STORAGE_STORE_SURVEY_H
#define CSMON_STORAGE_STORE_SURVEY_H

#include "util/util.h"

/* In the name of an automatic snapshot. */
#define STORE_AUTOMATIC "-auto-"

struct surveyed_file {
	ino_t inode;
	uint64_t size, footprint;
	nlink_t other_links; /* those that are not in automatic snapshots */
	int last_automatic; /* the newest of those that has it, or -1 */
	char *path; /* NULL if it is not of a kind that is shared */
	bool pinned; /* for the caller: a new snapshot is to share it */
};

struct survey {
	char *dir;
	char **names; /* of the snapshots, oldest first */
	size_t nr_names;
	struct surveyed_file *files; /* in order of size */
	size_t nr_files;
};

/* A directory that cannot be read is empty. */
void survey_take(struct survey *survey, const char *dir);
void survey_clear(struct survey *survey);

static inline void cleanup_survey_clear(struct survey *survey)
{
	survey_clear(survey);
}

bool store_is_automatic(const char *name);

/* Says whether the open file @fd holds the bytes that @context stands for. */
typedef bool (*content_test)(int fd, void *context);
/* A file that can be linked to in place of a new one called @name; NULL if there is none. */
struct surveyed_file *survey_find_twin(const struct survey *survey, const char *name, uint64_t size,
				       content_test same, void *context);

#endif
