// SPDX-License-Identifier: MIT
#include "storage/jit/stored.h"

#include "util/limits.h"
#include "util/log.h"
#include "process/jit/attach.h"
#include "storage/jit/pack.h"
#include "storage/private.h"

void stored_jit_settle(struct snapshot_writer *writer)
{
	for (const struct process *p = writer->spaces->processes; p; p = p->next) {
		for (size_t i = 0; i < p->nr_jit && process_is_stored(writer, p); i++)
			jit_code_settle(p->jit[i], writer->jit_generation);
	}
}

static int write_pack(struct snapshot_writer *writer, const struct jit_pack *pack, json_t *entry)
{
	CLEANUP(free) char *stem = xasprintf("jit-%u", writer->nr_jit_files++);
	CLEANUP(free) char *name = private_name(stem, ".bin", pack->readers);
	const char *key = pack->readers.restricted ? "private" : "public";
	struct dir_writer *out = writer->out;
	struct stored_file file = { out, name };

	if (pack->readers.restricted && !(out->admits && out->admits(out, pack->readers))) {
		json_object_set_new(entry, key, json_pack("{sb}", "withheld", true));
		return 0;
	}
	stored_file_add(&file, pack->bytes.bytes, pack->bytes.len);
	json_object_set_new(entry, key, stored_file_finish(&file));
	return file.err;
}

static int write_code(struct snapshot_writer *writer, struct jit_code *code, json_t *entry)
{
	struct jit_pack pack;
	int err;

	jit_pack(code, writer->jit_generation, false, &pack);
	err = pack.bytes.len ? write_pack(writer, &pack, entry) : 0;
	buffer_clear(&pack.bytes);
	if (err || !pack.readers.restricted || !pack.has_public)
		return err;
	jit_pack(code, writer->jit_generation, true, &pack);
	err = write_pack(writer, &pack, entry);
	buffer_clear(&pack.bytes);
	return err;
}

int stored_jit_write(struct snapshot_writer *writer, const struct process *process, json_t *object)
{
	CLEANUP(json_decref) json_t *list = json_array();
	int err = 0;

	for (size_t i = 0; !err && i < process->nr_jit; i++) {
		struct jit_code *code = process->jit[i];
		uint64_t until_ns = __atomic_load_n(&code->life.until_ns, __ATOMIC_RELAXED);
		CLEANUP(json_decref) json_t *entry = json_object();

		err = write_code(writer, code, entry);
		if (__atomic_load_n(&code->python, __ATOMIC_RELAXED))
			json_object_set_new(entry, "python", json_true());
		if (__atomic_load_n(&code->writable, __ATOMIC_RELAXED))
			json_object_set_new(entry, "writable", json_true());
		if (!json_object_size(entry))
			continue;
		json_set_count(entry, "from_ns", code->life.from_ns);
		if (until_ns != TIME_NEVER)
			json_set_count(entry, "until_ns", until_ns);
		json_array_append(list, entry);
	}
	if (json_array_size(list))
		json_object_set(object, "jit", list);
	return err;
}

/* -ENOKEY if it is not at hand. */
static int read_pack(struct snapshot_reader *reader, json_t *described, struct jit_code *code)
{
	CLEANUP(image_put) struct image *file = NULL;
	CLEANUP(free) uint8_t *bytes = NULL;
	size_t len;
	int err = json_object_get(described, "withheld") ? -ENOKEY : 0;

	err = err ?: stored_file_open(reader, described, JIT_IMAGE_NAME, &file);
	if (err)
		return err;
	len = MIN(image_size(file), LIMIT_JIT_FILE);
	bytes = xcalloc(len + 1, 1);
	if (image_read(file, 0, bytes, len) != image_size(file))
		return fail(EBADMSG, "%s is too large", json_get_text(described, "name"));
	return jit_unpack(bytes, len, image_readers(file), &reader->unpacked, code);
}

static void read_code(struct snapshot_reader *reader, json_t *entry, struct process *process)
{
	json_t *private = json_object_get(entry, "private"),
	       *public = json_object_get(entry, "public");
	const json_t *until = json_object_get(entry, "until_ns");
	CLEANUP(jit_code_put) struct jit_code *code = xcalloc(1, sizeof(*code));
	int err;

	jit_code_init(code, NULL, json_integer_value(json_object_get(entry, "from_ns")));
	code->life.until_ns = until ? (uint64_t)json_integer_value(until) : TIME_NEVER;
	code->python = json_is_true(json_object_get(entry, "python"));
	code->writable = json_is_true(json_object_get(entry, "writable"));
	err = private ? read_pack(reader, private, code) : 0;
	if (err == -ENOKEY)
		quality_warn(
			&reader->input->quality,
			"the JIT code of %s is private, and you may not read it; " PRIVATE_ADVICE,
			process->comm);
	if (!private || err == -ENOKEY)
		err = public ? read_pack(reader, public, code) : 0;
	if (err && err != -ENOKEY)
		mark_damaged(reader);
	if (!err)
		addr_spaces_add_jit(reader->input->spaces, process, code);
}

void stored_jit_read(struct snapshot_reader *reader, json_t *object, struct process *process)
{
	json_t *entry;
	size_t i;

	json_array_foreach(json_object_get(object, "jit"), i, entry)
		read_code(reader, entry, process);
}
