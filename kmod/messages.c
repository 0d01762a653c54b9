// SPDX-License-Identifier: GPL-2.0-only
/*
 * The stimulus ports are never mapped into a process.  With a mapping, any user could stall the bus
 * with guaranteed stores, fire triggers or pose as another thread, and no swap could keep clear of
 * a message.  An open file has no state, so it outlives any number of captures.
 *
 * Only a traced thread's messages are sent.  Its CPU is then active and polls the sink, so the STM
 * needs no polling or accounting of its own.
 */
#include <linux/miscdevice.h>

#include "messages.h"
#include "sink.h"
#include "stm.h"

/* The payload after which a sync interval ends.  A snapshot takes or leaves whole intervals. */
#define INTERVAL_BYTES 256

/* Guards these and the STM.  No other lock is taken under it. */
static DEFINE_RAW_SPINLOCK(stm_lock);
static struct csmon_sink *target;	/* the STM's sink, while that is running */
static bool paused;			/* for a swap */
static bool is_stuck;			/* it is down or busy; until the next swap */
static pid_t writer;			/* of the open sync interval; 0 if there is none */
static size_t interval_bytes;

static bool has_device;

static bool end_interval(void)
{
	writer = 0;
	is_stuck = !target->stm->part->up || !csmon_stm_drain(target->stm);
	if (is_stuck)
		csmon_sink_count_gap(target, CSMON_GAP_SINK_STOP);
	return !is_stuck;
}

void csmon_messages_pause(struct csmon_sink *sink)
{
	if (!sink->stm)
		return;
	raw_spin_lock(&stm_lock);
	WRITE_ONCE(paused, true);
	if (writer)
		end_interval();
	raw_spin_unlock(&stm_lock);
}

void csmon_messages_resume(struct csmon_sink *sink)
{
	if (!sink->stm)
		return;
	raw_spin_lock(&stm_lock);
	WRITE_ONCE(target, sink->running ? sink : NULL);
	is_stuck = false;
	WRITE_ONCE(paused, false);
	raw_spin_unlock(&stm_lock);
}

/* -EAGAIN during a swap; -ETIMEDOUT as the STM is found stuck. */
static int send_locked(unsigned int channel, const u8 *data, size_t len)
{
	const struct csmon_cpu *cpu = target ? csmon_sink_this_member(target) : NULL;

	if (!cpu || !cpu->task_traced || csmon_cpu_is_crowded_out(cpu))
		return 0;
	if (paused)
		return -EAGAIN;
	if (is_stuck)
		return 0;
	if (writer != current->pid || interval_bytes >= INTERVAL_BYTES) {
		if (!end_interval())
			return -ETIMEDOUT;
		writer = current->pid;
		interval_bytes = 0;
		csmon_stm_begin(target->stm, writer);
	}
	csmon_stm_send(target->stm, channel, data, len);
	interval_bytes += round_up(len, sizeof(u64));
	return 0;
}

/* A swap runs on another CPU with interrupts off, so the wait is short whatever our priority. */
static int send(unsigned int channel, const u8 *data, size_t len)
{
	int err;

	do {
		while (READ_ONCE(paused)) {
			cpu_relax();
			cond_resched();
		}
		raw_spin_lock_irq(&stm_lock);
		err = send_locked(channel, data, len);
		raw_spin_unlock_irq(&stm_lock);
	} while (err == -EAGAIN);
	return err;
}

static ssize_t messages_write(struct file *file, const char __user *from, size_t len,
			      loff_t *channel)
{
	u8 data[CSMON_STM_MAX_WRITE];

	if (*channel < 0 || *channel >= CSMON_STM_CHANNELS)
		return -EINVAL;
	len = min(len, sizeof(data));
	if (copy_from_user(data, from, len))
		return -EFAULT;
	if (len && READ_ONCE(target) && send(*channel, data, len))
		pr_err_ratelimited("the STM takes no messages, so they are lost\n");
	return len;
}

static int messages_open(struct inode *inode, struct file *file)
{
	return file->f_mode & FMODE_READ ? -EACCES : 0;
}

static const struct file_operations messages_fops = {
	.owner = THIS_MODULE,
	.open = messages_open,
	.write = messages_write,
	.llseek = no_seek_end_llseek,
};

static struct miscdevice messages_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = KBUILD_MODNAME "-stm",
	.fops = &messages_fops,
	.mode = 0222,
};

int csmon_messages_init(void)
{
	struct device_node *node = csmon_topology_get_stm();

	has_device = node;
	of_node_put(node);
	return has_device ? misc_register(&messages_device) : 0;
}

void csmon_messages_exit(void)
{
	if (has_device)
		misc_deregister(&messages_device);
}
