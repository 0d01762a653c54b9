/* SPDX-License-Identifier: MIT */
/*
 * What a runtime has said about its code, in its perf map and its jitdump.  Names and code stay in
 * those files until trace enters their page, so a piece that never runs takes 44 bytes.
 */
#ifndef CSMON_CAPTURE_JIT_CATALOG_H
#define CSMON_CAPTURE_JIT_CATALOG_H

#include "util/buffer.h"
#include "symbols/jit-memory.h"
#include "trace/quality.h"
#include "capture/jit/jitdump.h"
#include "capture/jit/target.h"

#define PYTHON_PREFIX "py::"
#define MAX_TRAMPOLINE 64

enum piece_kind {
	PIECE_LINE, /* of the perf map: only a name */
	PIECE_TRAMPOLINE, /* the same, named like one of CPython's trampolines */
	PIECE_DATED, /* from the jitdump */
	PIECE_UNDATED, /* the same, with a time that is not by CLOCK_MONOTONIC */
};

struct jit_piece {
	uint64_t start;
	uint64_t time_ns; /* when it was made; unless it is dated, when it was first seen */
	uint64_t at : 56, kind : 8; /* of its name in its file; enum piece_kind */
	uint32_t size, name_size;
	uint32_t crc; /* of its name, and in a jitdump its code */
	union {
		int32_t maker; /* if it is dated: as in struct region */
		uint32_t unseen_ms; /* else: it was not there so long before */
	};
};

/* The earliest that it can have been made. */
static inline uint64_t piece_earliest_ns(const struct jit_piece *piece)
{
	if (piece->kind == PIECE_DATED)
		return piece->time_ns;
	if (piece->unseen_ms == UINT32_MAX)
		return 0;
	return piece->time_ns - MIN(piece->time_ns, piece->unseen_ms * NSEC_PER_MSEC);
}

struct jit_file {
	int fd; /* or -1 */
	char *path; /* as the process sees it */
	uint64_t at; /* all before this has been parsed */
	uint8_t tail[256]; /* what came just before it, to notice a file that is written anew */
	size_t tail_len;
	struct buffer copy; /* of all before ->at, once it is closed */
	uint64_t repeated; /* the bytes that it had each time that it was written anew */
	uint64_t count, nr_damaged; /* lines or records */
	uint64_t read_ns; /* all that had been written by then has been parsed */
	bool refused;
	uint64_t trusted_ns; /* if it is refused, what it said holds until then */
};

struct jit_catalog {
	struct jit_target *target;
	uint64_t from_ns; /* the program made no code before this */
	struct quality *quality; /* gets the reasons for refusing a file */
	const char *comm;
	struct jit_account *account;

	struct jit_file map, dump;
	struct jitdump parser;
	struct jit_piece *pieces; /* in the order in which they were read */
	size_t count;
	struct piece_bucket *buckets;
	size_t memory;
	bool python;
	uint8_t trampoline[MAX_TRAMPOLINE];
	size_t trampoline_size; /* 0 until one has been read */
	bool ended; /* the files will not grow */
};

/* The first five members are the caller's to set, in zeros. */
void catalog_init(struct jit_catalog *catalog);
void catalog_clear(struct jit_catalog *catalog);

/* Takes both.  A negative @fd is a failure to open it. */
void catalog_add_dump(struct jit_catalog *catalog, int fd, char *path);
/* Reads what has been added to the files by @time_ns or later.  False if @deadline_ns came first. */
bool catalog_update(struct jit_catalog *catalog, uint64_t time_ns, uint64_t deadline_ns);
/* Once it has ended and is up to date: frees the files, if there is room for a copy of them. */
void catalog_let_go(struct jit_catalog *catalog);

/* The numbers, in order, of the pieces that may overlap the page at @address.  Later ones are appended. */
const uint32_t *catalog_near(const struct jit_catalog *catalog, uint64_t address, size_t *count);
/* Whether it comes with its code. */
bool catalog_has_code(const struct jit_catalog *catalog, const struct jit_piece *piece);
/*
 * Puts in @text its terminated name, and returns its code, if it has any.
 * NULL if the file no longer has them.
 */
const uint8_t *catalog_load(const struct jit_catalog *catalog, const struct jit_piece *piece,
			    struct buffer *text);

#endif
