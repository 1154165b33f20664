#pragma once

// A function whose nodes have places, as parts that each run at one, and the transfers between
// them.
//
// All places go through one list of actions, in which each receive directly follows its send. So
// the earliest action that is still to be done never waits for a later one, and nothing can
// deadlock.

#include <string>
#include <variant>
#include <vector>

#include "ir/function.hpp"

namespace plait::transform {

/// Values go by numbers. First come the arguments, which every place has. Then, for each symbol
/// that they bind, comes a u8 of shape `[symbol, 0]`, which binds it in a part.
struct PlacedPart {
  /// It has a device. Without a rank, each rank runs the part.
  Place place;
  ir::Function function;
  std::vector<int> inputs;
  std::vector<int> outputs;
};

struct Transfer {
  int value = 0;
  Place from;
  Place to;
};
struct Send : Transfer {};
struct Receive : Transfer {};

using Action = std::variant<PlacedPart, Send, Receive>;

struct Partition {
  std::vector<Action> actions;
  int value_count = 0;
  /// Every rank has these in the end.
  std::vector<int> results;
};

/// Splits `f` where a value crosses from one place to another:
///
///     y = g(x) on rank 0            rank 0: y = g(x); send y to rank 1
///     z = h(y) on rank 1   becomes  rank 1: receive y; z = h(y); send z to rank 0
///     return z                      rank 0: receive z
///
/// Nodes without a device get that of `usual`. A value goes once to each place that needs it, and
/// once to each rank. `ranks` is their number; 0 if no node has one. Throws `Error` for a branch or
/// a loop that is not all at one place.
Partition partition(const ir::Function& f, const Place& usual, int ranks);

/// A line for each transfer, and what `describe` gives for each part.
std::string to_string(const Partition& partition,
                      const std::function<std::string(const PlacedPart&)>& describe);

}  // namespace plait::transform
