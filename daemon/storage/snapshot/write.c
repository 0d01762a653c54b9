// SPDX-License-Identifier: MIT
#include "storage/snapshot/internal.h"

#include <time.h>

#include "util/file.h"
#include "util/limits.h"
#include "util/log.h"
#include "storage/jit/stored.h"

int snapshot_begin(struct dir_writer *out, const struct trace_config *config,
		   struct addr_spaces *spaces, bool reference_scan, struct snapshot_writer **writer)
{
	CLEANUP(snapshot_writer_free) struct snapshot_writer *made = xcalloc(1, sizeof(*made));
	int err;

	made->out = out;
	made->spaces = addr_spaces_get(spaces);
	trace_config_copy(&made->config, config);
	made->open_runs = xcalloc(config->nr_sinks, sizeof(*made->open_runs));
	made->index = open_memstream(&made->index_text, &made->index_len);
	if (!made->index)
		out_of_memory();
	err = reference_scan ? scan_start(made) : 0;
	if (!err)
		*writer = TAKE(made);
	return err;
}

static int add_chunk(struct snapshot_writer *writer, const struct chunk *chunk)
{
	int err = sched_write_until(writer, chunk->end_ns ?: TIME_NEVER);

	err = err ?: chunks_write(writer, chunk);
	return err ?: cutter_after_chunk(writer->cutter);
}

/* The manifest's warnings stand for these records. */
static int add_untraced(struct snapshot_writer *writer, const struct record *record)
{
	struct thread_info thread;

	addr_spaces_peek_thread(writer->spaces, record->tid, record->time_ns, &thread);
	untraced_runs_add(&writer->untraced, record, thread.process_comm);
	return 0;
}

/* JIT code is read only where trace has entered it, and must be read while its process lives. */
static bool scans_twice(const struct snapshot_writer *writer)
{
	return writer->written_to && addr_spaces_have_jit(writer->spaces);
}

int snapshot_add(struct snapshot_writer *writer, const struct record *record)
{
	const struct chunk *chunk = record_chunk(record);

	if (record->kind == RECORD_SCHED)
		return sched_add(writer, record);
	if (record->kind == RECORD_UNTRACED)
		return add_untraced(writer, record);
	if (!writer->reference_scan && scans_twice(writer) && scan_start(writer))
		return -EIO;
	if (writer->reference_scan)
		pipeline_push(writer->reference_scan, record);
	if (chunk)
		return add_chunk(writer, chunk);
	sideband_keep(writer, record);
	return 0;
}

static void set_text_if_any(json_t *json, const char *key, const char *text)
{
	if (text)
		json_set_text(json, key, text);
}

static json_t *preamble(const struct trigger *trigger)
{
	json_t *manifest = json_pack("{si ss}", "format", SNAPSHOT_FORMAT, "csmon", CSMON_VERSION);
	json_t *why = json_pack("{ss ss si}", "kind", trigger->kind ?: "user", "detail",
				trigger->detail ?: "", "tid", trigger->tid);

	json_set_count(why, "start_ns", trigger->start_ns);
	json_set_count(why, "end_ns", trigger->end_ns);
	if (trigger->has_address)
		json_object_set_new(why, "address", address_json(trigger->address));
	if (trigger->untraced)
		json_object_set_new(why, "untraced", json_true());
	if (trigger->unfinished)
		json_object_set_new(why, "unfinished", json_true());
	if (trigger->cut)
		json_object_set_new(why, "cut", json_true());
	set_text_if_any(why, "signal", trigger->signal);
	set_text_if_any(why, "label", trigger->label);
	set_text_if_any(why, "function", trigger->function);
	set_text_if_any(why, "thread", trigger->thread);
	set_text_if_any(why, "from", trigger->from);
	set_text_if_any(why, "to", trigger->to);
	json_set_count(manifest, "time", time(NULL));
	json_object_set_new(manifest, "trigger", why);
	return manifest;
}

void snapshot_untraced(struct snapshot_writer *writer, struct quality *quality)
{
	untraced_runs_warn(&writer->untraced, &writer->config, quality);
	quality->incomplete |= writer->untraced.count > 0;
}

static void quality_to_json(struct snapshot_writer *writer, const struct quality *given,
			    json_t *manifest)
{
	CLEANUP(quality_clear) struct quality quality = { 0 };

	if (snapshot_why_cut(writer)) {
		quality_incomplete(&quality, "the recording was cut short: %s",
				   snapshot_why_cut(writer));
		json_object_set_new(manifest, "cut_short", json_true());
	}
	quality_merge(&quality, given);
	snapshot_untraced(writer, &quality);
	untraced_cpus_warn(&writer->config, &quality);
	json_set_texts(manifest, "warnings", quality.warnings, quality.nr_warnings);
	json_object_set_new(manifest, "incomplete", json_boolean(quality.incomplete));
	if (quality.whole_pid)
		json_set_count(manifest, "whole_pid", quality.whole_pid);
}

/* All that depends on where the trace ends.  It changes nothing in @head, and may be repeated. */
static int write_manifest(struct snapshot_writer *writer, const struct trigger *trigger,
			  const struct quality *quality, json_t *head)
{
	CLEANUP(json_decref) json_t *manifest = json_copy(head);
	CLEANUP(free) char *text = NULL;
	int err = chunks_finish(writer, manifest);

	err = err ?: sideband_write(writer, manifest);
	err = err ?: sched_finish(writer, manifest);
	err = err ?: arm_view_write(writer, trigger, manifest);
	if (err)
		return err;
	quality_to_json(writer, quality, manifest);
	json_set_count(manifest, "crc32", manifest_checksum(manifest));
	text = json_dumps(manifest, JSON_INDENT(1));
	if (strlen(text) > LIMIT_MANIFEST || HASH_COUNT(writer->images) > LIMIT_IMAGES)
		return fail(E2BIG, "the trace has too many processes or files for one snapshot; "
				   "narrow it with a filter");
	err = writer->out->append(writer->out, MANIFEST_NAME, text, strlen(text));
	return err ?: writer->out->append(writer->out, MANIFEST_NAME, "\n", 1);
}

static int discard(struct dir_writer *out, const char *name, const void *bytes, size_t len)
{
	return 0;
}

static int scan_if_large(struct snapshot_writer *writer, const struct trigger *trigger)
{
	CLEANUP(json_decref) json_t *unused = json_object();
	struct dir_writer *out = writer->out, nowhere = { discard };
	bool large;

	/* A trial, which lists the images. */
	writer->out = &nowhere;
	processes_to_json(writer, unused);
	writer->out = out;
	large = images_need_scan(writer, trigger);
	images_free(writer);
	return large ? scan_written(writer) : 0;
}

int snapshot_finish(struct snapshot_writer *writer, const struct trigger *trigger,
		    const struct quality *quality)
{
	CLEANUP(json_decref) json_t *manifest = preamble(trigger);
	struct thread_info thread;
	int err = cutter_end_trace(writer->cutter);

	if (!err && scans_twice(writer)) {
		/* A runtime may have kept records in a buffer until it ended. */
		stored_jit_settle(writer);
		err = scan_written(writer);
	} else if (!err && !writer->reference_scan && writer->written_to) {
		err = scan_if_large(writer, trigger);
	}
	if (err)
		return err;
	if (writer->reference_scan)
		pipeline_finish(writer->reference_scan);
	/* This marks its process as used: a watched thread may have left only scheduling records. */
	if (trigger->tid)
		addr_spaces_thread(writer->spaces, trigger->tid, trigger->start_ns, &thread);
	stored_jit_settle(writer);
	config_to_json(&writer->config, manifest);
	err = processes_to_json(writer, manifest);
	err = err ?: images_write(writer, trigger, manifest);
	cutter_begin_manifest(writer->cutter);
	while (!err && (err = write_manifest(writer, trigger, quality, manifest)))
		err = cutter_undo_manifest(writer->cutter, err);
	return err;
}

uint64_t snapshot_trace_size(const struct snapshot_writer *writer)
{
	return writer->trace_size;
}

bool snapshot_has_kernel(int dir)
{
	CLEANUP(close) int fd = file_open_regular(dir, MANIFEST_NAME, O_NOFOLLOW);
	CLEANUP(json_decref) json_t *manifest = NULL;
	CLEANUP(free) char *text = NULL;
	const json_t *kernel;
	size_t len;

	if (fd >= 0 && !file_read_whole(fd, MANIFEST_NAME, LIMIT_MANIFEST + 1, &text, &len))
		manifest = json_loadb(text, len, 0, NULL);
	kernel = json_object_get(manifest, "kernel");
	return !json_is_array(kernel) || json_array_size(kernel);
}

void snapshot_writer_free(struct snapshot_writer *writer)
{
	if (!writer)
		return;
	images_free(writer);
	pipeline_free(writer->reference_scan);
	fclose(writer->index);
	addr_spaces_put(writer->spaces);
	trace_config_clear(&writer->config);
	record_list_clear(&writer->sideband);
	sched_writer_free(writer->sched);
	cutter_free(writer->cutter);
	untraced_runs_clear(&writer->untraced);
	free(writer->index_text);
	free(writer->open_runs);
	free(writer->runs);
	free(writer);
}

int history_slice_write(struct history_slice *slice, struct dir_writer *out)
{
	CLEANUP(snapshot_writer_free) struct snapshot_writer *writer = NULL;
	int err = snapshot_begin(out, &slice->config, slice->spaces, !slice->skip_reference_scan,
				 &writer);

	slice_check_trigger_cpu(slice);
	for (size_t i = 0; !err && i < slice->records.count; i++) {
		err = snapshot_add(writer, &slice->records.records[i]);
		record_put(&slice->records.records[i]);
	}
	return err ?: snapshot_finish(writer, &slice->trigger, &slice->quality);
}

void history_slice_free(struct history_slice *slice)
{
	if (!slice)
		return;
	record_list_clear(&slice->records);
	trace_config_clear(&slice->config);
	addr_spaces_put(slice->spaces);
	quality_clear(&slice->quality);
	trigger_clear(&slice->trigger);
	free(slice);
}
