/* SPDX-License-Identifier: GPL-2.0-only */
/* CSMON_STM_DEVICE: passes what traced threads write on to the STM, while its sink is running. */
#ifndef CSMON_MESSAGES_H
#define CSMON_MESSAGES_H

struct csmon_sink;

int csmon_messages_init(void);
void csmon_messages_exit(void);

/* These two need the sink's lock, and do nothing unless the sink has the STM. */

/* Before the sink stops: drains the STM, and makes writers wait. */
void csmon_messages_pause(struct csmon_sink *sink);
/* Lets them go on.  Unless the sink runs, their messages are discarded and it may be freed. */
void csmon_messages_resume(struct csmon_sink *sink);

#endif
