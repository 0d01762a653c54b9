/* SPDX-License-Identifier: MIT */
/* --symfs, --image and --core, and the advice that goes with them. */
#ifndef CSMON_CSMONCTL_INPUT_OPTIONS_H
#define CSMON_CSMONCTL_INPUT_OPTIONS_H

#include "analysis/summary.h"
#include "storage/input.h"

enum { OPTION_SYMFS = 0x180, OPTION_IMAGE, OPTION_CORE };

/* clang-format off */
#define INPUT_OPTIONS \
	{ "symfs", required_argument, NULL, OPTION_SYMFS }, \
	{ "image", required_argument, NULL, OPTION_IMAGE }, \
	{ "core", required_argument, NULL, OPTION_CORE }
/* clang-format on */

/* Takes optarg if @option is one of those.  A wrong value is a usage error. */
bool input_option(int option, struct input_options *options);

/* As why_empty(), with the cause or the fix that the reader of @input knows. */
char *input_why_empty(const struct input *input, const struct summary *summary,
		      const struct selection *selection);

#endif
