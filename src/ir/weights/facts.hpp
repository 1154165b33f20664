#pragma once

// All that a pass can learn of a weight's elements. It asks a question, and gets a yes or a no. The
// questions and their answers are recorded, and the code serves all weights that answer alike.

#include <plait/array.hpp>

#include <cstdint>
#include <vector>

#include "ir/node.hpp"

namespace plait::ir {

/// Whether `x` is a leaf that is known before the first call: a weight or a constant.
bool is_stored(const Value& x);

struct Question {
  enum class Kind : std::uint8_t {
    is_all_zeros,
    /// No element is NaN, or further from zero than `moderate_magnitude`.
    is_moderate,
    is_nonnegative,
    /// Of f32: whether bf16 holds every element exactly.
    fits_bf16,
    /// Of i8: whether few steps of panels `width` wide have a pair that may saturate an i16.
    has_few_large_pairs,
    /// Whether the slices along `axis` are of similar sizes, but for any that are zeros.
    is_even,
  };

  Kind kind = Kind::is_all_zeros;
  int width = 0;
  int axis = 0;

  [[nodiscard]] bool answer_for(const Array& elements) const;
  bool operator==(const Question&) const = default;
};

/// Far above what training gives, and low enough that a product of four is finite in f32.
inline constexpr double moderate_magnitude = 1e9;

/// False unless `x` is stored and its elements are at hand, so a no must always be safe.
bool ask(const Value& x, Question question);

/// Whether `x` follows from stored values alone, in a way that leaves every element finite.
bool is_surely_finite(const Value& x);

/// What compiling has learnt of the weight at `position`.
struct Fact {
  int position = 0;
  Question question;
  bool answer = false;

  bool operator==(const Fact&) const = default;
};

/// While it lives, `weights` answer this thread's questions about the first weights.
class FactScope {
 public:
  explicit FactScope(const std::vector<Array>& weights);
  FactScope(const FactScope&) = delete;
  FactScope& operator=(const FactScope&) = delete;
  ~FactScope();

  [[nodiscard]] const std::vector<Fact>& facts() const { return facts_; }

 private:
  friend bool ask(const Value& x, Question question);

  const std::vector<Array>* weights_;
  std::vector<Fact> facts_;
  FactScope* outer_;
};

}  // namespace plait::ir
