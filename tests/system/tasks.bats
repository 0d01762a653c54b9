# SPDX-License-Identifier: MIT
#
# Which tasks are traced, and processes with very many mappings or children, on a virtual Nano.
# shellcheck disable=SC2016,SC2034,SC2154

load board
load report

# configure LINE...
configure() {
	printf '%s\n' "$@" > /etc/csmon/csmond.conf
}

# sees NAME...: whether the service decoded each of these processes in the last second.
sees() {
	jq -e '.state == "tracing" and
		($ARGS.positional - [.windows["1s"].processes[] | select(.instructions > 0).comm] == [])' \
		/run/csmon/stats.json --args "$@"
}

# keep NAME PROCESS...: saves the statistics once they show these, from after the call.
keep() {
	sleep 2
	await sees "${@:2}"
	cp /run/csmon/stats.json "$1.json"
}

recordings() {
	mkdir /tmp/mine
	cp /usr/local/bin/branches-static /tmp/mine/csmond
	cp /usr/local/bin/branches-static /tmp/mine/csmonctl
	step named csmonctl record -o named -- sh -c '/tmp/mine/csmond 1000; /tmp/mine/csmonctl 9000'
	step list csmonctl record -o list --comm 'nothing, worker1,/opt/bin/worker4' -- family
	step rename csmonctl record -o rename --comm motor -- mapper rename
	step jit csmonctl record -o jit -- mapper jit 17000
	step forks csmonctl record -o forks -- mapper forks 400 200
}

# The launcher starts "early" at once, and "orphan" when it is told to; then it ends.
children() {
	local launcher name

	for name in early orphan stranger; do cp /usr/local/bin/planner "/tmp/$name"; done
	cp /bin/dash /tmp/launcher
	mkfifo /tmp/go
	/tmp/stranger &
	configure '[capture]' 'comm = nothing, /tmp/launcher' '[crash both]' 'comm = early, orphan'
	systemctl start csmond
	/tmp/launcher -c '/tmp/early & read -r line < /tmp/go; /tmp/orphan &' &
	launcher=$!
	await sees early
	# This recording cannot share the service's capture.
	step lent csmonctl record --levels both -o /tmp/lent -- \
		sh -c 'echo > /tmp/go; until pgrep -x orphan; do sleep 0.1; done'
	wait "$launcher"
	keep lent early orphan
	step doctor csmonctl doctor
	keep doctor early orphan
	boardctl fault dma-error
	await jq -e '.state == "failed"' /run/csmon/stats.json
	boardctl repair dma-error
	keep fault early orphan
	# Leaving kernel trace drops the history and the address spaces.
	configure '[capture]' 'comm = launcher' 'levels = both'
	csmonctl reload
	configure '[capture]' 'comm = launcher, more' '[crash both]' 'comm = early, orphan'
	step reload csmonctl reload
	keep reload early orphan
	pkill -SEGV -x orphan
	await jq -e '.snapshots | add > 0' /run/csmon/stats.json
	cp -r /var/lib/csmon/snapshots/* crash

	# By PID, which is gone by the next reload.
	/tmp/launcher -c 'read -r line < /tmp/go; /tmp/orphan &' &
	launcher=$!
	configure '[capture]' "pid = $launcher"
	csmonctl reload
	echo > /tmp/go
	wait "$launcher"
	configure '[capture]' "pid = $launcher" 'cycles = on'
	step pid csmonctl reload
	keep pid orphan
	systemctl stop csmond
	pkill -x 'early|orphan|stranger'
}

setup_file() {
	board_boot <<< "$(declare -f configure sees keep recordings children)
		mkdir -p /etc/csmon; recordings; children; chmod -R a+rX /share"
}

# traced NAME PROCESS...: those statistics show exactly these of the programs that keep running.
traced() {
	JSON=$SHARE/$1.json
	holds --arg wanted "${*:2}" '[.windows["1s"].processes[] | select(.instructions > 0).comm] |
		sort | join(" ") == $wanted'
}

@test "the board ran with no time-out, undefined access or kernel warning" {
	board_was_clean
}

@test "a user's programs called csmond and csmonctl are traced" {
	report "$SHARE/named"
	holds '.exact and calls("every") == 10000'
}

@test "--comm takes a list of names and paths, and traces just the threads that have them" {
	report "$SHARE/list"
	holds '[calls("work1"), calls("work2"), calls("work3"), calls("work4")] == [20000, 0, 0, 80000]'
}

@test "a thread that another names while it runs is traced from then on" {
	report "$SHARE/rename"
	holds 'calls("work") == 1000 and calls("other") == 0'
}

@test "a JIT compiler's file is counted right among 17,000 mappings, and its own code is flagged" {
	report "$SHARE/jit"
	holds 'calls("work") == 17000 and (.exact | not) and .gaps.sideband == 0'
	holds '[.unattributed[].object] == ["[anon]"]'
	[ "$(stat -c %s "$SHARE/jit/csmon.json")" -lt 500000 ]
}

@test "forks of a process with 400 mappings are exact, and share them in the snapshot" {
	report "$SHARE/forks"
	holds '.exact and calls("work") == 200'
	[ "$(stat -c %s "$SHARE/forks/csmon.json")" -lt 500000 ]
}

@test "an export for perf shares them too, and reads back the same" {
	local name file

	cd "$BATS_TEST_TMPDIR"
	csmonctl export "$SHARE/forks" --format perf-data -o perf.data
	[ "$(grep -ao /usr/local/bin/mapper perf.data | wc -l)" -lt 1000 ]
	while read -r file name; do
		install -D "$SHARE/forks/$file" "root/$name"
	done < <(jq -r '.images[] | select(.file) | "\(.file.name) \(.name)"' "$SHARE/forks/csmon.json")
	report perf.data --symfs root
	holds 'calls("work") == 200'
}

@test "children stay traced after a loan, with one born meanwhile whose parent has ended" {
	traced lent early orphan
}

@test "children stay traced after doctor" {
	traced doctor early orphan
}

@test "children stay traced after a hardware fault has ended the capture" {
	traced fault early orphan
}

@test "children stay traced after reloads that change the levels and the list of names" {
	board_step reload
	[ "$status" -eq 0 ]
	traced reload early orphan
}

@test "a [crash] section with a list of names saves the last branches of such a child" {
	report "$SHARE/crash"
	holds 'any(.processes[]; .comm == "orphan" and .instructions > 0)'
}

@test "a PID's child stays traced after a reload though that process has ended, and no other does" {
	board_step pid
	[ "$status" -eq 0 ]
	traced pid orphan
}
