// Stands behind the shim as a driver whose launch takes time: until the moment that its first parameter gives.
#include <cuda.h>

#include <chrono>

CUresult cuLaunchKernel(CUfunction /*function*/, unsigned /*grid_x*/, unsigned /*grid_y*/, unsigned /*grid_z*/,
                        unsigned /*block_x*/, unsigned /*block_y*/, unsigned /*block_z*/, unsigned /*shared_bytes*/,
                        CUstream /*stream*/, void** parameters, void** /*extra*/) {
  while (std::chrono::steady_clock::now() < *static_cast<std::chrono::steady_clock::time_point*>(parameters[0])) {
  }
  return CUDA_SUCCESS;
}
