#pragma once

// An importer builds the elements of some weights into the graph: the scales of a `Resize` become
// its extents, and zero points of 0 disappear. Another value for such a weight would reach only
// those nodes that still read it.

#include <plait/model.hpp>

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "formats/weight.hpp"
#include "ir/function.hpp"

namespace plait::driver {

/// Whether `weight` is of a kind whose elements the importer reads without a note of it.
bool is_read_by_importer(const Weight& weight);

/// The names of those of the model's `weights` that may be built in. Nothing for an imported model
/// whose .plait file has no such list.
std::optional<std::set<std::string>> built_in_weights(const Model& model,
                                                      const std::vector<Weight>& weights);

/// Throws if any of `weights`, which are some of the model's, may be built into its graph. A model
/// that has its ONNX file must have been imported with those as inputs that `is_read_by_importer`.
void require_not_built_in(const Model& model, const std::vector<Weight>& weights);

/// Ends the label of a constant that is no weight, though it had been one of another model.
inline constexpr std::string_view built_in_mark = " (built in)";

/// `f`, which has been made of `model`, with that mark on the weights that are built in. So a model
/// that is traced through `f` does not offer them for new values.
ir::Function with_built_in_marked(const ir::Function& f, const Model& model);

}  // namespace plait::driver
