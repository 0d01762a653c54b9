# SPDX-License-Identifier: MIT
#
# Tests on the public captures.

# need VARIABLE: skips the test unless that names a directory of captures.
need() {
	[ -n "${!1:-}" ] || skip "$1 is not set"
}

# check_corpus COMMAND...: runs "COMMAND --json SNAPSHOT" for each, against expected.tsv.
check_corpus() {
	local name rows=0 wrong

	for name in $(tail -n +2 "$CORPUS/expected.tsv" | cut -f 1 | uniq); do
		JSON=$BATS_TEST_TMPDIR/$name.json
		"$@" --json "$CORPUS/$name" > "$JSON" 2> /dev/null || [ $? -eq 1 ]
		holds 'balanced and .bytes.pending == 0'
		wrong=$(jq -r --arg name "$name" --rawfile table "$CORPUS/expected.tsv" '
			def hex: ltrimstr("0x") | explode |
				reduce .[] as $c (0; 16 * . + $c - (if $c > 57 then 87 else 48 end));
			. as $report |
			(.exact == false and any(.warnings[]; test("needs OpenCSD 1"))) as $warned |
			[$table | split("\n")[] | split("\t") | select(.[0] == $name)] |
			(select($warned and all(.[]; .[10] != "yes")) | "\($name): needless doubt"),
			(.[] | . as $row |
				[$report.streams[] |
					select(.buffer == $row[1] and .trace_id == ($row[2] | hex)) |
					.instructions, .exceptions, .messages | tostring] |
				select(. != $row[6:9] and ($row[10] == "yes" and $warned | not)) |
				"\($row[0:3]): \(.), not \($row[6:9])")' "$JSON")
		[ -z "$wrong" ] || echo "$wrong"
		[ -z "$wrong" ]
		rows=$((rows + $(grep -c "^$name"$'\t' "$CORPUS/expected.tsv")))
	done
	[ "$rows" -eq 87 ]
}

# check_truth TRACE INPUT [OPTION]...: reports on INPUT, into $JSON. Succeeds if each function has
# the count that the emulator gave it, in the benchmark trace's truth.tsv.
check_truth() {
	local -a symbols=()

	[ ! -d "$1/symfs" ] || symbols=(--symfs "$1/symfs")
	csmonctl report --json "${symbols[@]}" "${@:2}" > "$JSON"
	# The emulator's table has a row for each piece of a function, and no names for PLT stubs or
	# for the code that an IFUNC chose. Those are compared in sums.
	# shellcheck disable=SC2016
	local sum='{
		sub(/(\.(cold|(part|isra|constprop|lto_priv)\.[0-9]+))+$/, "", $3)
		if ($3 ~ /@plt$/) $3 = "[unknown]"
		sub(/^__GI_/, "", $3)
		if ($2 ~ /^libc/ && $3 ~ /^sub_/) $3 = "memcpy"
		if ($3 ~ /^(mem(cpy|move|set|chr)|strlen|gettimeofday)(\.resolver)?$/) $3 = "ifuncs"
		sums[$2 " " $3] += $1
	} END { for (name in sums) printf "%s %.0f\n", name, sums[name] }'

	diff <(tail -n +2 "$1/truth.tsv" | awk -F '\t' "$sum" | sort) <(jq -r '.functions[] |
		[.instructions, (.object | sub(".*/"; "")), .name] | @tsv' "$JSON" |
		awk -F '\t' "$sum" | sort)
}
