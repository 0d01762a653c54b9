// SPDX-License-Identifier: MIT
#include "storage/private.h"

#include <stdio.h>
#include <string.h>

char *private_name(const char *name, const char *suffix, struct readers readers)
{
	char user[16] = "", group[16] = "";

	if (!readers.restricted)
		return xasprintf("%s%s", name, suffix);
	if (readers.user != NO_USER)
		snprintf(user, sizeof(user), "u%u", readers.user);
	if (readers.group != NO_GROUP)
		snprintf(group, sizeof(group), "g%u", readers.group);
	return xasprintf("%s%s@%s%s", name, suffix, *user || *group ? user : "root", group);
}

struct readers private_readers(const char *name)
{
	struct readers readers = READERS_ROOT;
	char *at = strchr(name, '@');

	if (!at)
		return (struct readers){ 0 };
	at++;
	if (*at == 'u')
		readers.user = strtoul(at + 1, &at, 10);
	if (*at == 'g')
		readers.group = strtoul(at + 1, &at, 10);
	return readers;
}
