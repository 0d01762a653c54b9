// SPDX-License-Identifier: MIT
/* The scheduling records, packed as docs/snapshots.md describes, and written as they come. */
#include "storage/snapshot/internal.h"

#include <sys/stat.h>

#include "util/checksum.h"
#include "util/limits.h"
#include "util/log.h"

#define BUFFER_SIZE (64 * KIB)
/* No header or event takes more; no event takes less. */
#define MAX_PACKED 64
#define MIN_PACKED 8
#define MAX_WAITING_BATCHES 512

enum site_code { SITE_NONE, SITE_LITERAL, SITE_RECENT };

struct sched_writer {
	struct record_list waiting; /* in order of their starts */
	struct sched_context context;
	uint32_t crc;
	uint64_t size;
	size_t len;
	uint8_t buffer[BUFFER_SIZE];
};

static bool has_site(enum sched_kind kind)
{
	return kind != SCHED_WAKE && kind != SCHED_LOST;
}

static void put_byte(struct sched_writer *writer, uint8_t byte)
{
	writer->buffer[writer->len++] = byte;
}

static void put_number(struct sched_writer *writer, uint64_t number)
{
	for (; number >= 0x80; number >>= 7)
		put_byte(writer, (uint8_t)(number | 0x80));
	put_byte(writer, (uint8_t)number);
}

static void put_signed(struct sched_writer *writer, int64_t number)
{
	put_number(writer, number < 0 ? ~((uint64_t)number << 1) : (uint64_t)number << 1);
}

static void put_site(struct sched_writer *writer, uint64_t site)
{
	uint64_t *recent = &writer->context.sites[site % SCHED_RECENT_SITES];

	if (!site) {
		put_number(writer, SITE_NONE);
	} else if (*recent == site) {
		put_number(writer, SITE_RECENT + site % SCHED_RECENT_SITES);
	} else {
		put_number(writer, SITE_LITERAL);
		put_number(writer, site);
		*recent = site;
	}
}

static void put_event(struct sched_writer *writer, const struct sched_event *event,
		      uint64_t before_ns, uint64_t time_ns)
{
	put_byte(writer, event->kind | event->state << 4);
	put_number(writer, time_ns - before_ns);
	put_signed(writer, event->tid);
	put_signed(writer, event->other);
	put_signed(writer, event->number);
	put_byte(writer, event->priority);
	put_byte(writer, event->other_priority);
	if (has_site(event->kind)) {
		put_site(writer, event->site);
		return;
	}
	put_byte(writer, !!event->due_ns);
	if (event->due_ns)
		put_signed(writer, (int64_t)(event->due_ns - time_ns));
}

static int write_buffer(struct snapshot_writer *snapshot)
{
	struct sched_writer *writer = snapshot->sched;
	size_t len = writer->len;

	writer->len = 0;
	writer->size += len;
	writer->crc = checksum(writer->crc, writer->buffer, len);
	return len ? snapshot->out->append(snapshot->out, SCHED_NAME, writer->buffer, len) : 0;
}

static int make_room(struct snapshot_writer *snapshot)
{
	return snapshot->sched->len + MAX_PACKED > BUFFER_SIZE ? write_buffer(snapshot) : 0;
}

static int write_batch(struct snapshot_writer *snapshot, const struct sched_batch *batch)
{
	struct sched_writer *writer = snapshot->sched;
	uint64_t before_ns = batch->start_ns, end_ns = MAX(batch->end_ns, batch->start_ns);
	int err = make_room(snapshot);

	put_number(writer, batch->cpu);
	put_signed(writer, (int64_t)(batch->start_ns - writer->context.start_ns));
	put_number(writer, end_ns - batch->start_ns);
	put_signed(writer, batch->running);
	put_number(writer, batch->count);
	writer->context.start_ns = batch->start_ns;
	for (size_t i = 0; !err && i < batch->count; i++) {
		uint64_t time_ns = MIN(MAX(batch->events[i].time_ns, before_ns), end_ns);

		err = make_room(snapshot);
		put_event(writer, &batch->events[i], before_ns, time_ns);
		before_ns = time_ns;
	}
	return err;
}

int sched_write_until(struct snapshot_writer *snapshot, uint64_t until_ns)
{
	struct record_list *waiting = snapshot->sched ? &snapshot->sched->waiting : NULL;
	size_t done = 0;
	int err = 0;

	if (!waiting || !waiting->count)
		return 0;
	for (; done < waiting->count && waiting->records[done].sched->start_ns <= until_ns;
	     done++) {
		err = err ?: write_batch(snapshot, waiting->records[done].sched);
		record_put(&waiting->records[done]);
	}
	waiting->count -= done;
	memmove(waiting->records, waiting->records + done, waiting->count * sizeof(struct record));
	if (!waiting->count)
		record_list_clear(waiting);
	return err;
}

/* Whether time has gone back, as it does in a looped replay. */
static bool starts_again(const struct record_list *waiting, const struct sched_batch *batch)
{
	for (size_t i = waiting->count; i--;) {
		if (waiting->records[i].sched->cpu == batch->cpu)
			return waiting->records[i].sched->start_ns > batch->start_ns;
	}
	return false;
}

/* In order of their starts, a reader finds all that a chunk needs by looking at only the next. */
int sched_add(struct snapshot_writer *snapshot, const struct record *record)
{
	struct record_list *waiting;
	int err = 0;

	if (record->sched->count > LIMIT_SCHED_BATCH)
		return fail(E2BIG, "a batch of scheduling records has more than %d events",
			    LIMIT_SCHED_BATCH);
	processes_note_batch(snapshot, record->sched);
	snapshot->sched = snapshot->sched ?: xcalloc(1, sizeof(*snapshot->sched));
	waiting = &snapshot->sched->waiting;
	if (waiting->count == MAX_WAITING_BATCHES || starts_again(waiting, record->sched))
		err = sched_write_until(snapshot, TIME_NEVER);
	record_list_add(waiting, record);
	for (struct record *r = &waiting->records[waiting->count - 1];
	     r > waiting->records && r[-1].sched->start_ns > record->sched->start_ns; r--) {
		r[0] = r[-1];
		r[-1] = *record;
	}
	return err;
}

int sched_finish(struct snapshot_writer *snapshot, json_t *manifest)
{
	int err;

	if (!snapshot->sched)
		return 0;
	err = sched_write_until(snapshot, TIME_NEVER) ?: write_buffer(snapshot);
	json_set_count(manifest, "sched_crc32", snapshot->sched->crc);
	return err;
}

int sched_mark(struct snapshot_writer *snapshot, struct sched_mark *mark)
{
	const struct sched_writer *writer = snapshot->sched;
	int err = writer ? write_buffer(snapshot) : 0;

	*mark = (struct sched_mark){ writer ? writer->size : 0, writer ? writer->crc : 0 };
	return err;
}

void sched_rewind(struct snapshot_writer *snapshot, const struct sched_mark *mark)
{
	sched_writer_free(TAKE(snapshot->sched));
	if (!mark->size)
		return;
	snapshot->sched = xcalloc(1, sizeof(*snapshot->sched));
	snapshot->sched->size = mark->size;
	snapshot->sched->crc = mark->crc;
}

void sched_writer_free(struct sched_writer *writer)
{
	if (writer)
		record_list_clear(&writer->waiting);
	free(writer);
}

/* Reads values in turn.  Past the end, or at one that is out of range, it sets @bad. */
struct unpacker {
	FILE *file;
	struct sched_context *context;
	bool bad;
};

static uint8_t get_byte(struct unpacker *from)
{
	int byte = getc_unlocked(from->file);

	from->bad |= byte == EOF;
	return byte == EOF ? 0 : (uint8_t)byte;
}

static uint64_t get_number(struct unpacker *from, uint64_t max)
{
	uint64_t number = 0;

	for (unsigned int shift = 0; shift < 64; shift += 7) {
		uint8_t byte = get_byte(from);

		number |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80 && number <= max)
			return number;
		if (byte < 0x80)
			break;
	}
	from->bad = true;
	return 0;
}

static int64_t get_signed(struct unpacker *from, uint64_t max)
{
	uint64_t number = get_number(from, max);

	return (int64_t)(number & 1 ? ~(number >> 1) : number >> 1);
}

static uint64_t get_site(struct unpacker *from)
{
	uint64_t code = get_number(from, SITE_RECENT + SCHED_RECENT_SITES - 1), site;

	if (code != SITE_LITERAL)
		return code == SITE_NONE ? 0 : from->context->sites[code - SITE_RECENT];
	site = get_number(from, UINT64_MAX);
	from->context->sites[site % SCHED_RECENT_SITES] = site;
	return site;
}

static void get_event(struct unpacker *from, uint64_t before_ns, uint64_t end_ns,
		      struct sched_event *event)
{
	uint8_t first = get_byte(from);

	event->kind = first & 0xf;
	event->state = first >> 4;
	event->time_ns = before_ns + get_number(from, end_ns - before_ns);
	event->tid = (int32_t)get_signed(from, UINT32_MAX);
	event->other = (int32_t)get_signed(from, UINT32_MAX);
	event->number = (int32_t)get_signed(from, UINT32_MAX);
	event->priority = get_byte(from);
	event->other_priority = get_byte(from);
	if (has_site(event->kind))
		event->site = get_site(from);
	else if (get_byte(from))
		event->due_ns = event->time_ns + (uint64_t)get_signed(from, UINT64_MAX);
	from->bad |= event->kind >= SCHED_KINDS ||
		     event->state >=
			     (event->kind == SCHED_WAKE ? (int)WAKE_CONTEXTS : SWITCH_STATES);
}

static struct sched_batch *get_batch(struct unpacker *from, uint64_t file_size)
{
	int cpu = (int)get_number(from, LIMIT_CPUS - 1);
	uint64_t start_ns = from->context->start_ns + (uint64_t)get_signed(from, UINT64_MAX);
	uint64_t end_ns = start_ns + get_number(from, UINT64_MAX - start_ns);
	int32_t running = (int32_t)get_signed(from, UINT32_MAX);
	size_t count = get_number(from, MIN(LIMIT_SCHED_BATCH, file_size / MIN_PACKED));
	struct sched_batch *batch = sched_batch_new(cpu, count);

	from->context->start_ns = batch->start_ns = start_ns;
	from->bad |= end_ns > INT64_MAX;
	batch->end_ns = end_ns;
	batch->running = running;
	for (size_t i = 0; !from->bad && i < count; i++)
		get_event(from, i ? batch->events[i - 1].time_ns : start_ns, end_ns,
			  &batch->events[i]);
	return batch;
}

/* The trace decodes without this file. */
void sched_open(struct snapshot_reader *reader, json_t *manifest)
{
	const json_t *crc = json_object_get(manifest, "sched_crc32");
	struct stat st;

	if (crc && open_checked_file(reader, SCHED_NAME, json_integer_value(crc), &reader->sched))
		mark_damaged(reader);
	if (reader->sched && !fstat(fileno(reader->sched), &st))
		reader->sched_size = st.st_size;
}

bool sched_read(struct snapshot_reader *reader, struct record *record)
{
	struct unpacker from = { reader->sched, &reader->sched_context };
	struct sched_batch *batch;

	if (!from.file || ungetc(getc_unlocked(from.file), from.file) == EOF)
		return false;
	batch = get_batch(&from, reader->sched_size);
	if (!from.bad) {
		*record = record_of_sched(batch);
		return true;
	}
	sched_batch_put(batch);
	fseek(from.file, 0, SEEK_END);
	failure_set(SCHED_NAME
		    " has a batch that is cut short, not valid, or of more than %d events",
		    LIMIT_SCHED_BATCH);
	mark_damaged(reader);
	return false;
}
