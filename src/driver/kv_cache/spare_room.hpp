#pragma once

// Keeps a cache that grows in a buffer with room to spare, so that a call writes only what is new:
//
//     present = concat(past, new)         buffer = update_slice(buffer, new, at = past_length)
//     y = attention(q, present)    ->     y = attention(q, buffer[:length])
//
// The plan then does that update in place (schedule/plan/updates.hpp).

#include <vector>

#include "ir/function.hpp"
#include "schedule/schedule.hpp"

namespace plait::driver {

/// The positions of a result, and of the parameter that gets it in the next call or step.
struct Feedback {
  int parameter = 0;
  int result = 0;
};

/// A feedback that lives in such a buffer.
struct Growth {
  Feedback feedback;
  int axis = 0;
  /// The extent of that axis in the result.
  ir::Expr length;
  /// Off, a call may overwrite old entries, and it takes the spare room to be zeros.
  bool only_appends = false;
  /// Whether the buffer must come with room for `length`. If not, the call lengthens it as needed.
  bool is_reserved = false;
};

struct Buffered {
  ir::Function function;
  /// In the order of their buffers.
  std::vector<Growth> growths;
};

/// Gives `f` a further parameter for each feedback that grows: a buffer that starts with the
/// elements of the feedback's parameter, whose own argument is then needed only for its extents.
/// The result becomes that buffer, and all that read the past or the present read views of it.
/// With `can_reserve`, the caller makes the room wherever the arguments' extents tell how much.
Buffered use_buffers(const ir::Function& f, const std::vector<Feedback>& feedbacks,
                     bool can_reserve);

/// A tensor without elements whose first extent is `length`. It takes an extent out of a function
/// or round a loop, and the host need not wait for a GPU to learn it.
ir::Value length_holder(const ir::Expr& length);

/// What to compile for a caller that gives up some arguments.
struct SpareRoom {
  /// Its last results hold the lengths of the growths that are not reserved.
  ir::Function function;
  std::vector<Growth> growths;
  std::vector<schedule::InPlace> in_place;
};

/// Here, the result of a pair in `given_up` may also be longer than its parameter.
SpareRoom with_spare_room(const ir::Function& given, std::vector<schedule::InPlace> given_up);

/// Whether the pair would get a buffer.
bool grows_in_place(const ir::Function& f, const Feedback& feedback);

/// For each position, whether that result can take that parameter's memory: it has its type, or it
/// grows in place.
std::vector<bool> find_states(const ir::Function& given);

/// The feedbacks that a session gives up. It leaves out those that a call would write over in its
/// last kernels, which cannot be undone if it is stopped there.
std::vector<schedule::InPlace> kept_in_place(const ir::Function& f,
                                             const std::vector<Feedback>& feedbacks);

}  // namespace plait::driver
