#pragma once

#include "schedule/emit/updates.hpp"

namespace plait::schedule::cpu {

/// An `ElementLoop`.
Expr for_each_element(KernelWriter& writer, const Shape& shape, const ElementVisitor& visit);

}  // namespace plait::schedule::cpu
