#include "ir/remarks.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"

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

void remark(SlowPath path, const Node& node, std::string reason) {
  if (!wants_remarks()) return;
  Remark next = {path, message_prefix(node.origin()), std::move(reason)};
  std::vector<Remark>& remarks = current_remarks->remarks_;
  if (std::ranges::count(remarks, next) == 0) remarks.push_back(std::move(next));
}

std::string to_string(const std::vector<Remark>& remarks) {
  return join(remarks, "", [](const Remark& next) {
    return next.node + what_happens(next.path) + ", because " + next.reason + "\n";
  });
}

}  // namespace plait::ir
