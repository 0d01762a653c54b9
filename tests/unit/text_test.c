// SPDX-License-Identifier: MIT
#include "support/unit.h"

#include "util/json.h"
#include "util/parse.h"
#include "util/text.h"
#include "symbols/names/demangle.h"
#include "support/etm-builder.h"

static void assert_printable(const char *name, const char *expected)
{
	CLEANUP(free) char *shown = text_printable(name);

	assert_string_equal(shown, expected);
}

static void unprintable_bytes_are_escaped(void **state)
{
	assert_printable("caf\xc3\xa9 \"x\"", "caf\xc3\xa9 \"x\"");
	assert_printable("a\nb\033[0m\x7f", "a\\x0ab\\x1b[0m\\x7f");
	assert_printable("\xc2\x9b", "\\xc2\\x9b"); /* CSI as one character */
	assert_printable("\xed\xa0\x80", "\\xed\\xa0\\x80"); /* a surrogate */
	assert_printable("cut\xe2\x82", "cut\\xe2\\x82");
}

static void escaping_gives_valid_json_and_is_idempotent(void **state)
{
	uint64_t seed = 1;

	for (int i = 0; i < 20000; i++) {
		char name[9] = "";
		CLEANUP(free) char *shown = NULL;
		CLEANUP(json_decref) json_t *value = NULL;

		for (size_t c = 0; c + 1 < sizeof(name); c++)
			name[c] = (char)(pick(&seed, 4) ? 0x80 + pick(&seed, 0x80) :
							  1 + pick(&seed, 0x7f));
		shown = text_printable(name);
		value = json_string(shown);
		assert_non_null(value);
		assert_printable(shown, shown);
	}
}

static void names_fit_their_columns(void **state)
{
	assert_string_equal(text_fit("main", 6).s, "main  ");
	assert_string_equal(text_fit("exactly", 7).s, "exactly");
	assert_string_equal(text_fit("too long", 7).s, "too lo~");
	assert_string_equal(text_fit("\xe6\x97\xa5\xe6\x9c\xac\xe8\xaa\x9e", 4).s,
			    "\xe6\x97\xa5~ ");
}

static void figures_round_to_three_digits_but_not_up_to_100_percent(void **state)
{
	assert_string_equal(text_count(7581461).s, "7.58M");
	assert_string_equal(text_count(999.7).s, "1.00k");
	assert_string_equal(text_duration(800e3).s, "800us");
	assert_string_equal(text_percent(99999, 100000).s, "99.9%");
	assert_string_equal(text_percent(5, 5).s, "100%");
	assert_string_equal(text_percent(0, 0).s, "-");
}

static void sizes_and_durations_are_parsed(void **state)
{
	static const char *const sizes[] = { "64M",	"64MB",	   "64MiB",
					     " 64 mb ", "0.0625G", "67108864" };
	static const char *const times[] = { "250ms", "0.25s", "250 MS", "250000us", ".25 s" };
	uint64_t value;

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		assert_succeeds(parse_size(sizes[i], &value));
		assert_int_equal(value, 64 * MIB);
	}
	for (size_t i = 0; i < ARRAY_SIZE(times); i++) {
		assert_succeeds(parse_duration(times[i], &value));
		assert_int_equal(value, 250 * NSEC_PER_MSEC);
	}
	assert_fails(parse_duration("250", &value), "with its unit");
	assert_fails(parse_duration("0,25s", &value), "ambiguous");
	assert_fails(parse_size("-1M", &value), "not a size");
	assert_fails(parse_size("1e400", &value), "not a size");
	assert_fails(parse_size("99999999999T", &value), "not a size");
	assert_fails(parse_number("18446744073709551616", &value), "not a number");
}

static void cpu_lists_are_parsed(void **state)
{
	static const char *const wrong[] = { "", "3-1", "0,", "1-", "x", "99999" };
	cpu_set_t cpus;

	assert_succeeds(parse_cpus("0-2, 5", &cpus));
	assert_int_equal(CPU_COUNT(&cpus), 4);
	assert_true(CPU_ISSET(5, &cpus));
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		assert_fails(parse_cpus(wrong[i], &cpus), "0-3,6");
}

static void assert_demangles(const char *name, bool parameters, const char *expected)
{
	CLEANUP(free) char *plain = demangle(name, parameters);

	assert_string_equal(plain ?: "", expected);
}

static void cxx_and_rust_names_are_demangled(void **state)
{
	assert_demangles("_ZN10Controller6updateEd", true, "Controller::update(double)");
	assert_demangles("_ZN10Controller6updateEd", false, "Controller::update");
	assert_demangles("_ZN5robot4plan17h0123456789abcdefE", true, "robot::plan");
	assert_demangles("_RNvCs1234_5robot4plan", true, "robot::plan");
	assert_demangles("_Zebra", true, "");
	assert_demangles("main", true, "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(unprintable_bytes_are_escaped),
		cmocka_unit_test(escaping_gives_valid_json_and_is_idempotent),
		cmocka_unit_test(names_fit_their_columns),
		cmocka_unit_test(figures_round_to_three_digits_but_not_up_to_100_percent),
		cmocka_unit_test(sizes_and_durations_are_parsed),
		cmocka_unit_test(cpu_lists_are_parsed),
		cmocka_unit_test(cxx_and_rust_names_are_demangled),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
