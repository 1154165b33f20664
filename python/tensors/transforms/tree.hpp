#pragma once

// Python's trees of tensors. Dicts, lists, tuples and dataclasses have children; a tensor, or an
// array of any library, is a leaf; all else is a setting. Everything here needs the GIL.

#include <plait/control.hpp>
#include <plait/tensor.hpp>
#include <plait/tree.hpp>

#include <span>
#include <string>
#include <vector>

#include "tensors/convert.hpp"

namespace plait::python {

using detail::Tensors;

/// A tree, less its tensors.
class Skeleton {
 public:
  enum class Kind : std::uint8_t { tensor, setting, sequence, named_tuple, dict, dataclass };

  struct Node {
    Kind kind;
    /// The setting, or the type of a container.
    nb::object value = {};
    /// A tuple, unless the children have only positions.
    nb::object keys = {};
    /// For a subclass of `dict`: an empty one to copy.
    nb::object prototype = {};
    std::size_t children = 0;
  };

  /// A parent comes before its children.
  std::vector<Node> nodes;

  /// The tree with these tensors, which must be as many as it had.
  [[nodiscard]] nb::object rebuild(std::span<const Tensor> tensors) const;
  /// Of each tensor: "blocks.0.weight".
  [[nodiscard]] std::vector<std::string> paths() const;
  /// For each child of the root, the number of tensors up to its end.
  [[nodiscard]] std::vector<std::size_t> ends() const;
  /// Bytes that are equal just if the skeletons are, given the same `known`. That numbers the
  /// types, and the settings other than numbers and strings.
  [[nodiscard]] std::string structure(nb::dict& known) const;
};

struct Tree {
  /// Where a dict has the keys of the one at its place in `like`, it takes their order.
  explicit Tree(nb::handle root, const Skeleton* like = nullptr);

  Skeleton skeleton;
  Tensors tensors;
  /// Python's object for each tensor; null for one that was made of an array.
  std::vector<nb::object> holders;

  [[nodiscard]] NamedTensors named_tensors() const;
  [[nodiscard]] detail::FlatTree flat(nb::dict& known) const;
};

/// The tensors of `other`. Throws unless they have the paths of those of `like`.
Tensors flatten_like(const Skeleton& like, nb::handle other);

}  // namespace plait::python
