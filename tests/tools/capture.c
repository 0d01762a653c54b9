// SPDX-License-Identifier: MIT
/*
 * capture FILE [KEY=VALUE]... -- COMMAND...
 *
 * Traces while COMMAND runs, through the module's mapping, and writes FILE as `cat /dev/csmon`
 * would.  Prints what it got and the module's status as JSON.  The keys are those of [capture], and:
 *
 *	resume=FILE	read nothing until this file exists
 *	ready=SCRIPT	run this between configuring and starting
 *	sched=[FILE]	check the scheduling events, and write them there as lines of JSON, which is slow
 *	strobe=FILE	whenever this file exists, strobe its pairs of TID and DIVISOR, and remove it
 *	dense=CYCLES	the period of dense timestamps
 *	loan=MIB	borrow chunks until the source wants one back, and return them in random order
 *	loan_rate=N	in place of LOAN_RATE
 */
#include <inttypes.h>
#include <jansson.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/limits.h"
#include "util/log.h"
#include "trace/module-abi.h"
#include "capture/filter.h"
#include "capture/module/link.h"
#include "capture/sideband/sideband.h"

#define MAX_SAVED_EVENTS 50000
#define PIECE_SIZE 100003

static struct {
	uint64_t chunks, bytes, dropped, lost_ns, restarts, untimed, last_strobes;
	uint64_t gaps[GAP_CAUSES];
	uint64_t longest_ns; /* of a chunk's span */
	uint64_t bytes_since_restart;
	json_t *losses;
	json_t *strobed; /* the bytes in chunks with each list of strobes */
} seen;

static struct {
	bool wanted;
	FILE *file; /* may be NULL */
	uint64_t end_ns[LIMIT_CPUS];
	int32_t running[LIMIT_CPUS];
	uint64_t batches, events, losses;
	uint64_t broken; /* promises of trace/sched.h */
} sched;

static struct {
	struct borrowed {
		struct chunk *lent, *copy;
	} * chunks;
	size_t count;
	uint64_t total, full, most, changed;
} loans;

static int check(int result)
{
	if (result >= 0)
		return result;
	log_error("%s", failure());
	exit(EXIT_FAILURE);
}

/* Notes the causes of a restart, and the span of CLOCK_MONOTONIC in which the trace was lost. */
static void note_loss(const struct chunk *chunk)
{
	json_t *causes = json_array();

	for (int cause = 0; cause < GAP_CAUSES; cause++)
		if (chunk->gaps[cause])
			json_array_append_new(causes, json_string(gap_names[cause]));
	json_array_append_new(seen.losses, json_pack("{s:o, s:I, s:I}", "causes", causes, "from_ns",
						     (json_int_t)(chunk->start_ns - chunk->lost_ns),
						     "until_ns", (json_int_t)chunk->end_ns));
}

static void note_strobes(const struct chunk *chunk)
{
	char key[MAX_STROBES * 24] = "";
	size_t len = 0;

	for (size_t i = 0; i < chunk->nr_strobes; i++)
		len += sprintf(key + len, "%s%d/%u", i ? " " : "", chunk->strobes[i].tid,
			       chunk->strobes[i].divisor);
	json_object_set_new(seen.strobed, key,
			    json_integer(json_integer_value(json_object_get(seen.strobed, key)) +
					 (json_int_t)chunk->len));
	seen.last_strobes = chunk->nr_strobes;
}

static void save(FILE *out, const struct chunk *chunk)
{
	struct csmon_chunk header = {
		.magic = CSMON_CHUNK_MAGIC,
		.buffer = chunk->sink,
		.flags = chunk->restart ? CSMON_CHUNK_RESTART : 0,
		.seq = chunk->seq,
		.start_ns = chunk->start_ns,
		.end_ns = chunk->end_ns,
		.start_ticks = chunk->start_ticks,
		.end_ticks = chunk->end_ticks,
		.size = { chunk->len },
	};

	fwrite(&header, sizeof(header), 1, out);
	for (size_t at = 0; at < chunk->len; at += PIECE_SIZE) {
		size_t len = MIN(PIECE_SIZE, chunk->len - at);

		fwrite(chunk_bytes(chunk, at, len), 1, len, out);
	}
	seen.chunks++;
	seen.bytes += chunk->len;
	seen.dropped += chunk->dropped;
	seen.lost_ns += chunk->lost_ns;
	seen.untimed += chunk->len && !chunk->end_ticks;
	seen.restarts += chunk->restart;
	seen.bytes_since_restart = (chunk->restart ? 0 : seen.bytes_since_restart) + chunk->len;
	seen.longest_ns = MAX(seen.longest_ns, chunk->end_ns - chunk->start_ns);
	for (int cause = 0; cause < GAP_CAUSES; cause++)
		seen.gaps[cause] += chunk->gaps[cause];
	if (chunk->restart)
		note_loss(chunk);
	note_strobes(chunk);
}

static void save_event(int cpu, const struct sched_event *event)
{
	static const char *const kinds[SCHED_KINDS] = { "switch",   "wake",   "timer", "irq",
							"irq_exit", "signal", "lost" };
	bool has_site = event->kind == SCHED_SWITCH || event->kind == SCHED_TIMER;

	fprintf(sched.file,
		"{\"cpu\":%d,\"ns\":%" PRIu64 ",\"kind\":\"%s\",\"state\":%u,\"tid\":%d,"
		"\"other\":%d,\"number\":%d,\"priority\":%u,",
		cpu, event->time_ns, kinds[event->kind], event->state, event->tid, event->other,
		event->number, event->priority);
	fprintf(sched.file, has_site ? "\"site\":\"%016" PRIx64 "\"}\n" : "\"at\":%" PRIu64 "}\n",
		event->site);
}

static void want_sched(const char *path)
{
	sched.wanted = true;
	sched.file = *path ? fopen(path, "we") : NULL;
}

/* Batches must be contiguous and in order, and a thread can leave only a CPU that it has. */
static void save_batch(const struct sched_batch *batch)
{
	int32_t *running = &sched.running[batch->cpu];
	uint64_t time_ns = batch->start_ns;

	if (sched.end_ns[batch->cpu])
		sched.broken += sched.end_ns[batch->cpu] != time_ns || *running != batch->running;
	*running = batch->running;
	for (const struct sched_event *e = batch->events; e < batch->events + batch->count; e++) {
		sched.broken += e->time_ns < time_ns;
		if (e->kind == SCHED_SWITCH && e->state != SWITCH_UNKNOWN &&
		    *running != TID_UNKNOWN)
			sched.broken += e->tid != *running;
		time_ns = e->time_ns;
		*running = e->other;
		sched.losses += e->kind == SCHED_LOST;
		if ((sched.events++ < MAX_SAVED_EVENTS || e->kind == SCHED_LOST) && sched.file)
			save_event(batch->cpu, e);
	}
	sched.broken += batch->end_ns < time_ns;
	sched.end_ns[batch->cpu] = batch->end_ns;
	sched.batches++;
}

static void return_any_loan(void)
{
	struct borrowed *one = &loans.chunks[(loans.total * 2654435761u >> 16) % loans.count];

	loans.changed += !!memcmp(one->lent->data, one->copy->data, one->lent->len);
	chunk_put(one->lent);
	chunk_put(one->copy);
	*one = loans.chunks[--loans.count];
}

static void keep_loan(struct source *source, struct chunk *chunk)
{
	const struct csmon_buffer *buffer =
		&module_layout_buffers(module_of_source(source)->layout)[chunk->sink];

	*APPEND(loans.chunks, loans.count) = (struct borrowed){ chunk_get(chunk),
								chunk_own(chunk) };
	loans.total++;
	loans.full += chunk->len >= buffer->slot_size / 4 * 3;
	loans.most = MAX(loans.most, loans.count);
	while (source->ops->wants_loan_back(source, chunk->sink))
		return_any_loan();
}

/* Returns as the last read did. */
static int drain(struct source *source, FILE *out)
{
	struct record record;
	int got;

	while ((got = source->ops->read(source, &record)) > 0) {
		if (record.kind == RECORD_SCHED) {
			save_batch(record.sched);
		} else {
			for (int cpu = 0; sched.wanted && cpu < get_nprocs_conf(); cpu++)
				sched.broken += sched.end_ns[cpu] < record.chunk->end_ns;
			save(out, record.chunk);
			if (record.chunk->loan)
				keep_loan(source, record.chunk);
		}
		record_put(&record);
	}
	return got;
}

static void print(const struct module *module)
{
	const struct csmon_status *status = &module->status;
	const struct {
		const char *key;
		uint64_t value;
	} numbers[] = {
		{ "chunks", seen.chunks },
		{ "bytes", seen.bytes },
		{ "dropped", seen.dropped },
		{ "lost_ms", seen.lost_ns / NSEC_PER_MSEC },
		{ "restarts", seen.restarts },
		{ "bytes_since_restart", seen.bytes_since_restart },
		{ "longest_ms", seen.longest_ns / NSEC_PER_MSEC },
		{ "untimed", seen.untimed },
		{ "last_strobes", seen.last_strobes },
		{ "loans", loans.total },
		{ "full_loans", loans.full },
		{ "most_loans", loans.most },
		{ "changed_loans", loans.changed },
		{ "map_mib", module->layout->map_size / MIB },
		{ "batches", sched.batches },
		{ "events", sched.events },
		{ "lost_events", sched.losses },
		{ "broken", sched.broken },
		{ "announced", module->nr_announced },
		{ "faults", status->faults },
		{ "polls", status->polls },
		{ "swaps", status->swaps },
		{ "postponed", status->postponed },
		{ "worst_stall_us", status->worst_stall_ns / NSEC_PER_USEC },
		{ "clock_error_us", module->layout->clock_error_ns / NSEC_PER_USEC },
	};
	json_t *gaps = json_object(), *untraced = json_object();
	json_t *all = json_pack("{s:b, s:s, s:o, s:o}", "failed",
				status->state == CSMON_STATE_FAILED, "problem",
				status->problem.text, "gaps", gaps, "untraced", untraced);

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		json_object_set_new(all, numbers[i].key,
				    json_integer((json_int_t)numbers[i].value));
	for (int cause = 0; cause < GAP_CAUSES; cause++)
		json_object_set_new(gaps, gap_names[cause],
				    json_integer((json_int_t)seen.gaps[cause]));
	for (size_t i = 0; i < module->nr_untraced; i++) {
		CLEANUP(free) char *cpu = xasprintf("%d", module->untraced[i].cpu);

		json_object_set_new(untraced, cpu, json_string(module->untraced[i].text));
	}
	json_object_set_new(all, "losses", seen.losses);
	json_object_set_new(all, "strobed", seen.strobed);
	json_dumpf(all, stdout, 0);
	json_decref(all);
	putchar('\n');
}

/* So that the machine's load does not make it a slow reader. */
static void hurry(void)
{
	struct sched_param priority = { .sched_priority = 1 };

	sched_setscheduler(0, SCHED_FIFO | SCHED_RESET_ON_FORK, &priority);
}

static pid_t spawn(char **argv)
{
	pid_t child = fork();

	if (child < 0)
		check(fail_errno("cannot fork: %m"));
	if (!child) {
		dup2(STDERR_FILENO, STDOUT_FILENO);
		execvp(argv[0], argv);
		_exit(127);
	}
	return child;
}

static void change_strobes(struct source *source, const char *path)
{
	FILE *file = path ? fopen(path, "re") : NULL;
	struct strobe strobes[MAX_STROBES];
	char text[1024] = "", *next = text;
	size_t count = 0;

	if (!file)
		return;
	(void)!fgets(text, sizeof(text), file);
	fclose(file);
	for (; count < MAX_STROBES && strpbrk(next, "0123456789"); count++) {
		strobes[count].tid = (int32_t)strtol(next, &next, 10);
		strobes[count].divisor = strtoul(next, &next, 10);
	}
	check(source->ops->strobe(source, strobes, count));
	unlink(path);
}

static int follow(struct source *source, FILE *out, char **argv, const char *resume,
		  const char *strobes)
{
	struct pollfd readable = { source->fd, POLLIN };
	pid_t child = spawn(argv);
	int status = 0, err = 0;

	while (resume && access(resume, F_OK))
		usleep(20000);
	while (!waitpid(child, &status, err ? 0 : WNOHANG)) {
		if (poll(&readable, 1, 20) > 0)
			err = drain(source, out);
		change_strobes(source, strobes);
	}
	if (!err)
		err = source->ops->stop(source) ?: drain(source, out);
	if (err == -ENODATA)
		return status ? fail(ECHILD, "%s ended with status %#x", argv[0], status) : 0;
	return err;
}

/* So that the filter can look up names. */
static void scan_processes(struct addr_spaces *spaces)
{
	struct record_list records = { 0 };
	struct sideband *sideband = NULL;

	check(sideband_open(spaces, 0, record_list_add, &records, &sideband));
	sideband_close(sideband);
	record_list_clear(&records);
}

int main(int argc, char **argv)
{
	CLEANUP(addr_spaces_put) struct addr_spaces *spaces = addr_spaces_new();
	FILE *out = argc > 1 ? fopen(argv[1], "we") : NULL;
	struct capture_settings settings;
	struct source_request request;
	struct filter *filter = NULL;
	struct source *source;
	struct module *module;
	char *ready[] = { "sh", "-c", NULL, NULL };
	const char *resume = NULL, *strobes = NULL;
	uint64_t loan_rate = LOAN_RATE;
	int err, next = 2;

	seen.losses = json_array();
	seen.strobed = json_object();
	settings_init(&settings);
	settings.ring = 0;
	settings.max_stall_ns = 0;
	settings.messages = false;
	for (; next < argc && strchr(argv[next], '='); next++) {
		char *value = argv[next], *key = strsep(&value, "=");

		if (!strcmp(key, "ready"))
			ready[2] = value;
		else if (!strcmp(key, "resume"))
			resume = value;
		else if (!strcmp(key, "strobe"))
			strobes = value;
		else if (!strcmp(key, "dense"))
			settings.timestamp_cycles = strtoul(value, NULL, 10);
		else if (!strcmp(key, "loan"))
			settings.loan_size = strtoull(value, NULL, 10) * MIB;
		else if (!strcmp(key, "loan_rate"))
			loan_rate = strtoull(value, NULL, 10);
		else if (!strcmp(key, "sched"))
			want_sched(value);
		else
			check(settings_set(&settings, key, value));
	}
	if (!out || next + 1 >= argc)
		check(fail(EINVAL, "usage: capture FILE [KEY=VALUE]... -- COMMAND..."));

	check(filter_open(&settings, spaces, 0, &filter));
	if (settings_pick_code(&settings))
		scan_processes(spaces);
	check(filter_resolve(filter, &request));
	filter_close(filter);
	request.sched = sched.wanted;
	check(module_open(&module));
	module->loan_rate = loan_rate;
	check(module_source_new(module, &request, &source));
	fwrite(module->layout, module->layout_size, 1, out);
	if (ready[2])
		waitpid(spawn(ready), NULL, 0);
	hurry();
	change_strobes(source, strobes);
	check(source->ops->start(source));
	err = follow(source, out, argv + next + 1, resume, strobes);
	if (err)
		log_error("%s", failure());
	while (loans.count)
		return_any_loan();
	check(module_status(module));
	print(module);
	source->ops->close(source);
	return fclose(out) || err ? EXIT_FAILURE : EXIT_SUCCESS;
}
