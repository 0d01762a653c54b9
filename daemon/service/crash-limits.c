// SPDX-License-Identifier: MIT
#include "service/crash-limits.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "util/log.h"
#include "service/ratelimit.h"

static void log_sum(struct crashing_program *program)
{
	if (program->unlogged)
		log_warning("%s crashed %" PRIu64 " more time%s, but no snapshot was saved: %s",
			    program->name, program->unlogged, program->unlogged == 1 ? "" : "s",
			    program->why);
	program->unlogged = 0;
	free(TAKE(program->why));
}

struct crashing_program *crash_limits_find(struct crash_limits *limits, const char *name,
					   uint64_t now)
{
	struct crashing_program *found = limits->programs;

	for (struct crashing_program *p = found; p < limits->programs + CRASH_PROGRAMS; p++) {
		if (p->crashed_ns && !strcmp(p->name, name)) {
			p->crashed_ns = now;
			return p;
		}
		if (p->crashed_ns < found->crashed_ns)
			found = p;
	}
	log_sum(found);
	*found = (struct crashing_program){ .crashed_ns = now };
	snprintf(found->name, sizeof(found->name), "%s", name);
	return found;
}

static bool may_log(struct crashing_program *program, uint64_t now)
{
	if (!ratelimit_allows(program->lines_free_ns, CRASH_BURST, now))
		return false;
	ratelimit_charge(&program->lines_free_ns, now);
	return true;
}

void crash_limits_flush(struct crash_limits *limits, uint64_t now)
{
	for (size_t i = 0; i < CRASH_PROGRAMS; i++) {
		struct crashing_program *program = &limits->programs[i];

		if (program->unlogged && (now == TIME_NEVER || may_log(program, now)))
			log_sum(program);
	}
}

bool program_may_save(const struct crashing_program *program, uint64_t now)
{
	return ratelimit_allows(program->saves_free_ns, CRASH_BURST, now);
}

bool program_repeats(const struct crashing_program *program, uint64_t now)
{
	return program->saves_free_ns > now;
}

void program_saved(struct crashing_program *program, uint64_t now)
{
	ratelimit_charge(&program->saves_free_ns, now);
}

void program_not_saved(struct crashing_program *program, const char *detail, const char *why,
		       uint64_t now)
{
	if (!program->unlogged && may_log(program, now)) {
		log_warning("%s, but no snapshot was saved: %s", detail, why);
		return;
	}
	program->unlogged++;
	free(program->why);
	program->why = xstrdup(why);
}
