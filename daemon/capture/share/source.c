// SPDX-License-Identifier: MIT
#include "capture/share/source.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "util/log.h"
#include "capture/share/wire.h"

struct shared_source {
	struct source source;
	struct wire_state state;
	size_t next; /* the records before it were read */
	bool ended;
	char *cut_off;
};

static struct shared_source *of(struct source *source)
{
	return container_of(source, struct shared_source, source);
}

/* What has arrived is still good.  It ends with a gap, as at a fault of the hardware. */
static void break_off(struct shared_source *self)
{
	CLEANUP(record_put) struct record record = record_of_chunk(chunk_new(0));

	self->cut_off = xstrdup(failure());
	record.chunk->seq = UINT32_MAX;
	record.chunk->start_ns = record.chunk->end_ns = now_ns();
	record.chunk->restart = true;
	record.chunk->gaps[GAP_SINK_STOP] = 1;
	record_list_add(&self->state.records, &record);
	self->ended = true;
}

static int order(struct shared_source *self, uint8_t what)
{
	int kind;

	/* If this fails, the answer's absence says why. */
	send(self->source.fd, &what, 1, MSG_NOSIGNAL);
	do {
		kind = wire_receive(self->source.fd, &self->state);
	} while (kind >= 0 && kind != WIRE_DONE);
	return MIN(kind, 0);
}

static int start(struct source *source)
{
	return order(of(source), ORDER_START);
}

static int flush(struct source *source)
{
	if (!of(source)->ended && order(of(source), ORDER_FLUSH))
		break_off(of(source));
	return 0;
}

static int stop(struct source *source)
{
	if (!of(source)->ended && order(of(source), ORDER_STOP))
		break_off(of(source));
	of(source)->ended = true;
	return 0;
}

static int read_record(struct source *source, struct record *record)
{
	struct shared_source *self = of(source);
	struct record_list *records = &self->state.records;

	*record = record_of_chunk(NULL);
	if (self->next == records->count) {
		record_list_clear(records);
		self->next = 0;
	}
	while (!records->count) {
		if (self->ended)
			return fail(ENODATA, "the capture has ended");
		if (poll(&(struct pollfd){ source->fd, POLLIN }, 1, 0) <= 0)
			return 0;
		if (wire_receive(source->fd, &self->state) < 0)
			break_off(self);
	}
	*record = records->records[self->next];
	records->records[self->next++] = record_of_chunk(NULL);
	return 1;
}

static void get_health(struct source *source, struct source_health *health)
{
	*health = of(source)->state.health;
	health->cut_off = of(source)->cut_off;
}

static void close_source(struct source *source)
{
	struct shared_source *self = of(source);

	close(source->fd);
	trace_config_clear(&source->config);
	wire_state_clear(&self->state);
	free(source->warning);
	free(self->cut_off);
	free(self);
}

int shared_source_open(int fd, struct source **source)
{
	static const struct source_ops ops = {
		.start = start,
		.read = read_record,
		.flush = flush,
		.stop = stop,
		.health = get_health,
		.close = close_source,
	};
	struct shared_source *self = xcalloc(1, sizeof(*self));
	int kind;

	self->source = (struct source){ .ops = &ops, .name = "module", .fd = fd };
	do {
		kind = wire_receive(fd, &self->state);
	} while (kind >= 0 && kind != WIRE_DONE);
	if (kind < 0) {
		close_source(&self->source);
		return kind;
	}
	trace_config_copy(&self->source.config, &self->state.config);
	*source = &self->source;
	return 0;
}
