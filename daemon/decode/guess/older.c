// SPDX-License-Identifier: MIT
/*
 * ETMv3, PTM and ITM share a sync point, and nearly any bytes are packets of the first two.  But
 * with wrong settings, the addresses in those packets are all over the place.
 */
#include "decode/guess/guess.h"

#include "decode/opencsd/tree.h"

/* Those of a Cortex-A7 and a Cortex-A15, and what a Cortex-M4 has in place of the first. */
#define ETM3_IDR 0x410cf250u
#define ETM3_CCER 0x344008f2u
#define PTM_IDR 0x411cf312u
#define PTM_CCER 0x34c01ac2u
#define M_PROFILE_IDR 0x4114f250u

#define CR_CYCLES (1u << 12)
#define CR_CONTEXTID (3u << 14)
#define CR_TIMESTAMPS (1u << 28)
#define CR_RETURN_STACK (1u << 29)

#define CANDIDATES 8
#define SAMPLE_MAX (64 * KIB)
/* Code is in few parts of the address space of this size. */
#define PART_SHIFT 22
#define ERROR_COST 4
/* With more errors, it is something else. */
#define PACKETS_PER_ERROR 16

struct trial {
	enum protocol protocol;
	bool counts_cycles;
	size_t packets, syncs, errors, parts;
	bool in_part[1 << (32 - PART_SHIFT)];
};

static void note_address(struct trial *trial, const ocsd_pkt_vaddr *address)
{
	bool *seen = &trial->in_part[(uint32_t)address->val >> PART_SHIFT];

	trial->parts += !*seen;
	*seen = true;
}

static void on_packet(const void *context, ocsd_datapath_op_t op, ocsd_trc_index_t index,
		      const void *packet, uint32_t len, const uint8_t *bytes)
{
	struct trial *trial = (struct trial *)context;
	const ocsd_etmv3_pkt *etm3 = packet;
	const ocsd_ptm_pkt *ptm = packet;
	bool is_sync;

	if (op != OCSD_OP_DATA)
		return;
	trial->packets++;
	if (trial->protocol == PROTOCOL_PTM) {
		is_sync = ptm->type == PTM_PKT_I_SYNC;
		trial->errors += ptm->type >= PTM_PKT_BAD_SEQUENCE;
		if (is_sync || (trial->syncs && ptm->type == PTM_PKT_BRANCH_ADDRESS))
			note_address(trial, &ptm->addr);
	} else {
		is_sync = etm3->type == ETM3_PKT_I_SYNC || etm3->type == ETM3_PKT_I_SYNC_CYCLE;
		trial->errors += etm3->type >= ETM3_PKT_BAD_SEQUENCE;
		if (etm3->type == ETM3_PKT_I_SYNC_CYCLE || etm3->type == ETM3_PKT_CYCLE_COUNT)
			trial->errors += !trial->counts_cycles;
		if (is_sync || (trial->syncs && etm3->type == ETM3_PKT_BRANCH_ADDRESS))
			note_address(trial, &etm3->addr);
	}
	trial->syncs += is_sync;
}

/* Lower is better.  SIZE_MAX if it is no instruction trace under these settings. */
static size_t cost_of(const struct queue *sample, const struct trace_stream *unit)
{
	struct trial trial = { unit->protocol, unit->regs[ETMCR] & CR_CYCLES };
	struct tree_callbacks callbacks = { .packet = on_packet, .context = &trial };
	size_t len = MIN(sample->len, SAMPLE_MAX);
	struct tree tree;
	bool failed;

	if (tree_open(&tree, unit, &callbacks))
		return SIZE_MAX;
	for (size_t at = 0; at < len;) {
		at += tree_feed(&tree, sample->data + at, len - at, &failed) ?: 1;
		if (failed)
			tree_reset(&tree, false);
		trial.errors += failed;
	}
	tree_close(&tree);
	if (!trial.syncs || trial.errors > trial.packets / PACKETS_PER_ERROR)
		return SIZE_MAX;
	return ERROR_COST * trial.errors + trial.parts;
}

static void set_candidate(struct trace_stream *unit, unsigned int bits,
			  const struct core_model *model)
{
	bool ptm = bits & 1;

	unit->core = model ? model->core : CORE_V7A;
	unit->protocol = ptm ? PROTOCOL_PTM : PROTOCOL_ETMV3;
	unit->regs[ETMIDR] = ptm ? PTM_IDR : unit->core == CORE_V7M ? M_PROFILE_IDR : ETM3_IDR;
	unit->regs[ETMCCER] = ptm ? PTM_CCER : ETM3_CCER;
	unit->regs[ETMCR] = CR_TIMESTAMPS | (ptm ? CR_RETURN_STACK : 0) |
			    (bits & 2 ? CR_CYCLES : 0) | (bits & 4 ? CR_CONTEXTID : 0);
	unit->tid_field = TID_CONTEXTID;
}

bool older_guess(const struct queue *sample, const struct core_model *model,
		 struct trace_stream *stream)
{
	const struct trace_stream blank = *stream;
	size_t least = SIZE_MAX;

	for (unsigned int bits = 0; bits < CANDIDATES; bits++) {
		struct trace_stream unit = blank;
		size_t cost;

		set_candidate(&unit, bits, model);
		if (model && model->protocol != PROTOCOLS && model->protocol != unit.protocol)
			continue;
		cost = cost_of(sample, &unit);
		if (cost < least) {
			least = cost;
			*stream = unit;
		}
	}
	if (least == SIZE_MAX) {
		stream->protocol = PROTOCOL_ITM;
		stream->regs[ITMTCR] = (uint32_t)stream->trace_id << 16 | 1;
	}
	return false;
}
