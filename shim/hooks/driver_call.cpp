#include "shim/hooks/driver_call.h"

namespace gputap::shim {

void begin_driver_call(DriverCall& call) {
  call.start = now();
  show_call(writer.slot().driver, call.api, call.start, call.stream, call.handle);
}

void end_driver_call(const DriverCall& call, int16_t result) {
  const wire::Header header{wire::Kind::call, driver_flags(call.captured), call.api, 0, result, now()};
  clear_call(writer.slot().driver);
  writer.emit(wire::Call{header, call.start, call.stream, call.handle, call.bytes}, wire::kOthers);
}

}  // namespace gputap::shim
