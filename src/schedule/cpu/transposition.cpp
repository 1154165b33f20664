#include "schedule/cpu/transposition.hpp"

#include <fmt/core.h>

namespace plait::schedule::cpu {
namespace {

/// Lanes in 128 bits. x86's cheapest shuffles stay within those.
constexpr int quad = 4;

Register shuffled(loop::Builder& builder, Register a, Register b, int count, const auto& source) {
  std::vector<int> lanes(count);
  for (int lane = 0; lane < count; ++lane) lanes[lane] = source(lane);
  return builder.shuffle(a, b, std::move(lanes));
}

/// In each quad, `a0 b0 a1 b1` for half 0, and `a2 b2 a3 b3` for half 1.
Register zip_in_quads(loop::Builder& builder, Register a, Register b, int half) {
  return shuffled(builder, a, b, a.lanes, [&](int lane) {
    return lane % 2 * a.lanes + lane / quad * quad + half * 2 + lane % quad / 2;
  });
}

/// The even or the odd stretches of `size` lanes, from `a` and `b` in turn.
Register zip_stretches(loop::Builder& builder, Register a, Register b, int size, int parity) {
  return shuffled(builder, a, b, a.lanes, [&](int lane) {
    return ((lane & size) != 0 ? a.lanes : 0) + (lane & ~size) + parity * size;
  });
}

/// Transposes each square of 4 by 4, and then swaps ever larger squares across the diagonal.
void transpose_square(loop::Builder& builder, std::vector<Register>& rows) {
  const int side = static_cast<int>(rows.size());
  for (int round = 0; round < 2; ++round) {
    const std::vector<Register> before = rows;
    for (int row = 0; row < side; ++row) {
      const int source = row / quad * quad + row % quad / 2;
      rows[row] = zip_in_quads(builder, before[source], before[source + 2], row % 2);
    }
  }
  for (int size = quad; size < side; size *= 2) {
    const std::vector<Register> before = rows;
    for (int row = 0; row < side; ++row) {
      rows[row] =
          zip_stretches(builder, before[row & ~size], before[row | size], size, row / size % 2);
    }
  }
}

loop::Routine transposing_routine(std::string name, int side, const Expr& known_from_stride,
                                  const Expr& known_to_stride) {
  loop::Builder builder;
  const loop::Buffer from = builder.new_buffer(DType::f32);
  const loop::Buffer to = builder.new_buffer(DType::f32);
  const std::vector<Symbol> integers = {Symbol::extent("rows"), Symbol::extent("columns"),
                                        Symbol::extent("from_stride"), Symbol::extent("to_stride")};
  const Expr from_stride = known_from_stride.constant() ? known_from_stride : integers[2];
  const Expr to_stride = known_to_stride.constant() ? known_to_stride : integers[3];
  const Expr lane = builder.lanes(side);
  builder.repeat(ceil_div(Expr(integers[0]), side), [&](const Expr& down) {
    builder.repeat(ceil_div(Expr(integers[1]), side), [&](const Expr& across) {
      const auto source = builder.alias(DType::f32, {from, (down * from_stride + across) * side});
      const auto target = builder.alias(DType::f32, {to, (across * to_stride + down) * side});
      std::vector<Register> rows(side);
      for (int i = 0; i < side; ++i) rows[i] = builder.load({source, from_stride * i + lane}, side);
      transpose_square(builder, rows);
      for (int i = 0; i < side; ++i) builder.store({target, to_stride * i + lane}, rows[i]);
    });
  });
  return {.kind = loop::Routine::Kind::helper,
          .name = std::move(name),
          .buffers = {from, to},
          .integers = integers,
          .body = builder.finish()};
}

}  // namespace

void transpose(KernelWriter& writer, int lanes, const StridedRows& from, const Expr& rows,
               const Expr& columns, const StridedRows& to) {
  const auto text = [](const Expr& x) { return x.constant() ? to_string(x) : "any"; };
  const std::string name =
      fmt::format("transpose_{}_by_{}_into_{}", lanes, text(from.stride), text(to.stride));
  const int routine = writer.library.helper(
      name, [&] { return transposing_routine(name, lanes, from.stride, to.stride); });
  writer.builder.emit(
      loop::Call{routine, {from.start, to.start}, {rows, columns, from.stride, to.stride}});
}

Register reduce_four(loop::Builder& builder, BinaryOp op, const std::array<Register, 4>& vectors) {
  const auto fold = [&](Register a, Register b) {
    const Register low = zip_in_quads(builder, a, b, 0);
    return builder.binary(op, low, zip_in_quads(builder, a, b, 1));
  };
  const Register even = fold(vectors[0], vectors[2]);
  Register quads = fold(even, fold(vectors[1], vectors[3]));
  while (quads.lanes > quad) {
    const int half = quads.lanes / 2;
    const auto lanes_from = [&](int first) {
      return shuffled(builder, quads, quads, half, [&](int lane) { return first + lane; });
    };
    const Register lower = lanes_from(0);
    quads = builder.binary(op, lower, lanes_from(half));
  }
  return quads;
}

Register join_lanes(loop::Builder& builder, Register a, Register b) {
  return shuffled(builder, a, b, 2 * a.lanes, [](int lane) { return lane; });
}

}  // namespace plait::schedule::cpu
