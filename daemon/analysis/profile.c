// SPDX-License-Identifier: MIT
#include "analysis/profile.h"

#include <string.h>

#include "symbols/python/python.h"

#define MAX_FUNCTION_ROWS 32768
#define MAX_THREAD_ROWS 2048
#define STREAM_COLUMNS (sizeof(struct stream_counts) / sizeof(uint64_t))
#define TASK_TOTALS_COLUMNS (sizeof(struct task_totals) / sizeof(uint64_t))

static struct profile *profile_of(struct analysis *analysis)
{
	return container_of(analysis, struct profile, analysis);
}

static void start(struct analysis *analysis)
{
	addr_spaces_set_focus(analysis->spaces, profile_of(analysis)->focus_pid);
	run_time_clear(&profile_of(analysis)->run_time);
}

static void take_record(struct analysis *analysis, const struct record *record)
{
	run_time_add(&profile_of(analysis)->run_time, record);
}

static void count_block(struct analysis *analysis, const struct block_count *block)
{
	if (!block->charged)
		fold_block(&profile_of(analysis)->fold, block);
}

/* A thread or process is listed under its latest name. */
static struct row *task_row(struct counter_table *table, int32_t pid, int32_t tid, uint64_t born_ns,
			    const char *comm)
{
	const int64_t key[] = { pid, tid, (int64_t)born_ns };
	struct row *row = counter_table_row(table, key, sizeof(key));

	row->pid = pid;
	row->tid = tid;
	if (!row->name || strcmp(row->name, comm) != 0) {
		free(row->name);
		row->name = xstrdup(comm);
	}
	return row;
}

/* To the thread and to its process, with one of the counter_table_add functions. */
static void add_task(struct profile *profile, const struct thread_info *who, const uint64_t *values,
		     void (*add)(struct counter_table *table, struct row *row,
				 const uint64_t *values))
{
	struct counter_table *threads = &profile->threads, *processes = &profile->processes;

	add(threads, task_row(threads, who->pid, who->tid, who->born_ns, who->comm), values);
	add(processes, task_row(processes, who->pid, 0, who->process_born_ns, who->process_comm),
	    values);
}

static void count_thread(struct analysis *analysis, const struct thread_info *who,
			 const struct thread_count *count)
{
	struct profile *profile = profile_of(analysis);
	const uint64_t values[TASK_COLUMNS] = {
		[TASK_ESTIMATED] = estimate_of(count->instructions, count->unseen),
		[TASK_INSTRUCTIONS] = count->instructions,
		[TASK_STROBED] = count->strobed,
	};

	add_task(profile, who, values, counter_table_add);
	profile->batch.unseen += values[TASK_ESTIMATED] - count->instructions;
	run_time_traced(&profile->run_time, who);
}

static struct row *only_row(struct counter_table *table)
{
	return counter_table_row(table, "", 1);
}

static void count_run_time(void *context, const struct thread_info *who, uint64_t ns,
			   uint64_t earlier_ns)
{
	struct profile *profile = context;
	uint64_t values[MAX(TASK_COLUMNS, TASK_TOTALS_COLUMNS)] = { [TASK_RUN_NS] = ns };

	if (!selection_has(profile->selection, who))
		return;
	add_task(profile, who, values, counter_table_add);
	profile->batch.run_ns += ns;
	if (!earlier_ns)
		return;
	values[TASK_RUN_NS] = earlier_ns;
	add_task(profile, who, values, counter_table_add_past);
	memcpy(values, &(struct task_totals){ .run_ns = earlier_ns }, sizeof(struct task_totals));
	counter_table_add_past(&profile->tasks, only_row(&profile->tasks), values);
}

static const char *why_missing(const struct image *image)
{
	if (!image)
		return "no one mapping is known to have held the address";
	return image_why_absent(image) ?: "its file has no code there, or has changed";
}

static void count_missing(struct analysis *analysis, const struct thread_info *who,
			  struct image *image, uint64_t count)
{
	struct profile *profile = profile_of(analysis);
	struct counter_table *table = &profile->unattributed;
	const char *object = image ? image_name(image) : "[unmapped]";
	CLEANUP(free) char *key = xasprintf("%d\n%s\n%s", who->pid, who->process_comm, object);
	struct row *row = counter_table_row(table, key, strlen(key));

	if (!row->name) {
		row->pid = who->pid;
		row->name = xstrdup(who->process_comm);
		row->object = xstrdup(object);
		row->note = xstrdup(why_missing(image));
	}
	counter_table_add(table, row, &count);
	add_task(profile, who, (uint64_t[TASK_COLUMNS]){ [TASK_MISSING] = count },
		 counter_table_add);
	run_time_traced(&profile->run_time, who);
}

struct function_names {
	const char *object, *name, *short_name;
};

static void add_function(struct counter_table *table, const struct function_names *names,
			 const uint64_t *values)
{
	size_t object_size = strlen(names->object) + 1, name_size = strlen(names->name) + 1;
	CLEANUP(free) char *key = xrealloc(NULL, object_size + name_size, 1);
	struct row *row;

	memcpy(mempcpy(key, names->object, object_size), names->name, name_size);
	row = counter_table_row(table, key, object_size + name_size);
	if (!row->name) {
		row->object = counter_table_key(row);
		row->name = row->object + object_size;
		row->note = strcmp(names->short_name, names->name) ? xstrdup(names->short_name) :
								     NULL;
	}
	counter_table_add(table, row, values);
}

static void count_named(struct profile *profile, const struct function_names *names, int32_t group,
			const uint64_t *values)
{
	add_function(&profile->functions, names, values);
	if (group && group == profile->focus_pid)
		add_function(&profile->focus, names, values);
}

static void count_function(void *context, struct image *image, int32_t group, struct symbol *symbol,
			   const uint64_t *values)
{
	const struct function_names names = { symbol_object(image, symbol),
					      symbol_name(image, symbol),
					      symbol_short_name(image, symbol) };

	count_named(context, &names, group, values);
}

static void count_python(struct analysis *analysis, const struct python_count *count)
{
	const struct function_names interpreter = { image_name(count->image), SYMBOL_INTERPRETER,
						    SYMBOL_INTERPRETER };
	const uint64_t values[FUNCTION_COLUMNS] = {
		[FUNCTION_ESTIMATED] = estimate_of(count->cost.instructions, count->cost.unseen),
		[FUNCTION_INSTRUCTIONS] = count->cost.instructions,
		[FUNCTION_CYCLES] = count->cost.cycles,
	};

	if (count->symbol)
		count_function(profile_of(analysis), count->image, count->group, count->symbol,
			       values);
	else
		count_named(profile_of(analysis), &interpreter, count->group, values);
}

/* Keyed so that a CPU keeps its row when capture is set up again. */
static struct row *stream_row(struct profile *profile, size_t index)
{
	const struct trace_config *config = profile->analysis.config;
	const struct trace_stream *stream = &config->streams[index];
	CLEANUP(free)
	char *key = xasprintf("%d %d %s", stream->cpu, stream->trace_id,
			      config->sinks[stream->sink].name);

	return counter_table_row(&profile->streams, key, strlen(key));
}

static void end_tasks(struct profile *profile)
{
	struct sched_coverage coverage = run_time_collect(
		&profile->run_time, profile->analysis.spaces, count_run_time, profile);
	uint64_t values[TASK_TOTALS_COLUMNS];

	profile->batch.coverage = coverage;
	memcpy(values, &profile->batch, sizeof(values));
	counter_table_add(&profile->tasks, only_row(&profile->tasks), values);
	profile->batch = (struct task_totals){ 0 };
}

static void end_batch(struct analysis *analysis, const struct totals *totals,
		      const struct stream_counts *streams)
{
	struct profile *profile = profile_of(analysis);
	uint64_t values[MAX(TOTALS_COLUMNS, STREAM_COLUMNS)];

	fold_flush(&profile->fold, count_function, profile);
	end_tasks(profile);
	memcpy(values, totals, sizeof(*totals));
	counter_table_add(&profile->totals, only_row(&profile->totals), values);
	for (size_t i = 0; i < analysis->config->nr_streams; i++) {
		memcpy(values, &streams[i], sizeof(*streams));
		counter_table_add(&profile->streams, stream_row(profile, i), values);
	}
}

static const struct analysis_ops profile_ops = {
	.start = start,
	.record = take_record,
	.block = count_block,
	.thread = count_thread,
	.missing = count_missing,
	.python = count_python,
	.collected = end_batch,
};

static struct counter_table new_table(size_t width, size_t max_rows, bool windows)
{
	return (struct counter_table){ .width = width, .max_rows = max_rows, .windows = windows };
}

struct profile *profile_new(bool windows)
{
	struct profile *profile = xcalloc(1, sizeof(*profile));

	profile->analysis.ops = &profile_ops;
	profile->functions = profile->focus = new_table(FUNCTION_COLUMNS, MAX_FUNCTION_ROWS,
							windows);
	profile->threads = new_table(TASK_COLUMNS, MAX_THREAD_ROWS, windows);
	profile->threads.two_ranks = true;
	profile->processes = profile->threads;
	profile->unattributed = new_table(1, MAX_THREAD_ROWS, windows);
	profile->tasks = new_table(TASK_TOTALS_COLUMNS, 0, windows);
	profile->totals = new_table(TOTALS_COLUMNS, 0, windows);
	profile->streams = new_table(STREAM_COLUMNS, 0, windows);
	profile->elapsed = new_table(1, 0, windows);
	return profile;
}

static void each_table(struct profile *profile, void (*action)(struct counter_table *table))
{
	struct counter_table *all[] = {
		&profile->functions, &profile->focus,	     &profile->threads,
		&profile->processes, &profile->unattributed, &profile->totals,
		&profile->streams,   &profile->elapsed,	     &profile->tasks,
	};

	for (size_t i = 0; i < ARRAY_SIZE(all); i++)
		action(all[i]);
}

void profile_free(struct profile *profile)
{
	if (!profile)
		return;
	each_table(profile, counter_table_clear);
	run_time_clear(&profile->run_time);
	free(profile);
}

void profile_tick(struct profile *profile, uint64_t elapsed_ns)
{
	counter_table_add(&profile->elapsed, only_row(&profile->elapsed), &elapsed_ns);
	each_table(profile, counter_table_tick);
}

void profile_focus(struct profile *profile, int32_t pid)
{
	if (pid == profile->focus_pid)
		return;
	counter_table_clear(&profile->focus);
	profile->focus_pid = pid;
	if (profile->analysis.spaces)
		addr_spaces_set_focus(profile->analysis.spaces, pid);
}

struct totals profile_totals(struct profile *profile, enum period period)
{
	struct totals totals;

	memcpy(&totals, counter_table_values(&profile->totals, only_row(&profile->totals), period),
	       sizeof(totals));
	return totals;
}

struct task_totals profile_task_totals(struct profile *profile, enum period period)
{
	struct task_totals totals;

	memcpy(&totals, counter_table_values(&profile->tasks, only_row(&profile->tasks), period),
	       sizeof(totals));
	return totals;
}

uint64_t profile_elapsed_ns(struct profile *profile, enum period period)
{
	return *counter_table_values(&profile->elapsed, only_row(&profile->elapsed), period);
}

struct stream_counts profile_stream(struct profile *profile, size_t index, enum period period)
{
	struct stream_counts counts;

	memcpy(&counts, counter_table_values(&profile->streams, stream_row(profile, index), period),
	       sizeof(counts));
	return counts;
}
