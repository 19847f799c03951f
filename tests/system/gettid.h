// For the simulator on glibc 2.28, which has no wrapper for this call.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

inline pid_t gettid() { return static_cast<pid_t>(syscall(SYS_gettid)); }
