#!/bin/bash
# SPDX-License-Identifier: MIT
#
# What source lines cost, on the python trace in $TRACES with Debian's debug file for that python.

# shellcheck source=tests/board/parts.bash
. "$(dirname "$0")/../board/parts.bash"

BUILD=${BUILD:-$TOP/build}
PATH=$BUILD:$PATH
TRACE=${TRACES:-}/python
ROUNDS=7
COMMANDS=(
	"report"
	"report --lines"
	"report --lines --json"
	"report --inlined"
	"report --inclusive"
	"export --format lcov -o -"
	"export --format folded -o -"
	"export --format pprof -o -"
)

fetch_debug_files() {
	unpack "$1/all" "$GUEST_RELEASE" arm64 alone python3.11-dbg
	mv "$1/all/usr/lib/debug/.build-id" "$1"
	rm -rf "$1/all"
}

# Prints the command's number, its processor time and its elapsed time.
measure() {
	local TIMEFORMAT="$1 %3U %3S %3R"

	# shellcheck disable=SC2086
	{ time csmonctl ${COMMANDS[$1]} "$TRACE" --symfs "$symfs" > /dev/null 2>&1; } 2>&1 |
		awk '{ print $1, $2 + $3, $4 }'
}

# median NUMBER COLUMN
median() {
	awk -v n="$1" -v column="$2" '$1 == n { print $column }' <<< "$times" | sort -n |
		sed -n "$((ROUNDS / 2 + 1))p"
}

if [ ! -d "$TRACE" ]; then
	echo "The cost of source lines is not measured: TRACES has no folder named python."
	exit 0
fi
symfs=$(cached bench-python-debug "$(unpackers)" fetch_debug_files)
csmonctl report "$TRACE" --symfs "$symfs" --lines --json | jq -e '.lines | length > 1000' > /dev/null ||
	die "Debian's python3.11-dbg is no longer that of the python in $TRACE"

times=$(for _ in $(seq $ROUNDS); do
	for i in "${!COMMANDS[@]}"; do measure "$i"; done
done)
printf '%-30s %21s\n%-30s %10s %10s\n' "" "--- times report ---" "python, with DWARF" processor elapsed
for i in "${!COMMANDS[@]}"; do
	awk -v name="${COMMANDS[$i]% -o -}" "BEGIN { printf \"%-30s %9.1fx %9.1fx\\n\", name,
		$(median "$i" 2) / $(median 0 2), $(median "$i" 3) / $(median 0 3) }"
done
