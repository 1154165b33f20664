// If.

#include "formats/onnx/errors.hpp"
#include "formats/onnx/ops/arguments.hpp"
#include "formats/onnx/ops/control/control.hpp"
#include "formats/onnx/sequences/forms.hpp"
#include "ir/control/control.hpp"

namespace plait::onnx {
namespace {

struct Branch {
  const GraphProto* graph;
  /// Why it cannot fit the shapes at hand, once that has been found.
  std::optional<std::string> fault = std::nullopt;
};

/// Builds the node again whenever the second branch shows that the first must give more, or the
/// first has a fault: it is the other that tells the types.
class BranchesBuilder {
 public:
  explicit BranchesBuilder(Call& call)
      : call_(call),
        condition_(condition_of(call.input(0))),
        first_{&call.graph("then_branch")},
        second_{&call.graph("else_branch")} {}

  Items build() {
    const auto first = [&](ir::Effects& effects) { return build_first(effects); };
    const auto second = [&](ir::Effects& effects) { return build_second(effects); };
    while (true) {
      try {
        return forms_.unpack(ir::cond(condition_, first, second, call_.effects()));
      } catch (const Revised&) {
        if (!first_.fault) continue;
        if (second_.fault) throw Error(*second_.fault);
        std::swap(first_, second_);
        condition_ = ~condition_;
      }
    }
  }

 private:
  struct Revised : std::exception {};

  Values build_first(ir::Effects& effects) {
    const Items items = results_or_fault(first_, effects);
    if (first_.fault) throw Revised();
    forms_.admit(items, boundary_);
    Values values = forms_.pack(items);
    types_ = types_of(values);
    return values;
  }

  Values build_second(ir::Effects& effects) {
    const Items items = results_or_fault(second_, effects);
    if (!second_.fault) {
      if (forms_.admit(items, boundary_)) throw Revised();
      return forms_.pack(items);
    }
    return failed_branch(types_, boundary_, *second_.fault, effects);
  }

  Items results_or_fault(Branch& branch, ir::Effects& effects) {
    Items items;
    if (branch.fault) return items;
    try {
      call_.in_region(effects, std::nullopt, [&](Call& inner) {
        items = inner.run(*branch.graph, {});
        return Values{};
      });
    } catch (const Unsupported&) {
      throw;
    } catch (const Error& error) {
      branch.fault = error.what();
    }
    return items;
  }

  Call& call_;
  Value condition_;
  Branch first_;
  Branch second_;
  Boundary boundary_;
  Forms forms_;
  /// Of the first branch's results.
  std::vector<ir::Type> types_;
};

}  // namespace

Items if_op(Call& call) {
  const Value condition = condition_of(call.input(0));
  const GraphProto& yes = call.graph("then_branch");
  const GraphProto& no = call.graph("else_branch");
  require_length(no.outputs.size(), yes.outputs.size(), "the outputs of else_branch");
  const auto inlined = [&](std::int64_t holds) { return call.run(holds != 0 ? yes : no, {}); };
  if (const std::optional<std::int64_t> known = call.known_number(condition)) {
    return inlined(*known);
  }
  if (const std::optional<bool> taken = call.next_branch()) return inlined(*taken ? 1 : 0);
  try {
    return BranchesBuilder(call).build();
  } catch (const Undecided& error) {
    if (const auto known = call.from_inputs(condition, error.what())) return inlined(*known);
    call.try_to_fork(condition);
    return inlined(call.decide(condition, error.what()));
  }
}

}  // namespace plait::onnx
