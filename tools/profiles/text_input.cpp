#include "tools/profiles/text_input.h"

#include <fcntl.h>
#include <isa-l/igzip_lib.h>
#include <rapidjson/encodedstream.h>
#include <rapidjson/stringbuffer.h>

#include <algorithm>
#include <vector>

#include "collector/store/file.h"

namespace gputap::profiles {
namespace {

constexpr size_t kBlockBytes = 1U << 16;
constexpr std::string_view kGzipMagic = "\x1f\x8b";

size_t take_from(std::string_view& source, char* to, size_t most) {
  const size_t size = source.copy(to, most);
  source.remove_prefix(size);
  return size;
}

}  // namespace

// The file's bytes, inflated. It is also the kind of stream that RapidJSON's decoders read.
class TextInput::Bytes {
 public:
  using Ch = char;

  explicit Bytes(std::filesystem::path path)
      : path_(std::move(path)), file_(open(path_.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (!file_) store::fail_on("read", path_);
    refill();
    if (!stored_.starts_with(kGzipMagic)) return;
    inflater_ = std::make_unique<inflate_state>();
    isal_inflate_init(inflater_.get());
    inflater_->crc_flag = ISAL_GZIP;
  }

  size_t read(char* to, size_t most) {
    size_t size = take_from(peeked_, to, most);
    while (size < most && !is_over_) {
      if (stored_.empty()) refill();
      is_over_ = stored_.empty() && !inflater_;
      size += inflater_ ? inflate(to + size, most - size) : take_from(stored_, to + size, most - size);
    }
    return size;
  }

  // Empty only at the end.
  std::string_view peek() {
    if (peeked_.empty()) peeked_ = {peek_buffer_.data(), read(peek_buffer_.data(), peek_buffer_.size())};
    return peeked_;
  }
  void skip(size_t bytes) { peeked_.remove_prefix(std::min(bytes, peeked_.size())); }

  const char* Peek4() { return peek().size() >= 4 ? peeked_.data() : nullptr; }
  char Peek() { return peek().empty() ? '\0' : peeked_[0]; }
  char Take() {
    const char byte = Peek();
    skip(1);
    return byte;
  }

  std::string_view damage;

 private:
  void refill() {
    size_t size = stored_.copy(file_buffer_.data(), stored_.size());
    for (ssize_t more = 1; more != 0 && size < file_buffer_.size(); size += std::max<ssize_t>(more, 0)) {
      more = ::read(file_.get(), &file_buffer_[size], file_buffer_.size() - size);
      if (more < 0 && errno != EINTR) store::fail_on("read", path_);
    }
    stored_ = {file_buffer_.data(), size};
  }

  size_t inflate(char* to, size_t most) {
    inflate_state& state = *inflater_;
    state.next_in = reinterpret_cast<uint8_t*>(const_cast<char*>(stored_.data()));
    state.avail_in = stored_.size();
    state.next_out = reinterpret_cast<uint8_t*>(to);
    state.avail_out = most;
    const bool had_input = !stored_.empty();
    const int result = isal_inflate(&state);
    stored_.remove_prefix(stored_.size() - state.avail_in);
    const size_t size = most - std::min<size_t>(state.avail_out, most);
    if (result != ISAL_DECOMP_OK) {
      damage = result == ISAL_INCORRECT_CHECKSUM ? "its gzip checksum is wrong" : "its gzip data is damaged";
    } else if (state.block_state == ISAL_BLOCK_FINISH) {
      begin_next_member();
    } else if (!had_input && size == 0) {
      damage = "its gzip data is cut short";
    }
    is_over_ = is_over_ || !damage.empty();
    return size;
  }

  void begin_next_member() {
    if (stored_.size() < kGzipMagic.size()) refill();
    is_over_ = !stored_.starts_with(kGzipMagic);
    isal_inflate_reset(inflater_.get());
    inflater_->crc_flag = ISAL_GZIP;
  }

  std::filesystem::path path_;
  store::Descriptor file_;
  std::vector<char> file_buffer_ = std::vector<char>(kBlockBytes);
  std::vector<char> peek_buffer_ = std::vector<char>(kBlockBytes);
  std::string_view stored_;  // what is left of each
  std::string_view peeked_;
  std::unique_ptr<inflate_state> inflater_;
  bool is_over_ = false;
};

class TextInput::Widened {
 public:
  explicit Widened(Bytes& bytes) : bytes_(bytes), units_(bytes) {}

  size_t read(char* text, size_t most) {
    size_t size = take_from(rest_, text, most);
    while (size < most && has_more()) {
      narrow_.Clear();
      while (narrow_.GetSize() < kBlockBytes && has_more()) {
        if (!rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>::Transcode(units_, narrow_))
          rapidjson::UTF8<>::Encode(narrow_, 0xfffd);
      }
      rest_ = {narrow_.GetString(), narrow_.GetSize()};
      size += take_from(rest_, text + size, most - size);
    }
    return size;
  }

 private:
  bool has_more() { return units_.Peek() != 0 || !bytes_.peek().empty(); }

  Bytes& bytes_;
  rapidjson::AutoUTFInputStream<unsigned, Bytes> units_;
  rapidjson::StringBuffer narrow_;
  std::string_view rest_;
};

TextInput::TextInput(const std::filesystem::path& path) : bytes_(std::make_unique<Bytes>(path)) {
  const std::string_view start = bytes_->peek();
  if (start.starts_with("\xef\xbb\xbf")) bytes_->skip(3);
  if (start.substr(0, 2).find_first_of({"\0\xfe", 2}) != std::string_view::npos)
    widened_ = std::make_unique<Widened>(*bytes_);
}

TextInput::~TextInput() = default;

size_t TextInput::read(char* text, size_t most) {
  return widened_ ? widened_->read(text, most) : bytes_->read(text, most);
}

std::string_view TextInput::damage() const { return bytes_->damage; }

}  // namespace gputap::profiles
