# SPDX-License-Identifier: MIT
#
# Records a known program with Linux's own drivers and perf, and compares what perf decodes
# with the same program single-stepped by qemu-user, which knows nothing of our models.

PROGRAM=/usr/local/bin/branches-static
LOOPS=3000
OWN_FUNCTIONS='^(main|every|third|even|odd|system_call|fault)$'

# In the guest: record NAME TERMS/LEVELS [PERF_OPTION]...
record() {
	step "$1" taskset -c 1 perf record -N -o "$1.data" -e "cs_etm/$2" "${@:3}" \
		"$PROGRAM" "$LOOPS"
}

# In the guest: the recordings that every kind of trace unit must get right.
record_all() {
	cp --parents "$PROGRAM" .
	record thread /u --per-thread
	record cpu /u
	record broadcast branch_broadcast/u --per-thread
	record returns retstack/u --per-thread
	record cycles cycacc/u --per-thread
	record range /u --per-thread --filter "filter third @ $PROGRAM"
	record span /u --per-thread --filter "start even @ $PROGRAM, stop odd @ $PROGRAM"
	# Otherwise perf copies the terabytes of address space between the modules and systemd's BPF code.
	echo 0 > /proc/sys/net/core/bpf_jit_kallsyms
	record kernel contextid/uk --per-thread --kcore
	step pair perf record -N -o pair.data -e cs_etm//u -C 1 -- taskset -c 1 \
		sh -c "$PROGRAM $LOOPS & $PROGRAM $((LOOPS * 2)); wait"

	echo 0 > /sys/devices/system/cpu/cpu1/online
	step power-losses boardctl count power-losses=1
	echo 1 > /sys/devices/system/cpu/cpu1/online
	record replugged /u --per-thread

	boardctl fault overflow=1
	LOOPS=30000 record overflow /u --per-thread -m ,4M
	boardctl repair overflow=1
}

# boot_stock [OPTION]... < SCRIPT, where the script may use the functions above.
boot_stock() {
	{ declare -p PROGRAM LOOPS && declare -f record record_all && cat; } |
		board_boot --stock-drivers --kcore --install programs "$@"
}

host_perf() {
	"$("$BOARD_DIR/part" perf)" --buildid-dir "$BOOT/none" "$@"
}

# decode NAME FIELDS: a line for each instruction. "Z" leaves time out of it: perf drops the end
# of a trace that it sorts by time.
decode() {
	host_perf script -f -i "$SHARE/$1.data" --symfs "$SHARE" --itrace=Zi1i -F "$2" 2> /dev/null
}

packets() {
	host_perf script -f -D -i "$SHARE/$1.data" 2> /dev/null | grep -a 'Idx:'
}

timestamps() {
	packets "$1" | sed -n 's/.*I_TIMESTAMP.*val = \(0x[0-9a-f]*\).*/\1/p' | xargs printf '%d\n'
}

# "ADDRESS FUNCTION" for each instruction of the program's own. The C library's depend on the CPU.
decoded() {
	decode "$1" ip,sym | awk -v own="$OWN_FUNCTIONS" '$2 ~ own { print $1, $2 }'
}

executed() {
	qemu-aarch64 -singlestep -d exec,nochain -D /dev/stdout "$SHARE$PROGRAM" "$LOOPS" |
		awk -F '[/ ]' -v own="$OWN_FUNCTIONS" \
			'$NF ~ own { sub(/^0+/, "", $5); print $5, $NF }'
}

# is_exact NAME [AWK_PROGRAM]: the recording holds what was executed, or the part that awk prints.
is_exact() {
	board_step "$1"
	executed | awk "${2:-1}" > "$BATS_TEST_TMPDIR/executed"
	[ -s "$BATS_TEST_TMPDIR/executed" ]
	decoded "$1" | cmp - "$BATS_TEST_TMPDIR/executed"
}

# calls NAME FUNCTION: how often each thread entered it, fewest first.
calls() {
	decode "$1" tid,ip,sym,symoff |
		awk -v entry="$2+0x0" '$3 == entry { n[$1]++ } END { for (t in n) print n[t] }' |
		sort -n | xargs
}
