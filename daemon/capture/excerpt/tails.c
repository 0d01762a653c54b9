// SPDX-License-Identifier: MIT
#include "capture/excerpt/tails.h"

#include "util/limits.h"

#define MIN_TAIL_SIZE (8 * KIB)

/* A piece may keep others alive, and the header of its chunk. */
static size_t cost(const struct piece *piece)
{
	const struct piece *needed = piece->needs;
	size_t size = piece_footprint(piece) + sizeof(struct chunk) / 2;

	return size + (needed && needed->tid != piece->tid ? piece_footprint(needed) : 0);
}

struct tail *tails_find(const struct tails *tails, int32_t tid)
{
	struct tail *tail;

	HASH_FIND_INT(tails->all, &tid, tail);
	return tail;
}

size_t tail_size_since(const struct tail *tail, uint64_t from_ns)
{
	size_t size = 0;

	for (size_t i = 0; i < tail->list.count; i++)
		size += tail->list.pieces[i]->end_ns >= from_ns ? cost(tail->list.pieces[i]) : 0;
	return size;
}

/* NULL if there are too many. */
static struct tail *tail_of(struct tails *tails, int32_t tid)
{
	struct tail *tail = tails_find(tails, tid);

	if (tail || HASH_COUNT(tails->all) >= LIMIT_THREADS)
		return tail;
	tail = xcalloc(1, sizeof(*tail));
	tail->tid = tid;
	HASH_ADD_INT(tails->all, tid, tail);
	return tail;
}

static void drop_oldest(struct tails *tails, struct tail *tail, size_t count)
{
	struct piece_list *list = &tail->list;

	if (!count)
		return;
	for (size_t i = 0; i < count; i++) {
		tail->size -= cost(list->pieces[i]);
		tails->size -= cost(list->pieces[i]);
		piece_put(list->pieces[i]);
	}
	list->count -= count;
	memmove(list->pieces, list->pieces + count, list->count * sizeof(struct piece *));
	if (!list->count)
		piece_list_clear(list);
	tail->changed = true;
}

/* Pieces on two CPUs can overlap in time.  To drop only one of them would leave a hole. */
void tails_trim(struct tails *tails, struct tail *tail, size_t size)
{
	struct piece **pieces = tail->list.pieces;
	size_t left = tail->size, count = 0;
	uint64_t end_ns = 0;

	for (size_t i = 0; i + 1 < tail->list.count && left > size; i++) {
		left -= cost(pieces[i]);
		end_ns = MAX(end_ns, pieces[i]->end_ns);
		if (end_ns <= pieces[i + 1]->ns || left > 2 * size)
			count = i + 1;
	}
	drop_oldest(tails, tail, count);
}

/* A quarter of the limit stays free, so that this is seldom needed. */
static void share_out(struct tails *tails)
{
	size_t size = TAIL_SIZE;

	while (size > MIN_TAIL_SIZE && tails->size > tails->limit / 4 * 3) {
		size /= 2;
		for (struct tail *tail = tails->all; tail; tail = tail->hh.next)
			tails_trim(tails, tail, size);
	}
}

void tails_drop(struct tails *tails, int32_t tid, bool lost)
{
	struct tail *tail = lost ? tail_of(tails, tid) : tails_find(tails, tid);

	if (!tail)
		return;
	drop_oldest(tails, tail, tail->list.count);
	tail->doubt_ns = 0;
	tail->lost = lost;
}

void tails_doubt(struct tails *tails, int32_t tid, uint64_t until_ns)
{
	struct tail *tail = tid == TID_UNKNOWN ? tails->all : tail_of(tails, tid);

	for (; tail; tail = tid == TID_UNKNOWN ? tail->hh.next : NULL)
		tail->doubt_ns = MAX(tail->doubt_ns, until_ns);
}

void tails_doubt_unsynced(struct tails *tails, const struct split_chunk *split,
			  const struct runners *runners)
{
	for (size_t i = 0; i < split->nr_unsynced; i++) {
		const struct run_span *span = &split->unsynced[i];

		for (size_t j = 0; j < runners->count; j++) {
			const struct runner *runner = &runners->runners[j];

			if (runner->tid != TID_UNKNOWN && spans_overlap(&runner->ran, span))
				tails_doubt(tails, runner->tid, span->until_ns);
		}
	}
}

static void insert(struct tails *tails, struct tail *tail, struct piece *piece)
{
	struct piece_list *list = &tail->list;
	size_t at = list->count;

	/* Only another sink can deliver an earlier piece later, unless a replay has looped. */
	piece_list_add(list, piece);
	for (; at && list->pieces[at - 1]->ns > piece->ns &&
	       list->pieces[at - 1]->stream != piece->stream;
	     at--)
		list->pieces[at] = list->pieces[at - 1];
	list->pieces[at] = piece;
	tail->size += cost(piece);
	tails->size += cost(piece);
	tail->changed = true;
}

void tails_add(struct tails *tails, struct piece *piece)
{
	struct tail *tail = tail_of(tails, piece->tid);
	bool was_full = tails->size > tails->limit;

	if (!tail || (!piece->has_code && !tail->list.count))
		return;
	if (tail->doubt_ns && piece->has_code && piece->end_ns >= tail->doubt_ns)
		tails_drop(tails, tail->tid, false);
	tail->lost = was_full && !tail->list.count;
	if (tail->lost)
		return;
	insert(tails, tail, piece);
	if (was_full)
		tails_trim(tails, tail, MIN_TAIL_SIZE);
	else if (tail->size > TAIL_SIZE)
		tails_trim(tails, tail, TAIL_SIZE / 8 * 7);
	if (!was_full && tails->size > tails->limit)
		share_out(tails);
}

void tails_remove(struct tails *tails, struct tail *tail)
{
	drop_oldest(tails, tail, tail->list.count);
	HASH_DEL(tails->all, tail); /* NOLINT(clang-analyzer-*) */
	free(tail);
}

void tails_copy(struct tails *to, const struct tails *from)
{
	for (const struct tail *tail = from->all; tail; tail = tail->hh.next) {
		struct tail *copy = tail_of(to, tail->tid);

		for (size_t i = 0; i < tail->list.count; i++)
			insert(to, copy, tail->list.pieces[i]);
		copy->doubt_ns = tail->doubt_ns;
		copy->lost = tail->lost;
	}
}

void tails_clear(struct tails *tails)
{
	struct tail *tail = tails->all, *next;

	HASH_CLEAR(hh, tails->all);
	for (; tail; tail = next) {
		next = tail->hh.next;
		drop_oldest(tails, tail, tail->list.count);
		free(tail);
	}
}
