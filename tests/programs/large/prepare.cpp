// SPDX-License-Identifier: MIT
#include <cstdlib>

#include "engine.h"

int engine::prepare(Tensor *tensor, int seed)
{
	srand(seed);
	std::generate(tensor->values, tensor->values + 64, rand);
	return median(tensor->values);
}

int engine::first_value(const Tensor *tensor)
{
	return tensor->values[0];
}
