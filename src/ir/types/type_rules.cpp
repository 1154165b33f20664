#include "ir/types/type_rules.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "ir/control/region_rules.hpp"
#include "ir/function.hpp"
#include "ir/types/type_checker.hpp"

namespace plait::ir {
namespace {

/// A rule for each op.
class TypeRules : public TypeChecker {
 public:
  using TypeChecker::TypeChecker;

  Inferred infer() {
    std::vector<Type> types = std::visit([&](const auto& op) { return as_list(rule(op)); }, op_);
    for (const Type& type : types) {
      for (const Expr& extent : type.shape) need_not_negative(extent, "an extent of the result");
    }
    return {std::move(types), std::move(checks_)};
  }

 private:
  std::vector<Type> rule(const Decomposable auto& op) { return op.infer(*this); }

  Type rule(const Parameter& op) { return leaf(op.type); }
  Type rule(const Constant& op) { return leaf({op.value.dtype(), to_shape(op.value.shape())}); }
  Type rule(const Weight& op) { return leaf(op.type); }
  Type rule(const Iota& op) { return leaf({DType::i64, {op.extent}}); }
  Type rule(const FromExtent& /*op*/) { return leaf({DType::i64, {}}); }

  Type rule(const ToExtent& /*op*/) {
    require(only() == Type{DType::i64, {}}, "the operand must be an i64 of rank 0");
    return only();
  }

  Type rule(const Unary& op) {
    require(row_of(op.kind).takes(only().dtype), "it is not defined for this dtype");
    return only();
  }

  Type rule(const Binary& op) {
    require_count(2);
    require(row_of(op.kind).takes(common_dtype()), "it is not defined for this dtype");
    return {common_dtype(), common_shape()};
  }

  Type rule(const Compare& /*op*/) {
    require_count(2);
    common_dtype();
    return {DType::boolean, common_shape()};
  }

  Type rule(const Select& /*op*/) {
    require_count(3);
    require(type(0).dtype == DType::boolean, "the condition must be bool");
    return {common_dtype(1), common_shape()};
  }

  Type rule(const Cast& op) { return {op.dtype, only().shape}; }

  Type rule(const Bitcast& op) {
    require(byte_size(op.dtype) == byte_size(only().dtype), "the dtypes must have one size");
    require(op.dtype != DType::boolean && only().dtype != DType::boolean, "bool has no bits");
    return {op.dtype, only().shape};
  }

  Type rule(const Reshape& op) {
    need(Relation::equal, only().elements(), product(op.shape),
         [&] { return "the number of elements of the shape " + bracketed(op.shape); });
    return {only().dtype, op.shape};
  }

  Type rule(const Expand& op) {
    require(op.shape.size() == only().shape.size(), "the rank must stay");
    for (int axis = 0; axis < only().rank(); ++axis) {
      need(Relation::equal_or_one, only().shape[axis], op.shape[axis],
           [&] { return fmt::format("axis {} of a broadcast to {}", axis, bracketed(op.shape)); });
    }
    return {only().dtype, op.shape};
  }

  Type rule(const Permute& op) {
    require_axes(op.order, only());
    require(op.order.size() == only().shape.size(), "the order must have every axis");
    return {only().dtype, pick(only().shape, op.order)};
  }

  Type rule(const Pad& op) {
    require_count(2);
    Shape shape = type(0).shape;
    require(type(1).rank() == 0, "the fill must have rank 0");
    require(op.before.size() == shape.size() && op.after.size() == shape.size(),
            "each axis needs a count before and after");
    for (std::size_t i = 0; i < shape.size(); ++i) shape[i] = op.before[i] + shape[i] + op.after[i];
    return {common_dtype(), shape};
  }

  Type rule(const Slice& op) {
    const Shape& shape = only().shape;
    require(op.starts.size() == shape.size() && op.steps.size() == shape.size() &&
                op.shape.size() == shape.size(),
            "each axis needs a start, a step and an extent");
    for (int axis = 0; axis < only().rank(); ++axis) need_within_operand(op, axis);
    return {only().dtype, op.shape};
  }

  /// By halves: each addition copies its terms, and every operand may have a symbol of its own.
  Expr total_extent(int axis, std::size_t begin, std::size_t end) {
    if (end - begin == 1) return type(begin).shape[axis];
    const std::size_t middle = (begin + end) / 2;
    return total_extent(axis, begin, middle) + total_extent(axis, middle, end);
  }

  Type rule(const Concat& op) {
    require(!operands_.empty(), "it needs an operand");
    require_axes({op.axis}, type(0));
    Shape shape = common_shape(op.axis);
    shape[op.axis] = total_extent(op.axis, 0, operands_.size());
    return {common_dtype(), shape};
  }

  Type rule(const Gather& op) {
    require_count(2);
    require_axes({op.axis}, type(0));
    require(is_integer(type(1).dtype), "the indices must be integers");
    common_shape(op.axis);
    return {type(0).dtype, type(1).shape};
  }

  Type rule(const Scatter& op) {
    require_count(3);
    require_axes({op.axis}, type(0));
    require(is_integer(type(1).dtype), "the indices must be integers");
    require(type(0).dtype == type(2).dtype, "dtypes do not mix");
    if (op.kind)
      require_reducer(*op.kind, {BinaryOp::add, BinaryOp::mul, BinaryOp::max, BinaryOp::min});
    common_shape(op.axis);
    need(Relation::equal, type(1).shape[op.axis], type(2).shape[op.axis],
         "the number of indices and of updates");
    return type(0);
  }

  Type rule(const Sort& op) {
    require_axes({op.axis}, only());
    Shape shape = only().shape;
    need(Relation::less_equal, op.count, shape[op.axis], "the count and the extent of the axis");
    shape[op.axis] = op.count;
    return {DType::i64, shape};
  }

  Type rule(const Cumulate& op) {
    require_axes({op.axis}, only());
    require_reducer(op.kind, {BinaryOp::add, BinaryOp::mul, BinaryOp::max, BinaryOp::min});
    return only();
  }

  Type rule(const Reduce& op) {
    require_axes(op.axes, only());
    require(std::ranges::is_sorted(op.axes), "the axes must be in rising order");
    require_reducer(op.kind, {BinaryOp::add, BinaryOp::mul, BinaryOp::max, BinaryOp::min});
    return {only().dtype, pick(only().shape, other_axes(only().rank(), op.axes))};
  }

  Type rule(const Contract& op) {
    require_computable(op.compute);
    const DType dtype = product_dtype();
    const AxisList left = joined(op.left_batch, op.left_sum);
    const AxisList right = joined(op.right_batch, op.right_sum);
    require_axes(left, type(0));
    require_axes(right, type(1));
    require(left.size() == right.size() && op.left_sum.size() == op.right_sum.size(),
            "its axes must come in pairs");
    for (std::size_t i = 0; i < left.size(); ++i) {
      need(Relation::equal, type(0).shape[left[i]], type(1).shape[right[i]], [&] {
        return fmt::format("axis {} of the left operand and axis {} of the right", left[i],
                           right[i]);
      });
    }
    return {dtype, joined(pick(type(0).shape, joined(op.left_batch, op.left_rest(type(0).rank()))),
                          pick(type(1).shape, op.right_rest(type(1).rank())))};
  }

  Type rule(const Conv& op) {
    require_computable(op.compute);
    const DType dtype = product_dtype();
    Shape shape = windowed_shape(op.window);
    const Shape& weights = type(1).shape;
    require(weights.size() == shape.size(), "the weights must have the input's rank");
    require(op.groups > 0, "there must be at least one group");
    for (std::size_t i = 0; i < op.window.size(); ++i) {
      need(Relation::equal, weights[i], op.window[i].kernel, "the kernel's extent in the weights");
    }
    need(Relation::equal, shape.back(), weights[op.window.size()] * op.groups,
         "the input's channels and the weights'");
    need(Relation::equal, mod(weights.back(), op.groups), 0,
         "the features left over by the groups");
    shape.back() = weights.back();
    return {dtype, shape};
  }

  Type rule(const Pool& op) {
    require_count(1);
    require_computable(op.compute);
    require_reducer(op.kind, {BinaryOp::add, BinaryOp::max});
    return {only().dtype, windowed_shape(op.window)};
  }

  std::vector<Type> rule(const Composite& op) {
    checks_ = op.body->effects().checks;
    return region_rule(op);
  }

  std::vector<Type> rule(const If& op) { return region_rule(op); }
  std::vector<Type> rule(const While& op) { return region_rule(op); }
  std::vector<Type> rule(const Custom& op) { return region_rule(op); }

  std::vector<Type> rule(const Scan& op) {
    need_not_negative(op.length, "the length");
    return region_rule(op);
  }

  // Parts of rules.

  std::vector<Type> region_rule(const auto& op) {
    try {
      return result_types(op, types_of(operands_));
    } catch (const Error& broken_rule) {
      reject(broken_rule.what());
    }
  }

  void require_computable(const std::optional<DType>& compute) {
    require(compute != DType::boolean, "bool is no compute type");
  }

  Type leaf(Type result) {
    require_count(0);
    return result;
  }

  DType common_dtype(std::size_t first = 0) {
    for (std::size_t i = first + 1; i < operands_.size(); ++i) {
      require(type(i).dtype == type(first).dtype, "dtypes do not mix");
    }
    return type(first).dtype;
  }

  Shape common_shape(int except_axis = -1) {
    for (const Value& operand : operands_) {
      require(operand.rank() == type(0).rank(), "the ranks must be equal");
      for (const int axis : other_axes(operand.rank(), {except_axis})) {
        need(Relation::equal, operand.shape()[axis], type(0).shape[axis],
             [&] { return fmt::format("axis {}", axis); });
      }
    }
    return type(0).shape;
  }

  DType product_dtype() {
    require_count(2);
    require(type(0).dtype != DType::boolean && type(1).dtype != DType::boolean,
            "it is not defined for bool");
    const bool bytes = byte_size(type(0).dtype) == 1 && byte_size(type(1).dtype) == 1;
    return bytes ? DType::i32 : common_dtype();
  }

  Shape windowed_shape(const Window& window) {
    Shape shape = type(0).shape;
    require(!window.empty() && shape.size() == window.size() + 2,
            "the input must have a batch axis, the window's axes, and channels");
    for (std::size_t i = 0; i < window.size(); ++i) {
      need(Relation::less_equal, 1, window[i].kernel, "the kernel's extent");
      need(Relation::less_equal, 1, window[i].stride, "the stride");
      need(Relation::less_equal, 1, window[i].dilation, "the dilation");
      shape[i + 1] = window[i].output_extent(shape[i + 1]);
    }
    return shape;
  }

  /// Both ends of the slice must be positions on `axis` of the operand, unless it is empty.
  void need_within_operand(const Slice& op, int axis) {
    const Expr& count = op.shape[axis];
    const Expr& first = op.starts[axis];
    const Expr last = first + (count - 1) * op.steps[axis];
    const sym::Bounds step = op.steps[axis].bounds();
    const Expr lowest = step.lowest >= 0 ? first : (step.highest <= 0 ? last : min(first, last));
    const Expr highest = first + last - lowest;
    for (const Expr& excess : {-lowest, highest + 1 - only().shape[axis]}) {
      need(Relation::less_equal, min(excess, count), 0,
           [&] { return fmt::format("the reach beyond axis {}", axis); });
    }
  }

  void need_not_negative(const Expr& extent, const char* what) {
    const auto is_own = [&](const Value& x) { return std::ranges::count(x.shape(), extent) > 0; };
    if (extent.bounds().lowest >= 0 || std::ranges::any_of(operands_, is_own)) return;
    need(Relation::less_equal, 0, extent, what);
  }

  void require_reducer(BinaryOp kind, std::initializer_list<BinaryOp> allowed) {
    require(std::ranges::count(allowed, kind) > 0, "that is not a reducer");
    require(row_of(kind).takes(type(0).dtype), "its reducer is not defined for this dtype");
  }

  static std::vector<Type> as_list(Type type) { return {std::move(type)}; }
  static std::vector<Type> as_list(std::vector<Type> types) { return types; }
};

}  // namespace

Inferred infer(const Op& op, const std::vector<Value>& operands, const Origin& origin) {
  Inferred inferred = TypeRules(op, operands, origin).infer();
  for (const Type& type : inferred.types) {
    if (type.rank() <= most_axes) continue;
    fail("{}{}: a rank of {} is too high: the limit is {}", message_prefix(origin), name_of(op),
         type.rank(), most_axes);
  }
  return inferred;
}

}  // namespace plait::ir
