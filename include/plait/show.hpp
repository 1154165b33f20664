#pragma once

#include <plait/executable.hpp>
#include <plait/export.hpp>
#include <plait/model.hpp>

#include <cstdint>
#include <string>

namespace plait {

/// A step of compilation.
enum class Stage : std::uint8_t {
  graph,
  optimized,
  loops,
  assembly,
  /// A line for each slow path that compiling takes, with its node and reason. Empty if none.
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

}  // namespace plait
