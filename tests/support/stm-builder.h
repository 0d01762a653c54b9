/* SPDX-License-Identifier: MIT */
/* Writes an STM's packets, which are made of nibbles. */
#ifndef CSMON_TESTS_STM_BUILDER_H
#define CSMON_TESTS_STM_BUILDER_H

#include "support/etm-builder.h"

/* Each call adds whole bytes. */

/* A sync point and a version packet. */
void stm_sync(struct etm *stm);
/* As the module names the thread after a sync point. */
void stm_thread(struct etm *stm, int32_t tid);
/* A marked word, with a timestamp unless @ticks is 0. */
void stm_message(struct etm *stm, uint8_t master, uint8_t channel, uint32_t word, uint64_t ticks);
/* These two are for the latest master and channel. */
void stm_byte(struct etm *stm, uint8_t byte);
void stm_flag(struct etm *stm);

#endif
