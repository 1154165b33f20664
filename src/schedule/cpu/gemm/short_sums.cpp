#include "schedule/cpu/gemm/short_sums.hpp"

#include "ir/packed/activation_limits.hpp"

namespace plait::schedule::cpu {
namespace {

using ir::steps_in_a_group;
using loop::Register;

constexpr loop::Dot pairs_in_halves = {DType::u8, /*pairs_fit=*/true, /*in_halves=*/true};
constexpr loop::Dot pairs_in_words = {DType::u8, /*pairs_fit=*/true};
constexpr std::int32_t one_in_each_half = 0x00010001;
constexpr std::int32_t low_byte_of_each_half = 0x00ff00ff;

class ShortSums {
 public:
  ShortSums(loop::Builder& builder, const ShortSumTile& tile, const Expr& group)
      : builder_(builder), tile_(tile), group_(group) {}

  void emit() {
    const Register largest = largest_activation();
    for (panel_ = 0; panel_ < std::ssize(tile_.readers); ++panel_) {
      const auto is_within = [&](int table) {
        const auto& [limits, first] = tile_.limits[panel_][table];
        return builder_.compare(CompareOp::less_equal, largest,
                                builder_.load({limits, first + group_}));
      };
      builder_.when(
          is_within(0), [&] { add_in_halves(); },
          [&] { builder_.when(is_within(1), [&] { add_by_pairs(); }, [&] { add_widened(); }); });
    }
  }

 private:
  /// For each step, its vectors.
  using Weights = std::vector<std::vector<Register>>;

  Register largest_activation() {
    const Expr bytes = group_ * ir::bytes_in_a_group + builder_.lanes(ir::bytes_in_a_group);
    Register largest = builder_.load({tile_.left(0), bytes}, ir::bytes_in_a_group);
    for (int row = 1; row < tile_.height; ++row) {
      largest = builder_.binary(BinaryOp::max, largest,
                                builder_.load({tile_.left(row), bytes}, ir::bytes_in_a_group));
    }
    return builder_.reduce_lanes(BinaryOp::max, largest);
  }

  /// Five multiplications for each vector of sums.
  void add_in_halves() {
    const Weights weights = load_weights();
    for (int row = 0; row < tile_.height; ++row) {
      const std::vector<Register> words = load_words(row);
      for (int i = 0; i < std::ssize(weights.front()); ++i) {
        const Register halves = add_dots(pairs_in_halves, in_each_lane(0), words, weights, i);
        update_sum(row, i, [&](Register sum) {
          return builder_.dot({DType::i16}, sum, halves, in_each_lane(one_in_each_half));
        });
      }
    }
  }

  /// Eight.
  void add_by_pairs() {
    const Weights weights = load_weights();
    builder_.repeat(tile_.height, [&](const Expr& row) {
      add_to_row(pairs_in_words, row, load_words(row), weights);
    });
  }

  /// Eight too, but both operands must first be widened: the even bytes, and then the odd ones.
  void add_widened() {
    for (const int shift : {0, 8}) {
      Weights weights = load_weights();
      for (std::vector<Register>& step : weights) {
        for (Register& x : step) {
          x = builder_.dot(pairs_in_halves, in_each_lane(0),
                           in_each_lane(one_in_each_half << shift), x);
        }
      }
      builder_.repeat(tile_.height, [&](const Expr& row) {
        std::vector<Register> words = load_words(row);
        for (Register& x : words) {
          x = builder_.binary(BinaryOp::shift_right, x, in_each_lane(shift));
          x = builder_.binary(BinaryOp::bit_and, x, in_each_lane(low_byte_of_each_half));
        }
        add_to_row({DType::i16}, row, words, weights);
      });
    }
  }

  void add_to_row(const loop::Dot& dot, const Expr& row, const std::vector<Register>& words,
                  const Weights& weights) {
    for (int i = 0; i < std::ssize(weights.front()); ++i) {
      update_sum(row, i, [&](Register sum) { return add_dots(dot, sum, words, weights, i); });
    }
  }

  Register add_dots(const loop::Dot& dot, Register sum, const std::vector<Register>& words,
                    const Weights& weights, int vector) {
    for (int step = 0; step < steps_in_a_group; ++step) {
      sum = builder_.dot(dot, sum, words[step], weights[step][vector]);
    }
    return sum;
  }

  void update_sum(const Expr& row, int vector, const std::function<Register(Register)>& update) {
    const loop::Address place = tile_.sum(row, panel_, vector);
    builder_.store(place, update(builder_.load(place, tile_.lanes)));
  }

  Weights load_weights() {
    Weights weights(steps_in_a_group);
    for (int step = 0; step < steps_in_a_group; ++step) {
      weights[step] = tile_.readers[panel_].load(group_ * steps_in_a_group + step);
    }
    return weights;
  }

  /// For each step, the four activations of `row` in every lane.
  std::vector<Register> load_words(const Expr& row) {
    const loop::Buffer all = builder_.alias(DType::i32, {tile_.left(row), 0});
    std::vector<Register> words(steps_in_a_group);
    for (int step = 0; step < steps_in_a_group; ++step) {
      words[step] = builder_.load({all, group_ * steps_in_a_group + step}, tile_.lanes);
    }
    return words;
  }

  Register in_each_lane(std::int32_t word) {
    return builder_.literal(Scalar::from_double(DType::i32, word), tile_.lanes);
  }

  loop::Builder& builder_;
  const ShortSumTile& tile_;
  const Expr& group_;
  int panel_ = 0;
};

}  // namespace

void add_short_sums(loop::Builder& builder, const ShortSumTile& tile, const Expr& group) {
  ShortSums(builder, tile, group).emit();
}

}  // namespace plait::schedule::cpu
