// SPDX-License-Identifier: MIT
/*
 * Names are NUMBER-DATE-TIME, then -auto-LABEL for an automatic snapshot.  The number gives their
 * order, since a robot's clock is often wrong until the network is up.
 */
#include "storage/store.h"

#include <ctype.h>
#include <dirent.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "util/file.h"
#include "util/log.h"
#include "util/program.h"
#include "util/text.h"

#define AUTOMATIC "-auto-"

struct listing {
	char *dir;
	struct dirent **entries;
	int count;
};

static void cleanup_listing(struct listing *listing)
{
	for (int i = 0; i < listing->count; i++)
		free(listing->entries[i]);
	free(listing->entries);
	free(listing->dir);
}

static int by_number(const struct dirent **a, const struct dirent **b)
{
	return COMPARE(strtoul((*a)->d_name, NULL, 10), strtoul((*b)->d_name, NULL, 10));
}

/* Oldest first.  Takes @dir. */
static struct listing list(char *dir)
{
	struct listing listing = { dir };

	listing.count = scandir(dir, &listing.entries, NULL, by_number);
	return listing;
}

static struct listing list_store(const struct store *store)
{
	return list(xasprintf("%s/snapshots", store->state_dir));
}

static char *entry_path(const struct listing *listing, int index)
{
	return xasprintf("%s/%s", listing->dir, listing->entries[index]->d_name);
}

static char *fresh_path(const struct listing *listing, const char *label)
{
	const char *last = listing->count > 0 ? listing->entries[listing->count - 1]->d_name : "";
	char stamp[32], tag[48];
	time_t now = time(NULL);
	struct tm parts;

	strftime(stamp, sizeof(stamp), "%Y%m%d-%H%M%S", gmtime_r(&now, &parts));
	snprintf(tag, sizeof(tag), "%s%s", label ? AUTOMATIC : "", label ?: "");
	for (char *c = tag; *c; c++) {
		if (!isascii(*c) || (!isalnum((unsigned char)*c) && *c != '-'))
			*c = '_';
	}
	return xasprintf("%s/%04lu-%s%s", listing->dir, strtoul(last, NULL, 10) + 1, stamp, tag);
}

int store_create(const struct store *store, const char *label, bool secret, struct atomic_dir **dir)
{
	CLEANUP(listing) struct listing listing = list_store(store);
	CLEANUP(free) char *path = fresh_path(&listing, label);
	gid_t group;
	int err;

	if (listing.count < 0 && (file_make_dirs(listing.dir) || access(listing.dir, R_OK)))
		return fail_errno("cannot use %s for snapshots: %m; choose another place with -o, "
				  "or start csmond with --state-dir",
				  listing.dir);
	err = atomic_dir_create(path, dir);
	if (!err && !secret && group_id(CONTROL_GROUP, &group))
		atomic_dir_share(*dir, group);
	return err;
}

static uint64_t snapshot_size(const struct listing *store, int index)
{
	CLEANUP(listing) struct listing files = list(entry_path(store, index));
	uint64_t size = 0;

	for (int i = 0; i < files.count; i++) {
		CLEANUP(free) char *path = entry_path(&files, i);
		struct stat st;

		if (!lstat(path, &st) && S_ISREG(st.st_mode))
			size += MAX(st.st_size, (off_t)st.st_blocks * 512);
	}
	return size;
}

/* Renamed first, so that no half of a snapshot is ever seen under its name. */
static void discard(const struct store *store, const struct listing *listing, int index)
{
	CLEANUP(free) char *path = entry_path(listing, index);
	CLEANUP(free)
	char *aside = xasprintf("%s/.%s" ATOMIC_DIR_PARTIAL "old", listing->dir,
				listing->entries[index]->d_name);

	if (rename(path, aside) || file_remove_tree(aside))
		log_warning("cannot remove %s: %m", path);
	else
		log_info("removed %s to keep within snapshot.quota", path);
	if (store->on_removed)
		store->on_removed(store->context, path);
}

static bool is_automatic(const char *name)
{
	return isdigit((unsigned char)*name) && strstr(name, AUTOMATIC);
}

/* Fails if @newest is automatic and had to go too. */
static int enforce_quota(const struct store *store, const char *newest)
{
	CLEANUP(listing) struct listing listing = list_store(store);
	CLEANUP(free) uint64_t *sizes = xcalloc(MAX(listing.count, 0), sizeof(*sizes));
	uint64_t total = 0, fixed = 0;
	int own = -1;

	for (int i = 0; i < listing.count; i++) {
		const char *name = listing.entries[i]->d_name;

		sizes[i] = *name == '.' ? 0 : snapshot_size(&listing, i);
		total += sizes[i];
		own = strcmp(name, newest) != 0 ? own : i;
		fixed += own == i || !is_automatic(name) ? sizes[i] : 0;
	}
	/* Do not remove older ones for one that cannot fit anyway. */
	if (own >= 0 && is_automatic(newest) && fixed > store->quota) {
		discard(store, &listing, own);
		return fail(EDQUOT,
			    "a snapshot of %s does not fit snapshot.quota (%s) beside those "
			    "that users asked for; remove some from %s, or raise it",
			    text_bytes(sizes[own]).s, text_bytes(store->quota).s, listing.dir);
	}
	for (int i = 0; i < listing.count && total > store->quota; i++) {
		if (i != own && is_automatic(listing.entries[i]->d_name)) {
			discard(store, &listing, i);
			total -= sizes[i];
		}
	}
	return 0;
}

int store_save(const struct store *store, struct history_slice *slice, const char *label,
	       char **path)
{
	CLEANUP(atomic_dir_free) struct atomic_dir *dir = NULL;
	int err = store_create(store, label, addr_spaces_have_kernel(slice->spaces), &dir);

	if (err)
		return err;
	err = history_slice_write(slice, &dir->out);
	err = err ?: atomic_dir_commit(dir);
	err = err ?: enforce_quota(store, strrchr(dir->path, '/') + 1);
	if (!err)
		*path = realpath(dir->path, NULL) ?: TAKE(dir->path);
	return err;
}

void store_tidy(const struct store *store)
{
	CLEANUP(listing) struct listing listing = list_store(store);

	for (int i = 0; i < listing.count; i++) {
		const char *name = listing.entries[i]->d_name;
		CLEANUP(free) char *path = entry_path(&listing, i);
		CLEANUP(close) int dir = -1;

		if (*name != '.' || !strstr(name, ATOMIC_DIR_PARTIAL))
			continue;
		dir = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
		if (dir >= 0 && !flock(dir, LOCK_EX | LOCK_NB) && !file_remove_tree(path))
			log_info("removed the unfinished snapshot %s", path);
	}
}
