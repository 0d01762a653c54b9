# SPDX-License-Identifier: MIT
#
# The module on TRBEs, with the kernel at EL2: the virtual Thor.
# shellcheck disable=SC2154

load board
load module
load report

setup_file() {
	module_boot --board thor <<- 'EOF'
		# After idle, a TRBE goes on behind some padding, which is not in the tap.
		allow_idle_power_down 0
		tapped_whole exact -- 'taskset -c 1 churn 4000000 & taskset -c 2 churn 4000000; wait'
		tapped_whole kernel levels=both -- 'churn 300000'
		tapped idle comm=nothing -- 'sleep 1'
		tapped stall ring=1M resume=resume -- 'taskset -c 1 churn 500000; touch resume'

		echo 1000000 > /sys/module/csmon/parameters/min_poll_us
		tapped limit ring=1M comm=churn -- 'taskset -c 1 churn 1000000'
		echo 250 > /sys/module/csmon/parameters/min_poll_us

		tapped_whole hotplug -- 'churn 500 1500 & cycle_cpu 3 100; wait'
		tapped suspend swap=quiesced -- 'churn 50000; pretend_to_suspend; churn 50000'

		with_fault abort trbe-fault=1 'await faults_logged 1'
		with_fault pointer bad-pointer=1 'await faults_logged 1'
		with_fault storm irq-storm=1 'await faults_logged 1'
		with_fault broken trbe-fault=1 'await faults_logged 6'
		step misuse misuse
		step greedy capture /dev/null ring=1G -- true

		allow_idle_power_down 1
		step sleepy csmonctl record -o sleepy -- taskset -c 1 churn 100 400 5000
		step unload rmmod csmon
	EOF
}

@test "the board ran with no time-out, undefined access or kernel warning" {
	board_was_clean
	board_step unload
	[ "$status" -eq 0 ]
}

@test "each TRBE's trace equals the tap when it is drained in time" {
	tapped_whole_step exact
	holds '.kept >= 40000000 and .swaps >= 20'
	tapped_whole_step kernel
}

@test "while no traced task runs, every ring's time advances but no CPU is woken" {
	tapped_step idle
	holds '.chunks >= 8 and .bytes == 0 and .polls == 0'
}

@test "a reader that stops is told of each byte that it lost" {
	tapped_step stall
	holds '.gaps.ring_full >= 1 and .dropped > 0'
	holds ".bytes + .dropped == $(counted stall written)"
}

@test "each stop of a TRBE at its limit is one counted gap" {
	tapped_step limit
	holds ".gaps.sink_stop >= 1 and .gaps.sink_stop == $(counted limit stops) and .faults == 0"
}

@test "a hundred hotplug cycles are counted, and lose nothing" {
	tapped_whole_step hotplug
	holds '.gaps.power >= 100 and .faults == 0 and .untraced == {}'
}

@test "system suspend is a counted gap, after which capture goes on" {
	tapped_step suspend
	holds '.gaps.power >= 1 and .restarts >= 1 and .kept >= 500000 and .faults == 0'
}

@test "a hundred losses of power in idle are counted, and the calls stay exact" {
	board_step sleepy
	report "$SHARE/sleepy"
	holds '.gaps.power >= 100 and .exact'
	holds '[.functions[] | select(.name | test("^step[1-4]$")).calls] | add == 40000'
}

@test "a TRBE write abort is named and recovered from" {
	recovered_from abort 'had a fault writing to memory'
}

@test "a write pointer outside the slot is named and recovered from" {
	recovered_from pointer 'has its write pointer outside its slot'
}

@test "a TRBE interrupt storm is named and recovered from" {
	recovered_from storm 'interrupts without end'
}

@test "a persistent TRBE fault ends one CPU's trace after five retries, while the others run" {
	tapped_step broken
	holds '.faults == 6 and .failed == false and (.untraced | keys == ["1"])'
}

@test "every command in every state refuses wrong tokens, sizes and values" {
	board_step misuse
	[ "$status" -eq 0 ]
}

@test "rings larger than half the available memory are refused" {
	board_step greedy
	[ "$status" -eq 1 ]
	[[ $stderr == *'the rings need 4096 MiB'*'lower capture.ring'* ]]
}
