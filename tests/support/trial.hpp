#pragma once

#include <cstdint>
#include <vector>

#include "ir/build.hpp"
#include "ir/function.hpp"
#include "support/samples.hpp"

namespace plait::test {

/// A value for each of a trial's sizes.
using Sizes = std::vector<std::int64_t>;

/// A function, with all that it takes to run it in two ways and compare the results.
struct Trial {
  ir::Function function;
  /// One for each parameter.
  std::vector<Fill> fills;
  /// One for each result.
  std::vector<Tolerance> tolerances;
  /// The sizes to run at.
  std::vector<sym::Values> runs;

  /// The same for the same `run`.
  [[nodiscard]] std::vector<Array> arguments(const sym::Values& run) const;
};

class TrialBuilder {
 public:
  /// The sizes are symbols, and the trial has a run for each of `runs`.
  static TrialBuilder symbolic(const std::vector<Sizes>& runs);
  /// The sizes are constants.
  static TrialBuilder fixed(const Sizes& sizes);

  [[nodiscard]] ir::Expr size(std::size_t which) const { return sizes_.at(which); }

  ir::Value input(DType dtype, ir::Shape shape, Fill fill = {});
  /// A constant, if the shape has no symbol, and otherwise an input.
  ir::Value weights(DType dtype, ir::Shape shape, Fill fill = {});
  /// An extent that is `value`, an i64 of rank 0 from 0 to `highest`.
  ir::Expr extent_from(const ir::Value& value, std::int64_t highest);
  /// For the builders of control flow.
  ir::Effects& effects() { return effects_; }
  void result(const ir::Value& value, const Tolerance& tolerance = {});

  [[nodiscard]] Trial finish();

 private:
  TrialBuilder() = default;

  std::vector<ir::Expr> sizes_;
  std::vector<sym::Values> runs_;
  std::vector<ir::Value> parameters_;
  std::vector<Fill> fills_;
  std::vector<ir::Value> results_;
  std::vector<Tolerance> tolerances_;
  ir::Effects effects_;
  Random random_;
};

}  // namespace plait::test
