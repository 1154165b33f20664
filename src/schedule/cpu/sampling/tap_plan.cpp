#include "schedule/cpu/sampling/tap_plan.hpp"

#include "ir/build.hpp"

namespace plait::schedule::cpu {
namespace {

/// The offset of a tap outside the image. Its sum with the other axes' offsets is negative too.
constexpr std::int64_t outside_offset = -(std::int64_t{1} << 56);
/// Of the last axes together. More are loops.
constexpr std::int64_t most_unrolled_taps = 16;

/// `index` into `x`, which broadcasts.
Index broadcast_index(const Value& x, Index index) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.shape()[axis] == 1) index[axis] = 0;
  }
  return index;
}

}  // namespace

TapPlan::TapPlan(KernelWriter& writer, const ops::CombinedTaps& taps, std::int64_t capacity)
    : writer_(writer),
      builder_(writer.builder),
      form_{taps.op, taps.tables.front().weights.dtype()},
      image_(taps.image),
      dtype_(taps.tables.front().weights.dtype()),
      lanes_(lanes_for(writer.kernel.anchor.value().shape()[3],
                       writer.library.target().lanes(dtype_))),
      pitch_(capacity + lanes_) {
  const Index origin(image_.rank(), 0);
  for (const ops::TapTable& table : taps.tables) {
    Index next = origin;
    next[axes_.size() + 1] = 1;
    const Expr& most = table.positions.shape()[1];
    const std::optional<Scalar> weight = ir::uniform_value(table.weights);
    axes_.push_back(
        {table, writer.address_of(image_, next).offset - writer.address_of(image_, origin).offset,
         writer.scratch(DType::i64, most * pitch_), writer.scratch(dtype_, most * pitch_), most,
         !weight || weight->to_double() != 1});
  }
}

void TapPlan::fill(const PointBlock& block) {
  for (std::size_t i = 0; i < axes_.size(); ++i) {
    Axis& axis = axes_[i];
    if (const std::optional<Value>& counts = axis.table.counts) {
      const Register own =
          Evaluator(writer_).evaluate(*counts, broadcast_index(*counts, {block.region}));
      axis.count = builder_.let(min(builder_.bind(own), axis.table.positions.shape()[1]));
    }
    builder_.repeat(axis.count, [&](const Expr& tap) {
      fill_tap(axis, image_.shape()[i + 1], block,
               known_below(builder_, tap, axis.table.positions.shape()[1]));
    });
  }
}

void TapPlan::fill_tap(const Axis& axis, const Expr& extent, const PointBlock& block,
                       const Expr& tap) {
  const Shape& points = writer_.kernel.anchor.value().shape();
  const Range vectors = {floor_div(block.left, lanes_),
                         ceil_div(block.left + block.columns, lanes_)};
  builder_.repeat(block.rows, [&](const Expr& row) {
    const Index line = {block.batch, tap, block.region,
                        known_below(builder_, block.top + row, points[2])};
    for_each_vector(
        builder_, points[3], lanes_, vectors, [&](const Expr& column, const Strip& strip) {
          Evaluator evaluator = Evaluator(writer_).within(strip);
          const Index index = broadcast_index(axis.table.positions, ir::joined(line, {column}));
          const Register position = evaluator.evaluate(axis.table.positions, index);
          // As unsigned numbers, negative positions are beyond the end too.
          const Register is_inside =
              builder_.compare(CompareOp::less, builder_.bitcast(position, DType::u64),
                               builder_.bitcast(builder_.index(extent), DType::u64));
          const Register offset =
              builder_.binary(BinaryOp::mul, position, builder_.index(axis.stride));
          // The lanes beyond a row's end fall on the next row, which is stored later.
          const Expr place = tap * pitch_ + row * block.columns + column - block.left;
          builder_.store({axis.offsets, place},
                         builder_.select(is_inside, offset, builder_.index(outside_offset)));
          if (axis.has_weights) {
            builder_.store({axis.weights, place}, evaluator.evaluate(axis.table.weights, index));
          }
        });
  });
}

std::vector<Register> TapPlan::combine(const PointBlock& block, const Expr& point,
                                       const std::vector<Expr>& channels, const Strip& strip) {
  const auto read = [&](Register offset) {
    const Register is_inside = builder_.compare(CompareOp::less, builder_.index(-1), offset);
    // A masked load from a wild address reads nothing, but takes the CPU very long.
    if (strip.mask) offset = builder_.binary(BinaryOp::max, offset, builder_.index(0));
    const Symbol pixel = builder_.bind(offset);
    std::vector<Register> vectors;
    for (const Expr& channel : channels) {
      Index corner(image_.rank(), 0);
      corner.front() = block.batch;
      corner.back() = channel;
      loop::Address address = writer_.address_of(image_, corner);
      address.offset = address.offset + pixel;
      const Register pixels = Evaluator(writer_).within(strip).load(address, is_inside);
      vectors.push_back(form_.term(builder_, pixels));
    }
    return vectors;
  };
  // A sum starts at -0, which changes no term.
  const Scalar identity =
      form_.op == BinaryOp::add ? Scalar::from_double(dtype_, -0.0) : form_.identity();
  const std::vector<Register> identities(channels.size(), builder_.literal(identity, strip.lanes));
  std::vector<Register> totals = combine_from(0, point, builder_.index(0), identities, read);
  for (Register& total : totals) total = form_.result(builder_, total, dtype_);
  return totals;
}

std::vector<Register> TapPlan::combine_from(std::size_t first, const Expr& point, Register offset,
                                            const std::vector<Register>& identities,
                                            const PixelReader& read) {
  if (first == axes_.size()) return read(offset);
  const Axis& axis = axes_[first];
  std::vector<Register> totals = identities;
  for (Register& total : totals) total = builder_.variable(total);

  const auto add_tap = [&](const Expr& tap) {
    const Expr place = tap * pitch_ + point;
    const Register further =
        builder_.binary(BinaryOp::add, offset, builder_.load({axis.offsets, place}));
    const std::vector<Register> terms = combine_from(first + 1, point, further, identities, read);
    for (std::size_t i = 0; i < totals.size(); ++i) {
      builder_.assign(totals[i], with_term(axis, place, totals[i], terms[i]));
    }
  };
  Expr taps = 1;
  for (std::size_t i = first; i < axes_.size(); ++i) taps = taps * axes_[i].count;
  if (axis.count.constant() && taps.constant() && taps.offset() <= most_unrolled_taps) {
    for (std::int64_t tap = 0; tap < axis.count.offset(); ++tap) add_tap(tap);
  } else {
    builder_.repeat(axis.count, add_tap);
  }
  return totals;
}

Register TapPlan::with_term(const Axis& axis, const Expr& place, Register total, Register term) {
  if (!axis.has_weights) return builder_.binary(form_.op, total, term);
  const Register weight = builder_.load({axis.weights, place});
  if (form_.op == BinaryOp::add) return builder_.multiply_add(term, weight, total);
  const Register weighted =
      builder_.binary(BinaryOp::mul, form_.result(builder_, term, dtype_), weight);
  return builder_.binary(form_.op, total, form_.term(builder_, weighted));
}

}  // namespace plait::schedule::cpu
