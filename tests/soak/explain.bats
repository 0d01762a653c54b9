#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# `csmonctl explain` on a standing watch's snapshots, where tests/system does not try that.

load ../system/board
load ../system/report
load ../system/explain

stands() {
	board_use "$BATS_TEST_NUMBER"
	board_boot --timeout 900 "$@" <<< "$(beside_neighbour stand_watch)"
	board_was_clean
	names_every_fault standing
}

@test "each fault is the first cause on Thor" {
	stands --board thor
}

@test "each fault is the first cause with PREEMPT_RT" {
	stands --kernel rt
}
