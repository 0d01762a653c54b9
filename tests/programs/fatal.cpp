// SPDX-License-Identifier: MIT
// fatal HOW: dies or hangs in one of several ways. A comment names each line that a test looks for.
#include <cassert>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <stdexcept>
#include <string>
#include <thread>
#include <unistd.h>

#define NOINLINE __attribute__((noinline, noclone))

static volatile long sink;
static long *volatile nowhere = (long *)0x1230;

namespace robot
{
template <typename T> static inline T cell(const volatile T *map)
{
	return map[1]; // load
}

NOINLINE void read_map()
{
	sink++;
	sink += cell(nowhere); // cell
}

NOINLINE long first_load(const volatile long *map)
{
	return *map; // first
}

NOINLINE void give_up()
{
	if (sink)
		abort(); // abort
}

NOINLINE void check(long limit)
{
	assert(sink < limit); // assert
}

struct Guard {
	~Guard()
	{
		sink++;
	}
};

NOINLINE void parse(const char *what)
{
	if (sink)
		throw std::runtime_error(what); // throw
}

NOINLINE void configure()
{
	Guard guard;

	parse("bad gain"); // parse
	sink++;
}

NOINLINE void pass_on()
{
	try {
		configure(); // configure
	} catch (...) {
		sink++;
		throw; // rethrow
	}
}

NOINLINE void must_not_throw() noexcept
{
	configure(); // noexcept
	sink++;
}

NOINLINE void recover()
{
	try {
		parse("harmless");
	} catch (const std::exception &) {
		sink++;
	}
}

NOINLINE void dispatch()
{
	((void (*)())nowhere)(); // pointer
	sink++;
}

NOINLINE void landing()
{
	sink += getpid();
	sink += *nowhere; // landed
}

NOINLINE void fill(void **at, void *value)
{
	for (int i = 0; i < 12; i++)
		((void *volatile *)at)[i] = value;
}

// On arm64 a buffer lies above its function's return address, so this overwrites that of its caller.
NOINLINE void receive(void *value)
{
	void *buffer[2];

	fill(buffer, value);
	sink++;
}

NOINLINE void decode(void *value)
{
	receive(value);
	sink++;
} // return

static std::mutex map_lock, route_lock;

NOINLINE void take(std::mutex &first, std::mutex &second)
{
	std::lock_guard<std::mutex> outer(first);

	usleep(300000);
	std::lock_guard<std::mutex> inner(second); // lock
	sink++;
}

NOINLINE void localise()
{
	take(map_lock, route_lock); // localise
	sink++;
}

NOINLINE void replan()
{
	take(route_lock, map_lock); // replan
	sink++;
}
} // namespace robot

static NOINLINE void on_fault(int number)
{
	signal(number, SIG_DFL);
	raise(number); // raise
	sink++;
}

static NOINLINE void run(const std::string &how)
{
	using namespace robot;

	if (how == "handler" || how == "handler-pointer") {
		struct sigaction action = {};

		action.sa_handler = on_fault;
		action.sa_flags = SA_NODEFER;
		sigaction(SIGSEGV, &action, nullptr);
	}
	if (how == "fault")
		read_map(); // run fault
	if (how == "handler")
		read_map(); // run handler
	if (how == "first")
		sink += first_load(nowhere); // run first
	if (how == "abort")
		give_up(); // run abort
	if (how == "assert")
		check(0); // run assert
	if (how == "throw")
		configure(); // run throw
	if (how == "rethrow")
		pass_on(); // run rethrow
	if (how == "noexcept")
		must_not_throw(); // run noexcept
	if (how == "terminate")
		std::terminate(); // run terminate
	if (how == "pointer")
		dispatch(); // run pointer
	if (how == "handler-pointer")
		dispatch(); // run handler-pointer
	if (how == "smash")
		decode((void *)0x4141414141414140); // run smash
	if (how == "stray")
		decode((char *)landing + 4); // run stray
	if (how == "deadlock")
		replan(); // run deadlock
	sink++;
}

int main(int argc, char **argv)
{
	std::string how = argc > 1 ? argv[1] : "";

	sink = 1;
	robot::recover();
	std::thread([&how] {
		pthread_setname_np(pthread_self(), "helper");
		if (how == "deadlock")
			robot::localise(); // helper
		pause(); // pause
	}).detach();
	usleep(100000);
	run(how); // main
	return 0;
}
