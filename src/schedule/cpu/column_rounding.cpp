#include "schedule/cpu/column_rounding.hpp"

#include <fmt/format.h>

#include <limits>

#include "schedule/cpu/algorithms/procedures.hpp"
#include "schedule/cpu/rounding.hpp"

namespace plait::schedule::cpu {
namespace {

/// So many sums of squares hide the latency of a multiply-add.
constexpr int independent_rows = 4;

/// The helper, which computes for some columns of the stage what the composite's body does, but for
/// the last bits of a norm.
class ColumnRounder {
 public:
  ColumnRounder(std::int64_t block_size, int columns, bool is_right, int lanes)
      : size_(block_size),
        columns_(columns),
        is_right_(is_right),
        lanes_(lanes),
        lane_(builder_.lanes(lanes)) {}

  loop::Routine emit(std::string name) {
    builder_.repeat(columns_ / lanes_, [&](const Expr& vector) {
      builder_.store({scales_, vector * lanes_ + lane_}, scale_of(vector * lanes_ + lane_));
    });
    store_words();
    return {.kind = loop::Routine::Kind::helper,
            .name = std::move(name),
            .buffers = {stage_, words_, scales_},
            .body = builder_.finish()};
  }

 private:
  /// Nearly always f32 holds the squares. If in any lane it does not, they are summed again in f64.
  Register scale_of(const Expr& column) {
    const auto filled = [&](double x) {
      return builder_.literal(Scalar::from_double(DType::f32, x), lanes_);
    };
    std::vector<Register> sums(independent_rows);
    // Subnormal sums are slow on some CPUs.
    for (Register& sum : sums) sum = builder_.variable(filled(std::numeric_limits<float>::min()));
    const Register largest = builder_.variable(filled(0));
    builder_.repeat(size_ / independent_rows, [&](const Expr& group) {
      std::optional<Register> peak;
      for (int i = 0; i < independent_rows; ++i) {
        const Register x = builder_.unary(UnaryOp::abs, load(group * independent_rows + i, column));
        builder_.assign(sums[i], builder_.multiply_add(x, x, sums[i]));
        peak = peak ? greater(builder_, *peak, x) : x;
      }
      builder_.assign(largest, greater(builder_, *peak, largest));
    });
    Register squares = sums.front();
    for (int i = 1; i < independent_rows; ++i) {
      squares = builder_.binary(BinaryOp::add, squares, sums[i]);
    }
    const double norm = is_right_ ? ir::right_norm : ir::left_norm;
    const Register scale =
        builder_.variable(with(BinaryOp::mul, builder_.unary(UnaryOp::sqrt, squares), 1 / norm));
    builder_.when(any_lane(builder_, is_out_of_range(squares, largest)), [&] {
      const Register wide = builder_.variable(builder_.literal(traits(DType::f64).zero, lanes_));
      builder_.repeat(size_, [&](const Expr& row) {
        const Register x = builder_.cast(load(row, column), DType::f64);
        builder_.assign(wide, builder_.multiply_add(x, x, wide));
      });
      const Register exact = with(BinaryOp::div, builder_.unary(UnaryOp::sqrt, wide), norm);
      builder_.assign(scale, builder_.select(is_out_of_range(squares, largest),
                                             builder_.cast(exact, DType::f32), scale));
    });
    const Register least = with(BinaryOp::div, largest, std::numeric_limits<std::int16_t>::max());
    return normal_or_nan(builder_, greater(builder_, least, scale));
  }

  /// Zeros are common, and any scale suits them.
  Register is_out_of_range(Register squares, Register largest) {
    const auto is = [&](Register x, CompareOp op, double y) {
      return builder_.compare(op, x, builder_.literal(x, y));
    };
    const Register is_small = is(squares, CompareOp::less, least_exact_squares);
    const Register is_tiny =
        builder_.binary(BinaryOp::bit_and, is_small, is(largest, CompareOp::greater, 0));
    return builder_.binary(BinaryOp::bit_or, is_tiny,
                           is(squares, CompareOp::greater, std::numeric_limits<float>::max()));
  }

  void store_words() {
    std::vector<Register> factors;
    for (int column = 0; column < columns_; column += lanes_) {
      const Register scale = builder_.load({scales_, column + lane_}, lanes_);
      factors.push_back(builder_.binary(BinaryOp::div, builder_.literal(scale, 1), scale));
    }
    const int stride = is_right_ ? columns_ : stage_columns;
    builder_.repeat(size_ / 2, [&](const Expr& step) {
      for (int column = 0; column < columns_; column += lanes_) {
        const auto bits_of = [&](const Expr& row) {
          return rounded_bits(builder_, load(row, column + lane_), factors[column / lanes_]);
        };
        const Register low = with(BinaryOp::bit_and, bits_of(2 * step), 0xffff);
        const Register high = with(BinaryOp::shift_left, bits_of(2 * step + 1), 16);
        builder_.store({words_, step * stride + column + lane_},
                       builder_.binary(BinaryOp::bit_or, low, high));
      }
    });
  }

  Register load(const Expr& row, const Expr& column) {
    return builder_.load({stage_, row * stage_columns + column}, lanes_);
  }

  Register with(BinaryOp op, Register x, double y) {
    return builder_.binary(op, x, builder_.literal(x, y));
  }

  std::int64_t size_;
  int columns_;
  bool is_right_;
  int lanes_;
  loop::Builder builder_;
  Expr lane_;

  loop::Buffer stage_ = builder_.new_buffer(DType::f32);
  loop::Buffer words_ = builder_.new_buffer(DType::i32);
  loop::Buffer scales_ = builder_.new_buffer(DType::f32);
};

}  // namespace

void round_columns(KernelWriter& writer, const ir::TileRounding& rounding, int columns,
                   const loop::Address& block, const loop::Address& words,
                   const loop::Address& scales) {
  const bool is_right = rounding.panel_width.has_value();
  const int lanes = writer.library.target().lanes(DType::f32);
  const std::string name = fmt::format("round_{}_by_{}_to_{}", rounding.block_size, columns,
                                       is_right ? "panel" : "words");
  const int helper = writer.library.helper(name, [&] {
    return ColumnRounder(rounding.block_size, columns, is_right, lanes).emit(name);
  });
  writer.builder.emit(loop::Call{helper, {block, words, scales}, {}});
}

}  // namespace plait::schedule::cpu
