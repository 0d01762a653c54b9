#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The service's shares, with default settings beside three floods, against the board's own counters
# and the scheduler's own accounts. Each load has a CPU to itself.

# The single quotes are for jq.
# shellcheck disable=SC2016

load ../system/board
load ../system/report

setup_file() {
	board_boot <<- 'EOF'
		# Keeps the next stats.json, with the truth at that moment.
		keep() {
			local before

			read -r before < /run/csmon/stats
			until read -r line < /run/csmon/stats && [ "$line" != "$before" ]; do sleep 0.05; done
			cp /run/csmon/stats.json "$1.json"
			boardctl counters > "$1.counters"
			cat /proc/uptime "/proc/${floods[0]}/stat" > "$1.stat"
			cp /run/csmon/stats "$1.txt"
		}

		modprobe csmon
		taskset -pc 0 $$
		for name in flood light jit; do cp /usr/local/bin/steady-load "/tmp/$name"; done
		csmonctl record -o flood -- /tmp/flood flood 5
		systemctl start csmond
		for cpu in 1 2 3; do
			taskset -c "$cpu" /tmp/flood flood &
			floods+=($!)
		done
		/tmp/light light &
		light=$!
		echo "[$light, ${floods[0]}, ${floods[1]}, ${floods[2]}]" > pids
		sleep 2
		keep before
		sleep 40
		keep after

		kill "${floods[@]:1}"
		taskset -c 3 /tmp/jit jit &
		jit=$!
		kill -STOP "${floods[0]}"
		sleep 3
		keep jit
		kill -CONT "${floods[0]}"
		kill "$jit"
		csmonctl record -o alone -- /tmp/light light 20
		kill "$light" "${floods[0]}"
		systemctl stop csmond
	EOF
}

# What one of the board's counters gained on each CPU, as an array.
counted() {
	awk -v name="$1" '$1 == name { for (i = 3; i <= 6; i++) n[i] = $i - n[i] }
		END { printf "[%.0f, %.0f, %.0f, %.0f]", n[3], n[4], n[5], n[6] }' \
		"$SHARE"/{before,after}.counters
}

# gains CONDITION: "gain(PATH)" is what a figure gained between the two moments, "truth" has each
# CPU's share of the instructions that really ran, and $pids each CPU's process.
gains() {
	JSON=$BATS_TEST_TMPDIR/both.json
	jq --slurpfile before "$SHARE/before.json" '.before = $before[0]' "$SHARE/after.json" > "$JSON"
	holds --argjson ran "$(counted user-instructions)" --argjson pids "$(< "$SHARE/pids")" "${@:1:$#-1}" '
		def gain(f): ([f] | add) - (.before | [f] | add // 0);
		def truth: $ran | map(. / ($ran | add));
		def near($expected; $error): {got: ., $expected} | debug | .got - .expected | fabs < $error;
		'"${*: -1}"
}

@test "the board saw nothing wrong" {
	board_was_clean
}

@test "each process's estimated share is within three points of the truth" {
	gains 'gain(.bytes.skipped) > 0'
	gains '. as $stats | all(range(4); . as $cpu | $stats |
		gain(.processes[] | select(.pid == $pids[$cpu]).estimated_instructions) /
		gain(.estimated_instructions) | near(truth[$cpu]; 0.03))'
}

@test "each hot function's estimated share is within three points of the truth" {
	report "$SHARE/flood"
	holds '.exact and all(.functions[], .threads[]; .estimated_instructions == .instructions)'
	gains --argjson flood "$(jq '[.functions[:4][] | {(.name): .instructions}] | add' "$JSON")" '
		. as $stats | $flood | map_values(. / ($flood | add) * (1 - truth[0])) |
		.straight_line = truth[0] | to_entries | all(. as $function | $stats |
			gain(.functions[] | select(.name == $function.key).estimated_instructions) /
			gain(.estimated_instructions) | near($function.value; 0.03))'
}

# The share is of bytes, and of those that were captured: what the sink lost is in no stream.
@test "each CPU says how much of it was decoded" {
	gains --argjson emitted "$(counted emitted)" --argjson dropped "$(counted dropped)" '
		. as $stats | [range(4) | $emitted[.] - $dropped[.]] as $stored |
		(gain(.streams[].bytes) / ($stored | add)) as $captured |
		all(range(4); . as $cpu | $stats | def stream: .streams[] | select(.cpu == $cpu);
		gain(stream | .bytes * .share_decoded) as $decoded |
		$decoded / gain(stream.bytes) | near($decoded / $stored[$cpu] / $captured; 0.15))'
}

@test "processes rank by run time, which agrees with the scheduler's own" {
	local busy

	# Both count hundredths of a second. As a share of time, it does not matter just when they were read.
	busy=$(awk 'FNR == 1 { time = 100 * $1 - time } FNR == 2 { ran = $14 + $15 - ran }
		END { print ran / time }' "$SHARE"/{before,after}.stat)
	gains '.windows["10s"] | [.processes[:3][].comm] == ["flood", "flood", "flood"]'
	gains "gain(.processes[] | select(.pid == \$pids[1]).cpu_ns) / gain(.sched_ns) | near($busy; 0.1)"
	gains 'all(.processes[].comm; test("csmond|kworker|ksoftirqd") | not)'
	grep -E '^  flood \([0-9]+\) +[0-9.]+%' "$SHARE/after.txt"
	grep -E '^  dispatch +flood +.*~[0-9.]+%' "$SHARE/after.txt"
}

@test "a process that fills a core with generated code is listed first" {
	JSON=$SHARE/jit.json
	holds '.windows["1s"] | .processes[0].comm == "jit" and .processes[0].cpu_ns > 0.5 * .sched_ns'
	grep -E '^  jit \([0-9]+\)(, no image)? +[0-9.]+%' "$SHARE/jit.txt"
}

@test "a recording of one command has its run time, and lists nothing else" {
	report "$SHARE/alone"
	holds '[.processes[].comm] == ["light"] and .threads[0].cpu_ns == .cpu_ns'
	holds '.cpu_ns > 0 and .cpu_ns < .sched_ns - 20 * 9e6'
}
