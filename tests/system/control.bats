#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Snapshots that programs ask for, and events, from a replay.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

bats_require_minimum_version 1.5.0

load report
load replay

TOP=$BATS_TEST_DIRNAME/../..
TINY=$TOP/tests/fixtures/format-2
TWINS=$TOP/tests/fixtures/format-2-excerpt

setup() {
	cd "$BATS_TEST_TMPDIR" || return
}

replay() {
	serve --replay "$@"
	eventually holds '.state == "ended"'
}

# follow FILE [OPTION]: sets $FOLLOWER. It ends when the service does.
follow() {
	csmonctl --run-dir "$RUN" events "${@:2}" > "$1" 2> "$1.err" 3>&- &
	FOLLOWER=$!
	eventually grep -q following "$1.err"
}

# example LANGUAGE: from the documentation, for this test's service.
example() {
	sed -n "/^\`\`\`$1\$/,/^\`\`\`\$/p" "$TOP/docs/control.md" | sed '1d; $d; s|/run/csmon|run|'
}

ask() {
	python3 -c "$(example python)"$'\n'"print(snapshot($1))"
}

@test "a label stays text in JSON, on a terminal and in the path" {
	local path

	replay "$TINY"
	follow events
	path=$(ctl snapshot --label $'../a "b"\n\e[2J\xff\xc3\xa9')
	[[ $path == "$STATE"/snapshots/0001-*-___a__b__x0a_x1b_2J_xff__ ]]
	report "$path"
	holds '.trigger.label == "../a \"b\"\\x0a\\x1b[2J\\xffé" and .exact and calls("even") == 501'
	csmonctl report "$path" | grep -Fx 'label         ../a "b"\x0a\x1b[2J\xffé'
	ctl snapshot --label here -o own
	report own
	holds '.trigger.label == "here"'
	stop_serving
	wait "$FOLLOWER" || [ $? -eq 1 ]
	[ "$(wc -l < events)" -eq 2 ]
	grep -F "snapshot  saved $path \"../a \"b\"\\x0a\\x1b[2J" events
	grep -F 'csmond has stopped' events.err
}

@test "no label makes a user's snapshot one that the quota removes" {
	local label

	replay "$TINY"
	for label in auto-x x-auto-y -auto-auto-; do
		[[ $(ctl snapshot --label "$label") != *-auto-* ]]
	done
	stop_serving
}

@test "--comm and --pid keep those processes whole, and no other" {
	local child

	report "$TWINS"
	child=$(jq '[.threads[] | select(.comm == "twins")][0].pid' "$JSON")
	replay "$TWINS"
	ctl snapshot --pid "$child" -o by-pid
	ctl snapshot --comm /usr/bin/secret,absent -o by-comm
	run -1 ctl snapshot --comm absent
	[[ $output == *"no trace of what was asked for"* ]]
	stop_serving
	report by-pid
	holds --argjson pid "$child" '.exact and calls("step") == 100 and
		[.threads[] | select(.instructions > 0).pid] == [$pid] and
		.trigger.detail == "only process \($pid)"'
	report by-comm
	holds '.exact and calls("step") == 30'
}

@test "--last keeps the end of a replay, also of one that loops" {
	serve --replay "$TWINS" --loop --rate 1M
	eventually holds '.instructions > 100000'
	ctl snapshot -o all
	eventually ctl snapshot --last 1h -o lap
	stop_serving
	report all
	holds 'calls("step") > 260'
	report lap
	holds 'calls("step") <= 130'
}

@test "wrong options are wrong usage, and wrong requests say which key" {
	local option

	for option in --last=5 --last=0s --pid=x --comm= "--label=$(printf 'x%.0s' {1..256})"; do
		run -2 csmonctl --run-dir none snapshot "$option"
		[[ $output == *"${option%%=*}: "* ]]
	done
	replay "$TINY"
	for option in 'lable="x"' 'last=2' 'last="2"' 'pid=-1' 'comm=["a"]' 'label=None'; do
		run -1 ask "$option"
		[[ $output == *"the request's \"${option%%=*}\": "* ]]
	done
	run -1 ask 'pid="self"'
	[[ $output == *"no trace of what was asked for"* ]]
	stop_serving
}

@test "the documented examples take snapshots" {
	replay "$TINY"
	report "$(ask 'label="from Python", comm="tiny", pid=168')"
	holds '.trigger.label == "from Python" and calls("odd") == 500'
	{ example c && echo 'int main(void) { return request_snapshot("from C"); }'; } |
		cc -Wall -Werror -x c -o example -
	./example
	eventually compgen -G "$STATE/snapshots/*-from_C"
	report "$STATE"/snapshots/*-from_C
	holds '.trigger.label == "from C" and calls("odd") == 500'
	stop_serving
}

# The watch begins with a reload, so that each reader is there for all its slow calls.
@test "each reader gets or is told of every slow call, and a stopped one delays nothing" {
	local stopped reader slow

	touch conf
	serve --replay "$TINY" --loop --rate 100K --config conf
	follow stopped --json
	stopped=$FOLLOWER
	kill -STOP "$stopped"
	follow quick --json
	printf '%s\n' '[watch even]' 'function = even' 'over = 1ns' > conf
	ctl reload
	eventually holds '.watches[0].slow > 6000 and .snapshots.saved > 0' ||
		{ kill -CONT "$stopped" && false; }
	stop_serving
	kill -CONT "$stopped"
	wait "$stopped" "$FOLLOWER" || [ $? -eq 1 ]
	slow=$(jq '.watches[0].slow' "$JSON")
	for reader in quick stopped; do
		JSON=$reader holds -s "(map(.count // 1) | add) == $slow + $(grep -c ': saved ' log)"
	done
	JSON=stopped holds -s '.[-1].kind == "lost" and .[-1].count > 4096'
	JSON=quick holds -s 'any(.[]; .kind == "slow" and .watch == "even" and .tid == 168 and
		.total_ns > 0 and (.detail | test("^even: even took")))'
}

@test "readers beyond the limit are refused, and take no slot from snapshots" {
	local first i

	replay "$TINY"
	follow first
	first=$FOLLOWER
	for i in {2..16}; do
		follow "$i"
	done
	run -1 ctl events
	[[ $output == *"16 clients already follow"* ]]
	ctl snapshot
	kill "$first"
	wait "$first" || true
	follow again
	stop_serving
}

@test "events fails plainly with no service" {
	run -1 csmonctl --run-dir none events
	[[ $output == *"no csmond is running"* ]]
}
