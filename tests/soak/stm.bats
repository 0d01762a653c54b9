#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Juno's STM: the model under Linux's own driver, and the module through swaps, sharing and faults.
# KERNEL=debug runs the module's part with KASAN and lockdep.
# shellcheck disable=SC2016,SC2154,SC2317

load ../system/board
load ../system/report
load ../system/stm

# ---- In the guest ----

with_linux_driver() {
	local devices=/sys/bus/coresight/devices

	modprobe -a coresight-stm stm_p_basic
	mount -t configfs none /sys/kernel/config
	mkdir -p /sys/kernel/config/stp-policy/stm0:p_basic.test/default
	echo 1 > $devices/tmc_etr0/enable_sink
	echo 1 > $devices/stm0/enable_source
	exec 3> /dev/stm0
	for number in {1000..1999}; do
		printf 'message:%s' "$number" >&3
	done
	printf abc >&3
	echo 0 > $devices/stm0/enable_source
	cat /dev/tmc_etr0 > etr.bin
	cat $devices/stm0/mgmt/tcsr > tcsr
}

record() {
	step "$1" csmonctl record -o "$1" "${@:2}"
}

beside_the_service() {
	local sleeper flood

	echo '[crash any]' > /etc/csmon/csmond.conf
	systemctl start csmond
	taskset -c 0 churn 2000000000 &
	flood=$!
	messages 1000 1 0 hang > sleeper &
	sleeper=$!
	await test -s sleeper
	step narrowed csmonctl snapshot -o narrowed --pid $sleeper
	messages 1000 3 500 crash
	await compgen -G '/var/lib/csmon/snapshots/[!.]*/snapshot.ini'
	cp -r /var/lib/csmon/snapshots/[!.]* crash
	kill $flood $sleeper

	messages 1000000 2 1000 &
	record shared -- messages 1000 1 500
	step restart systemctl restart csmond
	await sh -c 'csmonctl stats --json | jq -e "[.. | .messages? | numbers] | max > 0"'
	systemctl stop csmond
	step busy rmmod csmon
	kill $!
	wait
	step unload rmmod csmon
}

with_the_module() {
	local fault

	record swaps --swap free -- messages 2000 3 300
	record text -- sh -c 'printf "%s" 0123456789abcde > /dev/csmon-stm; head -c 200 /dev/zero > /dev/csmon-stm'
	record untimed --timestamps off -- messages 100 1 0
	record overflow -- taskset -c 1 sh -c 'boardctl fault overflow=3; messages 1000 1 0'
	boardctl repair overflow=3
	record stuck --cpus 1 -- taskset -c 1 sh -c 'boardctl fault unit-stuck=3; messages 1000 1 0'
	boardctl repair unit-stuck=3
	record reopened --cpus 1 -- taskset -c 1 sh -c 'boardctl fault unit-stuck=3; messages 10 1 0
		boardctl fault link-reset; boardctl repair link-reset
		until dmesg | grep -q "no longer captured"; do :; done; sleep 1; messages 100 1 0'
	boardctl repair unit-stuck=3
	for fault in unit-stuck no-auth; do
		boardctl fault $fault=3
		record without-$fault --cpus 1 -- taskset -c 1 messages 10 1 0
		boardctl repair $fault=3
	done
	step log sh -c 'dmesg | grep csmon:'
	step doctor csmonctl doctor
	beside_the_service
}

# ---- On the host ----

# The STM on a port of the last funnel that it is not wired to.
write_wrong_tree() {
	sed 's/NUMBERED_INPUT(1, second_etf)/NUMBERED_INPUT(2, second_etf)/' "$BOARD_DIR/trees/juno.dts" \
		> "$BOOT/wrong.dts"
	cp "$BOARD_DIR/trees/virt.dtsi" "$BOOT"
	"$BOARD_DIR/../../dts/compile" "$BOOT/wrong.dts" "$BOOT/wrong.dtb"
}

@test "Linux's driver writes to the model, and OpenCSD's lister reads it all back" {
	board_use stock
	board_boot --board juno --cpus 2 --kernel newest --stock-drivers --install programs \
		<<< "$(declare -f with_linux_driver); with_linux_driver"
	# The driver rounds a flag packet's size of 0 down to a power of two, which UBSAN reports once.
	board_was_clean || {
		[ "$(grep -c 'cut here' "$BOOT/output")" -eq 1 ]
		grep -zq 'UBSAN: shift-out-of-bounds.*stm_generic_packet.*the command has ended' "$BOOT/output"
		[ "$(grep -c '^coresight: ' "$BOOT/output")" -eq 0 ]
	}
	cd "$SHARE"
	printf '%s\n' '[snapshot]' version=1.0 '[device_list]' stm=stm.ini '[trace]' metadata=trace.ini \
		> snapshot.ini
	printf '%s\n' '[device]' name=STM class=trace_source type=STM '[regs]' "STMTCSR=$(< tcsr)" > stm.ini
	printf '%s\n' '[trace_buffers]' buffers=etr '[etr]' name=ETR file=etr.bin format=coresight \
		'[source_buffers]' STM=ETR > trace.ini
	trc_pkt_lister -ss_dir . -logstdout > packets
	[ "$(grep -c ASYNC packets)" -gt 3 ]
	diff <(sed -En 's/.*\sD(8|16|32|64)\w*:.*Data=0x(\w+).*/\2/p' packets |
		python3 -c 'import sys; print(*(bytes.fromhex(w)[::-1].decode() for w in sys.stdin), sep="")') \
		<(printf 'message:%s' {1000..1999} && echo abc)
	grep -o 'TS=0x\w*' packets | sort -c
	[ "$(grep -c 'TS=0x' packets)" -ge 1001 ]
}

@test "the module runs through swaps, faults, a shared capture and an unload" {
	board_use module
	board_boot --board juno --cpus 4 --kernel "${KERNEL:-6.12}" --timeout 900 \
		<<< "$(declare -f record beside_the_service with_the_module); with_the_module"
	board_was_clean
	board_step doctor
	[ "$status" -eq 0 ]
	board_step busy
	[[ $stderr == *'in use'* ]]
	board_step unload
	[ "$status" -eq 0 ]
}

@test "a free swap loses no message" {
	board_use module
	report "$SHARE/swaps"
	holds '.gaps.swap > 0 and .messages == 6000'
	for channel in 0 1 2; do
		has_numbers 2000 $channel "$SHARE/swaps"
	done
}

@test "bytes go as little-endian words, and a long write goes in pieces" {
	board_use module
	[ "$(payloads 0 "$SHARE/text" | head -n 4 | xargs)" = '0x3736353433323130 0x62613938 0x6463 0x65' ]
	[ "$(payloads 0 "$SHARE/text" | grep -cx '0x0\{16\}')" -eq 25 ]
	has_numbers 100 0 "$SHARE/untimed"
}

@test "what an overflow or a stuck STM loses is counted" {
	board_use module
	report "$SHARE/overflow"
	holds '(.exact | not) and .gaps.overflow >= 9'
	report "$SHARE/stuck"
	holds '(.exact | not) and .gaps.sink_stop > 0 and .messages < 1000'
}

@test "an STM that fails when its path is opened again does not end the CPUs' trace" {
	board_use module
	report "$SHARE/reopened"
	holds '.gaps.sink_stop > 0 and calls("before") >= 100'
}

@test "an STM that does not work is left out, with the reason" {
	board_use module
	for fault in unit-stuck no-auth; do
		report "$SHARE/without-$fault"
		holds '.exact and calls("before") == 10 and all(.streams[]; .protocol != "STM")'
	done
	board_step log
	[[ $output == *'not captured: stm@20100000 stays busy'*'not captured: stm@20100000 sends nothing'* ]]
}

@test "beside a flood, a crash's snapshot has its messages" {
	board_use module
	for channel in 1 2; do
		has_numbers 1000 $channel "$SHARE/crash"
	done
	report "$SHARE/crash"
	has_numbers 1000 0 "$SHARE/crash" --pid "$(jq .trigger.tid "$JSON")"
}

@test "a narrowed snapshot and a shared recording have no other process's messages" {
	board_use module
	for name in narrowed shared; do
		has_numbers 1000 0 "$SHARE/$name"
		report "$SHARE/$name"
		holds '.messages == 1000'
	done
}

@test "with the STM on the wrong port, the CPUs are traced without it" {
	board_use wrong
	write_wrong_tree
	board_boot --board juno --cpus 2 --dtb "$BOOT/wrong.dtb" <<- 'EOF'
		csmonctl record -o run -- taskset -c 1 messages 10 1 0
		dmesg | grep 'stm@20100000 sends nothing that reaches etr@20070000'
	EOF
	board_was_clean
	report "$SHARE/run"
	holds '.exact and calls("before") == 10 and .messages == 0'
}
