/* SPDX-License-Identifier: MIT */
/* The few A64 instructions that tell which function is which.  Private to this folder. */
#ifndef CSMON_SYMBOLS_A64_H
#define CSMON_SYMBOLS_A64_H

#include "util/util.h"

static inline int64_t a64_signed_field(uint32_t opcode, unsigned int shift, unsigned int bits)
{
	return (int32_t)(opcode << (32 - shift - bits)) >> (32 - bits);
}

static inline bool a64_is_adrp(uint32_t opcode)
{
	return (opcode & 0x9f000000) == 0x90000000;
}

static inline bool a64_is_adr(uint32_t opcode)
{
	return (opcode & 0x9f000000) == 0x10000000;
}

/* What an ADR or ADRP at @address computes. */
static inline uint64_t a64_pc_relative(uint32_t opcode, uint64_t address)
{
	uint64_t distance = 4 * a64_signed_field(opcode, 5, 19) + (opcode >> 29 & 3);

	return a64_is_adrp(opcode) ? (address & ~(uint64_t)0xfff) + (distance << 12) :
				     address + distance;
}

/* LDR Xt, [Xn, #8 * imm12] */
static inline bool a64_is_load(uint32_t opcode)
{
	return (opcode & 0xffc00000) == 0xf9400000;
}

/* ADD Xd, Xn, #imm12 */
static inline bool a64_is_add(uint32_t opcode)
{
	return (opcode & 0xffc00000) == 0x91000000;
}

static inline uint64_t a64_imm12(uint32_t opcode)
{
	return opcode >> 10 & 0xfff;
}

/* B or BL */
static inline bool a64_is_direct_branch(uint32_t opcode)
{
	return (opcode & 0x7c000000) == 0x14000000;
}

static inline int64_t a64_branch_distance(uint32_t opcode)
{
	return 4 * a64_signed_field(opcode, 0, 26);
}

#endif
