# SPDX-License-Identifier: MIT
#
# Inputs that every later release must accept, and keys and metrics that it must publish.

load report
load replay

FIXTURES=$BATS_TEST_DIRNAME/../fixtures

@test "a format 1 snapshot decodes with exact counts" {
	report "$FIXTURES/format-1"
	holds '.exact and .instructions == 14025 and calls("even") == 501 and calls("odd") == 500'
	holds '.threads | map({pid, tid, comm, instructions}) == [{pid: 153, tid: 153, comm: "tiny", instructions: 14025}]'
}

@test "a format 2 snapshot decodes with exact counts, and keeps its side-band through a replay" {
	report "$FIXTURES/format-2"
	holds '.exact and .gaps.power == 4 and .instructions == 14025 and calls("even") == 501'
	holds '.threads[0].cpu_ns == 16887776'
	serve --replay "$FIXTURES/format-2"
	eventually holds '.state == "ended" and .exact'
	again=$(ctl snapshot)
	diff "$FIXTURES/format-2/sideband.jsonl" "$again/sideband.jsonl"
	cmp "$FIXTURES/format-2/sched.bin" "$again/sched.bin"
}

@test "a snapshot with an excerpt, a private file and a fork keeps its counts and lines through a replay" {
	serve --replay "$FIXTURES/format-2-excerpt"
	eventually holds '.state == "ended" and .exact'
	for snapshot in "$FIXTURES/format-2-excerpt" "$(ctl snapshot)"; do
		report "$snapshot" --lines --inlined
		holds '.exact and .instructions == 1467 and .warnings == []'
		holds '[.functions[] | select(.name == "step") | [.object, .calls]] == [["/opt/twins", 100], ["/opt/secret", 30]]'
		holds 'any(.lines[]; .file == "/src/twins.c" and .line == 14 and .instructions == 4 * 130)'
		holds '[.inlined[] | select(.name == "triple") | .instructions] == [400, 120]'
		[ -e "$snapshot/image-0-twins.parts" ]
		[ -e "$snapshot/image-1-secret@root" ]
	done
}

@test "every released setting is still accepted" {
	serve --replay "$FIXTURES/format-1" --config "$FIXTURES/csmond.conf"
	eventually holds '.state == "ended" and .instructions == 14025 and .watches[0].name == "loop"'
}

@test "every released JSON key and metric still exists" {
	serve --replay "$FIXTURES/format-1" --loop --rate 100K
	eventually holds '.windows["1s"].instructions > 0'
	jq -r 'paths | map(if type == "number" then "[]" else . end) | join(".")' "$JSON" > "$RUN/keys"
	sed 's/[{ ].*//' "$RUN/metrics.prom" > "$RUN/names"
	run grep -vxFf "$RUN/keys" "$FIXTURES/stats-keys.txt"
	[ -z "$output" ]
	run grep -vxFf "$RUN/names" "$FIXTURES/metric-names.txt"
	[ -z "$output" ]
}
