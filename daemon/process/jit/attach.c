// SPDX-License-Identifier: MIT
#include "process/jit/attach.h"

void addr_spaces_add_jit(struct addr_spaces *spaces, struct process *process, struct jit_code *code)
{
	pthread_rwlock_wrlock(&spaces->lock);
	*APPEND(process->jit, process->nr_jit) = jit_code_get(code);
	__atomic_store_n(&spaces->has_jit, true, __ATOMIC_RELAXED);
	pthread_rwlock_unlock(&spaces->lock);
}

static uint64_t end_of(const struct jit_code *code)
{
	return __atomic_load_n(&code->life.until_ns, __ATOMIC_RELAXED);
}

struct jit_code *process_jit(const struct process *process, const struct exec_context *exec,
			     bool *several)
{
	struct jit_code *found = NULL;

	for (size_t i = 0; i < process->nr_jit; i++) {
		struct jit_code *code = process->jit[i];

		if (code->life.from_ns > exec->until_ns || end_of(code) < exec->from_ns)
			continue;
		*several |= !!found;
		found = code;
	}
	return found;
}

void process_copy_jit(struct process *copy, const struct process *process)
{
	for (size_t i = 0; i < process->nr_jit; i++) {
		*APPEND(copy->jit, copy->nr_jit) = jit_code_get(process->jit[i]);
		__atomic_add_fetch(&process->jit[i]->nr_copies, 1, __ATOMIC_RELEASE);
	}
	copy->jit_is_copy = true;
}

static void release(const struct process *process, struct jit_code *code)
{
	if (process->jit_is_copy)
		__atomic_sub_fetch(&code->nr_copies, 1, __ATOMIC_RELEASE);
	jit_code_put(code);
}

void process_forget_jit(struct process *process, uint64_t time_ns)
{
	size_t kept = 0;

	for (size_t i = 0; i < process->nr_jit; i++) {
		struct jit_code *code = process->jit[i];

		__atomic_store_n(&code->forget_ns, time_ns, __ATOMIC_RELEASE);
		if (end_of(code) > time_ns)
			process->jit[kept++] = code;
		else
			release(process, code);
	}
	process->nr_jit = kept;
	if (!kept)
		free(TAKE(process->jit));
}

void process_free_jit(struct process *process)
{
	while (process->nr_jit)
		release(process, process->jit[--process->nr_jit]);
	free(TAKE(process->jit));
}
