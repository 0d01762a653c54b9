// SPDX-License-Identifier: MIT
#include "csmonctl/source/select.h"

#include "csmonctl/csmonctl.h"

static void refuse_second(const char *name, const struct task_selector *selector)
{
	if (!selector_is_empty(selector))
		usage_error("give %s once, with commas between its values", name);
}

static void check_list(const char *name, const struct task_selector *selector, int err)
{
	check_option(name, err);
	if (selector_is_empty(selector))
		usage_error("%s needs a value", name);
}

bool select_option(int option, struct selection *selection)
{
	const char *name = option == OPTION_PID ? "--pid" :
			   option == OPTION_TID ? "--tid" :
						  "--comm";
	struct task_selector *part = option == OPTION_PID ? &selection->processes :
				     option == OPTION_TID ? &selection->threads :
							    &selection->names;

	if (option < OPTION_PID || option > OPTION_COMM)
		return false;
	refuse_second(name, part);
	check_list(name, part,
		   (option == OPTION_COMM ? selector_set_comm : selector_set_pids)(part, optarg));
	return true;
}

char *why_empty(const struct summary *summary, const struct selection *selection)
{
	const struct totals *totals = &summary->periods[PERIOD_ALL].totals;
	CLEANUP(free) char *text = NULL;

	if (!selection || totals->instructions || totals->missing_image || !totals->bytes.decoded)
		return summary_why_empty(summary);
	text = selection_text(selection);
	return xasprintf("it holds no trace of a thread that matches %s; `csmonctl report` with no "
			 "option lists the threads",
			 text);
}
