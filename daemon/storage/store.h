/* SPDX-License-Identifier: MIT */
/* The directory of snapshots under the state directory, and its quota. */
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
 * Starts a snapshot with a fresh name.  With a @label it is an automatic one, which the quota may
 * later remove; with NULL it is the user's.  Unless @secret, group csmon may read it.
 */
int store_create(const struct store *store, const char *label, bool secret,
		 struct atomic_dir **dir);
/* Writes @slice and enforces the quota.  The caller frees @path. */
int store_save(const struct store *store, struct history_slice *slice, const char *label,
	       char **path);
/* Removes what a killed writer left unfinished. */
void store_tidy(const struct store *store);

#endif
