#pragma once

#include "tools/model/trace.h"
#include "tools/writers/output.h"

namespace gputap::writers {

// An object a line: each process, and then its events.
void write_jsonl(const model::Trace& trace, const Output& output);

}  // namespace gputap::writers
