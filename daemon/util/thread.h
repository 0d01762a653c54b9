/* SPDX-License-Identifier: MIT */
/* Every thread is started through this. */
#ifndef CSMON_UTIL_THREAD_H
#define CSMON_UTIL_THREAD_H

#include <pthread.h>

#include "util/util.h"

/*
 * The thread is called @name, of at most 15 bytes, and takes no signals.  Such threads parse what
 * traced programs supply, so before @run they give up all capabilities but those for access to files.
 */
int thread_start(pthread_t *thread, const char *name, void (*run)(void *context), void *context);

/* For the calling thread, and those that it starts.  Only fewer than 0 @steps need a privilege. */
int thread_add_niceness(int steps);
/* Raises the caller's priority, but not that of the threads that it starts.  Needs CAP_SYS_NICE. */
int thread_favour_self(void);

#endif
