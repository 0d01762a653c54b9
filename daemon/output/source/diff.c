// SPDX-License-Identifier: MIT
#include "output/source/diff.h"

#include <math.h>
#include <string.h>

#include "output/export.h"
#include "output/screen.h"
#include "output/summary-json.h"

static const char *const side_names[SIDES] = { "old", "new" };

static void set_name(json_t *to, const char *key, const char *raw)
{
	CLEANUP(free) char *shown = raw ? text_printable(raw) : NULL;

	json_set_text(to, key, shown);
}

static json_t *counts_json(const struct compared_counts *counts)
{
	json_t *json = json_object();

	json_set_count(json, "instructions", counts->instructions);
	json_set_count(json, "calls", counts->calls);
	json_set_count(json, "estimated_instructions", llround(counts->estimated_instructions));
	json_set_count(json, "estimated_calls", llround(counts->estimated_calls));
	json_object_set_new(
		json, "instructions_per_call",
		counts->calls ? json_real((double)counts->instructions / (double)counts->calls) :
				json_null());
	return json;
}

static const char *status_of(const struct comparison *comparison, const struct compared_function *f)
{
	const struct compared_counts *old = &f->sides[SIDE_OLD], *new = &f->sides[SIDE_NEW];

	if (!old->instructions || !new->instructions)
		return old->instructions ? "vanished" : "appeared";
	if (f->change || old->estimated_calls / comparison->sides[SIDE_OLD].unit !=
				 new->estimated_calls / comparison->sides[SIDE_NEW].unit)
		return "changed";
	return "same";
}

static json_t *function_json(const struct comparison *comparison, const struct compared_function *f)
{
	json_t *json = json_object();

	json_set_text(json, "name", f->name);
	json_set_text(json, "short_name", f->short_name);
	json_set_text(json, "object", f->object);
	json_set_text(json, "status", status_of(comparison, f));
	json_object_set_new(json, "change", json_real(f->change));
	for (enum side side = 0; side < SIDES; side++)
		json_object_set_new(json, side_names[side], counts_json(&f->sides[side]));
	return json;
}

static void warn(json_t *warnings, char *text)
{
	json_array_append_new(warnings, json_string(text) ?: json_null());
	free(text);
}

static json_t *side_json(const struct compared_side *side, const char *name, const char *input,
			 json_t *warnings)
{
	const struct summary_period *all = &side->summary->periods[PERIOD_ALL];
	const struct quality *quality = side->summary->quality;
	CLEANUP(free) char *incomplete = incomplete_text(quality);
	bool sampled = all->tasks.unseen || all->totals.strobed || all->totals.bytes.skipped;
	json_t *json = json_object();

	quality_json(json, quality);
	json_object_del(json, "schema");
	json_object_del(json, "warnings");
	set_name(json, "input", input);
	json_set_count(json, "instructions", all->totals.instructions);
	json_set_count(json, "estimated_instructions",
		       all->totals.instructions + all->tasks.unseen);
	json_object_set_new(json, "sampled", json_boolean(sampled));
	json_object_set_new(json, "unit", json_real(side->unit));
	if (sampled)
		warn(warnings,
		     xasprintf("%s: the capture is sampled, so its estimates are compared, "
			       "and a function may only seem to appear or vanish",
			       name));
	if (incomplete)
		warn(warnings, xasprintf("%s: %s", name, incomplete));
	for (size_t i = 0; i < quality->nr_warnings; i++)
		warn(warnings, xasprintf("%s: %s", name, quality->warnings[i]));
	return json;
}

json_t *diff_json(const struct comparison *comparison, char *const inputs[SIDES], const char *per)
{
	json_t *warnings = json_array(), *functions = json_array();
	json_t *json =
		json_pack("{si sb so}", "schema", SUMMARY_SCHEMA, "exact",
			  quality_exact(comparison->sides[SIDE_OLD].summary->quality) &&
				  quality_exact(comparison->sides[SIDE_NEW].summary->quality),
			  "warnings", warnings);

	set_name(json, "per", per);
	for (enum side s = 0; s < SIDES; s++)
		json_object_set_new(
			json, side_names[s],
			side_json(&comparison->sides[s], side_names[s], inputs[s], warnings));
	if (comparison->stripped)
		warn(warnings,
		     xasprintf("the functions of %s that have no names count as one, since it "
			       "was rebuilt; --symfs DIR can supply its debug files",
			       comparison->stripped));
	for (size_t i = 0; i < comparison->count; i++)
		json_array_append_new(functions,
				      function_json(comparison, comparison->functions[i]));
	json_object_set_new(json, "functions", functions);
	return json;
}

/* Whole, but where --per has made it a fraction. */
static struct text number(double value, bool with_sign)
{
	int decimals = value == round(value) || fabs(value) >= 100 ? 0 : fabs(value) >= 10 ? 1 : 2;
	struct text text;

	snprintf(text.s, sizeof(text.s), with_sign && value ? "%+.*f" : "%.*f", decimals, value);
	return text;
}

static double scaled(const json_t *diff, const json_t *function, enum side side, const char *key)
{
	return json_get_number(json_object_get(function, side_names[side]), key) /
	       json_get_number(json_object_get(diff, side_names[side]), "unit");
}

static void print_function(FILE *out, const json_t *diff, const json_t *function)
{
	const char *status = json_get_text(function, "status");

	fprintf(out, "%11s", number(json_get_number(function, "change"), true).s);
	for (enum side s = 0; s < SIDES; s++)
		fprintf(out, " %10s",
			number(scaled(diff, function, s, "estimated_instructions"), false).s);
	for (enum side s = 0; s < SIDES; s++)
		fprintf(out, " %7s", number(scaled(diff, function, s, "estimated_calls"), false).s);
	for (enum side s = 0; s < SIDES; s++) {
		const json_t *each = json_object_get(json_object_get(function, side_names[s]),
						     "instructions_per_call");

		fprintf(out, " %7s",
			json_is_number(each) ? number(json_number_value(each), false).s : "-");
	}
	fprintf(out, "  %s (%s)", json_get_text(function, "short_name"),
		basename(json_get_text(function, "object")));
	if (strcmp(status, "changed") != 0)
		fprintf(out, ", %s", status);
	fputc('\n', out);
}

static void print_overview(FILE *out, const json_t *diff)
{
	double totals[SIDES];
	const json_t *warning;
	size_t i;

	for (enum side s = 0; s < SIDES; s++) {
		const json_t *side = json_object_get(diff, side_names[s]);
		bool sampled = json_is_true(json_object_get(side, "sampled"));

		totals[s] = scaled(diff, diff, s, "estimated_instructions");
		fprintf(out, "%-8s %s: %s%.0f instructions", side_names[s],
			json_get_text(side, "input"), sampled ? "~" : "",
			json_get_number(side, "estimated_instructions"));
		if (*json_get_text(diff, "per"))
			fprintf(out, " in %.0f calls", json_get_number(side, "unit"));
		fprintf(out, " (%s)\n",
			json_is_true(json_object_get(side, "exact")) ? "exact" :
			sampled					     ? "sampled" :
								       "not exact");
	}
	fprintf(out, "change   %s instructions (%+.1f%%)",
		number(totals[SIDE_NEW] - totals[SIDE_OLD], true).s,
		100 * (totals[SIDE_NEW] / totals[SIDE_OLD] - 1));
	if (*json_get_text(diff, "per"))
		fprintf(out, " per call of %s", json_get_text(diff, "per"));
	fputc('\n', out);
	json_array_foreach(json_object_get(diff, "warnings"), i, warning)
		screen_paragraph(out, "warning  ", json_string_value(warning) ?: "");
}

void screen_diff(FILE *out, const json_t *diff, size_t limit)
{
	size_t i, changed = 0;
	const json_t *function;

	print_overview(out, diff);
	json_array_foreach(json_object_get(diff, "functions"), i, function) {
		if (!strcmp(json_get_text(function, "status"), "same"))
			continue;
		if (!changed)
			fputs("\n  -------- instructions ---------  ---- calls ---  -- per call --\n"
			      "     change        old        new     old     new     old     new  function\n",
			      out);
		if (changed++ < limit)
			print_function(out, diff, function);
	}
	if (!changed)
		fputs("\nNo function has changed.\n", out);
	if (changed > limit)
		fprintf(out, "  and %zu more; --top N or --json lists them\n", changed - limit);
}
