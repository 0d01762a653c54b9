// SPDX-License-Identifier: MIT
/*
 * Uses /dev/csmon and its netlink family wrongly, in every state of a capture, and checks that
 * each misuse gets the error that csmon.h promises.  Prints those that did not.
 */
#include <csmon.h>
#include <errno.h>
#include <fcntl.h>
#include <netlink/genl/ctrl.h>
#include <netlink/genl/genl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/util.h"

#define NO_ATTRIBUTE 0, NULL, 0
#define VALUE(type, ...) &(type){ __VA_ARGS__ }, sizeof(type)
#define ERRNO(call) ((intptr_t)(call) == -1 ? errno : 0)
#define EXPECT(error, result) expect(error, result, #result, __LINE__)

static struct nl_sock *sock;
static int family, device = -1, checks, failures;
static struct csmon_hello hello;
static const char *state = "closed";
static size_t map_size;
static struct csmon_sched_layout sched;

/* Which of the two a bad length gets depends on the kernel. */
static void expect(int wanted, int got, const char *what, int line)
{
	checks++;
	if (got == wanted || (wanted == EINVAL && got == ERANGE))
		return;
	failures++;
	printf("line %d, %s: %s gave %d, not %d\n", line, state, what, got, wanted);
}

static int receive(void)
{
	for (;;) {
		CLEANUP(free) unsigned char *bytes = NULL;
		struct sockaddr_nl from;
		struct nlmsghdr *header;
		struct nlattr *layout;

		if (nl_recv(sock, &from, &bytes, NULL) <= 0)
			return -1;
		header = (struct nlmsghdr *)bytes;
		if (header->nlmsg_type == NLMSG_ERROR)
			return -((struct nlmsgerr *)nlmsg_data(header))->error;
		layout = nlmsg_find_attr(header, GENL_HDRLEN, CSMON_A_LAYOUT);
		if (layout)
			map_size = ((struct csmon_layout *)nla_data(layout))->map_size;
		layout = nlmsg_find_attr(header, GENL_HDRLEN, CSMON_A_SCHED_LAYOUT);
		if (layout)
			nla_memcpy(&sched, layout, sizeof(sched));
	}
}

static int send_with(size_t token_size, int command, int type, const void *value, size_t size)
{
	struct nl_msg *message = nlmsg_alloc_size(16 * KIB);

	genlmsg_put(message, NL_AUTO_PORT, NL_AUTO_SEQ, family, 0, 0, command, CSMON_ABI_VERSION);
	if (token_size)
		nla_put(message, CSMON_A_TOKEN, (int)token_size, &hello.token);
	if (type)
		nla_put(message, type, (int)size, value);
	/* For try_loans(). */
	if (type == CSMON_A_LOAN_SIZE && size == sizeof(uint64_t)) {
		nla_put_u64(message, CSMON_A_RING_SIZE, CSMON_RING_MIN);
		nla_put_flag(message, CSMON_A_SCHED);
	}
	nl_send_auto(sock, message);
	nlmsg_free(message);
	return receive();
}

static int send_command(int command)
{
	return send_with(sizeof(hello.token), command, NO_ATTRIBUTE);
}

static int configure(int type, const void *value, size_t size)
{
	return send_with(sizeof(hello.token), CSMON_CMD_CONFIGURE, type, value, size);
}

static int strobe(const void *value, size_t size)
{
	return send_with(sizeof(hello.token), CSMON_CMD_STROBE, CSMON_A_STROBES, value, size);
}

static int span_ioctl(unsigned long command, uint64_t offset, uint64_t size)
{
	return ERRNO(ioctl(device, command, &(struct csmon_span){ offset, size }));
}

static void try_bad_tokens(void)
{
	for (int command = CSMON_CMD_TOPOLOGY; command <= CSMON_CMD_GUESTS; command++) {
		if (command == CSMON_CMD_FAULT)
			continue;
		EXPECT(EPERM, send_with(0, command, NO_ATTRIBUTE));
		EXPECT(EINVAL, send_with(4, command, NO_ATTRIBUTE));
		hello.token++;
		EXPECT(EPERM, send_command(command));
		hello.token--;
	}
	EXPECT(EOPNOTSUPP, send_command(CSMON_CMD_UNSPEC));
	EXPECT(EOPNOTSUPP, send_command(CSMON_CMD_FAULT));
}

/* No setting has any of these sizes, and no string goes without its NUL. */
static void try_bad_sizes(void)
{
	static const size_t sizes[] = { 1, 3, 7, 13, 513, 4096 };
	char ones[4096];

	memset(ones, 1, sizeof(ones));
	for (int type = CSMON_A_CPUS; type <= CSMON_A_LOAN_RATE; type++) {
		if (type > CSMON_A_PORTS && type < CSMON_A_SCHED)
			continue;
		for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
			EXPECT(EINVAL, configure(type, ones, sizes[i]));
		if (type != CSMON_A_CYCLES && type != CSMON_A_SCHED && type != CSMON_A_RING_AUTO)
			EXPECT(EINVAL, configure(type, ones, 0));
	}
	EXPECT(EINVAL, configure(CSMON_A_COMM, "", 1));
	EXPECT(EINVAL, configure(CSMON_A_COMM, "sixteen letters.", 17));
	EXPECT(EINVAL, configure(CSMON_A_COMMS, ones, sizeof(struct csmon_comm)));
	EXPECT(EINVAL, configure(CSMON_A_COMMS, VALUE(struct csmon_comm, "")));
	EXPECT(EINVAL, configure(CSMON_A_COMMS, "short", 6));
	EXPECT(EINVAL, configure(CSMON_A_COMMS, ones, sizeof(ones)));
	EXPECT(EINVAL, configure(CSMON_A_PROGRAMS, ones, sizeof(ones)));
}

static void try_bad_values(int error)
{
	struct csmon_range ranges[CSMON_MAX_RANGES];
	char deep[200] = "";

	for (size_t i = 0; i < ARRAY_SIZE(ranges); i++)
		ranges[i] = (struct csmon_range){ 0x1000, 0x2000 };
	for (size_t i = 0; i + 1 < sizeof(deep); i++)
		deep[i] = "/x"[i % 2];
	EXPECT(error, configure(CSMON_A_CPUS, VALUE(uint32_t, 0)));
	EXPECT(error, configure(CSMON_A_CPUS, VALUE(uint64_t, 1ull << 63)));
	EXPECT(error, configure(CSMON_A_LEVELS, VALUE(uint32_t, 0)));
	EXPECT(error, configure(CSMON_A_LEVELS, VALUE(uint32_t, 4)));
	EXPECT(error, configure(CSMON_A_PIDS, VALUE(int32_t, 0)));
	EXPECT(error, configure(CSMON_A_PIDS, VALUE(int32_t, -1)));
	EXPECT(error, configure(CSMON_A_PIDS, VALUE(int32_t, INT32_MAX)));
	EXPECT(error, configure(CSMON_A_PROGRAMS, VALUE(int32_t, -1)));
	EXPECT(error, configure(CSMON_A_PROGRAMS, VALUE(int32_t, device)));
	EXPECT(error, configure(CSMON_A_CGROUP, deep, sizeof(deep)));
	EXPECT(error, configure(CSMON_A_RANGES, VALUE(struct csmon_range, 8, 8)));
	EXPECT(error, configure(CSMON_A_RANGES, VALUE(struct csmon_range, UINT64_MAX, 0)));
	EXPECT(error, configure(CSMON_A_RANGES, ranges, sizeof(ranges)));
	EXPECT(error, configure(CSMON_A_START, VALUE(uint64_t, 0x1001)));
	EXPECT(error, configure(CSMON_A_STOP, VALUE(uint64_t, UINT64_MAX)));
	EXPECT(error, configure(CSMON_A_SWAP, VALUE(uint32_t, 2)));
	EXPECT(error, configure(CSMON_A_RING_SIZE, VALUE(uint64_t, 0)));
	EXPECT(error, configure(CSMON_A_RING_SIZE, VALUE(uint64_t, CSMON_RING_MIN - 1)));
	EXPECT(error, configure(CSMON_A_RING_SIZE, VALUE(uint64_t, UINT64_MAX)));
	EXPECT(error, configure(CSMON_A_TIMESTAMPS, VALUE(uint32_t, UINT32_MAX)));
	EXPECT(error, configure(CSMON_A_TIMESTAMP_CYCLES, VALUE(uint32_t, 0)));
	EXPECT(error, configure(CSMON_A_TIMESTAMP_CYCLES, VALUE(uint32_t, CSMON_MAX_COUNT + 1)));
	EXPECT(error, configure(CSMON_A_PORTS, VALUE(struct csmon_ports, 0, 1)));
	EXPECT(error, configure(CSMON_A_PORTS, VALUE(struct csmon_ports, UINT32_MAX, 1)));
}

static void try_strobes(int error)
{
	struct csmon_strobe many[CSMON_MAX_STROBES + 1];

	for (int i = 0; i <= CSMON_MAX_STROBES; i++)
		many[i] = (struct csmon_strobe){ INT32_MAX - i, CSMON_MAX_COUNT };
	EXPECT(EINVAL, strobe(many, sizeof(many)));
	EXPECT(EINVAL, strobe(many, sizeof(*many) + 4));
	EXPECT(EINVAL, strobe(VALUE(struct csmon_strobe, -1, 2)));
	EXPECT(EINVAL, strobe(VALUE(struct csmon_strobe, 1, 1)));
	EXPECT(EINVAL, strobe(VALUE(struct csmon_strobe, 0, CSMON_MAX_COUNT + 1)));
	EXPECT(error, strobe(many, sizeof(many) - sizeof(*many)));
	EXPECT(error, send_command(CSMON_CMD_STROBE));
}

static int set_guests(int type, const void *value, size_t size)
{
	return send_with(sizeof(hello.token), CSMON_CMD_GUESTS, type, value, size);
}

static void try_guests(bool is_running)
{
	int invalid = is_running ? EINVAL : EBADFD;

	EXPECT(invalid, set_guests(CSMON_A_PIDS, VALUE(int32_t, 0)));
	EXPECT(invalid, set_guests(CSMON_A_PIDS, VALUE(int32_t, INT32_MAX)));
	EXPECT(invalid, set_guests(CSMON_A_MAX_STALL, VALUE(uint32_t, CSMON_STALL_MAX + 1)));
	EXPECT(is_running ? ESRCH : EBADFD,
	       set_guests(CSMON_A_PIDS, VALUE(int32_t[2], 1, 4000000)));
	EXPECT(is_running ? 0 : EBADFD, set_guests(CSMON_A_READER, VALUE(int32_t, -1)));
	EXPECT(is_running ? 0 : EBADFD, set_guests(CSMON_A_PIDS, VALUE(int32_t, 1)));
}

static void try_spans_while_none_is_held(void)
{
	static const unsigned long commands[] = { CSMON_IOC_SYNC, CSMON_IOC_RETURN };

	EXPECT(EINVAL, ERRNO(ioctl(device, CSMON_IOC_BORROW)));
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		EXPECT(EFAULT, ERRNO(ioctl(device, commands[i], NULL)));
		EXPECT(EINVAL, span_ioctl(commands[i], 0, 16));
		EXPECT(EINVAL, span_ioctl(commands[i], map_size, 0));
		EXPECT(EINVAL, span_ioctl(commands[i], UINT64_MAX, 2));
	}
}

/* @next is the command that leads out of this state. */
static void try_state(const char *name, int next)
{
	state = name;
	try_bad_tokens();
	try_bad_sizes();
	try_bad_values(next == CSMON_CMD_CONFIGURE ? EINVAL : EBADFD);
	for (int command = CSMON_CMD_CONFIGURE; command <= CSMON_CMD_FLUSH; command++)
		if (command != next && (command != CSMON_CMD_FLUSH || next != CSMON_CMD_STOP))
			EXPECT(EBADFD, send_command(command));
	try_strobes(next == CSMON_CMD_START || next == CSMON_CMD_STOP ? 0 : EBADFD);
	/* This capture traces every process, so none can be added. */
	EXPECT(next == CSMON_CMD_START ? EINVAL : EBADFD,
	       send_with(sizeof(hello.token), CSMON_CMD_SELECT, CSMON_A_PIDS, VALUE(int32_t, 1)));
	try_guests(next == CSMON_CMD_STOP);
	try_spans_while_none_is_held();
	EXPECT(0, send_command(CSMON_CMD_TOPOLOGY));
	EXPECT(0, send_command(CSMON_CMD_STATUS));
	EXPECT(EBUSY, ERRNO(open(CSMON_DEVICE, O_RDONLY)));
	EXPECT(EINVAL, ERRNO(ioctl(device, CSMON_IOC_RELEASE)));
	EXPECT(EFAULT, ERRNO(ioctl(device, CSMON_IOC_HELLO, NULL)));
	EXPECT(ENOTTY, ERRNO(ioctl(device, _IO(0xc5, 99))));
	EXPECT(EINVAL, ERRNO(write(device, "x", 1)));
}

static void try_mappings(void)
{
	size_t page = getpagesize();
	void *map = mmap(NULL, map_size, PROT_READ, MAP_SHARED, device, 0);

	EXPECT(0, ERRNO(map));
	EXPECT(EACCES, ERRNO(mprotect(map, page, PROT_READ | PROT_WRITE)));
	EXPECT(EACCES, ERRNO(mmap(NULL, map_size, PROT_WRITE, MAP_SHARED, device, 0)));
	EXPECT(EACCES, ERRNO(mmap(NULL, map_size, PROT_WRITE, MAP_PRIVATE, device, 0)));
	EXPECT(EINVAL, ERRNO(mmap(NULL, map_size + page, PROT_READ, MAP_SHARED, device, 0)));
	EXPECT(EINVAL, ERRNO(mmap(NULL, map_size, PROT_READ, MAP_SHARED, device, (off_t)page)));
	EXPECT(EINVAL, ERRNO(mmap(NULL, page, PROT_READ, MAP_SHARED, device, (off_t)map_size)));
	munmap(map, map_size);
}

static void try_chunks(void)
{
	struct pollfd readable = { device, POLLIN };
	struct csmon_chunk chunk;
	char byte;

	poll(&readable, 1, -1);
	EXPECT(EFAULT, ERRNO(ioctl(device, CSMON_IOC_PEEK, NULL)));
	EXPECT(EINVAL, span_ioctl(CSMON_IOC_SYNC, 0, 16));
	EXPECT(EFAULT, ERRNO(ioctl(device, CSMON_IOC_ACQUIRE, NULL)));
	EXPECT(0, ERRNO(ioctl(device, CSMON_IOC_ACQUIRE, &chunk)));
	EXPECT(0, (int)chunk.seq);
	EXPECT(EBUSY, ERRNO(ioctl(device, CSMON_IOC_ACQUIRE, &chunk)));
	EXPECT(EBUSY, ERRNO(read(device, &byte, 1)));
	EXPECT(0, ERRNO(ioctl(device, CSMON_IOC_RELEASE)));
}

/* Runs a program, to make trace, until it holds a chunk that is not empty. */
static struct csmon_chunk peek_at_trace(void)
{
	struct csmon_chunk chunk;

	for (;;) {
		pid_t child = fork();

		if (!child)
			_exit(execlp("true", "true", NULL));
		waitpid(child, NULL, 0);
		send_command(CSMON_CMD_FLUSH);
		while (!ioctl(device, CSMON_IOC_PEEK, &chunk)) {
			if (chunk.size[0])
				return chunk;
			EXPECT(EINVAL, ERRNO(ioctl(device, CSMON_IOC_BORROW)));
			EXPECT(0, ERRNO(ioctl(device, CSMON_IOC_RELEASE)));
		}
	}
}

/* The capture has two spares, and is closed with both on loan and its events still mapped. */
static void try_loans(void)
{
	const uint64_t slot_size = CSMON_RING_MIN / 4;
	const volatile struct csmon_sched_ring *ring;
	uint64_t lent[2], held;

	state = "lending";
	device = open(CSMON_DEVICE, O_RDWR);
	EXPECT(0, ERRNO(ioctl(device, CSMON_IOC_HELLO, &hello)));
	EXPECT(0, configure(CSMON_A_LOAN_SIZE, VALUE(uint64_t, 2 * slot_size)));
	EXPECT(0, send_command(CSMON_CMD_START));
	for (size_t i = 0; i < ARRAY_SIZE(lent); i++) {
		lent[i] = peek_at_trace().offset[1];
		EXPECT(EINVAL, span_ioctl(CSMON_IOC_RETURN, lent[i], 0));
		EXPECT(0, span_ioctl(CSMON_IOC_SYNC, lent[i], slot_size));
		EXPECT(0, ERRNO(ioctl(device, CSMON_IOC_BORROW)));
		EXPECT(EINVAL, ERRNO(ioctl(device, CSMON_IOC_RELEASE)));
		EXPECT(0, span_ioctl(CSMON_IOC_SYNC, lent[i] + 1, slot_size - 1));
		EXPECT(EINVAL, span_ioctl(CSMON_IOC_SYNC, lent[i] + 1, slot_size));
		EXPECT(EINVAL, span_ioctl(CSMON_IOC_SYNC, lent[i] + 1, UINT64_MAX));
	}
	held = peek_at_trace().offset[1];
	EXPECT(false, held == lent[0] || held == lent[1]);
	EXPECT(ENOSPC, ERRNO(ioctl(device, CSMON_IOC_BORROW)));
	EXPECT(0, span_ioctl(CSMON_IOC_RETURN, lent[1], 0));
	EXPECT(EINVAL, span_ioctl(CSMON_IOC_RETURN, lent[1], 0));
	EXPECT(EINVAL, span_ioctl(CSMON_IOC_SYNC, lent[1], 16));
	EXPECT(0, ERRNO(ioctl(device, CSMON_IOC_BORROW)));

	EXPECT(EACCES, ERRNO(mmap(NULL, sched.map_size, PROT_WRITE, MAP_SHARED, device,
				  (off_t)sched.map_offset)));
	ring = mmap(NULL, sched.map_size, PROT_READ, MAP_SHARED, device, (off_t)sched.map_offset);
	EXPECT(EACCES, ERRNO(mprotect((void *)ring, getpagesize(), PROT_READ | PROT_WRITE)));
	close(device);
	EXPECT(true, ring->head > 0);
	EXPECT(EBUSY, ERRNO(open(CSMON_DEVICE, O_RDONLY)));
	munmap((void *)ring, sched.map_size);
	EXPECT(EPERM, send_command(CSMON_CMD_STATUS));
}

int main(void)
{
	struct csmon_chunk chunk;

	sock = nl_socket_alloc();
	nl_socket_enable_msg_peek(sock);
	genl_connect(sock);
	family = genl_ctrl_resolve(sock, CSMON_GENL_NAME);
	try_bad_tokens();

	device = open(CSMON_DEVICE, O_RDWR);
	EXPECT(0, ERRNO(ioctl(device, CSMON_IOC_HELLO, &hello)));
	try_state("open", CSMON_CMD_CONFIGURE);
	EXPECT(EBADFD, ERRNO(mmap(NULL, MIB, PROT_READ, MAP_SHARED, device, 0)));
	EXPECT(EAGAIN, ERRNO(ioctl(device, CSMON_IOC_ACQUIRE, &chunk)));
	EXPECT(0, configure(NO_ATTRIBUTE));

	try_state("configured", CSMON_CMD_START);
	try_mappings();
	EXPECT(0, send_command(CSMON_CMD_START));

	try_state("running", CSMON_CMD_STOP);
	try_chunks();
	EXPECT(0, send_command(CSMON_CMD_STOP));

	try_state("stopped", CSMON_CMD_UNSPEC);
	while (!ioctl(device, CSMON_IOC_ACQUIRE, &chunk))
		EXPECT(0, ERRNO(ioctl(device, CSMON_IOC_RELEASE)));
	EXPECT(ENODATA, errno);

	close(device);
	state = "closed again";
	EXPECT(EPERM, send_command(CSMON_CMD_STATUS));
	try_loans();
	nl_socket_free(sock);
	printf("%d checks, %d failed\n", checks, failures);
	return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
