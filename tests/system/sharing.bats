#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# record and watch beside a service that has a [crash] section or a standing watch, with default
# limits and a busy neighbour.
# shellcheck disable=SC2016,SC2030,SC2031,SC2034,SC2154

load board
load report

boards nano thor
CALLS=1500000
CYCLES=3000

# ---- In the guest ----

has_snapshot() {
	compgen -G "/var/lib/csmon/snapshots/*$1"
}

# beside NAME COMMAND...: a program called NAME crashes while COMMAND runs, which gets one more
# argument: a script that lasts until then.
beside() {
	local name=$1 client

	shift
	cp /usr/local/bin/null-crash "/tmp/$name"
	rm -f /tmp/began /tmp/crashed
	step "$name" "$@" "touch /tmp/began; $SCRIPT; until [ -e /tmp/crashed ]; do sleep 0.1; done" &
	client=$!
	await test -e /tmp/began
	"/tmp/$name"
	touch /tmp/crashed
	wait "$client"
}

guest() {
	local neighbour client

	printf '%s\n' '[crash one]' 'comm = one' '[crash two]' 'comm = two' > /etc/csmon/csmond.conf
	systemctl start csmond
	taskset -c 3 awk 'BEGIN { for (;;) seen[n++ % 977]++ }' &
	neighbour=$!
	await grep -q awk /run/csmon/stats

	SCRIPT="branches-static $CALLS & branches-static $CALLS; wait" \
		beside one csmonctl record -o /tmp/both -- sh -c
	await has_snapshot crash-one
	SCRIPT='control-loop 2000 steady 0' \
		beside two csmonctl watch --json --function control_step -- sh -c
	await has_snapshot crash-two

	printf '%s\n' '[watch arm]' 'function = paced_step' 'over = 400ms' 'comm = arm' \
		> /etc/csmon/csmond.conf
	systemctl reload csmond
	cp /usr/local/bin/paced-loop /tmp/arm
	step arm /tmp/arm 1 "$CYCLES" 600 &
	client=$!
	step beside-watch csmonctl record -o /tmp/beside-watch -- \
		sh -c "branches-static $CALLS; while kill -0 $client; do sleep 0.2; done"
	wait "$client"
	sleep 4
	cp /run/csmon/stats.json shared.json

	csmonctl record -o /tmp/killed -- sh -c 'touch /tmp/killed.began; exec sleep 5' &
	await test -e /tmp/killed.began
	kill -9 $!
	step alone csmonctl record -o /tmp/alone --start main -- branches-static 1000
	await grep -q 'have missed' /run/csmon/stats.json
	kill "$neighbour"

	step stopped csmonctl record -o /tmp/stopped -- \
		sh -c 'branches-static 1000; sleep 1; touch /tmp/stopped.began; exec sleep 30' &
	client=$!
	await test -e /tmp/stopped.began
	systemctl stop csmond
	wait "$client"
	journalctl -u csmond -o cat > journal
	cp -r /tmp/{both,beside-watch,alone,stopped} /var/lib/csmon/snapshots/*crash* .
}

# ---- On the host ----

setup_file() {
	for board in "${BOARDS[@]}"; do
		board_use "$board"
		board_boot --board "$board" <<- EOF
			CALLS=$CALLS CYCLES=$CYCLES
			mkdir -p /etc/csmon
			$(declare -f has_snapshot beside guest)
			guest
		EOF
	done
}

on_each_board() {
	for board in "${BOARDS[@]}"; do
		echo "on $board:"
		board_use "$board"
		cat "$SHARE/journal"
		"$@"
	done
}

# is_exact STEP RECORDING CALLS
is_exact() {
	board_step "$1"
	[ "$status" -eq 0 ]
	report "$SHARE/$2"
	holds --argjson calls "$3" '.exact and calls("every") == $calls and
		all(.processes[].comm; IN("sh", "touch", "sleep", "branches-static"))'
}

# crash_was_saved NAME
crash_was_saved() {
	report "$SHARE"/*"crash-$1"
	holds --arg name "$1" '.trigger.signal == "SIGSEGV" and
		any(.processes[]; .comm == $name and .instructions > 0)'
}

@test "the boards ran with no time-out, undefined access or kernel warning" {
	on_each_board board_was_clean
}

@test "a recording from the service's capture is exact, and holds no other process" {
	on_each_board is_exact one both $((2 * CALLS))
	on_each_board is_exact beside-watch beside-watch "$CALLS"
}

@test "a crash during record is saved" {
	on_each_board crash_was_saved one
}

watch_counts_calls() {
	board_step two
	[ "$status" -eq 0 ]
	JSON=$BATS_TEST_TMPDIR/watch.json
	echo "${lines[-1]}" > "$JSON"
	holds '.calls >= 1980 and .calls <= 2000'
}

@test "a crash during watch is saved, and the watch counts its calls" {
	on_each_board crash_was_saved two
	on_each_board watch_counts_calls
}

standing_watch_goes_on() {
	board_step arm
	JSON=$SHARE/shared.json
	holds --argjson all "$CYCLES" --argjson own "[$(IFS=,; echo "${lines[*]}")]" '
		(.warnings | map(select(test("borrowed"))) == []) and (.watches[0] |
		.calls >= 0.99 * $all and .slow >= ($own | map(select(. > 420e6)) | length))'
}

@test "a standing watch catches its slow calls during record" {
	on_each_board standing_watch_goes_on
}

says_what_it_missed() {
	is_exact alone alone 1000
	[ "$(grep -c 'see no trace while csmonctl.*needs a capture of its own' "$SHARE/journal")" -eq 1 ]
	grep -q 'sections have missed .* of trace in all' "$SHARE/journal"
}

@test "a filter on code takes the hardware, even from a killed client, and the service says what it missed" {
	on_each_board says_what_it_missed
}

keeps_what_arrived() {
	board_step stopped
	[ "$status" -eq 0 ]
	report "$SHARE/stopped"
	holds '(.exact | not) and calls("every") == 1000 and any(.warnings[]; test("csmond ended"))'
}

@test "when the service stops, record keeps what it had, and says so" {
	on_each_board keeps_what_arrived
}
