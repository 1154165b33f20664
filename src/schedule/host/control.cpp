// Branches and loops, as the host runs them. A value whose extents the node binds lives in a slot
// of its own, which grows as it must; all others are written where the block around them wants
// them.

#include "ir/control/control.hpp"

#include <algorithm>

#include "ir/control/region_rules.hpp"
#include "schedule/emit/iterations.hpp"
#include "schedule/host/routine.hpp"
#include "schedule/node_traits.hpp"
#include "schedule/plan/memory_plan.hpp"

namespace plait::schedule {
namespace {

using loop::Register;

/// A variable for each symbol that a node binds.
class BoundExtents {
 public:
  BoundExtents(HostRoutine& host, const ir::Node& node)
      : host_(host), node_(node), symbols_(symbols_bound_by(node)) {
    for (const Symbol& symbol : symbols_) {
      variables_.emplace(symbol, host.builder.variable(host.builder.index(0)));
    }
  }

  [[nodiscard]] const std::vector<Symbol>& symbols() const { return symbols_; }

  /// Takes the extents of `values`, of which the first `count` stand for the node's results.
  void assign(const std::vector<Value>& values, std::size_t count) {
    for (const auto& [symbol, extent] :
         match_types(ir::first_of(node_.types(), count), symbols_,
                     types_of(ir::first_of(values, count)), "the results")) {
      host_.builder.assign(variables_.at(symbol), host_.builder.index(extent));
    }
  }

  void bind() {
    for (const auto& [symbol, variable] : variables_) host_.bind(symbol, variable, node_);
  }

 private:
  HostRoutine& host_;
  const ir::Node& node_;
  std::vector<Symbol> symbols_;
  std::map<Symbol, Register> variables_;
};

void write_branches(HostRoutine& host, const HostStep& step, const std::set<Symbol>& known,
                    const std::vector<Address>& operands, std::vector<Address>& results) {
  const auto& op = *step.node->as<ir::If>();
  const int first_slot = host.new_slots(op.symbols.empty() ? 0 : static_cast<int>(results.size()));
  const auto place = [&](int i, const ir::Type& type) {
    if (!has_own_extents({step.node, i})) return results[i];
    return host.reserve(type.dtype, aligned_bytes(type), first_slot + i);
  };
  BoundExtents extents(host, *step.node);
  const auto take = [&](const Block& block, const ir::Function& branch) {
    write_block(host, block, {ir::rest_of(operands, 1), known, place});
    extents.assign(branch.results(), results.size());
  };
  host.builder.when(
      host.builder.fetch(operands[0]), [&] { take(step.blocks[0], *op.then_branch); },
      [&] { take(step.blocks[1], *op.else_branch); });
  extents.bind();
  for (int i = 0; i < std::ssize(results); ++i) results[i] = place(i, op.types[i]);
}

class LoopWriter {
 public:
  LoopWriter(HostRoutine& host, const HostStep& step, std::set<Symbol> known,
             const std::vector<Address>& operands, std::vector<Address>& results)
      : host_(host),
        builder_(host.builder),
        step_(step),
        node_(*step.node),
        carried_(static_cast<int>(step.carries.size())),
        known_(std::move(known)),
        operands_(operands),
        results_(results),
        extents_(host, node_),
        first_slot_(host.new_slots(extents_.symbols().empty() ? 0 : 2 * carried_)),
        has_stepped_(builder_.variable(builder_.index(0))) {
    known_.insert(extents_.symbols().begin(), extents_.symbols().end());
    for (int i = 0; i < carried_; ++i) {
      if (step.carries[i] == Carry::alternating) turns_[i] = builder_.variable(builder_.index(0));
    }
  }

  void write() {
    for (int i = 0; i < carried_; ++i) {
      const ir::Type& type = node_.operands()[i].type();
      host_.copy(current(i, type), operands_[i], type);
    }
    extents_.assign(node_.operands(), carried_);
    for_each_iteration(
        builder_, node_, [&] { return builder_.fetch(results_[0]); },
        [&](const Expr& position) { write_iteration(position); });
    extents_.bind();
    for (int i = 0; i < carried_; ++i) results_[i] = current(i, node_.types()[i]);
  }

 private:
  void write_iteration(const Expr& position) {
    extents_.bind();
    std::vector<Address> arguments = operands_;
    for (int i = 0; i < carried_; ++i) arguments[i] = current(i, node_.types()[i]);
    for (int i = carried_; i < ir::first_captured(node_.op()); ++i) {
      arguments[i] = row_of(operands_[i], node_.operands()[i].type(), position);
    }
    const auto destination = [&](int i, const ir::Type& type) {
      return i < carried_ ? next(i, type) : row_of(results_[i], node_.types()[i], position);
    };
    write_block(host_, step_.blocks.front(), {arguments, known_, destination});

    for (int i = 0; i < carried_; ++i) {
      if (step_.carries[i] == Carry::appended) append(i);
    }
    extents_.assign(regions_of(node_.op()).front().second->results(), carried_);
    builder_.assign(has_stepped_, builder_.index(1));
  }

  /// Which of its two slots an alternating value is in.
  Expr turn(int i) { return builder_.bind(turns_.at(i), {0, 1}); }

  Address current(int i, const ir::Type& type) {
    if (step_.carries[i] == Carry::in_place) return results_[i];
    return slot(i, step_.carries[i] == Carry::alternating ? turn(i) : 0, type);
  }

  Address next(int i, const ir::Type& type) {
    if (step_.carries[i] == Carry::appended) return slot(i, 1, type);
    if (step_.carries[i] == Carry::alternating) {
      builder_.assign(turns_.at(i), builder_.index(mod(turn(i) + moves(i, type), 2)));
    }
    return current(i, type);
  }

  /// 1 if an alternating value goes to its other slot in this step, and otherwise 0. A cache moves
  /// in the first step too: only a copy clears what an update drops of the first value.
  Expr moves(int i, const ir::Type& type) {
    if (std::ranges::count(step_.blocks.front().caches, i, &Cache::result) == 0) return 1;
    const Expr growth = type.elements() - node_.types()[i].elements();
    return min(max(growth, -growth) + 1 - builder_.bind(has_stepped_, {0, 1}), 1);
  }

  void append(int i) {
    const ir::Type& before = node_.types()[i];
    const ir::Type& part = step_.blocks.front().function.results()[i].type();
    const ir::Type after = {part.dtype, {before.elements() + part.elements()}};
    const Address grown = slot(i, 0, after, exact_bytes(before));
    host_.copy({grown.buffer, before.elements()}, slot(i, 1, part), part);
  }

  Address slot(int i, const Expr& which, const ir::Type& type, const Expr& kept = 0) {
    return host_.reserve(type.dtype, aligned_bytes(type), which + (first_slot_ + 2 * i), kept);
  }

  static Address row_of(const Address& start, const ir::Type& type, const Expr& position) {
    return {start.buffer, start.offset + position * product(ir::rest_of(type.shape, 1))};
  }

  HostRoutine& host_;
  loop::Builder& builder_;
  const HostStep& step_;
  const ir::Node& node_;
  int carried_;
  std::set<Symbol> known_;
  const std::vector<Address>& operands_;
  std::vector<Address>& results_;
  BoundExtents extents_;
  int first_slot_;
  Register has_stepped_;
  std::map<int, Register> turns_;
};

}  // namespace

void write_control(HostRoutine& host, const HostStep& step, const std::set<Symbol>& known,
                   const std::vector<Address>& operands, std::vector<Address>& results) {
  if (step.node->as<ir::If>() != nullptr) {
    write_branches(host, step, known, operands, results);
  } else {
    LoopWriter(host, step, known, operands, results).write();
  }
}

}  // namespace plait::schedule
