/* SPDX-License-Identifier: MIT */
/* A library in two units that share templates, for the tests of excerpts. */
#include <algorithm>

namespace engine
{

struct Tensor {
	int values[64];

	int largest() const
	{
		return *std::max_element(values, values + 64);
	}
};

template <typename T> __attribute__((noinline)) int median(T *values)
{
	std::sort(values, values + 64, [](T a, T b) { return a > b; });
	return values[32];
}

int infer(Tensor *tensor);
/* Its first instruction reads @tensor. */
int first_value(const Tensor *tensor);
int prepare(Tensor *tensor, int seed);

} // namespace engine
