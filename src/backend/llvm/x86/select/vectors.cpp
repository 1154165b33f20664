// Arithmetic and casts in the vector registers.

#include <llvm/IR/PatternMatch.h>

#include "backend/llvm/x86/select/selector.hpp"

namespace plait::backend::x86 {
namespace {

namespace pattern = llvm::PatternMatch;

std::uint64_t sign_bit(const llvm::Value* x) {
  return std::uint64_t{1} << (x->getType()->getScalarSizeInBits() - 1);
}

/// Gives whether there was a negation to take off.
bool strip_negation(const llvm::Value*& x) {
  const auto* negation = llvm::dyn_cast<llvm::UnaryOperator>(x);
  if (negation != nullptr) x = negation->getOperand(0);
  return negation != nullptr;
}

}  // namespace

std::string Selector::suffix_for(const Layout& layout) const {
  if (!layout.is_float) return std::string(letter_for(layout.element)) + out_.width(layout.bytes());
  const char* precision = layout.element == 4 ? "S" : "D";
  return layout.lanes == 1 ? std::string("S") + precision + out_.single_width()
                           : std::string("P") + precision + out_.width(layout.bytes());
}

Added Selector::lanewise(const char* name, const Layout& layout, Writer::Sources sources,
                         const char* form) {
  if (layout.element == 1) throw Declined{"arithmetic on bytes"};
  const bool is_scalar = layout.lanes == 1 && layout.is_float;
  return out_.add(llvm::Twine(name) + suffix_for(layout) + form, in_vector(layout.bytes()), sources)
      .reads(is_scalar ? layout.element : layout.bytes())
      .broadcasts(out_.has_avx512() && !is_scalar ? layout.element : 0);
}

Parts Selector::pairwise(const char* name, const Value* a, const Value* b, Symmetry symmetry) {
  const Layout layout = layout_of(a->getType());
  const Parts x = parts_of(a);
  const Parts y = parts_of(b);
  return each_part(layout,
                   [&](int i) { return lanewise(name, layout, {x[i], y[i]}).as(symmetry); });
}

/// `name` is "AND", "ANDN", "OR" or "XOR".
Added Selector::bitwise(const char* name, const Layout& layout, Register a, Register b) {
  const char* kind = layout.is_float ? "PS" : out_.has_avx512() ? "D" : "";
  return out_
      .add(llvm::Twine(layout.is_float ? "V" : "VP") + name + kind + out_.width(layout.bytes()) +
               "rr",
           in_vector(layout.bytes()), {a, b})
      .reads(layout.bytes())
      .as(llvm::StringRef(name) == "ANDN" ? Symmetry::fixed : Symmetry::commutes);
}

Parts Selector::bitwise(const char* name, const Value* x, std::uint64_t constant) {
  const Layout layout = layout_of(x->getType());
  const Parts parts = parts_of(x);
  const Register bits = out_.repeated(constant, layout.element, layout.bytes());
  return each_part(layout, [&](int i) { return bitwise(name, layout, parts[i], bits); });
}

Parts Selector::vector_binary(const llvm::Instruction& at) {
  using Op = llvm::Instruction;
  const Value* a = at.getOperand(0);
  if (at.getOpcode() == Op::FNeg) return bitwise("XOR", a, sign_bit(a));
  const Value* b = at.getOperand(1);
  const auto plain = [&](const char* name) {
    return pairwise(name, a, b, at.isCommutative() ? Symmetry::commutes : Symmetry::fixed);
  };
  if (at.isBitwiseLogicOp()) {
    const char* name = at.getOpcode() == Op::And ? "AND" : at.getOpcode() == Op::Or ? "OR" : "XOR";
    const Layout layout = layout_of(at.getType());
    const Parts x = parts_of(a);
    const Parts y = parts_of(b);
    return each_part(layout, [&](int i) { return bitwise(name, layout, x[i], y[i]); });
  }
  const llvm::APInt* factor = nullptr;
  const llvm::APFloat* divisor = nullptr;
  llvm::APFloat inverse(0.0);
  switch (at.getOpcode()) {
    case Op::FAdd: return plain("VADD");
    case Op::FSub: return plain("VSUB");
    case Op::FMul: return plain("VMUL");
    case Op::FDiv:
      if (!match(b, pattern::m_APFloat(divisor)) || !divisor->getExactInverse(&inverse))
        return plain("VDIV");
      return pairwise("VMUL", a, llvm::ConstantFP::get(at.getType(), inverse), Symmetry::commutes);
    case Op::Add: return plain("VPADD");
    case Op::Sub: return plain("VPSUB");
    case Op::Mul:
      if (!match(b, pattern::m_Power2(factor))) return plain("VPMULL");
      return vector_shift("VPSLL", a, llvm::ConstantInt::get(at.getType(), factor->logBase2()));
    case Op::Shl: return vector_shift("VPSLL", a, b);
    case Op::LShr: return vector_shift("VPSRL", a, b);
    case Op::AShr: return vector_shift("VPSRA", a, b);
    default: decline(at);
  }
}

Parts Selector::vector_shift(const char* name, const Value* x, const Value* count) {
  const llvm::APInt* constant = nullptr;
  if (!match(count, pattern::m_APInt(constant))) {
    return pairwise((std::string(name) + "V").c_str(), x, count, Symmetry::fixed);
  }
  const Layout layout = layout_of(x->getType());
  const Parts parts = parts_of(x);
  const auto bits = static_cast<std::int64_t>(constant->getLimitedValue(64));
  return each_part(
      layout, [&](int i) { return lanewise(name, layout, {parts[i]}, "ri").with(bits).reads(0); });
}

Parts Selector::vector_intrinsic(const llvm::IntrinsicInst& at) {
  namespace id = llvm::Intrinsic;
  if (at.getType()->isVoidTy()) decline(at);
  const Layout layout = layout_of(at.getType());
  const Value* a = at.getOperand(0);
  const Parts x = parts_of(a);
  const auto rounded = [&](int direction) {
    constexpr int without_exception = 8;
    Layout whole = layout;
    whole.lanes = layout.bytes() / layout.element;
    const bool is_avx512 = out_.has_avx512();
    return each_part(layout, [&](int i) {
      return lanewise(is_avx512 ? "VRNDSCALE" : "VROUND", whole, {x[i]}, is_avx512 ? "rri" : "ri")
          .with(direction | without_exception);
    });
  };
  const auto extreme = [&](const char* name) {
    const Value* b = at.getOperand(1);
    if (out_.has_avx512() || layout.element != 8) return pairwise(name, a, b, Symmetry::commutes);
    const Parts wins = compare_vectors(llvm::cast<llvm::MinMaxIntrinsic>(at).getPredicate(), a, b);
    const Parts y = parts_of(b);
    return each_part(layout, [&](int i) { return blend(layout, wins[i], x[i], y[i]); });
  };
  switch (at.getIntrinsicID()) {
    case id::fma: return multiply_add(at);
    case id::fabs: return bitwise("AND", a, sign_bit(a) - 1);
    case id::roundeven: return rounded(0);
    case id::floor: return rounded(1);
    case id::ceil: return rounded(2);
    case id::sqrt:
      if (layout.lanes == 1) return {lanewise("VSQRT", layout, {x[0], x[0]}, "r")};
      return each_part(layout, [&](int i) { return lanewise("VSQRT", layout, {x[i]}, "r"); });
    case id::abs:
      return each_part(layout, [&](int i) { return lanewise("VPABS", layout, {x[i]}); });
    case id::smax: return extreme("VPMAXS");
    case id::smin: return extreme("VPMINS");
    case id::umax: return extreme("VPMAXU");
    case id::umin: return extreme("VPMINU");
    default: decline(at);
  }
}

Parts Selector::multiply_add(const llvm::IntrinsicInst& at) {
  const Value* a = at.getOperand(0);
  const Value* b = at.getOperand(1);
  const Value* c = at.getOperand(2);
  const bool negates_product = strip_negation(a) != strip_negation(b);
  const bool subtracts = strip_negation(c);
  constexpr std::array names = {"VFMADD231", "VFMSUB231", "VFNMADD231", "VFNMSUB231"};
  const char* name = names[(negates_product ? 2 : 0) + (subtracts ? 1 : 0)];
  const Layout layout = layout_of(at.getType());
  const Parts x = parts_of(a);
  const Parts y = parts_of(b);
  const Parts z = parts_of(c);
  return each_part(layout, [&](int i) {
    return lanewise(name, layout, {z[i], x[i], y[i]}, "r").as(Symmetry::multiply_add);
  });
}

Parts Selector::vector_cast(const llvm::Instruction& at) {
  using Op = llvm::Instruction;
  const Layout from = layout_of(at.getOperand(0)->getType());
  const Layout to = layout_of(at.getType());
  Parts x = parts_of(at.getOperand(0));
  if (at.getOpcode() == Op::BitCast) return x;
  if (from.element == 1 || to.element == 1) decline(at);
  if (!at.getType()->isVectorTy()) {
    const char* name = to.element == 8 ? "VCVTSS2SD" : "VCVTSD2SS";
    return {out_.add(llvm::Twine(name) + out_.single_width() + "rr", in_vector(16), {x[0], x[0]})};
  }
  const auto kind = [](const Layout& layout) -> std::string {
    if (layout.is_float) return layout.element == 4 ? "PS" : "PD";
    return layout.element == 4 ? "DQ" : "QQ";
  };
  switch (at.getOpcode()) {
    case Op::SExt: return convert("VPMOVSXDQ", x, from, to);
    case Op::ZExt: return convert("VPMOVZXDQ", x, from, to);
    case Op::FPExt:
    case Op::FPTrunc:
    case Op::SIToFP: return convert("VCVT" + kind(from) + "2" + kind(to), x, from, to);
    case Op::UIToFP: return convert("VCVTU" + kind(from) + "2" + kind(to), x, from, to);
    case Op::FPToSI: return convert("VCVTT" + kind(from) + "2" + kind(to), x, from, to);
    case Op::Trunc:
      return each_part(to, [&](int part) {
        llvm::SmallVector<Word, 16> low_halves;
        for (int lane = part * to.lanes; lane < (part + 1) * to.lanes; ++lane) {
          low_halves.push_back({x[lane / from.lanes], 2 * (lane % from.lanes)});
        }
        return shuffle(out_, low_halves);
      });
    default: decline(at);
  }
}

/// The instruction is named for the larger of its two vectors.
Parts Selector::convert(const std::string& name, const Parts& source, const Layout& from,
                        const Layout& to) {
  const Layout& larger = from.element > to.element ? from : to;
  const int read = larger.lanes * from.element;
  const int written = larger.lanes * to.element;
  Parts pieces = each_part(larger, [&](int part) {
    const int lane = part * larger.lanes;
    const Register piece =
        slice(out_, source[lane / from.lanes], lane % from.lanes * from.element, read);
    return out_.add(name + out_.width(larger.bytes()) + "rr", in_vector(written), {piece})
        .reads(larger.bytes() * from.element / larger.element);
  });
  return from.element > to.element ? concatenate(out_, pieces, written) : pieces;
}

}  // namespace plait::backend::x86
