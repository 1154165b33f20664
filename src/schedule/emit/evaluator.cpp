#include "schedule/emit/evaluator.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/overloaded.hpp"
#include "ir/build.hpp"
#include "loop/math.hpp"
#include "schedule/emit/activations.hpp"

namespace plait::schedule {
namespace {

/// A concat of more is bisected, so that an element does not cost a test for each piece.
constexpr std::size_t max_pieces_tried = 3;

Failure bad_index(const ir::Node& node, const Expr& extent) {
  return {Failure::BadIndex{extent, !is_signed_integer(node.operands()[1].dtype())},
          fmt::format("{}{}: ", message_prefix(node.origin()), name_of(node.op()))};
}

Register greatest_lane(loop::Builder& builder, Register x) {
  return x.lanes == 1 ? x : builder.reduce_lanes(BinaryOp::max, x);
}

Register any_of(loop::Builder& builder, Register condition) {
  return greatest_lane(builder, condition);
}

}  // namespace

Evaluator Evaluator::within(const Strip& strip) const {
  Evaluator inner = *this;
  inner.enter(strip);
  return inner;
}

void Evaluator::enter(const Strip& strip) {
  if (strip.lanes > 1) strip_ = strip;
}

loop::Address Evaluator::address_of(const Value& value, const Index& index) {
  const auto found = redirected_.find(value);
  return found != redirected_.end() ? found->second : writer_->address_of(value, index);
}

Register Evaluator::evaluate(const Value& value, const Index& index) {
  if (const auto found = defined_.find(value); found != defined_.end()) return found->second;
  for (const auto& [earlier, element] : emitted_[value]) {
    if (earlier == index) return element;
  }
  const bool is_output = writer_->is_output(value);
  const Register element = [&] {
    if (const std::optional<Scalar> same = ir::uniform_value(value)) {
      return writer_->builder.literal(*same);
    }
    const bool is_loaded = !is_output && writer_->is_stored(value);
    return is_loaded ? load(address_of(value, index)) : compute(value, index);
  }();
  emitted_[value].emplace_back(index, element);
  if (is_output) unstored_.emplace_back(address_of(value, index), element);
  return element;
}

void Evaluator::produce(const Value& value, const Index& index, Register element) {
  define(value, element);
  if (writer_->is_output(value)) unstored_.emplace_back(address_of(value, index), element);
}

Register Evaluator::load(const loop::Address& address, std::optional<Register> guard) {
  const int lanes = lanes_of(address.offset);
  return writer_->builder.load(address, lanes, both(guard, lanes == 1 ? any_lane_ : strip_.mask));
}

void Evaluator::store(const loop::Address& address, Register element) {
  loop::Builder& builder = writer_->builder;
  builder.store(address, builder.splat(element, strip_.lanes), strip_.mask);
}

void Evaluator::store_outputs() {
  for (const auto& [address, element] : unstored_) store(address, element);
  unstored_.clear();
}

void Evaluator::store_root(const Index& index) {
  const Value& root = writer_->kernel.root;
  const Register element = evaluate(stage_ ? root.operand(0) : root, index);
  if (stage_) unstored_.emplace_back(*stage_, element);
  store_outputs();
}

void Evaluator::finish_anchor(Index index, Register element) {
  const Kernel& kernel = writer_->kernel;
  Evaluator epilogue = *this;
  epilogue.produce(kernel.anchor.value(), index, element);
  epilogue.store_root(kernel.root_index(std::move(index)));
}

Register Evaluator::compute(const Value& value, const Index& index) {
  loop::Builder& builder = writer_->builder;
  const ir::Node& node = *value.node;
  if (is_view(node.op())) return evaluate(value.operand(0), operand_index(node, index));

  const auto is_at_hand = [&](const Value& x) {
    return writer_->is_stored(x) || defined_.contains(x);
  };
  if (const auto found = find_activation(value, writer_->is_fast(), is_at_hand)) {
    return found->emit(builder, evaluate(found->argument, index));
  }

  std::vector<Register> x;
  if (is_elementwise(node.op())) {
    for (const Value& operand : node.operands()) x.push_back(evaluate(operand, index));
  }
  const auto from_pieces = [&](Register outside) {
    std::vector<Piece> pieces = pieces_of(node, index);
    std::erase_if(pieces, [&](const Piece& piece) {
      return !confined_.empty() && std::ranges::any_of(piece.bounded_axes, [&](int axis) {
        return is_surely_below(piece.index[axis], 0) ||
               is_surely_below(piece.value.shape()[axis] - 1, piece.index[axis]);
      });
    });
    return choose_among(pieces, outside);
  };
  const auto emit = Overloaded{
      [&](const ir::Iota&) { return builder.index(index[0], lanes_of(index[0])); },
      [&](const ir::FromExtent& op) { return builder.index(op.extent); },
      [&](const ir::ToExtent& op) { return builder.index(op.symbol); },
      [&](const ir::Unary& op) { return emit_unary(builder, op.kind, x[0]); },
      [&](const ir::Binary& op) { return emit_binary(builder, op.kind, x[0], x[1]); },
      [&](const ir::Compare& op) { return emit_compare(builder, op.kind, x[0], x[1]); },
      [&](const ir::Select&) { return builder.select(x[0], x[1], x[2]); },
      [&](const ir::Cast& op) { return builder.cast(x[0], op.dtype); },
      [&](const ir::Bitcast& op) { return builder.bitcast(x[0], op.dtype); },
      [&](const ir::Pad&) { return from_pieces(evaluate(value.operand(1), {})); },
      [&](const ir::Concat&) { return from_pieces(builder.literal(traits(value.dtype()).zero)); },
      [&](const ir::Gather& op) {
        Index source = index;
        source[op.axis] = addressed_position(node, op.axis, index);
        return evaluate(value.operand(0), source);
      },
      [&](const auto&) -> Register {
        fail("{} cannot be part of this kernel", name_of(node.op()));
      },
  };
  return std::visit(emit, node.op());
}

Expr Evaluator::addressed_position(const ir::Node& node, int axis, const Index& index) {
  loop::Builder& builder = writer_->builder;
  const Expr extent = node.operands()[0].shape()[axis];
  const Register zero = builder.index(0);
  const Register end = builder.index(extent);

  const Register given = evaluate(node.operands()[1], index);
  Register position = builder.cast(given, DType::i64);
  if (is_signed_integer(given.dtype)) {
    const Register from_end = builder.binary(BinaryOp::add, position, end);
    position = builder.select(builder.compare(CompareOp::less, position, zero), from_end, position);
  }
  // As unsigned numbers, negative positions are beyond the end too.
  const Register outside =
      builder.compare(CompareOp::greater_equal, builder.bitcast(position, DType::u64),
                      builder.bitcast(end, DType::u64));
  const Register is_bad = both(outside, outside.lanes == 1 ? any_lane_ : strip_.mask).value();
  const int code = writer_->library.add_failure(bad_index(node, extent));
  builder.when(any_of(builder, is_bad), [&] {
    const Register lowest = builder.literal(identity_of(BinaryOp::max, DType::i64));
    const Register bad = builder.select(is_bad, builder.cast(given, DType::i64), lowest);
    builder.emit(loop::Fail{code}, {greatest_lane(builder, bad)});
  });

  const Symbol taken = Symbol::index("taken", extent);
  builder.bind(taken, position);
  if (position.lanes > 1) strip_.varying.push_back(taken);
  return taken;
}

Register Evaluator::choose_among(std::span<const Piece> pieces, Register outside) {
  if (pieces.size() <= max_pieces_tried) {
    for (const Piece& piece : pieces) outside = choose_piece(piece, outside);
    return outside;
  }
  loop::Builder& builder = writer_->builder;
  const std::size_t half = pieces.size() / 2;
  const Piece& middle = pieces[half];
  const Register is_before = is_below(middle.index[middle.bounded_axes.front()], 0)
                                 .value_or(builder.literal(traits(DType::boolean).one));
  const Register result = builder.variable(builder.splat(outside, strip_.lanes));
  const auto try_where = [&](Register condition, std::span<const Piece> some) {
    builder.when(any_of(builder, condition), [&] {
      builder.assign(result, builder.splat(choose_among(some, result), strip_.lanes));
    });
  };
  try_where(is_before, pieces.first(half));
  try_where(builder.unary(UnaryOp::bit_not, is_before), pieces.subspan(half));
  return result;
}

Register Evaluator::choose_piece(const Piece& piece, Register outside) {
  if (piece.value.type().elements() == 0) return outside;
  loop::Builder& builder = writer_->builder;
  std::optional<Register> in_all_lanes;
  std::optional<Register> in_this_lane;
  for (const int axis : piece.bounded_axes) {
    const Expr& position = piece.index[axis];
    for (const auto& inside :
         {is_below(-1, position), is_below(position, piece.value.shape()[axis])}) {
      auto& condition = inside && inside->lanes > 1 ? in_this_lane : in_all_lanes;
      condition = both(condition, inside);
    }
  }
  const auto element = [&] {
    Evaluator inner = *this;
    if (!in_this_lane) return inner.evaluate(piece.value, piece.index);
    inner.strip_.mask = both(strip_.mask, in_this_lane);
    inner.any_lane_ = any_of(builder, inner.strip_.mask.value());
    return builder.select(*in_this_lane, inner.evaluate(piece.value, piece.index), outside);
  };
  if (!in_all_lanes) return element();

  const Register result = builder.variable(builder.splat(outside, strip_.lanes));
  builder.when(*in_all_lanes,
               [&] { builder.assign(result, builder.splat(element(), strip_.lanes)); });
  return result;
}

bool Evaluator::is_surely_below(const Expr& position, const Expr& limit) const {
  return prove_less(position, limit) || std::ranges::any_of(confined_, [&](const Expr& slack) {
           return prove_less(position + slack, limit);
         });
}

std::optional<Register> Evaluator::is_below(const Expr& position, const Expr& limit) {
  if (is_surely_below(position, limit)) return std::nullopt;
  loop::Builder& builder = writer_->builder;
  // Where the limit falls between two vectors, the lanes agree, and the division shows it.
  for (const Expr& excess : {floor_div(position - limit, strip_.lanes),
                             -1 - floor_div(limit - position - 1, strip_.lanes)}) {
    if (lanes_of(excess) == 1) {
      return builder.compare(CompareOp::less, builder.index(excess), builder.index(0));
    }
  }
  return builder.compare(CompareOp::less, builder.index(position - limit, strip_.lanes),
                         builder.index(0));
}

std::optional<Register> Evaluator::both(std::optional<Register> a, std::optional<Register> b) {
  if (a && b) return writer_->builder.binary(BinaryOp::bit_and, *a, *b);
  return a ? a : b;
}

int Evaluator::lanes_of(const Expr& expr) const {
  const auto is_mentioned = [&](const Symbol& symbol) { return mentions(expr, symbol); };
  return std::ranges::any_of(strip_.varying, is_mentioned) ? strip_.lanes : 1;
}

}  // namespace plait::schedule
