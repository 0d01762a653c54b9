// SPDX-License-Identifier: MIT
/*
 * source-frames FILE [SYMFS]: for each link address on standard input, what `addr2line -aifC`
 * prints, by csmon's reading of the debug information.
 */
#include <inttypes.h>
#include <stdio.h>

#include "util/log.h"
#include "symbols/debug.h"
#include "symbols/lines.h"

int main(int argc, char **argv)
{
	CLEANUP(image_put) struct image *image = NULL;
	struct source_frame frames[SOURCE_MAX_FRAMES];
	char line[64];

	if (argc < 2 || image_open(argv[1], argv[1], &image)) {
		log_error("%s", argc < 2 ? "usage: source-frames FILE [SYMFS]" : failure());
		return 1;
	}
	image_supply_debug(image, argv[2], argv[1]);
	while (fgets(line, sizeof(line), stdin)) {
		uint64_t address = strtoull(line, NULL, 16), offset;
		size_t count = image_file_offset(image, address, &offset) ?
				       image_source_frames(image, offset, frames,
							   ARRAY_SIZE(frames)) :
				       0;

		printf("0x%016" PRIx64 "\n", address);
		for (size_t i = 0; i < count; i++)
			printf("%s\n%s:%" PRIu32 "\n", frames[i].name, frames[i].at.file ?: "??",
			       frames[i].at.line);
	}
	if (image_lines_problem(image))
		log_warning("%s", image_lines_problem(image));
	return 0;
}
