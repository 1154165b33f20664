#pragma once

#include <plait/rewrite.hpp>

#include "graph/tensor_code.hpp"
#include "rewrite/pattern.hpp"

namespace plait::graph {

struct Pattern::State {
  rewrite::Pattern pattern;
};

struct Match::State {
  const rewrite::Match& match;
  TensorCode code{"rule"};
};

}  // namespace plait::graph
