#include "client/cli/listing.h"

#include <utility>

#include "client/cli/terminal.h"
#include "fmt/format.h"

namespace deltaq::cli {

Listing::Listing(const Invocation& call, const std::string& member,
                 uint64_t default_limit)
    : json_(call.Has("--json")),
      limit_(call.Number("--limit").value_or(default_limit)),
      json_text_(fmt::format("{{\"{}\":[", member)) {}

bool Listing::Add(std::vector<std::string> cells, const Json& item) {
  constexpr size_t kBlockBytes = size_t{8} << 20;
  more_ = limit_ != 0 && count_ == limit_;
  if (more_ || !printed_.ok()) {
    return false;
  }
  if (json_) {
    json_text_.append(count_ == 0 ? "" : ",").append(item.ToString());
    block_bytes_ = json_text_.size();
  } else {
    for (const std::string& cell : cells) {
      block_bytes_ += sizeof(std::string) + cell.size();
    }
    table_->Add(std::move(cells));
  }
  ++count_;
  if (block_bytes_ > kBlockBytes) {
    PrintBlock();
  }
  return true;
}

absl::Status Listing::Finish() {
  json_text_ += fmt::format("],\"more\":{}}}\n", more_);
  PrintBlock();
  if (more_ && !json_) {
    Say(fmt::format("There are more than these {}; --limit 0 shows all.",
                    Grouped(limit_)));
  }
  return printed_;
}

void Listing::PrintBlock() {
  printed_.Update(json_ ? Print(std::exchange(json_text_, ""))
                        : table_->PrintRows());
  block_bytes_ = 0;
}

}  // namespace deltaq::cli
