// An ordinary CUDA program, with the runtime linked statically as nvcc does by default.
#include <cstdio>

__global__ void set(int* value) { *value = 1; }

int main() {
  int* value = nullptr;
  printf("cudaMalloc: %s\n", cudaGetErrorName(cudaMalloc(&value, sizeof *value)));
  set<<<1, 1>>>(value);
  printf("launch: %s\n", cudaGetErrorName(cudaGetLastError()));
  const cudaError_t result = cudaDeviceSynchronize();
  if (result != cudaSuccess) fprintf(stderr, "%s\n", cudaGetErrorString(result));
  return result;
}
