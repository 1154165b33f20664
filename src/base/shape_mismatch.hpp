#pragma once

#include <plait/error.hpp>

namespace plait {

/// Known extents break a rule that other extents would keep. Where the same extents are dynamic,
/// that is found only at run time; so a branch leaves it until then too.
class ShapeMismatch : public Error {
 public:
  using Error::Error;
};

}  // namespace plait
