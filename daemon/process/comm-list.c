// SPDX-License-Identifier: MIT
#include "process/comm-list.h"

#include <ctype.h>
#include <string.h>

#include "util/log.h"

/* The next item of @list, which it cuts up.  It may be empty. */
static char *next_item(char **list)
{
	char *item = *list + strspn(*list, " \t"), *from = item, *to = item;

	while (*from && *from != ',') {
		from += from[0] == '\\' && from[1] == ',';
		*to++ = *from++;
	}
	*list = from + !!*from;
	while (to > item && isblank((unsigned char)to[-1]))
		to--;
	*to = '\0';
	return item;
}

static int add_name(struct comm_list *list, const char *name)
{
	for (size_t i = 0; i < list->count; i++) {
		if (!strncmp(list->names[i], name, COMM_LENGTH))
			return 0;
	}
	if (list->count == COMM_LIST_MAX)
		return fail(EINVAL, "more than %d names; use a cgroup", COMM_LIST_MAX);
	memcpy(list->names[list->count++], name, strnlen(name, COMM_LENGTH));
	return 0;
}

static int add_item(struct comm_list *list, const char *item)
{
	const char *slash = strrchr(item, '/');
	int err;

	if (!slash)
		return add_name(list, item);
	if (!slash[1])
		return fail(EINVAL, "\"%s\" is a directory; name a program in it", item);
	err = add_name(list, slash + 1);
	return err || strchr("/.~", *item) ? err : add_name(list, item);
}

int comm_list_parse(const char *text, struct comm_list *list)
{
	CLEANUP(free) char *copy = xstrdup(text);
	int err = 0;

	memset(list, 0, sizeof(*list));
	for (char *rest = copy; !err && *rest;) {
		const char *item = next_item(&rest);

		if (*item)
			err = add_item(list, item);
	}
	/* No names would select every task. */
	if (!err && !list->count && strchr(text, ','))
		return fail(EINVAL, "\"%s\" has no name; write a list such as planner,controller",
			    text);
	return err;
}
