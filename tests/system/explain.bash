# SPDX-License-Identifier: MIT
#
# Checks `csmonctl explain` against tests/programs/deadline, which times each fault by its own clock.
# It needs board.bash and report.bash too.
# shellcheck disable=SC2016,SC2034,SC2154

DEADLINE_SOURCE=$(dirname "${BASH_SOURCE[0]}")/../programs/deadline.cpp

# In the guest. A watch saves three snapshots at once, so each run has three faults.
watch_faults() {
	# shellcheck disable=SC2086
	step "$1" csmonctl watch --state-dir "/share/$1" --over 500ms "${@:3}" -- deadline 800 ${2//,/ }
}

watch_all_faults() {
	watch_faults watch-1 path,loop,faults --thread control
	watch_faults watch-2 mutex,chain,read --thread control
	watch_faults watch-3 preempt,late,inversion --thread control
}

stand_watch() {
	local faults i=0

	mkdir -p /etc/csmon
	printf '%s\n' '[watch loop]' 'thread = control' 'over = 500ms' > /etc/csmon/csmond.conf
	for faults in 'path loop faults' 'mutex chain read' 'preempt late inversion'; do
		systemctl restart csmond
		await grep -q '"tracing"' /run/csmon/stats.json
		# shellcheck disable=SC2086
		step "standing-$((++i))" deadline 800 $faults
		await grep -q "snapshots/000$((3 * i))-" /run/csmon/stats
	done
	cp /run/csmon/{stats,stats.json} .
	systemctl stop csmond
	mkdir standing
	cp -r /var/lib/csmon/snapshots standing
	step journal journalctl -u csmond -o cat
}

# beside_neighbour COMMANDS: prints a script for the guest, which runs them beside a busy process.
beside_neighbour() {
	declare -f watch_faults watch_all_faults stand_watch
	printf '%s\n' "sh -c 'while :; do :; done' &" "$1" 'kill %1' 'chmod -R a+rX /share'
}

# explain SNAPSHOT [OPTION]...: on this machine, where the program is not. The causes must add up.
explain() {
	JSON=$BATS_TEST_TMPDIR/explain.json
	csmonctl explain "$@"
	csmonctl explain --json "$@" > "$JSON"
	holds '(.causes | map(.ns) | add) == .total_ns and .total_ns == .end_ns - .start_ns'
	holds '.causes | map(-.ns) | . == sort'
}

# explain_fault RUN FAULT: explains its snapshot from any of the steps RUN*. Sets $INJECTED_NS,
# or less if a gap hid a part of the cycle, or a lagging decoder had not yet seen its end.
explain_fault() {
	local end_ns

	read -r _ _ end_ns INJECTED_NS < <(grep -h "^injected $2 " "$SHARE/steps/$1"*.err | sort -nk4 | tail -n 1)
	end_ns=$((end_ns + INJECTED_NS / 2))
	for SNAPSHOT in "$SHARE/$1"*/snapshots/*; do
		if jq -e --argjson ns "$end_ns" '.trigger | .start_ns < $ns and $ns < .end_ns' \
			"$SNAPSHOT/csmon.json" > /dev/null; then
			explain "$SNAPSHOT"
			INJECTED_NS=$(jq "if .cut or .unfinished then .total_ns else $INJECTED_NS end" "$JSON")
			return
		fi
	done
	echo "$1 has no snapshot of the fault $2"
	return 1
}

# first CONDITION: holds for the first cause, whose time is within a tenth of the fault's. A busy host
# stalls the guest in cross-calls and in the module's swaps, which are then no part of the fault.
# Nor is a wait for the CPU, in a fault that computes.
first() {
	holds --argjson ns "$INJECTED_NS" '
		(.causes[0].kind | IN("running", "page_fault")) as $needs_cpu |
		([.causes[] | select(.kind == "interrupt" or .detail == "no_trace" or
			$needs_cpu and .kind == "runnable" or
			.detail == "timer_late" and .by.name == "idle") | .ns] | add // 0) as $stalled |
		.causes[0].ns | . > 0.9 * ($ns - $stalled) and . < 1.1 * $ns and . > 0.5 * $ns'
	holds 'def has_frame(f): .path | index([f]) != null; .causes[0] | '"$1"
}

source_line() {
	grep -n "/\* $1 \*/" "$DEADLINE_SOURCE" | cut -d: -f1
}

names_slow_path() {
	explain_fault "$1" path
	first '.kind == "running" and has_frame("Motor::step") and has_frame("Map::rebuild") and .unusual'
	first ".left_usual_at | .function == \"Motor::step\" and .line == $(source_line 'the slow path')"
	holds '.usual_ns > 0 and .usual_ns < .total_ns / 10'
}

names_long_loop() {
	explain_fault "$1" loop
	first '.kind == "running" and has_frame("Solver::converge") and (.unusual | not)'
	first ".loop | .function == \"Solver::converge\" and .line == $(source_line 'the long loop')"
	first '.loop | .count > 100 and .usual_count >= 3 and .usual_count <= 5'
}

names_page_faults() {
	explain_fault "$1" faults
	first '.kind == "page_fault" and has_frame("Map::grow") and .count > 500 and .unusual'
}

names_mutex() {
	explain_fault "$1" mutex
	first '.kind == "blocked" and .path[-2:] == ["Motor::step", "pthread_mutex_lock"]'
	first '.system_call == "futex" and (.priority_inversion | not)'
	first '.by | .comm == "telemetry" and has_frame("Uplink::flush")'
}

names_chain() {
	explain_fault "$1" chain
	first '.kind == "blocked" and has_frame("Motor::step")'
	first '.by | .comm == "telemetry" and .kind == "blocked" and has_frame("Uplink::archive")'
	first '.by.by | .comm == "logger" and has_frame("Disk::compact")'
}

names_read() {
	explain_fault "$1" read
	first '.kind == "blocked" and .path[-2:] == ["Sensor::fetch", "read"] and .system_call == "read"'
	first '.by | .comm == "telemetry" and has_frame("Sensor::sample") and .by.name == "timer"'
}

names_preemption() {
	explain_fault "$1" preempt
	first '.kind == "runnable" and .detail == "preempted"'
	first '.by | .comm == "camera" and has_frame("Camera::encode")'
	holds '.causes[0].by.pid != .pid'
}

names_late_wake() {
	explain_fault "$1" late
	first '.kind == "runnable" and .detail != "preempted" and has_frame("clock_nanosleep")'
	first '.by | .comm == "camera" and has_frame("Camera::encode")'
}

names_inversion() {
	explain_fault "$1" inversion
	first '.kind == "blocked" and .priority_inversion'
	first '.by | .comm == "planner" and .kind == "runnable" and has_frame("Uplink::flush")'
	first '.by.by | .comm == "camera" and has_frame("Camera::encode")'
}

names_every_fault() {
	local check

	for check in slow_path long_loop page_faults mutex chain read preemption late_wake inversion; do
		"names_$check" "$1"
	done
}
