// SPDX-License-Identifier: MIT
/* The windows, the backlog and the budget, against a simulated clock. */
#include "support/unit.h"

#include "analysis/counter-table.h"
#include "service/backlog.h"
#include "service/budget.h"
#include "support/etm-builder.h"

#define ROWS 40
#define TICKS 200

static void counter_table_windows_equal_plain_sums(void **state)
{
	static const int lengths[PERIODS] = { TICKS, 1, 10, 60 };
	static uint64_t added[TICKS][ROWS];
	struct counter_table table = { .width = 1, .windows = true };
	uint64_t seed = 2;

	for (int tick = 0; tick < TICKS; tick++) {
		for (uint32_t n = pick(&seed, 30); n; n--) {
			int key = (int)pick(&seed, ROWS);
			uint64_t amount = pick(&seed, 1000);

			counter_table_add(&table, counter_table_row(&table, &key, sizeof(key)),
					  &amount);
			added[tick][key] += amount;
		}
		counter_table_tick(&table);
		for (enum period p = 0; p < PERIODS; p++) {
			CLEANUP(free) struct row **top = counter_table_top(&table, p, 1);
			uint64_t most = 0;

			for (int key = 0; key < ROWS; key++) {
				uint64_t sum = 0;

				for (int t = MAX(tick + 1 - lengths[p], 0); t <= tick; t++)
					sum += added[t][key];
				assert_int_equal(
					*counter_table_values(
						&table,
						counter_table_row(&table, &key, sizeof(key)), p),
					sum);
				most = MAX(most, sum);
			}
			assert_int_equal(*top ? *counter_table_values(&table, *top, p) : 0, most);
		}
	}
	counter_table_clear(&table);
}

static void counter_table_drops_idle_rows_but_keeps_the_largest(void **state)
{
	struct counter_table table = { .width = 1, .max_rows = 100, .windows = true };

	for (int key = 0; key < 5000; key++) {
		counter_table_add(&table, counter_table_row(&table, &key, sizeof(key)),
				  &(uint64_t){ key ? 1 : 99 });
		counter_table_tick(&table);
	}
	assert_in_range(HASH_COUNT(table.rows), WINDOW_TICKS, 100 + WINDOW_TICKS);
	assert_int_equal(counter_table_row(&table, &(int){ 0 }, sizeof(int))->values[0], 99);
	counter_table_clear(&table);
}

/* Two exits come before each chunk, and the chunks take turns between two sinks. */
static void fill_backlog(struct backlog *backlog, uint32_t chunks)
{
	for (uint64_t i = 0; i < chunks; i++) {
		CLEANUP(record_put) struct record record = record_of_chunk(chunk_new(MIB));

		record.chunk->sink = i % 2;
		record.chunk->gaps[GAP_SWAP] = record.chunk->dropped = record.chunk->lost_ns = 1;
		record.chunk->start_ns = 2 * i + 1;
		record.chunk->end_ns = 2 * i + 2;
		for (uint64_t time_ns = 2 * i; time_ns < 2 * i + 2; time_ns++)
			backlog_push(backlog,
				     &(struct record){ .kind = RECORD_EXIT, .time_ns = time_ns },
				     7 * MIB / 2);
		backlog_push(backlog, &record, 7 * MIB / 2);
		assert_in_range(chunk_memory(), 0, 7 * MIB / 2);
	}
}

static void pop_dropped_trace(struct backlog *backlog, unsigned int sink, uint64_t chunks)
{
	CLEANUP(record_put) struct record record = { 0 };
	uint64_t arrived_ns;

	assert_true(backlog_pop(backlog, &record, &arrived_ns));
	assert_int_equal(record.chunk->sink, sink);
	assert_null(record.chunk->data);
	assert_int_equal(record.chunk->len, chunks * MIB);
	assert_int_equal(record.chunk->gaps[GAP_SWAP], chunks);
	assert_int_equal(record.chunk->dropped, chunks);
	assert_int_equal(record.chunk->lost_ns, chunks);
	assert_int_equal(record.chunk->start_ns, 2 * sink + 1);
	assert_int_equal(record.chunk->end_ns, 4 * chunks + 2 * sink - 2);
}

static void full_backlog_counts_what_it_drops_in_bounded_memory(void **state)
{
	struct backlog backlog = { 0 };
	struct record record;
	uint64_t arrived_ns;

	for (uint64_t round = 0; round < 2; round++) {
		fill_backlog(&backlog, 103);
		assert_int_equal(backlog.bytes, 103 * MIB);

		assert_true(backlog_pop(&backlog, &record, &arrived_ns));
		assert_int_equal(record.kind, RECORD_LOST);
		assert_int_equal(record.time_ns, 0);
		assert_int_equal(record.until_ns, 199);
		pop_dropped_trace(&backlog, 0, 50);
		pop_dropped_trace(&backlog, 1, 50);
		for (uint32_t i = 300; i < 309; i++, record_put(&record)) {
			assert_int_equal(backlog_done(&backlog), 309 * round + i);
			assert_true(backlog_pop(&backlog, &record, &arrived_ns));
			assert_int_equal(record.kind, i % 3 == 2 ? RECORD_TRACE : RECORD_EXIT);
			if (record.kind == RECORD_EXIT)
				assert_int_equal(record.time_ns, i / 3 * 2 + i % 3);
			else
				assert_true(record.chunk->data && record.chunk->len == MIB);
		}
		assert_int_equal(backlog.bytes, 0);
		assert_int_equal(chunk_memory(), 0);
	}
}

static void dropped_chunks_keep_the_alignment_of_frames(void **state)
{
	CLEANUP(chunk_put) struct chunk *earlier = chunk_new(24);
	CLEANUP(chunk_put) struct chunk *later = chunk_new(8);

	later->restart = true;
	assert_false(chunk_absorb(later, earlier));
	assert_int_equal(later->len, 8);
	later->restart = false;
	earlier->restart = true;
	assert_true(chunk_absorb(later, earlier));
	assert_true(later->restart && later->len == 32);
}

static void dropped_chunks_keep_their_time_unless_it_begins_again(void **state)
{
	/* The start and the end of the earlier one, the later one, and both. */
	static const uint64_t cases[][6] = {
		{ 10, 20, 20, 30, 10, 30 }, { 10, 20, 20, 20, 10, 20 }, { 20, 20, 20, 30, 20, 30 },
		{ 20, 30, 10, 20, 0, 0 },   { 10, 20, 10, 20, 0, 0 },	{ 0, 0, 10, 20, 0, 0 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const struct chunk earlier = { .start_ns = cases[i][0], .end_ns = cases[i][1] };
		struct chunk later = { .start_ns = cases[i][2], .end_ns = cases[i][3] };

		assert_true(chunk_absorb(&later, &earlier));
		assert_int_equal(later.start_ns, cases[i][4]);
		assert_int_equal(later.end_ns, cases[i][5]);
	}
}

/* Decodes what the budget allows of @len bytes, and returns how many that is. */
static uint64_t feed(struct budget *budget, struct inflow *inflow, uint64_t now, size_t len,
		     uint64_t price_ns)
{
	uint64_t bytes = MIN(budget_allowance(budget, inflow, now, len, 0).bytes, len);

	budget_charge(budget, &(struct decode_cost){ .bytes = bytes,
						     .read_bytes = bytes,
						     .decode_ns = bytes * price_ns });
	return bytes;
}

/* Feeds 1 MiB every @period_ns for 20 s, to a decoder that takes @price_ns for each byte. */
static void simulate(double cores, uint64_t period_ns, uint64_t price_ns, double *spent,
		     double *share)
{
	uint64_t decoded = 0, fed = 0, half = 10 * NSEC_PER_SEC, least = UINT64_MAX, most = 0;
	struct inflow inflow = { 0 };
	struct budget budget;

	budget_init(&budget, cores, 250 * NSEC_PER_MSEC, 0);
	for (uint64_t now = 0; now < 2 * half; now += period_ns) {
		uint64_t bytes = feed(&budget, &inflow, now, MIB, price_ns);

		if (now < half)
			continue;
		decoded += bytes;
		fed += MIB;
		least = MIN(least, bytes);
		most = MAX(most, bytes);
	}
	*spent = (double)(decoded * price_ns) / (double)half;
	*share = (double)decoded / (double)fed;
	assert_true(most - least <= most / 10);
}

static void budget_is_used_but_not_exceeded(void **state)
{
	double spent, share;

	simulate(0.5, 20 * NSEC_PER_MSEC, 2, &spent, &share);
	assert_true(share == 1);
	simulate(0.1, 2 * NSEC_PER_MSEC, 2, &spent, &share);
	assert_true(spent > 0.095 && spent < 0.105);
	simulate(0.5, 2 * NSEC_PER_MSEC, 500, &spent, &share);
	assert_true(spent > 0.475 && spent < 0.525);
}

/*
 * The busy sink is periodic: cheap trace, costly trace, a short chunk.  Beside it is a quiet one.
 */
static void budget_samples_periodic_trace_evenly_and_decodes_a_quiet_sink(void **state)
{
	static const struct {
		uint64_t len, price_ns;
	} kinds[] = { { MIB, 1 }, { MIB, 1 }, { MIB, 8 }, { MIB, 8 }, { MIB / 8, 3 } };
	uint64_t taken[ARRAY_SIZE(kinds)] = { 0 }, now = 0;
	struct inflow flood = { 0 }, trickle = { 0 };
	struct budget budget;

	budget_init(&budget, 0.1, 250 * NSEC_PER_MSEC, 0);
	for (size_t n = 0; n < 10000; n++) {
		size_t kind = n % ARRAY_SIZE(kinds), len = kinds[kind].len, bytes;

		now += 2 * len;
		bytes = feed(&budget, &flood, now, len, kinds[kind].price_ns);
		if (n < 5000)
			continue;
		taken[kind] += bytes * MIB / len;
		if (n % 50 == 0)
			assert_int_equal(feed(&budget, &trickle, now, 200 * KIB, 3), 200 * KIB);
	}
	for (size_t kind = 1; kind < ARRAY_SIZE(kinds); kind++)
		assert_in_range(100 * taken[kind] / taken[0], 95, 105);
}

static struct allowance after_lag(bool shared, uint64_t lag_ms)
{
	struct inflow inflow = { .shared = shared };
	struct budget budget;

	budget_init(&budget, 1, 250 * NSEC_PER_MSEC, 0);
	return budget_allowance(&budget, &inflow, 0, MIB, lag_ms * NSEC_PER_MSEC);
}

static void lag_sheds_floods_then_quiet_streams_then_watched_threads(void **state)
{
	struct budget budget;

	assert_true(after_lag(false, 100).bytes >= MIB);
	assert_in_range(after_lag(false, 251).bytes, 1, MIB / 10);
	assert_in_range(after_lag(true, 251).bytes, 1, MIB / 7);
	assert_int_equal(after_lag(true, 251).read, MIB);
	assert_int_equal(after_lag(true, 1100).bytes, 0);
	budget_init(&budget, 1, 250 * NSEC_PER_MSEC, 0);
	assert_true(budget_serves_watches(&budget, NSEC_PER_SEC));
	assert_false(budget_serves_watches(&budget, 3 * NSEC_PER_SEC));
}

/* What a shared sink asks of a budget of 10% for each MiB: reading costs 0.25 ns, and decoding 1. */
struct load {
	uint64_t period_ns, watched, overhead_ns;
};

/* Of the last 20 of 40 s: the cores that were used, and the shares of the chunks and the bytes. */
struct outcome {
	double cores, read_whole, watched, others;
};

static struct outcome run_load(const struct load *load)
{
	const uint64_t half = 20 * NSEC_PER_SEC;
	const double part = (double)load->period_ns / (double)half;
	struct outcome outcome = { 0 };
	struct inflow inflow = { .shared = true };
	struct budget budget;

	budget_init(&budget, 0.1, 250 * NSEC_PER_MSEC, 0);
	for (uint64_t now = 0; now < 2 * half; now += load->period_ns) {
		bool served = load->watched && budget_serves_watches(&budget, 0);
		struct allowance allowance = budget_allowance(&budget, &inflow, now, MIB, 0);
		uint64_t others = MIN(allowance.bytes, MIB - load->watched);
		struct decode_cost cost = { .bytes = others + (served ? load->watched : 0) };

		cost.read_bytes = served ? MIB : MAX(allowance.read, cost.bytes);
		cost.split_ns = cost.read_bytes / 4;
		cost.decode_ns = cost.bytes;
		budget_charge(&budget, &cost);
		budget_charge_overhead(&budget, load->overhead_ns);
		if (now < half)
			continue;
		outcome.cores += (double)(cost.split_ns + cost.decode_ns + load->overhead_ns) /
				 (double)half;
		outcome.read_whole += part * (cost.read_bytes == MIB);
		outcome.watched += part * served;
		outcome.others += part * (double)others / MIB;
	}
	return outcome;
}

#define assert_near(value, wanted) assert_float_equal(value, wanted, (wanted) / 20.0)

static void budget_bounds_reading_and_overhead_too(void **state)
{
	struct outcome flood = run_load(&(struct load){ 400 * NSEC_PER_USEC, 0, 10000 });
	struct outcome busy = run_load(&(struct load){ 5 * NSEC_PER_MSEC });
	struct outcome storm = run_load(&(struct load){ 5 * NSEC_PER_MSEC, 0, NSEC_PER_MSEC });

	assert_near(flood.cores, 0.1);
	assert_true(flood.read_whole == 0 && flood.others > 0.01);
	assert_near(busy.cores, 0.1);
	assert_near(busy.read_whole, 1);
	/* Side-band that alone exceeds the budget still leaves half of it for trace. */
	assert_near(storm.cores, 0.2 + 0.05);
}

/* Watched trace that needs two cores comes for so long, under the default budget. */
struct burst {
	unsigned int missed; /* chunks */
	uint64_t cpu_ns, end_ns, last_rest_ns;
};

static struct burst run_burst(uint64_t length_ns)
{
	const uint64_t period_ns = 10 * NSEC_PER_MSEC;
	const struct decode_cost cost = { .bytes = MIB, .decode_ns = 2 * period_ns };
	struct burst burst = { 0 };
	struct budget budget;
	uint64_t now = 0;

	budget_init(&budget, 0.5, 250 * NSEC_PER_MSEC, 0);
	for (uint64_t arrived_ns = 0; arrived_ns < length_ns; arrived_ns += period_ns) {
		uint64_t rest_ns;

		now = MAX(now, arrived_ns);
		if (budget_serves_watches(&budget, now - arrived_ns)) {
			budget_charge(&budget, &cost);
			burst.cpu_ns += cost.decode_ns;
			now += cost.decode_ns;
		} else {
			burst.missed++;
		}
		rest_ns = budget_watch_rest_ns(&budget, now, now - arrived_ns);
		burst.last_rest_ns = rest_ns ? now : burst.last_rest_ns;
		now += rest_ns;
	}
	burst.end_ns = now;
	return burst;
}

static void a_watched_burst_past_its_debt_waits_and_an_overload_does_not(void **state)
{
	struct burst brief = run_burst(1500 * NSEC_PER_MSEC),
		     endless = run_burst(20 * NSEC_PER_SEC);

	assert_int_equal(brief.missed, 0);
	assert_true(brief.last_rest_ns > 0);
	assert_true(brief.cpu_ns <= 1500 * NSEC_PER_MSEC + brief.end_ns / 2);
	assert_true(endless.missed > 1000 && endless.last_rest_ns < 5 * NSEC_PER_SEC);
	assert_near((double)endless.cpu_ns, 1.5e9 + 10e9);
}

static void watched_threads_come_first_and_stay_within_the_budget(void **state)
{
	struct outcome fits = run_load(&(struct load){ 5 * NSEC_PER_MSEC, 160 * KIB });
	struct outcome too_much = run_load(&(struct load){ 5 * NSEC_PER_MSEC, 640 * KIB });

	assert_true(fits.watched > 0.9999 && fits.others > 0.05);
	assert_near(fits.cores, 0.1);
	assert_true(too_much.watched > 0.4 && too_much.watched < 0.6 && too_much.others > 0.005);
	assert_near(too_much.cores, 0.1);
}

static void debt_lowers_the_rate_to_read_until_it_is_repaid(void **state)
{
	struct budget budget;
	double rate;

	budget_init(&budget, 0.5, NSEC_PER_SEC, 0);
	rate = budget_read_rate(&budget);
	budget_charge(&budget, &(struct decode_cost){ .decode_ns = 750 * NSEC_PER_MSEC });
	assert_near(budget_read_rate(&budget) / rate, 0.5);
	budget_charge(&budget, &(struct decode_cost){ .decode_ns = NSEC_PER_SEC });
	assert_near(budget_read_rate(&budget) / rate, 0.2);
	assert_int_equal(budget_rest_ns(&budget, 3 * NSEC_PER_SEC), 0);
	assert_near(budget_read_rate(&budget) / rate, 1);
}

static void push_batch(struct backlog *backlog, int cpu, uint64_t time_ns)
{
	CLEANUP(record_put) struct record record = record_of_sched(sched_batch_new(cpu, 1000));

	record.sched->start_ns = time_ns;
	record.sched->end_ns = time_ns + 1;
	backlog_push(backlog, &record, MIB);
}

static void backlog_drops_scheduling_records_only_for_their_own_kind(void **state)
{
	uint64_t reached_ns[2] = { 0 }, arrived_ns, lost = 0, whole = 0;
	struct backlog backlog = { 0 };
	struct record record;

	for (uint64_t time_ns = 0; time_ns < 10; time_ns++) {
		push_batch(&backlog, 0, time_ns);
		push_batch(&backlog, 1, time_ns);
		record = record_of_chunk(chunk_new(MIB));
		backlog_push(&backlog, &record, MIB);
		record_put(&record);
	}
	for (; backlog_pop(&backlog, &record, &arrived_ns); record_put(&record)) {
		if (record.kind == RECORD_TRACE)
			continue;
		assert_int_equal(record.kind, RECORD_SCHED);
		assert_int_equal(record.sched->start_ns, reached_ns[record.sched->cpu]);
		reached_ns[record.sched->cpu] = record.sched->end_ns;
		*(record.sched->events[0].kind == SCHED_LOST ? &lost : &whole) += 1;
	}
	assert_true(reached_ns[0] == 10 && reached_ns[1] == 10);
	assert_int_equal(lost, 2);
	assert_int_equal(whole, 8);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(counter_table_windows_equal_plain_sums),
		cmocka_unit_test(counter_table_drops_idle_rows_but_keeps_the_largest),
		cmocka_unit_test(full_backlog_counts_what_it_drops_in_bounded_memory),
		cmocka_unit_test(dropped_chunks_keep_the_alignment_of_frames),
		cmocka_unit_test(dropped_chunks_keep_their_time_unless_it_begins_again),
		cmocka_unit_test(budget_is_used_but_not_exceeded),
		cmocka_unit_test(budget_samples_periodic_trace_evenly_and_decodes_a_quiet_sink),
		cmocka_unit_test(lag_sheds_floods_then_quiet_streams_then_watched_threads),
		cmocka_unit_test(budget_bounds_reading_and_overhead_too),
		cmocka_unit_test(a_watched_burst_past_its_debt_waits_and_an_overload_does_not),
		cmocka_unit_test(watched_threads_come_first_and_stay_within_the_budget),
		cmocka_unit_test(debt_lowers_the_rate_to_read_until_it_is_repaid),
		cmocka_unit_test(backlog_drops_scheduling_records_only_for_their_own_kind),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
