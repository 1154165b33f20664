#include "backend/llvm/indices.hpp"

#include <algorithm>
#include <bit>
#include <set>
#include <utility>
#include <vector>

namespace plait::backend {
namespace {

using llvm::Value;
using sym::Atom;
using sym::Expr;
using sym::Symbol;
using sym::Term;

constexpr int first_vector_rank = 1 << 30;
/// Small enough that the lanes of two ramps differ by less than `ramp_reach`.
constexpr std::int64_t largest_ramp_step = 1 << 20;
constexpr std::int64_t ramp_reach = 1 << 30;

void match_lanes(IrBuilder& ir, Value*& a, Value*& b) {
  const int lanes = std::max(lanes_of(a), lanes_of(b));
  a = splat(ir, a, lanes);
  b = splat(ir, b, lanes);
}

// Selects, since the quick instruction selector that the host gets has no rule for the intrinsics.
Value* minimum(IrBuilder& ir, Value* a, Value* b) {
  return ir.CreateSelect(ir.CreateICmpSLT(a, b), a, b);
}

Value* maximum(IrBuilder& ir, Value* a, Value* b) {
  return ir.CreateSelect(ir.CreateICmpSGT(a, b), a, b);
}

/// `a - b`, or `ramp_reach` with its sign if that is nearer to 0.
Value* clamped_difference(IrBuilder& ir, Value* a, Value* b) {
  const auto near = [&](Value* x, std::int64_t center) {
    return minimum(ir, maximum(ir, x, ir.getInt64(center - ramp_reach)),
                   ir.getInt64(center + ramp_reach));
  };
  const auto small_constant = [](Value* x) -> std::optional<std::int64_t> {
    const auto* constant = llvm::dyn_cast<llvm::ConstantInt>(x);
    if (constant == nullptr || !llvm::isInt<62>(constant->getSExtValue())) return std::nullopt;
    return constant->getSExtValue();
  };
  // Clamping first spares the subtraction a test for overflow.
  if (const auto constant = small_constant(a)) return ir.CreateSub(a, near(b, *constant));
  if (const auto constant = small_constant(b)) return ir.CreateSub(near(a, *constant), b);
  return near(ir.CreateBinaryIntrinsic(llvm::Intrinsic::ssub_sat, a, b), 0);
}

/// The one that is not used is dead code.
struct Division {
  Value* quotient;
  Value* remainder;
};

Division divide_by_any(IrBuilder& ir, Value* a, Value* b) {
  Value* quotient = lower_binary(ir, BinaryOp::div, DType::i64, a, b);
  Value* remainder = lower_binary(ir, BinaryOp::rem, DType::i64, a, b);
  Value* signs_differ = ir.CreateIsNeg(ir.CreateXor(remainder, b));
  Value* rounded_up = ir.CreateAnd(ir.CreateIsNotNull(remainder), signs_differ);
  return {ir.CreateSub(quotient, ir.CreateZExt(rounded_up, a->getType())),
          ir.CreateSelect(rounded_up, ir.CreateAdd(remainder, b), remainder)};
}

/// Rounds down, in the cheapest way that the bounds of the atom's operands allow.
Division divide(IrBuilder& ir, const Atom& atom, Value* a, Value* b) {
  if (atom.right.bounds().lowest < 0) return divide_by_any(ir, a, b);
  const auto constant = static_cast<std::uint64_t>(atom.right.constant().value_or(0));
  if (std::has_single_bit(constant)) {
    return {ir.CreateAShr(a, std::countr_zero(constant)), ir.CreateAnd(a, constant - 1)};
  }
  Value* divisor = maximum(ir, b, integer_like(b, 1));
  const auto with_remainder = [&](Value* quotient) {
    return Division{quotient, ir.CreateSub(a, ir.CreateMul(quotient, divisor))};
  };
  if (atom.left.bounds().lowest >= 0) return with_remainder(ir.CreateUDiv(a, divisor));
  // For a negative `a`, floor(a / b) is ~(~a / b).
  Value* sign = ir.CreateAShr(a, 63);
  return with_remainder(ir.CreateXor(ir.CreateUDiv(ir.CreateXor(a, sign), divisor), sign));
}

}  // namespace

void Indices::bind(const Symbol& symbol, Value* value) {
  const int rank = next_rank_++ + (lanes_of(value) > 1 ? first_vector_rank : 0);
  const Binding binding = {value, rank, llvm::isa<llvm::Constant>(value) ? 0 : depth_};
  if (!bindings_.insert_or_assign(symbol, binding).second) ++rebindings_;
}

void Indices::bind_lanes(const Symbol& symbol, int count) {
  bind(symbol, from_lanes(ir_, count, [&](int lane) { return ir_.getInt64(lane); }));
  bindings_[symbol].is_lane_number = true;
}

int Indices::rank_of(const Expr& expr) const {
  int rank = 0;
  for (const Term& term : expr.terms()) rank = std::max(rank, rank_of(term));
  return rank;
}

int Indices::rank_of(const Term& term) const {
  int rank = 0;
  for (const Atom& atom : term.factors) rank = std::max(rank, rank_of(atom));
  return rank;
}

int Indices::rank_of(const Atom& atom) const {
  if (atom.symbol) return bindings_.at(*atom.symbol).rank;
  return std::max(rank_of(atom.left), rank_of(atom.right));
}

int Indices::depth_of(const Term& term) const {
  int depth = 0;
  for (const Atom& atom : term.factors) {
    if (atom.symbol) depth = std::max(depth, bindings_.at(*atom.symbol).depth);
    for (const Expr* operand : {&atom.left, &atom.right}) {
      for (const Term& inner : operand->terms()) depth = std::max(depth, depth_of(inner));
    }
  }
  return depth;
}

template <class Part>
std::vector<const Part*> Indices::by_rank(const std::vector<Part>& parts) const {
  std::vector<const Part*> sorted;
  sorted.reserve(parts.size());
  for (const Part& part : parts) sorted.push_back(&part);
  std::ranges::sort(sorted, {}, [&](const Part* part) { return std::pair(rank_of(*part), part); });
  return sorted;
}

Value* Indices::evaluate(const Expr& expr, std::optional<int> lane) {
  Value* sum = nullptr;
  for (const Term* term : by_rank(expr.terms())) {
    Value* value = evaluate(*term, lane);
    if (value == ir_.getInt64(0)) continue;
    if (sum != nullptr) match_lanes(ir_, sum, value);
    sum = sum != nullptr ? ir_.CreateNSWAdd(sum, value) : value;
  }
  if (sum == nullptr) return ir_.getInt64(expr.offset());
  return expr.offset() == 0 ? sum : ir_.CreateNSWAdd(sum, integer_like(sum, expr.offset()));
}

llvm::SmallVector<Value*> Indices::summands(const Expr& expr, int lane) {
  int innermost = 1;
  for (const Term& term : expr.terms()) innermost = std::max(innermost, depth_of(term));
  llvm::SmallVector<Value*> parts;
  Value* outer = nullptr;
  for (const Term* term : by_rank(expr.terms())) {
    Value* value = evaluate(*term, lane);
    if (value == ir_.getInt64(0)) continue;
    if (depth_of(*term) == innermost) {
      parts.push_back(value);
    } else {
      outer = outer != nullptr ? ir_.CreateNSWAdd(outer, value) : value;
    }
  }
  if (outer != nullptr) parts.insert(parts.begin(), outer);
  return parts;
}

Value* Indices::evaluate(const Term& term, std::optional<int> lane) {
  Value* product = ir_.getInt64(term.coefficient);
  for (const Atom* atom : by_rank(term.factors)) {
    Value* factor = evaluate(*atom, lane);
    if (product == ir_.getInt64(1)) {
      product = factor;
    } else {
      match_lanes(ir_, product, factor);
      product = ir_.CreateNSWMul(factor, product);
    }
  }
  return product;
}

Value* Indices::evaluate(const Atom& atom, std::optional<int> lane) {
  if (atom.symbol) {
    Value* value = bindings_.at(*atom.symbol).value;
    return lane ? lane_of(ir_, value, *lane) : value;
  }
  Value* a = evaluate(atom.left, lane);
  Value* b = evaluate(atom.right, lane);
  match_lanes(ir_, a, b);
  switch (atom.kind) {
    case Atom::Kind::floor_div: return divide(ir_, atom, a, b).quotient;
    case Atom::Kind::mod: return divide(ir_, atom, a, b).remainder;
    case Atom::Kind::min: return minimum(ir_, a, b);
    default: return maximum(ir_, a, b);
  }
}

std::optional<Expr> Indices::lane_stride(const Expr& expr) const {
  std::set<Symbol> symbols;
  collect_symbols(expr, symbols);
  std::optional<Symbol> lane;
  sym::Substitution synonyms;
  for (const Symbol& symbol : symbols) {
    const Binding& binding = bindings_.at(symbol);
    if (lanes_of(binding.value) == 1) continue;
    if (!binding.is_lane_number) return std::nullopt;
    if (lane) {
      synonyms.emplace(symbol, *lane);
    } else {
      lane = symbol;
    }
  }
  if (!lane) return Expr(0);
  return stride_of(synonyms.empty() ? expr : substitute(expr, synonyms), *lane);
}

std::optional<std::vector<std::int64_t>> Indices::lane_distances(const Expr& expr,
                                                                 int lanes) const {
  std::set<Symbol> symbols;
  collect_symbols(expr, symbols);
  std::erase_if(symbols, [&](const Symbol& x) { return lanes_of(bindings_.at(x).value) == 1; });
  const auto is_lane = [&](const Symbol& x) { return bindings_.at(x).is_lane_number; };
  if (!std::ranges::all_of(symbols, is_lane)) return std::nullopt;
  const auto in_lane = [&](int lane) {
    sym::Substitution number;
    for (const Symbol& symbol : symbols) number.emplace(symbol, lane);
    return substitute(expr, number);
  };
  const Expr first = in_lane(0);
  std::vector<std::int64_t> distances = {0};
  for (int lane = 1; lane < lanes; ++lane) {
    const std::optional<std::int64_t> distance = (in_lane(lane) - first).constant();
    if (!distance || *distance < -largest_ramp_step || *distance > largest_ramp_step) return {};
    distances.push_back(*distance);
  }
  return distances;
}

std::optional<Ramp> Indices::as_ramp(const Expr& expr) {
  const std::optional<Expr> stride = lane_stride(expr);
  const std::optional<std::int64_t> step = stride ? stride->constant() : std::nullopt;
  if (!step || *step < -largest_ramp_step || *step > largest_ramp_step) return std::nullopt;
  return Ramp{evaluate(expr, 0), static_cast<std::int32_t>(*step)};
}

Value* Indices::compare(CompareOp op, Ramp a, Ramp b, int lanes) {
  // Lane k compares k * (a.step - b.step) with the gap, whose size stops mattering at `ramp_reach`.
  Value* gap = clamped_difference(ir_, b.first, a.first);
  Value* gains =
      from_lanes(ir_, lanes, [&](int lane) { return ir_.getInt32(lane * (a.step - b.step)); });
  Value* gaps = splat(ir_, ir_.CreateTrunc(gap, ir_.getInt32Ty()), lanes);
  return lower_compare(ir_, op, DType::i32, gains, gaps);
}

}  // namespace plait::backend
