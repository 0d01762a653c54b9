#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The virtual board is strict: wrong wiring gives no trace, and a wrong access fails the run.

load ../system/board
load ../system/board-stock

setup_file() {
	sed 's/NUMBERED_INPUT(0, cluster)/NUMBERED_INPUT(2, cluster)/' \
		"$BOARD_DIR/../../dts/nano.dtso" > "$BOOT/wrong-port.dtso"
	boot_stock --no-idle --overlay "$BOOT/wrong-port.dtso" <<- 'EOF'
		record thread /u --per-thread
		for counter in emitted dropped written violations; do
			step $counter boardctl count $counter
		done

		cd /sys/bus/coresight/devices
		echo 1 > tmc_etr0/enable_sink
		echo 1 > etm0/enable_source
		cat tmc_etr0/mgmt/rwp
		echo 0 > etm0/enable_source
		echo 0 > /sys/devices/system/cpu/cpu3/online
		modprobe -r coresight-etm4x coresight-tmc

		etm=0x1073440000
		poke() { taskset -c 0 busybox devmem $(($1)) 32 $2; }
		poke $etm+0x10 0
		poke $etm+0xfb0 0xc5acce55
		poke $etm+0x4 1
		poke $etm+0x40 0x20
		poke $etm+0x4 0
		poke $etm+0x34 8
		poke 0x1073740000+0xc
		poke 0x1072060000
		echo "<4>WARNING: a pretended kernel fault" > /dev/kmsg
	EOF
}

@test "a closed funnel port carries nothing" {
	local emitted

	board_step emitted
	emitted=$output
	[ "$emitted" -gt 0 ]
	board_step dropped
	[ "$output" -eq "$emitted" ]
	board_step written
	[ "$output" -eq 0 ]
	board_step violations
	[ "$output" -eq 0 ]
}

@test "each undefined access is named" {
	cat "$BOOT/output"
	grep -q 'etr@72050000: RWP read while running' "$BOOT/output"
	grep -q 'etm@73440000: write to 0x10 while the software lock is set' "$BOOT/output"
	grep -q 'etm@73440000: write to 0x40 while enabled' "$BOOT/output"
	grep -q 'etm@73440000: write to 0x34 before TRCSTATR showed idle' "$BOOT/output"
	grep -q 'etm@73740000: access to 0xc while powered down' "$BOOT/output"
	grep -q 'etm@73440000: access to 0x10 while its clock is off' "$BOOT/output"
	grep -q 'access to 0x72060000, where there is no component' "$BOOT/output"
}

@test "an undefined access and a kernel warning each fail the run" {
	cat "$BOOT/output"
	[ "$(< "$BOOT/status")" -eq 125 ]
	grep -q '^board: the guest made an access that' "$BOOT/output"
	grep -q "^board: the guest's kernel reported a fault" "$BOOT/output"
}
