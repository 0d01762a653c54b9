// SPDX-License-Identifier: MIT
#include <cstdio>
#include <cstdlib>

#include "engine.h"

namespace engine
{

namespace
{

inline int clamp(int value)
{
	return value < 0 ? 0 : value % 1000;
}

} // namespace

int never_linked(Tensor *tensor)
{
	std::stable_sort(tensor->values, tensor->values + 64);
	return tensor->largest();
}

int infer(Tensor *tensor)
{
	for (int &value : tensor->values)
		value = clamp(value * 31);
	if (tensor->largest() > 1000) {
		fprintf(stderr, "out of range\n");
		abort();
	}
	return median(tensor->values);
}

} // namespace engine
