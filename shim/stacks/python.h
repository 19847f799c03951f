// The Python part of a stack. A thread's own frames cannot change while it is in the shim, so no GIL is needed.
#pragma once

#include <cstdint>

#include "shim/wire/stack.h"

namespace gputap::shim {

// Looks for an interpreter in the process, unless one is known.
void find_python();

// Differs whenever describe_python_frames() would.
uint64_t hash_python_frames();

// Throws std::bad_alloc.
void describe_python_frames(wire::Stack& stack);

}  // namespace gputap::shim
