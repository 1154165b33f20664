#pragma once

#include <concepts>
#include <limits>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/text.hpp"
#include "formats/json.hpp"
#include "formats/plait_file/names.hpp"
#include "ir/op.hpp"

namespace plait::plait_file {

/// A string, or the bytes of one that is not UTF-8.
std::string read_text(const JsonPlace& place);

/// Reads attributes, and keeps track of the symbols that they use.
class ValueReader {
 public:
  ValueReader(const JsonPlace& symbols, const NamedArrays& tensors);

  template <class T>
  T get(const JsonPlace& place) {
    T value = {};
    read(place, value);
    return value;
  }

  static void read(const JsonPlace& place, bool& value) { value = place.boolean(); }
  static void read(const JsonPlace& place, std::string& text) { text = read_text(place); }
  void read(const JsonPlace& place, ir::Symbol& symbol) const;
  void read(const JsonPlace& place, std::vector<ir::Symbol>& symbols);
  void read(const JsonPlace& place, ir::Expr& expr);
  void read(const JsonPlace& place, ir::Type& type);
  void read(const JsonPlace& place, ir::WindowAxis& axis);
  void read(const JsonPlace& place, ir::Check& check);
  void read(const JsonPlace& place, ir::Attribute& attribute);
  void read(const JsonPlace& place, Array& array) const;

  template <std::signed_integral T>
  static void read(const JsonPlace& place, T& value) {
    using Limits = std::numeric_limits<T>;
    value = static_cast<T>(place.integer(Limits::min(), Limits::max()));
  }
  template <class T>
    requires std::is_enum_v<T>
  static void read(const JsonPlace& place, T& value) {
    std::vector<std::string_view> names;
    for (int i = 0; i <= static_cast<int>(last_of(value)); ++i) {
      value = static_cast<T>(i);
      if (names.emplace_back(stored_name(value)) == place.string()) return;
    }
    place.reject("\"{}\" is not one of {}", place.string(), join(names, ", ", std::identity()));
  }
  template <class T>
  void read(const JsonPlace& place, std::optional<T>& value) {
    value = place.is_null() ? std::nullopt : std::optional(get<T>(place));
  }
  template <class T>
  void read(const JsonPlace& place, std::vector<T>& values) {
    values.clear();
    for (const JsonPlace& item : place.items()) values.push_back(get<T>(item));
  }

  /// A symbol in an expression, and where.
  struct Use {
    ir::Symbol symbol;
    JsonPlace place;
  };
  /// The symbols that have values at the node that is being read.
  std::set<ir::Symbol> bound;
  /// The uses so far of any others.
  std::vector<Use> unbound_uses;

 private:
  [[nodiscard]] const ir::Symbol& symbol_named(std::string_view identifier) const;

  std::map<std::string, ir::Symbol, std::less<>> symbols_;
  std::map<std::string, Array> tensors_;
};

}  // namespace plait::plait_file
