#include "schedule/host.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "schedule/memory_plan.hpp"

namespace plait::schedule {
namespace {

using loop::Address;
using loop::Register;

/// No machine has this many bytes, and sums of such sizes still fit an i64.
constexpr double max_buffer_bytes = 0x1p50;

struct Temporary {
  Lifetime lifetime;
  /// Absent for a kernel's scratch.
  std::optional<Value> value;
};

class HostWriter {
 public:
  HostWriter(const ir::Function& function, const std::vector<Step>& steps, Library& library,
             Schedule& schedule)
      : function_(function),
        steps_(steps),
        library_(library),
        schedule_(schedule),
        pending_checks_(function.effects().checks) {}

  void write() {
    declare_parameters();
    run_ready_checks();
    list_temporaries();
    lay_out_workspace();
    for (std::size_t site = 0; site < steps_.size(); ++site) {
      if (bind_ready_symbols()) lay_out_workspace();
      run_step(site);
    }
    bind_ready_symbols();
    host().body = builder_.finish();
  }

 private:
  loop::Routine& host() { return schedule_.program.host; }

  void declare_parameters() {
    host() = {.kind = loop::Routine::Kind::host,
              .name = "main",
              .integers = function_.parameter_symbols()};
    host().integers.push_back(library_.threads());
    known_.insert(host().integers.begin(), host().integers.end());

    const auto declare = [&](DType dtype) {
      return host().buffers.emplace_back(builder_.new_buffer(dtype));
    };
    for (const Value& parameter : function_.parameters()) {
      places_[parameter] = {declare(parameter.dtype()), 0};
    }
    const auto declare_if_constant = [&](const Value& value) {
      const auto* constant = value.as<ir::Constant>();
      if (constant == nullptr || places_.contains(value)) return;
      places_[value] = {declare(value.dtype()), 0};
      schedule_.constants.push_back(constant->value);
    };
    for (const Step& step : steps_) {
      if (step.launch) std::ranges::for_each(step.launch->buffers, declare_if_constant);
    }
    for (const ir::NodePtr& binder : function_.effects().binders) {
      std::ranges::for_each(binder->operands(), declare_if_constant);
    }
    bound_values_ = declare(DType::i64);
  }

  void list_temporaries() {
    const std::unordered_map<Value, int> last_reads = find_last_reads();
    for (int site = 0; site < std::ssize(steps_); ++site) {
      const auto& [outputs, launch] = steps_[site];
      for (const Value& value : outputs) {
        if (!output_of(value)) {
          unplanned_.push_back({{aligned_bytes(value.type()), site, last_reads.at(value)}, value});
        }
      }
      if (launch && launch->scratch_bytes != 0) {
        unplanned_.push_back({{launch->scratch_bytes, site, site}, std::nullopt});
      }
    }
  }

  /// Allocates one workspace for all the temporaries whose sizes have just become known.
  void lay_out_workspace() {
    std::vector<Temporary> ready;
    std::vector<Lifetime> lifetimes;
    std::erase_if(unplanned_, [&](const Temporary& temporary) {
      if (!is_known(temporary.lifetime.bytes)) return false;
      if (temporary.value) require_size_fits(*temporary.value);
      ready.push_back(temporary);
      lifetimes.push_back(temporary.lifetime);
      return true;
    });
    if (ready.empty()) return;

    const MemoryPlan plan = plan_memory(lifetimes);
    std::vector<Expr> starts = {0};
    for (const Expr& bytes : plan.slot_bytes) starts.push_back(builder_.let(starts.back() + bytes));
    const loop::Buffer workspace = allocate(DType::u8, starts.back());
    for (std::size_t i = 0; i < ready.size(); ++i) {
      const auto& [lifetime, value] = ready[i];
      (value ? planned_[*value] : scratch_[lifetime.first]) = {workspace, starts[plan.slots[i]]};
    }
  }

  [[nodiscard]] std::unordered_map<Value, int> find_last_reads() const {
    std::unordered_map<Value, int> last_reads;
    for (int site = 0; site < std::ssize(steps_); ++site) {
      const auto& [outputs, launch] = steps_[site];
      for (const Value& value : outputs) last_reads[value] = site;
      if (!launch) continue;
      for (const Value& value : launch->buffers) last_reads[value] = site;
    }
    for (const ir::NodePtr& binder : function_.effects().binders) {
      for (const Value& operand : binder->operands()) {
        last_reads[operand] = static_cast<int>(steps_.size());
      }
    }
    return last_reads;
  }

  void run_step(std::size_t site) {
    const auto& [outputs, launch] = steps_[site];
    for (const Value& value : outputs) {
      const std::optional<int> output = output_of(value);
      if (output) require_size_fits(value);
      places_[value] = {output ? allocate(value.dtype(), aligned_bytes(value.type()), output)
                               : builder_.alias(value.dtype(), planned_.at(value)),
                        0};
    }
    if (!launch) return;

    for (const auto& [symbol, value] : launch->definitions) {
      builder_.bind(symbol, builder_.index(value));
    }
    std::vector<Address> buffers;
    for (const Value& value : launch->buffers) buffers.push_back(places_.at(value));
    if (launch->scratch_bytes != 0) buffers.push_back(scratch_.at(site));
    builder_.emit(loop::Launch{launch->routine, buffers, launch->integers, launch->tasks,
                               static_cast<int>(site)});
  }

  loop::Buffer allocate(DType dtype, const Expr& bytes, std::optional<int> output = std::nullopt) {
    const loop::Buffer buffer = builder_.new_buffer(dtype);
    builder_.emit(loop::Allocate{buffer, bytes, output});
    return buffer;
  }

  /// Binds each symbol as soon as its value is in memory, which is before any kernel needs it.
  /// Tells whether there was any.
  bool bind_ready_symbols() {
    const std::size_t known_before = known_.size();
    for (const ir::NodePtr& binder : function_.effects().binders) {
      const Symbol& symbol = binder->as<ir::ToExtent>()->symbol;
      if (!known_.contains(symbol) && places_.contains(binder->operands().front())) {
        bind_symbol(*binder, symbol);
      }
    }
    return known_.size() > known_before;
  }

  void bind_symbol(const ir::Node& binder, const Symbol& symbol) {
    const Register value = builder_.load(places_.at(binder.operands().front()));
    builder_.store({bound_values_, std::ssize(schedule_.bound_symbols)}, value);
    schedule_.bound_symbols.push_back(symbol);

    const sym::Bounds bounds = symbol.bounds();
    const Register too_low =
        builder_.compare(CompareOp::less, value, builder_.index(bounds.lowest));
    const Register too_high =
        builder_.compare(CompareOp::greater, value, builder_.index(bounds.highest));
    fail_when(builder_.binary(BinaryOp::bit_or, too_low, too_high),
              [origin = binder.origin(), symbol](const sym::Values& values) {
                return ir::out_of_bounds_text(origin, symbol, values.at(symbol));
              });
    builder_.bind(symbol, value);
    known_.insert(symbol);
    run_ready_checks();
  }

  void run_ready_checks() {
    std::erase_if(pending_checks_, [&](const ir::Check& check) {
      if (!is_known(check.left) || !is_known(check.right)) return false;
      fail_when(is_broken(check),
                [check](const sym::Values& values) { return check.failure(values); });
      return true;
    });
  }

  Register is_broken(const ir::Check& check) {
    const Register left = builder_.index(check.left);
    const Register right = builder_.index(check.right);
    if (check.relation == ir::Check::Relation::less_equal) {
      return builder_.compare(CompareOp::greater, left, right);
    }
    const Register differs = builder_.compare(CompareOp::not_equal, left, right);
    if (check.relation == ir::Check::Relation::equal) return differs;
    return builder_.binary(BinaryOp::bit_and, differs,
                           builder_.compare(CompareOp::not_equal, left, builder_.index(1)));
  }

  /// Multiplies the extents out in f64, where an absurd size cannot wrap round to a small one.
  void require_size_fits(const Value& value) {
    const Expr elements = value.type().elements();
    const auto known = [&](const Expr& extent) { return is_known(extent); };
    if (elements.constant() || !std::ranges::all_of(value.shape(), known) ||
        std::ranges::count(fitting_, elements) > 0) {
      return;
    }
    fitting_.push_back(elements);

    Register bytes = builder_.literal(Scalar::from_integer(DType::f64, sizeof(double)));
    for (const Expr& extent : value.shape()) {
      bytes =
          builder_.binary(BinaryOp::mul, bytes, builder_.cast(builder_.index(extent), DType::f64));
    }
    fail_when(
        builder_.compare(CompareOp::greater, bytes, builder_.literal(bytes, max_buffer_bytes)),
        [prefix = message_prefix(value.node->origin()),
         type = value.type()](const sym::Values& values) {
          const Shape shape = substitute(type.shape, {values.begin(), values.end()});
          return fmt::format("{}a result of {} is too large", prefix,
                             to_string(ir::Type{type.dtype, shape}));
        });
  }

  void fail_when(Register condition, FailureText text) {
    const int code = library_.add_failure(std::move(text));
    builder_.when(condition, [&] { builder_.emit(loop::Fail{code}); });
  }

  [[nodiscard]] bool is_known(const Expr& expr) const {
    return std::ranges::includes(known_, symbols_in({expr}));
  }

  [[nodiscard]] std::optional<int> output_of(const Value& value) const {
    const std::vector<Value>& results = function_.results();
    const auto found = std::ranges::find(results, value);
    return found == results.end() ? std::nullopt : std::optional<int>(found - results.begin());
  }

  const ir::Function& function_;
  const std::vector<Step>& steps_;
  Library& library_;
  Schedule& schedule_;
  loop::Builder builder_;

  std::set<Symbol> known_;
  std::vector<ir::Check> pending_checks_;
  std::vector<Expr> fitting_;  // The element counts that have passed `require_size_fits`.

  loop::Buffer bound_values_;
  std::unordered_map<Value, Address> places_;
  std::vector<Temporary> unplanned_;
  // Places in the workspaces, of values and of each site's scratch.
  std::unordered_map<Value, Address> planned_;
  std::unordered_map<std::size_t, Address> scratch_;
};

}  // namespace

void write_host(const ir::Function& function, const std::vector<Step>& steps, Library& library,
                Schedule& schedule) {
  HostWriter(function, steps, library, schedule).write();
}

}  // namespace plait::schedule
