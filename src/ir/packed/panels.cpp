#include "ir/packed/panels.hpp"

#include <array>

#include "ir/build.hpp"
#include "ir/composite.hpp"

namespace plait::ir {
namespace {

/// For each `PanelForm`.
constexpr std::array panel_kinds = {"from_panels", "from_nibble_panels", "from_interleaved_panels"};
constexpr const char* words_kind = "from_words";

/// Between a tensor of one shape and its plain panels.
class PanelCutter {
 public:
  PanelCutter(const Shape& shape, const PanelLayout& layout)
      : shape_(shape), split_(shape), width_(layout.width) {
    AxisList batch = layout.batch;
    if (layout.groups) {
      batch = {static_cast<int>(shape.size()) - 1};
      split_.back() = *layout.groups;
      split_.push_back(floor_div(shape.back(), *layout.groups));
    }
    const AxisList leading = joined(batch, layout.depth);
    const AxisList rest = other_axes(static_cast<int>(split_.size()), leading);
    order_ = joined(leading, rest);
    outer_ = pick(split_, leading);
    columns_ = product(pick(split_, rest));
    panel_axis_ = static_cast<int>(batch.size());
    column_axis_ = static_cast<int>(leading.size());
  }

  [[nodiscard]] Value pack(const Value& x) const {
    const Shape none(column_axis_, 0);
    const Value matrix = reshape(permute(reshape(x, split_), order_), joined(outer_, {columns_}));
    const Value padded =
        pad(matrix, joined(none, {0}), joined(none, {panels() * width_ - columns_}), like(x, 0));
    return move_axis(reshape(padded, joined(outer_, {panels(), width_})), column_axis_,
                     panel_axis_);
  }

  [[nodiscard]] Value unpack(const Value& packed) const {
    const Value rows =
        reshape(move_axis(packed, panel_axis_, column_axis_), joined(outer_, {panels() * width_}));
    const Value ordered = reshape(slice(rows, column_axis_, 0, columns_), pick(split_, order_));
    return reshape(permute(ordered, inverse_permutation(order_)), shape_);
  }

 private:
  [[nodiscard]] Expr panels() const { return ceil_div(columns_, width_); }

  Shape shape_;
  Shape split_;
  int width_;
  AxisList order_;
  Shape outer_;
  Expr columns_;
  int panel_axis_;
  int column_axis_;
};

/// [..., depth, width] as [..., depth / count, count, width].
Value with_neighbours_apart(const Value& panels, int count) {
  Shape shape = panels.shape();
  Expr& depth = shape[shape.size() - 2];
  depth = floor_div(depth, count);
  shape.insert(shape.end() - 1, count);
  return reshape(panels, shape);
}

Value merge_nibbles(const Value& panels) {
  const Value pairs = with_neighbours_apart(panels, 2);
  const auto half = [&](int which) { return slice(pairs, pairs.rank() - 2, which, 1); };
  Shape shape = pairs.shape();
  shape.erase(shape.end() - 2);
  const Value high = binary(BinaryOp::shift_left, half(1), like(pairs, 4));
  return reshape(binary(BinaryOp::bit_or, half(0), high), shape);
}

Value separate_nibbles(const Value& bytes, const Shape& shape) {
  const int axis = bytes.rank() - 1;
  const Value both = unsqueeze(bytes, {axis});
  const Value low = binary(BinaryOp::bit_and, both, like(both, 15));
  return reshape(concat({low, binary(BinaryOp::shift_right, both, like(both, 4))}, axis), shape);
}

/// For [..., width, 4].
Value rows_with_large_pairs(const Value& panels) {
  const int rank = panels.rank();
  const Shape rows = first_of(panels.shape(), rank - 2);
  const Value pairs = reshape(panels, joined(rows, {panels.shape()[rank - 2] * 2, 2}));
  const auto half = [&](int which) { return cast(slice(pairs, rank - 1, which, 1), DType::i32); };
  const Value largest =
      reduce(BinaryOp::max, unary(UnaryOp::abs, half(0) + half(1)), {rank - 2, rank - 1});
  return compare(CompareOp::greater, largest, like(largest, largest_unmarked_pair));
}

Value unpacked_by(const char* kind, const std::vector<Value>& copies,
                  const std::function<Value(const std::vector<Value>&)>& unpack) {
  const auto trace = [&](const std::vector<Value>& operands) {
    return std::vector{unpack(operands)};
  };
  return composite(kind, copies, trace).front();
}

const char* kind_of(PanelForm form) { return panel_kinds.at(static_cast<std::size_t>(form)); }

}  // namespace

Value through_panels(const Value& x, const PanelLayout& layout) {
  const PanelCutter cutter(x.shape(), layout);
  return unpacked_by(kind_of(PanelForm::plain), {cutter.pack(x)},
                     [&](const std::vector<Value>& copies) { return cutter.unpack(copies[0]); });
}

Value through_interleaved_panels(const Value& x, const PanelLayout& layout, int count,
                                 bool overflow_flags) {
  const PanelCutter cutter(x.shape(), layout);
  const Value plain = cutter.pack(x);
  const auto swapped = [&](const Value& y) { return move_axis(y, y.rank() - 2, y.rank() - 1); };
  std::vector<Value> packed = {swapped(with_neighbours_apart(plain, count))};
  if (overflow_flags) packed.push_back(rows_with_large_pairs(packed.front()));
  return unpacked_by(kind_of(PanelForm::interleaved), packed,
                     [&](const std::vector<Value>& copies) {
                       return cutter.unpack(reshape(swapped(copies[0]), plain.shape()));
                     });
}

Value through_narrow_panels(const Value& codes, const std::vector<Value>& tables,
                            const PanelLayout& layout, PanelForm form) {
  const PanelCutter cutter(codes.shape(), layout);
  const Value plain = cutter.pack(codes);
  const bool are_nibbles = form == PanelForm::nibbles;
  std::vector<Value> packed = {are_nibbles ? merge_nibbles(plain) : plain};
  for (const Value& table : tables)
    packed.push_back(PanelCutter(table.shape(), layout).pack(table));

  return unpacked_by(kind_of(form), packed, [&](const std::vector<Value>& copies) {
    Value x =
        cast(are_nibbles ? separate_nibbles(copies[0], plain.shape()) : copies[0], DType::f32);
    if (copies.size() > 2) x = x - copies[2];
    if (copies.size() > 1) x = x * copies[1];
    return cutter.unpack(x);
  });
}

std::optional<PanelForm> panel_form(const Value& x) {
  for (const PanelForm form : {PanelForm::plain, PanelForm::nibbles, PanelForm::interleaved}) {
    if (as_composite(x, kind_of(form)) != nullptr) return form;
  }
  return std::nullopt;
}

Value through_words(const Value& stored, DType dtype) {
  return unpacked_by(words_kind, {stored},
                     [&](const std::vector<Value>& copies) { return cast(copies[0], dtype); });
}

bool is_packed(const Value& x) { return panel_form(x) || as_composite(x, words_kind) != nullptr; }

bool is_product(const Node& node) {
  const auto* conv = node.as<Conv>();
  if (conv == nullptr) return node.as<Contract>() != nullptr;
  return conv->groups == 1 || node.operands()[1].shape()[conv->window.size()] != 1;
}

}  // namespace plait::ir
