#pragma once

// A function with derivative rules of its own becomes a composite that carries the rules.

#include <plait/tracing.hpp>

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "tensor/transforms/trace.hpp"

namespace plait::tensor {

enum class Mode : std::uint8_t { forward, reverse };

/// The derivatives that `rule` gives for new parameters of `tracer`: the arguments, the results of
/// `f`, and the changes. Errors start with `name`.
std::vector<Tensor> run_rule(Tracer& tracer, Mode mode, detail::FlatRule rule,
                             const std::vector<Tensor>& arguments, const Closure& f,
                             std::string_view name, Where where);

/// One node, whose operands are the arguments, what `f` captures and what the rules do. The rules
/// cover only the arguments.
std::vector<Tensor> record_composite(const std::string& kind, const std::vector<Tensor>& arguments,
                                     const Closure& f, const std::map<Mode, Closure>& rules,
                                     Where where);

}  // namespace plait::tensor
