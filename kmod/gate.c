// SPDX-License-Identifier: GPL-2.0-only
#include <linux/cgroup.h>
#include <linux/file.h>
#include <linux/pid.h>
#include <linux/slab.h>
#include <linux/threads.h>
#include <linux/vmalloc.h>

#include "gate.h"
#include "probes.h"

/* A cross-call that makes a CPU judge its running task again. */
struct csmon_recheck {
	call_single_data_t csd;
	unsigned long pending;
	struct csmon_gate *gate;
};

static void assign_id_bit(unsigned long *bitmap, pid_t id, bool value)
{
	if (value)
		set_bit(id, bitmap);
	else
		clear_bit(id, bitmap);
}

/* With no start point, a thread is traced until it meets the stop point. */
bool csmon_gate_is_started(const struct csmon_gate *gate, pid_t tid)
{
	return !!test_bit(tid, gate->toggled) == !!gate->config->start;
}

void csmon_gate_set_started(struct csmon_gate *gate, pid_t tid, bool started)
{
	assign_id_bit(gate->toggled, tid, started == !!gate->config->start);
}

#ifdef CONFIG_CGROUPS
/* Renaming a v1 cgroup frees its name under a lock that a probe cannot take, so do not fault. */
static bool has_name(const struct cgroup *cgroup, const char *wanted)
{
	const char *name = compat_kernfs_name(cgroup->kn);
	size_t left = strlen(wanted) + 1, len;
	char piece[32];

	for (; left; left -= len, name += len, wanted += len) {
		len = min(left, sizeof(piece));
		if (copy_from_kernel_nofault(piece, name, len) || memcmp(piece, wanted, len))
			return false;
	}
	return true;
}

/* Compares by name, so that a service still matches after a restart has recreated its cgroup. */
static bool is_below_wanted(const struct csmon_gate *gate, const struct cgroup *own)
{
	const struct cgroup_subsys_state *css;

	if (own->level < gate->cgroup_depth)
		return false;
	for (css = &own->self; css->parent; css = css->parent) {
		const struct cgroup *cgroup = css->cgroup;

		if (cgroup->level <= gate->cgroup_depth &&
		    !has_name(cgroup, gate->cgroup[cgroup->level - 1]))
			return false;
	}
	return true;
}

/* Looks in the v2 hierarchy, and in each v1 hierarchy that has a controller. */
static bool is_in_cgroup(const struct csmon_gate *gate, struct task_struct *task)
{
	const struct css_set *set = task_css_set(task);
	unsigned int i;

	if (is_below_wanted(gate, set->dfl_cgrp))
		return true;
	for (i = 0; i < CGROUP_SUBSYS_COUNT; i++) {
		const struct cgroup *cgroup = set->subsys[i] ? set->subsys[i]->cgroup : NULL;

		if (cgroup && cgroup->root != set->dfl_cgrp->root && is_below_wanted(gate, cgroup))
			return true;
	}
	return false;
}
#else
static bool is_in_cgroup(const struct csmon_gate *gate, struct task_struct *task)
{
	return false;
}
#endif

/* Compares only as much as fits in task->comm.  @name may be changing, but is terminated. */
static bool is_wanted_name(const struct csmon_config *config, const char *name)
{
	unsigned int i;

	for (i = 0; i < config->nr_comms; i++)
		if (!strncmp(name, config->comms[i].name, TASK_COMM_LEN - 1))
			return true;
	return false;
}

static bool is_named(const struct csmon_gate *gate, const struct task_struct *task,
		     const char *name)
{
	return gate->renamed &&
	       (test_bit(task->pid, gate->renamed) || is_wanted_name(gate->config, name));
}

/* @name is the task's own.  Needs rcu_read_lock(). */
static bool is_selected(const struct csmon_gate *gate, const struct task_struct *task,
			const char *name)
{
	const struct task_struct *leader = task->group_leader;

	return gate->selected &&
	       (test_bit(task->tgid, gate->selected) || is_named(gate, task, name) ||
		(task != leader && is_named(gate, leader, leader->comm)));
}

/*
 * @task is running or about to, so its mm stays.  Files are freed after a grace period, and the
 * inode is only compared.  Needs rcu_read_lock().
 */
static bool is_reader(const struct csmon_gate *gate, struct task_struct *task)
{
	const struct file *program = task->mm ? rcu_dereference(task->mm->exe_file) : NULL;
	unsigned int i;

	for (i = 0; program && i < gate->nr_programs; i++)
		if (file_inode(program) == file_inode(gate->programs[i]))
			return true;
	return task_tgid(task) == gate->opener;
}

/* @name is the task's own.  Needs rcu_read_lock(). */
static enum csmon_verdict match_task(const struct csmon_gate *gate, struct task_struct *task,
				     const char *name)
{
	const struct csmon_config *config = gate->config;
	enum csmon_verdict verdict = CSMON_VERDICT_EXCLUDE;

	/* Never trace a reader: decoding generates more trace than it consumes. */
	if (is_reader(gate, task))
		return CSMON_VERDICT_EXCLUDE;
	if ((!gate->selected && !config->cgroup[0]) || is_selected(gate, task, name) ||
	    (config->cgroup[0] && is_in_cgroup(gate, task)))
		verdict = CSMON_VERDICT_TRACE;
	return csmon_guests_verdict(&gate->guests, task, verdict);
}

enum csmon_verdict csmon_gate_verdict(const struct csmon_gate *gate, struct task_struct *task)
{
	enum csmon_verdict verdict = CSMON_VERDICT_EXCLUDE;

	if (!(gate->config->levels & CSMON_LEVEL_KERNEL) &&
	    (!task->mm || (task->flags & PF_KTHREAD)))
		return CSMON_VERDICT_DONT_CARE;
	rcu_read_lock();
	/* The leader of a task that has exited may be gone. */
	if (!READ_ONCE(task->exit_state))
		verdict = match_task(gate, task, task->comm);
	rcu_read_unlock();
	return verdict;
}

static void probe_switch(void *data, bool preempt, struct task_struct *prev,
			 struct task_struct *next COMPAT_SWITCH_STATE)
{
	struct csmon_gate *gate = data;
	struct csmon_cpu *cpu = &gate->cpus[smp_processor_id()];

	if (cpu->live)
		csmon_cpu_switch(cpu, next, csmon_gate_verdict(gate, next));
}

static void recheck(void *info)
{
	struct csmon_recheck *call = info;
	struct csmon_cpu *cpu = &call->gate->cpus[smp_processor_id()];

	/* Pairs with the xchg in recheck_threads(), which comes after the change. */
	xchg(&call->pending, 0);
	if (cpu->live && !cpu->task_traced)
		csmon_cpu_switch(cpu, current, csmon_gate_verdict(call->gate, current));
}

/* The threads that @task's new name selects may be running, and may not switch for a long time. */
static void recheck_threads(struct csmon_gate *gate, struct task_struct *task)
{
	bool whole_process = task == task->group_leader && get_nr_threads(task) > 1;
	unsigned int n;

	/* Set the bit before reading the state.  Pairs with the barrier in __schedule(). */
	smp_mb__after_atomic();
	if (!whole_process && (task == current || !task_is_running(task)))
		return;
	for_each_online_cpu(n) {
		struct csmon_recheck *call = &gate->rechecks[n];

		if ((!whole_process && n != task_cpu(task)) || gate->cpus[n].isolated)
			continue;
		if (!xchg(&call->pending, 1) && smp_call_function_single_async(n, &call->csd))
			WRITE_ONCE(call->pending, 0);
	}
}

/*
 * Comes before task->comm changes, so other CPUs learn of the name from gate->renamed.  Also fires
 * on exec, once the task has its new mm, program and thread ID.
 */
static void probe_rename(void *data, struct task_struct *task, const char *name)
{
	struct csmon_gate *gate = data;
	bool wanted = is_wanted_name(gate->config, name);
	struct csmon_cpu *cpu;
	unsigned long flags;

	local_irq_save(flags);
	rcu_read_lock();
	if (gate->renamed)
		assign_id_bit(gate->renamed, task->pid, wanted);
	if (wanted)
		recheck_threads(gate, task);
	cpu = &gate->cpus[smp_processor_id()];
	if (cpu->live && task == current && task->mm) {
		enum csmon_verdict verdict = match_task(gate, task, name);
		bool traced = verdict != CSMON_VERDICT_EXCLUDE;

		if (task == task->group_leader || traced != cpu->task_traced)
			csmon_cpu_switch(cpu, task, verdict);
	}
	rcu_read_unlock();
	local_irq_restore(flags);
}

/* Runs before the child does.  Also clears the state left by an earlier task with the same ID. */
static void probe_fork(void *data, struct task_struct *parent, struct task_struct *child)
{
	struct csmon_gate *gate = data;

	csmon_guests_fork(&gate->guests, parent, child);
	if (gate->toggled)
		clear_bit(child->pid, gate->toggled);
	if (gate->renamed)
		clear_bit(child->pid, gate->renamed);
	if (!gate->selected || child->pid != child->tgid)
		return;
	rcu_read_lock();
	assign_id_bit(gate->selected, child->tgid, is_selected(gate, parent, parent->comm));
	rcu_read_unlock();
}

static struct csmon_probe probes[] = {
	{ "sched_process_fork", probe_fork },
	{ "task_rename", probe_rename },
	{ "sched_switch", probe_switch },
	{ }
};

static int split_cgroup(struct csmon_gate *gate, struct csmon_problem *error)
{
	char *rest = gate->cgroup_text, *name;

	if (gate->config->cgroup[0] && !IS_ENABLED(CONFIG_CGROUPS))
		return csmon_error_set(error, CSMON_CAUSE_REQUEST, NULL,
				       "this kernel has no cgroups");
	memcpy(gate->cgroup_text, gate->config->cgroup, sizeof(gate->cgroup_text));
	while ((name = strsep(&rest, "/"))) {
		if (!*name)
			continue;
		if (gate->cgroup_depth == CSMON_CGROUP_DEPTH)
			return csmon_error_set(error, CSMON_CAUSE_REQUEST, NULL,
					       "the cgroup lies more than %d levels deep",
					       CSMON_CGROUP_DEPTH);
		gate->cgroup[gate->cgroup_depth++] = name;
	}
	return 0;
}

/* @id may be that of any thread in the process. */
static bool select_process(struct csmon_gate *gate, pid_t id)
{
	struct task_struct *task;

	rcu_read_lock();
	task = id > 0 ? pid_task(find_vpid(id), PIDTYPE_PID) : NULL;
	if (task)
		set_bit(task->tgid, gate->selected);
	rcu_read_unlock();
	return task;
}

int csmon_gate_select(struct csmon_gate *gate, const s32 *ids, unsigned int count)
{
	if (!gate->selected)
		return -EINVAL;
	while (count--)
		select_process(gate, ids[count]);
	return 0;
}

/* Holding a file keeps any other from getting its inode. */
static int hold_programs(struct csmon_gate *gate, struct csmon_problem *error)
{
	while (gate->nr_programs < gate->config->nr_programs) {
		int fd = gate->config->programs[gate->nr_programs];
		struct file *file = fget(fd);

		if (file)
			gate->programs[gate->nr_programs++] = file;
		if (!file || !S_ISREG(file_inode(file)->i_mode))
			return csmon_error_set(error, CSMON_CAUSE_REQUEST, NULL,
					       "descriptor %d is not that of a program", fd);
	}
	return 0;
}

static int make_rechecks(struct csmon_gate *gate, struct csmon_problem *error)
{
	unsigned int n;

	if (!gate->config->nr_comms)
		return 0;
	gate->rechecks = kcalloc(nr_cpu_ids, sizeof(*gate->rechecks), GFP_KERNEL);
	if (!gate->rechecks)
		return csmon_error_no_memory(error, "the task gate");
	for_each_possible_cpu(n) {
		gate->rechecks[n].csd.func = recheck;
		gate->rechecks[n].csd.info = &gate->rechecks[n];
		gate->rechecks[n].gate = gate;
	}
	return 0;
}

static int make_bitmap(unsigned long **bitmap, bool needed, struct csmon_problem *error)
{
	if (!needed)
		return 0;
	*bitmap = __vmalloc(PID_MAX_LIMIT / BITS_PER_BYTE, GFP_KERNEL | __GFP_ZERO | __GFP_NOWARN);
	return *bitmap ? 0 : csmon_error_no_memory(error, "the task gate");
}

int csmon_gate_open(struct csmon_gate *gate, const struct csmon_config *config,
		    struct csmon_cpu *cpus, struct pid *opener, struct csmon_problem *error)
{
	unsigned int i;
	int err;

	gate->config = config;
	gate->cpus = cpus;
	gate->opener = opener;
	err = split_cgroup(gate, error) ?:
	      hold_programs(gate, error) ?:
	      make_rechecks(gate, error) ?:
	      make_bitmap(&gate->selected, config->nr_pids || config->nr_comms || config->select,
			  error) ?:
	      make_bitmap(&gate->renamed, config->nr_comms, error) ?:
	      make_bitmap(&gate->toggled, csmon_config_has_start_stop(config), error) ?:
	      csmon_probes_attach(probes, gate, error);
	for (i = 0; !err && i < config->nr_pids; i++)
		if (!select_process(gate, config->pids[i]))
			err = csmon_error_set(error, CSMON_CAUSE_REQUEST, NULL,
					      "there is no process %d", config->pids[i]);
	return err;
}

void csmon_gate_close(struct csmon_gate *gate)
{
	csmon_probes_detach(probes, gate);
	/* Wait for the cross-calls that are still queued. */
	if (gate->rechecks)
		kick_all_cpus_sync();
	kfree(gate->rechecks);
	while (gate->nr_programs)
		fput(gate->programs[--gate->nr_programs]);
	csmon_guests_free(&gate->guests);
	vfree(gate->selected);
	vfree(gate->renamed);
	vfree(gate->toggled);
	memset(gate, 0, sizeof(*gate));
}
