#pragma once

#include <concepts>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/text.hpp"
#include "formats/json.hpp"
#include "formats/plait_file/names.hpp"
#include "formats/unique_names.hpp"
#include "formats/weight.hpp"
#include "ir/op.hpp"

namespace plait::plait_file {

/// Keys, each with its value as JSON.
using Members = std::vector<std::pair<std::string_view, std::string>>;

std::string object_of(const Members& members, std::string_view separator = ",");
/// A list with a line for each of `items`, which are JSON.
std::string lines_of(const std::vector<std::string>& items);

/// Spells attributes as JSON, and gives symbols and arrays their names in the file.
class ValueWriter {
 public:
  /// `symbols` are all that will be written.
  ValueWriter(const std::set<ir::Symbol>& symbols, const std::vector<Weight>& weights);

  std::string operator()(const std::string& text) const;
  std::string operator()(const ir::Symbol& symbol) const;
  std::string operator()(const ir::Expr& expr) const;
  std::string operator()(const ir::Type& type);
  std::string operator()(const ir::WindowAxis& axis) const;
  std::string operator()(const ir::Check& check);
  std::string operator()(const ir::Attribute& attribute);
  /// `label` is that of the node whose value it is.
  std::string operator()(const Array& array, const std::string& label = "");

  template <std::integral T>
  std::string operator()(T value) const {
    return fmt::format("{}", value);
  }
  template <class T>
    requires std::is_enum_v<T>
  std::string operator()(T value) const {
    return json_string(stored_name(value));
  }
  template <class T>
  std::string operator()(const std::optional<T>& value) {
    return value ? (*this)(*value) : "null";
  }
  template <class T>
  std::string operator()(const std::vector<T>& items) {
    return "[" + join(items, ",", [this](const T& item) { return (*this)(item); }) + "]";
  }

  /// The table of symbols, in the order of their making, which decides the order of terms.
  [[nodiscard]] std::string symbols() const;
  /// The weights, and then the other arrays that have been written.
  [[nodiscard]] const NamedArrays& tensors() const { return tensors_; }

 private:
  std::size_t position_of(const Array& array);

  std::map<ir::Symbol, std::string> identifiers_;
  WeightIndex weights_;
  UniqueNames tensor_names_;
  NamedArrays tensors_;
  std::map<std::string, std::size_t> small_arrays_;
  std::map<ArrayIdentity, std::size_t> large_arrays_;
};

}  // namespace plait::plait_file
