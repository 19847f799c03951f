#include "shim/hooks/cuda.h"

#include "shim/hooks/driver_call.h"

namespace gputap::shim {

bool begin_driver_call(DriverCall& call, const void* real) {
  if (!enter_driver()) return false;
  call.captured = call.stream != 0 && is_capturing(call.stream, real);
  call.start = now();
  show_call(writer.slot().driver, call.api, call.start, call.stream, call.handle);
  return true;
}

void end_driver_call(const DriverCall& call, CUresult result) {
  const wire::Header header{wire::Kind::call, driver_flags(call.captured), call.api, 0, result_code(result), now()};
  clear_call(writer.slot().driver);
  writer.emit(wire::Call{header, call.start, call.stream, call.handle, call.bytes}, wire::kOthers);
  context.in_driver = false;
}

}  // namespace gputap::shim
