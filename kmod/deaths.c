// SPDX-License-Identifier: GPL-2.0-only
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/threads.h>
#include <linux/timekeeping.h>

#include "deaths.h"
#include "probes.h"
#include "wakeup.h"

#define QUEUE_SIZE	4096
/* The rest is kept for crashes, so that killing a large group of processes hides none. */
#define ROOM_FOR_KILLS	(QUEUE_SIZE / 4 * 3)

enum { PROBE_FORK, PROBE_SIGNAL, PROBE_EXIT, NR_PROBES };

/* One open file. */
struct listener {
	struct csmon_probe probes[NR_PROBES + 1];
	wait_queue_head_t readable;
	struct csmon_wakeup wakeup;
	/* Each thread of a dying process passes the probes, and only the first reports it. */
	DECLARE_BITMAP(reported, PID_MAX_LIMIT);

	raw_spinlock_t lock;		/* guards the rest */
	unsigned int head, tail;
	u32 lost;
	struct csmon_death queue[QUEUE_SIZE];
};

static void push(struct listener *listener, const struct csmon_death *death)
{
	unsigned int room = death->signal == SIGKILL ? ROOM_FOR_KILLS : QUEUE_SIZE;
	unsigned long flags;

	raw_spin_lock_irqsave(&listener->lock, flags);
	if (listener->head - listener->tail < room)
		listener->queue[listener->head++ % QUEUE_SIZE] = *death;
	else
		listener->lost++;
	raw_spin_unlock_irqrestore(&listener->lock, flags);
	csmon_wakeup_request(&listener->wakeup);
}

static bool pop(struct listener *listener, struct csmon_death *death)
{
	bool any;

	raw_spin_lock_irq(&listener->lock);
	any = listener->head != listener->tail;
	if (any) {
		*death = listener->queue[listener->tail++ % QUEUE_SIZE];
		death->lost = listener->lost;
		listener->lost = 0;
	}
	raw_spin_unlock_irq(&listener->lock);
	return any;
}

/* Only a memory fault leaves its address in the thread, where a handler's raise() keeps it. */
static void describe_fault(struct csmon_death *death, const struct kernel_siginfo *info)
{
	bool is_memory = death->signal == SIGSEGV || death->signal == SIGBUS;

	if (!is_memory && death->signal != SIGILL && death->signal != SIGFPE &&
	    death->signal != SIGTRAP)
		return;
	death->code = compat_si_code(info);
	if (death->code > 0 && death->code < SI_KERNEL)
		death->address = (unsigned long)info->si_addr;
	else if (is_memory && (death->code == SI_TKILL || death->code == SI_USER) &&
		 info->si_pid == task_tgid_vnr(current) && current->thread.fault_code)
		death->address = current->thread.fault_address;
	else
		return;
	death->flags |= CSMON_DEATH_ADDRESS;
}

/* @info may be NULL.  A name may be changing, so its last byte is not copied. */
static void report(struct listener *listener, int signal, const struct kernel_siginfo *info)
{
	struct task_struct *leader = current->group_leader;
	struct task_struct *thread = signal == SIGKILL ? leader : current;
	struct csmon_death death = { .pid = leader->pid, .tid = thread->pid, .signal = signal };

	if (test_and_set_bit(death.pid, listener->reported))
		return;
	death.time_ns = ktime_get_mono_fast_ns();
	memcpy(death.comm, thread->comm, sizeof(death.comm) - 1);
	memcpy(death.process_comm, leader->comm, sizeof(death.process_comm) - 1);
	if (info)
		describe_fault(&death, info);
	push(listener, &death);
}

/* The wait status of a process that is exiting as a whole; else 0. */
static int group_exit_code(void)
{
	const struct signal_struct *group = current->signal;

	return READ_ONCE(group->flags) & SIGNAL_GROUP_EXIT ? READ_ONCE(group->group_exit_code) : 0;
}

/*
 * This comes before a core dump and before memory is freed, either of which can take seconds.
 * Threads are also ended with SIGKILL for an exit(), an exec() or any other fatal signal.
 */
static void probe_signal(void *listener, int signal, struct kernel_siginfo *info,
			 struct k_sigaction *action)
{
	if (signal == SIGKILL && group_exit_code() == SIGKILL)
		report(listener, signal, NULL);
	else if (sig_kernel_coredump(signal) && action->sa.sa_handler == SIG_DFL &&
		 !(current->signal->flags & SIGNAL_UNKILLABLE))
		report(listener, signal, info);
}

/*
 * An oops delivers no signal, nor does seccomp on older kernels, and some stable kernels do not
 * trace a SIGKILL.  The thread that dumped core is the culprit; if none did, the last one reports.
 */
static void probe_exit(void *listener, struct task_struct *task COMPAT_EXIT_GROUP_DEAD)
{
	bool is_last = !atomic_read(&task->signal->live);
	int signal = (group_exit_code() ?: is_last ? task->exit_code : 0) & 0x7f;

	if (!signal || (task->flags & PF_KTHREAD))
		return;
	if (signal == SIGKILL ||
	    (sig_kernel_coredump(signal) && (is_last || (task->flags & PF_DUMPCORE))))
		report(listener, signal, NULL);
}

static void probe_fork(void *data, struct task_struct *parent, struct task_struct *child)
{
	struct listener *listener = data;

	clear_bit(child->pid, listener->reported);
}

static const struct csmon_probe probes[NR_PROBES + 1] = {
	[PROBE_FORK] = { "sched_process_fork", probe_fork },
	[PROBE_SIGNAL] = { "signal_deliver", probe_signal },
	[PROBE_EXIT] = { "sched_process_exit", probe_exit },
};

static bool is_readable(const struct listener *listener)
{
	return READ_ONCE(listener->head) != READ_ONCE(listener->tail);
}

static ssize_t deaths_read(struct file *file, char __user *to, size_t room, loff_t *position)
{
	struct listener *listener = file->private_data;
	struct csmon_death death;

	if (room < sizeof(death))
		return -EINVAL;
	while (!pop(listener, &death)) {
		if (file->f_flags & O_NONBLOCK)
			return -EAGAIN;
		if (wait_event_interruptible(listener->readable, is_readable(listener)))
			return -ERESTARTSYS;
	}
	return copy_to_user(to, &death, sizeof(death)) ? -EFAULT : sizeof(death);
}

static __poll_t deaths_poll(struct file *file, poll_table *table)
{
	struct listener *listener = file->private_data;

	poll_wait(file, &listener->readable, table);
	return is_readable(listener) ? EPOLLIN | EPOLLRDNORM : 0;
}

static void free_listener(struct listener *listener)
{
	csmon_probes_detach(listener->probes, listener);
	csmon_wakeup_exit(&listener->wakeup);
	vfree(listener);
}

static int deaths_open(struct inode *inode, struct file *file)
{
	struct csmon_problem error;
	struct listener *listener;
	int err;

	if (!capable(CAP_SYS_ADMIN))
		return -EPERM;
	listener = __vmalloc(sizeof(*listener), GFP_KERNEL | __GFP_ZERO | __GFP_NOWARN);
	if (!listener)
		return -ENOMEM;
	memcpy(listener->probes, probes, sizeof(probes));
	init_waitqueue_head(&listener->readable);
	raw_spin_lock_init(&listener->lock);
	err = csmon_wakeup_init(&listener->wakeup, &listener->readable) ?:
	      csmon_probes_attach(listener->probes, listener, &error);
	if (err) {
		free_listener(listener);
		return err;
	}
	file->private_data = listener;
	return nonseekable_open(inode, file);
}

static int deaths_close(struct inode *inode, struct file *file)
{
	free_listener(file->private_data);
	return 0;
}

static const struct file_operations deaths_fops = {
	.owner = THIS_MODULE,
	.open = deaths_open,
	.release = deaths_close,
	.read = deaths_read,
	.poll = deaths_poll,
};

static struct miscdevice deaths_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = KBUILD_MODNAME "-deaths",
	.fops = &deaths_fops,
	.mode = 0400,
};

int csmon_deaths_init(void)
{
	return misc_register(&deaths_device);
}

void csmon_deaths_exit(void)
{
	misc_deregister(&deaths_device);
}
