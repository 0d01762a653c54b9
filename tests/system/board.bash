# SPDX-License-Identifier: MIT
#
# One boot for a whole bats file. The guest runs steps, and the tests look at what they left:
#
#	load board
#
#	setup_file() {
#		board_boot --board thor <<- 'EOF'
#			step start systemctl start csmond
#			step stats cat /run/csmon/stats
#		EOF
#	}
#
#	@test "the board saw nothing wrong" {
#		board_was_clean
#	}
#
#	@test "stats has a heading" {
#		board_step stats
#		[ "$status" -eq 0 ]
#		[[ $output == csmon* ]]
#	}
#
# $SHARE is the guest's /share and working directory. A file that boots more than once calls
# "board_use NAME" before each boot, and at the start of each test.

BOARD_DIR=$(readlink -f "$(dirname "${BASH_SOURCE[0]}")/../board")

# boards NAME...: sets $BOARDS to the first, or in `make soak` to all.
# shellcheck disable=SC2034
boards() {
	BOARDS=("$@")
	[ -n "${ALL_BOARDS:-}" ] || BOARDS=("$1")
}

board_use() {
	BOOT=$BATS_FILE_TMPDIR/$1
	SHARE=$BOOT/share
	mkdir -p "$SHARE"
}

# In the guest: "step NAME COMMAND..." keeps the command's output and status, and never fails.
step() {
	local name=steps/$1 status=0

	shift
	mkdir -p /share/steps
	"$@" > "/share/$name.out" 2> "/share/$name.err" || status=$?
	echo "$status" > "/share/$name.status"
}

# In the guest: "await COMMAND..." waits for the command to succeed. A time-out lets the script go
# on, so that the other tests still have their steps, and fails board_was_clean. It only ends a hang:
# on a slow host, saving three snapshots can take a minute.
await() {
	local end=$((SECONDS + 180))

	until "$@" > /dev/null 2>&1; do
		if [ "$SECONDS" -ge "$end" ]; then
			echo "timed out waiting for: $*" >> /share/timeouts
			return 1
		fi
		sleep 0.2
	done
}

# In the guest: "await stats_match_or_run PATTERN COMMAND..." repeats the command until stats.json
# matches. The service decodes only a sample, which can miss a short run.
stats_match_or_run() {
	grep -qE "$1" /run/csmon/stats.json && return
	"${@:2}"
	return 1
}

# board_boot [OPTION]... < SCRIPT: runs the script with bash. The options are tests/board/run's.
# The time-out only ends a hang, so it is several times what the longest script needs.
board_boot() {
	local script status=0

	script=$(declare -f step await stats_match_or_run && cat)
	"$BOARD_DIR/run" --share "$SHARE" --logs "$BOOT/logs" --timeout 900 "$@" -- "$script" \
		> "$BOOT/output" 2>&1 3>&- || status=$?
	echo "$status" > "$BOOT/status"
}

# Succeeds if the script did, with no time-out, no undefined access and no kernel warning.
board_was_clean() {
	cat "$BOOT/output"
	if [ -e "$SHARE/timeouts" ]; then
		cat "$SHARE/timeouts"
		return 1
	fi
	[ "$(< "$BOOT/status")" -eq 0 ]
}

# board_step NAME: sets $status, $output, $lines and $stderr, like bats's "run --separate-stderr".
# shellcheck disable=SC2034
board_step() {
	local name=$SHARE/steps/$1

	if [ ! -e "$name.status" ]; then
		echo "step $1 did not finish; the board said:"
		cat "$BOOT/output"
		return 1
	fi
	status=$(< "$name.status") output=$(< "$name.out") stderr=$(< "$name.err")
	mapfile -t lines < "$name.out"
	printf 'step %s: status %s\n%s\n%s\n' "$1" "$status" "${output:0:4000}" "${stderr:0:4000}"
}

[ -z "${BATS_FILE_TMPDIR:-}" ] || board_use board
