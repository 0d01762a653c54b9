# SPDX-License-Identifier: MIT
#
# The service's threads on this machine: their names and privileges, and running out of memory.
# shellcheck disable=SC2016

load report
load replay

FIXTURE=$BATS_TEST_DIRNAME/../fixtures/format-1

serve_with_pool() {
	serve --replay "$FIXTURE" --loop --rate 100K --set decode.budget=300%
	eventually holds '.instructions > 0'
}

thread_names() {
	cat "/proc/$DAEMON"/task/*/comm | sort | xargs
}

has_threads() {
	[ "$(thread_names)" = "$1" ]
}

@test "each of the service's threads has a name" {
	serve_with_pool
	eventually has_threads 'csmon-copy csmon-decode csmon-pool csmon-pool csmon-save csmon-user csmond'
}

@test "no thread but the main one keeps more than CAP_CHOWN and CAP_DAC_OVERRIDE" {
	[ "$(id -u)" -eq 0 ] || skip "only root has capabilities to give up"
	serve_with_pool
	eventually has_threads 'csmon-copy csmon-decode csmon-pool csmon-pool csmon-save csmon-user csmond'
	for task in "/proc/$DAEMON"/task/*; do
		[ "${task##*/}" != "$DAEMON" ] || continue
		eventually grep -qE $'^CapPrm:\t0*3$' "$task/status"
		grep -E $'^CapEff:\t0*3$' "$task/status"
		grep -E $'^CapBnd:\t0*3$' "$task/status"
		grep $'^NoNewPrivs:\t1$' "$task/status"
	done
}

@test "a reload neither decodes the backlog nor waits for it" {
	sample-snapshot "$BATS_TEST_TMPDIR/sample" 2M
	# So small a budget keeps the backlog full.
	serve --replay "$BATS_TEST_TMPDIR/sample" --loop --set decode.budget=0.1% --set 'watch w.function=f'
	eventually holds '.bytes.pending >= 3000000'
	before=$(jq .bytes.decoded "$JSON")
	for _ in 1 2 3 4 5; do
		ctl reload
	done
	after=$(jq .monotonic_ms "$JSON")
	eventually holds --argjson after "$after" '.monotonic_ms > $after'
	holds --argjson before "$before" '.bytes.decoded - $before < 4000000 and .bytes.pending >= 3000000'
}

@test "running out of memory is an abort, which the unit restarts after" {
	sample-snapshot "$BATS_TEST_TMPDIR/sample" 2M
	# With no --rate, history holds the bytes themselves.
	serve --replay "$BATS_TEST_TMPDIR/sample" --loop --set history.size=16G
	prlimit --pid "$DAEMON" --core=0 --as=$(($(awk '/^VmSize/ { print $2 }' "/proc/$DAEMON/status") * 1024 + 50000000))
	eventually grep 'out of memory' "$BATS_TEST_TMPDIR/log"
	status=0
	wait "$DAEMON" || status=$?
	DAEMON=
	[ "$(kill -l "$status")" = ABRT ]
	grep -x Restart=on-abnormal "$BATS_TEST_DIRNAME/../../daemon/csmond/csmond.service.in"
}
