// SPDX-License-Identifier: MIT
/* The doctor's known loop, from a child that runs it to the count of its decoded calls. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/log.h"
#include "pipeline/pipeline.h"
#include "capture/session.h"
#include "csmonctl/doctor/doctor.h"

#define LOOP_SECONDS 20 /* a CPU may be taken by a real-time task */
#define POLL_MS 20
#define SLEEP_US 150000 /* longer than the module leaves a sink unflushed */

struct call_counter {
	struct analysis analysis;
	struct loop *loop;
};

static __attribute__((noinline)) void doctor_callee(void)
{
	__asm__ volatile("nop");
}

static void (*volatile callee)(void) = doctor_callee;

/* A byte on @go starts it. */
static __attribute__((noreturn)) void run_child(int go, const struct loop *loop)
{
	char word;

	prctl(PR_SET_NAME, "csmon-loop");
	if (read(go, &word, 1) != 1)
		_exit(EXIT_FAILURE);
	alarm(LOOP_SECONDS);
	for (int cpu = 0; cpu < LIMIT_CPUS; cpu++) {
		cpu_set_t one;

		CPU_ZERO(&one);
		CPU_SET(cpu, &one);
		if (!CPU_ISSET(cpu, &loop->cpus) || sched_setaffinity(0, sizeof(one), &one))
			continue;
		for (int i = 0; i < DOCTOR_CALLS; i++) {
			if (loop->sleeps && i == DOCTOR_CALLS / 2)
				usleep(SLEEP_US);
			callee();
		}
	}
	_exit(EXIT_SUCCESS);
}

/* The child is a fork, so its code lies where ours does.  The low bit would mean Thumb. */
static void count_calls(struct analysis *analysis, const struct flow *flow)
{
	uint64_t entry = (uintptr_t)doctor_callee & ~(uintptr_t)1;
	int cpu = analysis->config->streams[flow->stream].cpu;
	struct loop *loop = container_of(analysis, struct call_counter, analysis)->loop;

	if (cpu < 0)
		return;
	if (flow->kind == FLOW_CODE && flow->to.address == entry && flow->event->instructions)
		loop->calls[cpu]++;
	else if (flow->kind == FLOW_BREAK && flow->gap == GAP_OVERFLOW)
		loop->overflows[cpu]++;
}

static void count_power_losses(struct analysis *analysis, const struct record *record)
{
	if (record->kind == RECORD_TRACE)
		container_of(analysis, struct call_counter, analysis)->loop->power_losses +=
			record->chunk->gaps[GAP_POWER];
}

/* Returns as the last read did. */
static int feed(struct session *session, struct pipeline *pipeline)
{
	int got;

	while ((got = session_read(session, pipeline_push, pipeline)) > 0)
		continue;
	return got;
}

static bool has_ended(pid_t child, int *err)
{
	siginfo_t info = { 0 };

	if (waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT) || !info.si_pid)
		return false;
	if (info.si_code != CLD_EXITED)
		*err = fail(ETIME,
			    "the loop did not end within %d s; try again when no real-time "
			    "task holds a CPU",
			    LOOP_SECONDS);
	return true;
}

static int follow(struct session *session, pid_t child, int go, struct loop *loop)
{
	static const struct analysis_ops ops = { .record = count_power_losses,
						 .flow = count_calls };
	CLEANUP(pipeline_free) struct pipeline *pipeline = pipeline_new();
	struct call_counter counter = { .analysis.ops = &ops, .loop = loop };
	struct pollfd readable = { session->fd, POLLIN };
	int err;

	pipeline_add(pipeline, &counter.analysis);
	err = pipeline_start(pipeline, &session->source->config, session->spaces,
			     &(struct pipeline_options){ .live = true });
	err = err ?: session_start(session);
	if (!err && write(go, "!", 1) != 1)
		err = fail_errno("cannot start the loop: %m");
	while (!err && !has_ended(child, &err)) {
		poll(&readable, 1, POLL_MS);
		err = feed(session, pipeline);
	}
	err = err ?: session->source->ops->stop(session->source);
	err = err ?: feed(session, pipeline);
	pipeline_finish(pipeline);
	return err == -ENODATA ? 0 : err;
}

static void add_faults(struct diagnosis *diagnosis, struct module *module)
{
	if (module_status(module))
		return;
	for (size_t i = 0; i < module->nr_untraced; i++)
		diagnosis_add_fault(diagnosis, &module->untraced[i]);
	if (module->status.problem.cause)
		diagnosis_add_fault(diagnosis, &module->status.problem);
}

static void add_perf_layout(struct diagnosis *diagnosis, struct source *source)
{
	struct source_health health;

	diagnosis->clock_error_ns = source->config.clock_error_ns;
	for (size_t i = 0; i < source->config.nr_streams; i++) {
		const struct trace_stream *stream = &source->config.streams[i];

		diagnosis->cpus[stream->cpu].unit.trcidr[1] = stream->regs[TRCIDR1];
	}
	source->ops->health(source, &health);
	for (size_t i = 0; i < health.nr_untraced; i++)
		finding_set(&diagnosis->cpus[health.untraced[i].cpu].finding, STAGE_KERNEL, -1,
			    health.untraced[i].reason, ACPI_FIX);
}

int doctor_run_loop(struct diagnosis *diagnosis, struct loop *loop)
{
	CLEANUP(session_close) struct session *session = NULL;
	struct capture_settings settings;
	int go[2], err;
	pid_t child;

	if (pipe2(go, O_CLOEXEC))
		return fail_errno("cannot make a pipe: %m");
	child = fork();
	if (!child) {
		close(go[1]);
		run_child(go[0], loop);
	}

	settings_init(&settings);
	settings.source = loop->source;
	settings.swap = loop->source == SOURCE_MODULE ? SWAP_QUIESCED : SWAP_FREE;
	settings.max_stall_ns = CSMON_STALL_MAX;
	settings.spares_isolated = false;
	settings.traces_own_program = true;
	settings.cpus = loop->cpus;
	settings.pids[settings.nr_pids++] = child;
	err = child < 0 ? fail_errno("cannot fork: %m") : session_open(&settings, NULL, &session);
	if (session)
		err = follow(session, child, go[1], loop);
	if (session && loop->source == SOURCE_MODULE)
		add_faults(diagnosis, module_of_source(session->source));
	else if (session && diagnosis->has_acpi)
		add_perf_layout(diagnosis, session->source);

	close(go[0]);
	close(go[1]);
	if (child > 0) {
		kill(child, SIGKILL);
		waitpid(child, NULL, 0);
	}
	return err;
}
