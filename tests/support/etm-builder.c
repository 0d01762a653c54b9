// SPDX-License-Identifier: MIT
#include "support/etm-builder.h"

#include <string.h>

uint32_t pick(uint64_t *seed, uint32_t limit)
{
	uint64_t mixed = *seed += 0x9e3779b97f4a7c15;

	mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
	mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
	return (mixed >> 32) * limit >> 32;
}

struct trace_stream etm_unit(enum protocol protocol, uint8_t trace_id, uint32_t config)
{
	bool ete = protocol == PROTOCOL_ETE;

	return (struct trace_stream){
		.trace_id = trace_id,
		.protocol = protocol,
		.tid_field = TID_CONTEXTID,
		.regs = { [TRCCONFIGR] = 0x41 | config,
			  [TRCIDR0] = ete ? 0x2801cea1 : 0x28000ea1,
			  [TRCIDR1] = ete ? 0x4100fff0 : 0x4100f403,
			  [TRCIDR2] = ete ? 0xd0001088 : 0x00000488,
			  [TRCDEVARCH] = ete ? 0x47705a13 : 0 },
	};
}

struct trace_stream etm_marking_unit(uint8_t trace_id, uint32_t config)
{
	struct trace_stream stream = etm_unit(PROTOCOL_ETE, trace_id, config);

	stream.regs[TRCIDR0] = 0x288006a1 | (config & ETM_CONFIG_Q ? 0x18000 : 0);
	stream.regs[TRCIDR2] = 0xc0001088;
	stream.regs[TRCDEVARCH] = 0x47715a13;
	return stream;
}

static void put(struct etm *etm, uint8_t byte)
{
	*APPEND(etm->bytes, etm->len) = byte;
}

static void put_fixed(struct etm *etm, uint64_t value, unsigned int size)
{
	for (; size; size--, value >>= 8)
		put(etm, value);
}

static void put_number(struct etm *etm, uint32_t value)
{
	for (; value >= 0x80; value >>= 7)
		put(etm, value | 0x80);
	put(etm, value);
}

/* Writes one packet for the first of @atoms, and returns how many it holds. */
static size_t pack(struct etm *etm, const char *atoms)
{
	static const struct {
		const char *atoms;
		uint8_t header;
	} patterns[] = {
		{ "NEEEE", 0xf5 }, { "NNNNN", 0xd5 }, { "NENEN", 0xd6 }, { "ENENE", 0xd7 },
		{ "NEEE", 0xdc },  { "NNNN", 0xdd },  { "NENE", 0xde },	 { "ENEN", 0xdf },
	};
	static const uint8_t plain[] = { 0, 0xf6, 0xd8, 0xf8 };
	size_t len = strlen(atoms), run = MIN(strspn(atoms, "E"), MIN(len - 1, 23));
	uint8_t bits = 0;

	if (run >= 3) {
		put(etm, 0xc0 | (atoms[run] == 'N') << 5 | (run - 3));
		return run + 1;
	}
	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++) {
		if (!strncmp(atoms, patterns[i].atoms, strlen(patterns[i].atoms))) {
			put(etm, patterns[i].header);
			return strlen(patterns[i].atoms);
		}
	}
	len = MIN(len, 3);
	for (size_t i = 0; i < len; i++)
		bits |= (atoms[i] == 'E') << i;
	put(etm, plain[len] | bits);
	return len;
}

void etm_flush(struct etm *etm)
{
	etm->atoms[etm->nr_atoms] = '\0';
	for (size_t at = 0; at < etm->nr_atoms;)
		at += pack(etm, etm->atoms + at);
	etm->nr_atoms = 0;
}

void etm_raw(struct etm *etm, const void *bytes, size_t len)
{
	etm_flush(etm);
	for (size_t i = 0; i < len; i++)
		put(etm, ((const uint8_t *)bytes)[i]);
}

void etm_sync(struct etm *etm)
{
	ETM_RAW(etm, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80, 0x01, 0x09, 0, ETM_CYCLE_THRESHOLD);
	memset(etm->history, 0, sizeof(etm->history));
	etm->ticks = 0;
}

void etm_trace_on(struct etm *etm)
{
	ETM_RAW(etm, 0x04);
}

void etm_overflow(struct etm *etm)
{
	ETM_RAW(etm, 0x00, 0x05);
}

void etm_atoms(struct etm *etm, const char *atoms)
{
	for (; *atoms; atoms++) {
		if (etm->nr_atoms == sizeof(etm->atoms) - 1)
			etm_flush(etm);
		etm->atoms[etm->nr_atoms++] = *atoms;
	}
}

static void remember(struct etm *etm, uint64_t address)
{
	memmove(etm->history + 1, etm->history, 2 * sizeof(address));
	etm->history[0] = address;
}

static void put_long(struct etm *etm, uint8_t header, uint64_t address, unsigned int size)
{
	ETM_RAW(etm, header, address >> 2 & 0x7f, address >> 9 & 0x7f);
	put_fixed(etm, address >> 16, size - 2);
	remember(etm, address);
}

/* @headers are those for an exact match, and for a short, a 32-bit and a 64-bit address. */
static void put_address(struct etm *etm, uint64_t address, const uint8_t *headers)
{
	uint64_t changed = address ^ etm->history[0];
	unsigned int back = 0;

	while (back < 3 && etm->history[back] != address)
		back++;
	if (back == 3 && changed >> 17) {
		put_long(etm, headers[changed >> 32 ? 3 : 2], address, changed >> 32 ? 8 : 4);
		return;
	}
	if (back < 3)
		ETM_RAW(etm, headers[0] + back);
	else if (changed >> 9)
		ETM_RAW(etm, headers[1], address >> 2 | 0x80, address >> 9);
	else
		ETM_RAW(etm, headers[1], address >> 2 & 0x7f);
	remember(etm, address);
}

void etm_address(struct etm *etm, uint64_t address)
{
	put_address(etm, address, (const uint8_t[]){ 0x90, 0x95, 0x9a, 0x9d });
}

void etm_source(struct etm *etm, uint64_t address)
{
	put_address(etm, address, (const uint8_t[]){ 0xb0, 0xb4, 0xb6, 0xb8 });
}

void etm_context(struct etm *etm, int32_t tid, bool aarch64, uint64_t address, bool joined)
{
	if (joined)
		put_long(etm, 0x85, address, 8);
	else
		ETM_RAW(etm, 0x81);
	put(etm, 0xa0 | aarch64 << 4);
	put_fixed(etm, tid, 4);
	if (!joined && aarch64)
		etm_address(etm, address);
	else if (!joined)
		put_long(etm, 0x9d, address, 8);
}

void etm_exception(struct etm *etm, unsigned int number, uint64_t address, bool at_target)
{
	ETM_RAW(etm, 0x06, number << 1 | (at_target ? 0x40 : 0x01));
	etm_address(etm, address);
}

void etm_time_marker(struct etm *etm)
{
	ETM_RAW(etm, 0x88);
}

void etm_timestamp(struct etm *etm, uint64_t ticks)
{
	uint64_t changed = ticks ^ etm->ticks;
	unsigned int shift = 0;

	ETM_RAW(etm, 0x02);
	for (; shift < 56 && changed >> (shift + 7); shift += 7)
		put(etm, ticks >> shift | 0x80);
	put(etm, shift < 56 ? ticks >> shift & 0x7f : ticks >> shift);
	etm->ticks = ticks;
}

void etm_cycles(struct etm *etm, uint32_t cycles)
{
	cycles -= ETM_CYCLE_THRESHOLD;
	if (cycles < 4) {
		ETM_RAW(etm, 0x10 | cycles);
	} else if (cycles < 16) {
		ETM_RAW(etm, 0x0c, cycles);
	} else {
		ETM_RAW(etm, 0x0e);
		put_number(etm, cycles);
	}
}

void etm_q(struct etm *etm, uint32_t count, uint64_t address)
{
	put_long(etm, 0xaa, address, 4);
	put_number(etm, count);
}

struct tagged {
	uint8_t id, byte;
};

/* Makes a frame from the first of @bytes, of which there are enough, and returns how many. */
static size_t put_frame(struct etm *frames, const struct tagged *bytes, unsigned int *id,
			bool restate)
{
	uint8_t frame[16] = { 0 };
	size_t at = 0;

	for (unsigned int i = 0; i < 15; i += 2) {
		bool late = i < 14 && bytes[at].id == *id && bytes[at + 1].id != *id;

		if (late || bytes[at].id != *id || (restate && i == 6)) {
			*id = bytes[at + late].id;
			frame[i] = *id << 1 | 1;
			frame[15] |= late << i / 2;
		} else {
			frame[i] = bytes[at].byte & 0xfe;
			frame[15] |= (bytes[at++].byte & 1) << i / 2;
		}
		if (i < 14)
			frame[i + 1] = bytes[at++].byte;
	}
	etm_raw(frames, frame, sizeof(frame));
	return at;
}

void etm_frame(struct etm *frames, const struct etm *streams, size_t count, unsigned int first_id,
	       unsigned int burst, uint64_t *seed)
{
	CLEANUP(free) size_t *taken = xcalloc(count, sizeof(*taken));
	CLEANUP(free) struct tagged *bytes = NULL;
	size_t total = 0, len = 0;
	unsigned int id = UINT8_MAX;

	for (size_t i = 0; i < count; i++)
		total += streams[i].len;
	bytes = xcalloc(total + 16, sizeof(*bytes));
	while (len < total) {
		size_t i = pick(seed, count), slice = 1 + pick(seed, burst);

		for (; slice && taken[i] < streams[i].len; slice--)
			bytes[len++] = (struct tagged){ first_id + i,
							streams[i].bytes[taken[i]++] };
	}
	for (size_t at = 0; at < total;)
		at += put_frame(frames, bytes + at, &id, !pick(seed, 8));
}
