#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Strobing on the virtual board, held to Linux's "autofdo" configuration on ETMv4 (nano) and ETE
# (thor). A counter passes through its reload value and zero, so a window lasts window + 1 cycles,
# and one window in period + 1 is traced.
# shellcheck disable=SC2016,SC2030,SC2031,SC2034,SC2154

load ../system/board
load ../system/board-stock
load ../system/perf
load ../system/report

BOARDS=(nano thor)
# The program's branches repeat after this many loops.
REPEAT=3000
# A window grows to whole blocks, by fewer instructions than this.
ROUNDING=40
# The C library takes fewer than this to reach main().
STARTUP=20000

# Each recording has a CPU to itself, because Linux carries the counters over to the next one.
record_strobed() {
	local parameters=/sys/kernel/config/cs-syscfg/features/strobing/params

	# strobe NAME CPU LOOPS TERMS [PERF_OPTION]...
	strobe() {
		step "$1" taskset -c "$2" perf record -N -o "$1.data" -e "cs_etm/$4/u" "${@:5}" \
			"$PROGRAM" "$3"
		step "$1-windows" boardctl count "windows=$2"
		step "$1-traced" boardctl count "instructions=$2"
	}

	cp --parents "$PROGRAM" .
	strobe default 0 4200000 autofdo --per-thread
	strobe preset 1 18000 autofdo,preset=1 --per-thread
	mountpoint -q /sys/kernel/config || mount -t configfs none /sys/kernel/config
	echo 0x1f3 > $parameters/window/value
	echo 0x9 > $parameters/period/value
	strobe configfs 2 18000 autofdo --per-thread
	strobe cpu 3 18000 autofdo
}

# What Linux's configuration leaves out, written straight to a trace unit of the Nano.
poke_registers() {
	local etm

	# A funnel that is kept awake keeps the clocks running for all.
	echo on > /sys/bus/coresight/devices/funnel0/../power/control

	# poke OFFSET=VALUE...
	poke() {
		local pair

		for pair; do
			busybox devmem $((etm + ${pair%=*})) 32 "${pair#*=}"
		done
	}

	# use_cpu CPU: a trace unit fresh from power-up, with no filter and no timestamps.
	use_cpu() {
		echo 0 > "/sys/devices/system/cpu/cpu$1/online"
		echo 1 > "/sys/devices/system/cpu/cpu$1/online"
		etm=$((0x1073440000 + $1 * 0x100000))
		poke 0xfb0=0xc5acce55 0x300=0 0x10=0 0x20=0 0x24=0 0x34=0 0x40=0x10 0x84=0 0x88=0
	}

	# three_ticks NAME CPU OFFSET=VALUE...: counter 0 ticks every 256 cycles, and counter 1,
	# chained to it, every 20 ticks. Pairs 1 to 3 are a tick in states 1 to 3, selector 8 is
	# counter 1, and selector 9, which opens ViewInst at EL0, is any state but 0.
	three_ticks() {
		local counter before

		use_cpu "$2"
		poke 0x140=255 0x160=255 0x150=0x10001 0x144=19 0x164=19 0x154=0x30000 \
			0x208=0x20001 0x20c=0x20020 0x210=0x20001 0x214=0x20040 \
			0x218=0x20001 0x21c=0x20080 0x220=0x20002 0x224=0x120010 \
			0x11c=0 0x80=0x600209 "${@:3}"
		before=$(boardctl counters)
		poke 0x4=1
		taskset -c "$2" "$PROGRAM" 180000
		poke 0x4=0
		for counter in windows:windows instructions:traced; do
			step "$1-${counter#*:}" echo $(($(boardctl count "${counter%:*}") -
				$(awk -v name="${counter%:*}" '$1 == name { print $2 }' <<< "$before")))
		done
	}

	taskset -p -c 0 $$ > /dev/null
	modprobe -r coresight-etm4x
	# One state forward at a time, and a reset from the last.
	three_ticks forward 1 0x100=0x8 0x104=0x81 0x108=0x82 0x118=0x83
	# To the last state in one cycle, and back one at a time.
	three_ticks back 2 0x100=0x8108 0x104=0x8208 0x108=0x8308 0x118=0
	step violations boardctl count violations

	use_cpu 3
	poke 0x80=0x600281 0x208=0x20010 0x20c=0x120001 0x140=0x10000 0x150=0x4 0x100=0x80 0x4=1
}

setup_file() {
	board_use nano
	boot_stock --board nano --no-idle <<< "$(declare -f record_strobed poke_registers)
		record_strobed; poke_registers"
	board_use thor
	boot_stock --board thor --no-idle <<< "$(declare -f record_strobed); record_strobed"

	LOOPS=18000 executed > "$BATS_FILE_TMPDIR/executed"
	LOOPS=$REPEAT count_executed > "$BATS_FILE_TMPDIR/once"
	LOOPS=$((2 * REPEAT)) count_executed > "$BATS_FILE_TMPDIR/twice"
}

count_executed() {
	OWN_FUNCTIONS='' executed | sed -n '/ main$/,$p' | wc -l
}

# instructions LOOPS: how many the program executes from main() on.
instructions() {
	local once twice

	once=$(< "$BATS_FILE_TMPDIR/once") twice=$(< "$BATS_FILE_TMPDIR/twice")
	echo $((once + ($1 / REPEAT - 1) * (twice - once)))
}

# stretches NAME: a line of "ADDRESS FUNCTION ..." for each unbroken stretch of trace. An
# exception splits a window into two. perf flags each instruction of the first block "tr strt".
stretches() {
	host_perf script -f -i "$SHARE/$1.data" --symfs "$SHARE" --itrace=Zi1ib \
		-F event,flags,ip,sym 2> /dev/null | awk '
		{ starts = /instructions.* tr strt / }
		starts && !started { print "" }
		{ started = starts }
		$1 ~ /^instructions/ { printf "%s %s ", $(NF - 1), $NF }
		END { print "" }' | grep .
}

# is_strobed NAME LOOPS LENGTH STRIDE: the board traced LENGTH instructions in every STRIDE.
is_strobed() {
	local length=$3 stride=$4 total windows traced

	total=$(instructions "$2")
	board_step "$1-windows"
	windows=$output
	board_step "$1-traced"
	traced=$output
	echo "$1: $traced of $total instructions in $windows windows"
	[ "$windows" -ge $((total / stride)) ]
	[ "$windows" -le $(((total * 101 / 100 + STARTUP) / stride + 2)) ]
	# The first and the last may be short.
	[ "$traced" -ge $(((windows - 2) * length)) ]
	[ "$traced" -le $((windows * (length + ROUNDING))) ]
}

# has_windows NAME LOOPS WINDOW PERIOD: and perf decodes all of that, in windows of that length.
has_windows() {
	local length=$(($3 + 1)) decoded longest

	board_step "$1"
	[ "$status" -eq 0 ]
	is_strobed "$1" "$2" "$length" $((length * ($4 + 1)))
	read -r decoded longest < <(stretches "$1" |
		awk '{ sum += NF } NF > most { most = NF } END { print sum / 2, most / 2 }')
	echo "perf decodes $decoded, and at most $longest in a row"
	board_step "$1-traced"
	[ "$decoded" -eq "$output" ]
	[ "$longest" -lt $((length + ROUNDING)) ]
	# Interrupts can split each of a few windows.
	board_step "$1-windows"
	[ "$output" -lt 10 ] || [ "$longest" -ge "$length" ]
}

@test "the stock drivers make no undefined access when they strobe" {
	board_use thor
	board_was_clean
	board_use nano
	board_step violations
	[ "$output" -eq 0 ]
	[ "$(grep -c "^board: the guest's kernel" "$BOOT/output")" -eq 0 ]
}

# Linux starts both counters at zero, which opens a window of one cycle.
has_two_whole_windows() {
	board_step default-windows
	[ "$output" -eq 3 ]
	board_step default-traced
	[ "$output" -gt $((2 * 5001)) ]
	[ "$output" -lt $((2 * 5001 + 3 * ROUNDING)) ]
}

@test "autofdo traces 5,001 instructions in 50 million by default" {
	on_all has_windows default 4200000 5000 10000
	on_all has_two_whole_windows
}

@test "autofdo's first preset traces one window in three" {
	on_all has_windows preset 18000 5000 2
}

@test "autofdo takes its window and period from configfs, by thread and by CPU" {
	on_all has_windows configfs 18000 499 9
	on_all has_windows cpu 18000 499 9
}

# is_subsequence NAME [anywhere]: each stretch is an unbroken part of the single-stepped run, and
# comes after the one before. A run too long to step repeats itself, so there any part will do.
is_subsequence() {
	stretches "$1" | awk -v own="$OWN_FUNCTIONS" -v anywhere="${2:-}" \
		-v run=<(awk '{ printf " %s", $1 }' "$BATS_FILE_TMPDIR/executed") '
		BEGIN { getline rest < run }
		{
			stretch = ""
			for (i = 1; i < NF; i += 2)
				if ($(i + 1) ~ own)
					stretch = stretch " " $i
			if (stretch == "")
				next
			at = index(rest, stretch)
			if (!at) {
				print "stretch", NR, "was not executed:", substr(stretch, 1, 200)
				failed = 1
				exit
			}
			if (!anywhere)
				rest = substr(rest, at + length(stretch))
			found++
		}
		END { exit failed || found < 2 }'
}

@test "what perf decodes in the windows is a subsequence of the real run" {
	on_all is_subsequence default anywhere
	on_all is_subsequence preset
	on_all is_subsequence configfs
	on_all is_subsequence cpu
}

# Linux's timestamp event is on the selector and counter that strobing then takes for its window.
windows_have_timestamps() {
	board_step cpu-windows
	timestamps cpu > "$BATS_TEST_TMPDIR/times"
	[ "$(uniq "$BATS_TEST_TMPDIR/times" | wc -l)" -ge "$output" ]
	sort -c -n "$BATS_TEST_TMPDIR/times"
}

@test "the window counter also gives each window a timestamp" {
	on_all windows_have_timestamps
}

is_reported() {
	board_step "$1-traced"
	HOME=$BATS_TEST_TMPDIR report "$SHARE/$1.data" --symfs "$SHARE"
	holds --argjson traced "$output" '.gaps.bad_trace == 0 and .instructions == $traced'
}

@test "csmonctl decodes every instruction of a strobed recording, with no bad trace" {
	local name

	for name in default preset configfs cpu; do
		on_all is_reported "$name"
	done
}

@test "a chained counter and the sequencer hold a window open for three ticks in twenty" {
	board_use nano
	is_strobed forward 180000 768 5120
	is_strobed back 180000 768 5120
}

@test "a resource in use that is unwritten or reserved is named" {
	local text

	board_use nano
	cat "$BOOT/output"
	for text in 'register 0x11c unwritten' 'register 0x160 unwritten' 'register 0x210 unwritten' \
		'the reserved value 0x10000 in register 0x140' \
		'the reserved value 0x80 in register 0x100' 'a reserved function of selectors 2 and 3'; do
		grep -q "etm@73740000: enabled with $text" "$BOOT/output"
	done
}
