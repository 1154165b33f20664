// Stockham's form of the FFT goes back and forth between two arrays, and needs no reordering. After
// passes whose radices multiply to `stride`, an array holds `stride` interleaved signals that are
// still to be transformed. A pass of radix r makes r of each:
//
//     to[q + stride * (r * p + k)] = root^(p * k * stride) *
//                                    DFT_k(j => from[q + stride * (p + m * j)])
//
// where m is `size / (r * stride)`. Vectors run along q. The first pass has only one q, so its
// vectors run along p, and it interleaves its results with shuffles.
//
// Each radix is one helper for all lengths, and so a length may be known only at run time.

#include "schedule/cpu/algorithms/stockham.hpp"

#include <bit>
#include <numbers>

namespace plait::schedule::cpu {
namespace {

int complex_lanes(const Library& library) { return library.target().lanes(DType::f64); }

/// The parameters of a pass's helper.
struct FftPass {
  explicit FftPass(Procedure& procedure)
      : builder(procedure.builder),
        math(builder),
        lanes(complex_lanes(procedure.library)),
        from{procedure.buffers[0], procedure.integers[0]},
        to{procedure.buffers[1], procedure.integers[0]},
        roots{procedure.buffers[2], procedure.integers[0]},
        stride(procedure.integers[1]),
        groups(procedure.integers[2]) {}

  [[nodiscard]] std::vector<Complex> butterfly_at(int radix, const Expr& first,
                                                  const Expr& step) const {
    std::vector<Complex> x(radix);
    for (int j = 0; j < radix; ++j) x[j] = math.load(from, first + step * j, lanes);
    return math.butterfly(x);
  }

  /// The last vector of a row overlaps the one before it. A row that is shorter than a vector
  /// spills into those after it, which are written later.
  void along_signals(int radix) const {
    const Expr lane = builder.lanes(lanes);
    const Expr step = builder.let(stride * groups);
    const Expr last = builder.let(max(stride - lanes, 0));
    builder.repeat(groups, [&](const Expr& p) {
      const Expr row = builder.let(p * stride);
      builder.repeat(ceil_div(stride, lanes), [&](const Expr& vector) {
        const Expr q = builder.let(min(vector * lanes, last)) + lane;
        const std::vector<Complex> y = butterfly_at(radix, row + q, step);
        for (int k = 0; k < radix; ++k) {
          const Complex turned = k == 0 ? y[k] : math.product(y[k], math.load(roots, row * k));
          math.store(to, row * radix + stride * k + q, turned);
        }
      });
    });
  }

  /// For a `stride` of 1, and a `radix` that is a power of two.
  void along_groups(int radix) const {
    const Expr lane = builder.lanes(lanes);
    builder.repeat(ceil_div(groups, lanes), [&](const Expr& vector) {
      const Expr p = vector * lanes + lane;
      std::vector<Complex> y = butterfly_at(radix, p, groups);
      // A product is cheaper than a load with a wide stride.
      std::vector<Complex> twiddles(radix);
      for (int k = 1; k < radix; ++k) {
        const int top = static_cast<int>(std::bit_floor(static_cast<unsigned>(k)));
        twiddles[k] = k == top ? math.load(roots, p * k, lanes)
                               : math.product(twiddles[top], twiddles[k - top]);
        y[k] = math.product(y[k], twiddles[k]);
      }
      for (int round = 1; round < radix; round *= 2) y = zipped(y);
      for (int k = 0; k < radix; ++k) math.store(to, (vector * radix + k) * lanes + lane, y[k]);
    });
  }

  /// Interleaves the first half of all the lanes with the second.
  [[nodiscard]] std::vector<Complex> zipped(const std::vector<Complex>& x) const {
    std::vector<Complex> y(x.size());
    for (std::size_t i = 0; i < x.size(); ++i) {
      const Complex& a = x[i / 2];
      const Complex& b = x[(i + x.size()) / 2];
      const int first = i % 2 == 0 ? 0 : lanes / 2;
      const auto source = [&](int lane) { return lane % 2 * lanes + first + lane / 2; };
      y[i] = {pick_lanes(builder, a.real, b.real, lanes, source),
              pick_lanes(builder, a.imaginary, b.imaginary, lanes, source)};
    }
    return y;
  }

  loop::Builder& builder;
  ComplexMath math;
  int lanes;
  ComplexArray from;
  ComplexArray to;
  ComplexArray roots;
  Expr stride;
  Expr groups;
};

}  // namespace

Expr plane_for(const Expr& count) { return ceil_div(count, 8) * 8 + 72; }

/// The C library gives the powers that have one octal digit. The rest are products of those.
void compute_roots(KernelWriter& writer, const ComplexArray& table, const Expr& order,
                   const Expr& count) {
  const auto write = [](Procedure& procedure) {
    loop::Builder& builder = procedure.builder;
    const ComplexMath math(builder);
    const int lanes = complex_lanes(procedure.library);
    const ComplexArray roots = {procedure.buffers[0], procedure.integers[0]};
    const Expr& end = procedure.integers[2];
    const auto as_real = [&](const Expr& x) { return builder.cast(builder.index(x), DType::f64); };
    const Register turn = as_real(procedure.integers[1]);
    const Register radians = builder.literal(turn, -2 * std::numbers::pi);

    math.store(roots, 0, math.literal(1, 0));
    const Counter next(builder, 1);
    const Counter span(builder, 1);
    const auto extend = [&] {
      const Expr start = next.value();
      const Expr length = span.value();
      const Register share = builder.binary(BinaryOp::div, as_real(start), turn);
      const Register angle = builder.binary(BinaryOp::mul, share, radians);
      const Complex root = {builder.unary(UnaryOp::cos, angle), builder.unary(UnaryOp::sin, angle)};
      for_each_padded_vector(builder, min(length, end - start), lanes, [&](const Expr& j) {
        math.store(roots, start + j, math.product(math.load(roots, j, lanes), root));
      });
      next.set(start + length);
      builder.when_less(6 * length, start, [&] { span.set(8 * length); });
    };
    loop_while(builder, [&] { return is_less(builder, next.value(), end); }, extend);
  };
  loop::Builder& builder = writer.builder;
  call_procedure(
      writer.library, builder, "roots_of_unity", {{table.buffer, 0}},
      {as_any_size(builder, table.plane), as_any_size(builder, order), as_any_size(builder, count)},
      write);
}

Expr stockham_fft(KernelWriter& writer, const ComplexArray& signal, const ComplexArray& roots,
                  const Expr& size) {
  loop::Builder& builder = writer.builder;
  const Counter source(builder, 0);
  const Counter stride(builder, 1);
  const Counter rest(builder, size);
  const auto make_pass = [&](int radix, bool is_first) {
    const Expr from = source.value();
    const Expr to = 2 * signal.plane - from;
    rest.set(floor_div(rest.value(), radix));
    call_procedure(writer.library, builder, "fft_pass",
                   {{signal.buffer, from}, {signal.buffer, to}, {roots.buffer, 0}},
                   {as_any_size(builder, signal.plane), stride.value(), rest.value()},
                   [&](Procedure& procedure) {
                     const FftPass pass(procedure);
                     is_first ? pass.along_groups(radix) : pass.along_signals(radix);
                   });
    stride.set(stride.value() * radix);
    source.set(to);
  };

  // Large radices come first, so that the stride soon fills a vector. That of 8 takes 32 registers.
  std::vector<int> radices = {7, 5, 4, 3, 2};
  std::vector<int> first_radices = {4};
  if (complex_lanes(writer.library) >= 8) {
    radices.insert(radices.begin(), 8);
    first_radices.insert(first_radices.begin(), 8);
  }

  if (size.constant()) {
    const std::int64_t length = size.offset();
    std::int64_t left = length;
    for (const int radix : first_radices) {
      if (left < length || left % radix != 0) continue;
      make_pass(radix, /*is_first=*/true);
      left /= radix;
    }
    for (const int radix : radices) {
      int count = 0;
      for (; left > 1 && left % radix == 0; left /= radix) ++count;
      builder.repeat(count, [&](const Expr&) { make_pass(radix, /*is_first=*/false); });
    }
    return source.value();
  }
  for (const int radix : first_radices) {
    builder.when_less(stride.value(), 2, [&] {
      builder.when(is_multiple(builder, size, radix), [&] { make_pass(radix, /*is_first=*/true); });
    });
  }
  for (const int radix : radices) {
    loop_while(
        builder, [&] { return is_multiple(builder, rest.value(), radix); },
        [&] { make_pass(radix, /*is_first=*/false); });
  }
  return source.value();
}

}  // namespace plait::schedule::cpu
