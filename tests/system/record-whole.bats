# SPDX-License-Identifier: MIT
#
# A recording holds the whole run, or says what it lacks: descendants, CPUs with no trace unit,
# set-user-ID programs, a full disk and a kill. And it belongs to the right user.
# A TX2 has no trace unit on CPUs 1 and 2.
# shellcheck disable=SC2016,SC2034,SC2154,SC2317

load board
load report

guest() {
	record() { step "$1" csmonctl record -o "$@"; }
	is_stopped() { [[ $(ps -o stat= -C endless) == T* ]]; }
	is_running() { [[ $(ps -o stat= -C endless) == [RS]* ]]; }
	is_empty() { [ -z "$(ls -A "$1")" ]; }
	end_endless() { kill -KILL "$(pgrep -x endless)"; }
	has_crash() { compgen -G '/var/lib/csmon/snapshots/*-auto-crash*'; }
	as_sudo() { SUDO_UID=1001 SUDO_GID=100 "$@"; }

	cp "$(command -v branches-static)" /tmp/endless
	cp "$(command -v branches-static)" /tmp/setuid
	cp "$(command -v dash)" /tmp/setgid-sh
	chmod 4755 /tmp/setuid
	chmod 2755 /tmp/setgid-sh
	# With job control, each job has a process group of its own, and takes SIGINT.
	set -m

	record daemon -- sh -c '(setsid sh -c "sleep 3; exec branches-static 3000" &)'
	step watch csmonctl watch --json --state-dir /tmp/state --function every -- \
		sh -c '(sleep 1; branches-static 300) &'
	step tee bash -c 'exec csmonctl record -o /tmp/tee -- true 2> >(cat >&2)'
	csmonctl record -o interrupted -- sh -c 'branches-static 1000; setsid sleep 600 &' \
		2> /tmp/lingers &
	await grep -q waiting /tmp/lingers
	kill -INT $!
	step interrupted wait $!
	step lingerer pgrep -x sleep
	kill "$(< steps/lingerer.out)"

	record split -- sh -c 'branches-static 1000; taskset -c 1 branches-static 9000'
	record left-out --cpus 0 -- sh -c 'taskset -c 3 branches-static 9000; taskset -c 0 branches-static 1'
	record setuid -- setpriv --reuid 1001 --regid 100 --clear-groups \
		sh -c '/tmp/setuid 9000; /tmp/setgid-sh -p -c "branches-static 1000; true"'

	mkdir /tmp/small
	mount -t tmpfs -o size=8M none /tmp/small
	step full csmonctl record -o /tmp/small/full -- /tmp/endless 2000000000
	step full-command is_running
	end_endless
	cp -r /tmp/small/full .

	mkdir killed
	csmonctl record -o killed/run -- /tmp/endless 2000000000 &> /dev/null &
	await compgen -G 'killed/.run*/trace-0.bin'
	fsfreeze --freeze /share
	await is_stopped 2> /dev/null
	kill -KILL $!
	await is_running 2> /dev/null
	fsfreeze --unfreeze /share
	wait $!
	await is_empty killed
	step killed-command is_running
	end_endless

	step sudo as_sudo csmonctl record -o /tmp/sudo -- true
	printf '[crash all]\n' > /etc/csmon/csmond.conf
	systemctl start csmond
	taskset -c 0 branches-static 1000
	taskset -c 2 null-crash
	await has_crash
	cp -r "$(has_crash)" crash
	await grep -q 'ran untraced' /run/csmon/stats.json
	step stats cat /run/csmon/stats.json
	step sudo-snapshot as_sudo csmonctl snapshot -o /tmp/sudo-snapshot
	systemctl stop csmond
	step owners sh -c 'stat -c %u:%g /tmp/sudo /tmp/sudo/* /tmp/sudo-snapshot /tmp/sudo-snapshot/* | sort -u'
	chmod -R a+rX /share
}

setup_file() {
	board_boot --board tx2 <<< "$(declare -f guest); guest"
}

recorded() {
	board_step "$1"
	[ "$status" -eq 0 ]
	report "$SHARE/$1"
}

# warns REGEX
warns() {
	holds --arg r "$1" '(.exact | not) and any(.warnings[]; test($r))'
}

@test "the board ran with no time-out, undefined access or kernel warning" {
	board_was_clean
}

@test "record waits for a daemon, says so, and is exact beside untraced CPUs" {
	recorded daemon
	holds '.exact and calls("every") == 3000'
	board_step daemon
	[[ $stderr == *'sh exited with status 0; waiting for what it started: '*'(process '* ]]
	[[ $stderr == *'runs on the 4 of its 6 CPUs'* ]]
}

@test "watch waits for a child that outlives its command" {
	JSON=$SHARE/steps/watch.out
	# On a busy host a swap may outlast max_stall.
	holds '.calls == 300 or (.calls > 0 and .gaps.swap > 0)'
}

@test "record does not wait for a child that it had before its command" {
	board_step tee
	[ "$status" -eq 0 ]
	[[ $stderr != *waiting* ]]
}

@test "Ctrl-C ends the wait, leaves the process running, and names it in the result" {
	recorded interrupted
	holds 'calls("every") == 1000'
	warns "still running: sleep \\(process $(< "$SHARE/steps/lingerer.out")\\)"
}

@test "a run on a CPU with no trace unit, or one that is left out, is named and not exact" {
	recorded split
	holds 'calls("every") == 1000'
	warns 'branches-static \(process \d+\) for \S+ on CPU 1.*no trace unit'
	recorded left-out
	warns 'branches-static \(process \d+\) for \S+ on CPU 3.*--cpus leaves'
}

@test "the module counts set-user-ID and set-group-ID programs, and their children" {
	recorded setuid
	holds '.exact and calls("every") == 10000 and any(.processes[]; .comm == "setuid")'
}

@test "on a full disk record keeps what fitted, and the command goes on" {
	board_step full
	[ "$status" -eq 1 ]
	[ "$output" = /tmp/small/full ]
	[[ $stderr == *'cut short'*'No space left on device'* ]]
	report "$SHARE/full"
	holds '.bytes.captured > 3e6 and calls("every") > 100000 and .missing_image == 0'
	warns 'cut short'
	board_step full-command
	[ "$status" -eq 0 ]
}

@test "a record that is killed while its disk hangs leaves the command running, and no files" {
	board_step killed-command
	[ "$status" -eq 0 ]
	[ -z "$(ls -A "$SHARE/killed")" ]
}

@test "a crash on an untraced CPU says so, and shows no unrelated branches" {
	run csmonctl dump --branches --last 1 "$SHARE/crash"
	[[ $output == *'died on CPU 2, which was untraced'*'no trace unit'* ]]
	[[ $output != *cpu[0-9]* ]]
	JSON=$SHARE/crash/csmon.json
	holds '.incomplete and .trigger.untraced and [.untraced[].cpu] == [1, 2]'
}

@test "the service names what ran on its untraced CPUs, but not csmon or kernel threads" {
	JSON=$SHARE/steps/stats.out
	warns 'ran untraced'
	holds 'all(.warnings[]; test("(csmond|kworker\\S*|migration\\S*) \\(process") | not)'
}

@test "under sudo, a recording and a snapshot belong to the caller" {
	board_step owners
	[ "$output" = 1001:100 ]
	[ -z "$stderr" ]
}
