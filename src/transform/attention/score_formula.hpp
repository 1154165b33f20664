#pragma once

#include <functional>
#include <vector>

#include "ir/decomposable/attention.hpp"

namespace plait::transform {

/// The last two extents.
ir::Shape matrix_of(const ir::Value& x);
/// Whether `x` is an expand, or a reshape that keeps the matrices of its last two axes whole.
bool keeps_matrices(const ir::Value& x);

/// The `score_vjp` of the backward op of an attention with this `score_mod`.
ir::Region vjp_of_score(const ir::Function& score_mod);

/// Turns elementwise ops on tensors of scores into a `score_mod`, and gathers its operands.
class ScoreFormula {
 public:
  /// Views that keep matrices. The first gives the op's [batch..., group, queries, keys].
  using Views = std::vector<ir::NodePtr>;

  /// `is_step` chooses the elementwise values that join the formula. Any other becomes an operand,
  /// unless it is uniform, or is `products`. It may also choose a barrier, which is then left out:
  /// the mask of a layer that is computed again comes through one.
  ScoreFormula(DType wide, std::optional<ir::Value> products,
               std::function<bool(const ir::Value&)> is_step);

  /// The first parameter of the formula.
  [[nodiscard]] const ir::Value& product() const { return parameters_.front(); }
  /// A value of rank 0, which stands for an element of `x` as it is seen through `views`.
  ir::Value element_of(const ir::Value& x, const Views& views = {});

  [[nodiscard]] const std::vector<ir::Value>& operands() const { return operands_; }
  [[nodiscard]] ir::Region score_mod(const ir::Score& score) const;

 private:
  struct Element {
    ir::Value source;
    Views views;
    ir::Value element;
  };

  ir::Value new_element(const ir::Value& x, const Views& views);

  std::optional<ir::Value> products_;
  std::function<bool(const ir::Value&)> is_step_;
  std::vector<ir::Value> parameters_;
  std::vector<ir::Value> operands_;
  std::vector<Element> elements_;
};

}  // namespace plait::transform
