// Runs the tests, and closes with one line of totals in which skipped tests are told apart.
#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <csignal>
#include <cstdio>

#include "tests/support/skip.h"

namespace {

int skipped = 0;
int passed = 0;
int failed = 0;

struct Totals : doctest::IReporter {
  explicit Totals(const doctest::ContextOptions& /*options*/) {}
  void test_run_end(const doctest::TestRunStats& stats) override {
    failed = static_cast<int>(stats.numTestCasesFailed);
    passed = static_cast<int>(stats.numTestCasesPassingFilters) - failed - skipped;
  }
  void report_query(const doctest::QueryData& /*query*/) override {}
  void test_run_start() override {}
  void test_case_start(const doctest::TestCaseData& /*test*/) override {}
  void test_case_reenter(const doctest::TestCaseData& /*test*/) override {}
  void test_case_end(const doctest::CurrentTestCaseStats& /*stats*/) override {}
  void test_case_exception(const doctest::TestCaseException& /*exception*/) override {}
  void subcase_start(const doctest::SubcaseSignature& /*subcase*/) override {}
  void subcase_end() override {}
  void log_assert(const doctest::AssertData& /*assertion*/) override {}
  void log_message(const doctest::MessageData& /*message*/) override {}
  void test_case_skipped(const doctest::TestCaseData& /*test*/) override {}
};

}  // namespace

void skip(const std::string& reason) {
  ++skipped;
  printf("SKIPPED: %s: %s\n", doctest::getContextOptions()->currentTest->m_name, reason.c_str());
}

int main(int argc, char** argv) {
  (void)signal(SIGPIPE, SIG_IGN);
  doctest::registerReporter<Totals>("totals", 1, false);
  const int status = doctest::Context(argc, argv).run();
  printf("%d passed, %d failed, %d skipped\n", passed, failed, skipped);
  return status;
}
