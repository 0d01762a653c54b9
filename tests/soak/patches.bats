# SPDX-License-Identifier: MIT
#
# Patched code on a kernel like NVIDIA's: one before 5.17, on which the module has no kprobes. Here
# that is because the kernel is traced too.
# shellcheck disable=SC2016,SC2034,SC2154,SC2317

load ../system/board
load ../system/patches

setup_file() {
	board_boot --kernel 5.10 --timeout 600 <<- 'EOF'
		for how in none wx poke undo; do
			step "$how" csmonctl record --levels both -o "$how" -- patcher "$how"
		done
		step probed csmonctl record -o probed -- patcher undo
	EOF
}

@test "the board saw nothing wrong" {
	board_was_clean
}

@test "unpatched code is not flagged" {
	report_of none
	[ "$(calls old_step)" = 4000 ]
	[[ $json != *"patched in memory"* ]]
}

@test "a hook in a process that ends at once is read as it exits" {
	report_of wx
	[ "$(calls old_step)" = 1000 ]
	[ "$(calls new_step)" = 3000 ]
}

@test "a write through ptrace(), and one that is undone, are flagged in a process that ends at once" {
	for how in poke undo; do
		report_of "$how"
		jq -e '(.exact | not) and any(.warnings[]; test("patcher.*patched in memory"))' <<< "$json"
		[ "$(calls old_step)" -le $((1000 + $(calls_found_by_chance old_step))) ]
	done
}

@test "the kprobes are back once the kernel is no longer traced" {
	report_of probed
	jq -e .exact <<< "$json"
	[ "$(calls new_step)" = 1500 ]
}
