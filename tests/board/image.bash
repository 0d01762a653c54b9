# SPDX-License-Identifier: MIT
#
# What one boot needs, made afresh in $scratch: root disk, initial RAM disk and device tree.
# shellcheck disable=SC2154

BOOT_MODULES=(virtio_mmio virtio_blk virtio_console crc32c_generic ext4)
SPARE_MODULES=(loop overlay)
STOCK_MODULES=(coresight-{funnel,replicator,tmc,tpiu,etm4x,trbe})
SPARE_STOCK_MODULES=(coresight-stm stm_p_basic)

# Builds user space for the guest and installs it under $root.
install_csmon() {
	local build=$TOP/build/arm64 sysroot
	local -a make=(make -C "$TOP" -j "$(nproc)")

	sysroot=$(part_sysroot)
	lock "$build"
	if [ "$install" = all ]; then
		"${make[@]}" BUILD="$build" CC="${CROSS}gcc" SYSROOT="$sysroot" DESTDIR="$root" \
			PREFIX=/usr install
	fi
	"${make[@]}" BUILD="$build" CC="${CROSS}gcc" SYSROOT="$sysroot" programs
	cp -r "$build/programs/." "$root/usr/local/bin"
	"${CROSS}gcc" -O2 -Wall -Wextra -Werror -o "$root/usr/local/bin/boardctl" \
		"$BOARD/guest/boardctl.c"
}

# with_dependencies NAME...: the files of those that the kernel has as modules, in loading order.
with_dependencies() {
	local name file

	for name; do
		file=$(grep -m 1 -E "/${name//[-_]/[-_]}\.ko" "$scratch/module-files") || continue
		# shellcheck disable=SC2046
		with_dependencies $(modinfo -F depends "$file" | tr , ' ')
		echo "$file"
	done | awk '!seen[$0]++'
}

# copy_module FILE DESTINATION. The guest would be slow to decompress it.
copy_module() {
	xz -dcf "$1" > "$2"
}

install_modules() {
	local -a names=("${SPARE_MODULES[@]}")
	local file

	if [ "$install" != programs ]; then
		file=$(part_module "$kernel")
		"${CROSS}strip" --strip-debug -o "$modules/csmon.ko" "$file"
	fi
	[ -z "$stock_drivers" ] || names+=("${STOCK_MODULES[@]}" "${SPARE_STOCK_MODULES[@]}")
	for file in $(with_dependencies "${names[@]}"); do
		copy_module "$file" "$modules/$(basename "$file" .xz)"
	done
	depmod -b "$root" "${modules##*/}" 2> /dev/null
}

# What the guest does before the command.
write_setup() {
	echo "time_limit=$timeout"
	[ ! -d "$root/usr/lib/sysusers.d" ] || echo systemd-sysusers '2> /dev/null'
	[ ! -d "$root/usr/lib/tmpfiles.d" ] || echo systemd-tmpfiles --create
	[ -z "$stock_drivers" ] || echo modprobe -qa "${STOCK_MODULES[@]}"
}

# make_disk DIRECTORY IMAGE. The image is sparse, and its files belong to root.
make_disk() {
	fakeroot mke2fs -q -t ext4 -O ^has_journal,^metadata_csum,^resize_inode,uninit_bg -m 0 \
		-N 65536 -E nodiscard,lazy_itable_init -d "$1" "$2" 8G > /dev/null
}

make_root_disk() {
	local root=$scratch/root modules

	modules=$root/lib/modules/$(cut -d '"' -f 2 "$kdir/include/generated/utsrelease.h")
	cp -al "$base_root" "$root"
	mkdir -p "$modules"
	quietly "$TOP/build/arm64.log" install_csmon
	install_modules
	cp "$BOARD/guest/job" "$root/board"
	cp "$BOARD/guest/board.service" "$root/etc/systemd/system"
	write_setup > "$root/board/setup"
	printf '%s\n' "$command" > "$root/board/command"
	[ -z "$logs" ] || touch "$root/board/keep-logs"
	make_disk "$root" "$scratch/root.img"
	rm -rf "$root"
}

# QEMU's arm64 machine takes no table from a file, but Linux takes one from its initial RAM disk.
add_acpi_table() {
	install_missing_packages acpica-tools
	mkdir -p "$1/kernel/firmware/acpi"
	cpp -P -nostdinc -undef -x c "$BOARD/trees/$board.asl" > "$scratch/board.asl"
	quietly "$TOP/build/iasl.log" iasl -we -p "$1/kernel/firmware/acpi/ssdt" "$scratch/board.asl"
}

make_initrd() {
	local dir=$scratch/initrd file order=10

	mkdir -p "$dir"/{bin,dev,modules,root}
	cp "$base_root/bin/busybox" "$dir/bin"
	install "$BOARD/guest/init" "$dir"
	for file in $(with_dependencies "${BOOT_MODULES[@]}"); do
		copy_module "$file" "$dir/modules/$((order++)).ko"
	done
	[ -z "$uefi" ] || add_acpi_table "$dir"
	(cd "$dir" && find . | cpio --quiet -o -H newc -R 0:0) > "$scratch/initrd.cpio"
}

make_device_tree() {
	local source=$BOARD/trees/$board${static_links:+-static}.dts shipped=$scratch/shipped.dtb dir

	if [ -n "$dtb" ]; then
		cp "$dtb" "$scratch/board.dtb"
		return
	fi
	if [ "$board" = db410c ]; then
		dir=$(part_kernel "$DEFAULT_KERNEL")
		"$BOARD/trees/graft-coresight" "$source" \
			"$dir"/tree/usr/lib/linux-image-*/qcom/apq8016-sbc.dtb > "$scratch/grafted.dts"
		source=$scratch/grafted.dts
	fi
	"$TOP/dts/compile" "$source" "$shipped"
	if [ "$overlay" = none ]; then
		mv "$shipped" "$scratch/board.dtb"
	else
		"$TOP/dts/apply" "$overlay" "$shipped" "$scratch/board.dtb" ||
			die "cannot apply the overlay"
	fi
}

make_images() {
	mkdir -p "$TOP/build" "$scratch/empty"
	find -H "$module_dir" -name '*.ko' -o -name '*.ko.xz' > "$scratch/module-files"
	[ -n "$uefi" ] || make_device_tree
	make_root_disk
	make_initrd
	make_disk "${share:-$scratch/empty}" "$scratch/share.img"
}

# Copies back what the guest left in /share. It removes nothing.
return_share() {
	mkdir "$scratch/share"
	(cd "$scratch" && fakeroot debugfs -R "rdump / share" share.img 2>&1) | sed 1d >&2
	rm -rf "$scratch/share/lost+found"
	find "$scratch/share" -mindepth 1 -maxdepth 1 \
		-exec cp -a --remove-destination -t "$share" {} +
}
