// SPDX-License-Identifier: MIT
#include "storage/arm/devices.h"

#include <ctype.h>
#include <uthash.h>

#include "util/file.h"
#include "util/limits.h"
#include "util/log.h"
#include "util/parse.h"
#include "symbols/debug.h"

#define BIT(n) (1u << (n))

const char *const arm_source_types[PROTOCOLS] = { "ETM4", "ETE", "ETM3", "PTM", "STM", "ITM" };

/* Where each protocol keeps its trace ID, and the registers that it cannot be decoded without. */
static const struct {
	const char *id_register;
	unsigned int id_shift, required;
} protocols[PROTOCOLS] = {
	[PROTOCOL_ETMV4] = { "TRCTRACEIDR", 0, BIT(TRCCONFIGR) | BIT(TRCIDR0) | BIT(TRCIDR2) },
	[PROTOCOL_ETE] = { "TRCTRACEIDR", 0, BIT(TRCCONFIGR) | BIT(TRCIDR0) | BIT(TRCIDR2) },
	[PROTOCOL_ETMV3] = { "ETMTRACEIDR", 0, BIT(ETMCR) | BIT(ETMIDR) | BIT(ETMCCER) },
	[PROTOCOL_PTM] = { "ETMTRACEIDR", 0, BIT(ETMCR) | BIT(ETMIDR) | BIT(ETMCCER) },
	[PROTOCOL_STM] = { "STMTCSR", 16, BIT(STMTCSR) },
	[PROTOCOL_ITM] = { "ITMTCR", 16, BIT(ITMTCR) },
};

static bool starts_with(const char *text, const char *prefix)
{
	return !strncasecmp(text, prefix, strlen(prefix));
}

/* A register's key may carry remarks in parentheses.  Leaves *@value alone if it is absent. */
static int read_register(const struct ini *device, const char *name, bool required, uint32_t *value)
{
	const struct ini_entry *entry = NULL;
	uint64_t number;

	while ((entry = ini_next(device, "regs", entry))) {
		if (!starts_with(entry->key, name) || !strchr("( \t", entry->key[strlen(name)]))
			continue;
		if (parse_number(entry->value, &number))
			return fail(EINVAL, "%s:%u: %s", device->name, entry->line, failure());
		*value = (uint32_t)number;
		return 0;
	}
	if (required)
		return fail(EINVAL, "%s: [regs] lacks %s, which decoding needs", device->name,
			    name);
	return 0;
}

int arm_read_source(const struct ini *device, struct trace_stream *stream)
{
	const char *type = ini_get(device, "device", "type") ?: "";
	enum protocol p = 0;
	uint32_t id = 0;
	int err;

	while (p < PROTOCOLS && !starts_with(type, arm_source_types[p]))
		p++;
	if (starts_with(type, "PFT"))
		p = PROTOCOL_PTM;
	if (p == PROTOCOLS)
		return fail(ENOTSUP, "%s: no decoder for a source of type \"%s\"", device->name,
			    type);

	stream->protocol = p;
	/* What OpenCSD's own snapshot reader assumes where these are left out. */
	if (p <= PROTOCOL_ETE)
		stream->regs[TRCIDR1] = 0x4100f403;
	if (p == PROTOCOL_ETE)
		stream->regs[TRCDEVARCH] = 0x47705a13;
	err = read_register(device, protocols[p].id_register, true, &id);
	stream->trace_id = id >> protocols[p].id_shift & 0x7f;
	for (size_t r = 0; !err && r < UNIT_REGISTERS; r++)
		err = read_register(device, unit_register_names[r], protocols[p].required & BIT(r),
				    &stream->regs[r]);
	stream->tid_field = p <= PROTOCOL_PTM ? TID_CONTEXTID : TID_NONE;
	return err;
}

/* Arm's model numbers say which architecture a Cortex core has. */
static enum core cortex(char profile, unsigned long model)
{
	if (profile == 'M')
		return model >= 23 ? CORE_V8M : CORE_V7M;
	if (profile == 'R')
		return model >= 52 ? CORE_V8R : CORE_V7R;
	return profile == 'A' && model <= 17 ? CORE_V7A : CORE_V8A;
}

int arm_read_core(const struct ini *device, enum core *core)
{
	const char *type = ini_get(device, "device", "type") ?: "";
	const char *dash = strchr(type, '-');
	int profile = dash ? toupper((unsigned char)dash[1]) : 0;
	bool v7 = starts_with(type, "ARMv7") || starts_with(type, "ARMv6");

	if (profile && starts_with(type, "Cortex-"))
		*core = cortex((char)profile, strtoul(dash + 2, NULL, 10));
	else if (starts_with(type, "ARMv") && profile == 'M')
		*core = v7 ? CORE_V7M : CORE_V8M;
	else if (starts_with(type, "ARMv") && profile == 'R')
		*core = v7 ? CORE_V7R : CORE_V8R;
	else if (starts_with(type, "ARM") || starts_with(type, "Neoverse"))
		*core = v7 ? CORE_V7A : CORE_V8A;
	else
		return fail(EINVAL,
			    "%s: unknown core type \"%s\"; write its architecture, such as ARMv8-A",
			    device->name, type);
	return 0;
}

char *arm_path(const char *name)
{
	char *path = xstrdup(name);

	for (char *c = path; (c = strchr(c, '\\'));)
		*c = '/';
	return path;
}

struct arm_dump_file {
	char *name;
	struct image *image;
	UT_hash_handle hh;
};

static struct image *open_dump(struct arm_dumps *dumps, const char *name)
{
	CLEANUP(free) char *relative = arm_path(name);
	CLEANUP(free) char *path = xasprintf("%s/%s", dumps->dir, relative);
	const char *symfs = dumps->input->symfs;
	struct image *image;
	int fd;

	if (*relative != '/')
		fd = file_open_regular(AT_FDCWD, path, 0);
	else if (symfs)
		fd = file_open_inside(symfs, relative);
	else
		fd = fail(EXDEV, "%s is an absolute path, which is followed only under --symfs",
			  name);
	if (fd < 0) {
		quality_warn(&dumps->input->quality, "a memory dump is missing: %s", failure());
		return image_absent(relative, "the snapshot names this file but does not hold it");
	}
	image = image_from_fd(fd, relative);
	image_supply_debug(image, symfs, NULL);
	return image;
}

static struct image *dump_image(struct arm_dumps *dumps, const char *name)
{
	struct arm_dump_file *file;

	HASH_FIND_STR(dumps->files, name, file);
	if (!file && HASH_COUNT(dumps->files) < LIMIT_IMAGES) {
		file = xcalloc(1, sizeof(*file));
		file->name = xstrdup(name);
		file->image = open_dump(dumps, name);
		HASH_ADD_KEYPTR(hh, dumps->files, file->name, strlen(file->name), file);
	}
	return file ? file->image : NULL;
}

void arm_dumps_clear(struct arm_dumps *dumps)
{
	struct arm_dump_file *file = dumps->files;

	HASH_CLEAR(hh, dumps->files);
	for (struct arm_dump_file *next; file; file = next) {
		next = file->hh.next;
		image_put(file->image);
		free(file->name);
		free(file);
	}
}

static unsigned int security_states_named(const char *space)
{
	static const struct {
		const char *name;
		unsigned int security_states;
	} spaces[] = {
		{ "EL1S", SECURITY_EL1_SECURE },
		{ "SP", SECURITY_EL1_SECURE },
		{ "EL1N", SECURITY_EL1 },
		{ "P", SECURITY_EL1 },
		{ "NP", SECURITY_EL1 },
		{ "EL2", SECURITY_EL2 },
		{ "EL2N", SECURITY_EL2 },
		{ "H", SECURITY_EL2 },
		{ "EL2S", SECURITY_EL2_SECURE },
		{ "EL3", SECURITY_EL3 },
		{ "ROOT", SECURITY_ROOT },
		{ "EL1R", SECURITY_EL1_REALM },
		{ "EL2R", SECURITY_EL2_REALM },
		{ "S", SECURITY_EL1_SECURE | SECURITY_EL2_SECURE | SECURITY_EL3 },
		{ "N", SECURITY_EL1 | SECURITY_EL2 },
		{ "R", SECURITY_EL1_REALM | SECURITY_EL2_REALM },
	};

	for (size_t i = 0; i < ARRAY_SIZE(spaces); i++) {
		if (!strcasecmp(space, spaces[i].name))
			return spaces[i].security_states;
	}
	return SECURITY_ANY;
}

/* @heading is followed by the dump's keys, and may not be the only one with its name. */
static int map_dump(struct arm_dumps *dumps, const struct ini *device,
		    const struct ini_entry *heading, unsigned int memory)
{
	const struct ini_entry *end = device->entries + device->count;
	unsigned int security_states = SECURITY_ANY;
	struct mapping mapping = { 0 };
	const char *file = NULL;
	bool placed = false;
	uint64_t length = 0, size;

	for (const struct ini_entry *e = heading + 1; e < end && e->key; e++) {
		uint64_t *number = !strcasecmp(e->key, "address") ? &mapping.start :
				   !strcasecmp(e->key, "offset")  ? &mapping.offset :
				   !strcasecmp(e->key, "length")  ? &length :
								    NULL;

		if (number && parse_number(e->value, number))
			return fail(EINVAL, "%s:%u: %s", device->name, e->line, failure());
		placed |= number == &mapping.start;
		if (!strcasecmp(e->key, "file"))
			file = e->value;
		if (!strcasecmp(e->key, "space"))
			security_states = security_states_named(e->value);
	}
	if (!file || !placed)
		return fail(EINVAL, "%s:%u: a dump needs a file and an address", device->name,
			    heading->line);
	mapping.image = dump_image(dumps, file);
	if (!mapping.image)
		return fail(E2BIG, "%s: more than %d dump files", device->name, LIMIT_IMAGES);
	size = image_size(mapping.image);
	length = length ?: size - MIN(mapping.offset, size);
	mapping.end = mapping.start + MIN(length, UINT64_MAX - mapping.start);
	return length ? addr_spaces_map_fixed(dumps->input->spaces, memory, security_states,
					      &mapping) :
			0;
}

int arm_map_dumps(struct arm_dumps *dumps, const struct ini *device, unsigned int memory)
{
	int err = 0;

	for (size_t i = 0; !err && i < device->count; i++) {
		const struct ini_entry *entry = &device->entries[i];

		if (!entry->key && starts_with(entry->section, "dump"))
			err = map_dump(dumps, device, entry, memory);
	}
	return err;
}
