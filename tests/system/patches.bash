# SPDX-License-Identifier: MIT
#
# What the tests of patched code ask of a recording of the program "patcher".
# shellcheck disable=SC2154

# Sets $json to the report of what the step NAME saved.
report_of() {
	board_step "$1"
	[ "$status" -eq 0 ]
	recording=$SHARE/$1
	json=$(csmonctl report --json "$recording")
	jq -c '{exact, gaps, warnings, unattributed}, (.functions[] | select(.name | test("step")))' <<< "$json"
}

calls() {
	jq --arg name "$1" '[.functions[] | select(.name == $name).calls] | add // 0' <<< "$json"
}

# A call from code that is left out is missed, unless an exception or a sync point comes just as it arrives:
# that gives the decoder the address. Prints how many calls of this function were found so.
calls_found_by_chance() {
	csmonctl dump --branches "$recording" | awk -v name="$1" '
		left_out[$2] && $0 ~ " (exception .* at|start) +0x[0-9a-f]+ " name "( |$)" { found++ }
		{ left_out[$2] = $4 " " $5 == "no image" }
		END { print found + 0 }'
}
