// Paced batches of calls, in which the methods being compared take turns.
#pragma once

#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <thread>
#include <vector>

constexpr int kBatchCalls = 5000;
constexpr int kWarmUpRounds = 20;
constexpr int kRounds = 300;

// Nanoseconds for each `call(number)`.
template <class Call>
[[gnu::noinline]] double time_batch(Call call) {
  std::this_thread::sleep_for(std::chrono::milliseconds(2));
  const auto start = std::chrono::steady_clock::now();
  for (int number = 0; number < kBatchCalls; ++number) call(number);
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() / kBatchCalls;
}

// For each of `count` methods, the median of `added_ns(method)`.
template <class Measure>
std::vector<double> medians_of_turns(size_t count, Measure added_ns) {
  std::vector<std::vector<double>> samples(count);
  for (int round = 0; round < kWarmUpRounds + kRounds; ++round) {
    for (size_t turn = 0; turn < count; ++turn) {
      const size_t method = (turn + round) % count;
      const double sample = added_ns(method);
      if (round >= kWarmUpRounds) samples[method].push_back(sample);
    }
  }
  std::vector<double> medians;
  for (std::vector<double>& values : samples) {
    std::ranges::sort(values);
    medians.push_back(values[values.size() / 2]);
  }
  return medians;
}

// dlvsym reaches the C library's own dlsym, and so the driver's own function.
template <class Function>
Function bare_driver_function(const char* name) {
  const auto true_dlsym = reinterpret_cast<decltype(&dlsym)>(dlvsym(RTLD_DEFAULT, "dlsym", "GLIBC_2.2.5"));
  return reinterpret_cast<Function>(true_dlsym(dlopen("libcuda.so.1", RTLD_NOW), name));
}
