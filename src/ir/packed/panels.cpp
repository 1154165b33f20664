#include "ir/packed/panels.hpp"

#include "ir/build.hpp"
#include "ir/composite.hpp"
#include "ir/packed/activation_limits.hpp"
#include "ir/packed/quantized_panels.hpp"
#include "ir/packed/rounded_blocks.hpp"

namespace plait::ir {
namespace {

constexpr const char* plain_kind = "from_panels";
constexpr const char* interleaved_kind = "from_interleaved_panels";
/// The width follows it.
constexpr std::string_view in_place_kind = "as_panels_of_";
constexpr const char* tiny_kind = "tiny_operand";
constexpr const char* words_kind = "from_words";

/// [..., depth, width] as [..., depth / count, count, width].
Value with_neighbours_apart(const Value& panels, int count) {
  Shape shape = panels.shape();
  Expr& depth = shape[shape.size() - 2];
  depth = floor_div(depth, count);
  shape.insert(shape.end() - 1, count);
  return reshape(panels, shape);
}

}  // namespace

PanelCutter::PanelCutter(const Shape& shape, const PanelLayout& layout)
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

Value PanelCutter::pack(const Value& x) const {
  const Shape none(column_axis_, 0);
  const Value matrix = reshape(permute(reshape(x, split_), order_), joined(outer_, {columns_}));
  const Value padded =
      pad(matrix, joined(none, {0}), joined(none, {panels() * width_ - columns_}), like(x, 0));
  return move_axis(reshape(padded, joined(outer_, {panels(), width_})), column_axis_, panel_axis_);
}

Value PanelCutter::unpack(const Value& packed) const {
  const Value rows =
      reshape(move_axis(packed, panel_axis_, column_axis_), joined(outer_, {panels() * width_}));
  const Value ordered = reshape(slice(rows, column_axis_, 0, columns_), pick(split_, order_));
  return reshape(permute(ordered, inverse_permutation(order_)), shape_);
}

Value unpacked_by(std::string kind, const std::vector<Value>& copies,
                  const std::function<Value(const std::vector<Value>&)>& unpack) {
  const auto trace = [&](const std::vector<Value>& operands) {
    return std::vector{unpack(operands)};
  };
  return composite(std::move(kind), copies, trace).front();
}

Value through_panels(const Value& x, DType dtype, const PanelLayout& layout) {
  const PanelCutter cutter(x.shape(), layout);
  return unpacked_by(plain_kind, {cutter.pack(x)}, [&](const std::vector<Value>& copies) {
    return cutter.unpack(cast(copies[0], dtype));
  });
}

Value through_panels_in_place(const Value& x, int width) {
  return unpacked_by(std::string(in_place_kind) + std::to_string(width), {x},
                     [](const std::vector<Value>& copies) { return copies[0]; });
}

Value as_tiny_operand(const Value& x) {
  return unpacked_by(tiny_kind, {x}, [](const std::vector<Value>& copies) { return copies[0]; });
}

Value through_interleaved_panels(const Value& x, DType dtype, const PanelLayout& layout, int count,
                                 bool has_limits) {
  const PanelCutter cutter(x.shape(), layout);
  const Value plain = cutter.pack(x);
  const auto swapped = [&](const Value& y) { return move_axis(y, y.rank() - 2, y.rank() - 1); };
  std::vector<Value> packed = {swapped(with_neighbours_apart(plain, count))};
  if (has_limits) packed = joined(packed, activation_limits(plain));
  return unpacked_by(interleaved_kind, packed, [&](const std::vector<Value>& copies) {
    return cutter.unpack(reshape(swapped(cast(copies[0], dtype)), plain.shape()));
  });
}

std::optional<PanelForm> panel_form(const Value& x) {
  if (as_composite(x, plain_kind) != nullptr) return PanelForm::plain;
  if (as_composite(x, interleaved_kind) != nullptr) return PanelForm::interleaved;
  if (as_composite(x, tiny_kind) != nullptr) return PanelForm::tiny;
  if (const auto* op = x.as<Composite>(); op != nullptr && op->kind.starts_with(in_place_kind)) {
    return PanelForm::in_place;
  }
  if (is_from_rounded_panels(x)) return PanelForm::rounded;
  return format_in_panels(x) != nullptr ? std::optional(PanelForm::quantized) : std::nullopt;
}

int width_of_panels(const Value& x) {
  const PanelForm form = panel_form(x).value();
  if (form == PanelForm::tiny) return 1;
  if (form == PanelForm::in_place) {
    return std::stoi(x.as<Composite>()->kind.substr(in_place_kind.size()));
  }
  return static_cast<int>(
      x.operand(0).shape().end()[form == PanelForm::interleaved ? -2 : -1].offset());
}

Value through_words(const Value& stored, DType dtype) {
  return unpacked_by(words_kind, {stored},
                     [&](const std::vector<Value>& copies) { return cast(copies[0], dtype); });
}

bool is_packed(const Value& x) {
  return panel_form(x) || as_composite(x, words_kind) != nullptr || is_from_rounded_blocks(x);
}

bool is_product(const Node& node) {
  const auto* conv = node.as<Conv>();
  if (conv == nullptr) return node.as<Contract>() != nullptr;
  return conv->groups == 1 || node.operands()[1].shape()[conv->window.size()] != 1;
}

}  // namespace plait::ir
