// SPDX-License-Identifier: MIT
/*
 * "sample-dump" writes two files here.  "loop" is a program that calls tick().  "dump.bin" has 100
 * rounds of it, each with a message from an STM, and then two interrupts whose handler is not traced.
 */
#include <unistd.h>

#include "util/file.h"
#include "util/log.h"
#include "decode/framer.h"
#include "support/loop.h"
#include "support/stm-builder.h"

#define ROUNDS 100
#define INTERRUPT 14
#define HANDLER 0xffff800000010480

static bool save(const char *name, const void *bytes, size_t len)
{
	CLEANUP(close) int fd = open(name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);

	if (fd >= 0 && !file_write(fd, bytes, len))
		return true;
	log_error("cannot write %s: %m", name);
	return false;
}

/* Moves what @source has made since the last time into frames of its own. */
static void drain(struct framer *framer, uint8_t trace_id, struct etm *source, size_t *done)
{
	etm_flush(source);
	framer_add(framer, trace_id, source->bytes + *done, source->len - *done);
	framer_flush(framer);
	*done = source->len;
}

int main(void)
{
	struct bytes program = build_elf(&loop_program);
	struct etm etm = { 0 }, stm = { 0 };
	size_t etm_done = 0, stm_done = 0;
	struct framer framer = { 0 };
	bool saved;

	loop_begin(&etm, LOOP_CODE);
	stm_sync(&stm);
	for (uint32_t i = 0; i < ROUNDS; i++) {
		loop_round(&etm, LOOP_CODE, 0);
		drain(&framer, 0x10, &etm, &etm_done);
		stm_message(&stm, 0x41, 7, 0xabc00000 + i, 0x1000 + i);
		drain(&framer, 0x20, &stm, &stm_done);
	}
	stm_byte(&stm, 0x2a);
	stm_flag(&stm);
	drain(&framer, 0x20, &stm, &stm_done);
	etm_exception(&etm, INTERRUPT, LOOP_CODE, false);
	etm_address(&etm, HANDLER);
	etm_trace_on(&etm);
	etm_address(&etm, LOOP_CODE);
	etm_exception(&etm, INTERRUPT, LOOP_CODE, false);
	etm_address(&etm, HANDLER);
	drain(&framer, 0x10, &etm, &etm_done);

	saved = save("loop", program.data, program.len) &&
		save("dump.bin", framer.out.data, framer.out.len);
	free(program.data);
	free(etm.bytes);
	free(stm.bytes);
	free(framer.out.data);
	return !saved;
}
