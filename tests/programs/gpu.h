// What the test programs share. They use only CUDA's and NCCL's public interfaces.
#pragma once

#include <cuda.h>

#include <cstdio>
#include <cstdlib>

// Ends the program, naming the line, unless the condition holds.
#define EXPECT(condition) expect((condition), #condition, __FILE__, __LINE__)

inline void expect(bool holds, const char* text, const char* file, int line) {
  if (holds) return;
  (void)fprintf(stderr, "%s:%d: not true: %s\n", file, line, text);
  _Exit(1);
}

inline void use_device(int device) {
  CUcontext context = nullptr;
  EXPECT(cuInit(0) == CUDA_SUCCESS);
  EXPECT(cuDevicePrimaryCtxRetain(&context, device) == CUDA_SUCCESS);
  EXPECT(cuCtxSetCurrent(context) == CUDA_SUCCESS);
}

inline CUfunction load_kernel(const char* name, const char* image = "") {
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  EXPECT(cuModuleLoadData(&module, image) == CUDA_SUCCESS);
  EXPECT(cuModuleGetFunction(&function, module, name) == CUDA_SUCCESS);
  return function;
}

inline void launch(CUfunction function, CUstream stream = nullptr, unsigned grid_x = 1) {
  EXPECT(cuLaunchKernel(function, grid_x, 1, 1, 32, 1, 1, 0, stream, nullptr, nullptr) == CUDA_SUCCESS);
}

inline void say(const char* line) { EXPECT(puts(line) >= 0 && fflush(stdout) == 0); }
