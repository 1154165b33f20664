#include <plait/gguf.hpp>

#include <array>
#include <string_view>

#include "base/error.hpp"

namespace plait {
namespace {

/// In the order of the variant.
constexpr auto value_kinds = std::to_array<std::string_view>(
    {"a bool", "an integer", "an integer too large for i64", "a float", "a text", "a list"});

template <class T>
const T& value_as(const GgufValue& x, std::string_view wanted) {
  if (const T* found = std::get_if<T>(&x.value)) return *found;
  fail("expected {}, but the value is {}", wanted, value_kinds[x.value.index()]);
}

}  // namespace

bool GgufValue::boolean() const { return value_as<bool>(*this, "a bool"); }

std::int64_t GgufValue::integer() const { return value_as<std::int64_t>(*this, "an integer"); }

double GgufValue::number() const {
  if (const auto* x = std::get_if<std::int64_t>(&value)) return static_cast<double>(*x);
  if (const auto* x = std::get_if<std::uint64_t>(&value)) return static_cast<double>(*x);
  return value_as<double>(*this, "a number");
}

const std::string& GgufValue::text() const { return value_as<std::string>(*this, "a text"); }

const std::vector<GgufValue>& GgufValue::list() const {
  return value_as<std::vector<GgufValue>>(*this, "a list");
}

}  // namespace plait
