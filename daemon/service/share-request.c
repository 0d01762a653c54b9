// SPDX-License-Identifier: MIT
#include "service/share-request.h"

#include <csmon.h>
#include <string.h>

#include "util/log.h"
#include "capture/share/wire.h"

json_t *share_request_json(const struct share_request *request)
{
	const struct capture_settings *needs = &request->needs;
	json_t *pids = json_array();

	for (size_t i = 0; i < needs->nr_pids; i++)
		json_array_append_new(pids, json_integer(needs->pids[i]));
	return json_pack("{ss si sb si so ss ss si sb sI si si sb}", "release", CSMON_VERSION,
			 "head_size", (int)sizeof(struct wire_head), "apart", request->apart,
			 "reader", request->reader, "pids", pids, "comm", needs->comm, "cgroup",
			 needs->cgroup, "levels", needs->levels, "quiesced",
			 needs->swap == SWAP_QUIESCED, "max_stall_ns",
			 (json_int_t)needs->max_stall_ns, "timestamps", needs->timestamps,
			 "timestamp_cycles", needs->timestamp_cycles, "cycles", needs->cycles);
}

static bool get_number(const json_t *json, const char *key, json_int_t least, json_int_t most,
		       json_int_t *value)
{
	*value = json_integer_value(json_object_get(json, key));
	return *value >= least && *value <= most;
}

static bool get_pids(const json_t *pids, struct capture_settings *needs)
{
	if (json_array_size(pids) > SELECTOR_MAX_PIDS)
		return false;
	for (size_t i = 0; i < json_array_size(pids); i++) {
		json_int_t pid = json_integer_value(json_array_get(pids, i));

		if (pid <= 0 || pid > INT32_MAX)
			return false;
		needs->pids[needs->nr_pids++] = (int32_t)pid;
	}
	return true;
}

int share_request_parse(const json_t *json, struct share_request *request)
{
	struct capture_settings *needs = &request->needs;
	json_int_t size, reader, levels, stall_ns, timestamps, cycles;
	const char *comm = json_get_text(json, "comm");

	if (strcmp(json_get_text(json, "release"), CSMON_VERSION) != 0 ||
	    !get_number(json, "head_size", sizeof(struct wire_head), sizeof(struct wire_head),
			&size))
		return fail(EPROTO, "it is another release of csmon");
	settings_init(needs);
	if (!get_number(json, "reader", 1, INT32_MAX, &reader) ||
	    !get_number(json, "levels", LEVELS_USER, LEVELS_BOTH, &levels) ||
	    !get_number(json, "max_stall_ns", CSMON_STALL_MIN, CSMON_STALL_MAX, &stall_ns) ||
	    !get_number(json, "timestamps", TIMESTAMPS_OFF, TIMESTAMPS_DENSE, &timestamps) ||
	    !get_number(json, "timestamp_cycles", 0, CSMON_MAX_COUNT, &cycles) ||
	    !get_pids(json_object_get(json, "pids"), needs))
		return fail(EINVAL, "its request has a number that is out of range");
	request->apart = json_is_true(json_object_get(json, "apart"));
	request->reader = (int32_t)reader;
	needs->levels = levels;
	needs->swap = json_is_true(json_object_get(json, "quiesced")) ? SWAP_QUIESCED : SWAP_FREE;
	needs->max_stall_ns = stall_ns;
	needs->timestamps = timestamps;
	needs->timestamp_cycles = cycles;
	needs->cycles = json_is_true(json_object_get(json, "cycles"));
	return (*comm ? settings_set(needs, "comm", comm) : 0) ?:
		       settings_set(needs, "cgroup", json_get_text(json, "cgroup"));
}

/* The module adds processes to a running capture only by their IDs. */
static int merge_filter(const struct capture_settings *needs, struct capture_settings *settings)
{
	CLEANUP(free)
	char *names = xasprintf("%s%s%s", settings->comm, *settings->comm ? "," : "", needs->comm);

	if (!settings_pick_processes(settings))
		return 0;
	if (!settings_pick_processes(needs))
		return fail(EXDEV, "it needs processes that the filter leaves out");
	if (*needs->cgroup && *settings->cgroup && strcmp(needs->cgroup, settings->cgroup) != 0)
		return fail(EXDEV, "it names another cgroup");
	if (*needs->cgroup)
		strcpy(settings->cgroup, needs->cgroup);
	if (*needs->comm && strcmp(needs->comm, settings->comm) != 0)
		return settings_set(settings, "comm", names);
	return 0;
}

/* With no guests to hold apart, a swap holds every traced CPU or none. */
static int merge_swap(const struct capture_settings *needs, struct capture_settings *settings)
{
	if (needs->swap == SWAP_FREE)
		return 0;
	if (needs->max_stall_ns > settings->max_stall_ns)
		return fail(EXDEV, "it would hold CPUs for longer than capture.max_stall");
	settings->swap = SWAP_QUIESCED;
	settings->max_stall_ns = needs->max_stall_ns;
	return 0;
}

static void merge_timestamps(const struct capture_settings *needs,
			     struct capture_settings *settings)
{
	if (needs->timestamps == TIMESTAMPS_DENSE && settings->timestamps == TIMESTAMPS_DENSE)
		settings->timestamp_cycles = MIN(settings->timestamp_cycles,
						 needs->timestamp_cycles);
	else if (needs->timestamps == TIMESTAMPS_DENSE)
		settings->timestamp_cycles = needs->timestamp_cycles;
	settings->timestamps = MAX(settings->timestamps, needs->timestamps);
}

int share_request_merge(const struct share_request *request, struct capture_settings *settings)
{
	const struct capture_settings *needs = &request->needs;

	if (settings_pick_code(settings) || CPU_COUNT(&settings->cpus))
		return fail(EXDEV, "the service traces only some code or some CPUs");
	if (needs->levels != settings->levels)
		return fail(EXDEV, "it differs from capture.levels");
	if (request->apart && (*needs->comm || *needs->cgroup))
		return fail(EXDEV, "it traces only the processes of a name or a cgroup");
	if (request->apart && needs->swap == SWAP_FREE)
		return fail(EXDEV, "it traces only some processes, with free swaps");
	merge_timestamps(needs, settings);
	settings->cycles |= needs->cycles;
	return request->apart ? 0 : merge_filter(needs, settings) ?: merge_swap(needs, settings);
}
