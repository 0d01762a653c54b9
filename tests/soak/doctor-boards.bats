# SPDX-License-Identifier: MIT
#
# csmonctl doctor on what goes wrong with particular SoCs.
# shellcheck disable=SC2016

load ../system/board
load ../system/module
load ../system/report
load ../system/doctor

ORIN=$BATS_TEST_DIRNAME/../../dts/orin.dtso

setup_file() {
	# CPUs 2 and 3 have each other's units, and the second cluster the wrong port. The third is off.
	sed -e 's/ETM(27240000/ETM(SWAP/; s/ETM(27340000/ETM(27240000/; s/ETM(SWAP/ETM(27340000/' \
		-e 's/NUMBERED_INPUT(1, cluster1)/NUMBERED_INPUT(3, cluster1)/' \
		"$ORIN" > "$BATS_FILE_TMPDIR/mixed.dtso"
	boot mixed --board orin --cpus 5 --overlay "$BATS_FILE_TMPDIR/mixed.dtso" \
		--append kvm-arm.mode=nested <<- 'EOF'
		# 0xae01 is KVM_CREATE_VM.
		perl -e 'open(KVM, "+<", "/dev/kvm") && ioctl(KVM, 0xae01, 0) or die; open(UP, ">up");
			sleep' &
		await test -e up
		step json csmonctl doctor --json
		kill $!
		examine_with dma-error
		boardctl count sync-requests > sync-requests
	EOF
	sed '/iommus/d' "$ORIN" > "$BATS_FILE_TMPDIR/blocked.dtso"
	boot blocked --board orin --cpus 1 --overlay "$BATS_FILE_TMPDIR/blocked.dtso" <<- 'EOF'
		step json csmonctl doctor --json
	EOF
	boot tx2 --board tx2 --cpus 4 --overlay none <<- 'EOF'
		step json csmonctl doctor --json
		examine_with tpiu-stalls
	EOF
}

@test "the boards ran with no time-out, undefined access or kernel warning" {
	for name in mixed blocked tx2; do
		board_use "$name"
		board_was_clean
	done
}

@test "doctor names a trace unit that the tree gives to the wrong CPU" {
	fails_at mixed json 'device tree' \
		'etm@27340000 belongs to the core with MPIDR 0x3, but CPU 2 has MPIDR 0x2' 'cpu property'
	holds '.cpus | map(.result) == ["ok", "ok", "failed", "failed", "failed"]'
}

@test "doctor finds a cluster's port beside that of a cluster that is off" {
	board_use mixed
	json_step json
	holds '.corrections | map([.part, .described, .found]) == [["funnel@26020000", 3, 1]]'
}

@test "doctor warns of a KVM guest whose code would be traced" {
	board_use mixed
	json_step json
	holds 'any(.warnings[]; contains("KVM guest"))'
	board_use tx2
	json_step json
	holds 'all(.warnings[]; contains("KVM") | not)'
}

@test "no sink asks the trace units for sync points" {
	board_use mixed
	[ "$(< "$SHARE/sync-requests")" -eq 0 ]
}

@test "doctor tells an ETR that the SMMU does not know from one that it does" {
	fails_at blocked json DMA 'bus error' 'give it an iommus property'
	fails_at mixed dma-error 'device tree' MPIDR cpu
	holds '.cpus[0].failure | .stage == "DMA" and (.fix | contains("check the stream ID"))'
}

@test "a TX2 works with NVIDIA's tree, which gives no burst length and one port for all cores" {
	board_use tx2
	json_step json
	holds '.ok and (.cpus | map(.calls) == [10000, null, null, 10000]) and .power_losses > 0'
}

@test "doctor suspects the TPIU when a flush sticks behind a static replicator" {
	fails_at tx2 tpiu-stalls sink 'never ends a flush' 'TPIU that is not stopped may stall replicator'
}
