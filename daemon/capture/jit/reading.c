// SPDX-License-Identifier: MIT
/*
 * Reads a page of a process, and works out for how long it has held those bytes.
 *
 * Linux reports each time that a page becomes executable.  So one that is not writable now has not
 * changed since its latest report, provided that all reports up to now have arrived.
 */
#include "capture/jit/reader.h"

#include <sys/eventfd.h>

#include "util/checksum.h"

#define AWAIT_NS (100 * NSEC_PER_MSEC)
#define AREA_VALID_NS (50 * NSEC_PER_MSEC)

/* The mappings of one page since its last reading. */
struct remappings {
	unsigned int count; /* 2 for any more */
	uint64_t first_ns, last_ns;
	int32_t last_tid; /* 0 if unknown */
	uint64_t total; /* of the process, so far */
	uint64_t applied_ns; /* up to which all are known */
};

static struct remappings find_remappings(struct jit_reader *reader, const struct jit_page *page)
{
	const struct jit_news *news = &reader->news;
	uint64_t next = page->state->nr_mappings;
	struct remappings found = { 0 };

	pthread_mutex_lock(&reader->shared->lock);
	found.total = news->nr_mappings;
	found.applied_ns = reader->shared->applied_ns;
	if (found.total - next > RECENT_MAPPINGS) {
		next = found.total - RECENT_MAPPINGS;
		found.count = 2;
		found.first_ns = page->state->read_ns;
		found.last_ns = news->forgotten_ns;
	}
	for (; next < found.total; next++) {
		const struct remapping *m = &news->recent[next % RECENT_MAPPINGS];

		if (m->start > page->address || m->end <= page->address)
			continue;
		found.first_ns = found.count ? found.first_ns : m->time_ns;
		found.last_ns = m->time_ns;
		found.last_tid = m->tid;
		found.count = MIN(found.count + 1, 2);
	}
	pthread_mutex_unlock(&reader->shared->lock);
	return found;
}

/* After one wait in vain there is no other until that thread has moved again. */
static void await_records(struct jit_shared *shared, uint64_t time_ns)
{
	const uint64_t until_ns = time_ns + AWAIT_NS;
	const struct timespec deadline = { until_ns / NSEC_PER_SEC, until_ns % NSEC_PER_SEC };

	pthread_mutex_lock(&shared->lock);
	while (!shared->stalled && shared->applied_ns < time_ns) {
		eventfd_write(shared->wake, 1);
		if (pthread_cond_timedwait(&shared->advanced, &shared->lock, &deadline))
			shared->stalled = true;
	}
	pthread_mutex_unlock(&shared->lock);
}

/* Unless @afresh, a recent answer will do. */
static bool is_executable(struct jit_reader *reader, uint64_t address, uint64_t nr_mappings,
			  bool afresh)
{
	struct jit_area *area = &reader->area;
	uint64_t now = now_ns();

	if (!afresh && reader->area_ns + AREA_VALID_NS > now && reader->area_ns &&
	    reader->area_mappings == nr_mappings && address >= area->start && address < area->end)
		return true;
	reader->area_mappings = nr_mappings;
	reader->area_ns = jit_target_area(&reader->target, address, area) ? now : 0;
	return reader->area_ns;
}

/* Memory that was unmapped may since hold data, so new bytes count only if it is executable still. */
static bool read_bytes(struct jit_reader *reader, struct jit_page *page,
		       const struct remappings *since, struct reading *reading)
{
	struct page_state *state = page->state;
	bool is_new = !state->read_ns || state->unreadable || since->count;
	uint32_t crc;

	if (is_new && !is_executable(reader, page->address, since->total, false))
		return false;
	reading->time_ns = now_ns();
	if (!jit_target_read(&reader->target, page->address, reading->bytes, JIT_PAGE))
		return false;
	reading->since_ns = now_ns();
	crc = checksum(0, reading->bytes, JIT_PAGE);
	if (!is_new && crc == state->crc)
		return true;
	if (!is_executable(reader, page->address, since->total, page->observed))
		return false;
	state->crc = crc;
	state->may_change = reader->area.may_change;
	return true;
}

/* For a page that is not writable now.  False if it may have been as it was read. */
static bool date_back(struct jit_reader *reader, const struct jit_page *page,
		      struct remappings *since, struct reading *reading)
{
	uint64_t checked_ns = now_ns(), read_ns = page->state->read_ns;

	await_records(reader->shared, checked_ns);
	*since = find_remappings(reader, page);
	if (since->applied_ns < checked_ns || since->last_ns > reading->time_ns)
		return false;
	/* Nothing ran there before it was first executable. */
	if (since->count == 1 && !read_ns && !reader->is_fork)
		reading->since_ns = 0;
	else
		reading->since_ns = since->count ? since->last_ns : read_ns;
	reading->maker = since->last_tid;
	return true;
}

void page_read(struct jit_reader *reader, struct jit_page *page, struct reading *reading)
{
	struct page_state *state = page->state;
	struct remappings since = find_remappings(reader, page);
	bool was_fixed = state->read_ns && !state->may_change;

	reading->maker = 0;
	reading->doubt_ns = was_fixed && since.count ? since.first_ns : state->read_ns;
	if (was_fixed && !since.count && !state->unreadable && !state->unchecked) {
		reading->outcome = READ_SPARED;
		state->read_ns = reading->time_ns = MAX(state->read_ns, since.applied_ns);
		state->nr_mappings = since.total;
		return;
	}
	state->unreadable = !read_bytes(reader, page, &since, reading);
	reading->outcome = state->unreadable ? READ_FAILED : READ_DONE;
	if (state->unreadable) {
		reading->time_ns = now_ns();
		return;
	}
	if (state->may_change || !page->observed || date_back(reader, page, &since, reading))
		state->nr_mappings = since.total;
	else
		state->may_change = true;
	state->read_ns = reading->time_ns;
}

static uint32_t word_at(const uint8_t *bytes, size_t at)
{
	uint32_t word;

	memcpy(&word, bytes + at, sizeof(word));
	return le32toh(word);
}

/* The upper half of an address in user space is UDF, which is never run. */
static bool is_upper_half(uint32_t word)
{
	return word && word <= UINT16_MAX;
}

bool word_differs(const uint8_t *a, const uint8_t *b, size_t at, size_t len, uint64_t address)
{
	size_t upper = (address + at) % 8 ? at : at + 4;

	if (word_at(a, at) == word_at(b, at))
		return false;
	return upper + 4 > len || !is_upper_half(word_at(a, upper)) ||
	       !is_upper_half(word_at(b, upper));
}
