// SPDX-License-Identifier: GPL-2.0-only
#include <linux/file.h>
#include <linux/magic.h>
#include <linux/pid_namespace.h>
#include <linux/proc_fs.h>
#include <linux/unistd.h>

#include "pokes.h"

/* AArch32's numbers, from arch/arm64/tools/syscall_32.tbl. */
#define A32_WRITE	4
#define A32_PTRACE	26
#define A32_WRITEV	146
#define A32_PWRITE64	181
#define A32_PWRITEV	362
#define A32_PWRITEV2	393

static bool parse_ptrace(unsigned long request, pid_t number, u64 address, struct csmon_poke *poke)
{
	const struct task_struct *task;

	if (request != PTRACE_POKETEXT && request != PTRACE_POKEDATA)
		return false;
	*poke = (struct csmon_poke){ .address = address, .length = sizeof(long) };
	rcu_read_lock();
	task = pid_task(find_vpid(number), PIDTYPE_PID);
	if (task && task->ptrace && rcu_access_pointer(task->parent) == current)
		poke->pid = task->tgid;
	rcu_read_unlock();
	return poke->pid;
}

/* The process of /proc/PID/mem or /proc/PID/task/TID/mem, in any namespace; else 0. */
static pid_t memory_owner(const struct file *file)
{
	const struct dentry *dentry = file->f_path.dentry;
	const struct task_struct *task = NULL;
	pid_t number, owner;

	if (dentry->d_sb->s_magic != PROC_SUPER_MAGIC || !(file->f_mode & FMODE_WRITE))
		return 0;
	rcu_read_lock();
	if (!strcmp(dentry->d_name.name, "mem") &&
	    !kstrtoint(dentry->d_parent->d_name.name, 10, &number))
		task = pid_task(find_pid_ns(number, proc_pid_ns(dentry->d_sb)), PIDTYPE_PID);
	owner = task ? task->tgid : 0;
	rcu_read_unlock();
	return owner;
}

/* With no @address, the write is at the file's position. */
static bool parse_write(unsigned int fd, const u64 *address, u64 length, struct csmon_poke *poke)
{
	struct file *file = fget(fd);

	if (!file)
		return false;
	poke->pid = memory_owner(file);
	poke->address = address ? *address : READ_ONCE(file->f_pos);
	poke->length = length;
	fput(file);
	return poke->pid && length;
}

static bool parse_write_anywhere(unsigned int fd, struct csmon_poke *poke)
{
	return parse_write(fd, &(u64){ 0 }, U64_MAX, poke);
}

static bool parse_aarch32(const struct pt_regs *regs, long number, struct csmon_poke *poke)
{
	switch (number) {
	case A32_PTRACE:
		return parse_ptrace((u32)regs->orig_x0, regs->regs[1], (u32)regs->regs[2], poke);
	case A32_WRITE:
		return parse_write(regs->orig_x0, NULL, (u32)regs->regs[2], poke);
	case A32_PWRITE64:
	case A32_WRITEV:
	case A32_PWRITEV:
	case A32_PWRITEV2:
		return parse_write_anywhere(regs->orig_x0, poke);
	default:
		return false;
	}
}

bool csmon_poke_parse(const struct pt_regs *regs, long number, struct csmon_poke *poke)
{
	if (compat_user_mode(regs))
		return parse_aarch32(regs, number, poke);
	switch (number) {
	case __NR_ptrace:
		return parse_ptrace(regs->orig_x0, regs->regs[1], regs->regs[2], poke);
	case __NR_write:
		return parse_write(regs->orig_x0, NULL, regs->regs[2], poke);
	case __NR_pwrite64:
		return parse_write(regs->orig_x0, &regs->regs[3], regs->regs[2], poke);
	case __NR_writev:
	case __NR_pwritev:
	case __NR_pwritev2:
		return parse_write_anywhere(regs->orig_x0, poke);
	default:
		return false;
	}
}
