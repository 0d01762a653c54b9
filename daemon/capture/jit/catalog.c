// SPDX-License-Identifier: MIT
#include "capture/jit/catalog.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/checksum.h"
#include "util/file.h"
#include "util/limits.h"
#include "util/log.h"
#include "util/privilege.h"
#include "process/jit/code.h"
#include "decode/etm4/a64.h"
#include "capture/jit/perf-map.h"

#define BUCKET_SPAN (32 * KIB)
#define READ_SIZE (256 * KIB)
/* V8 does not escape a line break in a name.  Any more bad lines than these are not that. */
#define DAMAGED_LINES_SHARE 64
#define LAST_LINES 256 /* bytes */
#define MAX_REPEATED (4 * GIB)
#define MAX_COPIED (16 * MIB)
/* A runtime may read the clock for a piece a little before it maps its file. */
#define EARLY_NS NSEC_PER_SEC

struct piece_bucket {
	uint64_t number;
	uint32_t *pieces;
	size_t count;
	UT_hash_handle hh;
};

/* Bytes of a file, from its ->at. */
struct batch {
	struct jit_catalog *catalog;
	struct jit_file *file;
	const uint8_t *bytes;
	size_t len;
	bool is_last;
	uint64_t seen_ns;
};

static void charge(struct jit_catalog *catalog, size_t bytes)
{
	catalog->memory += bytes;
	jit_account_charge(catalog->account, bytes);
}

static struct piece_bucket *find_bucket(const struct jit_catalog *catalog, uint64_t number)
{
	struct piece_bucket *bucket;

	/* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): uthash reads bytes */
	HASH_FIND(hh, catalog->buckets, &number, sizeof(number), bucket);
	return bucket;
}

static int add_piece(struct jit_catalog *catalog, const struct jit_piece *piece)
{
	uint64_t last = (piece->start + piece->size - 1) / BUCKET_SPAN;
	size_t bytes = sizeof(*piece);

	if (catalog->count == LIMIT_JIT_PIECES)
		return fail(E2BIG, "is past the limit of %d pieces of code", LIMIT_JIT_PIECES);
	if (jit_account_is_full(catalog->account))
		return fail(E2BIG, "is past the limit on memory for JIT code");
	for (uint64_t number = piece->start / BUCKET_SPAN; number <= last; number++) {
		struct piece_bucket *bucket = find_bucket(catalog, number);

		if (!bucket) {
			bucket = xcalloc(1, sizeof(*bucket));
			bucket->number = number;
			HASH_ADD(hh, catalog->buckets, number, sizeof(number), bucket);
			bytes += 2 * sizeof(*bucket);
		}
		*APPEND(bucket->pieces, bucket->count) = catalog->count;
		bytes += sizeof(*bucket->pieces);
	}
	*APPEND(catalog->pieces, catalog->count) = *piece;
	charge(catalog, bytes);
	return 0;
}

const uint32_t *catalog_near(const struct jit_catalog *catalog, uint64_t address, size_t *count)
{
	const struct piece_bucket *bucket = find_bucket(catalog, address / BUCKET_SPAN);

	*count = bucket ? bucket->count : 0;
	return bucket ? bucket->pieces : NULL;
}

static void set_seen(const struct batch *batch, struct jit_piece *piece, enum piece_kind kind)
{
	uint64_t read_ns = batch->file->read_ns;

	piece->kind = kind;
	piece->time_ns = batch->seen_ns;
	piece->unseen_ms = read_ns ? MIN(howmany(batch->seen_ns - read_ns, NSEC_PER_MSEC),
					 UINT32_MAX) :
				     UINT32_MAX;
}

static bool is_python(const void *name, size_t len)
{
	return len > strlen(PYTHON_PREFIX) && !memcmp(name, PYTHON_PREFIX, strlen(PYTHON_PREFIX));
}

/* It calls through a register and then returns, with no other branch. */
static bool is_trampoline(const uint8_t *code, size_t size)
{
	static const uint8_t branches[] = { BRANCH_INDIRECT_CALL, BRANCH_RETURN };
	size_t count = 0;

	for (size_t at = 0; at + 4 <= size; at += 4) {
		struct waypoint waypoint;
		uint32_t opcode;

		memcpy(&opcode, code + at, sizeof(opcode));
		if (!a64_may_be_waypoint(le32toh(opcode)) ||
		    !a64_waypoint(le32toh(opcode), false, &waypoint))
			continue;
		if (count == ARRAY_SIZE(branches) || waypoint.branch != branches[count++])
			return false;
	}
	return count == ARRAY_SIZE(branches);
}

/*
 * CPython copies all its trampolines from one, and names each as it first calls it.  So one reading
 * serves for all, even for those that it calls just before it exits.
 */
static void read_trampoline(struct jit_catalog *catalog, const struct perf_map_line *line)
{
	struct jit_area area;

	if (!catalog->trampoline_size && jit_target_area(catalog->target, line->start, &area) &&
	    line->start + line->size <= area.end &&
	    jit_target_read(catalog->target, line->start, catalog->trampoline, line->size) &&
	    is_trampoline(catalog->trampoline, line->size))
		catalog->trampoline_size = line->size;
}

static int skip_damaged(const struct batch *batch)
{
	struct jit_file *file = batch->file;

	if (!file->count || file->nr_damaged > file->count / DAMAGED_LINES_SHARE + 1)
		return fail(EBADMSG, "is damaged: it is not START SIZE NAME");
	if (!file->nr_damaged++)
		quality_warn(batch->catalog->quality,
			     "line %" PRIu64 " of %s of %s (%d) is refused as damaged: it is not "
			     "START SIZE NAME",
			     file->count + 1, file->path, batch->catalog->comm,
			     batch->catalog->target->pid);
	return 0;
}

/* These two return the size of what is at the start of @batch, as jitdump_parse() does. */
static ssize_t take_line(const struct batch *batch)
{
	const char *text = (const char *)batch->bytes;
	struct perf_map_line line;
	ssize_t size = perf_map_parse(text, batch->len, batch->is_last, &line);
	struct jit_piece piece;

	if (size <= 0)
		return size;
	if (line.damaged)
		return skip_damaged(batch) ?: size;
	if (!line.size)
		return size;
	piece = (struct jit_piece){ line.start, .at = batch->file->at + (line.name - text),
				    .size = line.size, .name_size = line.name_len,
				    .crc = checksum(0, line.name, line.name_len) };
	set_seen(batch, &piece, PIECE_LINE);
	if (is_python(line.name, line.name_len) && line.size <= MAX_TRAMPOLINE) {
		/* Earlier lines may be those of another process that had its number. */
		if (!batch->catalog->python || batch->len - size < LAST_LINES)
			read_trampoline(batch->catalog, &line);
		batch->catalog->python = true;
		piece.kind = PIECE_TRAMPOLINE;
	}
	return add_piece(batch->catalog, &piece) ?: size;
}

/* If nothing is found, the move still hides what was at its target. */
static void find_moved(const struct jit_catalog *catalog, const struct jitdump_record *move,
		       struct jit_piece *piece)
{
	size_t count;
	const uint32_t *near = catalog_near(catalog, move->old_start, &count);

	for (size_t left = MIN(count, BUCKET_SPAN); left--;) {
		const struct jit_piece *old = &catalog->pieces[near[--count]];

		if (old->kind >= PIECE_DATED && old->start == move->old_start) {
			if (old->size == move->size)
				*piece = *old;
			return;
		}
	}
}

/* In a PID namespace, only the main thread's number is known outside. */
static int32_t maker_of(const struct jit_target *target, uint32_t tid)
{
	if (!tid || (int32_t)tid == target->own_pid)
		return target->pid;
	return target->pid == target->own_pid ? (int32_t)tid : 0;
}

static ssize_t take_record(const struct batch *batch)
{
	struct jit_catalog *catalog = batch->catalog;
	struct jitdump_record record;
	ssize_t size = jitdump_parse(&catalog->parser, batch->bytes, batch->len, &record);
	struct jit_piece piece = { 0 };

	if (size <= 0 || (size_t)size > batch->len || record.kind == JITDUMP_OTHER)
		return size;
	if (record.kind == JITDUMP_MOVE) {
		find_moved(catalog, &record, &piece);
	} else {
		piece.at = batch->file->at + (record.name - batch->bytes);
		piece.name_size = record.name_size;
		piece.crc = checksum(0, record.name, record.name_size + record.size);
		catalog->python |= is_python(record.name, record.name_size);
	}
	piece.start = record.start;
	piece.size = record.size;
	set_seen(batch, &piece, PIECE_UNDATED);
	if (record.time_ns && record.time_ns + EARLY_NS >= catalog->from_ns &&
	    record.time_ns <= batch->seen_ns) {
		piece.kind = PIECE_DATED;
		piece.time_ns = batch->file->trusted_ns = record.time_ns;
		piece.maker = maker_of(catalog->target, record.tid);
	}
	return add_piece(catalog, &piece) ?: size;
}

static void refuse(struct jit_catalog *catalog, struct jit_file *file)
{
	bool is_map = file == &catalog->map;

	quality_warn(catalog->quality,
		     "the %s %s of %s (%d) is refused: %s; that process's JIT code has no names %s",
		     is_map ? "perf map" : "jitdump", file->path, catalog->comm,
		     catalog->target->pid, failure(),
		     file->count ? "from there on" : "until it restarts with a sound file");
	file->refused = true;
	if (is_map || !file->trusted_ns)
		file->trusted_ns = file->read_ns;
}

/* Moves the file past all that is whole in @batch, and returns how many bytes the next one needs. */
static ssize_t take_batch(struct batch batch)
{
	CLEANUP(privilege_resume) __attribute__((unused)) cap_t held = privilege_suspend();
	struct jit_file *file = batch.file;
	bool is_map = file == &batch.catalog->map;

	while (batch.len) {
		ssize_t size = is_map ? take_line(&batch) : take_record(&batch);

		if (size < 0 && is_map)
			return fail(-size, "its line %" PRIu64 " %s", file->count + 1, failure());
		if (size < 0)
			return fail(-size, "at byte %" PRIu64 " it is damaged: what is there %s",
				    file->at, failure());
		if (!size || (size_t)size > batch.len)
			return size;
		batch.bytes += size;
		batch.len -= size;
		file->at += size;
		file->count++;
	}
	return 0;
}

static void start_over(struct jit_catalog *catalog, struct jit_file *file)
{
	file->repeated += file->at;
	file->at = file->tail_len = file->count = file->nr_damaged = 0;
	if (file == &catalog->dump)
		catalog->parser = (struct jitdump){ 0 };
}

/* @end is where the bytes at the file's ->at are, with at least @before of its bytes before that. */
static void keep_tail(struct jit_file *file, const uint8_t *end, size_t before)
{
	file->tail_len = MIN(before, sizeof(file->tail));
	memcpy(file->tail, end - file->tail_len, file->tail_len);
}

/* Reads up to *@want bytes.  Returns 1 if there may be more, and then sets *@want for that. */
static int read_more(struct jit_catalog *catalog, struct jit_file *file, uint64_t size,
		     size_t *want)
{
	uint64_t at = file->at;
	size_t tail = file->tail_len, len = MIN(*want, size - MIN(size, at));
	CLEANUP(free) uint8_t *bytes = xrealloc(NULL, tail + len + 1, 1);
	ssize_t got = file_read_at(file->fd, bytes, tail + len, at - tail), needed;

	if (got < 0)
		return fail_errno("it cannot be read: %m");
	if ((size_t)got < tail || memcmp(bytes, file->tail, tail) != 0) {
		start_over(catalog, file);
		return 1;
	}
	len = got - tail;
	if (!len)
		return 0;
	needed = take_batch((struct batch){ catalog, file, bytes + tail, len,
					    catalog->ended && at + len == size, now_ns() });
	if (needed < 0)
		return (int)needed;
	keep_tail(file, bytes + tail + (file->at - at), tail + (file->at - at));
	if (file->at + needed > size && catalog->ended)
		return fail(EBADMSG, "it is cut short, at byte %" PRIu64, file->at);
	if (file->at + needed > size || (file->at == at && (size_t)needed <= *want))
		return 0;
	*want = MAX(READ_SIZE, (size_t)needed);
	return at + len < size;
}

static bool read_file(struct jit_catalog *catalog, struct jit_file *file, uint64_t limit,
		      uint64_t deadline_ns)
{
	uint64_t began_ns = now_ns();
	size_t want = READ_SIZE;
	struct stat st = { 0 };
	int more = file->fd >= 0 && !file->refused;

	if (more && fstat(file->fd, &st))
		more = fail_errno("it cannot be read: %m");
	if (more > 0 && (uint64_t)st.st_size > limit)
		more = fail(E2BIG, "it is larger than the limit of %d MiB", (int)(limit / MIB));
	if (more > 0 && file->repeated > MAX_REPEATED)
		more = fail(E2BIG, "it has been written anew too often");
	while (more > 0) {
		more = read_more(catalog, file, st.st_size, &want);
		if (more > 0 && now_ns() > deadline_ns)
			return false;
	}
	if (more < 0)
		refuse(catalog, file);
	file->read_ns = began_ns;
	return true;
}

static bool is_replaced(const struct jit_catalog *catalog)
{
	struct stat ours, now;

	return catalog->target->tmp >= 0 &&
	       !fstatat(catalog->target->tmp, basename(catalog->map.path), &now,
			AT_SYMLINK_NOFOLLOW) &&
	       !fstat(catalog->map.fd, &ours) && ours.st_ino != now.st_ino;
}

/*
 * An earlier process with its number may have left lines, and CPython appends to those.  For one that
 * began before the capture the dates say nothing: a board with no battery steps its clock after boot.
 */
static void skip_stale(struct jit_catalog *catalog)
{
	struct jit_file *map = &catalog->map;
	struct stat st;

	if (!catalog->from_ns || fstat(map->fd, &st) ||
	    !jit_target_is_newer(catalog->target, &st.st_mtim))
		return;
	map->at = st.st_size;
	map->tail_len = MIN(map->at, sizeof(map->tail));
	if (file_read_at(map->fd, map->tail, map->tail_len, map->at - map->tail_len) < 0)
		start_over(catalog, map);
}

static void open_map(struct jit_catalog *catalog)
{
	struct jit_file *map = &catalog->map;
	int fd;

	if (map->refused || (map->fd >= 0 && !is_replaced(catalog)))
		return;
	fd = jit_target_open_map(catalog->target, basename(map->path));
	if (fd < 0 && fd != -ENOENT)
		refuse(catalog, map);
	if (fd < 0)
		return;
	/* The tail says whether a new file goes on from the old one. */
	cleanup_close(&map->fd);
	map->fd = fd;
	if (!map->at)
		skip_stale(catalog);
}

bool catalog_update(struct jit_catalog *catalog, uint64_t time_ns, uint64_t deadline_ns)
{
	uint64_t began_ns = now_ns();

	if (catalog->map.read_ns >= time_ns && catalog->dump.read_ns >= time_ns)
		return true;
	open_map(catalog);
	if (!read_file(catalog, &catalog->map, LIMIT_PERF_MAP, deadline_ns))
		return false;
	catalog->map.read_ns = began_ns;
	return read_file(catalog, &catalog->dump, LIMIT_JITDUMP, deadline_ns);
}

void catalog_add_dump(struct jit_catalog *catalog, int fd, char *path)
{
	struct jit_file *dump = &catalog->dump;

	cleanup_close(&dump->fd);
	free(dump->path);
	dump->fd = MAX(fd, -1);
	dump->path = path;
	dump->read_ns = 0;
	if (fd >= 0 || dump->refused)
		return;
	failure_set("it was gone before it could be opened");
	refuse(catalog, dump);
}

static void copy_file(struct jit_catalog *catalog, struct jit_file *file)
{
	ssize_t len;

	if (file->fd < 0 || file->at > MAX_COPIED || jit_account_is_full(catalog->account))
		return;
	len = file_read_at(file->fd, buffer_extend(&file->copy, file->at), file->at, 0);
	file->copy.len = MAX(len, 0);
	close(TAKE_FD(file->fd));
	charge(catalog, file->copy.room);
}

void catalog_let_go(struct jit_catalog *catalog)
{
	copy_file(catalog, &catalog->map);
	copy_file(catalog, &catalog->dump);
	catalog->map.read_ns = catalog->dump.read_ns = TIME_NEVER;
}

bool catalog_has_code(const struct jit_catalog *catalog, const struct jit_piece *piece)
{
	return piece->kind >= PIECE_DATED ||
	       (piece->kind == PIECE_TRAMPOLINE && piece->size == catalog->trampoline_size);
}

static bool read_again(const struct jit_file *file, uint8_t *to, size_t len, uint64_t at)
{
	if (file->fd >= 0)
		return file_read_at(file->fd, to, len, at) == (ssize_t)len;
	return at + len <= file->copy.len && memcpy(to, file->copy.bytes + at, len);
}

const uint8_t *catalog_load(const struct jit_catalog *catalog, const struct jit_piece *piece,
			    struct buffer *text)
{
	size_t len = piece->name_size + (piece->kind >= PIECE_DATED ? piece->size : 0);
	uint8_t *bytes;

	text->len = 0;
	bytes = buffer_extend(text, len + 1);
	bytes[len] = '\0';
	if (!piece->name_size ||
	    !read_again(piece->kind >= PIECE_DATED ? &catalog->dump : &catalog->map, bytes, len,
			piece->at) ||
	    checksum(0, bytes, len) != piece->crc)
		return NULL;
	if (piece->name_size > LIMIT_JIT_NAME)
		bytes[LIMIT_JIT_NAME] = '\0';
	return piece->kind == PIECE_TRAMPOLINE ? catalog->trampoline : bytes + piece->name_size;
}

void catalog_init(struct jit_catalog *catalog)
{
	catalog->map.fd = catalog->dump.fd = -1;
	catalog->map.path = xasprintf("/tmp/perf-%d.map", catalog->target->own_pid);
}

void catalog_clear(struct jit_catalog *catalog)
{
	struct piece_bucket *bucket = catalog->buckets;

	HASH_CLEAR(hh, catalog->buckets);
	for (struct piece_bucket *next; bucket; bucket = next) {
		next = bucket->hh.next;
		free(bucket->pieces);
		free(bucket);
	}
	cleanup_close(&catalog->map.fd);
	cleanup_close(&catalog->dump.fd);
	buffer_clear(&catalog->map.copy);
	buffer_clear(&catalog->dump.copy);
	free(catalog->map.path);
	free(catalog->dump.path);
	free(catalog->pieces);
	jit_account_refund(catalog->account, catalog->memory);
}
