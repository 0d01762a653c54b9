// SPDX-License-Identifier: MIT
/* A filter of 2^17 bits spares most new keys the walk along a chain of rows. */
#define HASH_BLOOM 17
#include "analysis/counter-table.h"

/* After a row's sums for each period comes what it has gained in the open tick. */
#define OPEN_TICK PERIODS
#define HASH_FACTOR 0x9e3779b97f4a7c15

static const size_t period_ticks[PERIODS] = { 0, 1, 10, WINDOW_TICKS };

static uint64_t *values_of(const struct counter_table *table, struct row *row, size_t period)
{
	return row->values + period * table->width;
}

/* A word at a time: C++ names make long keys, which uthash's own function takes by the byte. */
static unsigned int hash_key(const uint8_t *key, size_t len)
{
	uint64_t hash = len, word = 0;

	for (; len >= sizeof(word); key += sizeof(word), len -= sizeof(word)) {
		memcpy(&word, key, sizeof(word));
		hash = (hash ^ hash >> 32 ^ word) * HASH_FACTOR;
	}
	word = 0;
	memcpy(&word, key, len);
	hash = (hash ^ hash >> 32 ^ word) * HASH_FACTOR;
	return (hash ^ hash >> 32) * HASH_FACTOR >> 32;
}

struct row *counter_table_row(struct counter_table *table, const void *key, size_t key_len)
{
	size_t counters = table->width * (table->windows ? OPEN_TICK + 1 : 1);
	unsigned int hash = hash_key(key, key_len);
	struct row *row;
	void *kept;

	HASH_FIND_BYHASHVALUE(hh, table->rows, key, key_len, hash, row);
	if (row)
		return row;
	row = xcalloc(1, sizeof(*row) + counters * sizeof(uint64_t) + key_len);
	kept = memcpy(row->values + counters, key, key_len);
	HASH_ADD_KEYPTR_BYHASHVALUE(hh, table->rows, kept, key_len, hash, row);
	return row;
}

void counter_table_add_past(struct counter_table *table, struct row *row, const uint64_t *values)
{
	for (size_t i = 0; i < table->width; i++)
		row->values[i] += values[i];
}

void counter_table_add(struct counter_table *table, struct row *row, const uint64_t *values)
{
	counter_table_add_past(table, row, values);
	if (!table->windows)
		return;
	for (size_t i = 0; i < table->width; i++)
		values_of(table, row, OPEN_TICK)[i] += values[i];
	if (!row->changed) {
		row->changed = true;
		row->next_changed = table->changed;
		table->changed = row;
	}
}

static bool is_zero(const uint64_t *values, size_t width)
{
	while (width && !values[width - 1])
		width--;
	return !width;
}

/* Adds a tick to a window, or with a @sign of -1 takes it out. */
static void apply(struct counter_table *table, const struct tick *tick, enum period period,
		  int sign)
{
	for (size_t r = 0; r < tick->count; r++) {
		uint64_t *sums = values_of(table, tick->rows[r], period);

		for (size_t i = 0; i < table->width; i++)
			sums[i] += sign * tick->values[r * table->width + i];
	}
}

static void record_tick(struct counter_table *table, struct tick *tick)
{
	size_t size = table->width * sizeof(uint64_t), count = 0;

	for (struct row *row = table->changed; row; row = row->next_changed)
		count++;
	tick->rows = xrealloc(tick->rows, count, sizeof(*tick->rows));
	tick->values = xrealloc(tick->values, count, size);
	tick->count = 0;
	for (struct row *row = TAKE(table->changed); row; row = row->next_changed) {
		uint64_t *gained = values_of(table, row, OPEN_TICK);

		row->changed = false;
		/* No tick may name a row that looks idle, since such rows are dropped. */
		if (is_zero(gained, table->width))
			continue;
		memcpy(tick->values + tick->count * table->width, gained, size);
		tick->rows[tick->count++] = row;
		memset(gained, 0, size);
	}
}

static void free_label(const struct row *row, char *label)
{
	if ((uintptr_t)label - (uintptr_t)counter_table_key(row) >= row->hh.keylen)
		free(label);
}

static void free_row(struct row *row)
{
	free_label(row, row->name);
	free_label(row, row->object);
	free_label(row, row->note);
	free(row);
}

struct ranked {
	uint64_t first, second;
	struct row *row;
};

static int compare_ranked(const void *left, const void *right)
{
	const struct ranked *x = left, *y = right;
	const struct row *a = x->row, *b = y->row;

	if (x->first != y->first)
		return COMPARE(y->first, x->first);
	if (x->second != y->second)
		return COMPARE(y->second, x->second);
	if (a->pid != b->pid)
		return COMPARE(a->pid, b->pid);
	if (a->tid != b->tid)
		return COMPARE(a->tid, b->tid);
	return strcmp(a->name ?: "", b->name ?: "") ?: strcmp(a->object ?: "", b->object ?: "");
}

static struct ranked rank_of(const struct counter_table *table, struct row *row, enum period period)
{
	const uint64_t *values = counter_table_values(table, row, period);

	return (struct ranked){ values[0], table->two_ranks ? values[1] : 0, row };
}

/* How much of the first rank goes with one of the second, in the rows that have the first. */
static double exchange_rate(const struct counter_table *table, enum period period)
{
	double first = 0, second = 0;

	for (struct row *row = table->rows; row && table->two_ranks; row = row->hh.next) {
		struct ranked rank = rank_of(table, row, period);

		first += (double)rank.first;
		second += rank.first ? (double)rank.second : 0;
	}
	return second ? first / second : 0;
}

static uint64_t exchanged(const struct ranked *rank, double rate)
{
	return (uint64_t)MIN((double)rank->second * rate, 0x1p63);
}

static void drop_idle_rows(struct counter_table *table)
{
	CLEANUP(free) struct ranked *ranks = xcalloc(HASH_COUNT(table->rows), sizeof(*ranks));
	double rate = exchange_rate(table, PERIOD_ALL);
	size_t idle = 0;

	for (struct row *row = table->rows; row; row = row->hh.next) {
		struct ranked rank = rank_of(table, row, PERIOD_ALL);

		/* A large share of either rank keeps a row. */
		rank.first = MAX(rank.first, exchanged(&rank, rate));
		if (is_zero(counter_table_values(table, row, PERIOD_60S), table->width))
			ranks[idle++] = rank;
	}
	qsort(ranks, idle, sizeof(*ranks), compare_ranked);
	/* The largest totals always stay, however many new rows there are. */
	for (; idle > table->max_rows / 2 && table->rows; idle--) {
		HASH_DEL(table->rows, ranks[idle - 1].row);
		free_row(ranks[idle - 1].row);
	}
}

void counter_table_tick(struct counter_table *table)
{
	struct tick *tick = &table->ticks[table->now % WINDOW_TICKS];

	for (enum period p = PERIOD_1S; p < PERIODS; p++)
		apply(table,
		      &table->ticks[(table->now + WINDOW_TICKS - period_ticks[p]) % WINDOW_TICKS],
		      p, -1);
	record_tick(table, tick);
	for (enum period p = PERIOD_1S; p < PERIODS; p++)
		apply(table, tick, p, 1);
	table->now = (table->now + 1) % WINDOW_TICKS;
	if (table->max_rows && HASH_COUNT(table->rows) > table->max_rows)
		drop_idle_rows(table);
}

void counter_table_clear(struct counter_table *table)
{
	struct row *row = table->rows;

	HASH_CLEAR(hh, table->rows);
	for (struct row *next; row; row = next) {
		next = row->hh.next;
		free_row(row);
	}
	for (size_t i = 0; i < WINDOW_TICKS; i++) {
		free(table->ticks[i].rows);
		free(table->ticks[i].values);
	}
	*table = (struct counter_table){ table->width, table->two_ranks, table->max_rows,
					 table->windows };
}

struct row **counter_table_top(const struct counter_table *table, enum period period, size_t limit)
{
	CLEANUP(free) struct ranked *ranks = xcalloc(HASH_COUNT(table->rows), sizeof(*ranks));
	double rate = exchange_rate(table, period);
	struct ranked floor = { 0 };
	struct row **rows;
	size_t count = 0;

	for (struct row *row = table->rows; row; row = row->hh.next) {
		struct ranked rank = rank_of(table, row, period);

		rank.first = rank.first ?: exchanged(&rank, rate);
		if (rank.first < floor.first || (!rank.first && rank.second < MAX(floor.second, 1)))
			continue;
		ranks[count++] = rank;
		/* Sorting now and then raises the floor, which keeps most rows out of the sort. */
		if (count / 4 > limit) {
			qsort(ranks, count, sizeof(*ranks), compare_ranked);
			count = limit;
			floor = ranks[count];
		}
	}
	qsort(ranks, count, sizeof(*ranks), compare_ranked);
	count = MIN(count, limit);
	rows = xcalloc(count + 1, sizeof(*rows));
	for (size_t i = 0; i < count; i++)
		rows[i] = ranks[i].row;
	return rows;
}
