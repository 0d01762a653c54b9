// SPDX-License-Identifier: MIT
#include "storage/arm/devices.h"

#include <ctype.h>
#include <inttypes.h>
#include <uthash.h>

#include "util/file.h"
#include "util/limits.h"
#include "util/log.h"
#include "util/parse.h"
#include "trace/core.h"
#include "symbols/debug.h"
#include "storage/raw/images.h"

#define BIT(n) (1u << (n))

const char *const arm_source_types[PROTOCOLS] = { "ETM4", "ETE", "ETM3", "PTM", "STM", "ITM" };

/* A register is known by its name or by its ID, which is its offset in words. */
struct register_key {
	const char *name;
	unsigned int id;
};

/* Where each protocol keeps its trace ID, and the registers that it cannot be decoded without. */
static const struct {
	struct register_key id_register;
	unsigned int id_shift, required;
} protocols[PROTOCOLS] = {
	[PROTOCOL_ETMV4] = { { "TRCTRACEIDR", 0x10 },
			     0,
			     BIT(TRCCONFIGR) | BIT(TRCIDR0) | BIT(TRCIDR2) },
	[PROTOCOL_ETE] = { { "TRCTRACEIDR", 0x10 },
			   0,
			   BIT(TRCCONFIGR) | BIT(TRCIDR0) | BIT(TRCIDR2) },
	[PROTOCOL_ETMV3] = { { "ETMTRACEIDR", 0x80 }, 0, BIT(ETMCR) | BIT(ETMIDR) | BIT(ETMCCER) },
	[PROTOCOL_PTM] = { { "ETMTRACEIDR", 0x80 }, 0, BIT(ETMCR) | BIT(ETMIDR) | BIT(ETMCCER) },
	[PROTOCOL_STM] = { { "STMTCSR", 0x3a0 }, 16, BIT(STMTCSR) },
	[PROTOCOL_ITM] = { { "ITMTCR", 0x3a0 }, 16, BIT(ITMTCR) },
};

#define NO_ID UINT32_MAX

/* Of the required registers. */
static const unsigned int register_ids[UNIT_REGISTERS] = {
	[TRCCONFIGR] = 0x4, [TRCIDR0] = 0x78, [TRCIDR2] = 0x7a,	 [ETMCR] = 0x0,
	[ETMIDR] = 0x79,    [ETMCCER] = 0x7a, [STMTCSR] = 0x3a0, [ITMTCR] = 0x3a0,
};

/* What the format's document, CSAL and the M-profile manuals call ITMTCR. */
static const char *const itm_control_names[] = { "CONTROL_REGISTER", "ITM_CTRL", "ITM_TCR" };

static bool starts_with(const char *text, const char *prefix)
{
	return !strncasecmp(text, prefix, strlen(prefix));
}

static bool has_class(const struct ini *device, const char *class)
{
	return !strcasecmp(ini_get(device, "device", "class") ?: "", class);
}

bool arm_is_core(const struct ini *device)
{
	return has_class(device, "core");
}

bool arm_is_source(const struct ini *device)
{
	return has_class(device, "trace_source");
}

/* A register's key may carry remarks in parentheses. */
static const struct ini_entry *register_named(const struct ini *device, const char *name)
{
	const struct ini_entry *entry = NULL;

	while ((entry = ini_next(device, "regs", entry))) {
		if (starts_with(entry->key, name) && strchr("( \t", entry->key[strlen(name)]))
			break;
	}
	return entry;
}

/* Among those remarks, the ID is the one with the key "id" or with none. */
static bool has_id(const char *key, unsigned int id)
{
	const char *remarks = strchr(key, '(');
	CLEANUP(free) char *copy = xstrdup(remarks ? remarks + 1 : "");
	uint64_t number;

	for (char *rest = copy, *item; (item = strsep(&rest, ",)"));) {
		item += strspn(item, " \t");
		if (starts_with(item, "id") && strchr(item, ':'))
			item = strchr(item, ':') + 1;
		if (!parse_number(item, &number))
			return number == id;
	}
	return false;
}

static const struct ini_entry *find_register(const struct ini *device, struct register_key key)
{
	const struct ini_entry *entry = register_named(device, key.name);

	for (size_t i = 0; !strcmp(key.name, "ITMTCR") && i < ARRAY_SIZE(itm_control_names); i++)
		entry = entry ?: register_named(device, itm_control_names[i]);
	if (entry || key.id == NO_ID)
		return entry;
	while ((entry = ini_next(device, "regs", entry)) && !has_id(entry->key, key.id))
		continue;
	return entry;
}

/* A register with an ID is required.  Any other may be absent, which leaves *@value alone. */
static int read_register(const struct ini *device, struct register_key key, uint32_t *value)
{
	const struct ini_entry *entry = find_register(device, key);
	uint64_t number;

	if (!entry && key.id == NO_ID)
		return 0;
	if (!entry)
		return fail(ENOKEY, "%s: [regs] lacks %s, which decoding needs", device->name,
			    key.name);
	if (parse_number(entry->value, &number))
		return fail(EINVAL, "%s:%u: %s", device->name, entry->line, failure());
	*value = (uint32_t)number;
	return 0;
}

/* An "ETM" of no stated version has the registers of one or the other.  PROTOCOLS if unknown. */
static enum protocol protocol_of(const struct ini *device, const char *type)
{
	enum protocol p = 0;

	if (starts_with(type, "PFT"))
		return PROTOCOL_PTM;
	if (!starts_with(type, "ETM")) {
		while (p < PROTOCOLS && !starts_with(type, arm_source_types[p]))
			p++;
		return p;
	}
	type += strlen("ETM");
	type += strspn(type, "vV -_");
	if (!*type)
		return register_named(device, "ETMCR") ? PROTOCOL_ETMV3 : PROTOCOL_ETMV4;
	return *type == '4' ? PROTOCOL_ETMV4 : *type == '3' ? PROTOCOL_ETMV3 : PROTOCOLS;
}

int arm_read_source(const struct ini *device, struct trace_stream *stream)
{
	const char *type = ini_get(device, "device", "type") ?: "";
	enum protocol p = protocol_of(device, type);
	uint32_t id = 0;
	int err = 0;

	if (p == PROTOCOLS)
		return fail(ENOTSUP, "%s: no decoder for a source of type \"%s\"", device->name,
			    type);

	stream->protocol = p;
	stream->tid_field = p <= PROTOCOL_PTM ? TID_CONTEXTID : TID_NONE;
	/* What OpenCSD's own snapshot reader assumes where these are left out. */
	if (p <= PROTOCOL_ETE)
		stream->regs[TRCIDR1] = 0x4100f403;
	if (p == PROTOCOL_ETE)
		stream->regs[TRCDEVARCH] = 0x47705a13;
	for (size_t r = 0; !err && r < UNIT_REGISTERS; r++) {
		const struct register_key key = { unit_register_names[r],
						  protocols[p].required & BIT(r) ? register_ids[r] :
										   NO_ID };

		err = read_register(device, key, &stream->regs[r]);
	}
	if (err)
		return -EINVAL;
	err = read_register(device, protocols[p].id_register, &id);
	stream->trace_id = id >> protocols[p].id_shift & 0x7f;
	return err;
}

const char *arm_core_type(const struct ini *device)
{
	return ini_get(device, "device", "type") ?: "";
}

enum core arm_infer_core(const struct ini *device, const struct trace_stream *stream)
{
	enum core core = core_infer(stream);

	/* Only an M-profile core has this register. */
	if (device && register_named(device, "xPSR") && core != CORE_V8M)
		return CORE_V7M;
	return core;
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
		CLEANUP(free) char *why = xstrdup(failure());

		fd = symfs_top_open_name(dumps->input->symfs_top, relative);
		if (fd < 0) {
			quality_warn(&dumps->input->quality,
				     "a memory dump is missing: %s; put it there, or at the top of "
				     "--symfs",
				     why);
			return image_absent(relative,
					    "the snapshot names this file but does not hold it");
		}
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

#define SECURE (SECURITY_EL1_SECURE | SECURITY_EL2_SECURE | SECURITY_EL3)
#define NON_SECURE (SECURITY_EL1 | SECURITY_EL2)

/* Arm's debuggers write a colon after a space's name. */
static bool is_space(const char *space, const char *name)
{
	return starts_with(space, name) && strchr(":", space[strlen(name)]);
}

static bool is_physical(const char *space)
{
	return is_space(space, "P") || is_space(space, "SP") || is_space(space, "NP");
}

static unsigned int security_states_named(const char *space)
{
	static const struct {
		const char *name;
		unsigned int security_states;
	} spaces[] = {
		{ "EL1S", SECURITY_EL1_SECURE },
		{ "SP", SECURE },
		{ "EL1N", SECURITY_EL1 },
		{ "NP", NON_SECURE },
		{ "EL2", SECURITY_EL2 },
		{ "EL2N", SECURITY_EL2 },
		{ "H", SECURITY_EL2 },
		{ "EL2S", SECURITY_EL2_SECURE },
		{ "EL3", SECURITY_EL3 },
		{ "ROOT", SECURITY_ROOT },
		{ "EL1R", SECURITY_EL1_REALM },
		{ "EL2R", SECURITY_EL2_REALM },
		{ "S", SECURE },
		{ "N", NON_SECURE },
		{ "R", SECURITY_EL1_REALM | SECURITY_EL2_REALM },
	};

	for (size_t i = 0; i < ARRAY_SIZE(spaces); i++) {
		if (is_space(space, spaces[i].name))
			return spaces[i].security_states;
	}
	return SECURITY_ANY;
}

struct dump {
	const char *file, *space;
	uint64_t address, offset, length;
};

/* @heading is followed by the dump's keys, and may not be the only one with its name. */
static int read_dump(const struct ini *device, const struct ini_entry *heading, struct dump *dump)
{
	const struct ini_entry *end = device->entries + device->count;
	bool placed = false;

	*dump = (struct dump){ .space = "" };
	for (const struct ini_entry *e = heading + 1; e < end && e->key; e++) {
		uint64_t *number = !strcasecmp(e->key, "address") ? &dump->address :
				   !strcasecmp(e->key, "offset")  ? &dump->offset :
				   !strcasecmp(e->key, "length")  ? &dump->length :
								    NULL;

		if (number && parse_number(e->value, number))
			return fail(EINVAL, "%s:%u: %s", device->name, e->line, failure());
		placed |= number == &dump->address;
		if (!strcasecmp(e->key, "file"))
			dump->file = e->value;
		if (!strcasecmp(e->key, "space"))
			dump->space = e->value;
	}
	if (!dump->file || !placed)
		return fail(EINVAL, "%s:%u: a dump needs a file and an address", device->name,
			    heading->line);
	return 0;
}

/* An odd address is right where the offset is odd too, or where the dump before it ended there. */
static uint64_t dump_address(struct arm_dumps *dumps, const struct dump *dump)
{
	if (!(dump->address & 1) || dump->offset & 1 || dump->address == dumps->latest_end)
		return dump->address;
	if (dumps->thumb)
		return without_thumb_bit(dumps->input, dump->file, dump->address);
	quality_warn(&dumps->input->quality,
		     "the address %#" PRIx64 " of %s is odd; if that is the Thumb bit of a "
		     "function's symbol, clear it",
		     dump->address, dump->file);
	return dump->address;
}

static int map_dump(struct arm_dumps *dumps, const struct dump *dump, unsigned int memory)
{
	struct mapping mapping = { dump_address(dumps, dump), .offset = dump->offset,
				   .image = dump_image(dumps, dump->file) };
	uint64_t size, rest, length;

	if (!mapping.image)
		return fail(E2BIG, "%s: more than %d dump files", dumps->dir, LIMIT_IMAGES);
	size = image_size(mapping.image);
	rest = size - MIN(mapping.offset, size);
	length = dump->length ?: rest;
	if (!image_why_absent(mapping.image) && length > rest) {
		length = rest;
		quality_warn(&dumps->input->quality,
			     "the dump %s ends before its length, after %" PRIu64 " bytes",
			     dump->file, length);
	}
	mapping.end = mapping.start + MIN(length, UINT64_MAX - mapping.start);
	dumps->latest_end = mapping.end;
	if (!length)
		return 0;
	return addr_spaces_map_fixed(dumps->input->spaces, memory,
				     security_states_named(dump->space), &mapping);
}

static int map_dumps(struct arm_dumps *dumps, const struct ini *device, unsigned int memory,
		     bool physical)
{
	int err = 0;

	for (size_t i = 0; !err && i < device->count; i++) {
		const struct ini_entry *entry = &device->entries[i];
		struct dump dump;

		if (entry->key || !starts_with(entry->section, "dump"))
			continue;
		if (read_dump(device, entry, &dump))
			quality_warn(&dumps->input->quality, "%s; that dump is left out",
				     failure());
		else if (is_physical(dump.space) == physical)
			err = map_dump(dumps, &dump, memory);
	}
	return err;
}

/* Trace has virtual addresses, so physical memory serves only where there is no other. */
int arm_map_dumps(struct arm_dumps *dumps, const struct ini *device, unsigned int memory)
{
	return map_dumps(dumps, device, memory, false) ?: map_dumps(dumps, device, memory, true);
}
