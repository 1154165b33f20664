#pragma once

// The head of a classifier and its loss, in a form from which any part of the logits can be built.
// The logits are a matrix, [rows, classes], and an elementwise formula of some terms:
//
//     30 * tanh((x @ w + b) / 30)   has the terms   x @ w,   b   and   30

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/composite.hpp"
#include "transform/regions.hpp"

namespace plait::transform {

/// A matrix with a line for each class: a weight, or a bias, whose lines have one element. It is
/// held as it is stored, so that only the lines in use are widened, and none is transposed.
struct ClassTable {
  /// The matrix, or the operands of `dequantize`.
  Values stored;
  std::optional<ir::Dequantize> dequantize = std::nullopt;
  /// What the matrix is cast to, in turn.
  std::vector<DType> casts = {};
  int class_axis = 1;
  /// The line of class 0. A vocabulary may be padded.
  ir::Expr first_line = 0;
  bool is_quantized = false;
  /// Whether a gradient is wanted for it.
  bool is_trained = false;

  /// The lines of `count` classes from `first` on.
  [[nodiscard]] ir::Value lines(const ir::Expr& first, const ir::Expr& count) const;
  /// The same, for the tile at `position` of so many `tiles`.
  [[nodiscard]] ir::Value tile(const ir::Expr& position, std::int64_t tiles,
                               std::int64_t count) const;
  /// The line of each of `classes`, as a row.
  [[nodiscard]] ir::Value lines_of(const ir::Value& classes) const;
};

/// With `rows` and a `table`, their product. Otherwise one of these three, broadcast.
struct HeadTerm {
  std::optional<Scalar> literal = std::nullopt;
  /// [rows, K] in a product, and otherwise [rows, 1].
  std::optional<ir::Value> rows = std::nullopt;
  std::optional<ClassTable> table = std::nullopt;
  std::optional<DType> compute = std::nullopt;
  /// Whether a gradient is wanted for `rows`.
  bool rows_vary = false;

  [[nodiscard]] bool is_product() const { return rows && table; }
  [[nodiscard]] bool is_trained() const { return table && table->is_trained; }

  /// The term for some `lines` of its table, which are ignored if it has none.
  [[nodiscard]] ir::Value value(const ir::Value& lines) const;
  /// The cotangent of `rows`, widened, from that of `value(lines)`.
  [[nodiscard]] ir::Value rows_cotangent(const ir::Value& lines, const ir::Value& cotangent) const;
};

struct Head {
  std::vector<HeadTerm> terms;
  /// Takes an element of each term. Gives the logit that the loss reads, and then the one that an
  /// argmax reads, if there is one.
  ir::Region formula;
  /// A class for each row, checked.
  ir::Value targets;
  std::int64_t classes = 0;

  [[nodiscard]] const ir::Expr& rows() const { return targets.shape().front(); }
  [[nodiscard]] bool has_argmax() const { return formula->results().size() > 1; }
  /// That of the losses, and of all sums.
  [[nodiscard]] DType wide_dtype() const { return widened(formula->results().front().dtype()); }

  /// Those that have a row for each of the head's: the targets, and the terms' `rows`.
  [[nodiscard]] Values row_operands() const;
  /// Those, and then what the tables store.
  [[nodiscard]] Values operands() const;
  /// The head with other values for all of `operands()`, or for `row_operands()` alone.
  [[nodiscard]] Head with_operands(const Values& values) const;

  /// The results of the formula, widened, for a part of the logits of that `shape`.
  [[nodiscard]] Values logits(const Values& term_values, const ir::Shape& shape) const;
  /// The cotangent of each term's value, from that of the logits that the loss reads.
  [[nodiscard]] Values term_cotangents(const Values& term_values, const ir::Value& cotangent) const;
};

/// Takes a band as a head of its own, its rows of the weights, and the sums so far. Gives the next
/// sums, and then any values that have a row for each of the band's.
using BandStep =
    std::function<Values(const Head& band, const Values& row_weights, const Values& sums)>;

/// Runs `step` on equal bands of at most `most_rows`. Gives the last sums, and then the other
/// values for all the rows. The rows that fill the last band have weights of zero.
Values in_bands(const Head& head, std::int64_t most_rows, const Values& row_weights,
                const Values& sums, const BandStep& step);

}  // namespace plait::transform
