#pragma once

// A plain `Error` from a node says that its operands do not fit it, which in a branch or a loop's
// body matters only if that runs. These are the errors that cannot wait.

#include <plait/error.hpp>

namespace plait::onnx {

/// The model uses something that Plait does not implement.
class Unsupported : public Error {
 public:
  using Error::Error;
};

/// A rank, an axis or a list's length depends on what is known only at run time. Unrolling a loop
/// around the node may help, or taking one branch of an If around it.
class Undecided : public Unsupported {
 public:
  using Unsupported::Unsupported;
};

}  // namespace plait::onnx
