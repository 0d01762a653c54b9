// SPDX-License-Identifier: MIT
#include "util/program.h"

#include <grp.h>
#include <jansson.h>
#include <sys/resource.h>

#include "util/heap.h"

static struct rlimit inherited_files;

bool group_id(const char *name, gid_t *id)
{
	struct group entry, *found = NULL;
	char strings[16 * KIB];

	getgrnam_r(name, &entry, strings, sizeof(strings), &found);
	if (found)
		*id = found->gr_gid;
	return found;
}

static void *json_allocate(size_t size)
{
	return xrealloc(NULL, 1, size);
}

void program_setup(void)
{
	/* Otherwise Jansson would silently omit keys when memory runs out. */
	json_set_alloc_funcs(json_allocate, free);
	if (!getrlimit(RLIMIT_NOFILE, &inherited_files))
		setrlimit(RLIMIT_NOFILE,
			  &(struct rlimit){ inherited_files.rlim_max, inherited_files.rlim_max });
	heap_setup();
}

void program_restore(void)
{
	if (inherited_files.rlim_max)
		setrlimit(RLIMIT_NOFILE, &inherited_files);
}
