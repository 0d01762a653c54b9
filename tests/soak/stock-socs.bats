#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Validates what Orin and Juno add to the virtual board with Linux's own drivers: an SMMU, clusters
# that lose power, requests for synchronization and a TPIU.

load ../system/board
load ../system/board-stock

# In the guest: CPUs in the arguments go offline, and the first then records.
record_after_offline() {
	local cpu

	for cpu; do echo 0 > "/sys/devices/system/cpu/cpu$cpu/online"; done
	for cpu; do echo 1 > "/sys/devices/system/cpu/cpu$cpu/online"; done
	step thread taskset -c "$1" perf record -N -o thread.data -e cs_etm//u --per-thread \
		"$PROGRAM" "$LOOPS"
	cp --parents "$PROGRAM" .
	step domain cat /sys/bus/coresight/devices/tmc_etr0/../iommu_group/type
	for counter in cluster-resets sync-requests overflows; do
		step "$counter" boardctl count "$counter"
	done
}

setup_file() {
	board_use orin
	boot_stock --board orin <<- EOF
		$(declare -f record_after_offline)
		record_after_offline 4 5
		boardctl fault slow-bus
		record slow /u --per-thread
	EOF
	board_use juno
	boot_stock --board juno <<< "$(declare -f record_after_offline); record_after_offline 1 2"
}

on_both() {
	local board

	for board in orin juno; do
		echo "on $board:"
		board_use "$board"
		"$@"
	done
}

# shellcheck disable=SC2154
step_matches() {
	board_step "$1"
	[[ $output =~ ^($2)$ ]]
}

@test "the stock drivers make no undefined access on Orin and Juno" {
	on_both board_was_clean
}

@test "trace passes through an SMMU, from a cluster that was off" {
	on_both step_matches domain 'DMA.*'
	on_both step_matches cluster-resets '[1-9][0-9]*'
	on_both is_exact thread
}

@test "a TMC's requests for synchronization reach the trace units on Orin only" {
	local syncs

	board_use juno
	step_matches sync-requests 0
	syncs=$(packets thread | grep -c I_ASYNC)
	board_use orin
	[ "$(packets thread | grep -c I_ASYNC)" -gt $((syncs * 2)) ]
}

@test "a FIFO overflows only on a slow bus, and decoding resumes after it" {
	on_both step_matches overflows 0
	board_use orin
	board_step slow
	[ "$(packets slow | grep -c I_OVERFLOW)" -gt 1 ]
	[ "$(calls slow every)" -lt "$LOOPS" ]
	[ "$(calls slow every)" -gt $((LOOPS / 20)) ]
}
