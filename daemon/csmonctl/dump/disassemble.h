/* SPDX-License-Identifier: MIT */
/* Instructions as text, by Capstone. */
#ifndef CSMON_CSMONCTL_DUMP_DISASSEMBLE_H
#define CSMON_CSMONCTL_DUMP_DISASSEMBLE_H

#include "util/text.h"
#include "pipeline/flow.h"

struct disassembler;

struct disassembler *disassembler_new(void);
void disassembler_free(struct disassembler *disassembler);
DEFINE_CLEANUP(struct disassembler *, disassembler_free)

/* The @size bytes at @at.  An instruction that Capstone does not know is shown as a number. */
struct text disassemble(struct disassembler *disassembler, enum isa isa, const struct location *at,
			size_t size);

#endif
