#include "schedule/gpu/operand_tile.hpp"

#include <algorithm>

namespace plait::schedule::gpu {
namespace {

/// Between the steps of the depth in local memory, so that they start in different banks.
constexpr int bank_skew = vector_lanes;

Expr lane_in(const Walk& walk, const Strip& strip) { return walk.lanes == 1 ? 0 : lane_of(strip); }

}  // namespace

Factor::Factor(const KernelWriter& writer, const ProductShape& shape, Side side)
    : shape_(shape), is_left_(side == Side::left) {
  batch_symbols = fresh_index(shape.batch);
  own_symbols = fresh_index(own_extents());
  depth_symbols = fresh_index(shape.depth);
  element = writer.locate(value(), index(batch_symbols, own_symbols, depth_symbols));
  dense_own_axis = dense_axis(own_symbols);
  dense_depth_axis = dense_axis(depth_symbols);
}

Index Factor::index(const Index& batch, const Index& own, const Index& depth) const {
  return is_left_ ? shape_.left_index(batch, own, depth) : shape_.right_index(batch, own, depth);
}

ir::AxisList Factor::padded_axes() const {
  const auto* op = shape_.value.as<ir::Conv>();
  ir::AxisList axes;
  for (int i = 0; is_left_ && op != nullptr && i < std::ssize(op->window); ++i) {
    const ir::WindowAxis& axis = op->window[i];
    if (!prove_less_equal(max(axis.before, axis.after), 0)) axes.push_back(i + 1);
  }
  return axes;
}

std::optional<int> Factor::dense_axis(const Index& symbols) const {
  const std::set<Symbol> padded =
      symbols_in(ir::pick(index(batch_symbols, own_symbols, depth_symbols), padded_axes()));
  for (int axis = static_cast<int>(symbols.size()); axis-- > 0;) {
    const std::optional<Symbol> symbol = symbols[axis].symbol();
    if (symbol && !padded.contains(*symbol) && stride_of(element.offset(), *symbol) == Expr(1)) {
      return axis;
    }
  }
  return std::nullopt;
}

OperandTile::OperandTile(KernelWriter& writer, const Factor& factor, Walk own, Walk depth,
                         Place place, const Expr& item, DType dtype)
    : writer_(writer),
      builder_(writer.builder),
      factor_(factor),
      own_(std::move(own)),
      depth_(std::move(depth)),
      place_(std::move(place)),
      item_(item),
      local_(builder_.local(dtype, place_.depth_step * (place_.size + bank_skew))) {
  // Neighbouring items, and the lanes of each, go the way in which memory is contiguous.
  const bool goes_along_depth = factor.dense_depth_axis == depth_.innermost();
  if (goes_along_depth) {
    depth_.try_vectors();
  } else if (factor.dense_own_axis == own_.innermost()) {
    own_.try_vectors();
  }
  strip_ = new_strip(builder_, own_.lanes * depth_.lanes);
  const int owns = place_.size / own_.lanes;
  const int depths = place_.depth_step / depth_.lanes;
  piece_count_ = owns * depths;
  for (int first = 0; first < piece_count_; first += writer.group_size) {
    const Expr number = mod(item + first, piece_count_);
    Index at =
        position_in(builder_, goes_along_depth ? Shape{owns, depths} : Shape{depths, owns}, number);
    if (!goes_along_depth) std::ranges::reverse(at);
    // Beyond the last position it repeats that one, for sums that are never stored.
    const Expr position =
        known_below(builder_, min(place_.tile * owns + at[0], own_.count() - 1), own_.count());
    pieces_.push_back({at[0], at[1], own_.at(builder_, position, lane_in(own_, strip_)),
                       builder_.variable(builder_.literal(traits(dtype).zero, strip_.lanes))});
  }
}

void OperandTile::fetch(const Expr& step, const Expr& depth_end) {
  const Value& value = factor_.value();
  const ir::AxisList padded = factor_.padded_axes();
  for (const Piece& piece : pieces_) {
    const Register zeros = builder_.literal(piece.elements, 0);
    const Expr number = step * (place_.depth_step / depth_.lanes) + piece.depth;
    builder_.assign(piece.elements, zeros);
    builder_.when_less(number * depth_.lanes, depth_end, [&] {
      const Index depth = depth_.at(builder_, known_below(builder_, number, depth_.count()),
                                    lane_in(depth_, strip_));
      const Index index = factor_.index(place_.batch, piece.own_index, depth);
      const auto inside =
          is_inside(builder_, ir::pick(index, padded), ir::pick(value.shape(), padded));
      builder_.assign(piece.elements, where(builder_, inside, zeros, [&] {
                        return builder_.cast(
                            Evaluator(writer_).within(strip_).evaluate(value, index), zeros.dtype);
                      }));
    });
  }
}

void OperandTile::put() {
  builder_.when_less(item_, piece_count_, [&] {
    for (const Piece& piece : pieces_) {
      builder_.store(at(piece.depth * depth_.lanes + lane_in(depth_, strip_),
                        piece.own * own_.lanes + lane_in(own_, strip_)),
                     piece.elements);
    }
  });
}

loop::Address OperandTile::at(const Expr& depth, const Expr& own) const {
  return {local_, depth * (place_.size + bank_skew) + own};
}

}  // namespace plait::schedule::gpu
