#include "formats/onnx/sequences/iteration.hpp"

#include <algorithm>
#include <utility>

#include "formats/onnx/errors.hpp"
#include "formats/onnx/ops/arguments.hpp"
#include "formats/onnx/sequences/forms.hpp"
#include "formats/onnx/sequences/tensor_list.hpp"
#include "ir/control/control.hpp"

namespace plait::onnx {
namespace {

using ir::first_of;
using ir::joined;
using ir::rest_of;

/// Each step of an unrolled loop is compiled by itself.
constexpr std::int64_t most_unrolled = 256;

/// The number of steps, unless one ends the loop.
Expr planned_steps(Call& call, const Iteration& iteration) {
  if (!iteration.scanned.empty()) return iteration.scanned.front().shape()[0];
  const Value count = iteration.count.value_or(ir::from_extent(1));
  return call.extent(select(iteration.enters, count, like(count, 0)), "steps");
}

/// Starts from the plainest loop, and builds it again whenever a step turns out to need more.
class LoopBuilder {
 public:
  LoopBuilder(Call& call, const Iteration& iteration)
      : call_(call),
        iteration_(iteration),
        may_stop_(!iteration.count),
        is_grown_(iteration.yields, false) {}

  Iterated build() {
    const ir::Effects before = call_.effects();
    while (true) {
      try {
        return attempt();
      } catch (const Revised&) {
        call_.effects() = before;
      }
    }
  }

 private:
  struct Revised : std::exception {};

  /// The loop carries: whether to go on, if it may stop; the step's number; the items; and for each
  /// yielded tensor that a scan cannot stack, a sequence that grows.
  Iterated attempt() {
    const std::optional<Expr> length =
        may_stop_ ? std::nullopt : std::optional(planned_steps(call_, iteration_));
    boundary_ = {};
    const Items initial = joined(iteration_.initial, Items(iteration_.yields, Item(Values{})));
    forms_.admit(initial, boundary_);
    const Values first = joined({ir::from_extent(0)}, forms_.pack(initial));
    width_ = first.size();
    const Values results = length ? as_scan(first, *length) : as_while(first);

    const Items items = forms_.unpack(rest_of(first_of(results, width_), 1));
    Iterated done = {first_of(items, iteration_.initial.size()),
                     rest_of(items, iteration_.initial.size())};
    std::size_t next = width_;
    for (std::size_t i = 0; i < iteration_.yields; ++i) {
      if (!is_grown_[i]) done.yielded[i] = Item(unstacked(results[next++]));
    }
    return done;
  }

  Values as_scan(const Values& first, const Expr& length) {
    Values before;
    Values after;
    const auto body = [&](const Values& values, ir::Effects& effects) {
      before = values;
      after = step(values, effects);
      return after;
    };
    Values results = ir::scan(first, {iteration_.scanned, length}, body, call_.effects());
    // An extent that grows evenly is known after the loop.
    for (std::size_t i = 0; i < width_; ++i) {
      Shape shape = results[i].shape();
      for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        const Expr growth = after[i].shape()[axis] - before[i].shape()[axis];
        if (boundary_.is_outer(growth)) shape[axis] = first[i].shape()[axis] + growth * length;
      }
      results[i] = with_shape(results[i], shape);
    }
    return results;
  }

  Values as_while(const Values& first) {
    std::optional<Expr> bound;
    if (iteration_.count) bound = call_.extent(*iteration_.count, "steps");
    const auto body = [&](const Values& values, ir::Effects& effects) {
      return step(rest_of(values, 1), effects);
    };
    const Values results =
        ir::while_loop(joined({iteration_.enters}, first), bound, body, call_.effects());
    if (!bound && !step_may_stop_) fail("the loop never ends");
    return rest_of(results, 1);
  }

  Values step(const Values& values, ir::Effects& effects) {
    const Value& number = values.front();
    return call_.in_region(effects, number, [&](Call& inner) {
      const Items items = forms_.unpack(rest_of(first_of(values, width_), 1));
      const std::size_t carried = iteration_.initial.size();
      const BodyResults made =
          iteration_.step(inner, number, first_of(items, carried), rest_of(values, width_));
      const Value proceeds = made.proceeds.value_or(ir::scalar(DType::boolean, 1));
      step_may_stop_ = inner.known_number(proceeds) != 1;
      const bool was_counted = step_may_stop_ && !std::exchange(may_stop_, true);

      Items next = joined(made.carried, rest_of(items, carried));
      Values stacked_by_scan;
      for (std::size_t i = 0; i < iteration_.yields; ++i) {
        const Value& y = made.yielded[i];
        const auto is_outer = [&](const Expr& extent) { return boundary_.is_outer(extent); };
        if (may_stop_ || !std::ranges::all_of(y.shape(), is_outer)) is_grown_[i] = true;
        if (is_grown_[i]) {
          next[carried + i] = chained(next[carried + i], Item(Values{y}));
        } else {
          stacked_by_scan.push_back(y);
        }
      }
      if (forms_.admit(next, boundary_) || was_counted) throw Revised();
      const Values own = may_stop_ ? Values{proceeds, number + 1} : Values{number + 1};
      return joined(joined(own, forms_.pack(next)), stacked_by_scan);
    });
  }

  Call& call_;
  const Iteration& iteration_;
  bool may_stop_;
  /// Of the step as it was built last.
  bool step_may_stop_ = false;
  std::vector<bool> is_grown_;
  Forms forms_;
  Boundary boundary_;
  /// The number of carried values, less the one that tells whether to go on.
  std::size_t width_ = 0;
};

Iterated before_any_step(const Iteration& iteration) {
  return {iteration.initial, Items(iteration.yields, Item(Values{}))};
}

/// Throws `Undecided` if no single body can serve all steps.
Iterated looped(Call& call, const Iteration& iteration) {
  const ir::Effects before = call.effects();
  try {
    return LoopBuilder(call, iteration).build();
  } catch (const Unsupported&) {
    call.effects() = before;
    throw;
  } catch (const Error& error) {
    call.effects() = before;
    const Expr steps = planned_steps(call, iteration);
    if (prove_less(0, steps)) throw;
    call.require(Relation::less_equal, steps, 0,
                 fmt::format("{}; so no step can run", error.what()));
    return before_any_step(iteration);
  }
}

bool have_same_rank(const Item& a, const Item& b) {
  const auto* x = a.as<Value>();
  const auto* y = b.as<Value>();
  return x == nullptr || y == nullptr || x->rank() == y->rank();
}

/// The first step, which gave `first`, and then a loop of the others, if they can be one.
std::optional<Iterated> with_rest_looped(Call& call, const Iteration& whole, const Iterated& first,
                                         const Value& proceeds) {
  Iteration rest = whole;
  if (whole.count) rest.count = *whole.count - 1;
  rest.enters = proceeds;
  rest.initial = first.carried;
  for (Value& x : rest.scanned) x = slice(x, 0, 1, x.shape()[0] - 1);
  rest.step = [&](Call& inner, const Value& number, const Items& carried, const Values& slices) {
    return whole.step(inner, number + 1, carried, slices);
  };
  try {
    Iterated done = looped(call, rest);
    std::ranges::transform(first.yielded, done.yielded, done.yielded.begin(), chained);
    return done;
  } catch (const Undecided&) {
    return std::nullopt;
  }
}

}  // namespace

Iterated unrolled(Call& call, const Iteration& iteration, const std::string& reason) {
  Iterated done = before_any_step(iteration);
  Value proceeds = iteration.enters;
  for (std::int64_t i = 0; call.decide(proceeds, reason) != 0; ++i) {
    const Value number = ir::from_extent(i);
    if (iteration.count && call.decide(number < *iteration.count, reason) == 0) break;
    if (i == most_unrolled) {
      throw Unsupported(fmt::format("{}; and more than {} steps cannot be unrolled", reason, i));
    }
    Values slices;
    slices.reserve(iteration.scanned.size());
    for (const Value& x : iteration.scanned) slices.push_back(take(x, number, 0));
    const BodyResults made = iteration.step(call, number, done.carried, slices);
    done.carried = made.carried;
    for (std::size_t k = 0; k < iteration.yields; ++k) {
      done.yielded[k] = chained(done.yielded[k], Item(Values{made.yielded[k]}));
    }
    proceeds = made.proceeds.value_or(proceeds);
    // A sum often starts from a scalar, or a result from a placeholder, and then keeps its rank.
    if (i == 0 && !std::ranges::equal(iteration.initial, done.carried, have_same_rank)) {
      if (const auto all = with_rest_looped(call, iteration, done, proceeds)) return *all;
    }
  }
  return done;
}

Iterated iterate(Call& call, const Iteration& iteration) {
  try {
    return looped(call, iteration);
  } catch (const Undecided& error) {
    return unrolled(call, iteration, error.what());
  }
}

}  // namespace plait::onnx
