#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# make deb for this machine. tests/soak/package.bats installs the arm64 packages on the board.

TOP=$(readlink -f "$BATS_TEST_DIRNAME/../..")

setup_file() {
	export DEBS=$BATS_FILE_TMPDIR/deb

	DEB_BUILD_OPTIONS="noopt noautodbgsym parallel=$(nproc)" \
		make -C "$TOP" deb BUILD="$BATS_FILE_TMPDIR" OPENCSD=
}

@test "lintian finds no error in the host's packages" {
	lintian --allow-root --fail-on error "$DEBS"/csmon{,-dkms}_*.deb
}

@test "the csmon package has the unit and a conffile, and does not depend on the module" {
	dpkg-deb -c "$DEBS"/csmon_*.deb | grep /lib/systemd/system/csmond.service
	[ "$(dpkg-deb -I "$DEBS"/csmon_*.deb conffiles)" = /etc/csmon/csmond.conf ]
	run dpkg-deb -f "$DEBS"/csmon_*.deb Depends
	[[ $output == *libopencsd* && $output == *libcapstone* && $output == *libfdt* && $output != *dkms* ]]
}

@test "csmon-dkms has every source of the module" {
	cd "$BATS_TEST_TMPDIR"
	dpkg-deb -x "$DEBS"/csmon-dkms_*.deb .
	cd "usr/src/csmon-$(csmond --version | cut -d ' ' -f 2)"
	grep -x "PACKAGE_VERSION=\"${PWD##*-}\"" dkms.conf
	(cd "$TOP" && find Kbuild kmod include -name Kbuild -o -name '*.[ch]' ! -name '*.mod.c') |
		xargs -I {} cmp {} "$TOP/{}"
}
