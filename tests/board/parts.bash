# SPDX-License-Identifier: MIT
#
# The parts of the board that are slow to make. Each part_NAME prints the path of its part,
# which it first builds if the cache has none made from the same inputs.

set -euo pipefail
shopt -s inherit_errexit

BOARD=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
TOP=${BOARD%/tests/board}
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/csmon
PATH=$PATH:/usr/sbin:/sbin
umask 022
# The caller may be a make with a BUILD or CC of its own.
unset MAKEFLAGS MFLAGS MAKELEVEL CC CFLAGS LDFLAGS SANITIZE OPENCSD

# The guest is the release of the cross compiler; its perf is the one for Linux 6.12.
GUEST_RELEASE=bookworm
PERF_RELEASE=trixie
PYTHON_RELEASE=trixie
DEFAULT_KERNEL=6.12
CROSS=aarch64-linux-gnu-

# shellcheck source=tests/board/debian.bash
. "$BOARD/debian.bash"

die() {
	echo "board: $*" >&2
	exit 125
}

# Holds the lock named after a path until the calling shell or subshell ends.
lock() {
	local fd

	mkdir -p "${1%/*}"
	exec {fd}> "$1.lock"
	flock "$fd"
}

digest() {
	sha256sum | cut -c 1-16
}

# quietly LOG COMMAND...: shows the command's output only if it fails.
quietly() {
	local log=$1 status

	shift
	# Not "if COMMAND", which would switch off "set -e" inside it.
	set +e
	(
		set -e
		"$@"
	) > "$log" 2>&1
	status=$?
	set -e
	[ "$status" -ne 0 ] || return 0
	tail -n 40 "$log" >&2
	die "$1 failed; all its output is in $log"
}

# install_missing_packages [PACKAGE]...
# shellcheck disable=SC2120
install_missing_packages() (
	lock "$CACHE/packages"
	"$TOP/tests/install-packages" "$@"
)

# cached NAME INPUTS BUILDER ARGUMENT...: runs "BUILDER DIR ARGUMENT..." once, and prints DIR.
cached() (
	local name=$1 inputs=$2 builder=$3 dir

	shift 3
	dir=$CACHE/$name-$({ echo "$inputs" "$@" && declare -f "$builder"; } | digest)
	lock "$dir"
	if [ ! -e "$dir.done" ]; then
		install_missing_packages
		echo "board: building $name" >&2
		rm -rf "$dir"
		mkdir "$dir"
		quietly "$dir.log" "$builder" "$dir" "$@"
		touch "$dir.done"
	fi
	echo "$dir"
)

# unpackers [FUNCTION]...: the code that shapes a part made of packages, as an input of that part.
unpackers() {
	declare -f unpack confine_links copy_libraries transplant "$@"
}

QEMU_OPTIONS=(
	--target-list=aarch64-softmmu --without-default-features --without-default-devices
	--with-devices-aarch64=board --enable-tcg --enable-fdt=system --enable-trace-backends=nop
	--disable-debug-info --disable-qom-cast-debug --disable-werror --disable-install-blobs
	--with-git-submodules=ignore --meson=meson
)

# copy_models QEMU_SOURCE. A file that has not changed keeps its time, and is not compiled again.
copy_models() (
	cd "$BOARD/qemu"
	for file in *.[ch] unit/*.[ch] meson.build; do
		install -C -D -m 644 "$file" "$1/hw/arm/coresight/$file"
	done
)

configure_qemu() (
	cd "$1"
	private_apt bookworm source apt-get source --download-only qemu
	dpkg-source --no-copy -x qemu_*.dsc source
	rm qemu_*
	cat "$BOARD"/qemu/*.patch | patch -d source -p1
	cp "$BOARD/qemu/devices.mak" source/configs/devices/aarch64-softmmu/board.mak
	copy_models "$1/source"
	mkdir build
	cd build
	../source/configure "${QEMU_OPTIONS[@]}"
)

# One build tree serves every version of the models, so that a change to one takes seconds.
build_qemu() {
	local tree

	tree=$(cached qemu-tree "$(cat "$BOARD"/qemu/{*.patch,devices.mak}) ${QEMU_OPTIONS[*]}" \
		configure_qemu)
	lock "$tree"
	copy_models "$tree/source"
	nice ninja -C "$tree/build" -j "$(nproc)" qemu-system-aarch64
	cp "$tree/build/qemu-system-aarch64" "$1"
}

part_qemu() {
	local dir

	dir=$(cached qemu "$(cat "$BOARD"/qemu/{,unit/}*.*) ${QEMU_OPTIONS[*]}" build_qemu)
	echo "$dir/qemu-system-aarch64"
}

build_uefi() {
	unpack "$1/root" "$GUEST_RELEASE" "$HOST_ARCH" alone qemu-efi-aarch64
	cp "$1/root/usr/share/qemu-efi-aarch64/QEMU_EFI.fd" "$1"
	rm -rf "$1/root"
}

part_uefi() {
	local dir

	dir=$(cached uefi "$GUEST_RELEASE $(unpackers)" build_uefi)
	echo "$dir/QEMU_EFI.fd"
}

build_sysroot() {
	unpack "$1" "$2" "$3" with-dependencies "${@:4}"
	confine_links "$1"
}

# part_sysroot [ARCH [RELEASE]]: the headers and libraries that csmon and its tests build with.
part_sysroot() {
	local arch=${1:-arm64} release=${2:-$GUEST_RELEASE} libstdcxx=12

	case $release in
	bullseye) libstdcxx=10 ;;
	trixie) libstdcxx=14 ;;
	esac
	cached "sysroot-$release-$arch" "$(unpackers)" build_sysroot "$release" "$arch" \
		libc6-dev "libstdc++-$libstdcxx-dev" lib{opencsd,nl-genl-3,systemd,dw,elf,iberty}-dev \
		lib{jansson,cap,zstd,capstone,ncurses,protobuf-c,cmocka,fdt}-dev uthash-dev zlib1g-dev
}

build_perf() {
	unpack "$1/root" "$PERF_RELEASE" "$2" with-dependencies linux-perf
	confine_links "$1/root"
	cp "$1/root/usr/bin/perf" "$1"
	transplant "$1/root" "$1/perf" "$1/lib" "${3:-}"
	rm -rf "$1/root"
}

# A perf for this machine that reads what the guest's records. Debian 12's own is too old.
part_perf() {
	local dir

	dir=$(cached "perf-$HOST_ARCH" "$PERF_RELEASE $(unpackers)" build_perf "$HOST_ARCH")
	echo "$dir/perf"
}

build_python() {
	local root=$1/root name

	unpack "$root" "$PYTHON_RELEASE" arm64 with-dependencies python3.13-minimal libpython3.13
	confine_links "$root"
	mkdir "$1/bin" "$1/lib"
	mv "$root/usr/lib/python3.13" "$1/lib"
	unpack "$root" "$PYTHON_RELEASE" arm64 alone python3-greenlet libstdc++6
	mv "$root/usr/lib/python3/dist-packages/greenlet" "$1/lib/python3.13"
	cp -L "$root"/usr/lib/*/lib{stdc++.so.6,gcc_s.so.1} "$1/lib"
	cp "$root/usr/bin/python3.13" "$1/bin/python3"
	# The same interpreter as other distributions build it: a main() and a shared library.
	"${CROSS}gcc" -O2 -o "$1/bin/python3-shared" -Wl,--allow-shlib-undefined -xc - -xnone \
		"$root"/usr/lib/*/libpython3.13.so.1.0 <<< 'int Py_BytesMain(int, char **);
		int main(int argc, char **argv) { return Py_BytesMain(argc, argv); }'
	for name in "$1"/bin/*; do
		transplant "$root" "$name" "$1/lib" /share/python/lib
	done
	rm -rf "$root"
}

# A Python that has perf trampolines, which runs once it is copied to /share/python.
part_python() {
	cached python "$PYTHON_RELEASE $(unpackers)" build_python
}

# Leaves only the journal to start at boot: each unit and generator costs up to a second.
trim_systemd() {
	local units=$1/usr/lib/systemd/system

	rm -rf "$1"/usr/lib/{systemd/system-generators,sysusers.d,tmpfiles.d} "$units"/*.wants
	mkdir "$units/sysinit.target.wants"
	ln -s ../systemd-journald.service "$units/sysinit.target.wants"
	ln -s /dev/null "$1/etc/systemd/system/tmp.mount"
	ln -s /dev/null "$1/etc/systemd/system/systemd-journald-audit.socket"
	echo 0123456789abcdef0123456789abcdef > "$1/etc/machine-id"
}

# No maintainer script runs, so this does the little that they would.
build_root() {
	local root=$1

	unpack "$root" "$GUEST_RELEASE" arm64 with-dependencies base-{files,passwd} bash dash \
		coreutils diffutils findutils grep sed mawk tar gzip util-linux mount procps kmod \
		libc-bin ncurses-base systemd busybox-static jq strace libopencsd1 libstdc++6 \
		lib{nl-genl-3-200,dw1,jansson4,cap2,zstd1,capstone4,ncursesw6,protobuf-c1,cmocka0,fdt1}
	mkdir -p "$root"/{share,board,opt,usr/local/bin,var/tmp}
	chmod 1777 "$root"/{tmp,var/tmp}
	ln -s mawk "$root/usr/bin/awk"
	ln -s /run "$root/var/run" 2> /dev/null || true
	cp "$root/usr/share/base-passwd/passwd.master" "$root/etc/passwd"
	cp "$root/usr/share/base-passwd/group.master" "$root/etc/group"
	echo board > "$root/etc/hostname"
	rm -rf "$root"/usr/lib/*/gconv
	trim_systemd "$root"

	build_perf "$root/opt/perf" arm64 /opt/perf/lib
	ln -s /opt/perf/perf "$root/usr/bin/perf"
}

part_root() {
	cached root "$GUEST_RELEASE $PERF_RELEASE $(unpackers trim_systemd build_perf)" build_root
}

is_build_dir() {
	[[ $1 == */* || -d $1 ]]
}

# kernel_source VERSION: the release that has it, and what follows "linux-image-" there.
kernel_source() {
	case $1 in
	5.10) echo bullseye arm64 ;;
	6.1) echo bookworm arm64 ;;
	6.12) echo bookworm 6.12-arm64 ;;
	rt) echo bookworm 6.12-rt-arm64 ;;
	newest) echo trixie-backports arm64 ;;
	*) die "no kernel '$1': give 5.10, 6.1, 6.12, rt, newest, debug or a kernel's build directory" ;;
	esac
}

# Leaves Image, modules/ and build/. The headers come with the kbuild tools and the compiler
# that built the kernel, as programs for this machine.
build_kernel() {
	local dir=$1 release=$2 tree=$1/tree headers version common kbuild gcc program
	local -a pieces

	headers=$(dependency "$release" arm64 "linux-headers-$3" '^linux-headers-[0-9]')
	version=${headers#linux-headers-}
	common=$(dependency "$release" arm64 "$headers" '^linux-headers-.*-common')
	kbuild=$(dependency "$release" arm64 "$headers" '^linux-kbuild-')
	gcc=$(dependency "$release" arm64 "$headers" '^gcc-[0-9]+' | cut -d - -f 1,2)
	# Newer releases split the image package into several.
	mapfile -t pieces < <(dependency "$release" arm64 "linux-image-$version" "-${version/+/.}")
	unpack "$tree" "$release" arm64 alone "linux-image-$version" "${pieces[@]}" "$headers" "$common"
	unpack "$tree" "$release" "$HOST_ARCH" with-dependencies "$kbuild" "$gcc-aarch64-linux-gnu"
	confine_links "$tree"

	find "$tree" -type f -executable -regex '.*\(aarch64-linux-gnu\|linux-kbuild\).*' |
		while read -r program; do
			! patchelf --print-interpreter "$program" > /dev/null 2>&1 ||
				[[ $program == */usr/aarch64-linux-gnu/* ]] ||
				transplant "$tree" "$program" "$dir/lib"
		done

	find "$tree" -type f -name 'vmlinuz*' -exec cp {} "$dir/Image" \;
	ln -s "$tree/lib/modules/$version" "$dir/modules"
	ln -s "$tree/usr/src/$headers" "$dir/build"
	sed -i "s|/usr/src/|$tree&|" "$dir/build/Makefile"
	cat > "$dir/build/.kernelvariables" <<- EOF
		override ARCH = arm64
		override KERNELRELEASE = $version
		override CROSS_COMPILE = $tree/usr/bin/aarch64-linux-gnu-
		override CC = \$(CROSS_COMPILE)$gcc
	EOF
	# With vmlinux there, kbuild wants pahole, to add BTF to each module.
	rm -f "$dir/build/vmlinux"
}

# Leaves the same, from Debian's source. Kconfig drops an option without a word, so each is checked.
build_debug_kernel() {
	local -a make=(make -C "$1/source" O="$1/build" ARCH=arm64 CROSS_COMPILE="$CROSS")

	"$TOP/tests/install-packages" bc bison flex
	unpack "$1/package" "$GUEST_RELEASE" arm64 alone "linux-source-$DEFAULT_KERNEL"
	mkdir "$1"/{source,modules}
	tar -xf "$1"/package/usr/src/linux-source-*.tar.xz -C "$1/source" --strip-components 1
	rm -rf "$1/package"
	"${make[@]}" KCONFIG_ALLCONFIG="$BOARD/debug.config" allnoconfig
	! grep ^CONFIG "$BOARD/debug.config" | grep -vxFf "$1/build/.config" ||
		die "the kernel did not take those options"
	nice "${make[@]}" -j "$(nproc)" Image modules
	cp "$1/build/arch/arm64/boot/Image" "$1"
}

part_kernel() {
	local version=${1:-$DEFAULT_KERNEL} source

	if [ "$version" = debug ]; then
		cached linux-debug "$(cat "$BOARD/debug.config") $DEFAULT_KERNEL" build_debug_kernel
		return
	fi
	source=$(kernel_source "$version")
	# shellcheck disable=SC2086
	cached "linux-$version" "$(unpackers)" build_kernel $source
}

part_kdir() {
	local dir

	dir=$(part_kernel "$@")
	readlink -f "$dir/build"
}

# build_module DIR KDIR [MAKE_ARGUMENT]...
build_module() {
	make -C "$TOP" -j "$(nproc)" BUILD="$1" KDIR="$2" ARCH=arm64 CROSS_COMPILE="$CROSS" "${@:3}" kmod
}

# part_module [VERSION|BUILD_DIR]: csmon.ko. With Debian's kernels, any warning is an error.
part_module() (
	local kernel=${1:-$DEFAULT_KERNEL} kdir dir
	local -a strict=()

	if is_build_dir "$kernel"; then
		kdir=$(readlink -f "$kernel")
	else
		kdir=$(part_kdir "$kernel") strict=(W=1 KCFLAGS=-Werror)
	fi
	dir=$TOP/build/arm64/linux-$(digest <<< "$kdir")
	lock "$dir"
	quietly "$dir.log" build_module "$dir" "$kdir" "${strict[@]}"
	# The warnings of modpost, which -Werror does not reach.
	if [ ${#strict[@]} -gt 0 ] && grep 'WARNING:' "$dir.log" >&2; then
		rm -rf "$dir"
		die "the module does not build cleanly for Linux $kernel"
	fi
	echo "$dir/kmod/csmon.ko"
)
