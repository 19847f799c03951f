// `make install`, `gputap env`, and the Slurm and container scripts by hand. tests/system has them on the real thing.
#include <csignal>

#include "tests/support/sandbox.h"

namespace {

// Without building anything, since other tests are running what is built.
constexpr const char* kMake =
    "env -u MAKEFLAGS -u MAKELEVEL make -s -C $ROOT -o build/lib/libgputap.so -o build/bin/gputap "
    "-o build/bin/gputap-collector PREFIX=/opt DESTDIR=$PWD ";
constexpr const char* kHooks =
    "unset GPUTAP_OUT; export SLURM_JOB_ID=7 SLURM_SUBMIT_DIR=/work/50%; cd opt/share/gputap/slurm; ";

void install(const Sandbox& box) { box.output_of(kMake + std::string("install")); }

}  // namespace

TEST_CASE("what make installs works where it is moved, is in the manual, and is all uninstalled") {
  const Sandbox box;
  install(box);
  const std::string twice = "eval \"$(\"it's here/bin/gputap\" env)\"; eval \"$(\"it's here/bin/gputap\" env)\"; ";
  CHECK(box.output_of("mv opt \"it's here\"; export LD_PRELOAD=libm.so.6 LD_LIBRARY_PATH=; " + twice +
                      "sim steps launch=3; echo \"$LD_PRELOAD $LD_LIBRARY_PATH\"; unset LD_PRELOAD; mv it* opt") ==
        "libm.so.6:libgputap.so " + (box.path() / "it's here/libexec/gputap\n").native());
  CHECK(box.report()["launches"].number() == 3);

  const std::string complete =
      "source opt/share/bash-completion/completions/gputap; "
      "ask() { COMP_WORDS=(gputap \"$@\"); COMP_CWORD=$#; _gputap; printf '%s\\n' \"${COMPREPLY[@]}\"; }; ask ";
  CHECK(box.output_of(complete + "report --js") == "--json\n");
  const Words commands = split_lines(box.output_of(complete + "''"));
  CHECK(commands.size() >= 9);
  const std::string manual = read_text(box.path() / "opt/share/man/man1/gputap.1");
  for (const std::string& command : commands) CHECK_CONTAINS(manual, ".SS gputap " + command + "\n");
  CHECK_CONTAINS(manual, ".TP\n\\fB\\-\\-hang\\-timeout SECONDS");
  CHECK(box.output_of(complete + "diagnose --hang") == "--hang-timeout\n");
  CHECK(box.output_of(complete + "to") == "top\n");

  box.output_of(kMake + std::string("uninstall"));
  CHECK(box.output_of("find opt ! -type d -o -name '*gputap*'").empty());
}

TEST_CASE("the TaskProlog extends the preload once, and every hook succeeds whatever is missing") {
  const Sandbox box;
  install(box);
  const std::string shim = box.path() / "opt/lib/libgputap.so";
  const std::string out = "export GPUTAP_OUT=/work/50%%/gputap.7\nexport GPUTAP_DEFAULT_OUT=/work/50%%/gputap.7\n";
  const auto hook = [&](const std::string& command) { return box.run(kHooks + command); };
  CHECK(hook("LD_PRELOAD=libm.so.6 ./task-prolog").out == out + "export LD_PRELOAD=libm.so.6:" + shim + "\n");
  CHECK(hook("LD_PRELOAD=" + shim + " ./task-prolog").out == out);
  CHECK(hook("GPUTAP_ENABLE=0 LD_PRELOAD=" + shim + " ./task-prolog").out == "unset LD_PRELOAD\n");
  CHECK(hook("echo 'exit 1' > rc; env PATH= BASH_ENV=rc SHELLOPTS=errexit:nounset ./task-prolog").out.starts_with(out));
  CHECK_CONTAINS(hook("ln -s absent site.conf; ./task-prolog; rm site.conf").err, "site.conf cannot be read");

  for (const char* file : {"bin/gputap-collector", "lib/libgputap.so", "share/gputap/slurm/common.sh"}) {
    CAPTURE(file);
    std::filesystem::remove(box.path() / "opt" / file);
    // With no collector, none of these can touch another test's rings.
    const Outcome outcome = hook("./task-prolog && ./task-epilog && ./prolog && ./epilog");
    CHECK(outcome.status == 0);
    CHECK(outcome.out.empty());
    CHECK_CONTAINS(outcome.err, std::filesystem::path(file).filename());
  }
}

TEST_CASE("the entrypoint ends as its command did with the trace stored, and runs it untraced if it must") {
  const Sandbox box;
  CHECK(box.run("GPUTAP_COLLECTOR=external sim $ROOT/scripts/container/entrypoint steps launch=4 exit=3").status == 3);
  CHECK(box.shm_files().empty());
  CHECK(box.report()["launches"].number() == 4);
  for (const char* alone :
       {"cp $BUILD/bin/gputap .; ./gputap entrypoint", "cp $ROOT/scripts/container/entrypoint .; ./entrypoint"}) {
    const Outcome outcome = box.run(alone + std::string(" sh -c 'exit 5'"));
    CHECK(outcome.status == 5);
    CHECK_CONTAINS(outcome.err, "runs untraced");
  }
}

TEST_CASE("a sweep leaves a live process alone, and removes a ring that cannot be stored") {
  const Sandbox box;
  const auto job = box.start("GPUTAP_COLLECTOR=external exec traced steps launch=1 wait");
  job->await("waiting");
  box.output_of("gputap-collector --once --sweep -o trace");
  CHECK(box.files("trace").empty());
  job->finish();
  const Outcome sweep = box.run("rmdir trace; touch trace; gputap-collector --once --sweep -o trace");
  CHECK(sweep.status == 2);
  CHECK_CONTAINS(sweep.err, "with the records that it held");
  CHECK(box.shm_files().empty());
}

TEST_CASE("a Slurm step's collector takes over from another step's, with no call from the job") {
  const Sandbox box;
  const auto first = box.start_collector();
  const auto job = box.start("SLURM_JOB_ID=7 SLURM_STEP_ID=1 exec traced steps launch=2 wait");
  job->await("waiting");
  first->signal(SIGKILL);
  first->finish();
  job->finish();
  box.await_clean_shm();
  CHECK(box.report()["launches"].number() == 2);
}
