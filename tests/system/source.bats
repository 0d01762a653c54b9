#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Lines, inlined functions, callers, coverage and differences, from recordings on the virtual board.
# source-truth has the same from qemu-user, addr2line and gcov.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

bats_require_minimum_version 1.5.0
load board
load report
load source

OPTIMISED=(filter-gcc filter-clang motor-gcc motor-clang)

build_programs() {
	mkdir old new
	compile gcc filter.c filter-gcc -no-pie -gdwarf-5
	compile clang filter.c filter-clang -no-pie -gdwarf-4 -fuse-ld=lld
	compile gcc motor.cpp motor-gcc -no-pie -gdwarf-4 -gz
	compile clang motor.cpp motor-clang -no-pie -gdwarf-5
	compile gcc filter.c filter-O0 -O0
	compile gcc motor.cpp motor-O0 -O0
	compile gcc motor.cpp old/motor
	compile gcc motor.cpp new/motor-2 -DNEW
	aarch64-linux-gnu-strip -o stripped filter-gcc
}

setup_file() {
	(cd "$SHARE" && build_programs)
	board_boot --board thor <<- 'EOF'
		for p in {filter,motor}-{gcc,clang,O0} stripped; do
			step $p csmonctl record -o $p.run -- ./$p 20
		done
		step refused csmonctl record -o refused.run -- ./filter-O0 2000
		step untimed csmonctl record -o untimed.run --timestamps off -- taskset 1 ./filter-gcc 20
		step old csmonctl record -o old.run -- old/motor 200
		step new csmonctl record -o new.run -- new/motor-2 200
		step longer csmonctl record -o longer.run -- old/motor 600
		step threads csmonctl record -o threads.run -- sh -c 'old/motor 200 2 & ./filter-gcc 20; wait'
		boardctl fault overflow
		step lossy csmonctl record -o lossy.run -- ./filter-O0 1000
		chmod -R a+rX /share
	EOF
}

setup() {
	cd "$BATS_TEST_TMPDIR" || return
}

truth() {
	"$BATS_TEST_DIRNAME/source-truth" "$@"
}

# folded_sum FILE: of its counts.
folded_sum() {
	awk '{ sum += $NF } END { printf "%.0f", sum }' "$1"
}

@test "the board ran with no time-out, undefined access or kernel warning" {
	board_was_clean
}

@test "each line and inlined function has the count that single-stepping and addr2line give" {
	for program in "${OPTIMISED[@]}"; do
		report "$SHARE/$program.run" --lines --inlined
		holds .exact
		truth report "$JSON" "$SHARE/$program" 20
	done
	holds 'any(.inlined[]; .short_name == "robot::weigh<>" and .in == "robot::Motor::step(long)")'
	holds 'any(.functions[]; .name == "robot::Motor::step(long)" and
		.short_name == "robot::Motor::step")'
}

@test "the counts by line are the same without a clock, on two threads and by OpenCSD" {
	for option in --threads=2 --decoder=opencsd; do
		report "$SHARE/untimed.run" --lines --inlined --time "$option"
		truth report "$JSON" "$SHARE/filter-gcc" 20
		holds 'all(.lines[], .inlined[], .functions[]; has("ns") | not)'
		holds 'any(.warnings[]; test("no time is shown"))'
	done
}

@test "a function's time is that of its lines, and with its callees that of its calls" {
	report "$SHARE/filter-gcc.run" --lines --inclusive --callers refill
	holds '(.functions | INDEX(.name)) as $f | $f.refill.ns > 0 and
		$f.refill.inclusive_ns > $f.refill.ns and $f.refill.inclusive_ns == .callers[0].ns and
		$f.main.inclusive_ns < .cpu_ns'
	holds --argjson line "$(line_of filter.c "64 calls")" '
		(.functions[] | select(.name == "refill").ns) -
		([.lines[] | select(.line - $line | -4 < . and . < 2).ns] | add) | fabs < 5'
	csmonctl report "$SHARE/filter-gcc.run" --lines --top 100 > text
	grep -E '^ +instructions +share +time +line$' text
	grep -E "^ +[0-9]+ +[0-9.]+% +[0-9.]+[num]s  filter.c:[0-9]+ \(clamp\)$" text
}

@test "inclusive counts are those of the call paths, and count a recursion once" {
	csmonctl export "$SHARE/filter-gcc.run" --format folded --no-source -o paths
	report "$SHARE/filter-gcc.run" --inclusive
	for name in main refill step odd_step fibonacci rand_r; do
		holds --arg name $name --argjson sum "$(folded_sum <(grep -E ";${name}[; ]" paths))" \
			'.functions[] | select(.name == $name) | .inclusive_instructions == $sum'
	done
	holds '.functions[] | select(.name == "fibonacci") |
		.calls > 5 and .inclusive_instructions == .instructions'
}

@test "callers have their lines, through the PLT and by tail calls" {
	for program in filter-gcc filter-clang; do
		report "$SHARE/$program.run" --callers rand_r
		holds --argjson many "$(line_of filter.c "64 calls")" \
			--argjson one "$(line_of filter.c "one call")" \
			'[.callers[] | [.name, .line, .calls]] == [["refill", $many, 1280], ["step", $one, 5]]'
		holds --arg file "$SOURCES/filter.c" 'all(.callers[]; .file == $file)'
		holds 'calls("rand_r@plt") == 1285'
		report "$SHARE/$program.run" --callers fibonacci
		holds '([.callers[].calls] | add) == calls("fibonacci") and
			any(.callers[]; .name == "step" and .calls == 5 and .line > 0)'
	done
	run -1 csmonctl report "$SHARE/filter-gcc.run" --callers smooth
	[[ $output == *'has a function "smooth"; --inlined'* ]]
}

@test "each thread's report has only its own counts, and they add up to the whole" {
	local whole=$BATS_TEST_TMPDIR/whole.json tid

	csmonctl report --json "$SHARE/threads.run" > "$whole"
	for tid in $(jq '.threads[] | select(.instructions > 0).tid' "$whole"); do
		csmonctl report --json "$SHARE/threads.run" --tid "$tid" > "thread-$tid.json"
	done
	JSON=$whole
	holds --slurpfile parts <(cat thread-*.json) '
		def sums: [.[].functions[]] | group_by([.name, .object]) |
			map([.[0].name, (map(.instructions) | add), (map(.calls) | add)]);
		($parts | length) > 3 and ([.] | sums) == ($parts | sums) and
		([$parts[].exceptions] | add) == .exceptions and
		all($parts[]; .exact and (.threads | length) == 1 and
			.instructions == .threads[0].instructions and
			.instructions == ([.functions[].instructions] | add))'
}

@test "report, export and dump take the same threads by name and by ID" {
	local pid tid

	for option in --threads=2 --decoder=opencsd --inclusive; do
		report "$SHARE/threads.run" --comm steering $option
		holds 'calls("robot::Motor::step(long)") == 100 and calls("main") == 0'
	done
	read -r pid tid < <(jq -r '.threads[0] | "\(.pid) \(.tid)"' "$JSON")
	csmonctl export "$SHARE/threads.run" --comm steering --format folded -o paths
	holds ".instructions == $(folded_sum paths)"
	run -1 grep -v '^steering;' paths
	csmonctl dump "$SHARE/threads.run" --comm steering --branches > listing
	[ "$(awk '{ print $2 }' listing | sort -u)" = "$tid" ]
	csmonctl export "$SHARE/threads.run" --tid "$tid" --format bolt --object motor -o edges
	[ "$(awk -v at="$(nm "$SHARE/old/motor" | sed -n 's/^0*\(.*\) T _ZN5robot5Motor4stepEl$/\1/p')" \
		'$1 == "B" && $3 == at { sum += $4 } END { print sum }' edges)" -eq 100 ]

	report "$SHARE/threads.run" --pid "$pid"
	holds 'calls("robot::Motor::step(long)") == 301 and calls("refill") == 0'
	report "$SHARE/threads.run" --comm "steering, /share/filter-gcc"
	holds 'calls("robot::Motor::step(long)") == 100 and calls("refill") == 20'
	for command in report "dump --branches" "export --format pprof -o out"; do
		# shellcheck disable=SC2086
		run -1 csmonctl $command "$SHARE/threads.run" --pid "$pid" --comm nobody
		[[ $output == *"matches --pid $pid --comm nobody"* ]]
	done
	run -2 csmonctl report "$SHARE/threads.run" --pid motor
	run -2 csmonctl export "$SHARE/threads.run" --pid "$pid" --format perf-data -o out
}

@test "annotate counts each instruction and each branch as single-stepping does" {
	for program in "${OPTIMISED[@]}"; do
		csmonctl annotate "$SHARE/$program.run" --function step > listing
		truth annotate listing "$SHARE/$program" 20
	done
	grep -E '^robot::Motor::step\(long\) \(motor-clang\): [0-9]+ instructions, 21 calls' listing
	grep -E 'motor.cpp:[0-9]+ in robot::weigh<>  sum = sum / 2' listing
	csmonctl annotate "$SHARE/filter-gcc.run" --function clamp > listing
	report "$SHARE/filter-gcc.run" --inlined
	grep "^clamp, inlined in step (filter-gcc): $(jq '.inlined[] |
		select(.name == "clamp").instructions' "$JSON") instructions" listing
	run -1 csmonctl annotate "$SHARE/filter-gcc.run" --function nothing
	run -2 csmonctl annotate "$SHARE/filter-gcc.run"
}

@test "annotate reads moved source as users save it, and keeps it text" {
	mkdir -p moved/source
	{
		printf '\xef\xbb\xbf'
		sed 's/$/\r/; s/one call/one \x1b[2J call/' "$SOURCES/filter.c"
	} > moved/source/filter.c
	csmonctl annotate "$SHARE/filter-gcc.run" --function step --source-dir moved > listing
	grep -E " $(line_of filter.c "one call") +return rand_r.*one \\\\x1b\[2J call \*/$" listing
	: > moved/source/filter.c
	run -0 csmonctl annotate "$SHARE/filter-gcc.run" --function step --source-dir moved
	[[ $output == *"cannot read the lines of $SOURCES/filter.c; --source-dir"* ]]
}

@test "annotate warns of source that has changed since the build" {
	annotate() { run -0 csmonctl annotate "$SHARE/filter-gcc.run" --function step --source-dir .; }
	cp -p "$SOURCES/filter.c" .
	annotate
	[[ $output != *"may have changed"* ]]
	touch -d tomorrow filter.c
	annotate
	[[ $output == *"filter.c may have changed since the build"* ]]
	sed -i '1i /* Three */\n/* more */\n/* lines. */' filter.c
	touch -d @1 filter.c
	annotate
	[[ $output == *"filter.c may have changed since the build"* ]]
}

@test "diff puts the changed function first, and callers gives the line of its allocation" {
	JSON=diff.json
	csmonctl diff "$SHARE/old.run" "$SHARE/new.run" --json > $JSON
	holds '.schema == 1 and .exact and .warnings == []'
	holds '.functions[0] | .name == "robot::Motor::step(long)" and .old.calls == 201 and
		.new.calls == 201 and .new.instructions > 2.5 * .old.instructions'
	holds '.functions[] | select(.name == "operator new(unsigned long)") |
		.new.calls - .old.calls == 200'
	holds '.functions[] | select(.short_name == "robot::Motor::calibrate") |
		.status == "vanished" and .new == (.new + {instructions: 0, calls: 0})'
	holds '[.functions[].change | fabs] | . == (sort | reverse)'
	csmonctl diff "$SHARE/old.run" "$SHARE/new.run" | grep -A 1 ' function$' |
		grep -E '^ +\+[0-9]+ .* 201 +201 .* robot::Motor::step \(motor-2\)$'

	report "$SHARE/new.run" --callers "operator new"
	holds --argjson line "$(line_of motor.cpp allocation)" '.callers[0] |
		.name == "robot::Motor::step(long)" and .line == $line and .calls == 200 and
		.inlined[0].short_name == "std::make_unique<>"'
}

@test "diff --per compares runs of different lengths, and a side with a loss is named" {
	JSON=diff.json
	csmonctl diff "$SHARE/old.run" "$SHARE/longer.run" --per Motor::step --json > $JSON
	holds '.functions[] | select(.name == "robot::Motor::step(long)") |
		.old.calls == 201 and .new.calls == 601 and (.change | fabs) < 1'
	run -1 csmonctl diff "$SHARE/old.run" "$SHARE/new.run" --per calibrate
	[[ $output == *'the new capture holds no call of "calibrate"'* ]]
	csmonctl diff "$SHARE/filter-O0.run" "$SHARE/lossy.run" --json > $JSON
	holds '(.exact | not) and .old.exact and any(.warnings[]; test("^new: .*incomplete"))'
	csmonctl diff "$SHARE/old.run" "$SHARE/old.run" | grep -x "No function has changed."
	run -2 csmonctl diff "$SHARE/old.run"
}

@test "lcov marks the lines and functions that gcov marks" {
	for source in filter.c motor.cpp; do
		compile gcc $source counted -O0 --coverage
		qemu-aarch64 -L /usr/aarch64-linux-gnu ./counted 20
		aarch64-linux-gnu-gcov --json-format --stdout "counted-${source%.*}.gcda" > gcov.json
		csmonctl export "$SHARE/${source%.*}-O0.run" --format lcov -o run.info
		truth lcov run.info gcov.json "$SHARE/${source%.*}-O0"
	done
}

@test "lcov merges two runs, and genhtml accepts them and optimised code" {
	local never half

	never=$(line_of filter.c never) half=$(line_of filter.c half)
	csmonctl export "$SHARE/filter-O0.run" --format lcov -o first.info
	csmonctl export "$SHARE/refused.run" --format lcov -o second.info
	grep -x -e "DA:$never,0" -e "FNDA:0,complain" -e "BRDA:$half,0,[01],10" -c first.info | grep -x 4
	grep -x -e "DA:$never,1" -e "FNDA:1,complain" -e "BRDA:$half,0,[01],-" -c second.info | grep -x 4
	run -0 lcov --rc lcov_branch_coverage=1 -a first.info -a second.info -o both.info
	[[ $output == *"lines......: 100.0%"*"functions..: 100.0%"*"branches...: 100.0%"* ]]

	for program in "${OPTIMISED[@]}"; do
		csmonctl export "$SHARE/$program.run" --format lcov -o "$program.info"
		run -0 genhtml --branch-coverage --demangle-cpp -o "$program" "$program.info"
		[[ ${output,,} != *warning* ]]
	done
	grep -x -e "FNDA:[1-9][0-9]*,smooth" -e "FNDA:0,complain" -c filter-clang.info | grep -x 2
	grep -x "DA:$(line_of motor.cpp never),0" motor-gcc.info
	run -0 csmonctl export "$SHARE/lossy.run" --format lcov -o lossy.info
	[[ $output == *"lower bounds"* ]]
	grep -x TN:object_branch_coverage_lower_bound lossy.info
}

@test "folded stacks have each line under the path that ran it" {
	for program in "${OPTIMISED[@]}"; do
		csmonctl export "$SHARE/$program.run" --format folded --lines -o paths
		truth folded paths "$SHARE/$program" 20
	done
	csmonctl export "$SHARE/filter-gcc.run" --format folded -o paths
	report "$SHARE/filter-gcc.run" --inlined
	holds ".instructions == $(folded_sum paths)"
	# Both even_step() and odd_step() call step(), but only the first reaches the inlined loop.
	holds --argjson own "$(sed -n 's/.*;main;even_step;step;smooth_\[i\];clamp_\[i\] //p' paths)" \
		'.inlined[] | select(.name == "clamp").instructions == $own'
	grep -F ';odd_step;step;fibonacci' paths
	[ -z "$(cut -d ' ' -f 1 paths | sort | uniq -d)" ]
}

@test "pprof lists source with counts, and knows which frames are inlined" {
	local line

	line=$(line_of filter.c "64 calls")
	csmonctl export "$SHARE/filter-gcc.run" --format pprof -o profile
	report "$SHARE/filter-gcc.run" --lines --inlined
	go tool pprof -unit count -list '^refill$' profile > listing
	read -r own all _ < <(grep -E " $line:.*rand_r" listing | sed s/count//g)
	holds ".lines[] | select(.line == $line) | .instructions == $own and $all > $own"
	go tool pprof -unit count -nodefraction 0 -top profile | sed s/count//g > top
	grep -E "^ *$(jq '.inlined[] | select(.name == "clamp").instructions' "$JSON") .* clamp \(inline\)$" top
	go tool pprof -sample_index calls -nodefraction 0 -top profile | grep -E '^ *20 .* step$'
}

@test "dump and, on request, the timeline show inlined functions" {
	csmonctl dump "$SHARE/filter-gcc.run" --disasm > listing
	grep -Eq 'step\+0x\w+ \(filter.c:[0-9]+ in clamp, inlined at filter.c:[0-9]+ in smooth, inlined at filter.c:[0-9]+\)$' listing
	for option in --no-source --inlined; do
		csmonctl export "$SHARE/untimed.run" --format perfetto $option -o - |
			protoc -I "$BATS_TEST_DIRNAME/../../daemon/output" --decode perfetto.Trace \
				perfetto.proto > "timeline$option"
	done
	run -1 grep -q inlined timeline--no-source
	# On an axis of instructions, the slices of a function last as long as its inclusive count.
	report "$SHARE/untimed.run" --inlined
	for name in smooth clamp; do
		holds --arg name $name --argjson length "$(slice_lengths "$name [inlined]" timeline--inlined)" \
			'.inlined[] | select(.name == $name).inclusive_instructions == $length'
	done
}

@test "a stripped program gets one line of advice, and its debug file gives the rest" {
	local id

	report "$SHARE/stripped.run" --lines --inlined --callers rand_r
	holds '.exact and .lines == [] and .inlined == [] and (.callers[0] | .calls == 1280 and
		.file == null and (.name | startswith("sub_")))'
	holds '.warnings | length == 1 and (.[0] | test("no source lines for .*stripped.*--symfs"))'
	run -1 csmonctl export "$SHARE/stripped.run" --format lcov -o out
	[[ $output == *"no source lines for stripped"*--symfs* ]]

	id=$(build_id "$SHARE/stripped")
	mkdir -p "root/.build-id/${id:0:2}" "cache/$id"
	aarch64-linux-gnu-objcopy --only-keep-debug "$SHARE/filter-gcc" "cache/$id/debuginfo"
	cp "cache/$id/debuginfo" "root/.build-id/${id:0:2}/${id:2}.debug"
	report "$SHARE/stripped.run" --lines --inlined --symfs root
	truth report "$JSON" "$SHARE/filter-gcc" 20
	DEBUGINFOD_CACHE_PATH=cache report "$SHARE/stripped.run" --lines --inlined
	truth report "$JSON" "$SHARE/filter-gcc" 20
	holds 'calls("refill") == 20'
}

@test "an llvm-profgen profile holds link addresses, in lld's layout too" {
	for program in filter-gcc filter-clang; do
		run -0 csmonctl export "$SHARE/$program.run" --format llvm-profgen -o edges
		[[ $output == *--use-offset=0* ]]
		grep -e "->$(nm "$SHARE/$program" | sed -n 's/^0*\(.*\) t refill$/\1/p'):20$" edges
	done
}
