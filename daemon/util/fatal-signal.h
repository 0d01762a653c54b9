/* SPDX-License-Identifier: MIT */
/* SIGKILL, and the signals that dump core.  They have the same numbers on Arm as on x86. */
#ifndef CSMON_UTIL_FATAL_SIGNAL_H
#define CSMON_UTIL_FATAL_SIGNAL_H

/* Such as "SIGSEGV"; NULL for any other signal. */
const char *fatal_signal_name(int number);
/* 0 if @name is none of those. */
int fatal_signal_number(const char *name);

#endif
