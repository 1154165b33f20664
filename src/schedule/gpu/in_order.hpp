#pragma once

#include "schedule/emit/updates.hpp"

namespace plait::schedule::gpu {

/// An `ElementLoop`.
Expr for_each_element(KernelWriter& writer, const Shape& shape, const ElementVisitor& visit);

}  // namespace plait::schedule::gpu
