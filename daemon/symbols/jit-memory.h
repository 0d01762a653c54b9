/* SPDX-License-Identifier: MIT */
/* The memory that JIT code takes, and each program's share of it.  Any thread may call these. */
#ifndef CSMON_SYMBOLS_JIT_MEMORY_H
#define CSMON_SYMBOLS_JIT_MEMORY_H

#include "util/util.h"

/* One program's.  It lasts until it is closed and all that was charged to it has been refunded. */
struct jit_account;

struct jit_account *jit_account_open(void);
void jit_account_close(struct jit_account *account);

void jit_account_charge(struct jit_account *account, size_t bytes);
void jit_account_refund(struct jit_account *account, size_t bytes);
/* Whether the program must take no more.  The more it has, the more it must leave to the others. */
bool jit_account_is_full(const struct jit_account *account);

/* Of all programs together. */
size_t jit_memory_limit(void);
size_t jit_memory_used(void);

#endif
