// SPDX-License-Identifier: MIT
/* `csmonctl watch`: the service's monitor, with one [watch] rule and no budget. */
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "util/parse.h"
#include "util/program.h"
#include "process/procfs.h"
#include "service/monitor.h"
#include "csmonctl/csmonctl.h"
#include "csmonctl/run/run.h"
#include "csmonctl/run/watch-output.h"

static const char help[] =
	"Usage: csmonctl watch (--function NAME | --thread NAME | --from PROBE) [OPTIONS]\n"
	"                      (--pid N | --comm NAME | -- COMMAND [ARGUMENT]...)\n\n"
	"Counts and times the calls of a function, the cycles of a thread's loop or the\n"
	"intervals between USDT probes, and saves a snapshot of each slow one for\n"
	"`explain`. It runs until the process or COMMAND ends, or until Ctrl-C. It shares\n"
	"or borrows a running service's hardware. It needs root.\n\n"
	"  --function NAME   Such as update or 'Controller::update'\n"
	"  --thread NAME     A thread's name or ID; it needs no --pid or --comm\n"
	"  --from PROBE      PROVIDER:NAME or NAME; time from each hit to the next\n"
	"  --to PROBE        Time until the same thread hits this one instead\n"
	"  --over TIME       A longer one is slow, such as 800us (default: no limit)\n"
	"  --lead TIME       What a snapshot holds from before the call (default 100ms)\n"
	"  --max-stall TIME  The longest that tracing may hold a CPU (default 200us)\n"
	"  --pid LIST, --comm LIST, --cgroup PATH\n"
	"                    Watch these processes; with a COMMAND, until that ends\n"
	"  --only            Trace only those, and not whatever else may delay them\n"
	"  --json            Print the result as JSON, on the last line\n"
	"  --history SIZE    Trace to keep; it must span a slow call (default 64M)\n"
	"  --state-dir DIR   Snapshots go in DIR/snapshots (default " DEFAULT_STATE_DIR ")\n"
	"  --quota SIZE      For those (default: snapshot.quota in csmond.conf, or 1G)\n\n"
	"The other options of `csmonctl record` work too. With --function or --from,\n"
	"timestamps default to dense.\n\n"
	"Example: csmonctl watch --comm planner --function update --over 800us\n";

#define QUOTA_UNSET UINT64_MAX
#define MIN_BUDGET 0.001
/* A running process has so many seconds to start or name the thread. */
#define THREAD_TICKS 5

struct watching {
	struct config config;
	const char *state_dir;
	char **argv; /* or NULL */
	bool timestamps_given, only;
	unsigned int ticks;
	bool gave_up; /* the thread did not appear */
	struct run run;
	struct monitor *monitor;
	struct watch_output output;
};

static void parse_options(int argc, char **argv, struct watching *w)
{
	struct option options[RUN_OPTIONS_ROOM] = {
		{ "function", required_argument, NULL, 'f' },
		{ "thread", required_argument, NULL, 't' },
		{ "from", required_argument, NULL, 'F' },
		{ "to", required_argument, NULL, 'T' },
		{ "over", required_argument, NULL, 'v' },
		{ "lead", required_argument, NULL, 'l' },
		{ "only", no_argument, NULL, 'O' },
		{ "json", no_argument, NULL, 'j' },
		{ "history", required_argument, NULL, 'y' },
		{ "state-dir", required_argument, NULL, 'd' },
		{ "quota", required_argument, NULL, 'q' },
	};
	struct config *config = &w->config;
	struct trigger_rule *rule = config_add_rule(config, false);
	int option;

	run_add_options(options);
	while ((option = next_option(argc, argv, "+", options, help)) != -1) {
		if ((option == 'f' || option == 't') && (*rule->function || *rule->thread))
			usage_error("%s is given twice; [watch] sections can watch several",
				    option == 'f' && *rule->function ? "--function" :
								       "--function or --thread");
		else if (option == 'f')
			check_option("--function", rule_set(rule, "function", optarg));
		else if (option == 't')
			check_option("--thread", rule_set(rule, "thread", optarg));
		else if ((option == 'F' && *rule->from) || (option == 'T' && *rule->to))
			usage_error("%s is given twice; [watch] sections can watch several",
				    option == 'F' ? "--from" : "--to");
		else if (option == 'F')
			check_option("--from", rule_set(rule, "from", optarg));
		else if (option == 'T')
			check_option("--to", rule_set(rule, "to", optarg));
		else if (option == 'v')
			check_option("--over", rule_set(rule, "over", optarg));
		else if (option == 'l')
			check_option("--lead", rule_set(rule, "lead", optarg));
		else if (option == 'O')
			w->only = true;
		else if (option == 'j')
			w->output.json = true;
		else if (option == 'y')
			check_option("--history", parse_size(optarg, &config->history_size));
		else if (option == 'd')
			w->state_dir = optarg;
		else if (option == 'q')
			check_option("--quota", parse_size(optarg, &config->quota));
		else if (run_take_option(&config->capture, option))
			w->timestamps_given |= !strcmp(settings_keys[option - OPTION_SETTING],
						       "timestamps");
	}
	w->argv = optind < argc ? argv + optind : NULL;
	if (*rule->to && !*rule->from)
		usage_error("--to needs --from");
	if (*rule->from && (*rule->function || *rule->thread))
		usage_error("--from goes with neither --function nor --thread");
	if (!*rule->thread && !rule_needs_trace(rule))
		usage_error("--from PROBE, --function NAME or --thread NAME is missing");
}

static void prepare_function(struct watching *w, const struct trigger_rule *rule)
{
	struct capture_settings *capture = &w->config.capture;

	if (!w->argv && !settings_pick_processes(capture))
		usage_error("say what to watch: --pid N, --comm NAME or -- COMMAND");
	if (capture->timestamps == TIMESTAMPS_OFF)
		usage_error("calls cannot be timed with --timestamps off");
	settings_fit_timestamps(capture, rule->over_ns);
}

/* Scheduling records are about every task, so the rule must select what the capture does. */
static int prepare_thread(struct watching *w, struct trigger_rule *rule)
{
	struct capture_settings *capture = &w->config.capture;
	int32_t tid = thread_watch_tid(rule->thread);
	int32_t pid = tid ? proc_thread_pid(tid) : 0;

	if (tid && !pid && !w->argv)
		return fail(ESRCH, "there is no thread %d to watch; `ps -eL` lists them", tid);
	if (pid && !w->argv && !settings_pick_processes(capture))
		capture->pids[capture->nr_pids++] = pid;
	if (!w->timestamps_given)
		capture->timestamps = TIMESTAMPS_SPARSE;
	settings_selector(capture, &rule->tasks);
	w->config.budget = MIN_BUDGET;
	return 0;
}

/* Whatever delays the watched tasks is traced too, unless a filter on code would hide it anyway. */
static void trace_the_others(struct watching *w, struct trigger_rule *rule)
{
	struct capture_settings *capture = &w->config.capture;

	if (w->only || settings_pick_code(capture) ||
	    (!w->argv && !settings_pick_processes(capture)))
		return;
	settings_selector(capture, &rule->tasks);
	rule->tasks.only_chosen = capture->traces_all = w->output.skips_others = true;
}

/* The service keeps its snapshots in the same place, and a smaller quota would remove them. */
static int read_quota(uint64_t *quota)
{
	int err = config_load_quota(quota);

	return err ? fail(-err, "cannot learn snapshot.quota, so give --quota: %s", failure()) : 0;
}

static bool picks_only_pids(const struct capture_settings *settings)
{
	return settings->nr_pids && !*settings->comm && !*settings->cgroup;
}

static bool has_nothing_left(const struct watching *w)
{
	const struct capture_settings *settings = &w->config.capture;

	if (w->argv || !picks_only_pids(settings))
		return false;
	for (size_t i = 0; i < settings->nr_pids; i++) {
		if (addr_spaces_process(w->run.session->spaces, settings->pids[i]))
			return false;
	}
	return true;
}

/* Has the decoding thread report in this @state, and waits until it has. */
static void report(struct watching *w, enum state state)
{
	struct status *status = monitor_status(w->monitor, state, NULL);

	if (state == STATE_ENDED)
		run_quality(&w->run, &status->quality);
	decode_thread_set_status(w->monitor->decoding, status, true);
	decode_thread_sync(w->monitor->decoding);
}

/* A wrong name is an error at once only where all the code is there to see: in a running pid. */
static int check_name(struct watching *w)
{
	free(TAKE(w->output.why_unknown));
	decode_thread_look_up_watches(w->monitor->decoding);
	report(w, STATE_WAITING);
	if (w->output.why_unknown && picks_only_pids(&w->config.capture))
		return fail(ENOENT, "%s", w->output.why_unknown);
	return 0;
}

static void report_tracing(struct watching *w)
{
	decode_thread_set_status(w->monitor->decoding,
				 monitor_status(w->monitor, STATE_TRACING, NULL), false);
}

static void tick(struct watching *w)
{
	monitor_tick(w->monitor);
	if (++w->ticks != THREAD_TICKS || !*w->config.rules[0].thread || w->argv ||
	    !picks_only_pids(&w->config.capture))
		return;
	w->gave_up = check_name(w);
	report_tracing(w);
}

static int capture(struct watching *w)
{
	const struct watch_options options = rule_watch_options(&w->config.rules[0]);
	CLEANUP(free) char *subject = watch_subject(&options);
	uint64_t tick_ns = now_ns();
	int got = session_start(w->run.session) ?: 1;

	if (got > 0 && !w->argv)
		log_info("watching %s; Ctrl-C ends it", subject);
	report_tracing(w);
	while (got > 0) {
		got = run_step(&w->run, monitor_push, w->monitor);
		if (got < 0)
			break;
		monitor_dispatch(w->monitor);
		if (session_outdated(w->run.session))
			session_keep_filter(w->run.session);
		if (now_ns() - tick_ns >= NSEC_PER_SEC) {
			tick(w);
			tick_ns = now_ns();
		}
		w->run.enough = w->gave_up || has_nothing_left(w);
	}
	return got;
}

static int start_monitor(struct watching *w)
{
	const struct monitor_options options = {
		.pace = *w->config.rules[0].thread ? PACE_BUDGET : PACE_UNLIMITED,
		.state_dir = w->state_dir,
		.on_stats = watch_output_stats,
		.on_saved = watch_output_snapshot,
		.context = &w->output,
	};
	int err = monitor_start(&options, &w->config, &w->monitor);

	if (err)
		return err;
	/* Stopping the program would make its calls slow. */
	w->run.never_pause = true;
	w->run.kept_bytes = w->config.history_size;
	w->run.wake_fd = monitor_fd(w->monitor);
	w->output.clock_error_ns = w->run.session->source->config.clock_error_ns;
	/* A command has the terminal to itself. */
	w->output.status_line = (!w->argv || settings_pick_processes(&w->config.capture)) &&
				isatty(STDERR_FILENO);
	monitor_attach(w->monitor, w->run.session);
	return 0;
}

/* Whether its affinity leaves it only CPUs that are not traced. */
static bool is_out_of_sight(const struct session *session, int32_t tid)
{
	const struct trace_config *config = &session->source->config;
	cpu_set_t allowed;

	if (sched_getaffinity(tid, sizeof(allowed), &allowed))
		return false;
	for (size_t i = 0; i < config->nr_untraced; i++)
		CPU_CLR(config->untraced[i].cpu, &allowed);
	return !CPU_COUNT(&allowed);
}

struct sighting {
	const struct session *session;
	struct task_selector tasks;
	bool misses_one;
};

static void sight(void *context, const struct thread_info *thread, uint64_t exit_ns)
{
	struct sighting *sighting = context;

	sighting->misses_one |= exit_ns == TIME_NEVER && task_matches(&sighting->tasks, thread) &&
				is_out_of_sight(sighting->session, thread->tid);
}

/*
 * With no process filter, the perf source leaves a CPU untraced for csmon.  A command is kept off
 * that if it can be, but a running process could make its calls there, or be pinned to it.
 */
static bool would_miss_its_own(const struct watching *w, const struct trigger_rule *rule)
{
	struct sighting sighting = { w->run.session };

	if (!w->config.capture.traces_all || strcmp(sighting.session->source->name, "perf") != 0)
		return false;
	if (!settings_pick_processes(&w->config.capture))
		return is_out_of_sight(sighting.session, sighting.session->command);
	settings_selector(&w->config.capture, &sighting.tasks);
	addr_spaces_each_thread(sighting.session->spaces, 0, sight, &sighting);
	return rule_needs_trace(rule) || sighting.misses_one;
}

static int open_capture(struct watching *w, struct trigger_rule *rule)
{
	struct capture_settings *capture = &w->config.capture;
	int err, niceness = getpriority(PRIO_PROCESS, 0);

	w->run.borrowing.needed = &rule->tasks;
	err = run_open(&w->run, capture, w->argv);
	/* Nor can it quiesce a shared sink. */
	if (err ? err != -ENOTSUP || !capture->traces_all : !would_miss_its_own(w, rule))
		return err;
	log_info("tracing only what is watched, since the perf source would miss some of it "
		 "otherwise");
	if (!err)
		capture->source = SOURCE_PERF;
	run_close(&w->run);
	run_init(&w->run);
	/* The command is started anew, and must not inherit what the first capture has set. */
	setpriority(PRIO_PROCESS, 0, niceness);
	signal(SIGXFSZ, SIG_DFL);
	rule->tasks = (struct task_selector){ 0 };
	if (*rule->thread)
		settings_selector(capture, &rule->tasks);
	capture->traces_all = w->output.skips_others = false;
	return run_open(&w->run, capture, w->argv);
}

static int watch(struct watching *w)
{
	struct trigger_rule *rule = &w->config.rules[0];
	CLEANUP(free) char *why = NULL;
	int err = 0;

	if (*rule->thread)
		err = prepare_thread(w, rule);
	else
		prepare_function(w, rule);
	trace_the_others(w, rule);
	if (!err && w->config.quota == QUOTA_UNSET)
		err = read_quota(&w->config.quota);
	err = err ?: open_capture(w, rule);
	err = err ?: start_monitor(w);
	if (!err && rule_needs_trace(rule))
		err = check_name(w);
	if (err)
		return err;

	/* What was seen before a hardware fault is still worth printing. */
	err = capture(w);
	why = xstrdup(failure());
	if (*rule->thread)
		decode_thread_look_up_watches(w->monitor->decoding);
	monitor_drain(w->monitor);
	if (w->argv && w->run.command_status) {
		CLEANUP(free) char *ending = run_describe_end(&w->run, w->argv[0]);

		log_warning("%s", ending);
	}
	report(w, STATE_ENDED);
	if (err)
		return fail(-err, "%s", why);
	return w->output.failure ? fail(ENODATA, "%s", w->output.failure) : 0;
}

int watch_main(int argc, char **argv)
{
	CLEANUP(free) struct watching *w = xcalloc(1, sizeof(*w));
	int status;

	w->state_dir = DEFAULT_STATE_DIR;
	run_init(&w->run);
	config_init(&w->config);
	w->config.quota = QUOTA_UNSET;
	settings_for_watch(&w->config.capture);
	parse_options(argc, argv, w);

	status = finish(watch(w));
	monitor_stop(w->monitor);
	run_close(&w->run);
	watch_output_clear(&w->output);
	return status;
}
