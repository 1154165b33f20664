#pragma once

#include <plait/executable.hpp>
#include <plait/export.hpp>
#include <plait/model.hpp>

#include <cstdint>
#include <string>
#include <vector>

namespace plait {

/// A step of compilation.
enum class Stage : std::uint8_t {
  graph,
  optimized,
  loops,
  assembly,
  /// A line for each of `remarks`.
  remarks,
};

/// Only the two stages that are graphs have a format other than text.
enum class Format : std::uint8_t {
  /// For people to read; it may change between releases.
  text,
  /// As a .plait file holds the graph.
  json,
  /// A drawing for Graphviz. That of the optimized graph has a box round each kernel.
  dot,
};

/// The model as it stands at `stage`.
PLAIT_API std::string show(const Model& model, Stage stage, Format format = Format::text,
                           const CompileOptions& options = {});

/// The ops that keep the model from being compiled, as neither Plait nor a custom op defines them.
/// Each comes once, as in "Odd (domain local)".
PLAIT_API std::vector<std::string> unknown_ops(const Model& model);

/// The slow paths that compiling takes: an attention that is not fused, a weight that is repacked
/// in each call, or a key/value cache that is copied. Each names its node and the reason. A model
/// whose graph only its inputs decide has none.
PLAIT_API std::vector<std::string> remarks(const Model& model, const CompileOptions& options = {});

}  // namespace plait
