# SPDX-License-Identifier: MIT
#
# Attribution, filters, time and kernel trace, through `csmonctl record` on an ETR and a TRBE board.
# shellcheck disable=SC2016,SC2154,SC2317

load board
load report

boards nano thor

setup_file() {
	for board in "${BOARDS[@]}"; do
		board_use "$board"
		board_boot --board "$board" <<- 'EOF'
			record() { step "$1" csmonctl record -o "$@"; }
			mkdir -p /mnt

			record family -- family
			record exec -- relay-static branches-static 3000
			step moved taskset -c 0 csmonctl record -o moved -- \
				relay-static busybox taskset -c 1 branches-static 3000
			record plugins -- oddities plugins vdso name
			record container -- unshare --mount --pid --fork --mount-proc sh -c \
				'mount -t tmpfs none /mnt; cp /usr/local/bin/oddities /mnt/inside; /mnt/inside & wait; sleep 1'
			cp /usr/local/bin/oddities /tmp/doomed
			record deleted -- /tmp/doomed unlink
			record jit -- oddities jit

			cp /usr/local/bin/relay-static .
			record span --start main --stop "$(relay-static --where)" -- relay-static
			record whole -- planner 5
			record range --range 'relax_cell, read_sensors' -- planner 5
			record object --object libc.so.6 -- planner 5
			record unknown --range relax -- planner 5
			record unloaded --object libfoo.so -- planner 5
			record crowded --range main,plan_route,relax_cell,read_sensors,usleep,strtoul,exit -- planner 5
			record missing -- no-such-program

			for setting in timestamps=off timestamps=sparse timestamps=dense cycles=on; do
				record "$setting" "--$setting" --start main --stop exit -- branches-static 20000
			done
			SUDO_UID=1001 SUDO_GID=100 record kernel --levels both -- branches-static 20000
			step kernel-mode stat -c '%u %a' kernel
			boardctl fault overflow
			record overflow -- branches-static 100000
			boardctl count overflows > overflows
			ls -A > left
		EOF
	done
}

# on_each FUNCTION: runs it for each board.
on_each() {
	for board in "${BOARDS[@]}"; do
		echo "on $board:"
		board_use "$board"
		"$@"
	done
}

recorded() {
	board_step "$1"
	[ "$status" -eq 0 ]
	report "$SHARE/$1"
}

refused() {
	board_step "$1"
	[ "$status" -eq 1 ]
	# shellcheck disable=SC2053
	[[ $stderr == $2 ]]
	[ "$(grep -c "$1" "$SHARE/left")" -eq 0 ]
}

@test "the boards ran with no time-out, undefined access or kernel warning" {
	on_each board_was_clean
}

@test "four migrating threads in two processes each get their own counts" {
	check() {
		recorded family
		holds '.exact and (.processes | length) == 2 and all(.streams[]; .instructions > 0)'
		for n in 1 2 3 4; do
			holds --argjson n "$n" 'calls("work\($n)") == 20000 * $n'
			# A thread runs its own function, and a loop of no more than twice that.
			holds --argjson n "$n" '(.functions[] | select(.name == "work\($n)").instructions) as $own |
				.threads[] | select(.comm == "worker\($n)").instructions | . > $own and . < 4 * $own'
		done
		holds '[.threads[] | select(.comm | startswith("worker"))] | sort_by(.comm) |
			map(.instructions) | . == sort'
	}
	on_each check
}

@test "a program that execs another at the same address is told apart from it, on any CPU" {
	check() {
		recorded "$1"
		holds '.exact and calls("leg") == 1000 and calls("every") == 3000 and calls("main") == 2'
	}
	on_each check exec
	on_each check moved
}

@test "two libraries at one address, the vDSO and a name with control characters are attributed" {
	check() {
		recorded plugins
		[ "$(grep ^0x <<< "$output" | sort -u | wc -l)" -eq 1 ]
		holds '.exact and calls("first_step") == 5000 and calls("second_step") == 10000'
		holds '[.functions[] | select(.object == "[vdso]" and (.name | test("clock_gettime"))).calls] |
			max == 300'
		holds '.threads[0].comm == "a\"b\\x0a\\x1b[2J;\\xff"'
		[ "$(csmonctl report "$SHARE/plugins" | grep -c $'\e')" -eq 0 ]
	}
	on_each check
}

@test "a program in mount and PID namespaces, and one that deletes itself, are decoded" {
	check() {
		recorded container
		holds 'calls("tick") == 5000 and any(.functions[]; .object == "/mnt/inside")'
		recorded deleted
		holds '.exact and calls("tick") == 5000'
	}
	on_each check
}

@test "code made at run time is counted by process and mapping, and not guessed" {
	check() {
		recorded jit
		holds '(.exact | not) and calls("tick") == 5000'
		# The return from an interrupt enters it once more.
		holds '.missing_image | IN(7, 8)'
		holds '.unattributed | length == 1 and .[0].comm == "oddities" and .[0].object == "[anon]"'
	}
	on_each check
}

# The addresses that a plain emulator executes from main() to baton().
reference_span() {
	local program=$SHARE/relay-static

	qemu-aarch64 -singlestep -d exec,nochain -D /dev/stdout "$program" |
		awk '$NF == "main" { on = 1 } on && !done { n++ } $NF == "baton" { done = 1 } END { print n }'
}

@test "start and stop give exactly the instructions between them" {
	check() {
		recorded span
		holds --argjson n "$(reference_span)" '.exact and .instructions == $n'
		holds '[.functions[].name] | sort == ["baton", "leg", "main"]'
		csmonctl dump "$SHARE/span" --packets | grep -qi atom
	}
	on_each check
}

@test "range and object filters exclude other code, and shrink the trace" {
	check() {
		recorded whole
		whole=$(jq .bytes.captured "$JSON")
		recorded range
		holds '[.functions[].name] | sort == ["read_sensors", "relax_cell"]'
		holds 'calls("relax_cell") == 5 * 48 * 48 and calls("read_sensors") == 5'
		recorded object
		holds 'all(.functions[]; .object | endswith("/libc.so.6")) and calls("usleep") == 5'
		holds --argjson whole "$whole" '.bytes.captured < $whole / 4'
	}
	on_each check
}

@test "an impossible filter is refused with candidates, and leaves no recording" {
	on_each refused unknown '*no function is named relax; candidates: *relax_cell*'
	on_each refused unloaded '*has not loaded libfoo.so; candidates: *libc.so.6*'
	on_each refused crowded '*comparator*'
	on_each refused missing '*cannot run no-such-program*'
}

@test "timestamps and cycle counting do not change the counts" {
	check() {
		recorded timestamps=off
		count=$(jq .instructions "$JSON")
		for setting in timestamps=sparse timestamps=dense cycles=on; do
			recorded "$setting"
			holds --argjson n "$count" '.exact and .instructions == $n and calls("every") == 20000'
		done
		holds '.cycles > 0 and (.functions[] | select(.name == "every").cycles > 0)'
	}
	on_each check
}

@test "kernel trace counts system calls by name, and keeps only the pages it needs" {
	check() {
		recorded kernel
		holds 'calls("__arm64_sys_getppid") == 20 and calls("every") == 20000'
		board_step kernel-mode
		[ "$output" = "0 700" ]
		JSON=$SHARE/kernel/csmon.json
		holds '.images[] | select(.name == "[kernel]") | .file.size < .size / 4'
	}
	on_each check
}

@test "each overflow of a trace unit is a counted gap, and no call is invented" {
	check() {
		recorded overflow
		holds --argjson n "$(< "$SHARE/overflows")" '$n > 2 and .gaps.overflow == $n and (.exact | not)'
		holds 'calls("every") | . > 95000 and . < 100000'
	}
	on_each check
}
