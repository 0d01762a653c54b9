# SPDX-License-Identifier: MIT
#
# Looking at what tests/programs/messages.c wrote.

# In the guest.
as_nobody() {
	setpriv --reuid=65534 --regid=65534 --clear-groups "$@"
}

# payloads CHANNEL INPUT [OPTION]...
payloads() {
	csmonctl dump "${@:2}" --messages | sed -En "s/.* channel $(printf 0x%02x "$1") (\w+).*/\1/p"
}

# has_numbers COUNT CHANNEL INPUT [OPTION]...: all of them, in order, and nothing else.
has_numbers() {
	# shellcheck disable=SC2046
	diff <(payloads "${@:2}") <(printf '0x%08x\n' $(seq 0 $(($1 - 1)))) | head | (! grep .)
}

# placed_messages INPUT: how many the timeline has between their own calls of before() and after().
placed_messages() {
	csmonctl export "$1" --format perfetto -o - |
		protoc -I "$BOARD_DIR/../../daemon/output" --decode perfetto.Trace perfetto.proto | awk '
		$1 == "timestamp:" { time = $2 }
		$1 == "type:" { type = $2; name = "" }
		$1 == "name_iid:" { name = $2 }
		$1 == "iid:" { iid = $2 }
		$1 == "name:" { named[$2] = iid }
		$1 == "name:" && /"master .* marked"/ { sent[messages++] = time }
		$1 == "track_uuid:" && type ~ /BEGIN/ { open[$2, ++depth[$2]] = name; begins[name, nb[name]++] = time }
		$1 == "track_uuid:" && type ~ /END/ { name = open[$2, depth[$2]--]; ends[name, ne[name]++] = time }
		END {
			for (i = 0; i < messages; i++)
				placed += ends[named["\"before\""], i] <= sent[i] && sent[i] <= begins[named["\"after\""], i]
			print nb[named["\"before\""]] == messages ? placed : "not one call for each message"
		}'
}
