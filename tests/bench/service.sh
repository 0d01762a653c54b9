#!/bin/bash
# SPDX-License-Identifier: MIT
#
# The service under a flood, with each kind of watch, and with nothing to do: its lag, memory,
# processor time and sample. FLOOD_SECONDS changes the 20 s that each run lasts.

# The single quotes are for jq and for the guest.
# shellcheck disable=SC2016
# shellcheck source=tests/board/parts.bash
. "$(dirname "$0")/../board/parts.bash"

work=$(mktemp -d)
daemon=
trap '[ -z "$daemon" ] || kill "$daemon"; rm -rf "$work"' EXIT

# The history of a service on the virtual Nano: three floods, and a watched loop beside one of them.
record() {
	"$TOP/tests/board/run" --share "$1" -- '
		mkdir -p /etc/csmon
		printf "%s\n" "[capture]" "max_rate = off" "[history]" "size = 32M" "[watch loop]" \
			"function = paced_step" "over = 800us" > /etc/csmon/csmond.conf
		systemctl start csmond
		for cpu in 1 2 3; do taskset -c $cpu steady-load flood & done
		paced-loop 1 1000000 0 > /dev/null &
		sleep 8
		kill -STOP $(jobs -p)
		csmonctl snapshot -o four-cpus
		kill -KILL $(jobs -p)'
}

start() {
	rm -rf "$work/run"
	"$BUILD/csmond" --config /dev/null --run-dir "$work/run" --state-dir "$work" "$@" 2> /dev/null &
	daemon=$!
	until [ -e "$work/run/stats.json" ]; do
		kill -0 "$daemon"
		sleep 0.1
	done
}

stop() {
	kill "$daemon"
	wait "$daemon"
	daemon=
}

cpu_ns() {
	awk '{ ns += $1 } END { printf "%.0f", ns }' /proc/"$daemon"/task/*/schedstat
}

# Copies stats.json each second for so long, and sets $cpu to the percentage of a core.
observe() {
	local used began=$EPOCHREALTIME

	used=$(cpu_ns)
	for _ in $(seq "$1"); do
		sleep 1
		cat "$work/run/stats.json"
	done > "$work/seen"
	cpu=$(jq -n "($(cpu_ns) - $used) / 1e7 / ($EPOCHREALTIME - $began)")
}

# run INPUT RATE [SETTING]...: observes a looped replay, after a second for the caches to fill.
run() {
	local settings=("${@:3}")

	start --replay "$1" --loop --rate "$2" "${settings[@]/#/--set=}"
	sleep 1
	observe "${FLOOD_SECONDS:-20}"
	peak=$(awk '/^VmHWM/ { print $2 * 1024 / 1e6 }' /proc/"$daemon"/status)
	stop
}

# flood INPUT RATE [SETTING]...
flood() {
	"$BUILD/csmonctl" report --json "$1" > "$work/truth"
	run "$@"
	jq -rs --slurpfile truth "$work/truth" --arg name "${1##*/}" --argjson peak "$peak" \
		--argjson cpu "$cpu" '
		def share(f): 100 * ([.functions[] | select(.name == f.name and .object == f.object)
			.estimated_instructions] | add // 0) / .estimated_instructions;
		def balanced: .bytes | .captured == (del(.captured) | add);
		last as $last | $truth[0] as $all |
		[$name, ($last.windows["10s"] | .bytes.captured / .seconds / 1e6),
		 100 * $last.share_decoded, (map(.lag_ms) | max), $peak, $cpu,
		 ([$all.functions[:10][] as $f | ($last | share($f)) - ($all | share($f)) | fabs] | max),
		 if all(balanced) then "holds" else "BROKEN" end] | @tsv' "$work/seen" |
		xargs printf '%-10s %8.0f %8.1f%% %7d %8.0f %6.1f%% %11.2f %9s\n'
}

# floods RATE [SETTING]...
floods() {
	echo "csmond --rate $*; error is the worst of the ten hottest functions"
	echo "trace          MB/s   decoded  lag ms  peak MB    core  error, pts  equation"
	for input in "${traces[@]}"; do
		flood "$input" "$@"
	done
}

# watch_function INPUT FUNCTION RATE: the calls seen, out of those in as much trace as was replayed.
watch_function() {
	"$BUILD/csmonctl" report --json "$1" > "$work/truth"
	run "$1" "$3" "watch.w.function=$2"
	jq -rs --slurpfile truth "$work/truth" --arg name "${1##*/}" --arg function "$2" \
		--argjson cpu "$cpu" '
		last | $truth[0] as $all |
		(([$all.functions[] | select(.name == $function).calls] | add) *
		 (.bytes.captured - .bytes.pending) / $all.bytes.captured) as $calls |
		[$name, $function, (.windows["10s"] | .bytes.captured / .seconds / 1e6),
		 100 * .watches[0].calls / $calls, 100 * .watches[0].share_seen,
		 100 * .share_decoded, $cpu] | @tsv' "$work/seen" |
		xargs printf '%-10s %-20s %6.0f %9.1f%% %9.1f%% %8.1f%% %6.1f%%\n'
}

# on_one_cpu NAME [SETTING]... &: a run at a rate that leaves room for a second one on the same CPU.
on_one_cpu() {
	local work=$work/$1

	trap '[ -z "$daemon" ] || kill "$daemon"' EXIT
	mkdir "$work"
	taskset -pc "$(awk '/^Cpus_allowed_list/ { print $2 + 0 }' /proc/self/status)" $BASHPID > /dev/null
	run "$board" 150M "${@:2}"
	echo "$cpu" > "$work/cpu"
}

# The two services run at once, so that the host's load slows both alike.
watch_thread() {
	local without

	on_one_cpu without &
	without=$!
	on_one_cpu with watch.w.thread=paced-loop &
	wait $!
	wait "$without"
	jq -rs --argjson without "$(< "$work/without/cpu")" --argjson with "$(< "$work/with/cpu")" \
		'[$without, $with, 100 * ($with / $without - 1), last.watches[0].calls] | @tsv' "$work/with/seen" |
		xargs printf 'a thread watch at 150M: %.1f%% of a core without, %.1f%% with, so %+.1f%%; %d cycles\n'
}

board=$(cached bench-service "$(declare -f record)" record)/four-cpus
traces=(${TRACES:+"$TRACES/sqlite" "$TRACES/python"} "$board")

floods 2400M decode.budget=10%
floods 300M

echo "a function watch, with the default budget"
echo "trace      function               MB/s  calls seen share_seen   decoded    core"
[ -z "${TRACES:-}" ] || watch_function "$TRACES/sqlite" sqlite3VdbeExec 300M
watch_function "$board" paced_step 300M
watch_function "$board" paced_step 600M
watch_thread

start --replay "${traces[0]}"
sleep 62
observe 20
stop
printf 'idle, once its replay has left the windows: %.2f%% of a core\n' "$cpu"
