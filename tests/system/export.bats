#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Exports of recordings from the virtual board, each read by the tool that it is for.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

bats_require_minimum_version 1.5.0
load board
load report

setup_file() {
	aarch64-linux-gnu-objcopy --redefine-sym $'bubble_sort=a;b "c"\n\e[2J\xff' \
		"$(cross_build bubble)" "$SHARE/odd;name"
	board_boot --board thor <<- 'EOF'
		step sort csmonctl record -o sort -- bubble
		step untimed csmonctl record -o untimed --timestamps off -- taskset 1 bubble
		step odd csmonctl record -o odd -- './odd;name'
		step slow csmonctl watch --only --state-dir /share --function control_step --over 1s \
			-- control-loop 100 sleep 1100
		boardctl fault overflow
		step lossy csmonctl record -o lossy -- bubble
		chmod -R a+rX /share
	EOF
}

cross_build() {
	aarch64-linux-gnu-gcc -O1 -o "$BATS_FILE_TMPDIR/$1" "$BATS_TEST_DIRNAME/../programs/$1.c"
	echo "$BATS_FILE_TMPDIR/$1"
}

setup() {
	cd "$BATS_TEST_TMPDIR" || return
}

# export_as FORMAT INPUT [OPTION]...: into the file "out".
export_as() {
	run --separate-stderr csmonctl export --format "$1" -o out "${@:2}"
	echo "$stderr"
	[ "$status" -eq 0 ]
}

sums_to_total() {
	export_as folded "$@"
	report "$@"
	holds --argjson sum "$(awk '{ sum += $NF } END { printf "%.0f", sum }' out)" \
		'.instructions == $sum'
}

# timeline INPUT: the Perfetto export as text in "out.txt", whose slices must nest in time.
timeline() {
	export_as perfetto "$1"
	protoc -I "$BATS_TEST_DIRNAME/../../daemon/output" --decode perfetto.Trace \
		perfetto.proto < out > out.txt
	awk '
		$1 == "timestamp:" { time = $2 }
		$1 == "type:" { type = $2 }
		$1 == "uuid:" { described[$2] = 1 }
		$1 == "name_iid:" { used[$2] = 1 }
		$1 == "iid:" { named[$2] = 1 }
		$1 == "track_uuid:" {
			depth[$2] += (type ~ /BEGIN/) - (type ~ /END/)
			bad += !described[$2] || depth[$2] < 0 || time < latest[$2]
			latest[$2] = time
			events++
		}
		END {
			for (track in depth) bad += depth[track] != 0
			for (name in used) bad += !named[name]
			exit bad || events < 100
		}' out.txt
}

@test "the board ran with no time-out, undefined access or kernel warning" {
	board_was_clean
}

@test "folded stacks sum to the instruction total, and show the callers" {
	sums_to_total "$SHARE/sort"
	[ -z "$stderr" ]
	holds --argjson own "[$(sed -En 's/^bubble;.*;main;bubble_sort[^ ;]*(;swap_\[i\])? //p' out |
		paste -sd ,)]" '.functions[0].instructions == ($own | add) and ($own | length) == 2'
	sums_to_total "$SHARE/lossy"
}

@test "folded stacks of large programs sum to the total, with no uncertain frame" {
	[ -n "${TRACES:-}" ] || skip "TRACES is not set"
	for name in sqlite python; do
		sums_to_total "$TRACES/$name" --symfs "$TRACES/$name/symfs"
		run -1 grep -q uncertain out
	done
}

@test "pprof shows the hottest function, with its count" {
	export_as pprof "$SHARE/sort"
	go tool pprof -top -noinlines -unit count out > top
	report "$SHARE/sort"
	read -r count _ _ _ _ name < <(sed -n '/flat%/{n;p}' top)
	[[ $name == bubble_sort* ]]
	holds --argjson count "${count%count}" '.functions[0].instructions == $count'
	go tool pprof -top -sample_index calls out | grep -E '^ *600 .* rand_r$'
}

@test "a timeline has balanced slices, the wait and the trigger" {
	timeline "$SHARE"/snapshots/*
	grep -F 'thread_name: "control-loop"' out.txt
	grep -F 'name: "wait_for_sensor"' out.txt
	grep -qF 'name: "[not running]"' out.txt
	grep 'name: "watch: control_step took 1' out.txt
	run -1 grep -e Axis -e Incomplete out.txt
}

@test "a timeline without timestamps says that it counts instructions" {
	timeline "$SHARE/untimed"
	[[ $stderr == *"axis counts instructions"* ]]
	grep -F 'Axis: instructions, not time' out.txt
	report "$SHARE/untimed"
	holds --argjson last "$(sed -n 's/^ *timestamp: //p' out.txt | sort -n | tail -n 1)" \
		'.instructions == $last'
}

# wire_fields: "PATH VALUE" for each field in the file "out", decoded without a schema. A path is
# field numbers. protoc prints a varint in decimal, a fixed-width value in hex and a string in quotes.
wire_fields() {
	protoc --decode_raw < out | awk '
		$2 == "{" { path = path $1 "."; next }
		$1 == "}" { sub(/[0-9]+\.$/, "", path); next }
		{ sub(/^ */, ""); sub(/: /, " "); print path $0 }'
}

# The numbers and types are from protos/perfetto/trace/perfetto_trace.proto in Perfetto's sources.
@test "a timeline has the field numbers, wire types and enum values of Perfetto's schema" {
	local packet=1                                   # Trace
	local timestamp=$packet.8 sequence_id=$packet.10 # TracePacket
	local event=$packet.11 interned=$packet.12 sequence_flags=$packet.13 track=$packet.60
	local type=$event.9 name_iid=$event.10 track_uuid=$event.11 name=$event.23 # TrackEvent
	local event_name=$interned.2                                               # InternedData
	local uuid=$track.1 track_name=$track.2 process=$track.3 thread=$track.4   # TrackDescriptor
	local begin=1 end=2 instant=3 state_cleared=1 needs_state=2

	values() { sed -n "s/^${1//./\\.} //p" fields; }
	distinct() { values "$1" | sort -nu | xargs; }

	export_as perfetto "$SHARE"/snapshots/*
	wire_fields > fields
	# protoc shows a string as a message if it happens to parse as one.
	# Whether a thread or an interrupt woke the program varies, so explain.bats checks the arrows.
	diff <(sed -E "/^$event.4[78] /d; s/^($name|$event_name.2|$track_name)\..*/\1 \"/" fields |
		sed -E 's/ [0-9]+$/ varint/; s/ ".*/ string/' | sort -u) <({
		printf '%s varint\n' $timestamp $sequence_id $sequence_flags $type $name_iid \
			$track_uuid $event_name.1 $uuid $track.5 $process.1 $thread.1 $thread.2
		printf '%s string\n' $name $event_name.2 $track_name $process.6 $thread.5
	} | sort)

	# Two fields of one type could still be exchanged, so each must hold its own value.
	report "$SHARE"/snapshots/*
	holds ".trigger | .tid == $(distinct $thread.2)"
	holds ".threads[0].pid | . == $(distinct $process.1) and . == $(distinct $thread.1)"
	values $timestamp | grep -x "$(jq .trigger.start_ns "$SHARE"/snapshots/*/csmon.json)"
	[ "$(values $process.6)" = '"control-loop"' ]
	[ "$(values $thread.5)" = '"control-loop"' ]
	values $track_name | grep -x '"Trigger"'
	values $event_name.2 | grep -x '"wait_for_sensor"'
	values $name | grep '^"watch: control_step took'
	[ "$(distinct $name_iid)" = "$(distinct $event_name.1)" ]
	run -1 grep -vxFf <(values $uuid) <(values $track_uuid)
	[ "$(distinct $sequence_id)" -gt 0 ]
	[ "$(values $sequence_flags | uniq | xargs)" = "$state_cleared $needs_state" ]
	[ "$(values $type | sed -n '1p; $p' | xargs)" = "$begin $end" ]
	[ "$(values $type | grep -cx $begin)" -eq "$(values $type | grep -cx $end)" ]

	export_as perfetto "$SHARE/lossy"
	wire_fields > fields
	[ "$(distinct $type)" = "$begin $end $instant" ]
}

@test "an export of incomplete trace says so, and draws the gaps" {
	timeline "$SHARE/lossy"
	grep -F 'Incomplete trace' out.txt
	grep -qF 'gap: overflow' out.txt
	grep -qF '[uncertain]' out.txt
	for format in folded autofdo llvm-profgen bolt perf-data pprof; do
		export_as "$format" "$SHARE/lossy"
		[[ $stderr == *"is incomplete"*overflow* ]]
	done
	go tool pprof -comments out | grep incomplete
}

@test "folded stacks escape separators and control characters in names" {
	sums_to_total "$SHARE/odd"
	grep -F 'odd\x3bname;' out | grep -F ';main;a\x3bb "c"\x0a\x1b[2J\xff '
	run -1 grep -v ' [0-9][0-9]*$' out
}

@test "an AutoFDO export covers one object file, and names it" {
	export_as autofdo "$SHARE/sort"
	[[ $stderr == *"profile is for /usr/local/bin/bubble"* ]]
	# The runs, of 4-byte instructions, add up to all that the program itself ran.
	report "$SHARE/sort"
	sum=0
	while IFS=-: read -r first last count; do
		sum=$((sum + ((16#$last - 16#$first) / 4 + 1) * count))
	done < <(grep -E '^[0-9a-f]+-[0-9a-f]' out)
	holds "[.functions[] | select(.object | endswith(\"/bubble\")).instructions] | add == $sum"

	export_as autofdo "$SHARE/sort" --object libc.so.6
	[[ $stderr == *"no line table"*libc.so.6* ]]
}

@test "a failed export says why, and leaves the old file" {
	mkdir dir
	echo old > dir/out
	run -1 csmonctl export "$SHARE/sort" --format bolt --object libnone.so -o dir/out
	[[ $output == *libnone.so*/usr/local/bin/bubble* ]]
	run -1 bash -c 'ulimit -f 1; csmonctl export "$0" --format perfetto -o dir/out' "$SHARE/sort"
	[[ $output == *"too large"* ]]
	run -1 bash -c 'ulimit -f 1; csmonctl export "$0" --format pprof -o dir/out' "$SHARE/sort"
	run -1 csmonctl export "$SHARE/sort" --format folded -o /dev/full
	run -1 csmonctl export dir/none --format folded -o dir/out
	run -2 csmonctl export "$SHARE/sort" --format svg -o dir/out
	run -2 csmonctl export "$SHARE/sort" --format folded
	[ "$(ls -A dir)" = out ]
	[ "$(< dir/out)" = old ]
}

@test "an empty profile is refused, with the reason" {
	[ -n "${CORPUS:-}" ] || skip "CORPUS is not set"
	run -1 csmonctl export "$CORPUS/stm_only" --format folded -o out
	[[ $output == *"nothing to export"*"software messages"* ]]
	[ ! -e out ]
}
