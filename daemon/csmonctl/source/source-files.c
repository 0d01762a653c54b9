// SPDX-License-Identifier: MIT
#include "csmonctl/source/source-files.h"

#include <string.h>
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

static void read_lines(struct source_file *file, const char *dir)
{
	CLEANUP(close) int fd = open_source(dir, file->path);
	const char *at, *end;
	size_t len;

	if (fd < 0 || file_read_whole(fd, file->path, MAX_FILE, &file->text, &len))
		return;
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
		read_lines(file, files->dir);
		HASH_ADD_PTR(files->all, path, file);
	}
	if (at.line <= file->nr_lines)
		return show_line(file->lines[at.line - 1]);
	files->missing = files->missing ?: at.file;
	return xstrdup("");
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
