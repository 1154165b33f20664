#pragma once

#include "schedule/cpu/gemm/microkernel_loops.hpp"

namespace plait::schedule::cpu {

/// While the microkernel reads a panel, it prefetches what lies `ahead` of it. Its tiles share the
/// lines of that evenly.
class PanelPrefetcher {
 public:
  /// For a call of so many `tiles`, whose segments have `length` steps, `unroll` to an iteration.
  PanelPrefetcher(loop::Builder& builder, const Microkernel& kind, const KnownOfCall& known,
                  const Expr& ahead, const Expr& tiles, const Expr& length, const Expr& step_stride,
                  int unroll);

  /// For a segment that starts at `panel` and at `tables`. Gives where the share of `tile` starts.
  [[nodiscard]] loop::Buffer enter_segment(loop::Buffer panel,
                                           const std::vector<loop::Address>& tables,
                                           const Expr& tile) const;
  void at_iteration(loop::Buffer share, const Expr& iteration) const;
  void at_step(loop::Buffer share, const Expr& step) const;

 private:
  enum class Rhythm : std::uint8_t { never, each_iteration, each_step };

  loop::Builder* builder_;
  const Microkernel* kind_;
  Rhythm rhythm_ = Rhythm::never;
  Expr ahead_;
  int unroll_;
  std::optional<Expr> table_ahead_;
  Expr iterations_;
  /// The prefetches of an iteration, and the elements from one to the next.
  Expr count_;
  Expr pace_;
};

/// Prefetches the `width` entries that lie `ahead` of each of `rows`.
void prefetch_table_rows(loop::Builder& builder, const std::vector<loop::Address>& rows, int width,
                         const Expr& ahead);

}  // namespace plait::schedule::cpu
