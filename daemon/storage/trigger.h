/* SPDX-License-Identifier: MIT */
/* Why a snapshot was taken. */
#ifndef CSMON_STORAGE_TRIGGER_H
#define CSMON_STORAGE_TRIGGER_H

#include "util/util.h"

/* Its texts are printable, and any may be NULL. */
struct trigger {
	char *kind; /* "user", "record", "watch", "crash"; NULL if unknown */
	char *detail;
	int32_t tid; /* the thread concerned, or 0 */
	uint64_t start_ns, end_ns; /* the slow call, or the same instant in both; 0 if unknown */
	const char *signal; /* of a crash: a constant such as "SIGSEGV", or NULL */
	bool untraced; /* some of it happened on a CPU that was not traced; a warning says which */
	bool has_address;
	uint64_t address; /* of a crash's fault */
	char *label; /* the user's */

	/* What a watch timed, as its user named it.  Older snapshots say that only in @detail. */
	char *function, *thread;
	char *from, *to; /* probes; with no @to, from each hit to the next */
	bool unfinished; /* it was still going on at @end_ns */
	bool cut; /* a gap hides its start or its end */
};

/* With texts of its own, which are made printable.  Its ->detail is never NULL. */
struct trigger trigger_copy(const struct trigger *trigger);
void trigger_clear(struct trigger *trigger);

#endif
