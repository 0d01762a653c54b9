/* SPDX-License-Identifier: MIT */
/* What holds for a thread over its whole life. */
#ifndef CSMON_PROCESS_LIFETIME_H
#define CSMON_PROCESS_LIFETIME_H

#include "process/addr-space.h"

/* When it exited; TIME_NEVER if it has not, or was never known; 0 if it has been forgotten. */
uint64_t addr_spaces_thread_end(struct addr_spaces *spaces, const struct thread_info *info);
/* Whether it has any code to run.  No kernel thread has, unless the kernel is traced. */
bool addr_spaces_thread_has_code(struct addr_spaces *spaces, const struct thread_info *info);
/* The images that it could run at any time, the kernel's last.  The caller puts and frees them. */
struct image **addr_spaces_thread_images(struct addr_spaces *spaces, const struct thread_info *info,
					 size_t *count);

#endif
