// SPDX-License-Identifier: MIT
#include "trace/core.h"

#include <ctype.h>
#include <string.h>

#include "util/log.h"

#define FIELD(value, shift, bits) ((value) >> (shift) & ((1u << (bits)) - 1))

/* Arm's model numbers say which architecture a Cortex core has. */
static struct core_model cortex(char profile, unsigned long model)
{
	if (profile == 'm')
		return (struct core_model){ model >= 23 ? CORE_V8M : CORE_V7M,
					    model == 3 || model == 4 ? PROTOCOL_ETMV3 : PROTOCOLS };
	if (profile == 'r')
		return (struct core_model){ model >= 52 ? CORE_V8R : CORE_V7R,
					    model <= 5 ? PROTOCOL_ETMV3 : PROTOCOLS };
	if (profile == 'a' && model <= 17)
		return (struct core_model){ CORE_V7A, model <= 8 ? PROTOCOL_ETMV3 : PROTOCOL_PTM };
	return (struct core_model){ CORE_V8A, PROTOCOLS };
}

/* @rest is what follows "armv": "8.1m.main" or "7em". */
static enum core architecture(const char *rest)
{
	bool v7 = *rest <= '7';

	rest += strspn(rest, "0123456789.e");
	if (*rest == 'm')
		return v7 ? CORE_V7M : CORE_V8M;
	if (*rest == 'r')
		return v7 ? CORE_V7R : CORE_V8R;
	return v7 ? CORE_V7A : CORE_V8A;
}

/* What follows @prefix in @text; NULL if it does not start with that. */
static const char *after(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) ? NULL : text + strlen(prefix);
}

static bool is_v8a(const char *name)
{
	static const char *const prefixes[] = { "neoverse", "armaa64", "aarch64", "arm64" };

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
		if (after(name, prefixes[i]))
			return true;
	}
	return false;
}

int core_parse(const char *name, struct core_model *model)
{
	char plain[32] = ""; /* in lower case, with no dash, space or underscore */
	const char *rest;
	size_t len = 0;

	for (const char *c = name; *c && len < sizeof(plain) - 1; c++) {
		if (!strchr("-_ ", *c))
			plain[len++] = (char)tolower((unsigned char)*c);
	}
	*model = (struct core_model){ CORE_V8A, PROTOCOLS };
	rest = after(plain, "cortex") ?: after(plain, "armcortex");
	if (rest && *rest && isdigit((unsigned char)rest[1])) {
		*model = cortex(*rest, strtoul(rest + 1, NULL, 10));
		return 0;
	}
	if (is_v8a(plain))
		return 0;
	rest = after(plain, "armv") ?: after(plain, "arm");
	if (!rest || !isdigit((unsigned char)*rest))
		return fail(EINVAL,
			    "\"%s\" is no known core; write one such as Cortex-A57, or its "
			    "architecture, such as ARMv8-A",
			    name);
	/* Without the v, it is a core from before Cortex, such as ARM1136JF-S. */
	*model = rest[-1] == 'v' ? (struct core_model){ architecture(rest), PROTOCOLS } :
				   (struct core_model){ CORE_V7A, PROTOCOL_ETMV3 };
	return 0;
}

/* Only M-profile cores have no context ID, and only Armv8-M has a function return packet. */
static enum core etm4_core(const uint32_t *regs)
{
	unsigned int address_size = FIELD(regs[TRCIDR2], 0, 5),
		     id_size = FIELD(regs[TRCIDR2], 5, 5);

	if (address_size != 4)
		return CORE_V8A;
	if (id_size)
		return CORE_V8R;
	return FIELD(regs[TRCIDR1], 4, 8) >= 0x42 ? CORE_V8M : CORE_V7M;
}

enum core core_infer(const struct trace_stream *stream)
{
	bool has_security = FIELD(stream->regs[ETMIDR], 19, 1);
	bool short_branches = FIELD(stream->regs[ETMIDR], 20, 1);

	switch (stream->protocol) {
	case PROTOCOL_ETMV4:
		return etm4_core(stream->regs);
	case PROTOCOL_ETMV3:
		return has_security ? CORE_V7A : short_branches ? CORE_V7M : CORE_V7R;
	case PROTOCOL_PTM:
		return CORE_V7A;
	default:
		return CORE_V8A;
	}
}
