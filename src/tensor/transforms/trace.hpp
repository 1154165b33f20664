#pragma once

#include <atomic>
#include <functional>
#include <string_view>

#include "tensor/lazy/history.hpp"

namespace plait::tensor {

/// One run of a user's function on stand-ins.
struct Trace {
  /// The transform that runs it.
  std::string_view kind;
  /// Above those of the traces around it, and below those of the cells made within.
  std::uint64_t id = next_id();
  std::atomic<bool> open = true;
  /// Those that exist only within it.
  std::set<sym::Symbol> symbols;
  /// It builds a graph that is not run here, so any symbol may stand in it.
  bool has_every_symbol = false;
};
using TracePtr = std::shared_ptr<const Trace>;

/// What a trace has recorded.
struct Closure {
  /// Takes the trace's parameters, then the captured cells.
  ir::Function function;
  Cells captured;
  std::vector<Names> names;
  /// The tensors that were built into the function.
  Lineage hidden;
};

/// While it lives, its trace is the innermost of this thread.
class Tracer {
 public:
  /// Which of the steps that are recorded meanwhile belong to it. A branch or a loop keeps all,
  /// since they must run only when it does; and so do the tracers within one.
  enum class Keeps : std::uint8_t { dependent, all };

  /// How often what it records is run: at most once; at each call of a function that is kept; or
  /// many times within one call, as for each step of a loop.
  enum class Runs : std::uint8_t { once, at_each_call, repeatedly };

  Tracer(std::string_view kind, Where where, Keeps keeps = Keeps::dependent,
         Runs runs = Runs::once);
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;
  ~Tracer();

  /// Null outside all traces.
  static Tracer* innermost();

  void adopt(const sym::Symbol& symbol) { trace_->symbols.insert(symbol); }
  sym::Symbol new_extent(const Axis& axis, std::int64_t likely);
  Tensor parameter(ir::Type type, Names names);
  std::vector<Tensor> parameters_like(const std::vector<Tensor>& tensors);

  /// The keys of the whole call, and how often they were used before. The first use adds a
  /// parameter for them, after those of the arguments.
  std::pair<Tensor, std::uint64_t> use_call_keys();
  [[nodiscard]] bool takes_call_keys() const { return key_uses_ > 0; }

  /// The traced code has asked which tensors vanish, and so may go another way for others. This
  /// notes it in all the open traces of this thread.
  static void note_vanishing_asked();
  [[nodiscard]] bool was_vanishing_asked() const { return was_vanishing_asked_; }

  void adopt_every_symbol() { trace_->has_every_symbol = true; }
  /// Takes on the symbols that the step of `cell` binds at run time.
  void adopt_binders(const CellPtr& cell);

  /// The steps from the parameters to `results`. With `take_constants`, also those recorded
  /// meanwhile that depend on no trace at all.
  Closure close(const std::vector<Tensor>& results, bool take_constants = false);

  [[nodiscard]] TracePtr trace() const { return trace_; }
  [[nodiscard]] Runs runs() const { return runs_; }
  [[nodiscard]] Tracer* outer() const { return outer_; }
  [[nodiscard]] bool keeps_all() const { return keeps_all_; }

 private:
  std::shared_ptr<Trace> trace_;
  Tracer* outer_;
  bool keeps_all_;
  Runs runs_;
  bool was_vanishing_asked_ = false;
  Where where_;
  Tensor call_keys_;
  std::uint64_t key_uses_ = 0;
  Cells parameters_;
  Cells binders_;
};

/// The open trace of this thread that has `symbol`; null if none has.
TracePtr owner_of(const sym::Symbol& symbol);
/// The innermost of the owners of the symbols in `f`.
TracePtr owner_of(const ir::Function& f);

/// Throws if `cell` has outlived its trace.
void require_not_escaped(const Cell& cell, Where where);

/// Builds results from parameters, and may add checks and binders.
using Builder = std::function<Values(const Values&, ir::Effects&)>;

std::shared_ptr<const ir::Function> build_function(const std::vector<ir::Type>& parameters,
                                                   const Builder& build);

/// The results of a new step, with a list of names for each.
std::vector<Tensor> record(Cells operands, std::vector<Names> names, Where where,
                           const Builder& build, Lineage hidden = {});
/// The same, for a step that calls `f`.
std::vector<Tensor> record_call(const ir::Function& f, Cells operands, std::vector<Names> names,
                                Where where, Lineage hidden = {});

/// The results of `step`, which are already computed.
std::vector<Tensor> hold_results(const std::shared_ptr<Application>& step,
                                 std::vector<Array> values, const std::vector<Names>& names,
                                 const transform::Vanishings& vanishings);

}  // namespace plait::tensor
