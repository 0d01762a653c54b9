// SPDX-License-Identifier: MIT
#include "analysis/watch/probe-names.h"

#include <stdio.h>
#include <string.h>

#define MAX_CANDIDATES 6

struct probe_end {
	const char *typed; /* or NULL */
	char *match, *other_match; /* the first two probes that it stands for */
};

struct probe_names {
	struct probe_end ends[2];
	bool guarded;
	char *problem; /* of the first file whose probes could not all be read */
	struct candidate {
		char *name;
		size_t likeness;
	} candidates[MAX_CANDIDATES]; /* the most alike first */
};

struct probe_names *probe_names_new(const char *from, const char *to)
{
	struct probe_names *names = xcalloc(1, sizeof(*names));

	names->ends[0].typed = from;
	names->ends[1].typed = to;
	return names;
}

void probe_names_free(struct probe_names *names)
{
	if (!names)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(names->ends); i++) {
		free(names->ends[i].match);
		free(names->ends[i].other_match);
	}
	for (size_t i = 0; i < MAX_CANDIDATES; i++)
		free(names->candidates[i].name);
	free(names->problem);
	free(names);
}

/* How many bytes the two have in common, at their starts and at their ends. */
static size_t likeness(const char *a, const char *b)
{
	size_t a_len = strlen(a), b_len = strlen(b), most = MIN(a_len, b_len), head = 0, tail = 0;

	while (head < most && a[head] == b[head])
		head++;
	while (head + tail < most && a[a_len - 1 - tail] == b[b_len - 1 - tail])
		tail++;
	return head + tail;
}

static void add_candidate(struct probe_names *names, const char *name)
{
	struct candidate *all = names->candidates;
	size_t score = MAX(likeness(name, names->ends[0].typed),
			   likeness(name, names->ends[1].typed ?: ""));
	size_t at = 0;

	for (; at < MAX_CANDIDATES && all[at].name && all[at].likeness >= score; at++) {
		if (!strcmp(all[at].name, name))
			return;
	}
	if (at == MAX_CANDIDATES)
		return;
	free(all[MAX_CANDIDATES - 1].name);
	memmove(all + at + 1, all + at, (MAX_CANDIDATES - 1 - at) * sizeof(*all));
	all[at] = (struct candidate){ xstrdup(name), score };
}

static bool match_end(struct probe_end *end, const struct probe_site *site)
{
	if (!end->typed || !probe_is_named(site, end->typed))
		return false;
	if (!end->match)
		end->match = xstrdup(site->name);
	else if (!end->other_match && strcmp(end->match, site->name) != 0)
		end->other_match = xstrdup(site->name);
	return true;
}

bool probe_names_search(struct probe_names *names, struct image *image)
{
	const struct probe_table *table = image_probes(image);
	bool any = false;

	if (table->problem && !names->problem)
		names->problem = xasprintf("%s: %s", image_name(image), table->problem);
	for (const struct probe_site *s = table->sites; s < table->sites + table->count; s++) {
		bool matches = match_end(&names->ends[0], s);

		matches |= match_end(&names->ends[1], s);
		if (!matches && !probe_names_found(names))
			add_candidate(names, s->name);
		names->guarded |= matches && s->guarded;
		any |= matches;
	}
	return any;
}

bool probe_names_found(const struct probe_names *names)
{
	return names->ends[0].match && (names->ends[1].match || !names->ends[1].typed);
}

bool probe_names_guarded(const struct probe_names *names)
{
	return names->guarded;
}

char *probe_names_why_unknown(const struct probe_names *names)
{
	const struct candidate *all = names->candidates;
	char *text = NULL;
	size_t len;
	FILE *out = open_memstream(&text, &len);

	if (!out)
		out_of_memory();
	fprintf(out, "no probe is named %s", names->ends[!!names->ends[0].match].typed);
	for (size_t i = 0; i < MAX_CANDIDATES && all[i].name; i++)
		fprintf(out, "%s%s", i ? ", " : "; candidates: ", all[i].name);
	if (!all->name)
		fputs("; `readelf -n FILE` lists those of a file", out);
	if (names->problem)
		fprintf(out, "; %s", names->problem);
	fclose(out);
	return text;
}

void probe_names_warn(const struct probe_names *names, const char *label, struct quality *quality)
{
	for (size_t i = 0; i < ARRAY_SIZE(names->ends); i++) {
		if (names->ends[i].other_match)
			quality_warn(quality,
				     "watch %s takes both %s and %s for %s; write the provider to "
				     "choose one",
				     label, names->ends[i].match, names->ends[i].other_match,
				     names->ends[i].typed);
	}
	if (names->problem)
		quality_warn(quality, "watch %s may miss hits in %s", label, names->problem);
}
