#pragma once

#include <optional>
#include <vector>

#include "schedule/cpu/rows/streams.hpp"

namespace plait::schedule::cpu {

/// What a kernel without an anchor costs for each element, by the loop that its vectors run along.
/// The unit is about one instruction.
class VectorCosts {
 public:
  /// `offsets` are as in `Kernel`.
  VectorCosts(const KernelWriter& writer, std::vector<Stream> streams, std::vector<Expr> offsets);

  /// With `across`, in tiles.
  [[nodiscard]] double of(const Loop& along, const Loop* across = nullptr) const;

  /// With the two as one loop. That suits an `inner` of two or four: a vector then has several of
  /// its runs, and each load is a fixed shuffle.
  [[nodiscard]] double of_both(const Loop& outer, const Loop& inner) const;

  struct Choice {
    double cost;
    std::size_t loop;
  };
  [[nodiscard]] Choice best_loop(const Nest& nest, const Loop* across = nullptr) const;

 private:
  [[nodiscard]] double per_element(double of_vector, const Expr& length) const;
  [[nodiscard]] double cost_of_staging(const Stream& stream, const Loop& along,
                                       const Loop& across) const;

  std::vector<Stream> streams_;
  /// The offsets that belong to no stream.
  std::vector<Expr> positions_;
  bool has_conditions_;
  double arithmetic_;
  int lanes_;
};

/// Moves `nest[chosen]` to the end.
void move_inward(Nest& nest, std::size_t chosen);

}  // namespace plait::schedule::cpu
