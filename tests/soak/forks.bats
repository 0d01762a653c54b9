# SPDX-License-Identifier: MIT
#
# A process with 400 mappings forks 13,000 times, under the service and under `record`.
# shellcheck disable=SC2154

load ../system/board
load ../system/report

guest() {
	memory() {
		awk '/^VmHWM/ { peak = $2 } /^VmRSS/ { print "{\"peak_kb\": " peak ", \"kb\": " $2 "}" }' \
			"/proc/$(pgrep -x csmond)/status" >> memory.json
	}

	systemctl start csmond
	mapper forks 400 13000
	memory
	step snapshot csmonctl snapshot
	sleep 2
	memory
	cat "/proc/$(pgrep -x csmond)/status" > status
	cp -r /var/lib/csmon/snapshots/* saved
	systemctl stop csmond
	step record csmonctl record -o recorded -- mapper forks 400 13000
	chmod -R a+rX /share
}

setup_file() {
	board_boot --timeout 1800 <<< "$(declare -f guest); guest"
}

@test "the board ran with no time-out, undefined access or kernel warning" {
	board_was_clean
}

@test "the service stays under 200 MB, and its memory returns after a save" {
	JSON=$SHARE/memory.json
	sed 's/^/# /' "$JSON" >&3
	holds --slurp '.[1].peak_kb < 195000 and .[1].kb < .[0].kb + 10000'
	# khugepaged would fill it in again within seconds.
	grep -E '^THP_enabled:\s0' "$SHARE/status"
}

@test "its snapshot opens, with the code of the children" {
	report "$SHARE/saved"
	holds 'calls("work") > 1000'
}

@test "a recording has the call of each child" {
	report "$SHARE/recorded"
	holds '.exact and calls("work") == 13000'
}
