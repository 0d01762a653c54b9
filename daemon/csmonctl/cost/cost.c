// SPDX-License-Identifier: MIT
/* Chooses the CPUs, borrows the hardware, and runs the rounds. */
#include "csmonctl/cost/cost.h"

#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "util/file.h"
#include "util/parse.h"
#include "csmonctl/client.h"
#include "csmonctl/cost/report.h"
#include "csmonctl/cost/trial.h"
#include "csmonctl/csmonctl.h"
#include "csmonctl/run/run.h"

/* Adds the CPUs that a file of sysfs lists.  Where there are none it is empty, or says "(null)". */
static void add_listed_cpus(cpu_set_t *cpus, const char *name)
{
	CLEANUP(free) char *line = file_first_line("/sys/devices/system/cpu/%s", name);
	cpu_set_t listed;

	if (line && !parse_cpus(line, &listed))
		CPU_OR(cpus, cpus, &listed);
}

/* Those of this process's affinity that are not isolated.  It then keeps to them itself. */
static int choose_cpus(cpu_set_t *cpus, struct quality *quality)
{
	CLEANUP(free) char *list = NULL;
	cpu_set_t isolated;

	if (sched_getaffinity(0, sizeof(*cpus), cpus))
		return fail_errno("cannot tell which CPUs this process may use: %m");
	CPU_ZERO(&isolated);
	add_listed_cpus(&isolated, "isolated");
	add_listed_cpus(&isolated, "nohz_full");
	list = cpu_list_text(&isolated);
	CPU_AND(&isolated, &isolated, cpus);
	if (CPU_EQUAL(&isolated, cpus)) {
		quality_warn(quality, "it ran on isolated CPUs, since it was allowed no other");
		return 0;
	}
	if (*list)
		quality_warn(quality, "the isolated CPUs were left alone: %s", list);
	CPU_XOR(cpus, cpus, &isolated);
	if (sched_setaffinity(0, sizeof(*cpus), cpus))
		return fail_errno("cannot keep off the isolated CPUs: %m");
	return 0;
}

/* Opens the source once, to see which it is and what it can trace. */
static int survey(struct bench *bench, struct cost_report *report)
{
	CLEANUP(session_close) struct session *session = NULL;
	int err = session_open(&bench->settings, NULL, &session);
	const struct trace_config *config;
	bool is_module;

	if (err)
		return err;
	config = &session->source->config;
	report->source = session->source->name;
	is_module = !strcmp(report->source, "module");
	report->nr_swaps = 1;
	for (size_t i = 0; i < config->nr_streams; i++) {
		const struct trace_stream *stream = &config->streams[i];

		if (stream->cpu < 0 || !CPU_ISSET(stream->cpu, &bench->settings.cpus))
			continue;
		CPU_SET(stream->cpu, &report->cpus);
		report->loop_cpu = MAX(report->loop_cpu, stream->cpu);
		/* Only the module holds CPUs, and only for an ETR. */
		if (is_module && config->sinks[stream->sink].framing == FRAMING_FRAMES)
			report->nr_swaps = SWAP_KINDS;
	}
	if (!CPU_COUNT(&report->cpus))
		return fail(ENODEV, "none of its CPUs can be traced; run `csmonctl doctor`");
	run_quality(&(struct run){ .session = session }, &report->quality);
	if (!session->source->ops->strobe)
		quality_warn(&report->quality,
			     "capture.max_rate has no effect: the %s source cannot strobe here",
			     report->source);
	bench->settings.source = is_module ? SOURCE_MODULE : SOURCE_PERF;
	bench->settings.cpus = report->cpus;
	bench->loop_cpu = report->loop_cpu;
	return 0;
}

static int set_up_loop(const struct bench *bench, struct cost_report *report)
{
	int err = workload_pin_loop(bench->workload, bench->loop_cpu);

	if (err)
		return err;
	report->loop_is_real_time = !workload_raise_loop(bench->workload);
	if (!report->loop_is_real_time)
		quality_warn(
			&report->quality,
			"%s; so its latency includes waiting for the CPU. With real-time group "
			"scheduling, run this in the root cgroup",
			failure());
	return 0;
}

/* Capture off, each kind of swap, and capture off again.  The kinds take turns to go first. */
static int run_round(const struct bench *bench, struct cost_report *report, unsigned int number,
		     struct round *const rounds[SWAP_KINDS])
{
	struct trial before, after;
	int err = trial_run_off(bench, &before);

	for (unsigned int i = 0; !err && i < report->nr_swaps; i++) {
		enum swap_kind kind = (number + i) % report->nr_swaps;

		err = trial_run_on(bench, kind, &rounds[kind][number].on,
				   &report->swaps[kind].quality);
	}
	err = err ?: trial_run_off(bench, &after);
	for (unsigned int kind = 0; !err && kind < SWAP_KINDS; kind++) {
		rounds[kind][number].before = before;
		rounds[kind][number].after = after;
	}
	return err;
}

static int run_rounds(const struct bench *bench, struct cost_report *report)
{
	CLEANUP(free) struct round *all = xcalloc(report->rounds, SWAP_KINDS * sizeof(*all));
	struct round *const rounds[SWAP_KINDS] = { all, all + report->rounds };

	if (isatty(STDERR_FILENO))
		log_info("measuring %u rounds of some seconds each", report->rounds);
	for (unsigned int number = 0; number < report->rounds; number++) {
		int err = run_round(bench, report, number, rounds);

		if (err)
			return err;
	}
	for (unsigned int kind = 0; kind < MIN(report->nr_swaps, SWAP_KINDS); kind++) {
		figures_compute(&report->swaps[kind].figures, rounds[kind], report->rounds);
		quality_merge(&report->quality, &report->swaps[kind].quality);
	}
	report->suggestion = figures_suggest(&report->swaps[SWAP_FREE].figures,
					     CPU_COUNT(&report->cpus));
	return 0;
}

static int measure(struct cost_report *report, const sigset_t *interrupts)
{
	CLEANUP(close) int signals = signalfd(-1, interrupts, SFD_CLOEXEC);
	CLEANUP(close) int lease = -1;
	CLEANUP(workload_free) struct workload *workload = NULL;
	struct bench bench = { .signals = signals };
	int err;

	if (signals < 0)
		return fail_errno("cannot wait for signals: %m");
	settings_init(&bench.settings);
	bench.settings.traces_own_program = true;
	err = choose_cpus(&bench.settings.cpus, &report->quality);
	/* Before the lease, which the child must not inherit. */
	err = err ?: workload_start(&bench.settings.cpus, &workload);
	if (err)
		return err;
	bench.workload = workload;
	bench.settings.pids[bench.settings.nr_pids++] = workload->pid;
	err = bench_await_workload(&bench) ?: client_lease(&lease);
	if (err)
		return err;
	err = survey(&bench, report) ?: set_up_loop(&bench, report);
	return err ?: run_rounds(&bench, report);
}

/* A signal that is ignored, as under nohup, stays so. */
static void block_interrupts(sigset_t *interrupts)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP };
	struct sigaction action;

	sigemptyset(interrupts);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		if (!sigaction(numbers[i], NULL, &action) && action.sa_handler != SIG_IGN)
			sigaddset(interrupts, numbers[i]);
	sigprocmask(SIG_BLOCK, interrupts, NULL);
}

int doctor_cost(unsigned int rounds, bool json)
{
	struct cost_report report = { .rounds = rounds };
	sigset_t interrupts;
	int err;

	block_interrupts(&interrupts);
	err = measure(&report, &interrupts);
	/* The service has the hardware back.  A pending signal now ends the program. */
	sigprocmask(SIG_UNBLOCK, &interrupts, NULL);
	if (err)
		quality_incomplete(&report.quality, "%s", failure());
	if (json)
		cost_report_print_json(&report, !err);
	else if (!err)
		cost_report_print(&report);
	quality_clear(&report.quality);
	for (size_t kind = 0; kind < SWAP_KINDS; kind++)
		quality_clear(&report.swaps[kind].quality);
	return finish(err);
}
