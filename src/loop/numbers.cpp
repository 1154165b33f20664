#include "loop/numbers.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>

#include "base/hash.hpp"

namespace plait::loop {
namespace {

using sym::Atom;
using sym::Term;

/// Lanes that lie up to this far apart are loaded as whole vectors, if their stride is a constant.
constexpr std::int64_t longest_shuffled_stride = 8;

/// Goes through a kernel in one order, whether it reads the numbers or replaces them.
class NumberWalk {
 public:
  NumberWalk() = default;
  NumberWalk(const std::vector<Expr>& numbers, const std::vector<sym::Bounds>& bounds)
      : new_numbers_(&numbers), new_bounds_(&bounds) {}

  KernelNumbers walk(Routine& kernel) && {
    for (const Buffer& buffer : kernel.buffers) note(buffer.id, buffer.dtype);
    for (Symbol& symbol : kernel.integers) declare(symbol);
    walk(kernel.body);
    return std::move(found_);
  }

 private:
  struct Declared {
    Symbol successor;
    std::size_t position;
    bool is_vector;
  };

  [[nodiscard]] bool replaces() const { return new_numbers_ != nullptr; }

  void note(const auto&... facts) {
    ((found_.outline = mix_hash(found_.outline, static_cast<std::size_t>(facts))), ...);
  }

  void walk(Block& block) {
    note(block.size());
    for (Instruction& at : block) {
      note(at.operation.index());
      for (const Register& operand : at.operands) note(operand.id);
      if (at.result) note(at.result->dtype, at.result->lanes);
      std::visit([&](auto& op) { walk(op, at); }, at.operation);
    }
  }

  void walk(Literal& op, const Instruction&) { note(op.value.bits()); }
  void walk(Index& op, const Instruction&) { walk(op.value); }
  void walk(Bind& op, const Instruction& at) { declare(op.symbol, at.operands[0].lanes > 1); }
  void walk(Alias& op, const Instruction&) { walk(op.start); }
  void walk(Lanes& op, const Instruction&) {
    declared_.insert_or_assign(op.symbol, Declared{op.symbol, found_.bounds.size(), true});
    found_.bounds.push_back(op.symbol.bounds());
    note(op.count);
  }
  void walk(For& op, const Instruction&) {
    walk(op.begin);
    walk(op.end);
    declare(op.index);
    walk_repeated(op.body);
  }
  void walk(While& op, const Instruction&) { walk_repeated(op.body); }
  void walk(If& op, const Instruction&) {
    walk(op.then_block);
    walk(op.else_block);
  }
  void walk(Call& op, const Instruction&) {
    note(op.routine);
    for (Address& address : op.buffers) walk(address);
    for (Expr& integer : op.integers) walk(integer);
  }
  void walk(Copy& op, const Instruction&) {
    walk(op.to);
    walk(op.from);
    walk(op.bytes);
  }
  /// The other instructions of a CPU's kernels have no expression, or only an address.
  void walk(auto& op, const Instruction&) {
    if constexpr (requires { op.op; }) note(op.op);
    if constexpr (requires { op.address; }) walk(op.address);
  }

  void walk_repeated(Block& body) {
    ++loop_depth_;
    walk(body);
    --loop_depth_;
  }

  void walk(Address& address) {
    note(address.buffer.id);
    walk(address.offset);
  }

  void walk(Expr& expr) {
    Expr successor = successor_of(expr, true);
    if (replaces()) expr = std::move(successor);
  }

  void declare(Symbol& symbol, bool is_vector = false) {
    const std::size_t position = found_.bounds.size();
    found_.bounds.push_back(symbol.bounds());
    const Symbol successor =
        replaces() ? Symbol::bounded(symbol.name(), new_bounds_->at(position), symbol.likely())
                   : symbol;
    declared_.insert_or_assign(symbol, Declared{successor, position, is_vector});
    symbol = successor;
  }

  // Without `replaces()`, these give nothing of use. The numbers of what is not `open` are part of
  // the outline.

  Expr successor_of(std::int64_t number, bool open) {
    if (!open) {
      note(number);
      return number;
    }
    found_.numbers.push_back(number);
    return replaces() ? new_numbers_->at(found_.numbers.size() - 1) : number;
  }

  Expr successor_of(const Expr& expr, bool open) {
    note(expr.terms().size());
    Expr sum = successor_of(expr.offset(), open);
    for (const Term& term : expr.terms()) {
      note(term.factors.size());
      const bool is_scalar = !is_vector(term);
      const bool is_far = std::abs(term.coefficient) > longest_shuffled_stride;
      Expr product = successor_of(term.coefficient, open && (is_scalar || is_far));
      for (const Atom& atom : term.factors) {
        const Expr factor = successor_of(atom, open && is_scalar);
        if (replaces()) product = product * factor;
      }
      if (replaces()) sum = sum + product;
    }
    return sum;
  }

  Expr successor_of(const Atom& atom, bool open) {
    if (atom.symbol) {
      const Declared& declared = declared_.at(*atom.symbol);
      note(declared.position);
      return replaces() ? Expr(declared.successor) : 0;
    }
    note(atom.kind);
    const bool divides = atom.kind == Atom::Kind::floor_div || atom.kind == Atom::Kind::mod;
    const Expr left = successor_of(atom.left, open);
    const Expr right = successor_of(atom.right, open && (!divides || loop_depth_ == 0));
    if (!replaces()) return 0;
    if (divides) return atom.kind == Atom::Kind::mod ? mod(left, right) : floor_div(left, right);
    return atom.kind == Atom::Kind::min ? min(left, right) : max(left, right);
  }

  [[nodiscard]] bool is_vector(const Term& term) const {
    const auto has_vector = [&](const Expr& expr) {
      return std::ranges::any_of(expr.terms(), [&](const Term& each) { return is_vector(each); });
    };
    return std::ranges::any_of(term.factors, [&](const Atom& atom) {
      return atom.symbol ? declared_.at(*atom.symbol).is_vector
                         : has_vector(atom.left) || has_vector(atom.right);
    });
  }

  const std::vector<Expr>* new_numbers_ = nullptr;
  const std::vector<sym::Bounds>* new_bounds_ = nullptr;
  KernelNumbers found_;
  std::map<Symbol, Declared> declared_;
  int loop_depth_ = 0;
};

}  // namespace

KernelNumbers numbers_of(Routine& kernel) { return NumberWalk().walk(kernel); }

void replace_numbers(Routine& kernel, const std::vector<Expr>& numbers,
                     const std::vector<sym::Bounds>& bounds) {
  NumberWalk(numbers, bounds).walk(kernel);
}

}  // namespace plait::loop
