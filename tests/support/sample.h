/* SPDX-License-Identifier: MIT */
/* Snapshots of generated trace, and what reading one gives. */
#ifndef CSMON_TESTS_SAMPLE_H
#define CSMON_TESTS_SAMPLE_H

#include "storage/snapshot/snapshot.h"
#include "support/etm-generator.h"

/* The trace that those below hold.  Its logs keep the events of @kinds. */
void sample_generate(struct generated *generated, uint64_t seed, size_t len, unsigned int kinds);
/* About @len bytes from each of two CPUs, in several chunks, after some side-band.  Says how many @instructions ran. */
struct history_slice *sample_slice(uint64_t seed, size_t len, uint64_t *instructions);
/* Adds the scheduling records of a 1 kHz loop in its first thread, with one cycle of 50 ms. */
void sample_add_cycles(struct history_slice *slice, unsigned int cycles);
/* Calls @change once for each of its mappings' images. */
void sample_each_image(struct history_slice *slice, void (*change)(struct image *image));
/* For that: has some stored as excerpts, and some as private files. */
void sample_vary_image(struct image *image);
/* These two write to the new directory @path. */
int sample_save(const char *path, struct history_slice *slice);
int sample_write(const char *path, uint64_t seed, size_t len, uint64_t *instructions);

/* Decodes as `csmonctl report` does.  @exact is false after any failure. */
int sample_read(const char *path, uint64_t *instructions, bool *exact);

#endif
