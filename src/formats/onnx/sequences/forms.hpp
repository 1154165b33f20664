#pragma once

// A region takes and gives tensors alone. These say which tensors stand for an item there.

#include <cstdint>
#include <string>
#include <vector>

#include "formats/onnx/sequences/item.hpp"
#include "ir/function.hpp"

namespace plait::onnx {

/// Tells the symbols that were made before it from those of a region that is built after it.
class Boundary {
 public:
  [[nodiscard]] bool is_outer(const Expr& extent) const;

 private:
  ir::Symbol mark_ = ir::Symbol::extent("");
};

/// Makes `effects` those of a branch that fails with `fault`. Gives stand-ins for its results, for
/// which the other branch has `types`.
Values failed_branch(std::vector<ir::Type> types, const Boundary& boundary, std::string fault,
                     ir::Effects& effects);

/// The ways in which some items cross into or out of a region. They widen until they suit all the
/// items that may come: from either branch, or before and after a step.
class Forms {
 public:
  /// Gives whether the items that were packed before must be packed again. Throws `Undecided` if
  /// the ranks differ.
  bool admit(const Items& items, const Boundary& boundary);

  /// For items that were admitted.
  [[nodiscard]] Values pack(const Items& items) const;
  [[nodiscard]] Items unpack(const Values& values) const;

  struct Form {
    /// As in `Item::content`.
    enum class Kind : std::uint8_t { nothing, tensor, list, tensor_list };
    Kind kind = Kind::nothing;
    /// Of the tensor, of each element of the list, or of the tensor list.
    std::vector<Layout> layouts;
    bool is_optional = false;
  };

 private:
  std::vector<Form> forms_;
};

}  // namespace plait::onnx
