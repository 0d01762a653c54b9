// SPDX-License-Identifier: MIT
#include "csmonctl/source/source-files.h"

#include <string.h>
#include <sys/stat.h>
#include <uthash.h>

#include "util/file.h"
#include "util/text.h"

#define MAX_FILE (64 * MIB)
#define MAX_COLUMNS 1000
#define TAB_WIDTH 8
#define BOM "\xef\xbb\xbf"

struct source_file {
	const char *path;
	char *text;
	const char **lines;
	size_t nr_lines;
	UT_hash_handle hh;
};

static int open_source(const char *dir, const char *path)
{
	for (const char *rest = path; dir && rest; rest = strchr(rest + 1, '/')) {
		CLEANUP(free) char *joined = xasprintf("%s/%s", dir, rest);
		int fd = file_open_regular(AT_FDCWD, joined, 0);

		if (fd >= 0 || !*rest)
			return fd;
	}
	return file_open_regular(AT_FDCWD, path, 0);
}

static void read_lines(struct source_files *files, struct source_file *file)
{
	CLEANUP(close) int fd = open_source(files->dir, file->path);
	const char *at, *end;
	struct stat status;
	size_t len;

	if (fd < 0 || file_read_whole(fd, file->path, MAX_FILE, &file->text, &len))
		return;
	if (!fstat(fd, &status) && status.st_mtime > files->captured)
		files->changed = files->changed ?: file->path;
	end = file->text + len;
	at = file->text + (strncmp(file->text, BOM, strlen(BOM)) ? 0 : strlen(BOM));
	for (; at < end; at = (const char *)(memchr(at, '\n', end - at) ?: end - 1) + 1)
		*APPEND(file->lines, file->nr_lines) = at;
}

static char *show_line(const char *line)
{
	char text[MAX_COLUMNS + TAB_WIDTH];
	size_t len = 0;

	for (; *line && *line != '\n' && len < MAX_COLUMNS; line++) {
		do
			text[len++] = *line == '\t' || *line == '\r' ? ' ' : *line;
		while (*line == '\t' && len % TAB_WIDTH);
	}
	while (len && text[len - 1] == ' ')
		len--;
	text[len] = '\0';
	return text_printable(text);
}

char *source_text(struct source_files *files, struct source_line at)
{
	struct source_file *file;

	if (!at.file || !at.line)
		return xstrdup("");
	HASH_FIND_PTR(files->all, &at.file, file);
	if (!file) {
		file = xcalloc(1, sizeof(*file));
		file->path = at.file;
		read_lines(files, file);
		HASH_ADD_PTR(files->all, path, file);
	}
	if (at.line <= file->nr_lines)
		return show_line(file->lines[at.line - 1]);
	files->missing = files->missing ?: at.file;
	return xstrdup("");
}

void source_check(struct source_files *files, const struct source_function *function)
{
	const char *scope_end = strrchr(function->short_name, ':');
	const char *name = scope_end ? scope_end + 1 : function->short_name;
	CLEANUP(free) char *word = xasprintf("%.*s", (int)strcspn(name, "<"), name);
	CLEANUP(free) char *text = source_text(files, function->declared);

	/* A lambda, or a function that the compiler wrote, has no name in the source. */
	if (*text && *word != '_' && !strstr(word, "operator") && !strstr(text, word))
		files->changed = files->changed ?: function->declared.file;
}

void cleanup_source_files_clear(struct source_files *files)
{
	struct source_file *file = files->all, *next;

	HASH_CLEAR(hh, files->all);
	for (; file; file = next) {
		next = file->hh.next;
		free(file->lines);
		free(file->text);
		free(file);
	}
}
