/* SPDX-License-Identifier: MIT */
/* A command and its descendants.  This process adopts their orphans, so that none slips away. */
#ifndef CSMON_CSMONCTL_RUN_FAMILY_H
#define CSMON_CSMONCTL_RUN_FAMILY_H

#include "util/text.h"

/* Starts as zeros. */
struct family {
	/* private */
	int32_t *strangers; /* the children from before the command, such as a shell's >(tee) */
	size_t nr_strangers;
	int32_t member; /* a child that was last seen running, or 0 */
};

/* Comes before the command is started. */
int family_open(struct family *family);
void family_close(struct family *family);

/* Collects the children that have ended.  If @command is one, it sets @status as waitpid() does. */
void family_reap(struct family *family, int32_t command, int *status);
/* Whether any is left, as of family_reap().  The end of the last one sends SIGCHLD. */
bool family_is_running(struct family *family);
/* "sh (process 12), sort (process 13) and 2 more"; empty if none is left. */
struct text family_describe(const struct family *family);

#endif
