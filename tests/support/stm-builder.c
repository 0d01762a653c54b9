// SPDX-License-Identifier: MIT
#include "support/stm-builder.h"

#include <csmon.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

/* A digit for each nibble, low half of a byte first.  A null packet fills the last byte. */
static void PRINTF(2, 3) put_nibbles(struct etm *stm, const char *format, ...)
{
	char digits[64] = "";
	va_list args;

	va_start(args, format);
	vsnprintf(digits, sizeof(digits) - 2, format, args);
	va_end(args);
	for (const char *at = digits; *at; at += 2)
		ETM_RAW(stm, strtoul((char[]){ at[1] ?: '0', at[0], 0 }, NULL, 16));
}

void stm_sync(struct etm *stm)
{
	put_nibbles(stm, "fffffffffffffffffffff0f003");
}

void stm_thread(struct etm *stm, int32_t tid)
{
	put_nibbles(stm, "140f3%04x6%08x", CSMON_STM_THREAD_CHANNEL, (unsigned int)tid);
}

void stm_message(struct etm *stm, uint8_t master, uint8_t channel, uint32_t word, uint64_t ticks)
{
	put_nibbles(stm, "1%02x3%02x", master, channel);
	if (ticks)
		put_nibbles(stm, "a%08" PRIx32 "e%016" PRIx64, word, ticks);
	else
		put_nibbles(stm, "fa%08" PRIx32, word);
}

void stm_byte(struct etm *stm, uint8_t byte)
{
	put_nibbles(stm, "4%02x", byte);
}

void stm_flag(struct etm *stm)
{
	put_nibbles(stm, "fe");
}
