#pragma once

#include <plait/executable.hpp>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace plait::cli {

using Dims = std::map<std::string, std::int64_t>;

/// A size for every symbol of the inputs: the given one, or else 1, with a note. Throws if `given`
/// has a name that the inputs do not.
Dims complete_dims(const std::vector<Port>& inputs, const Dims& given);

/// Inputs that `model` has run on once. Floats are random, between 0 and 1. Integers are 1, which
/// suits masks, lengths, divisors and nearly all indices; if the model refuses that, they are 0.
std::vector<Array> make_inputs(const Executable& model, const Dims& dims);

}  // namespace plait::cli
