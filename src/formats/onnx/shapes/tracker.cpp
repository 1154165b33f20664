#include "formats/onnx/shapes/tracker.hpp"

#include <plait/error.hpp>

#include <algorithm>

#include "ir/build.hpp"

namespace plait::onnx {
namespace {

using ir::Expr;
using ir::Value;
using Elements = std::vector<Known>;
using Numbers = std::vector<std::int64_t>;

/// Bounds the recursion. Each node's integer results are tracked as it is imported, so only a long
/// chain of floats gets this deep.
constexpr int deepest = 128;

/// Each symbolic element becomes a node, which pays only for a tensor about as short as a shape.
constexpr std::size_t most_extents = 8;

std::optional<std::int64_t> tracked_size(const ir::Shape& shape) {
  std::int64_t size = 1;
  for (const Expr& extent : shape) {
    if (!extent.constant() || extent.offset() > Tracker::capacity) return std::nullopt;
    size *= extent.offset();
    if (size > Tracker::capacity) return std::nullopt;
  }
  return size;
}

Numbers extents_of(const Value& x) { return ir::static_extents(x.shape()).value_or(Numbers{}); }

Numbers row_major_strides(const Numbers& extents) {
  Numbers strides(extents.size(), 1);
  for (std::size_t i = extents.size(); i-- > 1;) strides[i - 1] = strides[i] * extents[i];
  return strides;
}

/// Computes one element of a node's result from the elements of its operands.
class ElementRules {
 public:
  ElementRules(const KnownArithmetic& arithmetic, const Value& result,
               std::vector<const Elements*> operands)
      : arithmetic_(arithmetic), result_(result), operands_(std::move(operands)) {}

  /// A formula that overflows leaves the element to run time, where integers wrap.
  Known compute(std::int64_t position) {
    position_ = position;
    try {
      return std::visit([&](const auto& op) { return rule(op); }, result_.node->op());
    } catch (const Error&) {
      return Unknown{};
    }
  }

 private:
  Known rule(const auto& /*op*/) { return Unknown{}; }

  Known rule(const ir::Constant& op) { return element(op.value, position_); }
  Known rule(const ir::Iota& /*op*/) { return Scalar::from_integer(DType::i64, position_); }
  Known rule(const ir::FromExtent& op) { return Symbolic{op.extent}; }

  Known rule(const ir::Unary& op) { return arithmetic_.unary(op.kind, result_.dtype(), same(0)); }
  Known rule(const ir::Binary& op) {
    return arithmetic_.binary(op.kind, result_.dtype(), same(0), same(1));
  }
  Known rule(const ir::Compare& op) {
    return arithmetic_.compare(op.kind, result_.operand(0).dtype(), same(0), same(1));
  }
  Known rule(const ir::Select& /*op*/) {
    return arithmetic_.select(result_.dtype(), same(0), same(1), same(2));
  }
  Known rule(const ir::Cast& op) { return arithmetic_.cast(op.dtype, same(0)); }

  Known rule(const ir::Reshape& /*op*/) { return same(0); }

  Known rule(const ir::Expand& /*op*/) {
    Numbers index = result_index();
    for (std::size_t axis = 0; axis < index.size(); ++axis) {
      if (result_.operand(0).shape()[axis] == 1) index[axis] = 0;
    }
    return at(0, index);
  }

  Known rule(const ir::Permute& op) {
    return at(0, ir::pick(result_index(), ir::inverse_permutation(op.order)));
  }

  Known rule(const ir::Slice& op) {
    Numbers index = result_index();
    for (std::size_t axis = 0; axis < index.size(); ++axis) {
      const Expr source = op.starts[axis] + op.steps[axis] * index[axis];
      if (!source.constant()) return Unknown{};
      index[axis] = source.offset();
    }
    return at(0, index);
  }

  Known rule(const ir::Concat& op) {
    Numbers index = result_index();
    for (std::size_t part = 0; part < operands_.size(); ++part) {
      const std::int64_t extent = result_.operand(part).shape()[op.axis].offset();
      if (index[op.axis] < extent) return at(part, index);
      index[op.axis] -= extent;
    }
    return Unknown{};
  }

  Known rule(const ir::Gather& op) {
    const auto* chosen = std::get_if<Scalar>(&same(1));
    if (chosen == nullptr) return Unknown{};
    Numbers index = result_index();
    index[op.axis] = chosen->to_integer();
    if (index[op.axis] < 0) index[op.axis] += result_.operand(0).shape()[op.axis].offset();
    return at(0, index);
  }

  Known rule(const ir::Reduce& op) {
    if (result_.type().elements() != 1) return Unknown{};
    Known total = identity_of(op.kind, result_.dtype());
    for (std::size_t i = 0; i < operands_[0]->size(); ++i) {
      const Known& next = (*operands_[0])[i];
      total = i == 0 ? next : arithmetic_.binary(op.kind, result_.dtype(), total, next);
    }
    return total;
  }

  [[nodiscard]] const Known& same(std::size_t operand) const {
    return (*operands_[operand])[position_];
  }

  /// An index out of range is left for run time to report.
  [[nodiscard]] Known at(std::size_t operand, const Numbers& index) const {
    const Numbers extents = extents_of(result_.operand(operand));
    std::int64_t position = 0;
    for (std::size_t axis = 0; axis < index.size(); ++axis) {
      if (index[axis] < 0 || index[axis] >= extents[axis]) return Unknown{};
      position = position * extents[axis] + index[axis];
    }
    return (*operands_[operand])[position];
  }

  [[nodiscard]] Numbers result_index() const {
    const Numbers extents = extents_of(result_);
    Numbers index = row_major_strides(extents);
    for (std::size_t axis = 0; axis < index.size(); ++axis) {
      index[axis] = position_ / index[axis] % extents[axis];
    }
    return index;
  }

  const KnownArithmetic& arithmetic_;
  const Value& result_;
  std::vector<const Elements*> operands_;
  std::int64_t position_ = 0;
};

bool holds_floats(const Value& x) { return is_float(x.dtype()); }

/// One element of a constant list of integers that is too long to track, such as a split's lengths.
std::optional<Scalar> entry_of_long_list(const Value& x) {
  const auto* op = x.as<ir::Slice>();
  if (op == nullptr || holds_floats(x) || x.shape() != ir::Shape{1}) return std::nullopt;
  const auto* list = x.operand(0).as<ir::Constant>();
  const std::int64_t position = op->starts.front().constant().value_or(-1);
  if (list == nullptr || position < 0 || position >= list->value.size()) return std::nullopt;
  return element(list->value, position);
}

bool is_unknown(const Known& x) { return std::holds_alternative<Unknown>(x); }

bool is_constant(const Known& x) { return std::holds_alternative<Scalar>(x); }

bool is_certain(const Known& x) {
  const std::optional<Symbolic> symbolic = to_symbolic(x);
  return symbolic && symbolic->margins.empty();
}

Value constant_like(const Value& x, const Elements& elements) {
  Array array = Array::allocate(x.dtype(), extents_of(x));
  for (std::int64_t i = 0; i < array.size(); ++i) {
    set_element(array, i, std::get<Scalar>(elements[i]));
  }
  return ir::constant(array);
}

Value extents_like(const Value& x, const Elements& elements) {
  std::vector<Value> parts;
  for (const Known& known : elements) {
    parts.push_back(ir::from_extent(to_symbolic(known).value_or(Symbolic{}).numerator));
    if (elements.size() > 1) parts.back() = ir::reshape(parts.back(), {1});
  }
  const Value whole = parts.size() > 1 ? ir::concat(parts, 0) : parts.front();
  return ir::reshape(ir::cast(whole, x.dtype()), x.shape());
}

}  // namespace

const Tracker::Tracked* Tracker::track(const Value& x, int depth) {
  if (const auto found = tracked_.find(x); found != tracked_.end()) return &found->second;
  const std::optional<std::int64_t> size = tracked_size(x.shape());
  if (!size || depth > deepest) return nullptr;

  Tracked result = {Elements(*size)};
  if (initializers_ != nullptr && initializers_->names.contains(x)) result.sources = {x};
  std::vector<const Elements*> operands;
  for (const Value& operand : x.node->operands()) {
    const Tracked* given = track(operand, depth + 1);
    if (given == nullptr) continue;
    operands.push_back(&given->elements);
    for (const Value& source : given->sources) {
      if (std::ranges::count(result.sources, source) == 0) result.sources.push_back(source);
    }
  }
  if (const std::optional<Scalar> entry = operands.empty() ? entry_of_long_list(x) : std::nullopt) {
    result.elements = {*entry};
    const Value& list = x.operand(0);
    if (initializers_ != nullptr && initializers_->names.contains(list)) result.sources = {list};
  } else if (operands.size() == x.node->operands().size()) {
    ElementRules rules(arithmetic_, x, std::move(operands));
    for (std::int64_t i = 0; i < *size; ++i) result.elements[i] = rules.compute(i);
  }
  if (std::ranges::all_of(result.elements, is_unknown)) result.sources.clear();
  return &tracked_.emplace(x, std::move(result)).first->second;
}

const Elements* Tracker::elements(const Value& x) {
  const Tracked* tracked = track(x);
  return tracked == nullptr ? nullptr : &tracked->elements;
}

void Tracker::rely_on(const Value& x) {
  const Tracked* tracked = track(x);
  if (tracked == nullptr) return;
  for (const Value& source : tracked->sources) {
    initializers_->settings.insert(initializers_->names.at(source));
  }
}

bool Tracker::follows_from_weights(const Value& x) {
  const Tracked* tracked = track(x);
  const auto is_weight = [](const Value& source) {
    return holds_floats(source) && source.rank() > 0;
  };
  return tracked != nullptr && std::ranges::any_of(tracked->sources, is_weight);
}

Value Tracker::simplified(const Value& x) {
  if (is_float(x.dtype()) || x.as<ir::Constant>() != nullptr) return x;
  const Tracked* tracked = track(x);
  if (tracked == nullptr || ir::uniform_value(x) ||
      std::ranges::any_of(tracked->sources, holds_floats))
    return x;
  const Elements& known = tracked->elements;
  const bool are_constants = std::ranges::all_of(known, is_constant);
  if (!are_constants && (known.size() > most_extents || !std::ranges::all_of(known, is_certain)))
    return x;
  rely_on(x);
  return are_constants ? constant_like(x, known) : extents_like(x, known);
}

}  // namespace plait::onnx
