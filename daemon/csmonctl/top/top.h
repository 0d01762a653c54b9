/* SPDX-License-Identifier: MIT */
/* `csmonctl top`: what is known, what the user has chosen, and the parts that work on both. */
#ifndef CSMON_CSMONCTL_TOP_TOP_H
#define CSMON_CSMONCTL_TOP_TOP_H

#include <time.h>

#include "util/json.h"
#include "util/text.h"
#include "process/comm-list.h"

#define SERIES_SECONDS 120

/* A rate in each of the latest seconds, the newest first; negative where it was not seen. */
struct series {
	float values[SERIES_SECONDS];
};

enum window { WINDOW_1S, WINDOW_10S, WINDOW_60S, WINDOW_TOTAL, WINDOWS };
enum view { VIEW_PROCESSES, VIEW_THREADS, VIEW_FUNCTIONS, VIEW_FOCUS, VIEW_DETAILS, VIEW_KEYS };

/* The process whose functions the service counts apart for us. */
struct focus {
	int32_t pid; /* 0 if none */
	char comm[80];
	int fd; /* the service counts for as long as this is open */
	double asked_ms, since_ms; /* in the statistics' own time; since_ms is 0 until it counts */
	struct text refusal;
};

/* What the user has done with one table. */
struct choices {
	unsigned int sort;
	bool reversed;
	char filter[COMM_LIST_MAX * (COMM_LENGTH + 1)]; /* commas separate alternatives */
	size_t cursor, first;
	json_t *selected; /* the row that the cursor follows as the order changes */
};

struct top {
	json_t *stats;
	struct text trouble; /* why there are no newer ones */
	struct timespec modified;
	uint64_t read_ns;

	struct series trace, *streams;
	size_t nr_streams;
	double sampled_ms;

	enum view view, behind; /* the table to which a page of text returns */
	enum window window;
	struct choices choices[VIEW_FOCUS + 1];
	size_t scroll;
	bool paused, typing, quit;
	struct focus focus;
	int snapshot_fd;
	struct text saved; /* the path of the latest snapshot */
	struct text message; /* shown until the next key */
};

/* service.c */
extern const char *const window_names[WINDOWS];
/* The counts over @window, or NULL. */
const json_t *counts_in(const struct top *top, enum window window);
/* Reads the statistics if they have changed.  Returns 1 if there is something new to draw. */
int service_refresh(struct top *top);
/* These return at once; call the matching *_answered() when the descriptor is readable. */
void focus_start(struct top *top, int32_t pid, const char *comm); /* NULL keeps the name */
void focus_answered(struct top *top);
void focus_end(struct top *top);
void snapshot_start(struct top *top);
void snapshot_answered(struct top *top);

/* table.c */
enum unit {
	UNIT_TEXT,
	UNIT_FILE,
	UNIT_ID,
	UNIT_CPU,
	UNIT_RATE, /* scaled as the row's instructions are */
	UNIT_ESTIMATE,
	UNIT_SHARE, /* of the estimate */
	UNIT_RATIO,
	UNIT_PER_CALL
};

struct column {
	const char *heading, *key;
	enum unit unit;
	int width; /* 0 for the one that takes what is left */
};

struct table {
	const struct column *columns;
	size_t nr_columns;
	struct choices *choices;
	const json_t **rows; /* filtered and sorted; they last as long as top.stats */
	size_t nr_rows;
	const json_t *counts;
	double whole; /* the instructions of which a share is a part */
	const json_t *whole_of; /* the window or process that has them */
	struct text title, remark;
};

/* Makes the table of top.view, and puts its cursor on the row that was selected. */
void table_make(struct top *top, struct table *table);
void table_clear(struct table *table);
void table_move(struct table *table, long rows);
struct text table_heading(const struct table *table, size_t column);
struct text table_cell(const struct table *table, size_t row, size_t column);

/* keys.c */
extern const char keys_text[];
void handle_key(struct top *top, int key);

/* header.c: health, graphs and the first notice.  Returns the first line below them. */
int draw_header(const struct top *top);
/* draw.c */
void draw(struct top *top);

#endif
