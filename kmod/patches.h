/* SPDX-License-Identifier: GPL-2.0-only */
/* Reports changes to the code that processes have mapped from files.  See struct csmon_patch. */
#ifndef CSMON_PATCHES_H
#define CSMON_PATCHES_H

#include <linux/types.h>

int csmon_patches_init(void);
void csmon_patches_exit(void);

/* A kprobe runs its instruction out of line, which spoils a trace of the kernel.  May sleep. */
void csmon_patches_set_kernel_traced(bool traced);

#endif
