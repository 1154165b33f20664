#pragma once

// A slow path is never silent: whoever takes one leaves a remark, which `plait show --stage
// remarks` prints.

#include <cstdint>
#include <string>
#include <vector>

#include "ir/node.hpp"

namespace plait::ir {

enum class SlowPath : std::uint8_t { attention_not_fused, weight_repacked, cache_copied };

struct Remark {
  SlowPath path;
  /// Says which node it is about, as `message_prefix` does.
  std::string node;
  std::string reason;

  bool operator==(const Remark&) const = default;
};

/// While it lives, it collects this thread's remarks, each once.
class RemarkScope {
 public:
  RemarkScope();
  RemarkScope(const RemarkScope&) = delete;
  RemarkScope& operator=(const RemarkScope&) = delete;
  ~RemarkScope();

  [[nodiscard]] const std::vector<Remark>& remarks() const { return remarks_; }

 private:
  friend void remark(SlowPath path, const Node& node, std::string reason);

  std::vector<Remark> remarks_;
  RemarkScope* outer_;
};

/// Whether anyone collects them. A search for slow paths is only worth its time then.
bool wants_remarks();
/// `reason` completes "... because ", in the user's terms.
void remark(SlowPath path, const Node& node, std::string reason);

/// A line for each.
std::string to_string(const std::vector<Remark>& remarks);

}  // namespace plait::ir
