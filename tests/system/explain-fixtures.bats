#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# `csmonctl explain` on snapshots that no watch saved.

bats_require_minimum_version 1.5.0
load report
load explain

FIXTURES=$BATS_TEST_DIRNAME/../fixtures

explain_first_thread() {
	report "$FIXTURES/$1"
	explain "$FIXTURES/$1" --tid "$(jq '.threads[0].tid' "$JSON")"
}

@test "with no slow call, it asks for a thread" {
	run -1 csmonctl explain "$FIXTURES/format-2"
	[[ $output == *"give --tid"* ]]
	run -2 csmonctl explain "$FIXTURES/format-2" --tid 1 --from 9 --to 8
}

@test "a thread's whole life is split into causes" {
	explain_first_thread format-2
	holds '.usual_ns == null and any(.causes[]; .kind == "page_fault")'
	holds 'any(.causes[]; .kind == "running" and .path[0] == "_start")'
}

@test "a format 1 snapshot with no timestamps is all unknown, and says what it lacks" {
	explain_first_thread format-1
	holds '(.exact | not) and (.causes | map(.kind)) == ["unknown"]'
	holds '.warnings | join(" ") | test("no scheduling records.*no usable timestamps")'
}
