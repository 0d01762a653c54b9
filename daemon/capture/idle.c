// SPDX-License-Identifier: MIT
#include "capture/idle.h"

#include "util/file.h"
#include "util/log.h"

#define LATENCY_DEVICE "/dev/cpu_dma_latency"

bool idle_may_power_down(int cpu)
{
	for (int state = 1;; state++) {
		CLEANUP(free)
		char *disabled = file_first_line(
			"/sys/devices/system/cpu/cpu%d/cpuidle/state%d/disable", cpu, state);

		if (!disabled || *disabled == '0')
			return disabled;
	}
}

int idle_keep_cores_powered(void)
{
	CLEANUP(close) int fd = open(LATENCY_DEVICE, O_WRONLY | O_CLOEXEC);
	const int32_t latency_us = 0;

	if (fd < 0 || file_write(fd, &latency_us, sizeof(latency_us)))
		return fail_errno("cannot write to " LATENCY_DEVICE ": %m");
	return TAKE_FD(fd);
}
