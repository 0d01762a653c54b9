/* SPDX-License-Identifier: MIT */
/*
 * The code that one program has made at run time, on the pages that trace has entered.
 *
 * It lies over the process's anonymous mappings.  While the program can still be read, a lookup has
 * its source bring the page up to date first.  Copies of the address spaces share it, and the thread
 * that applies the records never takes its lock.
 */
#ifndef CSMON_PROCESS_JIT_CODE_H
#define CSMON_PROCESS_JIT_CODE_H

#include <pthread.h>

#include "process/map-table.h"

#define JIT_PAGE IMAGE_PAGE

/* In the first two, a later entry hides earlier ones from its own start, even if that is earlier. */
enum jit_layer {
	JIT_DECLARED, /* the runtime gave its bytes; an entry may span gaps between its symbols */
	JIT_OBSERVED, /* read from memory; it counts where the layer above has no code */
	JIT_MISFIT, /* whatever was there did not fit the trace */
	JIT_LAYERS
};

/* Why code is not known. */
enum jit_doubt { JIT_GONE, JIT_CHANGED, JIT_UNFIT, JIT_NO_ROOM, JIT_PRIVATE, JIT_DOUBTS };

struct jit_page {
	uint64_t address;
	struct jit_account *account; /* its code's */
	struct map_table layers[JIT_LAYERS];
	uint64_t used; /* jit_generation() at its latest lookup */

	/* The source's. */
	uint64_t known_ns; /* the layers are complete up to this time */
	bool observed; /* trace has entered code there that the runtime did not declare */
	struct page_state *state;

	UT_hash_handle hh;
};

struct jit_code;

struct jit_source {
	/* Under the lock: makes ->known_ns reach @until_ns, or now.  False if it cannot. */
	bool (*fetch)(struct jit_code *code, struct jit_page *page, uint64_t until_ns);
	/* Frees what it has added, and @code, which is no longer shared. */
	void (*release)(struct jit_code *code);
};

struct jit_code {
	/* These are atomic. */
	struct lifetime life; /* from an exec or fork to the next exec or the exit */
	bool python; /* it has CPython's trampolines */
	bool writable; /* some that was read from memory can change between two readings */
	uint64_t forget_ns; /* no trace from before this is left */
	unsigned int refs, nr_copies; /* the second counts references from copied address spaces */

	const struct jit_source *source; /* NULL if it comes from a snapshot */
	struct jit_account *account;
	pthread_mutex_t lock;
	struct jit_page *pages;
};

/* With one reference.  Without a @source, @code is from malloc(). */
void jit_code_init(struct jit_code *code, const struct jit_source *source, uint64_t from_ns);
struct jit_code *jit_code_get(struct jit_code *code);
void jit_code_put(struct jit_code *code);
DEFINE_CLEANUP(struct jit_code *, jit_code_put)

/* The absent image for such code.  Lent, for good. */
struct image *jit_doubt_image(enum jit_doubt doubt);
/* Whether JIT code may lie over a mapping of @image. */
bool image_may_hold_jit(const struct image *image);
/* Starts a new generation, and returns it.  A page that is looked up later has that one or above. */
uint64_t jit_generation(void);

/*
 * Replaces @mapping, which the process has at @address, by what lies over it, or narrows it to where
 * nothing does.  With @entered, trace has entered @address.  If ambiguous, it puts the image.
 */
enum lookup jit_code_find(struct jit_code *code, const struct exec_context *exec, uint64_t address,
			  bool entered, struct mapping *mapping);
/* The code at @address did not fit the trace.  Does nothing to code from a snapshot. */
void jit_code_distrust(struct jit_code *code, const struct exec_context *exec, uint64_t address);
/* Brings the pages of this @generation and later ones up to date. */
void jit_code_settle(struct jit_code *code, uint64_t generation);
/* Appends a reference to each of its images.  Some may come more than once. */
void jit_code_images(struct jit_code *code, struct image ***images, size_t *count);

/* ---- With the lock held, or before it is shared ---- */

/* Finds or adds the page that holds @address. */
struct jit_page *jit_code_page(struct jit_code *code, uint64_t address);
/* @region lies within the page. */
void jit_page_add(struct jit_page *page, enum jit_layer layer, const struct region *region);
/* What one layer has at @address; @found gets the addresses that have the same answer. */
enum lookup jit_page_find(const struct jit_page *page, enum jit_layer layer,
			  const struct exec_context *exec, uint64_t address, struct region *found);
/* Narrows @mapping to the function at @address, if there is one. */
void jit_narrow_to_function(struct mapping *mapping, uint64_t address);
/* Drops what no trace needs any more. */
void jit_code_prune(struct jit_code *code);

#endif
