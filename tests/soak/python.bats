#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Debian's stripped Python 3.13, static and with libpython, beside a busy neighbour.
# shellcheck disable=SC2016,SC2154

load ../system/board
load ../system/report

guest() {
	local python=python/bin/python3

	export PYTHONPERFSUPPORT=1
	sh -c 'while :; do :; done' &
	step static csmonctl record -o static -- $python -S robot.py calls
	step shared csmonctl record -o shared -- $python-shared -S robot.py calls
	step greenlets csmonctl record -o greenlets -- $python -S robot.py greenlets
	step exec csmonctl record -o exec -- $python -S robot.py again
	step exec-shared csmonctl record -o exec-shared -- $python-shared -S robot.py again
	step crash csmonctl record -o crash -- $python -S robot.py crash
	step watch csmonctl watch --json --state-dir /share/watch --function step --over 700ms \
		-- $python -S robot.py loop

	mkdir -p /etc/csmon
	printf '%s\n' '[watch loop]' 'function = Robot.step' 'over = 700ms' > /etc/csmon/csmond.conf
	$python-shared -S robot.py late &
	await test -e /tmp/waiting
	systemctl start csmond
	await grep -q '"tracing"' /run/csmon/stats.json
	# Emulated, reading every process's symbols takes seconds of the budget, which must be earned back.
	sleep 8
	touch /tmp/go
	wait $!
	await grep -q 'snapshots/0001-' /run/csmon/stats
	sleep 2
	cp /run/csmon/stats.json standing.json
	systemctl stop csmond
	cp -r /var/lib/csmon standing

	rm /etc/csmon/csmond.conf
	$python -S robot.py forever &
	systemctl start csmond
	sleep 20
	cp /run/csmon/{stats,stats.json} .
	kill %1 $!
	rm -r python
	chmod -R a+rX /share
}

setup_file() {
	cp -r "$("$BOARD_DIR/part" python)" "$SHARE/python"
	cp "$BATS_TEST_DIRNAME/robot.py" "$SHARE"
	board_boot --timeout 900 <<< "$(declare -f guest); guest"
}

PY='def py(f): first(.functions[] | select(.short_name == f and (.object | endswith("robot.py"))));'

counts_are_right() {
	report "$SHARE/$1"
	holds .exact
	holds "$PY"'[("light", "heavy", "fib", "numbers", "fail", "called_back", "in_thread") as $f |
		py($f).calls] == [40, 40, 1973, 102, 300, 300, 1000]'
	holds "$PY"'py("heavy").instructions / py("light").instructions | . > 8 and . < 11'
	holds '(.functions | map(.instructions) | add) == .instructions'
	holds 'all(.functions[]; .name != "_PyEval_EvalFrameDefault")'
	report "$SHARE/$1" --interpreter
	holds '.functions[0].name == "_PyEval_EvalFrameDefault"'
}

# explains DIR: one of the snapshots there is of the call that went into replan().
explains() {
	JSON=$BATS_TEST_TMPDIR/explain.json
	for snapshot in "$SHARE/$1"/snapshots/*; do
		csmonctl explain "$snapshot"
		csmonctl explain --json "$snapshot" > "$JSON"
		! holds '.causes[0] | .kind == "running" and .unusual and
			.path[-2:] == ["Robot.step", "Robot.replan"]' || return 0
	done
	return 1
}

@test "the board saw nothing wrong" {
	board_was_clean
}

@test "calls are exact and shares follow the work, in a static python3" {
	counts_are_right static
}

@test "calls are exact and shares follow the work, with libpython" {
	counts_are_right shared
}

@test "a greenlet's work is not charged to the one that switched to it" {
	report "$SHARE/greenlets"
	holds "$PY"'py("busy_greenlet").instructions > 20 * py("idle_greenlet").instructions'
}

@test "a new interpreter's start is not charged to the function that ran it" {
	for name in exec exec-shared; do
		report "$SHARE/$name"
		holds "$PY"'py("nothing").calls == 1 and py("again").instructions < 50000'
	done
}

@test "a flame graph has Python's functions and an extension's, and none of the interpreter's" {
	csmonctl export "$SHARE/static" --format folded -o - |
		sed 's/py::\([^:]*\):[^;]*robot.py/\1/g' > "$BATS_TEST_TMPDIR/folded"
	grep ';<module>;calls;heavy [0-9]*$' "$BATS_TEST_TMPDIR/folded"
	grep ';calls;pass_on;fail [0-9]*$' "$BATS_TEST_TMPDIR/folded"
	grep ';calls;[^;]*;called_back [0-9]*$' "$BATS_TEST_TMPDIR/folded"
	grep ';worker;in_thread [0-9]*$' "$BATS_TEST_TMPDIR/folded"
	run grep -c _PyEval "$BATS_TEST_TMPDIR/folded"
	[ "$output" -eq 0 ]
	csmonctl export "$SHARE/static" --format folded --interpreter -o - | grep -q _PyEval
}

@test "a crash's backtrace leads through Python's functions" {
	JSON=$BATS_TEST_TMPDIR/backtrace.json
	csmonctl backtrace --json "$SHARE/crash" > "$JSON"
	holds '[.threads[0].frames[] | select(.file // "" | endswith("robot.py")).short_name] ==
		["give_up", "crash", "<module>"]'
}

@test "watch catches one slow call in 2,000, and explain names where it went" {
	board_step watch
	JSON=$BATS_TEST_TMPDIR/watch.json
	echo "${lines[-1]}" > "$JSON"
	holds 'first(.. | objects | select(has("slow"))) | .slow >= 1'
	# A busy host makes a swap give up on a CPU, and the gap may hide a call.
	holds '.calls == 2000 or .gaps.swap > 0 and .calls >= 1980 and .calls < 2000'
	explains watch
}

@test "a standing watch finds a function that is first called after it began" {
	JSON=$SHARE/standing.json
	holds '.watches[0] | .calls == 2000 and .slow >= 1'
	explains standing
}

@test "the service's estimates follow the work" {
	cat "$SHARE/stats"
	JSON=$SHARE/stats.json
	holds "$PY"'.windows["10s"] | py("heavy").estimated_instructions /
		py("light").estimated_instructions | . > 7 and . < 12'
}
