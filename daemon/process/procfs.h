/* SPDX-License-Identifier: MIT */
/* Processes and their executable mappings, as /proc shows them now. */
#ifndef CSMON_PROCESS_PROCFS_H
#define CSMON_PROCESS_PROCFS_H

#include "trace/record.h"

/* These stop at the first visit that does not return 0, and return what it did. */
/* Each executable mapping is lent as a RECORD_MMAP of time 0. */
int proc_each_mapping(int32_t pid, int (*visit)(void *context, const struct record *mmap),
		      void *context);
int proc_each_process(int (*visit)(void *context, int32_t pid), void *context);
int proc_each_thread(int32_t pid, int (*visit)(void *context, int32_t tid), void *context);
/* The numbers that /proc gives a mapping of this file, which need not be those of stat(). */
bool proc_identify_file(int fd, dev_t *device, uint64_t *inode);
/* The process of a running thread; 0 if there is no such thread. */
int32_t proc_thread_pid(int32_t tid);
/* The parent of a running process; 0 if it has none, or has ended. */
int32_t proc_parent(int32_t pid);
/* The printable name of a running thread; "" if there is no such thread. */
void proc_comm(int32_t pid, int32_t tid, char comm[COMM_SIZE]);
/* Whether this process is outside the initial PID namespace. */
bool proc_in_pid_namespace(void);

#endif
