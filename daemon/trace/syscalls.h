/* SPDX-License-Identifier: MIT */
/* arm64's numbers for the system calls that scheduling records name, as in asm-generic/unistd.h. */
#ifndef CSMON_TRACE_SYSCALLS_H
#define CSMON_TRACE_SYSCALLS_H

enum {
	NR_EPOLL_PWAIT = 22,
	NR_READ = 63,
	NR_PSELECT6 = 72,
	NR_PPOLL = 73,
	NR_EXIT = 93,
	NR_EXIT_GROUP = 94,
	NR_FUTEX = 98,
	NR_NANOSLEEP = 101,
	NR_CLOCK_NANOSLEEP = 115,
	NR_RESTART_SYSCALL = 128,
	NR_RT_SIGSUSPEND = 133,
	NR_RT_SIGTIMEDWAIT = 137,
	NR_EPOLL_PWAIT2 = 441,
};

/* "read"; NULL for a number that has none. */
const char *syscall_name(int number);

#endif
