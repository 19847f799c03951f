#pragma once

namespace gputap::shim {

// Prints "gputap: <text>" as one line on stderr, unless GPUTAP_QUIET is set. Keeps errno and raises no signal.
[[gnu::format(printf, 1, 2)]] void notice(const char* format, ...);

}  // namespace gputap::shim
