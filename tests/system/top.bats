#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# csmonctl top in a real terminal.

load two-programs

setup_file() {
	record_two_programs
}

teardown() {
	terminal kill-server 2> /dev/null || true
	forget_replay
}

terminal() {
	LANG=C.UTF-8 tmux -u -f /dev/null -S "${PLACE:-$BATS_TEST_TMPDIR}/tmux" "$@" 3>&-
}

# start [WORD]... [-- OPTION...]: the words go before the program, as for env.
start() {
	local -a before=()

	while [ $# -gt 0 ] && [ "$1" != -- ]; do
		before+=("$1")
		shift
	done
	cp "$BUILD/csmonctl" "$PLACE"
	terminal new-session -d -x 80 -y 24 sh -c '"$@"; echo "status $?"; exec cat' - \
		env -u NO_COLOR LC_ALL=C.UTF-8 "${before[@]}" "$PLACE/csmonctl" --run-dir "$RUN" top "${@:2}"
}

press() {
	terminal send-keys "$@"
}

screen() {
	terminal capture-pane -p "$@"
}

is_shown() {
	local text

	text=$(screen)
	echo "$text"
	LC_ALL=C.UTF-8 grep -Eq -e "$1" <<< "$text"
}

shows() {
	eventually is_shown "$1"
}

lacks() {
	! is_shown "$1"
}

# The rows below the table's heading.
rows() {
	screen | sed '1,/INSTR/d; $d; /^$/d'
}

first_row_is() {
	rows | sed -n 1p | grep -E -e "$1"
}

is_focused() {
	stats_hold "(.focus != null) == $1"
}

has_colour() {
	screen -e | grep -qE $'\e''\[(3[0-7]|38;[0-9;]*)m'
}

open_planner() {
	shows ' planner$'
	press / p l a n Enter
	shows 'matching plan'
	eventually first_row_is ' planner$'
	press Enter
}

@test "top shows health, a graph for each CPU and the processes at 80x24, and quits" {
	replay --loop --rate 2M
	start
	shows '^csmond tracing  source replay  lag '
	shows '^trace .*B/s  covered .* decoded .*[▂▃▄▅▆▇█]$'
	shows '^cpu[0-3] .* i/s in .*[▂▃▄▅▆▇█]{2}'
	shows '[0-9]% +[0-9]+  planner$'
	shows "[0-9]% +[0-9]+  $SORTER\$"
	screen | sed -n 24p | grep '^q quit'
	has_colour
	press q
	shows '^status 0'
	lacks csmond
}

@test "Enter in top lists the selected process's functions, until Esc" {
	replay --loop --rate 2M
	start
	open_planner
	shows '^Functions of planner \([0-9]+\), last 1s'
	shows ' relax_cell +planner$'
	lacks 'so rt'
	press Escape
	shows '^Processes'
	eventually is_focused false
	press f
	shows '^Functions of all processes'
	shows " $SORTER\$"
}

@test "t in top lists threads, with their run time" {
	replay --loop --rate 2M
	start
	press t
	shows '^Threads, last 1s'
	shows 'vCPU +INSTR/s +DECODED +PID +TID +THREAD'
	shows '^ *[0-9.]+% +[0-9.]+[kMG]? +100% +[0-9]+ +[0-9]+  planner$'
	open_planner
	shows '^Functions of planner '
}

@test "top marks estimates when trace is skipped" {
	replay --loop --rate 200M --set decode.budget=1%
	start
	press f
	shows 'of the trace \(~ estimated\)'
	shows '^ *~[0-9.]+[kMG] +~[0-9.]+% .* relax_cell '
}

@test "top sorts, reverses, filters, scrolls and changes the window" {
	replay
	eventually stats_hold '.state == "ended"'
	start
	shows '^Processes, total, in 100% of the trace'
	press f s
	shows vCALLS
	# 20 cycles of 48 by 48 cells.
	eventually first_row_is ' 46.1k .* relax_cell '
	press r
	shows '\^CALLS'
	first_row_is '% +[01] '
	press End
	shows ' relax_cell '
	press / R O U T x BSpace E Enter
	shows 'matching ROUTE$'
	[ "$(rows | wc -l)" -eq 1 ]
	first_row_is ' 20 .* plan_route '
	press / z Enter
	shows 'Nothing matches the filter'
	press Escape
	shows ' of the trace$'
	press '?'
	shows 'S +Take a snapshot'
	press i
	shows '^csmond +ended'

	stop_replay
	replay --loop --rate 2M
	press i w
	shows ', last 10s, '
}

@test "p pauses top, and S takes a snapshot" {
	local held time

	replay --loop --rate 2M
	start
	shows ' planner$'
	press p
	shows PAUSED
	held=$(screen)
	time=$(jq .time "$RUN/stats.json")
	eventually stats_hold ".time > $time + 1"
	[ "$(screen)" = "$held" ]
	press p S
	shows "^Saved $PLACE/state/snapshots/"
	lacks PAUSED
	press q
	shows "^$PLACE/state/snapshots/"
	report "$PLACE"/state/snapshots/*
	holds 'calls("plan_route") > 0'
}

@test "top follows resizes, down to a terminal that is too small" {
	replay --loop --rate 2M
	start
	shows '^csmond.{66}[0-9:]{8}$'
	terminal resize-window -x 132 -y 40
	shows '^csmond.{118}[0-9:]{8}$'
	screen | sed -n 40p | grep '^q quit'
	terminal resize-window -x 30 -y 5
	shows '^top needs 60x12'
	terminal resize-window -x 60 -y 12
	shows ' planner$'
	press C-c
	eventually lacks planner
}

@test "top uses no colour with NO_COLOR" {
	replay --loop --rate 2M
	start NO_COLOR=1
	shows '[▂▃▄▅▆▇█]'
	run has_colour
	[ "$status" -ne 0 ]
}

@test "top draws only ASCII on a serial console" {
	replay --loop --rate 2M
	start TERM=vt100 LC_ALL=C -- --comm '/usr/bin/absent, so'
	shows ' so rt"\?$'
	shows '^trace .*[*#]$'
	lacks planner
	[ -z "$(screen | LC_ALL=C tr -d ' -~\n')" ]
}

@test "top says when the service has gone, and resumes when it is back" {
	replay --loop --rate 2M
	start
	open_planner
	shows '^Functions of planner'
	stop_replay
	shows '^csmond silent'
	shows '^no csmond is running'
	replay --loop --rate 2M
	eventually is_focused true
	shows '^csmond tracing'
	shows '^Functions of planner'
}

@test "top tells a user who may only read that control is not permitted" {
	[ "$(id -u)" -eq 0 ] || skip "needs root, to be another user"
	replay --loop --rate 2M
	start setpriv --reuid 65534 --regid adm --clear-groups
	open_planner
	shows '^No permission to control csmond; use sudo, or join the group csmon'
	shows '^Functions of all processes'
	press S
	shows '^No snapshot: no permission'
}

@test "top names a missing terminal, an unknown terminal type and a missing service" {
	replay
	run csmonctl --run-dir "$RUN" top
	[ "$status" -eq 1 ]
	[[ $output == *"needs a terminal"* ]]
	start TERM=dumb
	shows 'cannot draw on a terminal of type "dumb"'
	shows '^status 1'
	run csmonctl --run-dir "$PLACE/none" top
	[ "$status" -eq 1 ]
	[[ $output == *"no csmond is running"* ]]
}
