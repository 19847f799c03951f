// Stands for a profiler that takes most of NVTX's calls, and prints what it is given.
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <cstdio>
#include <cstring>

namespace {

const char* text_of(const nvtxEventAttributes_t* event) {
  return event->messageType == NVTX_MESSAGE_TYPE_ASCII ? event->message.ascii
                                                       : reinterpret_cast<const char*>(event->message.registered);
}

int push(const char* name) { return printf("push %s\n", name); }
int push_wide(const wchar_t* /*name*/) { return 7; }
int pop() { return printf("pop\n"); }
void mark(const char* name) { printf("mark %s\n", name); }
nvtxRangeId_t start(const nvtxEventAttributes_t* event) { return printf("start %s\n", text_of(event)); }
void end(nvtxRangeId_t id) { printf("end %d\n", static_cast<int>(id)); }
char* create_domain(const char* name) { return strdup(name); }
char* register_string(const char* /*domain*/, const char* text) { return strdup(text); }
int push_in(const char* domain, const nvtxEventAttributes_t* event) {
  return printf("%s: %s\n", domain, text_of(event));
}

}  // namespace

extern "C" int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table) {
  const auto install = [&](NvtxCallbackModule module, unsigned index, auto function) {
    NvtxFunctionTable table = nullptr;
    unsigned size = 0;
    static_cast<const NvtxExportTableCallbacks*>(get_table(NVTX_ETID_CALLBACKS))
        ->GetModuleFunctionTable(module, &table, &size);
    *table[index] = reinterpret_cast<NvtxFunctionPointer>(function);
  };
  install(NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_RangePushA, push);
  install(NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_RangePushW, push_wide);
  install(NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_RangePop, pop);
  install(NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_MarkA, mark);
  install(NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_RangeStartEx, start);
  install(NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_RangeEnd, end);
  install(NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_DomainCreateA, create_domain);
  install(NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_DomainRegisterStringA, register_string);
  install(NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_DomainRangePushEx, push_in);
  return 1;
}
