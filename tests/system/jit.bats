#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Code that is made at run time, on a virtual Thor. tests/soak/jit.bats has real runtimes.
# shellcheck disable=SC2016,SC2154

load board
load report

# record NAME ARGUMENT...
record() {
	step "$1" csmonctl record -o "$1" -- "${@:2}"
}

# counts PID: whether the service has counted calls of "hot", and none of that process is unattributed.
counts() {
	jq -e --argjson pid "$1" '.windows["1s"] | any(.functions[]; .name == "hot" and .calls > 0) and
		any(.processes[]; .pid == $pid) and all(.unattributed[]; .pid != $pid)' \
		/run/csmon/stats.json
}

guest() {
	local pid

	record dump jitter dump rwx reuse 2000
	record buffered jitter buffered rx reuse 2000
	record contained unshare --pid --mount --fork \
		sh -c 'mount -t tmpfs none /tmp; exec jitter dump rwx reuse 2000 3'
	record map jitter map rx reuse 2000
	record writable jitter map rwx reuse 2000
	record lie jitter dump rwx lie 1000
	record inherit jitter dump rx inherit 1000
	record fifo sh -c 'mkfifo /tmp/perf-$$.map; exec jitter none rwx reuse 10'
	step watch csmonctl watch --json --function second -- jitter dump rwx reuse 200

	printf '%s\n' '[capture]' 'comm = jitter' > /etc/csmon/csmond.conf
	systemctl start csmond
	unshare --pid --mount --fork --kill-child \
		sh -c 'mount -t tmpfs none /tmp; exec setpriv --reuid 1000 jitter map rwx steady' &
	await pgrep -x jitter
	pid=$(pgrep -x jitter)
	await counts "$pid"
	cp /run/csmon/stats.json .
	step snapshot csmonctl snapshot -o service
	kill -KILL "$pid"
	ls service > files
	chmod -R a+rX /share
}

setup_file() {
	board_boot --board thor <<< "$(declare -f record counts guest); guest"
}

@test "the board ran with no time-out, undefined access or kernel warning" {
	board_was_clean
}

@test "a jitdump gives exact calls for each function at a reused address" {
	for name in dump buffered contained; do
		report "$SHARE/$name"
		holds '.exact and [calls("first"), calls("second"), calls("third")] == [2000, 4000, 6000]'
		holds '.functions[] | select(.name == "first") | .object == "[jit]" and .instructions == 12000'
	done
}

@test "both decoders give the same for JIT code" {
	report "$SHARE/dump" --decoder opencsd
	holds '[calls("first"), calls("second"), calls("third")] == [2000, 4000, 6000]'
}

@test "with only a perf map, nothing is credited to the wrong function" {
	for name in map writable; do
		report "$SHARE/$name"
		holds 'calls("first") <= 2000 and calls("second") <= 4000 and calls("third") <= 6000'
		holds 'all(.functions[] | select(.object == "[jit]" and .calls > 0);
			.instructions <= .calls * if .name == "first" then 6 else 8 end)'
		holds '.exact == (calls("first") + calls("second") + calls("third") == 12000)'
	done
}

@test "code that is not what ran is unattributed, and its neighbour is counted" {
	report "$SHARE/lie"
	holds 'calls("truth") == 1000 and calls("lie") == 0 and .gaps.bad_trace == 0'
	# The return from an interrupt enters it once more.
	holds '(.exact | not) and .missing_image >= 1000 and .missing_image <= 1000 + .exceptions'
}

@test "a child runs the code of its parent" {
	report "$SHARE/inherit"
	holds '.exact and calls("inherited") == 1000'
}

@test "a FIFO in place of the map is refused with a reason, and the recording goes on" {
	board_step fifo
	[ "$status" -eq 0 ]
	[[ $stderr == *'the perf map /tmp/perf-'*'is refused: it is a FIFO'* ]]
	report "$SHARE/fifo"
	holds 'calls("call") == 3 and any(.warnings[]; contains("FIFO"))'
}

@test "watch follows a function that is compiled after it starts" {
	board_step watch
	[[ $output == *'"calls": 400'* || $output == *'"calls":400'* ]]
}

@test "the service names a container's code, and its snapshot keeps that for the code's user" {
	report "$SHARE/service"
	holds 'calls("hot") > 0 and calls("cool") > 0'
	grep -q '^jit-0.bin@u1000$' "$SHARE/files"
}

@test "code that is known only from readings of writable memory rules out exact" {
	local warned='any(.warnings[]; contains("jitter ran JIT code in writable memory"))'

	for JSON in "$SHARE/stats.json" "$SHARE/service"; do
		[ -f "$JSON" ] || report "$JSON"
		holds "$warned"' and ((.windows["1s"] // .).exact | not)'
	done
	for name in dump map; do
		report "$SHARE/$name"
		holds "$warned | not"
	done
}

@test "a snapshot without its private JIT code says so" {
	cp -r "$SHARE/dump" "$BATS_TEST_TMPDIR/copy"
	rm "$BATS_TEST_TMPDIR"/copy/jit-*@*
	report "$BATS_TEST_TMPDIR/copy"
	holds '(.exact | not) and calls("first") == 0 and any(.warnings[]; contains("JIT code of jitter is private"))'
}

@test "no executable page is kept that the trace has not entered" {
	run grep -rl SECRET42 "$SHARE"
	[ "$status" -eq 1 ]
}
