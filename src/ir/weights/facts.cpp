#include "ir/weights/facts.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <span>
#include <utility>

namespace plait::ir {
namespace {

/// With two i8 that sum to more than this, the upper quarter of u8 might saturate an i16.
constexpr int large_pair = 170;
/// Where more of a panel's steps have such a pair, it is faster to store the activations as i16.
constexpr double most_steps_with_large_pairs = 0.2;
constexpr std::int64_t sampled_pairs = 4096;

/// Of each slice.
constexpr std::int64_t sampled_elements = 12;
/// How many times the usual error a block's one scale may give, with the least suitable partner.
constexpr double most_unevenness = 8;

FactScope*& innermost_fact_scope() {
  thread_local FactScope* scope = nullptr;
  return scope;
}

std::span<const std::int8_t> bytes_of(const Array& array) {
  return {static_cast<const std::int8_t*>(array.data()), array.bytes()};
}

bool all_within(const Array& array, double lowest, double highest) {
  for (std::int64_t i = 0; i < array.size(); ++i) {
    const double x = element(array, i).to_double();
    if (std::isnan(x) || x < lowest || x > highest) return false;
  }
  return true;
}

/// Each element's lower half, which comes first, must be zeros.
bool fits_bf16(const Array& floats) {
  const std::span bytes = bytes_of(floats);
  for (std::size_t i = 0; i < bytes.size(); i += sizeof(float)) {
    if ((bytes[i] | bytes[i + 1]) != 0) return false;
  }
  return true;
}

/// Goes by a sample, as only speed depends on it.
bool has_few_large_pairs(std::span<const std::int8_t> bytes, int width) {
  const std::int64_t spacing = std::max<std::int64_t>(std::ssize(bytes) / sampled_pairs, 2) | 1;
  double large = 0;
  double count = 0;
  // Neighbours in a window are more alike than those in the depth, so the partner is further off.
  for (std::int64_t i = spacing / 2; i < std::ssize(bytes); i += spacing, ++count) {
    if (std::abs(bytes[i] + bytes[i - spacing / 2]) > large_pair) ++large;
  }
  return count > 0 && 1 - std::pow(1 - large / count, 2 * width) <= most_steps_with_large_pairs;
}

/// The least suitable partner has the reciprocal sizes. A sample will do, as the limit is rough.
bool is_even(const Array& array, int axis) {
  if (array.size() == 0) return true;
  const std::int64_t slices = array.shape()[axis];
  const std::int64_t each = array.size() / slices;
  std::int64_t stride = 1;
  for (int i = axis + 1; i < std::ssize(array.shape()); ++i) stride *= array.shape()[i];
  std::vector<double> sizes(slices);
  const std::int64_t spacing = (each / sampled_elements) | 1;
  for (std::int64_t i = 0; i < each; i += spacing) {
    const std::int64_t first = i / stride * stride * slices + i % stride;
    for (std::int64_t slice = 0; slice < slices; ++slice) {
      const double x = element(array, first + slice * stride).to_double();
      sizes[slice] = std::max(sizes[slice], std::abs(x));
    }
  }
  std::erase(sizes, 0.0);
  double squares = 0;
  double reciprocals = 0;
  for (const double size : sizes) {
    squares += size * size;
    reciprocals += 1 / (size * size);
  }
  return std::sqrt(squares * reciprocals) <= most_unevenness * static_cast<double>(sizes.size());
}

}  // namespace

bool is_stored(const Value& x) { return x.as<Weight>() != nullptr || x.as<Constant>() != nullptr; }

bool Question::answer_for(const Array& elements) const {
  switch (kind) {
    case Kind::is_all_zeros:
      return std::ranges::all_of(bytes_of(elements), [](std::int8_t byte) { return byte == 0; });
    case Kind::is_moderate: return all_within(elements, -moderate_magnitude, moderate_magnitude);
    case Kind::is_nonnegative: return all_within(elements, 0, HUGE_VAL);
    case Kind::fits_bf16: return elements.dtype() == DType::f32 && fits_bf16(elements);
    case Kind::has_few_large_pairs:
      return elements.dtype() == DType::i8 && has_few_large_pairs(bytes_of(elements), width);
    case Kind::is_even: return is_even(elements, axis);
  }
  return false;
}

bool ask(const Value& x, Question question) {
  if (const auto* constant = x.as<Constant>()) return question.answer_for(constant->value);
  const auto* weight = x.as<Weight>();
  FactScope* scope = innermost_fact_scope();
  if (weight == nullptr || scope == nullptr || weight->position >= std::ssize(*scope->weights_)) {
    return false;
  }
  const auto known = std::ranges::find_if(scope->facts_, [&](const Fact& fact) {
    return fact.position == weight->position && fact.question == question;
  });
  if (known != scope->facts_.end()) return known->answer;
  const bool answer = question.answer_for((*scope->weights_)[weight->position]);
  scope->facts_.push_back({weight->position, question, answer});
  return answer;
}

FactScope::FactScope(const std::vector<Array>& weights)
    : weights_(&weights), outer_(std::exchange(innermost_fact_scope(), this)) {}

FactScope::~FactScope() { innermost_fact_scope() = outer_; }

}  // namespace plait::ir
