// The straight-line part of the host: checks, memory and steps, each as early as its symbols allow.

#include <algorithm>

#include "schedule/host/routine.hpp"
#include "schedule/host/workspace.hpp"
#include "schedule/node_traits.hpp"

namespace plait::schedule {
namespace {

class BlockWriter {
 public:
  BlockWriter(HostRoutine& host, const Block& block, Surroundings surroundings)
      : host_(host),
        builder_(host.builder),
        function_(block.function),
        steps_(block.steps),
        has_fixed_layout_(block.has_fixed_layout),
        destination_(std::move(surroundings.destination)),
        known_(std::move(surroundings.known)),
        pending_checks_(function_.effects().checks),
        unplanned_(temporaries_of(block)),
        planned_(steps_.size()) {
    for (const Value& parameter : function_.parameters()) {
      places_.emplace(parameter, surroundings.arguments.at(places_.size()));
    }
    for (int i = 0; i < std::ssize(function_.results()); ++i) {
      result_positions_.emplace(function_.results()[i], i);
    }
    for (const ir::NodePtr& binder : function_.effects().binders) {
      if (binder->as<ir::ToExtent>() != nullptr) pending_binders_.push_back(binder);
    }
  }

  void write() {
    catch_up();
    for (int position = 0; position < std::ssize(steps_); ++position) {
      const std::size_t known_before = known_.size();
      bind_ready_symbols();
      if (known_.size() > known_before) catch_up();
      run_step(position);
    }
    bind_ready_symbols();
  }

 private:
  /// Does what has waited for the symbols that are now known.
  void catch_up() {
    run_ready_checks();
    lay_out_workspace();
  }

  /// Reserves one workspace for all the temporaries whose sizes have just become known.
  void lay_out_workspace() {
    std::vector<Temporary> ready;
    std::erase_if(unplanned_, [&](const Temporary& temporary) {
      if (!is_known(temporary.lifetime.bytes)) return false;
      if (temporary.value) require_size_fits(*temporary.value);
      ready.push_back(temporary);
      return true;
    });
    if (ready.empty()) return;

    const WorkspaceLayout layout = lay_out(ready, has_fixed_layout_);
    const std::vector<Address> slots = host_.reserve_together(layout.slot_bytes);
    for (std::size_t i = 0; i < ready.size(); ++i) {
      const auto& [lifetime, value] = ready[i];
      const auto& [slot, offset] = layout.places[i];
      const Address place = {slots[slot].buffer, slots[slot].offset + offset};
      (value ? planned_[lifetime.first][*value] : scratch_[lifetime.first]) = place;
    }
  }

  void run_step(int position) {
    const HostStep& step = steps_[position];
    for (const Value& value : step.outputs) places_[value] = new_place(value, position);
    if (step.table) set_up_table(*step.table, position);
    for (const KernelLaunch& kernel : step.launches) launch(kernel, position, step.site);
    if (step.node && step.blocks.empty()) {
      host_.call_native(step, places_of(ir::joined(step.inputs, step.outputs)));
    } else if (step.node) {
      run_control(step, places_of(step.inputs));
    }
  }

  void set_up_table(const TableSetup& table, int position) {
    const auto copy = [&] {
      if (table.copy) launch(table.copy->kernel, position, table.copy->site);
    };
    if (!table.cache) return copy();
    const Address home = places_.at(table.home);
    const auto save = [&] {
      if (!table.save || !table.journal) return;
      builder_.when_less(0, table.journal->elements.type().elements(), [&] {
        const loop::Buffer journal = builder_.new_buffer(DType::i64);
        const Expr runs = table.journal->offsets.type().elements();
        builder_.emit(loop::Journal{journal, home, runs, table.journal->run_bytes});
        places_[table.journal->offsets] = {journal, 0};
        places_[table.journal->elements] = {builder_.alias(home.buffer.dtype, {journal, runs}), 0};
        launch(table.save->kernel, position, table.save->site);
      });
    };
    // The address of an empty argument means nothing.
    const loop::Register has_elements = builder_.compare(
        CompareOp::greater, builder_.index(table.cache->type().elements()), builder_.index(0));
    const loop::Register is_same = builder_.same_memory(home, places_.at(*table.cache));
    builder_.when(builder_.binary(BinaryOp::bit_and, has_elements, is_same), save, copy);
  }

  void launch(const KernelLaunch& kernel, int position, int site) {
    std::vector<Address> buffers = places_of(kernel.buffers);
    if (kernel.scratch_bytes) buffers.push_back(scratch_.at(position));
    for (const auto& [symbol, value] : kernel.definitions) {
      builder_.bind(symbol, builder_.index(value));
    }
    builder_.emit(
        loop::Launch{kernel.routine, std::move(buffers), kernel.integers, kernel.tasks, site});
  }

  void run_control(const HostStep& step, const std::vector<Address>& operands) {
    std::vector<Address> results = places_of(step.outputs);
    write_control(host_, step, known_, operands, results);
    for (const Value& result : step.outputs) places_[result] = results[result.index];
    const std::vector<Symbol> symbols = symbols_bound_by(*step.node);
    known_.insert(symbols.begin(), symbols.end());
    if (!symbols.empty()) catch_up();
  }

  Address new_place(const Value& value, int position) {
    if (has_own_extents(value)) return {};
    const std::optional<int> result = result_of(value);
    if (!result) return {builder_.alias(value.dtype(), planned_[position].at(value)), 0};
    require_size_fits(value);
    return destination_(*result, value.type());
  }

  std::vector<Address> places_of(const std::vector<Value>& values) {
    std::vector<Address> places;
    places.reserve(values.size());
    for (const Value& x : values) {
      places.push_back(x.as<ir::Constant>() != nullptr ? host_.constant(x) : places_.at(x));
    }
    return places;
  }

  /// Binds each symbol as soon as its value is in memory, which is before any kernel needs it.
  void bind_ready_symbols() {
    std::erase_if(pending_binders_, [&](const ir::NodePtr& binder) {
      const Value& operand = binder->operands().front();
      if (!is_given(operand) && !places_.contains(operand)) return false;
      const Symbol& symbol = binder->as<ir::ToExtent>()->symbol;
      const loop::Register value = builder_.fetch(places_of({operand}).front());
      host_.report(symbol, value, *binder);
      host_.guards.require_within_bounds(symbol, value, binder->origin());
      builder_.bind(symbol, value);
      known_.insert(symbol);
      run_ready_checks();
      return true;
    });
  }

  void run_ready_checks() {
    std::erase_if(pending_checks_, [&](const ir::Check& check) {
      if (!is_known(check.left) || !is_known(check.right)) return false;
      host_.guards.enforce(check);
      return true;
    });
  }

  void require_size_fits(const Value& value) {
    const Expr elements = value.type().elements();
    const auto known = [&](const Expr& extent) { return is_known(extent); };
    if (elements.constant() || !std::ranges::all_of(value.shape(), known) ||
        std::ranges::count(fitting_, elements) > 0) {
      return;
    }
    fitting_.push_back(elements);
    host_.guards.require_size_fits(value.type(), value.node->origin());
  }

  [[nodiscard]] bool is_known(const Expr& expr) const {
    // It allocates nothing, as all that is pending is asked again after each binder.
    const auto is_known_atom = [&](const sym::Atom& atom) {
      return atom.symbol ? known_.contains(*atom.symbol)
                         : is_known(atom.left) && is_known(atom.right);
    };
    return std::ranges::all_of(expr.terms(), [&](const sym::Term& term) {
      return std::ranges::all_of(term.factors, is_known_atom);
    });
  }

  [[nodiscard]] std::optional<int> result_of(const Value& value) const {
    const auto found = result_positions_.find(value);
    return found == result_positions_.end() ? std::nullopt : std::optional(found->second);
  }

  HostRoutine& host_;
  loop::Builder& builder_;
  const ir::Function& function_;
  const std::vector<HostStep>& steps_;
  bool has_fixed_layout_;
  std::function<Address(int, const ir::Type&)> destination_;
  std::unordered_map<Value, int> result_positions_;

  std::set<Symbol> known_;
  std::vector<ir::Check> pending_checks_;
  std::vector<ir::NodePtr> pending_binders_;
  std::vector<Expr> fitting_;  // The element counts that have passed `require_size_fits`.

  std::unordered_map<Value, Address> places_;
  std::vector<Temporary> unplanned_;
  // Places in the workspaces, of each step's outputs and of its scratch.
  std::vector<std::unordered_map<Value, Address>> planned_;
  std::unordered_map<int, Address> scratch_;
};

}  // namespace

void write_block(HostRoutine& host, const Block& block, Surroundings surroundings) {
  BlockWriter(host, block, std::move(surroundings)).write();
}

}  // namespace plait::schedule
