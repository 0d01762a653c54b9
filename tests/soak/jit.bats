#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Real JIT compilers, and the cases of JIT code that depend on time, on a virtual Nano.
# shellcheck disable=SC2016,SC2034,SC2154

load ../system/board
load ../system/report

# leads NAME: whether the first function in the last second's statistics is JIT code that matches.
leads() {
	jq -e --arg name "$1" '.windows["1s"].functions[0] | .object == "[jit]" and (.name | test($name))' \
		/run/csmon/stats.json
}

# observe NAME FUNCTION COMMAND...: keeps statistics and a snapshot, once the function leads.
observe() {
	local pid

	"${@:3}" &
	pid=$!
	# Node takes minutes to start on a busy host.
	for _ in $(seq 120); do
		! leads "$2" > /dev/null || break
		sleep 2
	done
	sleep 2
	cp /run/csmon/stats.json "$1.json"
	step "$1" csmonctl snapshot --last 200ms -o "$1"
	kill "$pid"
	wait "$pid"
	sleep 2
}

guest() {
	ln -s /share/runtimes/nodejs /usr/share/nodejs
	PATH+=:/share/runtimes/bin
	step reuse csmonctl record -o reuse -- jitter dump rwx reuse 20000
	step slow csmonctl record -o slow -- jitter map rx slow-reuse 2000
	step million csmonctl record -o million -- \
		sh -c 'jitter buffered rx many 1000000; sleep 3; grep VmHWM /proc/$PPID/status'
	printf '%s\n' '[capture]' 'comm = node, luajit' > /etc/csmon/csmond.conf
	systemctl start csmond
	observe map hotSpot node --perf-basic-prof hot.js
	observe dump hotSpot node --perf-prof hot.js
	observe lua unknown luajit hot.lua
	rm -rf runtimes jit-*.dump
	chmod -R a+rX /share
}

setup_file() {
	cp -r "$("$BATS_TEST_DIRNAME/runtimes")" "$SHARE/runtimes"
	cat > "$SHARE/hot.js" <<- 'EOF'
		function hotSpot(n) {
			let sum = 0;
			for (let i = 0; i < n; i++)
				sum = (sum * 31 + i) | 0;
			return sum;
		}
		let total = 0;
		setInterval(() => { total ^= hotSpot(300000); }, 1);
	EOF
	cat > "$SHARE/hot.lua" <<- 'EOF'
		local sum = 0
		while true do
			for i = 1, 100000 do sum = bit.band(sum * 31 + i, 0xffff) end
		end
	EOF
	board_boot --timeout 1200 <<< "$(declare -f leads observe guest); guest"
}

# leads_everywhere NAME FUNCTION: in the service's statistics, and in its snapshot on this machine.
leads_everywhere() {
	JSON=$SHARE/$1.json
	holds --arg name "$2" '.windows["1s"].functions[0] | .object == "[jit]" and (.name | test($name))'
	report "$SHARE/$1"
	holds --arg name "$2" '.functions[0] | .object == "[jit]" and (.name | test($name))'
	holds '.functions[0].instructions > .instructions / 2 and .gaps.bad_trace == 0'
}

@test "the board ran with no time-out, undefined access or kernel warning" {
	board_was_clean
}

@test "Node's hot function is first through a perf map" {
	leads_everywhere map hotSpot
}

@test "Node's hot function is first through a jitdump" {
	leads_everywhere dump hotSpot
}

@test "LuaJIT's traces are counted, with no names" {
	leads_everywhere lua unknown
}

@test "a jitdump gives exact calls at a reused address, although the clock's error is larger" {
	report "$SHARE/reuse"
	holds '.exact and [calls("first"), calls("second"), calls("third")] == [20000, 40000, 60000]'
}

@test "a perf map names code that stays for long enough, but not the same code under two names" {
	report "$SHARE/slow"
	holds 'calls("first") == 2000 and calls("second") == 0 and calls("third") == 5999'
}

@test "the last of a million pieces has its calls" {
	board_step million
	read -r _ kilobytes _ <<< "$output"
	[ "$kilobytes" -lt 200000 ]
	report "$SHARE/million"
	holds '.exact and calls("last") == 1000 and calls("piece999000") == 1'
}
