#include <plait/tracing.hpp>

#include <algorithm>
#include <mutex>

#include "driver/kv_cache/spare_room.hpp"
#include "tensor/keys.hpp"
#include "tensor/lazy/freeze.hpp"
#include "tensor/lazy/narrow.hpp"
#include "tensor/lazy/packing_program.hpp"
#include "tensor/lazy/read.hpp"
#include "tensor/lazy/recent.hpp"
#include "tensor/structure.hpp"
#include "tensor/transforms/dependence.hpp"
#include "tensor/transforms/trace.hpp"
#include "transform/places/places.hpp"

namespace plait::detail {
namespace {

using tensor::Cell;
using tensor::CellPtr;
using tensor::Cells;

/// A decoder that has frozen its weights may well exceed the bytes with its first two signatures.
constexpr tensor::CacheLimits trace_limits = {.fewest_entries = 8};

/// The programs of all the traces that have come out the same.
struct Code {
  tensor::Pinned pinned;
  /// By options, the positions that they update in place, and the recipes of narrow arguments.
  tensor::Recent<tensor::PackingProgram> programs{{.most_entries = 16}};
};

/// A function as it was traced for one signature.
struct Traced {
  /// Takes the arguments, the call's keys if it `takes_keys`, and then `captured`.
  std::shared_ptr<const ir::Function> function;
  /// The captured cells that belong to outer traces. The others have become constants.
  Cells captured;
  tensor::Lineage frozen;
  tensor::Siblings siblings;
  std::vector<tensor::Names> names;
  bool takes_keys = false;
  bool spans_ranks = false;
  /// It serves only arguments that vanish as those that it was traced with.
  bool follows_vanishing = false;
  /// As `driver::find_states` gives it.
  std::vector<bool> is_state = driver::find_states(*function);
  /// The positions of the arguments with respect to which it takes derivatives.
  std::vector<int> differentiated = {};
  std::shared_ptr<const void> result = nullptr;
  std::shared_ptr<Code> code = nullptr;
  /// Those of the last call's arguments, and of its results.
  std::optional<std::pair<transform::Vanishings, transform::Vanishings>> last = std::nullopt;

  transform::Vanishings vanishing_results(const transform::Vanishings& arguments) {
    if (!last || last->first != arguments) {
      last.emplace(arguments, transform::vanishing_results(*function, arguments));
    }
    return last->second;
  }

  std::shared_ptr<tensor::PackingProgram> find_or_compile(
      const std::vector<int>& updated, const tensor::NarrowArguments& narrow) const {
    const CompileOptions options = tensor_options();
    std::string key = tensor::key_of(options) + Leaves().add(updated).structure() + narrow.key();
    if (auto program = code->programs.find(key)) return program;
    return code->programs.add(std::move(key), std::make_shared<tensor::PackingProgram>(
                                                  narrow.taking_parts(function), options, updated,
                                                  differentiated, narrow.positions_of_parts()));
  }
};

Traced traced_from(tensor::Closure closure, const tensor::Tracer& tracer) {
  const bool spans_ranks = transform::ranks_needed(closure.function) > 0;
  tensor::Siblings siblings = tensor::siblings_used(closure.function);
  return {std::make_shared<const ir::Function>(std::move(closure.function)),
          std::move(closure.captured),
          std::move(closure.hidden),
          std::move(siblings),
          std::move(closure.names),
          tracer.takes_call_keys(),
          spans_ranks,
          tracer.was_vanishing_asked()};
}

std::string vanishing_key(const FlatCall& call) {
  std::string key;
  for (const Tensor* x : call.arguments.pointers()) {
    const auto [is_zero, is_missing] = tensor::cell_of(*x)->vanishing;
    key += {is_zero ? 'z' : '-', is_missing ? 'm' : '-'};
  }
  return key;
}

/// The positions at which an expiring argument meets a result that can take its memory.
std::vector<int> updated_positions(const Traced& traced, const FlatCall& call,
                                   std::initializer_list<bool> expiring) {
  std::vector<int> positions;
  std::size_t argument = 0;
  for (std::size_t i = 0; i < std::min(call.arguments.pointers().size(), traced.is_state.size());
       ++i) {
    while (i >= call.ends[argument]) ++argument;
    const bool is_narrow = tensor::cell_of(*call.arguments.pointers()[i])->recipe != nullptr;
    if (std::data(expiring)[argument] && traced.is_state[i] && !is_narrow)
      positions.push_back(static_cast<int>(i));
  }
  return positions;
}

/// Whether nothing but `x`, and one entry in the list of arguments, can reach its elements.
bool is_sole_owner(const Tensor& x) {
  const CellPtr& cell = tensor::cell_of(x);
  return x.state().use_count() == 1 && cell.use_count() == 2 && cell->value.use_count() == 1 &&
         cell->source == Cell::Source::owned;
}

/// A read of the arguments, and of the results. Those keep their history unless some of it is
/// overwritten.
Tensors execute(const Traced& traced, tensor::PackingProgram& program,
                const std::vector<int>& updated, const std::vector<Tensor*>& tensors, Cells cells,
                const tensor::NarrowArguments& narrow, const transform::Vanishings& vanishings) {
  auto lock = tensor::lock_history();
  // An argument that is yet to be computed is not overwritten: its history is still of use.
  std::vector<int> overwritten;
  std::vector<int> copied;
  for (const int i : updated) (is_sole_owner(*tensors[i]) ? overwritten : copied).push_back(i);
  Cells spent;
  std::ranges::copy_if(cells, std::back_inserter(spent),
                       [](const CellPtr& cell) { return cell->value && cell->step; });
  lock.unlock();
  const std::optional<Cells> with_parts = narrow.with_parts(cells);
  const Cells& inputs = with_parts ? *with_parts : cells;
  tensor::compute(inputs);

  std::vector<Array> arguments;
  arguments.reserve(inputs.size());
  for (const CellPtr& cell : inputs) arguments.push_back(*cell->value);
  for (const int i : copied) arguments[i] = arguments[i].copy();
  std::vector<Array> values = program.run(inputs, arguments);

  for (const int i : overwritten) *tensors[i] = {};
  const auto step = std::make_shared<tensor::Application>(traced.function, std::move(cells));
  step->generic = true;
  step->hidden = traced.frozen;
  Tensors results = tensor::hold_results(step, std::move(values), traced.names, vanishings);
  tensor::mark_siblings(results, traced.siblings);
  if (!overwritten.empty()) spent = ir::joined(spent, tensor::cells_of(results));
  lock.lock();
  tensor::drop_history(spent);
  return results;
}

}  // namespace

class JitCache::State {
 public:
  State(std::vector<Axis> dynamic, Where where) : dynamic_(std::move(dynamic)), where_(where) {}

  Tensors run(FlatCall& call, std::initializer_list<bool> expiring) {
    call.require_assigned("jit", where_);
    const std::vector<Tensor*>& tensors = call.arguments.pointers();
    Cells cells;
    cells.reserve(tensors.size());
    bool is_nested = tensor::Tracer::innermost() != nullptr;
    for (const Tensor* x : tensors) {
      cells.push_back(tensor::cell_of(*x));
      require_not_escaped(*cells.back(), where_);
      is_nested = is_nested || cells.back()->trace != nullptr;
    }

    std::unique_lock lock(mutex_);
    const std::shared_ptr<Traced> traced = find_or_trace(call);
    call.result = traced->result;
    if (traced->follows_vanishing) tensor::Tracer::note_vanishing_asked();
    if (traced->takes_keys) {
      cells.push_back(tensor::cell_of(tensor::next_call_keys("jit", traced->spans_ranks, where_)));
    }
    if (is_nested || !traced->captured.empty()) {
      tensor::mark_differentiated(ir::pick(cells, traced->differentiated));
      return record_call(*traced->function, ir::joined(cells, traced->captured), traced->names,
                         where_, traced->frozen);
    }
    const std::vector<int> updated = updated_positions(*traced, call, expiring);
    const tensor::NarrowArguments narrow(*traced->function, cells);
    const std::shared_ptr<tensor::PackingProgram> program =
        traced->find_or_compile(updated, narrow);
    const transform::Vanishings vanishings =
        traced->vanishing_results(tensor::vanishings_of(cells));
    lock.unlock();
    return execute(*traced, *program, updated, tensors, std::move(cells), narrow, vanishings);
  }

 private:
  /// Where an axis of `x` is among the dynamic ones, if it is.
  [[nodiscard]] std::optional<std::size_t> dynamic_index(const Tensor& x, int axis) const {
    if (x.axes().empty()) return std::nullopt;
    const auto found = std::ranges::find(dynamic_, x.axes()[axis]);
    if (found == dynamic_.end()) return std::nullopt;
    return found - dynamic_.begin();
  }

  /// Throws if the arguments disagree about a dynamic axis.
  [[nodiscard]] std::string signature_of(const FlatCall& call) const {
    constexpr std::int64_t dynamic_mark = -1;
    constexpr std::int64_t outer_symbol_mark = -2;
    Leaves signature;
    signature.add(reinterpret_cast<std::uintptr_t>(call.type));
    std::vector<const Tensor*> first_with(dynamic_.size());
    for (const Tensor* x : call.arguments.pointers()) {
      const ir::Type& type = tensor::type_of(*x);
      signature.add(type.dtype).add(type.rank()).add(x->axes());
      for (int axis = 0; axis < type.rank(); ++axis) {
        const std::optional<std::size_t> index = dynamic_index(*x, axis);
        signature.add(index ? dynamic_mark
                            : type.shape[axis].constant().value_or(outer_symbol_mark));
        if (!index) continue;
        if (first_with[*index] == nullptr) first_with[*index] = x;
        tensor::require_same_extent("jit", dynamic_[*index], *first_with[*index], *x, where_);
      }
    }
    return call.arguments.structure() + signature.structure();
  }

  std::shared_ptr<Traced> trace(FlatCall& call) const {
    using tensor::Tracer;
    Tracer tracer("jit", where_, Tracer::Keeps::dependent, Tracer::Runs::at_each_call);
    const Tensors arguments = call.arguments.tensors();
    Tensors parameters = tensor::dynamic_parameters(tracer, arguments, dynamic_);
    tensor::inherit_vanishing(parameters, arguments);
    const Cells stand_ins = tensor::cells_of(parameters);
    tensor::Closure closure = tensor::close_and_freeze(tracer, call.invoke(std::move(parameters)));
    auto traced = std::make_shared<Traced>(traced_from(std::move(closure), tracer));
    traced->differentiated = tensor::differentiated_positions(stand_ins);
    traced->result = call.result;
    return traced;
  }

  /// A trace depends on more than the signature: on the members that `PLAIT_FIELDS` leaves out, and
  /// perhaps on which arguments vanish. Where in doubt this traces again, which compiles nothing
  /// unless the graph has changed.
  std::shared_ptr<Traced> find_or_trace(FlatCall& call) {
    const std::string signature = signature_of(call);
    const std::optional<std::string>& unlisted = call.arguments.unlisted();
    const std::string key = signature + unlisted.value_or("");
    if (auto traced = traces_.find(key)) return traced;
    const std::string narrow_key = key + vanishing_key(call);
    if (auto traced = traces_.find(narrow_key)) return traced;

    std::shared_ptr<Traced> traced = trace(call);
    // One that has parts of an outer trace is of no use once that has ended.
    if (!traced->captured.empty() || tensor::owner_of(*traced->function) != nullptr) return traced;
    tensor::Structure structure = tensor::structure_of(*traced->function);
    const std::size_t bytes = structure.pinned.bytes();
    const auto code = std::make_shared<Code>();
    code->pinned = std::move(structure.pinned);
    traced->code = codes_.add(signature + structure.key, code, bytes);
    if (unlisted) traces_.add(traced->follows_vanishing ? narrow_key : key, traced, bytes);
    return traced;
  }

  const std::vector<Axis> dynamic_;
  const Where where_;
  /// Recursive, as a function may call itself with another signature.
  std::recursive_mutex mutex_;
  tensor::Recent<Traced> traces_{trace_limits};
  tensor::Recent<Code> codes_{trace_limits};
};

JitCache::JitCache(std::vector<Axis> dynamic, Where where)
    : state_(std::make_shared<State>(std::move(dynamic), where)) {}

Tensors JitCache::run(FlatCall& call, std::initializer_list<bool> expiring) const {
  return state_->run(call, expiring);
}

}  // namespace plait::detail
