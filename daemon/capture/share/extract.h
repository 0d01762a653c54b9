/* SPDX-License-Identifier: MIT */
/*
 * Takes some threads' sync intervals out of chunks.  An interval goes by the first thread that it
 * names, so the result is those threads' trace, and all of it, only if they are guests that the
 * module keeps apart.
 */
#ifndef CSMON_CAPTURE_SHARE_EXTRACT_H
#define CSMON_CAPTURE_SHARE_EXTRACT_H

#include "trace/chunk.h"
#include "trace/config.h"

typedef bool (*thread_test)(void *context, int32_t tid);

struct extractor;

/* Whether every stream names its threads. */
bool extractor_can_read(const struct trace_config *config);
/* @config is lent.  With no @wants, it takes all from each stream's first sync point on. */
struct extractor *extractor_new(const struct trace_config *config, thread_test wants,
				void *context);
void extractor_free(struct extractor *extractor);
DEFINE_CLEANUP(struct extractor *, extractor_free)

/* Takes each chunk in turn, and returns one with the same header and the wanted bytes. */
struct chunk *extractor_run(struct extractor *extractor, const struct chunk *chunk);
/* The next chunk of @sink does not continue the last one that it was given. */
void extractor_restart(struct extractor *extractor, unsigned int sink);

#endif
