#include "tensor/ops/builders.hpp"

#include "tensor/transforms/trace.hpp"

namespace plait::tensor {
namespace {

void require_broadcast(const Site& site, const Input& left, const Input& right) {
  for (int i = left.tensor.rank(), j = right.tensor.rank(); i-- > 0 && j-- > 0;) {
    const Expr& a = left.extent(i);
    const Expr& b = right.extent(j);
    if (!prove_different(a, b) || !prove_different(a, 1) || !prove_different(b, 1)) continue;
    site.mismatch("{} and {} do not broadcast: axis {} is {} in one but {} in the other",
                  left.text(), right.text(), i - left.tensor.rank(), to_string(a), to_string(b));
  }
}

/// The message of `error`, less the line and the op that it may start with.
std::string_view bare_message(const Site& site, const Error& error) {
  std::string_view text = error.what();
  for (const std::string& start :
       {message_prefix(origin_of(site.where)), fmt::format("{}: ", site.op)}) {
    if (text.starts_with(start)) text.remove_prefix(start.size());
  }
  return text;
}

}  // namespace

Tensor each(const Tensor& x, Where where, const std::function<Value(const Value&)>& build) {
  const Tensor operand = assigned(x, "", "the operand", where);
  return make_tensor({x}, operand.axes(), where, [&](const Values& v) { return build(v[0]); });
}

void require_takes(const Site& site, const ElementwiseRow& row, const Input& x) {
  site.require_assigned(x);
  if (row.takes(x.tensor.dtype())) return;
  site.fail("it is not defined for {}, the dtype of {}", to_string(x.tensor.dtype()), x.text());
}

void require_number(const Site& site, const Input& x) {
  require_takes(site, row_of(BinaryOp::add), x);
}

std::pair<Tensor, Tensor> to_tensors(const Operand& a, const Operand& b) {
  const bool follow_b = b.is_tensor() || (is_float(b.dtype()) && !is_float(a.dtype()));
  const DType dtype = !a.is_tensor() && follow_b ? b.dtype() : a.dtype();
  return {a.to_tensor(dtype), b.to_tensor(dtype)};
}

Names combined_names(const Site& site, const std::vector<Input>& inputs) {
  Names names;
  const Input* first_named = nullptr;
  for (const Input& input : inputs) {
    site.require_assigned(input);
    if (first_named == nullptr && !input.names().empty()) first_named = &input;
    names = united(names, input.names());
  }
  if (first_named == nullptr) return names;
  for (const Input& input : inputs) site.require_one_kind({*first_named, input});
  return names;
}

Values lined_up(const Site& site, const std::vector<Input>& inputs, const Names& names,
                Values values) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    // Backwards, so that an axis ends with its extent in the first input that has it.
    for (std::size_t earlier = i; earlier-- > 0;) {
      if (names.empty()) require_broadcast(site, inputs[earlier], inputs[i]);
      values[i] = site.agree(inputs[earlier], inputs[i], values[i]);
    }
    values[i] = line_up(values[i], inputs[i].names(), names);
  }
  return values;
}

Tensor combine(const Site& site, const std::vector<Input>& inputs,
               const std::function<Value(const Values&)>& build) {
  const Names names = combined_names(site, inputs);
  std::vector<Tensor> operands;
  operands.reserve(inputs.size());
  for (const Input& input : inputs) operands.push_back(input.tensor);
  return make_tensor(operands, names, site.where,
                     [&](const Values& v) { return build(lined_up(site, inputs, names, v)); });
}

Value with_axes_of(const Site& site, const Input& model, const Input& other, Value value,
                   std::optional<int> free_axis) {
  const AxisList free = free_axis ? AxisList{*free_axis} : AxisList{};
  site.require_one_kind({model, other});
  if (!model.names().empty()) {
    site.require_axes(other, model.names(), model.text());
    value = site.agree(model, other, value, ir::pick(model.names(), free));
    return line_up(value, other.names(), model.names());
  }
  if (value.rank() != model.tensor.rank()) {
    site.fail("{} must have the rank of {}", other.text(), model.text());
  }
  for (const int axis : ir::other_axes(value.rank(), free)) {
    value = site.agree(model, axis, other, axis, value);
  }
  return value;
}

NumberedInputs::NumberedInputs(std::string_view role, const std::vector<Tensor>& tensors)
    : roles_(tensors.size()) {
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    roles_[i] = fmt::format("{} {}", role, i);
    inputs_.push_back({roles_[i], tensors[i]});
  }
}

Axes all_axes(const Tensor& x) {
  return x.axes().empty() ? Axes(ir::axis_range(0, x.rank())) : Axes(x.axes());
}

Names names_left(const Tensor& x, const AxisList& axes) {
  return pick_names(x.axes(), ir::other_axes(x.rank(), axes));
}

std::vector<Tensor> make_in_context(
    const Site& site, const std::vector<Tensor>& operands, std::vector<Names> names,
    const std::function<Values(ops::Context&, const Values&)>& build) {
  const auto in_context = [&](const Values& values, ir::Effects& effects) {
    ops::Context context(effects, site.op);
    try {
      return build(context, values);
    } catch (const ShapeMismatch& error) {
      site.mismatch("{}", bare_message(site, error));
    } catch (const Error& error) {
      site.fail("{}", bare_message(site, error));
    }
  };
  std::vector<Tensor> results =
      record(cells_of(operands), std::move(names), site.where, in_context);
  for (const Tensor& result : results) require_names_fit(result.axes(), result.rank(), site.where);
  return results;
}

}  // namespace plait::tensor
