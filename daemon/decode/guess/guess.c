// SPDX-License-Identifier: MIT
#include "decode/guess/guess.h"

/* The score of trace that has nothing but a short sync point to show for itself. */
#define DOUBTFUL 0.3
#define ISYNC_REACH 8

static size_t count_of(const struct queue *sample, const char *pattern, size_t size)
{
	const uint8_t *at = sample->data, *end = at + sample->len;
	size_t count = 0;

	for (; (at = memmem(at, end - at, pattern, size)); at += size)
		count++;
	return count;
}

#define COUNT_OF(sample, pattern) count_of(sample, pattern, sizeof(pattern) - 1)
#define TEN_ONES "\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff"
#define OLD_SYNC "\0\0\0\0\0\x80"

/* A PTM may send a few other packets between a sync point and its I-sync packet. */
static size_t count_late_isyncs(const struct queue *sample)
{
	const uint8_t *at = sample->data, *end = at + sample->len;
	size_t count = 0;

	while ((at = memmem(at, end - at, OLD_SYNC, sizeof(OLD_SYNC) - 1))) {
		at += sizeof(OLD_SYNC) - 1;
		count += !!memchr(at, 0x08, MIN(end - at, ISYNC_REACH));
	}
	return count;
}

struct likeness guess_likeness(const struct queue *sample)
{
	struct likeness likeness;
	size_t count;

	if (!sample->len)
		return (struct likeness){ FAMILY_NONE };
	likeness = etm4_likeness(sample);
	if (likeness.syncs)
		return likeness;
	/* 21 nibbles of ones, a zero and a version packet, from either half of a byte. */
	count = COUNT_OF(sample, TEN_ONES "\x0f\x0f") + COUNT_OF(sample, TEN_ONES "\xf0\x00");
	if (count)
		return (struct likeness){ FAMILY_STM, count, 1 };
	count = COUNT_OF(sample, OLD_SYNC);
	if (!count)
		return (struct likeness){ FAMILY_NONE };
	/* Instruction trace usually goes on with an I-sync packet, with or without cycles. */
	if (COUNT_OF(sample, OLD_SYNC "\x08") || COUNT_OF(sample, OLD_SYNC "\x70") ||
	    (count > 1 && count_late_isyncs(sample) > count * 3 / 4))
		return (struct likeness){ FAMILY_OLDER, count, 1 };
	return (struct likeness){ FAMILY_OLDER, count, DOUBTFUL };
}

bool guess_unit(const struct queue *sample, enum family family, const struct core_model *model,
		struct trace_stream *stream)
{
	if (family == FAMILY_OLDER)
		return older_guess(sample, model, stream);
	if (family != FAMILY_STM)
		return etm4_guess(sample, model, stream);
	stream->protocol = PROTOCOL_STM;
	stream->regs[STMTCSR] = (uint32_t)stream->trace_id << 16 | 1;
	return true;
}
