// SPDX-License-Identifier: MIT
#include "storage/trigger.h"

#include "util/text.h"

static char *copy_text(const char *text)
{
	return text && *text ? text_printable(text) : NULL;
}

struct trigger trigger_copy(const struct trigger *trigger)
{
	struct trigger copy = *trigger;

	copy.kind = trigger->kind ? text_printable(trigger->kind) : NULL;
	copy.detail = text_printable(trigger->detail ?: "");
	copy.label = copy_text(trigger->label);
	copy.function = copy_text(trigger->function);
	copy.thread = copy_text(trigger->thread);
	copy.from = copy_text(trigger->from);
	copy.to = copy_text(trigger->to);
	return copy;
}

void trigger_clear(struct trigger *trigger)
{
	free(trigger->kind);
	free(trigger->detail);
	free(trigger->label);
	free(trigger->function);
	free(trigger->thread);
	free(trigger->from);
	free(trigger->to);
	*trigger = (struct trigger){ 0 };
}
