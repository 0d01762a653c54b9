# SPDX-License-Identifier: MIT
#
# The service under systemd on the virtual Nano, through its commands and files.
# shellcheck disable=SC2016,SC2154,SC2034

load board
load report

setup_file() {
	board_boot <<- 'EOF'
		stats_show() { [ "$(jq "$1" /run/csmon/stats.json)" = true ]; }
		# Processes rank by run time, so these start none that would outrank the planner.
		mkfifo /tmp/never
		sleep() { read -rt "$1" <> /tmp/never || true; }
		names_planner() {
			screen=$(< /run/csmon/stats)
			[[ $screen == *"planner ("* && $screen == *relax_cell* && $screen == *plan_route* ]]
		}
		csmond_was_replaced() { pgrep -x csmond | grep -qvx "$pid"; }
		as() { setpriv --reuid 65534 --regid 65534 "${@}"; }
		configure() { printf '%s\n' "$@" > /etc/csmon/csmond.conf; }
		restart() { systemctl reset-failed csmond; systemctl restart csmond; }
		mkdir -p /etc/csmon
		grep -q ^csmon: /etc/group || echo csmon:x:990: >> /etc/group

		step no-daemon csmonctl snapshot
		step no-module unshare --mount sh -c \
			'mount -t tmpfs none /lib/modules; csmond --set capture.source=module'
		configure '[decode]' '' 'bugdet = 10%'
		step bad-start systemctl start csmond
		step bad-status systemctl status --no-pager --full csmond
		configure ''

		step start systemctl start csmond
		step first-stats cat /run/csmon/stats
		(while sleep 0.5; do cat /run/csmon/stats.json; done > every.json 2> /dev/null) &
		collector=$!
		cp /usr/local/bin/planner /tmp/planner
		/tmp/planner &
		planner=$!
		began=${EPOCHREALTIME/./}
		await grep -q relax_cell /run/csmon/stats
		echo "# stats named the program after $(((${EPOCHREALTIME/./} - began) / 1000)) ms" > delay
		await names_planner
		step stats echo "$screen"
		rm /tmp/planner
		step snapshot csmonctl snapshot
		cp -r "$(cat steps/snapshot.out)" stored
		step overwrite csmonctl snapshot -o stored

		step busy csmond --run-dir /tmp/other
		step no-permission as --clear-groups csmond --run-dir /tmp/nobody --set capture.source=module
		step user-stats as --clear-groups csmonctl stats
		step user-snapshot as --clear-groups csmonctl snapshot
		step user-device as --clear-groups cat /dev/csmon
		step user-stored as --clear-groups ls "$(cat steps/snapshot.out)"
		step user-metrics as --clear-groups cat /run/csmon/metrics.prom
		step adm-stats as --groups adm csmonctl stats
		step adm-snapshot as --groups adm csmonctl snapshot
		step group-snapshot as --groups csmon csmonctl snapshot -o /tmp/by-group
		step group-owner stat -c %u /tmp/by-group/csmon.json
		step group-elsewhere as --groups csmon csmonctl snapshot -o /etc/by-group
		pid=$(pgrep -x csmond)
		step confinement grep -hE '^(CapEff|Seccomp|NoNewPrivs):' /proc/"$pid"/task/*/status
		step niceness ps -L -o comm=,ni= -p "$pid"

		kill -STOP "$pid"
		churn 5000000 &
		sleep 5
		wait $!
		kill -CONT "$pid"
		await stats_show '.gaps.ring_full > 0'
		step stalled csmonctl snapshot -o stalled
		await stats_show '.windows["1s"] | .gaps.ring_full == 0 and .instructions > 0'
		cp /run/csmon/stats.json resumed.json

		step record csmonctl record -o recorded -- branches-static 1000000
		await stats_show '.state == "tracing" and .gaps.sink_stop > 0'
		cp /run/csmon/stats.json returned.json
		kill $collector

		configure '[capture]' 'comm = planner' 'range = plan_rout'
		step reload-unknown systemctl reload csmond
		configure '[capture]' 'cpus = many'
		step reload-wrong csmonctl reload
		step reload-kept csmonctl snapshot -o kept
		configure '[capture]' 'comm = planner' 'range = plan_route'
		step reload systemctl reload csmond
		await stats_show '[.windows["1s"].functions[].name] == ["plan_route"]'
		step filtered csmonctl snapshot -o filtered
		kill $planner
		restart
		cp /run/csmon/stats.json waiting.json
		planner &
		await stats_show '.functions | any(.name == "plan_route")'
		cp /run/csmon/stats.json followed.json
		kill $!

		configure '[crash route]' 'comm = null-crash' '[watch plan]' 'function = plan_route' \
			'[capture]' 'cgroup = /robot' '[decode]' 'max_lag = 30s' 'budget = 100%'
		mkdir /sys/fs/cgroup/robot
		restart
		cp /usr/local/bin/null-crash /tmp/
		(echo $BASHPID > /sys/fs/cgroup/robot/cgroup.procs; planner 50; /tmp/null-crash; true)
		rm /tmp/null-crash
		await stats_show '.snapshots.saved == 1 and .watches[0].timed >= 50'
		cp /run/csmon/stats.json triggered.json
		cp -r /var/lib/csmon/snapshots/*-auto-crash-route crash

		pid=$(pgrep -x csmond)
		kill -KILL "$pid"
		await csmond_was_replaced
		systemctl start csmond
		step after-kill csmonctl stats
		mkdir -p /run/systemd/system/csmond.service.d
		printf '[Service]\nWatchdogSec=5\n' > /run/systemd/system/csmond.service.d/quick.conf
		systemctl daemon-reload
		restart
		pid=$(pgrep -x csmond)
		kill -STOP "$pid"
		await csmond_was_replaced
		systemctl start csmond
		step stop systemctl stop csmond
		step journal journalctl -u csmond --no-pager
		step unload rmmod csmon
	EOF
}

# fails_with STEP PATTERN: with status 1 and one line.
fails_with() {
	board_step "$1"
	[ "$status" -eq 1 ]
	# shellcheck disable=SC2053
	[[ $stderr == $2 && $stderr != *$'\n'* ]]
}

succeeds() {
	board_step "$1"
	[ "$status" -eq 0 ]
}

@test "the board ran with no time-out, undefined access or kernel warning, and the module unloads" {
	board_was_clean
	succeeds stop
	succeeds unload
}

@test "stats exists once the start returns, then names the program and its hottest functions" {
	succeeds start
	succeeds first-stats
	succeeds stats
	[[ $output == *"planner ("* && $output == *relax_cell* && $output == *plan_route* ]]
	cat "$SHARE/delay" >&3
	[ "$(wc -L <<< "$output")" -le 80 ]
	[ "${#lines[@]}" -le 24 ]
}

@test "a snapshot decodes here, though its program was deleted, and leaves out the tracer" {
	succeeds snapshot
	report "$SHARE/stored"
	holds 'calls("relax_cell") > 2304 and balanced and .gaps.bad_trace == 0'
	holds 'any(.threads[]; .comm == "planner") and all(.functions[]; .object | test("csmon") | not)'
	fails_with overwrite '*already exists*'
}

@test "each failure to start is one line with its fix" {
	fails_with no-daemon '*systemctl start csmond*'
	fails_with no-module '*modprobe csmon*'
	fails_with busy '*in use*'
	fails_with no-permission '*root*'
	board_step bad-start
	[ "$status" -ne 0 ]
	board_step bad-status
	[[ $output == *'/etc/csmon/csmond.conf:3: unknown key decode.bugdet'* ]]
}

@test "a service stopped for five seconds reports its loss, and invents no calls" {
	succeeds stalled
	report "$SHARE/stalled"
	holds '.gaps.ring_full > 0 and .bytes.dropped > 0 and (.exact | not) and balanced'
	holds '.gaps.bad_trace == 0 and .time_covered < 1'
	holds '[.functions[] | select(.name | test("^step[1-4]$"))] | map(.calls) | add |
		. > 0 and . < 5000000'
	JSON=$SHARE/resumed.json
	holds '.state == "tracing" and .gaps.ring_full > 0 and .windows["1s"].instructions > 0'
}

@test "the byte equation holds in every stats.json and in each of its windows" {
	JSON=$SHARE/every.json
	holds --slurp 'length > 10 and all(balanced and (.windows | all(balanced)))'
}

@test "record borrows the hardware from the service, is exact, and gives it back" {
	succeeds record
	report "$SHARE/recorded"
	holds '.exact and calls("every") == 1000000 and calls("third") == 333334 and calls("fault") == 64'
	holds '[.threads[].comm] == ["branches-static"]'
	JSON=$SHARE/returned.json
	holds '.state == "tracing" and .gaps.sink_stop == 1'
}

@test "a reload applies a filter and keeps the history, and a wrong one changes nothing" {
	board_step reload-unknown
	[ "$status" -ne 0 ]
	board_step journal
	[[ $output == *'no function is named plan_rout; candidates: plan_route'* ]]
	fails_with reload-wrong '*csmond.conf:2: capture.cpus*old settings are kept'
	succeeds reload-kept
	succeeds reload
	succeeds filtered
	report "$SHARE/filtered"
	holds 'calls("plan_route") > 0 and calls("relax_cell") > 0 and .gaps.sink_stop > 0'
}

@test "a filter on code waits for its process, and follows it to a new address" {
	JSON=$SHARE/waiting.json
	holds '.state == "waiting"'
	JSON=$SHARE/followed.json
	holds '.state == "tracing" and [.functions[].name] == ["plan_route"]'
}

@test "a [watch] section counts calls, and a [crash] section saves the branches before the fault" {
	JSON=$SHARE/triggered.json
	holds '.watches[0] | .name == "plan" and .calls >= 50 and .timed >= 50'
	run csmonctl dump "$SHARE/crash" --branches --last 3
	[ "$status" -eq 0 ]
	[[ ${lines[-1]} == *cell_cost* ]]
}

@test "an ordinary user sees metrics, and no trace, name or snapshot" {
	fails_with user-stats '*group adm*'
	fails_with user-snapshot '*group csmon*'
	fails_with user-device '*Permission denied'
	board_step user-stored
	[[ $stderr == *'Permission denied' ]]
	succeeds user-metrics
	[[ $output == *csmon_* && $output != *relax_cell* && $output != *planner* ]]
}

@test "group adm reads stats, and group csmon writes snapshots with the user's own rights" {
	succeeds adm-stats
	fails_with adm-snapshot '*group csmon*'
	succeeds group-snapshot
	succeeds group-owner
	[ "$output" = 65534 ]
	fails_with group-elsewhere '*Permission denied*'
}

@test "every thread has a seccomp filter, and those that parse programs keep two capabilities" {
	succeeds confinement
	threads=$((${#lines[@]} / 3))
	[ "$threads" -ge 5 ]
	[ "$(grep -c $'^Seccomp:\t2' <<< "$output")" -eq "$threads" ]
	[ "$(grep -c $'^NoNewPrivs:\t1' <<< "$output")" -eq "$threads" ]
	[ "$(grep -c $'^CapEff:\t0*3$' <<< "$output")" -eq $((threads - 1)) ]
	main=$((16#$(sed -n '1s/.*\t//p' <<< "$output")))
	[ $((main >> 16 & 1)) -eq 0 ] # CAP_SYS_MODULE
}

@test "only the thread that empties the ring has a raised priority" {
	succeeds niceness
	[ "$(awk '$2 < 0 { print $1, $2 }' <<< "$output")" = 'csmond -10' ]
	grep -E '^csmon-decode +0$' <<< "$output"
	grep -E '^csmon-keep +0$' <<< "$output"
	grep -E '^csmon-save +10$' <<< "$output"
}

@test "the service comes back after kill -9 and after a hang" {
	succeeds after-kill
	board_step journal
	[ "$(grep -c 'Scheduled restart job' <<< "$output")" -eq 2 ]
	[[ $output == *'Watchdog timeout'* ]]
}
