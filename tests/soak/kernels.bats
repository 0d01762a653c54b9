#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The module builds for each of Debian's kernels, and works on the oldest and the newest.

load ../system/board
load ../system/report

boot_and_trace() {
	board_use "$1"
	board_boot --kernel "$1" --board "$2" --cpus 2 <<- 'EOF'
		step release uname -r
		step start systemctl start csmond
		step record csmonctl record -o recording -- branches-static 300000
		step stop systemctl stop csmond
		step unload rmmod csmon
	EOF
}

traces_exactly() {
	local name

	board_was_clean
	for name in start record stop unload; do
		board_step "$name"
		[ "$status" -eq 0 ]
	done
	report "$SHARE/recording"
	holds 'calls("every") == 300000 and calls("third") == 100000 and .exact'
}

@test "the module builds without a warning for Linux 5.10, 6.1, 6.12, PREEMPT_RT and the newest" {
	local version

	for version in 5.10 6.1 6.12 rt newest; do
		"$BOARD_DIR/part" module "$version"
	done
}

@test "on Linux 5.10, which keeps no context IDs, the ETR gives exact counts" {
	boot_and_trace 5.10 nano
	board_step release
	[[ $output == 5.10.* ]]
	traces_exactly
}

@test "on the newest Linux, TRBE gives exact counts" {
	boot_and_trace newest thor
	board_step release
	[ "${output%%.*}" -gt 6 ]
	traces_exactly
}
