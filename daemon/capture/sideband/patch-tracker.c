// SPDX-License-Identifier: MIT
#include "capture/sideband/patch-tracker.h"

#include <string.h>

#include "process/jit/code.h"
#include "capture/sideband/memory-writes.h"
#include "capture/sideband/patch-queue.h"
#include "capture/sideband/patched.h"

#define WORD sizeof(uint32_t)
#define MAX_PROTECTED 64

struct tracked {
	int32_t pid;
	bool has_patches;
	uint64_t clean_ns; /* all of its patches from before this are known */
	struct code_change changed; /* its code that was writable has been left alone since */
	/* It was written to somewhere, after the one time and before the other. */
	uint64_t first_written_ns, written_ns;
	struct ranges explained; /* private pages whose bytes are known */
	UT_hash_handle hh;
};

struct patch_tracker {
	struct revision *revision;
	struct patched patched;
	struct patch_queue queue;
	struct memory_writes *writes; /* may be NULL */
	record_handler on_jit_write;
	void *context;
	struct tracked *by_pid;
	uint64_t lost_ns; /* side-band was last lost, and with it all patches */

	/* From the module, until the record of their mprotect() comes. */
	struct protected_page {
		int32_t pid;
		uint64_t address;
		uint8_t bytes[IMAGE_PAGE];
	} * protected[MAX_PROTECTED];
	size_t nr_protected;
};

static struct tracked *find_tracked(const struct patch_tracker *tracker, int32_t pid)
{
	struct tracked *tracked;

	HASH_FIND_INT(tracker->by_pid, &pid, tracked);
	return tracked;
}

/* Whether the module has reported every write to it. */
static bool writes_are_known(const struct patch_tracker *tracker, const struct tracked *tracked)
{
	return tracked->clean_ns >= MAX(tracker->queue.complete_ns, tracker->lost_ns);
}

static bool has_unchecked_write(const struct tracked *tracked)
{
	return tracked && tracked->written_ns > tracked->clean_ns;
}

static void add_unchecked_write(struct tracked *tracked, uint64_t since_ns)
{
	if (!has_unchecked_write(tracked))
		tracked->first_written_ns = since_ns;
	tracked->written_ns = now_ns();
}

static void on_written(void *context, int32_t pid, uint64_t since_ns)
{
	add_unchecked_write(find_tracked(context, pid), since_ns);
}

static struct tracked *track(struct patch_tracker *tracker, int32_t pid)
{
	struct tracked *tracked = find_tracked(tracker, pid);

	if (tracked)
		return tracked;
	tracked = xcalloc(1, sizeof(*tracked));
	tracked->pid = pid;
	HASH_ADD_INT(tracker->by_pid, pid, tracked);
	memory_writes_add(tracker->writes, pid);
	return tracked;
}

void patch_tracker_forget(struct patch_tracker *tracker, int32_t pid)
{
	struct tracked *tracked = find_tracked(tracker, pid);

	if (!tracked)
		return;
	memory_writes_remove(tracker->writes, pid);
	HASH_DEL(tracker->by_pid, tracked); /* NOLINT(clang-analyzer-core.NullDereference) */
	ranges_clear(&tracked->explained);
	free(tracked);
}

/* @file is widened to whole pages. */
static void give_up(struct patch_tracker *tracker, struct tracked *tracked, uint64_t time_ns,
		    const struct mapping *file, bool is_late)
{
	uint64_t into = file->start % IMAGE_PAGE;
	const struct mapping stand_in = { file->start - into, roundup(file->end, IMAGE_PAGE),
					  file->offset - into,
					  image_stand_in(file->image, PATCH_FOUND) };

	tracked->has_patches = true;
	if (is_late)
		revise(tracker->revision, tracked->pid, (struct lifetime){ time_ns, TIME_NEVER },
		       &stand_in);
	else
		addr_spaces_map(tracker->patched.spaces, time_ns, tracked->pid, &stand_in);
}

static void set_bytes(struct patch_tracker *tracker, struct tracked *tracked,
		      const struct code_span *span, struct code_change change, const uint8_t *bytes)
{
	uint64_t page = span->file.start - span->file.start % IMAGE_PAGE;

	tracked->has_patches = true;
	if (!patched_set(&tracker->patched, span, change, bytes)) {
		give_up(tracker, tracked, MAX(change.time_ns, span->last_ns), &span->file, false);
	} else if (!ranges_overlap(&tracked->explained, page, page + 1)) {
		ranges_add(&tracked->explained, page, page + IMAGE_PAGE);
		ranges_merge(&tracked->explained, 0);
	}
}

static bool may_hold_jit(void *unused, const struct image *image)
{
	return image_may_hold_jit(image);
}

static void pass_on_jit_write(struct patch_tracker *tracker, const struct csmon_patch *patch,
			      uint64_t end)
{
	const struct record write = { .pid = patch->pid,
				      .tid = patch->tid,
				      .time_ns = patch->time_ns,
				      .start = patch->address - patch->address % IMAGE_PAGE,
				      .end = end };
	size_t count;

	free(visible_parts(addr_spaces_process(tracker->patched.spaces, write.pid),
			   &(struct part_query){ write.start, end, TIME_NEVER, may_hold_jit },
			   &count));
	if (count)
		tracker->on_jit_write(tracker->context, &write);
}

/* The bytes lie within one IMAGE_PAGE. */
static void take_write(struct patch_tracker *tracker, struct tracked *tracked,
		       const struct csmon_patch *patch, const uint8_t *bytes)
{
	uint64_t into = patch->address % WORD, start = patch->address - into;
	const struct code_change change = { patch->time_ns, patch->tid };
	struct code_span span;
	uint8_t code[IMAGE_PAGE];

	if (!patched_span(&tracker->patched, tracked->pid, start,
			  roundup(patch->address + patch->size, WORD), &span)) {
		pass_on_jit_write(tracker, patch, patch->address + patch->size);
		return;
	}
	if (span.unknown) {
		tracked->changed = change;
		return;
	}
	memcpy(code, span.bytes, span.file.end - start);
	memcpy(code + into, bytes, patch->size);
	set_bytes(tracker, tracked, &span, change, code);
}

/* Neither the bytes nor the very moment of such a write are known. */
static void take_poke(struct patch_tracker *tracker, struct tracked *tracked,
		      const struct csmon_patch *patch, const uint8_t *bytes)
{
	struct part_query query = { .since_ns = TIME_NEVER };
	CLEANUP(free) struct region *parts = NULL;
	uint64_t length, last;
	size_t count;

	memcpy(&length, bytes, sizeof(length));
	last = patch->address + MIN(length - 1, UINT64_MAX - patch->address);
	query.start = patch->address - patch->address % IMAGE_PAGE;
	query.end = MIN(last | (IMAGE_PAGE - 1), UINT64_MAX - 1) + 1;
	parts = visible_parts(addr_spaces_process(tracker->patched.spaces, tracked->pid), &query,
			      &count);
	for (size_t i = 0; i < count; i++) {
		struct mapping *part = &parts[i].mapping;
		struct image *file = patched_file(&tracker->patched, part->image);

		if (!image_is_file(file))
			continue;
		part->image = image_stand_in(file, PATCH_FOUND);
		tracked->has_patches = true;
		patched_map(&tracker->patched, tracked->pid, *part,
			    (struct code_change){ patch->time_ns, patch->tid },
			    parts[i].life.from_ns);
	}
	pass_on_jit_write(tracker, patch, query.end);
}

/* A page that has been read-only since ->changed, or that was never writable. */
static void take_private_page(struct patch_tracker *tracker, struct tracked *tracked,
			      const struct code_span *span, const uint8_t *bytes)
{
	enum span_change change = span_compare(span, bytes);
	bool explained = ranges_overlap(&tracked->explained, span->file.start, span->file.end);

	if (span->unknown && has_unchecked_write(tracked))
		give_up(tracker, tracked, span->last_ns, &span->file, false);
	else if (span->unknown)
		set_bytes(tracker, tracked, span, tracked->changed, bytes);
	else if (has_unchecked_write(tracked) || change == SPAN_CHANGED ||
		 (change == SPAN_SAME && !explained))
		give_up(tracker, tracked, MAX(tracked->clean_ns, span->first_ns), &span->file,
			true);
	else if (change == SPAN_NEW_UPROBES)
		set_bytes(tracker, tracked, span, (struct code_change){ 0 }, bytes);
}

static void keep_protected(struct patch_tracker *tracker, const struct csmon_patch *patch,
			   const uint8_t *bytes)
{
	struct protected_page *page;

	if (tracker->nr_protected == MAX_PROTECTED)
		return;
	page = tracker->protected[tracker->nr_protected++] = xcalloc(1, sizeof(*page));
	page->pid = patch->pid;
	page->address = patch->address;
	memcpy(page->bytes, bytes, IMAGE_PAGE);
}

static bool find_page(const struct patch_tracker *tracker, int32_t pid, uint64_t address,
		      struct code_span *span)
{
	return patched_span(&tracker->patched, pid, address, address + IMAGE_PAGE, span);
}

/* @patch lies within one IMAGE_PAGE. */
static void take_report(struct patch_tracker *tracker, struct tracked *tracked,
			const struct csmon_patch *patch, const uint8_t *bytes)
{
	struct code_span span;

	if (patch->kind == CSMON_PATCH_WRITE)
		take_write(tracker, tracked, patch, bytes);
	else if (patch->kind == CSMON_PATCH_PROTECTED)
		keep_protected(tracker, patch, bytes);
	else if (patch->kind == CSMON_PATCH_EXIT &&
		 find_page(tracker, patch->pid, patch->address, &span))
		take_private_page(tracker, tracked, &span, bytes);
}

static void report_loss(struct patch_tracker *tracker)
{
	tracker->queue.lost = false;
	tracker->revision->misled = true;
	quality_warn(&tracker->revision->quality,
		     "code was patched in memory faster than that could be followed, so some "
		     "trace may be miscounted");
}

void patch_tracker_advance(struct patch_tracker *tracker, uint64_t time_ns)
{
	struct csmon_patch patch;
	const uint8_t *bytes;

	while ((bytes = patch_queue_take(&tracker->queue, time_ns, &patch))) {
		struct tracked *tracked = find_tracked(tracker, patch.pid);

		if (tracked && patch.kind == CSMON_PATCH_POKE) {
			take_poke(tracker, tracked, &patch, bytes);
			continue;
		}
		for (uint32_t left = patch.size; tracked && left; left -= patch.size) {
			patch.size = MIN(left, IMAGE_PAGE - patch.address % IMAGE_PAGE);
			take_report(tracker, tracked, &patch, bytes);
			patch.address += patch.size;
			bytes += patch.size;
		}
	}
	if (tracker->queue.lost)
		report_loss(tracker);
}

/* Any of its code may be what was written. */
static void distrust_all(struct patch_tracker *tracker, struct tracked *tracked, uint64_t end_ns)
{
	uint64_t time_ns = MIN(tracked->first_written_ns, end_ns);
	size_t count;
	CLEANUP(free)
	struct region *parts =
		visible_parts(addr_spaces_process(tracker->patched.spaces, tracked->pid),
			      &(struct part_query){ 0, UINT64_MAX, TIME_NEVER }, &count);

	for (size_t i = 0; i < count; i++) {
		struct mapping stand_in = parts[i].mapping;

		if (!image_is_file(image_original(stand_in.image)))
			continue;
		stand_in.image = image_stand_in(image_original(stand_in.image), PATCH_UNCHECKED);
		revise(tracker->revision, tracked->pid,
		       (struct lifetime){ MAX(time_ns, parts[i].life.from_ns), end_ns }, &stand_in);
	}
	tracked->written_ns = 0;
}

void patch_tracker_prepare(struct patch_tracker *tracker, const struct record *record)
{
	const struct process *process = addr_spaces_process(tracker->patched.spaces, record->pid);
	struct tracked *tracked = find_tracked(tracker, record->pid);

	memory_writes_read(tracker->writes, on_written, tracker);
	if (process && has_unchecked_write(tracked) &&
	    (record->kind == RECORD_EXEC ||
	     (record->kind == RECORD_EXIT && process->nr_alive == 1)))
		distrust_all(tracker, tracked, record->time_ns);
}

static bool is_unknown(void *unused, const struct image *image)
{
	return image_patch_kind(image) == PATCH_WRITABLE;
}

static struct region *unknown_parts(const struct patch_tracker *tracker, int32_t pid,
				    uint64_t start, uint64_t end, size_t *count)
{
	return visible_parts(addr_spaces_process(tracker->patched.spaces, pid),
			     &(struct part_query){ start, end, TIME_NEVER, is_unknown }, count);
}

static void note_change(struct tracked *tracked, const struct record *mmap)
{
	if (mmap->time_ns >= tracked->changed.time_ns)
		tracked->changed = (struct code_change){ mmap->time_ns, mmap->tid };
}

void patch_tracker_writable(struct patch_tracker *tracker, const struct record *mmap)
{
	struct tracked *tracked = find_tracked(tracker, mmap->pid);
	size_t count = 0;

	if (tracked && tracked->has_patches)
		free(unknown_parts(tracker, mmap->pid, mmap->start, mmap->end, &count));
	if (count)
		note_change(tracked, mmap);
}

int patch_tracker_distrust(struct patch_tracker *tracker, const struct record *mmap,
			   const struct mapping *file)
{
	struct tracked *tracked = track(tracker, mmap->pid);

	tracked->has_patches = true;
	note_change(tracked, mmap);
	patched_keep_original(&tracker->patched, image_original(file->image));
	return patched_map(&tracker->patched, mmap->pid,
			   stand_in_for(file, 0, UINT64_MAX, PATCH_WRITABLE),
			   (struct code_change){ mmap->time_ns, mmap->tid }, 0);
}

/* Takes the pages of the process that @record is about; all of them, if it is about a loss. */
static void take_protected(struct patch_tracker *tracker, const struct record *record)
{
	struct code_span span;
	size_t kept = 0;

	for (size_t i = 0; i < tracker->nr_protected; i++) {
		struct protected_page *page = tracker->protected[i];

		if (page->pid != record->pid && record->kind != RECORD_LOST) {
			tracker->protected[kept++] = page;
			continue;
		}
		if (record->kind == RECORD_MMAP && !record->writable &&
		    page->address >= record->start && page->address < record->end &&
		    find_page(tracker, page->pid, page->address, &span))
			set_bytes(tracker, track(tracker, page->pid), &span,
				  (struct code_change){ record->time_ns, record->tid },
				  page->bytes);
		free(page);
	}
	tracker->nr_protected = kept;
}

/* From @time_ns on, @tracked has the memory of @parent, or with NULL a new one. */
static void start_over(struct tracked *tracked, const struct tracked *parent, uint64_t time_ns)
{
	ranges_clear(&tracked->explained);
	if (parent)
		ranges_add_all(&tracked->explained, &parent->explained);
	ranges_merge(&tracked->explained, 0);
	tracked->has_patches = parent && parent->has_patches;
	tracked->clean_ns = parent ? parent->clean_ns : time_ns;
	tracked->changed = (struct code_change){ time_ns };
	tracked->first_written_ns = 0;
	tracked->written_ns = has_unchecked_write(parent) ? time_ns : 0;
}

static void lose_patches(struct patch_tracker *tracker, const struct record *loss)
{
	tracker->lost_ns = loss->until_ns;
	for (struct tracked *tracked = tracker->by_pid; tracked; tracked = tracked->hh.next) {
		if (tracked->has_patches)
			add_unchecked_write(tracked, loss->time_ns);
	}
}

void patch_tracker_note(struct patch_tracker *tracker, const struct record *record)
{
	const struct tracked *parent;

	if (record->kind == RECORD_LOST) {
		lose_patches(tracker, record);
		take_protected(tracker, record);
	} else if (!addr_spaces_process(tracker->patched.spaces, record->pid)) {
		take_protected(tracker, record);
		patch_tracker_forget(tracker, record->pid);
	} else if (record->kind == RECORD_MMAP) {
		track(tracker, record->pid);
		patch_tracker_writable(tracker, record);
		take_protected(tracker, record);
	} else if (record->kind == RECORD_EXEC) {
		start_over(track(tracker, record->pid), NULL, record->time_ns);
	} else if (record->kind == RECORD_FORK && record->pid != record->parent_pid) {
		parent = find_tracked(tracker, record->parent_pid);
		start_over(track(tracker, record->pid), parent, parent ? record->time_ns : 0);
	}
}

bool patch_tracker_has_patches(const struct patch_tracker *tracker, int32_t pid)
{
	const struct tracked *tracked = find_tracked(tracker, pid);

	return tracked && tracked->has_patches;
}

struct image *patch_tracker_file(const struct patch_tracker *tracker, struct image *image)
{
	return patched_file(&tracker->patched, image);
}

bool patch_tracker_suspects(struct patch_tracker *tracker, int32_t pid)
{
	return has_unchecked_write(find_tracked(tracker, pid));
}

void patch_tracker_plan(struct patch_tracker *tracker, struct inspection *inspection)
{
	const struct tracked *tracked = track(tracker, inspection->pid);

	inspection->seeks_private = !writes_are_known(tracker, tracked);
	inspection->clean_ns = tracked->clean_ns;
	if (!tracked->has_patches)
		return;
	ranges_add_all(&inspection->explained, &tracked->explained);
	ranges_merge(&inspection->explained, 0);
	inspection->unknown = unknown_parts(tracker, tracked->pid, 0, UINT64_MAX,
					    &inspection->nr_unknown);
	for (size_t i = 0; i < inspection->nr_unknown; i++) {
		struct mapping *mapping = &inspection->unknown[i].mapping;

		mapping->image = image_get(patched_file(&tracker->patched, mapping->image));
	}
}

/* What no write has touched is the file's again, unless other code has been put there. */
static void restore(struct patch_tracker *tracker, const struct tracked *tracked,
		    const struct mapping *file)
{
	size_t count;
	CLEANUP(free)
	struct region *parts = unknown_parts(tracker, tracked->pid, file->start, file->end, &count);

	for (size_t i = 0; i < count; i++) {
		struct mapping *part = &parts[i].mapping;

		part->image = patched_file(&tracker->patched, part->image);
		if (same_code(part, file))
			patched_map(&tracker->patched, tracked->pid, *part, tracked->changed,
				    parts[i].life.from_ns);
	}
}

struct cause_search {
	const struct mapping *file;
	bool found;
};

static void check_cause(void *context, const struct map_hit *hit)
{
	const struct mapping *mapping = &hit->entry->region.mapping;
	enum patch_kind kind = image_patch_kind(mapping->image);
	struct cause_search *search = context;

	search->found |= (kind == PATCH_FOUND || kind == PATCH_WRITABLE) &&
			 mapping->start <= search->file->start && mapping->end >= search->file->end;
}

/* Whether all of @file was writable, or left out for a write, at some time since the inspection began. */
static bool has_known_cause(struct patch_tracker *tracker, const struct inspection *done,
			    const struct mapping *file)
{
	const struct map_query query = { file->start, file->end, { done->start_ns, TIME_NEVER } };
	const struct process *process = find_process(tracker->patched.spaces, done->pid);
	struct cause_search search = { file };

	if (process)
		map_table_find(process->maps, &query, check_cause, &search);
	return search.found;
}

/* The code is no longer there, or there was too much of it to read. */
static void give_up_unread(struct patch_tracker *tracker, const struct inspection *done,
			   const struct mapping *file)
{
	const struct mapping stand_in = stand_in_for(file, 0, UINT64_MAX, PATCH_FOUND);
	const struct region *then = region_at(done->regions, done->nr_regions, file->start);
	size_t count;
	CLEANUP(free)
	struct region *regions = live_regions(tracker->patched.spaces, done->pid, &count);
	const struct region *now = region_at(regions, count, file->start);
	bool remains = now && same_code(&now->mapping, &then->mapping);

	/* If it was made writable meanwhile, that is why it is private. */
	if (now ? region_has_code(now) : !has_known_cause(tracker, done, file))
		revise(tracker->revision, done->pid,
		       (struct lifetime){ MAX(done->clean_ns, then->life.from_ns),
					  remains ? TIME_NEVER :
					  now	  ? now->life.from_ns :
						    now_ns() },
		       &stand_in);
}

static void apply_finding(struct patch_tracker *tracker, const struct inspection *done,
			  const struct finding *found, bool before_trace)
{
	struct tracked *tracked = find_tracked(tracker, done->pid);
	struct code_span span;
	bool remains = tracked && found->bytes &&
		       find_page(tracker, done->pid, found->file.start, &span) &&
		       same_code(&span.file, &found->file);

	if (found->was_writable && (!tracked || tracked->changed.time_ns >= done->start_ns))
		return;
	if (found->was_writable && !found->is_private)
		restore(tracker, tracked, &found->file);
	else if (remains && span.unknown != found->was_writable)
		return;
	else if (remains && before_trace)
		set_bytes(tracker, tracked, &span, (struct code_change){ 0 }, found->bytes);
	else if (remains)
		take_private_page(tracker, tracked, &span, found->bytes);
	else if (!found->was_writable &&
		 (!found->bytes ||
		  !ranges_overlap(&done->explained, found->file.start, found->file.end)))
		give_up_unread(tracker, done, &found->file);
}

void patch_tracker_apply(struct patch_tracker *tracker, const struct inspection *done,
			 bool before_trace)
{
	struct tracked *tracked = find_tracked(tracker, done->pid);

	memory_writes_read(tracker->writes, on_written, tracker);
	for (size_t i = 0; i < done->nr_findings; i++)
		apply_finding(tracker, done, &done->findings[i], before_trace);
	if (!tracked)
		return;
	tracked->has_patches |= done->nr_findings > 0;
	if (done->finished && (done->seeks_private || writes_are_known(tracker, tracked)))
		tracked->clean_ns = MAX(tracked->clean_ns, done->start_ns);
}

void patch_tracker_prune(struct patch_tracker *tracker)
{
	patched_prune(&tracker->patched);
}

struct patch_tracker *patch_tracker_new(struct revision *revision, bool few_processes,
					record_handler on_jit_write, void *context)
{
	struct patch_tracker *tracker = xcalloc(1, sizeof(*tracker));

	tracker->revision = revision;
	tracker->patched.spaces = revision->spaces;
	tracker->on_jit_write = on_jit_write;
	tracker->context = context;
	if (!patch_queue_open(&tracker->queue) && few_processes)
		tracker->writes = memory_writes_new();
	return tracker;
}

void patch_tracker_free(struct patch_tracker *tracker)
{
	while (tracker->by_pid)
		patch_tracker_forget(tracker, tracker->by_pid->pid); /* NOLINT(clang-analyzer-*) */
	while (tracker->nr_protected)
		free(tracker->protected[--tracker->nr_protected]);
	memory_writes_free(tracker->writes);
	patch_queue_close(&tracker->queue);
	patched_clear(&tracker->patched);
	free(tracker);
}
