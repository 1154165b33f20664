#pragma once

#include "ir/function.hpp"
#include "optimize/weights/worth_storing.hpp"

namespace plait::optimize {

/// Puts the weights and constants that a branch or a loop captures inside it, where passes can see
/// them.
ir::Function sink_constants(const ir::Function& f);

/// Moves out of a loop what is the same at every step, such as the packing of a weight, and moves
/// out of a branch what depends on constants alone. Nothing that can fail moves.
///
///     scan(h -> matmul(h, pack(w)))   becomes   p = pack(w); scan(h -> matmul(h, p))
ir::Function hoist_invariants(const ir::Function& f,
                              Widening widening = Widening::by_simple_readers);

}  // namespace plait::optimize
