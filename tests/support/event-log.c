// SPDX-License-Identifier: MIT
#include "support/event-log.h"

#include <inttypes.h>
#include <string.h>

#include "util/log.h"

static struct logged_event to_step(const struct event *event, int32_t tid)
{
	struct logged_event step = { .kind = event->kind, .address = event->address };

	/* Only the fast path knows where untraced code began. */
	if (event->kind == EVENT_TRACE_ON)
		step.address = 0;

	if (event->kind == EVENT_RANGE) {
		step.branch = event->branch;
		step.taken = event->taken;
		step.value = event->instructions;
		step.size = event->size;
	} else if (event->kind == EVENT_EXCEPTION || event->kind == EVENT_GAP) {
		step.value = event->exception;
	} else if (event->kind == EVENT_TIME || event->kind == EVENT_CYCLES) {
		step.value = event->value;
	}
	if (event->kind == EVENT_RANGE || event->kind == EVENT_CONTEXT)
		step.tid = tid;
	return step;
}

static bool continues(const struct logged_event *last, const struct logged_event *step)
{
	return last->kind == EVENT_RANGE && step->kind == EVENT_RANGE && !last->taken &&
	       last->branch == BRANCH_NONE && last->address + last->size == step->address;
}

void event_log_add(struct event_log *log, const struct event *event)
{
	struct logged_event step;

	if (event->kind == EVENT_CONTEXT)
		log->tid = event->tid;
	if (!(log->kinds >> event->kind & 1))
		return;
	step = to_step(event, log->tid);
	if (log->count && continues(&log->steps[log->count - 1], &step)) {
		const struct logged_event *last = &log->steps[--log->count];

		step.address = last->address;
		step.value += last->value;
		step.size += last->size;
	}
	if (log->count == log->capacity) {
		log->capacity = MAX(2 * log->capacity, 256);
		log->steps = xrealloc(log->steps, log->capacity, sizeof(step));
	}
	log->steps[log->count++] = step;
}

void event_log_insert(struct event_log *log, size_t number, const struct event *event)
{
	size_t at = number - log->compared, later = log->count - at;

	if (!(log->kinds >> event->kind & 1))
		return;
	event_log_add(log, event);
	memmove(log->steps + at + 1, log->steps + at, later * sizeof(*log->steps));
	log->steps[at] = to_step(event, log->tid);
}

void event_log_record(void *logs, unsigned int stream, const struct event *events, size_t count)
{
	for (size_t i = 0; i < count; i++)
		event_log_add((struct event_log *)logs + stream, &events[i]);
}

void event_log_clear(struct event_log *log)
{
	free(log->steps);
	*log = (struct event_log){ .kinds = log->kinds };
}

static bool same(const struct logged_event *a, const struct logged_event *b)
{
	return a->kind == b->kind && a->branch == b->branch && a->taken == b->taken &&
	       a->tid == b->tid && a->address == b->address && a->value == b->value &&
	       a->size == b->size;
}

static char *describe(const struct event_log *log, size_t at)
{
	const struct logged_event *step = at < log->count ? &log->steps[at] : NULL;

	if (!step)
		return xstrdup("the end");
	return xasprintf("kind %u at %#" PRIx64 ", value %" PRIu64 ", branch %u%c, thread %d",
			 step->kind, step->address, step->value, step->branch,
			 step->taken ? 'E' : 'N', step->tid);
}

static void drop(struct event_log *log, size_t count)
{
	log->count -= count;
	log->compared += count;
	if (count)
		memmove(log->steps, log->steps + count, log->count * sizeof(struct logged_event));
}

int event_log_match(struct event_log *found, struct event_log *expected, bool complete)
{
	size_t common = MIN(found->count, expected->count), at = 0;

	/* A last range may yet be joined by the next. */
	common -= common && !complete;
	while (at < common && same(&found->steps[at], &expected->steps[at]))
		at++;
	if (at < common || (complete && found->count != expected->count)) {
		CLEANUP(free) char *is = describe(found, at);
		CLEANUP(free) char *should_be = describe(expected, at);

		return fail(EBADMSG, "step %zu is %s, not %s", found->compared + at, is, should_be);
	}
	drop(found, at);
	drop(expected, at);
	return 0;
}

static uint64_t mix(uint64_t value)
{
	value *= 0x9e3779b97f4a7c15;
	return (value ^ value >> 29) * 0xbf58476d1ce4e5b9;
}

void digest_code(struct digest *digest, const struct image *image, uint64_t offset, uint32_t size,
		 uint64_t count)
{
	offset += image_id(image) << 40;
	digest->code += count * (mix(offset + size) - mix(offset));
}

void digest_thread(struct digest *digest, int32_t tid, uint64_t instructions)
{
	digest->instructions += instructions;
	digest->threads += instructions * mix(tid);
}

void digest_cycles(struct digest *digest, uint64_t end, uint64_t cycles)
{
	digest->cycles += cycles * mix(end);
}

static void on_block(void *context, const struct block_count *block)
{
	struct digest *digest = context;

	digest_code(digest, block->image, block->offset, block->size, block->count);
	digest_cycles(digest, block->offset + block->size, block->cycles);
}

static void on_thread(void *digest, int32_t tid, uint64_t time_ns, const struct thread_count *count)
{
	digest_thread(digest, tid, count->instructions);
}

static void on_missing(void *digest, int32_t tid, uint64_t time_ns, struct image *image,
		       uint64_t count)
{
	((struct digest *)digest)->missing += count;
}

void digest_collect(struct digest *digest, struct decoder *decoder)
{
	decoder_collect(decoder, &(struct count_sink){ on_block, on_thread, on_missing, digest });
}
