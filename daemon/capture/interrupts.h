/* SPDX-License-Identifier: MIT */
/* The names of this machine's interrupts. */
#ifndef CSMON_CAPTURE_INTERRUPTS_H
#define CSMON_CAPTURE_INTERRUPTS_H

#include "trace/config.h"

/* Adds each one that has a handler now. */
void interrupts_read(struct trace_config *config);

#endif
