#pragma once

#include "schedule/cpu/gemm/microkernel.hpp"

namespace plait::schedule::cpu {

/// What a call is known to have when it is compiled. Each spares every tile some instructions,
/// which counts where K is short.
struct KnownOfCall {
  std::optional<std::int64_t> stride;
  std::optional<std::int64_t> sums_stride;
  /// As `short_length` gives it.
  std::optional<std::int64_t> length;
  /// One segment, of whole iterations.
  bool is_plain = false;
  /// Off, the next panel is in cache already.
  bool looks_ahead = true;
  /// Whether it has an `UpcomingLeft`.
  bool prefetches_left = false;
};

/// The steps of a segment, if they are so few that a loop for any number would cost much.
std::optional<std::int64_t> short_length(const PanelFormat& format, const MicrokernelCall& call);

/// How many `RowHint`s the microkernel takes.
std::size_t hint_count(const Microkernel& kind);

/// Its parameters are those of a `MicrokernelCall`, in order.
loop::Routine emit_microkernel(std::string name, const Microkernel& kind, const Target& target,
                               const KnownOfCall& known);

}  // namespace plait::schedule::cpu
