#pragma once

#include <plait/array.hpp>
#include <plait/axis.hpp>
#include <plait/dtype.hpp>
#include <plait/export.hpp>

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

namespace plait::graph {

/// A flag is the integer 0 or 1. What may depend on a symbol is a `Size`.
using Attribute =
    std::variant<std::int64_t, double, std::string, Size, std::vector<std::int64_t>,
                 std::vector<double>, std::vector<std::string>, std::vector<Size>, DType, Array>;

/// The settings of an op, in order of name: `{{"axis", 1}, {"alpha", 0.5}}`.
class PLAIT_API Attributes {
 public:
  Attributes() = default;
  Attributes(std::initializer_list<std::pair<const std::string, Attribute>> items)
      : items_(items) {}

  /// Throws if there is none of that name, or it is not a `T`.
  template <class T>
  [[nodiscard]] T get(std::string_view name) const {
    return std::get<T>(find(name, T{}));
  }
  /// `fallback`, if there is none of that name.
  template <class T>
  [[nodiscard]] T get(std::string_view name, std::type_identity_t<T> fallback) const {
    return contains(name) ? get<T>(name) : std::move(fallback);
  }
  void set(const std::string& name, Attribute value) { items_[name] = std::move(value); }

  [[nodiscard]] bool contains(std::string_view name) const { return items_.contains(name); }
  [[nodiscard]] auto begin() const { return items_.begin(); }
  [[nodiscard]] auto end() const { return items_.end(); }

 private:
  [[nodiscard]] const Attribute& find(std::string_view name, const Attribute& like) const;

  std::map<std::string, Attribute, std::less<>> items_;
};

}  // namespace plait::graph
