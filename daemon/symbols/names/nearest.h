/* SPDX-License-Identifier: MIT */
/* The names that someone may have meant by one that matches nothing. */
#ifndef CSMON_SYMBOLS_NAMES_NEAREST_H
#define CSMON_SYMBOLS_NAMES_NEAREST_H

#include "symbols/symbols.h"

#define NEAREST_NAMES 5

/* Starts as zeros, and may be copied. */
struct nearest {
	struct near_name {
		char text[160]; /* a short name */
		unsigned int distance;
	} names[NEAREST_NAMES]; /* the nearest first */
	size_t count;
};

/* Keeps those of @image's functions that are nearer to @typed than what it has. */
void nearest_add_image(struct nearest *nearest, const char *typed, struct image *image);
/* "; candidates: a, b", or "" if there is none.  The caller frees it. */
char *nearest_text(const struct nearest *nearest);

#endif
