// Comparisons of vectors, and all that is done with their results.

#include <llvm/IR/PatternMatch.h>

#include "backend/llvm/x86/select/selector.hpp"

namespace plait::backend::x86 {
namespace {

namespace pattern = llvm::PatternMatch;
using Predicate = llvm::CmpInst::Predicate;

constexpr std::uint64_t all_ones = ~std::uint64_t{0};

/// The immediate of `vcmpps` or `vpcmpd`.
int immediate_for(Predicate predicate) {
  // From FCMP_FALSE on, and from ICMP_EQ on.
  constexpr std::array for_floats = {11, 0, 14, 13, 1, 2, 12, 7, 3, 8, 6, 5, 9, 10, 4, 15};
  constexpr std::array for_integers = {0, 4, 6, 5, 1, 2, 6, 5, 1, 2};
  return llvm::CmpInst::isFPPredicate(predicate)
             ? for_floats.at(predicate)
             : for_integers.at(predicate - Predicate::FIRST_ICMP_PREDICATE);
}

}  // namespace

Parts Selector::mask_of(const Value* value, int element, int lanes) {
  const Layout layout = layout_of(element, lanes);
  if (const auto* constant = llvm::dyn_cast<llvm::Constant>(value)) {
    return constant_mask(layout, [&](int lane) {
      return (value->getType()->isVectorTy() ? constant->getAggregateElement(lane) : constant)
          ->isOneValue();
    });
  }
  if (value->getType()->isVectorTy()) return resize_mask(values_.lookup(value), element, lanes);
  const Register all = out_.share("NEG64r", in_integer, {register_of(value)});
  if (out_.has_avx512()) return Parts(layout.parts, out_.share("KMOVQkr", in_mask, {all}));
  const Register low = out_.share("VMOV64toPQIrr", in_vector(16), {all});
  return Parts(layout.parts, lanes == 1 ? low : broadcast(out_, low, 4, layout.bytes()));
}

Parts Selector::resize_mask(Mask mask, int element, int lanes) {
  while (mask.element > element) {
    const Layout from = layout_of(mask.element, lanes);
    Parts pieces;
    for (int i = 0; i < from.parts; ++i) {
      const Register part = mask.parts[i];
      if (!out_.has_avx512()) {
        const Register high = from.bytes() == 32 ? slice(out_, part, 16, 16) : part;
        pieces.push_back(out_.share(from.element == 2 ? "VPACKSSWBrr" : "VPACKSSDWrr",
                                    in_vector(16), {part, high}));
      } else if (from.parts == 1) {
        pieces.push_back(part);
      } else if (i % 2 == 1) {
        const std::string sizes =
            std::string(letter_for(from.lanes / 8)) + letter_for(from.lanes / 4);
        pieces.push_back(out_.share("KUNPCK" + sizes + "kk", in_mask, {part, mask.parts[i - 1]}));
      }
    }
    mask = {out_.has_avx512() ? pieces : concatenate(out_, pieces, 16), mask.element / 2};
  }
  if (mask.element == element) return mask.parts;
  const Layout from = layout_of(mask.element, lanes);
  const Layout to = layout_of(element, lanes);
  if (!out_.has_avx512()) {
    return convert(std::string("VPMOVSX") + letter_for(from.element) + letter_for(element),
                   mask.parts, from, to);
  }
  return each_part(to, [&](int part) {
    const Register source = mask.parts[part * to.lanes / from.lanes];
    const int skipped = part * to.lanes % from.lanes;
    return skipped == 0 ? source : out_.share("KSHIFTRQki", in_mask, {source}, skipped);
  });
}

/// It is false past the end of the vector.
Parts Selector::constant_mask(const Layout& layout, llvm::function_ref<bool(int)> is_set) {
  return each_part(layout, [&](int part) {
    std::uint64_t bits = 0;
    std::string bytes(layout.bytes(), '\0');
    for (int lane = 0; lane < layout.lanes; ++lane) {
      if (!is_set(part * layout.lanes + lane)) continue;
      bits |= std::uint64_t{1} << lane;
      std::fill_n(std::next(bytes.begin(), std::ptrdiff_t{lane} * layout.element), layout.element,
                  '\xff');
    }
    return out_.has_avx512() ? out_.mask(bits) : out_.vector(bytes);
  });
}

Register Selector::bits_of(Register part, const Layout& layout) {
  if (out_.has_avx512()) return out_.share("KMOVQrk", in_integer, {part});
  const char* name = layout.element == 1   ? "VPMOVMSKB"
                     : layout.element == 4 ? "VMOVMSKPS"
                                           : "VMOVMSKPD";
  return out_.share(llvm::Twine(name) + out_.width(layout.bytes()) + "rr", in_integer, {part});
}

Parts Selector::compare_vectors(Predicate predicate, const Value* a, const Value* b) {
  if (llvm::isa<llvm::Constant>(a)) {
    std::swap(a, b);
    predicate = llvm::CmpInst::getSwappedPredicate(predicate);
  }
  Layout layout = layout_of(a->getType());
  layout.lanes = layout.bytes() / layout.element;
  const Parts x = parts_of(a);
  const Parts y = parts_of(b);
  return each_part(layout, [&](int i) -> Register {
    if (!layout.is_float && !out_.has_avx512())
      return compare_without_avx512(predicate, layout, x[i], y[i]);
    const char* name = layout.is_float                        ? "VCMP"
                       : llvm::CmpInst::isUnsigned(predicate) ? "VPCMPU"
                                                              : "VPCMP";
    return out_
        .add(name + suffix_for(layout) + "rri",
             out_.has_avx512() ? in_mask : in_vector(layout.bytes()), {x[i], y[i]})
        .with(immediate_for(predicate))
        .reads(layout.bytes());
  });
}

/// AVX2 compares integers only with == and the signed >.
Register Selector::compare_without_avx512(Predicate predicate, const Layout& layout, Register a,
                                          Register b) {
  const auto flipped = [&](Register x, std::uint64_t bits) -> Register {
    return bitwise("XOR", layout, x, out_.repeated(bits, layout.element, layout.bytes()));
  };
  if (llvm::CmpInst::isUnsigned(predicate)) {
    const std::uint64_t sign = std::uint64_t{1} << (8 * layout.element - 1);
    a = flipped(a, sign);
    return compare_without_avx512(llvm::ICmpInst::getSignedPredicate(predicate), layout, a,
                                  flipped(b, sign));
  }
  if (predicate == Predicate::ICMP_SLT) std::swap(a, b);
  if (predicate != Predicate::ICMP_EQ && !llvm::CmpInst::isStrictPredicate(predicate)) {
    return flipped(
        compare_without_avx512(llvm::CmpInst::getInversePredicate(predicate), layout, a, b),
        all_ones);
  }
  const char* name = predicate == Predicate::ICMP_EQ ? "VPCMPEQ" : "VPCMPGT";
  return out_.add(name + suffix_for(layout) + "rr", in_vector(layout.bytes()), {a, b})
      .reads(layout.bytes());
}

void Selector::select_compare(const llvm::CmpInst& at) {
  const Value* a = at.getOperand(0);
  const Value* b = at.getOperand(1);
  if (is_in_integer(a->getType()))
    return give(at, {from_flags(compare_integers(at.getPredicate(), a, b))});
  const Layout layout = layout_of(a->getType());
  const Parts mask = compare_vectors(at.getPredicate(), a, b);
  if (at.getType()->isVectorTy()) return give(at, mask, layout.element);
  give(at, {out_.add("AND32ri8", in_integer, {bits_of(mask.front(), layout)}).with(1)});
}

void Selector::select_mask_binary(const llvm::Instruction& at) {
  if (!at.isBitwiseLogicOp()) decline(at);
  const std::string name = llvm::StringRef(at.getOpcodeName()).upper();
  const Layout layout = layout_of(values_.lookup(at.getOperand(0)).element, lanes_in(at.getType()));
  const Parts x = mask_of(at.getOperand(0), layout.element, lanes_in(at.getType()));
  const Parts y = mask_of(at.getOperand(1), layout.element, lanes_in(at.getType()));
  const auto combine = [&](int i) -> Register {
    if (!out_.has_avx512()) return bitwise(name.c_str(), layout, x[i], y[i]);
    if (match(&at, pattern::m_Not(pattern::m_Specific(at.getOperand(0)))))
      return out_.add("KNOTQkk", in_mask, {x[i]});
    return out_.add("K" + name + "Qkk", in_mask, {x[i], y[i]});
  };
  give(at, each_part(layout, combine), layout.element);
}

Register Selector::any_lane(const Value* mask) {
  if (!is_mask(mask->getType())) throw Declined{"a reduction of integers"};
  const int lanes = lanes_in(mask->getType());
  const Layout layout = layout_of(values_.lookup(mask).element, lanes);
  Register any = none;
  for (const Register part : mask_of(mask, layout.element, lanes)) {
    const Register bits = bits_of(part, layout);
    any = any == none ? bits : Register(out_.add("OR64rr", in_integer, {any, bits}));
  }
  const auto in_use = static_cast<std::int64_t>(all_ones >> (64 - layout.lanes));
  out_.act("TEST64rr", {any, out_.integer(in_use)}, Role::compare);
  return from_flags(Condition::not_equal);
}

Register Selector::blend(const Layout& layout, Register mask, Register then_value,
                         Register else_value) {
  if (layout.element == 1) throw Declined{"a choice of bytes"};
  const auto is_zero = [&](Register x) {
    return function_.registers[x].source == VirtualRegister::Source::zero;
  };
  const std::string suffix =
      std::string(layout.element == 4 ? "PS" : "PD") + out_.width(layout.bytes());
  const VirtualRegister kind = in_vector(layout.bytes());
  if (out_.has_avx512()) {
    if (is_zero(else_value))
      return out_.add("VMOVUP" + suffix.substr(1) + "rrkz", kind, {mask, then_value});
    return out_.add("VBLENDM" + suffix + "rrk", kind, {mask, else_value, then_value})
        .reads(layout.bytes());
  }
  if (is_zero(else_value)) return bitwise("AND", layout, mask, then_value);
  if (is_zero(then_value)) return bitwise("ANDN", layout, mask, else_value);
  return out_.add("VBLENDV" + suffix + "rrr", kind, {else_value, then_value, mask});
}

Parts Selector::vector_select(const llvm::SelectInst& at) {
  const Value* condition = at.getCondition();
  const Value* a = at.getTrueValue();
  const Value* b = at.getFalseValue();
  const Layout layout = layout_of(at.getType());
  const auto* compare = llvm::dyn_cast<llvm::FCmpInst>(condition);
  // `vmaxps a, b` is exactly `a > b ? a : b`.
  if (compare != nullptr && llvm::is_contained(compare->operands(), a) &&
      llvm::is_contained(compare->operands(), b)) {
    const Predicate predicate =
        compare->getOperand(0) == a ? compare->getPredicate() : compare->getSwappedPredicate();
    if (a != b && predicate == Predicate::FCMP_OGT) return pairwise("VMAX", a, b, Symmetry::fixed);
    if (a != b && predicate == Predicate::FCMP_OLT) return pairwise("VMIN", a, b, Symmetry::fixed);
  }
  const auto* load = llvm::dyn_cast<llvm::IntrinsicInst>(a);
  if (load != nullptr && load->getIntrinsicID() == llvm::Intrinsic::masked_load &&
      mask_operand(*load) == condition && last_operand(*load) == b) {
    return parts_of(a);
  }

  const bool compares_such_scalars = compare != nullptr && !at.getType()->isVectorTy() &&
                                     compare->getOperand(0)->getType() == at.getType();
  const Parts mask =
      compares_such_scalars
          ? compare_vectors(compare->getPredicate(), compare->getOperand(0), compare->getOperand(1))
          : mask_of(condition, layout.element, lanes_in(at.getType()));
  const Parts x = parts_of(a);
  const Parts y = parts_of(b);
  return each_part(layout, [&](int i) { return blend(layout, mask[i], x[i], y[i]); });
}

Parts Selector::from_mask(const llvm::Instruction& at) {
  using Op = llvm::Instruction;
  if (at.getOpcode() != Op::ZExt && at.getOpcode() != Op::UIToFP) decline(at);
  const Layout layout = layout_of(at.getType());
  const Parts mask = mask_of(at.getOperand(0), layout.element, lanes_in(at.getType()));
  const Register ones = register_of(layout.is_float ? llvm::ConstantFP::get(at.getType(), 1.0)
                                                    : llvm::ConstantInt::get(at.getType(), 1));
  return each_part(layout, [&](int i) -> Register {
    if (!out_.has_avx512()) return bitwise("AND", layout, mask[i], ones);
    return out_.add(masked_move(layout) + "rrkz", in_vector(layout.bytes()), {mask[i], ones});
  });
}

}  // namespace plait::backend::x86
