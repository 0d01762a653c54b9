# SPDX-License-Identifier: MIT
#
# What the service and `csmonctl watch` share, on a virtual Nano whose idle cores power down.
# shellcheck disable=SC2016,SC2034,SC2154

load board
load report

guest() {
	local watcher

	# A neighbour keeps one core busy, and leaves the others to power down.
	taskset -c 0 sh -c 'while :; do :; done' &
	step record csmonctl record -o sleeper -- planner 50
	step kernel csmonctl record --levels both -o kernel -- planner 5
	step watch csmonctl watch --json --state-dir state --function plan_route -- planner 50
	kill %1

	mkdir -p /etc/csmon
	printf '%s\n' '[capture]' 'comm = planner' 'range = plan_route' \
		'[watch typo]' 'function = plan_rout' > /etc/csmon/csmond.conf
	planner &
	systemctl start csmond
	await grep -q 'watch typo: no function' /run/csmon/stats.json
	cp /run/csmon/stats.json typo.json
	step threads sh -c 'grep -hE "^(Name|CapPrm)" /proc/$(pgrep -x csmond)/task/*/status | xargs -n 4'
	step journal journalctl -u csmond --no-pager
	systemctl stop csmond

	csmonctl watch --json --state-dir state --comm planner --range plan_route --function plan_route \
		> moved.json 2> moved.err &
	watcher=$!
	await grep -q watching moved.err
	pkill -x planner
	planner &
	await grep -q 'other addresses' moved.err
	kill "$watcher" "$!"
	wait
	chmod -R a+rX /share
}

setup_file() {
	board_boot <<< "$(declare -f guest); guest"
}

@test "the board ran with no time-out, undefined access or kernel warning" {
	board_was_clean
}

@test "a recording of a program that sleeps between calls is exact, though cores powered down" {
	report "$SHARE/sleeper"
	holds '.exact and .gaps.power >= 10 and calls("plan_route") == 50'
}

# The host can keep a virtual CPU past max_stall at any swap, which makes a counted gap.
@test "a watch on a program that sleeps between calls is exact, though cores powered down" {
	board_step watch
	JSON=$SHARE/steps/watch.out
	holds '.gaps.power >= 10 and .calls <= 50 and .timed >= 50 - .gaps.swap'
	holds '.exact or .gaps.swap > 0'
	[[ $stderr != *'trace was lost'* ]] || holds '.exact | not'
	[[ $stderr != *decode.budget* ]]
}

@test "kernel trace is not exact across a power-down, whose own code is not traced" {
	report "$SHARE/kernel"
	holds '.gaps.power >= 1 and (.exact | not)'
}

@test "a recording keeps the side-band of its command" {
	JSON=$SHARE/sleeper/sideband.jsonl
	holds --slurp 'any(.kind == "mmap" and (.path | test("/libc")) and .time_ns > 0)'
	holds --slurp '.[0].comm == "planner" and .[-1].kind == "exit" and (map(.pid) | unique | length) == 1'
}

@test "a [watch] on a misspelled function warns in stats and the journal, with candidates" {
	JSON=$SHARE/typo.json
	holds '.warnings | any(test("^watch typo: no function is named plan_rout; candidates: plan_route"))'
	board_step journal
	[ "$(grep -c 'watch typo: no function' <<< "$output")" -eq 1 ]
}

@test "a filter's names are resolved on a thread that has given up its capabilities" {
	board_step threads
	grep -xE 'Name: csmon-filter CapPrm: 0*3' <<< "$output"
}

@test "watch says so, and is not exact, when the code that its filter names has moved" {
	JSON=$SHARE/moved.json
	holds '(.exact | not) and (.warnings | any(test("other addresses")))'
}
