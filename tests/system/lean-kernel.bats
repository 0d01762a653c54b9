# SPDX-License-Identifier: MIT
#
# A kernel and a host like NVIDIA's: no process connector, no /proc/kcore, hybrid cgroups, and
# containers on overlayfs. With the module, with the perf source, and with what other kernels have.
# shellcheck disable=SC2016,SC2034,SC2154,SC2317

load board
load report

# ---- In the guest ----

configure() {
	mkdir -p /etc/csmon
	printf '%s\n' "$@" > /etc/csmon/csmond.conf
}

restart() {
	configure "$@"
	systemctl reset-failed csmond
	systemctl restart csmond
}

stats_have() {
	local stats

	stats=$(< /run/csmon/stats.json)
	[[ $stats =~ $1 ]]
}

# die HOW...: a section for each, so that no rate limit applies. The last one must be saved.
die() {
	local how

	for how; do
		printf '[crash %s]\ncomm = %s\n' "$how" "$how"
	done >> /etc/csmon/csmond.conf
	csmonctl reload
	for how; do
		step "$how" taskset -c 0 dies "$how"
		[[ $how =~ term|handled ]] || await compgen -G "/var/lib/csmon/snapshots/*-crash-$how"
	done
	ls /var/lib/csmon/snapshots >> saved
	for how in /var/lib/csmon/snapshots/*; do
		mv "$how" "crash-${how##*-}"
	done
}

# Docker makes its groups under each v1 controller, and systemd under few, but also in v2.
record_cgroups() {
	local root=/sys/fs/cgroup

	mkdir -p "$root"/{pids,perf_event}/docker/robot/inner "$root"/{pids,perf_event}/docker/robots \
		"$root"/unified/unit{,s}
	in_docker() { in_group "/sys/fs/cgroup/pids/$1" in_group "/sys/fs/cgroup/perf_event/$1" "${@:2}"; }
	in_group() { (echo 0 > "$1/cgroup.procs" && "${@:2}"); }
	export -f in_docker in_group
	step docker csmonctl record -o docker --cgroup "$root/pids/docker/robot" -- bash -c \
		'in_docker docker/robots churn 100; in_docker docker/robot/inner taskset -c 0 branches-static 3000'
	step unit csmonctl record -o unit --cgroup /unit -- bash -c \
		'in_group /sys/fs/cgroup/unified/units churn 100
		in_group /sys/fs/cgroup/unified/unit taskset -c 0 sh -c "sleep 1; branches-static 3000"'
}

# Two layers whose files have the same inode numbers. A user owns them, and one is copied up.
make_overlay() {
	local dir

	modprobe overlay
	for dir in first second upper; do
		mkdir -p "/tmp/$dir"
		mount -t tmpfs none "/tmp/$dir"
	done
	mkdir /tmp/upper/{data,work} /tmp/merged
	install -o 1000 /usr/local/bin/planner /tmp/first/early
	install -o 1000 /usr/local/bin/branches-static /tmp/second/late
	install -o 1000 /usr/local/bin/churn /tmp/first/copied
	install -o 1000 /usr/local/bin/map-as-layer /tmp/second/
	mount -t overlay overlay /tmp/merged \
		-o lowerdir=/tmp/first:/tmp/second,upperdir=/tmp/upper/data,workdir=/tmp/upper/work
	chmod 700 /tmp/merged/copied
}

# The program runs in a mount namespace where the host's path leads nowhere.
contained() {
	unshare --mount sh -c 'mount --bind /tmp/merged /mnt && exec "/mnt/$0" "$@"' "$@"
}

read_text() {
	dd if=/dev/csmon-text bs=16 count=1 iflag=skip_bytes skip=$((16#$1 & (1 << 56) - 1)) status=none |
		wc -c
	return "${PIPESTATUS[0]}"
}

address_of() {
	grep -m 1 " $1\b" /proc/kallsyms | cut -d ' ' -f 1
}

with_module() {
	local early yielders=()

	mkdir -p /mnt
	mount -t tracefs none /sys/kernel/tracing
	step lacks ls /proc/kcore /proc/net/connector
	step calls csmonctl record -o calls --levels both -- system-calls-static
	step patched csmonctl record -o patched --levels both -- sh -c '
		modprobe loop; sleep 0.1; busybox losetup -f > /dev/null
		echo 1 > /sys/kernel/tracing/events/raw_syscalls/enable; sleep 8; system-calls-static'
	echo 0 > /sys/kernel/tracing/events/raw_syscalls/enable
	step text read_text "$(address_of schedule)"
	step module-text read_text "$(address_of csmon_gate_verdict)"
	step data read_text "$(address_of init_task)"
	step module-data read_text "$(address_of csmon_lock)"
	step constants read_text "$(address_of linux_banner)"
	step linear read_text ffff000000200000
	step unmapped read_text ff00000000000000
	step modes stat -c '%U %a' /dev/csmon-text /dev/csmon-deaths
	step no-rawio setpriv --bounding-set -sys_rawio head -c 1 /dev/csmon-text
	record_cgroups

	make_overlay
	step overlay csmonctl record -o overlay -- sh -c \
		'/tmp/merged/early 2; /tmp/merged/late 3000; /tmp/merged/copied 1000'
	step layer /tmp/merged/map-as-layer
	step no-layer map-as-layer
	contained early &
	early=$!
	await pgrep -x early
	restart
	await stats_match_or_run '"every"' contained late 300000
	await stats_have '"relax_cell"'
	cp /run/csmon/stats.json contained.json
	kill "$(pgrep -x early)"
	wait $early

	restart '[capture]' 'cpus = 0'
	for _ in 1 2; do
		taskset -c 1 dies yield &
		yielders+=($!)
	done
	echo '|/bin/sleep 60' > /proc/sys/kernel/core_pattern
	echo 1 > /proc/sys/kernel/core_pipe_limit
	printf '[crash dumping]\ncomm = null-crash\n' >> /etc/csmon/csmond.conf
	csmonctl reload
	taskset -c 0 null-crash &
	await compgen -G '/var/lib/csmon/snapshots/*-crash-dumping'
	step still-dumping kill -0 $!
	echo core > /proc/sys/kernel/core_pattern
	kill -KILL $!
	die term handled thread together reraise abort seccomp killed
	kill "${yielders[@]}"

	grep -q ^csmon: /etc/group || echo csmon:x:990: >> /etc/group
	echo 2 > /proc/sys/kernel/kptr_restrict
	restart '[capture]' 'comm = branches-static'
	configure '[capture]' 'comm = branches-static' 'levels = both'
	step hidden-reload csmonctl reload
	await stats_match_or_run '"every"' branches-static 30000
	cp /run/csmon/stats.json hidden.json
	step hidden-group setpriv --reuid 65534 --regid 65534 --groups csmon csmonctl snapshot -o /tmp/got
	step hidden-stored stat -c '%U %a' "$(csmonctl snapshot)"
	systemctl stop csmond
	step hidden-doctor csmonctl doctor
	step journal journalctl -u csmond
	echo 0 > /proc/sys/kernel/kptr_restrict
	echo confidentiality > /sys/kernel/security/lockdown
	step locked-down head -c 1 /dev/csmon-text
}

remove_module() {
	rmmod csmon 2> /dev/null
	rm /lib/modules/*/csmon.ko
}

hide_tracefs() {
	mkdir -p /run/systemd/system/csmond.service.d
	printf '[Service]\nInaccessiblePaths=-/sys/kernel/tracing -/sys/kernel/debug\n' \
		> /run/systemd/system/csmond.service.d/hide.conf
	systemctl daemon-reload
}

with_perf() {
	step lacks ls /proc/kcore /proc/net/connector
	step calls csmonctl record -o calls --source perf --levels both -- system-calls-static
	remove_module
	record_cgroups
	step namespace unshare --pid --fork --mount-proc csmonctl record -o /tmp/none -- true
	restart '[capture]' 'cpus = 0'
	die term handled thread together reraise killed

	hide_tracefs
	step deaf-start restart '[capture]' 'cpus = 0' '[crash all]'
	step deaf-reload csmonctl reload
	await stats_match_or_run '"every"' taskset -c 0 branches-static 30000
	cp /run/csmon/stats.json deaf.json
	systemctl stop csmond
	step doctor csmonctl doctor
	step journal journalctl -u csmond
}

with_stock_kernel() {
	remove_module
	step calls csmonctl record -o calls --levels both -- system-calls-static
	hide_tracefs
	restart '[capture]' 'cpus = 0'
	die term thread killed
	step journal journalctl -u csmond
}

# ---- Here ----

# boot NAME FUNCTION [OPTION]...
boot() {
	board_use "$1"
	board_boot --append systemd.unified_cgroup_hierarchy=0 "${@:3}" <<< "
		$(declare -f configure restart stats_have die record_cgroups make_overlay contained \
		read_text address_of remove_module hide_tracefs "$2")
		$2"
}

setup_file() {
	boot module with_module
	boot perf with_perf --board thor --stock-drivers
	boot stock with_stock_kernel --board thor --stock-drivers --cpus 2 --connector --kcore
}

# on "BOOT..." COMMAND...
on() {
	local name

	for name in $1; do
		echo "with $name:"
		board_use "$name"
		"${@:2}"
	done
}

# says STEP STATUS PATTERN
says() {
	board_step "$1"
	[ "$status" -eq "$2" ]
	# shellcheck disable=SC2053
	[[ $output$stderr == $3 ]]
}

recorded() {
	says "$1" 0 '*'
	report "$SHARE/$1"
}

# crashed HOW [SIGNAL]: it has one snapshot, which names its thread and holds its last call.
crashed() {
	[ "$(grep -c -- "-crash-$1\$" "$SHARE/saved")" -eq 1 ]
	board_step "$1"
	JSON=$SHARE/crash-$1/csmon.json
	holds --argjson tids "[${output//$'\n'/,}]" --arg signal "${2:-}" \
		'.trigger | .kind == "crash" and (.signal // "") == $signal and (.tid | IN($tids[]))'
	report "$SHARE/crash-$1"
	holds --argjson n "${#lines[@]}" 'calls("last_words") >= $n'
}

has_no_snapshot() {
	says "$1" "$2" '*'
	[ "$(grep -c -- "-crash-$1\$" "$SHARE/saved")" -eq 0 ]
}

counts_system_calls() {
	recorded "$1"
	holds 'calls("__arm64_sys_getsid") == 200 and calls("__arm64_sys_sched_yield") == 100'
	holds 'calls("__arm64_sys_getppid") >= 300 and .gaps.bad_trace == 0'
}

@test "the boards ran cleanly, two of them with neither the connector nor kcore" {
	on 'module perf stock' board_was_clean
	on 'module perf' says lacks 2 '*kcore*No such file*connector*No such file*'
}

@test "deaths come from the module, else from tracepoints, else from the connector" {
	on module says journal 0 '*crashes from the module*'
	on perf says journal 0 '*crashes from tracepoints*'
	on stock says journal 0 '*crashes from the process connector*'
}

@test "a crash is saved once, with its signal and the thread that took it" {
	on 'module perf' crashed thread SIGSEGV
	on 'module perf' crashed together SIGSEGV
	on 'module perf' crashed reraise SIGSEGV
	on module crashed abort SIGABRT
	on module crashed seccomp SIGSYS
	on stock crashed thread
	on module says journal 0 '*abort (process *) crashed with SIGABRT*'
}

@test "SIGKILL counts for a named process, and SIGTERM or a handled fault does not" {
	on 'module perf stock' crashed killed SIGKILL
	on 'module perf stock' has_no_snapshot term 143
	on 'module perf' has_no_snapshot handled 11
}

@test "a crash is saved while its core is still being dumped" {
	board_use module
	says still-dumping 0 ''
	run csmonctl dump "$SHARE/crash-dumping" --branches --last 3
	[[ ${lines[-1]} == *cell_cost* ]]
}

@test "kernel trace names each system call with its count, from the module or from kcore" {
	check() {
		counts_system_calls calls
		holds 'calls("__arm64_sys_getppid") == 300 and calls("__arm64_sys_clock_nanosleep") == 10'
	}
	on 'module perf stock' check
}

@test "kernel trace follows csmon's own tracepoints into its module" {
	board_use module
	recorded calls
	holds '.missing_image == 0'
	holds '[.functions[] | select(.name == "probe_switch" and .object == "[csmon]").calls] | add >= 10'
}

@test "a module that is loaded and a tracepoint that is enabled during a recording are followed" {
	board_use module
	recorded patched
	holds 'calls("__arm64_sys_getsid") == 200 and calls("trace_event_raw_event_sys_enter") > 600'
	holds 'calls("loop_control_ioctl") + calls("lo_ioctl") > 0'
	holds 'any(.warnings[]; test("patched its code"))'
}

@test "the module shows code and no other memory, to root alone, and not under lockdown" {
	board_use module
	says text 0 16
	says module-text 0 16
	for step in data module-data constants linear unmapped; do
		says "$step" 1 '0*No such device or address'
	done
	says modes 0 $'root 400\nroot 400'
	says no-rawio 1 '*Operation not permitted'
	says locked-down 1 '*Operation not permitted'
}

@test "with hidden kernel addresses, user code is decoded, and snapshots are for root alone" {
	board_use module
	says hidden-reload 0 '*'
	JSON=$SHARE/hidden.json
	holds '.state == "tracing" and calls("every") > 0 and (.exact | not)'
	holds 'any(.warnings[]; test("kernel trace is not decoded.*kptr_restrict"))'
	says journal 0 '*kernel trace is not decoded*'
	says hidden-doctor 0 '*Warning: kernel trace cannot be decoded*kptr_restrict*'
	says hidden-group 1 '*for root alone*'
	says hidden-stored 0 'root 700'
}

@test "with no source of deaths, no tracepoints and no strobing, the service warns and traces" {
	board_use perf
	says deaf-start 0 '*'
	says deaf-reload 0 '*'
	JSON=$SHARE/deaf.json
	holds '.state == "tracing" and calls("every") > 0'
	for warning in '[crash] has no effect' 'records lack wake-ups' 'cannot strobe'; do
		holds --arg text "$warning" 'any(.warnings[]; contains($text))'
		grep -F "$warning" "$SHARE/steps/journal.out"
	done
	board_step doctor
	[[ $output == *'kernel trace cannot be decoded: '*'load the csmon module'*'cannot strobe'* ]]
}

@test "a cgroup is matched in a v1 hierarchy and in the v2 one beside it, with all below it" {
	check() {
		recorded "$1"
		holds 'calls("every") == 3000 and all(.threads[]; .comm != "churn")'
	}
	on 'module perf' check docker
	on 'module perf' check unit
}

@test "a user's programs on overlayfs are decoded, whenever they started" {
	board_use module
	recorded overlay
	holds '.exact and calls("plan_route") == 2 and calls("every") == 3000 and calls("step1") > 0'
	JSON=$SHARE/contained.json
	holds 'any(.functions[]; .name == "relax_cell" and .object == "/mnt/early")'
	holds 'any(.functions[]; .name == "every" and .object == "/mnt/late")'
}

@test "a file that perf reports by its layer is found through its mapping, on overlayfs alone" {
	on module says layer 0 '/tmp/merged/map-as-layer: one image'
	on module says no-layer 0 '/layer/map-as-layer: its file was gone*'
}

@test "the perf source refuses a PID namespace" {
	on perf says namespace 1 '*inside a PID namespace; run it on the host*'
}
