#pragma once

#include <cstdio>
#include <string>

namespace gputap::collector {

inline void complain(const std::string& message) { (void)fprintf(stderr, "gputap-collector: %s\n", message.c_str()); }

}  // namespace gputap::collector
