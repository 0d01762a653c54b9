// SPDX-License-Identifier: MIT
/*
 * Capstone is loaded when it is first needed.  Linked in, its 80,000 relocations would be a third of
 * the start-up of every command.
 */
#include "csmonctl/dump/disassemble.h"

#include <capstone/capstone.h>
#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>

#include "util/log.h"
#include "decode/etm4/packet.h"

#define ISAS (ISA_T32 + 1)
#define QUOTE(text) #text
/* debian/rules takes the package's dependency from this string. */
#define SONAME(major) "libcapstone.so." QUOTE(major)
#define FUNCTION(name) ((__typeof__(name) *)function(#name))

struct disassembler {
	__typeof__(cs_disasm_iter) *next;
	csh handles[ISAS];
	cs_insn *instructions[ISAS];
};

static void *function(const char *name)
{
	static void *library;
	void *found;

	library = library ?: dlopen(SONAME(CS_API_MAJOR), RTLD_LAZY);
	found = library ? dlsym(library, name) : NULL;
	if (!found) {
		log_error("cannot disassemble: %s; install Capstone", dlerror());
		exit(EXIT_FAILURE);
	}
	return found;
}

struct disassembler *disassembler_new(void)
{
	return xcalloc(1, sizeof(struct disassembler));
}

void disassembler_free(struct disassembler *disassembler)
{
	for (unsigned int isa = 0; isa < ISAS; isa++) {
		if (disassembler->instructions[isa]) {
			FUNCTION(cs_free)(disassembler->instructions[isa], 1);
			FUNCTION(cs_close)(&disassembler->handles[isa]);
		}
	}
	free(disassembler);
}

static cs_insn *open_isa(struct disassembler *disassembler, enum isa isa)
{
	csh *handle = &disassembler->handles[isa];

	disassembler->next = FUNCTION(cs_disasm_iter);
	if (!FUNCTION(cs_open)(isa == ISA_A64 ? CS_ARCH_ARM64 : CS_ARCH_ARM,
			       isa == ISA_T32 ? CS_MODE_THUMB : CS_MODE_ARM, handle))
		disassembler->instructions[isa] = FUNCTION(cs_malloc)(*handle);
	return disassembler->instructions[isa];
}

struct text disassemble(struct disassembler *disassembler, enum isa isa, const struct location *at,
			size_t size)
{
	cs_insn *known = disassembler->instructions[isa] ?: open_isa(disassembler, isa);
	uint64_t address = at->address;
	uint8_t bytes[8] = { 0 };
	const uint8_t *code = bytes;
	struct text text;

	for (size_t i = 0, avail; i < MIN(size, sizeof(bytes)); i++) {
		const uint8_t *byte = image_bytes(at->image, at->offset + i, &avail);

		bytes[i] = byte ? *byte : 0;
	}
	if (known && disassembler->next(disassembler->handles[isa], &code, &size, &address, known))
		snprintf(text.s, sizeof(text.s), "%-7s %s", known->mnemonic, known->op_str);
	else
		snprintf(text.s, sizeof(text.s), "%-7s 0x%0*" PRIx64, ".inst", (int)(2 * size),
			 load_le64(bytes));
	return text;
}
