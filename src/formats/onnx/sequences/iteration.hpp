#pragma once

// What Loop, Scan and SequenceMap share.

#include <functional>
#include <optional>
#include <string>

#include "formats/onnx/call.hpp"

namespace plait::onnx {

struct BodyResults {
  Items carried;
  Values yielded;
  /// A bool of rank 0. Without one, the loop goes on.
  std::optional<Value> proceeds = std::nullopt;
};

struct Iteration {
  /// The most steps, as an i64 of rank 0 that is not negative.
  std::optional<Value> count;
  /// A bool of rank 0: whether there is a first step.
  Value enters;
  Items initial;
  /// The number of tensors that a step yields.
  std::size_t yields = 0;
  /// Takes the number of the step, from 0, and the carried items. It may be called many times.
  std::function<BodyResults(Call&, const Value& number, const Items& carried, const Values& slices)>
      step;
  /// Each step gets a slice of each, along axis 0. With any, no step may end the loop.
  Values scanned = {};
};

struct Iterated {
  Items carried;
  /// A sequence for each tensor that a step yields.
  Items yielded;
};

/// Builds a scan if the number of steps is known on entry, and otherwise a while loop. A loop whose
/// steps differ in ranks or axes is unrolled. If no step can fit its operands, it is an error to
/// run one.
Iterated iterate(Call& call, const Iteration& iteration);

/// Builds each step by itself, or only the first if that settles the ranks. `reason` says why a
/// loop would not do.
Iterated unrolled(Call& call, const Iteration& iteration, const std::string& reason);

}  // namespace plait::onnx
