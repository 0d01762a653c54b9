// SPDX-License-Identifier: MIT
#include "storage/perf/images.h"

#include <inttypes.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "util/file.h"
#include "util/limits.h"
#include "util/log.h"
#include "symbols/debug.h"
#include "symbols/internal.h"
#include "perf/record.h"
#include "storage/perf/module.h"

#define ID_DIGITS (2 * (size_t)BUILD_ID_BYTES)
#define MAX_SEGMENTS 256

struct search {
	const char *name, *build_id;
	bool is_module;
	struct image *found;
	const char *rejected; /* what was wrong with the last file that was there */
};

/* perf keeps the first 20 bytes of a longer ID, and once padded a shorter one with zeros. */
static bool same_id(const char *recorded, const char *actual)
{
	size_t len = MIN(strlen(actual), ID_DIGITS);

	return len && !strncmp(recorded, actual, len) &&
	       !recorded[len + strspn(recorded + len, "0")];
}

static bool is_arm_code(struct image *image)
{
	Elf32_Ehdr header; /* these fields have the same offsets in both classes */

	return image_read(image, 0, &header, sizeof(header)) == sizeof(header) &&
	       !memcmp(header.e_ident, ELFMAG, SELFMAG) &&
	       (header.e_machine == EM_AARCH64 || header.e_machine == EM_ARM);
}

/* Takes the reference to @image, which may be NULL. */
static void try_image(struct search *search, struct image *image)
{
	if (!image)
		search->rejected = "is damaged";
	else if (!is_arm_code(image))
		search->rejected = "is not Arm code";
	else if (*search->build_id && !same_id(search->build_id, image_build_id(image)))
		search->rejected = "has another build ID";
	else
		search->found = image_get(image);
	image_put(image);
}

/* Takes @fd, unless that is a failure. */
static void try_fd(struct search *search, int fd)
{
	if (fd >= 0)
		try_image(search, search->is_module ? module_file_open(fd, search->name) :
						      image_from_fd(fd, search->name));
	else if (fd == -EXDEV)
		search->rejected = "is behind a link that leads out of the directory";
}

static void try_file(struct search *search, const char *root, const char *path)
{
	if (!search->found && root)
		try_fd(search, file_open_inside(root, path));
}

/* @path may be NULL. */
static void try_top(struct search *search, struct symfs_top *top, const char *path)
{
	if (!search->found && path)
		try_fd(search, symfs_top_open_name(top, path));
	if (!search->found)
		try_fd(search, symfs_top_open_id(top, search->build_id));
}

/* Today perf's cache has a directory for each ID; once it had the file itself. */
static void try_cache(struct search *search, const char *root)
{
	static const char *const leaves[] = { "/elf", "/vdso", "" };
	const char *id = search->build_id;

	for (size_t i = 0; *id && i < ARRAY_SIZE(leaves); i++) {
		CLEANUP(free) char *path = xasprintf(".build-id/%.2s/%s%s", id, id + 2, leaves[i]);

		try_file(search, root, path);
	}
}

/* @path may be NULL. */
static struct image *find(struct input *input, struct search *search, const char *path)
{
	const char *home = getenv("HOME");
	CLEANUP(free) char *cache = home ? xasprintf("%s/.debug", home) : NULL;
	const char *roots[] = { input->symfs, cache, "/" };

	try_cache(search, input->symfs);
	if (path)
		try_file(search, input->symfs, path);
	try_top(search, input->symfs_top, path);
	try_cache(search, cache);
	if (path && (*search->build_id || !input->symfs))
		try_file(search, "/", path);
	for (size_t i = 0; search->found && i < ARRAY_SIZE(roots); i++) {
		if (roots[i])
			image_find_debug(search->found, roots[i], roots[i] == cache ? NULL : path);
	}
	if (search->found)
		image_supply_debug(search->found, input->symfs, path);
	return search->found;
}

static struct image *not_found(const struct search *search, const char *fix)
{
	const char *id = search->build_id;
	CLEANUP(free)
	char *why = xasprintf(
		"%s%s%s%s; %s",
		*id ? "no file has build ID " : "the recording has no build ID for it", id,
		search->rejected ? ", and the one found " : "", search->rejected ?: "", fix);

	return image_absent(search->name, why);
}

/* The section headers are last in it. */
static struct image *own_vdso(void)
{
	const ElfW(Ehdr) *header = (const void *)getauxval(AT_SYSINFO_EHDR);

	return image_from_memory(
		header, header->e_shoff + (size_t)header->e_shnum * header->e_shentsize, "[vdso]");
}

/* With --buildid-mmap, perf neither saves it nor notes its build ID. */
static struct image *find_vdso(struct input *input, struct search *search, bool is_local)
{
	static const char *const names[] = { "vdso", "vdso.so", "[vdso]" };

	find(input, search, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		try_file(search, input->symfs, names[i]);
	if (!search->found && is_local && getauxval(AT_SYSINFO_EHDR))
		try_image(search, own_vdso());
	if (!search->found)
		return not_found(
			search,
			*search->build_id ?
				"give --symfs the board's ~/.debug" :
				"decode on the board, or put its vDSO at the top of --symfs as \"vdso\"");
	if (!*search->build_id && !is_local)
		quality_warn(
			&input->quality,
			"%s has no build ID for the vDSO, so the file that was used may not be "
			"the one that ran",
			input->path);
	return search->found;
}

struct image *perf_image_find(struct input *input, const char *path, const char *build_id,
			      bool is_local)
{
	struct search search = { path, build_id };

	if (!strcmp(path, "[vdso]"))
		return find_vdso(input, &search, is_local);
	if (path[0] != '/' || path[1] == '/')
		return image_absent(path, "it is in no file, and perf does not save such code");
	if (!find(input, &search, path))
		return not_found(
			&search,
			*build_id ?
				"give --symfs the board's root file system, its ~/.debug, or a directory with the file" :
				"give --symfs the board's root file system, or a directory with the file");
	if (!*build_id)
		quality_warn(
			&input->quality,
			"%s has no build ID for %s, so the file that was used may not be the one "
			"that ran; record with --buildid-mmap",
			input->path, path);
	return search.found;
}

/* perf names a module "[foo_bar]" if it finds no file, which may be foo-bar.ko. */
static void try_module_names(struct search *search, const struct input *input, const char *path)
{
	const char *name = basename(path) + (*path == '[');
	CLEANUP(free) char *plain = xasprintf("%.*s.ko", (int)strcspn(name, "]."), name);

	try_file(search, input->symfs, plain);
	for (char *c = plain; (c = strchr(c, '_'));)
		*c = '-';
	try_file(search, input->symfs, plain);
}

struct image *perf_image_find_module(struct input *input, const char *path, const char *build_id)
{
	struct search search = { path, build_id, .is_module = true };
	struct image *code;

	find(input, &search, *path == '/' ? path : NULL);
	try_module_names(&search, input, path);
	code = search.found ? module_link(search.found) : NULL;
	if (search.found && !code)
		search.rejected = "is no arm64 module";
	image_put(search.found);
	if (!code)
		return not_found(&search,
				 "record with --kcore, or put its .ko at the top of --symfs");
	quality_incomplete(&input->quality,
			   "Linux links and patches a module as it loads it, so counts from a .ko "
			   "file may be wrong; record with --kcore");
	return code;
}

static bool symbol_address(struct image *image, const char *name, uint64_t *address)
{
	CLEANUP(elf_end) Elf *elf = image_elf(image);
	Elf_Scn *section = elf_section_named(elf, ".symtab");
	Elf_Data *symbols = elf_section_data(section);
	GElf_Shdr header;
	GElf_Sym symbol;

	if (!symbols || !gelf_getshdr(section, &header))
		return false;
	for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
		*address = symbol.st_value;
		if (!strcmp(elf_strptr(elf, header.sh_link, symbol.st_name) ?: "", name))
			return true;
	}
	return false;
}

/* The linker puts _text first, so that needs no symbols. */
static bool anchor_offset(struct image *image, const char *anchor, uint64_t *offset)
{
	struct image *debug = image_own_debug(image);
	uint64_t address = image_link_base(image);

	if (strcmp(anchor, "_text") != 0 && !symbol_address(image, anchor, &address) &&
	    !(debug && symbol_address(debug, anchor, &address)))
		return false;
	return image_file_offset(image, address, offset);
}

void perf_image_find_kernel(struct input *input, const char *build_id, const char *anchor,
			    struct mapping *mapping)
{
	struct search search = { "[kernel]", build_id };
	struct image *image = find(input, &search, "/vmlinux");

	if (image && anchor_offset(image, anchor, &mapping->offset)) {
		quality_incomplete(&input->quality,
				   "Linux patches its own code as it runs, so counts from vmlinux "
				   "may be wrong; record with --kcore");
		mapping->image = image;
		return;
	}
	if (image)
		search.rejected = "lacks the symbol at which the recording places it";
	image_put(image);
	mapping->offset = 0;
	mapping->image = not_found(&search,
				   "record with --kcore, or put vmlinux at the top of --symfs");
}

struct kernel_symbol {
	uint64_t address;
	const char *name;
};

static int by_address(const void *a, const void *b)
{
	return COMPARE(((const struct kernel_symbol *)a)->address,
		       ((const struct kernel_symbol *)b)->address);
}

/* The functions in @text, a copy of /proc/kallsyms, which it cuts up; sorted. */
static struct kernel_symbol *read_kallsyms(char *text, size_t *count)
{
	struct kernel_symbol *symbols = NULL;

	for (char *line, *rest; *count < LIMIT_SYMBOLS && (line = strsep(&text, "\n"));) {
		uint64_t address = strtoull(line, &rest, 16);

		if (rest[0] != ' ' || !rest[1] || !strchr("tTwW", rest[1]) || rest[2] != ' ' ||
		    rest[3] == '$')
			continue;
		rest[3 + strcspn(rest + 3, "\t")] = '\0';
		*APPEND(symbols, *count) = (struct kernel_symbol){ address, rest + 3 };
	}
	if (symbols)
		qsort(symbols, *count, sizeof(*symbols), by_address);
	return symbols;
}

static int map_segment(struct input *input, int fd, const GElf_Phdr *segment,
		       const struct kernel_symbol *symbols, size_t count)
{
	struct mapping mapping = { segment->p_vaddr, segment->p_vaddr + segment->p_filesz };
	CLEANUP(image_put)
	struct image *image = image_from_window(fcntl(fd, F_DUPFD_CLOEXEC, 0), segment->p_offset,
						segment->p_filesz, "[kernel]");

	for (size_t i = 0; i < count; i++) {
		uint64_t start = symbols[i].address;
		uint64_t end = MIN(i + 1 < count ? symbols[i + 1].address : UINT64_MAX,
				   mapping.end);

		if (start >= mapping.start && start < end)
			image_add_symbol(image, start - mapping.start, end - mapping.start,
					 symbols[i].name);
	}
	mapping.image = image;
	return addr_spaces_map(input->spaces, 0, PID_KERNEL, &mapping);
}

int perf_image_map_kcore(struct input *input, const char *dir)
{
	CLEANUP(close) int names = file_open_inside(dir, "kallsyms");
	CLEANUP(close) int fd = names < 0 ? names : file_open_inside(dir, "kcore");
	CLEANUP(free) struct kernel_symbol *symbols = NULL;
	CLEANUP(free) char *text = NULL;
	size_t len, count = 0;
	GElf_Phdr segment;
	Elf *elf;
	int err = fd < 0 ? fd : file_read_whole(names, "kallsyms", LIMIT_MANIFEST, &text, &len);

	if (err)
		return err;
	symbols = read_kallsyms(text, &count);
	elf_version(EV_CURRENT);
	elf = elf_begin(fd, ELF_C_READ, NULL);
	if (!gelf_getphdr(elf, 0, &segment))
		err = fail(EINVAL, "%s/kcore is not an ELF file", dir);
	for (int i = 0; !err && i < MAX_SEGMENTS && gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD)
			err = map_segment(input, fd, &segment, symbols, count);
	}
	elf_end(elf);
	return err;
}
