#pragma once

#include <optional>
#include <vector>

#include "schedule/emit/kernel_writer.hpp"
#include "schedule/emit/nest.hpp"

namespace plait::schedule::cpu {

/// One load or store of a kernel without an anchor.
struct Stream {
  Value value;
  /// In the kernel's symbols.
  loop::Address address;
  bool is_output = false;
  /// Whether a copy of its elements can stand in for it: it has no other address, and is not under
  /// the condition of a pad, a concat or a gather.
  bool can_be_staged = false;
  /// Whether it is a gather's table, whose address also moves with the indices.
  bool is_gathered = false;

  /// How far it moves for each step of `loop`; absent if that varies.
  [[nodiscard]] std::optional<Expr> stride_along(const Loop& loop) const;
};

std::vector<Stream> streams_of(KernelWriter& writer);

}  // namespace plait::schedule::cpu
