/* SPDX-License-Identifier: MIT */
/* Limits on inputs.  Exceeding one is an error that names it. */
#ifndef CSMON_UTIL_LIMITS_H
#define CSMON_UTIL_LIMITS_H

#include "util/util.h"

#define LIMIT_CPUS 1024
#define LIMIT_SINKS 4096 /* sinks, or buffers of an Arm snapshot */
#define LIMIT_STREAMS 16384
#define LIMIT_CHUNK (256 * MIB)
#define LIMIT_IMAGES 16384
#define LIMIT_IMAGE_SIZE (16 * GIB)
#define LIMIT_PATCH (64 * MIB) /* bytes of a file that one patched image stands for */
#define LIMIT_UNPACKED (4 * GIB) /* the memory into which a snapshot's parts of files are read */
#define LIMIT_JIT_PIECES 4000000 /* that one process has named */
#define LIMIT_JIT_PIECE (64 * MIB) /* bytes of code */
#define LIMIT_JIT_NAME 4096 /* bytes; a longer name is cut */
#define LIMIT_JIT_FILE (2 * GIB) /* of a snapshot */
#define LIMIT_PERF_MAP (256 * MIB)
#define LIMIT_PERF_MAP_LINE (64 * KIB)
#define LIMIT_JITDUMP (4 * GIB)
#define LIMIT_MAPPINGS 1000000 /* in all processes together; what forks share counts once */
#define LIMIT_PROCESS_MAPPINGS 262144 /* that it made itself */
#define LIMIT_THREADS 262144
#define LIMIT_SYMBOLS 4000000 /* in one file */
#define LIMIT_ELF_SECTION (256 * MIB)
#define LIMIT_INI_FILE (4 * MIB)
#define LIMIT_INI_SECTION 100 /* bytes of its name */
#define LIMIT_MANIFEST (64 * MIB) /* csmon.json */
#define LIMIT_SIDEBAND_RECORDS 1000000 /* in a snapshot */
#define LIMIT_SIDEBAND_LINE (32 * KIB)
#define LIMIT_SCHED_BATCH 1048576 /* events */
#define LIMIT_CLIENTS 32
#define LIMIT_REQUEST 4096

#endif
