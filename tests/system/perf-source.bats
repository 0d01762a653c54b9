#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The perf source on Linux's own drivers: ETE with TRBE (thor), and ETMv4 with an ETR (juno).
# shellcheck disable=SC2016,SC2034,SC2154,SC2317

bats_require_minimum_version 1.5.0

load board
load perf
load report
load cycles

boards thor juno

guest() {
	# record NAME [OPTION]... -- COMMAND...
	record() {
		step "$1" csmonctl record -o "/share/$1" "${@:2}"
	}

	# until_stats PATTERN COMMAND...: repeats the command until stats.json matches, and prints that.
	until_stats() {
		await stats_match_or_run "$@"
		cat /run/csmon/stats.json
	}

	# until_thread NAME COMMAND...: the name alone would also match an entry of "unattributed".
	until_thread() {
		until_stats "\"tid\": *[0-9]+, *\"comm\": *\"$1\"" "${@:2}"
	}

	restart() {
		mkdir -p /etc/csmon
		printf '%s\n' '[capture]' "$@" > /etc/csmon/csmond.conf
		systemctl restart csmond
	}

	replug() {
		echo 0 > /sys/devices/system/cpu/cpu1/online
		echo 1 > /sys/devices/system/cpu/cpu1/online
	}

	# Stops the service just after it has opened a new cs_etm event for CPU 1, and replugs the CPU
	# again, which kills the new event.
	replug_twice() {
		local service end

		service=$(pgrep -x csmond)
		: > /tmp/opens
		strace -f -o /tmp/opens -p "$service" -e trace=perf_event_open \
			-e inject=perf_event_open:delay_exit=500ms 2> /tmp/attached &
		await grep -q attached /tmp/attached
		replug
		end=$((SECONDS + 20))
		until grep -vE 'PERF_TYPE_(SOFTWARE|TRACEPOINT)' /tmp/opens | grep -q '= [0-9]'; do
			[ "$SECONDS" -le "$end" ] || return
			sleep 0.05
		done
		kill -STOP "$service"
		replug
		kill $!
		wait $!
		kill -CONT "$service"
		cp "$(command -v churn)" /tmp/replugged
		until_thread replugged taskset -c 1 /tmp/replugged 10000
	}

	# Prints how often CPU 0 lost its trace unit's state meanwhile.
	sleep_often() {
		local before

		before=$(boardctl count power-losses=0)
		cp "$(command -v churn)" /tmp/sleeper
		taskset -c 0 /tmp/sleeper 100 100 5000
		echo $(($(boardctl count power-losses=0) - before))
	}

	by_name() {
		branches-static 3000
		taskset -c 0 churn 1000 20 10000
	}

	in_cgroup() {
		churn 10000
		(echo 0 > /sys/fs/cgroup/robot/cgroup.procs && exec taskset -c 0 branches-static 3000)
	}

	# The service takes the last CPU, so this script stays out of its trace there.
	taskset -cp 3 $$ > /dev/null
	modprobe -r coresight_etm4x
	step start systemctl start csmond
	step stats-json until_stats '"every"' taskset -c 0 branches-static 30000
	step stats cat /run/csmon/stats
	step awake sleep_often
	step snapshot csmonctl snapshot -o /share/snapshot
	step affinity grep Cpus_allowed_list "/proc/$(pgrep -x csmond)/status"

	echo 0 > /sys/devices/system/cpu/cpu1/online
	step offline until_stats '"power": *1' true
	echo 1 > /sys/devices/system/cpu/cpu1/online
	step online until_thread churn taskset -c 1 churn 10000
	step replugged replug_twice
	record whole -- branches-static 100000
	step resumed until_thread bubble taskset -c 0 bubble

	restart 'comm = churn'
	step comm until_stats '"step1"' by_name
	step asleep sleep_often
	mkdir /sys/fs/cgroup/robot
	restart 'cgroup = /robot'
	step cgroup until_stats '"every"' in_cgroup
	systemctl stop csmond
	step journal journalctl -u csmond

	record children --timestamps off -- sh -c 'branches-static 3000; taskset -c 1 branches-static 6000'
	record sleeper -- taskset -c 0 churn 100 100 5000
	step no-latency unshare -m sh -c 'mount --bind /proc/uptime /dev/cpu_dma_latency &&
		exec timeout 60 csmond --config /dev/null'
	cp "$(command -v dash)" /tmp/setuid-sh
	chmod 4755 /tmp/setuid-sh
	# dash gives up its privileges, so its children are not dropped in their turn.
	record setuid -- setpriv --reuid 1001 /tmp/setuid-sh -c 'sleep 2; branches-static 3000; true'
	record two -- sh -c 'for cpu in 0 1; do taskset -c $cpu branches-static 200000 & done; wait'
	record range --range third -- branches-static 3000
	record between --start third --stop odd -- branches-static 3000
	record cycles --cycles on --timestamps dense -- branches-static 3000
	step syscall taskset -c 0-3 csmonctl record -o /share/syscall -- \
		dd if=/dev/zero of=/dev/null bs=64M count=2
	step outside taskset -c 0-3 csmonctl record -o /share/outside --range step1 -- churn 1 8 60000
	record kernel --levels both -- branches-static 3000
	# With its reader stopped, the ring is too small however fast the host is.
	record small --ring 256K -- sh -c \
		'kill -STOP $PPID; branches-static 400000; kill -CONT $PPID; branches-static 100000'
	step cycles-watch csmonctl watch --state-dir /share/cycles-watch --thread motor --over 400ms \
		--json -- periodic timer 600 block late
	step ticks csmonctl watch --thread waits --json -- sh -c 'taskset -c 1 waits 3000 ticks >&2'
	step mixed csmonctl record -o /tmp/mixed --range third --start odd -- branches-static 1
	step both csmonctl record -o /tmp/both --pid 1 --cgroup /robot -- true
}

setup_file() {
	boot_all guest
}

# shows STEP CONDITION: on the snapshot that it made, or else on what it printed.
shows() {
	JSON=$SHARE/steps/$1.out
	cat "$SHARE/steps/$1.err"
	[ ! -d "$SHARE/$1" ] || report "$SHARE/$1"
	holds "$2"
}

# says STEP STATUS TEXT
says() {
	board_step "$1"
	[ "$status" -eq "$2" ]
	[[ $output$stderr == *"$3"* ]]
}

@test "the board ran with no time-out, undefined access or kernel warning" {
	on_all board_was_clean
}

@test "the service chooses the perf source, loads its driver and says why" {
	on_all says start 0 ''
	on_all says journal 0 "Linux's own drivers"
	on_all shows stats-json '.source == "perf" and .state == "tracing" and calls("every") > 0'
	on_all says stats 0 every
}

@test "a snapshot of the service decodes" {
	on_all says snapshot 0 /share/snapshot
	on_all shows snapshot 'calls("every") > 0'
}

@test "a program that sleeps is traced whole, and cores power down only under a process filter" {
	local made='calls("step1", "step2", "step3", "step4")'

	on_all shows snapshot "$made == 10000 or ($made > 5000 and (.gaps | add) > 0)"
	on_all shows awake '. == 0'
	on_all says journal 0 'idle cores stay powered'
	on_all shows sleeper ".exact and $made == 10000"
	on_all shows asleep '. > 0'
}

has_whole_stacks() {
	csmonctl dump --branches "$SHARE/sleeper" > "$BATS_TEST_TMPDIR/branches"
	run -1 grep 'a gap' "$BATS_TEST_TMPDIR/branches"
	csmonctl export --format folded -o - --comm churn "$SHARE/sleeper" > "$BATS_TEST_TMPDIR/folded"
	grep -F ';main;burst;step1 ' "$BATS_TEST_TMPDIR/folded"
	run -1 grep uncertain "$BATS_TEST_TMPDIR/folded"
}

@test "a trace unit's restart after each sleep is no gap, and leaves call stacks certain" {
	on_all has_whole_stacks
}

@test "the service does not start if it cannot keep the cores powered" {
	on_all says no-latency 1 'would lose trace in idle'
}

@test "the service runs on a CPU that it does not trace, and says which" {
	on_all shows online 'all(.threads[]; .comm != "csmond") and all(.streams[]; .cpu != 3)'
	on_all shows snapshot 'any(.warnings[]; startswith("CPU 3 was not traced"))'
	on_all says affinity 0 $'\t3'
	on_all says stats 0 'keeps it for csmon'
}

@test "a CPU that was offline is a gap, and is traced again" {
	on_all shows offline '.gaps.power == 1'
	on_all shows online 'any(.threads[]; .comm == "churn")'
}

@test "a CPU that goes and comes back while its event is being opened is traced again" {
	on_all shows replugged 'any(.threads[]; .comm == "replugged") and .gaps.power >= 3'
}

@test "a recording is exact, and the service goes on after it" {
	on_all shows whole '.exact and calls("every") == 100000 and calls("third") == 33334'
	on_all shows resumed '.state == "tracing" and any(.threads[]; .comm == "bubble")'
	on_all shows cycles '.exact and calls("every") == 3000'
}

@test "children are followed from CPU to CPU" {
	on_all shows children 'calls("every") == 9000'
}

@test "a set-user-ID program is named as untraced for a moment, and then joined again" {
	on_all shows setuid '(.exact | not) and calls("every") == 3000'
	on_all shows setuid 'any(.warnings[]; test("setuid-sh \\(process \\d+\\).*set-user-ID"))'
}

@test "two busy CPUs lose nothing with a TRBE each, and are exact or say so with one ETR" {
	board_use thor
	shows two 'calls("every") == 400000'
	[ -n "${ALL_BOARDS:-}" ] || return 0
	board_use juno
	shows two 'calls("every") | . > 0 and . <= 400000'
	shows two 'calls("every") == 400000 or .gaps.swap + .gaps.sink_stop + .gaps.wrap > 0'
}

@test "the comm filter traces its process, with a gap for the time before attaching" {
	on_all shows comm '([.threads[].comm] | unique) == ["churn"] and .gaps.sink_stop > 0'
}

@test "the cgroup filter traces only the processes in the cgroup" {
	on_all shows cgroup 'calls("every") > 0 and all(.threads[]; .comm != "churn")'
}

@test "the perf source applies range, start and stop filters" {
	on_all shows range 'calls("third") == 1000 and calls("every") == 0'
	on_all shows between 'calls("third") > 0 and calls("fault") == 0'
}

@test "a thread that runs in the kernel, or outside the filter, has no gap" {
	on_all shows syscall '.instructions > 0 and (.gaps | add) == 0'
	on_all shows outside '.exact and calls("step1") == 1'
}

@test "the perf source records kernel trace" {
	on_all shows kernel 'any(.functions[]; .object == "[kernel]") and calls("every") > 0'
}

@test "a ring that is too small gives gaps, and tracing goes on to the end" {
	on_all shows small '(.exact | not) and .gaps.wrap + .gaps.ring_full + .gaps.sink_stop > 0'
	on_all shows small '.bytes.captured > 262144 and calls("every") < 500000'
}

@test "the perf source refuses unsupported combinations of settings by name" {
	on_all says mixed 1 'cannot combine capture.start'
	on_all says both 1 'cannot combine capture.cgroup'
}

@test "a thread watch counts the cycles whose timerfd had expired" {
	on_all shows ticks '.calls <= 3000 and (.calls > 2990 or .share_seen < 1)'
}

@test "a thread watch catches a blocked cycle and a late wake-up" {
	on_all caught_cycles cycles-watch 2
}
