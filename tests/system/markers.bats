#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# USDT probes from the real <sys/sdt.h>, and a live service's events and snapshots.
# The guest's clock is the host's, so the limit is far above any delay that a busy host adds.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

bats_require_minimum_version 1.5.0

load board
load report
load replay

SOURCES=$BATS_TEST_DIRNAME/../programs/markers

# The header is the same for every architecture, but Debian installs it only for the host's.
build_programs() {
	local -a cc=(aarch64-linux-gnu-gcc -O2 -g -Wall -Werror -pthread -Iinclude)
	local -a main=("$SOURCES"/{markers,guarded}.c)

	mkdir -p include/sys
	cp "/usr/include/$(cc -dumpmachine)"/sys/sdt*.h include/sys
	"${cc[@]}" -shared -fPIC -s -o libmarked.so "$SOURCES/library.c"
	"${cc[@]}" -pie -fPIE -o markers "${main[@]}" -L. -lmarked -Wl,-rpath,/share
	"${cc[@]}" -no-pie -s -o stripped "${main[@]}" "$SOURCES/library.c"
	# With so much code, a watch's snapshot keeps only what ran.
	printf '.text\n.fill 2000000, 4, 0xd503201f\n.section .note.GNU-stack\n' > padding.s
	"${cc[@]}" -o large "${main[@]}" "$SOURCES/library.c" padding.s
}

guest() {
	local -a watch=(csmonctl watch --state-dir /share/state --json --over 1s)

	step count csmonctl record -o count --timestamps dense -- \
		sh -c './markers count 500 && ./stripped count 100'
	step pair "${watch[@]}" --from app:frame__begin --to frame-end -- ./markers compute 200 1200
	step cycle "${watch[@]}" --from frame__begin -- ./large sleep 200 1200
	step guarded "${watch[@]}" --from app:guarded -- ./markers count 2
	step misspelled "${watch[@]}" --from app:frame_begin -- ./markers count 2

	csmond --config /dev/null --state-dir /share/service --set capture.comm=markers,stripped \
		--set watch.frame.from=frame__begin --set watch.frame.to=frame__end \
		--set watch.frame.over=1s 2> csmond.log &
	await grep -q '"tracing"' /run/csmon/stats.json
	csmonctl events --json > events.json 2> events.err &
	await grep -q following events.err
	./markers sleep 100 1200 2> standing.err
	step crash null-crash
	./stripped count 100
	step by-comm csmonctl snapshot --comm stripped --last 1h -o by-comm
	await grep -q '"watch".*"cause"' events.json
	kill %-
	wait
	cp /run/csmon/stats.json .
	chmod -R a+rX /share
}

setup_file() {
	(cd "$SHARE" && build_programs)
	board_boot --board thor <<< "$(declare -f guest); guest"
}

setup() {
	cd "$BATS_TEST_TMPDIR" || return
}

# hits OBJECT: its probes' counts, as one object.
hits() {
	jq -cS --arg file "/share/$1" \
		'[.probes[] | select(.object == $file) | {(.name): .hits}] | add' "$JSON"
}

# expected ROUNDS: of both threads together.
expected() {
	jq -ncS --argjson n "$1" '{first: 1, second: 1, odd: 0.5, inlined: 4.5, twice: 2, enter: 4,
		leave: 4} | with_entries(.key |= "app:\(.)" | .value *= $n)'
}

# watched STEP: sets $JSON, and the program's own figures $FRAME and $PERIOD.
watched() {
	board_step "$1"
	[ "$status" -eq 0 ]
	JSON=$SHARE/steps/$1.out
	read -r _ FRAME PERIOD _ < <(grep '^own ' <<< "$stderr")
}

@test "the board saw nothing wrong" {
	board_was_clean
}

@test "every site is counted exactly, by both decoders, in each kind of file" {
	local decoder

	for decoder in fast opencsd; do
		report "$SHARE/count" --decoder $decoder
		holds '.exact and any(.probes[]; .name == "app:inlined" and .sites == 3)'
		[ "$(hits markers)" = "$(expected 1000)" ]
		[ "$(hits libmarked.so)" = '{"library:call":1000}' ]
		[ "$(hits stripped)" = "$(expected 200 | jq -cS '.["library:call"] = 200')" ]
	done
	csmonctl report "$SHARE/count" | grep -E '^ +4500  app:inlined \(markers\)$'
}

@test "the timeline has an instant for each hit" {
	report "$SHARE/count"
	csmonctl export "$SHARE/count" --format perfetto -o out
	protoc -I "$BATS_TEST_DIRNAME/../../daemon/output" --decode perfetto.Trace perfetto.proto < out |
		awk '$1 == "type:" { type = $2 } $1 == "name:" && type ~ /INSTANT/ { print $2 }' |
		grep -E '^"(app|library):' | sort > drawn
	jq '.probes[] | range(.hits) as $i | .name' "$JSON" | sort | cmp - drawn
}

@test "watches pair every hit: nested, adjacent, across files and from each to the next" {
	serve --replay "$SHARE/count" --set watch.a.from=enter --set watch.a.to=leave \
		--set watch.b.from=first --set watch.b.to=second --set watch.c.from=first \
		--set watch.c.to=library:call --set watch.d.from=inlined \
		--set watch.e.from=first --set watch.e.to=odd --set watch.f.function=library_call
	eventually holds '.state == "ended"'
	holds '[.watches[] | [.calls, .timed, .unpaired, .cut]] == [[4800, 4800, 0, 0],
		[1200, 1200, 0, 0], [1200, 1200, 0, 0], [5396, 5396, 0, 0], [1200, 600, 600, 0],
		[1000, 1000, 0, 0]] and .watches[1].slowest.instructions == 1'
	stop_serving
}

@test "a watch between two probes agrees with the program's clock, and is explained" {
	watched pair
	holds --argjson own "$FRAME" \
		'.calls == 200 and .slow == 1 and (.max_ns / $own - 1 | fabs) < 0.05'
	csmonctl explain --json "$SHARE/state/snapshots/0001-"* > explained
	JSON=explained holds '.usual_ns > 0 and .usual_ns < .total_ns / 10 and
		(.causes[0] | .unusual and (.path | index("rebuild_map")))'
}

@test "a watch from each hit to the next does too, and an excerpt keeps the probes" {
	local snapshot

	snapshot=$(echo "$SHARE/state/snapshots/0002-"*)
	watched cycle
	holds --argjson own "$PERIOD" \
		'.calls == 199 and .slow == 1 and (.max_ns / $own - 1 | fabs) < 0.05'
	JSON=$snapshot/csmon.json holds 'any(.images[]; .name == "/share/large" and .partial)'
	report "$snapshot"
	holds 'any(.probes[]; .name == "app:frame__begin" and .hits >= 2)'
	csmonctl explain --json "$snapshot" > explained
	JSON=explained holds '.usual_ns > 0 and
		(.causes[0] | .kind == "blocked" and (.path | index("wait_for_sensor")))'
}

@test "a probe that is misspelled or behind a semaphore is explained" {
	board_step misspelled
	[ "$status" -eq 1 ]
	[[ $stderr == *"no probe is named app:frame_begin; candidates: app:frame__begin"* ]]
	board_step guarded
	[[ $stderr == *"has a semaphore"* ]]
}

@test "a standing watch, a crash with no section and each snapshot make events" {
	local own

	read -r _ own _ < "$SHARE/standing.err"
	JSON=$SHARE/stats.json holds '.watches[0] | .calls == 100 and .slow == 1'
	JSON=$SHARE/events.json holds -s --argjson own "$own" '
		([.[] | select(.kind == "slow")] | length == 1 and .[0].watch == "frame") and
		any(.[]; .unfinished == false and (.total_ns / $own - 1 | fabs) < 0.05) and
		any(.[]; .kind == "crash" and .comm == "null-crash" and .signal == "SIGSEGV") and
		([.[] | select(.kind == "snapshot").trigger.kind] | sort) == ["user", "watch"]'
}

@test "a live snapshot can be narrowed to a process" {
	report "$SHARE/by-comm"
	[ "$(hits stripped | jq '.["app:first"]')" -eq 200 ]
	[ "$(hits markers)" = null ]
}

@test "--last keeps all that ran since then, and nothing from long before" {
	local from until

	from=$(jq -s 'map(select(.kind == "exec" and .comm == "stripped"))[0].time_ns' \
		"$SHARE/count/sideband.jsonl")
	until=$(jq -s '.[-1].end_ns' "$SHARE/count/chunks.jsonl")
	serve --replay "$SHARE/count"
	eventually holds '.state == "ended"'
	ctl snapshot --last "$((until - from))ns" -o last
	stop_serving
	report last
	[ "$(hits stripped | jq '.["app:first"]')" -eq 200 ]
	holds '[.probes[] | select(.name == "app:first").hits] | add < 1200'
}
