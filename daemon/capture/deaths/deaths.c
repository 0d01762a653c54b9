// SPDX-License-Identifier: MIT
#include "capture/deaths/deaths.h"

#include <csmon.h>
#include <fcntl.h>
#include <unistd.h>

#include "util/log.h"

static bool read_from_module(struct deaths *deaths, struct death *death)
{
	struct csmon_death raw;

	if (read(deaths->fd, &raw, sizeof(raw)) != sizeof(raw))
		return false;
	*death = (struct death){ raw.pid, raw.tid, raw.time_ns, (int)raw.signal };
	comm_set(death->comm, raw.comm);
	comm_set(death->process_comm, raw.process_comm);
	death->has_address = raw.flags & CSMON_DEATH_ADDRESS;
	death->address = raw.address;
	deaths->lost |= raw.lost > 0;
	return true;
}

static struct deaths *deaths_from_module(void)
{
	static const struct deaths_ops ops = { read_from_module };
	int fd = open(CSMON_DEATHS_DEVICE, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct deaths *deaths;

	if (fd < 0)
		return NULL;
	deaths = xcalloc(1, sizeof(*deaths));
	*deaths = (struct deaths){ &ops, "the module", fd };
	return deaths;
}

int deaths_open(struct deaths **deaths)
{
	*deaths = deaths_from_module() ?: deaths_from_tracepoints() ?: deaths_from_connector();
	if (*deaths)
		return 0;
	return fail(ENOTSUP, "nothing reports the deaths of processes; as root, load the csmon "
			     "module or mount tracefs");
}

void deaths_close(struct deaths *deaths)
{
	if (!deaths)
		return;
	if (deaths->ops->clear)
		deaths->ops->clear(deaths);
	cleanup_close(&deaths->fd);
	free(deaths);
}
