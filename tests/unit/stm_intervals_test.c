// SPDX-License-Identifier: MIT
/* The sync intervals of an STM that the module drives. */
#include "support/unit.h"

#include "decode/stm-intervals.h"
#include "trace/record.h"
#include "support/stm-builder.h"

static void assert_next(const struct etm *stm, struct stm_interval *interval, int32_t tid,
			uint64_t first_ticks, uint64_t last_ticks)
{
	assert_true(stm_next_interval(stm->bytes, stm->len, interval));
	assert_int_equal(interval->tid, tid);
	assert_int_equal(interval->first_ticks, first_ticks);
	assert_int_equal(interval->last_ticks, last_ticks);
}

static void each_interval_has_its_thread_and_times(void **state)
{
	struct stm_interval interval = { 0 };
	struct etm stm = { 0 };
	size_t second;

	stm_byte(&stm, 7);
	stm_sync(&stm);
	stm_thread(&stm, 4000000);
	stm_message(&stm, 0x41, 0, UINT32_MAX, 0x1234500);
	stm_flag(&stm);
	ETM_RAW(&stm, 0x2e, 0xba); /* a flag whose timestamp ends in 0xab */
	second = stm.len;
	stm_sync(&stm);
	stm_thread(&stm, 17);
	stm_message(&stm, 0x42, 0, 5, 0);

	assert_next(&stm, &interval, 4000000, 0x1234500, 0x12345ab);
	assert_int_equal(interval.from, 2);
	assert_int_equal(interval.to, second);
	assert_next(&stm, &interval, 17, 0, 0);
	assert_int_equal(interval.to, stm.len);
	assert_false(stm_next_interval(stm.bytes, stm.len, &interval));
	free(stm.bytes);
}

static void a_sync_point_with_no_thread_continues_the_last_one(void **state)
{
	struct stm_interval interval = { 0 };
	struct etm stm = { 0 };

	stm_sync(&stm);
	stm_message(&stm, 0x41, 0, 1, 10);
	stm_sync(&stm);
	stm_thread(&stm, 17);
	stm_sync(&stm);
	stm_message(&stm, 0x41, 0, 2, 20);

	assert_next(&stm, &interval, TID_UNKNOWN, 10, 10);
	assert_next(&stm, &interval, 17, 0, 0);
	assert_next(&stm, &interval, 17, 20, 20);
	free(stm.bytes);
}

static void gray_timestamps_are_converted(void **state)
{
	const uint64_t ticks = 0x123456789a;
	struct stm_interval interval = { 0 };
	struct etm stm = { 0 };

	stm_sync(&stm);
	ETM_RAW(&stm, 0x0f, 0x40); /* version 4 */
	stm_message(&stm, 0x41, 0, 1, ticks ^ ticks >> 1);
	assert_next(&stm, &interval, TID_UNKNOWN, ticks, ticks);
	free(stm.bytes);
}

static void a_packet_that_is_cut_short_counts_for_nothing(void **state)
{
	struct etm stm = { 0 };
	size_t start;

	stm_sync(&stm);
	start = stm.len;
	stm_message(&stm, 0x41, 0, 1, 10);
	while (--stm.len >= start)
		assert_next(&stm, &(struct stm_interval){ 0 }, TID_UNKNOWN, 0, 0);
	free(stm.bytes);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_interval_has_its_thread_and_times),
		cmocka_unit_test(a_sync_point_with_no_thread_continues_the_last_one),
		cmocka_unit_test(gray_timestamps_are_converted),
		cmocka_unit_test(a_packet_that_is_cut_short_counts_for_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
