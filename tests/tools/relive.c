// SPDX-License-Identifier: MIT
/*
 * Takes the module through its whole life again and again, and prints JSON of how that went.
 *
 *	relive MODULE_FILE race CYCLES	kills each reader, while trying to unload the module
 *	relive MODULE_FILE starve	has the kernel fail the first allocation, then the second,
 *					and so on; its fault-injection filters decide which count
 */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/log.h"
#include "capture/module/link.h"
#include "support/etm-builder.h"

static int module_file;

static long check(long result, const char *what)
{
	if (result >= 0)
		return result;
	perror(what);
	exit(EXIT_FAILURE);
}

static long load(void)
{
	return syscall(SYS_finit_module, module_file, "", 0);
}

static long unload(void)
{
	return syscall(SYS_delete_module, "csmon", O_NONBLOCK);
}

static int start(const struct source_request *request, struct module **module)
{
	int err = module_open(module) ?: module_topology(*module);

	err = err ?: module_configure(*module, request, NULL, 0);
	if (!err && request->sched)
		err = module_strobe(*module, &(struct strobe){ STROBE_EVERY_THREAD, 2 }, 1);
	return err ?: module_command(*module, CSMON_CMD_START);
}

static struct source_request pick_request(uint64_t seed, bool needs_trace)
{
	struct source_request request = {
		.ring_size = CSMON_RING_MIN,
		.loan_size = pick(&seed, 2) ? 0 : CSMON_RING_MIN,
		.levels = pick(&seed, 4) ? LEVELS_USER : LEVELS_BOTH,
		.swap = pick(&seed, 2) ? SWAP_FREE : SWAP_QUIESCED,
		.max_stall_ns = pick(&seed, 2) ? 0 : 200 * NSEC_PER_USEC,
		.timestamps = pick(&seed, TIMESTAMPS_DENSE + 1),
		.sched = !pick(&seed, 4),
		.comm = pick(&seed, 2) ? "churn" : NULL,
		.messages = true,
	};
	uint32_t isolated = pick(&seed, 4);

	for (int cpu = 0; cpu < 2; cpu++) {
		if (isolated & 1U << cpu)
			CPU_SET(cpu, &request.isolated);
	}
	if (!needs_trace && pick(&seed, 2))
		request.cpus = request.isolated;
	return request;
}

/* Keeps the device open, and reads what the module reports of one write to this process's code. */
static int hear_of_a_patch(void)
{
	static uint8_t queue[sizeof(struct csmon_patch_state) + CSMON_PATCH_QUEUE];
	CLEANUP(close) int memory = open("/proc/self/mem", O_WRONLY);
	int device = open(CSMON_PATCHES_DEVICE, O_RDONLY);
	uint32_t word;

	if (memory < 0 || device < 0)
		return fail_errno("cannot open " CSMON_PATCHES_DEVICE ": %m");
	memcpy(&word, (const void *)unload, sizeof(word));
	if (pwrite(memory, &word, sizeof(word), (off_t)(uintptr_t)unload) < 0 ||
	    read(device, queue, sizeof(queue)) <= (ssize_t)sizeof(struct csmon_patch_state))
		return fail(EIO, "the module did not report a write to code");
	return 0;
}

/* Writes a byte to @ready once there has been trace. */
static void read_until_killed(uint64_t seed, int ready)
{
	const struct source_request request = pick_request(seed, ready >= 0);
	struct module *module = NULL;
	struct chunk *chunk;
	int got = seed % 3 == 0 && ready >= 0 ? hear_of_a_patch() : 0;

	if (got >= 0)
		got = start(&request, &module);
	if (got >= 0 && seed % 4 == 0)
		check(open(CSMON_DEATHS_DEVICE, O_RDONLY), CSMON_DEATHS_DEVICE);
	if (got >= 0 && seed % 3 == 1)
		got = hear_of_a_patch();
	while (got >= 0) {
		poll(&(struct pollfd){ module->fd, POLLIN }, 1, -1);
		got = module_read(module, &chunk);
		if (got <= 0)
			continue;
		if (chunk->len && ready >= 0) {
			check(write(ready, "", 1), "write");
			close(TAKE_FD(ready));
		}
		chunk_put(chunk);
	}
	log_error("%s", failure());
	_exit(EXIT_FAILURE);
}

static pid_t spawn_reader(uint64_t seed, int ready)
{
	pid_t reader = (pid_t)check(fork(), "fork");

	if (!reader)
		read_until_killed(seed, ready);
	return reader;
}

/* Sends messages until it is killed, under a name that every capture traces.  0 with no STM. */
static pid_t spawn_writer(void)
{
	CLEANUP(close) int stm = open(CSMON_STM_DEVICE, O_WRONLY);
	pid_t writer = stm < 0 ? 0 : (pid_t)check(fork(), "fork");

	if (stm < 0 || writer)
		return writer;
	prctl(PR_SET_NAME, "churn");
	for (;;)
		check(pwrite(stm, "message", 7, 0), CSMON_STM_DEVICE);
}

static void end_child(pid_t child, useconds_t after)
{
	usleep(after);
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
}

/* At any moment of its start.  If unloading wins the race, the reader loads the module itself. */
static void kill_early(uint64_t *seed)
{
	pid_t reader = spawn_reader(pick(seed, UINT32_MAX), -1);

	usleep(pick(seed, 40000));
	unload();
	end_child(reader, pick(seed, 400000));
	while (load() && errno != EEXIST)
		usleep(10000);
}

static bool kill_in_mid_capture(uint64_t *seed)
{
	bool held;
	pid_t reader, writer;
	int ready[2];
	char byte;

	check(pipe(ready), "pipe");
	reader = spawn_reader(pick(seed, UINT32_MAX), ready[1]);
	close(ready[1]);
	held = read(ready[0], &byte, 1) == 1 && unload() && errno == EWOULDBLOCK;
	close(ready[0]);
	writer = spawn_writer();
	end_child(reader, pick(seed, 20000));
	if (writer)
		end_child(writer, 0);
	return held;
}

static int race(unsigned long cycles)
{
	uint64_t seed = 1;
	unsigned long done;

	for (done = 0; done < cycles; done++) {
		check(load(), "cannot load the module");
		if (!pick(&seed, 8))
			kill_early(&seed);
		if (!kill_in_mid_capture(&seed))
			break;
		check(unload(), "cannot unload the module");
	}
	printf("{\"cycles\": %lu}\n", done);
	return done == cycles ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int live_briefly(void)
{
	const struct source_request request = { .ring_size = CSMON_RING_MIN, .comm = "churn" };
	struct module *module = NULL;
	int patches;
	int err;

	if (load())
		return fail_errno("cannot load the module: %m");
	patches = open(CSMON_PATCHES_DEVICE, O_RDONLY);
	err = patches < 0 ? fail_errno("cannot open " CSMON_PATCHES_DEVICE ": %m") : 0;
	err = err ?: start(&request, &module);
	err = err ?: module_command(module, CSMON_CMD_FLUSH) ?: module_status(module);
	module_close(module);
	cleanup_close(&patches);
	check(unload(), "cannot unload the module");
	return err;
}

static int starve(void)
{
	int countdown = (int)check(open("/proc/self/fail-nth", O_RDWR), "fail-nth");
	unsigned int ended = 0;

	for (unsigned int nth = 1;; nth++) {
		char left[16];
		int err;

		check(dprintf(countdown, "%u", nth), "fail-nth");
		err = live_briefly();
		check(pread(countdown, left, sizeof(left), 0), "fail-nth");
		if (err)
			log_error("%u: %s", nth, failure());
		if (*left != '0') {
			printf("{\"allocations\": %u, \"ended\": %u}\n", nth - 1, ended);
			return err ? EXIT_FAILURE : EXIT_SUCCESS;
		}
		ended += !!err;
	}
}

int main(int argc, char **argv)
{
	bool races = argc == 4 && !strcmp(argv[2], "race");

	if (!races && (argc != 3 || strcmp(argv[2], "starve") != 0)) {
		log_error("usage: relive MODULE_FILE race CYCLES | relive MODULE_FILE starve");
		return 2;
	}
	module_file = (int)check(open(argv[1], O_RDONLY | O_CLOEXEC), argv[1]);
	return races ? race(strtoul(argv[3], NULL, 10)) : starve();
}
