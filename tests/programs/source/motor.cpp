// SPDX-License-Identifier: MIT
/*
 * motor ROUNDS [THREADS]: templates, a lambda and an exception.  With -DNEW, Motor::step() has a longer
 * inlined loop and an allocation.
 */
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <pthread.h>
#include <stdexcept>
#include <vector>

#ifdef NEW
#define TAPS 96
#else
#define TAPS 32
#endif

namespace robot
{
template <typename T> inline T weigh(const std::vector<T> &history, int taps)
{
	T sum = 0;

	for (int i = 0; i < taps; i++)
		sum = sum / 2 + history[i] * (i + 1);
	return sum;
}

class Motor
{
      public:
	Motor() : history(128, 3)
	{
	}
	__attribute__((noinline)) long step(long error);
	__attribute__((noinline)) void calibrate();
	__attribute__((noinline)) void reset();

      private:
	std::vector<long> history;
	std::unique_ptr<long> latest;
};

long Motor::step(long error)
{
	if (error < 0)
		throw std::range_error("negative");
	history[error % TAPS] = error;
#ifdef NEW
	latest = std::make_unique<long>(error); /* allocation */
#endif
	return weigh(history, TAPS);
}

void Motor::calibrate()
{
	std::sort(history.begin(), history.end(), [](long a, long b) { return a > b; });
}

void Motor::reset()
{
	history.clear(); /* never */
}
} // namespace robot

static int rounds;

static void *control(void *name)
{
	robot::Motor motor;
	long total = 0;

	if (name)
		pthread_setname_np(pthread_self(), static_cast<char *>(name));
	for (int round = name ? rounds / 2 : -1; round < rounds; round++) {
		try {
			total += motor.step(round);
		} catch (const std::range_error &) {
			total++;
		}
	}
#ifndef NEW
	motor.calibrate();
#endif
	if (rounds < 0)
		motor.reset();
	return reinterpret_cast<void *>(total);
}

int main(int argc, char **argv)
{
	static char name[] = "steering";
	pthread_t second;

	rounds = atoi(argv[1]);
	if (argc > 2)
		pthread_create(&second, nullptr, control, name);
	printf("%ld\n", reinterpret_cast<long>(control(nullptr)));
	if (argc > 2)
		pthread_join(second, nullptr);
	return 0;
}
