#include "schedule/emit/iterations.hpp"

namespace plait::schedule {

void for_each_iteration(loop::Builder& builder, const ir::Node& loop,
                        const std::function<loop::Register()>& condition,
                        const std::function<void(const sym::Expr&)>& iteration) {
  if (const auto* scan = loop.as<ir::Scan>()) {
    if (scan->length == 0) return;
    // A loop even for one iteration, since what an iteration binds must end with it.
    const sym::Symbol count = builder.bind(builder.index(scan->length), {.lowest = 0});
    builder.repeat(count, [&](const sym::Expr& done) {
      const sym::Symbol position = sym::Symbol::index("step", scan->length);
      builder.bind(position, builder.index(scan->reverse ? count - 1 - done : done));
      builder.emit(loop::Poll{});
      iteration(position);
    });
    return;
  }
  const std::optional<sym::Expr>& bound = loop.as<ir::While>()->bound;
  const loop::Register left = builder.variable(builder.index(bound.value_or(0)));
  const auto goes_on = [&] {
    if (!bound) return condition();
    return builder.binary(BinaryOp::bit_and, condition(),
                          builder.compare(CompareOp::greater, left, builder.index(0)));
  };
  const loop::Register running = builder.variable(goes_on());
  builder.repeat_while(running, [&] {
    builder.emit(loop::Poll{});
    iteration(0);
    builder.assign(left, builder.binary(BinaryOp::sub, left, builder.index(1)));
    builder.assign(running, goes_on());
  });
}

}  // namespace plait::schedule
