// SPDX-License-Identifier: MIT
#include "capture/share/wire.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "util/limits.h"
#include "util/log.h"

#define PACKET_SIZE (64 * KIB)

static int send_bytes(int fd, const void *bytes, size_t len)
{
	for (size_t done = 0; done < len; done += PACKET_SIZE) {
		if (TEMP_FAILURE_RETRY(send(fd, (const char *)bytes + done,
					    MIN(len - done, PACKET_SIZE), MSG_NOSIGNAL)) < 0)
			return errno == EAGAIN ? fail(ETIMEDOUT, "it has stopped reading") :
						 fail_errno("cannot write to it: %m");
	}
	return 0;
}

/* Padding and pointers are not sent. */
static void init_head(struct wire_head *head, enum wire_kind kind, size_t len)
{
	memset(head, 0, sizeof(*head));
	head->kind = kind;
	head->len = len;
}

static int send_message(int fd, const struct wire_head *head, const void *body)
{
	return send_bytes(fd, head, sizeof(*head)) ?: send_bytes(fd, body, head->len);
}

int wire_send_config(int fd, const struct trace_config *config)
{
	size_t sinks = config->nr_sinks * sizeof(*config->sinks);
	size_t streams = config->nr_streams * sizeof(*config->streams);
	CLEANUP(free) char *body = xrealloc(NULL, 1, sinks + streams);
	struct wire_head head;

	init_head(&head, WIRE_CONFIG, sinks + streams);
	head.config.clock_error_ns = config->clock_error_ns;
	head.config.nr_sinks = config->nr_sinks;
	memcpy(body, config->sinks, sinks);
	memcpy(body + sinks, config->streams, streams);
	return send_message(fd, &head, body);
}

int wire_send_record(int fd, const struct record *record, unsigned int backlog_percent)
{
	const struct chunk *chunk = record_chunk(record);
	const struct sched_batch *batch = record->sched;
	struct wire_head head;

	if (chunk) {
		init_head(&head, WIRE_CHUNK, chunk->len);
		head.backlog_percent = backlog_percent;
		chunk_copy_header(&head.chunk, chunk);
		return send_message(fd, &head,
				    chunk->len ? chunk_bytes(chunk, 0, chunk->len) : NULL);
	}
	init_head(&head, WIRE_SCHED, batch->count * sizeof(*batch->events));
	head.sched = (__typeof__(head.sched)){ batch->cpu, batch->running, batch->start_ns,
					       batch->end_ns };
	return send_message(fd, &head, batch->events);
}

int wire_send_health(int fd, const struct source_health *health)
{
	struct wire_head head;

	init_head(&head, WIRE_HEALTH, health->nr_untraced * sizeof(*health->untraced));
	head.health.worst_stall_ns = health->worst_stall_ns;
	head.health.faults = health->faults;
	strcpy(head.health.last_fault, health->last_fault);
	return send_message(fd, &head, health->untraced);
}

int wire_send_done(int fd)
{
	struct wire_head head;

	init_head(&head, WIRE_DONE, 0);
	return send_message(fd, &head, NULL);
}

static int garbled(void)
{
	return fail(EPROTO, "csmond sent something that is no trace; restart it after an upgrade");
}

static int receive_bytes(int fd, void *bytes, size_t len)
{
	for (size_t done = 0; done < len; done += PACKET_SIZE) {
		size_t wanted = MIN(len - done, PACKET_SIZE);
		ssize_t got = TEMP_FAILURE_RETRY(recv(fd, (char *)bytes + done, wanted, MSG_TRUNC));

		if (got < 0 && errno == EAGAIN)
			return fail(ETIMEDOUT,
				    "csmond does not answer; see `systemctl status csmond`");
		if (got <= 0)
			return fail(ECONNRESET, "csmond ended the capture that it shared; see "
						"`journalctl -u csmond`");
		if ((size_t)got != wanted)
			return garbled();
	}
	return 0;
}

static bool is_valid_stream(const struct trace_stream *stream)
{
	if (stream->protocol == PROTOCOL_STM)
		return stream->core == CORE_V8A && stream->tid_field == TID_CHANNEL &&
		       stream->cpu == -1;
	return stream->protocol <= PROTOCOL_ETE && stream->core == CORE_V8A &&
	       stream->tid_field < TID_FIELDS && stream->cpu >= 0 && stream->cpu < LIMIT_CPUS;
}

static int receive_config(int fd, const struct wire_head *head, struct trace_config *config)
{
	CLEANUP(free) struct trace_sink *sinks = xrealloc(NULL, 1, head->len + 1);
	size_t nr_sinks = head->config.nr_sinks, nr_streams;
	const struct trace_stream *streams;
	int err = receive_bytes(fd, sinks, head->len);

	if (err || config->nr_sinks || nr_sinks > head->len / sizeof(*sinks))
		return err ?: garbled();
	streams = (const void *)(sinks + nr_sinks);
	nr_streams = (head->len - nr_sinks * sizeof(*sinks)) / sizeof(*streams);
	config->clock_error_ns = head->config.clock_error_ns;
	for (size_t i = 0; err >= 0 && i < nr_sinks; i++) {
		sinks[i].name[SINK_NAME_SIZE - 1] = '\0';
		err = sinks[i].framing > FRAMING_NONE ?
			      garbled() :
			      trace_config_add_sink(config, sinks[i].name, sinks[i].framing);
	}
	for (size_t i = 0; err >= 0 && i < nr_streams; i++)
		err = is_valid_stream(&streams[i]) ? trace_config_add_stream(config, &streams[i]) :
						     garbled();
	return MIN(err, 0);
}

static int receive_chunk(int fd, const struct wire_head *head, struct wire_state *state)
{
	CLEANUP(record_put) struct record record = record_of_chunk(chunk_new(head->len));
	int err = receive_bytes(fd, record.chunk->data, head->len);

	if (err || head->chunk.sink >= state->config.nr_sinks ||
	    head->chunk.nr_strobes > MAX_STROBES)
		return err ?: garbled();
	chunk_copy_header(record.chunk, &head->chunk);
	state->health.ring_percent = head->backlog_percent;
	record_list_add(&state->records, &record);
	return 0;
}

static int receive_sched(int fd, const struct wire_head *head, struct wire_state *state)
{
	size_t count = head->len / sizeof(struct sched_event);
	struct sched_batch *batch = sched_batch_new(head->sched.cpu, count);
	CLEANUP(record_put) struct record record = { 0 };
	int err = receive_bytes(fd, batch->events, count * sizeof(*batch->events));

	batch->running = head->sched.running;
	batch->start_ns = head->sched.start_ns;
	batch->end_ns = head->sched.end_ns;
	record = record_of_sched(batch);
	if (err || batch->cpu < 0 || batch->cpu >= LIMIT_CPUS)
		return err ?: garbled();
	record_list_add(&state->records, &record);
	return 0;
}

static int receive_health(int fd, const struct wire_head *head, struct source_health *health)
{
	size_t count = head->len / sizeof(struct untraced_cpu);
	CLEANUP(free) struct untraced_cpu *untraced = xcalloc(count + 1, sizeof(*untraced));
	unsigned int ring_percent = health->ring_percent;
	int err = receive_bytes(fd, untraced, count * sizeof(*untraced));

	if (err)
		return err;
	for (size_t i = 0; i < count; i++)
		untraced[i].reason[sizeof(untraced->reason) - 1] = '\0';
	free((void *)health->untraced);
	*health = head->health;
	health->last_fault[sizeof(health->last_fault) - 1] = '\0';
	health->ring_percent = ring_percent;
	health->untraced = TAKE(untraced);
	health->nr_untraced = count;
	return 0;
}

int wire_receive(int fd, struct wire_state *state)
{
	struct wire_head head;
	int err = receive_bytes(fd, &head, sizeof(head));

	if (err || head.len > LIMIT_CHUNK)
		return err ?: garbled();
	switch (head.kind) {
	case WIRE_CONFIG:
		return receive_config(fd, &head, &state->config) ?: WIRE_CONFIG;
	case WIRE_CHUNK:
		return receive_chunk(fd, &head, state) ?: WIRE_CHUNK;
	case WIRE_SCHED:
		return receive_sched(fd, &head, state) ?: WIRE_SCHED;
	case WIRE_HEALTH:
		return receive_health(fd, &head, &state->health) ?: WIRE_HEALTH;
	case WIRE_DONE:
		return WIRE_DONE;
	default:
		return garbled();
	}
}

void wire_state_clear(struct wire_state *state)
{
	trace_config_clear(&state->config);
	record_list_clear(&state->records);
	free((void *)state->health.untraced);
}
