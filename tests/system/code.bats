# SPDX-License-Identifier: MIT
#
# Code as it ran: files that are overwritten or unmounted, and code that is patched in memory.
# shellcheck disable=SC2016,SC2034,SC2154,SC2317

load board
load patches

# ---- In the guest ----

# use keep|close LIBRARY FUNCTION: returns once the function has run. The process lives until "leave".
use() {
	coproc USER { exec patcher "$@"; }
	read -r <&"${USER[0]}"
}

leave() {
	local pid=$USER_PID input=${USER[1]}

	exec {input}>&-
	wait "$pid"
}

# The service then has two descriptors of that size.
is_copied() {
	local pid

	pid=$(systemctl show -p MainPID --value csmond)
	[ "$(stat -L -c %s "/proc/$pid"/fd/* | grep -c -x "$(stat -c %s "$1")")" -ge 2 ]
}

patch_code() {
	local how events=/sys/kernel/tracing

	for how in none rwx wx text break brk mem undo poke uring same jit; do
		step "$how" csmonctl record -o "$how" -- patcher "$how"
	done
	# With kernel trace the module has no kprobes, as on a Jetson.
	step unprobed csmonctl record --levels both -o unprobed -- bash -c \
		'for how in mem undo poke seek vector data; do patcher $how; done
		unshare --pid --fork --mount-proc patcher mem'
	step unprobed-jit csmonctl record --levels both -o unprobed-jit -- patcher jit
	step watch-undo csmonctl watch --json --function new_step --over 10s -- patcher undo
	mountpoint -q "$events" || mount -t tracefs none "$events"
	echo "p:step $(command -v patcher):$(patcher offset)" > "$events/uprobe_events"
	echo 1 > "$events/events/uprobes/step/enable"
	step uprobe csmonctl record -o uprobe -- patcher none
	step watch csmonctl watch --json --function old_step --over 10s -- patcher none
	echo 0 > "$events/events/uprobes/step/enable"
	echo "r:step $(command -v patcher):$(patcher offset)" > "$events/uprobe_events"
	echo 1 > "$events/events/uprobes/step/enable"
	step uretprobe csmonctl watch --json --function old_step --over 10s -- patcher none
	echo 0 > "$events/events/uprobes/step/enable"
}

# The two libraries get the same size and time, so that only their contents differ.
make_twins() {
	cp "$LIBRARIES/libfirst.so" "$LIBRARIES/libsecond.so" /opt
	truncate -s 200K /opt/libfirst.so /opt/libsecond.so
	touch -d @1 /opt/libfirst.so /opt/libsecond.so
}

overwrite_in_a_recording() {
	cp "$(command -v patcher)" /opt/app
	cp -p /opt/libfirst.so /opt/lib.so
	step recorded csmonctl record -o recorded -- bash -c '
		/opt/app none 1; cp /opt/libfirst.so /opt/app
		sleep 1 | patcher close /opt/lib.so first_step; cp -p /opt/libsecond.so /opt/lib.so
		sleep 1 | patcher close /opt/lib.so second_step; : > /opt/lib.so'
	cp /opt/libfirst.so /opt/lib.so
	step brief csmonctl record -o brief -- patcher overwrite /opt/lib.so first_step /opt/libsecond.so
	cp /opt/libfirst.so /opt/lib.so
	step watch-brief csmonctl watch --json --function first_step --over 10s -- \
		patcher overwrite /opt/lib.so first_step /opt/libsecond.so
}

unmount() {
	mkdir /opt/disk /opt/plugins /opt/system
	mount -t tmpfs none /opt/system
	cp "$(command -v patcher)" /opt/system/patcher
	mount -t tmpfs none /opt/disk
	mount -t tmpfs none /opt/plugins
	cp "$(command -v branches-static)" /opt/disk/tool
	truncate -s 1100M /opt/disk/tool
	cp /opt/libfirst.so /opt/plugins/plugin.so
	use close /opt/plugins/plugin.so first_step
	/opt/disk/tool 3000
	/opt/system/patcher none
	rm /opt/system/patcher
	sleep 2
	step remount mount -o remount,ro /opt/system
	step umount umount /opt/disk
	await umount /opt/plugins
	leave
	step unmounted csmonctl snapshot -o unmounted
}

overwrite_in_the_service() {
	cp /opt/libsecond.so /opt/live.so
	truncate -s 300K /opt/live.so
	use keep /opt/live.so second_step
	await is_copied /opt/live.so
	touch /opt/live.so
	sleep 1
	step touched cat /run/csmon/stats.json
	dd if=/opt/libfirst.so of=/opt/live.so conv=notrunc status=none
	await grep -q 'overwritten while it was mapped' /run/csmon/stats.json
	kill -KILL "$USER_PID"
	step overwritten csmonctl snapshot -o overwritten
}

patch_in_the_service() {
	patcher open
	await grep -q 'made writable' /run/csmon/stats.json
	patcher undo
	patcher poke
	step stats cat /run/csmon/stats.json
	step patched csmonctl snapshot -o patched
}

setup_file() {
	board_boot --board thor <<- EOF
		$(declare -f use leave is_copied patch_code make_twins overwrite_in_a_recording unmount \
			overwrite_in_the_service patch_in_the_service)
		LIBRARIES=\$(dirname "\$(command -v patcher)")
		patch_code
		make_twins
		overwrite_in_a_recording
		printf '[capture]\ncomm = patcher,tool\n' > /etc/csmon/csmond.conf
		systemctl start csmond
		unmount
		overwrite_in_the_service
		patch_in_the_service
	EOF
}

# ---- On the host ----

# The result is not exact, and names the program and this reason.
is_flagged() {
	jq -e --arg why "$1" '(.exact | not) and
		any(.unattributed[]; .comm == "patcher" and (.reason | contains($why))) and
		any(.warnings[]; contains("patcher") and contains($why))' <<< "$json"
}

@test "the board saw nothing wrong" {
	board_was_clean
}

@test "unpatched code is exact, even with a breakpoint in its file or a page that was copied" {
	for how in none brk same; do
		report_of "$how"
		jq -e .exact <<< "$json"
		[ "$(calls old_step)" = 4000 ]
	done
}

@test "a hook is counted, and only what ran while its page was writable is left out" {
	for how in rwx wx text; do
		report_of "$how"
		[ "${lines[0]}" = "1000 3000" ]
		[ "$(calls old_step)" = 1000 ]
		[ "$(calls new_step)" = 3000 ]
	done
}

@test "a write through /proc or ptrace() is counted exactly, in a process that ends at once" {
	for how in mem poke uring; do
		report_of "$how"
		jq -e .exact <<< "$json"
		[ "$(calls old_step)" = 1000 ]
		[ "$(calls new_step)" = 3000 ]
	done
}

@test "a patch that is undone is counted exactly, by a recording and by a watch" {
	report_of undo
	jq -e .exact <<< "$json"
	[ "$(calls old_step)" = 2500 ]
	[ "$(calls new_step)" = 1500 ]
	board_step watch-undo
	jq -e '.calls == 1500' <<< "${lines[-1]}"
}

@test "without kprobes, each kind of write to code is flagged from its time, and one to data is not" {
	report_of unprobed
	is_flagged "it was patched in memory"
	jq -e '[.unattributed[] | select(.comm == "patcher" and (.reason | test("was patched"))).pid] |
		unique | length == 6' <<< "$json"
	[ "$(calls old_step)" = $((6 * 1000 + 4000 + $(calls_found_by_chance old_step))) ]
}

@test "a write through /proc to JIT code is followed, with kprobes and without" {
	for how in jit unprobed-jit; do
		report_of "$how"
		jq -e '[.functions[] | select(.object == "[jit]").instructions] | add == 4 * 1000 + 3000' \
			<<< "$json"
	done
}

@test "a debugger's breakpoint is flagged" {
	report_of break
	is_flagged "uprobe or a debugger"
	[ "$(calls old_step)" = 4000 ]
}

@test "a function with a uprobe is counted exactly" {
	report_of uprobe
	jq -e .exact <<< "$json"
	[ "$(calls old_step)" = 4000 ]
}

@test "a watch times each call of a function with a uprobe, on its entry or its return" {
	for how in watch uretprobe; do
		board_step "$how"
		jq -e '.calls == 4000 and .timed >= 3990' <<< "${lines[-1]}"
	done
}

@test "a library that is overwritten just before its process ends is flagged from then on" {
	report_of brief
	is_flagged "overwritten while it was mapped"
	[ "$(calls first_step)" = 1000 ]
	board_step watch-brief
	jq -e '(.exact | not) and .calls == 1000' <<< "${lines[-1]}"
}

@test "a recording keeps a program and libraries that are overwritten right after their use" {
	report_of recorded
	[ "$(calls old_step)" = 4000 ]
	[ "$(calls first_step)" = 1000 ]
	[ "$(calls second_step)" = 1000 ]
}

@test "a file system can be unmounted two seconds after a program of 1.1 GB, which still decodes" {
	board_step umount
	[ "$status" -eq 0 ]
	report_of unmounted
	[ "$(calls every)" = 3000 ]
	[ "$(calls first_step)" = 1000 ]
}

@test "a file system can be made read-only two seconds after a deleted program, which still decodes" {
	board_step remount
	[ "$status" -eq 0 ]
	report_of unmounted
	[ "$(calls old_step)" = 4000 ]
}

@test "a library that is touched while in use causes no warning" {
	board_step touched
	[[ $output != *overwritten* ]]
}

@test "a library that is overwritten while in use keeps the trace from before" {
	report_of overwritten
	[ "$(calls second_step)" = 1000 ]
}

@test "the service counts the patched code of short processes, and names what it leaves out" {
	board_step stats
	jq -e 'any(.warnings[]; test("patcher.*made writable"))' <<< "$output"
	report_of patched
	is_flagged "made writable"
	# In its history, four processes made 4,000, 1,000, 2,500 and 1,000 of these calls.
	[ "$(calls old_step)" = 8500 ]
	[ "$(calls new_step)" = $((1500 + 3000 + $(calls_found_by_chance new_step))) ]
}
