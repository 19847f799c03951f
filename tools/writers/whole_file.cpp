#include "tools/writers/whole_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <isa-l/igzip_lib.h>

#include <array>
#include <atomic>
#include <csignal>

#include "collector/store/record.h"
#include "shim/wire/clock.h"

namespace gputap::writers {
namespace {

namespace fs = std::filesystem;

std::atomic<const char*> open_draft = nullptr;

extern "C" void remove_draft_and_die(int number) {
  if (const char* draft = open_draft.load()) unlink(draft);
  (void)signal(number, SIG_DFL);
  (void)raise(number);
}

}  // namespace

struct WholeFile::Deflater {
  isal_zstream stream;
  std::array<uint8_t, ISAL_DEF_LVL2_DEFAULT> tables;
  std::array<uint8_t, 1U << 16> packed;
};

WholeFile::WholeFile(const std::string& path) : name_(path == "-" ? "standard output" : path) {
  std::error_code unknown;
  if (path == "-") {
    file_ = store::Descriptor(dup(STDOUT_FILENO));
  } else if (fs::exists(path, unknown) && !fs::is_regular_file(path, unknown)) {
    file_ = store::Descriptor(open(path.c_str(), O_WRONLY | O_CLOEXEC));
  } else {
    target_ = fs::is_regular_file(path, unknown) ? fs::canonical(path) : fs::path(path);
    draft_ = target_.parent_path() / fmt::format(".gputap.{}.{}.tmp", getpid(), wire::clock_ns(CLOCK_REALTIME));
    for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ}) {
      if (signal(number, remove_draft_and_die) == SIG_IGN) (void)signal(number, SIG_IGN);
    }
    open_draft = draft_.c_str();
    file_ = store::Descriptor(open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (!file_) open_draft = nullptr;
  }
  if (!file_) store::fail_on("write", name_);
  if (!path.ends_with(".gz")) return;
  deflater_ = std::make_unique<Deflater>();
  isal_zstream& stream = deflater_->stream;
  isal_deflate_init(&stream);
  stream.gzip_flag = IGZIP_GZIP;
  stream.level = 2;
  stream.level_buf = deflater_->tables.data();
  stream.level_buf_size = deflater_->tables.size();
}

WholeFile::~WholeFile() {
  if (open_draft.load() != nullptr) unlink(draft_.c_str());
  open_draft = nullptr;
}

void WholeFile::put(std::string_view text, bool is_last) {
  if (!deflater_) return store::write_all(file_, name_, text);
  isal_zstream& stream = deflater_->stream;
  stream.next_in = reinterpret_cast<uint8_t*>(const_cast<char*>(text.data()));
  stream.avail_in = text.size();
  stream.end_of_stream = is_last ? 1 : 0;
  do {
    stream.next_out = deflater_->packed.data();
    stream.avail_out = deflater_->packed.size();
    if (isal_deflate(&stream) != COMP_OK) throw store::TraceError("cannot compress " + name_);
    store::write_all(file_, name_,
                     {reinterpret_cast<char*>(deflater_->packed.data()), deflater_->packed.size() - stream.avail_out});
  } while (stream.avail_in > 0 || (is_last && stream.internal_state.state != ZSTATE_END));
}

void WholeFile::finish() {
  put("", true);
  if (draft_.empty()) return;
  // A shared file system reports a full quota only here.
  if (fsync(file_.get()) != 0 && errno != EINVAL) store::fail_on("write", name_);
  if (rename(draft_.c_str(), target_.c_str()) != 0) store::fail_on("write", name_);
  open_draft = nullptr;
}

}  // namespace gputap::writers
