/* SPDX-License-Identifier: MIT */
/* Which A64 instructions are waypoints: those for which the trace holds an atom. */
#ifndef CSMON_DECODE_ETM4_A64_H
#define CSMON_DECODE_ETM4_A64_H

#include "decode/event.h"

/* Extensions that added branches. */
enum a64_extension { A64_BASE, A64_PAUTH_LR, A64_CMPBR, A64_POE2 };

struct waypoint {
	enum branch_kind branch;
	enum a64_extension extension;
	bool conditional;
	int32_t distance; /* to the next instruction when it is taken, unless it is indirect */
};

/* A quick test that every waypoint passes: the encoding group of branches and system calls. */
static inline bool a64_may_be_waypoint(uint32_t opcode)
{
	return (opcode & 0x1c000000) == 0x14000000;
}

/* BRK #5, which Linux puts at a uprobe, and the mapping in which it steps the real instruction. */
#define A64_UPROBE 0xd42000a0
#define UPROBES_IMAGE_NAME "[uprobes]"

/* BRK, with any immediate. */
static inline bool a64_is_breakpoint(uint32_t opcode)
{
	return (opcode & 0xffe0001f) == 0xd4200000;
}

/* For an indirect branch. */
static inline bool a64_branches_by_link_register(uint32_t opcode)
{
	return (opcode >> 5 & 0x1f) == 30;
}

/* Whether it is MOV SP, Xn, or an ADD or SUB of a register to SP.  Popping a frame is neither. */
static inline bool a64_sets_stack_pointer(uint32_t opcode)
{
	bool immediate = (opcode & 0xbf80001f) == 0x9100001f,
	     extended = (opcode & 0xbfe0001f) == 0x8b20001f;

	return extended || (immediate && (opcode >> 5 & 0x1f) != 31);
}

/* @waits says whether the trace unit treats WFI and WFE as waypoints. */
bool a64_waypoint(uint32_t opcode, bool waits, struct waypoint *waypoint);

#endif
