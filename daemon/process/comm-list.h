/* SPDX-License-Identifier: MIT */
/* The names of tasks as a user writes them: the value of every `comm` setting and flag. */
#ifndef CSMON_PROCESS_COMM_LIST_H
#define CSMON_PROCESS_COMM_LIST_H

#include "trace/record.h"

#define COMM_LIST_MAX 32

/* Each name is as Linux would keep it, and so not yet printable.  None is repeated. */
struct comm_list {
	char names[COMM_LIST_MAX][COMM_LENGTH + 1];
	size_t count;
};

/*
 * Commas separate the names, blanks around a name do not count, and "\," is a comma within one.  A
 * path stands for its last part.  A relative one also stands for itself, because a thread may have
 * a name such as "irq/45-can0".  A blank @text gives no names; else a list without one is -EINVAL.
 */
int comm_list_parse(const char *text, struct comm_list *list);

#endif
