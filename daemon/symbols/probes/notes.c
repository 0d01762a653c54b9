// SPDX-License-Identifier: MIT
#include "symbols/probes.h"

#include <string.h>

#include "util/text.h"
#include "symbols/debug.h"
#include "symbols/sections.h"

#define NOTES_SECTION ".note.stapsdt"
#define BASE_SECTION ".stapsdt.base"
#define NOTE_OWNER "stapsdt"
#define NOTE_TYPE 3

#define MALFORMED "some of its probe notes are malformed"

/* A note starts with these addresses.  The provider, the name and the arguments follow as strings. */
enum { NOTE_SITE, NOTE_BASE, NOTE_SEMAPHORE, NOTE_ADDRESSES };

struct reading {
	struct image *image;
	size_t address_size;
	uint64_t base; /* where the file now has its BASE_SECTION; 0 if it has none */
	struct probe_site *sites; /* it owns their names */
	size_t count;
	const char *problem;
};

static int by_offset(const void *left, const void *right)
{
	const struct probe_site *a = left, *b = right;

	return COMPARE(a->offset, b->offset) ?: strcmp(a->name, b->name);
}

/* The names follow the sites, in the same allocation. */
static struct probe_table *make_table(const struct probe_site *sites, size_t count)
{
	size_t size = sizeof(struct probe_table) + count * sizeof(*sites);
	CLEANUP(free) char **names = xcalloc(count + 1, sizeof(*names));
	struct probe_table *table;
	char *name;

	for (size_t i = 0; i < count; i++) {
		names[i] = text_printable(sites[i].name);
		size += strlen(names[i]) + 1;
	}
	table = xcalloc(1, size);
	name = (char *)(table->sites + count);
	for (size_t i = 0; i < count; i++) {
		table->sites[i] = sites[i];
		table->sites[i].name = name;
		name = stpcpy(name, names[i]) + 1;
		free(names[i]);
	}
	qsort(table->sites, count, sizeof(*sites), by_offset);
	/* Where the linker has folded identical functions, several notes name one site. */
	for (size_t i = 0; i < count; i++) {
		if (!table->count || by_offset(&table->sites[table->count - 1], &table->sites[i]))
			table->sites[table->count++] = table->sites[i];
	}
	return table;
}

static uint64_t note_address(const struct reading *reading, const char *note, size_t index)
{
	uint64_t address = 0;

	memcpy(&address, note + index * reading->address_size, reading->address_size);
	return le64toh(address);
}

/* Returns NULL, or why the note is of no use. */
static const char *add_site(struct reading *reading, const char *note, size_t len)
{
	size_t start = MIN(NOTE_ADDRESSES * reading->address_size, len);
	const char *provider = note + start, *end = memchr(provider, '\0', len - start);
	const char *name = end ? end + 1 : NULL;
	uint64_t address, offset;

	if (!name || !memchr(name, '\0', note + len - name) || !*name)
		return MALFORMED;
	if (strlen(provider) + 1 + strlen(name) > LIMIT_PROBE_NAME)
		return "a probe's name passes the limit of 255 bytes";
	if (reading->count == LIMIT_PROBE_SITES)
		return "it passes the limit of 65,536 probe sites";
	address = note_address(reading, note, NOTE_SITE);
	/* The linker has discarded its function. */
	if (!address)
		return NULL;
	/* prelink moves the sections, and leaves the notes as they were. */
	if (reading->base && note_address(reading, note, NOTE_BASE))
		address += reading->base - note_address(reading, note, NOTE_BASE);
	if (!image_file_offset(reading->image, address, &offset))
		return MALFORMED;
	*APPEND(reading->sites, reading->count) =
		(struct probe_site){ offset, xasprintf("%s:%s", provider, name),
				     note_address(reading, note, NOTE_SEMAPHORE) };
	return NULL;
}

static void read_notes(struct reading *reading, Elf_Scn *section)
{
	size_t at = 0, next, owner, note;
	GElf_Shdr header;
	Elf_Data *data;
	GElf_Nhdr n;

	if (!gelf_getshdr(section, &header) || !header.sh_size)
		return;
	if (header.sh_size > LIMIT_PROBE_NOTES) {
		reading->problem = "its probe notes pass the limit of 16 MiB";
		return;
	}
	data = elf_section_data(section);
	for (; data && (next = gelf_getnote(data, at, &n, &owner, &note)); at = next) {
		const char *bytes = data->d_buf;

		if (n.n_type == NOTE_TYPE && n.n_namesz == sizeof(NOTE_OWNER) &&
		    !memcmp(bytes + owner, NOTE_OWNER, sizeof(NOTE_OWNER)))
			reading->problem = add_site(reading, bytes + note, n.n_descsz) ?:
						   reading->problem;
	}
	if (at < header.sh_size)
		reading->problem = MALFORMED;
}

/* A trimmed copy has only that section's header. */
static uint64_t find_base(Elf *elf)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (gelf_getshdr(section, &header) &&
		    !strcmp(section_name(elf, &header), BASE_SECTION))
			return header.sh_addr;
	}
	return 0;
}

static void load_probes(struct image *image)
{
	CLEANUP(elf_end) Elf *elf = image_elf(image), *debug = NULL;
	Elf_Scn *notes = elf_section_named(elf, NOTES_SECTION);
	struct reading reading = { image };

	if (elf && !notes && image_debug(image)) {
		debug = image_elf(image_debug(image));
		notes = elf_section_named(debug, NOTES_SECTION);
	}
	if (!notes)
		return;
	reading.address_size = gelf_fsize(elf, ELF_T_ADDR, 1, EV_CURRENT);
	reading.base = find_base(elf);
	read_notes(&reading, notes);
	image->probes = make_table(reading.sites, reading.count);
	image->probes->problem = reading.problem;
	image->probes->from_debug = debug;
	for (size_t i = 0; i < reading.count; i++)
		free((char *)reading.sites[i].name);
	free(reading.sites);
}

const struct probe_table *image_probes(struct image *image)
{
	static const struct probe_table none;

	if (unlikely(!__atomic_load_n(&image->has_probes, __ATOMIC_ACQUIRE))) {
		image_link_base(image); /* loads the headers, which takes the lock too */
		image_once(image, &image->has_probes, load_probes);
	}
	return image->probes ?: &none;
}

void image_set_probes(struct image *image, const struct probe_site *sites, size_t count)
{
	free(image->probes);
	image->probes = make_table(sites, count);
	image->probes->from_debug = true;
	image->has_probes = true;
}

size_t probe_table_find(const struct probe_table *table, uint64_t offset)
{
	size_t low = 0, high = table->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (table->sites[middle].offset < offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

bool probe_is_named(const struct probe_site *site, const char *typed)
{
	const char *name = site->name, *colon = strchr(name, ':');

	if (colon && !strchr(typed, ':'))
		name = colon + 1;
	for (; *typed; typed++) {
		if (*typed == '-' && !strncmp(name, "__", 2))
			name += 2;
		else if (*typed != *name++)
			return false;
	}
	return !*name;
}
