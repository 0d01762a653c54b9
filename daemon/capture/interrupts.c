// SPDX-License-Identifier: MIT
#include "capture/interrupts.h"

#include <dirent.h>

#include "util/file.h"

#define IRQ_DIR "/sys/kernel/irq"

void interrupts_read(struct trace_config *config)
{
	DIR *dir = opendir(IRQ_DIR);

	if (!dir)
		return;
	for (const struct dirent *entry; (entry = readdir(dir));) {
		CLEANUP(free) char *name = file_first_line(IRQ_DIR "/%s/actions", entry->d_name);

		if (name && *name)
			trace_config_add_interrupt(config, (int32_t)strtol(entry->d_name, NULL, 10),
						   name);
	}
	closedir(dir);
}
