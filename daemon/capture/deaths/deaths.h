/* SPDX-License-Identifier: MIT */
/*
 * Processes that are ended by SIGKILL or by a signal that dumps core.  They come from the module,
 * or else from whatever the kernel has: tracepoints, or the process connector.
 */
#ifndef CSMON_CAPTURE_DEATHS_DEATHS_H
#define CSMON_CAPTURE_DEATHS_DEATHS_H

#include "trace/record.h"

struct death {
	int32_t pid;
	int32_t tid; /* the thread that took the signal; for SIGKILL, the main thread */
	uint64_t time_ns;
	int signal; /* 0 for one that dumps core, if the source does not say which */
	char comm[COMM_SIZE], process_comm[COMM_SIZE]; /* "" if the source does not say */
	bool has_address;
	uint64_t address; /* of the fault */
};

struct deaths;

struct deaths_ops {
	/* False when there are no more.  Call it until then whenever ->fd is readable. */
	bool (*read)(struct deaths *deaths, struct death *death);
	/* To be called about once a second.  May be NULL. */
	void (*tick)(struct deaths *deaths);
	/* Frees what the source has besides ->fd and itself.  May be NULL. */
	void (*clear)(struct deaths *deaths);
};

struct deaths {
	const struct deaths_ops *ops;
	const char *name; /* of the source, for people */
	int fd;
	bool lost; /* a death may have been missed; for the caller to clear */
};

/* Takes the first source that works. */
int deaths_open(struct deaths **deaths);
void deaths_close(struct deaths *deaths);
DEFINE_CLEANUP(struct deaths *, deaths_close)

/* The sources besides the module.  Each is NULL if the kernel lacks it. */
struct deaths *deaths_from_tracepoints(void);
struct deaths *deaths_from_connector(void);

#endif
