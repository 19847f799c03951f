#include "tests/checked/fuzzing.h"
#include "tools/analysis/explanation.h"
#include "tools/logs/assembler.h"
#include "tools/writers/diagnostics.h"

using namespace gputap;

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) try {
  analysis::Explainer explainer;
  logs::Assembler assembler([&](const logs::LoggedCall& call) {
    explainer.add(call, call.descriptor ? tma::judge(*call.descriptor, call.outcome) : tma::Judgement{});
  });
  logs::scan_log(write_input(scratch_folder() / "log", {data, size}),
                 [&](const logs::ScannedLine& line, uint64_t number) {
                   explainer.add(line, number);
                   assembler.add(line, number);
                 });
  assembler.finish();
  for (const analysis::Diagnostic& finding : explainer.finish().findings) writers::diagnostic_text(finding, 100);
  return 0;
} catch (const store::TraceError&) {
  return 0;
}
