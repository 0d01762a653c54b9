// SPDX-License-Identifier: MIT
#include "trace/quality.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "util/log.h"

#define MAX_WARNINGS 32
#define WARNING_SIZE 2048

void totals_add(struct totals *to, const struct totals *from, int sign)
{
	uint64_t sums[TOTALS_COLUMNS], terms[TOTALS_COLUMNS];

	memcpy(sums, to, sizeof(sums));
	memcpy(terms, from, sizeof(terms));
	for (size_t i = 0; i < TOTALS_COLUMNS; i++)
		sums[i] += sign * terms[i];
	memcpy(to, sums, sizeof(sums));
}

bool totals_lost_trace(const struct totals *totals)
{
	uint64_t gaps = 0;

	for (size_t i = 0; i < GAP_CAUSES; i++)
		gaps += totals->gaps[i];
	return gaps != totals->lossless_gaps || totals->bytes.skipped || totals->bytes.dropped;
}

static bool has_warning(const struct quality *quality, const char *warning)
{
	for (size_t i = 0; i < quality->nr_warnings; i++) {
		if (!strcmp(quality->warnings[i], warning))
			return true;
	}
	return false;
}

static void add_warning(struct quality *quality, const char *line)
{
	CLEANUP(free) char *shown = text_printable(line);

	if (quality->nr_warnings > MAX_WARNINGS || has_warning(quality, shown))
		return;
	line = quality->nr_warnings == MAX_WARNINGS ? "further warnings are left out" : shown;
	*APPEND(quality->warnings, quality->nr_warnings) = xstrdup(line);
}

static void PRINTF(2, 0) format_warning(struct quality *quality, const char *format, va_list args)
{
	char line[WARNING_SIZE];

	vsnprintf(line, sizeof(line), format, args);
	add_warning(quality, line);
}

void quality_warn(struct quality *quality, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	format_warning(quality, format, args);
	va_end(args);
}

void quality_incomplete(struct quality *quality, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	format_warning(quality, format, args);
	va_end(args);
	quality->incomplete = true;
}

void quality_merge(struct quality *to, const struct quality *from)
{
	totals_add(&to->totals, &from->totals, 1);
	to->incomplete |= from->incomplete;
	to->whole_pid = to->whole_pid ?: from->whole_pid;
	for (size_t i = 0; i < from->nr_warnings; i++)
		add_warning(to, from->warnings[i]);
}

void quality_retract(struct quality *quality, const struct quality *old)
{
	size_t kept = 0;

	/* What was left out for lack of room stays out, and so does the line that says so. */
	if (quality->nr_warnings > MAX_WARNINGS)
		return;
	for (size_t i = 0; i < quality->nr_warnings; i++) {
		if (has_warning(old, quality->warnings[i]))
			free(quality->warnings[i]);
		else
			quality->warnings[kept++] = quality->warnings[i];
	}
	quality->nr_warnings = kept;
}

void quality_log_warnings(const struct quality *quality)
{
	for (size_t i = 0; i < quality->nr_warnings; i++)
		log_warning("%s", quality->warnings[i]);
}

void quality_clear(struct quality *quality)
{
	for (size_t i = 0; i < quality->nr_warnings; i++)
		free(quality->warnings[i]);
	free(quality->warnings);
	*quality = (struct quality){ 0 };
}

bool quality_exact_in(const struct quality *quality, const struct totals *part)
{
	if (!part->instructions && !part->messages)
		return false;
	return !totals_lost_trace(part) && !part->strobed && !part->missing_image &&
	       !part->untraced && !part->unverified && !quality->incomplete && !quality->whole_pid;
}

bool quality_exact(const struct quality *quality)
{
	return quality_exact_in(quality, &quality->totals);
}
