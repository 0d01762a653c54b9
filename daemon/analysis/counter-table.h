/* SPDX-License-Identifier: MIT */
/* A table of counters, summed since the start and over the last 1, 10 and 60 ticks. */
#ifndef CSMON_ANALYSIS_COUNTER_TABLE_H
#define CSMON_ANALYSIS_COUNTER_TABLE_H

#include <uthash.h>

#include "util/util.h"

enum period { PERIOD_ALL, PERIOD_1S, PERIOD_10S, PERIOD_60S, PERIODS };

#define WINDOW_TICKS 60

struct row {
	/* Labels, for the table's user to set.  The row frees those that do not lie in its key. */
	char *name, *object, *note;
	int32_t pid, tid;

	/* private */
	UT_hash_handle hh;
	struct row *next_changed;
	bool changed;
	uint64_t values[];
};

struct counter_table {
	size_t width; /* counters in each row */
	bool two_ranks; /* rows rank by the first counter, and with this by the second too */
	/* With windows, rows that were idle for a minute are dropped, smallest first, past this. */
	size_t max_rows;
	bool windows;

	/* private */
	struct row *rows, *changed;
	struct tick {
		struct row **rows;
		uint64_t *values;
		size_t count;
	} ticks[WINDOW_TICKS];
	size_t now;
};

/* Finds or adds a row. */
struct row *counter_table_row(struct counter_table *table, const void *key, size_t key_len);
void counter_table_add(struct counter_table *table, struct row *row, const uint64_t *values);
/* The same for what was counted long ago, and belongs in no window. */
void counter_table_add_past(struct counter_table *table, struct row *row, const uint64_t *values);
/* Closes a tick: what was added since the last one enters the windows. */
void counter_table_tick(struct counter_table *table);
void counter_table_clear(struct counter_table *table);

/* The row's own copy. */
static inline char *counter_table_key(const struct row *row)
{
	return (char *)row->hh.key;
}

static inline const uint64_t *counter_table_values(const struct counter_table *table,
						   const struct row *row, enum period period)
{
	return row->values + period * table->width;
}

/*
 * At most @limit rows that have a rank in @period, largest first, ending with NULL.  The caller frees
 * the array.  With two ranks, a row that lacks the first is placed by its share of the second.
 */
struct row **counter_table_top(const struct counter_table *table, enum period period, size_t limit);

#endif
