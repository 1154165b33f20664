// Determinants and inverses, by elimination with partial pivoting. Each task takes whole matrices
// into scratch memory, and its vectors run along their rows. Products are rounded before they are
// subtracted, so that rows which are multiples of each other cancel exactly.

#include <limits>

#include "schedule/cpu/algorithms/algorithms.hpp"
#include "schedule/cpu/algorithms/procedures.hpp"
#include "schedule/cpu/tasks.hpp"

namespace plait::schedule::cpu {
namespace {

class Elimination {
 public:
  /// A row has room for `copies` times the matrix's columns.
  Elimination(KernelWriter& writer, int copies)
      : writer_(writer),
        builder_(writer.builder),
        operand_(writer.kernel.anchor.value().operand(0)),
        size_(operand_.shape().back()),
        matrices_(ir::first_of(operand_.shape(), operand_.rank() - 2)),
        lanes_(lanes_for(max(size_, 2), writer.library.target().lanes(DType::f64))),
        // An odd number of vectors spreads a column over the cache's sets.
        stride_(writer.on_host((floor_div(ceil_div(size_ * copies, lanes_), 2) * 2 + 1) * lanes_)),
        boxes_(share_out(writer, matrices_, size_ * size_ * 8)),
        rows_(scratch_for_task(writer, DType::f64, size_ * stride_, boxes_.tasks)),
        origins_(scratch_for_task(writer, DType::i64, 2 * size_, boxes_.tasks)),
        lane_(builder_.lanes(lanes_)) {}

  /// The product of the pivots of Gaussian elimination.
  Expr determinants() const {
    for_each_point(builder_, matrices_, boxes_.ranges, [&](const Index& matrix) {
      load(matrix, size_);
      const Register product = builder_.variable(number(1));
      builder_.repeat(size_, [&](const Expr& k) {
        const Range vectors = {floor_div(k, lanes_), ceil_div(size_, lanes_)};
        const Expr best = best_row(k);
        swap_rows(k, best, vectors);
        const Register pivot = element(k, k);
        const Register factor =
            builder_.select(is_less(builder_, k, best), builder_.unary(UnaryOp::neg, pivot), pivot);
        builder_.assign(product, builder_.binary(BinaryOp::mul, product, factor));
        const Register divisor = builder_.select(is_zero(pivot), number(1), pivot);
        builder_.repeat(k + 1, size_, [&](const Expr& row) { subtract(row, k, divisor, vectors); });
      });
      Evaluator(writer_).finish_anchor(matrix, product);
    });
    return boxes_.tasks;
  }

  /// Gauss-Jordan elimination beside the identity, whose columns are taken in the order of the
  /// pivots. Step `k` then changes only the columns from `k` to `size + k`.
  Expr inverses() const {
    for_each_point(builder_, matrices_, boxes_.ranges, [&](const Index& matrix) {
      load(matrix, 2 * size_);
      builder_.repeat(
          size_, [&](const Expr& row) { builder_.store({origins_, row}, builder_.index(row)); });
      const Register is_singular = builder_.variable(builder_.literal(traits(DType::boolean).zero));
      builder_.repeat(size_, [&](const Expr& k) {
        const Register pivot = gauss_jordan_step(k);
        builder_.assign(is_singular,
                        builder_.binary(BinaryOp::bit_or, is_singular, is_zero(pivot)));
      });
      store_inverse(matrix, is_singular);
    });
    return boxes_.tasks;
  }

 private:
  [[nodiscard]] Register number(double value) const {
    return builder_.literal(Scalar::from_double(DType::f64, value));
  }
  [[nodiscard]] Register is_zero(Register x) const {
    return builder_.compare(CompareOp::equal, x, number(0));
  }
  [[nodiscard]] Register element(const Expr& row, const Expr& column) const {
    return builder_.load({rows_, row * stride_ + column});
  }
  [[nodiscard]] loop::Address place(const Expr& row, const Expr& vector) const {
    return {rows_, row * stride_ + vector * lanes_ + lane_};
  }

  /// Zeros follow each row, up to `columns`.
  void load(const Index& matrix, const Expr& columns) const {
    builder_.repeat(size_, [&](const Expr& row) {
      for_each_vector(builder_, size_, lanes_, [&](const Expr& column, const Strip& strip) {
        Register x =
            Evaluator(writer_).within(strip).evaluate(operand_, ir::joined(matrix, {row, column}));
        if (strip.mask) x = builder_.select(*strip.mask, x, number(0));
        builder_.store({rows_, row * stride_ + column}, x);
      });
      builder_.repeat(ceil_div(size_, lanes_), ceil_div(columns, lanes_),
                      [&](const Expr& vector) { builder_.store(place(row, vector), number(0)); });
    });
  }

  /// The row from `k` on with the largest element in column `k`. As integers, NaN is the largest.
  [[nodiscard]] Expr best_row(const Expr& k) const {
    const Register best = builder_.variable(builder_.index(k));
    const Register largest = builder_.variable(builder_.index(-1));
    builder_.repeat(k, size_, [&](const Expr& row) {
      const Register size =
          builder_.bitcast(builder_.unary(UnaryOp::abs, element(row, k)), DType::i64);
      const Register wins = builder_.compare(CompareOp::greater, size, largest);
      builder_.assign(best, builder_.select(wins, builder_.index(row), best));
      builder_.assign(largest, builder_.select(wins, size, largest));
    });
    return builder_.bind(best, {.lowest = 0});
  }

  void swap(const loop::Address& a, const loop::Address& b, int lanes) const {
    const Register first = builder_.load(a, lanes);
    builder_.store(a, builder_.load(b, lanes));
    builder_.store(b, first);
  }

  void swap_rows(const Expr& a, const Expr& b, const Range& vectors) const {
    builder_.repeat(vectors.begin, vectors.end,
                    [&](const Expr& vector) { swap(place(a, vector), place(b, vector), lanes_); });
  }

  /// Takes from `row` the multiple of row `k` that clears its column `k`.
  void subtract(const Expr& row, const Expr& k, Register pivot, const Range& vectors) const {
    const Register factor =
        builder_.splat(builder_.binary(BinaryOp::div, element(row, k), pivot), lanes_);
    builder_.repeat(vectors.begin, vectors.end, [&](const Expr& vector) {
      const Register part =
          builder_.binary(BinaryOp::mul, factor, builder_.load(place(k, vector), lanes_));
      const loop::Address own = place(row, vector);
      builder_.store(own, builder_.binary(BinaryOp::sub, builder_.load(own, lanes_), part));
    });
  }

  /// Gives the pivot.
  [[nodiscard]] Register gauss_jordan_step(const Expr& k) const {
    const Range vectors = {floor_div(k, lanes_), ceil_div(size_ + k + 1, lanes_)};
    const Expr best = best_row(k);
    swap_rows(k, best, vectors);
    swap({origins_, k}, {origins_, best}, 1);
    builder_.store({rows_, k * stride_ + size_ + k}, number(1));
    const Register pivot = element(k, k);
    builder_.repeat(size_ - 1, [&](const Expr& other) {
      const Expr row = builder_.let(other + min(max(other + 1 - k, 0), 1));
      subtract(row, k, pivot, vectors);
    });
    builder_.repeat(vectors.begin, vectors.end, [&](const Expr& vector) {
      const loop::Address own = place(k, vector);
      builder_.store(own, builder_.binary(BinaryOp::div, builder_.load(own, lanes_), pivot));
    });
    return pivot;
  }

  void store_inverse(const Index& matrix, Register is_singular) const {
    const loop::Buffer steps = builder_.alias(DType::i64, {origins_, size_});
    builder_.repeat(size_, [&](const Expr& k) {
      builder_.store({steps, load_position(builder_, {origins_, k})}, builder_.index(k));
    });
    const Register nan = number(std::numeric_limits<double>::quiet_NaN());
    for_each_point(builder_, {size_, size_}, [&](const Index& at) {
      const Register x = element(at[0], size_ + load_position(builder_, {steps, at[1]}));
      Evaluator(writer_).finish_anchor(ir::joined(matrix, at),
                                       builder_.select(is_singular, nan, x));
    });
  }

  KernelWriter& writer_;
  loop::Builder& builder_;
  Value operand_;
  Expr size_;
  Shape matrices_;
  int lanes_;
  Expr stride_;
  Boxes boxes_;
  loop::Buffer rows_;
  /// Which of the matrix's rows each row was at first.
  loop::Buffer origins_;
  Expr lane_;
};

}  // namespace

Expr emit_determinants(KernelWriter& writer) { return Elimination(writer, 1).determinants(); }
Expr emit_inverses(KernelWriter& writer) { return Elimination(writer, 2).inverses(); }

}  // namespace plait::schedule::cpu
