/* SPDX-License-Identifier: MIT */
/* Makes small arm64 ELF files: programs, kernels and modules. */
#ifndef CSMON_TESTS_ELF_BUILDER_H
#define CSMON_TESTS_ELF_BUILDER_H

#include "support/perf-builder.h"

/* Of the code in the file.  The file's start is loaded at its ->base. */
#define ELF_CODE_OFFSET 0x200

struct elf_function {
	const char *name; /* NULL ends the list */
	uint64_t start, size; /* within the code; with no size, it is undefined */
};

/* A call that the loader of a module fills in. */
struct elf_call {
	uint64_t at; /* 0 ends the list */
	unsigned int function; /* an index into the list */
};

struct elf_plan {
	uint16_t type; /* ET_EXEC, ET_DYN or ET_REL */
	uint64_t base, entry; /* @entry is within the code */
	const uint32_t *code;
	size_t size;
	uint8_t id; /* unless 0, each byte of its build ID */
	bool has_loader;
	struct elf_function functions[4];
	struct elf_call calls[4];
};

/* For the caller to free. */
struct bytes build_elf(const struct elf_plan *plan);
/* Writes it as scratch_write() does. */
const char *scratch_elf(const char *name, const struct elf_plan *plan);

#endif
