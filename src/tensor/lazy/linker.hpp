#pragma once

#include <unordered_map>

#include "tensor/lazy/history.hpp"

namespace plait::tensor {

/// Joins steps into one function. The history must be locked while it is used.
class Linker {
 public:
  /// Takes in the step of `cell`, after those of its operands that are to be taken in.
  void add(const CellPtr& cell);
  void add(const Cells& cells);

  /// What stands for `cell`: a new parameter, if it is not yet known.
  ir::Value& value_of(const CellPtr& cell);
  Values values_of(const Cells& cells);

  /// The cells that the parameters stand for.
  [[nodiscard]] const Cells& inputs() const { return inputs_; }
  [[nodiscard]] ir::Function function(Values results) const;

 private:
  Values results_of(const Application& step);

  std::unordered_map<const Cell*, ir::Value> values_;
  /// Of the steps with several results.
  std::unordered_map<const Application*, Values> results_;
  Cells inputs_;
  Values parameters_;
  ir::Effects effects_;
};

}  // namespace plait::tensor
