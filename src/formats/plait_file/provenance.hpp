#pragma once

// What the exporter told of the weights. It is an entry of its own beside the graph, since a model
// runs without it.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/weight.hpp"

namespace plait::plait_file {

/// As JSON; nothing if no weight has a provenance.
std::optional<std::string> encode_provenance(const std::vector<Weight>& weights);
/// Gives each of `weights` the provenance that `text` has for its name.
void decode_provenance(std::string_view text, std::vector<Weight>& weights);

}  // namespace plait::plait_file
