// SPDX-License-Identifier: MIT
#include "decode/opencsd/callbacks.h"

#include <csmon.h>

/* Old versions can search for an exception's address in the wrong direction, without end. */
#define FETCH_MAX (256 * KIB)

#define EXC_RETURN_FIRST 0xffffff00

uint32_t callback_fetch(const void *context, ocsd_vaddr_t address, ocsd_mem_space_acc_t space,
			uint32_t len, uint8_t *bytes)
{
	struct opencsd *opencsd = (struct opencsd *)context;
	uint32_t done = 0;

	if (opencsd->session.fetched > FETCH_MAX)
		return 0;
	/* One instruction's worth is enough, but it may cross a page or a mapping. */
	while (done < MIN(len, 4)) {
		const struct window *window = walk_window(opencsd->walk, address + done);
		const uint8_t *code = NULL;
		size_t avail;

		if (window)
			code = region_code(window->region, address + done - window->start, &avail);
		/* Every read is of four bytes, even that of a last Thumb instruction. */
		if (!code && done == 2 && address % 4 == 2 && bytes[1] < 0xe8) {
			code = (const uint8_t *)"\0";
			avail = 2;
		}
		if (!code)
			break;
		avail = MIN(avail, len - done);
		memcpy(bytes + done, code, avail);
		done += avail;
	}
	opencsd->session.fetched += done;
	return done;
}

static enum branch_kind branch_kind(const ocsd_generic_trace_elem *element)
{
	bool links = element->last_i_subtype == OCSD_S_INSTR_BR_LINK;

	if (element->last_i_type == OCSD_INSTR_BR)
		return links ? BRANCH_CALL : BRANCH_JUMP;
	if (element->last_i_type != OCSD_INSTR_BR_INDIRECT)
		return BRANCH_NONE;
	switch (element->last_i_subtype) {
	case OCSD_S_INSTR_V8_RET:
	case OCSD_S_INSTR_V7_IMPLIED_RET:
		return BRANCH_RETURN;
	case OCSD_S_INSTR_V8_ERET:
		return BRANCH_EXCEPTION_RETURN;
	default:
		return links ? BRANCH_INDIRECT_CALL : BRANCH_INDIRECT_JUMP;
	}
}

struct event callback_range(const ocsd_generic_trace_elem *element)
{
	struct event range = {
		.branch = branch_kind(element),
		.taken = element->last_instr_exec && element->last_i_type != OCSD_INSTR_OTHER,
		.isa = element->isa == ocsd_isa_aarch64 ? ISA_A64 :
		       element->isa == ocsd_isa_arm	? ISA_A32 :
							  ISA_T32,
		.instructions = element->num_instr_range,
		.address = element->st_addr,
	};

	range.size = element->en_addr - element->st_addr;
	range.last_size = element->last_instr_sz;
	return range;
}

/* Whether A64 code can have run as @range says.  Warns if OpenCSD is too old to know its branch. */
static bool check_a64(struct walk *walk, const struct event *range)
{
	static const enum notice notices[] = {
		[A64_PAUTH_LR] = NOTICE_PAUTH_LR,
		[A64_CMPBR] = NOTICE_CMPBR,
		[A64_POE2] = NOTICE_POE2,
	};
	const struct window *window = walk_window(walk, range->address);
	const struct block *block;
	uint32_t index;

	if (!window)
		return true;
	index = region_block(window->region, range->address - window->start);
	block = &window->region->blocks[index];
	if (region_has_zeros(window->region, block, MIN(block->size, range->size)))
		return false;
	if (block->end == BLOCK_OPEN || block->size > range->size)
		return true;
	if (block->extension != A64_BASE && notice_applies(notices[block->extension])) {
		walk_notice(walk, notices[block->extension]);
		return true;
	}
	return block->size == range->size && (range->taken || block_may_fall_through(block));
}

/* LE, LETP, WLS and WLSTP are branches that old versions overlook. */
static void check_loops(struct opencsd *opencsd, const struct event *range)
{
	uint8_t code[4];

	for (uint32_t at = 0; at < range->size; at += code[1] >= 0xe8 ? 4 : 2) {
		if (callback_fetch(opencsd, range->address + at, 0, 4, code) < 4)
			break;
		if (code[1] == 0xf0 && code[0] < 0x50 && code[2] & 1 && code[3] >> 4 == 0xc)
			walk_notice(opencsd->walk, NOTICE_LOOPS);
	}
}

void callback_release(struct opencsd *opencsd)
{
	struct session *session = &opencsd->session;
	struct walk *walk = opencsd->walk;

	/* Without a context, the library assumes AArch32. */
	if (walk->stream->etm4 && !walk->cursor.has_context)
		session->holds_range = session->holds_missing = false;
	if (session->holds_range) {
		if (walk->stream->config.core == CORE_V8M && notice_applies(NOTICE_LOOPS))
			check_loops(opencsd, &session->range);
		if (session->range.isa == ISA_A64 && !check_a64(walk, &session->range) &&
		    walk_code_mismatch(walk))
			session->failed = true;
		else
			walk_range(walk, &session->range);
	}
	if (session->holds_missing && !session->failed)
		walk_missing(walk, session->missing);
	session->holds_range = session->holds_missing = false;
}

/*
 * An exception may come within a Thumb instruction that can be continued, and return to its second
 * half.  Old versions then never find that address.  The instruction counts when it has resumed.
 */
static void end_thumb_range(struct opencsd *opencsd, uint64_t address)
{
	struct session *session = &opencsd->session;
	struct event *range = &session->range;
	uint8_t code[4];

	range->size = range->instructions = 0;
	range->branch = BRANCH_NONE;
	while (callback_fetch(opencsd, range->address + range->size, 0, 4, code) == 4) {
		uint8_t size = code[1] >= 0xe8 ? 4 : 2;

		if (range->address + range->size + size > address)
			break;
		range->size += size;
		range->last_size = size;
		range->instructions++;
	}
	session->holds_range = range->size;
	session->holds_missing = false;
}

/*
 * For an ETMv4 exception the library walks from wherever it last was to the return address, even if
 * that is stale or, in old versions, is already past that address.
 */
static void check_exception(struct opencsd *opencsd, uint64_t address)
{
	struct session *session = &opencsd->session;
	uint64_t from = session->holds_range ? session->range.address : session->missing;
	enum core core = opencsd->walk->stream->config.core;

	/* In a tail chain the address is an EXC_RETURN value, to which no code leads. */
	if (!session->addressed || from > address ||
	    ((core == CORE_V7M || core == CORE_V8M) && address >= EXC_RETURN_FIRST))
		session->holds_range = session->holds_missing = false;
	if (session->holds_range && session->range.isa == ISA_T32 &&
	    address - from < session->range.size)
		end_thumb_range(opencsd, address);
	session->range.taken = false;
}

struct context callback_context(const ocsd_pe_context *context)
{
	/* In the order of secure, non-secure, root and realm. */
	return (struct context){
		.el = context->el_valid ? context->exception_level & 3 : EL_UNKNOWN,
		.non_secure = context->security_level & 1,
		.realm_or_root = context->security_level & 2,
		.has_vmid = context->vmid_valid,
		.has_id = context->ctxt_id_valid,
		.vmid = context->vmid,
		.id = context->context_id,
	};
}

static uint64_t stm_payload(const ocsd_generic_trace_elem *element)
{
	uint8_t bytes[8] = { 0 };
	size_t size = (element->sw_trace_info.swt_payload_pkt_bitsize + 7) / 8;

	if (element->extended_data && element->ptr_extended_data)
		memcpy(bytes, element->ptr_extended_data, MIN(size, sizeof(bytes)));
	return load_le64(bytes);
}

static void report_message(struct walk *walk, const struct event *message, uint64_t ticks)
{
	if (message->stamped) {
		/* With its timestamp generator off, an STM sends zeros. */
		if (ticks)
			walk_time(walk, ticks);
		walk_time_event(walk, ticks);
	}
	walk_event(walk, message);
	walk->counts.messages++;
}

/* Gives a message from the module's STM its thread.  False if it is not to be reported. */
static bool attribute_message(struct walk *walk, struct event *message, uint64_t ticks)
{
	const struct decoder_options *options = &walk->setting->options;
	struct session *session = &walk->cursor.opencsd->session;
	uint64_t ns;

	/* These two follow each sync point, and no program wrote them. */
	if (message->type == MESSAGE_FREQUENCY)
		return false;
	if (message->type == MESSAGE_DATA && message->channel == CSMON_STM_THREAD_CHANNEL) {
		session->writer = MAX((int32_t)message->value, 0);
		return false;
	}
	message->writer = session->writer;
	if (options->selects && message->marked) {
		if (!message->stamped || !chunk_time(walk->chunk, ticks, &ns))
			ns = walk->chunk->end_ns;
		session->unselected = !options->selects(options->context,
							session->writer ?: TID_UNKNOWN, ns);
	}
	return !session->unselected;
}

static void report_stm(struct walk *walk, const ocsd_generic_trace_elem *element)
{
	const ocsd_swt_info_t *info = &element->sw_trace_info;
	struct event message = { .kind = EVENT_MESSAGE };

	message.type = info->swt_global_err    ? MESSAGE_GLOBAL_ERROR :
		       info->swt_master_err    ? MESSAGE_MASTER_ERROR :
		       info->swt_frequency     ? MESSAGE_FREQUENCY :
		       info->swt_trigger_event ? MESSAGE_TRIGGER :
						 MESSAGE_DATA;
	message.value = stm_payload(element);
	message.bits = info->swt_payload_pkt_bitsize;
	message.master = info->swt_master_id;
	message.channel = info->swt_channel_id;
	message.has_master = message.has_channel = info->swt_id_valid && !info->swt_global_err;
	message.marked = info->swt_marker_packet;
	message.stamped = info->swt_has_timestamp;
	walk->overflows += info->swt_global_err || info->swt_master_err;
	if (walk->stream->config.tid_field != TID_CHANNEL ||
	    attribute_message(walk, &message, element->timestamp))
		report_message(walk, &message, element->timestamp);
}

#if OCSD_VER_NUM >= OPENCSD_VERSION(1, 7, 1)
static void report_itm(struct walk *walk, const ocsd_generic_trace_elem *element)
{
	struct event message = { .kind = EVENT_MESSAGE };

	message.has_channel = element->swt_itm.pkt_type == SWIT_PAYLOAD;
	message.type = message.has_channel ? MESSAGE_DATA : MESSAGE_HARDWARE;
	message.channel = element->swt_itm.payload_src_id;
	message.value = element->swt_itm.value;
	message.bits = 32;
	report_message(walk, &message, 0);
}
#endif

static void report(struct opencsd *opencsd, const ocsd_generic_trace_elem *element)
{
	struct session *session = &opencsd->session;
	struct walk *walk = opencsd->walk;

	switch (element->elem_type) {
	case OCSD_GEN_TRC_ELEM_INSTR_RANGE:
		session->holds_range = true;
		break;
	case OCSD_GEN_TRC_ELEM_ADDR_NACC:
		session->missing = element->st_addr;
		session->holds_missing = true;
		break;
	case OCSD_GEN_TRC_ELEM_EXCEPTION:
		walk_exception(walk, element->exception_number,
			       element->excep_ret_addr ? element->en_addr : 0);
		break;
	case OCSD_GEN_TRC_ELEM_TRACE_ON:
		walk->cursor.last.size = 0;
		if (element->trace_on_reason == TRACE_ON_OVERFLOW && !walk->stream->etm4) {
			walk->overflows++;
			walk_event(walk,
				   &(struct event){ .kind = EVENT_GAP, .cause = GAP_OVERFLOW });
		}
		/* fall through */
	case OCSD_GEN_TRC_ELEM_I_RANGE_NOPATH:
		walk_event(walk, &(struct event){ .kind = EVENT_TRACE_ON });
		break;
	case OCSD_GEN_TRC_ELEM_TIMESTAMP:
		if (!walk->stream->etm4)
			walk_time(walk, element->timestamp);
		walk_time_event(walk, element->timestamp);
		break;
	case OCSD_GEN_TRC_ELEM_SWTRACE:
		report_stm(walk, element);
		break;
#if OCSD_VER_NUM >= OPENCSD_VERSION(1, 7, 1)
	case OCSD_GEN_TRC_ELEM_ITMTRACE:
		report_itm(walk, element);
		break;
#endif
	default:
		break;
	}
	/* The count in an ETMv4 timestamp is part of the next one. */
	if (element->has_cc &&
	    (!walk->stream->etm4 || element->elem_type == OCSD_GEN_TRC_ELEM_CYCLE_COUNT)) {
		callback_release(opencsd);
		walk_cycles(walk, element->cycle_count);
	}
}

static void track_branch(struct session *session, const struct etm_config *etm_config)
{
	const struct event *range = &session->range;

	workaround_range(&session->workarounds, range);
	session->atoms_left -= session->atoms_left > 0;
	session->target_due = range->isa == ISA_A64 && !etm_config->return_stack && range->taken &&
			      branch_is_indirect(range->branch);
}

/* Of the direct branches, only BLX changes the instruction set. */
static enum isa isa_after(struct opencsd *opencsd, const struct event *range)
{
	uint8_t code[4];

	if (range_branch(range) != BRANCH_CALL ||
	    callback_fetch(opencsd, range->address + range->size - 4, 0, 4, code) < 4)
		return range->isa;
	if (range->isa == ISA_T32)
		return code[3] & 0x10 ? ISA_T32 : ISA_A32;
	return code[3] >= 0xf0 ? ISA_T32 : ISA_A32;
}

/* Speculative packets are followed too late for a context to be withheld, so that only warns. */
static void track_isa(struct opencsd *opencsd, const ocsd_generic_trace_elem *element)
{
	struct workarounds *workarounds = &opencsd->session.workarounds;
	const struct event *range = &opencsd->session.range;
	bool speculates = opencsd->walk->stream->etm_config.speculates;

	switch (element->elem_type) {
	case OCSD_GEN_TRC_ELEM_INSTR_RANGE:
		if (range->isa != ISA_A64)
			workaround_flow(workarounds, range, isa_after(opencsd, range));
		if (speculates && branch_is_indirect(range_branch(range)))
			workarounds->in_flow = false;
		break;
	case OCSD_GEN_TRC_ELEM_PE_CONTEXT:
		if (speculates && workarounds->in_flow && element->isa != ocsd_isa_aarch64 &&
		    (element->isa == ocsd_isa_arm) != (workarounds->next_isa == ISA_A32))
			walk_notice(opencsd->walk, NOTICE_CONTEXT_ISA);
		break;
	case OCSD_GEN_TRC_ELEM_EXCEPTION:
	case OCSD_GEN_TRC_ELEM_TRACE_ON:
	case OCSD_GEN_TRC_ELEM_ADDR_NACC:
		workarounds->in_flow = false;
		break;
	default:
		break;
	}
}

ocsd_datapath_resp_t callback_take(const void *context, ocsd_trc_index_t index, uint8_t id,
				   const ocsd_generic_trace_elem *element)
{
	struct opencsd *opencsd = (struct opencsd *)context;
	struct session *session = &opencsd->session;
	struct walk *walk = opencsd->walk;
	ocsd_gen_trc_elem_t type = element->elem_type;

	session->fetched = session->queued = 0;
	if (type == OCSD_GEN_TRC_ELEM_EXCEPTION && walk->stream->etm4 &&
	    index == session->held_index)
		check_exception(opencsd, element->en_addr);
	if (type != OCSD_GEN_TRC_ELEM_ADDR_NACC || session->holds_missing ||
	    index != session->held_index)
		callback_release(opencsd);
	session->held_index = index;
	if (type == OCSD_GEN_TRC_ELEM_NO_SYNC && element->unsync_eot_info == UNSYNC_BAD_PACKET)
		session->failed = true;
	if (session->failed)
		return OCSD_RESP_FATAL_INVALID_DATA;

	if (type == OCSD_GEN_TRC_ELEM_INSTR_RANGE) {
		session->range = callback_range(element);
		/* On the way to an exception, the library takes no branch. */
		if (!session->in_exception)
			track_branch(session, &walk->stream->etm_config);
	}
	if (walk->stream->etm4)
		track_isa(opencsd, element);
	walk->muted = index < session->muted;
	if (type == OCSD_GEN_TRC_ELEM_PE_CONTEXT) {
		struct context signals = callback_context(&element->context);

		signals.has_id &= session->has_id || !walk->stream->etm4;
		signals.has_vmid &= session->has_vmid || !walk->stream->etm4;
		walk_context(walk, &signals);
	}
	if (!walk->muted)
		report(opencsd, element);
	walk->muted = false;
	return OCSD_RESP_CONT;
}
