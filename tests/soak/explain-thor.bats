#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# `csmonctl explain` on the virtual Thor, with default settings and beside a busy neighbour: once with
# the module, and once with Linux's own drivers.
# shellcheck disable=SC2016,SC2034,SC2154

load ../system/board
load ../system/report
load ../system/explain

setup_file() {
	board_use module
	board_boot --board thor --timeout 600 <<< "$(beside_neighbour watch_all_faults)"
	board_use perf
	board_boot --board thor --stock-drivers --timeout 600 \
		<<< "$(beside_neighbour 'watch_faults watch mutex,preempt --thread control')"
}

@test "the board ran with no time-out, undefined access or kernel warning" {
	board_use module
	board_was_clean
	board_use perf
	board_was_clean
}

@test "with the module, each fault is the first cause" {
	board_use module
	names_every_fault watch
}

@test "with the perf source, a mutex and preemption are named" {
	board_use perf
	names_mutex watch
	names_preemption watch
}
