#pragma once

#include <map>
#include <string>
#include <vector>

#include "sym/expr.hpp"

namespace plait::backend::gpu {

/// The text of a register or a symbol in each lane; one alone stands for all lanes.
using LaneTexts = std::vector<std::string>;

inline const std::string& in_lane(const LaneTexts& texts, int lane) {
  return texts[texts.size() == 1 ? 0 : lane];
}

/// "i32" if that holds every value within `bounds` with room to count past it, and otherwise "i64",
/// which takes a GPU several instructions.
std::string index_type(sym::Bounds bounds);

/// Prints expressions, each part in the narrowest type that its bounds allow.
class IndexPrinter {
 public:
  /// `names` have at least the `index_type` of the symbol.
  void bind(const sym::Symbol& symbol, LaneTexts names);
  void bind_lanes(const sym::Symbol& symbol, int count);

  [[nodiscard]] std::string print(const sym::Expr& expr, int lane = 0) const;
  /// Whether it rises by one from each lane to the next.
  [[nodiscard]] bool is_contiguous(const sym::Expr& expr) const;

 private:
  [[nodiscard]] std::string print(const sym::Term& term, int lane) const;
  [[nodiscard]] std::string print(const sym::Atom& atom, int lane) const;
  [[nodiscard]] std::string print_division(const sym::Atom& atom, int lane) const;

  std::map<sym::Symbol, LaneTexts> names_;
  std::set<sym::Symbol> lane_numbers_;
};

}  // namespace plait::backend::gpu
