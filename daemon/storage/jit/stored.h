/* SPDX-License-Identifier: MIT */
/* The "jit" of a snapshot's processes, and the files that it names. */
#ifndef CSMON_STORAGE_JIT_STORED_H
#define CSMON_STORAGE_JIT_STORED_H

#include "storage/snapshot/internal.h"

/* Has the stored processes' pages take in what their runtimes have written since they were looked up. */
void stored_jit_settle(struct snapshot_writer *writer);
/* Adds the key to @object, unless @process has no such code. */
int stored_jit_write(struct snapshot_writer *writer, const struct process *process, json_t *object);
/* What cannot be read stays unattributed, with a warning. */
void stored_jit_read(struct snapshot_reader *reader, json_t *object, struct process *process);

#endif
