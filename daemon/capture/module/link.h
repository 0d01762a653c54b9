/* SPDX-License-Identifier: MIT */
/* Talking to csmon.ko, by the protocol in csmon.h.  Failures come through fail(), with their fix. */
#ifndef CSMON_CAPTURE_MODULE_LINK_H
#define CSMON_CAPTURE_MODULE_LINK_H

#include <csmon.h>

#include "capture/source.h"
#include "capture/module/loans.h"

struct nl_sock;

struct module {
	int fd; /* of the device */
	uint64_t loan_rate; /* LOAN_RATE, unless it is changed before module_configure() */

	/* From module_configure(). */
	struct csmon_layout *layout;
	size_t layout_size;
	struct loans *loans;
	struct csmon_sched_layout sched_layout;
	const void *sched_map; /* NULL unless scheduling events were asked for */

	/* From module_topology(). */
	struct csmon_part_info *parts;
	size_t nr_parts;

	/* From module_status(), and from a failure to configure or start. */
	struct csmon_status status;
	struct csmon_problem *untraced;
	size_t nr_untraced;

	uint64_t nr_announced; /* the faults that module_next_fault() has given */

	/* private */
	struct nl_sock *control, *faults;
	int family;
	uint64_t token;
	const uint8_t *map;
	struct strobe_log *strobes;
};

/* Loads the module if need be.  -ENODEV if there is none; or -EBUSY, -EACCES or -EPROTO. */
int module_open(struct module **module);
void module_close(struct module *module);
DEFINE_CLEANUP(struct module *, module_close)

/* -ENODEV if the machine has no path that the module can use.  @ports may be NULL. */
int module_configure(struct module *module, const struct source_request *request,
		     const struct csmon_ports *ports, size_t nr_ports);
/* CSMON_CMD_START, _STOP or _FLUSH. */
int module_command(struct module *module, enum csmon_command command);
/* As the select() of a source. */
int module_select(struct module *module, const int32_t *pids, size_t count);
bool module_can_strobe(const struct module *module);
/* As a source's strobe().  A divisor above CSMON_MAX_COUNT is lowered to that. */
int module_strobe(struct module *module, const struct strobe *strobes, size_t count);
int module_set_guests(struct module *module, const struct guests *guests);
int module_topology(struct module *module);
int module_status(struct module *module);

/* As a source's read(). */
int module_read(struct module *module, struct chunk **chunk);
/* True if the module has announced a fault, which is then in @problem.  It never waits. */
bool module_next_fault(struct module *module, struct csmon_problem *problem);

/* The second half of module_source_open().  It takes over @module, even if it fails. */
int module_source_new(struct module *module, const struct source_request *request,
		      struct source **source);
/* The link behind a source that module_source_open() made. */
struct module *module_of_source(struct source *source);

#endif
