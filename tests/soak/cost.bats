#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# csmonctl doctor --cost, held against the board's own counters. Its times are an emulator's, and no
# test depends on them.
# shellcheck disable=SC2016,SC2154,SC2317

load ../system/board

guest() {
	# counted NAME COMMAND...: a step, and what the board counted before and after it.
	counted() {
		boardctl counters > "$1.before"
		step "$@"
		boardctl counters > "$1.after"
	}

	service_is() {
		grep -q "\"state\": *\"$1\"" /run/csmon/stats.json
	}

	has_no_workload() {
		! pgrep -x -r D,R,S,T csmon-loop
	}

	# end_by SIGNAL: sends it to the command's process group, as a terminal would, or to the
	# command alone. A shell would start it with SIGINT ignored.
	end_by() {
		setsid env --default-signal csmonctl doctor --cost --rounds 99 &
		await service_is paused
		await sh -c "ls -l /proc/$!/fd | grep /dev/csmon"
		kill -s "$1" -- "$([ "$1" = KILL ] || echo -)$!"
		wait $!
		echo "status $?"
		await has_no_workload && await service_is tracing && echo "the service is back"
	}
}

boot() {
	board_use "$1"
	{ declare -f guest && echo guest && cat; } | board_boot "${@:2}"
}

setup_file() {
	boot nano --board nano --append isolcpus=3 <<- 'EOF'
		boardctl fault overflow
		counted module csmonctl doctor --cost --rounds 3 --json
		boardctl repair overflow
		boardctl fault dma-error
		step broken csmonctl doctor --cost --json
		boardctl repair dma-error
		step user setpriv --reuid=1000 --clear-groups csmonctl doctor --cost
		systemctl start csmond
		step interrupted end_by INT
		step killed end_by KILL
	EOF
	boot thor --board thor --cpus 3 --stock-drivers --append isolcpus=2 <<- 'EOF'
		boardctl fault overflow
		counted perf taskset -c 2 csmonctl doctor --cost --rounds 3
		boardctl repair overflow
		modprobe -r coresight-trbe coresight-etm4x
		counted module csmonctl doctor --cost --rounds 3 --json
		mkdir -p /etc/csmon
		sed -n '/^# Suggested/,$p' steps/perf.out | tee suggested.conf > /etc/csmon/csmond.conf
		step suggested systemctl start csmond
	EOF
}

# measured BOARD STEP
measured() {
	board_use "$1"
	board_step "$2"
	[ "$status" -eq 0 ]
	STEP=$2
}

# gain COUNTER [CPU]: what the board counted during that step.
gain() {
	awk -v name="$1" -v column=$((${2:--1} + 3)) '$1 == name { count = $column - count }
		END { printf "%.0f\n", count }' "$SHARE/$STEP".{before,after}
}

# holds FILTER: of the step's JSON. The board's counters are variables.
holds() {
	local name
	local -a counters=()

	for name in written overflows user-instructions; do
		counters+=(--argjson "${name#user-}" "$(gain "$name")")
	done
	echo "${counters[*]}"
	jq -e "${counters[@]}" "def near(\$value; \$part): (. / \$value - 1 | fabs) <= \$part; $1" \
		<<< "$output"
}

@test "the boards saw nothing wrong" {
	for board in nano thor; do
		board_use $board
		board_was_clean
	done
}

@test "with a TRBE, it counts every instruction that was traced, and no overflow" {
	measured thor module
	holds '.schema == 1 and .source == "module" and (.swaps | keys) == ["free"]'
	holds '.exact and .swaps.free.instructions == $instructions and $instructions > 1e6'
	holds '.bytes.captured | near($written; 0.001)'
	holds '.gaps.overflow == 0 and .swaps.free.overruns == 0'
}

# The sync probes' bytes are not delivered. A gap loses overflows along with instructions, and the
# fault makes one every so many instructions.
@test "with an ETR, it measures both kinds of swap, and counts the board's bytes and overflows" {
	measured nano module
	holds '(.swaps | keys) == ["free", "quiesced"] and .rounds == 3 and .confidence == 0.75'
	holds '$written - .bytes.captured | . >= 0 and . < 256 * 1024 and $written > 10 * .'
	holds '.gaps.overflow <= $overflows and $overflows > 20'
	holds '.gaps.overflow / ([.swaps[].instructions] | add) | near($overflows / $instructions; 0.1)'
	holds '.gaps.overflow == ([.swaps[].gaps.overflow] | add) and .exact == false'
	holds 'all(.swaps[]; .overruns == 3)'
}

@test "the sink's rate is that of the passes that the busy CPUs made" {
	measured thor module
	holds '.swaps.free | ($written / .passes) as $each | .busy | .bytes / .passes | near($each; 0.05)'
	for board in nano thor; do
		measured $board module
		holds 'all(.swaps[]; (.busy.bytes / .busy.ns * 1e9) as $rate |
			.sink_rate.low <= $rate and $rate <= .sink_rate.high)'
	done
}

@test "a sink that overflowed is given at most half of its rate" {
	measured nano module
	rate=$(jq -r '.suggested["capture.max_rate"]' <<< "$output" | numfmt --from=iec)
	holds "$rate >= 1024 and $rate <= .swaps.free.sink_rate.low / 2"
}

@test "it leaves an isolated CPU alone, and says so" {
	measured nano module
	holds '.cpus == [0, 1, 2] and .loop == {cpu: 2, real_time: true}'
	holds '.warnings | index("the isolated CPUs were left alone: 3")'
	[ "$(gain emitted 3)" -eq 0 ]
	for cpu in 0 1 2; do
		[ "$(gain user-instructions $cpu)" -gt 100000 ]
	done
}

@test "it uses an isolated CPU if it is allowed no other, and says so" {
	measured thor perf
	[[ $output == *'it ran on isolated CPUs'* ]]
	[ "$(gain emitted 2)" -eq "$(gain emitted)" ]
}

@test "with the perf source it counts overflows too, and says that max_rate has no effect" {
	measured thor perf
	[[ ${lines[0]} == 'source   perf, on CPU 2' ]]
	[[ $output == *'capture.max_rate has no effect'* ]]
	counted=$(awk '$1 == "Overflows" { print $2 }' <<< "$output")
	((counted > 0 && counted <= $(gain overflows) && counted * 10 >= $(gain overflows) * 9))
}

@test "csmond accepts the suggested lines as they are printed" {
	measured thor suggested
	[ "$(grep -cE '^(max_rate|budget) = ' "$SHARE/suggested.conf")" -eq 2 ]
}

@test "Ctrl-C and SIGKILL leave no workload, and the service traces again" {
	measured nano interrupted
	[ "$output" = $'status 130\nthe service is back' ]
	measured nano killed
	[ "$output" = $'status 137\nthe service is back' ]
}

@test "broken hardware gives an error and no figure" {
	board_use nano
	board_step broken
	[ "$status" -eq 1 ]
	[[ $stderr == *etr* ]]
	jq -e '.schema == 1 and .exact == false and (.warnings[-1] | test("etr")) and
		(has("swaps") or has("suggested") | not)' <<< "$output"
}

@test "without root it says that it needs root" {
	board_use nano
	board_step user
	[ "$status" -eq 1 ]
	[[ $stderr == *root* && -z $output ]]
}

@test "--rounds is checked" {
	run csmonctl doctor --cost --rounds 2
	[ "$status" -eq 2 ]
	[[ $output == *'from 3 to 99'* ]]
	run csmonctl doctor --rounds 5
	[ "$status" -eq 2 ]
	[[ $output == *'needs --cost'* ]]
}
