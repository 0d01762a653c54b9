# SPDX-License-Identifier: MIT
#
# The module on an ETR: the virtual Nano.
# shellcheck disable=SC2154

load board
load module
load report

setup_file() {
	module_boot --board nano <<- 'EOF'
		two() { echo "taskset -c 1 churn $1 & taskset -c 2 churn $1; wait"; }
		poll_every() { echo "$1" > /sys/module/csmon/parameters/min_poll_us; }

		# How fast the reader is beside them depends on the host, so it catches up after each 10 MB.
		catch_up() {
			for _ in {1..100}; do
				[ $(($(boardctl count written) - $(du -cb exact-*.bin | tail -n 1 | cut -f 1))) \
					-gt 2000000 ] || break
				sleep 0.05
			done
		}

		tapped_whole exact swap=quiesced ring=16M -- "$(declare -f catch_up)
			for _ in {1..10}; do $(two 1000000); catch_up; done"
		tapped free -- "$(two 1000000)"
		tapped_whole alone comm=churn -- 'taskset -c 1 churn 1000000'
		tapped_whole kernel swap=quiesced levels=both -- "$(two 300000)"
		tapped idle comm=nothing -- 'sleep 2'

		tapped stall ring=1M resume=resume -- 'load_until_done 1 & churn 500000 & sleep 5
			wait $!; touch resume; sleep 0.5; touch done; wait'
		poll_every 1000000
		tapped wrap ring=256K comm=churn -- 'churn 1000000'
		poll_every 250

		tapped_whole hotplug swap=quiesced -- 'churn 500 1500 & cycle_cpu 3 100; wait'
		tapped suspend swap=quiesced -- 'churn 50000; pretend_to_suspend; churn 50000'
		tapped_whole sleepy swap=quiesced comm=churn -- 'taskset -c 1 churn 100 400 5000'
		echo 0 > /sys/devices/system/cpu/cpu3/online
		tapped_whole late swap=quiesced comm=churn -- \
			'echo 1 > /sys/devices/system/cpu/cpu3/online; taskset -c 3 churn 10000'

		for name in csmond csmonctl other; do cp /usr/local/bin/churn "/tmp/$name"; done
		tapped named cpus=3 -- 'taskset -c 3 /tmp/csmond 500000; taskset -c 3 /tmp/csmonctl 500000'
		cp /tmp/other /usr/local/bin/csmonctl
		ln -s /usr/local/bin/csmonctl /tmp/alias
		tapped own cpus=3 -- 'taskset -c 3 /tmp/alias 500000'
		cp /bin/dash /tmp/parent
		tapped children comm=parent -- '/tmp/parent -c "churn 100000; :"; /tmp/other 500000'
		tapped cgroup cgroup=robot/arm -- 'churn 500000; mkdir -p /sys/fs/cgroup/robot/arm/joint
			(echo 0 > /sys/fs/cgroup/robot/arm/joint/cgroup.procs; churn 100000)'

		with_fault flush flush-stuck 'await faults_logged 1'
		with_fault pointer bad-pointer 'await faults_logged 1'
		with_fault bus dma-error 'await faults_logged 1'
		with_fault unit unit-stuck=1 'await faults_logged 1'
		with_fault broken dma-error 'await faults_logged 6'
		boardctl fault core-off=2
		tapped refused -- 'taskset -c 1 churn 10000'
		boardctl repair core-off=2

		# More than a slot holds, so the copy has a whole chunk however slow the board is.
		churn 1000 1000000 &
		step cat dd if=/dev/csmon of=cat.bin bs=1001 count=4500 iflag=fullblock
		kill $!
		step brief capture /dev/null comm=churn ready='sleep 1' -- churn 100
		step misuse misuse
		step busy capture /dev/null -- capture /dev/null -- true
		step user setpriv --reuid=1000 --clear-groups capture /dev/null -- true
		step container unshare --pid --fork capture /dev/null -- true
		step unload rmmod csmon
		find /lib/modules -name csmon.ko -delete
		step unloaded capture /dev/null -- true
	EOF
}

@test "the board ran with no time-out, undefined access or kernel warning" {
	board_was_clean
}

@test "with quiesced swaps, 100 MB from two CPUs pass through a 16 MB ring and equal the tap" {
	tapped_whole_step exact
	holds '.kept >= 100000000 and .swaps >= 25'
}

@test "free swaps lose trace only where they mark a gap" {
	tapped_step free
	holds '.gaps.swap >= 1 and .kept > .missing'
}

@test "a free swap loses nothing while only one CPU is making trace" {
	tapped_whole_step alone free
	holds '.kept >= 4000000 and .swaps >= 2'
}

@test "quiesced swaps lose no kernel trace" {
	tapped_whole_step kernel
	[ "$(counted kernel-1 instructions)" -gt $(($(counted kernel-1 user-instructions) + 10000)) ]
}

@test "while no traced task runs, time advances but the ETR is not polled" {
	tapped_step idle
	holds '.chunks >= 3 and .bytes == 0 and .polls <= 4'
}

@test "a reader that stops for five seconds is told what it lost, and capture resumes" {
	tapped_step stall
	holds '.gaps.ring_full >= 1 and .dropped > 0 and .lost_ms > 0 and .bytes_since_restart > 0'
	# The ETR has also written each sync probe, in a few frames.
	holds ".gaps.wrap > 0 or ($(counted stall written) - .bytes - .dropped) as \$rest |
		\$rest >= 0 and \$rest <= 256 * .probes"
}

@test "a wrapped slot is delivered oldest byte first, behind a gap" {
	tapped_step wrap
	holds '.gaps.wrap >= 1 and .missing > 0 and .kept >= 50000'
}

@test "a hundred hotplug cycles are counted, and lose nothing" {
	tapped_whole_step hotplug
	holds '.gaps.power >= 100 and .faults == 0 and .untraced == {}'
}

@test "system suspend is a counted gap, after which capture goes on" {
	tapped_step suspend
	holds '.gaps.power >= 1 and .restarts >= 1 and .kept >= 500000 and .faults == 0'
}

@test "a hundred losses of power in idle are counted, and lose nothing" {
	tapped_whole_step sleepy
	holds '.gaps.power >= 100 and .faults == 0 and .kept >= 200000'
}

@test "a CPU that was offline at first is traced once it comes online" {
	tapped_whole_step late
	holds '.kept >= 40000 and .untraced == {}'
}

# churn emits over 5 bytes a call. Starting it, and the shell around it, emit far less than 1 MB.
@test "the installed csmonctl is not traced under any name, and others with its name are" {
	tapped_step own
	holds '.bytes > 0 and .bytes < 1500000'
	tapped_step named
	holds '.bytes > 4000000'
}

@test "the comm filter traces a process from its exec on, with its children, and no other" {
	tapped_step children
	holds '.bytes > 500000 and .bytes < 2000000'
}

@test "the cgroup filter traces the processes below a cgroup that is created later" {
	tapped_step cgroup
	holds '.bytes > 500000 and .bytes < 2000000'
}

@test "a capture that ends before its first swap still has its times" {
	json_step brief
	holds '.bytes > 0 and .untimed == 0'
}

@test "a flush that never ends is named and recovered from" {
	recovered_from flush 'etr@72050000 never ends a flush'
}

@test "a write pointer outside the slot is named and recovered from" {
	recovered_from pointer 'etr@72050000 has its write pointer at'
}

@test "a bus error is named and recovered from" {
	recovered_from bus 'etr@72050000 had a bus error'
}

@test "a trace unit that does not stop is named and recovered from" {
	recovered_from unit 'etm@73540000 never becomes idle'
}

@test "a persistent ETR fault ends the capture after five retries" {
	tapped_step broken
	holds '.failed and .faults == 6'
	[[ $stderr == *'tracing has failed: etr@72050000 had a bus error'* ]]
}

@test "a core without power is listed with its reason while the others run" {
	tapped_step refused
	holds '(.untraced | keys == ["2"]) and (.untraced["2"] | contains("powered down"))'
	holds '.kept >= 40000'
}

@test "a copy of /dev/csmon made with odd-sized reads decodes" {
	board_step cat
	report "$SHARE/cat.bin" || true
	holds '(.streams | map(.cpu)) == [0, 1, 2, 3] and .bytes.captured > 0'
	holds '.gaps.bad_trace == 0 and any(.warnings[]; contains("no mappings"))'
}

@test "every command in every state refuses wrong tokens, sizes and values" {
	board_step misuse
	[ "$status" -eq 0 ]
}

@test "a busy device, no permission, a container and no module each get one line with the fix" {
	board_step busy
	[[ $stderr == *'/dev/csmon is in use; stop the other capture'* ]]
	board_step user
	[[ $stderr == *'no permission to open /dev/csmon; run as root'* ]]
	board_step container
	[[ $stderr == *'inside a PID namespace; run it on the host'* ]]
	board_step unload
	[ "$status" -eq 0 ]
	board_step unloaded
	[[ $stderr == *'the csmon module is not loaded; run '*'modprobe csmon'* ]]
}
