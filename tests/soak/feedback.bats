#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# A bubble sort from the virtual board, through each converter and back into its compiler.

load ../system/board

SOURCE=$BATS_TEST_DIRNAME/../programs/bubble.c
CLANG=(clang-19 --target=aarch64-linux-gnu -O2 -gline-tables-only -fdebug-info-for-profiling)
# The three kinds of address differ from each other only in some layouts.
LAYOUTS=(-pie -no-pie '-Wl,-z,separate-code')

setup_file() {
	"$BATS_TEST_DIRNAME/../install-packages" autofdo bolt-19 clang-19 gcc-11 llvm-19
	for i in "${!LAYOUTS[@]}"; do
		"${CLANG[@]}" "${LAYOUTS[i]}" -Wl,--emit-relocs -o "$SHARE/clang$i" "$SOURCE"
		aarch64-linux-gnu-gcc -O2 -gdwarf-4 "${LAYOUTS[i]}" -o "$SHARE/gcc$i" "$SOURCE"
	done
	board_boot <<- 'EOF'
		for program in clang? gcc?; do
			csmonctl record -o "$program.trace" -- "./$program" || exit
		done
		chmod -R a+rX /share
	EOF
}

setup() {
	cd "$SHARE" || return
}

@test "the board ran with no time-out, undefined access or kernel warning" {
	board_was_clean
}

@test "clang uses the profile from llvm-profgen" {
	for program in clang?; do
		csmonctl export "$program.trace" --format llvm-profgen -o branches.txt
		llvm-profgen-19 --binary "$program" --unsymbolized-profile branches.txt \
			--use-offset=0 -o sort.prof
		run "${CLANG[@]}" -fprofile-sample-use=sort.prof -Rpass-analysis=sample-profile \
			-c -o /dev/null "$SOURCE"
		[ "$status" -eq 0 ]
		[[ $output == *"Applied 600 samples from profile"* ]]
		[[ $output =~ Applied\ [0-9]{6}\ samples ]]
	done
}

@test "BOLT rewrites the program from the profile" {
	for program in clang?; do
		csmonctl export "$program.trace" --format bolt -o branches.txt
		# Under Debian's versioned name, perf2bolt needs --aggregate-only to act as perf2bolt.
		perf2bolt-19 --aggregate-only --pa -p branches.txt -o sort.fdata "$program" > log
		grep -E 'traces mismatching.*\(0\.[0-9]%\)' log
		grep -E '^1 main [0-9a-f]+ 1 rand_r@PLT 0 0 600$' sort.fdata
		llvm-bolt-19 "$program" -data sort.fdata -reorder-blocks=ext-tsp -o bolted
		qemu-aarch64 -L /usr/aarch64-linux-gnu bolted
	done
}

# A profile names source lines, so this machine's GCC will do. Debian's create_gcov is for GCC 11.
@test "GCC uses the profile from create_gcov" {
	for program in gcc?; do
		csmonctl export "$program.trace" --format autofdo -o branches.txt
		create_gcov --binary="$program" --profiler=text --profile=branches.txt \
			--gcov=sort.afdo -gcov_version=1
		gcc-11 -O2 -g -fauto-profile=sort.afdo -fdump-ipa-afdo=dump -c -o sort.o "$SOURCE"
		grep -E 'count: [0-9]{6}' dump
	done
}
