// SPDX-License-Identifier: MIT
/* A line number program of DWARF: alone, and behind a sound header. */
#include <assert.h>
#include <string.h>

#include "symbols/dwarf/line-program.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len);

static void check(const struct line_program *program)
{
	struct line_table table = { 0 };

	line_program_run(program, 0x100, 1000, &table);
	for (size_t i = 0; i < table.map.count; i++) {
		const struct span *span = &table.map.spans[i];

		assert(span->start < span->end && (!i || span[-1].end <= span->start));
		for (uint64_t at = span->start, until; at < span->end; at = until) {
			const struct line_row *row;

			until = UINT64_MAX;
			row = line_table_find(&table, at, &until);
			assert(row && row->address >= 0x100 && row->address <= at && until > at);
		}
	}
	line_table_clear(&table);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
	static const uint8_t counts[] = { 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1 };
	CLEANUP(free) uint8_t *section = memcpy(xrealloc(NULL, len, 1), bytes, len);
	struct line_program program = line_program_at(section, len, 0), hidden;

	check(&program);
	line_program_hide(&program);
	hidden = line_program_at(section, len, 0);
	assert(hidden.start == program.start && hidden.end == hidden.start);

	check(&(struct line_program){ section, bytes, bytes + len, counts, .instruction_size = 4,
				      .line_range = 14, .opcode_base = 13, .line_base = -5 });
	return 0;
}
