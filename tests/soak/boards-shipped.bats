# SPDX-License-Identifier: MIT
#
# The boards that need no overlay and differ most from a Jetson: the DragonBoard 410c, whose trace
# units lose their state in idle, and the N1SDP, which ACPI describes. Linux's own drivers and perf
# validate each model, and then csmon runs on it with default settings.
# shellcheck disable=SC2016,SC2034,SC2154,SC2317

load ../system/board
load ../system/board-stock
load ../system/report

# In the guest: perf's recordings, from each half of the CPUs and across idle.
use_perf() {
	local cpu

	cp --parents "$PROGRAM" .
	for cpu in 1 2; do
		step "perf-$cpu" taskset -c "$cpu" perf record -N -o "perf-$cpu.data" -e cs_etm//u \
			--per-thread "$PROGRAM" "$LOOPS"
	done
	step perf-idle taskset -c 0 perf record -N -o perf-idle.data -e cs_etm//u -C 3 -- \
		taskset -c 3 sh -c "$PROGRAM $LOOPS; boardctl count power-losses=3; sleep 1;
			boardctl count power-losses=3; $PROGRAM $LOOPS"
	step devices ls /sys/bus/coresight/devices
}

# In the guest: what a user does, beside a busy neighbour.
use_csmon() {
	local neighbour recorder cpu

	step start systemctl start csmond
	taskset -c 0 planner &
	neighbour=$!
	await grep -q relax_cell /run/csmon/stats
	step stats cat /run/csmon/stats
	step snapshot csmonctl snapshot
	cp -r "$(cat steps/snapshot.out)" snapshot
	step doctor csmonctl doctor
	step doctor-json csmonctl doctor --json

	cp /usr/local/bin/relay-static .
	for cpu in 1 2; do
		step "span-$cpu" taskset -c "$cpu" csmonctl record -o "span-$cpu" --start main \
			--stop "$(relay-static --where)" -- relay-static
	done
	step sleeps csmonctl record -o sleeps --start main --stop exit -- planner 50
	step whole csmonctl record -o whole -- churn 200000 10 20000
	kill "$neighbour"
	wait "$neighbour"
	systemctl stop csmond
	step journal journalctl -u csmond

	step moved csmonctl record -o moved --start main --stop exit -- planner 200 &
	recorder=$!
	while kill -0 "$recorder" 2> /dev/null; do
		taskset -pc $((cpu ^= 3)) "$(pgrep -x planner)" > /dev/null 2>&1
		sleep 0.1
	done
}

boot() {
	board_use "$1"
	{ declare -p PROGRAM LOOPS && declare -f use_perf use_csmon && cat; } |
		board_boot --timeout 900 "${@:2}"
}

setup_file() {
	boot db410c --board db410c <<< use_csmon
	boot db410c-stock --board db410c --stock-drivers <<< 'use_perf; use_csmon'
	boot n1sdp --board n1sdp <<- 'EOF'
		step firmware ls /sys/firmware
		use_perf
		use_csmon
		step stop-alone csmonctl record -o stop-alone --stop baton -- relay-static
		await modprobe -r coresight-tmc
		echo none > /sys/bus/platform/devices/ARMHC97C:01/driver_override
		step no-etf csmonctl doctor --json
	EOF
}

# on BOOTS COMMAND...
on() {
	local name

	for name in $1; do
		echo "on $name:"
		board_use "$name"
		"${@:2}"
	done
}

ALL='db410c db410c-stock n1sdp'

recorded() {
	board_step "$1"
	[ "$status" -eq 0 ]
	report "$SHARE/$1"
}

json_step() {
	board_step "$1"
	JSON=$SHARE/steps/$1.out
}

@test "the boards ran with no time-out, undefined access or kernel warning" {
	on "$ALL" board_was_clean
}

@test "what perf decodes from Linux's own drivers is what was executed" {
	on 'db410c-stock n1sdp' is_exact perf-1
	on 'db410c-stock n1sdp' is_exact perf-2
}

@test "Linux's driver restores a trace unit of the DragonBoard that idle has erased" {
	check() {
		board_step perf-idle
		[ "${lines[1]}" -gt "${lines[0]}" ]
		[ "$(calls perf-idle every)" = "$LOOPS $LOOPS" ]
		board_step journal
		[[ $output == *'tracing from the perf source'* && $output != *'stay powered'* ]]
	}
	on db410c-stock check
}

@test "the N1SDP boots through UEFI, and Linux finds its whole path in ACPI" {
	check() {
		board_step firmware
		[[ $output == *acpi*efi* ]]
		board_step devices
		[ "${lines[*]}" = "$(echo etm{0..3} funnel{0..3} replicator0 tmc_etf{0,1} tmc_etr0 tpiu0)" ]
	}
	on n1sdp check
}

@test "the service starts, publishes statistics and saves a snapshot" {
	check() {
		board_step start
		[ "$status" -eq 0 ]
		board_step stats
		[[ $output == *"tracing, source $1"*relax_cell*planner* ]]
		recorded snapshot
		holds 'calls("plan_route") > 0'
	}
	on db410c check module
	on 'db410c-stock n1sdp' check perf
}

@test "doctor passes on the DragonBoard, whose trace units lose power meanwhile" {
	check() {
		board_step doctor
		[ "$status" -eq 0 ]
		[[ $output == *'etm@85f000 > funnel@841000 > funnel@821000 > etf@825000 > replicator@824000 > etr@826000'* ]]
		json_step doctor-json
		holds '.ok and .power_losses > 0 and (.cpus | map(.calls)) == [10000, 10000, 10000, 10000]'
	}
	on db410c check
}

@test "doctor tests each CPU of the N1SDP, and nothing advises an overlay" {
	check() {
		board_step doctor
		[ "$status" -eq 0 ]
		[[ $output == *'Every stage works'* && $output$stderr != *overlay* ]]
		json_step doctor-json
		holds '.ok and .acpi and (.cpus | map(.calls)) == [10000, 10000, 10000, 10000]'
		board_step journal
		[[ $output == *'this machine has ACPI'* && $output != *overlay* ]]
	}
	on n1sdp check
}

@test "doctor names the CPUs of the N1SDP whose ETF has no driver" {
	check() {
		json_step no-etf
		[ "$status" -eq 1 ]
		holds '.cpus | map(.result) == ["ok", "ok", "failed", "failed"]'
		holds '.failure.fix | contains("ACPI tables")'
	}
	on n1sdp check
}

@test "record from main to a stop address gives exactly the instructions between them" {
	check() {
		local count

		count=$(qemu-aarch64 -singlestep -d exec,nochain -D /dev/stdout "$SHARE/relay-static" |
			awk '$NF == "main" { on = 1 } on && !done { n++ } $NF == "baton" { done = 1 }
				END { print n }')
		recorded "$1"
		holds --argjson n "$count" '.exact and .instructions == $n and calls("leg") == 1000'
		holds '[.functions[].name] | sort == ["baton", "leg", "main"]'
	}
	on "$ALL" check span-1
	on "$ALL" check span-2
}

@test "a program that sleeps is recorded exactly, whole or from main to exit" {
	check() {
		recorded sleeps
		holds '.exact and calls("plan_route") == 50 and calls("relax_cell") == 50 * 48 * 48'
		recorded whole
		holds '.exact and ([range(1; 5) as $n | calls("step\($n)")] | add) == 2000000'
	}
	on "$ALL" check
}

@test "the module follows a thread that is moved between start and stop; the perf source says that it cannot" {
	follows() {
		recorded moved
		holds '.exact and calls("plan_route") == 200'
	}
	warns() {
		board_step sleeps
		[[ $stderr == *'planner runs on CPU '?' alone'* ]]
		recorded moved
		[[ $stderr == *'changed CPU'* ]]
		holds '(.exact | not) and .gaps.sink_stop > 0'
	}
	on db410c follows
	on 'db410c-stock n1sdp' warns
}

@test "the perf source refuses a stop without a start, with which it would trace nothing" {
	check() {
		board_step stop-alone
		[ "$status" -eq 1 ]
		[[ $stderr == *'until capture.start'* ]]
	}
	on n1sdp check
}
