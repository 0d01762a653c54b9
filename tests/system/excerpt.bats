# SPDX-License-Identifier: MIT
#
# An excerpt gives each instruction the names and lines that libdw finds in the whole file, however
# that was built.

SOURCES=$BATS_TEST_DIRNAME/../programs/large

setup() {
	cd "$BATS_TEST_TMPDIR" || return
}

# build COMPILER FLAG...
build() {
	"$@" -O2 -g -ffunction-sections -Wl,--gc-sections -o program "$SOURCES"/*.cpp
}

# With every function, and with a third of them, which must take less room.
same_as_whole() {
	local lines inlined size fewer smaller

	excerpt-check program 1 > all
	excerpt-check program 3 > some
	read -r lines inlined _ size < all
	read -r fewer _ _ smaller < some
	((lines > 200 && inlined > 100 && fewer < lines && smaller < size))
}

@test "an excerpt of GCC's DWARF 5 equals the whole, and LLVM reads it alike" {
	build aarch64-linux-gnu-g++
	same_as_whole
	excerpt-check program 1 excerpt.debug
	read -r start size < <(aarch64-linux-gnu-nm -S program | awk '/engine5infer/ { print $1, $2 }')
	seq $((16#$start)) 4 $((16#$start + 16#$size - 4)) > addresses
	llvm-symbolizer --inlines --output-style=GNU -e program < addresses | sed 's/ (discr.*//' > expected
	llvm-symbolizer --inlines --output-style=GNU -e excerpt.debug < addresses > got
	grep -q 'engine.h:[1-9][0-9]*$' got
	diff expected got
}

@test "an excerpt of compressed DWARF equals the whole, in each style and in a separate file" {
	build aarch64-linux-gnu-g++ -gdwarf-4 -gz=zlib
	same_as_whole
	aarch64-linux-gnu-objcopy --only-keep-debug --compress-debug-sections=zlib-gnu program program.debug
	aarch64-linux-gnu-objcopy --strip-all --add-gnu-debuglink=program.debug program
	same_as_whole
}

@test "an excerpt of DWARF 2, and of 64-bit DWARF with type units, equals the whole" {
	build aarch64-linux-gnu-g++ -gdwarf-2
	same_as_whole
	build aarch64-linux-gnu-g++ -gdwarf64 -fdebug-types-section
	same_as_whole
}

@test "an excerpt has the names that link-time optimisation puts in other units" {
	build aarch64-linux-gnu-g++ -flto
	same_as_whole
}

@test "an excerpt has the names that dwz moves to a shared file" {
	build aarch64-linux-gnu-g++
	cp program other
	dwz -m "$PWD/shared.debug" program other
	same_as_whole
}

@test "an excerpt of Clang's DWARF 5 equals the whole" {
	build clang++ --target=aarch64-linux-gnu -fuse-ld=lld
	same_as_whole
}

@test "megabytes of DWARF give the same excerpt whether plain, zlib or zstd" {
	cp "$(command -v csmonctl)" plain
	excerpt-check plain 40 plain.debug
	objcopy --compress-debug-sections=zlib plain zlib
	excerpt-check zlib 40 zlib.debug
	cmp plain.debug zlib.debug
	[ -s plain.debug ]
	objcopy --compress-debug-sections=zstd plain zstd || skip "objcopy has no zstd"
	# libdw may lack zstd, and then has nothing to compare with.
	run excerpt-check zstd 40 zstd.debug
	cmp plain.debug zstd.debug
}
