// If.

#include <algorithm>
#include <functional>

#include "formats/onnx/errors.hpp"
#include "formats/onnx/forms.hpp"
#include "formats/onnx/ops/control.hpp"
#include "formats/onnx/ops/formula.hpp"
#include "ir/control.hpp"

namespace plait::onnx {
namespace {

using BranchImport = std::function<Items(Call&, const GraphProto& branch)>;

struct Branch {
  const GraphProto* graph;
  /// Why it cannot fit the shapes at hand, once that has been found.
  std::optional<std::string> fault = std::nullopt;
};

/// Builds the node again whenever the second branch shows that the first must give more, or the
/// first has a fault: it is the other that tells the types.
class BranchesBuilder {
 public:
  BranchesBuilder(Call& call, BranchImport import)
      : call_(call),
        import_(std::move(import)),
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
    const auto is_inner = [&](const Expr& extent) { return !boundary_.is_outer(extent); };
    for (ir::Type& type : types_) std::ranges::replace_if(type.shape, is_inner, 0);
    return ir::failure(types_, *second_.fault, effects);
  }

  Items results_or_fault(Branch& branch, ir::Effects& effects) {
    Items items;
    if (branch.fault) return items;
    try {
      call_.in_region(effects, std::nullopt, [&](Call& inner) {
        items = import_(inner, *branch.graph);
        return Values{};
      });
    } catch (const Unsupported&) {
      throw;
    } catch (const Error& error) {
      branch.fault = error.what();
      effects = {};
    }
    return items;
  }

  Call& call_;
  BranchImport import_;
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
  const auto alone = [](Call& inner, const GraphProto& branch) { return inner.run(branch, {}); };
  try {
    return BranchesBuilder(call, alone).build();
  } catch (const Undecided& error) {
    return inlined(call.decide(condition, error.what()));
  }
}

Items if_with_rest(Call& call) {
  const auto with_rest = [](Call& inner, const GraphProto& branch) {
    return inner.run_rest(inner.run(branch, {}));
  };
  return BranchesBuilder(call, with_rest).build();
}

}  // namespace plait::onnx
