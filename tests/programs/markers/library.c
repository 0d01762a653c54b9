// SPDX-License-Identifier: MIT
/* A shared library whose function starts with a probe. */
#include <sys/sdt.h>

int library_call(int value);

int library_call(int value)
{
	STAP_PROBE1(library, call, value);
	return value + 1;
}
