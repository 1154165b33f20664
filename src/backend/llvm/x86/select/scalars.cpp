// Integers and bools in the integer registers, and the flags.

#include <llvm/Support/DivisionByConstantInfo.h>

#include "backend/llvm/x86/select/selector.hpp"

namespace plait::backend::x86 {
namespace {

using Predicate = llvm::CmpInst::Predicate;

bool is_wide(const llvm::Value* value) {
  return value->getType()->isPointerTy() || value->getType()->isIntegerTy(64);
}
const char* size_in_name(const llvm::Value* value) { return is_wide(value) ? "64" : "32"; }
int bytes_read(const llvm::Value* value) { return is_wide(value) ? 8 : 4; }
const char* with_immediate(const llvm::Value* value) { return is_wide(value) ? "64ri32" : "32ri"; }

/// Whether the registers' own arithmetic, in 32 or 64 bits, is right for it.
bool fills_register(const llvm::Value* value) {
  return is_wide(value) || value->getType()->isIntegerTy(32);
}

std::optional<std::int64_t> as_immediate(const llvm::Value* value) {
  if (llvm::isa<llvm::ConstantPointerNull>(value)) return 0;
  const auto* constant = llvm::dyn_cast<llvm::ConstantInt>(value);
  if (constant == nullptr) return std::nullopt;
  if (!fills_register(value)) return constant->getZExtValue();
  return llvm::isInt<32>(constant->getSExtValue()) ? std::optional(constant->getSExtValue())
                                                   : std::nullopt;
}

Condition condition_for(Predicate predicate) {
  using enum Condition;
  // From ICMP_EQ on.
  constexpr std::array conditions = {equal,   not_equal,     above, above_equal, below, below_equal,
                                     greater, greater_equal, less,  less_equal};
  return conditions.at(predicate - Predicate::FIRST_ICMP_PREDICATE);
}

}  // namespace

void Selector::select_scalar_binary(const llvm::Instruction& at) {
  const Value* a = at.getOperand(0);
  const Value* b = at.getOperand(1);
  if (!fills_register(a) && !at.isBitwiseLogicOp()) decline(at);
  if (at.isCommutative() && as_immediate(a)) std::swap(a, b);
  give(at, {at.isIntDivRem() ? scalar_divide(at) : scalar_binary(at, a, b)});
}

Register Selector::scalar_binary(const llvm::Instruction& at, const Value* a, const Value* b) {
  using Op = llvm::Instruction;
  const Register x = register_of(a);
  const Register y = register_of(b);
  const std::optional<std::int64_t> constant = as_immediate(b);
  const auto plain = [&](const char* name) -> Register {
    if (constant)
      return out_.add(llvm::Twine(name) + with_immediate(a), in_integer, {x}).with(*constant);
    return out_.add(llvm::Twine(name) + size_in_name(a) + "rr", in_integer, {x, y})
        .reads(bytes_read(a))
        .as(at.isCommutative() ? Symmetry::commutes : Symmetry::fixed);
  };
  const auto shifted = [&](const char* name, std::optional<std::int64_t> count) -> Register {
    if (!count)
      return out_.add(llvm::Twine(name) + "X" + size_in_name(a) + "rr", in_integer, {x, y});
    return out_.add(llvm::Twine(name) + size_in_name(a) + "ri", in_integer, {x}).with(*count & 63);
  };
  switch (at.getOpcode()) {
    case Op::Add:
      if (!constant || !is_wide(a)) return plain("ADD");
      return out_.add("LEA64r", in_integer)
          .at({.base = x, .displacement = static_cast<std::int32_t>(*constant)});
    case Op::Sub: return plain("SUB");
    case Op::And: return plain("AND");
    case Op::Or: return plain("OR");
    case Op::Xor: return plain("XOR");
    case Op::Shl: return shifted("SHL", constant);
    case Op::LShr: return shifted("SHR", constant);
    case Op::AShr: return shifted("SAR", constant);
    case Op::Mul:
      if (!constant) return plain("IMUL");
      if (*constant == -1)
        return out_.add(llvm::Twine("NEG") + size_in_name(a) + "r", in_integer, {x});
      if (llvm::isPowerOf2_64(*constant)) return shifted("SHL", llvm::Log2_64(*constant));
      return out_.add(is_wide(a) ? "IMUL64rri32" : "IMUL32rri", in_integer, {x})
          .with(*constant)
          .reads(bytes_read(a));
    default: decline(at);
  }
}

Register Selector::scalar_divide(const llvm::Instruction& at) {
  using Op = llvm::Instruction;
  const bool is_signed = at.getOpcode() == Op::SDiv || at.getOpcode() == Op::SRem;
  const bool wants_quotient = at.getOpcode() == Op::SDiv || at.getOpcode() == Op::UDiv;
  const auto* constant = llvm::dyn_cast<llvm::ConstantInt>(at.getOperand(1));
  if (!is_wide(&at) || (constant != nullptr && (is_signed || constant->getValue().ule(1))))
    decline(at);
  const Register x = register_of(at.getOperand(0));
  const Register y = register_of(at.getOperand(1));
  if (constant != nullptr) {
    const Register quotient = divide_by_constant(x, constant->getValue());
    if (wants_quotient) return quotient;
    const Register whole = out_.add("IMUL64rr", in_integer, {quotient, y}).as(Symmetry::commutes);
    return out_.add("SUB64rr", in_integer, {x, whole});
  }
  const Register high = is_signed ? out_.share("SAR64ri", in_integer, {x}, 63) : out_.integer(0);
  return out_.pin(is_signed ? "IDIV64r" : "DIV64r",
                  {{{x, physical::rax}, {high, physical::rdx}, {y, physical::rcx}},
                   physical::rcx,
                   wants_quotient ? physical::rax : physical::rdx,
                   only(physical::rax) | only(physical::rdx)},
                  in_integer);
}

/// By a multiplication with the reciprocal.
Register Selector::divide_by_constant(Register x, const llvm::APInt& divisor) {
  const auto shifted = [&](Register value, unsigned count) {
    return count == 0 ? value : out_.share("SHR64ri", in_integer, {value}, count);
  };
  if (divisor.isPowerOf2()) return shifted(x, divisor.logBase2());
  const auto recipe = llvm::UnsignedDivisionByConstantInfo::get(divisor);
  Register high = out_.pin("MUL64r",
                           {{{out_.integer(recipe.Magic.getSExtValue()), physical::rax},
                             {shifted(x, recipe.PreShift), physical::rdx}},
                            physical::rdx,
                            physical::rdx,
                            only(physical::rax) | only(physical::rdx)},
                           in_integer);
  if (recipe.IsAdd) {
    const Register half = shifted(out_.add("SUB64rr", in_integer, {x, high}), 1);
    high = out_.add("ADD64rr", in_integer, {half, high});
  }
  return shifted(high, recipe.PostShift);
}

Register Selector::scalar_cast(const llvm::Instruction& at) {
  using Op = llvm::Instruction;
  const Value* source = at.getOperand(0);
  if (source->getType()->isVectorTy() || at.getType()->isVectorTy()) decline(at);
  Register x = register_of(source);
  const unsigned from_bits = source->getType()->getScalarSizeInBits();
  const unsigned to_bits = at.getType()->getScalarSizeInBits();
  const auto truncated = [&](Register value) -> Register {
    if (to_bits == 64) return value;
    if (to_bits == 32) return out_.add("MOV32rr", in_integer, {value});
    return out_.add("AND32ri", in_integer, {value}).with((1 << to_bits) - 1);
  };
  const auto sign_extended = [&]() -> Register {
    if (from_bits == 64) return x;
    if (from_bits == 1) return out_.add("NEG64r", in_integer, {x});
    return out_.add("MOVSX64rr" + llvm::Twine(from_bits), in_integer, {x});
  };
  const auto precision = [&](const Value* number) {
    return layout_of(number->getType()).element == 4 ? "SS" : "SD";
  };
  switch (at.getOpcode()) {
    case Op::ZExt: return x;
    case Op::Trunc: return truncated(x);
    case Op::SExt: return truncated(sign_extended());
    case Op::SIToFP:
    case Op::UIToFP:
      if (at.getOpcode() == Op::UIToFP && from_bits == 64) decline(at);
      if (at.getOpcode() == Op::SIToFP) x = sign_extended();
      return out_.add(llvm::Twine("VCVTSI642") + precision(&at) + out_.single_width() + "rr",
                      in_vector(16), {out_.zeros(16), x});
    case Op::FPToSI:
      return truncated(
          out_.add(llvm::Twine("VCVTT") + precision(source) + "2SI64" + out_.single_width() + "rr",
                   in_integer, {x}));
    case Op::BitCast:
      if (!is_in_integer(at.getType()) && fills_register(source)) return to_vector_register(source);
      if (!fills_register(&at)) decline(at);
      return out_.add(
          llvm::Twine(to_bits == 64 ? "VMOVPQIto64" : "VMOVPDI2DI") + out_.single_width() + "rr",
          in_integer, {x});
    default: decline(at);
  }
}

Register Selector::scalar_intrinsic(const llvm::IntrinsicInst& at) {
  if (!fills_register(&at) || at.arg_size() != 2 || !is_in_integer(at.getOperand(0)->getType()))
    decline(at);
  const Register x = register_of(at.getOperand(0));
  const Register y = register_of(at.getOperand(1));
  if (const auto* extreme = llvm::dyn_cast<llvm::MinMaxIntrinsic>(&at)) {
    return choose(compare_integers(extreme->getPredicate(), at.getOperand(0), at.getOperand(1)), x,
                  y);
  }
  if (at.getIntrinsicID() == llvm::Intrinsic::abs) {
    const Register negated =
        out_.add(llvm::Twine("NEG") + size_in_name(&at) + "r", in_integer, {x});
    const Value* zero = llvm::Constant::getNullValue(at.getType());
    return choose(compare_integers(Predicate::ICMP_SLT, at.getOperand(0), zero), negated, x);
  }
  if (at.getIntrinsicID() != llvm::Intrinsic::ssub_sat || !is_wide(&at)) decline(at);
  const Register sign = out_.add("SAR64ri", in_integer, {x}).with(63);
  const Register limit = out_.add("XOR64rr", in_integer, {sign, out_.integer(llvm::maxIntN(64))});
  return choose(Condition::overflow, limit, out_.add("SUB64rr", in_integer, {x, y}));
}

/// A comparison is done again for each reader, as the flags would not last. One from another block
/// is not, if that would keep two registers in place of one.
Condition Selector::test(const Value* condition, const llvm::Instruction& reader) {
  const auto* compare = llvm::dyn_cast<llvm::CmpInst>(condition);
  if (compare != nullptr) {
    const Value* a = compare->getOperand(0);
    const Value* b = compare->getOperand(1);
    const bool is_near = compare->getParent() == reader.getParent();
    Predicate predicate = compare->getPredicate();
    if (compare->isIntPredicate() && (is_near || as_immediate(a) || as_immediate(b))) {
      return compare_integers(predicate, a, b);
    }
    if (predicate == Predicate::FCMP_OLT || predicate == Predicate::FCMP_OLE) {
      std::swap(a, b);
      predicate = compare->getSwappedPredicate();
    }
    // A NaN sets the flags for "below", "equal" and "parity".
    for (const auto& [simple, flags] : {std::pair(Predicate::FCMP_OGT, Condition::above),
                                        std::pair(Predicate::FCMP_OGE, Condition::above_equal),
                                        std::pair(Predicate::FCMP_UNO, Condition::parity)}) {
      if (!is_near || predicate != simple) continue;
      const Layout layout = layout_of(a->getType());
      out_.act("VUCOMI" + suffix_for(layout) + "rr", {register_of(a), register_of(b)},
               Role::compare)
          .reads(layout.element);
      return flags;
    }
  }
  const Register bit = register_of(condition);
  out_.act("CMP32ri8", {bit}, Role::compare).with(0).reads(4);
  return Condition::not_equal;
}

Condition Selector::compare_integers(Predicate predicate, const Value* a, const Value* b) {
  if (!fills_register(a) && llvm::CmpInst::isSigned(predicate))
    throw Declined{"a signed comparison of narrow integers"};
  if (as_immediate(a)) {
    std::swap(a, b);
    predicate = llvm::CmpInst::getSwappedPredicate(predicate);
  }
  const Register x = register_of(a);
  if (const std::optional<std::int64_t> constant = as_immediate(b)) {
    out_.act(llvm::Twine("CMP") + with_immediate(a), {x}, Role::compare)
        .with(*constant)
        .reads(bytes_read(a));
  } else {
    out_.act(llvm::Twine("CMP") + size_in_name(a) + "rr", {x, register_of(b)}, Role::compare)
        .reads(bytes_read(a));
  }
  return condition_for(predicate);
}

Register Selector::choose(Condition condition, Register then_value, Register else_value) {
  return out_.add("CMOV64rr", in_integer, {else_value, then_value})
      .with(static_cast<int>(condition))
      .as(Role::reads_flags)
      .as(Symmetry::choice)
      .reads(8);
}

Register Selector::from_flags(Condition condition) {
  return choose(condition, out_.integer(1), out_.integer(0));
}

}  // namespace plait::backend::x86
