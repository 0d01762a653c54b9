#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The commands on a bare dump of a sink, and on software messages.
# shellcheck disable=SC2016

bats_require_minimum_version 1.5.0

load corpus
load report

setup() {
	cd "$BATS_TEST_TMPDIR" || return
	sample-dump
}

# timeline INPUT [OPTION]...: prints it as text.
timeline() {
	csmonctl export "$@" --format perfetto -o - |
		protoc -I "$BATS_TEST_DIRNAME/../../daemon/output" --decode perfetto.Trace perfetto.proto
}

@test "report and dump --packets need no other file, and say what they assumed" {
	report dump.bin
	holds '[.streams[] | [.trace_id, .protocol]] == [[16, "ETMv4"], [32, "STM"]] and balanced'
	holds '(.exact | not) and any(.warnings[]; test("assumed .*TRCIDR0=0x"))'
	run -0 csmonctl dump dump.bin --packets
	[[ $output == *id0x10*I_ATOM* && $output == *id0x20*D32MTS* && $output == *TRCIDR0=0x* ]]
}

@test "with --image a bare dump decodes, in every command" {
	report dump.bin --image loop --core cortex-a53
	holds '.exact and .instructions == 500 and calls("tick") == 100 and .messages == 102'
	[ "$(csmonctl dump dump.bin --image loop@0x400000 --branches | grep -c 'call .* tick$')" -eq 100 ]
	csmonctl export dump.bin --image loop --format folded -o - | grep -q 'main;tick 200$'
	run -1 csmonctl export dump.bin --format folded -o out
	[[ $output == *--image* && $output != *--symfs* ]]
}

@test "a dump of padding points to doctor, and wrong options name their fix" {
	{ printf '\1' && head -c 63 /dev/zero; } > empty.bin
	run -1 csmonctl report empty.bin
	[[ $output == *'64 B of padding'*doctor* ]]
	run -2 csmonctl report dump.bin --core pentium
	[[ $output == *Cortex-A57* ]]
	run -2 csmonctl report dump.bin --image loop@00400000
	[[ $output == *"as in @0x00400000"* ]]
	run -2 csmonctl report dump.bin --image loop@here
	run -1 csmonctl report dump.bin --image absent
	sample-snapshot snapshot 8K
	run -1 csmonctl report snapshot --image loop
	[[ $output == *--symfs* ]]
}

@test "--branches gives the address of a handler that is not traced" {
	[ "$(csmonctl dump dump.bin --image loop --branches | grep ^id0x10 |
		grep -A 1 ' exception interrupt' | grep -c ' handler  *0xffff800000010480 ')" -eq 2 ]
}

@test "dump shows each message with its master, channel, payload and time" {
	csmonctl dump dump.bin --messages | sed 's/.*message *//' > messages
	[ "$(wc -l < messages)" -eq 102 ]
	diff <(tail -n 3 messages) - <<- EOF
		master 0x41 channel 0x07 0xabc00063 marked, timestamp 0x000000001063
		master 0x41 channel 0x07 0x2a
		master 0x41 channel 0x07 flag
	EOF
	diff messages <(csmonctl dump dump.bin --image loop --branches | sed -n 's/.* message *//p')
	diff <(tail -n 2 messages) <(csmonctl dump dump.bin --messages --last 2 | sed 's/.*message *//')
}

@test "with no clock, the timeline has each message after its own round of calls" {
	timeline dump.bin --image loop > text
	diff <(awk '/timestamp:/ { time = $2 } /name: "master.*marked"/ { print time }' text) \
		<(seq 5 5 500)
}

@test "the corpus's STM captures list the payloads that OpenCSD's lister shows" {
	need CORPUS
	for name in stm_only stm_only-2 stm_only-juno stm-issue-27; do
		folder=$CORPUS/$name
		trc_pkt_lister -ss_dir "$folder" -decode_only -logstdout | sed -En '
			/ELEM_SWTRACE/!d; s/.*SWTRACE\( ?//; s/[;(]//g; s/\)//g
			s/Ma:0x\?\? Ch:0x\?\? *//; s/Ma:(\S+) Ch:(\S+)/master \1 channel \2/
			s/(\S+) Freq/frequency \1/; s/(channel \S+) +\+Mrk/\1 flag/; s/\+Mrk/marked/
			s/ *\[ TS=(\w+)\]/, timestamp \1/; s/ +/ /g; s/ $//; p' > expected
		[ -s expected ]
		csmonctl dump "$folder" --messages | sed 's/.*message *//' | diff expected -
	done
	[ "$(timeline "$folder" | grep -c 'name: "master 0x40')" -eq "$(grep -c ^master expected)" ]
}

@test "the corpus's buffers decode as bare dumps to the counts of their snapshots" {
	need CORPUS
	for name in juno_r1_1 TC2; do
		report "$CORPUS/$name"
		counts=$(jq -c '[.streams[] | select(.instructions > 0) | [.trace_id, .instructions]]' "$JSON")
		report "$CORPUS/$name/cstrace.bin" --image \
			"$CORPUS/$name/kernel_dump.bin@$(sed -n 's/\r//; s/^address=//p' "$CORPUS/$name/cpu_0.ini")"
		holds --argjson counts "$counts" \
			'[.streams[] | select(.instructions > 0) | [.trace_id, .instructions]] == $counts'
	done
}
