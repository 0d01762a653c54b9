# SPDX-License-Identifier: MIT
# What some unit tests link besides the library.

$(BUILD)/unit/cost_test: $(call objects,$(addprefix daemon/csmonctl/cost/,figures.c speed.c))
$(BUILD)/unit/command_test: $(call objects,$(addprefix daemon/csmonctl/run/,family.c guard.c))

$(BUILD)/unit/decode_work_test: private LDLIBS += -Wl,--wrap=packet_parse
