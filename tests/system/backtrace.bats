#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The true frames after each kind of crash, and in a deadlock: a C++ program built with -O2, the
# service's default settings and a busy neighbour. The snapshots are read on this machine.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load board
load report

boards nano thor
CRASHES=(fault first abort assert throw rethrow noexcept terminate pointer handler handler-pointer
	smash stray)
SOURCE=$BATS_TEST_DIRNAME/../programs/fatal.cpp

guest() {
	local how neighbour

	mkdir -p /etc/csmon
	echo '[crash all]' > /etc/csmon/csmond.conf
	systemctl start csmond
	while :; do :; done &
	neighbour=$!
	for how in "${CRASHES[@]}"; do
		# Each program has an allowance of snapshots.
		cp /usr/local/bin/fatal "/tmp/$how"
		step "$how" "/tmp/$how" "$how"
		await compgen -G '/var/lib/csmon/snapshots/*-crash-all'
		mv /var/lib/csmon/snapshots/*-crash-all "$how"
	done

	printf '%s\n' '[history]' 'size = 4M' >> /etc/csmon/csmond.conf
	systemctl restart csmond
	fatal deadlock &
	await grep -q futex "/proc/$!/wchan"
	sleep 4
	step deadlock csmonctl snapshot -o deadlock
	kill "$neighbour" $!
	systemctl stop csmond
	step recorded csmonctl record -o recorded -- fatal fault
	chmod -R a+rX /share
}

setup_file() {
	for board in "${BOARDS[@]}"; do
		board_use "$board"
		board_boot --board "$board" \
			<<< "CRASHES=(${CRASHES[*]}); $(declare -f guest); guest"
	done
}

on_each_board() {
	for board in "${BOARDS[@]}"; do
		echo "on $board:"
		board_use "$board"
		"$@"
	done
}

# backtrace SNAPSHOT [OPTION]...: into $JSON, and as text into $output.
backtrace() {
	JSON=$BATS_TEST_TMPDIR/backtrace.json
	csmonctl backtrace --json "${@:2}" "$SHARE/$1" > "$JSON"
	output=$(csmonctl backtrace "${@:2}" "$SHARE/$1")
	echo "$output"
}

# is_cut STACK: it is marked as incomplete, for a cause that only an ETR has. Its free swaps lose
# trace, and a busy host makes them long, or leaves no budget to keep a sleeper's earlier runs.
is_cut() {
	[ "$board" = nano ] &&
		holds "$1.complete == false and (.gaps.swap > 0 or $1.state == \"blocked\")" > /dev/null
}

# whole COMMAND...: a check of the crashed thread that needs the end of its trace.
whole() {
	is_cut '.threads[0]' || "$@"
}

says() {
	# shellcheck disable=SC2053
	[[ $output == $1 ]]
}

# own_frames STACK FRAME...: those that have a line in the program's source are just these, each
# as NAME@COMMENT, where that comment marks its line. A stack that is cut has some of them, and no
# other unless it is outdated.
own_frames() {
	local stack=$1 frame found expected=

	shift
	for frame; do
		expected+="${frame%@*}:$(grep -n "// ${frame#*@}\$" "$SOURCE" | cut -d : -f 1) "
	done
	found=$(jq -r "[$stack"'.frames[] | select(.file // "" | endswith("/fatal.cpp")) |
		"\(.short_name):\(.line) "] | add // ""' "$JSON")
	echo "expected $expected, and found $found"
	if is_cut "$stack"; then
		[[ $expected == *"$found"* ]] || holds "$stack.outdated"
	else
		[ "$expected" = "$found" ]
	fi
}

# crashed HOW SIGNAL FRAME...: the frames inside run().
crashed() {
	backtrace "$1"
	holds --arg signal "$2" '.signal == $signal and .threads[0].state == "crashed"'
	holds '.threads[0] | .tid == .pid'
	whole holds '.threads[0].outdated | not'
	own_frames '.threads[0]' "${@:3}" "run@run $1" main@main
}

# has_frames NAME...: the crashed thread has these, in this order, among others.
has_frames() {
	whole holds --arg names "$*" '($names | split(" ")) as $names |
		[.threads[0].frames[].short_name | select(IN($names[]))] == $names'
}

@test "the boards ran with no time-out, undefined access or kernel warning" {
	on_each_board board_was_clean
}

faulted() {
	crashed fault SIGSEGV 'robot::cell<>@load' robot::read_map@cell
	whole holds '.fault_address == "0x1238" and [.threads[0].frames[:2][].inlined] == [true, false]'
	says 'fault (process *) crashed with SIGSEGV at address 0x1238*'
	whole says '*#0   robot::cell<> (fatal.cpp:*) [[]inlined]*'
	holds '.threads[1] | .comm == "helper" and .state == "blocked" and .waited_ns > 0'
	own_frames '.threads[1]' 'main::{lambda}::operator()@pause'
	crashed first SIGSEGV robot::first_load@first
}

@test "a fault has its signal, its address, its inlined frames and the other threads" {
	on_each_board faulted
}

aborted() {
	crashed abort SIGABRT robot::give_up@abort
	has_frames raise abort robot::give_up
	holds '.fault_address == null and .threads[0].thrown == null'
	crashed assert SIGABRT robot::check@assert
	has_frames abort __assert_fail robot::check
}

@test "abort and a failed assertion lead back to their lines" {
	on_each_board aborted
}

threw() {
	local -a thrown=(robot::parse@throw robot::configure@parse)

	crashed throw SIGABRT "${thrown[@]}"
	has_frames abort std::terminate __cxa_throw robot::parse
	whole own_frames '.threads[0].thrown' "${thrown[@]}" 'run@run throw' main@main
	crashed rethrow SIGABRT robot::pass_on@rethrow
	whole own_frames '.threads[0].thrown' "${thrown[@]}" robot::pass_on@configure 'run@run rethrow' \
		main@main
	is_cut '.threads[0].thrown' || whole says '*The exception was thrown at:*#0   robot::parse*'
	backtrace noexcept
	whole own_frames '.threads[0].thrown' "${thrown[@]}" robot::must_not_throw@noexcept \
		'run@run noexcept' main@main
	# An exception was thrown and handled before.
	crashed terminate SIGABRT
	holds '.threads[0].thrown == null'
}

@test "an uncaught exception shows where it was thrown, also once its frames are unwound" {
	on_each_board threw
}

raised_again() {
	crashed handler SIGSEGV on_fault@raise 'robot::cell<>@load' robot::read_map@cell
	holds '.fault_address == "0x1238"'
	whole holds '[.threads[0].frames[] | select(.entered_by == "signal") | .short_name] == ["on_fault"]'
	crashed handler-pointer SIGSEGV on_fault@raise robot::dispatch@pointer
}

@test "a handler that raises again stands above the first fault" {
	on_each_board raised_again
}

jumped() {
	crashed pointer SIGSEGV robot::dispatch@pointer
	whole holds '.fault_address == "0x1230" and .threads[0].frames[0].bad_branch == "call"'
	whole says '*called 0x1230, which is no code*'
}

@test "a call through a bad pointer has the frames that made it" {
	on_each_board jumped
}

smashed() {
	crashed smash SIGSEGV robot::decode@return
	whole holds '.threads[0].frames[0] | .bad_branch == "return" and (.bad_target | endswith("41414140"))'
	crashed stray SIGSEGV robot::landing@landed robot::decode@return
	whole holds '.threads[0].frames[0].entered_by == "stray_return"'
}

@test "a smashed stack has the frames that it overwrote" {
	on_each_board smashed
}

@test "on Nano too, most crashes have their innermost frames" {
	local how whole=0

	board_use nano
	for how in "${CRASHES[@]}"; do
		backtrace "$how"
		if holds '.threads[0] | (.outdated | not) and
			any(.frames[].file // ""; endswith("/fatal.cpp"))'; then
			whole=$((whole + 1))
		fi
	done
	[ "$whole" -ge 9 ]
}

deadlocked() {
	local thread

	backtrace deadlock --comm fatal
	holds '.signal == null and [.threads[] | [.comm, .state, .system_call]] ==
		[["fatal", "blocked", "futex"], ["helper", "blocked", "futex"]]'
	holds 'all(.threads[]; .waited_ns > 2e9)'
	for thread in '.threads[0]' '.threads[1]'; do
		is_cut "$thread" || holds "$thread"' | (.outdated | not) and
			any(.frames[]; .short_name == "pthread_mutex_lock")'
	done
	own_frames '.threads[0]' robot::take@lock robot::replan@replan 'run@run deadlock' main@main
	own_frames '.threads[1]' robot::take@lock robot::localise@localise \
		'main::{lambda}::operator()@helper'
	[[ $output == *'(helper) of fatal ('*'): blocked for '*'s in futex'* ]]

	backtrace deadlock --tid "$(jq '.threads[1].tid' "$JSON")"
	holds '[.threads[].comm] == ["helper"]'
	# The neighbour's trace begins in its loop, long after that of its outer calls has gone.
	backtrace deadlock --comm bash
	holds 'any(.threads[]; (.complete | not) and (.frames | length) > 0)'
}

@test "a deadlock that is older than the history has both stacks, and how long each has waited" {
	on_each_board deadlocked
}

recorded() {
	backtrace recorded
	holds '.threads[0] | .state == "crashed" and .fault == "data fault" and .complete'
	own_frames '.threads[0]' 'robot::cell<>@load' robot::read_map@cell 'run@run fault' main@main
	holds '.threads[0].frames[-1].name == "_start"'
}

@test "a recording of a command that crashed has its whole stack" {
	on_each_board recorded
}

@test "a thread that is not there is an error" {
	board_use nano
	run csmonctl backtrace --tid 99999 "$SHARE/fault"
	[ "$status" -eq 1 ]
	[[ $output == *'has no thread that matches'*99999* ]]
}
