#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Debug information in each of its forms: every instruction's lines and inlined functions, beside
# those of llvm-addr2line.

bats_require_minimum_version 1.5.0
load source

setup_file() {
	cd "$BATS_FILE_TMPDIR" || return
	compile gcc filter.c filter
	compile gcc motor.cpp motor
}

setup() {
	cd "$BATS_TEST_TMPDIR" || return
	cp "$BATS_FILE_TMPDIR"/{filter,motor} .
	export DEBUGINFOD_CACHE_PATH=$PWD/cache
}

# addresses PROGRAM
addresses() {
	llvm-objdump -d -j .text "$1" | sed -n 's/^ *\([0-9a-f]*\): .*/0x\1/p'
}

# Leaves the addresses and the lines of addr2line's output, with the last part of each path.
places() {
	awk '/^0x/ { sub(/^0x0*/, ""); print; row = 0; next }
		row++ % 2 { sub(/ \(discr.*/, ""); sub(/.*\//, ""); sub(/.*:0$/, "none"); print }'
}

# same_places TRUTH PROGRAM [SYMFS]: PROGRAM is the same code as TRUTH, which has all its DWARF.
same_places() {
	addresses "$1" > all
	llvm-addr2line -aif -e "$1" < all | places > expected
	source-frames "${@:2}" < all 2> problems | places > got
	diff expected got
	[ "$(grep -c : got)" -gt 100 ]
	[ ! -s problems ]
}

# by_id FILE: its place in the directory "root", which is made.
by_id() {
	local id

	id=$(build_id "$1")
	mkdir -p "root/.build-id/${id:0:2}"
	echo "root/.build-id/${id:0:2}/${id:2}.debug"
}

@test "GCC's and Clang's DWARF 2 to 5, 64-bit, compressed and from LTO" {
	for options in -gdwarf-{2,3,4,5} -gdwarf64 -gz=zlib{,-gnu} -flto "-gno-as-loc-support -gdwarf-4"; do
		# shellcheck disable=SC2086
		compile gcc filter.c program $options
		aarch64-linux-gnu-objcopy --decompress-debug-sections program plain
		same_places plain program
	done
	for options in -gdwarf-{4,5} "-gline-tables-only -fuse-ld=lld -flto"; do
		# shellcheck disable=SC2086
		compile clang filter.c program $options
		same_places program program
	done
	same_places motor motor
}

@test "Thumb code" {
	clang --target=thumbv7-linux-gnueabihf -I /usr/aarch64-linux-gnu/include -O2 -g -fPIC -shared \
		-nostdlib -fuse-ld=lld -o program "$SOURCES/filter.c"
	same_places program program
}

@test "the lines of a function that the linker discarded do not cover real code" {
	{
		echo 'volatile int sink; void unused(void) {'
		seq -f 'sink += %g;' 2000
		echo '}'
	} > unused.h
	compile gcc filter.c program -include "$PWD/unused.h" -ffunction-sections -Wl,--gc-sections
	addresses program | source-frames program > got
	run -1 grep unused.h got
	[ "$(grep -c 'filter.c:[1-9]' got)" -gt 100 ]
}

@test "a debug file is found by its link, its build ID and in debuginfod's cache" {
	mkdir .debug
	aarch64-linux-gnu-objcopy --only-keep-debug --compress-debug-sections filter .debug/filter.dbg
	aarch64-linux-gnu-objcopy --strip-all --add-gnu-debuglink .debug/filter.dbg filter stripped
	same_places filter "$PWD/stripped" /
	mv .debug/filter.dbg "$(by_id filter)"
	same_places filter stripped root
	mkdir -p "cache/$(build_id filter)"
	mv "$(by_id filter)" "cache/$(build_id filter)/debuginfo"
	same_places filter stripped
	mkdir xdg
	mv cache xdg/debuginfod_client
	unset DEBUGINFOD_CACHE_PATH
	HOME=$PWD XDG_CACHE_HOME=$PWD/xdg same_places filter stripped

	# That of another build is not used.
	aarch64-linux-gnu-objcopy --only-keep-debug motor "$(by_id filter)"
	addresses filter | HOME=$PWD source-frames stripped root > got
	run -1 grep ':[1-9]' got
}

@test "dwz's shared file gives the names of inlined functions, and its lack is reported" {
	addresses motor > all
	source-frames motor < all > whole
	cp motor first
	cp motor second
	dwz -m common -M ../common first second
	mkdir bin
	mv first bin
	diff whole <(source-frames "$PWD/bin/first" / < all)

	mv common "$(by_id common)"
	aarch64-linux-gnu-objcopy --only-keep-debug bin/first "$(by_id motor)"
	aarch64-linux-gnu-strip -o stripped motor
	diff whole <(source-frames stripped root < all)

	run -0 source-frames second < all
	[[ $output == *"dwz file"*missing* ]]
}

@test "MiniDebugInfo names the local functions of a stripped program" {
	local address

	address=$(nm filter | sed -n 's/ t refill$//p')
	aarch64-linux-gnu-objcopy --only-keep-debug filter mini
	aarch64-linux-gnu-objcopy --strip-all --keep-symbol refill mini
	xz mini
	aarch64-linux-gnu-objcopy --strip-all --add-section .gnu_debugdata=mini.xz filter stripped
	source-frames stripped <<< "$address" | grep -x refill

	truncate -s -40 mini.xz
	aarch64-linux-gnu-objcopy --strip-all --add-section .gnu_debugdata=mini.xz filter stripped
	run -0 source-frames stripped <<< "$address"
	[[ $output == *"MiniDebugInfo of stripped is damaged"*sub_* ]]
}

@test "split DWARF gives lines, and says why it has no inlined functions" {
	compile gcc filter.c program -gsplit-dwarf
	run -0 source-frames program < <(addresses program)
	[[ $output == *"filter.c:$(line_of filter.c "64 calls")"* && $output == *".dwo files"* ]]
}

@test "a line table that is cut short or zeroed is reported" {
	aarch64-linux-gnu-objcopy --dump-section .debug_line=table filter
	head -c -20 table > short
	head -c "$(stat -c %s table)" /dev/zero > zeros
	for table in short zeros; do
		aarch64-linux-gnu-objcopy --update-section .debug_line=$table filter damaged
		run -0 source-frames damaged < <(addresses filter)
		[[ $output == *"a line table in it is missing, damaged"* ]]
	done
}
