#include "loop/builder.hpp"

#include <algorithm>
#include <set>
#include <utility>

namespace plait::loop {
namespace {

Symbol loop_index(const Expr& begin, const Expr& end) {
  if (begin.constant() == 0) return Symbol::index("i", end);
  sym::Bounds bounds{.lowest = std::max<std::int64_t>(begin.bounds().lowest, 0)};
  const std::int64_t highest_end = end.bounds().highest;
  if (highest_end != bounds.highest) bounds.highest = std::max(highest_end - 1, bounds.lowest);
  return Symbol::bounded("i", bounds, std::clamp(likely(begin), bounds.lowest, bounds.highest));
}

}  // namespace

Register Builder::literal(Scalar value, int lanes) {
  return emit_value(Literal{value}, {}, value.dtype(), lanes);
}

Register Builder::literal(const Register& like, double value) {
  return literal(Scalar::from_double(like.dtype, value), like.lanes);
}

Register Builder::index(const Expr& value, int lanes) {
  return emit_value(Index{value}, {}, DType::i64, lanes);
}

Register Builder::unary(UnaryOp op, Register x) { return emit_lanewise(Unary{op}, {x}, x.dtype); }

Register Builder::binary(BinaryOp op, Register a, Register b) {
  return emit_lanewise(Binary{op}, {a, b}, a.dtype);
}

Register Builder::compare(CompareOp op, Register a, Register b) {
  return emit_lanewise(Compare{op}, {a, b}, DType::boolean);
}

Register Builder::select(Register condition, Register a, Register b) {
  return emit_lanewise(Select{}, {condition, a, b}, a.dtype);
}

Register Builder::multiply_add(Register a, Register b, Register c) {
  if (is_float(a.dtype)) return emit_lanewise(MultiplyAdd{}, {a, b, c}, a.dtype);
  return binary(BinaryOp::add, binary(BinaryOp::mul, a, b), c);
}

Register Builder::dot(Dot op, Register sums, Register words, Register right) {
  return emit_value(op, {sums, splat(words, sums.lanes), right}, DType::i32, sums.lanes);
}

Register Builder::cast(Register x, DType dtype) {
  return x.dtype == dtype ? x : emit_lanewise(Cast{}, {x}, dtype);
}

Register Builder::bitcast(Register x, DType dtype) {
  return x.dtype == dtype ? x : emit_lanewise(Bitcast{}, {x}, dtype);
}

Register Builder::splat(Register x, int lanes) {
  return x.lanes == lanes ? x : emit_value(Splat{}, {x}, x.dtype, lanes);
}

Register Builder::shuffle(Register a, Register b, std::vector<int> lanes) {
  const int count = static_cast<int>(lanes.size());
  return emit_value(Shuffle{std::move(lanes)}, {a, b}, a.dtype, count);
}

Register Builder::reduce_lanes(BinaryOp op, Register x) {
  return x.lanes == 1 ? x : emit_value(ReduceLanes{op}, {x}, x.dtype, 1);
}

Register Builder::variable(Register initial) {
  return emit_lanewise(Variable{}, {initial}, initial.dtype);
}

void Builder::assign(Register variable, Register value) {
  emit(Assign{}, {variable, splat(value, variable.lanes)});
}

Symbol Builder::bind(Register value, sym::Bounds bounds) {
  const std::int64_t likely = std::min(std::max<std::int64_t>(1, bounds.lowest), bounds.highest);
  Symbol symbol = Symbol::bounded("t", bounds, likely);
  bind(symbol, value);
  return symbol;
}

void Builder::bind(const Symbol& symbol, Register value) {
  if (value.lanes > 1) vector_symbols_[symbol] = value.lanes;
  emit(Bind{symbol}, {value});
}

Expr Builder::let(const Expr& value) {
  if (value.constant() || value.symbol() || lanes_of(value) > 1) return value;
  const Symbol symbol = Symbol::bounded("t", value.bounds(), likely(value));
  bind(symbol, index(value));
  return symbol;
}

Symbol Builder::lanes(int count) {
  Symbol symbol = Symbol::index("lane", count);
  if (count > 1) vector_symbols_[symbol] = count;
  emit(Lanes{symbol, count});
  return symbol;
}

Register Builder::load(Address address, int lanes, std::optional<Register> mask) {
  const DType dtype = address.buffer.dtype;
  std::vector<Register> operands;
  if (mask) operands.push_back(*mask);
  return emit_value(Load{std::move(address)}, std::move(operands), dtype, lanes);
}

void Builder::store(Address address, Register value, std::optional<Register> mask) {
  const int lanes = std::max({value.lanes, lanes_of(address.offset), mask ? mask->lanes : 1});
  std::vector<Register> operands = {splat(value, lanes)};
  if (mask) operands.push_back(*mask);
  emit(Store{std::move(address)}, std::move(operands));
}

Buffer Builder::alias(DType dtype, Address start) {
  const Buffer buffer = new_buffer(dtype);
  emit(Alias{buffer, std::move(start)});
  return buffer;
}

Buffer Builder::local(DType dtype, std::int64_t elements) {
  const Buffer buffer = new_buffer(dtype);
  emit(Local{buffer, elements});
  return buffer;
}

Register Builder::fetch(Address address) {
  const DType dtype = address.buffer.dtype;
  return emit_value(Fetch{std::move(address)}, {}, dtype, 1);
}

Register Builder::same_memory(Address left, Address right) {
  return emit_value(SameMemory{std::move(left), std::move(right)}, {}, DType::boolean, 1);
}

void Builder::repeat(const Expr& count, const std::function<void(const Expr&)>& body) {
  repeat(0, count, body);
}

void Builder::repeat(const Expr& begin, const Expr& end,
                     const std::function<void(const Expr&)>& body) {
  if (prove_less_equal(end, begin)) return;
  if ((end - begin).constant() == 1) {
    body(begin);
    return;
  }
  const Symbol position = loop_index(begin, end);
  emit(For{position, begin, end, nested([&] { body(position); })});
}

void Builder::repeat_while(Register condition, const std::function<void()>& body) {
  emit(While{nested(body)}, {condition});
}

void Builder::when(Register condition, const std::function<void()>& then_body,
                   const std::function<void()>& else_body) {
  emit(If{nested(then_body), nested(else_body)}, {condition});
}

void Builder::when_less(const Expr& a, const Expr& b, const std::function<void()>& then_body,
                        const std::function<void()>& else_body) {
  if (prove_less(a, b)) {
    if (then_body) then_body();
  } else if (prove_less_equal(b, a)) {
    if (else_body) else_body();
  } else {
    const Register left = index(a);
    when(compare(CompareOp::less, left, index(b)), then_body, else_body);
  }
}

void Builder::emit(Operation operation, std::vector<Register> operands) {
  blocks_.back().push_back({std::move(operation), std::move(operands), std::nullopt});
}

Block Builder::finish() { return std::move(blocks_.front()); }

Register Builder::emit_value(Operation operation, std::vector<Register> operands, DType dtype,
                             int lanes) {
  const Register result{next_register_++, dtype, lanes};
  blocks_.back().push_back({std::move(operation), std::move(operands), result});
  return result;
}

Register Builder::emit_lanewise(Operation operation, std::vector<Register> operands, DType dtype) {
  const int lanes = std::ranges::max(operands, {}, &Register::lanes).lanes;
  for (Register& operand : operands) operand = splat(operand, lanes);
  return emit_value(std::move(operation), std::move(operands), dtype, lanes);
}

Block Builder::nested(const std::function<void()>& body) {
  blocks_.emplace_back();
  if (body) body();
  Block block = std::move(blocks_.back());
  blocks_.pop_back();
  return block;
}

int Builder::lanes_of(const Expr& value) const {
  std::set<Symbol> symbols;
  collect_symbols(value, symbols);
  for (const Symbol& symbol : symbols) {
    const auto found = vector_symbols_.find(symbol);
    if (found != vector_symbols_.end()) return found->second;
  }
  return 1;
}

}  // namespace plait::loop
