// SPDX-License-Identifier: MIT
#include "decode/opencsd/workarounds.h"

#include "decode/etm4/a64.h"
#include "decode/opencsd/tree.h"

#define LIBRARY_STACK_SIZE 16

/* Before this, OpenCSD used a freed element after finding the return stack empty. */
#define SURVIVES_UNDERFLOW OPENCSD_VERSION(1, 5, 4)
/* Before this, OpenCSD lost its position when it dropped an address for a misprediction. */
#define SURVIVES_MISPREDICTION OPENCSD_VERSION(1, 4, 1)
/* Before this, OpenCSD counted an exception return in a commit only on Armv7-M. */
#define COMMITS_RETURNS OPENCSD_VERSION(1, 8, 3)

bool workaround_splits_atoms(const struct etm_config *etm_config)
{
	return etm_config->return_stack && opencsd_version() < SURVIVES_UNDERFLOW;
}

bool workaround_admits_unit(const struct etm_config *etm_config)
{
	/* Speculative atoms are followed long after they are fed, and many at a time. */
	return !etm_config->speculates || !workaround_splits_atoms(etm_config);
}

bool workaround_renames_returns(const struct trace_stream *stream)
{
	return stream->protocol == PROTOCOL_ETMV4 && stream->core == CORE_V8M &&
	       stream->regs[TRCIDR8] && opencsd_version() < COMMITS_RETURNS;
}

bool workaround_withholds_context(const struct workarounds *workarounds,
				  const struct packet *packet)
{
	return packet->kind == PACKET_CONTEXT && packet->foreign && workarounds->in_flow &&
	       workarounds->next_isa != workarounds->address_isa;
}

void workaround_flow(struct workarounds *workarounds, const struct event *range, enum isa next)
{
	if (!workarounds->in_flow)
		workarounds->address_isa = range->isa;
	workarounds->in_flow = true;
	workarounds->next_isa = next;
}

static bool may_follow(struct workarounds *workarounds, const struct packet *packet)
{
	bool pops = workarounds->pop_due &&
		    (packet->kind == PACKET_ATOMS || packet->kind == PACKET_EXCEPTION);

	if (pops && !workarounds->returns)
		return false;
	workarounds->returns -= pops;
	if (packet->kind == PACKET_INFO || packet->kind == PACKET_TRACE_ON)
		workarounds->returns = 0;
	if (pops || packet->kind == PACKET_ADDRESS || packet->kind == PACKET_INFO ||
	    packet->kind == PACKET_TRACE_ON)
		workarounds->pop_due = false;
	return true;
}

void workaround_range(struct workarounds *workarounds, const struct event *range)
{
	if (!range->taken)
		return;
	if (branch_is_call(range->branch)) {
		workarounds->returns = MIN(workarounds->returns + 1, LIBRARY_STACK_SIZE);
		workarounds->pop_due = false;
	}
	workarounds->pop_due |= branch_is_indirect(range->branch);
}

static void add_elements(struct workarounds *workarounds, unsigned int count, bool atoms)
{
	workarounds->not_atoms = workarounds->not_atoms << count | !atoms;
	workarounds->before_address <<= count;
}

void workaround_return(struct workarounds *workarounds)
{
	add_elements(workarounds, 1, false);
}

static void cancel_elements(struct workarounds *workarounds, uint64_t count)
{
	workarounds->not_atoms = count < 32 ? workarounds->not_atoms >> count : UINT64_MAX;
	workarounds->before_address = count < 32 ? workarounds->before_address >> count :
						   UINT64_MAX;
}

static enum verdict may_speculate(struct workarounds *workarounds, const struct packet *packet)
{
	switch (packet->kind) {
	case PACKET_ATOMS:
		add_elements(workarounds, packet_atom_count(packet), true);
		break;
	case PACKET_EXCEPTION:
	case PACKET_SOURCE:
	case PACKET_Q:
		add_elements(workarounds, 1, false);
		break;
	case PACKET_ADDRESS:
		workarounds->before_address |= 1;
		break;
	case PACKET_CANCEL:
		cancel_elements(workarounds, packet->value);
		break;
	case PACKET_MISPREDICT:
		add_elements(workarounds, packet->back, true);
		cancel_elements(workarounds, packet->value);
		if (workarounds->not_atoms & 1)
			return VERDICT_BAD_TRACE;
		if (workarounds->before_address & 1 && opencsd_version() < SURVIVES_MISPREDICTION)
			return VERDICT_TOO_OLD;
		break;
	default:
		break;
	}
	return VERDICT_SAFE;
}

enum verdict workaround_packet(struct workarounds *workarounds, const struct etm_config *etm_config,
			       const struct packet *packet)
{
	if (!etm_config->speculates &&
	    (packet->kind == PACKET_ADDRESS || packet->kind == PACKET_SOURCE ||
	     packet->kind == PACKET_Q || packet->kind == PACKET_TRACE_ON))
		workarounds->in_flow = false;
	if (!may_follow(workarounds, packet) && workaround_splits_atoms(etm_config))
		return VERDICT_BAD_TRACE;
	return etm_config->speculates ? may_speculate(workarounds, packet) : VERDICT_SAFE;
}
