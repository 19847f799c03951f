#include "collector/store/process_reader.h"

#include <fmt/core.h>

#include <algorithm>

#include "collector/store/definition_codec.h"
#include "collector/store/record_codec.h"
#include "collector/store/segment.h"

namespace gputap::store {
namespace {

// A block that passes its checksum and still cannot be decoded was not written by gputap.
template <class Visit>
void visit_blocks(const std::filesystem::path& path, uint64_t size, Visit visit) {
  SegmentReader reader(path, size);
  while (const std::optional<Block> block = reader.next()) {
    try {
      visit(*block);
    } catch (const MalformedBlock& error) {
      throw TraceError(fmt::format("{} is malformed: {}", path.string(), error.what()));
    }
  }
}

}  // namespace

ProcessReader::ProcessReader(std::filesystem::path folder)
    : folder_(std::move(folder)), segments_(list_segments(folder_)) {
  for (const auto& [index, size] : segments_) {
    visit_blocks(segment_path(folder_, index), size, [&](const Block& block) {
      if (block.header.kind == BlockKind::definitions) decode_definitions(block.payload(), definitions_);
      has_ended_ = has_ended_ || (block.header.flags & kFinal) != 0;
      until_ns_ = std::max(until_ns_, block.header.until_ns);
    });
  }
}

void ProcessReader::read(const std::function<void(const Record&)>& visit) const {
  Counts position{};
  bool at_start = true;
  for (const auto& [index, size] : segments_) {
    const bool rotated = at_start && index > 0;
    visit_blocks(segment_path(folder_, index), size, [&](const Block& block) {
      if (block.header.kind != BlockKind::records) return;
      const std::string payload = block.payload();
      RecordDecoder decoder(payload);
      Record record;
      bool has_record = decoder.next(record);

      if (const Counts missing = excess(block.header.before, position); sum(missing) > 0) {
        const LossCause cause = rotated && at_start                            ? LossCause::rotated
                                : (block.header.flags & kFollowsUnstored) != 0 ? LossCause::disk
                                                                               : LossCause::damaged;
        visit(loss_record(cause, missing, has_record ? record.time_ns : block.header.until_ns));
      }
      for (; has_record; has_record = decoder.next(record)) visit(record);
      position = block.header.after;
      at_start = false;
    });
  }
}

}  // namespace gputap::store
