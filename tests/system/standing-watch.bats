#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Two standing watches on 1 kHz loops, with default limits and no filter, beside a busy neighbour.
# shellcheck disable=SC2016,SC2030,SC2031,SC2034,SC2154

load board
load report

boards nano thor
CYCLES=4000

guest() {
	mkdir -p /etc/csmon
	printf '%s\n' '[watch arm]' 'function = paced_step' 'over = 400ms' 'comm = arm' \
		'[watch wheels]' 'function = paced_step' 'over = 400ms' 'comm = wheels' \
		> /etc/csmon/csmond.conf
	cp /usr/local/bin/paced-loop /tmp/arm
	cp /usr/local/bin/paced-loop /tmp/wheels
	systemctl start csmond
	taskset -c 3 awk 'BEGIN { for (;;) seen[n++ % 977]++ }' &
	await grep -q awk /run/csmon/stats

	step arm /tmp/arm 1 "$CYCLES" 600 &
	step wheels /tmp/wheels 2 "$CYCLES" 600
	wait $!
	# Two more rounds of statistics than the decoder may lag.
	sleep 4
	cp /run/csmon/{stats,stats.json} .
	kill %1
	systemctl stop csmond
	ls /var/lib/csmon/snapshots > snapshots
}

setup_file() {
	for board in "${BOARDS[@]}"; do
		board_use "$board"
		board_boot --board "$board" <<< "CYCLES=$CYCLES; $(declare -f guest); guest"
	done
}

on_each_board() {
	for board in "${BOARDS[@]}"; do
		echo "on $board:"
		board_use "$board"
		JSON=$SHARE/stats.json
		cat "$SHARE/stats"
		"$@"
	done
}

@test "the boards ran with no time-out, undefined access or kernel warning" {
	on_each_board board_was_clean
}

# The host can make other calls slow too, so the program's own clock says how many there were.
catches_all() {
	for name in arm wheels; do
		board_step "$name"
		[ "$status" -eq 0 ]
		[ "${#lines[@]}" -ge 3 ]
		holds --arg name "$name" --argjson own "[$(IFS=,; echo "${lines[*]}")]" '
			.watches[] | select(.name == $name) |
			.slow >= ($own | map(select(. > 420e6)) | length) and .slow <= ($own | length) and
			.max_ns > 0.95 * ($own | max) and .max_ns < 1.05 * ($own | max)'
		[ "$(grep -c "watch-$name$" "$SHARE/snapshots")" -ge 3 ]
	done
}

@test "each watch catches the call that computes, the one that blocks and the one that is preempted" {
	on_each_board catches_all
}

@test "each counts at least 99% of all calls" {
	on_each_board holds --argjson all "$CYCLES" '[.watches[] |
		.calls >= 0.99 * $all and .calls <= $all and .share_seen > 0.9] == [true, true]'
}

@test "the neighbour is still in the statistics" {
	on_each_board holds '.processes[0] | .comm == "awk" and .instructions > 0'
}
