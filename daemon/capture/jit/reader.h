/* SPDX-License-Identifier: MIT */
/*
 * The source of one running program's JIT code.  Shared by the files of this folder.
 *
 * Whichever thread looks a page up does the reading, under the code's lock.  A child's lock comes
 * before its parent's, and that of the shared state comes last.
 */
#ifndef CSMON_CAPTURE_JIT_READER_H
#define CSMON_CAPTURE_JIT_READER_H

#include "util/ranges.h"
#include "process/jit/code.h"
#include "capture/jit/catalog.h"

#define PAGE_WORDS (JIT_PAGE / 4)
/* So many of a process's latest mappings are remembered. */
#define RECENT_MAPPINGS 512
#define MAX_ANCESTORS 8

/* What all readers share with the thread that applies the records. */
struct jit_shared {
	unsigned int refs;
	pthread_mutex_t lock; /* never held for long; guards the rest, and each reader's ->news */
	pthread_cond_t advanced;
	int wake; /* an eventfd, which has that thread apply the records */
	uint64_t applied_ns; /* all records from before this have been */
	bool stalled; /* that thread has been too slow, or has stopped for good */
	struct quality quality;
};

/* From the thread that applies the records. */
struct jit_news {
	struct remapping {
		uint64_t start, end, time_ns;
		int32_t tid;
	} * recent; /* it grows to a ring of RECENT_MAPPINGS */
	uint64_t nr_mappings;
	uint64_t forgotten_ns; /* the time of the latest that has left the ring */
	char *dump_path; /* of a jitdump that is yet to be read, or NULL */
	int dump_fd;
};

struct jit_reader {
	struct jit_code code;
	struct jit_shared *shared;
	struct jit_news news;

	struct jit_reader *parent; /* of a fork, with a reference; or NULL */
	bool is_fork;
	unsigned int depth; /* of those */
	char comm[COMM_SIZE];
	struct jit_target target;
	struct jit_catalog catalog;
	struct quality quality; /* not yet passed on */
	struct long_piece *long_pieces;
	uint64_t pruned_ns;
	bool interrupted; /* set before its end: side-band was lost, and the program may go on */
	bool finished; /* the program has ended, and its files have been read to their ends */

	/* The latest answer of jit_target_area(), and ->news.nr_mappings at that time. */
	struct jit_area area;
	uint64_t area_ns, area_mappings;
};

/* A piece of a catalog, and where to load it from. */
struct listed_piece {
	struct jit_piece piece;
	struct jit_catalog *catalog;
};

/* What a page held at one moment. */
struct reading {
	enum {
		READ_FAILED,
		READ_SPARED, /* it cannot have changed since the last one, up to ->time_ns */
		READ_DONE,
	} outcome;
	uint64_t time_ns;
	uint64_t since_ns; /* it has held these bytes since then */
	uint64_t doubt_ns; /* it may have stopped holding those of the last reading then */
	int32_t maker; /* the thread that made it executable at ->since_ns, or 0 */
	uint8_t bytes[JIT_PAGE];
};

struct page_state {
	size_t nr_declared,
		nr_lines; /* of catalog_near(), those that have been looked at for each */

	/* Of the latest reading, unless ->read_ns is 0. */
	uint64_t read_ns, nr_mappings;
	uint32_t crc;
	bool may_change, unreadable;

	/* declared.c */
	uint64_t occupied[PAGE_WORDS / 64]; /* the words for which there has ever been a piece */
	bool has_declared, unchecked, withdrawn;
	bool is_shut; /* for want of memory */
	struct doubt *doubts;
	size_t nr_doubts;

	/* observed.c */
	struct observed *observed; /* or NULL */
};

/* ---- reader.c ---- */

struct jit_shared *jit_shared_new(void);
void jit_shared_put(struct jit_shared *shared);

/* Needs CAP_SYS_PTRACE.  @parent may be NULL. */
struct jit_reader *reader_new(struct jit_shared *shared, int32_t pid, const char *comm,
			      uint64_t from_ns, struct jit_reader *parent);
/* For the thread that applies the records.  The second takes @fd and @path. */
void reader_note_mapping(struct jit_reader *reader, const struct record *mmap);
void reader_note_dump(struct jit_reader *reader, int fd, char *path);
/* Tidies up, and if it @reads, reads its files for a short while.  Returns whether they had grown. */
bool reader_poll(struct jit_reader *reader, bool reads);

/* The image of a piece that crosses pages, which all of those share.  Lent. */
struct long_piece {
	struct long_key {
		uint64_t start, time_ns, crc;
	} key;
	struct image *image;
	uint8_t *bytes;
	struct ranges filled; /* by observed.c, as offsets */
	UT_hash_handle hh;
};

/* Finds it, or makes it with @name, which may be NULL, and no bytes yet.  Sets *@is_new. */
struct long_piece *reader_long_piece(struct jit_reader *reader, const struct jit_piece *piece,
				     const char *name, bool *is_new);

static inline bool piece_crosses_pages(const struct jit_piece *piece)
{
	return piece->start % JIT_PAGE + piece->size > JIT_PAGE;
}

/* The part of @piece that lies in @page, with no image. */
static inline struct mapping piece_within(const struct jit_piece *piece,
					  const struct jit_page *page)
{
	uint64_t start = MAX(piece->start, page->address);

	return (struct mapping){ start, MIN(piece->start + piece->size, page->address + JIT_PAGE),
				 start - piece->start };
}

/* Has nothing be known at these addresses from @from_ns on. */
static inline void page_add_doubt(struct jit_page *page, enum jit_layer layer, uint64_t start,
				  uint64_t end, uint64_t from_ns, enum jit_doubt doubt)
{
	const struct region region = { { start, end, start, jit_doubt_image(doubt) },
				       { from_ns, TIME_NEVER } };

	jit_page_add(page, layer, &region);
}

/* ---- reading.c ---- */

/* Reads the page, unless it cannot have changed. */
void page_read(struct jit_reader *reader, struct jit_page *page, struct reading *reading);
/* Whether the word at @at differs, other than as a pointer among the code that a collector has moved. */
bool word_differs(const uint8_t *a, const uint8_t *b, size_t at, size_t len, uint64_t address);

/* ---- declared.c ---- */

/* Adds @pieces, in order.  Each overlaps the page, and has code. */
void declared_add(struct jit_reader *reader, struct jit_page *page, struct listed_piece *pieces,
		  size_t count);
/* Doubts the pieces that are not what a reading shows. */
void declared_check(struct jit_page *page, const struct reading *reading, uint64_t agreed_ns);
void declared_free(struct page_state *state);

/* ---- observed.c ---- */

/* Follows the page to @reading, with the @lines that have come since the last call. */
void observed_update(struct jit_reader *reader, struct jit_page *page,
		     const struct reading *reading, const struct listed_piece *lines, size_t count);
void observed_free(struct jit_page *page);

#endif
