# SPDX-License-Identifier: MIT
# The targets that install what they need first, and so build in a second make.

SUBMAKE	= +$(MAKE) --no-print-directory $(if $(findstring -j,$(MAKEFLAGS)),,-j$(shell nproc))
RUN_TESTS = BUILD=$(BUILD) CORPUS=$(CORPUS) TRACES=$(TRACES) tests/run
# The unit tests that start threads.
THREADED := $(filter %differential_test %pipeline_test,$(UNITS))
UNIT_TESTS := $(UNITS:$(BUILD)/%=$(BUILD)/asan/%) $(THREADED:$(BUILD)/%=$(BUILD)/tsan/%)
SYSTEM_TESTS := $(sort $(wildcard tests/system/*.bats))

# A bats file is slow if it, or a helper that it loads, uses the board or its parts or runs make.
SLOW_PATTERN := ^load board|board/(part|run)|\bmake .*-C
SLOW_HELPERS = $(basename $(notdir $(shell grep -lE '$(SLOW_PATTERN)' tests/system/*.bash)))
QUICK_TESTS = $(shell grep -LE -e '$(SLOW_PATTERN)' $(SLOW_HELPERS:%=-e '^load %$$') $(SYSTEM_TESTS))

packages:
	@tests/install-packages

demo: packages
	$(SUBMAKE) all
	@BUILD=$(BUILD) tests/demo

# TSan does not model fences.  The only one pairs with the module, which it cannot see either.
test-programs: packages
	$(SUBMAKE) WERROR=1 all programs
	$(SUBMAKE) WERROR=1 BUILD=$(BUILD)/asan SANITIZE=address,undefined CFLAGS='-O1 -g' all units
	$(SUBMAKE) WERROR=1 BUILD=$(BUILD)/tsan SANITIZE=thread CFLAGS='-O1 -g -Wno-tsan' all \
		$(THREADED:$(BUILD)/%=$(BUILD)/tsan/%)

test: test-programs
	@$(RUN_TESTS) $(UNIT_TESTS) $(SYSTEM_TESTS)

# With no cache directory, a test that still reaches for the board fails instead of building it.
check: test-programs
	@XDG_CACHE_HOME=/dev/null $(RUN_TESTS) $(QUICK_TESTS) $(UNIT_TESTS)

soak: test-programs
	@ALL_BOARDS=yes $(RUN_TESTS) $(sort $(wildcard tests/soak/*.bats)) \
		$(shell grep -l '^boards ' $(SYSTEM_TESTS))

# The board's models are compiled inside QEMU, with its headers and its warnings as errors.
TIDY_SOURCES := $(filter-out tests/board/qemu/%,$(shell find daemon tests -name '*.c'))
# The analyzer's default depth would take a quarter of CI's time.
TIDY_DEPTH ?= -Xclang -analyzer-config -Xclang max-nodes=40000
TIDY_STAMPS := $(TIDY_SOURCES:%=$(BUILD)/tidy/%.ok)

$(BUILD)/tidy/%.ok: % .clang-tidy $(shell find daemon include tests -name '*.h') | $(LIBRARY)
	@mkdir -p $(@D)
	@clang-tidy --quiet $< -- $(ALL_CPPFLAGS) -Itests -std=gnu11 $(WARNINGS) $(TIDY_DEPTH) \
		-Wno-unknown-attributes > $@.log 2>&1 || { cat $@.log; exit 1; }
	@mv $@.log $@

tidy: $(TIDY_STAMPS)

lint: packages
	@status=0; for check in $(sort $(wildcard tests/lint/*)); do \
		echo "  LINT  $$check"; [ ! -x $$check ] || $$check || status=1; \
	done; exit $$status
	$(SUBMAKE) --keep-going WERROR=1 all tidy

.PHONY: packages demo test-programs check test soak tidy lint
