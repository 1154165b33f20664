#include "schedule/cpu/winograd/line_transform.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "schedule/cpu/transposition.hpp"

namespace plait::schedule::cpu {
namespace {

/// A loop over fewer would spend a tenth of a layer's time on its own bookkeeping. Over more, one
/// helper serves all layers.
constexpr std::int64_t most_unrolled_channels = 32;

class LineTransformer {
 public:
  LineTransformer(const ir::Matrix& matrix, int lanes, bool measures,
                  std::optional<std::int64_t> channels)
      : matrix_(matrix),
        lanes_(lanes),
        measures_(measures),
        known_channels_(channels),
        lane_(builder_.lanes(lanes)) {}

  loop::Routine emit(std::string name) {
    builder_.repeat(lines_, [&](const Expr& line) { transform_line(line); });
    std::vector<loop::Buffer> buffers = {from_, to_};
    if (measures_) buffers.push_back(magnitudes_);
    return {.kind = loop::Routine::Kind::helper,
            .name = std::move(name),
            .buffers = std::move(buffers),
            .integers = {lines_, channels_, from_line_, from_pixel_, to_line_, to_pixel_},
            .body = builder_.finish()};
  }

 private:
  struct Term {
    double factor;
    Register x;
  };

  void transform_line(const Expr& line) {
    std::vector<Register> largest(measures_ ? matrix_.front().size() : 0);
    for (Register& x : largest)
      x = builder_.variable(builder_.literal(traits(DType::i32).zero, lanes_));
    const Expr channels = known_channels_ ? Expr(*known_channels_) : channels_;
    const auto body = [&](const Expr& vector) {
      const Expr channel = builder_.let(min(vector * lanes_, channels - lanes_));
      const loop::Buffer from = builder_.alias(DType::f32, {from_, line * from_line_ + channel});
      const loop::Buffer to = builder_.alias(DType::f32, {to_, line * to_line_ + channel});
      std::vector<Register> pixels(matrix_.front().size());
      for (int i = 0; i < std::ssize(pixels); ++i) {
        pixels[i] = builder_.load({from, from_pixel_ * Expr(i) + lane_}, lanes_);
        if (measures_) measure(largest[i], pixels[i]);
      }
      for (int i = 0; i < std::ssize(matrix_); ++i) {
        builder_.store({to, to_pixel_ * Expr(i) + lane_}, weighted_sum(matrix_[i], pixels));
      }
    };
    if (known_channels_) {
      for (int i = 0; i * lanes_ < *known_channels_; ++i) body(i);
    } else {
      builder_.repeat(ceil_div(channels, lanes_), body);
    }
    if (measures_) store_magnitudes(line, largest);
  }

  void measure(Register largest, Register x) {
    const Register bits =
        builder_.binary(BinaryOp::bit_and, builder_.bitcast(x, DType::i32),
                        builder_.literal(largest, std::numeric_limits<std::int32_t>::max()));
    builder_.assign(largest, builder_.binary(BinaryOp::max, largest, bits));
  }

  void store_magnitudes(const Expr& line, std::vector<Register> largest) {
    largest.resize(magnitudes_in_a_line, largest.back());
    const Expr lane = builder_.lanes(4);
    for (int i = 0; i < magnitudes_in_a_line; i += 4) {
      builder_.store({magnitudes_, line * magnitudes_in_a_line + i + lane},
                     reduce_four(builder_, BinaryOp::max,
                                 {largest[i], largest[i + 1], largest[i + 2], largest[i + 3]}));
    }
  }

  /// The points come in pairs, `a` and `-a`. So rows of the matrix have equal parts, which LLVM
  /// computes once: for the outputs, the sum or the difference of two neighbours; for the inputs,
  /// the terms at even positions, and those at odd ones.
  Register weighted_sum(const std::vector<double>& factors, const std::vector<Register>& x) {
    std::vector<Term> parts;
    std::array<std::vector<Term>, 2> by_parity;
    for (std::size_t i = 0; i < x.size(); ++i) {
      if (factors[i] == 0) continue;
      const bool is_a_pair = matrix_.size() < x.size() && i + 1 < x.size() &&
                             std::abs(factors[i]) == std::abs(factors[i + 1]);
      if (is_a_pair) {
        parts.push_back(sum_of({{factors[i], x[i]}, {factors[i + 1], x[i + 1]}}));
        ++i;
      } else {
        by_parity[i % 2].push_back({factors[i], x[i]});
      }
    }
    for (const std::vector<Term>& terms : by_parity) {
      if (!terms.empty()) parts.push_back(sum_of(terms));
    }
    // The sum starts from a part that needs no multiplication, if there is one.
    const auto plain = std::ranges::find(parts, 1.0, &Term::factor);
    if (plain != parts.end()) std::swap(*plain, parts.back());
    const Term last = parts.back();
    parts.pop_back();
    return added(last.factor == 1 ? last.x : times(last), parts, 1);
  }

  /// With the last one's factor taken out, which spares a multiplication.
  Term sum_of(std::vector<Term> terms) {
    const Term last = terms.back();
    terms.pop_back();
    return {last.factor, added(last.x, terms, last.factor)};
  }

  Register added(Register sum, const std::vector<Term>& terms, double divisor) {
    for (const auto& [undivided, x] : terms) {
      const double factor = undivided / divisor;
      sum = std::abs(factor) == 1
                ? builder_.binary(factor == 1 ? BinaryOp::add : BinaryOp::sub, sum, x)
                : builder_.multiply_add(x, builder_.literal(x, factor), sum);
    }
    return sum;
  }

  Register times(const Term& term) {
    return builder_.binary(BinaryOp::mul, term.x, builder_.literal(term.x, term.factor));
  }

  const ir::Matrix& matrix_;
  int lanes_;
  bool measures_;
  std::optional<std::int64_t> known_channels_;
  loop::Builder builder_;
  Expr lane_;
  loop::Buffer from_ = builder_.new_buffer(DType::f32);
  loop::Buffer to_ = builder_.new_buffer(DType::f32);
  loop::Buffer magnitudes_ = builder_.new_buffer(DType::i32);
  Symbol lines_ = Symbol::extent("lines");
  Symbol channels_ = Symbol::extent("channels");
  Symbol from_line_ = Symbol::extent("from_line");
  Symbol from_pixel_ = Symbol::extent("from_pixel");
  Symbol to_line_ = Symbol::extent("to_line");
  Symbol to_pixel_ = Symbol::extent("to_pixel");
};

}  // namespace

int lanes_within(const Target& target, const Expr& channels) {
  int lanes = target.lanes(DType::f32);
  while (lanes > 1 && !prove_less_equal(lanes, channels)) lanes /= 2;
  return lanes;
}

void transform_lines(KernelWriter& writer, const ir::Matrix& matrix, int count,
                     const Expr& channels, const PixelLines& from, const PixelLines& to,
                     const std::optional<loop::Address>& magnitudes) {
  const int lanes = lanes_within(writer.library.target(), channels);
  const std::optional<std::int64_t> known =
      prove_less_equal(channels, most_unrolled_channels) ? channels.constant() : std::nullopt;
  // The shape stands for the matrix: a new tiling must have shapes that no other has.
  const std::string name =
      fmt::format("transform_{}_to_{}_in_{}_of_{}{}", matrix.front().size(), matrix.size(), lanes,
                  known ? std::to_string(*known) : "any", magnitudes ? "_measuring" : "");
  const int routine = writer.library.helper(name, [&] {
    return LineTransformer(matrix, lanes, magnitudes.has_value(), known).emit(name);
  });
  std::vector<loop::Address> buffers = {from.start, to.start};
  if (magnitudes) buffers.push_back(*magnitudes);
  writer.builder.emit(loop::Call{
      routine,
      std::move(buffers),
      {count, channels, from.line_stride, from.pixel_stride, to.line_stride, to.pixel_stride}});
}

}  // namespace plait::schedule::cpu
