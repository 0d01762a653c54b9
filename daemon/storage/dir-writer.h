/* SPDX-License-Identifier: MIT */
/* A flat directory being written: on this side of the control socket, or on the other. */
#ifndef CSMON_STORAGE_DIR_WRITER_H
#define CSMON_STORAGE_DIR_WRITER_H

#include "util/readers.h"

/* Unfinished directories have names that start with a dot and hold this. */
#define ATOMIC_DIR_PARTIAL ".partial-"

struct dir_writer {
	/* Adds to the file @name, which it creates on first use. */
	int (*append)(struct dir_writer *out, const char *name, const void *bytes, size_t len);
	/*
	 * Shortens the file @name, if there is one, and removes it if @size is 0.  May be NULL.  If
	 * it is not, an append that fails adds nothing.
	 */
	int (*truncate)(struct dir_writer *out, const char *name, uint64_t size);
	/* Whether it may be given a file for @readers alone, named as in private.h.  NULL means no. */
	bool (*admits)(struct dir_writer *out, struct readers readers);
};

/* For a directory that keeps each private file from all but its readers. */
bool dir_writer_admit_all(struct dir_writer *out, struct readers readers);

/*
 * A directory that appears at its path whole, or not at all.  Only its owner can enter it.  It is
 * reached through descriptors alone, so root may write one inside a user's directory.
 */
struct atomic_dir {
	struct dir_writer out;
	char *path;
	char *aside; /* where it is until it is committed; then NULL */
	int dir;
	/* For the caller to set: an append that would leave less on the disk fails with -ENOSPC. */
	uint64_t keep_free;
	uint64_t reserved; /* the same, for the store's automatic snapshots */

	/* private */
	char *name, *file_name;
	int parent, file;
	uid_t heir; /* 0 for none */
	gid_t heir_group;
};

/*
 * Fails with -EEXIST if there is anything at @path.  It removes what killed writers have left in
 * the directory that is to hold it.
 */
int atomic_dir_create(const char *path, struct atomic_dir **atomic);
/* Lets the members of @group read it, where the caller is allowed to. */
void atomic_dir_share(struct atomic_dir *atomic, gid_t group);
/* Under sudo, has the commit give it to the user who ran sudo; or says why it stays root's. */
void atomic_dir_give_to_caller(struct atomic_dir *atomic, bool has_kernel);
/* The bytes that the caller may still write to its disk; UINT64_MAX if that is unknown. */
uint64_t atomic_dir_room(const struct atomic_dir *atomic);
/* Syncs it to disk, then renames it to its path. */
int atomic_dir_commit(struct atomic_dir *atomic);
/* Removes it unless it was committed. */
void atomic_dir_free(struct atomic_dir *atomic);
DEFINE_CLEANUP(struct atomic_dir *, atomic_dir_free)

/* Removes the unfinished directory @aside, as soon as its writer, which is dying, has let go. */
void atomic_dir_remove_remains(const char *aside);

#endif
