// Reading and writing at positions that a tensor holds.

#include "ops/movement/indexing.hpp"

#include "tensor/ops/site.hpp"

namespace plait {
namespace {

using namespace tensor;

/// How `indices` select along one axis of `x`.
class Selection {
 public:
  Selection(const Site& site, const Tensor& x, const Tensor& indices, const AxisRef& axis)
      : site_(site), table_{"the operand", x}, indices_{"the indices", indices} {
    const bool named = site.require_one_kind({table_, indices_});
    site.require_integer(indices_);
    axis_ = site.position(x, axis);
    if (!named) return;
    const Names fresh = without(indices.axes(), spliced(x.axes(), axis_, 1, {}));
    names_ = spliced(x.axes(), axis_, 1, fresh);
    batched_ = fresh != indices.axes();
  }

  /// The axes of what is selected.
  [[nodiscard]] const Names& names() const { return names_; }

  [[nodiscard]] Value gather(const Value& x, const Value& indices) const {
    if (!batched_) return take(x, indices, axis_);
    const Value places = spread(indices);
    return reshape(ir::make(ir::Gather{axis_}, {x, flattened(places)}), places.shape());
  }

  /// `updates` are a scalar, or have the shape of what is selected.
  [[nodiscard]] Value scatter(std::optional<BinaryOp> kind, const Value& x, const Value& indices,
                              const Value& updates) const {
    if (!batched_) return ops::put(x, indices, updates, axis_, kind);
    const Value places = spread(indices);
    return ir::make(ir::Scatter{axis_, kind},
                    {x, flattened(places), flattened(broadcast_to(updates, places.shape()))});
  }

 private:
  [[nodiscard]] int fresh_count(const Value& selected) const {
    return selected.rank() - table_.tensor.rank() + 1;
  }

  [[nodiscard]] ir::Shape fresh_extents(const Value& selected) const {
    return ir::pick(selected.shape(), ir::axis_range(axis_, axis_ + fresh_count(selected)));
  }

  /// An index for each element that is selected.
  [[nodiscard]] Value spread(const Value& indices) const {
    const Value fitted = site_.agree(table_, indices_, indices, {table_.names()[axis_]});
    const Value lined = line_up(fitted, indices_.names(), names_);
    return broadcast_to(lined,
                        spliced(type_of(table_.tensor).shape, axis_, 1, fresh_extents(lined)));
  }

  /// With one axis for those that the indices bring, as the primitives want.
  [[nodiscard]] Value flattened(const Value& selected) const {
    const Expr count = product(fresh_extents(selected));
    return reshape(selected, spliced(selected.shape(), axis_, fresh_count(selected), {count}));
  }

  Site site_;
  Input table_;
  Input indices_;
  int axis_ = 0;
  Names names_;
  bool batched_ = false;
};

Tensor gather_at(const Site& site, const Tensor& x, const Tensor& indices, const AxisRef& axis) {
  const Selection selection(site, x, indices, axis);
  return make_tensor({x, indices}, selection.names(), site.where,
                     [&](const Values& v) { return selection.gather(v[0], v[1]); });
}

/// `value`, which stands for `updates`, with the shape of `selected`.
Value fit_updates(const Site& site, const Input& selected, const Input& updates, Value value) {
  if (value.rank() == 0) return value;
  if (site.require_one_kind({selected, updates})) {
    site.require_axes(updates, selected.names(), selected.text());
    return line_up(site.agree(selected, updates, value), updates.names(), selected.names());
  }
  if (value.rank() != selected.tensor.rank()) {
    site.fail("{} must have the shape of {}", updates.text(), selected.text());
  }
  for (int axis = 0; axis < value.rank(); ++axis) {
    value = site.agree(selected, axis, updates, axis, value);
  }
  return value;
}

Tensor scatter_at(const Site& site, std::optional<BinaryOp> kind, const Tensor& x,
                  const Tensor& indices, const Operand& updates, const AxisRef& axis) {
  const Selection selection(site, x, indices, axis);
  const Tensor written = updates.to_tensor(x.dtype());
  const Input given = {"the updates", written};
  site.require_one_dtype({"the operand", x}, given);
  const Tensor selected = gather_at(site, x, indices, axis);  // Only its shape is used.
  return make_tensor({x, indices, written}, x.axes(), site.where, [&](const Values& v) {
    return selection.scatter(kind, v[0], v[1],
                             fit_updates(site, {"the selection", selected}, given, v[2]));
  });
}

}  // namespace

Tensor gather(const Tensor& x, const Operand& indices, AxisRef axis) {
  return gather_at({"gather", indices.where()}, x, indices.to_tensor(), axis);
}

Tensor scatter_add(const Tensor& x, const Operand& indices, const Operand& updates, AxisRef axis) {
  return scatter_at({"scatter_add", indices.where()}, BinaryOp::add, x, indices.to_tensor(),
                    updates, axis);
}

Tensor scatter(const Tensor& x, const Operand& indices, const Operand& updates, AxisRef axis) {
  return scatter_at({"scatter", indices.where()}, std::nullopt, x, indices.to_tensor(), updates,
                    axis);
}

}  // namespace plait
