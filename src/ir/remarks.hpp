#pragma once

// A slow path is never silent: whoever takes one leaves a remark, which `plait show --stage
// remarks` prints.

#include <cstdint>
#include <string>
#include <vector>

#include "ir/node.hpp"

namespace plait::ir {

enum class SlowPath : std::uint8_t { attention_not_fused, weight_repacked, cache_copied };

/// While it lives, it collects this thread's remarks, each once.
class RemarkScope {
 public:
  RemarkScope();
  RemarkScope(const RemarkScope&) = delete;
  RemarkScope& operator=(const RemarkScope&) = delete;
  ~RemarkScope();

  /// Each says which node it is about, what happens, and why.
  [[nodiscard]] const std::vector<std::string>& lines() const { return lines_; }

 private:
  friend void remark(SlowPath path, const Node& node, std::string_view reason);

  std::vector<std::string> lines_;
  RemarkScope* outer_;
};

/// Whether anyone collects them. A search for slow paths is only worth its time then.
bool wants_remarks();
/// `reason` completes "... because ", in the user's terms.
void remark(SlowPath path, const Node& node, std::string_view reason);

}  // namespace plait::ir
