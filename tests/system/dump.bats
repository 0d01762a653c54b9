#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# csmonctl dump, and the decoder against OpenCSD, on recordings from the board and on the corpus.
# shellcheck disable=SC2016

bats_require_minimum_version 1.5.0

load board
load corpus
load report

setup_file() {
	board_boot <<- 'EOF'
		modprobe csmon
		step crash csmonctl record -o crash -- null-crash
		step cycles csmonctl record -o cycles --cycles -- churn 2000 3 1000
		busy='for i in 1 2 3 4 5 6; do seq 100 | sed -u s/1/2/ | sort > /dev/null & done
			churn 20000 5 1000
			wait'
		step busy csmonctl record -o busy --timestamps dense --cpus 0-1 -- taskset 3 bash -c "$busy"
		step alike csmonctl record -o alike --cpus 0-1 -- setarch -R taskset 3 bash -c "$busy"
		step moved taskset -c 0 csmonctl record -o moved -- \
			relay-static busybox taskset -c 1 branches-static 3000
	EOF
}

@test "the board ran with no time-out, undefined access or kernel warning" {
	board_was_clean
}

@test "with interrupts and context switches, the fast path agrees with OpenCSD range for range" {
	report "$SHARE/busy"
	holds '.exact and .exceptions > 1000 and (.threads | length) > 10'
	decode-diff "$SHARE/busy"
}

@test "the fast path agrees with OpenCSD when each exec puts other code at the same addresses" {
	report "$SHARE/alike"
	holds '.exact and (.threads | length) > 10'
	decode-diff "$SHARE/alike"
	decode-diff "$SHARE/moved"
}

@test "the fast path agrees with OpenCSD on trace with cycle counts" {
	decode-diff "$SHARE/cycles"
	report "$SHARE/cycles"
	holds '.exact and .cycles > 0 and ([.functions[].cycles] | add) > 0.9 * .cycles'
}

@test "dump's last line before a crash names the function and the source line" {
	run -0 csmonctl dump "$SHARE/crash" --branches --last 3
	[ ${#lines[@]} -eq 3 ]
	[[ ${lines[2]} =~ exception\ data\ fault\ at\ 0x[0-9a-f]+\ cell_cost.*\(null-crash.c:[0-9]+\)$ ]]
}

@test "--disasm has a line for each instruction, and --last is its tail" {
	report "$SHARE/crash"
	csmonctl dump "$SHARE/crash" --disasm > "$BATS_TEST_TMPDIR/all"
	holds --argjson lines "$(grep -cvE '^\S+ +\S+ +\S+ +(start|end|exception) ' \
		"$BATS_TEST_TMPDIR/all")" '.instructions == $lines'
	diff <(csmonctl dump "$SHARE/crash" --disasm --last 7 | cut -c 32-) \
		<(tail -n 7 "$BATS_TEST_TMPDIR/all" | cut -c 32-)
}

@test "--tid shows one thread, with as many calls as report counts" {
	report "$SHARE/busy"
	tid=$(jq '.threads[] | select(.comm == "churn") | .tid' "$JSON")
	csmonctl dump "$SHARE/busy" --branches --tid "$tid" > "$BATS_TEST_TMPDIR/one"
	[ "$(awk '{ print $2 }' "$BATS_TEST_TMPDIR/one" | sort -u)" = "$tid" ]
	holds --argjson lines "$(grep -cE -- '-> 0x[0-9a-f]+ step1( |$)' "$BATS_TEST_TMPDIR/one")" \
		'$lines > 0 and calls("step1") == $lines'
	run -1 csmonctl dump "$SHARE/busy" --branches --tid 999999
	[[ $output == *"no trace of thread 999999"* ]]
}

@test "--packets lists every byte of a stream" {
	report "$SHARE/crash"
	csmonctl dump "$SHARE/crash" --packets > "$BATS_TEST_TMPDIR/packets"
	head -n 1 "$BATS_TEST_TMPDIR/packets" | grep -q I_ASYNC
	holds --argjson bytes "$(sed 's/ I_.*//' "$BATS_TEST_TMPDIR/packets" |
		awk '{ bytes += NF - 2 } END { print bytes }')" '.bytes.decoded == $bytes'
	diff <(csmonctl dump "$SHARE/crash" --packets --last 5) \
		<(tail -n 5 "$BATS_TEST_TMPDIR/packets")
}

@test "dump lists ETE, Thumb and STM trace" {
	need CORPUS
	csmonctl dump "$CORPUS/src_addr" --packets | grep -q I_SCR_ADDR
	[ "$(csmonctl dump "$CORPUS/tc2-ptm-rstk-t32" --disasm | grep -c '\.inst')" -eq 0 ]
	csmonctl dump "$CORPUS/stm_only" --packets --last 1 | grep -q FLAG
	csmonctl dump "$CORPUS/stm_only" --branches --last 1 | grep -q 'message .* flag'
}

@test "dump refuses wrong usage" {
	run -2 csmonctl dump "$SHARE/crash"
	run -2 csmonctl dump "$SHARE/crash" --packets --branches
	run -2 csmonctl dump "$SHARE/crash" --branches --last 0
	run -1 csmonctl dump "$BATS_TEST_TMPDIR/none" --packets
}
