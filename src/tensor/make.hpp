#pragma once

// What an op needs: it lines its operands' axes up, and calls the builders of the graph IR.

#include <plait/axis.hpp>
#include <plait/tensor.hpp>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "base/scalar.hpp"
#include "ir/node.hpp"

namespace plait::tensor {

/// A name for each axis, or none at all for a positional tensor.
using Names = std::vector<Axis>;
using Values = std::vector<ir::Value>;

/// The result of an op. `build` runs at once, on a parameter for each of `operands`, and the nodes
/// that it makes come from `where`. The result is a new tensor even if `build` makes no node.
/// Throws if a name is repeated.
Tensor make_tensor(const std::vector<Tensor>& operands, Names names, Where where,
                   const std::function<ir::Value(const Values&)>& build);
/// The same, for an op with several results.
std::vector<Tensor> make_tensors(const std::vector<Tensor>& operands, std::vector<Names> names,
                                 Where where, const std::function<Values(const Values&)>& build);

/// A scalar that lazy programs take as an argument, so that another value compiles nothing. In
/// contrast, a constant that `build` makes is part of the program.
Tensor literal(Scalar value);
/// A tensor that shares the memory of `array`, which must never change. Plait does not write to it.
Tensor borrow(Array array, Names names = {});
/// A tensor that takes over `array`, which nothing else may refer to.
Tensor own(Array array, Names names = {});

/// The message for a tensor that has no value.
std::string unassigned_text(std::string_view role);
/// `x`, which must have a value.
Tensor assigned(const Tensor& x, std::string_view op, std::string_view role, Where where);

/// Throws unless there are no names, or a different one for each axis.
void require_names_fit(const Names& names, int rank, Where where);

const ir::Type& type_of(const Tensor& x);
/// "[batch: 2, pixel: 3]".
std::string shape_text(const Tensor& x);
/// "f32[batch: 2, pixel: 3]".
std::string type_text(const Tensor& x);

sym::Expr expr_of(const Size& size);
/// The same, for an op: it throws if no open trace has the symbols.
sym::Expr to_expr(const Size& size);
Size to_size(const sym::Expr& expr);
ir::Shape extents_of(const Shape& shape);
Names names_of(const Shape& shape);

/// Where the axes are in `x`, from 0. Throws, in the name of `op`, for an axis that `x` lacks, a
/// position in a named tensor, a name in a positional one, or an axis that is given twice.
int position_of(std::string_view op, const Tensor& x, const AxisRef& axis, Where where);
ir::AxisList positions_of(std::string_view op, const Tensor& x, const Axes& axes, Where where);

/// Throws if the extents that `a` and `b` have along `axis` cannot be equal.
void require_same_extent(std::string_view op, Axis axis, const Tensor& a, const Tensor& b,
                         Where where);

Origin origin_of(Where where);

/// Throws an `Error` that starts with the user's file and line.
template <class... Args>
[[noreturn]] void fail_at(Where where, fmt::format_string<Args...> message, Args&&... args) {
  throw Error(message_prefix(origin_of(where)) + fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace plait::tensor
