// A launch as an LTTng-UST event. LTTng reads this file several times over, so it has no `#pragma once`.
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER bench
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "tests/bench/lttng_event.h"

#if !defined(GPUTAP_LTTNG_EVENT_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define GPUTAP_LTTNG_EVENT_H
#include <lttng/tracepoint.h>

// NOLINTBEGIN: all of this is LTTng's macros
// clang-format off
LTTNG_UST_TRACEPOINT_EVENT(bench, launch,
    LTTNG_UST_TP_ARGS(void*, kernel, void*, stream, unsigned, grid, unsigned, block, unsigned, shared, int, result),
    LTTNG_UST_TP_FIELDS(
        lttng_ust_field_integer(uintptr_t, kernel, reinterpret_cast<uintptr_t>(kernel))
        lttng_ust_field_integer(uintptr_t, cuda_stream, reinterpret_cast<uintptr_t>(stream))
        lttng_ust_field_integer(unsigned, grid, grid)
        lttng_ust_field_integer(unsigned, block, block)
        lttng_ust_field_integer(unsigned, shared, shared)
        lttng_ust_field_integer(int, result, result)))
// clang-format on
// NOLINTEND
#endif

#include <lttng/tracepoint-event.h>
