#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Public captures with their right answers, and the benchmark traces.
# shellcheck disable=SC2016,SC2034

load report
load corpus

@test "the corpus decodes to its expected counts, or names the OpenCSD version that it needs" {
	need CORPUS
	check_corpus csmonctl report
}

@test "the corpus decodes to its expected counts with OpenCSD alone" {
	need CORPUS
	check_corpus csmonctl report --decoder opencsd
}

@test "the fast path decodes new branch instructions without a warning about OpenCSD" {
	need CORPUS
	for name in feat_cmpbr pauth_lr pauth_lr_Rm texit-poe2 ete-ite-instr; do
		report "$CORPUS/$name"
		holds 'all(.streams[]; .decoder == "fast") and all(.warnings[]; test("OpenCSD") | not)'
	done
}

@test "any part of a PTM's unframed trace reads as a bare dump, as it does in its snapshot" {
	need CORPUS
	cp -rL --no-preserve=mode "$CORPUS/tc2-ptm-rstk-t32" "$BATS_TEST_TMPDIR/copy"
	cd "$BATS_TEST_TMPDIR/copy"
	for part in 2832:8192 5000:22884 12016:4096 12128:15756; do
		dd if="$CORPUS/tc2-ptm-rstk-t32/PTM_0_2.bin" of=PTM_0_2.bin status=none \
			iflag=skip_bytes,count_bytes skip="${part%:*}" count="${part#*:}"
		report .
		expected=$(jq .instructions "$JSON")
		report PTM_0_2.bin --core Cortex-A15 --image mem_Cortex-A15_0_0_VECTORS.bin@0x80000000 \
			--image mem_Cortex-A15_0_1_RO_CODE.bin@0x80000278
		holds ".instructions == $expected and .instructions > 20000"
	done
}

@test "the fast path agrees with OpenCSD range for range, however it is fed" {
	need CORPUS
	mapfile -t names < <(awk -F '\t' '
		NR > 1 { seen[$1]; if ($11 == "yes" && $4 != "ITM") newer[$1] }
		END { for (name in seen) if (!(name in newer)) print name }' "$CORPUS/expected.tsv")
	[ ${#names[@]} -gt 30 ]
	for name in "${names[@]}"; do
		decode-diff "$CORPUS/$name"
	done
}

@test "a timestamp stands at its marker, as OpenCSD reports that" {
	need CORPUS
	for name in ts_marker ts_bit64_set; do
		[ "$(decode-diff --times "$CORPUS/$name" | cut -d ' ' -f 1)" -gt \
			"$(decode-diff "$CORPUS/$name" | cut -d ' ' -f 1)" ]
	done
}

@test "each function of the benchmark traces is exact, framed and not, on any number of threads" {
	need TRACES
	for truth in "$TRACES"/*/truth.tsv; do
		trace=${truth%/*}
		for variant in "$trace 1" "$trace/raw 3"; do
			JSON=$BATS_TEST_TMPDIR/report.json
			check_truth "$trace" "${variant% *}" --threads "${variant##* }"
			holds '.exact and balanced'
		done
	done
}

# Copies a benchmark trace, and passes its program through a filter.
spoil_program() {
	cp -rL --no-preserve=mode "$TRACES/bubble" "$BATS_TEST_TMPDIR/copy"
	for file in "$TRACES"/bubble/elf/*; do
		"$@" < "$file" > "$BATS_TEST_TMPDIR/copy/elf/${file##*/}"
	done
	report "$BATS_TEST_TMPDIR/copy" || true
}

@test "decoding against the wrong program image yields gaps and few instructions" {
	need TRACES
	spoil_program tail -c +65
	holds '(.exact | not) and balanced and .gaps.bad_trace > 1000 and .instructions < 1000000'
	holds 'any(.warnings[]; test("does not fit"))'
}

@test "decoding against an image of zeros yields no instruction" {
	need TRACES
	spoil_program tr '\1-\377' '\0'
	holds '(.exact | not) and balanced and .missing_image > 0 and .instructions == 0'
}
