#include "ir/remarks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace plait::ir {
namespace {

thread_local RemarkScope* current_remarks = nullptr;

const char* what_happens(SlowPath path) {
  switch (path) {
    case SlowPath::attention_not_fused: return "an attention is not fused";
    case SlowPath::weight_repacked: return "a weight is repacked in each call";
    case SlowPath::cache_copied: return "a key/value cache is copied in each call";
  }
  return "";
}

}  // namespace

RemarkScope::RemarkScope() : outer_(std::exchange(current_remarks, this)) {}
RemarkScope::~RemarkScope() { current_remarks = outer_; }

bool wants_remarks() { return current_remarks != nullptr; }

void remark(SlowPath path, const Node& node, std::string_view reason) {
  if (!wants_remarks()) return;
  std::string line =
      fmt::format("{}{}, because {}", message_prefix(node.origin()), what_happens(path), reason);
  std::vector<std::string>& lines = current_remarks->lines_;
  if (std::ranges::count(lines, line) == 0) lines.push_back(std::move(line));
}

}  // namespace plait::ir
