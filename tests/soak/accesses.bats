#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Holds the module to the table of register accesses in docs/module.md. Each workload is dominated
# by one row, and the board's count must match what the table predicts for all of its events.
# shellcheck disable=SC2016,SC2030,SC2031,SC2034,SC2154

load ../system/board
load ../system/module
load ../system/report

# In the order of the table's columns.
BOARDS=(nano orin thor)
ROUNDS=1500

# ---- In the guest ----

# Two processes on CPU 1 take turns, so there are two switches a round.
take_turns() {
	taskset -c 1 "$1" /tmp/there > /tmp/back &
	taskset -c 1 /tmp/a/traced -c "exec 4< /tmp/back 3> /tmp/there
		for ((i = 0; i < $ROUNDS; i++)); do echo >&3; read -ru 4; done"
	wait
}

naps() {
	taskset -c 1 /tmp/b/traced 1 "$ROUNDS" 3000
}

flood() {
	for cpu in "${@:2}"; do
		taskset -c "$cpu" /tmp/b/traced "$1" &
	done
	wait
}

# measure NAME [KEY=VALUE]... -- SCRIPT
measure() {
	step "$1" taskset -c 0 capture /dev/null comm=traced cpus=1 "${@:2:$#-3}" -- bash -c \
		"boardctl counters > $1.before; ${*: -1}; sleep 0.3; boardctl counters > $1.after"
}

guest() {
	modprobe csmon
	mkdir /tmp/{a,b,c}
	mkfifo /tmp/there /tmp/back
	cp /bin/bash /tmp/a/traced
	cp /usr/local/bin/churn /tmp/b/traced
	cp /bin/cat /tmp/c/traced
	export ROUNDS
	export -f take_turns naps flood

	measure wake -- naps
	allow_idle_power_down 0
	measure traced -- 'take_turns /tmp/c/traced'
	measure untraced -- 'take_turns cat'
	measure idle -- naps
	measure watched swap=quiesced timestamps=dense -- naps
	measure swap ring=1M -- 'flood 2000000 1'
	measure hold cpus=1,2 ring=1M swap=quiesced -- 'flood 1000000 1 2'
}

# ---- On the host ----

setup_file() {
	for board in "${BOARDS[@]}"; do
		board_use "$board"
		board_boot --board "$board" --cpus 3 --install module <<- EOF
			ROUNDS=$ROUNDS
			$(declare -f allow_idle_power_down take_turns naps flood measure guest)
			guest
		EOF
	done
}

# table COLUMN: its cells as a JSON array, each with its sum worked out.
table() {
	sed -n '/^## Register accesses/,/^## /p' "$BATS_TEST_DIRNAME/../../docs/module.md" |
		awk -F '|' -v column=$(($1 + 3)) '$3 ~ /^ [0-9]/ { print $column }' |
		jq -Rn '[inputs | split("+") | map(gsub(" "; "") | tonumber) | add]'
}

# matches_table NAME [ROW COUNT]: with so many events of that row, besides those that are counted.
# The events that may or may not cost an access give the range.
matches_table() {
	for column in "${!BOARDS[@]}"; do
		echo "on ${BOARDS[column]}:"
		board_use "${BOARDS[column]}"
		json_step "$1"
		[ "$status" -eq 0 ]
		holds --argjson table "$(table "$column")" --arg name "$1" \
			--argjson row "${2:-0}" --argjson count "${3:-0}" \
			--argjson accesses $(($(counted "$1" reads) + $(counted "$1" writes))) \
			--argjson sleeps "$(counted "$1" power-losses 1)" \
			--argjson stops "$(counted "$1" stops)" '
			$table as [$_, $_, $_, $sleep, $wake, $poll, $swap, $other, $probe] |
			(.swaps - 1) as $swaps | ([$stops - $swaps, 0] | max) as $probes |
			($table[$row] * $count + $sleep * $sleeps + $wake * .gaps.power +
			 $poll * .polls + $swap * $swaps + $probe * $probes) as $certain |
			(if $name == "hold" then $swaps + 2 * .postponed else 0 end) as $held |
			($certain + $other * ($held + .restarts) + $probe * $probes) as $possible |
			([$accesses, $certain, $possible] | debug) as $_ |
			$accesses >= 0.9 * $certain and $accesses <= 1.02 * $possible + 50'
	done
}

@test "the boards ran with no time-out, undefined access or kernel warning" {
	for board in "${BOARDS[@]}"; do
		board_use "$board"
		board_was_clean
	done
}

@test "switches between traced tasks, and to idle, cost no access" {
	matches_table traced 0 $((2 * ROUNDS))
	matches_table idle 0 $((2 * ROUNDS))
}

@test "a switch to an untraced task costs what the table says, and so does idle with a watch" {
	matches_table untraced 1 "$ROUNDS"
	matches_table watched 2 "$ROUNDS"
}

@test "so does a wake-up after a power-down" {
	matches_table wake
	holds '.gaps.power > 500'
}

@test "so do polls, swaps and holds" {
	matches_table swap
	matches_table hold
}
