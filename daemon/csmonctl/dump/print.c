// SPDX-License-Identifier: MIT
/* The lines of --branches and --disasm. */
#include "csmonctl/dump/dump.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "symbols/lines.h"
#include "analysis/source/code-counts.h"
#include "csmonctl/dump/disassemble.h"

struct printer {
	const struct trace_config *config;
	struct disassembler *disassembler;
};

struct printer *printer_new(const struct trace_config *config)
{
	struct printer *printer = xcalloc(1, sizeof(*printer));

	printer->config = config;
	printer->disassembler = disassembler_new();
	return printer;
}

void printer_free(struct printer *printer)
{
	disassembler_free(printer->disassembler);
	free(printer);
}

static void print_origin(const struct printer *printer, const struct entry *entry)
{
	printf("%-6s", dump_stream_name(printer->config, entry->stream).s);
	if (entry->tid == TID_UNKNOWN)
		printf(" %7s", "-");
	else
		printf(" %7d", entry->tid);
	if (entry->ns)
		printf(" %6" PRIu64 ".%09" PRIu64 "  ", entry->ns / NSEC_PER_SEC,
		       entry->ns % NSEC_PER_SEC);
	else
		printf(" %*s  ", printer->config->clock_error_ns ? 16 : 1, "-");
}

/* As "(filter.h:8 in clamp, inlined at motor.c:21)". */
static void print_source(const struct location *location)
{
	struct source_frame frames[SOURCE_MAX_FRAMES];
	size_t count = image_source_frames(location->image, location->offset, frames,
					   ARRAY_SIZE(frames));

	if (!frames[0].at.file)
		return;
	for (size_t i = 0; i < count; i++) {
		printf("%s%s:%" PRIu32, i ? ", inlined at " : " (",
		       basename(frames[i].at.file ?: "??"), frames[i].at.line);
		if (frames[i].inlined)
			printf(" in %s", frames[i].short_name);
	}
	putchar(')');
}

static void print_location(const struct location *location)
{
	struct symbol *symbol = location->image ?
					image_symbol_at(location->image, location->offset) :
					NULL;

	printf("0x%" PRIx64 " ", location->address);
	if (!location->image) {
		fputs(SYMBOL_UNKNOWN, stdout);
		return;
	}
	if (!symbol)
		printf("[%s+0x%" PRIx64 "]", basename(image_name(location->image)),
		       location->offset);
	else if (location->offset == symbol->start)
		fputs(symbol_name(location->image, symbol), stdout);
	else
		printf("%s+0x%" PRIx64, symbol_name(location->image, symbol),
		       location->offset - symbol->start);
	print_source(location);
}

static void print_code(struct printer *printer, const struct entry *entry, uint32_t skip)
{
	struct location location = entry->from;

	for (uint32_t i = 0; i < entry->instructions; i++) {
		uint32_t size = entry->isa == ISA_T32 ?
					thumb_size(location.image, location.offset) :
					4;

		if (i >= skip) {
			print_origin(printer, entry);
			printf("%-40s ",
			       disassemble(printer->disassembler, entry->isa, &location, size).s);
			print_location(&location);
			putchar('\n');
		}
		location.address += size;
		location.offset += size;
	}
}

static void print_exception(const struct printer *printer, const struct entry *entry)
{
	static const char *const names[] = {
		"reset",
		"debug halt",
		"system call",
		"trap",
		"system error",
		[6] = "breakpoint",
		"watchpoint",
		[10] = "alignment fault",
		"instruction fault",
		"data fault",
		[14] = "interrupt",
		"fast interrupt",
	};
	const struct trace_stream *stream = &printer->config->streams[entry->stream];

	if ((stream->protocol == PROTOCOL_ETMV4 || stream->protocol == PROTOCOL_ETE) &&
	    stream->core != CORE_V7M && stream->core != CORE_V8M &&
	    entry->number < ARRAY_SIZE(names) && names[entry->number])
		printf("%s at ", names[entry->number]);
	else
		printf("number %u at ", entry->number);
	print_location(&entry->to);
	if (entry->has_from && !entry->to.image) {
		fputs(", after ", stdout);
		print_location(&entry->from);
	}
}

static void print_message(const struct printer *printer, const struct entry *entry)
{
	CLEANUP(free)
	char *text = message_text(printer->config,
				  &(struct message){ &entry->message, entry->stream });

	fputs(text, stdout);
	if (entry->message.stamped)
		printf(", timestamp 0x%012" PRIx64, entry->ticks);
}

static void print_gap(const struct entry *entry)
{
	const char *when = entry->kind == ENTRY_START ? "after" : "then";

	if (entry->number < GAP_CAUSES)
		printf(", %s a gap (%s)", when, gap_names[entry->number]);
	else if (entry->number != FLOW_NO_GAP)
		printf(", %s a gap", when);
}

static const char *label(const struct entry *entry)
{
	static const char *const kinds[] = {
		[ENTRY_EXCEPTION] = "exception",
		[ENTRY_START] = "start",
		[ENTRY_END] = "end",
		[ENTRY_MISSING] = "no image",
		[ENTRY_HANDLER] = "handler",
		[ENTRY_MESSAGE] = "message",
	};
	static const char *const branches[] = {
		[BRANCH_JUMP] = "jump",	    [BRANCH_INDIRECT_JUMP] = "jump",
		[BRANCH_CALL] = "call",	    [BRANCH_INDIRECT_CALL] = "call",
		[BRANCH_RETURN] = "return", [BRANCH_EXCEPTION_RETURN] = "eret",
	};

	return entry->kind == ENTRY_BRANCH ? branches[entry->branch] : kinds[entry->kind];
}

void printer_print(struct printer *printer, const struct entry *entry, uint32_t skip)
{
	if (entry->kind == ENTRY_CODE) {
		print_code(printer, entry, skip);
		return;
	}
	print_origin(printer, entry);
	printf("%-9s ", label(entry));
	if (entry->kind == ENTRY_EXCEPTION) {
		print_exception(printer, entry);
	} else if (entry->kind == ENTRY_MESSAGE) {
		print_message(printer, entry);
	} else {
		if (entry->kind == ENTRY_BRANCH || entry->kind == ENTRY_END)
			print_location(&entry->from);
		if (entry->kind == ENTRY_BRANCH)
			fputs(entry->has_to ? " -> " : " -> end of trace", stdout);
		if (entry->has_to)
			print_location(&entry->to);
		print_gap(entry);
	}
	putchar('\n');
}
