// Determinants and inverses, by elimination with partial pivoting. Each task takes whole matrices
// into scratch memory, and its vectors run along their rows. Products are rounded before they are
// subtracted, so that rows which are multiples of each other cancel exactly.
//
// The steps whose columns share a vector are a panel. In a large matrix each step changes only that
// vector, and the rest of a row takes the whole panel's steps in one pass, with the same result.

#include <algorithm>
#include <limits>

#include "schedule/cpu/algorithms/algorithms.hpp"
#include "schedule/cpu/algorithms/procedures.hpp"
#include "schedule/cpu/tasks.hpp"

namespace plait::schedule::cpu {
namespace {

/// A smaller matrix stays in level 1, and its steps change whole rows at once.
constexpr int least_size_for_panels = 40;

class Elimination {
 public:
  /// A row has room for `copies` times the matrix's columns.
  Elimination(KernelWriter& writer, int copies)
      : writer_(writer),
        builder_(writer.builder),
        operand_(writer.kernel.anchor.value().operand(0)),
        size_(operand_.shape().back()),
        matrices_(ir::first_of(operand_.shape(), operand_.rank() - 2)),
        lanes_(lanes_for(max(size_, 2), std::max(writer.library.target().lanes(DType::f64), 4))),
        // An odd number of vectors spreads a column over the cache's sets.
        stride_(writer.on_host((floor_div(ceil_div(size_ * copies, lanes_), 2) * 2 + 1) * lanes_)),
        boxes_(share_out(writer, matrices_, size_ * size_ * 8)),
        rows_(scratch_for_task(writer, DType::f64, size_ * stride_, boxes_.tasks)),
        origins_(scratch_for_task(writer, DType::i64, 2 * size_, boxes_.tasks)),
        factors_(scratch_for_task(writer, DType::f64, size_ * lanes_, boxes_.tasks)),
        pivot_rows_(scratch_for_task(writer, DType::f64, stride_ * lanes_, boxes_.tasks)),
        lane_(builder_.lanes(lanes_)) {}

  /// The product of the pivots of Gaussian elimination.
  Expr determinants() const {
    for_each_point(builder_, matrices_, boxes_.ranges, [&](const Index& matrix) {
      load(matrix, size_);
      const Register product = builder_.variable(number(1));
      const auto columns = [&](const Expr& /*steps*/) { return size_; };
      eliminate(columns, /*clears_above=*/false, [&](const Step& step) {
        const Register pivot = take_pivot(step);
        const Register factor = builder_.select(is_less(builder_, step.k, step.best),
                                                builder_.unary(UnaryOp::neg, pivot), pivot);
        builder_.assign(product, builder_.binary(BinaryOp::mul, product, factor));
        const Register divisor = builder_.select(is_zero(pivot), number(1), pivot);
        builder_.repeat(step.k + 1, size_, [&](const Expr& row) { subtract(row, step, divisor); });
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
      const auto columns = [&](const Expr& steps) { return size_ + steps; };
      eliminate(columns, /*clears_above=*/true, [&](const Step& step) {
        const Register pivot = gauss_jordan_step(step);
        builder_.assign(is_singular,
                        builder_.binary(BinaryOp::bit_or, is_singular, is_zero(pivot)));
      });
      store_inverse(matrix, is_singular);
    });
    return boxes_.tasks;
  }

 private:
  struct Step {
    Expr k;
    /// The row that has changed places with row `k`.
    Expr best;
    /// The vectors of a row that change now, and those that wait for the end of the panel.
    Range now;
    Range later;
  };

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

  /// Brings the best row to the top for each step. `columns` gives those in use after some steps.
  void eliminate(const std::function<Expr(const Expr&)>& columns, bool clears_above,
                 const std::function<void(const Step&)>& take_step) const {
    builder_.repeat(ceil_div(size_, lanes_), [&](const Expr& panel) {
      const Expr steps = builder_.let(min((panel + 1) * lanes_, size_));
      const Expr end = builder_.let(ceil_div(columns(steps), lanes_));
      const Expr is_small = max(min(least_size_for_panels - size_, 1), 0);
      // A last panel may be short.
      const Expr is_whole_row = max(is_small, min((panel + 1) * lanes_ - steps, 1));
      const Expr split = builder_.let(max(panel + 1, end * is_whole_row));
      builder_.repeat(panel * lanes_, steps, [&](const Expr& k) {
        const Expr best = best_row(k);
        builder_.repeat(panel, end, [&](const Expr& vector) {
          swap(place(k, vector), place(best, vector), lanes_);
        });
        take_step({k, best, {panel, split}, {split, end}});
      });
      when_deferring({split, end}, [&] {
        builder_.repeat(clears_above ? 0 : steps, size_,
                        [&](const Expr& row) { catch_up(row, lanes_, {split, end}); });
      });
    });
  }

  void when_deferring(const Range& later, const std::function<void()>& body) const {
    builder_.when_less(least_size_for_panels - 1, size_,
                       [&] { builder_.when_less(later.begin, later.end, body); });
  }

  [[nodiscard]] loop::Address pivot_row(const Expr& step, const Expr& vector) const {
    return {pivot_rows_, (vector * lanes_ + step) * lanes_ + lane_};
  }

  [[nodiscard]] Register minus_product(Register x, Register factor,
                                       const loop::Address& row) const {
    const Register part = builder_.binary(BinaryOp::mul, factor, builder_.load(row, lanes_));
    return builder_.binary(BinaryOp::sub, x, part);
  }

  /// Applies `count` of the panel's steps, from the `first`, to some vectors of `row`.
  void catch_up(const Expr& row, int count, const Range& vectors, const Expr& first = 0) const {
    std::vector<Register> factors(count);
    for (int i = 0; i < count; ++i) {
      factors[i] = builder_.splat(builder_.load({factors_, row * lanes_ + first + i}), lanes_);
    }
    builder_.repeat(vectors.begin, vectors.end, [&](const Expr& vector) {
      Register x = builder_.load(place(row, vector), lanes_);
      for (int i = 0; i < count; ++i)
        x = minus_product(x, factors[i], pivot_row(first + i, vector));
      builder_.store(place(row, vector), x);
    });
  }

  /// Brings the pivot's row up to date, and keeps a copy for the rows that wait. Gives the pivot.
  [[nodiscard]] Register take_pivot(const Step& step) const {
    when_deferring(step.later, [&] {
      const loop::Address own_factors = {factors_, step.k * lanes_ + lane_};
      swap(own_factors, {factors_, step.best * lanes_ + lane_}, lanes_);
      const Expr done = builder_.let(mod(step.k, lanes_));
      builder_.repeat(done, [&](const Expr& i) { catch_up(step.k, 1, step.later, i); });
      builder_.store(own_factors, number(0));
      builder_.repeat(step.later.begin, step.later.end, [&](const Expr& vector) {
        builder_.store(pivot_row(done, vector), builder_.load(place(step.k, vector), lanes_));
      });
    });
    return element(step.k, step.k);
  }

  /// Takes from `row` the multiple of the pivot's row that clears its element in that column.
  void subtract(const Expr& row, const Step& step, Register pivot) const {
    const Register factor = builder_.binary(BinaryOp::div, element(row, step.k), pivot);
    if (!prove_less(size_, least_size_for_panels)) {
      builder_.store({factors_, row * lanes_ + mod(step.k, lanes_)}, factor);
    }
    builder_.repeat(step.now.begin, step.now.end, [&](const Expr& vector) {
      const loop::Address own = place(row, vector);
      builder_.store(own, minus_product(builder_.load(own, lanes_), factor, place(step.k, vector)));
    });
  }

  /// Gives the pivot.
  [[nodiscard]] Register gauss_jordan_step(const Step& step) const {
    const Expr& k = step.k;
    swap({origins_, k}, {origins_, step.best}, 1);
    builder_.store({rows_, k * stride_ + size_ + k}, number(1));
    const Register pivot = take_pivot(step);
    builder_.repeat(size_ - 1, [&](const Expr& other) {
      subtract(builder_.let(other + min(max(other + 1 - k, 0), 1)), step, pivot);
    });
    builder_.repeat(step.now.begin, step.later.end, [&](const Expr& vector) {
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
  /// For each of the panel's steps: every row's factor, and the pivot's row.
  loop::Buffer factors_;
  loop::Buffer pivot_rows_;
  Expr lane_;
};

}  // namespace

Expr emit_determinants(KernelWriter& writer) { return Elimination(writer, 1).determinants(); }
Expr emit_inverses(KernelWriter& writer) { return Elimination(writer, 2).inverses(); }

}  // namespace plait::schedule::cpu
