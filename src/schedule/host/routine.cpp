#include "schedule/host/routine.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "schedule/index_map.hpp"
#include "schedule/plan/memory_plan.hpp"

namespace plait::schedule {

using loop::Register;

HostRoutine::HostRoutine(const ir::Function& function, Library& library, Schedule& schedule)
    : guards(builder, library.failures),
      schedule_(schedule),
      routine_(schedule.program.host),
      limits_allocations_(library.target().gpu && library.target().gpu->largest_allocation) {
  routine_ = {.kind = loop::Routine::Kind::host,
              .name = "main",
              .integers = ir::joined(function.parameter_symbols(), {library.threads()})};
  for (const Value& x : function.parameters()) arguments_.push_back(declare(x.dtype()));
  schedule.footprint.threads = library.threads();
  const std::set<Symbol> given = given_symbols();
  for (const ir::Check& check : function.effects().checks) {
    if (std::ranges::includes(given, check.symbols())) schedule.footprint.checks.push_back(check);
  }
}

std::set<Symbol> HostRoutine::given_symbols() const {
  return {routine_.integers.begin(), routine_.integers.end()};
}

Address HostRoutine::constant(const Value& value) {
  const auto [entry, is_new] = constants_.try_emplace(value);
  if (is_new) {
    entry->second = declare(value.dtype());
    schedule_.constants.push_back(value.as<ir::Constant>()->value);
  }
  return entry->second;
}

int HostRoutine::new_slots(int count) { return std::exchange(slots_, slots_ + count); }

Address HostRoutine::reserve(DType dtype, const Expr& bytes, const Expr& slot, const Expr& kept) {
  note_size(bytes);
  const loop::Buffer buffer = builder.new_buffer(dtype);
  builder.emit(loop::Reserve{buffer, bytes, slot, kept});
  return {buffer, 0};
}

std::vector<Address> HostRoutine::reserve_together(const std::vector<Expr>& parts) {
  if (limits_allocations_ && parts.size() > 1) {
    std::vector<Address> places;
    places.reserve(parts.size());
    for (const Expr& bytes : parts) places.push_back(reserve_together({bytes}).front());
    return places;
  }
  std::vector<Expr> starts = {0};
  Expr total = 0;
  for (const Expr& bytes : parts) {
    starts.push_back(builder.let(starts.back() + bytes));
    total = total + bytes;
  }
  note_size(total);
  schedule_.footprint.slot_bytes.push_back(total);
  const loop::Buffer slot = reserve(DType::u8, starts.back(), new_slots()).buffer;
  std::vector<Address> places(parts.size());
  for (std::size_t i = 0; i < places.size(); ++i) places[i] = {slot, starts[i]};
  return places;
}

Address HostRoutine::allocate_output(const ir::Type& type, int output) {
  for (const Expr& extent : type.shape) note_size(extent);
  const loop::Buffer buffer = builder.new_buffer(type.dtype);
  builder.emit(loop::Allocate{buffer, exact_bytes(type), output});
  return {buffer, 0};
}

void HostRoutine::copy(const Address& to, const Address& from, const ir::Type& type) {
  builder.emit(loop::Copy{to, from, exact_bytes(type)});
}

void HostRoutine::call_native(const HostStep& step, std::vector<Address> buffers) {
  Shape extents;
  for (const ir::Type& type : ir::joined(types_of(step.node->operands()), step.node->types())) {
    extents = ir::joined(std::move(extents), type.shape);
  }
  builder.emit(loop::NativeCall{static_cast<int>(schedule_.natives.size()), std::move(buffers),
                                extents, step.site});
  schedule_.natives.push_back(step.node);
}

void HostRoutine::report(const Symbol& symbol, Register value, const ir::Node& binder) {
  binders_[symbol] = &binder;
  std::vector<Symbol>& symbols = schedule_.bound_symbols;
  const std::ptrdiff_t position = std::ranges::find(symbols, symbol) - symbols.begin();
  if (position == std::ssize(symbols)) symbols.push_back(symbol);
  builder.store({reported_, position}, value);
}

void HostRoutine::bind(const Symbol& symbol, Register value, const ir::Node& binder) {
  report(symbol, value, binder);
  builder.bind(symbol, value);
}

void HostRoutine::finish() {
  routine_.buffers.push_back(reported_);
  routine_.body = builder.finish();
}

Address HostRoutine::declare(DType dtype) {
  return {routine_.buffers.emplace_back(builder.new_buffer(dtype)), 0};
}

void HostRoutine::note_size(const Expr& extent) {
  std::string& obstacle = schedule_.footprint.obstacle;
  for (const Symbol& symbol : symbols_in({extent})) {
    const auto found = binders_.find(symbol);
    if (found == binders_.end() || !obstacle.empty()) continue;
    const ir::Node& binder = *found->second;
    const std::string op =
        is_control_flow(binder.op()) ? fmt::format("{}: ", name_of(binder.op())) : "";
    obstacle = fmt::format("{}{}data decide the extent \"{}\"", message_prefix(binder.origin()), op,
                           symbol.name());
  }
}

void write_host(const Block& block, Library& library, Schedule& schedule) {
  HostRoutine host(block.function, library, schedule);
  const auto output = [&](int result, const ir::Type& type) {
    return host.allocate_output(type, result);
  };
  write_block(host, block, {host.arguments(), host.given_symbols(), output});
  host.finish();
}

}  // namespace plait::schedule
