#pragma once

#include <vector>

#include "loop/builder.hpp"
#include "schedule/failure.hpp"

namespace plait::schedule {

/// Writes the tests of extents that make a host routine fail, and lists what each status means.
class Guards {
 public:
  Guards(loop::Builder& builder, std::vector<Failure>& failures)
      : builder_(builder), failures_(failures) {}

  void enforce(const ir::Check& check);
  void require_within_bounds(const sym::Symbol& symbol, loop::Register value, const Origin& origin);
  void require_size_fits(const ir::Type& type, const Origin& origin);

 private:
  loop::Register is_broken(const ir::Check& check);
  void fail_when(loop::Register condition, Failure failure);

  loop::Builder& builder_;
  std::vector<Failure>& failures_;
};

}  // namespace plait::schedule
