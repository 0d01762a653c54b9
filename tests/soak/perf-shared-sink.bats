#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The perf source on an ETR that two threads keep leaving at the same moment.

load ../system/board
load ../system/report

setup_file() {
	board_boot --board juno --stock-drivers --cpus 4 <<< \
		'step record csmonctl record -o /share/lockstep -- lockstep 500'
}

# The number of each round in the trace. One that a gap has cut reads as an earlier one.
rounds() {
	csmonctl dump --branches "$SHARE/lockstep" | awk '
		$4 == "call" && $NF == "tally" { round++ }
		$4 == "call" && $NF == "end_round" { print round + 0; round = 0 }'
}

@test "the board ran with no time-out, undefined access or kernel warning" {
	board_was_clean
}

@test "each stretch that Linux discards is a gap" {
	local missing

	missing=$(rounds | awk '$1 > latest { n += $1 > latest + 1; latest = $1 } END { print n + 0 }')
	report "$SHARE/lockstep"
	holds "calls(\"end_round\") > 250 and (.gaps | add) >= $missing"
}
