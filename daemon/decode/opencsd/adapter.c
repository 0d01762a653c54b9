// SPDX-License-Identifier: MIT
#include "decode/opencsd/adapter.h"

#include <errno.h>
#include <pthread.h>

#include "decode/opencsd/callbacks.h"
#include "decode/sync.h"

/* OpenCSD queues packets without limit until a branch or an exception comes. */
#define QUEUED_CLOGGED 4096
#define QUEUED_MAX 65536

#define HEADER_FUNCTION_RETURN 0x05
#define HEADER_EXCEPTION_RETURN 0x07
/* In TRCIDR1: the minor version, and the first with a function return packet. */
#define MINOR_MASK 0xf0u
#define MINOR_FUNCTION_RETURN 0x20

/* Trees leak a little when they are destroyed, so each stream keeps those that it has made. */
static pthread_mutex_t spares_lock = PTHREAD_MUTEX_INITIALIZER;

static struct opencsd *make(struct walk *walk)
{
	struct opencsd *opencsd = xcalloc(1, sizeof(*opencsd));
	struct tree_callbacks callbacks = { callback_take, callback_fetch, .context = opencsd };
	enum notice too_new = walk->stream->config.protocol == PROTOCOL_ETE ? NOTICE_ETE :
									      NOTICE_ITM;
	struct trace_stream unit = walk->stream->config;
	uint32_t *idr1 = &unit.regs[TRCIDR1];
	int ret = -ENOTSUP;

	if (workaround_renames_returns(&unit))
		*idr1 = (*idr1 & ~MINOR_MASK) | MAX(*idr1 & MINOR_MASK, MINOR_FUNCTION_RETURN);
	if (workaround_admits_unit(&walk->stream->etm_config))
		ret = tree_open(&opencsd->tree, &unit, &callbacks);
	if (!ret)
		return opencsd;
	walk_notice(walk, ret == -ELIBBAD	  ? NOTICE_WRONG_LIBRARY :
			  ret == -ENOTSUP	  ? NOTICE_SPECULATION :
			  ret == -EPROTONOSUPPORT ? too_new :
						    NOTICE_REFUSED);
	free(opencsd);
	return NULL;
}

bool opencsd_adapter_open(struct walk *walk)
{
	struct stream *stream = walk->stream;
	struct opencsd *opencsd;

	pthread_mutex_lock(&spares_lock);
	opencsd = stream->spares;
	if (opencsd)
		stream->spares = opencsd->next_spare;
	else if (!stream->refused)
		opencsd = make(walk);
	stream->refused = !opencsd;
	pthread_mutex_unlock(&spares_lock);
	if (!opencsd)
		return false;
	opencsd->session = (struct session){ 0 };
	opencsd->stale = true;
	walk->cursor.opencsd = opencsd;
	return true;
}

void opencsd_adapter_close(struct walk *walk)
{
	struct opencsd *opencsd = walk->cursor.opencsd;

	opencsd->walk = walk;
	tree_reset(&opencsd->tree, !opencsd->session.failed);
	callback_release(opencsd);
	walk->cursor.opencsd = NULL;

	pthread_mutex_lock(&spares_lock);
	opencsd->next_spare = walk->stream->spares;
	walk->stream->spares = opencsd;
	pthread_mutex_unlock(&spares_lock);
}

void opencsd_adapter_free(struct stream *stream)
{
	struct opencsd *opencsd = stream->cursor.opencsd, *next = stream->spares;

	for (opencsd = opencsd ?: next; opencsd; opencsd = next) {
		if (opencsd == next)
			next = next->next_spare;
		tree_close(&opencsd->tree);
		free(opencsd);
	}
}

void opencsd_adapter_code_changed(struct walk *walk)
{
	struct opencsd *opencsd = walk->cursor.opencsd;

	/* Between two elements the library holds no pointer to its accessor. */
	if (opencsd->session.busy)
		tree_forget_code(&opencsd->tree);
	else
		opencsd->stale = true;
}

/* Returns how many bytes OpenCSD took.  If it found them bad, the walk has broken off. */
static size_t feed(struct walk *walk, const uint8_t *bytes, size_t len)
{
	struct opencsd *opencsd = walk->cursor.opencsd;
	bool failed;

	if (opencsd->stale)
		tree_forget_code(&opencsd->tree);
	opencsd->stale = false;
	opencsd->walk = walk;
	opencsd->session.busy = true;
	len = tree_feed(&opencsd->tree, bytes, len, &failed);
	opencsd->session.busy = false;
	callback_release(opencsd);
	/* An index can wrap, but not while anything muted is still queued. */
	if (opencsd->tree.index > INT32_MAX)
		opencsd->session.muted = 0;
	opencsd->session.failed |= failed;
	if (opencsd->session.failed)
		walk_bad(walk);
	return len;
}

void opencsd_adapter_walk(struct walk *walk)
{
	struct cursor *cursor = &walk->cursor;

	while (walk->at < walk->to) {
		size_t used;

		if (!cursor_synced(cursor)) {
			if (!sync_seek(walk))
				break;
			if (!opencsd_adapter_open(walk)) {
				cursor->sync = SYNC_SKIPPING;
				walk->counts.skipped_bytes += walk->to - walk->at;
				walk->at = walk->to;
				break;
			}
			cursor->sync = SYNC_HELD;
		}
		used = feed(walk, walk->stream->queue.data + walk->at, walk->to - walk->at) ?: 1;
		walk->counts.opencsd_bytes += used;
		walk->at += used;
	}
}

/* Whether the packet needs the target of an indirect branch, which should have been sent. */
static bool lacks_target(struct walk *walk, const struct packet *packet)
{
	const struct session *session = &walk->cursor.opencsd->session;

	return session->target_due && !walk->stream->etm_config.speculates &&
	       (packet->kind == PACKET_SOURCE || session->atoms_left ||
		(packet->kind == PACKET_EXCEPTION && !packet->at_target));
}

/* Tracks whether OpenCSD knows the current address, which its elements do not show. */
static void track_address(struct session *session, const struct packet *packet, bool speculates)
{
	bool loses = packet->kind == PACKET_TRACE_ON || packet->kind == PACKET_ROLLBACK ||
		     (packet->kind == PACKET_INFO && session->workarounds.pop_due);
	bool gives = (packet->kind == PACKET_ADDRESS && !session->in_exception) ||
		     (packet->kind == PACKET_EXCEPTION && packet->at_target);

	if (gives || (loses && !speculates)) {
		session->addressed = gives;
		session->target_due = false;
	}
	session->atoms_left = packet->kind == PACKET_ATOMS ? packet_atom_count(packet) : 0;
}

/* Passes on an ETMv4 packet, if that is safe. */
static void pass_on(struct walk *walk, const struct packet *packet, const uint8_t *bytes)
{
	const struct etm_config *etm_config = &walk->stream->etm_config;
	struct session *session = &walk->cursor.opencsd->session;
	uint64_t missing = walk->missing;
	enum verdict verdict;

	/* OpenCSD would apply these atoms to its last address, which is stale. */
	if (packet->kind == PACKET_ATOMS && !session->addressed && !etm_config->speculates)
		return;
	track_address(session, packet, etm_config->speculates);
	session->has_id |= packet->has_context && packet->context.has_id;
	session->has_vmid |= packet->has_context && packet->context.has_vmid;
	verdict = workaround_packet(&session->workarounds, etm_config, packet);
	if (verdict == VERDICT_TOO_OLD ||
	    (packet->kind == PACKET_CYCLES && etm_config->speculates && etm_config->cycles_commit &&
	     notice_applies(NOTICE_SPECULATION)))
		walk_notice(walk, NOTICE_SPECULATION);
	if (verdict != VERDICT_SAFE || session->queued++ == QUEUED_MAX ||
	    (lacks_target(walk, packet) && walk_code_mismatch(walk))) {
		walk_bad(walk);
		return;
	}
	feed(walk, bytes, packet->size);
	if (!walk->cursor.opencsd)
		return;
	if (session->in_exception && !etm_config->speculates)
		session->addressed = session->target_due = false;
	session->in_exception = packet->kind == PACKET_EXCEPTION;
	if (packet->kind == PACKET_SOURCE)
		session->addressed = walk->cursor.has_context && walk->missing == missing;
	if (packet->kind == PACKET_ATOMS && lacks_target(walk, packet) && walk_code_mismatch(walk))
		walk_bad(walk);
}

/* On an M-profile core, both kinds of return are elements that a commit or a cancel counts. */
static void pass_return(struct walk *walk, const struct packet *packet, uint8_t header)
{
	workaround_return(&walk->cursor.opencsd->session.workarounds);
	if (workaround_renames_returns(&walk->stream->config))
		header = HEADER_FUNCTION_RETURN;
	pass_on(walk, packet, &header);
}

/* OpenCSD has followed all that came before, and needs to know nothing of this context. */
static void take_context(struct walk *walk, const struct context *context)
{
	struct session *session = &walk->cursor.opencsd->session;

	session->has_id &= !context->has_id;
	session->has_vmid &= !context->has_vmid;
	walk_context(walk, context);
}

static void pass_packet(struct walk *walk, const struct packet *packet, const uint8_t *bytes)
{
	struct packet atom = { .kind = PACKET_ATOMS, .size = 1 };
	enum core core = walk->stream->config.core;

	if ((core == CORE_V7M || core == CORE_V8M) &&
	    (*bytes == HEADER_FUNCTION_RETURN || *bytes == HEADER_EXCEPTION_RETURN)) {
		pass_return(walk, packet, *bytes);
		return;
	}
	if (!walk->stream->etm_config.speculates &&
	    workaround_withholds_context(&walk->cursor.opencsd->session.workarounds, packet)) {
		take_context(walk, &packet->context);
		return;
	}
	/* See pass_marker(). */
	if (walk->stream->etm_config.time_markers &&
	    (packet->kind == PACKET_TIMESTAMP || packet->kind == PACKET_TIME_MARKER))
		return;
	if (packet->kind != PACKET_ATOMS || !workaround_splits_atoms(&walk->stream->etm_config)) {
		pass_on(walk, packet, bytes);
		return;
	}
	for (uint64_t atoms = packet->value; atoms > 1 && walk->cursor.opencsd; atoms >>= 1) {
		uint8_t header = HEADER_ONE_ATOM | (atoms & 1);

		atom.value = packet_atoms[header - HEADER_ATOMS];
		pass_on(walk, &atom, &header);
	}
}

/* OpenCSD reports a timestamp where it comes, so it gets each one whole, right after its marker. */
static void pass_marker(struct walk *walk, const struct packet *marker)
{
	uint8_t bytes[TIMESTAMP_SIZE_MAX] = { HEADER_TIMESTAMP };
	const struct packet timestamp = { .kind = PACKET_TIMESTAMP, .size = sizeof(bytes) };
	uint64_t ticks;

	if (sync_marker_time(walk, walk->at, &ticks) != MARKER_TIMED)
		return;
	for (size_t i = 1; i < sizeof(bytes) - 1; i++, ticks >>= 7)
		bytes[i] = ticks | 0x80;
	bytes[sizeof(bytes) - 1] = ticks;
	pass_on(walk, marker, walk->stream->queue.data + walk->at);
	if (walk->cursor.opencsd)
		pass_on(walk, &timestamp, bytes);
}

void opencsd_adapter_packet(struct walk *walk, const struct packet *packet)
{
	if (packet->kind == PACKET_TIME_MARKER && walk->stream->etm_config.time_markers)
		pass_marker(walk, packet);
	else
		pass_packet(walk, packet, walk->stream->queue.data + walk->at);
}

void opencsd_adapter_catch_up(struct walk *walk, const uint8_t *bytes, size_t len, size_t reported)
{
	struct opencsd *opencsd = walk->cursor.opencsd;
	struct packet packet;

	opencsd->session.muted = UINT64_MAX;
	for (size_t at = 0; walk->cursor.opencsd; at += packet.size) {
		if (at == reported)
			opencsd->session.muted = opencsd->tree.index;
		if (at == len)
			break;
		packet_parse(&walk->stream->etm_config, bytes + at, len - at, &packet);
		if (packet.kind != PACKET_MESSAGE)
			pass_packet(walk, &packet, bytes + at);
	}
}

bool opencsd_adapter_clogged(const struct walk *walk)
{
	return walk->cursor.opencsd->session.queued > QUEUED_CLOGGED;
}
