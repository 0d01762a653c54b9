# SPDX-License-Identifier: MIT
#
# The module on a board whose clusters power down, and whose ETR is behind an SMMU: the virtual
# Juno. CPUs 1 and 2 are its big cluster. The others have units that can stall them.
# shellcheck disable=SC2016

load board
load module
load report

# With this the big cluster sleeps. The little one stays powered for its trace units.
write_overlay() {
	cat <<- 'EOF'
		/dts-v1/;
		/plugin/;

		&{/etm@22040000} { arm,coresight-loses-context-with-cpu; };
		&{/etm@22140000} { arm,coresight-loses-context-with-cpu; };
	EOF
}

setup_file() {
	write_overlay > "$BATS_FILE_TMPDIR/sleepy.dtso"
	module_boot --board juno --install module --overlay "$BATS_FILE_TMPDIR/sleepy.dtso" \
		--fault late-timestamp <<- 'EOF'
		big() { echo "echo $1 | tee /sys/devices/system/cpu/cpu[12]/online > /dev/null"; }
		reset_links='boardctl fault link-reset; boardctl repair link-reset'
		sleeps=/sys/devices/system/cpu/cpu3/cpuidle/state1/usage
		taskset -pc 0 $$ > /dev/null

		tapped_whole sleepy swap=quiesced comm=churn -- \
			'taskset -c 3 churn 3000 100 10000 & taskset -c 1 churn 100 150 10000; wait'
		# Alone, since a sync probe from a unit that did lose power is a gap of the same sink.
		tapped_whole kept cpus=3 swap=quiesced comm=churn -- \
			"cat $sleeps > sleeps; taskset -c 3 churn 100 100 5000; cat $sleeps >> sleeps"
		tapped kernel levels=both comm=churn -- 'taskset -c 3 churn 100 20 5000'
		tapped_whole timed swap=quiesced timestamps=sparse comm=churn -- \
			'taskset -c 3 churn 300000 & taskset -c 1 churn 100 100 5000; wait'

		eval "$(big 0)"
		tapped_whole late swap=quiesced comm=churn -- "taskset -c 3 churn 10000; sleep 0.3
			$(big 1); taskset -c 1 churn 50000; $(big 0); taskset -c 3 churn 10000; sleep 0.3
			$(big 1); taskset -c 2 churn 50000; $(big 0)"
		eval "$(big 1)"

		with_fault reset link-reset 'await faults_logged 1'
		tapped brief comm=churn -- "taskset -c 1 sh -c 'churn 1000; boardctl fault link-reset=1
			boardctl repair link-reset=1; churn 1000; sleep 0.3; churn 1000'"
		tapped last comm=churn -- "taskset -c 3 churn 1000; $reset_links; taskset -c 3 churn 1000"

		boardctl fault slow-bus
		tapped overflowing comm=churn -- 'taskset -c 3 churn 200000'
		echo 1 > /sys/module/csmon/parameters/stall_cpus
		tapped stalling comm=churn -- 'taskset -c 3 churn 200000'
	EOF
}

@test "the board ran with no time-out, undefined access or kernel warning" {
	board_was_clean
}

@test "a cluster that sleeps between bursts loses no trace, and holds up no flush" {
	tapped_whole_step sleepy
	holds '.kept >= 1000000 and .swaps >= 5 and .untraced == {}'
	[ "$(counted sleepy-1 cluster-resets)" -ge 30 ]
}

@test "a unit that stays powered in idle is not programmed again" {
	tapped_whole_step kept
	holds '.gaps.power == 0 and .kept >= 40000'
	[ "$(awk '{ rise = $1 - rise } END { print rise }' "$SHARE/sleeps")" -ge 50 ]
	# It is only enabled and disabled, which takes a write each. Programming takes over ten.
	[ "$(counted kept-1 unit-writes 3)" -lt 800 ]
}

@test "kernel trace has a gap at each idle, even where the unit stays powered" {
	tapped_step kernel
	holds '.gaps.power >= 10 and .faults == 0'
}

@test "a quiesced swap loses no timestamp that its flush asked for" {
	tapped_whole_step timed
	# A chunk that ends too long after the latest sync probe is left with no clock.
	holds '.kept >= 1000000 and .swaps >= 3 and .untimed <= .chunks / 4'
}

@test "a cluster that is offline holds up no flush, and is traced each time it returns" {
	tapped_whole_step late
	holds '.kept >= 480000'
}

@test "a path that dies is noticed without timestamps, and is opened again" {
	recovered_from reset 'etr@20070000 no longer receives the trace of etm@'
	holds '.bytes_since_restart > 0'
}

@test "a cluster's funnel that is reset while in use is a gap, also if idle then mends it" {
	json_step brief
	holds '.gaps.sink_stop >= 1'
}

@test "a path that dies just before the end is a fault and a gap" {
	json_step last
	holds '.faults >= 1 and .gaps.sink_stop >= 1 and (.problem | contains("no longer receives"))'
}

@test "with stall_cpus, a unit stalls its CPU where it would have overflowed" {
	[ "$(counted overflowing overflows)" -gt 0 ]
	[ "$(counted stalling overflows)" -eq 0 ]
	tapped_step stalling
	holds '.kept >= 800000'
}
