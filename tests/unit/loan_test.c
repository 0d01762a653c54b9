// SPDX-License-Identifier: MIT
/* Chunks whose bytes stay in a ring or a file, on their way through history and into snapshots. */
#include "support/unit.h"

#include <fcntl.h>
#include <unistd.h>

#include "storage/lazy.h"
#include "service/monitor.h"
#include "support/sample.h"
#include "support/scratch.h"

#define SEED 5
#define SIZE (256 * KIB)
#define SLOTS 4

/* A source that lends a few slots, and wipes each that it gets back. */
struct ring {
	struct source source;
	struct slot {
		struct loan loan;
		uint8_t bytes[SIZE + CHUNK_PADDING];
		bool lent; /* atomic */
	} slots[SLOTS];
};

static size_t slots_lent(struct ring *ring)
{
	size_t count = 0;

	for (size_t i = 0; i < SLOTS; i++)
		count += __atomic_load_n(&ring->slots[i].lent, __ATOMIC_ACQUIRE);
	return count;
}

static void give_back(struct loan *loan)
{
	struct slot *slot = container_of(loan, struct slot, loan);

	memset(slot->bytes, 0, SIZE);
	__atomic_store_n(&slot->lent, false, __ATOMIC_RELEASE);
}

static struct chunk *lend(struct ring *ring, const struct chunk *original)
{
	struct slot *slot = ring->slots;
	struct chunk *chunk;

	assert_in_range(slots_lent(ring), 0, SLOTS - 1);
	assert_in_range(original->len, 1, SIZE);
	while (__atomic_load_n(&slot->lent, __ATOMIC_ACQUIRE))
		slot++;
	slot->loan.give_back = give_back;
	slot->lent = true;
	memcpy(slot->bytes, original->data, original->len);
	chunk = chunk_new_lent(slot->bytes, original->len, SIZE, &slot->loan);
	chunk_copy_header(chunk, original);
	return chunk;
}

static bool wants_loan_back(struct source *source, unsigned int sink)
{
	return slots_lent(container_of(source, struct ring, source)) == SLOTS;
}

static int ring_read(struct source *source, struct record *record)
{
	return -ENODATA;
}

static int ring_stop(struct source *source)
{
	return 0;
}

static void ring_health(struct source *source, struct source_health *health)
{
	*health = (struct source_health){ 0 };
}

static pthread_mutex_t decoder_held = PTHREAD_MUTEX_INITIALIZER;

static void wait_until_released(struct analysis *analysis)
{
	pthread_mutex_lock(&decoder_held);
	pthread_mutex_unlock(&decoder_held);
}

static void keep_path(void *context, const struct save_job *job, const char *path)
{
	*(char **)context = xstrdup(path);
}

static void push_lent(struct monitor *monitor, struct ring *ring, const struct record *record)
{
	CLEANUP(record_put) struct record lent = record_of_chunk(lend(ring, record->chunk));

	monitor_push(monitor, &lent);
}

static void stuck_decoder_starves_no_ring_and_no_loan_outlives_its_source(void **state)
{
	static const struct source_ops source_ops = { .read = ring_read,
						      .stop = ring_stop,
						      .health = ring_health,
						      .wants_loan_back = wants_loan_back };
	static const struct analysis_ops ops = { .start = wait_until_released };
	struct analysis brake = { .ops = &ops };
	CLEANUP(free) char *path = NULL, *dir = xstrdup(scratch_path("state"));
	const struct monitor_options options = { PACE_BUDGET, dir, &brake, .on_saved = keep_path,
						 .context = &path };
	CLEANUP(free) struct config *config = xcalloc(1, sizeof(*config));
	CLEANUP(free) struct ring *ring = xcalloc(1, sizeof(*ring));
	uint64_t all, saved;
	CLEANUP(history_slice_free) struct history_slice *slice = sample_slice(SEED, SIZE, &all);
	struct session session = { .source = &ring->source, .spaces = slice->spaces };
	struct monitor *monitor;
	bool exact;

	ring->source = (struct source){ &source_ops, "ring", slice->config };
	config_init(config);
	assert_succeeds(monitor_start(&options, config, &monitor));
	pthread_mutex_lock(&decoder_held);
	monitor_attach(monitor, &session);
	for (size_t i = 0; i < 3 * slice->records.count; i++) {
		if (slice->records.records[i % slice->records.count].kind == RECORD_TRACE)
			push_lent(monitor, ring, &slice->records.records[i % slice->records.count]);
	}
	assert_int_equal(slots_lent(ring), SLOTS - 1);
	assert_succeeds(monitor_snapshot(monitor, &(struct snapshot_request){ 0 },
					 &(struct save_job){ .client = -1 }));
	pthread_mutex_unlock(&decoder_held);
	monitor_detach(monitor);
	assert_int_equal(slots_lent(ring), 0);
	monitor_stop(monitor);

	/* It holds the last three of the four chunks. */
	assert_succeeds(sample_read(path, &saved, &exact));
	assert_in_range(saved, all / 2, all - 1);
}

struct replayed {
	struct input *input;
	struct record_list records;
};

static void open_lazily(struct replayed *replayed, const char *path)
{
	size_t before = chunk_memory();
	struct record record;

	*replayed = (struct replayed){ 0 };
	assert_succeeds(input_open(path, NULL, &replayed->input));
	input_make_lazy(replayed->input);
	for (; input_read(replayed->input, &record) > 0; record_put(&record))
		record_list_add(&replayed->records, &record);
	assert_in_range(chunk_memory() - before, 1, 8 * KIB);
}

/* Decodes and closes it.  With a @warning, its bytes must have been dropped for that reason. */
static uint64_t decode(struct replayed *replayed, const char *warning)
{
	CLEANUP(pipeline_free) struct pipeline *pipeline = pipeline_new();
	const struct quality *quality = pipeline_quality(pipeline);
	const struct byte_counts *bytes = &quality->totals.bytes;
	struct input *input = replayed->input;

	assert_succeeds(pipeline_start(pipeline, &input->config, input->spaces,
				       &(struct pipeline_options){ 0 }));
	for (size_t i = 0; i < replayed->records.count; i++)
		pipeline_push(pipeline, &replayed->records.records[i]);
	pipeline_finish(pipeline);
	assert_int_equal(bytes->captured,
			 bytes->decoded + bytes->overhead + bytes->unsynced + bytes->dropped);
	assert_int_equal(!!bytes->dropped, !!warning);
	assert_int_equal(quality->incomplete, !!warning);
	if (warning)
		assert_non_null(strstr(quality->warnings[0], warning));
	record_list_clear(&replayed->records);
	input_close(input);
	return quality->totals.instructions;
}

static void file_that_is_damaged_during_a_replay_gives_a_gap_and_a_warning(void **state)
{
	CLEANUP(free) char *dir = xstrdup(scratch_path("lazy"));
	CLEANUP(close) int fd = -1;
	struct replayed replayed;
	uint64_t all;

	assert_succeeds(sample_write(dir, SEED, SIZE, &all));
	fd = open(scratch_path("lazy/trace-0.bin"), O_WRONLY | O_CLOEXEC);
	open_lazily(&replayed, dir);
	assert_int_equal(decode(&replayed, NULL), all);

	open_lazily(&replayed, dir);
	assert_int_equal(ftruncate(fd, SIZE), 0);
	assert_in_range(decode(&replayed, "cut short"), 1, all - 1);

	open_lazily(&replayed, dir);
	assert_int_equal(pwrite(fd, "damage", 6, 100), 6);
	assert_in_range(decode(&replayed, "checksum mismatch"), 0, all - 1);
}

static void snapshot_keeps_the_strobes_of_each_chunk(void **state)
{
	uint64_t instructions;
	CLEANUP(history_slice_free)
	struct history_slice *slice = sample_slice(SEED, SIZE, &instructions);
	struct chunk *last = slice->records.records[slice->records.count - 1].chunk;
	CLEANUP(free) char *dir = xstrdup(scratch_path("strobed"));
	struct replayed replayed;

	for (int32_t i = 0; i < MAX_STROBES; i++)
		last->strobes[last->nr_strobes++] = (struct strobe){ INT32_MAX - i,
								     UINT32_MAX - i };
	assert_succeeds(sample_save(dir, slice));
	open_lazily(&replayed, dir);
	last = replayed.records.records[replayed.records.count - 1].chunk;
	for (int32_t i = 0; i < MAX_STROBES; i++)
		assert_int_equal(chunk_strobe_divisor(last, INT32_MAX - i), UINT32_MAX - i);
	assert_int_equal(replayed.records.records[replayed.records.count - 2].chunk->nr_strobes, 0);
	assert_int_equal(decode(&replayed, NULL), instructions);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(stuck_decoder_starves_no_ring_and_no_loan_outlives_its_source),
		cmocka_unit_test(file_that_is_damaged_during_a_replay_gives_a_gap_and_a_warning),
		cmocka_unit_test(snapshot_keeps_the_strobes_of_each_chunk),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
