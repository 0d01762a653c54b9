# SPDX-License-Identifier: MIT
#
# Crashes and hangs beside a flood, and history between captures, with default settings.
# shellcheck disable=SC2016,SC2034,SC2154,SC2317

load board
load report

# ---- In the guest ----

# These two start no process, which would add to the trace.
stat_reaches() {
	[[ $(< /run/csmon/stats.json) =~ \"$1\":\ ?([0-9]+) ]] && [ "${BASH_REMATCH[1]}" -ge "$2" ]
}

state_is() {
	[[ $(< /run/csmon/stats.json) =~ \"state\":\ ?\"$1\" ]]
}

# collect NAME: moves the stored snapshots to NAME/.
collect() {
	mkdir "$1"
	mv /var/lib/csmon/snapshots/* "$1"
}

# deadlock FILE COMMAND...: starts it as $!, and writes its threads' IDs there. Nothing else runs
# meanwhile, since a swap on another CPU would leave a gap in its trace.
deadlock() {
	local from first second

	exec {from}< <(exec "${@:2}" deadlock)
	read -r first <&"$from"
	read -r second <&"$from"
	read -rt 1 <&"$from"
	printf '%s\n' "$first" "$second" > "$1"
}

beside_a_flood() {
	local hung flood name count

	deadlock deadlock.tids taskset -c 1 last-trace
	hung=$!
	taskset -c 1 /tmp/flood flood &
	flood=$!
	for count in {1..8}; do
		await stat_reaches captured $((count * 10000000))
	done

	csmonctl snapshot -o /tmp/user &
	for name in one two three four five; do
		taskset -c 1 "/tmp/$name" crash 20 &
	done
	for count in {1..6}; do
		await stat_reaches saved "$count"
	done
	kill -ABRT "$hung"
	await stat_reaches saved 7
	kill "$flood"
	wait
	collect flooded
	cp -r /tmp/user user
}

between_captures() {
	printf '%s\n' '[capture]' 'comm = one, two' '[crash all]' > /etc/csmon/csmond.conf
	systemctl restart csmond
	for _ in {1..10}; do
		/tmp/three crash 0
	done
	deadlock one.tids /tmp/one

	printf '%s\n' '[capture]' 'cycles = on' >> /etc/csmon/csmond.conf
	csmonctl reload
	step doctor csmonctl doctor
	await state_is tracing
	kill -ABRT $!
	await stat_reaches saved 1
	await stat_reaches suppressed 10
	cp /run/csmon/stats.json untraced.json
	collect resumed
	step journal journalctl -u csmond --no-pager
}

restart_and_fault() {
	/tmp/two crash 1000000 &
	echo $! > two.pids
	await pgrep -x two
	printf '%s\n' '[capture]' 'comm = two' 'range = tick' > /etc/csmon/csmond.conf
	systemctl restart csmond
	await grep -q '"tick"' /run/csmon/stats.json
	kill $!
	/tmp/two crash 1000000 &
	echo $! >> two.pids
	await stat_reaches sink_stop 1
	await grep -qE "\"pid\": ?$!," /run/csmon/stats.json

	boardctl fault dma-error
	await state_is failed
	step failed csmonctl snapshot -o failed
	boardctl repair dma-error
	kill $!
}

guest() {
	local name

	for name in flood one two three four five; do
		cp /usr/local/bin/last-trace "/tmp/$name"
	done
	mkdir -p /etc/csmon
	echo '[crash all]' > /etc/csmon/csmond.conf
	systemctl start csmond
	beside_a_flood
	between_captures
	restart_and_fault
	chmod -R a+rX /share
}

# ---- Here ----

setup_file() {
	board_boot <<< "
		$(declare -f stat_reaches state_is collect deadlock beside_a_flood between_captures \
			restart_and_fault guest)
		guest"
}

# snapshot_of DIRECTORY PROGRAM: the one in which it crashed.
snapshot_of() {
	dirname "$(grep -l "\"$2 (process" "$SHARE/$1"/*/csmon.json)"
}

is_small() {
	[ "$(du -sk "$1" | cut -f 1)" -lt 9765 ]
}

has_both_stacks() {
	holds '["update_map", "plan_route"] - [.functions[].name] == [] and .gaps.bad_trace == 0'
	holds --argjson tids "[$(paste -sd , "$SHARE/$1")]" '$tids - [.threads[].tid] == []'
}

@test "the board ran with no time-out, undefined access or kernel warning" {
	board_was_clean
}

@test "five crashes at once, on the flood's CPU and during a user's snapshot, each have their last branches" {
	for name in one two three four five; do
		snapshot=$(snapshot_of flooded "$name")
		is_small "$snapshot"
		run csmonctl dump --branches --last 2 "$snapshot"
		[[ ${lines[-1]} == *'data fault'*bad_read* ]]
	done
}

@test "a crash's snapshot is not exact for the processes that it holds in part" {
	report "$(snapshot_of flooded one)"
	holds '(.exact | not) and any(.warnings[]; test("only process [0-9]+ is whole"))'
	holds '.gaps.bad_trace == 0 and .bytes.captured < 2000000'
}

@test "a deadlock that is older than the history is in a user's snapshot, and in that of its abort" {
	report "$SHARE/user"
	has_both_stacks deadlock.tids
	snapshot=$(snapshot_of flooded last-trace)
	is_small "$snapshot"
	report "$snapshot"
	has_both_stacks deadlock.tids
}

@test "history survives a reload that changes the capture, and a loan, each with a gap" {
	report "$(snapshot_of resumed one)"
	has_both_stacks one.tids
	holds '.gaps.sink_stop == 2'
}

@test "crashes of an untraced process are in stats and the journal, and keep no other from being saved" {
	JSON=$SHARE/untraced.json
	holds '.snapshots | .saved == 1 and .suppressed == 10'
	holds 'any(.warnings[]; test("^10 crashes have no snapshot; the latest: three .* not traced"))'
	board_step journal
	[[ $output == *'three (process '*'but no snapshot was saved: it was not traced'* ]]
}

@test "history survives a restart of the process that a filter on code names, and a hardware fault" {
	board_step failed
	report "$SHARE/failed"
	holds --argjson pids "[$(paste -sd , "$SHARE/two.pids")]" '$pids - [.processes[].pid] == []'
	holds '.gaps.sink_stop >= 1 and [.functions[].name] == ["tick"]'
}
