// SPDX-License-Identifier: GPL-2.0-only
#include <linux/module.h>
#include <net/genetlink.h>

#include "capture.h"
#include "netlink.h"

static const struct nla_policy policy[CSMON_A_MAX + 1] = {
	[CSMON_A_TOKEN] = { .type = NLA_U64 },
	[CSMON_A_CPUS] = { .type = NLA_BINARY },
	[CSMON_A_LEVELS] = { .type = NLA_U32 },
	[CSMON_A_PIDS] = { .type = NLA_BINARY },
	[CSMON_A_COMM] = { .type = NLA_NUL_STRING, .len = TASK_COMM_LEN - 1 },
	[CSMON_A_CGROUP] = { .type = NLA_NUL_STRING, .len = CSMON_MAX_CGROUP - 1 },
	[CSMON_A_RANGES] = { .type = NLA_BINARY },
	[CSMON_A_START] = { .type = NLA_U64 },
	[CSMON_A_STOP] = { .type = NLA_U64 },
	[CSMON_A_SWAP] = { .type = NLA_U32 },
	[CSMON_A_RING_SIZE] = { .type = NLA_U64 },
	[CSMON_A_TIMESTAMPS] = { .type = NLA_U32 },
	[CSMON_A_CYCLES] = { .type = NLA_FLAG },
	[CSMON_A_PORTS] = { .type = NLA_BINARY },
	[CSMON_A_SCHED] = { .type = NLA_FLAG },
	[CSMON_A_TIMESTAMP_CYCLES] = { .type = NLA_U32 },
	[CSMON_A_RING_AUTO] = { .type = NLA_FLAG },
	[CSMON_A_LOAN_SIZE] = { .type = NLA_U64 },
	[CSMON_A_LOAN_RATE] = { .type = NLA_U64 },
	[CSMON_A_STROBES] = { .type = NLA_BINARY },
	[CSMON_A_MAX_STALL] = { .type = NLA_U32 },
	[CSMON_A_ISOLATED] = { .type = NLA_BINARY },
	[CSMON_A_COMMS] = { .type = NLA_BINARY },
	[CSMON_A_PROGRAMS] = { .type = NLA_BINARY },
	[CSMON_A_SELECT] = { .type = NLA_FLAG },
	[CSMON_A_READER] = { .type = NLA_S32 },
	[CSMON_A_MESSAGES] = { .type = NLA_FLAG },
};

static struct genl_family family;

/* Copies an attribute of 1 to @room bytes, in whole elements.  An absent one changes nothing. */
static int get_elements(const struct nlattr *attr, void *to, size_t room, size_t element,
			unsigned int *count)
{
	if (!attr)
		return 0;
	if (!nla_len(attr) || nla_len(attr) > room || nla_len(attr) % element)
		return -EINVAL;
	memcpy(to, nla_data(attr), nla_len(attr));
	if (count)
		*count = nla_len(attr) / element;
	return 0;
}

#define GET_ARRAY(attr, array, count) \
	get_elements(attr, array, sizeof(array), sizeof((array)[0]), count)
#define GET_VALUE(attr, value) get_elements(attr, value, sizeof(*(value)), sizeof(*(value)), NULL)

/* Rejects an empty name, which would silently disable the filter. */
static int get_name(const struct nlattr *attr, char *to, size_t room)
{
	int err = get_elements(attr, to, room, 1, NULL);

	return !err && attr && !to[0] ? -EINVAL : err;
}

static int get_comms(struct nlattr **attrs, struct csmon_config *config)
{
	int err = GET_ARRAY(attrs[CSMON_A_COMMS], config->comms, &config->nr_comms);
	unsigned int i;

	if (!err && attrs[CSMON_A_COMM]) {
		if (config->nr_comms == CSMON_MAX_COMMS)
			return -EINVAL;
		err = get_name(attrs[CSMON_A_COMM], config->comms[config->nr_comms++].name,
			       sizeof(struct csmon_comm));
	}
	for (i = 0; i < config->nr_comms; i++) {
		const char *name = config->comms[i].name;

		if (!name[0] || !memchr(name, '\0', sizeof(struct csmon_comm)))
			return -EINVAL;
	}
	return err;
}

static int get_config(struct nlattr **attrs, struct csmon_config *config)
{
	csmon_config_reset(config);
	config->cycles = attrs[CSMON_A_CYCLES];
	config->sched = attrs[CSMON_A_SCHED];
	config->messages = attrs[CSMON_A_MESSAGES];
	config->select = attrs[CSMON_A_SELECT];
	config->ring_auto = attrs[CSMON_A_RING_AUTO];
	return GET_ARRAY(attrs[CSMON_A_CPUS], config->cpus, &config->nr_cpu_words) ?:
	       GET_VALUE(attrs[CSMON_A_LEVELS], &config->levels) ?:
	       GET_ARRAY(attrs[CSMON_A_PIDS], config->pids, &config->nr_pids) ?:
	       get_comms(attrs, config) ?:
	       GET_ARRAY(attrs[CSMON_A_PROGRAMS], config->programs, &config->nr_programs) ?:
	       get_name(attrs[CSMON_A_CGROUP], config->cgroup, sizeof(config->cgroup)) ?:
	       GET_ARRAY(attrs[CSMON_A_RANGES], config->ranges, &config->nr_ranges) ?:
	       GET_VALUE(attrs[CSMON_A_START], &config->start) ?:
	       GET_VALUE(attrs[CSMON_A_STOP], &config->stop) ?:
	       GET_VALUE(attrs[CSMON_A_SWAP], &config->swap) ?:
	       GET_VALUE(attrs[CSMON_A_MAX_STALL], &config->max_stall_ns) ?:
	       GET_ARRAY(attrs[CSMON_A_ISOLATED], config->isolated, NULL) ?:
	       GET_VALUE(attrs[CSMON_A_RING_SIZE], &config->ring_size) ?:
	       GET_VALUE(attrs[CSMON_A_LOAN_SIZE], &config->loan_size) ?:
	       GET_VALUE(attrs[CSMON_A_LOAN_RATE], &config->loan_rate) ?:
	       GET_VALUE(attrs[CSMON_A_TIMESTAMPS], &config->timestamps) ?:
	       GET_VALUE(attrs[CSMON_A_TIMESTAMP_CYCLES], &config->timestamp_cycles) ?:
	       GET_ARRAY(attrs[CSMON_A_PORTS], config->ports, &config->nr_ports);
}

static int put_layouts(struct sk_buff *reply, const struct csmon_capture *capture)
{
	int err = nla_put(reply, CSMON_A_LAYOUT, capture->layout_size, capture->layout);
	struct csmon_sched_layout sched;

	if (err || !capture->config.sched)
		return err;
	csmon_sched_describe(&sched, capture->layout->map_size);
	return nla_put(reply, CSMON_A_SCHED_LAYOUT, sizeof(sched), &sched);
}

static int configure(struct csmon_capture *capture, struct nlattr **attrs, struct sk_buff *reply)
{
	struct csmon_config *config = kmalloc(sizeof(*config), GFP_KERNEL);
	int err;

	if (!config)
		return -ENOMEM;
	err = get_config(attrs, config) ?: csmon_capture_configure(capture, config);
	kfree(config);
	return err ?: put_layouts(reply, capture);
}

static int put_part(struct sk_buff *reply, const struct csmon_part *part)
{
	struct csmon_part_info info = {
		.kind = part->kind,
		.cpu = part->cpu,
		.next = part->via ? part->via->to->index : -1,
		.out_port = part->via ? part->via->out_port : 0,
		.in_port = part->via ? part->via->in_port : 0,
		.nr_ports = part->nr_ports,
		.address = part->address,
		.problem = part->error,
	};

	memcpy(info.name, part->name, sizeof(info.name));
	return nla_put(reply, CSMON_A_PART, sizeof(info), &info);
}

static int put_topology(struct sk_buff *reply, const struct csmon_topology *topology)
{
	const struct csmon_part *part;
	unsigned int i;
	int err = 0;

	csmon_for_each_part(topology, part, i)
		if (!err && !part->is_stm_only)
			err = put_part(reply, part);
	return err;
}

static int put_status(struct sk_buff *reply, struct csmon_capture *capture)
{
	struct csmon_problem error;
	struct csmon_status status;
	unsigned int n;
	int err;

	csmon_capture_status(capture, &status);
	err = nla_put(reply, CSMON_A_STATUS, sizeof(status), &status);
	for_each_possible_cpu(n)
		if (!err && csmon_capture_cpu_error(capture, n, &error))
			err = nla_put(reply, CSMON_A_PROBLEM, sizeof(error), &error);
	return err;
}

/*
 * The reply has room for one struct csmon_part_info per part or CPU, plus one.  No command's reply
 * is larger.
 */
static int send_reply(struct csmon_capture *capture, struct genl_info *info)
{
	size_t count = max_t(size_t, capture->topology.nr_parts, nr_cpu_ids) + 1;
	struct sk_buff *reply;
	u8 command = info->genlhdr->cmd;
	void *header;
	int err;

	reply = genlmsg_new(count * nla_total_size(sizeof(struct csmon_part_info)), GFP_KERNEL);
	if (!reply)
		return -ENOMEM;
	header = genlmsg_put_reply(reply, info, &family, 0, command);
	if (!header)
		err = -EMSGSIZE;
	else if (command == CSMON_CMD_TOPOLOGY)
		err = put_topology(reply, &capture->topology);
	else if (command == CSMON_CMD_CONFIGURE)
		err = configure(capture, info->attrs, reply);
	else
		err = put_status(reply, capture);
	if (err) {
		nlmsg_free(reply);
		return err;
	}
	genlmsg_end(reply, header);
	return genlmsg_reply(reply, info);
}

static int strobe(struct csmon_capture *capture, const struct nlattr *attr)
{
	struct csmon_strobes strobes = { 0 };

	return GET_ARRAY(attr, strobes.entries, &strobes.count) ?:
	       csmon_strobes_check(&strobes) ?: csmon_capture_strobe(capture, &strobes);
}

static int select_more(struct csmon_capture *capture, const struct nlattr *attr)
{
	if (capture->state != CSMON_STATE_CONFIGURED)
		return -EBADFD;
	if (!attr || nla_len(attr) % sizeof(s32))
		return -EINVAL;
	return csmon_gate_select(&capture->gate, nla_data(attr), nla_len(attr) / sizeof(s32));
}

static int set_guests(struct csmon_capture *capture, struct nlattr **attrs)
{
	struct csmon_guest_request request = { 0 };

	return GET_ARRAY(attrs[CSMON_A_PIDS], request.pids, &request.nr_pids) ?:
	       GET_VALUE(attrs[CSMON_A_READER], &request.reader) ?:
	       GET_VALUE(attrs[CSMON_A_MAX_STALL], &request.max_stall_ns) ?:
	       csmon_guests_set(capture, &request);
}

static int dispatch(struct csmon_capture *capture, struct genl_info *info)
{
	switch (info->genlhdr->cmd) {
	case CSMON_CMD_START:
		return csmon_capture_start(capture);
	case CSMON_CMD_STOP:
		return csmon_capture_stop(capture);
	case CSMON_CMD_FLUSH:
		return csmon_capture_flush(capture);
	case CSMON_CMD_STROBE:
		return strobe(capture, info->attrs[CSMON_A_STROBES]);
	case CSMON_CMD_SELECT:
		return select_more(capture, info->attrs[CSMON_A_PIDS]);
	case CSMON_CMD_GUESTS:
		return set_guests(capture, info->attrs);
	default:
		return send_reply(capture, info);
	}
}

static int handle(struct sk_buff *request, struct genl_info *info)
{
	const struct nlattr *token = info->attrs[CSMON_A_TOKEN];
	int err = -EPERM;

	mutex_lock(&csmon_lock);
	if (csmon_current && token && nla_get_u64(token) == csmon_current->token)
		err = dispatch(csmon_current, info);
	mutex_unlock(&csmon_lock);
	return err;
}

#define COMMAND(name) {			\
	.cmd = CSMON_CMD_##name,	\
	.doit = handle,			\
	.flags = GENL_ADMIN_PERM,	\
	COMPAT_OP_POLICY(policy)	\
}

static const struct genl_ops commands[] = {
	COMMAND(TOPOLOGY),
	COMMAND(CONFIGURE),
	COMMAND(START),
	COMMAND(STOP),
	COMMAND(FLUSH),
	COMMAND(STATUS),
	COMMAND(STROBE),
	COMMAND(SELECT),
	COMMAND(GUESTS),
};

static const struct genl_multicast_group groups[] = {
	{ .name = CSMON_GENL_FAULTS },
};

static struct genl_family family = {
	.name = CSMON_GENL_NAME,
	.version = CSMON_ABI_VERSION,
	.module = THIS_MODULE,
	.maxattr = CSMON_A_MAX,
	.parallel_ops = true,
	.ops = commands,
	.n_ops = ARRAY_SIZE(commands),
	.mcgrps = groups,
	.n_mcgrps = ARRAY_SIZE(groups),
	COMPAT_FAMILY_POLICY(policy)
};

/* Anyone may join the group, so an error's text must never hold a process's address or name. */
void csmon_netlink_notify_fault(const struct csmon_problem *error)
{
	struct sk_buff *message = genlmsg_new(nla_total_size(sizeof(*error)), GFP_KERNEL);
	void *header = message ? genlmsg_put(message, 0, 0, &family, 0, CSMON_CMD_FAULT) : NULL;

	/* STATUS counts the fault in any case. */
	if (!header || nla_put(message, CSMON_A_PROBLEM, sizeof(*error), error)) {
		nlmsg_free(message);
		return;
	}
	genlmsg_end(message, header);
	genlmsg_multicast(&family, message, 0, 0, GFP_KERNEL);
}

int csmon_netlink_init(void)
{
	return genl_register_family(&family);
}

void csmon_netlink_exit(void)
{
	genl_unregister_family(&family);
}
