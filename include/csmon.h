/* SPDX-License-Identifier: GPL-2.0-only WITH Linux-syscall-note */
/*
 * The contract between csmon.ko and user space.
 *
 * A capture lasts from open() of /dev/csmon to its last close, and only moves forward:
 *
 *	open()		one opener at a time, with CAP_SYS_ADMIN
 *	CSMON_IOC_HELLO	binds the trace hardware; gives the ABI version, and the token for netlink
 *	CONFIGURE	allocates the rings, tests the path to each ETR, and gives the layout
 *	mmap()		maps all the rings, read-only
 *	START
 *	poll(), CSMON_IOC_ACQUIRE, CSMON_IOC_RELEASE, for each chunk
 *	STOP
 *	close()		stops if need be, and unbinds the hardware
 *
 * A reader that keeps chunks, or reads only part of them, uses CSMON_IOC_PEEK and those after it.
 *
 * read() is the other way to take chunks, and does not mix with the ioctls.  It binds, configures
 * with the defaults and starts, unless that has been done.  It yields the layout, and then each
 * chunk as a struct csmon_chunk followed by its bytes, oldest first, with no padding.
 *
 * Every structure has the same layout in 32-bit and 64-bit programs, in the machine's byte order.
 * Reserved fields are zero, and strings end in NUL.  Commands, attributes and causes may be added
 * within an ABI version.  Any other change raises it; struct csmon_hello, and the first two fields
 * of struct csmon_layout, never change.
 */
#ifndef _UAPI_CSMON_H
#define _UAPI_CSMON_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define CSMON_ABI_VERSION	1
#define CSMON_DEVICE		"/dev/csmon"

/* ---- The layout: a struct csmon_layout, its buffers, and then its units ---- */

#define CSMON_LAYOUT_MAGIC	"CSMONDEV"	/* without the NUL */
#define CSMON_NAME_SIZE		48

struct csmon_layout {
	char magic[8];
	__u32 abi;
	__u32 nr_buffers;
	__u32 nr_units;
	__u32 clock_error_ns;	/* error bound of a chunk's ns/ticks pairs; 0 if no clock */
	__aligned_u64 map_size;	/* the length to give mmap() */
};

#define CSMON_BUFFER_FRAMED	0x1	/* 16-byte formatter frames; else one unit's bytes */
/* Only with CSMON_A_LOAN_SIZE: needs no CSMON_IOC_SYNC, and shares spares with others like it. */
#define CSMON_BUFFER_COHERENT	0x2

/* One sink, with its ring. */
struct csmon_buffer {
	char name[CSMON_NAME_SIZE];
	__u32 flags;
	__u32 nr_slots;
	__u32 slot_size;	/* no chunk is longer */
	__u32 nr_spares;	/* further slots, which take the place of those on loan */
};

#define CSMON_UNIT_ETE		0x1	/* else ETMv4 */
#define CSMON_UNIT_TID_IN_VMID	0x2	/* else the thread ID is the context ID */
/*
 * The CPU is in CSMON_A_ISOLATED and feeds an ETR.  Between START and STOP it gets no timer and no
 * cross-call, unless there is a fault.  No thread is strobed while it runs there.
 */
#define CSMON_UNIT_ISOLATED	0x4
/* Only with CSMON_A_MESSAGES: an STM.  Its @cpu is CSMON_NO_CPU, and its @trcconfigr is STMTCSR. */
#define CSMON_UNIT_STM		0x8
#define CSMON_NO_CPU		0xffffffff

/* One CPU's trace unit.  Thread IDs are those of the initial PID namespace. */
struct csmon_unit {
	__u32 cpu;
	__u32 buffer;
	__u32 trace_id;
	__u32 flags;
	__u32 trcconfigr;
	__u32 trcdevarch;
	__u32 trcauthstatus;
	__u32 reserved[3];
	__u32 trcidr[14];	/* 6 and 7 are not read */
};

/* ---- Chunks ---- */

enum csmon_gap {
	CSMON_GAP_WRAP,		/* an ETR filled its slot and overwrote the start */
	CSMON_GAP_SWAP,		/* an ETR was stopped while a CPU was generating trace */
	CSMON_GAP_RING_FULL,	/* no slot was free */
	CSMON_GAP_SINK_STOP,	/* a TRBE reached its limit, or the hardware had a fault */
	CSMON_GAP_POWER,	/* a unit lost its state in idle, CPU hotplug, or suspend */
	CSMON_GAPS = 8
};

#define CSMON_CHUNK_MAGIC	0x4b4e4843	/* "CHNK" */
#define CSMON_CHUNK_RESTART	0x1		/* not contiguous with the previous chunk */
/* These two are set only while guests are kept apart: see CSMON_A_READER. */
#define CSMON_CHUNK_GUESTS	0x2		/* a guest may have run since the previous chunk */
#define CSMON_CHUNK_GUESTS_WHOLE 0x4		/* its gaps took nothing from the guests */

/*
 * While the reader keeps up, each buffer yields a chunk at least every 250 ms, if only an empty
 * one.  @gaps, @dropped and @lost_ns cover the time since the buffer's previous chunk.
 *
 * A CSMON_GAP_POWER from idle or hotplug does not break the byte stream: it neither sets
 * CSMON_CHUNK_RESTART nor adds to @lost_ns.  One from system suspend does both.
 */
struct csmon_chunk {
	__u32 magic;
	__u32 buffer;
	__u32 flags;
	__u32 strobes;			/* which CSMON_CMD_STROBE applies, from 1; 0 for none */
	__aligned_u64 seq;		/* counts the buffer's delivered chunks, from 0 */
	__aligned_u64 start_ns;		/* CLOCK_MONOTONIC */
	__aligned_u64 end_ns;
	__aligned_u64 start_ticks;	/* the trace's timestamp at those instants, or 0 */
	__aligned_u64 end_ticks;
	__aligned_u64 dropped;		/* bytes that the sink stored, but that are not delivered */
	__aligned_u64 lost_ns;		/* time for which trace may be missing */
	__aligned_u64 offset[2];	/* two pieces of the mapping, the older first */
	__u32 size[2];
	__u32 gaps[CSMON_GAPS];
};

/* ---- Scheduling events ---- */

enum csmon_sched_kind {
	CSMON_SCHED_SWITCH,	/* @tid left the CPU in @state, and @other took it; 0 is idle */
	CSMON_SCHED_WAKE,	/* @tid was woken, from the context in @state, while @other ran */
	CSMON_SCHED_TIMER,	/* @tid began to wait for a timer, which may be due already */
	CSMON_SCHED_IRQ_ENTER,	/* the handler of interrupt @number began, while @tid ran */
	CSMON_SCHED_IRQ_EXIT,
	CSMON_SCHED_SIGNAL,	/* signal @number was delivered to @tid */
};

enum csmon_switch_state {
	CSMON_SWITCH_UNKNOWN,	/* a CPU's first event: @other was running already */
	CSMON_SWITCH_PREEMPTED,
	CSMON_SWITCH_SLEEPING,
	CSMON_SWITCH_UNINTERRUPTIBLE,
	CSMON_SWITCH_STOPPED,
	CSMON_SWITCH_DEAD,
};

enum csmon_wake_context {
	CSMON_WAKE_TASK = 1,
	CSMON_WAKE_TIMER,	/* @value is when the timer was due */
	CSMON_WAKE_INTERRUPT,	/* @number is the interrupt */
	CSMON_WAKE_SOFTIRQ,
};

/* A timer event's @state, or else 0: the timer had expired, so the wait is over already. */
#define CSMON_TIMER_EXPIRED 1

#define CSMON_SITE_LOCK 0x8000000000000000ULL	/* in the hash below: the wait is for a mutex */

/*
 * In a timer event, and in a switch that blocks a user task, @number is the system call, and @value
 * is a hash of the place in the program from which it waits.
 */
struct csmon_sched_event {
	__aligned_u64 time_ns;	/* CLOCK_MONOTONIC */
	__aligned_u64 value;	/* or 0 */
	__s32 tid;
	__s32 other;
	__s32 number;		/* or -1 */
	__u8 kind;
	__u8 state;
	__u8 priority;		/* the kernel's, plus one: 0 is a deadline task, 121 is nice 0 */
	__u8 other_priority;
};

/*
 * One CPU's ring: this header, and then its events.  Event n is at index n % nr_events, and the
 * oldest are overwritten.  Load @head with acquire ordering, copy the events before it, and load it
 * again after a read barrier: a copy of event n is good if @head is still below n + nr_events.
 *
 * While a ring fills fast, poll() reports the device readable until the next attempt to take a
 * chunk.  Otherwise it is enough to read the rings at each chunk.
 */
struct csmon_sched_ring {
	__aligned_u64 head;	/* counts the events written */
	__u32 reserved[30];
};

/* The rings of CPUs 0 to @nr_cpus - 1 follow each other in a read-only mapping of their own. */
struct csmon_sched_layout {
	__u32 nr_cpus;
	__u32 nr_events;	/* in each ring; a power of two */
	__aligned_u64 map_offset;
	__aligned_u64 map_size;
};

/* ---- ioctls ---- */

struct csmon_hello {
	__u32 abi;
	__u32 reserved;
	__aligned_u64 token;
};

#define CSMON_IOC_HELLO		_IOR(0xc5, 0, struct csmon_hello)

/*
 * Takes the oldest chunk, whose bytes stay valid until it is released.  It never waits.
 *
 * EAGAIN: there is none now.  ENODATA: the capture was stopped, and none is left.  EIO: likewise,
 * but it failed.  EBUSY: a chunk is already held, or read() is in use.
 */
#define CSMON_IOC_ACQUIRE	_IOR(0xc5, 1, struct csmon_chunk)

/* Gives the held chunk back.  EINVAL: none is held. */
#define CSMON_IOC_RELEASE	_IO(0xc5, 2)

/* Like CSMON_IOC_ACQUIRE, but the bytes are valid only once CSMON_IOC_SYNC has covered them. */
#define CSMON_IOC_PEEK		_IOR(0xc5, 3, struct csmon_chunk)

struct csmon_span {
	__aligned_u64 offset;	/* in the mapping */
	__aligned_u64 size;
};

/*
 * Does the cache maintenance for these bytes.  Any thread may call it, and it waits for no other
 * call.  EINVAL: they do not lie in one slot that is held or on loan.
 */
#define CSMON_IOC_SYNC		_IOW(0xc5, 4, struct csmon_span)

/*
 * Like CSMON_IOC_RELEASE, but the chunk's slot stays with the reader, on loan.  A spare takes its
 * place in the ring.  ENOSPC: no spare is left, and the chunk is still held.  EINVAL: none is held,
 * or it is empty.
 */
#define CSMON_IOC_BORROW	_IO(0xc5, 5)

/* Ends the loan of the slot that holds this span, in any order.  EINVAL: it is not on loan. */
#define CSMON_IOC_RETURN	_IOW(0xc5, 6, struct csmon_span)

/* ---- Deaths ---- */

/*
 * Anyone with CAP_SYS_ADMIN may open this, with or without a capture.  Each read() yields one
 * struct csmon_death, for a process that was ended since the open() by SIGKILL or by a signal that
 * dumps core.  It comes as the signal takes effect, before any dump, and once for each process.
 */
#define CSMON_DEATHS_DEVICE	"/dev/csmon-deaths"

/* The signal is a fault's, or the thread raised it again itself after a fault, as handlers do. */
#define CSMON_DEATH_ADDRESS	0x1

struct csmon_death {
	__aligned_u64 time_ns;	/* CLOCK_MONOTONIC */
	__s32 pid;		/* in the initial PID namespace */
	__s32 tid;		/* the thread that took the signal; for SIGKILL, the main thread */
	__u32 signal;
	__u32 lost;		/* deaths that did not fit the queue since the last read() */
	char comm[16];		/* of @tid */
	char process_comm[16];
	__aligned_u64 address;	/* with CSMON_DEATH_ADDRESS */
	__s32 code;		/* the signal's si_code; 0 if unknown */
	__u32 flags;
};

/* ---- Patched code ---- */

/*
 * This reports changes to code that processes have mapped privately.  It needs
 * CAP_SYS_ADMIN, CAP_SYS_PTRACE and the initial PID namespace, but no capture.
 *
 * read() never waits.  It yields a struct csmon_patch_state and the whole queue, and fails with
 * EINVAL if both might not fit.  The queue holds each struct csmon_patch followed by its bytes,
 * oldest first, with no padding.
 */
#define CSMON_PATCHES_DEVICE	"/dev/csmon-patches"
#define CSMON_PATCH_QUEUE	0x80000

struct csmon_patch_state {
	/*
	 * Every write after this time is queued.  All ones while none is: the kernel has no
	 * kprobes, or a capture with CSMON_LEVEL_KERNEL is configured.
	 */
	__aligned_u64 complete_ns;
	__u32 lost;		/* the queue has overflowed since the last read() */
	__u32 reserved;
};

enum csmon_patch_kind {
	/* ptrace(), /proc/PID/mem or a uprobe is about to put these bytes in read-only memory. */
	CSMON_PATCH_WRITE,
	/*
	 * A page of code that mprotect() has made read-only, just before perf reports the mapping.
	 * Any of these may be left out.
	 */
	CSMON_PATCH_PROTECTED,
	/* Likewise a private, read-only one at exit.  Before Linux 5.17, with no kprobes. */
	CSMON_PATCH_EXIT,
	/*
	 * In place of CSMON_PATCH_WRITE, while complete_ns is all ones: a system call has begun
	 * that may write from this address on, to any memory.  The bytes are a __u64 length.
	 */
	CSMON_PATCH_POKE,
};

struct csmon_patch {
	__aligned_u64 time_ns;	/* CLOCK_MONOTONIC */
	__aligned_u64 address;
	__s32 pid;
	__u32 kind;
	__u32 size;		/* of the bytes; those of code lie within one page */
	__s32 tid;		/* the thread that is running, in whichever process */
};

/* ---- The kernel's code ---- */

/*
 * This shows the memory that the kernel can execute, as it is patched now, at the offset
 * address & CSMON_TEXT_MASK.  A read() stops at any other memory, or fails there with ENXIO.  Like
 * /proc/kcore, it needs CAP_SYS_RAWIO, and lockdown forbids it.  It needs no capture.
 */
#define CSMON_TEXT_DEVICE	"/dev/csmon-text"
#define CSMON_TEXT_MASK		0x00ffffffffffffffULL

/* ---- Software messages ---- */

/*
 * This exists if the device tree has an STM.  Anyone may open it, but only to write.  Each write()
 * sends up to CSMON_STM_MAX_WRITE bytes as little-endian words, the widest first.  The first word
 * is marked and timestamped.  The file's offset is the channel, and a write() does not move it.
 *
 * A message goes into the capture if that has CSMON_A_MESSAGES and is tracing the calling thread.
 * Otherwise it is discarded, and write() still succeeds.  It waits while the sink is being swapped.
 *
 * The STM's trace begins each chunk with a sync point, and has another at each change of thread.
 * After each of these comes the thread's ID, as 32 bits on CSMON_STM_THREAD_CHANNEL.
 */
#define CSMON_STM_DEVICE	"/dev/csmon-stm"
#define CSMON_STM_MAX_WRITE	64
#define CSMON_STM_CHANNELS	256
#define CSMON_STM_THREAD_CHANNEL 256

/* ---- Why something cannot be traced ---- */

enum csmon_cause {
	CSMON_CAUSE_NONE,
	CSMON_CAUSE_NO_HARDWARE,	/* the device tree describes no trace unit */
	CSMON_CAUSE_NO_PATH,		/* nothing leads from the trace unit to an ETR or TRBE */
	CSMON_CAUSE_NO_DEVICE,		/* a described part does not answer, or has no clock */
	CSMON_CAUSE_HELD,		/* another driver is bound to the part */
	CSMON_CAUSE_CLAIMED,		/* an external debugger has claimed the part */
	CSMON_CAUSE_UNSUPPORTED,	/* a kind of part, or an erratum, that csmon cannot drive */
	CSMON_CAUSE_KPTI,
	CSMON_CAUSE_FORBIDDEN,		/* firmware or a hypervisor has disabled trace */
	CSMON_CAUSE_POWERED_DOWN,
	CSMON_CAUSE_OFFLINE,
	CSMON_CAUSE_SILENT,		/* no self-test trace arrived; the CPU is still traced */
	CSMON_CAUSE_TIMEOUT,		/* a register never became ready */
	CSMON_CAUSE_DMA,		/* the sink's writes fail, or do not reach the ring */
	CSMON_CAUSE_POINTER,		/* the sink's write pointer lies outside its slot */
	CSMON_CAUSE_INTERRUPT,		/* an interrupt storm */
	CSMON_CAUSE_NO_MEMORY,
	CSMON_CAUSE_REQUEST,		/* a setting is invalid, or the hardware lacks it */
	CSMON_CAUSE_NAMESPACE,		/* the opener is outside the initial PID namespace */
	CSMON_CAUSE_REMOVED,		/* a part's device went away */
	CSMON_CAUSE_WRONG_CPU,		/* the device tree pairs the trace unit with another CPU */
	CSMON_CAUSE_FLUSH,		/* a flush never ended */
	CSMON_CAUSE_PATH_LOST,		/* a CPU's trace reached the sink, and no longer does */
};

struct csmon_problem {
	__u32 cause;
	__s32 cpu;		/* or -1 */
	__s32 part;		/* index in the topology, or -1 */
	__u32 reserved;
	char text[128];		/* what was seen, in English */
};

/* ---- The topology ---- */

#define CSMON_MAX_PARTS		512

enum csmon_kind {
	CSMON_KIND_ETM,		/* a memory-mapped trace unit */
	CSMON_KIND_ETE,		/* a system-register trace unit: ETE or ETMv4 */
	CSMON_KIND_FUNNEL,
	CSMON_KIND_REPLICATOR,
	CSMON_KIND_ETF,
	CSMON_KIND_ETB,
	CSMON_KIND_ETR,
	CSMON_KIND_TRBE,
	CSMON_KIND_STM,		/* CSMON_CMD_TOPOLOGY does not list it */
};

/* A component that the device tree describes, and that a CPU's trace can reach. */
struct csmon_part_info {
	char name[CSMON_NAME_SIZE];	/* of its device tree node */
	__u32 kind;
	__s32 cpu;		/* of a trace unit; else -1 */
	__s32 next;		/* the next part on the way to a sink, or -1 */
	__u32 out_port;		/* by which trace leaves this part */
	__u32 in_port;		/* by which it enters the next */
	__u32 nr_ports;		/* the number of ports that CSMON_A_PORTS can switch */
	__aligned_u64 address;	/* 0 if it has no memory-mapped registers */
	struct csmon_problem problem;
};

/* ---- Generic netlink ---- */

#define CSMON_GENL_NAME		"csmon"
#define CSMON_GENL_FAULTS	"faults"	/* the multicast group */

/*
 * Every request needs CAP_NET_ADMIN and CSMON_A_TOKEN, or fails with EPERM.  EBADFD means that the
 * capture is not in a state that allows the command.  After any other failure of CONFIGURE or
 * START, STATUS tells the reason; there ENODEV means that this machine has no usable path.
 */
enum csmon_command {
	CSMON_CMD_UNSPEC,
	CSMON_CMD_TOPOLOGY,	/* replies with a CSMON_A_PART for each part, in order */
	CSMON_CMD_CONFIGURE,	/* takes the settings below; replies with CSMON_A_LAYOUT */
	CSMON_CMD_START,
	CSMON_CMD_STOP,		/* drains the sinks into the last chunks */
	CSMON_CMD_FLUSH,	/* queues all trace so far; ENOSPC if a ring is full */
	CSMON_CMD_STATUS,	/* replies with CSMON_A_STATUS, and why CPUs are untraced */
	CSMON_CMD_FAULT,	/* multicast by the module, with CSMON_A_PROBLEM */
	CSMON_CMD_STROBE,	/* takes CSMON_A_STROBES; see struct csmon_strobe */
	CSMON_CMD_SELECT,	/* takes CSMON_A_PIDS; see CSMON_A_SELECT */
	CSMON_CMD_GUESTS,	/* see CSMON_A_READER */
};

enum csmon_attribute {
	CSMON_A_UNSPEC,
	CSMON_A_TOKEN,		/* u64 */

	/* Where to trace.  Default: everywhere, in user space. */
	CSMON_A_CPUS,		/* array of u32: CPU n is bit n % 32 of element n / 32 */
	CSMON_A_LEVELS,		/* u32: CSMON_LEVEL_* */

	/*
	 * Which processes: those that match any of these.  Default: all.  Children that a PID or
	 * name match starts later match too.  The opener is never traced, nor is a process that
	 * runs one of CSMON_A_PROGRAMS.
	 */
	CSMON_A_PIDS,		/* array of s32, at most CSMON_MAX_PIDS */
	CSMON_A_COMM,		/* string: one name, at most 15 bytes; see CSMON_A_COMMS */
	CSMON_A_CGROUP,		/* string: a path in any hierarchy, with all below it */

	/* Which code.  Default: all.  The start/stop state is kept for each thread. */
	CSMON_A_RANGES,		/* array of struct csmon_range, at most CSMON_MAX_RANGES */
	CSMON_A_START,		/* u64: an instruction's address */
	CSMON_A_STOP,		/* u64 */

	CSMON_A_SWAP,		/* u32: enum csmon_swap.  Default: free */
	CSMON_A_RING_SIZE,	/* u64: bytes for each sink; see CSMON_RING_MIN */
	CSMON_A_TIMESTAMPS,	/* u32: enum csmon_timestamps.  Default: sparse */
	CSMON_A_CYCLES,		/* flag */
	CSMON_A_PORTS,		/* array of struct csmon_ports, at most CSMON_MAX_PORTS */

	CSMON_A_PART,		/* struct csmon_part_info */
	CSMON_A_LAYOUT,		/* struct csmon_layout, and what follows it */
	CSMON_A_STATUS,		/* struct csmon_status */
	CSMON_A_PROBLEM,	/* struct csmon_problem; STATUS has one per untraced CPU */

	/* More settings. */
	CSMON_A_SCHED,		/* flag: record every CPU's scheduling events, from START on */
	CSMON_A_TIMESTAMP_CYCLES, /* u32: between dense timestamps, 2 to 65536.  Default: 256 */
	CSMON_A_RING_AUTO,	/* flag: size each ring for its sink's CPUs, not by _RING_SIZE */
	CSMON_A_LOAN_SIZE,	/* u64: bytes of spares in all, or as much as can be had */
	CSMON_A_LOAN_RATE,	/* u64: above so many bytes a second, make slots fuller than half */

	CSMON_A_STROBES,	/* array of struct csmon_strobe, at most CSMON_MAX_STROBES */
	CSMON_A_SCHED_LAYOUT,	/* struct csmon_sched_layout, in the reply to CSMON_A_SCHED */

	/* Settings for real-time systems. */
	CSMON_A_MAX_STALL,	/* u32: nanoseconds that a swap may hold a CPU; see below */
	CSMON_A_ISOLATED,	/* like CSMON_A_CPUS; see CSMON_UNIT_ISOLATED.  Default: none */

	/*
	 * Array of struct csmon_comm, at most CSMON_MAX_COMMS with CSMON_A_COMM.  A thread matches
	 * by its own name, or by that of its process's main thread.
	 */
	CSMON_A_COMMS,
	/*
	 * Array of s32, at most CSMON_MAX_PROGRAMS: the sender's descriptors of the programs that
	 * decode trace.  A process that runs one of these very files is never traced.
	 */
	CSMON_A_PROGRAMS,
	/*
	 * Flag: the default is no process, and not all.  With this, a PID or a name,
	 * CSMON_CMD_SELECT adds any number of processes between CONFIGURE and START, as if they
	 * had been in CSMON_A_PIDS.  It skips those that have ended.
	 */
	CSMON_A_SELECT,

	/*
	 * s32: the process of a second user, to whom the opener passes trace.  CSMON_CMD_GUESTS
	 * takes it while the capture runs, and no longer traces it.  It traces the processes in
	 * CSMON_A_PIDS besides, with the children that they start: these are the guests.  Each such
	 * command replaces the one before, and forces a sync point on every unit.  ESRCH: a guest
	 * is not running, and there are none now.
	 *
	 * A CSMON_A_MAX_STALL other than 0 keeps them apart: no sync interval holds the trace of
	 * both a guest and another task, and each swap holds their CPUs, isolated or not, for up to
	 * so long.  No other CPU is held for them, but its trace is paused if it would overrun
	 * the sink.
	 */
	CSMON_A_READER,

	/*
	 * Flag: capture the STM too, if it works and shares an ETR with a traced CPU.  The layout
	 * then has it as a unit.  If the device tree has one and it is left out, the kernel's log
	 * says why.
	 */
	CSMON_A_MESSAGES,

	CSMON_A_MAX = CSMON_A_MESSAGES
};

#define CSMON_LEVEL_USER	0x1
#define CSMON_LEVEL_KERNEL	0x2

#define CSMON_MAX_CPUS		4096
#define CSMON_MAX_PIDS		32
#define CSMON_MAX_COMMS		32
#define CSMON_MAX_PROGRAMS	8
#define CSMON_MAX_CGROUP	512	/* with the NUL */
#define CSMON_MAX_RANGES	8
#define CSMON_MAX_PORTS		32
#define CSMON_MAX_STROBES	32
#define CSMON_MAX_COUNT		65536	/* the period of a trace unit's counter */

/* The limits and the default of CSMON_A_RING_SIZE.  Outside them CONFIGURE fails with EINVAL. */
#define CSMON_RING_MIN		0x40000
#define CSMON_RING_DEFAULT	0x1000000
#define CSMON_RING_MAX		0x40000000

/* The limits of CSMON_A_MAX_STALL.  The longer is the default. */
#define CSMON_STALL_MIN		10000
#define CSMON_STALL_MAX		200000000

enum csmon_swap {
	CSMON_SWAP_FREE,	/* holds no CPU; a gap if another CPU is generating trace */
	CSMON_SWAP_QUIESCED,	/* holds the CPUs that are generating trace, to avoid the gap */
};

enum csmon_timestamps {
	CSMON_TIMESTAMPS_OFF,
	CSMON_TIMESTAMPS_SPARSE,	/* at sync points and exceptions */
	CSMON_TIMESTAMPS_DENSE,		/* also every few hundred cycles */
};

struct csmon_comm {
	char name[16];
};

struct csmon_range {
	__aligned_u64 start;
	__aligned_u64 end;	/* the first address outside */
};

/* Opens these inputs of a funnel, or outputs of a replicator, in place of the device tree's. */
struct csmon_ports {
	__u32 part;
	__u32 mask;
};

/*
 * A thread that is traced in only one window, of some thousand cycles, in every @divisor.  It has a
 * timestamp for each window, and no dense ones.  A thread takes the first entry that matches, and
 * none matches a later thread with the same ID.
 *
 * CSMON_CMD_STROBE replaces all entries, before or after START.  It flushes, and each buffer
 * changes over as its chunk ends, which is later if its ring is full.  EOPNOTSUPP: a unit lacks the
 * counters.
 */
struct csmon_strobe {
	__s32 tid;		/* or 0 for every thread */
	__u32 divisor;		/* from 2 to CSMON_MAX_COUNT */
};

/* Strobing needs two pairs of resource selectors, and two counters with all their functions. */
#define CSMON_UNIT_CAN_STROBE(unit) \
	(((unit)->trcidr[4] & 0xf0000) && (unit)->trcidr[5] >> 28 >= 2 && \
	 !((unit)->trcidr[5] >> 31))

enum csmon_state {
	CSMON_STATE_OPEN,
	CSMON_STATE_CONFIGURED,
	CSMON_STATE_RUNNING,
	CSMON_STATE_STOPPED,
	CSMON_STATE_FAILED,	/* no CPU can be traced any more */
};

struct csmon_status {
	__u32 state;
	__u32 ring_percent;		/* share of the fullest ring's slots not yet read */
	__aligned_u64 polls;		/* reads of a sink's fill level */
	__aligned_u64 swaps;
	__aligned_u64 postponed;	/* quiesced swaps postponed because a CPU was late */
	__aligned_u64 worst_stall_ns;	/* the longest that a swap has stalled a CPU */
	__aligned_u64 faults;
	struct csmon_problem problem;	/* the latest fault or refusal */
};

#define CSMON_CHECK_SIZE(name, size) \
	struct name##_check { char has_its_size[sizeof(struct name) == (size) ? 1 : -1]; }

/* Each size is the sum of its fields, so no compiler has added padding. */
CSMON_CHECK_SIZE(csmon_layout, 32);
CSMON_CHECK_SIZE(csmon_buffer, 64);
CSMON_CHECK_SIZE(csmon_unit, 96);
CSMON_CHECK_SIZE(csmon_chunk, 128);
CSMON_CHECK_SIZE(csmon_sched_event, 32);
CSMON_CHECK_SIZE(csmon_sched_ring, 128);
CSMON_CHECK_SIZE(csmon_sched_layout, 24);
CSMON_CHECK_SIZE(csmon_hello, 16);
CSMON_CHECK_SIZE(csmon_span, 16);
CSMON_CHECK_SIZE(csmon_death, 72);
CSMON_CHECK_SIZE(csmon_patch_state, 16);
CSMON_CHECK_SIZE(csmon_patch, 32);
CSMON_CHECK_SIZE(csmon_problem, 144);
CSMON_CHECK_SIZE(csmon_part_info, 224);
CSMON_CHECK_SIZE(csmon_comm, 16);
CSMON_CHECK_SIZE(csmon_range, 16);
CSMON_CHECK_SIZE(csmon_ports, 8);
CSMON_CHECK_SIZE(csmon_strobe, 8);
CSMON_CHECK_SIZE(csmon_status, 192);

#endif
