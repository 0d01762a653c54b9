// SPDX-License-Identifier: MIT
#include "symbols/jit-memory.h"

#include <pthread.h>
#include <unistd.h>

#define MEMORY_SHARE 16
#define MEMORY_MIN (256 * MIB)
#define MEMORY_MAX GIB
/* A program may hold this many times what is still free, so alone it gets 7/8 of the limit. */
#define HELD_PER_FREE 7

struct jit_account {
	size_t held; /* with its own size, while it is open */
};

static size_t limit, used;

static void set_limit(void)
{
	uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * getpagesize();

	limit = MIN(MAX(memory / MEMORY_SHARE, MEMORY_MIN), MEMORY_MAX);
}

size_t jit_memory_limit(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, set_limit);
	return limit;
}

size_t jit_memory_used(void)
{
	return __atomic_load_n(&used, __ATOMIC_RELAXED);
}

struct jit_account *jit_account_open(void)
{
	struct jit_account *account = xcalloc(1, sizeof(*account));

	jit_account_charge(account, sizeof(*account));
	return account;
}

void jit_account_close(struct jit_account *account)
{
	jit_account_refund(account, sizeof(*account));
}

void jit_account_charge(struct jit_account *account, size_t bytes)
{
	__atomic_add_fetch(&used, bytes, __ATOMIC_RELAXED);
	__atomic_add_fetch(&account->held, bytes, __ATOMIC_RELAXED);
}

void jit_account_refund(struct jit_account *account, size_t bytes)
{
	__atomic_sub_fetch(&used, bytes, __ATOMIC_RELAXED);
	if (!__atomic_sub_fetch(&account->held, bytes, __ATOMIC_ACQ_REL))
		free(account);
}

bool jit_account_is_full(const struct jit_account *account)
{
	size_t held = __atomic_load_n(&account->held, __ATOMIC_RELAXED);

	return jit_memory_used() + held / HELD_PER_FREE > jit_memory_limit();
}
