// SPDX-License-Identifier: MIT
#include "capture/module/link.h"

#include <fcntl.h>
#include <netlink/genl/ctrl.h>
#include <netlink/genl/family.h>
#include <netlink/genl/genl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "util/log.h"
#include "trace/module-abi.h"
#include "process/cgroup.h"
#include "process/own.h"
#include "capture/modprobe.h"
#include "capture/module/advice.h"
#include "capture/module/strobe-log.h"

#define THE_MODULE "the loaded csmon module"
#define SOCKET_BUFFER (512 * KIB) /* a whole topology, and the acknowledgement after it */
#define PIDS_PER_REQUEST 512 /* a message has one page */

DEFINE_CLEANUP(struct nl_msg *, nlmsg_free)

static int open_failure(void)
{
	switch (errno) {
	case ENOENT:
	case ENODEV:
	case ENXIO:
		return fail(ENODEV, "the csmon module is not loaded; run `modprobe csmon`, after "
				    "building it for this kernel if need be");
	case EBUSY:
		return fail(EBUSY, CSMON_DEVICE " is in use; stop the other capture, which "
						"`fuser " CSMON_DEVICE "` names");
	case EACCES:
	case EPERM:
		return fail(EACCES, "no permission to open " CSMON_DEVICE
				    "; run as root, with CAP_SYS_ADMIN and CAP_NET_ADMIN");
	default:
		return fail_errno("cannot open " CSMON_DEVICE ": %m");
	}
}

static int connect_socket(struct nl_sock **sock)
{
	*sock = nl_socket_alloc();
	if (!*sock)
		return -NLE_NOMEM;
	nl_socket_enable_msg_peek(*sock);
	return genl_connect(*sock) ?: nl_socket_set_buffer_size(*sock, SOCKET_BUFFER, 0);
}

static int connect_netlink(struct module *module)
{
	int err = connect_socket(&module->control) ?: connect_socket(&module->faults);

	if (err >= 0)
		err = module->family = genl_ctrl_resolve(module->control, CSMON_GENL_NAME);
	if (err >= 0)
		err = genl_ctrl_resolve_grp(module->control, CSMON_GENL_NAME, CSMON_GENL_FAULTS);
	if (err >= 0) {
		err = nl_socket_add_membership(module->faults, err);
		err = err ?: nl_socket_set_nonblocking(module->faults);
	}
	if (err >= 0)
		return 0;
	return fail(EIO,
		    "cannot reach the csmon module by netlink: %s; run in the host's network "
		    "namespace",
		    nl_geterror(err));
}

/* An upgrade leaves the old module loaded, which would refuse or ignore the newer settings. */
static int check_attributes(struct module *module)
{
	struct genl_family *family = NULL;
	struct nl_cache *families = NULL;
	bool is_older;

	if (!genl_ctrl_alloc_cache(module->control, &families))
		family = genl_ctrl_search(families, module->family);
	is_older = family && genl_family_get_maxattr(family) < CSMON_A_MAX;
	genl_family_put(family);
	nl_cache_free(families);
	if (is_older)
		return fail(EPROTO, THE_MODULE " is older than this program; run `rmmod csmon`, "
					       "so that the new one is loaded");
	return 0;
}

int module_open(struct module **module)
{
	CLEANUP(module_close) struct module *made = xcalloc(1, sizeof(*made));
	struct csmon_hello hello;
	int err;

	modprobe_csmon();
	made->fd = open(CSMON_DEVICE, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (made->fd < 0)
		return open_failure();
	if (ioctl(made->fd, CSMON_IOC_HELLO, &hello))
		return fail_errno(CSMON_DEVICE " cannot take the trace hardware: %m; see `dmesg`");
	made->token = hello.token;
	made->loan_rate = LOAN_RATE;
	err = module_check_abi(hello.abi, THE_MODULE) ?: connect_netlink(made);
	err = err ?: check_attributes(made);
	if (!err)
		*module = TAKE(made);
	return err;
}

void module_close(struct module *module)
{
	if (!module)
		return;
	if (module->map)
		munmap((void *)module->map, module->layout->map_size);
	if (module->sched_map)
		munmap((void *)module->sched_map, module->sched_layout.map_size);
	cleanup_close(&module->fd);
	nl_socket_free(module->control);
	nl_socket_free(module->faults);
	loans_free(module->loans);
	strobe_log_free(module->strobes);
	free(module->layout);
	free(module->parts);
	free(module->untraced);
	free(module);
}

/* ---- Requests ---- */

static bool copy_attribute(void *to, size_t size, const struct nlattr *attr)
{
	memset(to, 0, size);
	return (size_t)nla_memcpy(to, attr, (int)size) == size;
}

static void take_attribute(struct module *module, const struct nlattr *attr)
{
	switch (nla_type(attr)) {
	case CSMON_A_LAYOUT:
		module->layout_size = MAX((size_t)nla_len(attr), sizeof(*module->layout));
		module->layout = xrealloc(module->layout, 1, module->layout_size);
		copy_attribute(module->layout, module->layout_size, attr);
		break;
	case CSMON_A_SCHED_LAYOUT:
		copy_attribute(&module->sched_layout, sizeof(module->sched_layout), attr);
		break;
	case CSMON_A_PART:
		copy_attribute(APPEND(module->parts, module->nr_parts), sizeof(*module->parts),
			       attr);
		break;
	case CSMON_A_STATUS:
		copy_attribute(&module->status, sizeof(module->status), attr);
		break;
	case CSMON_A_PROBLEM:
		copy_attribute(APPEND(module->untraced, module->nr_untraced),
			       sizeof(*module->untraced), attr);
		break;
	default:
		break;
	}
}

static int on_reply(struct nl_msg *message, void *module)
{
	struct nlattr *attr;
	int left;

	nlmsg_for_each_attr(attr, nlmsg_hdr(message), GENL_HDRLEN, left)
		take_attribute(module, attr);
	return NL_OK;
}

static int on_ack(struct nl_msg *message, void *result)
{
	*(int *)result = 0;
	return NL_STOP;
}

/* Keep the errno: libnl's own error codes merge several of the module's. */
static int on_error(struct sockaddr_nl *from, struct nlmsgerr *error, void *result)
{
	*(int *)result = error->error;
	return NL_STOP;
}

/* NULL when memory runs out. */
static struct nl_msg *new_request(const struct module *module, enum csmon_command command)
{
	CLEANUP(nlmsg_free) struct nl_msg *request = nlmsg_alloc();

	if (!request ||
	    !genlmsg_put(request, NL_AUTO_PORT, NL_AUTO_SEQ, module->family, 0, 0, command,
			 CSMON_ABI_VERSION) ||
	    nla_put_u64(request, CSMON_A_TOKEN, module->token))
		return NULL;
	return TAKE(request);
}

static int send_request(struct module *module, struct nl_msg *request)
{
	int result = 1, err = request ? nl_send_auto(module->control, request) : -NLE_NOMEM;

	nl_socket_modify_cb(module->control, NL_CB_VALID, NL_CB_CUSTOM, on_reply, module);
	nl_socket_modify_cb(module->control, NL_CB_ACK, NL_CB_CUSTOM, on_ack, &result);
	nl_socket_modify_err_cb(module->control, NL_CB_CUSTOM, on_error, &result);
	while (err >= 0 && result > 0)
		err = nl_recvmsgs_default(module->control);
	if (result > 0)
		return fail(EIO, "cannot talk to the csmon module: %s", nl_geterror(err));
	if (result == -EPERM)
		return fail(EACCES, "no permission to control the csmon module; run as root, with "
				    "CAP_NET_ADMIN");
	return result ? fail(-result, "the csmon module says: %s", strerror(-result)) : 0;
}

static int send_command(struct module *module, enum csmon_command command)
{
	CLEANUP(nlmsg_free) struct nl_msg *request = new_request(module, command);

	return send_request(module, request);
}

int module_status(struct module *module)
{
	free(TAKE(module->untraced));
	module->nr_untraced = 0;
	return send_command(module, CSMON_CMD_STATUS);
}

int module_topology(struct module *module)
{
	free(TAKE(module->parts));
	module->nr_parts = 0;
	return send_command(module, CSMON_CMD_TOPOLOGY);
}

/* Replaces the bare error code with the module's reason, if it has one. */
static int explain(struct module *module, int err, const char *what)
{
	if (!err || module_status(module) || !module->status.problem.cause)
		return err;
	return fail(-err, "%s: %s", what, module_error_text(&module->status.problem).s);
}

int module_command(struct module *module, enum csmon_command command)
{
	int err = send_command(module, command);

	return command == CSMON_CMD_START ? explain(module, err, "cannot start tracing") : err;
}

/* ---- Settings ---- */

static int put_array(struct nl_msg *message, int type, const void *items, size_t count, size_t size)
{
	return count ? nla_put(message, type, (int)(count * size), items) : 0;
}

static int put_flag(struct nl_msg *message, int type, bool value)
{
	return value ? nla_put_flag(message, type) : 0;
}

static int put_cpus(struct nl_msg *message, int type, const cpu_set_t *cpus)
{
	uint32_t words[CPU_SETSIZE / 32] = { 0 };

	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		words[cpu / 32] |= (uint32_t) !!CPU_ISSET(cpu, cpus) << cpu % 32;
	return put_array(message, type, words, CPU_COUNT(cpus) ? ARRAY_SIZE(words) : 0,
			 sizeof(*words));
}

static int put_comms(struct nl_msg *message, const char *text)
{
	struct comm_list list;

	_Static_assert(sizeof(list.names) == CSMON_MAX_COMMS * sizeof(struct csmon_comm), "");
	if (comm_list_parse(text ?: "", &list))
		return -NLE_INVAL;
	return put_array(message, CSMON_A_COMMS, list.names, list.count, sizeof(*list.names));
}

static int put_cgroup(struct nl_msg *message, const char *cgroup)
{
	CLEANUP(free)
	char *path = cgroup ? xasprintf("/%.*s", CSMON_MAX_CGROUP, cgroup_path(cgroup)) : NULL;

	return path ? nla_put_string(message, CSMON_A_CGROUP, path) : 0;
}

static int put_processes(struct nl_msg *message, const struct source_request *request)
{
	return put_array(message, CSMON_A_PIDS, request->pids, request->nr_pids,
			 sizeof(*request->pids)) ||
	       put_flag(message, CSMON_A_SELECT, request->selects) ||
	       put_comms(message, request->comm) || put_cgroup(message, request->cgroup);
}

static int put_code(struct nl_msg *message, const struct source_request *request)
{
	struct csmon_range ranges[MAX_CODE_RANGES];
	int err;

	for (size_t i = 0; i < request->nr_ranges; i++)
		ranges[i] = (struct csmon_range){ request->ranges[i].start,
						  request->ranges[i].end };
	err = put_array(message, CSMON_A_RANGES, ranges, request->nr_ranges, sizeof(*ranges));
	err = err ?: nla_put_u64(message, CSMON_A_START, request->start.start);
	return err ?: nla_put_u64(message, CSMON_A_STOP, request->stop.start);
}

static int put_settings(struct nl_msg *message, const struct source_request *request)
{
	static const uint32_t levels[] = {
		[LEVELS_USER] = CSMON_LEVEL_USER,
		[LEVELS_KERNEL] = CSMON_LEVEL_KERNEL,
		[LEVELS_BOTH] = CSMON_LEVEL_USER | CSMON_LEVEL_KERNEL,
	};
	static const uint32_t timestamps[] = {
		[TIMESTAMPS_OFF] = CSMON_TIMESTAMPS_OFF,
		[TIMESTAMPS_SPARSE] = CSMON_TIMESTAMPS_SPARSE,
		[TIMESTAMPS_DENSE] = CSMON_TIMESTAMPS_DENSE,
	};
	uint32_t swap = request->swap == SWAP_QUIESCED ? CSMON_SWAP_QUIESCED : CSMON_SWAP_FREE;
	uint32_t cycles = MIN(request->timestamp_cycles, CSMON_MAX_COUNT);

	if (put_cpus(message, CSMON_A_CPUS, &request->cpus) ||
	    put_cpus(message, CSMON_A_ISOLATED, &request->isolated) ||
	    (request->max_stall_ns &&
	     nla_put_u32(message, CSMON_A_MAX_STALL, request->max_stall_ns)) ||
	    put_processes(message, request) || put_code(message, request) ||
	    nla_put_u32(message, CSMON_A_LEVELS, levels[request->levels]) ||
	    nla_put_u32(message, CSMON_A_SWAP, swap) ||
	    nla_put_u32(message, CSMON_A_TIMESTAMPS, timestamps[request->timestamps]) ||
	    (cycles && nla_put_u32(message, CSMON_A_TIMESTAMP_CYCLES, cycles)) ||
	    put_flag(message, CSMON_A_CYCLES, request->cycles) ||
	    put_flag(message, CSMON_A_MESSAGES, request->messages))
		return -NLE_NOMEM;
	return put_flag(message, CSMON_A_SCHED, request->sched);
}

static int put_memory(struct nl_msg *message, const struct source_request *request,
		      uint64_t loan_rate)
{
	int err = request->ring_size ? nla_put_u64(message, CSMON_A_RING_SIZE, request->ring_size) :
				       nla_put_flag(message, CSMON_A_RING_AUTO);

	if (err || !request->loan_size)
		return err;
	err = nla_put_u64(message, CSMON_A_LOAN_SIZE, request->loan_size);
	return err ?: nla_put_u64(message, CSMON_A_LOAN_RATE, loan_rate);
}

static const void *map_device(const struct module *module, uint64_t offset, uint64_t size)
{
	void *map = size > SIZE_MAX / 2 ?
			    MAP_FAILED :
			    mmap(NULL, size, PROT_READ, MAP_SHARED, module->fd, (off_t)offset);

	return map == MAP_FAILED ? NULL : map;
}

static int map_rings(struct module *module)
{
	const struct csmon_sched_layout *sched = &module->sched_layout;
	size_t size = 0;

	if (!module->layout || module_layout_size(module->layout, THE_MODULE, &size) ||
	    size != module->layout_size)
		return fail(EPROTO, THE_MODULE " gave no valid layout");
	module->map = map_device(module, 0, module->layout->map_size);
	if (sched->map_size)
		module->sched_map = map_device(module, sched->map_offset, sched->map_size);
	if (!module->map || (sched->map_size && !module->sched_map))
		return fail(ENOMEM, "cannot map the rings; lower capture.ring");
	module->loans = loans_new(module->fd, module->layout, module->map, module->loan_rate);
	module->strobes = strobe_log_new(module->layout->nr_buffers);
	return 0;
}

int module_configure(struct module *module, const struct source_request *request,
		     const struct csmon_ports *ports, size_t nr_ports)
{
	CLEANUP(nlmsg_free) struct nl_msg *message = new_request(module, CSMON_CMD_CONFIGURE);
	CLEANUP(own_programs_close) struct own_programs own = own_programs_open();

	if (!message || put_settings(message, request) ||
	    put_array(message, CSMON_A_PROGRAMS, own.fds,
		      request->traces_own_program ? 0 : own.count, sizeof(*own.fds)) ||
	    put_memory(message, request, module->loan_rate) ||
	    put_array(message, CSMON_A_PORTS, ports, nr_ports, sizeof(*ports)))
		return fail(ENOMEM, "the capture settings do not fit a netlink message");
	return explain(module, send_request(module, message), "cannot trace") ?: map_rings(module);
}

int module_select(struct module *module, const int32_t *pids, size_t count)
{
	int err = 0;

	for (size_t done = 0; !err && done < count; done += PIDS_PER_REQUEST) {
		CLEANUP(nlmsg_free) struct nl_msg *message = new_request(module, CSMON_CMD_SELECT);

		if (!message || put_array(message, CSMON_A_PIDS, pids + done,
					  MIN(count - done, PIDS_PER_REQUEST), sizeof(*pids)))
			out_of_memory();
		err = send_request(module, message);
	}
	return err;
}

bool module_can_strobe(const struct module *module)
{
	const struct csmon_unit *units = module_layout_units(module->layout);

	for (size_t i = 0; i < module->layout->nr_units; i++) {
		if (!(units[i].flags & CSMON_UNIT_STM) && !CSMON_UNIT_CAN_STROBE(&units[i]))
			return false;
	}
	return true;
}

int module_strobe(struct module *module, const struct strobe *strobes, size_t count)
{
	CLEANUP(nlmsg_free) struct nl_msg *message = new_request(module, CSMON_CMD_STROBE);
	struct csmon_strobe entries[CSMON_MAX_STROBES];
	struct strobe lowered[MAX_STROBES];
	int err;

	if (count > MAX_STROBES)
		return fail(EINVAL, "at most %d threads can be strobed", MAX_STROBES);
	for (size_t i = 0; i < count; i++) {
		lowered[i].tid = entries[i].tid = strobes[i].tid;
		lowered[i].divisor = entries[i].divisor = MIN(strobes[i].divisor, CSMON_MAX_COUNT);
	}
	if (strobe_log_is_latest(module->strobes, lowered, count))
		return 0;
	if (!message || put_array(message, CSMON_A_STROBES, entries, count, sizeof(*entries)))
		out_of_memory();
	err = send_request(module, message);
	if (!err)
		strobe_log_add(module->strobes, lowered, count);
	return err;
}

int module_set_guests(struct module *module, const struct guests *guests)
{
	CLEANUP(nlmsg_free) struct nl_msg *message = new_request(module, CSMON_CMD_GUESTS);

	if (!message ||
	    put_array(message, CSMON_A_PIDS, guests->pids, guests->nr_pids,
		      sizeof(*guests->pids)) ||
	    nla_put_u32(message, CSMON_A_READER, guests->reader) ||
	    nla_put_u32(message, CSMON_A_MAX_STALL, guests->max_stall_ns))
		out_of_memory();
	return send_request(module, message);
}

/* ---- Chunks and faults ---- */

int module_read(struct module *module, struct chunk **chunk)
{
	struct csmon_chunk held;

	if (ioctl(module->fd, CSMON_IOC_PEEK, &held)) {
		int error = errno;

		if (error == EAGAIN)
			return 0;
		if (error == ENODATA)
			return fail(ENODATA, "the capture has ended");
		return explain(module, fail_errno("cannot read " CSMON_DEVICE ": %m"),
			       "tracing has failed");
	}
	*chunk = loans_take(module->loans, &held);
	strobe_log_label(module->strobes, held.strobes, *chunk);
	return 1;
}

bool module_next_fault(struct module *module, struct csmon_problem *problem)
{
	CLEANUP(free) unsigned char *message = NULL;
	const struct nlattr *attr;
	struct sockaddr_nl from;

	if (nl_recv(module->faults, &from, &message, NULL) <= 0 || from.nl_pid)
		return false;
	attr = nlmsg_find_attr((struct nlmsghdr *)message, GENL_HDRLEN, CSMON_A_PROBLEM);
	if (!attr || !copy_attribute(problem, sizeof(*problem), attr))
		return false;
	module->nr_announced++;
	return true;
}
