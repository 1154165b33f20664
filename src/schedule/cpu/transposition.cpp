#include "schedule/cpu/transposition.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "schedule/cpu/algorithms/procedures.hpp"

namespace plait::schedule::cpu {
namespace {

/// x86's cheapest shuffles stay within so many bytes.
constexpr int shuffle_bytes = 16;
constexpr int quad = 4;

/// In each stretch of `size` lanes, the first or the second half of `a` and of `b`, interleaved.
Register zip_within(loop::Builder& builder, Register a, Register b, int size, int half) {
  return pick_lanes(builder, a, b, a.lanes, [&](int lane) {
    return lane % 2 * a.lanes + lane / size * size + half * size / 2 + lane % size / 2;
  });
}

/// The even or the odd stretches of `size` lanes, from `a` and `b` in turn.
Register zip_stretches(loop::Builder& builder, Register a, Register b, int size, int parity) {
  return pick_lanes(builder, a, b, a.lanes, [&](int lane) {
    return ((lane & size) != 0 ? a.lanes : 0) + (lane & ~size) + parity * size;
  });
}

/// Transposes each square of 16 bytes a side, and then swaps ever larger ones across the diagonal.
void transpose_square(loop::Builder& builder, std::vector<Register>& rows) {
  const int side = static_cast<int>(rows.size());
  const int small = std::min<int>(side, shuffle_bytes / byte_size(rows.front().dtype));
  for (int size = 1; size < small; size *= 2) {
    const std::vector<Register> before = rows;
    for (int row = 0; row < side; ++row) {
      const int source = row / small * small + row % small / 2;
      rows[row] = zip_within(builder, before[source], before[source + small / 2], small, row % 2);
    }
  }
  for (int size = small; size < side; size *= 2) {
    const std::vector<Register> before = rows;
    for (int row = 0; row < side; ++row) {
      rows[row] =
          zip_stretches(builder, before[row & ~size], before[row | size], size, row / size % 2);
    }
  }
}

/// How a helper goes through its matrix: in blocks of `rows` by `columns`.
struct Blocking {
  DType dtype;
  int rows;
  int columns;
  bool is_exact;
  /// A constant is compiled in.
  Expr from_stride;
  Expr to_stride;
};

void transpose_block(loop::Builder& builder, const Blocking& blocking, const StridedRows& from,
                     const StridedRows& to) {
  const auto source = builder.alias(blocking.dtype, from.start);
  const auto target = builder.alias(blocking.dtype, to.start);
  const int lanes = std::max(blocking.rows, blocking.columns);
  const Expr lane = lanes > 1 ? Expr(builder.lanes(lanes)) : 0;
  if (blocking.columns < blocking.rows) {
    for (int i = 0; i < blocking.columns; ++i) {
      builder.store({target, to.stride * i + lane},
                    builder.load({source, lane * blocking.columns + i}, lanes));
    }
    return;
  }
  std::vector<Register> rows(blocking.rows);
  for (int i = 0; i < blocking.rows; ++i)
    rows[i] = builder.load({source, from.stride * i + lane}, lanes);
  if (blocking.rows == blocking.columns) {
    transpose_square(builder, rows);
    for (int i = 0; i < lanes; ++i) builder.store({target, to.stride * i + lane}, rows[i]);
    return;
  }
  rows.resize(most_interleaved, rows.back());
  const Register first = join_lanes(builder, rows[0], rows[1]);
  const Register second = join_lanes(builder, rows[2], rows[3]);
  for (int i = 0; i < blocking.rows; ++i) {
    builder.store({target, lane + i * lanes}, pick_lanes(builder, first, second, lanes, [&](int k) {
                    const int element = i * lanes + k;
                    return element % blocking.rows * lanes + element / blocking.rows;
                  }));
  }
}

loop::Routine transposing_routine(std::string name, const Blocking& blocking) {
  loop::Builder builder;
  const loop::Buffer from = builder.new_buffer(blocking.dtype);
  const loop::Buffer to = builder.new_buffer(blocking.dtype);
  const std::vector<Symbol> integers = {Symbol::extent("rows"), Symbol::extent("columns"),
                                        Symbol::extent("from_stride"), Symbol::extent("to_stride")};
  const Expr rows = integers[0];
  const Expr columns = integers[1];
  const Expr from_stride = blocking.from_stride.constant() ? blocking.from_stride : integers[2];
  const Expr to_stride = blocking.to_stride.constant() ? blocking.to_stride : integers[3];
  const auto in_blocks = [&](const Blocking& by) {
    const auto each_start = [&](const Expr& extent, int size, const auto& body) {
      builder.repeat(ceil_div(extent, size), [&](const Expr& block) {
        body(by.is_exact && size > 1 ? builder.let(min(block * size, extent - size))
                                     : block * size);
      });
    };
    each_start(columns, by.columns, [&](const Expr& column) {
      each_start(rows, by.rows, [&](const Expr& row) {
        transpose_block(builder, by, {{from, row * from_stride + column}, from_stride},
                        {{to, column * to_stride + row}, to_stride});
      });
    });
  };
  builder.when_less(
      blocking.is_exact ? min(rows - blocking.rows, columns - blocking.columns) : 0, 0,
      [&] { in_blocks({blocking.dtype, 1, 1, true}); }, [&] { in_blocks(blocking); });
  return {.kind = loop::Routine::Kind::helper,
          .name = std::move(name),
          .buffers = {from, to},
          .integers = integers,
          .body = builder.finish()};
}

void call_transposition(KernelWriter& writer, const Blocking& blocking, const StridedRows& from,
                        const Expr& rows, const Expr& columns, const StridedRows& to) {
  const auto text = [](const Expr& x) { return x.constant() ? to_string(x) : "any"; };
  const std::string name =
      fmt::format("transpose_{}_{}x{}{}_by_{}_into_{}", to_string(blocking.dtype), blocking.rows,
                  blocking.columns, blocking.is_exact ? "_exactly" : "", text(blocking.from_stride),
                  text(blocking.to_stride));
  const int routine =
      writer.library.helper(name, [&] { return transposing_routine(name, blocking); });
  const loop::Buffer source = writer.builder.alias(blocking.dtype, from.start);
  const loop::Buffer target = writer.builder.alias(blocking.dtype, to.start);
  writer.builder.emit(
      loop::Call{routine, {{source, 0}, {target, 0}}, {rows, columns, from.stride, to.stride}});
}

/// The dtype in which elements of this one are moved.
DType carrier_of(DType dtype) {
  switch (byte_size(dtype)) {
    case 1: return DType::u8;
    case 2: return DType::u16;
    case 4: return DType::f32;
    default: return DType::f64;
  }
}

}  // namespace

void transpose(KernelWriter& writer, int lanes, const StridedRows& from, const Expr& rows,
               const Expr& columns, const StridedRows& to) {
  const DType dtype = carrier_of(from.start.buffer.dtype);
  call_transposition(writer, {dtype, lanes, lanes, false, from.stride, to.stride}, from, rows,
                     columns, to);
}

void transpose_exactly(KernelWriter& writer, const StridedRows& from, const Expr& rows,
                       const Expr& columns, const StridedRows& to) {
  const DType dtype = carrier_of(from.start.buffer.dtype);
  const int lanes =
      std::min<int>(writer.library.target().vector_bytes / byte_size(dtype), largest_square);
  const int side = square_side(lanes, rows, columns);
  // With strides from run time, all kernels share one helper.
  const Expr any = Symbol::extent("stride");
  Blocking blocking = {dtype, side, side, true, any, any};
  if (is_interleaved(rows, to.stride) && rows.offset() < lanes) {
    blocking = {dtype, static_cast<int>(rows.offset()), lanes, true, any, any};
  } else if (is_interleaved(columns, from.stride) && columns.offset() < lanes) {
    blocking = {dtype, lanes, static_cast<int>(columns.offset()), true, any, any};
  }
  call_transposition(writer, blocking, from, rows, columns, to);
}

int square_side(int lanes, const Expr& rows, const Expr& columns) {
  const std::int64_t shortest = std::min(rows.bounds().highest, columns.bounds().highest);
  return static_cast<int>(
      std::bit_floor<std::uint64_t>(std::clamp<std::int64_t>(shortest, 1, lanes)));
}

bool is_interleaved(const Expr& length, const Expr& stride) {
  return length.constant() && length == stride && length.offset() > 1 &&
         length.offset() <= most_interleaved;
}

Register reduce_four(loop::Builder& builder, BinaryOp op, const std::array<Register, 4>& vectors) {
  const auto fold = [&](Register a, Register b) {
    const Register low = zip_within(builder, a, b, quad, 0);
    return builder.binary(op, low, zip_within(builder, a, b, quad, 1));
  };
  const Register even = fold(vectors[0], vectors[2]);
  Register quads = fold(even, fold(vectors[1], vectors[3]));
  while (quads.lanes > quad) {
    const int half = quads.lanes / 2;
    const auto lanes_from = [&](int first) {
      return pick_lanes(builder, quads, quads, half, [&](int lane) { return first + lane; });
    };
    const Register lower = lanes_from(0);
    quads = builder.binary(op, lower, lanes_from(half));
  }
  return quads;
}

Register join_lanes(loop::Builder& builder, Register a, Register b) {
  return pick_lanes(builder, a, b, 2 * a.lanes, [](int lane) { return lane; });
}

}  // namespace plait::schedule::cpu
