// Reductions that are formulas of the primitives, and sums of products.

#include <plait/ops/statistics.hpp>

#include <algorithm>

#include "ops/formula.hpp"
#include "ops/math/einsum.hpp"
#include "ops/math/products.hpp"
#include "ops/math/reduction.hpp"
#include "tensor/ops/builders.hpp"

namespace plait {
namespace {

using namespace tensor;

/// `formula` gets the positions in rising order, and drops them.
Tensor summarize(const Site& site, const Tensor& x, const Axes& axes,
                 const std::function<Value(const Value&, const AxisList&)>& formula) {
  site.require_assigned({"the operand", x});
  AxisList positions = site.positions(x, axes);
  std::ranges::sort(positions);
  return make_tensor({x}, names_left(x, positions), site.where,
                     [&](const Values& v) { return formula(v[0], positions); });
}

/// Reduces whether each element is other than zero, as a value of `dtype`.
Tensor tally(const Site& site, const Tensor& x, const Axes& axes, BinaryOp op, DType dtype) {
  return summarize(site, x, axes, [&](const Value& v, const AxisList& positions) {
    return ir::reduce(op, ir::cast(ir::cast(v, DType::boolean), dtype), positions);
  });
}

void require_factors(const Site& site, const std::vector<Input>& factors) {
  if (factors.empty()) site.fail("it needs at least one operand");
  require_number(site, factors.front());
  for (const Input& factor : factors) site.require_one_dtype(factors.front(), factor);
}

/// The term of an equation for `axes`, where each of `names` is a letter.
std::string letters_for(const Names& axes, const Names& names) {
  std::string term;
  for (const int i : find_names(names, axes)) {
    term += static_cast<char>(i < 26 ? 'a' + i : 'A' + i - 26);
  }
  return term;
}

}  // namespace

Tensor var(const Tensor& x, const Axes& axes, double correction, Where where) {
  const Site site = {"var", where};
  site.require_float({"the operand", x});
  return summarize(site, x, axes, [&](const Value& v, const AxisList& positions) {
    return ops::corrected_variance(v, positions, correction);
  });
}

Tensor stddev(const Tensor& x, const Axes& axes, double correction, Where where) {
  const Site site = {"stddev", where};
  site.require_float({"the operand", x});
  return summarize(site, x, axes, [&](const Value& v, const AxisList& positions) {
    return ops::standard_deviation(v, positions, correction);
  });
}

Tensor logsumexp(const Tensor& x, const Axes& axes, Where where) {
  const Site site = {"logsumexp", where};
  site.require_float({"the operand", x});
  return summarize(site, x, axes, [](const Value& v, const AxisList& positions) {
    return ops::log_sum_exp(v, positions);
  });
}

Tensor all_of(const Tensor& x, const Axes& axes, Where where) {
  return tally({"all_of", where}, x, axes, BinaryOp::min, DType::boolean);
}

Tensor any_of(const Tensor& x, const Axes& axes, Where where) {
  return tally({"any_of", where}, x, axes, BinaryOp::max, DType::boolean);
}

Tensor count_nonzero(const Tensor& x, const Axes& axes, Where where) {
  return tally({"count_nonzero", where}, x, axes, BinaryOp::add, DType::i64);
}

Tensor var(const Tensor& x, Where where) { return var(x, all_axes(x), 0, where); }
Tensor stddev(const Tensor& x, Where where) { return stddev(x, all_axes(x), 0, where); }
Tensor logsumexp(const Tensor& x, Where where) { return logsumexp(x, all_axes(x), where); }
Tensor all_of(const Tensor& x, Where where) { return all_of(x, all_axes(x), where); }
Tensor any_of(const Tensor& x, Where where) { return any_of(x, all_axes(x), where); }
Tensor count_nonzero(const Tensor& x, Where where) { return count_nonzero(x, all_axes(x), where); }

Tensor argmin(const Tensor& x, AxisRef axis, Where where) {
  const Site site = {"argmin", where};
  const int position = site.position(x, axis);
  if (type_of(x).shape[position] == 0) {
    site.mismatch("{} of {} is empty", axis_text(x, position), shape_text(x));
  }
  return make_tensor({x}, names_left(x, {position}), where, [&](const Values& v) {
    return ops::position_of_extreme(BinaryOp::min, v[0], position);
  });
}

Tensor cumprod(const Tensor& x, AxisRef axis, Where where) {
  const Site site = {"cumprod", where};
  require_number(site, {"the operand", x});
  const int position = site.position(x, axis);
  return each(x, where, [&](const Value& v) { return ir::cumulate(BinaryOp::mul, v, position); });
}

Tensor diff(const Tensor& x, AxisRef axis, int times, Where where) {
  const Site site = {"diff", where};
  require_number(site, {"the operand", x});
  const int position = site.position(x, axis);
  if (times < 0) site.fail("the number of times must not be negative, but is {}", times);
  return each(x, where, [&](const Value& v) { return ops::differences(v, position, times); });
}

Tensor vecdot(const Tensor& a, const Tensor& b, AxisRef axis, Where where) {
  const Site site = {"vecdot", where};
  const std::vector<Input> factors = {{"the left operand", a}, {"the right operand", b}};
  require_factors(site, factors);
  const Names names = combined_names(site, factors);
  const int left = site.position(a, axis);
  const int right = site.position(b, axis);
  if (names.empty() && a.rank() - left != b.rank() - right) {
    site.fail("{} and {} differ in rank, so count the axis from the end", factors[0].text(),
              factors[1].text());
  }
  const Names kept = axis.axis ? without(names, {*axis.axis}) : names;
  const int summed = axis.axis ? left : left + std::max(b.rank() - a.rank(), 0);
  return make_tensor({a, b}, kept, where, [&](Values v) {
    v[1] = site.agree(factors[0], left, factors[1], right, v[1]);
    v = lined_up(site, factors, names, v);
    return ops::vector_dot(v[0], v[1], summed);
  });
}

Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands, Where where) {
  const Site site = {"einsum", where};
  const NumberedInputs numbered("operand", operands);
  require_factors(site, numbered.inputs());
  for (const Input& input : numbered.inputs()) {
    if (input.names().empty()) continue;
    site.fail("{} is named, so it takes no equation; list the axes of the result", input.text());
  }
  const auto build = [&](ops::Context& context, const Values& v) -> Values {
    return {ops::einsum(context, equation, v)};
  };
  return make_in_context(site, operands, {{}}, build).front();
}

Tensor einsum(const std::vector<Tensor>& operands, const std::vector<Axis>& result, Where where) {
  constexpr std::size_t letter_count = 52;
  const Site site = {"einsum", where};
  const NumberedInputs numbered("operand", operands);
  const std::vector<Input>& inputs = numbered.inputs();
  require_factors(site, inputs);
  const Names names = combined_names(site, inputs);
  if (names.size() > letter_count) site.fail("it takes at most {} axes", letter_count);
  if (const Names unknown = without(result, names); !unknown.empty()) {
    site.fail("no operand has the axis \"{}\"", unknown.front().name());
  }
  require_names_fit(result, static_cast<int>(result.size()), where);
  std::string equation;
  for (const Input& input : inputs) {
    if (input.names().empty() && input.tensor.rank() > 0) {
      site.fail("{} is positional, so it needs an equation", input.text());
    }
    equation += letters_for(input.names(), names) + (&input == &inputs.back() ? "->" : ",");
  }
  equation += letters_for(result, names);
  const auto build = [&](ops::Context& context, Values v) -> Values {
    for (std::size_t i = 0; i < v.size(); ++i) {
      for (std::size_t earlier = i; earlier-- > 0;) {
        v[i] = site.agree(inputs[earlier], inputs[i], v[i]);
      }
    }
    return {ops::einsum(context, equation, v)};
  };
  return make_in_context(site, operands, {result}, build).front();
}

}  // namespace plait
