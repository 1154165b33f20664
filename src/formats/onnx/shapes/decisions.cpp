// The part of `Call` that settles what a file leaves open until run time, but code must fix.

#include "base/error.hpp"
#include "formats/onnx/call.hpp"
#include "formats/onnx/errors.hpp"
#include "formats/onnx/scope.hpp"
#include "formats/onnx/shapes/fork.hpp"
#include "ir/build.hpp"

namespace plait::onnx {

Values Call::items(const Value& list, std::string_view what) {
  const auto complaint = [&] {
    return fmt::format("{} must be a short list of fixed length, not {}", what,
                       to_string(list.type()));
  };
  if (list.rank() > 1) throw Error(complaint());
  const Expr elements = list.type().elements();
  std::int64_t length = elements.offset();
  if (!elements.constant()) {
    // A list that is an input must get its length in its type, for its elements to be tracked.
    const Value extent = ir::from_extent(elements);
    if (region_.model.inputs.pin_sources({extent}, region_.binders_around())) {
      throw Restart(complaint());
    }
    length = decide(extent, complaint());
  }
  if (length > Tracker::capacity) throw Error(complaint());
  const Value flat = ir::reshape(list, {length});
  Values all;
  for (std::int64_t i = 0; i < length; ++i) {
    all.push_back(ir::reshape(ir::slice(flat, 0, i, 1), {}));
  }
  return all;
}

Integers Call::constants(const Value& list, std::string_view what) {
  Integers numbers;
  const std::string why = fmt::format("{} must be constant, but depends on a run-time value", what);
  for (const Value& entry : items(list, what)) numbers.push_back(decide(entry, why));
  return numbers;
}

std::int64_t Call::decide(const Value& x, std::string_view why) {
  if (const std::optional<std::int64_t> known = from_inputs(x, why)) return *known;
  // In a region, `x` has no one value. After a random op, it may have another when the call is
  // made.
  if (region_.outer != nullptr || !region_.model.draws.empty()) throw Undecided(std::string(why));
  const std::int64_t observed = region_.model.inputs.observe(x, region_.effects, why);
  require(ir::Check::Relation::equal, extent(x, "choice", std::nullopt), observed,
          "the value that this variant was compiled for");
  return observed;
}

std::optional<std::int64_t> Call::from_inputs(const Value& x, std::string_view why) {
  Inputs& inputs = region_.model.inputs;
  const std::optional<Expr> known = known_extent(x);
  if (known && known->constant()) return known->offset();
  if (known && inputs.follows_from_extents(*known)) {
    if (const auto outcome = inputs.outcome(*known, std::nullopt)) return outcome;
    throw Restart(std::string(why));
  }
  if (inputs.pin_sources({x}, region_.binders_around())) throw Restart(std::string(why));
  return std::nullopt;
}

bool Call::depends_on_data(const Expr& x) const {
  return !region_.model.inputs.follows_from_extents(x) && !region_.model.start.is_outer(x);
}

void Call::try_to_fork(const Value& condition) {
  if (scope_.can_fork()) throw ForkWanted(condition);
}

std::optional<bool> Call::next_branch() {
  if (branches_taken_ == scope_.branches().size()) return std::nullopt;
  return scope_.branches()[branches_taken_++];
}

std::int64_t Call::suppose(const Expr& x, std::int64_t usual) {
  if (x.constant()) return x.offset();
  Inputs& inputs = region_.model.inputs;
  return inputs.follows_from_extents(x) ? inputs.outcome(x, usual).value_or(usual) : usual;
}

void Call::note_count_of_parts(const Expr& count) {
  if (!count.constant() && !depends_on_data(count)) region_.model.inputs.note_uncounted_parts();
}

bool Call::assumes(ir::Check::Relation relation, const Expr& left, const Expr& right,
                   std::string_view what) {
  const ir::Check check = {relation, left, right, {}};
  if (check.is_proved()) return true;
  if (check.is_refuted() || !region_.model.inputs.assume(check)) return false;
  require(relation, left, right, what);
  return true;
}

}  // namespace plait::onnx
