#pragma once

#include <set>
#include <vector>

#include "loop/program.hpp"

namespace plait::backend::gpu {

/// What must be known of a kernel before its first line is printed.
struct Survey {
  explicit Survey(const loop::Routine& kernel);

  std::vector<loop::Local> locals;
  /// The buffers that are stored to, themselves or through an alias.
  std::set<int> written;
  bool has_barriers = false;
  bool can_fail = false;
  bool uses_f64 = false;

 private:
  void visit(const loop::Block& block);
};

}  // namespace plait::backend::gpu
