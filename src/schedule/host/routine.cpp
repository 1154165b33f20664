#include "schedule/host/routine.hpp"

#include <algorithm>
#include <utility>

#include "schedule/memory_plan.hpp"

namespace plait::schedule {
namespace {

using loop::Register;

/// No machine has this many bytes, and sums of such sizes still fit an i64.
constexpr double max_buffer_bytes = 0x1p50;

}  // namespace

HostRoutine::HostRoutine(const ir::Function& function, Library& library, Schedule& schedule)
    : library_(library), schedule_(schedule), routine_(schedule.program.host) {
  routine_ = {.kind = loop::Routine::Kind::host,
              .name = "main",
              .integers = ir::joined(function.parameter_symbols(), {library.threads()})};
  for (const Value& x : function.parameters()) arguments_.push_back(declare(x.dtype()));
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
  const loop::Buffer buffer = builder.new_buffer(dtype);
  builder.emit(loop::Reserve{buffer, bytes, slot, kept});
  return {buffer, 0};
}

Address HostRoutine::allocate_output(DType dtype, const Expr& bytes, int output) {
  const loop::Buffer buffer = builder.new_buffer(dtype);
  builder.emit(loop::Allocate{buffer, bytes, output});
  return {buffer, 0};
}

void HostRoutine::copy(const Address& to, const Address& from, const ir::Type& type) {
  builder.emit(loop::Copy{to, from, exact_bytes(type)});
}

void HostRoutine::call_native(const Step& step, std::vector<Address> buffers) {
  Shape extents;
  for (const ir::Type& type : ir::joined(types_of(step.node->operands()), step.node->types())) {
    extents = ir::joined(std::move(extents), type.shape);
  }
  builder.emit(loop::NativeCall{static_cast<int>(schedule_.natives.size()), std::move(buffers),
                                extents, step.site});
  schedule_.natives.push_back(step.node);
}

void HostRoutine::report(const Symbol& symbol, Register value) {
  std::vector<Symbol>& symbols = schedule_.bound_symbols;
  const std::ptrdiff_t position = std::ranges::find(symbols, symbol) - symbols.begin();
  if (position == std::ssize(symbols)) symbols.push_back(symbol);
  builder.store({reported_, position}, value);
}

void HostRoutine::bind(const Symbol& symbol, Register value) {
  report(symbol, value);
  builder.bind(symbol, value);
}

void HostRoutine::enforce(const ir::Check& check) { fail_when(is_broken(check), {check}); }

void HostRoutine::require_within_bounds(const Symbol& symbol, Register value,
                                        const Origin& origin) {
  const sym::Bounds bounds = symbol.bounds();
  const Register too_low = builder.compare(CompareOp::less, value, builder.index(bounds.lowest));
  const Register too_high =
      builder.compare(CompareOp::greater, value, builder.index(bounds.highest));
  fail_when(builder.binary(BinaryOp::bit_or, too_low, too_high),
            {Failure::OutOfBounds{symbol}, message_prefix(origin)});
}

/// Multiplies the extents out in f64, where an absurd size cannot wrap round to a small one.
void HostRoutine::require_size_fits(const Value& value) {
  Register bytes = builder.literal(Scalar::from_integer(DType::f64, sizeof(double)));
  for (const Expr& extent : value.shape()) {
    bytes = builder.binary(BinaryOp::mul, bytes, builder.cast(builder.index(extent), DType::f64));
  }
  fail_when(builder.compare(CompareOp::greater, bytes, builder.literal(bytes, max_buffer_bytes)),
            {Failure::TooLarge{value.type()}, message_prefix(value.node->origin())});
}

void HostRoutine::finish() {
  routine_.buffers.push_back(reported_);
  routine_.body = builder.finish();
}

Address HostRoutine::declare(DType dtype) {
  return {routine_.buffers.emplace_back(builder.new_buffer(dtype)), 0};
}

Register HostRoutine::is_broken(const ir::Check& check) {
  using enum ir::Check::Relation;
  if (check.relation == never) return builder.literal(traits(DType::boolean).one);
  const Register left = builder.index(check.left);
  const Register right = builder.index(check.right);
  if (check.relation == less_equal) return builder.compare(CompareOp::greater, left, right);
  const Register differs = builder.compare(CompareOp::not_equal, left, right);
  if (check.relation == equal) return differs;
  return builder.binary(BinaryOp::bit_and, differs,
                        builder.compare(CompareOp::not_equal, left, builder.index(1)));
}

void HostRoutine::fail_when(Register condition, Failure failure) {
  const int code = library_.add_failure(std::move(failure));
  builder.when(condition, [&] { builder.emit(loop::Fail{code}); });
}

void write_host(const Block& block, Library& library, Schedule& schedule) {
  HostRoutine host(block.function, library, schedule);
  const auto output = [&](int result, const ir::Type& type) {
    return host.allocate_output(type.dtype, aligned_bytes(type), result);
  };
  write_block(host, block, {host.arguments(), host.given_symbols(), output});
  host.finish();
}

}  // namespace plait::schedule
