#include "schedule/plan/updates.hpp"

#include <algorithm>

#include "ir/build.hpp"
#include "rewrite/rebuild.hpp"

namespace plait::schedule {
namespace {

/// Exporters put a few views round a cache. This bounds the search, should there be thousands.
constexpr int most_visits = 64;

bool may_append_in_place(const Value& x) {
  const auto* op = x.as<ir::Concat>();
  if (op == nullptr || x.node->operands().size() < 2) return false;
  const Value& past = x.operand(0);
  return past.as<ir::Parameter>() != nullptr && past.shape()[op->axis].symbol() &&
         std::ranges::all_of(ir::first_of(x.shape(), op->axis),
                             [](const Expr& extent) { return extent.constant().value_or(1) == 1; });
}

std::optional<int> changed_axis(const Value& x) {
  if (const auto* op = x.as<ir::Concat>()) return op->axis;
  if (const auto* op = x.as<ir::UpdateSlice>()) return op->axis;
  if (const auto* op = x.as<ir::Scatter>()) return op->axis;
  return std::nullopt;
}

/// The axis along which `x` repeats a tensor, as it does a new entry that a select puts in a cache.
std::optional<int> repeated_axis(const Value& x) {
  if (x.as<ir::Expand>() == nullptr || x.operand(0).type().elements() == 1) return std::nullopt;
  const Shape& shape = x.shape();
  const auto axis = std::ranges::mismatch(shape, x.operand(0).shape()).in1 - shape.begin();
  return axis < x.rank() ? std::optional(static_cast<int>(axis)) : std::nullopt;
}

class SourceFinder {
 public:
  explicit SourceFinder(const Value& result) : result_(result) { visit(result, {}, {}); }

  std::vector<CacheSource> sources;

 private:
  /// `branches` are the nodes that `x` is within, the innermost last.
  void visit(const Value& x, CacheSource source, std::vector<const ir::Node*> branches) {
    if (++visits_ > most_visits) return;
    if (x.as<ir::Parameter>() != nullptr) {
      visit_parameter(x, std::move(source), std::move(branches));
    } else if (const auto* op = x.as<ir::If>()) {
      branches.push_back(x.node.get());
      for (const ir::Region& branch : {op->then_branch, op->else_branch}) {
        visit(branch->results()[x.index], source, branches);
      }
    } else if (const std::optional<int> axis = changed_axis(x)) {
      const std::size_t kept = is_update(x) ? 1 : x.node->operands().size();
      for (const Value& operand : ir::first_of(x.node->operands(), kept)) {
        visit(operand, {.change = x, .axis = *axis, .is_chosen_from = source.is_chosen_from},
              branches);
      }
    } else if (x.as<ir::Select>() != nullptr) {
      for (const int side : {1, 2}) {
        const std::optional<int> along = repeated_axis(x.operand(side));
        if (!along) continue;
        visit(x.operand(3 - side), {.change = x, .axis = *along, .is_chosen_from = true}, branches);
      }
    } else if (x.as<ir::Gather>() != nullptr) {
      source.is_chosen_from = true;
      visit(x.operand(0), std::move(source), std::move(branches));
    } else if (is_view(x.node->op()) || x.as<ir::Cast>() != nullptr || x.as<ir::Pad>() != nullptr) {
      visit(x.operand(0), std::move(source), std::move(branches));
    }
  }

  void visit_parameter(const Value& x, CacheSource source, std::vector<const ir::Node*> branches) {
    if (branches.empty()) {
      source.parameter = x;
      if (source.change.node && x.dtype() == result_.dtype() && x.rank() == result_.rank()) {
        sources.push_back(std::move(source));
      }
      return;
    }
    const ir::Node& node = *branches.back();
    branches.pop_back();
    for (const auto& [name, branch] : regions_of(node.op())) {
      const std::vector<Value>& parameters = branch->parameters();
      const auto found = std::ranges::find(parameters, x);
      if (found == parameters.end()) continue;
      return visit(node.operands()[1 + (found - parameters.begin())], source, branches);
    }
  }

  const Value& result_;
  int visits_ = 0;
};

}  // namespace

bool is_update(const Value& value) {
  return value.as<ir::Scatter>() != nullptr || value.as<ir::UpdateSlice>() != nullptr;
}

Value table_of(const Value& update) { return without_reshapes(update.operand(0)); }

bool keeps_its_table(const Value& update) {
  const auto* op = update.as<ir::UpdateSlice>();
  return (op == nullptr || !op->drops_rest) &&
         table_of(update).type().elements() == update.type().elements();
}

std::optional<UpdateChain> find_update_chain(const ir::Function& function, const Value& result) {
  UpdateChain chain;
  for (Value x = result; is_update(x); x = table_of(x)) {
    chain.updates.push_back(x);
    const Value table = table_of(x);
    if (table.as<ir::Parameter>() != nullptr) {
      chain.parameter = table;
      return chain;
    }
    if (!keeps_its_table(x) || std::ranges::count(function.results(), table) > 0) break;
  }
  return std::nullopt;
}

std::vector<Value> sources_of(const Value& update) {
  std::vector<Value> sources;
  for (Value x : ir::rest_of(update.node->operands(), 1)) {
    while (is_view(x.node->op())) x = Value(x.operand(0));
    if (!ir::uniform_value(x)) sources.push_back(x);
  }
  return sources;
}

ir::Function with_appends_as_updates(const ir::Function& function) {
  std::unordered_set<const ir::Node*> appends;
  for (const Value& result : function.results()) {
    if (may_append_in_place(result)) appends.insert(result.node.get());
  }
  if (appends.empty()) return function;
  return rewrite::rebuild(
      function, [&](const ir::NodePtr& node, const ir::Node& original) -> std::vector<Value> {
        if (!appends.contains(&original)) return results_of(node);
        const int axis = node->as<ir::Concat>()->axis;
        const Value& past = node->operands().front();
        const ir::UpdateSlice op = {
            .axis = axis, .length = node->types().front().shape[axis], .drops_rest = true};
        return {ir::make(op, {past, ir::concat(ir::rest_of(node->operands(), 1), axis),
                              ir::from_extent(past.shape()[axis])})};
      });
}

std::vector<CacheSource> find_cache_sources(const Value& result) {
  return SourceFinder(result).sources;
}

}  // namespace plait::schedule
