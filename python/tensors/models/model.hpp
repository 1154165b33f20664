#pragma once

#include <plait/model.hpp>

namespace plait::python {

/// Python's class `plait.Model`. That of `plait._native` is for sessions, which use theirs up.
struct SharedModel {
  Model model;
};

}  // namespace plait::python
