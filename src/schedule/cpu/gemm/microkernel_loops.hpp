#pragma once

#include "schedule/cpu/gemm/microkernel.hpp"

namespace plait::schedule::cpu {

/// What a call is known to have when it is compiled. Each spares every tile some instructions,
/// which counts where K is short.
struct KnownOfCall {
  std::optional<std::int64_t> stride;
  std::optional<std::int64_t> sums_stride;
  /// One segment, of whole iterations.
  bool is_plain = false;
};

/// How many `RowHint`s the microkernel takes.
std::size_t hint_count(const Microkernel& kind);

/// Its parameters are those of a `MicrokernelCall`, in order.
loop::Routine emit_microkernel(std::string name, const Microkernel& kind, int lanes,
                               const KnownOfCall& known);

}  // namespace plait::schedule::cpu
