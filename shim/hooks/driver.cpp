#include "shim/hooks/driver.h"

#include "shim/process/guest.h"
#include "shim/wire/records.h"

namespace gputap::shim {

int ask_device(const void* sibling) {
  static constinit DriverQuery<CUresult (*)(CUdevice*)> get_device("cuCtxGetDevice");
  const auto query = get_device.get(sibling);
  CUdevice device = -1;
  return query != nullptr && query(&device) == CUDA_SUCCESS ? device : -1;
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
