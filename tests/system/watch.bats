#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The slow call and the crash, by `csmonctl watch` and by the service, on an ETR and on TRBEs.
# The guest's clock is the host's, so the limit is far above any delay that a busy host adds.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load board
load report

boards thor nano

guest() {
	local -a watch=(csmonctl watch --state-dir /share/state --function control_step --over 1s)

	step compute "${watch[@]}" --json -- control-loop 20000 compute 1200
	step steady "${watch[@]}" --json -- control-loop 20000 steady 0
	step text csmonctl watch --function control_step --over 1s -- control-loop 20000 sleep 1200
	step misspelled csmonctl watch --function control_ste -- control-loop 1 steady 0
	step endless csmonctl watch --json --function exit -- control-loop 1 steady 0
	step unwind csmonctl record -o unwind --timestamps dense -- unwind 10000 10000 100

	for way in ucontext setjmp return; do
		step "$way" csmonctl watch --function step --over 10ms --state-dir /tmp/state --json -- \
			coroutines "$way" 10
	done
	step both csmonctl watch --function control_step --over 1s --state-dir /tmp/state --json \
		--levels both -- control-loop 200 sleep 1200

	mkdir -p /etc/csmon
	printf '%s\n' '[watch loop]' 'function = control_step' 'over = 1s' 'comm = control-loop' \
		'[crash all]' '[capture]' 'cgroup = /robot' > /etc/csmon/csmond.conf
	mkdir /sys/fs/cgroup/robot
	systemctl start csmond
	step sleep "${watch[@]}" --json -- control-loop 20000 sleep 1200
	await grep -q '"tracing"' /run/csmon/stats.json
	cp /usr/local/bin/null-crash /tmp/planner
	(
		echo 0 > /sys/fs/cgroup/robot/cgroup.procs
		step standing control-loop 2000 sleep 1200
		step crash /tmp/planner
	)
	await compgen -G '/var/lib/csmon/snapshots/*-crash-all'
	await compgen -G '/var/lib/csmon/snapshots/*-watch-loop'
	await grep -q 'calls 2000 ' /run/csmon/stats
	cp -r /var/lib/csmon/snapshots /run/csmon/{stats,stats.json,metrics.prom} .
	systemctl stop csmond

	control-loop 1 sleep 60000 &
	await grep -q nanosleep "/proc/$!/wchan"
	step wrong-pid csmonctl watch --function control_ste --pid $!
	csmonctl watch --function control_step --pid $! > by-pid.out 2> by-pid.err &
	await grep -q watching by-pid.err
	kill %-
	step by-pid wait $!
	chmod -R a+rX /share
}

setup_file() {
	for board in "${BOARDS[@]}"; do
		board_use "$board"
		board_boot --board "$board" <<< "$(declare -f guest); guest"
	done
}

on_each_board() {
	for board in "${BOARDS[@]}"; do
		echo "on $board:"
		board_use "$board"
		"$@"
	done
}

# watched STEP: its JSON is in $JSON, and the program's own figure in $longest.
watched() {
	board_step "$1"
	[ "$status" -eq 0 ]
	JSON=$SHARE/steps/$1.out
	longest=$(sed -n 's/^longest //p' <<< "$stderr")
	holds '.calls == 20000 and .timed == 20000 and .p50_ns > 0 and .p50_ns <= .p99_ns'
}

# caught STEP SLOW_FUNCTION CONDITION
caught() {
	local snapshot

	watched "$1"
	holds --argjson own "$longest" '.max_ns > 0.95 * $own and .max_ns < 1.05 * $own'
	holds ".slow == 1 and (.snapshots | length) == 1 and (.slowest | $3)"
	snapshot=$SHARE/$(jq -r '.snapshots[0] | ltrimstr("/share/")' "$JSON")

	# Only a call whose start is in the snapshot is counted there.
	report "$snapshot"
	holds "calls(\"$2\") == 1 and .trigger.kind == \"watch\""
	csmonctl export "$snapshot" --format folded -o - | grep -q "main;control_step;$2[; ]"
}

@test "the boards ran with no time-out, undefined access or kernel warning" {
	on_each_board board_was_clean
}

@test "a call that computes for too long is caught, with its path" {
	on_each_board caught compute rebuild_map '.running_ns > .not_running_ns / 4'
}

@test "a call that sleeps for too long is caught while the service runs" {
	on_each_board caught sleep wait_for_sensor '.not_running_ns >= 1.19e9'
}

saves_none() {
	watched steady
	holds '.slow == 0 and .snapshots == [] and .max_ns < 1e9'
	[ "$(find "$SHARE/state/snapshots" -mindepth 1 -maxdepth 1 | wc -l)" -eq 2 ]
}

@test "no snapshot is saved when no call is slow" {
	on_each_board saves_none
}

prints_text() {
	board_step text
	[ "$status" -eq 0 ]
	[[ ${lines[0]} == "control_step took 1."*"not running 1."* ]]
	[[ ${lines[1]} == "  -> /var/lib/csmon/snapshots/"*-auto-watch ]]
	[[ ${lines[2]} == *"% blocked in "*wait_for_sensor* ]]
	[[ ${lines[4]} == "  calls 20000  timed 100% "*" slow 1" ]]
}

@test "watch's text output names the slow call and its snapshot" {
	on_each_board prints_text
}

lists_candidates() {
	for name in misspelled wrong-pid; do
		board_step "$name"
		[ "$status" -eq 1 ]
		[[ $stderr == *control_step* ]]
	done
}

@test "an unknown function is an error that lists candidates" {
	on_each_board lists_candidates
}

ends_with_process() {
	board_step by-pid
	[ "$status" -eq 0 ]
	grep 'calls 0 ' "$SHARE/by-pid.out"
}

@test "watching a pid ends with the process" {
	on_each_board ends_with_process
}

keeps_depth() {
	local folded=$BATS_TEST_TMPDIR/folded

	board_step unwind
	[ "$status" -eq 0 ]
	csmonctl export "$SHARE/unwind" --format folded -o "$folded"
	report "$SHARE/unwind"
	holds '.exact and calls("landed") == 20101'
	# Trace cannot show which frame of the recursive thrower() cleans up first. All else is sure.
	[ "$(grep uncertain "$folded" | grep -cvF ';thrower;[uncertain];thrower')" -eq 0 ]
	# Every call of landed() is at its true depth: below one main(), and nothing but its caller.
	[ "$(sed -n 's/ [0-9]*$//; s/^[^ ]*;__libc_start_main;[^;]*;\(main;.*landed\)$/\1/p' "$folded" |
		sort | xargs)" = \
		'main;landed main;run_jumps;landed main;run_signals;landed main;run_throws;landed' ]
	[ "$(grep -c ';landed ' "$folded")" -eq 4 ]
	[ "$(awk -F 'jumper' 'NF > most { most = NF } END { print most - 1 }' "$folded")" -eq 6 ]
}

@test "stacks are right after 10,000 longjmps, 10,000 throws and 100 signals" {
	on_each_board keeps_depth
}

agrees_with_every_range() {
	run watch-diff "$SHARE/unwind" jumper handler raise __cxa_throw landed
	echo "$output"
	[ "$status" -eq 0 ]
	[[ ${lines[0]} == 'jumper calls 60000 timed 60000 cut 0 '* ]]
	[[ ${lines[1]} == 'handler calls 100 timed 100 cut 0 '* ]]
	[[ ${lines[3]} == '__cxa_throw calls 10000 timed 10000 cut 0 '* ]]
}

@test "a watch times calls that longjmp, throw or take a signal as it would from every range" {
	on_each_board agrees_with_every_range
}

blames_no_loss() {
	board_step endless
	JSON=$BATS_TEST_TMPDIR/endless.json
	echo "${lines[-1]}" > "$JSON"
	holds '.calls == 1 and .timed == 0'
	[[ $stderr != *"trace was lost"* ]] || holds '.gaps.swap + .gaps.sink_stop + .gaps.wrap > 0'
}

@test "a call that ends with its process is not blamed on lost trace" {
	on_each_board blames_no_loss
}

times_coroutines() {
	for way in ucontext setjmp return; do
		board_step "$way"
		[ "$status" -eq 0 ]
		JSON=$SHARE/steps/$way.out
		holds '.calls == 30 and .timed == 30 and .slow == 30 and .p50_ns > 0.99 * 20e6'
		holds '.running_ns < .not_running_ns'
	done
}

@test "a call lasts while it yields to other coroutines, however they switch" {
	on_each_board times_coroutines
}

blocks_in_kernel() {
	board_step both
	[ "$status" -eq 0 ]
	JSON=$SHARE/steps/both.out
	holds '.calls == 200 and .timed == 200 and .slow == 1 and .slowest.not_running_ns >= 1.19e9'
}

@test "a call that blocks is caught with the kernel traced too" {
	on_each_board blocks_in_kernel
}

stands_watch() {
	JSON=$SHARE/stats.json
	holds '.watches[0] | .name == "loop" and .calls == 2000 and .slow == 1 and .max_ns >= 1.19e9'
	grep 'loop: calls 2000 ' "$SHARE/stats"
	grep '_bucket{.*"loop".*le="+Inf"} 2000$' "$SHARE/metrics.prom"
	csmonctl export "$SHARE"/snapshots/*-watch-loop --format folded -o - |
		grep -q 'control_step;wait_for_sensor'
}

@test "a [watch] section appears in the statistics, and saves the slow call" {
	on_each_board stands_watch
}

shows_fault() {
	run csmonctl dump --branches --last 3 "$SHARE"/snapshots/*-crash-all
	[ "$status" -eq 0 ]
	[[ ${lines[-1]} == *cell_cost*null-crash.c:* ]]
}

@test "a [crash] section saves the branches before the fault" {
	on_each_board shows_fault
}
