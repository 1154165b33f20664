// A node's level counts the crossings on the longest way to it. The nodes of one level and place
// are a part, and the transfers of a level come after all its parts, which can thus run side by
// side.

#include "transform/places/partition.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "base/error.hpp"
#include "base/overloaded.hpp"
#include "base/text.hpp"
#include "ir/build.hpp"
#include "ops/all_reduce.hpp"
#include "rewrite/uses.hpp"
#include "transform/places/part_builder.hpp"

namespace plait::transform {
namespace {

using ir::NodePtr;
using ir::Value;

struct Stage {
  int level = 0;
  Place place;

  auto operator<=>(const Stage&) const = default;
};

void require_one_place(const ir::Node& node, const Place& place) {
  const auto is_elsewhere = [&](const ir::Node& inner) {
    return within(inner.origin().place, place) != place;
  };
  for (const auto& [field, region] : regions_of(node.op())) {
    if (!any_node(*region, is_elsewhere)) continue;
    fail("{}{}: it runs on {}, so no op within it can have another place",
         message_prefix(node.origin()), name_of(node.op()), to_string(place));
  }
}

class Partitioner {
 public:
  Partitioner(const ir::Function& f, const Place& usual, int ranks)
      : f_(f), uses_(f), usual_(usual) {
    for (int rank = 0; rank < ranks; ++rank) ranks_.emplace_back(rank);
    if (ranks == 0) ranks_.emplace_back();
    for (const Value& parameter : f.parameters()) number_of(parameter);
    for (const ir::Symbol& symbol : f.parameter_symbols()) {
      number_of(carriers_.emplace_back(ir::parameter(symbol.name(), {DType::u8, {symbol, 0}})));
    }
  }

  Partition run() {
    for (const NodePtr& node : f_.nodes()) assign(node);
    Partition result = {.results = finish_results()};
    for (auto first = drafts_.begin(); first != drafts_.end();) {
      const auto last = drafts_.lower_bound({first->first.level + 1, {}});
      for (auto next = first; next != last; ++next)
        result.actions.emplace_back(part_of(next->first));
      for (; first != last; ++first) {
        for (const Value& x : first->second.outputs)
          add_transfers(x, first->first.place, result.actions);
      }
    }
    result.value_count = static_cast<int>(numbers_.size());
    return result;
  }

 private:
  /// Whether the node has been given a place, and its value is used beyond that.
  [[nodiscard]] bool leaves_its_place(const NodePtr& node, const Place& place) const {
    if (node->origin().place == Place{} || node->as<ir::Constant>() != nullptr) return false;
    const auto is_elsewhere = [&](const rewrite::Use& use) {
      return use.consumer == nullptr || within(use.consumer->origin().place, usual_) != place;
    };
    return std::ranges::any_of(results_of(node), [&](const Value& x) {
      return std::ranges::any_of(uses_.of(x), is_elsewhere);
    });
  }

  /// A node that needs nothing from a call has no stage, so that it stays a constant: each part
  /// that uses it computes it.
  void assign(const NodePtr& node) {
    if (node->as<ir::Parameter>() != nullptr) return;
    Stage stage = {0, within(node->origin().place, usual_)};
    require_one_place(*node, stage.place);
    const std::vector<ir::Symbol> symbols = bound_symbols_among(symbols_around(*node));
    const std::vector<Value> needs = ir::joined(node->operands(), values_of(symbols));
    const bool stands_alone = node->as<ir::Custom>() != nullptr ||
                              !symbols_bound_by(*node).empty() ||
                              leaves_its_place(node, stage.place);
    if (!stands_alone &&
        std::ranges::none_of(needs, [&](const Value& x) { return is_variable(x); }))
      return;
    for (const Value& x : needs) {
      const auto found = stages_.find(x.node.get());
      if (found == stages_.end()) continue;
      stage.level =
          std::max(stage.level, found->second.level + (found->second.place != stage.place ? 1 : 0));
    }
    add(node, stage);
    for (const Value& x : node->operands()) need(x, stage);
    for (const ir::Symbol& symbol : symbols) need(symbol, stage);
    for (const ir::Symbol& symbol : symbols_bound_by(*node)) {
      add(extents_.emplace(symbol, ir::from_extent(symbol)).first->second.node, stage);
      drafts_[stage].symbols.insert(symbol);
    }
  }

  /// A last part makes the results that no other does, and the checks that none has the symbols
  /// for.
  std::vector<int> finish_results() {
    const Stage last = {drafts_.empty() ? 0 : drafts_.rbegin()->first.level + 1, usual_};
    for (const ir::Check& check : f_.effects().checks) {
      const std::vector<ir::Symbol> symbols = bound_symbols_among(check.symbols());
      const auto covers = [&](const auto& entry) {
        return std::ranges::includes(entry.second.symbols, symbols);
      };
      if (std::ranges::any_of(drafts_, covers)) continue;
      drafts_.try_emplace(last);
      for (const ir::Symbol& symbol : symbols) need(symbol, last);
    }
    std::vector<int> numbers;
    for (Value x : f_.results()) {
      if (!stages_.contains(x.node.get())) {
        need(x, last);
        x = ir::make(ir::Reshape{x.shape()}, {x});
        add(x.node, last);
      }
      results_.insert(x);
      numbers.push_back(output(x));
    }
    return numbers;
  }

  void add(const NodePtr& node, const Stage& stage) {
    stages_.emplace(node.get(), stage);
    drafts_[stage].nodes.push_back(node);
  }

  void need(const Value& x, const Stage& stage) {
    const auto found = stages_.find(x.node.get());
    if (!is_variable(x) || (found != stages_.end() && found->second == stage)) return;
    add_once(drafts_[stage].inputs, x);
    if (found == stages_.end()) return;
    output(x);
    readers_[x].insert(stage.place);
  }

  void need(const ir::Symbol& symbol, const Stage& stage) {
    if (!drafts_[stage].symbols.insert(symbol).second) return;
    need(extents_.at(symbol), stage);
    drafts_[stage].received_symbols.emplace(symbol, extents_.at(symbol));
  }

  int output(const Value& x) {
    if (!numbers_.contains(x)) drafts_[stages_.at(x.node.get())].outputs.push_back(x);
    return number_of(x);
  }

  PlacedPart part_of(const Stage& stage) {
    PartDraft draft = drafts_.at(stage);
    draft.inputs = ir::joined(draft.inputs, carriers_);
    for (const ir::Check& check : f_.effects().checks) {
      if (std::ranges::includes(draft.symbols, bound_symbols_among(check.symbols())))
        draft.checks.push_back(check);
    }
    PlacedPart part = {stage.place, build_part(draft)};
    for (const Value& x : draft.inputs) part.inputs.push_back(number_of(x));
    for (const Value& x : draft.outputs) part.outputs.push_back(number_of(x));
    return part;
  }

  void add_transfers(const Value& x, const Place& maker, std::vector<Action>& actions) {
    for (const std::optional<int>& rank : ranks_) {
      const auto here = [&](Place place) { return within(place, {.rank = rank}); };
      std::set<Place> wanted;
      for (const Place& reader : readers_[x]) {
        if (here(reader).rank == rank) wanted.insert(here(reader));
      }
      Place from = here(maker);
      wanted.erase(from);
      if (wanted.empty() && from.rank != rank && results_.contains(x))
        wanted.insert(here({Device::cpu}));
      for (const Place& to : wanted) {
        const Transfer transfer = {number_of(x), from, to};
        actions.insert(actions.end(), {Send{transfer}, Receive{transfer}});
        if (from.rank != rank) from = to;
      }
    }
  }

  [[nodiscard]] bool is_variable(const Value& x) const {
    return x.as<ir::Parameter>() != nullptr || stages_.contains(x.node.get());
  }

  static std::set<ir::Symbol> symbols_around(const ir::Node& node) {
    std::set<ir::Symbol> symbols = symbols_of(node);
    for (const Value& x : node.operands()) {
      for (const ir::Expr& extent : x.shape()) collect_symbols(extent, symbols);
    }
    return symbols;
  }

  /// Those that the nodes so far bind, in order.
  [[nodiscard]] std::vector<ir::Symbol> bound_symbols_among(std::set<ir::Symbol> symbols) const {
    std::erase_if(symbols, [&](const ir::Symbol& symbol) { return !extents_.contains(symbol); });
    return {symbols.begin(), symbols.end()};
  }

  [[nodiscard]] std::vector<Value> values_of(const std::vector<ir::Symbol>& symbols) const {
    std::vector<Value> values;
    values.reserve(symbols.size());
    for (const ir::Symbol& symbol : symbols) values.push_back(extents_.at(symbol));
    return values;
  }

  static void add_once(std::vector<Value>& values, const Value& x) {
    if (std::ranges::find(values, x) == values.end()) values.push_back(x);
  }

  int number_of(const Value& x) { return numbers_.try_emplace(x, numbers_.size()).first->second; }

  const ir::Function& f_;
  rewrite::Uses uses_;
  Place usual_;
  std::vector<std::optional<int>> ranks_;
  std::vector<Value> carriers_;
  /// The value of each symbol that a node binds.
  std::map<ir::Symbol, Value> extents_;
  std::unordered_map<const ir::Node*, Stage> stages_;
  std::map<Stage, PartDraft> drafts_;
  std::unordered_map<Value, std::set<Place>> readers_;
  std::unordered_set<Value> results_;
  std::unordered_map<Value, int> numbers_;
};

}  // namespace

Partition partition(const ir::Function& f, const Place& usual, int ranks) {
  if (ranks > 0 && any_node(f, ops::is_all_reduce)) {
    fail("a function that is split between ranks cannot also sum over them");
  }
  return Partitioner(f, usual, ranks).run();
}

std::string to_string(const Partition& partition,
                      const std::function<std::string(const PlacedPart&)>& describe) {
  const auto values = [](const std::vector<int>& numbers) {
    return join(numbers, ", ", [](int number) { return fmt::format("${}", number); });
  };
  const auto line = Overloaded{
      [&](const PlacedPart& part) {
        return fmt::format("{}: {} = part({})\n{}", to_string(part.place), values(part.outputs),
                           values(part.inputs), describe(part));
      },
      [](const Send& x) {
        return fmt::format("{}: send ${} to {}\n", to_string(x.from), x.value, to_string(x.to));
      },
      [](const Receive& x) {
        return fmt::format("{}: receive ${} from {}\n", to_string(x.to), x.value,
                           to_string(x.from));
      },
  };
  return join(partition.actions, "",
              [&](const Action& action) { return std::visit(line, action); }) +
         fmt::format("return {}\n", values(partition.results));
}

}  // namespace plait::transform
