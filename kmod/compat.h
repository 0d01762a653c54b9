/* SPDX-License-Identifier: GPL-2.0-only */
/* Included before every file.  The module is written for current kernels; this backfills to 4.9. */
#ifndef CSMON_COMPAT_H
#define CSMON_COMPAT_H

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/cpu.h>
#include <linux/dma-mapping.h>
#include <linux/fs.h>
#include <linux/hrtimer.h>
#include <linux/irq_work.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/poll.h>
#include <linux/proc_fs.h>
#include <linux/sched.h>
#include <linux/security.h>
#include <linux/smp.h>
#include <linux/uaccess.h>
#include <linux/version.h>
#include <linux/vmalloc.h>
#include <trace/events/timer.h>

#if !defined(CONFIG_ARM64) || !defined(CONFIG_OF) || !defined(CONFIG_TRACEPOINTS)
#error "csmon needs an arm64 kernel with CONFIG_OF and CONFIG_TRACEPOINTS"
#endif

#define KERNEL_BEFORE(major, minor) (LINUX_VERSION_CODE < KERNEL_VERSION(major, minor, 0))

#define COMPAT_PREEMPT_RT (IS_ENABLED(CONFIG_PREEMPT_RT) || IS_ENABLED(CONFIG_PREEMPT_RT_FULL))

#if !KERNEL_BEFORE(4, 11)
#include <linux/sched/signal.h>
#include <linux/sched/task_stack.h>
#include <uapi/linux/sched/types.h>
#endif

/* In the newest kernels, hrtimer.h no longer defines struct hrtimer_clock_base. */
#if !KERNEL_BEFORE(5, 10) && !defined(__hrtimer_clock_base_align)
#include <linux/hrtimer_bases.h>
#endif

/*
 * How many of @len executable bytes, in one page, are not a module's data.  Before 4.11 that can be
 * executable too, and share a page with the text.  Needs preemption off.
 */
#if KERNEL_BEFORE(4, 11)
static inline size_t compat_text_length(unsigned long address, size_t len)
{
	const struct module *module = __module_address(address & PAGE_MASK);
	const struct module_layout *layout;
	unsigned long end;

	if (!module)
		return len;
	layout = within_module_core(address & PAGE_MASK, module) ? &module->core_layout :
								   &module->init_layout;
	end = (unsigned long)layout->base + layout->text_size;
	return address < end ? min_t(size_t, len, end - address) : 0;
}
#else
#define compat_text_length(address, len) (len)
#endif

/*
 * Older kernels add an AMBA device whose clock was not ready only at a retry, every five seconds.
 * This many seconds after boot, there have been two.
 */
#define COMPAT_AMBA_SETTLED_S (KERNEL_BEFORE(6, 1) ? 12 : 0)

#if KERNEL_BEFORE(4, 13)
#define cpus_read_lock get_online_cpus
#define cpus_read_unlock put_online_cpus
#define __GFP_RETRY_MAYFAIL __GFP_REPEAT
#endif

#if KERNEL_BEFORE(4, 14)
#define call_single_data_t struct call_single_data
/* These keep the layout of the siginfo in the upper half. */
#define compat_si_code(info) ((short)(info)->si_code)
#else
#define compat_si_code(info) ((info)->si_code)
#endif

#if KERNEL_BEFORE(4, 16)
#define __poll_t unsigned int
#ifndef EPOLLIN
#define EPOLLIN POLLIN
#define EPOLLRDNORM POLLRDNORM
#endif
#endif

#if KERNEL_BEFORE(4, 20)
#define kernel_siginfo siginfo
#endif

/* The netlink policy is per operation before 5.2, and per family since. */
#if KERNEL_BEFORE(5, 2)
#define COMPAT_OP_POLICY(table) .policy = (table),
#define COMPAT_FAMILY_POLICY(table)
#else
#define COMPAT_OP_POLICY(table)
#define COMPAT_FAMILY_POLICY(table) .policy = (table),
#endif

/* From 4.14 on, the real-time patches have this mode themselves, and need it. */
#if KERNEL_BEFORE(4, 14) || (KERNEL_BEFORE(5, 4) && !COMPAT_PREEMPT_RT)
#define HRTIMER_MODE_REL_PINNED_HARD HRTIMER_MODE_REL_PINNED
#endif

#if KERNEL_BEFORE(5, 4)
#define security_locked_down(reason) 0
#endif

#if KERNEL_BEFORE(5, 8)
#define __vmalloc(size, gfp) __vmalloc(size, gfp, PAGE_KERNEL)

#define proc_pid_ns(sb) ((struct pid_namespace *)(sb)->s_fs_info)

#define get_user_pages_fast_only __get_user_pages_fast
#define mmap_read_lock(mm) down_read(&(mm)->mmap_sem)
#define mmap_read_unlock(mm) up_read(&(mm)->mmap_sem)

#define copy_from_kernel_nofault probe_kernel_read
#define copy_from_user_nofault compat_copy_from_user_nofault
static inline long copy_from_user_nofault(void *to, const void __user *from, size_t size)
{
	mm_segment_t limit = get_fs();
	unsigned long left;

	if ((unsigned long)from > TASK_SIZE_64 - size)
		return -EFAULT;
	set_fs(USER_DS);
	pagefault_disable();
	left = __copy_from_user_inatomic(to, from, size);
	pagefault_enable();
	set_fs(limit);
	return left ? -EFAULT : 0;
}
#endif

#if KERNEL_BEFORE(5, 9)
#define sched_set_fifo_low(task) \
	sched_setscheduler_nocheck(task, SCHED_FIFO, &(struct sched_param){ .sched_priority = 1 })
#endif

/* These older kernels give a module no cacheable memory from CMA. */
#if KERNEL_BEFORE(5, 10)
#define dma_alloc_pages(dev, size, dma, dir, gfp) NULL
#define dma_free_pages(dev, size, page, dma, dir) do { } while (0)
#endif

#ifndef IRQ_WORK_INIT_HARD
#if !COMPAT_PREEMPT_RT
#define IRQ_WORK_INIT_HARD(function) ((struct irq_work){ .func = (function) })
#elif KERNEL_BEFORE(5, 5)
#define IRQ_WORK_INIT_HARD(function) \
	((struct irq_work){ .flags = IRQ_WORK_HARD_IRQ, .func = (function) })
#else
#define IRQ_WORK_INIT_HARD(function) \
	((struct irq_work){ .flags = ATOMIC_INIT(IRQ_WORK_HARD_IRQ), .func = (function) })
#endif
#endif

/* Since 5.11, a CPU that is going offline pushes user tasks away before the hotplug callbacks. */
#define COMPAT_TASKS_RUN_DURING_OFFLINE KERNEL_BEFORE(5, 11)

#if KERNEL_BEFORE(5, 14)
#define FUTEX_LOCK_PI2 13
#endif

#ifndef task_is_running
#define task_is_running(task) (READ_ONCE((task)->state) == TASK_RUNNING)
#endif

/* Older kernels can tell a module of an exit while the task still has its memory. */
#if KERNEL_BEFORE(5, 17) && defined(CONFIG_PROFILING)
#define COMPAT_HAS_EXIT_NOTIFIER
#endif

/* Since 6.18 uprobe_write_opcode() only wraps a function that takes the opcode by its address. */
#if KERNEL_BEFORE(6, 18)
#define COMPAT_UPROBE_WRITE "uprobe_write_opcode"
#define compat_uprobe_opcode(argument) (argument)
#else
#define COMPAT_UPROBE_WRITE "uprobe_write"
#define compat_uprobe_opcode(argument) (*(u32 *)(argument))
#endif

/* The second parameter of uprobe_write_opcode() is an mm in older kernels, and a VMA in newer. */
#define compat_uprobe_mm(where)							\
	(COMPAT_UPROBE_TAKES_MM ? (struct mm_struct *)(where) :			\
				  ((struct vm_area_struct *)(where))->vm_mm)
/* The oldest kernels with uprobes number the parameters differently. */
#define COMPAT_CAN_PROBE_UPROBES (IS_ENABLED(CONFIG_UPROBES) && !KERNEL_BEFORE(5, 4))
#ifdef CONFIG_UPROBES
#define COMPAT_UPROBE_TAKES_MM							\
	__same_type(uprobe_write_opcode, int (struct arch_uprobe *, struct mm_struct *,	\
					      unsigned long, uprobe_opcode_t))
#else
#define COMPAT_UPROBE_TAKES_MM true
#endif

/* The last parameter of a sched_switch probe, and the state in which @prev leaves. */
#if KERNEL_BEFORE(5, 14)
#define COMPAT_SWITCH_STATE
#define COMPAT_PREV_STATE READ_ONCE(prev->state)
#elif KERNEL_BEFORE(5, 18)
#define COMPAT_SWITCH_STATE
#define COMPAT_PREV_STATE READ_ONCE(prev->__state)
#else
#define COMPAT_SWITCH_STATE , unsigned int prev_state
#define COMPAT_PREV_STATE prev_state
#endif

#if KERNEL_BEFORE(6, 3)
#define vm_flags_mod(vma, set, clear) ((vma)->vm_flags = ((vma)->vm_flags | (set)) & ~(clear))
#endif

#if KERNEL_BEFORE(6, 13)
#define hrtimer_setup compat_hrtimer_setup
static inline void hrtimer_setup(struct hrtimer *timer,
				 enum hrtimer_restart (*function)(struct hrtimer *),
				 clockid_t clock, enum hrtimer_mode mode)
{
	hrtimer_init(timer, clock, mode);
	timer->function = function;
#if defined(CONFIG_PREEMPT_RT_FULL) && KERNEL_BEFORE(4, 14)
	timer->irqsafe = 1;
#endif
}
#endif

/* Since 6.14, KVM must be told that the TRBE is enabled.  Before, it checked for itself. */
#if KERNEL_BEFORE(6, 14)
#define kvm_enable_trbe() do { } while (0)
#define kvm_disable_trbe() do { } while (0)
#else
#include <linux/kvm_host.h>
#endif

#if KERNEL_BEFORE(6, 15)
#define compat_kernfs_name(kn) ((kn)->name)
#else
#define compat_kernfs_name(kn) rcu_dereference((kn)->name)
#endif

/* The last parameter of a sched_process_exit probe. */
#if KERNEL_BEFORE(6, 16)
#define COMPAT_EXIT_GROUP_DEAD
#else
#define COMPAT_EXIT_GROUP_DEAD , bool group_dead
#endif

#ifndef CONFIG_UNMAP_KERNEL_AT_EL0
#define arm64_kernel_unmapped_at_el0() false
#endif

/*
 * A driver's remove() returns int in older kernels.  Stable kernels took the change to void at
 * different times, so COMPAT_REMOVE() selects by type.  Put DEFINE_COMPAT_REMOVE() after the
 * function's definition.
 */
#define DEFINE_COMPAT_REMOVE(function, device_type)				\
	static int __maybe_unused function##_int(device_type *device)		\
	{									\
		function(device);						\
		return 0;							\
	}
#define COMPAT_REMOVE(driver_type, function)					\
	__builtin_choose_expr(__same_type(((driver_type *)0)->remove, &(function)), \
			      function, function##_int)

/*
 * The hrtimer tracepoints have changed their parameters, in stable kernels too, and control flow
 * integrity checks a probe's type.  So these select by type as well.
 */
#define COMPAT_TRACEPOINT_TAKES(name, ...) __same_type(trace_##name, void (__VA_ARGS__))
#define COMPAT_EXPIRE_NOW							\
	typeof(__builtin_choose_expr(COMPAT_TRACEPOINT_TAKES(hrtimer_expire_entry,	\
							     struct hrtimer *, ktime_t), \
				     ktime_set(0, 0), (ktime_t *)NULL))
#define DEFINE_COMPAT_HRTIMER_START(function)					\
	static void __maybe_unused function##_1(void *data, struct hrtimer *timer) \
	{									\
		function(data, timer);						\
	}									\
	static void __maybe_unused function##_2(void *data, struct hrtimer *timer, \
						enum hrtimer_mode mode)		\
	{									\
		function(data, timer);						\
	}									\
	static void __maybe_unused function##_3(void *data, struct hrtimer *timer, \
						enum hrtimer_mode mode, bool was_armed) \
	{									\
		function(data, timer);						\
	}
#define COMPAT_HRTIMER_START(function)						\
	__builtin_choose_expr(COMPAT_TRACEPOINT_TAKES(hrtimer_start, struct hrtimer *), \
			      function##_1,					\
	__builtin_choose_expr(COMPAT_TRACEPOINT_TAKES(hrtimer_start, struct hrtimer *,	\
						      enum hrtimer_mode),	\
			      function##_2, function##_3))

#endif
