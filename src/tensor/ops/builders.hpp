#pragma once

// The shapes that many ops have: elementwise, a reduction, or a formula that needs a context.

#include <functional>
#include <utility>
#include <vector>

#include "base/arithmetic.hpp"
#include "ops/context.hpp"
#include "tensor/ops/site.hpp"

namespace plait::tensor {

/// `build` of `x`, with the same axes.
Tensor each(const Tensor& x, Where where, const std::function<Value(const Value&)>& build);

void require_takes(const Site& site, const ElementwiseRow& row, const Input& x);
/// Throws for bool.
void require_number(const Site& site, const Input& x);

/// A number takes the dtype of a tensor beside it, and an integer that of a float.
std::pair<Tensor, Tensor> to_tensors(const Operand& a, const Operand& b);

/// The names that an elementwise op on `inputs` gives.
Names combined_names(const Site& site, const std::vector<Input>& inputs);
/// `values`, which stand for `inputs`, ready to broadcast to the axes `names`.
Values lined_up(const Site& site, const std::vector<Input>& inputs, const Names& names,
                Values values);
/// `build` gets the inputs with their axes lined up, and broadcasts them.
Tensor combine(const Site& site, const std::vector<Input>& inputs,
               const std::function<Value(const Values&)>& build);

/// `value`, which stands for `other`, with the axes of `model`: in their order, and with their
/// extents on all but `free_axis`. Throws if it has others.
Value with_axes_of(const Site& site, const Input& model, const Input& other, Value value,
                   std::optional<int> free_axis = std::nullopt);

/// Some tensors as inputs, which messages call "part 0", "part 1" and so on.
class NumberedInputs {
 public:
  /// `tensors` must outlive it.
  NumberedInputs(std::string_view role, const std::vector<Tensor>& tensors);
  NumberedInputs(const NumberedInputs&) = delete;
  NumberedInputs& operator=(const NumberedInputs&) = delete;
  ~NumberedInputs() = default;

  [[nodiscard]] const std::vector<Input>& inputs() const { return inputs_; }

 private:
  std::vector<std::string> roles_;
  std::vector<Input> inputs_;
};

Axes all_axes(const Tensor& x);
/// The names of `x` but for those at `axes`.
Names names_left(const Tensor& x, const AxisList& axes);

/// `make_tensors`, for formulas that check at run time, loop, or give extents that depend on data.
/// What they throw gets the site's line and op.
std::vector<Tensor> make_in_context(
    const Site& site, const std::vector<Tensor>& operands, std::vector<Names> names,
    const std::function<Values(ops::Context&, const Values&)>& build);

}  // namespace plait::tensor
