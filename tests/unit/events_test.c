// SPDX-License-Identifier: MIT
/* What readers get from the queue of events, when they keep up and when they do not. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "service/events.h"

struct fixture {
	struct event_queue *queue;
	struct event_cursor cursor;
	struct config config;
	json_t *event;
};

static int setup(void **state)
{
	struct fixture *f = *state = xcalloc(1, sizeof(*f));

	assert_int_equal(event_queue_new(&f->queue), 0);
	events_post_fault(f->queue, "before any reader", 1, false);
	f->cursor = event_queue_join(f->queue);
	return 0;
}

static int teardown(void **state)
{
	struct fixture *f = *state;

	json_decref(f->event);
	event_queue_free(f->queue);
	free(f);
	return 0;
}

/* Returns its kind, or "" if there is none. */
static const char *next(struct fixture *f)
{
	json_decref(f->event);
	f->event = event_queue_read(f->queue, &f->cursor, &f->config);
	return json_get_text(f->event, "kind");
}

static void post_slow(struct fixture *f, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		events_post_slow(f->queue, &(struct slow_call){ "loop", { .tid = (int32_t)i } });
}

static void events_come_in_order_as_printable_text(void **state)
{
	struct fixture *f = *state;

	post_slow(f, 1);
	events_post_fault(f->queue, "sink\n\xff", 2, false);
	events_post_slow(f->queue, &(struct slow_call){ "loop", { .announced = true } });
	assert_string_equal(next(f), "slow");
	assert_string_equal(json_get_text(f->event, "watch"), "loop");
	assert_string_equal(next(f), "fault");
	assert_string_equal(json_get_text(f->event, "detail"), "sink\\x0a\\xff");
	assert_string_equal(next(f), "ended");
	assert_string_equal(next(f), "");
}

static void a_flood_of_slow_calls_is_counted_and_crowds_out_no_crash(void **state)
{
	struct fixture *f = *state;

	events_post_crash(f->queue, &(struct trigger){ .detail = "x", .signal = "SIGBUS" }, 5, "x");
	post_slow(f, EVENTS_SLOW_KEPT + 7);
	assert_string_equal(next(f), "lost");
	assert_int_equal(json_get_number(f->event, "count"), 7);
	assert_string_equal(next(f), "crash");
	for (unsigned int i = 0; i < EVENTS_SLOW_KEPT; i++) {
		assert_string_equal(next(f), "slow");
		assert_int_equal(json_get_number(f->event, "tid"), i + 7);
	}
	assert_string_equal(next(f), "");
}

static void a_reader_that_never_catches_up_still_gets_events(void **state)
{
	struct fixture *f = *state;
	double read = 0, lost = 0;

	post_slow(f, EVENTS_SLOW_KEPT);
	for (int i = 0; i < 100; i++) {
		post_slow(f, 10);
		read += !strcmp(next(f), "slow");
		lost += json_get_number(f->event, "count");
	}
	assert_int_equal(read, 50);
	json_decref(f->event);
	f->event = event_queue_skip(f->queue, &f->cursor);
	assert_int_equal(read + lost + json_get_number(f->event, "count"), EVENTS_SLOW_KEPT + 1000);
	assert_string_equal(next(f), "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(events_come_in_order_as_printable_text, setup,
						teardown),
		cmocka_unit_test_setup_teardown(
			a_flood_of_slow_calls_is_counted_and_crowds_out_no_crash, setup, teardown),
		cmocka_unit_test_setup_teardown(a_reader_that_never_catches_up_still_gets_events,
						setup, teardown),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
