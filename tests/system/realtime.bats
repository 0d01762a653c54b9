#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The service on PREEMPT_RT, beside real-time tasks and an isolated core, with default limits.
# shellcheck disable=SC2016,SC2030,SC2031,SC2034,SC2154

load board
load report

ISOLATED=3
CYCLES=3000

# ---- In the guest ----

configure() {
	mkdir -p /etc/csmon
	printf '%s\n' "$@" > /etc/csmon/csmond.conf
	systemctl restart csmond
	await grep -q tracing /run/csmon/stats
}

# settle NAME: keeps the statistics, once they cover everything up to now.
settle() {
	local now_ms

	now_ms=$(awk '{ printf "%d", $1 * 1000 }' /proc/uptime)
	await jq -e ".monotonic_ms - .lag_ms > $now_ms + 1000" /run/csmon/stats.json
	cp /run/csmon/stats.json "$1.json"
}

interrupts() {
	awk -v column=$((ISOLATED + 2)) 'NR > 1 { sum += $column } END { print sum }' /proc/interrupts
}

# count_interrupts [CPU]: those that the isolated core takes while it, CPU 2 and another run floods.
count_interrupts() {
	local before floods=()

	for cpu in "${1:-1}" 2 "$ISOLATED"; do
		taskset -c "$cpu" churn 100000000000 &
		floods+=("$!")
	done
	# The kernel itself interrupts a core for a moment after a task has started there.
	sleep 2
	before=$(interrupts)
	sleep 3
	echo $(($(interrupts) - before))
	kill "${floods[@]}"
}

watch_isolated_loop() {
	configure '[capture]' "cpus = $2" '[watch loop]' 'function = paced_step' 'over = 400ms' \
		'comm = paced-loop'
	step "$1" paced-loop "$ISOLATED" "$CYCLES" 600
	settle "$1"
}

# late_cpu NAME [SETTING]: a traced CPU takes no interrupt for a while, as another makes trace.
late_cpu() {
	for round in 1 2 3; do
		configure '[capture]' 'cpus = 1,2' 'swap = quiesced' "${2:-}"
		# No swap would be due while the reader itself was stalled.
		taskset -apc 0 "$(pgrep -x csmond)" > /dev/null
		taskset -c 1 churn 1000 1000000 1000 &
		for _ in 1 2 3; do
			taskset -c 2 boardctl stall 400
		done
		kill $!
		wait $!
		settle "$1-$round"
	done
}

guest() {
	step version uname -v
	# Only what the test starts may run beside its loops.
	taskset -pc 0 $$ > /dev/null
	echo -1 > /proc/sys/kernel/sched_rt_runtime_us
	step bare count_interrupts

	step start systemctl start csmond
	await grep -q tracing /run/csmon/stats
	# This makes more trace than the ring holds, and never sleeps.
	chrt -f 50 taskset -c 1 churn 12000000
	step stats cat /run/csmon/stats
	settle fifo
	chrt -f 50 taskset -c "$ISOLATED" churn 12000000
	settle isolated-fifo
	step snapshot csmonctl snapshot
	step served count_interrupts
	settle served

	step record csmonctl record -o recording -- \
		chrt -f 50 taskset -c "$ISOLATED" branches-static 300000
	step watch csmonctl watch --json --function paced_step --over 400ms --state-dir /tmp/state \
		-- paced-loop 1 "$CYCLES" 600

	watch_isolated_loop among-others all
	step watched count_interrupts
	watch_isolated_loop alone "$ISOLATED"
	configure '[capture]' "cpus = 1,$ISOLATED"
	echo 0 > /sys/devices/system/cpu/cpu1/online
	step unplugged count_interrupts 2
	settle unplugged
	echo 1 > /sys/devices/system/cpu/cpu1/online

	late_cpu late
	late_cpu patient 'max_stall = 60ms'
	step stop systemctl stop csmond
	step unload rmmod csmon
}

# ---- On the host ----

setup_file() {
	board_boot --kernel rt --append "isolcpus=$ISOLATED nohz_full=$ISOLATED" <<- EOF
		ISOLATED=$ISOLATED CYCLES=$CYCLES
		$(declare -f configure settle interrupts count_interrupts watch_isolated_loop)
		$(declare -f late_cpu guest)
		guest
	EOF
}

@test "the board ran PREEMPT_RT with no time-out, undefined access or kernel warning" {
	board_was_clean
	board_step version
	[[ $output == *PREEMPT_RT* ]]
}

@test "the service starts, gives statistics and a snapshot, and stops" {
	for name in start snapshot stop unload stats; do
		board_step "$name"
		[ "$status" -eq 0 ]
	done
	[[ $output == *churn* ]]
}

@test "a traced FIFO loop loses no byte" {
	JSON=$SHARE/fifo.json
	holds '.bytes.captured > 42e6 and .bytes.dropped == 0 and balanced'
	holds '.gaps.ring_full == 0 and .gaps.wrap == 0 and .faults == 0'
}

@test "an isolated core is traced, and takes no more interrupts with the service than without" {
	local bare

	board_step bare
	bare=$output
	for name in served watched unplugged; do
		board_step "$name"
		[ "$output" -le "$bare" ]
	done
	JSON=$SHARE/served.json
	holds --argjson cpu "$ISOLATED" '.streams[] | select(.cpu == $cpu) | .instructions > 0'
}

# Another core polls for it. The host can keep that one from running, and then a slot wraps.
@test "it is drained beside a FIFO loop, and after the core that polled for it has gone offline" {
	for name in isolated-fifo unplugged; do
		JSON=$SHARE/$name.json
		holds '.bytes.captured > 8e6 and .bytes.dropped == 0 and .faults == 0'
		holds '.gaps.wrap * 4 * 1048576 <= .bytes.captured / 8'
	done
}

@test "record is exact for a FIFO command on the isolated core" {
	board_step record
	report "$SHARE/recording"
	holds 'calls("every") == 300000 and calls("third") == 100000 and .exact'
}

@test "csmonctl watch catches the three slow calls" {
	board_step watch
	[ "$status" -eq 0 ]
	JSON=$BATS_TEST_TMPDIR/watch.json
	echo "${lines[-1]}" > "$JSON"
	holds --argjson all "$CYCLES" '.slow >= 3 and .calls >= 0.99 * $all and .calls <= $all'
}

# The call that computes runs through gaps, and can be joined only if none of them hides its end.
@test "so does a standing watch on the isolated core, also when no other core is traced" {
	for name in among-others alone; do
		JSON=$SHARE/$name.json
		holds --argjson all "$CYCLES" '.watches[0] |
			.slow >= 2 and .slow + .cut >= 3 and .max_ns > 570e6 and
			.calls >= 0.99 * $all and .calls <= $all'
	done
	jq -se 'any(.watches[0].slow >= 3)' "$SHARE"/{among-others,alone}.json
	holds '[.streams[].cpu] == [3] and .untraced == []'
}

# shortest_stall NAME AT_LEAST_NS: the host can only make a stall longer, so the shortest is the
# module's own. It also decides how many of the nine meet a swap.
shortest_stall() {
	JSON=$BATS_TEST_TMPDIR/$1.json
	jq -s --argjson least "$2" '{ stall_ns: map(.worst_stall_ns | select(. >= $least)) | min,
		gaps: map(.gaps.swap) | add, exact: any(.gaps.swap > 0 and .exact) }' \
		"$SHARE/$1"-?.json | tee "$JSON"
}

@test "a swap gives up on a late CPU at max_stall, and counts a gap" {
	shortest_stall patient 30e6
	holds '.stall_ns != null and .stall_ns <= 60e6 and .gaps > 0 and .exact == false'
	shortest_stall late 100e3
	holds '.stall_ns != null and .stall_ns < 30e6 and .gaps > 0 and .exact == false'
}
