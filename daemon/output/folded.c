// SPDX-License-Identifier: MIT
/* Folded stacks, the input of flame graphs: "thread;outer;inner instructions" on each line. */
#include <inttypes.h>
#include <string.h>

#include "symbols/lines.h"
#include "output/export.h"

/* A semicolon would end the name, so it is escaped as unprintable bytes are. */
static void put_name(FILE *out, const char *name)
{
	for (;;) {
		size_t len = strcspn(name, ";");

		fwrite_unlocked(name, 1, len, out);
		if (!name[len])
			return;
		fputs_unlocked("\\x3b", out);
		name += len + 1;
	}
}

/* flamegraph.pl gives a name that ends in "_[i]" the colour of inlined code. */
static void put_place(FILE *out, const struct call_label *label, bool with_lines)
{
	struct source_frame frames[SOURCE_MAX_FRAMES];

	for (size_t i = image_source_frames(label->function->image, label->offset, frames,
					    ARRAY_SIZE(frames));
	     i--;) {
		put_name(out, frames[i].inlined ? frames[i].name : label->name);
		if (with_lines && frames[i].at.file) {
			putc(':', out);
			put_name(out, basename(frames[i].at.file));
			fprintf(out, ":%" PRIu32, frames[i].at.line);
		}
		fprintf(out, "%s%s", frames[i].inlined ? "_[i]" : "", i ? ";" : "");
	}
}

/* The text of each label, with a semicolon after it unless it is empty. */
struct texts {
	char *all;
	size_t *starts; /* one more than there are labels */
};

static struct texts make_texts(const struct calltree *tree, bool with_lines)
{
	struct texts texts = { .starts = xcalloc(tree->nr_labels + 1, sizeof(size_t)) };
	size_t len;
	FILE *out = open_memstream(&texts.all, &len);

	if (!out)
		out_of_memory();
	for (size_t i = 0; i < tree->nr_labels; i++) {
		const struct call_label *label = tree->labels[i];

		if (label->is_place)
			put_place(out, label, with_lines);
		else
			put_name(out, label->name);
		if (*label->name)
			putc(';', out);
		texts.starts[i + 1] = ftell(out);
	}
	if (fclose(out))
		out_of_memory();
	return texts;
}

/* A line is made from its end, as the path leads from the leaf to the root. */
static void put_line(FILE *out, const struct calltree *tree, const struct texts *texts, size_t leaf,
		     char *end)
{
	char *start = end;

	for (size_t node = leaf; node; node = tree->nodes[node].parent) {
		const size_t *at = &texts->starts[tree->nodes[node].label];

		start -= at[1] - at[0];
		memcpy(start, texts->all + at[0], at[1] - at[0]);
	}
	fwrite_unlocked(start, 1, end - start - (start < end), out);
	fprintf(out, " %" PRIu64 "\n", tree->nodes[leaf].instructions);
}

static size_t longest_line(const struct calltree *tree, const struct texts *texts)
{
	CLEANUP(free) size_t *lengths = xcalloc(tree->nr_nodes, sizeof(*lengths));
	size_t longest = 0;

	for (size_t node = 1; node < tree->nr_nodes; node++) {
		const size_t *at = &texts->starts[tree->nodes[node].label];

		lengths[node] = lengths[tree->nodes[node].parent] + at[1] - at[0];
		longest = MAX(longest, lengths[node]);
	}
	return longest;
}

int export_folded(struct export_job *job)
{
	CLEANUP(calltree_clear) struct calltree tree = { 0 };
	CLEANUP(free) char *line = NULL;
	int err = export_calltree(job, &tree);
	struct texts texts;
	size_t room;

	if (err)
		return err;
	texts = make_texts(&tree, job->detail == CALLTREE_LINES);
	room = longest_line(&tree, &texts);
	line = xrealloc(NULL, room, 1);
	for (size_t node = 1; node < tree.nr_nodes && !ferror_unlocked(job->out); node++) {
		if (tree.nodes[node].instructions)
			put_line(job->out, &tree, &texts, node, line + room);
	}
	free(texts.all);
	free(texts.starts);
	return 0;
}
