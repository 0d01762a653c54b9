// SPDX-License-Identifier: MIT
// names ROUNDS: calls functions whose symbols differ from the names that people write for them.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sys/time.h>

#define NOINLINE __attribute__((noinline))

static volatile long sink;

namespace robot
{
struct Controller {
	NOINLINE void update(double dt)
	{
		sink += (long)dt;
	}
};

struct Planner {
	NOINLINE void update(int steps)
	{
		sink -= steps;
	}

	// The C library has a function of each of these names. Its step() is obsolete.
	NOINLINE void step()
	{
		sink ^= 5;
	}

	NOINLINE void rand()
	{
		sink ^= 9;
	}
};

template <typename T, int GAIN> NOINLINE T pid_step(T error)
{
	sink += GAIN;
	return error * GAIN;
}
} // namespace robot

// GCC splits off what follows the first test, and inlines that test where it knows the callee.
extern "C" void half_inlined(long n)
{
	if (__builtin_expect(n % 4 != 0, 1))
		return;
	for (long i = 0; i < (n & 7); i++) {
		sink += snprintf(nullptr, 0, "%ld", i);
		sink += snprintf(nullptr, 0, "%ld %ld", n, sink);
		sink += snprintf(nullptr, 0, "%ld %ld %ld", n, i, sink);
		sink += snprintf(nullptr, 0, "%lx %lx %lx", sink, n, i);
	}
}

// It gets a copy for each constant.
static NOINLINE __attribute__((optimize("ipa-cp-clone"))) long scaled(long value, int mode)
{
	for (int i = 0; i < mode; i++)
		value = value * mode / (mode + 1) + sink;
	return value;
}

extern "C" inline __attribute__((always_inline, used)) void sometimes_inlined(long n)
{
	sink += n * 3;
}

static inline void only_inlined(long n)
{
	sink += n * 7;
}

extern "C" {
void with_cold(long n); // takes its cold path if n is odd
void with_part(long n); // calls its part if n is odd
}

#ifdef __aarch64__
#define FUNCTION(name, code) \
	".type " name ", %function\n" name ":\n" code ".size " name ", .-" name "\n"
// GCC makes cold pieces for arm64 only with a profile, and seldom calls a part that it can jump to.
// clang-format off
asm(".pushsection .text\n.balign 4\n"
    FUNCTION("with_cold.cold", "add x0, x0, #1\nb 1f\n")
    FUNCTION("with_cold", "tbnz x0, #0, with_cold.cold\n1: ret\n")
    FUNCTION("with_part.part.0", "add x0, x0, #1\nret\n")
    FUNCTION("with_part", "tbz x0, #0, 2f\nstp x29, x30, [sp, #-16]!\nbl with_part.part.0\n"
			  "ldp x29, x30, [sp], #16\n2: ret\n")
    ".popsection\n");
// clang-format on
#else
void with_cold(long)
{
}

void with_part(long)
{
}
#endif

int main(int argc, char **argv)
{
	void (*volatile call_split)(long) = half_inlined;
	void (*volatile call_inlined)(long) = sometimes_inlined;
	void *(*volatile copy)(void *, const void *, size_t) = memcpy;
	void *(*volatile move)(void *, const void *, size_t) = memmove;
	long rounds = argc > 1 ? atol(argv[1]) : 0;
	robot::Controller controller;
	robot::Planner planner;
	static char from[400], to[400];
	struct timeval now;

	for (long i = 0; i < rounds; i++) {
		controller.update((double)i);
		planner.update((int)i);
		planner.update((int)i + 1);
		planner.step();
		planner.rand();
		sink += rand() + rand();
		sink += (long)robot::pid_step<double, 3>((double)i) +
			robot::pid_step<int, 5>((int)i);
		call_split(i);
		half_inlined(i);
		sink += scaled(i, 1) + scaled(i, 3) + scaled(i, (int)(i & 1));
		call_inlined(i);
		sometimes_inlined(i);
		only_inlined(i);
		with_cold(i);
		with_part(i);
		copy(to, from, i % 400);
		move(to, to + 1, i % 399);
		gettimeofday(&now, nullptr);
	}
	return 0;
}
