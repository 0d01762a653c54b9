/* SPDX-License-Identifier: MIT */
/* The text of source files, each read once. */
#ifndef CSMON_CSMONCTL_SOURCE_SOURCE_FILES_H
#define CSMON_CSMONCTL_SOURCE_SOURCE_FILES_H

#include "symbols/lines.h"

/* Starts as zeros after @dir. */
struct source_files {
	/* Where to look first, for the whole path and then for ever less of its end; or NULL. */
	const char *dir;
	const char *missing; /* the first path that could not be read, or has too few lines */

	/* private */
	struct source_file *all;
};

/* Printable, with blanks for tabs; "" if there is no such line.  The caller frees it. */
char *source_text(struct source_files *files, struct source_line at);
void cleanup_source_files_clear(struct source_files *files);

#endif
