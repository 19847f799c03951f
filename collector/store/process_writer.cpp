#include "collector/store/process_writer.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>

#include "collector/store/definition_codec.h"
#include "collector/store/directory.h"

namespace gputap::store {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kLeastSegments = 8;
constexpr uint64_t kMostSegmentBytes = 16U << 20;
// What is left for the job's own files: a hundredth of the file system, up to this.
constexpr uint64_t kMostReservedBytes = 256U << 20;

template <class Map>
void merge_news(const Map& incoming, Map& known, Map& news) {
  for (const auto& [key, value] : incoming) {
    const auto [entry, is_new] = known.try_emplace(key, value);
    if (is_new || entry->second != value) news[key] = entry->second = value;
  }
}

bool is_deleted(const Descriptor& file) {
  struct stat status {};
  return fstat(file.get(), &status) != 0 || status.st_nlink == 0;
}

}  // namespace

ProcessWriter::ProcessWriter(fs::path trace, const ProcessInfo& process, uint64_t max_bytes)
    : trace_(std::move(trace)), folder_(trace_ / process_folder_name(process)), max_bytes_(max_bytes) {
  known_.process = process;
}

std::optional<Batch> ProcessWriter::resume() {
  segments_ = list_segments(folder_);
  std::optional<Batch> last;
  // Newest first. A segment has every definition up to its end, but may have been cut before its first records.
  for (auto segment = segments_.rbegin(); segment != segments_.rend() && !last; ++segment) {
    SegmentReader reader(segment_path(folder_, segment->first));
    std::optional<Block> last_block;
    while (const std::optional<Block> block = reader.next()) {
      if (block->header.kind == BlockKind::records) last_block = block;
      if (block->header.kind == BlockKind::definitions) decode_definitions(block->payload(), known_);
    }
    if (last_block) last = Batch{last_block->header, last_block->payload(), {}};
  }
  return last;
}

void ProcessWriter::write(const Batch& batch) {
  remember(batch.definitions);
  BlockHeader header = batch.header;
  header.flags |= std::exchange(follows_unstored_, true) ? kFollowsUnstored : 0;
  // The final block is worth a part of the reserve: it holds the count of what was lost.
  if ((header.flags & kFinal) == 0) check_free_space();

  if (file_ && is_deleted(file_)) {
    // With all gone it numbers from 0 again, or a reader would blame the size limit.
    segments_ = list_segments(folder_);
    header.flags |= kFollowsUnstored;
    file_ = Descriptor();
  }
  const uint64_t segment_bytes = std::min(max_bytes_ / kLeastSegments, kMostSegmentBytes);
  if (!file_ || record_bytes_in_segment_ >= segment_bytes) start_segment();
  if (unwritten_ != Definitions()) append_definitions(unwritten_);
  const std::string block = compressor_.pack(header, batch.records);
  append(block);
  record_bytes_in_segment_ += block.size();
  follows_unstored_ = false;
  drop_oldest_segments();
}

void ProcessWriter::remember(const Definitions& definitions) {
  merge_news(definitions.kernels, known_.kernels, unwritten_.kernels);
  merge_news(definitions.comms, known_.comms, unwritten_.comms);
  merge_news(definitions.frames, known_.frames, unwritten_.frames);
  merge_news(definitions.stacks, known_.stacks, unwritten_.stacks);
  merge_news(definitions.graphs, known_.graphs, unwritten_.graphs);
  merge_news(definitions.gpus, known_.gpus, unwritten_.gpus);
  if (definitions.fallback != 0) known_.fallback = unwritten_.fallback = definitions.fallback;
}

void ProcessWriter::check_free_space() const {
  std::error_code unknown;
  const fs::space_info space = fs::space(trace_, unknown);
  if (!unknown && space.available < std::min(space.capacity / 100, kMostReservedBytes)) {
    throw TraceError(fmt::format("the file system of {} is nearly full", trace_.string()));
  }
}

// Never an old one, whose last block may be torn.
void ProcessWriter::start_segment() {
  file_ = Descriptor();
  create_trace(trace_);
  make_directories(folder_);
  const uint64_t index = segments_.empty() ? 0 : segments_.rbegin()->first + 1;
  const fs::path path = segment_path(folder_, index);
  file_ = Descriptor(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (file_ || errno == EEXIST) segments_[index] = 0;
  if (!file_) fail_on("write", path);
  record_bytes_in_segment_ = 0;

  const SegmentHeader header;
  append({reinterpret_cast<const char*>(&header), sizeof header});
  append_definitions(known_);
}

void ProcessWriter::append(std::string_view bytes) {
  auto& [index, size] = *segments_.rbegin();
  const fs::path path = segment_path(folder_, index);
  try {
    write_all(file_, path, bytes);
    size += bytes.size();
  } catch (const TraceError&) {
    file_ = Descriptor();
    // Or a full disk would gain a useless file for each try.
    if (record_bytes_in_segment_ == 0 && unlink(path.c_str()) == 0) segments_.erase(std::prev(segments_.end()));
    throw;
  }
}

void ProcessWriter::append_definitions(const Definitions& definitions) {
  append(compressor_.pack({.kind = BlockKind::definitions}, encode_definitions(definitions)));
  unwritten_ = {};
}

void ProcessWriter::drop_oldest_segments() {
  uint64_t total = 0;
  for (const auto& [index, size] : segments_) total += size;
  while (total > max_bytes_ && segments_.size() > 1) {
    unlink(segment_path(folder_, segments_.begin()->first).c_str());
    total -= segments_.begin()->second;
    segments_.erase(segments_.begin());
  }
}

}  // namespace gputap::store
