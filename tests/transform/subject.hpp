#pragma once

// Holds the transforms of a function against finite differences and a loop.

#include <optional>
#include <vector>

#include "reference/interpreter.hpp"
#include "support/samples.hpp"

namespace plait::test {

using Arrays = std::vector<Array>;

/// A function, and a point to study it at.
struct Subject {
  ir::Function function;
  Arrays arguments;

  [[nodiscard]] Arrays run() const { return reference::interpret(function, arguments); }

  /// The parameters that are floats.
  [[nodiscard]] ir::AxisList inputs() const {
    ir::AxisList found;
    for (int i = 0; i < std::ssize(arguments); ++i) {
      if (is_float(arguments[i].dtype())) found.push_back(i);
    }
    return found;
  }
};

/// The greatest finite magnitude.
double largest(const Array& array);
Arrays samples_like(const Arrays& arrays, const Fill& fill, Random& random);

/// The derivatives alone, without the results.
Subject forward_of(const Subject& subject, const Arrays& tangents);
Subject reverse_of(const Subject& subject, const Arrays& cotangents);

/// Holds both modes against central differences in a random direction, wherever those are finite.
/// Gives the reverse derivative, for the next order, if they all are.
std::optional<Subject> expect_derivatives(const Subject& subject, Random& random);
/// The same for forward mode alone. Gives the tangents.
std::optional<Arrays> expect_tangents(const Subject& subject, const Arrays& direction);

/// Maps `function` over `lanes`, which are lists of arguments that differ only at `inputs`.
Subject expect_vmap_is_a_loop(const ir::Function& function, const std::vector<Arrays>& lanes,
                              const ir::AxisList& inputs, const ir::Expr& extent);

}  // namespace plait::test
