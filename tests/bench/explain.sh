#!/bin/bash
# SPDX-License-Identifier: MIT
#
# What `csmonctl explain` costs, over `csmonctl report` on the same snapshot.
#
# usage: explain.sh [SNAPSHOT]...    Without any, it takes them on the virtual Nano.
set -euo pipefail

top=$(dirname "$0")/../..
csmonctl=${BUILD:-$top/build}/csmonctl
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

guest() {
	sh -c 'while :; do :; done' &
	for faults in 'path loop faults' 'mutex chain read' 'preempt late inversion'; do
		# shellcheck disable=SC2086
		csmonctl watch --state-dir /share --thread control --over 500ms -- deadline 800 $faults
	done
	kill %1
	chmod -R a+rX /share
}

# measure COMMAND SNAPSHOT: the milliseconds of processor time, and the elapsed ones, of one run.
measure() {
	local TIMEFORMAT='%3U %3S %3R'

	{ time "$csmonctl" "$1" "$2" > /dev/null 2>&1; } 2>&1 |
		awk '{ print 1000 * ($1 + $2), 1000 * $3 }' >> "$work/$1"
}

median() {
	cut -d' ' -f"$2" "$work/$1" | sort -g | sed -n 4p
}

if [ $# -eq 0 ]; then
	mkdir "$work/share"
	"$top/tests/board/run" --share "$work/share" -- "set -e; $(declare -f guest); guest" \
		> "$work/log" 2>&1 || { cat "$work/log" >&2 && exit 1; }
	set -- "$work"/share/snapshots/*
fi

echo "csmonctl explain over csmonctl report; medians of 7 runs"
echo "first cause      MB  report ms  explain ms  processor  elapsed"
for snapshot; do
	rm -f "$work/report" "$work/explain"
	for _ in 1 2 3 4 5 6 7; do
		measure report "$snapshot"
		measure explain "$snapshot"
	done
	echo "$("$csmonctl" explain --json "$snapshot" | jq -r '.causes[0].kind')" \
		"$("$csmonctl" report --json "$snapshot" | jq .bytes.captured)" \
		"$(median report 1) $(median explain 1) $(median report 2) $(median explain 2)"
done | awk '
	{ printf "%-12s %6.1f %10d %11d %9.1fx %7.1fx\n", $1, $2 / 1e6, $3, $4, $4 / $3, $6 / $5 }
	$4 / $3 > worst { worst = $4 / $3 }
	END { printf "at worst %.1fx the processor time\n", worst }'
