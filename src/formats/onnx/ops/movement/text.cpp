// TfIdfVectorizer, for tokens that are integers.

#include <algorithm>
#include <ranges>

#include "formats/onnx/ops/arguments.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ops/math/ngrams.hpp"

namespace plait::onnx {
namespace {

/// What `mode` makes of the `counts` of the pool's grams from `first` on.
Value gram_scores(Call& call, const Value& counts, std::int64_t first) {
  const std::string_view mode = call.choice("mode", {"TF", "IDF", "TFIDF"});
  Value scores = mode == "IDF" ? min(counts, 1) : counts;
  if (mode == "TF" || !call.has("weights")) return scores;
  return scores * slice(list_constant(call.reals("weights")), 0, first, counts.shape()[1]);
}

/// Adds the columns of `part` to those of `scores` that `columns` lists from `first` on.
Value add_columns(const Value& scores, const Value& part, const Integers& columns,
                  std::int64_t first) {
  const std::int64_t count = part.shape()[1].offset();
  if (first + count > std::ssize(columns)) fail("ngram_indexes must have an entry for each gram");
  const auto own = std::span(columns).subspan(first, count);
  if (!std::ranges::equal(own, std::views::iota(own[0], own[0] + count))) {
    return scatter_add(scores, list_constant(Integers(own.begin(), own.end())), part, 1);
  }
  return scores + pad(part, {0, own[0]}, {0, scores.shape()[1] - own[0] - count}, like(part, 0));
}

/// [row, the result's columns].
Value score_rows(Call& call, const Value& tokens) {
  const Integers pool = call.integers("pool_int64s");
  const Integers starts = ir::joined(call.integers("ngram_counts"), {std::ssize(pool)});
  const Integers columns = call.integers("ngram_indexes");
  if (columns.empty() || std::ranges::min(columns) < 0) fail("ngram_indexes must be positions");
  if (starts.front() < 0 || !std::ranges::is_sorted(starts)) {
    fail("ngram_counts must be rising positions in the pool");
  }
  const std::int64_t shortest = call.integer("min_gram_length");
  const std::int64_t longest = call.integer("max_gram_length");
  const std::int64_t max_skip = call.integer("max_skip_count");
  if (max_skip < 0) fail("max_skip_count must not be negative");

  Value scores = ir::zeros({DType::f32, {tokens.shape()[0], Expr(std::ranges::max(columns)) + 1}});
  std::int64_t earlier = 0;
  for (std::int64_t size = 1; size < std::ssize(starts); ++size) {
    const std::int64_t count = (starts[size] - starts[size - 1]) / size;
    if (count > 0 && size >= shortest && size <= longest) {
      const auto grams = std::span(pool).subspan(starts[size - 1], count * size);
      const Value counts = ops::count_ngrams(tokens, grams, size, max_skip);
      scores = add_columns(scores, gram_scores(call, counts, earlier), columns, earlier);
    }
    earlier += count;
  }
  return scores;
}

Value tf_idf_vectorizer(Call& call) {
  const Value& x = call.input(0);
  if (!is_integer(x.dtype())) fail("the tokens must be integers, not {}", to_string(x.type()));
  if (call.has("pool_strings")) fail("strings are not supported");
  require_rank(x, 1, 2);
  call.text("mode");  // It has no default.
  call.ignore("weights");
  const Value y = score_rows(call, cast(x.rank() == 1 ? unsqueeze(x, {0}) : x, DType::i64));
  return x.rank() == 1 ? at(y, 0, 0) : y;
}

}  // namespace

OpRows text_ops() { return {{"TfIdfVectorizer", tf_idf_vectorizer}}; }

}  // namespace plait::onnx
