#include "shim/hooks/driver.h"

#include "shim/process/guest.h"
#include "shim/wire/records.h"

namespace gputap::shim {

int learn_device(const void* sibling) {
  static constinit DriverQuery<CUresult (*)(CUcontext*)> get_current("cuCtxGetCurrent");
  static constinit DriverQuery<CUresult (*)(CUdevice*)> get_device("cuCtxGetDevice");
  const KeepErrno keep_errno;
  KnownContext learned{.epoch = unload_epoch.load(), .get_current = get_current.get(sibling), .error_number = &errno};
  const auto query = get_device.get(sibling);
  if (learned.get_current == nullptr || query == nullptr) return -1;
  learned.get_current(&learned.handle);
  if (learned.handle == nullptr || query(&learned.device) != CUDA_SUCCESS) learned.device = -1;
  known_context = learned;
  return learned.device;
}

bool ask_capturing(uint64_t stream, const void* sibling) {
  // The legacy stream cannot capture, and asking about it beside a capture is an error.
  if (stream == wire::kLegacyStream) return false;
  static constinit DriverQuery<CUresult (*)(CUstream, CUstreamCaptureStatus*)> get_status("cuStreamIsCapturing");
  const KeepErrno keep_errno;
  const auto query = get_status.get(sibling);
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return query != nullptr && query(reinterpret_cast<CUstream>(stream), &status) == CUDA_SUCCESS &&
         status != CU_STREAM_CAPTURE_STATUS_NONE;
}

}  // namespace gputap::shim
