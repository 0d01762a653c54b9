/* SPDX-License-Identifier: MIT */
/* Idle states in which a core may lose power, and its trace unit with it. */
#ifndef CSMON_CAPTURE_IDLE_H
#define CSMON_CAPTURE_IDLE_H

#include <stdbool.h>

/* Whether @cpu has an idle state past the first, WFI, that is not disabled. */
bool idle_may_power_down(int cpu);
/* Returns a descriptor.  No core powers down until that is closed. */
int idle_keep_cores_powered(void);

#endif
