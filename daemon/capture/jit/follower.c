// SPDX-License-Identifier: MIT
#include "capture/jit/follower.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>
#include <utlist.h>

#include "util/log.h"
#include "util/text.h"
#include "util/thread.h"
#include "process/jit/attach.h"
#include "process/lineage.h"
#include "capture/jit/reader.h"
#include "capture/sideband/image-cache.h"

/* A process's files are polled at these intervals: the first after it has mapped code. */
#define FIRST_POLL_NS (2 * NSEC_PER_MSEC)
#define BUSY_POLL_NS (50 * NSEC_PER_MSEC)
#define IDLE_POLL_NS NSEC_PER_SEC
#define FLUSH_NS NSEC_PER_SEC
#define MAX_READERS 1024
/* A reader has up to six descriptors, and all together may take half of them. */
#define READER_DESCRIPTORS 12
/* Any user can cause these, and they must leave room for others. */
#define MAX_WARNINGS 16
#define MAX_LOGGED 1000

struct followed {
	int32_t pid;
	struct jit_reader *reader; /* with a reference */
	UT_hash_handle hh; /* while it runs */

	/* Under the shared lock. */
	bool is_chosen; /* by the filter, so its files are worth reading before trace asks */
	uint64_t due_ns, interval_ns, polled_ns;
	struct followed *prev, *next;
};

struct jit_follower {
	struct addr_spaces *spaces;
	struct jit_shared *shared;
	struct followed *running;
	size_t nr_warnings;
	bool has_thread;
	pthread_t thread;

	/* Under the shared lock.  Only the thread removes from the list. */
	struct followed *all;
	struct followed
		*finished; /* the thread's own: those whose files have been read to the end */
	pthread_cond_t wake, polled;
	bool stopping;
};

static void wait_until(pthread_cond_t *cond, pthread_mutex_t *lock, uint64_t time_ns)
{
	const struct timespec deadline = { time_ns / NSEC_PER_SEC, time_ns % NSEC_PER_SEC };

	pthread_cond_timedwait(cond, lock, &deadline);
}

static bool has_ended(const struct followed *f)
{
	return __atomic_load_n(&f->reader->code.life.until_ns, __ATOMIC_ACQUIRE) != TIME_NEVER;
}

/* With the lock, which it gives up meanwhile. */
static void poll_one(struct jit_follower *follower, struct followed *f)
{
	bool reads = f->is_chosen || has_ended(f), is_busy;
	uint64_t began_ns = now_ns();

	f->due_ns = TIME_NEVER;
	pthread_mutex_unlock(&follower->shared->lock);
	is_busy = reader_poll(f->reader, reads);
	pthread_mutex_lock(&follower->shared->lock);
	f->polled_ns = is_busy && has_ended(f) ? f->polled_ns : began_ns;
	f->interval_ns = MIN(f->interval_ns * 3 / 2, is_busy ? BUSY_POLL_NS : IDLE_POLL_NS);
	f->due_ns = MIN(f->due_ns, now_ns() + f->interval_ns);
	if (__atomic_load_n(&f->reader->finished, __ATOMIC_RELAXED)) {
		DL_DELETE(follower->all, f);
		DL_APPEND(follower->finished, f);
	}
}

/* The thread has the last reference to each, because freeing a million pieces takes long. */
static void release(struct followed **list, bool only_unused)
{
	struct followed *f, *next;

	DL_FOREACH_SAFE(*list, f, next) {
		if (only_unused && __atomic_load_n(&f->reader->code.refs, __ATOMIC_ACQUIRE) > 1)
			continue;
		DL_DELETE(*list, f);
		jit_code_put(&f->reader->code);
		free(f);
	}
}

static void run(void *context)
{
	struct jit_follower *follower = context;
	uint64_t released_ns = 0;

	pthread_mutex_lock(&follower->shared->lock);
	while (!follower->stopping) {
		uint64_t due_ns = now_ns() + IDLE_POLL_NS;
		struct followed *f, *next;

		if (now_ns() - released_ns >= IDLE_POLL_NS) {
			pthread_mutex_unlock(&follower->shared->lock);
			release(&follower->finished, true);
			released_ns = now_ns();
			pthread_mutex_lock(&follower->shared->lock);
		}
		DL_FOREACH_SAFE(follower->all, f, next) {
			if (f->due_ns <= now_ns() && !follower->stopping)
				poll_one(follower, f);
		}
		pthread_cond_broadcast(&follower->polled);
		DL_FOREACH(follower->all, f)
			due_ns = MIN(due_ns, f->due_ns);
		/* Those that are idle are polled together. */
		if (due_ns > now_ns() + 2 * BUSY_POLL_NS)
			due_ns = roundup(due_ns, IDLE_POLL_NS / 4);
		if (!follower->stopping)
			wait_until(&follower->wake, &follower->shared->lock, due_ns);
	}
	pthread_mutex_unlock(&follower->shared->lock);
}

static void poll_soon(struct jit_follower *follower, struct followed *f)
{
	uint64_t due_ns = now_ns() + FIRST_POLL_NS;

	pthread_mutex_lock(&follower->shared->lock);
	f->interval_ns = FIRST_POLL_NS;
	if (f->due_ns > due_ns) {
		f->due_ns = due_ns;
		pthread_cond_signal(&follower->wake);
	}
	pthread_mutex_unlock(&follower->shared->lock);
}

static struct followed *find(const struct jit_follower *follower, int32_t pid)
{
	struct followed *f;

	HASH_FIND_INT(follower->running, &pid, f);
	return f;
}

static bool has_room(const struct jit_follower *follower)
{
	struct rlimit files = { RLIM_INFINITY };
	size_t count = HASH_COUNT(follower->running);

	getrlimit(RLIMIT_NOFILE, &files);
	return count < MAX_READERS && count < files.rlim_cur / READER_DESCRIPTORS;
}

static void warn(struct jit_follower *follower, const char *why)
{
	pthread_mutex_lock(&follower->shared->lock);
	quality_warn(&follower->shared->quality, "the JIT code of some processes is not read: %s",
		     why);
	pthread_mutex_unlock(&follower->shared->lock);
}

static struct followed *follow(struct jit_follower *follower, const struct record *record,
			       struct jit_reader *parent)
{
	struct process *process = addr_spaces_process(follower->spaces, record->pid);
	struct followed *f;

	if (!process)
		return NULL;
	if (!has_room(follower)) {
		warn(follower, "too many of them are running; raise LimitNOFILE, or set a filter");
		return NULL;
	}
	if (!follower->has_thread && thread_start(&follower->thread, "csmon-jit", run, follower)) {
		warn(follower, failure());
		return NULL;
	}
	follower->has_thread = true;
	f = xcalloc(1, sizeof(*f));
	f->pid = record->pid;
	f->reader = reader_new(follower->shared, f->pid, process->comm, record->time_ns, parent);
	f->is_chosen = process_is_chosen(follower->spaces, process);
	f->due_ns = TIME_NEVER;
	addr_spaces_add_jit(follower->spaces, process, &f->reader->code);
	HASH_ADD_INT(follower->running, pid, f);
	pthread_mutex_lock(&follower->shared->lock);
	DL_APPEND(follower->all, f);
	pthread_mutex_unlock(&follower->shared->lock);
	poll_soon(follower, f);
	return f;
}

/* From then on, the thread may free it. */
static void end(struct jit_follower *follower, struct followed *f, uint64_t time_ns)
{
	if (!f)
		return;
	HASH_DEL(follower->running, f); /* NOLINT(clang-analyzer-core.NullDereference) */
	poll_soon(follower, f);
	__atomic_store_n(&f->reader->code.life.until_ns, MIN(time_ns, TIME_NEVER - 1),
			 __ATOMIC_RELEASE);
}

/* A runtime announces it by mapping it as executable. */
static bool is_jitdump(const struct record *mmap)
{
	return mmap->file->inode && !fnmatch("jit-[0-9]*.dump*", basename(mmap->file->path), 0);
}

static bool is_kernel_page(const struct record *mmap)
{
	static const char *const names[] = { "[uprobes]", "[vsyscall]", "[sigpage]", "[vectors]" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (!strcmp(mmap->file->path, names[i]))
			return true;
	}
	return false;
}

static void note_mapping(struct jit_follower *follower, struct followed *f,
			 const struct record *mmap, const struct image *image)
{
	bool is_dump = is_jitdump(mmap);

	if (!is_dump && (!image_may_hold_jit(image) || is_kernel_page(mmap)))
		return;
	f = f ?: follow(follower, mmap, NULL);
	if (!f)
		return;
	if (is_dump)
		reader_note_dump(f->reader, image_cache_open(mmap),
				 text_printable(mmap->file->path));
	else
		reader_note_mapping(f->reader, mmap);
	poll_soon(follower, f);
}

void jit_follower_note(struct jit_follower *follower, const struct record *record,
		       const struct image *image)
{
	struct followed *f = find(follower, record->pid), *parent;

	if (record->kind == RECORD_MMAP && record->pid > 0) {
		note_mapping(follower, f, record, image);
	} else if (record->kind == RECORD_FORK && record->pid != record->parent_pid) {
		end(follower, f, record->time_ns);
		parent = find(follower, record->parent_pid);
		if (parent)
			follow(follower, record, parent->reader);
	} else if (record->kind == RECORD_LOST) {
		while (follower->running) {
			follower->running->reader->interrupted = true;
			end(follower, follower->running, record->time_ns);
		}
	} else if (f && (record->kind == RECORD_EXEC ||
			 !addr_spaces_process(follower->spaces, record->pid))) {
		end(follower, f, record->time_ns);
	}
}

void jit_follower_note_write(struct jit_follower *follower, const struct record *write)
{
	struct followed *f = find(follower, write->pid);

	if (f)
		reader_note_mapping(f->reader, write);
}

void jit_follower_advance(struct jit_follower *follower, uint64_t time_ns)
{
	struct jit_shared *shared = follower->shared;

	pthread_mutex_lock(&shared->lock);
	shared->applied_ns = time_ns;
	shared->stalled = false;
	pthread_cond_broadcast(&shared->advanced);
	pthread_mutex_unlock(&shared->lock);
}

static bool all_polled_since(const struct jit_follower *follower, uint64_t time_ns)
{
	const struct followed *f = follower->all;

	while (f && f->polled_ns >= time_ns)
		f = f->next;
	return !f;
}

void jit_follower_flush(struct jit_follower *follower)
{
	struct jit_shared *shared = follower->shared;
	uint64_t began_ns = now_ns();

	pthread_mutex_lock(&shared->lock);
	shared->stalled = true;
	pthread_cond_broadcast(&shared->advanced);
	while (!all_polled_since(follower, began_ns) && now_ns() < began_ns + FLUSH_NS) {
		for (struct followed *f = follower->all; f; f = f->next)
			f->due_ns = f->polled_ns < began_ns ? 0 : f->due_ns;
		pthread_cond_signal(&follower->wake);
		wait_until(&follower->polled, &shared->lock, began_ns + FLUSH_NS);
	}
	pthread_mutex_unlock(&shared->lock);
}

void jit_follower_take_warnings(struct jit_follower *follower, struct quality *quality)
{
	struct quality *new = &follower->shared->quality;

	pthread_mutex_lock(&follower->shared->lock);
	for (size_t i = 0; i < new->nr_warnings; i++) {
		if (quality->nr_warnings < MAX_WARNINGS)
			quality_warn(quality, "%s", new->warnings[i]);
		else if (follower->nr_warnings++ < MAX_LOGGED)
			log_warning("%s", new->warnings[i]);
	}
	quality_clear(new);
	pthread_mutex_unlock(&follower->shared->lock);
}

struct jit_follower *jit_follower_new(struct addr_spaces *spaces)
{
	struct jit_follower *follower = xcalloc(1, sizeof(*follower));
	pthread_condattr_t monotonic;

	follower->spaces = spaces;
	follower->shared = jit_shared_new();
	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&follower->wake, &monotonic);
	pthread_cond_init(&follower->polled, &monotonic);
	return follower;
}

int jit_follower_fd(const struct jit_follower *follower)
{
	return follower->shared->wake;
}

void jit_follower_free(struct jit_follower *follower)
{
	if (!follower)
		return;
	pthread_mutex_lock(&follower->shared->lock);
	follower->stopping = follower->shared->stalled = true;
	pthread_cond_broadcast(&follower->shared->advanced);
	pthread_cond_signal(&follower->wake);
	pthread_mutex_unlock(&follower->shared->lock);
	if (follower->has_thread)
		pthread_join(follower->thread, NULL);
	HASH_CLEAR(hh, follower->running);
	release(&follower->all, false);
	release(&follower->finished, false);
	jit_shared_put(follower->shared);
	free(follower);
}
