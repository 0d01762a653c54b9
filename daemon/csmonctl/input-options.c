// SPDX-License-Identifier: MIT
#include "csmonctl/input-options.h"

#include <string.h>
#include <unistd.h>

#include "util/parse.h"
#include "trace/core.h"
#include "csmonctl/csmonctl.h"
#include "csmonctl/source/select.h"

/* A file's own name may have an @ in it. */
static void add_image(struct input_options *options, char *text)
{
	struct given_image image = { text };
	char *at = access(text, F_OK) ? strrchr(text, '@') : NULL;

	if (options->nr_images == LIMIT_GIVEN_IMAGES)
		usage_error("--image may be given at most %d times", LIMIT_GIVEN_IMAGES);
	if (at) {
		/* /proc/PID/maps and objdump write hexadecimal with no prefix. */
		if (strncasecmp(at + 1, "0x", 2) != 0 && strcmp(at + 1, "0") != 0)
			usage_error("--image: write the address in hexadecimal, as in @0x%s",
				    at + 1);
		check_option("--image", parse_number(at + 1, &image.address));
		image.placed = true;
		*at = '\0';
	}
	options->images[options->nr_images++] = image;
}

bool input_option(int option, struct input_options *options)
{
	struct core_model model;

	switch (option) {
	case OPTION_SYMFS:
		options->symfs = optarg;
		return true;
	case OPTION_IMAGE:
		add_image(options, optarg);
		return true;
	case OPTION_CORE:
		check_option("--core", core_parse(optarg, &model));
		options->core = optarg;
		return true;
	default:
		return false;
	}
}

char *input_why_empty(const struct input *input, const struct summary *summary,
		      const struct selection *selection)
{
	CLEANUP(free) char *why = why_empty(summary, selection);

	if (!why)
		return NULL;
	if (input->why_empty)
		return xstrdup(input->why_empty);
	if (input->code_advice && summary->periods[PERIOD_ALL].totals.missing_image)
		return xasprintf("%s; %s", why, input->code_advice);
	return TAKE(why);
}
