# SPDX-License-Identifier: MIT
#
# The module's scheduling records, strobing and loans, on the virtual Nano with PREEMPT_RT, and on
# Thor. KERNEL=VERSION runs both with another kernel, whose idle cores must power down.
# shellcheck disable=SC2016,SC2154,SC2317

load board
load module
load report

BOARDS=(nano thor)
declare -gA KERNELS=([nano]=rt [thor]=6.12)

# ---- In the guest ----

# strobe [TID DIVISOR]...: returns once the capture has changed over.
strobe() {
	echo "$*" > /tmp/strobes.new
	mv /tmp/strobes.new /tmp/strobes
	while [ -e /tmp/strobes ]; do sleep 0.02; done
}

# strobed_churn CPU DIVISOR ARGUMENT...
strobed_churn() {
	(
		strobe "$BASHPID" "$2"
		exec taskset -c "$1" churn "${@:3}"
	)
}

# Changes the strobe of a thread that never leaves its CPU, beside a neighbour.
switch_flood() {
	local flood divisor

	chrt -f 1 taskset -c 1 churn 100000000000 &
	flood=$!
	taskset -c 2 churn 20000 20 20000 &
	for divisor in 1000 '' 500 ''; do
		strobe ${divisor:+$flood $divisor}
		boardctl count instructions=1
		boardctl count windows=1
		sleep 0.1
		boardctl count instructions=1
		boardctl count windows=1
	done > flood.counts
	kill $flood
	wait
}

# Gives the ID of a strobed thread that has ended to a new one.
reuse_id() {
	(strobe "$BASHPID" 8) &
	wait
	echo $(($! - 1)) > /proc/sys/kernel/ns_last_pid
	echo $!
	taskset -c 1 churn 50000 &
	echo $!
	wait
}

guest() {
	local plain=(swap=quiesced comm=churn strobe=/tmp/strobes)

	export -f strobe strobed_churn switch_flood reuse_id
	step waits capture /dev/null comm=waits sched=events.json -- \
		sh -c 'waits 4 > waits.json; sleep 0.2'
	step ticks capture /dev/null comm=none sched=ticks.json -- \
		sh -c 'taskset -c 1 waits 3000 ticks > ticks.tid; sleep 0.2'
	step storm capture /dev/null comm=none sched= -- taskset -c 1 waits 70000 yield
	step outages capture /dev/null cpus=0 sched=outages.json -- bash -c \
		'cycle_cpu 3 3; pretend_to_suspend; taskset -c 3 waits 1'
	step deaf capture /dev/null comm=none sched=deaf.json resume=resume -- \
		sh -c 'taskset -c 1 waits 70000 yield; touch resume'

	# After idle, a TRBE goes on behind some padding, which is not in the tap.
	allow_idle_power_down 0
	tapped_whole share "${plain[@]}" -- 'strobed_churn 1 8 500000 & taskset -c 2 churn 500000
		wait; sleep 0.4'
	tapped_whole flood "${plain[@]}" -- switch_flood
	allow_idle_power_down 1
	tapped naps "${plain[@]}" -- 'strobed_churn 1 8 500 400 3000 &
		taskset -c 2 churn 500 400 3000; wait'
	allow_idle_power_down 0

	tapped lent swap=quiesced comm=churn ring=2M loan=2 loan_rate=1 -- \
		'taskset -c 1 churn 1500000'
	# Slots this small can be filled further only if polls may come often.
	echo 50 > /sys/module/csmon/parameters/min_poll_us
	step full capture /dev/null comm=churn ring=2M loan=2 loan_rate=1 -- churn 500000
	echo 250 > /sys/module/csmon/parameters/min_poll_us
	step hog capture /dev/null comm=churn ring=4M -- chrt -f 50 taskset -c 1 churn 2000000
	step quiet capture /dev/null comm=churn loan=8 -- churn 2000 30 10000
	step canary capture /dev/null comm=churn ring=2M loan=2 loan_rate=1 -- sh -c \
		'churn 600000; sleep 0.3; boardctl fault dma-lost; churn 100000; sleep 0.3'
	boardctl repair dma-lost
	step greedy capture /dev/null comm=none loan=100000 -- true

	echo 0 16 > /tmp/strobes
	tapped every "${plain[@]}" timestamps=dense -- 'taskset -c 1 churn 500000'
	tapped reused "${plain[@]}" -- reuse_id
	taskset -c 1 churn 100000000000 &
	await grep -q churn /proc/$!/maps
	echo 0 4 > /tmp/strobes
	tapped ranged strobe=/tmp/strobes pid=$! range=step1 -- 'sleep 0.3'
	kill $!
	for cycles in 256 4096; do
		tapped "dense-$cycles" "${plain[@]}" timestamps=dense dense=$cycles -- \
			'taskset -c 1 churn 100000'
	done
}

# ---- On the host ----

setup_file() {
	local board

	for board in "${BOARDS[@]}"; do
		board_use "$board"
		module_boot --board "$board" --kernel "${KERNEL:-${KERNELS[$board]}}" \
			--install module < <(
			declare -f strobe strobed_churn switch_flood reuse_id guest
			echo guest
		)
	done
}

on_each_board() {
	local board

	for board in "${BOARDS[@]}"; do
		echo "on $board"
		board_use "$board"
		"$@"
	done
}

# Leaves the program's waits in $JSON, each with the events of its thread.
join_waits() {
	JSON=$BATS_TEST_TMPDIR/waits.json
	jq -s --slurpfile events "$SHARE/events.json" '{ waits: map(. as $wait | .events =
		($events | map(select(.tid == $wait.tid and .ns >= $wait.from and .ns <= $wait.until))))
		}' "$SHARE/waits.json" > "$JSON"
}

# near VALUE WANTED PERCENT
near() {
	echo "$1 should be within $3% of $2"
	[ $((100 * $1)) -ge $(((100 - $3) * $2)) ]
	[ $((100 * $1)) -le $(((100 + $3) * $2)) ]
}

@test "the boards ran with no time-out, undefined access or kernel warning" {
	on_each_board board_was_clean
}

@test "each wait has one site and system call, and no two places share a site" {
	check() {
		join_waits
		holds '[.waits[] | select(.place != "signal")] | group_by(.place) |
			map([.[].events[] | select(.kind == "timer" or (.kind == "switch" and .state == 2)) |
				[.site, .number]] | unique) |
			all(length == 1) and (map(.[0][0]) | unique | length) == 9 and
			map(.[0][1]) == [115, 115, 98, 98, 98, 63, 63, 115, 115]'
		holds 'all(.waits[]; (.place == "mutex") as $is_lock |
			all(.events[] | select(.state == 2).site // empty; (. >= "8") == $is_lock))'
	}
	on_each_board check
}

@test "a timer's wake-up says exactly when it was due, and a thread's names the waker" {
	check() {
		join_waits
		holds '[.waits[] | .due as $due | select($due > 0) | .events[] |
			select(.kind == "wake" and .state == 2) | .at - $due] | length >= 16 and all(. == 0)'
		holds '[.waits[] | .helper as $helper | select(.place == "pipe") | .events[] |
			select(.kind == "wake" and .state == 1 and .other == $helper)] | length >= 2'
	}
	on_each_board check
}

@test "a wait for a timer shows once, even if that is due already, and so does a signal" {
	check() {
		join_waits
		holds 'all(.waits[] | select(.place | test("absolute|usleep|condition"));
			[.events[] | select(.kind == "timer")] | length == 1)'
		holds 'all(.waits[] | select(.place == "timerfd"); [.events[] |
			select(.kind == "timer" or (.kind == "switch" and .state == 2))] | length == 1)'
		holds 'all(.waits[] | select(.place == "signal");
			[.events[] | select(.kind == "signal") | [.number, .priority]] == [[10, 121]])'
	}
	on_each_board check
}

@test "each read of a timerfd shows once, even if it is preempted" {
	JSON=$BATS_TEST_TMPDIR/ticks.json
	check() {
		jq -s --argjson tid "$(< "$SHARE/ticks.tid")" 'map(select(.tid == $tid)) | {
			preempted: map(select(.kind == "switch" and .state == 1)) | length,
			reads: map(select(.number == 63 and
				(.kind == "timer" or .kind == "switch" and .state == 2))) | length
		}' "$SHARE/ticks.json" > "$JSON"
		holds '.preempted > 20 and .reads == 3000'
	}
	on_each_board check
}

@test "a thread's last switch says that it ended, and by which system call" {
	check() {
		JSON=$SHARE/events.json holds -s --slurpfile waits "$SHARE/waits.json" \
			'map(select(.kind == "switch" and .tid == $waits[0].tid)) | max_by(.ns) |
			.state == 5 and .number == 94'
	}
	on_each_board check
}

@test "batches are whole and come before their chunks, in a storm of switches too" {
	check() {
		json_step waits
		holds '.broken == 0 and .batches <= 4 * .chunks'
		grep -q '"kind":"irq_exit"' "$SHARE/events.json"
		json_step storm
		holds '.broken == 0 and .events > 65536 and .lost_events == 0'
	}
	on_each_board check
}

@test "events go on through hotplug and suspend, also on a CPU that is not traced" {
	check() {
		json_step outages
		holds '.broken == 0 and .lost_events == 0'
		grep -q '"cpu":3,.*"kind":"signal",.*"number":10,' "$SHARE/outages.json"
	}
	on_each_board check
}

@test "scheduling events that a stopped reader missed are one loss, with its span" {
	check() {
		json_step deaf
		holds '.broken == 0 and .lost_events == 1 and .events >= 65535'
		JSON=$SHARE/deaf.json holds -s 'map(select(.kind == "lost"))[0] | .cpu == 1 and .at > .ns'
	}
	on_each_board check
}

@test "a strobed thread is traced for its share and listed until it ends; its neighbour is whole" {
	check() {
		local name

		tapped_whole_step share
		name=$(tail -n 1 "$SHARE/share.tries")
		holds '(.strobed | keys | any(endswith("/8"))) and .last_strobes == 0'
		near $((8 * $(counted "$name" instructions 1))) "$(counted "$name" instructions 2)" 3
		[ "$(counted "$name" windows 2)" -eq 0 ]
	}
	on_each_board check
}

@test "the share is the same for a thread whose core loses power between short timeslices" {
	check() {
		json_step naps
		holds '.gaps.power >= 100 and .faults == 0'
		near $((8 * $(counted naps instructions 1))) "$(counted naps instructions 2)" 4
	}
	on_each_board check
}

@test "a running thread changes over at once, with no loss, and its whole trace is not listed" {
	check() {
		local -a n

		tapped_whole_step flood
		mapfile -t n < "$SHARE/flood.counts"
		for i in 0 8; do
			[ $((n[i + 2] - n[i])) -le $(((n[i + 3] - n[i + 1] + 50) * 5100)) ]
			[ "${n[i + 3]}" -gt "${n[i + 1]}" ]
			[ "${n[i + 6]}" -gt "${n[i + 4]}" ]
			[ "${n[i + 7]}" -eq "${n[i + 5]}" ]
		done
		holds '.strobed | length == 3'
	}
	on_each_board check
}

@test "every thread can be strobed from the start, in place of dense timestamps" {
	check() {
		json_step every
		holds '.strobed | keys == ["0/16"]'
		near $((16 * $(counted every instructions 1))) \
			"$(counted "$(tail -n 1 "$SHARE/share.tries")" instructions 2)" 3
	}
	on_each_board check
}

@test "a later thread with a strobed one's ID is traced whole" {
	check() {
		json_step reused
		[ "$(uniq <<< "$stderr" | wc -l)" -eq 1 ]
		[ "$(counted reused windows)" -eq 0 ]
		[ "$(counted reused instructions)" -gt 500000 ]
	}
	on_each_board check
}

@test "an address range applies within the windows" {
	check() {
		local windows instructions

		json_step ranged
		windows=$(counted ranged windows) instructions=$(counted ranged instructions)
		[ "$instructions" -gt $((windows * 100)) ]
		[ "$instructions" -lt $((windows * 1500)) ]
	}
	on_each_board check
}

@test "a longer period gives fewer dense timestamps" {
	check() {
		local cycles
		local -A count

		for cycles in 256 4096; do
			count[$cycles]=$(csmonctl dump --packets "$SHARE/dense-$cycles.bin" | grep -ci timestamp)
			[ "${count[$cycles]}" -ge $(($(counted "dense-$cycles" instructions) * 9 / 10 / cycles)) ]
		done
		[ $((count[4096] * 4)) -lt "${count[256]}" ]
	}
	on_each_board check
}

@test "lent chunks equal the tap and stay intact, while one CPU has all of the loan" {
	check() {
		tapped_step lent
		[ "$status" -eq 0 ]
		# So small a ring lasts some tens of milliseconds, and a busy host can take longer.
		holds '.faults == 0 and .dropped < .bytes / 4'
		holds '.loans >= 8 and .most_loans == 4 and .changed_loans == 0'
	}
	on_each_board check
}

@test "slots that will be lent are filled to three quarters" {
	check() {
		json_step full
		holds '.full_loans >= 2'
	}
	on_each_board check
}

@test "writes that never reach a slot are noticed, though it was on loan before" {
	check() {
		json_step canary
		holds '.loans >= 1 and .faults >= 1 and .dropped > 0'
		holds '.problem | contains("none reached memory")'
	}
	on_each_board check
}

@test "slow trace is copied, and a loan that does not fit in memory is made smaller" {
	check() {
		json_step quiet
		holds '.bytes > 100000 and .loans == 0'
		json_step greedy
		holds '.map_mib > 100 and .map_mib < 1024'
	}
	on_each_board check
}

@test "the default ring grows with the sink's CPUs" {
	board_use nano
	json_step waits
	holds '.map_mib == 40'
	board_use thor
	json_step waits
	holds '.map_mib == 4 * 16'
}

@test "a traced real-time task that never sleeps does not keep the reader asleep" {
	check() {
		json_step hog
		holds '.bytes > 2 * .dropped and .bytes > 6000000'
	}
	on_each_board check
}
