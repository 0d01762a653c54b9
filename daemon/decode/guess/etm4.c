// SPDX-License-Identifier: MIT
/* Finds the settings of an ETMv4 or ETE under which most sync intervals parse to their end. */
#include "decode/guess/guess.h"

/* Those of a Cortex-A57, without the fields that vary below. */
#define BASE_IDR0 0x08000ea1u
#define BASE_IDR1 0x4100f403u
#define BASE_IDR2 0x88u
#define ETE_IDR1 0x4100fff0u
#define ETE_DEVARCH 0x47705a13u

#define IDR0_Q (3u << 15)
#define IDR0_MARKERS (1u << 23)
#define IDR0_NO_COMMITS (1u << 29) /* in cycle count packets */
#define IDR1_MINOR_SHIFT 4
#define IDR2_VMID_SHIFT 10
#define IDR2_WAITS (1u << 31)
#define DEVARCH_MINOR_SHIFT 16
#define CONFIG_BASE 1u
#define CONFIG_CYCLES (1u << 4)
#define CONFIG_CONTEXTID (1u << 6)
#define CONFIG_VMID (1u << 7)
#define CONFIG_TIMESTAMPS (1u << 11)
#define CONFIG_RETURN_STACK (1u << 12)
#define CONFIG_Q (3u << 13)

/* The first minor versions of ETMv4 with these, and the last. */
#define MINOR_WIDE_VMID 1
#define MINOR_FUNCTION_RETURN 2
#define MINOR_WAITS 3
#define MINOR_IGNORE 3
#define MINOR_MARKERS 6
/* And of ETE. */
#define ETE_MINOR_MARKERS 1
#define ETE_MINOR_MESSAGES 3

#define HEADER_FUNCTION_RETURN 0x05
#define HEADER_IGNORE 0x70

/* The trace does not show how deep speculation goes. */
#define SPECULATION_DEPTH 255
/* Of the score, for having a sync point at all. */
#define SYNC_SCORE 0.15

static const uint8_t vmid_sizes[] = { 1, 4, 2 };

/* The settings that change how packets are cut, or which are valid.  Zeros are the most common. */
struct candidate {
	unsigned int vmid_size;
	bool ete, cycles_commit, speculates, m_profile;
};

#define CANDIDATES (ARRAY_SIZE(vmid_sizes) * 16)

/* What the valid sync intervals hold. */
struct seen {
	uint32_t kinds; /* a bit for each enum packet_kind */
	bool has_id, has_vmid, id_is_set, vmid_is_set, ignores, function_returns;
};

struct fit {
	size_t syncs, good, bad;
	struct seen seen;
};

static void set_minor(struct trace_stream *stream, unsigned int least)
{
	bool ete = stream->protocol == PROTOCOL_ETE;
	uint32_t *reg = &stream->regs[ete ? TRCDEVARCH : TRCIDR1];
	unsigned int shift = ete ? DEVARCH_MINOR_SHIFT : IDR1_MINOR_SHIFT;

	*reg = (*reg & ~(0xfu << shift)) | MAX(*reg >> shift & 0xf, least) << shift;
}

static void set_base(struct trace_stream *stream, const struct candidate *c)
{
	uint32_t *regs = stream->regs;

	stream->protocol = c->ete ? PROTOCOL_ETE : PROTOCOL_ETMV4;
	stream->core = c->m_profile ? CORE_V8M : CORE_V8A;
	regs[TRCCONFIGR] = CONFIG_BASE;
	regs[TRCIDR0] = BASE_IDR0 | (c->cycles_commit ? 0 : IDR0_NO_COMMITS);
	regs[TRCIDR1] = c->ete ? ETE_IDR1 : BASE_IDR1;
	regs[TRCIDR2] = BASE_IDR2 | c->vmid_size << IDR2_VMID_SHIFT;
	regs[TRCIDR8] = c->speculates ? SPECULATION_DEPTH : 0;
	regs[TRCDEVARCH] = c->ete ? ETE_DEVARCH : 0;
}

static void note(struct seen *seen, const struct packet *packet, uint8_t header)
{
	const struct context *context = &packet->context;

	seen->kinds |= 1u << packet->kind;
	seen->ignores |= header == HEADER_IGNORE;
	seen->function_returns |= header == HEADER_FUNCTION_RETURN;
	if (!packet->has_context)
		return;
	seen->has_id |= context->has_id;
	seen->has_vmid |= context->has_vmid;
	seen->id_is_set |= !!context->id;
	seen->vmid_is_set |= !!context->vmid;
}

/* The first sync point from @at on that trace info follows; else the end. */
static size_t next_sync(const struct queue *sample, size_t at)
{
	static const uint8_t start[SYNC_SIZE + 1] = { [SYNC_SIZE - 1] = 0x80, 0x01 };
	const uint8_t *found = memmem(sample->data + at, sample->len - at, start, sizeof(start));

	return found ? (size_t)(found - sample->data) : sample->len;
}

/* Whether the packets from @at end just at @end, or run into the end of the sample. */
static bool parses(const struct etm_config *config, const struct queue *sample, size_t at,
		   size_t end, struct seen *seen)
{
	struct packet packet = { .kind = PACKET_SYNC };

	for (; at < end; at += packet.size) {
		bool needs_address = packet.kind == PACKET_EXCEPTION;

		packet_parse(config, sample->data + at, sample->len - at, &packet);
		if (packet.kind == PACKET_PARTIAL)
			return end == sample->len;
		if (packet.kind == PACKET_BAD ||
		    (needs_address && packet.kind != PACKET_ADDRESS &&
		     packet.kind != PACKET_OVERFLOW && packet.kind != PACKET_DISCARD))
			return false;
		note(seen, &packet, sample->data[at]);
	}
	return at == end;
}

static struct fit try_candidate(const struct queue *sample, const struct candidate *candidate)
{
	struct trace_stream unit = { 0 };
	struct etm_config config;
	struct fit fit = { 0 };

	set_base(&unit, candidate);
	set_minor(&unit, MINOR_MARKERS);
	etm_config_init(&config, &unit);
	config.q_elements = true;
	for (size_t at = next_sync(sample, 0), end; at < sample->len; at = end) {
		struct seen seen = fit.seen;

		end = next_sync(sample, at + SYNC_SIZE);
		fit.syncs++;
		if (parses(&config, sample, at, end, &seen)) {
			fit.good += end - at;
			fit.seen = seen;
		} else {
			fit.bad += end - at;
		}
	}
	return fit;
}

/* A rarer setting must mend most of what is bad, since damage may fit it by chance. */
static struct fit find_best(const struct queue *sample, bool likely_ete, struct candidate *best)
{
	struct fit best_fit = { 0 };

	for (size_t i = 0; !i || (i < CANDIDATES && best_fit.bad); i++) {
		size_t bits = i / ARRAY_SIZE(vmid_sizes);
		const struct candidate candidate = { vmid_sizes[i % ARRAY_SIZE(vmid_sizes)],
						     (bits & 1) != likely_ete, bits & 2, bits & 4,
						     bits & 8 };
		struct fit fit = try_candidate(sample, &candidate);

		if (!i || fit.bad < best_fit.bad / 2) {
			*best = candidate;
			best_fit = fit;
		}
	}
	return best_fit;
}

struct likeness etm4_likeness(const struct queue *sample)
{
	struct candidate candidate;
	struct fit fit = find_best(sample, false, &candidate);

	if (!fit.syncs)
		return (struct likeness){ FAMILY_NONE };
	return (struct likeness){ FAMILY_ETM4, fit.syncs,
				  SYNC_SCORE + (1 - SYNC_SCORE) * (double)fit.good /
						       (double)(fit.good + fit.bad) };
}

static bool has(const struct seen *seen, enum packet_kind kind)
{
	return seen->kinds >> kind & 1;
}

static void set_version(struct trace_stream *stream, const struct candidate *c,
			const struct seen *seen)
{
	if (has(seen, PACKET_TIME_MARKER)) {
		stream->regs[TRCIDR0] |= IDR0_MARKERS;
		set_minor(stream, c->ete ? ETE_MINOR_MARKERS : MINOR_MARKERS);
	}
	if (has(seen, PACKET_MESSAGE))
		set_minor(stream, ETE_MINOR_MESSAGES);
	if (c->ete)
		return;
	set_minor(stream, c->vmid_size > 1 ? MINOR_WIDE_VMID : 0);
	set_minor(stream, seen->function_returns ? MINOR_FUNCTION_RETURN : 0);
	set_minor(stream, seen->ignores ? MINOR_IGNORE : 0);
}

bool etm4_guess(const struct queue *sample, const struct core_model *model,
		struct trace_stream *stream)
{
	bool likely_ete = !stream->trace_id && (!model || model->core == CORE_V8A);
	struct candidate candidate;
	const struct fit fit = find_best(sample, likely_ete, &candidate);
	const struct seen *seen = &fit.seen;
	uint32_t *config = &stream->regs[TRCCONFIGR];

	set_base(stream, &candidate);
	set_version(stream, &candidate, seen);
	if (model)
		stream->core = model->core;
	*config |= has(seen, PACKET_CYCLES) ? CONFIG_CYCLES : 0;
	*config |= has(seen, PACKET_TIMESTAMP) ? CONFIG_TIMESTAMPS : 0;
	*config |= seen->has_id ? CONFIG_CONTEXTID : 0;
	*config |= seen->has_vmid ? CONFIG_VMID : 0;
	if (has(seen, PACKET_Q)) {
		*config |= CONFIG_Q;
		stream->regs[TRCIDR0] |= IDR0_Q;
	}
	/* Linux at EL2 keeps the thread in CONTEXTIDR_EL2, which is traced as a VMID. */
	if (!seen->id_is_set && seen->vmid_is_set && candidate.vmid_size == 4)
		stream->tid_field = TID_VMID;
	else
		stream->tid_field = TID_CONTEXTID;
	return !candidate.speculates;
}

void guess_vary(struct trace_stream *stream, unsigned int variant)
{
	if (stream->protocol != PROTOCOL_ETMV4 && stream->protocol != PROTOCOL_ETE)
		return;
	if (variant & GUESS_RETURN_STACK)
		stream->regs[TRCCONFIGR] |= CONFIG_RETURN_STACK;
	if (variant & GUESS_WAITS) {
		stream->regs[TRCIDR2] |= IDR2_WAITS;
		set_minor(stream, stream->protocol == PROTOCOL_ETE ? 0 : MINOR_WAITS);
	}
}
