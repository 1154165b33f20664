#pragma once

#include <plait/state.hpp>

#include <optional>
#include <string>
#include <vector>

#include "driver/kv_cache/spare_room.hpp"

namespace plait::driver {

/// The names in quotes, or "none".
std::string port_names(const std::vector<Port>& ports);

/// The ports that `kept` names, in the order of the inputs. Throws `Error` if a name matches
/// nothing or comes twice, or if an output can never fit its input.
std::vector<Feedback> find_feedbacks(const Model& model, const std::vector<Kept>& kept);

/// Throws `Error` if `value` has another dtype or rank than `input`, or misses a fixed extent.
void require_fit(const Port& input, const Array& value);

/// `input`, with a number for each symbol of `parameter` that `f` takes only one value for.
Port with_required_extents(Port input, const ir::Value& parameter, const ir::Function& f);

/// The zeros that `input` starts from. `given` has an array for each of `ports`, or for none. An
/// extent that these do not decide is 1 if `output` has it too, and otherwise 0.
Array first_state(const Port& input, const Port& output, const std::vector<Port>& ports,
                  const std::vector<Array>& given);

/// A dynamic extent of `state`, such as its batch size, that no call changes and that differs in
/// the arrays `given` for `ports`.
std::optional<Extent> conflicting_extent(const Port& input, const Port& output, const Array& state,
                                         const std::vector<Port>& ports,
                                         const std::vector<Array>& given);

}  // namespace plait::driver
