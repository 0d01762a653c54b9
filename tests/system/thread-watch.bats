#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Thread watches, with default limits and beside a busy neighbour. The guest's clock is the host's,
# so the delays are long, and each is compared with what the program itself measured.
# shellcheck disable=SC2016,SC2034,SC2154

load board
load report
load replay
load cycles

guest() {
	watch() {
		step "$1" csmonctl watch --state-dir "/share/$1" --thread motor --over 400ms --json \
			-- periodic "$2" 600 "${@:3}"
	}

	sh -c 'while :; do :; done' &
	watch work timer compute block
	watch scheduler timer preempt late
	watch poll poll block
	watch condition condition preempt
	boardctl fault no-timestamps
	watch clockless-work timer compute block
	watch clockless-scheduler timer preempt late
	boardctl repair no-timestamps
	step misspelled csmonctl watch --thread moter -- periodic sleep 0

	mkdir -p /etc/csmon
	printf '%s\n' '[watch loop]' 'thread = motor' 'over = 400ms' '[watch typo]' 'thread = moter' \
		> /etc/csmon/csmond.conf
	systemctl start csmond
	await grep -q '"tracing"' /run/csmon/stats.json
	step standing periodic timerfd 600 block hang
	await grep -q 'watch typo' /run/csmon/stats
	await compgen -G '/var/lib/csmon/snapshots/0002-*'
	cp /run/csmon/{stats,stats.json} .
	systemctl stop csmond
	mkdir standing
	cp -r /var/lib/csmon/snapshots standing
	step journal journalctl -u csmond -o cat
	kill %1
	chmod -R a+rX /share
}

setup_file() {
	board_boot <<< "$(declare -f guest); guest"
}

@test "the board ran with no time-out, undefined access or kernel warning" {
	board_was_clean
}

@test "a cycle that computes or blocks for too long is caught, with its trace" {
	caught_cycles work 2
	report "$SHARE"/work/snapshots/0001-*
	holds 'calls("rebuild_map") == 1 and .trigger.kind == "watch"'
	report "$SHARE"/work/snapshots/0002-*
	holds 'calls("read_map") == 1'
}

@test "a preempted cycle and a late wake-up are caught" {
	caught_cycles scheduler 2
	holds '.wake_latency.max_ns > 590e6 and .slowest.not_running_ns > 590e6'
}

@test "all four are caught with no timestamp generator" {
	caught_cycles clockless-work 2
	caught_cycles clockless-scheduler 2
}

@test "loops on a poll and on a condition variable are timed" {
	caught_cycles poll 1
	holds '.period.p50_ns > 1e6 and .wake_latency.count > 300'
	caught_cycles condition 1
}

@test "a misspelled name fails, and is a warning of the service's" {
	board_step misspelled
	[ "$status" -eq 1 ]
	[[ $stderr == *"no thread is named moter"*motor* ]]
	board_step journal
	[ "$(grep -c 'watch typo: no thread is named moter' <<< "$output")" -eq 1 ]
}

@test "a standing watch catches a slow cycle, and one that never ends" {
	board_step standing
	snapshots_match_own_clock standing 1
	JSON=$SHARE/stats.json
	holds '.watches[0] | .thread == "motor" and .slow >= 2 and .timed > 390 and .calls == .timed + 1'
	holds '.watches[0] | .share_seen == 1 and .period.count > 390'
	grep 'loop: cycles ' "$SHARE/stats"
	board_step journal
	[[ $output == *"motor has taken at least"*"has not ended"* ]]
	report "$(find "$SHARE/standing/snapshots" -mindepth 1 -maxdepth 1 | sort | tail -n 1)"
	holds 'calls("deadlock") == 1 and (.trigger.detail | test("has not ended"))'
}

@test "a replay of a snapshot finds its slow cycle again" {
	serve --replay "$SHARE"/poll/snapshots/0001-* --set watch.a.thread=motor --set watch.a.over=400ms
	eventually holds '.state == "ended"'
	holds '.watches[0] | .slow == 1 and .max_ns > 590e6 and .share_seen == 1'
	stop_serving
}
