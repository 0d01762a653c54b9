# SPDX-License-Identifier: MIT
#
# What a stored snapshot holds, who can read it, and what makes room for it, on the virtual Nano.
# shellcheck disable=SC2016,SC2154

bats_require_minimum_version 1.5.0

load board
load report

SOURCES=$BATS_TEST_DIRNAME/../programs/large
MIB=$((1 << 20))

le64() {
	local i

	for ((i = 0; i < 64; i += 8)); do
		printf '%b' "\\x$(printf %02x $(($1 >> i & 255)))"
	done
}

# move_section FILE NAME OFFSET SIZE
move_section() {
	local table index

	table=$(readelf -h "$1" | awk '/Start of section headers/ { print $5 }')
	index=$(readelf -SW "$1" 2> /dev/null | tr -d '[]' | awk -v name="$2" '$2 == name { print $1 }')
	{ le64 "$3" && le64 "$4"; } | dd of="$1" bs=1 seek=$((table + 64 * index + 24)) conv=notrunc status=none
}

# Once the guest has extended it to 1,100 MiB, it has 300 MiB each of DWARF, code and GPU data more.
build_library() {
	local tools=aarch64-linux-gnu size

	$tools-g++ -O2 -g -shared -fPIC -o whole.so -Wl,-soname,libengine.so "$SOURCES"/{infer,prepare}.cpp
	$tools-g++ -O2 -g -o engine "$SOURCES/main.cpp" whole.so -Wl,-rpath,/opt/large
	echo > byte
	$tools-objcopy --dump-section .debug_info=info --add-section .nv_fatbin=byte \
		--add-section .text.more=byte --set-section-flags .text.more=code,readonly whole.so libengine.so
	size=$(stat -c %s libengine.so)
	move_section libengine.so .debug_info "$size" $(($(stat -c %s info) + 4 + 300 * MIB))
	move_section libengine.so .text.more $((400 * MIB)) $((300 * MIB))
	move_section libengine.so .nv_fatbin $((800 * MIB)) $((300 * MIB))
	# The header of one more unit: its length, and DWARF 4.
	{ cat info && le64 $((4 << 32 | 300 * MIB)) && printf '\0\0\10'; } >> libengine.so
}

setup_file() {
	(cd "$SHARE" && build_library)
	board_boot <<- 'EOF'
		S=/var/lib/csmon/snapshots
		member() { setpriv --reuid 1001 --regid 100 --groups csmon "$@"; }
		other() { setpriv --reuid 1002 --regid 100 --groups csmon "$@"; }
		start() {
			printf '%s\n' '[capture]' 'comm = engine,tool' '[crash all]' "$@" > /etc/csmon/csmond.conf
			systemctl restart csmond
		}
		has() { compgen -G "$S/$1"; }
		bytes() { awk '/^[rw]char/ { sum += $2 } END { print sum }' "/proc/$(pgrep -x csmond)/io"; }
		mkdir -p /etc/csmon /opt/large
		grep -q ^csmon: /etc/group || echo csmon:x:990: >> /etc/group
		install engine libengine.so /opt/large
		truncate -s 1100M /opt/large/libengine.so

		start
		before=$(bytes)
		/opt/large/engine crash
		await has '0001-*'
		echo $(($(bytes) - before)) > bytes
		/opt/large/engine crash
		await has '0002-*'
		step links stat -c %h $S/0002-*/image-*libc.so.6
		cp -r $S/0001-* crash
		csmonctl record -o recorded -- /opt/large/engine

		# Root's alone by its directory, by its mode, and since it ran; one user's; a debug file.
		mkdir -m 700 /opt/hidden
		mkdir /opt/mode /opt/later /opt/own
		for kind in hidden mode later own; do
			{ cat /usr/local/bin/planner && echo "SECRET-$kind"; } > /opt/$kind/tool
			chmod 755 /opt/$kind/tool
		done
		chmod 711 /opt/mode/tool
		chown 1001 /opt/own
		chmod 700 /opt/own
		start
		for kind in hidden mode later own; do /opt/$kind/tool 1 & done
		wait
		chmod 700 /opt/later/tool
		s=$(member csmonctl snapshot)
		secrets() { "$1" grep -rahos 'SECRET-[a-z]*' "$2" | sort | xargs; }
		for who in env member other; do
			step stored-$who secrets $who "$s"
			$who csmonctl snapshot -o /tmp/$who
			step own-$who secrets $who /tmp/$who
			step report-$who $who csmonctl report --json "$s"
		done
		step own-report other csmonctl report --json /tmp/other
		SUDO_UID=1001 SUDO_GID=100 csmonctl snapshot -o /tmp/sudo
		step sudo secrets member /tmp/sudo

		# Snapshots with about 3 MiB of their own, and the C library, on a disk of 20 MiB.
		systemctl stop csmond
		mount -t tmpfs -o size=20M,mode=755 small $S
		run_padded() {
			mkdir /opt/$((++runs))
			cat "/usr/local/bin/$1" <(head -c "$2" /dev/urandom) > /opt/$runs/tool
			chmod +x /opt/$runs/tool
			/opt/$runs/tool "${@:3}"
		}
		crash() {
			start '[snapshot]' "quota = $1"
			run_padded null-crash 2500K
			await grep -Eq '"(saved|failed)": ?1' /run/csmon/stats.json
		}
		crash 8M
		for _ in 1 2 3 4; do
			run_padded planner 3M 1
			csmonctl snapshot > /dev/null 2> refused || break
		done
		crash 8M
		step beside ls $S
		crash 8M
		step evicted ls $S
		cp /run/csmon/stats.json evicted.json
		crash 1M
		step too-large ls -A $S
		cp /run/csmon/stats.json too-large.json
		step journal journalctl -u csmond -o cat --no-pager
	EOF
}

# line_of FILE TEXT
line_of() {
	grep -nF "$2" "$SOURCES/$1" | cut -d: -f1
}

@test "the board saw nothing wrong" {
	board_was_clean
}

@test "a crash in a library of 1.1 GB is saved with little of it read or written" {
	[ "$(du -sb "$SHARE/crash" | cut -f1)" -lt $((8 * MIB)) ]
	[ "$(< "$SHARE/bytes")" -lt $((100 * MIB)) ]
}

@test "its snapshot has the names, lines and inlined functions of what ran" {
	report "$SHARE/crash" --lines --inlined --comm engine
	holds '.missing_image == 0 and calls("engine::infer(engine::Tensor*)") == 10 and calls("rand@plt") == 64'
	holds --argjson line "$(line_of infer.cpp 'value = clamp')" \
		'any(.lines[]; (.file | endswith("/infer.cpp")) and .line == $line and .instructions >= 640)'
	holds 'any(.inlined[]; (.name | test("largest")) and (.in | test("infer")))'
	jq -S '.lines, .inlined' "$JSON" > "$BATS_TEST_TMPDIR/excerpt"
	install -D "$SHARE/whole.so" "$BATS_TEST_TMPDIR/root/opt/large/libengine.so"
	report "$SHARE/crash" --lines --inlined --comm engine --symfs "$BATS_TEST_TMPDIR/root"
	jq -S '.lines, .inlined' "$JSON" | diff - "$BATS_TEST_TMPDIR/excerpt"
	run -0 csmonctl annotate "$SHARE/crash" --function engine::infer
	[[ $output == *'abort@plt'* && $output == *'clamp(value * 31)'* ]]
}

@test "it names the function that faulted in its first instruction" {
	local place

	place=$(aarch64-linux-gnu-nm "$SHARE/whole.so" | awk '/T _ZN6engine11first_value/ { print $1 }' |
		aarch64-linux-gnu-addr2line -s -e "$SHARE/whole.so")
	[[ $place == prepare.cpp:[1-9]* ]]
	run -0 csmonctl dump --branches "$SHARE/crash"
	[[ ${lines[-1]} == *'data fault'*'engine::first_value'*"($place)" ]]
}

@test "a recording of it is small and exact, and says that coverage lacks what did not run" {
	[ "$(du -sb "$SHARE/recorded" | cut -f1)" -lt $((16 * MIB)) ]
	report "$SHARE/recorded"
	holds '.exact and calls("engine::infer(engine::Tensor*)") == 10'
	run -0 csmonctl export "$SHARE/recorded" --format lcov -o "$BATS_TEST_TMPDIR/lcov"
	[[ $output == *libengine.so*trimmed* ]]
	grep -q '^FNDA:10,.*infer' "$BATS_TEST_TMPDIR/lcov"
	run ! grep -q never_linked "$BATS_TEST_TMPDIR/lcov"
}

@test "with the whole file under --symfs, coverage has the functions that did not run" {
	install -D "$SHARE/whole.so" "$BATS_TEST_TMPDIR/root/opt/large/libengine.so"
	csmonctl export "$SHARE/recorded" --symfs "$BATS_TEST_TMPDIR/root" --format lcov -o "$BATS_TEST_TMPDIR/lcov"
	grep -q '^FNDA:0,.*never_linked' "$BATS_TEST_TMPDIR/lcov"
}

@test "Arm's own tool finds the code that ran in the parts of a file" {
	local start

	cd "$BATS_TEST_TMPDIR"
	sed -n 's/^name=//p' "$SHARE/recorded/trace.ini" |
		xargs -n 1 trc_pkt_lister -ss_dir "$SHARE/recorded" -decode_only -logstdout -src_name > listed
	start=$(jq -r '(.images | map(.name) | index("/opt/large/libengine.so")) as $n |
		first(.. | objects | select(.image == $n)) | .start' "$SHARE/recorded/csmon.json")
	start=$((start + 16#$(aarch64-linux-gnu-nm "$SHARE/whole.so" | awk '/T _ZN6engine5infer/ { print $1 }')))
	[ "$(grep -c "exec range=$(printf %#x "$start"):" listed)" -eq 10 ]
}

@test "two snapshots share the C library" {
	board_step links
	[ "$output" -eq 2 ]
}

@test "a member of group csmon gets only the files that it could read, by each route" {
	for route in stored own; do
		board_step $route-env
		[ "$output" = 'SECRET-hidden SECRET-later SECRET-mode SECRET-own' ]
		board_step $route-member
		[ "$output" = SECRET-own ]
		board_step $route-other
		[ -z "$output" ]
	done
	board_step sudo
	[ "$output" = SECRET-own ]
}

@test "root decodes private files, and a member is told why it cannot" {
	JSON=$SHARE/steps/report-env.out
	holds '([.functions[] | select(.name == "plan_route") | .object] | unique | length) == 4'
	holds 'all(.warnings[]; test("private") | not)'
	JSON=$SHARE/steps/report-member.out
	holds '[.functions[] | select(.name == "plan_route") | .object] == ["/opt/own/tool"]'
	for step in report-member report-other own-report; do
		board_step $step
		[ "$status" -eq 0 ]
		JSON=$SHARE/steps/$step.out
		holds '(.exact | not) and any(.warnings[]; test("/opt/hidden/tool.*private.*root"))'
	done
}

@test "users cannot fill the disk that automatic snapshots need" {
	grep -q 'keeps .* for automatic snapshots' "$SHARE/refused"
	board_step beside
	[ "$(grep -c auto-crash <<< "$output")" -eq 2 ]
	[ "$(grep -vc auto-crash <<< "$output")" -ge 2 ]
}

@test "what is removed or not saved is in the journal and in stats" {
	board_step evicted
	[[ $output != 0001-* && $(grep -c auto-crash <<< "$output") -eq 2 ]]
	cmp "$SHARE"/steps/{evicted,too-large}.out
	JSON=$SHARE/evicted.json
	holds '.snapshots | .saved == 1 and .removed == 1'
	JSON=$SHARE/too-large.json
	holds '.snapshots.failed == 1 and any(.warnings[]; test("snapshot.quota"))'
	board_step journal
	[[ $output == *'removed '*/0001-*'snapshot.quota'* && $output == *'larger than snapshot.quota'* ]]
}
