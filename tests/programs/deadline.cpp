// SPDX-License-Identifier: MIT
/*
 * deadline MILLISECONDS [FAULT]...
 *
 * A real-time thread named "control" runs a 200 Hz loop.  Each fault then delays one cycle by so
 * long: path, loop, faults, mutex, chain, read, preempt, late or inversion.  At the end it prints
 * "injected FAULT START_NS NS" for each, by its own clock.
 */
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <mutex>
#include <semaphore.h>
#include <string>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

/* As it would be if it were in another file. */
#define SEPARATE __attribute__((noipa))

static constexpr uint64_t MS = 1000000, PERIOD_NS = 5 * MS;
static constexpr unsigned int CYCLES_BETWEEN_FAULTS = 150;

static uint64_t delay_ns;
static int control_cpu, other_cpu;

static uint64_t now_ns()
{
	return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch())
		.count();
}

static void sleep_until(uint64_t ns)
{
	const timespec t = { time_t(ns / (1000 * MS)), long(ns % (1000 * MS)) };

	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &t, nullptr);
}

static inline __attribute__((always_inline)) void work_until(uint64_t ns)
{
	while (now_ns() < ns) {
		for (volatile int i = 0; i < 2000; i = i + 1)
			continue;
	}
}

static void become(const char *name, int cpu, int priority)
{
	const sched_param param = { priority };
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(cpu, &cpus);
	if (sched_setaffinity(0, sizeof(cpus), &cpus) ||
	    sched_setscheduler(0, priority ? SCHED_FIFO : SCHED_OTHER, &param)) {
		perror("deadline: cannot make a real-time thread");
		exit(1);
	}
	prctl(PR_SET_NAME, name);
}

/* A thread that runs one job at a time. */
class Worker
{
      public:
	Worker(const char *name, int cpu)
	{
		sem_init(&wanted, 0, 0);
		std::thread([=] {
			become(name, cpu, 0);
			while (!sem_wait(&wanted))
				job();
		}).detach();
	}

	void start(std::function<void()> next)
	{
		job = std::move(next);
		sem_post(&wanted);
	}

      private:
	sem_t wanted;
	std::function<void()> job;
};

struct Camera {
	SEPARATE static void encode(uint64_t until_ns)
	{
		work_until(until_ns);
	}

	/* Another process, which takes the control thread's CPU between the times that it is sent. */
	static int start()
	{
		uint64_t span[2];
		int fds[2];

		if (pipe(fds))
			exit(1);
		if (fork())
			return fds[1];
		close(fds[1]);
		become("camera", control_cpu, 0);
		while (read(fds[0], span, sizeof(span)) == sizeof(span)) {
			become("camera", control_cpu, int(span[0] & 0xff));
			if (span[0] > now_ns())
				sleep_until(span[0]);
			encode(span[1]);
		}
		_exit(0);
	}
};

struct Disk {
	std::mutex lock;
	std::atomic<bool> held{ false };

	SEPARATE void compact(uint64_t until_ns)
	{
		std::lock_guard<std::mutex> guard(lock);

		held = true;
		work_until(until_ns);
		held = false;
	}
};

struct Uplink {
	std::mutex lock;
	std::atomic<bool> held{ false };

	SEPARATE void flush(uint64_t until_ns)
	{
		std::lock_guard<std::mutex> guard(lock);

		held = true;
		work_until(until_ns);
		held = false;
	}

	SEPARATE void archive(Disk &disk)
	{
		std::lock_guard<std::mutex> guard(lock);

		held = true;
		std::lock_guard<std::mutex> inner(disk.lock);
		held = false;
	}
};

struct Sensor {
	int fds[2];

	SEPARATE void sample(uint64_t at_ns)
	{
		sleep_until(at_ns);
		if (write(fds[1], "x", 1) != 1)
			exit(1);
	}

	SEPARATE void fetch()
	{
		char byte;

		if (read(fds[0], &byte, 1) != 1)
			exit(1);
	}
};

struct Map {
	static constexpr size_t SIZE = size_t(1) << 30, STRIDE = 4096;
	char *cells = static_cast<char *>(mmap(nullptr, SIZE, PROT_READ | PROT_WRITE,
					       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
	size_t used = 0;

	SEPARATE void rebuild(uint64_t until_ns)
	{
		work_until(until_ns);
	}

	SEPARATE void grow(uint64_t until_ns)
	{
		madvise(cells, SIZE, MADV_NOHUGEPAGE);
		while (now_ns() < until_ns && used < SIZE) {
			for (int i = 0; i < 64; i++, used += STRIDE)
				cells[used] = 1;
		}
	}
};

struct Solver {
	volatile unsigned int error = 1;

	SEPARATE void relax()
	{
		for (int i = 0; i < 200; i++)
			error = error * 3 + 1;
	}

	SEPARATE void converge(uint64_t until_ns)
	{
		for (int round = 0; round < 4 || now_ns() < until_ns; round++) /* the long loop */
			relax();
	}
};

struct Motor {
	Map map;
	Solver solver;
	Uplink uplink;
	Disk disk;
	Sensor sensor;
	bool stale_map = false, small_map = false, wants_sample = false;
	uint64_t until_ns = 0, converge_ns = 0;

	SEPARATE void step()
	{
		if (stale_map) /* the slow path */
			map.rebuild(until_ns);
		if (small_map)
			map.grow(until_ns);
		if (wants_sample)
			sensor.fetch();
		solver.converge(converge_ns);
		std::lock_guard<std::mutex> guard(uplink.lock);
		stale_map = small_map = wants_sample = false;
	}
};

struct Robot {
	struct Slow {
		const char *fault;
		uint64_t start_ns, ns;
	};

	std::vector<Slow> slow;
	int camera = Camera::start();
	Motor motor;
	Worker telemetry{ "telemetry", other_cpu }, logger{ "logger", other_cpu };
	Worker planner{ "planner", control_cpu };

	void call_camera(int priority, uint64_t from_ns, uint64_t until_ns)
	{
		const uint64_t span[] = { (from_ns & ~uint64_t(0xff)) | priority, until_ns };

		if (write(camera, span, sizeof(span)) != sizeof(span))
			exit(1);
	}

	/* Some faults take a few cycles to set up.  True if this is the one that will be slow. */
	bool prepare(const std::string &fault, unsigned int tries, uint64_t &due_ns)
	{
		uint64_t until_ns = motor.until_ns = now_ns() + delay_ns;

		motor.stale_map = fault == "path";
		motor.small_map = fault == "faults";
		motor.wants_sample = fault == "read";
		motor.converge_ns = fault == "loop" ? until_ns : 0;
		if (fault == "read")
			telemetry.start([=] { motor.sensor.sample(until_ns); });
		if (fault == "mutex" && !tries)
			telemetry.start([=] { motor.uplink.flush(until_ns); });
		if (fault == "chain" && !tries)
			logger.start([=] {
				telemetry.start([=] {
					while (!motor.disk.held)
						usleep(100);
					motor.uplink.archive(motor.disk);
				});
				motor.disk.compact(until_ns);
			});
		if (fault == "inversion" && !tries) {
			telemetry.start([=] {
				while (!motor.uplink.held)
					usleep(100);
				call_camera(5, 0, until_ns);
			});
			planner.start([=] { motor.uplink.flush(until_ns); });
		}
		if (fault == "preempt" || fault == "late")
			return take_cpu(fault == "late", tries, due_ns);
		return true;
	}

	bool take_cpu(bool asleep, unsigned int tries, uint64_t &due_ns)
	{
		if (!tries) {
			call_camera(20, 0, 0);
			return false;
		}
		if (tries < 10)
			return false;
		if (asleep) {
			due_ns = now_ns() + 8 * PERIOD_NS;
			call_camera(20, due_ns, due_ns + PERIOD_NS + delay_ns);
		} else {
			call_camera(20, 0, now_ns() + delay_ns);
		}
		return true;
	}

	SEPARATE void run(char **faults)
	{
		uint64_t due_ns = now_ns();
		const char *fault = "";
		unsigned int tries = 0;
		bool armed = false;

		slow.reserve(64);
		for (unsigned int cycle = 1;; cycle++) {
			uint64_t start_ns = due_ns += PERIOD_NS, ns;

			sleep_until(due_ns);
			if (cycle % CYCLES_BETWEEN_FAULTS == 0) {
				if (!*faults)
					return;
				fault = *faults++;
				tries = 0;
				armed = true;
			}
			if (armed)
				armed = !prepare(fault, tries++, due_ns);
			motor.step();
			ns = now_ns() - start_ns;
			if (*fault && ns > delay_ns / 2)
				slow.push_back({ fault, start_ns, ns });
			due_ns = std::max(due_ns, now_ns() - PERIOD_NS / 2);
		}
	}
};

int main(int argc, char **argv)
{
	if (argc < 2) {
		fputs("usage: deadline MILLISECONDS [FAULT]...\n", stderr);
		return 2;
	}
	delay_ns = strtoull(argv[1], nullptr, 10) * MS;
	control_cpu = 1;
	other_cpu = 2;

	Robot *robot = new Robot;

	if (pipe(robot->motor.sensor.fds))
		return 1;
	std::thread([=] {
		become("control", control_cpu, 10);
		robot->run(argv + 2);
	}).join();
	for (const Robot::Slow &slow : robot->slow)
		fprintf(stderr, "injected %s %lu %lu\n", slow.fault, slow.start_ns, slow.ns);
	close(robot->camera);
	wait(nullptr);
	return 0;
}
