// libnvidia-ml.so.1, as far as NCCL asks: the devices, peer access between all of them, and no NVLink.
#include <cstdlib>
#include <cstring>

#include "tests/sim/sim.h"

namespace {

constexpr int kNotSupported = 3;
using Device = size_t;  // its index plus one

}  // namespace

using sim::answer;

extern "C" {
int nvmlInit() { return 0; }
int nvmlInit_v2() { return 0; }
int nvmlShutdown() { return 0; }
const char* nvmlErrorString(int /*error*/) { return "not supported"; }
int nvmlDeviceGetCount(unsigned* count) { return answer(count, sim::kDevices); }
int nvmlDeviceGetCount_v2(unsigned* count) { return nvmlDeviceGetCount(count); }
int nvmlDeviceGetHandleByIndex(unsigned index, Device* device) { return answer(device, index + 1); }
int nvmlDeviceGetIndex(Device device, unsigned* index) { return answer(index, device - 1); }
int nvmlDeviceGetP2PStatus(Device /*from*/, Device /*to*/, int /*kind*/, int* status) { return answer(status, 0); }
int nvmlDeviceGetNvLinkState() { return kNotSupported; }
int nvmlDeviceGetNvLinkRemotePciInfo() { return kNotSupported; }
int nvmlDeviceGetNvLinkCapability() { return kNotSupported; }
int nvmlDeviceGetFieldValues() { return kNotSupported; }

int nvmlDeviceGetHandleByPciBusId(const char* id, Device* device) {
  return nvmlDeviceGetHandleByIndex(strtoul(strchr(id, ':') + 1, nullptr, 16) - sim::kFirstPciBus, device);
}

int nvmlDeviceGetCudaComputeCapability(Device /*device*/, int* major, int* minor) {
  *minor = 0;
  return answer(major, 9);
}
}
