#include "formats/weight.hpp"

#include <fmt/format.h>

#include <charconv>
#include <cstring>

#include "base/scalar.hpp"

namespace plait {

bool have_equal_bits(const Array& a, const Array& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape() &&
         (a.size() == 0 || std::memcmp(a.data(), b.data(), a.bytes()) == 0);
}

bool is_uniform(const Array& array) {
  if (array.size() < 2) return true;
  const std::size_t width = byte_size(array.dtype());
  const auto* const bytes = static_cast<const std::byte*>(array.data());
  return std::memcmp(bytes, bytes + width, array.bytes() - width) == 0;
}

bool is_freshly_filled(const Array& array) {
  if (array.shape().empty() || array.size() == 0 || !is_float(array.dtype())) return false;
  if (array.size() > 1) return is_uniform(array);
  const Scalar value = element(array, 0);
  const std::string digits = fmt::format("{:.3g}", value.to_double());
  double rounded = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), rounded);
  return Scalar::from_double(array.dtype(), rounded) == value;
}

ArrayIdentity identity_of(const Array& array) {
  return {array.data(), array.dtype(), array.shape()};
}

WeightIndex::WeightIndex(std::vector<Weight> weights) : weights_(std::move(weights)) {
  for (std::size_t i = 0; i < weights_.size(); ++i) {
    by_name_.emplace(weights_[i].name, i);
    // The address of no elements says nothing.
    if (weights_[i].value.size() > 0) by_identity_.emplace(identity_of(weights_[i].value), i);
  }
}

std::optional<std::size_t> WeightIndex::find(const std::string& label, const Array& value) const {
  const auto named = by_name_.find(label);
  const Array* namesake = named == by_name_.end() ? nullptr : &weights_[named->second].value;
  // Weights that share their memory are told apart by their names.
  if (namesake != nullptr && identity_of(*namesake) == identity_of(value)) return named->second;
  if (const auto same = by_identity_.find(identity_of(value)); same != by_identity_.end()) {
    return same->second;
  }
  if (namesake != nullptr && have_equal_bits(*namesake, value)) return named->second;
  return std::nullopt;
}

}  // namespace plait
