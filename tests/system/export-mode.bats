# SPDX-License-Identifier: MIT
#
# An export is readable by no one who could not read its input.

setup() {
	# bats's own directories may be closed to others.
	DIR=$(mktemp -d /tmp/csmon-export-mode.XXXXXX)
	chmod 755 "$DIR"
	mkdir -m 755 "$DIR/above"
	INPUT=$DIR/above/snapshot
	cp -r "$BATS_TEST_DIRNAME/../fixtures/format-1" "$INPUT"
	chmod -R u=rwX,go=rX "$INPUT"
	umask 022
}

teardown() {
	rm -rf "$DIR"
}

# exports [INPUT]: prints the mode and group of the export, which replaces the last one.
exports() {
	csmonctl export "${1:-$INPUT}" --format folded -o "$DIR/out"
	stat -c '%a %g' "$DIR/out"
}

@test "the export of a public snapshot is public, as far as the umask allows" {
	[[ $(exports) == '644 '* ]]
	umask 077
	[[ $(exports) == '600 '* ]]
}

@test "a closed directory above the input, or a closed file in it, makes the export private" {
	ln -s "$INPUT" "$DIR/link"
	chmod 700 "$DIR/above"
	[[ $(exports) == '600 '* ]]
	[[ $(exports "$DIR/link") == '600 '* ]]
	chmod 755 "$DIR/above"
	chmod 600 "$INPUT"/image-*
	[[ $(exports) == '600 '* ]]
	[[ $(exports "$INPUT/csmon.json") == '600 '* ]]
}

@test "the export of a group's snapshot belongs to that group, and not the exporter's" {
	group=$(id -G | cut -s -d' ' -f2)
	[ "$EUID" -ne 0 ] || group=4242
	[ -n "$group" ] || skip "this user is in only one group"
	chgrp "$group" "$INPUT"
	chmod 750 "$INPUT"
	[ "$(exports)" = "640 $group" ]
	[ "$(exports "$INPUT/csmon.json")" = "640 $group" ]
	# Now a reader must be in two groups.
	chmod 750 "$DIR/above"
	[[ $(exports) == '600 '* ]]
}
