// The columns of a head's state do not depend on each other, so a task takes a few vectors of them
// through all the tokens, in level 1. One pass over their rows serves each token: it updates them,
// reads them for the query, and already reads them for the next token's key.

#include "ops/layers/linear_attention.hpp"

#include "schedule/cpu/algorithms/algorithms.hpp"
#include "schedule/cpu/algorithms/procedures.hpp"

namespace plait::schedule::cpu {
namespace {

/// Elements that are left unused after a task's scratch memory. Without them, its core would
/// prefetch the next worker's state at each token, and take those lines away from it.
constexpr int prefetch_margin = 2048;

/// A register for each of a task's vectors of columns.
using StateRow = std::vector<Register>;

class StateScan {
 public:
  explicit StateScan(KernelWriter& writer)
      : writer_(writer),
        builder_(writer.builder),
        anchor_(writer.kernel.anchor.value()),
        op_(ops::LinearAttentionOperands::from(anchor_.node->operands())),
        rows_(op_.state.shape()[2]),
        columns_(op_.state.shape()[3]),
        lanes_(writer.library.target().lanes(anchor_.dtype())),
        // Each takes three registers, and a row's four factors take one each.
        vectors_(
            lanes_for(ceil_div(columns_, lanes_), writer.library.target().vector_registers / 8)),
        grid_({op_.state.shape()[0], op_.state.shape()[1], ceil_div(columns_, lanes_ * vectors_)}),
        state_(writer.scratch(anchor_.dtype(), rows_ * lanes_ * vectors_)),
        query_(writer.scratch(anchor_.dtype(), rows_)),
        key_(writer.scratch(anchor_.dtype(), rows_)),
        decay_(writer.scratch(anchor_.dtype(), rows_)),
        probe_(writer.scratch(anchor_.dtype(), rows_ + prefetch_margin)),
        task_(position_in(builder_, grid_, writer.task())),
        lane_(builder_.lanes(lanes_)) {}

  Expr run() const {
    builder_.repeat(rows_, [&](const Expr& row) {
      for (int i = 0; i < vectors_; ++i) builder_.store(place(row, i), columns(op_.state, row, i));
    });
    const Expr& tokens = op_.keys.shape()[2];
    const StateRow recalled = zeros();
    if (op_.has_delta_rule()) {
      builder_.when_less(0, tokens, [&] {
        stage_probe(0);
        read_state(probe_, recalled);
      });
    }
    builder_.repeat(tokens, [&](const Expr& token) { take_token(token, recalled); });

    const Value last_state = {anchor_.node, 1};
    if (writer_.is_output(last_state)) {
      builder_.repeat(rows_, [&](const Expr& row) {
        const StateRow x = load(row);
        for (int i = 0; i < vectors_; ++i) {
          const Index index = {task_[0], task_[1], row, column(i)};
          evaluator(i).store(writer_.address_of(last_state, index), x[i]);
        }
      });
    }
    return product(grid_);
  }

 private:
  [[nodiscard]] Expr column(int vector) const {
    return (task_[2] * vectors_ + vector) * lanes_ + lane_;
  }

  [[nodiscard]] Evaluator evaluator(int vector) const {
    Strip strip = {.lanes = lanes_, .varying = {lane_}};
    if (mod(columns_, lanes_ * vectors_) != 0) {
      const Register position = builder_.index(column(vector), lanes_);
      strip.mask = builder_.compare(CompareOp::less, position, builder_.index(columns_));
    }
    return Evaluator(writer_).within(strip);
  }

  /// A vector of the task's columns of `x`, at a `position` of its third axis.
  [[nodiscard]] Register columns(const Value& x, const Expr& position, int vector) const {
    const Expr last = x.shape().back() == 1 ? 0 : column(vector);
    return builder_.splat(evaluator(vector).evaluate(x, {task_[0], task_[1], position, last}),
                          lanes_);
  }

  [[nodiscard]] loop::Address place(const Expr& row, int vector) const {
    return {state_, (row * vectors_ + vector) * lanes_ + lane_};
  }
  [[nodiscard]] StateRow load(const Expr& row) const {
    StateRow x(vectors_);
    for (int i = 0; i < vectors_; ++i) x[i] = builder_.load(place(row, i), lanes_);
    return x;
  }

  [[nodiscard]] StateRow zeros() const {
    StateRow sums(vectors_);
    for (Register& sum : sums) {
      sum = builder_.variable(builder_.literal(traits(anchor_.dtype()).zero, lanes_));
    }
    return sums;
  }

  /// Leaves the product of some operands' rows at `head` and `token` in `to`.
  void stage(loop::Buffer to, const std::vector<Value>& factors, const Expr& head,
             const Expr& token) const {
    for_each_vector(builder_, rows_, lanes_, [&](const Expr& at, const Strip& strip) {
      Evaluator each = Evaluator(writer_).within(strip);
      std::optional<Register> total;
      for (const Value& x : factors) {
        const Register factor =
            each.evaluate(x, {task_[0], head, token, x.shape().back() == 1 ? 0 : at});
        total = total ? builder_.binary(BinaryOp::mul, *total, factor) : factor;
      }
      each.store({to, at}, total.value());
    });
  }

  /// What reads the state for a token's key, before that token's decay.
  void stage_probe(const Expr& token) const {
    std::vector<Value> factors = {op_.keys};
    if (op_.decays_state()) factors.push_back(op_.decays);
    stage(probe_, factors, task_[1], token);
  }

  void add_products(const StateRow& sums, const StateRow& x, const loop::Address& factor) const {
    const Register scale = builder_.load(factor);
    for (int i = 0; i < vectors_; ++i) {
      builder_.assign(sums[i], builder_.multiply_add(x[i], scale, sums[i]));
    }
  }

  void read_state(loop::Buffer factors, const StateRow& sums) const {
    builder_.repeat(rows_, [&](const Expr& row) { add_products(sums, load(row), {factors, row}); });
  }

  void store_output(const Expr& head, const Expr& token, const StateRow& sums) const {
    for (int i = 0; i < vectors_; ++i) {
      evaluator(i).finish_anchor({task_[0], head, token, column(i)}, sums[i]);
    }
  }

  /// `recalled` has what the state holds for this token's key, and is left with that for the next.
  void take_token(const Expr& token, const StateRow& recalled) const {
    const Expr group = floor_div(op_.queries.shape()[1], grid_[1]);
    const Expr first_head = task_[1] * group;
    stage(query_, {op_.queries}, first_head, token);
    stage(key_, {op_.keys}, task_[1], token);
    if (op_.decays_state()) stage(decay_, {op_.decays}, task_[1], token);
    if (op_.has_delta_rule()) stage_probe(builder_.let(min(token + 1, op_.keys.shape()[2] - 1)));

    StateRow update(vectors_);
    for (int i = 0; i < vectors_; ++i) {
      update[i] = columns(op_.values, token, i);
      if (!op_.has_delta_rule()) continue;
      const Register error = builder_.binary(BinaryOp::sub, update[i], recalled[i]);
      update[i] = builder_.binary(BinaryOp::mul, error, columns(op_.rates, token, i));
      builder_.assign(recalled[i], builder_.literal(error, 0));
    }
    const StateRow output = zeros();
    builder_.repeat(rows_, [&](const Expr& row) {
      StateRow x = load(row);
      if (op_.decays_state()) {
        const Register decay = builder_.load({decay_, row});
        for (Register& part : x) part = builder_.binary(BinaryOp::mul, part, decay);
      }
      const Register key = builder_.load({key_, row});
      for (int i = 0; i < vectors_; ++i) {
        x[i] = builder_.multiply_add(update[i], key, x[i]);
        builder_.store(place(row, i), x[i]);
      }
      add_products(output, x, {query_, row});
      if (op_.has_delta_rule()) add_products(recalled, x, {probe_, row});
    });
    store_output(first_head, token, output);

    builder_.repeat(1, group, [&](const Expr& member) {
      stage(query_, {op_.queries}, first_head + member, token);
      const StateRow sums = zeros();
      read_state(query_, sums);
      store_output(first_head + member, token, sums);
    });
  }

  KernelWriter& writer_;
  loop::Builder& builder_;
  Value anchor_;
  ops::LinearAttentionOperands op_;
  Expr rows_;
  Expr columns_;
  int lanes_;
  int vectors_;
  /// [batch, head, block of columns].
  Shape grid_;
  loop::Buffer state_;
  /// A factor for each of the state's rows.
  loop::Buffer query_;
  loop::Buffer key_;
  loop::Buffer decay_;
  loop::Buffer probe_;
  Index task_;
  Symbol lane_;
};

}  // namespace

Expr emit_linear_attention(KernelWriter& writer) { return StateScan(writer).run(); }

}  // namespace plait::schedule::cpu
