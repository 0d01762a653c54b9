// SPDX-License-Identifier: MIT
/*
 * Names are NUMBER-DATE-TIME, then -auto-LABEL for an automatic snapshot, or -LABEL if a user
 * gave one.  The number gives their order, since a robot's clock is often wrong until the network is up.
 */
#include "storage/store.h"

#include <ctype.h>
#include <dirent.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#include "util/file.h"
#include "util/log.h"
#include "util/program.h"
#include "util/text.h"
#include "storage/store/stage.h"
#include "storage/store/survey.h"

/* What is held in memory besides the trace.  A larger snapshot is checked and written in steps. */
#define STAGE_LIMIT (96 * MIB)
/* ext4 keeps some of root's blocks for itself. */
#define ROOT_MARGIN (32 * MIB)
/* For a directory, and what a file system needs beside the files. */
#define SPARE_BLOCKS 8
#define LINK_NAME "link"

DEFINE_CLEANUP(DIR *, closedir)

/* Bytes of the quota and of the disk. */
struct room {
	uint64_t quota, disk;
};

struct disk {
	uint64_t block, free_for_users, free_for_us;
};

struct saving {
	struct dir_writer out;
	const struct store *store;
	const char *label, *users_label;
	bool secret;
	struct stage stage;
	uint64_t stage_limit, written;
	struct atomic_dir *dir; /* NULL until something is written */
};

static char *snapshots_dir(const struct store *store)
{
	return xasprintf("%s/snapshots", store->state_dir);
}

static int open_store(const struct store *store, struct survey *survey, struct disk *disk)
{
	CLEANUP(free) char *dir = snapshots_dir(store);
	struct statvfs fs;
	uint64_t roots;

	if (file_make_dirs(dir) || access(dir, R_OK) || statvfs(dir, &fs))
		return fail_errno("cannot use %s for snapshots: %m; choose another place with -o, "
				  "or start csmond with --state-dir",
				  dir);
	disk->block = MIN(MAX(fs.f_frsize, 512), 64 * KIB);
	disk->free_for_users = fs.f_blocks ? (uint64_t)fs.f_frsize * fs.f_bavail : INT64_MAX;
	roots = geteuid() ? 0 : (uint64_t)fs.f_frsize * (fs.f_bfree - MIN(fs.f_bfree, fs.f_bavail));
	disk->free_for_us = disk->free_for_users + roots - MIN(roots, ROOT_MARGIN);
	survey_take(survey, dir);
	return 0;
}

static char *fresh_path(const struct survey *survey, const char *label, bool automatic)
{
	const char *last = survey->nr_names ? survey->names[survey->nr_names - 1] : "";
	char stamp[32], tag[48];
	time_t now = time(NULL);
	struct tm parts;

	strftime(stamp, sizeof(stamp), "%Y%m%d-%H%M%S", gmtime_r(&now, &parts));
	snprintf(tag, sizeof(tag), "%s%s",
		 automatic ? STORE_AUTOMATIC :
		 label	   ? "-" :
			     "",
		 label ?: "");
	for (char *c = tag; *c; c++) {
		if (!isascii(*c) || (!isalnum((unsigned char)*c) && *c != '-'))
			*c = '_';
	}
	/* A user's must not pass for one that may be removed. */
	for (char *c; !automatic && (c = strstr(tag, STORE_AUTOMATIC));)
		c[strlen(STORE_AUTOMATIC) - 1] = '_';
	return xasprintf("%s/%04lu-%s%s", survey->dir, strtoul(last, NULL, 10) + 1, stamp, tag);
}

static int create(const struct survey *survey, const char *label, bool automatic, bool secret,
		  struct atomic_dir **dir)
{
	CLEANUP(free) char *path = fresh_path(survey, label, automatic);
	int err = atomic_dir_create(path, dir);
	gid_t group;

	if (!err && !secret && group_id(CONTROL_GROUP, &group))
		atomic_dir_share(*dir, group);
	return err;
}

/* The free space that automatic snapshots have a right to: their quota, or half of a small disk. */
static uint64_t reserved_room(const struct store *store, const struct survey *survey,
			      const struct disk *disk)
{
	uint64_t all = 0, automatic = 0, share;

	for (size_t i = 0; i < survey->nr_files; i++) {
		const struct surveyed_file *f = &survey->files[i];

		all += f->footprint;
		/* What a user's snapshot shares does not come free when an automatic one goes. */
		if (f->last_automatic >= 0 && !f->other_links && !f->pinned)
			automatic += f->footprint;
	}
	share = MIN(store->quota, (disk->free_for_users + all) / 2);
	return share - MIN(share, automatic);
}

int store_create(const struct store *store, const char *label, bool secret, struct atomic_dir **dir)
{
	CLEANUP(survey_clear) struct survey survey = { 0 };
	struct disk disk;
	int err = open_store(store, &survey, &disk);

	err = err ?: create(&survey, label, label, secret, dir);
	if (!err && !label)
		(*dir)->reserved = reserved_room(store, &survey, &disk);
	return err;
}

/* Finds the files that need no copy, if these are all of them. */
static struct room measure(struct saving *saving, const struct survey *survey,
			   const struct disk *disk, bool complete)
{
	struct room need = { saving->written, SPARE_BLOCKS * disk->block };
	/* Links are made before anything is removed, so there must be room for their directory. */
	bool share = complete && disk->free_for_us >= need.disk;

	for (struct staged_file *f = saving->stage.files; f; f = f->hh.next) {
		uint64_t footprint = roundup(f->size, disk->block);

		f->twin = share && !f->begun ? survey_find_twin(survey, f->name, f->size,
								staged_file_equals, f) :
					       NULL;
		need.quota += f->twin && f->twin->pinned ? 0 : footprint;
		need.disk += f->twin ? 0 : footprint;
		if (f->twin)
			f->twin->pinned = true;
	}
	return need;
}

static int check_users_room(const struct store *store, const struct survey *survey,
			    const struct disk *disk, struct room need)
{
	uint64_t reserved = reserved_room(store, survey, disk);

	if (need.disk + reserved <= disk->free_for_users)
		return 0;
	return fail(ENOSPC,
		    "a snapshot of %s does not fit the disk, which has %s free and keeps %s for "
		    "automatic snapshots; remove some from %s, or choose another place with -o",
		    text_bytes(need.disk).s, text_bytes(disk->free_for_users).s,
		    text_bytes(reserved).s, survey->dir);
}

/* The automatic snapshots before each of these indexes must go. */
struct eviction {
	size_t for_quota, for_disk;
};

static int plan_eviction(const struct store *store, const struct survey *survey,
			 const struct disk *disk, struct room need, struct eviction *plan)
{
	/* What comes free when each goes, after those before it. */
	CLEANUP(free) struct room *freed = xcalloc(survey->nr_names + 1, sizeof(*freed));
	uint64_t used = need.quota, left = disk->free_for_us;

	if (need.quota > store->quota)
		return fail(EDQUOT,
			    "a snapshot of %s is larger than snapshot.quota (%s); raise that",
			    text_bytes(need.quota).s, text_bytes(store->quota).s);
	for (size_t i = 0; i < survey->nr_files; i++) {
		const struct surveyed_file *f = &survey->files[i];

		if (f->last_automatic < 0 || f->pinned)
			continue;
		used += f->footprint;
		freed[f->last_automatic].quota += f->footprint;
		freed[f->last_automatic].disk += f->other_links ? 0 : f->footprint;
	}
	while (used > store->quota)
		used -= freed[plan->for_quota++].quota;
	while (left < need.disk && plan->for_disk < survey->nr_names)
		left += freed[plan->for_disk++].disk;
	if (left >= need.disk)
		return 0;
	return fail(ENOSPC,
		    "a snapshot of %s does not fit the disk of %s, which has %s free; make room",
		    text_bytes(need.disk).s, survey->dir, text_bytes(disk->free_for_us).s);
}

/* Renamed first, so that no half of a snapshot is ever seen under its name. */
static void discard(const struct store *store, const char *dir, const char *name, const char *why)
{
	CLEANUP(free) char *path = xasprintf("%s/%s", dir, name);
	CLEANUP(free) char *aside = xasprintf("%s/.%s" ATOMIC_DIR_PARTIAL "old", dir, name);

	if (rename(path, aside) || file_remove_tree(aside)) {
		log_warning("cannot remove %s: %m", path);
		return;
	}
	log_warning("removed %s %s", path, why);
	if (store->on_removed)
		store->on_removed(store->context, path);
}

static void evict(const struct store *store, const struct survey *survey, struct eviction plan)
{
	for (size_t i = 0; i < MAX(plan.for_quota, plan.for_disk); i++) {
		if (store_is_automatic(survey->names[i]))
			discard(store, survey->dir, survey->names[i],
				i < plan.for_quota ? "to keep within snapshot.quota" :
						     "to make room on a full disk");
	}
}

static int open_saving(struct saving *saving, const struct survey *survey)
{
	return saving->dir ? 0 :
			     create(survey, saving->label ?: saving->users_label, saving->label,
				    saving->secret, &saving->dir);
}

/* Where a link cannot be made, the file is written. */
static int link_twins(struct saving *saving, const struct survey *survey)
{
	for (struct staged_file *f = saving->stage.files; f; f = f->hh.next) {
		int err = f->twin ? open_saving(saving, survey) : 0;

		if (err)
			return err;
		if (f->twin && !linkat(AT_FDCWD, f->twin->path, saving->dir->dir, f->name, 0))
			staged_file_write(&saving->stage, f, NULL);
	}
	return 0;
}

static int write_staged(struct saving *saving, bool complete)
{
	CLEANUP(survey_clear) struct survey survey = { 0 };
	struct eviction plan = { 0 };
	struct disk disk;
	struct room need;
	int err = open_store(saving->store, &survey, &disk);

	if (err)
		return err;
	need = measure(saving, &survey, &disk, complete);
	if (saving->label)
		err = plan_eviction(saving->store, &survey, &disk, need, &plan);
	else
		err = check_users_room(saving->store, &survey, &disk, need);
	err = err ?: link_twins(saving, &survey);
	if (err)
		return err;
	evict(saving->store, &survey, plan);
	saving->written = need.quota;
	err = open_saving(saving, &survey);
	for (struct staged_file *f = saving->stage.files; f && !err; f = f->hh.next)
		err = staged_file_write(&saving->stage, f, &saving->dir->out);
	return err;
}

static int append(struct dir_writer *out, const char *name, const void *bytes, size_t len)
{
	struct saving *saving = container_of(out, struct saving, out);

	stage_append(&saving->stage, name, bytes, len);
	return saving->stage.size > saving->stage_limit ? write_staged(saving, false) : 0;
}

int store_save(const struct store *store, struct history_slice *slice, const char *label,
	       char **path)
{
	struct saving saving = {
		.out = { append, .admits = dir_writer_admit_all },
		.store = store,
		.label = label,
		.users_label = slice->trigger.label,
		.secret = addr_spaces_have_kernel(slice->spaces),
		.stage_limit = STAGE_LIMIT,
	};
	int err;

	for (size_t i = 0; i < slice->records.count; i++) {
		const struct chunk *chunk = record_chunk(&slice->records.records[i]);

		saving.stage_limit += chunk ? chunk->len : 0;
	}
	err = history_slice_write(slice, &saving.out);
	err = err ?: write_staged(&saving, true);
	err = err ?: atomic_dir_commit(saving.dir);
	if (!err)
		*path = realpath(saving.dir->path, NULL) ?: xstrdup(saving.dir->path);
	stage_clear(&saving.stage);
	atomic_dir_free(saving.dir);
	return err;
}

static bool equals_file(int fd, void *other)
{
	uint8_t a[16 * KIB], b[sizeof(a)];
	ssize_t len;

	for (uint64_t at = 0; (len = file_read_at(fd, a, sizeof(a), at)) > 0; at += len) {
		if (file_read_at(*(int *)other, b, len, at) != len || memcmp(a, b, len) != 0)
			return false;
	}
	return !len;
}

void store_share_files(const struct atomic_dir *dir)
{
	CLEANUP(free)
	char *parent = xasprintf("%.*s", (int)(strrchr(dir->path, '/') - dir->path), dir->path);
	CLEANUP(closedir) DIR *entries = opendir(dir->aside);
	CLEANUP(survey_clear) struct survey survey = { 0 };
	const struct dirent *entry;

	survey_take(&survey, parent);
	while (entries && (entry = readdir(entries))) {
		CLEANUP(close) int fd = file_open_regular(dir->dir, entry->d_name, O_NOFOLLOW);
		const struct surveyed_file *twin = NULL;
		struct stat st;

		if (fd >= 0 && !fstat(fd, &st) && st.st_nlink == 1)
			twin = survey_find_twin(&survey, entry->d_name, st.st_size, equals_file,
						&fd);
		if (twin && !linkat(AT_FDCWD, twin->path, dir->dir, LINK_NAME, 0) &&
		    renameat(dir->dir, LINK_NAME, dir->dir, entry->d_name))
			unlinkat(dir->dir, LINK_NAME, 0);
	}
}

void store_tidy(const struct store *store)
{
	CLEANUP(free) char *snapshots = snapshots_dir(store);
	CLEANUP(closedir) DIR *entries = opendir(snapshots);
	const struct dirent *entry;

	while (entries && (entry = readdir(entries))) {
		CLEANUP(free) char *path = xasprintf("%s/%s", snapshots, entry->d_name);
		CLEANUP(close) int dir = -1;

		if (*entry->d_name != '.' || !strstr(entry->d_name, ATOMIC_DIR_PARTIAL))
			continue;
		dir = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
		if (dir >= 0 && !flock(dir, LOCK_EX | LOCK_NB) && !file_remove_tree(path))
			log_info("removed the unfinished snapshot %s", path);
	}
}
