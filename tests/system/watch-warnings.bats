#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# What a watch did not see shows in its share, in stats, and once in the log.
# shellcheck disable=SC2016,SC2154

load report
load replay

TINY=$BATS_TEST_DIRNAME/../fixtures/format-1

# logged_once TEXT: also after two more reports.
logged_once() {
	local since

	since=$(jq .monotonic_ms "$JSON")
	eventually holds ".monotonic_ms > $since + 2000"
	stop_serving
	[ "$(grep -cF "$1" "$BATS_TEST_TMPDIR/log")" -eq 1 ]
}

@test "a function watch that the budget starves says so" {
	serve --replay "$TINY" --loop --rate 50M --set decode.budget=0.1% --set watch.a.function=even
	eventually holds '.watches[0].share_seen < 0.1 and any(.warnings[]; test("watch a.*decode.budget"))'
	grep -E ' seen +[0-9.]+%' <<< "$(tr -d '\n' < "$RUN/stats")"
	logged_once 'watch a may have missed slow calls: decoding could not keep up'
}

# The capture is so short that its chunks come faster than they can be decoded.
@test "the share that a watch reports is the share of calls that it counted, at the default budget" {
	local capture

	for capture in "$TINY" "$TINY/../format-2"; do
		serve --replay "$capture" --loop --rate 2400M --set watch.a.function=even
		eventually holds '.bytes.skipped > 1e9'
		holds '((.bytes.captured - .bytes.pending) / 5536 * 501) as $all | .watches[0] |
			(.share_seen - .calls / $all | fabs) < 0.05'
		stop_serving
	done
}

@test "a function watch that sees everything gives no warning" {
	serve --replay "$TINY" --set watch.a.function=even
	eventually holds '.state == "ended"'
	holds '.warnings == [] and (.watches[0] | .share_seen == 1 and .cut == 0 and .calls == 501)'
	stop_serving
}

@test "a thread watch with no scheduling records says so" {
	serve --replay "$TINY" --loop --rate 100K --set watch.a.thread=tiny
	eventually holds '.watches[0].share_seen == 0 and any(.warnings[]; test("no scheduling records"))'
	logged_once 'watch a: there are no scheduling records'
}
