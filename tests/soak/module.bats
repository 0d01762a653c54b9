# SPDX-License-Identifier: MIT
#
# The module under the debug kernel, where any report of the kernel's fails the boot.
# CYCLES sets how often it is loaded on each board.
# shellcheck disable=SC2016,SC2154,SC2317

load ../system/board
load ../system/module
load ../system/report

# ---- In the guest ----

race() {
	churn 2000 100000000 20000 &
	while sleep 3; do cycle_cpu 2 1; done &
	step race relive "$module" race "$1"
	# shellcheck disable=SC2046
	kill $(jobs -p)
	wait
	echo 1 > /sys/devices/system/cpu/cpu2/online
}

# Only allocations with the module in their stack, which lies below the kernel's own text.
starve_module() {
	local kind text

	text=$(sed -n '/ _stext$/ { s/ .*//p; q }' /proc/kallsyms)
	for kind in /sys/kernel/debug/{failslab,fail_page_alloc}; do
		echo "0x$text" > "$kind/require-end"
		echo 0 | tee "$kind"/{verbose,ignore-gfp-wait} > /dev/null
	done
	echo 0 | tee "$kind"/{min-order,ignore-gfp-highmem} > /dev/null
	step starve relive "$module" starve
}

# mistreat FAULT...
mistreat() {
	local fault

	export -f await load_until_done faults_logged pretend_to_suspend
	modprobe csmon
	step misuse misuse
	tapped suspend swap=quiesced -- 'churn 50000; pretend_to_suspend; churn 50000'
	for fault; do
		with_fault "$fault" "$fault" 'await faults_logged 1'
	done
}

# kmemleak trusts only what has been unreachable for five seconds and over two scans.
find_leaks() {
	sleep 6
	for _ in 1 2; do
		echo scan > /sys/kernel/debug/kmemleak || echo 'kmemleak has switched itself off'
	done > leaks
	grep -vx N /sys/kernel/debug/dma-api/disabled >> leaks 2>&1
	cat /sys/kernel/debug/kmemleak /sys/kernel/debug/dma-api/dump >> leaks 2>&1
	grep debug_locks: /proc/lockdep_stats > lockdep
}

# ---- On the host ----

# survives BOARD SCRIPT
survives() {
	board_use "$1-$BATS_TEST_NUMBER"
	board_boot --board "$1" --cpus 3 --kernel debug --install module --timeout 14400 <<- EOF
		$(declare -f race starve_module mistreat find_leaks cycle_cpu)
		$(declare -f tapped with_fault load_until_done faults_logged pretend_to_suspend)
		module=\$(modinfo -n csmon)
		mount -t debugfs none /sys/kernel/debug
		echo scan=off > /sys/kernel/debug/kmemleak
		$2
		step after capture /dev/null -- churn 1000
		rmmod csmon
		find_leaks
	EOF
	board_was_clean
	diff /dev/null "$SHARE/leaks"
	grep ' 1$' "$SHARE/lockdep"
	json_step after
	holds '.bytes > 0 and .faults == 0 and .untraced == {}'
}

races() {
	survives "$1" "race ${CYCLES:-1000}"
	json_step race
	holds ".cycles == ${CYCLES:-1000}"
}

starves() {
	survives "$1" starve_module
	json_step starve
	echo "# $1: $output" >&3
	[ "$status" -eq 0 ]
	holds '.allocations > 50 and .ended > 20'
	[[ $stderr != *tracepoint* ]]
}

# is_mistreated BOARD FAULT...
# The debug kernel is so slow that the module's retries may run out before the repair, so a capture
# is allowed to fail.
is_mistreated() {
	local name

	survives "$1" "mistreat ${*:2}"
	for name in misuse suspend; do
		board_step "$name"
		[ "$status" -eq 0 ]
	done
	for name in "${@:2}"; do
		json_step "$name"
		holds '.faults >= 1 and .announced == .faults'
	done
}

@test "with an ETR, the module survives misuse, suspend and hardware faults" {
	is_mistreated nano flush-stuck bad-pointer dma-error unit-stuck=1
}

@test "with TRBEs, the module survives misuse, suspend and hardware faults" {
	is_mistreated thor trbe-fault=1 bad-pointer=1 irq-storm=1
}

@test "with an ETR, the module survives being loaded, started, killed and unloaded" {
	races nano
}

@test "with TRBEs, the module survives being loaded, started, killed and unloaded" {
	races thor
}

@test "with an STM, the module survives being loaded, started, killed and unloaded" {
	races juno
}

@test "with an ETR, the module survives the failure of each allocation" {
	starves nano
}

@test "with TRBEs, the module survives the failure of each allocation" {
	starves thor
}
