# SPDX-License-Identifier: MIT
# The unit tests of code that is in a program, and not in the library.

$(BUILD)/unit/cost_test: $(call objects,$(addprefix daemon/csmonctl/cost/,figures.c speed.c))
$(BUILD)/unit/command_test: $(call objects,$(addprefix daemon/csmonctl/run/,family.c guard.c))
