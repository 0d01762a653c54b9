/* SPDX-License-Identifier: MIT */
/* The text of source files, each read once. */
#ifndef CSMON_CSMONCTL_SOURCE_SOURCE_FILES_H
#define CSMON_CSMONCTL_SOURCE_SOURCE_FILES_H

#include <time.h>

#include "symbols/lines.h"

/* Starts as zeros after @dir and @captured. */
struct source_files {
	/* Where to look first, for the whole path and then for ever less of its end; or NULL. */
	const char *dir;
	time_t captured; /* when the input was written */
	const char *missing; /* the first path that could not be read, or has too few lines */
	const char *changed; /* the first that may not be as it was compiled */

	/* private */
	struct source_file *all;
};

/* Printable, with blanks for tabs; "" if there is no such line.  The caller frees it. */
char *source_text(struct source_files *files, struct source_line at);
/* Sets ->changed if the line that declares @function is there, but does not name it. */
void source_check(struct source_files *files, const struct source_function *function);
void cleanup_source_files_clear(struct source_files *files);

#endif
