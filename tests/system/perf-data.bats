#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Recordings by stock perf, from an ETR (nano) and from TRBE (thor), read on this machine; and our
# own perf.data, read by perf.
# shellcheck disable=SC2016,SC2034,SC2154

load board
load perf
load report

boards nano thor

guest() {
	local program=(branches-static 3000)

	record() {
		step "$1" perf record -o "$1.data" -e cs_etm//u "${@:2}"
	}

	export HOME=/share
	mkdir root
	cp --parents /usr/local/bin/branches-static root
	record thread --per-thread "${program[@]}"
	step pinned taskset -c 1 perf record -o pinned.data -e cs_etm//u --per-thread "${program[@]}"
	record moved --per-thread taskset -c 0 taskset -c 1 "${program[@]}"
	record cpu "${program[@]}"
	# One CPU at a time: Linux can discard an ETR's contents when two of them start or stop together.
	record family taskset -c 1 sh -c "${program[*]}; exec taskset -c 2 branches-static 6000"
	record compressed -z "${program[@]}"
	record small -m ,128K --per-thread branches-static 300000
	perf record -o - -e cs_etm//u "${program[@]}" > pipe.data
	step plain perf record -N -o plain.data -e cpu-clock true
	[ "$1" = nano ] || return 0

	# In snapshot mode Linux's TRBE driver ignores the alignment that the hardware demands.
	record snapshot -Se -m ,128K --per-thread branches-static 300000
	# Otherwise perf copies the terabytes of address space between the modules and systemd's BPF code.
	echo 0 > /proc/sys/net/core/bpf_jit_kallsyms
	step kernel perf record -o kernel.data -e cs_etm/contextid/uk --per-thread --kcore \
		"${program[@]}"
}

setup_file() {
	boot_all guest --no-idle --kcore --install programs
}

# shows NAME SYMFS CONDITION
shows() {
	HOME=$BATS_TEST_TMPDIR report "$SHARE/$1.data" --symfs "$SHARE/$2"
	holds "$3"
}

# refused NAME SYMFS TEXT
refused() {
	HOME=$BATS_TEST_TMPDIR run csmonctl report "$SHARE/$1.data" --symfs "$SHARE/$2"
	[ "$status" -eq 1 ]
	[[ $output == *"$3"* ]]
}

EXACT='.exact and calls("every") == 3000 and calls("third") == 1000 and calls("odd") == 1500 and
	calls("system_call") == 3 and calls("fault") == 64'

@test "the board ran with no time-out, undefined access or kernel warning" {
	on_all board_was_clean
}

@test "per-thread and per-CPU recordings give the exact counts" {
	on_all shows thread .debug "$EXACT"' and .warnings == []'
	on_all shows cpu .debug "$EXACT"' and .threads[0].comm == "branches-static"'
	on_all shows thread root "$EXACT"
}

@test "a thread is followed through exec, and from CPU to CPU" {
	on_all shows moved .debug 'calls("every") == 3000 and
		([.streams[] | select(.instructions > 0)] | length) >= 2'
}

@test "perf.data of forked processes attributes trace to each process" {
	on_all shows family .debug 'calls("every") == 9000 and
		([.threads[] | select(.comm == "branches-static")] | length) == 2'
}

from_home() {
	HOME=$SHARE report "$SHARE/cpu.data"
	holds "$EXACT"
}

@test "images come from perf's cache in the home directory" {
	on_all from_home
}

@test "pipe mode and compression work, and their lack of build IDs is a warning" {
	on_all shows pipe root "$EXACT"' and (.warnings[0] | contains("no build ID"))'
	on_all shows compressed root "$EXACT"
}

@test "truncated and snapshot recordings count their gaps" {
	on_all shows small .debug '(.exact | not) and .gaps.wrap + .gaps.sink_stop > 0 and
		calls("every") > 0 and .gaps.bad_trace == 0'
	board_use nano
	shows snapshot .debug '(.exact | not) and .gaps.wrap > 0 and calls("every") > 0'
}

@test "a recording with --kcore decodes the kernel" {
	board_use nano
	shows kernel .debug 'calls("every") == 3000 and calls("__arm64_sys_getppid") == 3'
}

@test "a program rebuilt since the recording is not used for decoding" {
	board_use nano
	mkdir -p "$SHARE/rebuilt/usr/local/bin"
	cp "$SHARE"/.debug/usr/bin/taskset/*/elf "$SHARE/rebuilt/usr/local/bin/branches-static"
	refused thread rebuilt 'has another build ID'
}

@test "perf.data that lacks CoreSight trace, is truncated or lacks AUX data gets its own error" {
	board_use nano
	refused plain root 'has no CoreSight trace'
	head -c 20000 "$SHARE/thread.data" > "$SHARE/cut.data"
	refused cut root 'is cut short'
	# A pipe can end after any record, and the AUX record comes before the data.
	python3 - "$SHARE/pipe.data" > "$SHARE/absent.data" <<- 'EOF'
		import struct, sys
		data, at = open(sys.argv[1], "rb").read(), 16
		while struct.unpack_from("<I", data, at)[0] != 71:
		    at += struct.unpack_from("<H", data, at + 6)[0]
		sys.stdout.buffer.write(data[:at])
	EOF
	refused absent root 'lacks AUX data'
}

perf() {
	HOME=$SHARE "$("$BOARD_DIR/part" perf)" "$@" 2> /dev/null
}

export_of() {
	[ -e "$SHARE/$1.export" ] || csmonctl export "$SHARE/$1.data" --symfs "$SHARE/.debug" \
		--format perf-data -o "$SHARE/$1.export"
}

packets() {
	perf report -D -i "$1" | grep -ao 'I_[A-Z_0-9]* :' | sort | uniq -c
}

# Pinned, because perf refuses its own recording of a thread that used more than one TRBE.
lists_packets() {
	export_of pinned
	packets "$SHARE/pinned.export" | grep I_ATOM
	diff <(packets "$SHARE/pinned.data") <(packets "$SHARE/pinned.export")
}

@test "perf report -D lists the packets of an export" {
	on_all lists_packets
}

calls_in_perf() {
	export_of moved
	perf script -i "$SHARE/moved.export" --itrace=c -F addr,sym,ip > "$BATS_TEST_TMPDIR/calls"
	[ "$(grep -cw 'every$' "$BATS_TEST_TMPDIR/calls")" -eq 3000 ]
}

@test "perf decodes the export of a thread that moved between CPUs" {
	on_all calls_in_perf
}

# Each branch as "CPU FROM TO". perf shows one whose target takes an exception at once as the end of
# the trace, and no branch, so that kind is left out.
our_branches() {
	csmonctl dump "$SHARE/$1.data" --symfs "$SHARE/.debug" --branches | awk '
		function after(word, i) { for (i = 1; i < NF && $i != word;) i++; return substr($(i + 1), 3) }
		function flush(cpu) { if (to[cpu] != "") print substr(cpu, 4), from[cpu], to[cpu] }
		$4 != "exception" || after("at") != to[$1] { flush($1) }
		{ from[$1] = substr($5, 3); to[$1] = after("->") }
		END { for (cpu in to) flush(cpu) }' | sort -s -k 1,1
}

perf_branches() {
	export_of "$1"
	perf script -i "$SHARE/$1.export" --itrace=b -F cpu,flags,ip,addr |
		awk '/ (call|return|jcc|jmp) / { print substr($1, 2) + 0, $(NF - 2), $NF }' | sort -s -k 1,1
}

gives_branches() {
	perf_branches "$1" > "$BATS_TEST_TMPDIR/perf"
	[ "$(wc -l < "$BATS_TEST_TMPDIR/perf")" -gt 15000 ]
	our_branches "$1" | diff - "$BATS_TEST_TMPDIR/perf"
}

@test "perf script gives the branches of dump --branches" {
	on_all gives_branches thread
	on_all gives_branches family
}
