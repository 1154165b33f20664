#include "schedule/cpu/gemm/tile_steps.hpp"

#include <algorithm>
#include <utility>

#include "ir/packed/activation_limits.hpp"
#include "target/integer_dots.hpp"

namespace plait::schedule::cpu {
namespace {

static_assert(unroll_factor % ir::steps_in_a_group == 0, "A block of K must hold whole groups");

loop::Dot choose_dot(const PanelFormat& format, const IntegerDots& dots) {
  if (!format.is_scaled() || format.left == DType::i16) {
    return {format.left.value_or(DType::i16)};
  }
  // An i16 holds a pair of products by 7-bit codes, but `dots_in_halves` pairs only of 4-bit ones.
  const int bits = format.weights->bits;
  return {dots.code_dtype, bits <= 7, bits <= 4 && dots.sums_in_halves};
}

}  // namespace

TileSteps::TileSteps(loop::Builder& builder, const Microkernel& kind, const Target& target,
                     const KnownOfCall& known, Sizes sizes)
    : builder_(builder),
      kind_(kind),
      known_(known),
      sizes_(std::move(sizes)),
      lanes_(target.lanes(kind.dtype)),
      dot_(choose_dot(kind.format, integer_dots(target))),
      unroll_(steps_in_an_iteration()),
      prefetcher_(builder, kind, known, sizes_.ahead, sizes_.tiles, sizes_.length,
                  sizes_.step_stride, unroll_) {}

/// With a stride that is known only at run time, each unrolled step would take a register for
/// each row. A step of words or of interleaved bytes is long enough as it is.
int TileSteps::steps_in_an_iteration() const {
  const PanelFormat& format = kind_.format;
  if (format.has_limits()) return ir::steps_in_a_group;
  if (!format.is_scaled() && known_.length) {
    int steps = known_.stride ? unroll_factor : 1;
    while (*known_.length % steps != 0) --steps;
    return steps;
  }
  if (!format.is_scaled()) return known_.stride && format.group == 1 ? unroll_factor : 1;
  if (known_.length) return static_cast<int>(*known_.length);
  return std::max((dot_.in_halves ? dots_in_halves : unroll_factor) / format.parts(), 1);
}

/// Of those, for a tile of that `height`.
int TileSteps::steps_unrolled(int height) const {
  if (height == 1) return unroll_;
  // Short tiles are rare, unless there are no others, and would take long to compile.
  if (2 * height <= kind_.height) return 1;
  // Unless a short block stays a loop, LLVM works through it row by row, and runs out of
  // registers.
  const bool stays_a_loop = (known_.length && kind_.format.is_scaled()) || dot_.in_halves;
  return stays_a_loop ? std::max(std::min(unroll_ / 2, 2 / kind_.format.parts()), 1) : unroll_;
}

void TileSteps::for_each_iteration(const TileSegment& segment,
                                   const std::function<void(const Expr&)>& body) const {
  builder_.repeat(builder_.let(floor_div(sizes_.length, unroll_)), [&](const Expr& iteration) {
    for (const loop::Buffer& panel : segment.prefetched) {
      prefetcher_.at_iteration(panel, iteration);
    }
    // Every other step is enough, as two tiles in a row share a cache line and take turns.
    for (int step = 0; segment.upcoming && step < unroll_; step += 2) {
      const auto& [start, stride] = *segment.upcoming;
      builder_.emit(loop::Prefetch{{start, (iteration * unroll_ + step) * stride}});
    }
    body(iteration);
  });
}

void TileSteps::add_segment(const TileSums& sums, const TileSegment& segment) const {
  const int unroll = steps_unrolled(static_cast<int>(sums.size()));
  for_each_iteration(segment, [&](const Expr& iteration) {
    through_halves(sums, [&](const TileSums& partial) {
      builder_.repeat(unroll_ / unroll, [&](const Expr& part) {
        for (int i = 0; i < unroll; ++i)
          emit_step(partial, segment, iteration * unroll_ + part * unroll + i);
      });
    });
  });
  if (known_.is_plain || unroll_ == 1 || kind_.format.is_scaled()) return;
  builder_.repeat(floor_div(sizes_.length, unroll_) * unroll_, sizes_.length,
                  [&](const Expr& step) { emit_step(sums, segment, step); });
}

/// Has `add` add to `sums`, by way of i16 if the dot products give those.
void TileSteps::through_halves(const TileSums& sums,
                               const std::function<void(const TileSums&)>& add) const {
  if (!dot_.in_halves) return add(sums);
  const Register zero = builder_.literal(traits(DType::i32).zero, lanes_);
  TileSums halves = sums;
  for (auto& row : halves) {
    for (Register& x : row) x = builder_.variable(zero);
  }
  add(halves);
  const Register ones = builder_.literal(zero, 0x00010001);
  for (std::size_t row = 0; row < sums.size(); ++row) {
    for (std::size_t i = 0; i < sums[row].size(); ++i) {
      builder_.assign(sums[row][i], builder_.dot({DType::i16}, sums[row][i], halves[row][i], ones));
    }
  }
}

void TileSteps::emit_step(const TileSums& sums, const TileSegment& segment,
                          const Expr& step) const {
  for (std::size_t panel = 0; panel < segment.readers.size(); ++panel) {
    prefetcher_.at_step(segment.prefetched[panel], step);
    kind_.format.left ? add_dots(sums, segment, panel, step)
                      : add_outer_products(sums, segment, panel, step);
  }
}

/// Of a column of the rows and a row of the panel; for words, several of each.
void TileSteps::add_outer_products(const TileSums& sums, const TileSegment& segment,
                                   std::size_t panel, const Expr& step) const {
  const std::vector<Register> stored = segment.readers[panel].load(step);
  for (int part = 0; part < kind_.format.group; ++part) {
    const std::vector<Register> right = segment.readers[panel].decode(stored, step, part);
    for (std::size_t row = 0; row < sums.size(); ++row) {
      const Register left =
          load_left(segment.rows[row], (step * kind_.format.group + part) * sizes_.stride);
      for (std::size_t i = 0; i < right.size(); ++i) {
        const Register sum = sums[row][panel * right.size() + i];
        builder_.assign(sum, builder_.multiply_add(left, right[i], sum));
      }
    }
  }
}

/// The elements of one step, repeated to fill a vector.
Register TileSteps::load_left(loop::Buffer row, const Expr& offset) const {
  const int split = kind_.format.split;
  if (split == 1) return builder_.load({row, offset}, lanes_);
  const Register elements = builder_.load({row, offset + builder_.lanes(split)}, split);
  std::vector<int> repeated(lanes_);
  for (int lane = 0; lane < lanes_; ++lane) repeated[lane] = lane % split;
  return builder_.shuffle(elements, elements, std::move(repeated));
}

void TileSteps::add_dots(const TileSums& sums, const TileSegment& segment, std::size_t panel,
                         const Expr& step) const {
  const int parts = kind_.format.parts();
  const std::vector<Register> stored = segment.readers[panel].load(step);
  for (int part = 0; part < parts; ++part) {
    std::vector<Register> right = segment.readers[panel].decode(stored, step, part);
    for (Register& x : right) {
      if (x.dtype == DType::u32) x = builder_.bitcast(x, DType::i32);
    }
    for (std::size_t row = 0; row < sums.size(); ++row) {
      const loop::Buffer words = builder_.alias(DType::i32, {segment.rows[row], 0});
      const Register left = builder_.load({words, step * parts + part}, lanes_);
      for (std::size_t i = 0; i < right.size(); ++i) {
        const Register sum = sums[row][panel * right.size() + i];
        // The operand that may be unsigned comes first.
        builder_.assign(sum, kind_.format.is_scaled() ? builder_.dot(dot_, sum, right[i], left)
                                                      : builder_.dot(dot_, sum, left, right[i]));
      }
    }
  }
}

}  // namespace plait::schedule::cpu
