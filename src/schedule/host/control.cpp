// Branches and loops, as the host runs them. A value whose extents the node binds lives in a slot
// of its own, which grows as it must; all others are written where the block around them wants
// them.

#include "ir/control/control.hpp"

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
        turn_(builder_.variable(builder_.index(0))) {
    known_.insert(extents_.symbols().begin(), extents_.symbols().end());
  }

  void write() {
    for (int i = 0; i < carried_; ++i) {
      const ir::Type& type = node_.operands()[i].type();
      host_.copy(current(i, type, 0), operands_[i], type);
    }
    extents_.assign(node_.operands(), carried_);
    for_each_iteration(
        builder_, node_, [&] { return builder_.fetch(results_[0]); },
        [&](const Expr& position) { write_trip(position); });
    const Expr turn = bind_state();
    for (int i = 0; i < carried_; ++i) results_[i] = current(i, node_.types()[i], turn);
  }

 private:
  void write_trip(const Expr& position) {
    const Expr turn = bind_state();
    std::vector<Address> arguments = operands_;
    for (int i = 0; i < carried_; ++i) arguments[i] = current(i, node_.types()[i], turn);
    for (int i = carried_; i < ir::first_captured(node_.op()); ++i) {
      arguments[i] = row_of(operands_[i], node_.operands()[i].type(), position);
    }
    const auto destination = [&](int i, const ir::Type& type) {
      return i < carried_ ? next(i, type, turn) : row_of(results_[i], node_.types()[i], position);
    };
    write_block(host_, step_.blocks.front(), {arguments, known_, destination});

    for (int i = 0; i < carried_; ++i) {
      if (step_.carries[i] == Carry::appended) append(i);
    }
    extents_.assign(regions_of(node_.op()).front().second->results(), carried_);
    builder_.assign(turn_, builder_.index(1 - turn));
  }

  /// Gives which of its two slots an alternating value is in.
  Expr bind_state() {
    extents_.bind();
    return builder_.bind(turn_, {0, 1});
  }

  Address current(int i, const ir::Type& type, const Expr& turn) {
    if (step_.carries[i] == Carry::in_place) return results_[i];
    return slot(i, step_.carries[i] == Carry::alternating ? turn : 0, type);
  }

  Address next(int i, const ir::Type& type, const Expr& turn) {
    return slot(i, step_.carries[i] == Carry::alternating ? 1 - turn : 1, type);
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
  Register turn_;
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
