#include "schedule/cpu/algorithms/procedures.hpp"

#include <algorithm>

namespace plait::schedule::cpu {

void Counter::count(Register flag) const {
  set(builder_.binary(BinaryOp::add, variable_, builder_.cast(flag, DType::i64)));
}

Expr load_position(loop::Builder& builder, const loop::Address& address) {
  return builder.bind(builder.cast(builder.load(address), DType::i64), {.lowest = 0});
}

Register is_less(loop::Builder& builder, const Expr& a, const Expr& b) {
  const Register left = builder.index(a);
  return builder.compare(CompareOp::less, left, builder.index(b));
}

Register is_multiple(loop::Builder& builder, const Expr& a, const Expr& divisor) {
  return is_less(builder, mod(a, divisor), 1);
}

Register any_lane(loop::Builder& builder, Register flags) {
  return builder.reduce_lanes(BinaryOp::max, flags);
}

Register lesser(loop::Builder& builder, Register a, Register b) {
  return builder.select(builder.compare(CompareOp::less, a, b), a, b);
}

Register greater(loop::Builder& builder, Register a, Register b) {
  return builder.select(builder.compare(CompareOp::greater, a, b), a, b);
}

Register pick_lanes(loop::Builder& builder, Register a, Register b, int count,
                    const std::function<int(int)>& source) {
  std::vector<int> lanes(count);
  for (int lane = 0; lane < count; ++lane) lanes[lane] = source(lane);
  return builder.shuffle(a, b, std::move(lanes));
}

Register reversed_lanes(loop::Builder& builder, Register x) {
  return pick_lanes(builder, x, x, x.lanes, [&](int lane) { return x.lanes - 1 - lane; });
}

void loop_while(loop::Builder& builder, const std::function<Register()>& condition,
                const std::function<void()>& body) {
  const Register goes_on = builder.variable(condition());
  builder.repeat_while(goes_on, [&] {
    body();
    builder.assign(goes_on, condition());
  });
}

void for_each_padded_vector(loop::Builder& builder, const Expr& count, int lanes,
                            const std::function<void(const Expr&)>& body) {
  const Expr lane = builder.lanes(lanes);
  builder.repeat(ceil_div(count, lanes), [&](const Expr& vector) { body(vector * lanes + lane); });
}

Expr as_any_size(loop::Builder& builder, const Expr& x) {
  return builder.bind(builder.index(x), {.lowest = 0});
}

void call_procedure(Library& library, loop::Builder& caller, std::string name,
                    const std::vector<loop::Address>& buffers, const std::vector<Expr>& integers,
                    const std::function<void(Procedure&)>& write) {
  Procedure procedure = {library};
  loop::Routine routine = {.kind = loop::Routine::Kind::helper, .name = std::move(name)};
  for (const loop::Address& address : buffers) {
    procedure.buffers.push_back(procedure.builder.new_buffer(address.buffer.dtype));
  }
  for (const Expr& argument : integers) {
    sym::Bounds bounds = argument.bounds();
    bounds.lowest = std::max<std::int64_t>(bounds.lowest, 0);
    routine.integers.push_back(Symbol::bounded("n", bounds, bounds.lowest));
    procedure.integers.emplace_back(routine.integers.back());
  }
  write(procedure);
  routine.buffers = procedure.buffers;
  routine.body = procedure.builder.finish();
  caller.emit(loop::Call{library.add_kernel(std::move(routine)), buffers, integers});
}

loop::Buffer scratch_for_task(KernelWriter& writer, DType dtype, const Expr& elements,
                              const Expr& tasks) {
  constexpr int cache_line = 64;
  loop::Builder& builder = writer.builder;
  const Expr threads = writer.library.threads();
  const Expr share = ceil_div(elements, cache_line) * cache_line;
  const loop::Buffer all = writer.shared_scratch(dtype, share * min(max(tasks, 1), threads));
  const Register worker = builder.index(writer.worker());
  const Register task = builder.index(writer.task());
  const Register slot = builder.select(is_less(builder, threads, tasks), worker, task);
  return builder.alias(dtype, {all, builder.bind(slot, {.lowest = 0}) * writer.on_host(share)});
}

}  // namespace plait::schedule::cpu
