#include "standalone/measure.hpp"

#include "base/memory.hpp"
#include "schedule/host/guards.hpp"

namespace plait::standalone {
namespace {

using sym::Expr;

/// What `Executable::run` learns from its arrays, a C caller only claims.
void require_possible_extents(schedule::Guards& guards, loop::Builder& builder,
                              const ir::Function& f) {
  for (const sym::Symbol& symbol : f.parameter_symbols()) {
    guards.require_within_bounds(symbol, builder.index(symbol), {});
    guards.require_size_fits({DType::u8, {symbol}}, {});
  }
  for (const ir::Value& x : ir::joined(f.parameters(), f.results())) {
    if (!ir::static_extents(x.shape())) guards.require_size_fits(x.type(), {});
  }
}

}  // namespace

loop::Program write_measure(const ir::Function& f, schedule::Schedule& schedule) {
  constexpr auto alignment = static_cast<std::int64_t>(buffer_alignment);
  loop::Builder builder;
  schedule::Guards guards(builder, schedule.failures);
  require_possible_extents(guards, builder, f);
  for (const ir::Check& check : schedule.footprint.checks) guards.enforce(check);

  const loop::Buffer sizes = builder.new_buffer(DType::i64);
  std::int64_t count = 0;
  const auto give = [&](const Expr& size) { builder.store({sizes, count++}, builder.index(size)); };
  Expr end = 0;
  give(end);
  for (const Expr& bytes : schedule.footprint.slot_bytes) {
    end = builder.let(end + ceil_div(max(builder.let(bytes), 0), alignment) * alignment);
    give(end);
  }
  for (const ir::Value& result : f.results()) {
    give(result.type().elements());
    for (const Expr& extent : result.shape()) give(extent);
  }
  for (const ir::Value& x : ir::joined(f.parameters(), f.results())) {
    give(x.type().elements() * static_cast<std::int64_t>(byte_size(x.dtype())));
  }
  give(end);
  return {.host = {.kind = loop::Routine::Kind::host,
                   .name = "measure",
                   .buffers = {sizes},
                   .integers = schedule.program.host.integers,
                   .body = builder.finish()}};
}

}  // namespace plait::standalone
