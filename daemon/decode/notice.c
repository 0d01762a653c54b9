// SPDX-License-Identifier: MIT
#include "decode/notice.h"

#include "decode/frames.h"
#include "decode/opencsd/tree.h"

static const struct {
	const char *text;
	uint32_t needs;
} notices[NOTICES] = {
	[NOTICE_CODE_MISMATCH] = { "the trace does not fit the code in places: either it is damaged, or "
				   "an image is not what ran" },
	[NOTICE_FAST_ONLY] = { "trace that only OpenCSD can decode was skipped; "
			       "use --decoder auto" },
	[NOTICE_LONG_SYNC_INTERVAL] = { "trace that only OpenCSD can decode was skipped, because it lies "
					"too far from a sync point; use --decoder opencsd" },
	[NOTICE_REFUSED] = { "a stream was skipped because OpenCSD does not support its settings, "
			     "such as data trace" },
	[NOTICE_WRONG_LIBRARY] = { "trace was skipped because the installed OpenCSD is not the one that "
				   "csmon was built with; rebuild csmon" },
	[NOTICE_CONTEXT_ISA] = { "takes the wrong instruction set after a context packet that follows "
				 "a switch between Arm and Thumb code in speculative trace" },
	[NOTICE_ETE] = { "ETE trace off the fast path", OPENCSD_VERSION(1, 0, 0) },
	[NOTICE_ITM] = { "ITM trace", OPENCSD_VERSION(1, 7, 1) },
	[NOTICE_PAUTH_LR] = { "code with FEAT_PAuth_LR returns", OPENCSD_VERSION(1, 5, 1) },
	[NOTICE_CMPBR] = { "code with FEAT_CMPBR branches", OPENCSD_VERSION(1, 6, 0) },
	[NOTICE_POE2] = { "code with TEXIT instructions", OPENCSD_VERSION(1, 8, 0) },
	[NOTICE_LOOPS] = { "code with Armv8.1-M loops", OPENCSD_VERSION(1, 8, 0) },
	[NOTICE_SPECULATION] = { "this kind of speculative trace", OPENCSD_VERSION(1, 6, 1) },
};

bool notice_applies(enum notice notice)
{
	return opencsd_version() < notices[notice].needs;
}

void notice_give(enum notice notice, struct quality *quality)
{
	uint32_t needs = notices[notice].needs, have = opencsd_version();

	if (notice == NOTICE_CONTEXT_ISA) {
		quality_incomplete(quality, "OpenCSD %u.%u.%u %s, so counts may be wrong",
				   have >> 16, have >> 8 & 0xff, have & 0xff, notices[notice].text);
		return;
	}
	if (!needs) {
		quality_warn(quality, "%s", notices[notice].text);
		return;
	}
	quality_incomplete(quality,
			   "%s needs OpenCSD %u.%u.%u or later, but this is %u.%u.%u, so counts "
			   "may be wrong; build with OPENCSD=PREFIX of version 1.8.0",
			   notices[notice].text, needs >> 16, needs >> 8 & 0xff, needs & 0xff,
			   have >> 16, have >> 8 & 0xff, have & 0xff);
}

void notice_unverified(const char *comm, struct quality *quality)
{
	if (quality->nr_warnings < MAX_PATCH_WARNINGS)
		quality_warn(quality,
			     "%s ran JIT code in writable memory, which is taken to be unchanged "
			     "between two readings that agree; a jitdump gives exact counts",
			     comm);
}

void notice_never_synced(const uint64_t *ids, struct quality *quality)
{
	CLEANUP(free) char *text = trace_ids_text(ids);

	if (*text)
		quality_incomplete(
			quality,
			"the trace with ID %s has no sync point, so none of it can be decoded",
			text);
}
