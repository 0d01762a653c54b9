/* SPDX-License-Identifier: MIT */
/* A program's JIT code as the bytes of a snapshot's file.  docs/snapshots.md describes them. */
#ifndef CSMON_STORAGE_JIT_PACK_H
#define CSMON_STORAGE_JIT_PACK_H

#include "util/buffer.h"
#include "process/jit/code.h"

struct jit_pack {
	struct buffer bytes;
	struct readers readers; /* those who may read all of it */
	bool has_public; /* some of its code is for everyone */
};

/* Packs the pages of this jit_generation() and later ones, or with @only_public what is no secret. */
void jit_pack(struct jit_code *code, uint64_t generation, bool only_public, struct jit_pack *pack);
/* Adds to @code, which is not yet shared.  *@memory is a running total, under LIMIT_UNPACKED. */
int jit_unpack(const uint8_t *bytes, size_t len, struct readers readers, uint64_t *memory,
	       struct jit_code *code);

#endif
