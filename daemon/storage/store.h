/* SPDX-License-Identifier: MIT */
/*
 * The directory of snapshots under the state directory.  Automatic ones are bounded by the quota.
 * Those of users are never removed, and are bounded by the disk, on which they must leave room for
 * the automatic ones.  Identical files are hard links to one.
 */
#ifndef CSMON_STORAGE_STORE_H
#define CSMON_STORAGE_STORE_H

#include "storage/snapshot/snapshot.h"

#define DEFAULT_QUOTA GIB

struct store {
	const char *state_dir;
	uint64_t quota; /* for the automatic snapshots together */
	/* If not NULL, store_save() calls it for each snapshot that it removes to make room. */
	void (*on_removed)(void *context, const char *path);
	void *context;
};

/*
 * Writes @slice: with a @label as an automatic snapshot, for which older ones may be removed; with
 * NULL as the user's.  If it cannot fit, nothing is written or removed.  The caller frees @path.
 */
int store_save(const struct store *store, struct history_slice *slice, const char *label,
	       char **path);
/* Starts a snapshot whose size is not yet known.  Unless @secret, group csmon may read it. */
int store_create(const struct store *store, const char *label, bool secret,
		 struct atomic_dir **dir);
/* Before its commit: replaces each file of it by a link, if the store has the same. */
void store_share_files(const struct atomic_dir *dir);
/* Removes what a killed writer left unfinished. */
void store_tidy(const struct store *store);

#endif
