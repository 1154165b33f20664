#pragma once

#include <map>

#include "formats/onnx/export/graph.hpp"
#include "ir/types/check.hpp"
#include "ir/types/type.hpp"

namespace plait::onnx::writer {

using ir::AxisList;
using ir::Expr;
using ir::Shape;

/// Computes extents in the file, from the shapes of its tensors.
class Extents {
 public:
  explicit Extents(Graph& graph) : graph_(graph) {}

  /// `value` is an i64[1].
  void bind(const ir::Symbol& symbol, const Var& value);
  /// Binds each of `symbols` that stands alone in `shape`, the shape of `x`, and removes it.
  void bind_from(const Var& x, const Shape& shape, std::vector<ir::Symbol>& symbols);

  /// As an i64[1].
  Var of(const Expr& extent);
  Var scalar(const Expr& extent);
  Var list(const Shape& extents);

  /// Makes the file fail where `check` does not hold.
  void require(const ir::Check& check);

  /// In a subgraph, an i64 of it that is not negative and not constant. A check that never holds
  /// depends on this, so that it fails when the subgraph runs, and not when constants are folded.
  std::optional<Var> witness;

 private:
  Var of(const sym::Atom& atom);

  Graph& graph_;
  std::map<ir::Symbol, Var> values_;
};

}  // namespace plait::onnx::writer
