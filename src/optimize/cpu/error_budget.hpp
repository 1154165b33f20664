#pragma once

#include <unordered_map>
#include <unordered_set>

#include "ir/function.hpp"
#include "optimize/arithmetic.hpp"

namespace plait::optimize {

/// Spends the error that `fast` allows where it buys the most time. These stay in f32:
///
/// - the smallest products, as far as they are a hundredth of the work of all;
/// - those on the latent rows of a generator, such as a vocoder, which makes over a hundred of
///   each. It magnifies their errors tens of times, and most of its work comes later;
/// - those that give indices, phases or spectra, which `sensitive_products` finds;
/// - the products, branches and loops whose results are rounded to an extent of a result.
///
/// Winograd's F(4x4) magnifies errors fivefold. So the more such layers there are, the
/// shorter are their blocks, and past 32 layers the smaller ones stay in f32 too, as do all whose
/// window is no plain 3x3.
///
/// The limits for generators and for many layers of F(4x4) are there for an output's last digits.
/// A training step has neither, as a batch's own noise is far greater.
class ErrorBudget {
 public:
  ErrorBudget(const ir::Function& f, const Arithmetic& allowed);

  /// For a node of that function, but not of its regions.
  [[nodiscard]] Arithmetic arithmetic_of(const ir::Node& node) const;

 private:
  using Products = std::vector<const ir::Node*>;
  void share_among_winograd_layers(const Products& products);

  Arithmetic allowed_;
  std::unordered_set<const ir::Node*> in_f32_;
  std::unordered_map<const ir::Node*, std::int64_t> longest_blocks_;
};

}  // namespace plait::optimize
