#pragma once

#include "shim/wire/ring.h"

namespace gputap::shim {

// Fills in who this process is and how to read its clock.
void describe_process(wire::RingHeader& header);

}  // namespace gputap::shim
