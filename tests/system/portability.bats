#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# User space keeps to what Ubuntu 18.04 has. The oldest release that Debian's mirrors still serve
# stands in for it on arm64, with its own compiler, and the rest is checked by symbol version.
# tests/soak/gcc7.bats has the compiler itself.

TOP=$(readlink -f "$BATS_TEST_DIRNAME/../..")
OLDEST=bullseye

setup_file() {
	export SYSROOT OLD=$BUILD/$OLDEST
	local compiler

	SYSROOT=$("$TOP/tests/board/part" sysroot arm64 $OLDEST)
	compiler=$("$TOP/tests/board/part" kernel 5.10)/tree/usr/bin/aarch64-linux-gnu-gcc-10
	make -s -C "$TOP" -j "$(nproc)" BUILD="$OLD" CC="$compiler" SYSROOT="$SYSROOT" OPENCSD= \
		SANITIZE= CFLAGS=-O0 WERROR=1
}

# symbols --defined-only|--undefined-only PREFIX FILE...: "NAME VERSION", oldest version first.
symbols() {
	aarch64-linux-gnu-nm -D "$1" "${@:3}" | sed -n "s/.* \([^@]*\)@@\?$2\([0-9.]*\)$/\1 \2/p" |
		sort -u | sort -s -k 2,2V
}

# newer_than VERSION PREFIX LIBRARY...: what the programs use that was first released after it.
# The linker takes a function's newest version, but an older library has its older one.
newer_than() {
	local used=$BATS_TEST_TMPDIR/used first=$BATS_TEST_TMPDIR/first

	symbols --undefined-only "$2" "$OLD"/csmon{d,ctl} | cut -d ' ' -f 1 |
		sed 's/^fcntl64$/fcntl/' > "$used"
	[ -s "$used" ] || echo "nothing of $2 is used"
	(cd "$SYSROOT/usr/lib/aarch64-linux-gnu" && symbols --defined-only "$2" "${@:3}") |
		awk '!seen[$1]++' > "$first"
	{ cat "$first" && echo "~ $1"; } | sort -s -k 2,2V | sed '1,/^~ /d' | cut -d ' ' -f 1 |
		grep -xFf - "$used" || true
}

glibc_newer_than() {
	newer_than "$1" GLIBC_ libc.so.6 libm.so.6 libpthread.so.0 librt.so.1 libdl.so.2
}

@test "the programs that were built for the oldest Debian decode there" {
	[ -n "$TRACES" ] || skip "needs TRACES"
	run qemu-aarch64 -L "$SYSROOT" "$OLD/csmonctl" report "$TRACES/bubble" --decoder fast
	[ "$status" -eq 0 ]
	[ "$output" = "$(csmonctl report "$TRACES/bubble" --decoder fast)" ]
}

@test "the programs import no function newer than glibc 2.27" {
	run glibc_newer_than 2.27
	[ -z "$output" ]
	# This one came with 2.27.
	glibc_newer_than 2.26 | grep -x memfd_create
}

@test "the programs import no function newer than systemd 237" {
	run newer_than 237 LIBSYSTEMD_ libsystemd.so.0
	[ -z "$output" ]
	newer_than 220 LIBSYSTEMD_ libsystemd.so.0 | grep -x sd_event_new
}

@test "the programs import no function newer than elfutils 0.170 or protobuf-c 1.2" {
	run newer_than 0.170 ELFUTILS_ libdw.so.1
	[ -z "$output" ]
	run newer_than 1.2.1 LIBPROTOBUF_C_ libprotobuf-c.so.1
	[ -z "$output" ]
}

@test "libiberty's Rust demangler is linked in where it exists, but not required" {
	aarch64-linux-gnu-nm "$OLD/obj/daemon/symbols/names/demangle.o" | grep ' w rust_demangle_callback$'
	aarch64-linux-gnu-nm "$OLD/csmonctl" | grep ' T rust_demangle_callback$'
}
