// A simulated libroctx64, which only counts.
#include <atomic>
#include <cstdint>

namespace {

thread_local int depth = 0;
std::atomic<uint64_t> last_id{0};

}  // namespace

extern "C" {
int roctxRangePushA(const char* /*name*/) { return depth++; }
int roctxRangePop() { return depth > 0 ? --depth : -1; }
uint64_t roctxRangeStartA(const char* /*name*/) { return ++last_id; }
void roctxRangeStop(uint64_t /*id*/) {}
}
