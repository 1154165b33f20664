#include "tensor/make.hpp"

#include <plait/bindings.hpp>

#include <algorithm>
#include <atomic>

#include "base/shape_mismatch.hpp"
#include "base/text.hpp"
#include "tensor/transforms/trace.hpp"

namespace plait::tensor {
namespace {

Tensor data(Array array, Names names, Cell::Source source) {
  const auto cell = std::make_shared<Cell>(ir::Type{array.dtype(), ir::to_shape(array.shape())});
  cell->value = as_value(std::move(array));
  cell->source = source;
  return hold(cell, std::move(names));
}

std::atomic<detail::ScriptLine (*)()> line_finder = nullptr;

detail::ScriptLine script_line() {
  const auto find = line_finder.load(std::memory_order_relaxed);
  return find != nullptr ? find() : detail::ScriptLine();
}

}  // namespace

std::string unassigned_text(std::string_view role) {
  // A script has no other way to come by such a tensor.
  if (script_line().file != nullptr) {
    return fmt::format("{} was given up to jit, which has overwritten it", role);
  }
  return fmt::format("{} is a Tensor with no value: it was never assigned, or was moved from",
                     role);
}

Tensor assigned(const Tensor& x, std::string_view op, std::string_view role, Where where) {
  if (x.state() != nullptr) return x;
  fail_at(where, "{}{}{}", op, op.empty() ? "" : ": ", unassigned_text(role));
}

void require_names_fit(const Names& names, int rank, Where where) {
  const auto text = [&] { return join(names, ", ", std::mem_fn(&Axis::name)); };
  if (!names.empty() && std::ssize(names) != rank) {
    fail_at(where, "a tensor of {} axes cannot have the {} names [{}]", rank, names.size(), text());
  }
  for (const Axis& axis : names) {
    if (std::ranges::count(names, axis) == 1) continue;
    fail_at(where, "the axis \"{}\" is repeated in [{}]", axis.name(), text());
  }
}

Tensor make_tensor(const std::vector<Tensor>& operands, Names names, Where where,
                   const std::function<ir::Value(const Values&)>& build) {
  const auto build_one = [&](const Values& values) -> Values { return {build(values)}; };
  return make_tensors(operands, {std::move(names)}, where, build_one).front();
}

std::vector<Tensor> make_tensors(const std::vector<Tensor>& operands, std::vector<Names> names,
                                 Where where, const std::function<Values(const Values&)>& build) {
  const auto no_effects = [&](const Values& values, ir::Effects&) { return build(values); };
  std::vector<Tensor> results = record(cells_of(operands), std::move(names), where, no_effects);
  for (const Tensor& result : results) require_names_fit(result.axes(), result.rank(), where);
  return results;
}

Tensor literal(Scalar value) {
  Tensor x = data(to_array(value), {}, Cell::Source::literal);
  cell_of(x)->vanishing.is_zero = value.to_double() == 0;
  return x;
}

Tensor borrow(Array array, Names names) {
  return data(std::move(array), std::move(names), Cell::Source::borrowed);
}

Tensor own(Array array, Names names) {
  return data(std::move(array), std::move(names), Cell::Source::owned);
}

const ir::Type& type_of(const Tensor& x) { return cell_of(x)->type; }
std::string shape_text(const Tensor& x) { return to_string(x.shape()); }

std::string type_text(const Tensor& x) { return std::string(to_string(x.dtype())) + shape_text(x); }

int position_of(std::string_view op, const Tensor& x, const AxisRef& axis, Where where) {
  const Tensor operand = assigned(x, op, "an operand", where);
  const Names& names = operand.axes();
  if (axis.axis) {
    const auto found = std::ranges::find(names, *axis.axis);
    if (found != names.end()) return static_cast<int>(found - names.begin());
    fail_at(where, "{}: there is no axis \"{}\" in {}{}", op, axis.axis->name(), shape_text(x),
            names.empty() && x.rank() > 0 ? ", which is positional" : "");
  }
  if (!names.empty()) {
    fail_at(where, "{}: the axes of {} have names, so position {} does not apply", op,
            shape_text(x), axis.position);
  }
  if (axis.position < -x.rank() || axis.position >= x.rank()) {
    fail_at(where, "{}: there is no axis {} in {}", op, axis.position, shape_text(x));
  }
  return axis.position < 0 ? axis.position + x.rank() : axis.position;
}

ir::AxisList positions_of(std::string_view op, const Tensor& x, const Axes& axes, Where where) {
  ir::AxisList positions;
  for (const AxisRef& axis : axes) {
    const int position = position_of(op, x, axis, where);
    if (std::ranges::count(positions, position) > 0) {
      fail_at(where, "{}: axis {} of {} is given twice", op,
              axis.axis ? fmt::format("\"{}\"", axis.axis->name()) : std::to_string(position),
              shape_text(x));
    }
    positions.push_back(position);
  }
  return positions;
}

void require_same_extent(std::string_view op, Axis axis, const Tensor& a, const Tensor& b,
                         Where where) {
  const sym::Expr& first = type_of(a).shape[position_of(op, a, axis, where)];
  const sym::Expr& second = type_of(b).shape[position_of(op, b, axis, where)];
  if (first == second || !prove_different(first, second)) return;
  throw ShapeMismatch(fmt::format(
      "{}{}: axis \"{}\" is {} in {} but {} in {}", message_prefix(origin_of(where)), op,
      axis.name(), to_string(first), shape_text(a), to_string(second), shape_text(b)));
}

Origin origin_of(Where where) {
  if (const auto [file, line] = script_line(); file != nullptr) return {"", {file, line}};
  if (where.line() == 0) return {};
  return {"", {where.file_name(), static_cast<int>(where.line())}};
}

}  // namespace plait::tensor

void plait::detail::set_line_finder(ScriptLine (*find)()) { tensor::line_finder = find; }
