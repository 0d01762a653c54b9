#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Functions by the names that people write, in a C++ program built with -O2 and a stripped libc.
# One recording of 1000 rounds is replayed with each watch.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load board
load report
load replay

guest() {
	local -a watch=(csmonctl watch --state-dir /tmp/state --json)

	step record csmonctl record -o run --timestamps dense -- names 1000
	step none csmonctl record -o none -- names 0
	step memcpy "${watch[@]}" --function memcpy@libc -- names 1000
	step inlined "${watch[@]}" --function sometimes_inlined -- names 1000
	step only-inlined "${watch[@]}" --function only_inlined -- names 10
	step misspelled "${watch[@]}" --function Controler::updtae -- names 10
	step range csmonctl record -o range --range 'pid_step, with_cold' -- names 1000
	step range-ifunc csmonctl record -o range-ifunc --range memmove@libc -- names 1000
	step ambiguous csmonctl record -o ambiguous --range update -- names 10
	step points csmonctl record -o points --start Controller::update --stop Planner::step -- \
		names 1000
	step two-starts csmonctl record -o two-starts --start pid_step --stop with_cold -- names 10

	mkdir -p /etc/csmon
	printf '%s\n' '[capture]' 'comm = names' '[watch out]' 'function = nanosleep' \
		'comm = sleep' > /etc/csmon/csmond.conf
	sleep 600 &
	systemctl start csmond
	await grep -q 'leaves that process' /run/csmon/stats.json
	step stats csmonctl stats
	systemctl stop csmond
	step journal journalctl -u csmond
	kill %%
	chmod -R a+rX /share
}

setup_file() {
	board_boot <<< "$(declare -f guest); guest"
}

# watched NAME: replays the recording with a watch on that.
watched() {
	serve --replay "$SHARE/run" --set "watch.w.function=$1"
	eventually holds '.state == "ended"'
	cp "$JSON" "$BATS_TEST_TMPDIR/ended.json"
	stop_serving
	JSON=$BATS_TEST_TMPDIR/ended.json
}

# counts NAME CALLS: with no warning.
counts() {
	watched "$1"
	holds --argjson calls "$2" '.watches[0].calls == $calls and .warnings == [] and .exact'
}

# short_calls NAME: in $JSON, a report.
short_calls() {
	jq --arg name "$1" '[.functions[] | select(.short_name == $name) | .calls] | add // 0' "$JSON"
}

libc_calls() {
	report "$SHARE/$1"
	jq --arg name "$2" '[.functions[] | select(.name == $name and (.object | test("libc"))) |
		.calls] | add // 0' "$JSON"
}

@test "the board saw nothing wrong" {
	board_was_clean
}

@test "a name may leave out its namespace, its template arguments and its suffix" {
	counts Controller::update 1000
	counts 'update(int)' 2000
	counts pid_step 2000
	counts 'pid_step<int,5>' 1000
}

@test "a watch counts each call of a function in pieces once" {
	counts scaled 3000
	counts with_cold 1000
	counts with_part 1000
}

@test "report has one row for a function in pieces, and counts each call once" {
	report "$SHARE/run"
	holds '[.functions[] | select(.name | test("^(scaled|with_|half_)")) | [.name, .calls]] | sort ==
		[["half_inlined", 1250], ["scaled(long, int)", 3000], ["with_cold", 1000],
		["with_part", 1000]]'
	holds '[.functions[] | select(.name | test("^with_")) | .instructions] | sort == [3000, 4500]'
	[ "$(short_calls 'robot::pid_step<>')" -eq 2000 ]
}

@test "report names PLT stubs after their targets" {
	report "$SHARE/run"
	holds 'calls("gettimeofday@plt") == 1000 and calls("rand@plt") == 2000'
	holds 'all(.functions[]; .name != "[unknown]" or .instructions < 100)'
}

@test "several different matches are counted together, and listed" {
	watched update
	holds '.watches[0].calls == 3000 and any(.warnings[];
		test("several") and test("robot::Controller::update") and test("robot::Planner::update"))'
}

@test "a function with just that name comes before one whose name ends in it, unless it is obsolete" {
	watched rand
	holds '.watches[0].calls == 2000 and any(.warnings[]; test("not robot::Planner::rand"))'
	counts Planner::rand 1000
	counts step 1000
}

@test "an IFUNC means its implementation, in a stripped library and in the vDSO" {
	local calls

	[ $(($(libc_calls run memmove) - $(libc_calls none memmove))) -eq 1000 ]
	calls=$(libc_calls run memcpy)
	[ "$calls" -ge $((1000 + $(libc_calls none memcpy))) ]
	board_step memcpy
	JSON=$SHARE/steps/memcpy.out
	holds --argjson calls "$calls" '.calls == $calls and .exact or
		.gaps.swap > 0 and .calls <= $calls and (.exact | not)'
	counts gettimeofday 1000
}

@test "a watch on a function that is also inlined is not exact, and says where" {
	board_step inlined
	JSON=$SHARE/steps/inlined.out
	holds '.calls == 1000 and (.exact | not) and any(.warnings[]; test("also inlined.* in main$"))'
	watched half_inlined
	holds '.watches[0].calls == 1250 and (.exact | not) and any(.warnings[]; test("also inlined"))'
}

@test "a function that is only inlined, or misspelled, is an error that says what to watch" {
	board_step only-inlined
	[ "$status" -eq 1 ]
	[[ $stderr == *'only_inlined is only inlined'*': main'* ]]
	board_step misspelled
	[ "$status" -eq 1 ]
	[[ $stderr == *'candidates: robot::Controller::update, robot::Planner::update'* ]]
}

@test "a watch on every process warns of a name that matches nothing, with the nearest" {
	serve --replay "$SHARE/run" --loop --rate 1M --set watch.w.function=pid_stpe
	eventually holds 'any(.warnings[]; test("^watch w: .*candidates: robot::pid_step<>"))'
	eventually grep -q 'watch w: .*candidates: robot::pid_step<>' "$BATS_TEST_TMPDIR/log"
	stop_serving
}

@test "a watch on a process that the filter leaves out warns in stats and the journal" {
	for name in stats journal; do
		board_step "$name"
		[[ $output == *'watch out sees no call in sleep, because the filter'* ]]
	done
}

@test "a range holds every instance, piece and implementation of its function" {
	report "$SHARE/range"
	[ "$(short_calls 'robot::pid_step<>')" -eq 2000 ]
	holds '[.functions[] | select(.name == "with_cold") | .instructions] == [3000]'
	holds 'all(.functions[]; .name | test("pid_step|with_cold"))'
	[ "$(libc_calls range-ifunc memmove)" -ge 1000 ]
}

@test "start and stop take names as they are written" {
	report "$SHARE/points"
	[ "$(short_calls robot::Planner::update)" -eq 2000 ]
	holds 'calls("with_cold") == 0'
}

@test "a filter that could mean several things is an error that lists them" {
	board_step ambiguous
	[ "$status" -eq 1 ]
	[[ $stderr == *'2 functions are named update'*robot::Controller::update* ]]
	[[ $stderr == *robot::Planner::update* ]]
	board_step two-starts
	[ "$status" -eq 1 ]
	[[ $stderr == *'pid_step<double, 3>'* && $stderr == *'pid_step<int, 5>'* ]]
}
