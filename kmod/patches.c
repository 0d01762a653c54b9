// SPDX-License-Identifier: GPL-2.0-only
#include <linux/kfifo.h>
#include <linux/kprobes.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/pid_namespace.h>
#include <linux/profile.h>
#include <linux/sizes.h>
#include <linux/timekeeping.h>

#include <csmon.h>

#include "patches.h"
#include "pokes.h"
#include "probes.h"

/* No more than this is copied in a kprobe, where interrupts are off. */
#define MAX_PROTECTED	SZ_64K
/* No more of an exiting process's address space than this is searched. */
#define MAX_AT_EXIT	SZ_256M
#define NEVER		U64_MAX

/* One open file. */
struct listener {
	struct list_head link;
	struct mutex reading;		/* a kfifo allows one reader */
	struct kfifo queue;
	u64 complete_ns;
	bool lost;
	u8 bytes[CSMON_PATCH_QUEUE];
};

/* A change to the list takes both locks.  The second also guards what is put in each queue. */
static DEFINE_MUTEX(setup_lock);
static DEFINE_RAW_SPINLOCK(queue_lock);
static LIST_HEAD(listeners);
static bool kernel_traced, probing;

static void lose(struct listener *listener, u64 time_ns)
{
	listener->lost = true;
	if (listener->complete_ns != NEVER)
		listener->complete_ns = time_ns;
}

static void push(struct listener *listener, const struct csmon_patch *patch, const void *bytes)
{
	/* Without a whole page, the reader only knows less.  So those leave room. */
	bool optional = patch->kind == CSMON_PATCH_PROTECTED || patch->kind == CSMON_PATCH_EXIT;
	size_t room = sizeof(*patch) + patch->size + (optional ? CSMON_PATCH_QUEUE / 2 : 0);

	if (kfifo_avail(&listener->queue) >= room) {
		kfifo_in(&listener->queue, (const u8 *)patch, sizeof(*patch));
		kfifo_in(&listener->queue, (const u8 *)bytes, patch->size);
	} else if (!optional) {
		lose(listener, patch->time_ns);
	}
}

static void report(enum csmon_patch_kind kind, pid_t pid, unsigned long address,
		   const void *bytes, size_t size)
{
	struct csmon_patch patch = {
		.address = address, .pid = pid, .kind = kind, .size = size, .tid = current->pid
	};
	struct listener *listener;
	unsigned long flags;

	raw_spin_lock_irqsave(&queue_lock, flags);
	patch.time_ns = ktime_get_mono_fast_ns();
	list_for_each_entry(listener, &listeners, link)
		push(listener, &patch, bytes);
	raw_spin_unlock_irqrestore(&queue_lock, flags);
}

/* Whether @vma is code from a file, is read-only now, and has had a page copied on write. */
static inline bool has_copied_code(const struct vm_area_struct *vma)
{
	return vma->vm_file && vma->anon_vma &&
	       (vma->vm_flags & (VM_EXEC | VM_WRITE | VM_SHARED)) == VM_EXEC;
}

/* @vma is the current task's, whose mappings are locked.  This never faults a page in. */
static void __maybe_unused report_pages(enum csmon_patch_kind kind,
					const struct vm_area_struct *vma)
{
	unsigned long address;
	struct page *page;

	for (address = vma->vm_start; address < vma->vm_end; address += PAGE_SIZE) {
		if (kind == CSMON_PATCH_EXIT)
			cond_resched();
		if (get_user_pages_fast_only(address, 1, 0, &page) != 1)
			continue;
		if (kind == CSMON_PATCH_PROTECTED || PageAnon(page))
			report(kind, current->tgid, address, page_address(page), PAGE_SIZE);
		put_page(page);
	}
}

#if defined(CONFIG_KPROBES) && defined(CONFIG_MEMCG)
static void report_write(struct mm_struct *mm, unsigned long address, const void *bytes,
			 size_t size)
{
	const struct task_struct *owner;

	rcu_read_lock();
	owner = rcu_dereference(mm->owner);
	if (owner)
		report(CSMON_PATCH_WRITE, owner->tgid, address, bytes, size);
	rcu_read_unlock();
}

/* copy_to_user_page(vma, page, address, to, from, size), for ptrace() and /proc/PID/mem. */
static int probe_write(struct kprobe *probe, struct pt_regs *regs)
{
	const struct vm_area_struct *vma = (void *)regs->regs[0];

	if ((vma->vm_ops || vma->vm_flags & VM_EXEC) && !(vma->vm_flags & (VM_WRITE | VM_SHARED)))
		report_write(vma->vm_mm, regs->regs[2], (void *)regs->regs[4], regs->regs[5]);
	return 0;
}

/* perf_event_mmap(vma), when mprotect() has changed it. */
static int probe_protect(struct kprobe *probe, struct pt_regs *regs)
{
	const struct vm_area_struct *vma = (void *)regs->regs[0];

	if (has_copied_code(vma) && vma->vm_mm == current->mm &&
	    vma->vm_end - vma->vm_start <= MAX_PROTECTED)
		report_pages(CSMON_PATCH_PROTECTED, vma);
	return 0;
}

/* COMPAT_UPROBE_WRITE(uprobe, where, address, opcode), which sets or clears a breakpoint. */
static int probe_uprobe(struct kprobe *probe, struct pt_regs *regs)
{
	u32 opcode = compat_uprobe_opcode(regs->regs[3]);

	report_write(compat_uprobe_mm(regs->regs[1]), regs->regs[2], &opcode, sizeof(opcode));
	return 0;
}

/* Returns whether they are attached now. */
static bool set_probes(bool on)
{
	static struct kprobe probes[3], *list[ARRAY_SIZE(probes)];
	static int count;
	int i, err;

	if (!on) {
		unregister_kprobes(list, count);
		return false;
	}
	count = 0;
	probes[count++] = (struct kprobe){ .symbol_name = "copy_to_user_page",
					   .pre_handler = probe_write };
	/* It may have to free a page that was truncated meanwhile, which on PREEMPT_RT sleeps. */
	if (!COMPAT_PREEMPT_RT)
		probes[count++] = (struct kprobe){ .symbol_name = "perf_event_mmap",
						   .pre_handler = probe_protect };
	if (COMPAT_CAN_PROBE_UPROBES)
		probes[count++] = (struct kprobe){ .symbol_name = COMPAT_UPROBE_WRITE,
						   .pre_handler = probe_uprobe };
	for (i = 0; i < count; i++)
		list[i] = &probes[i];
	err = register_kprobes(list, count);
	if (err)
		pr_notice("going on without kprobes: error %d\n", err);
	return !err;
}
#else
static bool set_probes(bool on)
{
	return false;
}
#endif

#ifdef COMPAT_HAS_EXIT_NOTIFIER
/* The main thread reports, unless it has exited before the others. */
static int on_exit(struct notifier_block *block, unsigned long action, void *task)
{
	struct mm_struct *mm = current->mm;
	unsigned long left = MAX_AT_EXIT;
	const struct vm_area_struct *vma;

	if (!mm || READ_ONCE(probing) || list_empty(&listeners) ||
	    (!thread_group_leader(current) && !(current->group_leader->flags & PF_EXITING)))
		return NOTIFY_DONE;
	mmap_read_lock(mm);
	for (vma = mm->mmap; vma; vma = vma->vm_next) {
		if (!has_copied_code(vma) || vma->vm_end - vma->vm_start > left)
			continue;
		left -= vma->vm_end - vma->vm_start;
		report_pages(CSMON_PATCH_EXIT, vma);
	}
	mmap_read_unlock(mm);
	return NOTIFY_OK;
}

static void set_exit_notifier(bool on)
{
	static struct notifier_block block = { .notifier_call = on_exit };

	if (on)
		profile_event_register(PROFILE_TASK_EXIT, &block);
	else
		profile_event_unregister(PROFILE_TASK_EXIT, &block);
}
#else
static void set_exit_notifier(bool on)
{
}
#endif

static void on_system_call(void *unused, struct pt_regs *regs, long number)
{
	struct csmon_poke poke;

	if (csmon_poke_parse(regs, number, &poke))
		report(CSMON_PATCH_POKE, poke.pid, poke.address, &poke.length, sizeof(poke.length));
}

/* This slows every system call a little, so it only stands in for the kprobes. */
static void watch_system_calls(bool on)
{
	static struct csmon_probe probes[] = {
		{ "sys_enter", on_system_call, CSMON_PROBE_WANTED },
		{ }
	};
	struct csmon_problem problem;

	if (!on)
		csmon_probes_detach(probes, NULL);
	else if (!probes[0].tracepoint && csmon_probes_attach(probes, NULL, &problem))
		pr_warn("no memory to watch for writes to code\n");
}

static void set_complete(bool complete)
{
	struct listener *listener;

	raw_spin_lock_irq(&queue_lock);
	list_for_each_entry(listener, &listeners, link)
		listener->complete_ns = !complete ? NEVER :
					min(listener->complete_ns, ktime_get_mono_fast_ns());
	raw_spin_unlock_irq(&queue_lock);
}

/* Needs setup_lock.  Whichever takes over is there before the other goes. */
static void update_probes(void)
{
	bool heard = !list_empty(&listeners), on = heard && !kernel_traced;

	if (heard && !on) {
		set_complete(false);
		watch_system_calls(true);
	}
	if (on != probing)
		WRITE_ONCE(probing, set_probes(on));
	watch_system_calls(heard && !probing);
	set_complete(probing);
}

void csmon_patches_set_kernel_traced(bool traced)
{
	mutex_lock(&setup_lock);
	kernel_traced = traced;
	update_probes();
	mutex_unlock(&setup_lock);
}

static ssize_t patches_read(struct file *file, char __user *to, size_t room, loff_t *position)
{
	struct listener *listener = file->private_data;
	struct csmon_patch_state state = { 0 };
	unsigned int size;
	int err;

	if (room < sizeof(state) + CSMON_PATCH_QUEUE)
		return -EINVAL;
	mutex_lock(&listener->reading);
	/* Under the lock, the queue ends with a whole record. */
	raw_spin_lock_irq(&queue_lock);
	size = kfifo_len(&listener->queue);
	state.complete_ns = listener->complete_ns;
	state.lost = listener->lost;
	listener->lost = false;
	raw_spin_unlock_irq(&queue_lock);
	err = copy_to_user(to, &state, sizeof(state)) ? -EFAULT :
	      kfifo_to_user(&listener->queue, to + sizeof(state), size, &size);
	if (err) {
		/* The queue may now begin within a record. */
		raw_spin_lock_irq(&queue_lock);
		kfifo_reset_out(&listener->queue);
		lose(listener, ktime_get_mono_fast_ns());
		raw_spin_unlock_irq(&queue_lock);
	}
	mutex_unlock(&listener->reading);
	return err ?: (ssize_t)(sizeof(state) + size);
}

static int patches_open(struct inode *inode, struct file *file)
{
	struct listener *listener;

	if (!capable(CAP_SYS_ADMIN) || !capable(CAP_SYS_PTRACE) ||
	    task_active_pid_ns(current) != &init_pid_ns)
		return -EPERM;
	listener = __vmalloc(sizeof(*listener), GFP_KERNEL | __GFP_ZERO | __GFP_NOWARN);
	if (!listener)
		return -ENOMEM;
	mutex_init(&listener->reading);
	if (kfifo_init(&listener->queue, listener->bytes, sizeof(listener->bytes))) {
		vfree(listener);
		return -EINVAL;
	}
	listener->complete_ns = NEVER;
	file->private_data = listener;

	mutex_lock(&setup_lock);
	raw_spin_lock_irq(&queue_lock);
	list_add(&listener->link, &listeners);
	raw_spin_unlock_irq(&queue_lock);
	update_probes();
	mutex_unlock(&setup_lock);
	return nonseekable_open(inode, file);
}

static int patches_close(struct inode *inode, struct file *file)
{
	struct listener *listener = file->private_data;

	mutex_lock(&setup_lock);
	raw_spin_lock_irq(&queue_lock);
	list_del(&listener->link);
	raw_spin_unlock_irq(&queue_lock);
	update_probes();
	mutex_unlock(&setup_lock);
	vfree(listener);
	return 0;
}

static const struct file_operations patches_fops = {
	.owner = THIS_MODULE,
	.open = patches_open,
	.release = patches_close,
	.read = patches_read,
};

static struct miscdevice patches_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = KBUILD_MODNAME "-patches",
	.fops = &patches_fops,
	.mode = 0400,
};

int csmon_patches_init(void)
{
	int err = misc_register(&patches_device);

	if (!err)
		set_exit_notifier(true);
	return err;
}

void csmon_patches_exit(void)
{
	set_exit_notifier(false);
	misc_deregister(&patches_device);
}
