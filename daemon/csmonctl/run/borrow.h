/* SPDX-License-Identifier: MIT */
/* Getting at the trace hardware, which a running service either lends or shares. */
#ifndef CSMON_CSMONCTL_RUN_BORROW_H
#define CSMON_CSMONCTL_RUN_BORROW_H

#include "capture/session.h"

struct borrowing {
	/* Where the settings pick no process: those that it cannot do without.  May be NULL. */
	const struct task_selector *needed;
	bool strobes; /* the caller means to, which a shared source cannot */
	int lease; /* as from client_lease() */
};

/* A source_opener, whose context is a struct borrowing. */
int borrow_source(void *borrowing, const struct session *session,
		  const struct source_request *request, struct source **source);

#endif
