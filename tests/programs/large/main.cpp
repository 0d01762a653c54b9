// SPDX-License-Identifier: MIT
/* Calls infer() ten times.  With an argument, it then crashes as it enters first_value(). */
#include "engine.h"

static int (*volatile first_value)(const engine::Tensor *) = engine::first_value;

int main(int argc, char **)
{
	engine::Tensor tensor;

	engine::prepare(&tensor, 1);
	for (int i = 0; i < 10; i++)
		engine::infer(&tensor);
	return argc > 1 ? first_value(nullptr) + 1 : 0;
}
