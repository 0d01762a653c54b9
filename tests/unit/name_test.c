// SPDX-License-Identifier: MIT
/* Short names, and names as people write them. */
#include "support/unit.h"

#include "symbols/names/name.h"

static void assert_short(char *(*shorten)(const char *), const char *const (*cases)[2],
			 size_t count)
{
	for (size_t i = 0; i < count; i++) {
		CLEANUP(free) char *name = shorten(cases[i][0]);

		assert_string_equal(name, cases[i][1]);
	}
}

static void linkage_names_are_shortened(void **state)
{
	static const char *const cases[][2] = {
		{ "main", "main" },
		{ "_ZN5robot8pid_stepIdLi3EEET_S1_", "robot::pid_step<>" },
		{ "_ZNKSt6vectorIiSaIiEE4sizeEv", "std::vector<>::size" },
		{ "_ZN5robot10ControllerD2Ev", "robot::Controller::~Controller" },
		{ "_ZN12_GLOBAL__N_14stepEi", "step" },
		{ "_ZN5robot12_GLOBAL__N_14stepEi", "robot::step" },
		{ "_ZN5robot4nameB5cxx11Ev", "robot::name" },
		{ "_ZZ4mainENKUliE_clEi", "main::{lambda#1}::operator()" },
		{ "_ZZNK1A3runIiEEvT_ENKUlvE0_clEv", "A::run<>::{lambda#2}::operator()" },
		{ "_ZZ4mainENK3$_0clEv", "main::$_0::operator()" },
		{ "_Znwm", "operator new" },
		{ "_ZdaPv", "operator delete[]" },
		{ "_ZN1AixEi", "A::operator[]" },
		{ "_ZNK1AptEv", "A::operator->" },
		{ "_ZNK1AgtERKS_", "A::operator>" },
		{ "_ZltIiEbRK1AIT_ES4_", "operator< <>" },
		{ "_ZStlsISt11char_traitsIcEERSt13basic_ostreamIcT_ES5_PKc", "std::operator<< <>" },
		{ "_ZNK1AcvbEv", "A::operator bool" },
		{ "_ZNK1AcvSt6vectorIiSaIiEEEv", "A::operator std::vector<>" },
		{ "_Z4callIXadL_ZN1AltEiEEEvv", "call<>" },
		{ "_ZThn8_N1A3runEi", "non-virtual thunk to A::run" },
		{ "_ZN1A3runEi.constprop.0.isra.0.cold", "A::run" },
		{ "_Z4workv._omp_fn.0", "work._omp_fn.0" },
		{ "_ZN1A3runEi@plt", "A::run@plt" },
		{ "step.part.0.lto_priv.1", "step" },
		{ "step.llvm.1234567", "step" },
		{ "_ZL4stepv.__uniq.123.llvm.45", "step" },
		{ "maps.clone", "maps.clone" },
		{ "main.(*Loop).step.func1.2", "main.(*Loop).step.func1.2" },
		{ "_ZN5robot4plan17h0123456789abcdefE.llvm.77", "robot::plan" },
		{ "_ZN55_$LT$robot..Map$LT$T$GT$$u20$as$u20$core..ops..Drop$GT$4drop"
		  "17h0123456789abcdefE",
		  "robot::Map<>::drop" },
	};

	assert_short(name_short, cases, ARRAY_SIZE(cases));
}

static void demangled_names_are_shortened(void **state)
{
	static const char *const cases[][2] = {
		{ "unsigned long const& robot::pick<int>(int) [clone .cold]", "robot::pick<>" },
		{ "std::pair<int, int>* f<int>(int)", "f<>" },
		{ "void (*handler<int>(int))(char)", "handler<>" },
		{ "decltype ((a)<(b)) less<int>(int)", "less<>" },
		{ "void (anonymous namespace)::run<int>(int)", "run<>" },
		{ "A::get() const &", "A::get" },
		{ "<robot::Map<T> as core::ops::Drop>::drop", "robot::Map<>::drop" },
		{ "core::str::<impl str>::trim", "core::str::str::trim" },
		{ "core::mem::swap::<fn() -> u8>", "core::mem::swap<>" },
		{ "robot::plan::{{closure}}", "robot::plan::{{closure}}" },
		{ "", "" },
	};

	assert_short(name_shorten, cases, ARRAY_SIZE(cases));
}

static void a_name_of_thousands_of_bytes_is_shortened(void **state)
{
	char mangled[4000] = "_ZN5robot4evalI", *at = mangled + strlen(mangled);
	CLEANUP(free) char *name = NULL;

	while (at < mangled + 3000)
		at = stpcpy(at, "N5Eigen13CwiseBinaryOpIdLi3EEE");
	stpcpy(at, "EEvv");
	name = name_short(mangled);
	assert_string_equal(name, "robot::eval<>");
}

static void typed_names_match(void **state)
{
	static const char update[] = "_ZN5robot10Controller6updateEd",
			  pid_step[] = "_ZN5robot8pid_stepIdLi3EEET_S1_";
	static const struct {
		const char *typed, *name;
		enum name_match how;
	} cases[] = {
		{ update, update, MATCH_EXACT },
		{ "robot::Controller::update", update, MATCH_EXACT },
		{ "::robot::Controller::update(double)", update, MATCH_EXACT },
		{ "void robot::Controller::update (double)", update, MATCH_EXACT },
		{ "Controller::update", update, MATCH_PARTIAL },
		{ "update( double )", update, MATCH_PARTIAL },
		{ "::update", update },
		{ "troller::update", update },
		{ "robot::update", update },
		{ "update(int)", update },
		{ "update(double) const", update },
		{ "update<>", update },
		{ "Controller", update },
		{ "pid_step", pid_step, MATCH_PARTIAL },
		{ "robot::pid_step<>", pid_step, MATCH_EXACT },
		{ "pid_step<double,3>", pid_step, MATCH_PARTIAL },
		{ "double robot::pid_step<double, 3>(double)", pid_step, MATCH_EXACT },
		{ "pid_step<float, 3>", pid_step },
		{ "std::vector::size", "_ZNKSt6vectorIiSaIiEE4sizeEv", MATCH_EXACT },
		{ "std::basic_string::size",
		  "_ZNKSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE4sizeEv", MATCH_EXACT },
		{ "step", "_ZN12_GLOBAL__N_14stepEi", MATCH_EXACT },
		{ "robot::name", "_ZN5robot4nameB5cxx11Ev", MATCH_EXACT },
		{ "operator new", "_Znwm", MATCH_EXACT },
		{ "operator new", "_Znam" },
		{ "A::operator []", "_ZN1AixEi", MATCH_EXACT },
		{ "A::~A", "_ZN1AD2Ev", MATCH_EXACT },
		{ "A::A", "_ZN1AD2Ev" },
		{ "main", "_ZZ4mainENKUliE_clEi" },
		{ "main::{lambda#1}::operator()", "_ZZ4mainENKUliE_clEi", MATCH_EXACT },
		{ "A::run", "_ZThn8_N1A3runEi" },
		{ "A::run", "_ZN1A3runEi@plt" },
		{ "A::run(int)", "_ZN1A3runEi.isra.0", MATCH_EXACT },
		{ "A::run(int) [clone .isra.0]", "_ZN1A3runEi.isra.0", MATCH_EXACT },
		{ "A::run(int) [clone .isra.0]", "_ZN1A3runEi" },
		{ "work", "_Z4workv._omp_fn.0" },
		{ "step", "step.part.0", MATCH_EXACT },
		{ "step()", "step", MATCH_EXACT },
		{ "step.part.0", "step" },
		{ "step", "step@plt" },
		{ "step", "step_all" },
		{ "step", "do step" },
		{ "plan", "_RNvCs1234_5robot4plan", MATCH_PARTIAL },
		{ "Controller::update", "robot::Controller::update(double)", MATCH_PARTIAL },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(name_query_free) struct name_query *query = name_query_new(cases[i].typed);
		enum name_match how = name_query_match(query, cases[i].name);

		if (how != cases[i].how)
			print_error("%s against %s\n", cases[i].typed, cases[i].name);
		assert_int_equal(how, cases[i].how);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(linkage_names_are_shortened),
		cmocka_unit_test(demangled_names_are_shortened),
		cmocka_unit_test(a_name_of_thousands_of_bytes_is_shortened),
		cmocka_unit_test(typed_names_match),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
