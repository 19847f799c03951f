// From the ways in which NVTX passes a range's name to UTF-8.
#pragma once

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <array>
#include <string_view>

#include "shim/ranges/ranges.h"

namespace gputap::shim {

// Holds a name that had to be converted.
using NameBuffer = std::array<char, kMostRangeNameBytes>;

std::string_view range_name(const char* text, NameBuffer& buffer);
std::string_view range_name(const wchar_t* text, NameBuffer& buffer);
std::string_view range_name(const nvtxEventAttributes_t* attributes, NameBuffer& buffer);

// Equal for equal names, and never null.
void* handle_for(std::string_view name);

// Remembers what the handle of a registered string stands for.
void register_name(const void* handle, std::string_view name);

}  // namespace gputap::shim
