/* SPDX-License-Identifier: MIT */
/* Which kind of core a name stands for, or a trace unit belongs to. */
#ifndef CSMON_TRACE_CORE_H
#define CSMON_TRACE_CORE_H

#include "trace/config.h"

struct core_model {
	enum core core;
	enum protocol
		protocol; /* of a core from before ETMv4; PROTOCOLS if the name does not say */
};

/* A core's name, such as Cortex-A57, or an architecture's, such as ARMv8-M.  -EINVAL for others. */
int core_parse(const char *name, struct core_model *model);
/* From the protocol and the registers of @stream. */
enum core core_infer(const struct trace_stream *stream);

#endif
