#pragma once

#include <optional>
#include <vector>

#include "ir/function.hpp"
#include "schedule/schedule.hpp"

namespace plait::driver {

/// The positions of a result, and of the parameter that gets it in the next call.
struct Feedback {
  int parameter = 0;
  int result = 0;
};

/// A result that is its parameter with more appended, and lives in a buffer with room to spare.
struct Growth {
  int axis = 0;
  /// The extent of that axis in the result, in terms of the parameters' symbols.
  ir::Expr length;
};

struct Appending {
  ir::Function function;
  /// For each feedback.
  std::vector<std::optional<Growth>> growths;
  std::vector<schedule::InPlace> in_place;
};

/// Gives `f` a further parameter for each feedback that grows: a buffer that starts with the
/// elements of the feedback's parameter, whose own argument is then needed only for its extents.
/// The result becomes that buffer, with the new elements scattered behind the old, and all that
/// read either the parameter or the concat read views of it. A result that is its parameter
/// unchanged stays in place too.
Appending append_in_place(const ir::Function& f, const std::vector<Feedback>& feedbacks);

}  // namespace plait::driver
