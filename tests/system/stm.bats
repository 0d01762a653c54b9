#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Software messages from a program without privileges, through Juno's STM, with default settings.
# shellcheck disable=SC2154

load board
load report
load stm

setup_file() {
	board_boot --board juno --cpus 3 <<- EOF
		$(declare -f as_nobody)
		modprobe csmon
		step idle as_nobody messages 10 1 0
		step read as_nobody cat /dev/csmon-stm
		step root-read cat /dev/csmon-stm
		step channel dd if=/dev/zero of=/dev/csmon-stm bs=1 count=1 seek=256 conv=notrunc
		step record csmonctl record -o run -- taskset -c 1 \
			setpriv --reuid=65534 --regid=65534 --clear-groups messages 1000 1 0

		echo '[crash any]' > /etc/csmon/csmond.conf
		systemctl start csmond
		as_nobody messages 1000 2 0 crash
		await compgen -G '/var/lib/csmon/snapshots/[!.]*/snapshot.ini'
		systemctl stop csmond
		cp -r /var/lib/csmon/snapshots/[!.]* crash
	EOF
}

@test "the board ran with no time-out, undefined access or kernel warning" {
	board_was_clean
}

@test "anyone may write with no capture running, and nobody may read" {
	board_step idle
	[ "$status" -eq 0 ]
	for name in read root-read; do
		board_step $name
		[[ $stderr == *'Permission denied' ]]
	done
}

@test "a program cannot write to the channel that names threads" {
	board_step channel
	[[ $stderr == *'Invalid argument'* ]]
}

@test "a recording has 1,000 messages in order, each between the right calls" {
	report "$SHARE/run"
	holds '.exact and .messages == 1000 and calls("before") == 1000 and balanced'
	has_numbers 1000 0 "$SHARE/run" --comm messages
	[ "$(placed_messages "$SHARE/run")" = 1000 ]
}

@test "a crash's snapshot has the messages of each thread" {
	has_numbers 1000 0 "$SHARE/crash"
	has_numbers 1000 1 "$SHARE/crash"
	report "$SHARE/crash"
	tid=$(jq .trigger.tid "$JSON")
	has_numbers 1000 0 "$SHARE/crash" --tid "$tid"
	[ -z "$(payloads 1 "$SHARE/crash" --tid "$tid")" ]
}
