#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Validates the virtual board: Linux's own CoreSight drivers and perf work on it, and
# decode exactly what ran. Each test checks ETMv4 with an ETR (nano) and ETE with TRBE (thor).
# shellcheck disable=SC2016,SC2030,SC2031

load ../system/board
load ../system/board-stock

setup_file() {
	board_use nano
	boot_stock --board nano --tap "$BOOT/tap" <<- 'EOF'
		step rewrite rewrite
		record_all
		LOOPS=300 record etf @tmc_etf0/u --per-thread
		step emitted boardctl count emitted=1
	EOF
	board_use thor
	boot_stock --board thor --no-idle <<< record_all
}

on_both() {
	local board

	for board in nano thor; do
		echo "on $board:"
		board_use "$board"
		"$@"
	done
}

@test "the stock drivers make no undefined access" {
	on_both board_was_clean
}

@test "no CPU runs code that another has replaced" {
	board_use nano
	board_step rewrite
	[ "$output" = 0 ]
}

calls_are_exact() {
	[ "$(calls thread every)" = 3000 ]
	[ "$(calls thread third)" = 1000 ]
	[ "$(calls thread odd)" = 1500 ]
	[ "$(calls thread system_call)" = 3 ]
	[ "$(calls thread fault)" = 64 ]
}

@test "perf counts every call" {
	on_both calls_are_exact
}

@test "perf decodes every instruction in order, by thread and by CPU" {
	on_both is_exact thread
	on_both is_exact cpu
}

has_more_addresses() {
	[ "$(packets "$1" | grep -c I_ADDR)" -gt "$(($(packets "$2" | grep -c I_ADDR) * 3 / 2))" ]
}

@test "branch broadcast adds addresses, and changes no instruction" {
	on_both is_exact broadcast
	on_both has_more_addresses broadcast thread
}

@test "the return stack saves addresses, and changes no instruction" {
	on_both is_exact returns
	on_both has_more_addresses thread returns
}

# The model takes a cycle for each instruction. Up to a threshold of 256 are not yet reported.
cycles_add_up() {
	local count cycles=0 instructions

	for count in $(packets cycles | sed -n 's/.*I_CCNT.*Count=\(0x[0-9a-f]*\).*/\1/p'); do
		cycles=$((cycles + count))
	done
	instructions=$(decode cycles ip | wc -l)
	echo "$cycles cycles, $instructions instructions"
	[ "$cycles" -le "$instructions" ]
	[ "$cycles" -gt $((instructions - 1024)) ]
}

@test "cycle counts add up, and change no instruction" {
	on_both is_exact cycles
	on_both cycles_add_up
}

timestamps_are_dense() {
	timestamps cpu > "$BATS_TEST_TMPDIR/times"
	[ "$(uniq "$BATS_TEST_TMPDIR/times" | wc -l)" -gt "$LOOPS" ]
	sort -c -n "$BATS_TEST_TMPDIR/times"
}

@test "the counter that Linux programs gives dense timestamps that never go back" {
	on_both timestamps_are_dense
}

@test "an address range lets through one function and nothing else" {
	on_both is_exact range '$2 == "third"'
}

@test "start and stop points let through what lies between them" {
	on_both is_exact span '$2 == "even" { on = 1 } last == "odd" && $2 != last { on = 0 }
		{ last = $2 } on'
}

kernel_is_traced() {
	board_step kernel
	[ "$(host_perf script -f -i "$SHARE/kernel.data" --itrace=Zi1i -F ip,sym,symoff \
		2> /dev/null | grep -c ' __arm64_sys_getppid+0x0$')" -eq 3 ]
}

@test "kernel trace shows each system call" {
	on_both kernel_is_traced
}

threads_are_told_apart() {
	board_step pair
	[ "$(calls pair every)" = "3000 6000" ]
}

@test "the kernel's context IDs tell two processes on one CPU apart" {
	on_both threads_are_told_apart
}

survives_power_loss() {
	board_step power-losses
	[ "$output" -ge 1 ]
	is_exact replugged
}

@test "a core that lost power traces again" {
	on_both survives_power_loss
}

overflow_loses_a_little() {
	board_step overflow
	packets overflow | grep -q I_OVERFLOW
	[ "$(calls overflow every)" -lt 30000 ]
	[ "$(calls overflow every)" -gt 29000 ]
}

@test "an overflow is marked, and decoding resumes after it" {
	on_both overflow_loses_a_little
}

@test "the ETF works as a sink" {
	board_use nano
	LOOPS=300 is_exact etf
}

@test "the tap holds as many bytes as the trace unit counted" {
	board_use nano
	board_step emitted
	[ "$output" -gt 0 ]
	[ "$(stat -c %s "$BOOT/tap/cpu1.bin")" -eq "$output" ]
}
