// SPDX-License-Identifier: MIT
#include "output/perfetto.h"

#include "perfetto.pb-c.h"

#define SEQ_INCREMENTAL_STATE_CLEARED 1
#define SEQ_NEEDS_INCREMENTAL_STATE 2

/* A process's track has this plus its ID. */
#define PROCESS_TRACKS ((uint64_t)1 << 32)

static void put_packet(struct perfetto *perfetto, Perfetto__TracePacket *packet)
{
	Perfetto__Trace trace = PERFETTO__TRACE__INIT;
	size_t len;

	packet->trusted_packet_sequence_id = 1;
	if (!perfetto->size)
		packet->sequence_flags |= SEQ_INCREMENTAL_STATE_CLEARED;
	packet->has_sequence_flags = !!packet->sequence_flags;
	trace.n_packet = 1;
	trace.packet = &packet;
	len = perfetto__trace__get_packed_size(&trace);
	if (len > perfetto->room)
		perfetto->packed = xrealloc(perfetto->packed, perfetto->room = len, 1);
	perfetto__trace__pack(&trace, perfetto->packed);
	fwrite_unlocked(perfetto->packed, 1, len, perfetto->out);
	perfetto->size += len;
}

static void put_descriptor(struct perfetto *perfetto, Perfetto__TrackDescriptor *track)
{
	Perfetto__TracePacket packet = PERFETTO__TRACE_PACKET__INIT;

	packet.track_descriptor = track;
	put_packet(perfetto, &packet);
}

static uint32_t add_track(struct perfetto *perfetto, Perfetto__TrackDescriptor *track)
{
	*APPEND(perfetto->latest, perfetto->nr_tracks) = 0;
	track->uuid = perfetto->nr_tracks;
	put_descriptor(perfetto, track);
	return track->uuid;
}

uint32_t perfetto_track(struct perfetto *perfetto, const char *name, uint32_t beside)
{
	Perfetto__TrackDescriptor track = PERFETTO__TRACK_DESCRIPTOR__INIT;

	track.name = (char *)name;
	track.has_parent_uuid = !!beside;
	track.parent_uuid = beside;
	return add_track(perfetto, &track);
}

uint32_t perfetto_thread_track(struct perfetto *perfetto, const struct thread_info *info)
{
	Perfetto__ProcessDescriptor process = PERFETTO__PROCESS_DESCRIPTOR__INIT;
	Perfetto__ThreadDescriptor thread = PERFETTO__THREAD_DESCRIPTOR__INIT;
	Perfetto__TrackDescriptor track = PERFETTO__TRACK_DESCRIPTOR__INIT;

	process.pid = thread.pid = info->pid;
	process.process_name = (char *)info->process_comm;
	thread.tid = info->tid;
	thread.thread_name = (char *)info->comm;
	track.uuid = PROCESS_TRACKS + info->pid;
	track.process = &process;
	put_descriptor(perfetto, &track);
	track.process = NULL;
	track.thread = &thread;
	return add_track(perfetto, &track);
}

void perfetto_event(struct perfetto *perfetto, uint32_t track, const struct slice_event *from)
{
	static const Perfetto__TrackEvent__Type types[] = {
		[SLICE_BEGIN] = PERFETTO__TRACK_EVENT__TYPE__TYPE_SLICE_BEGIN,
		[SLICE_END] = PERFETTO__TRACK_EVENT__TYPE__TYPE_SLICE_END,
		[SLICE_INSTANT] = PERFETTO__TRACK_EVENT__TYPE__TYPE_INSTANT,
	};
	Perfetto__InternedData interned = PERFETTO__INTERNED_DATA__INIT;
	Perfetto__EventName name = PERFETTO__EVENT_NAME__INIT, *names = &name;
	Perfetto__TracePacket packet = PERFETTO__TRACE_PACKET__INIT;
	Perfetto__TrackEvent event = PERFETTO__TRACK_EVENT__INIT;
	uint64_t *latest = &perfetto->latest[track - 1];

	event.type = types[from->edge];
	event.track_uuid = track;
	if (from->name_number) {
		event.has_name_iid = true;
		event.name_iid = name.iid = from->name_number;
		name.name = (char *)from->name;
		interned.n_event_names = 1;
		interned.event_names = &names;
		packet.interned_data = from->name ? &interned : NULL;
		packet.sequence_flags = SEQ_NEEDS_INCREMENTAL_STATE;
	} else {
		event.name = (char *)from->name;
	}
	event.n_flow_ids = !!from->arrow_from;
	event.flow_ids = (uint64_t *)&from->arrow_from;
	event.n_terminating_flow_ids = !!from->arrow_to;
	event.terminating_flow_ids = (uint64_t *)&from->arrow_to;
	packet.timestamp = *latest = MAX(*latest, from->time);
	packet.has_timestamp = true;
	packet.track_event = &event;
	perfetto->end = MAX(perfetto->end, from->time);
	put_packet(perfetto, &packet);
}

void perfetto_span(struct perfetto *perfetto, uint32_t track, uint64_t from, uint64_t until,
		   const char *name)
{
	perfetto_event(
		perfetto, track,
		&(struct slice_event){ until > from ? SLICE_BEGIN : SLICE_INSTANT, from, name });
	if (until > from)
		perfetto_event(perfetto, track, &(struct slice_event){ SLICE_END, until });
}

void perfetto_clear(struct perfetto *perfetto)
{
	free(perfetto->latest);
	free(perfetto->packed);
}
