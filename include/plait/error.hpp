#pragma once

#include <plait/export.hpp>

#include <stdexcept>

namespace plait {

/// Every failure that Plait reports: a bad model, a bad input or a failed run-time check.
class PLAIT_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A call that has ended early because `RunOptions::should_stop` said so.
class PLAIT_API Stopped : public Error {
 public:
  using Error::Error;
};

}  // namespace plait
