# SPDX-License-Identifier: MIT
#
# Strobing on the virtual Nano: three floods and a light process, with max_rate at a tenth of what
# they emit. Swaps are quiesced, since a free one would lose some of the light process's calls.
# shellcheck disable=SC2016,SC2154,SC2030,SC2031

load ../system/board
load ../system/report

setup_file() {
	board_boot --board "${STROBE_BOARD:-nano}" <<- 'EOF'
		configure() {
			printf '%s\n' '[capture]' 'swap = quiesced' "max_rate = $1" '[history]' 'size = 8M' \
				> /etc/csmon/csmond.conf
		}
		history_is_long() {
			[[ $(grep -o '"history_ms": *[0-9]*' /run/csmon/stats.json) =~ [0-9]+ ]] &&
				[ "${BASH_REMATCH[0]}" -gt "$long_ms" ]
		}
		# Keeps the next stats.json.
		keep() {
			local before line

			read -r before < /run/csmon/stats
			until read -r line < /run/csmon/stats && [ "$line" != "$before" ]; do sleep 0.1; done
			cp /run/csmon/stats.json "$1.json"
		}
		cat > /tmp/three <<- 'END'
			[ -z "$1" ] || /tmp/light light "$1" &
			for cpu in 1 2 3; do taskset -c $cpu /tmp/finite$cpu flood $((200 * cpu + 200)) & done
			wait
		END

		mkdir -p /etc/csmon
		modprobe csmon
		taskset -pc 0 $$
		for name in flood light finite{1,2,3}; do cp /usr/local/bin/steady-load "/tmp/$name"; done
		csmonctl record -o whole -- /tmp/flood flood 20
		configure off
		systemctl start csmond
		for cpu in 1 2 3; do
			taskset -c "$cpu" /tmp/flood flood &
			floods+=($!)
		done
		sleep 3
		keep unstrobed
		jq '.windows["1s"] | .bytes.captured / .seconds / 10 | floor' unstrobed.json > max-rate
		long_ms=$(jq '.history_ms * 3 | floor' unstrobed.json)
		configure "$(< max-rate)"
		csmonctl reload
		sleep 1
		keep before
		/tmp/light light 200
		sleep 1
		await history_is_long
		keep after
		cp /run/csmon/stats after.txt
		kill "${floods[@]}"

		sh /tmp/three
		sleep 1
		keep finite
		/tmp/flood flood 1
		sleep 1
		keep quiet
		systemctl stop csmond
		step record csmonctl record -o recorded --max-rate "$(< max-rate)" -- sh /tmp/three 100
	EOF
}

# shares_hold: in $JSON, the three finite floods and their functions are within three points.
shares_hold() {
	csmonctl report --json "$SHARE/whole" > "$BATS_TEST_TMPDIR/whole.json"
	holds --slurpfile whole "$BATS_TEST_TMPDIR/whole.json" '
		def near($truth): {got: ., $truth} | debug | .got - .truth | fabs < 0.03;
		def part(f): (map(select(f).estimated_instructions) | add) /
			(map(.estimated_instructions) | add);
		[.processes[] | select(.comm | test("^finite"))] as $processes |
		[.functions[] | select(.object | test("finite"))] as $functions |
		all($processes[]; .strobed) and
		all(1, 2, 3; . as $n | $processes | part(.comm == "finite\($n)") | near(($n + 1) / 9)) and
		all($whole[0].functions[:4][].name; . as $name | $functions | part(.name == $name) |
			near($whole[0].functions | part(.name == $name))) and
		(($processes | map(.estimated_instructions) | add) / ($whole[0].instructions * 90) |
			debug | . > 0.85 and . < 1.1)'
}

@test "the board saw nothing wrong" {
	board_was_clean
}

@test "capture stays within a quarter of max_rate, and history is several times longer" {
	JSON=$SHARE/after.json
	holds --slurpfile before "$SHARE/before.json" --argjson max "$(< "$SHARE/max-rate")" '
		(.bytes.captured - $before[0].bytes.captured) /
		(.monotonic_ms - $before[0].monotonic_ms) * 1000 / $max | debug | . > 0.75 and . < 1.25'
	holds --slurpfile unstrobed "$SHARE/unstrobed.json" \
		'.history_ms / $unstrobed[0].history_ms | debug > 3'
}

@test "only the floods are strobed, and the light process's calls are exact" {
	JSON=$SHARE/unstrobed.json
	holds '.strobed_instructions == 0'
	JSON=$SHARE/after.json
	# This test's own polling comes in heavy bursts.
	holds '[.processes[] | select(.strobed).comm] - ["grep", "sleep", "bash"] ==
		["flood", "flood", "flood"] and (.exact | not)'
	# Unless the host has stalled the decoder for a second, which the process's share then shows.
	holds '(.processes[] | select(.comm == "light").share_decoded) as $share |
		.functions[] | select(.name == "straight_line") | debug |
		if $share == 1 then .calls == 200 else .calls > 100 end'
	grep strobed "$SHARE/after.txt"
}

@test "the estimated shares of strobed processes and functions are within three points" {
	JSON=$SHARE/finite.json
	shares_hold
}

@test "nothing is strobed once the floods have ended" {
	JSON=$SHARE/quiet.json
	holds --slurpfile before "$SHARE/finite.json" '
		.instructions > $before[0].instructions and
		.strobed_instructions == $before[0].strobed_instructions'
}

@test "record --max-rate gives a small snapshot, true shares and the light process's exact calls" {
	board_step record
	[[ $status -eq 0 && $stderr == *strobed* ]]
	report "$SHARE/whole"
	holds '.exact and .strobed_instructions == 0'
	bytes=$(jq '.bytes.captured * 90' "$JSON")
	report "$SHARE/recorded"
	holds "(.exact | not) and .gaps.bad_trace == 0 and (.bytes.captured / $bytes | debug < 0.5)"
	holds '.functions[] | select(.name == "straight_line") |
		.calls == 100 and .estimated_instructions == .instructions'
	shares_hold
}
