#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# `csmonctl explain` on the virtual Nano, with default settings and beside a busy neighbour.
# shellcheck disable=SC2016,SC2030,SC2031,SC2034,SC2154

bats_require_minimum_version 1.5.0
load board
load report
load explain

guest() {
	watch_all_faults
	watch_faults function path,loop,mutex --function Motor::step
	boardctl fault overflow
	watch_faults overflow path --thread control
	boardctl repair overflow
	step deep csmonctl record -o deep -- sh -c 'f() { [ $1 = 0 ] || f $(($1 - 1)); }; f 150'
	stand_watch
}

setup_file() {
	board_boot <<< "$(declare -f guest && beside_neighbour guest)"
}

@test "the board ran with no time-out, undefined access or kernel warning" {
	board_was_clean
}

@test "a slow path is named, with the line at which it left the usual one" {
	names_slow_path watch
}

@test "a loop that ran long is named, with its line and its count" {
	names_long_loop watch
}

@test "page faults are named, with their function" {
	names_page_faults watch
}

@test "a mutex is named, with its holder's function" {
	names_mutex watch
}

@test "a chain of two locks is followed to its end" {
	names_chain watch
}

@test "a blocking read is named, with what its writer did" {
	names_read watch
}

@test "preemption is named, with the other process's function" {
	names_preemption watch
}

@test "a late wake-up is named, with who had the CPU" {
	names_late_wake watch
}

@test "a priority inversion is named" {
	names_inversion watch
	csmonctl explain "$SNAPSHOT" | grep 'priority inversion: real-time priority 10 waited for .* 5$'
}

@test "a standing watch's snapshots name the same causes" {
	names_every_fault standing
}

@test "a function watch's slow call is compared with the calls before it" {
	names_slow_path function
	names_long_loop function
	names_mutex function
	holds '.usual_count > 10'
}

@test "watch, the journal and stats give the leading cause beside the snapshot's path" {
	local cause='% blocked in .*pthread_mutex_lock.*; woken by telemetry .*Uplink::flush'

	grep -A1 -e '-> /share/watch-2/snapshots/' "$SHARE/steps/watch-2.out" | grep "$cause"
	grep "^saved /var/lib/csmon/snapshots/.*$cause" "$SHARE/steps/journal.out"
	tr -s ' \n' ' ' < "$SHARE/stats" | grep 'snapshots/0009-.*priority inversion'
	JSON=$SHARE/stats.json
	holds '.last_slow | (.snapshot | test("/0009-")) and (.cause | test("priority inversion"))'
}

@test "time that overflows lost is unknown, and the rest is still named" {
	explain_fault overflow path
	holds '(.exact | not) and any(.causes[]; .kind == "unknown")'
	holds 'any(.causes[]; .kind == "running" and any(.path[]; . == "Map::rebuild"))'
}

@test "the time of a damaged chunk is unknown" {
	local copy=$BATS_TEST_TMPDIR/copy run offset ns

	explain_fault watch path
	cp -r "$SNAPSHOT" "$copy"
	read -r run offset ns < <(jq -rs --slurpfile it "$JSON" '
		map(select(.size and .start_ns > $it[0].start_ns and .end_ns < $it[0].end_ns)) |
		max_by(.end_ns - .start_ns) | "\(.run) \(.offset + .size / 2 | floor) \(.end_ns - .start_ns)"' \
		"$copy/chunks.jsonl")
	printf damaged | dd of="$copy/trace-$run.bin" bs=1 seek="$offset" conv=notrunc status=none
	csmonctl explain --json "$copy" > "$JSON" || [ $? -eq 1 ]
	holds '(.causes | map(.ns) | add) == .total_ns and (.exact | not)'
	# The scheduling records still show the interrupts in that time.
	holds --argjson ns "$ns" 'def of(kind): [.causes[] | select(.kind == kind) | .ns] | add;
		of("unknown") >= 0.5 * $ns and of("running") <= .total_ns - 0.9 * $ns'
}

@test "any interval of any thread can be explained" {
	local holder from to

	explain_fault watch mutex
	read -r holder from to < <(jq -r '"\(.causes[0].by.tid) \(.start_ns + 2e8) \(.start_ns + 3e8)"' "$JSON")
	explain "$SNAPSHOT" --tid "$holder" --from "$from" --to "$to"
	holds '.total_ns == 1e8 and .usual_ns == null and .comm == "telemetry"'
	holds 'any(.causes[:2][]; .kind == "running" and any(.path[]; . == "Uplink::flush"))'
	run -1 csmonctl explain "$SNAPSHOT" --tid 4000000
	[[ $output == *"has no thread 4000000"* ]]
	run -1 csmonctl explain "$SNAPSHOT" --tid "$holder" --from 5 --to 6
	[[ $output == *"nothing from that interval; it lasts from"* ]]
}

@test "the timeline has CPUs, states, an arrow from the holder, and waits that have not ended" {
	local text=$BATS_TEST_TMPDIR/timeline.txt

	explain_fault watch mutex
	csmonctl export "$SNAPSHOT" --format perfetto -o "$BATS_TEST_TMPDIR/timeline"
	protoc -I "$BATS_TEST_DIRNAME/../../daemon/output" --decode perfetto.Trace perfetto.proto \
		< "$BATS_TEST_TMPDIR/timeline" > "$text"
	grep -F 'name: "CPU 1"' "$text"
	grep -E 'name: "control \([0-9]+\) state"' "$text"
	grep -qF 'name: "Blocked in futex"' "$text"
	grep -qF 'name: "Blocked in futex (still, at the end)"' "$text"
	grep -A1 -F 'name: "wakes control (' "$text" | grep ' flow_ids: '
	diff <(sed -n 's/^ *flow_ids: //p' "$text" | sort) <(sed -n 's/^ *terminating_flow_ids: //p' "$text" | sort)
	# TrackEvent's flow_ids and terminating_flow_ids are fixed64, which protoc prints in hex.
	protoc --decode_raw < "$BATS_TEST_TMPDIR/timeline" | grep -E '^    4[78]: 0x[0-9a-f]{16}$' |
		cut -d: -f1 | sort -u | xargs | grep -x '47 48'
}

@test "the timeline nests no deeper than Perfetto does, and says so" {
	local timeline=$BATS_TEST_TMPDIR/timeline

	run -0 csmonctl export "$SHARE/deep" --format perfetto -o "$timeline"
	[[ $output == *"more than 254 deep"* ]]
	protoc -I "$BATS_TEST_DIRNAME/../../daemon/output" --decode perfetto.Trace perfetto.proto \
		< "$timeline" | awk '
		$1 == "type:" { step = ($2 ~ /BEGIN/) - ($2 ~ /END/) }
		$1 == "track_uuid:" && (depth[$2] += step) > deepest { deepest = depth[$2] }
		END {
			for (track in depth) open += depth[track] != 0
			exit open || deepest < 254 || deepest > 255
		}'
}
