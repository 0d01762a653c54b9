// SPDX-License-Identifier: MIT
/* A probe behind a semaphore, as `dtrace -h` writes them. */
#define _SDT_HAS_SEMAPHORES 1
#include <sys/sdt.h>

__attribute__((section(".probes"))) volatile unsigned short app_guarded_semaphore;

void guarded_call(void);

void guarded_call(void)
{
	if (app_guarded_semaphore)
		STAP_PROBE(app, guarded);
}
