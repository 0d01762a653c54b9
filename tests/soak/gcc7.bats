#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# User space builds without a warning with Ubuntu 18.04's compiler, and old headers and libraries.
# There is no such compiler for arm64 to be had, so this one is for x86-64. tests/system/portability.bats
# checks an arm64 build by symbol version.

TOP=$(readlink -f "$BATS_TEST_DIRNAME/../..")

setup_file() {
	export OLD=$BUILD/gcc7 TOOLCHAIN='' WHY=''

	if [ "$(uname -m)" != x86_64 ]; then
		WHY="needs an x86-64 machine"
	elif ! command -v micromamba; then
		WHY="needs micromamba, to install gcc 7 from conda-forge"
	else
		TOOLCHAIN=$("$BATS_TEST_DIRNAME/gcc7-toolchain")
	fi
}

setup() {
	[ -z "$WHY" ] || skip "$WHY"
	GCC=$TOOLCHAIN/env/bin/x86_64-conda-linux-gnu-gcc
	# Linux 4.8 gave this padding of struct perf_event_attr a use.
	CPP=(-isystem "$TOOLCHAIN/env/include" -idirafter "$TOOLCHAIN/other-headers"
		-Dsample_max_stack=__reserved_3)
}

# This machine's libraries need its own C library, which is also the one that runs the programs.
build() {
	local -a link=(-L"$TOOLCHAIN"/env/{lib,x86_64-conda-linux-gnu/sysroot/usr/lib64}
		-L/usr/lib/x86_64-linux-gnu -Xlinker --allow-shlib-undefined)

	make -s -k -C "$TOP" -j "$(nproc)" BUILD="$OLD" CC="$GCC" CPPFLAGS="${CPP[*]}" \
		LDFLAGS="${link[*]}" CFLAGS=-O2 OPENCSD= SANITIZE= WERROR=1 > /dev/null
}

# compiles HEADER CONDITION
compiles() {
	printf '#include <%s>\n_Static_assert(%s, "");\n' "$1" "$2" |
		"$GCC" "${CPP[@]}" -fsyntax-only -x c -
}

@test "the toolchain is old, and does not fall back on this machine's headers" {
	compiles features.h '__GNUC__ == 7 && __GLIBC_MINOR__ <= 28'
	compiles linux/version.h 'LINUX_VERSION_CODE <= KERNEL_VERSION(4, 15, 0)'
	compiles jansson.h 'JANSSON_VERSION_HEX <= 0x020b00'
	compiles zstd.h 'ZSTD_VERSION_NUMBER == 10303'
	compiles elfutils/version.h '_ELFUTILS_VERSION <= 173'
	run compiles linux/openat2.h 1
	[[ $output == *'No such file'* ]]
}

@test "gcc 7 builds both programs with no warning" {
	build
	"$OLD/csmond" --version
}

@test "what gcc 7 has built decodes as the usual build does" {
	local -a inputs=("$TOP"/tests/fixtures/format-[12] ${TRACES:+"$TRACES/sqlite"})

	for input in "${inputs[@]}"; do
		csmonctl report --json "$input" | jq -S . > "$BATS_TEST_TMPDIR/usual"
		"$OLD/csmonctl" report --json "$input" | jq -S . > "$BATS_TEST_TMPDIR/old"
		jq -e '.instructions > 0' "$BATS_TEST_TMPDIR/old"
		diff "$BATS_TEST_TMPDIR"/{usual,old}
	done
}

# Ubuntu 18.04 has uthash 2.0.2, and conda-forge has none.
@test "no macro that uthash 2.0.2 leaves without parentheses is given an expression" {
	run grep -rnE 'HASH_(ADD|REPLACE)_STR\([^,]*,[^,]*, *[*&]' "$TOP/daemon"
	[ "$status" -eq 1 ]
}
