// SPDX-License-Identifier: MIT
#include "capture/sideband/patch-queue.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "trace/record.h"

#define READ_SIZE (sizeof(struct csmon_patch_state) + CSMON_PATCH_QUEUE)

static void refill(struct patch_queue *queue)
{
	struct csmon_patch_state state;
	ssize_t len;

	queue->read_ns = now_ns();
	len = read(queue->fd, queue->bytes, READ_SIZE);
	if (len < (ssize_t)sizeof(state)) {
		queue->complete_ns = TIME_NEVER;
		return;
	}
	memcpy(&state, queue->bytes, sizeof(state));
	queue->complete_ns = state.complete_ns;
	queue->lost |= state.lost;
	queue->at = sizeof(state);
	queue->len = len;
}

bool patch_queue_open(struct patch_queue *queue)
{
	*queue = (struct patch_queue){ .complete_ns = TIME_NEVER,
				       .fd = open(CSMON_PATCHES_DEVICE, O_RDONLY | O_CLOEXEC) };
	if (queue->fd < 0)
		return false;
	queue->bytes = xrealloc(NULL, 1, READ_SIZE);
	refill(queue);
	return true;
}

void patch_queue_close(struct patch_queue *queue)
{
	cleanup_close(&queue->fd);
	free(queue->bytes);
}

const uint8_t *patch_queue_take(struct patch_queue *queue, uint64_t until_ns,
				struct csmon_patch *patch)
{
	if (queue->fd >= 0 && queue->at == queue->len && queue->read_ns <= until_ns)
		refill(queue);
	if (queue->at == queue->len)
		return NULL;
	memcpy(patch, queue->bytes + queue->at, sizeof(*patch));
	if (patch->time_ns > until_ns)
		return NULL;
	queue->at += sizeof(*patch) + patch->size;
	return queue->bytes + queue->at - patch->size;
}
