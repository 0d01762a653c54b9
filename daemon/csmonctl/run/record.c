// SPDX-License-Identifier: MIT
#include <csmon.h>
#include <stdio.h>

#include "util/program.h"
#include "util/text.h"
#include "util/workqueue.h"
#include "storage/store.h"
#include "capture/strobe/strober.h"
#include "service/config.h"
#include "csmonctl/csmonctl.h"
#include "csmonctl/run/run.h"

static const char help[] =
	"Usage: csmonctl record [-o DIR] [OPTIONS] -- COMMAND [ARGUMENT]...\n\n"
	"Traces COMMAND and all that it starts into a snapshot, until the last of them\n"
	"ends, and prints the path. It shares or borrows a running service's hardware,\n"
	"and pauses COMMAND whenever the disk falls behind. It needs root.\n\n"
	"  -o, --output DIR    A new directory (default: in " DEFAULT_STATE_DIR "/snapshots)\n"
	"  --cpus LIST         Such as 0-3,6 (default all)\n"
	"  --levels WHICH      user, kernel or both (default user)\n"
	"  --pid LIST, --comm LIST, --cgroup PATH\n"
	"                      Trace these instead, for as long as COMMAND runs\n"
	"  --object FILE       Only the code of this program or library\n"
	"  --range LIST        Only these functions, or ranges such as 0x7a0-0x7f0\n"
	"  --start WHERE, --stop WHERE\n"
	"                      From one function or address to another, with callees\n"
	"  --timestamps KIND   off, sparse or dense (default sparse)\n"
	"  --cycles [on|off]   Count processor cycles (default off)\n"
	"  --swap KIND         quiesced or free (default quiesced)\n"
	"  --max-stall TIME    The longest that a swap may hold a CPU (default 200ms)\n"
	"  --ring SIZE         The ring of each sink (default auto: by its CPUs)\n"
	"  --max-rate SIZE     Past so much trace a second, strobe the heaviest threads:\n"
	"                      a long profile, but no exact one (default off)\n"
	"  --source NAME       auto, module or perf (default auto)\n\n"
	"Example: csmonctl record -o sort --start main -- ./sort input.txt\n";

/* The trace leaves others one part in so many of the room that it found, or this much. */
#define KEEP_FREE_SHARE 16
#define KEEP_FREE_MAX (256 * MIB)

struct recording {
	struct run run;
	struct guard *guard;
	struct atomic_dir *dir;
	struct snapshot_writer *writer;
	struct quality quality;
	uint64_t bytes, gaps[GAP_CAUSES];

	struct strober *strober; /* NULL unless it is to strobe */
	struct strobe_limits limits;
	const struct strobe_table *new_strobes; /* for the source; or NULL */
	bool strobed;

	/* A thread writes the records, so that reading the hardware waits for no disk. */
	struct workqueue *writing;
	bool write_failed; /* atomic */
};

struct write_job {
	struct recording *recording;
	struct record record;
};

static void cleanup_recording(struct recording *r)
{
	run_close(&r->run);
	snapshot_writer_free(r->writer);
	atomic_dir_free(r->dir);
	guard_stop(r->guard);
	quality_clear(&r->quality);
}

static void write_record(void *context)
{
	CLEANUP(free) struct write_job *job = context;
	struct recording *r = job->recording;

	if (!r->write_failed && snapshot_add(r->writer, &job->record)) {
		snapshot_cut_short(r->writer, failure());
		__atomic_store_n(&r->write_failed, true, __ATOMIC_RELAXED);
	}
	record_put(&job->record);
}

static void queue_record(void *context, const struct record *record)
{
	struct write_job *job = xcalloc(1, sizeof(*job));
	const struct chunk *chunk = record_chunk(record);
	struct recording *r = context;

	if (chunk) {
		r->bytes += chunk->len;
		for (size_t i = 0; i < GAP_CAUSES; i++)
			r->gaps[i] += chunk->gaps[i];
		r->strobed |= chunk->nr_strobes > 0;
	}
	if (chunk && r->strober)
		r->new_strobes = strober_add(r->strober, chunk, &r->limits) ?: r->new_strobes;
	*job = (struct write_job){ r, record_get(record) };
	workqueue_add(r->writing, write_record, job);
}

static void start_strobing(struct recording *r, uint64_t max_rate)
{
	const struct source *source = r->run.session->source;

	r->limits.max_rate = (double)max_rate;
	if (max_rate && source->ops->strobe)
		r->strober = strober_new(&source->config);
	else if (max_rate)
		log_warning("--max-rate has no effect: the %s source cannot strobe here",
			    source->name);
}

static int step(struct recording *r)
{
	struct source *source = r->run.session->source;
	int got = run_step(&r->run, queue_record, r);
	const struct strobe_table *table = TAKE(r->new_strobes);

	if (got <= 0 || !table || r->run.ended)
		return got;
	return source->ops->strobe(source, table->strobes, table->count) ?: got;
}

/* A failure after some trace has come only cuts the recording short. */
static int capture(struct recording *r)
{
	int got, err = workqueue_start("csmon-write", &r->writing);

	if (err)
		return err;
	got = session_start(r->run.session) ?: 1;
	while (got > 0) {
		r->run.enough = __atomic_load_n(&r->write_failed, __ATOMIC_RELAXED);
		got = step(r);
	}
	workqueue_stop(TAKE(r->writing));
	if (!got || !r->bytes)
		return got;
	snapshot_cut_short(r->writer, failure());
	return 0;
}

static int print_outcome(const struct recording *r, const char *ending)
{
	const char *why_cut = snapshot_why_cut(r->writer);

	if (!why_cut)
		log_info("%s; recorded %s of trace; gaps: %s", ending, text_bytes(r->bytes).s,
			 gaps_text(r->gaps).s);
	if (r->run.paused_ns)
		log_info("the command was paused for %s while its trace was written",
			 text_duration(r->run.paused_ns).s);
	if (r->strobed)
		log_info("the heaviest threads were strobed, so their figures are estimates");
	puts(r->dir->path);
	if (why_cut)
		return fail(EIO,
			    "%s; the recording is cut short, and keeps the first %s of trace: %s",
			    ending, text_bytes(snapshot_trace_size(r->writer)).s, why_cut);
	return 0;
}

/* Where -o cannot be written, that is said before the service is disturbed. */
static int open_recording(struct recording *r, const char *path,
			  const struct capture_settings *settings, char **argv)
{
	bool kernel = settings->levels != LEVELS_USER;
	int err = guard_start(&r->guard);

	if (!err && path)
		err = atomic_dir_create(path, &r->dir);
	err = err ?: run_open(&r->run, settings, argv);
	if (!err && !path) {
		struct store store = { DEFAULT_STATE_DIR };

		/* A mistake in the service's settings is no reason to refuse a recording. */
		if (config_load_quota(&store.quota))
			store.quota = DEFAULT_QUOTA;
		err = store_create(&store, NULL, kernel, &r->dir);
	}
	if (err)
		return err;
	r->run.guard = r->guard;
	guard_set_remains(r->guard, r->dir->aside);
	if (!r->dir->keep_free && atomic_dir_room(r->dir) != UINT64_MAX)
		r->dir->keep_free = MIN(atomic_dir_room(r->dir) / KEEP_FREE_SHARE, KEEP_FREE_MAX);
	err = snapshot_begin(&r->dir->out, &r->run.session->source->config, r->run.session->spaces,
			     kernel || !r->run.session->only_command, &r->writer);
	if (!err) {
		snapshot_keep_what_fits(r->writer);
		snapshot_allow_late_scan(r->writer, r->dir);
	}
	return err;
}

static int record_run(const char *path, const struct capture_settings *settings, char **argv)
{
	CLEANUP(recording) struct recording r = { 0 };
	CLEANUP(free) char *ending = NULL;
	struct trigger trigger = { "record" };
	int err;

	run_init(&r.run);
	r.run.borrowing.strobes = settings->max_rate;
	err = open_recording(&r, path, settings, argv);
	if (err)
		return err;
	trigger.tid = r.run.session->only_command ? r.run.session->command : 0;
	start_strobing(&r, settings->max_rate);
	err = capture(&r);
	strober_free(TAKE(r.strober));
	if (err)
		return err;
	run_quality(&r.run, &r.quality);
	snapshot_untraced(r.writer, &r.quality);
	quality_log_warnings(&r.quality);
	run_close(&r.run);

	trigger.detail = ending = run_describe_end(&r.run, argv[0]);
	if (!r.bytes && r.quality.incomplete)
		return fail(ENODATA, "%s, and left no trace: see the warnings", ending);
	if (!r.bytes)
		return fail(ENODATA,
			    "%s, and left no trace: if the filters are right, run "
			    "`csmonctl doctor`",
			    ending);
	r.dir->keep_free = 0;
	err = snapshot_finish(r.writer, &trigger, &r.quality);
	if (!err && path)
		atomic_dir_give_to_caller(r.dir, settings->levels != LEVELS_USER);
	if (!err && !path)
		store_share_files(r.dir);
	err = err ?: atomic_dir_commit(r.dir);
	return err ?: print_outcome(&r, ending);
}

int record_main(int argc, char **argv)
{
	struct option options[RUN_OPTIONS_ROOM] = { { "output", required_argument, NULL, 'o' } };
	struct capture_settings settings;
	const char *path = NULL;
	int option;

	settings_init(&settings);
	settings.swap = SWAP_QUIESCED;
	settings.max_rate = 0;
	settings.max_stall_ns = CSMON_STALL_MAX;
	run_add_options(options);
	while ((option = next_option(argc, argv, "+o:", options, help)) != -1) {
		if (!run_take_option(&settings, option))
			path = optarg;
	}
	if (optind == argc)
		usage_error("COMMAND is missing");
	/* Its own command is recorded whole wherever it runs. */
	settings.spares_isolated = settings_pick_processes(&settings);
	return finish(record_run(path, &settings, argv + optind));
}
