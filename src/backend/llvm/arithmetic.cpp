#include "backend/llvm/arithmetic.hpp"

#include <llvm/IR/Module.h>

#include <cmath>
#include <numeric>
#include <vector>

#include "base/error.hpp"

namespace plait::backend {
namespace {

using llvm::Value;
namespace intrinsic = llvm::Intrinsic;

Value* float_like(const Value* x, double value) {
  return llvm::ConstantFP::get(x->getType(), value);
}

Value* is_nan(IrBuilder& ir, Value* x) { return ir.CreateFCmpUNO(x, x); }

/// Computes in f64, and LLVM may not replace the call, so that the bits are the interpreter's.
Value* call_libm(IrBuilder& ir, std::string_view name, const std::vector<Value*>& operands) {
  llvm::Type* f64 = ir.getDoubleTy();
  const std::vector<llvm::Type*> parameters(operands.size(), f64);
  const llvm::FunctionCallee callee = ir.GetInsertBlock()->getModule()->getOrInsertFunction(
      name, llvm::FunctionType::get(f64, parameters, false));
  return from_lanes(ir, lanes_of(operands[0]), [&](int lane) {
    std::vector<Value*> arguments = operands;
    for (Value*& argument : arguments) argument = ir.CreateFPCast(lane_of(ir, argument, lane), f64);
    llvm::CallInst* call = ir.CreateCall(callee, arguments);
    call->addFnAttr(llvm::Attribute::NoBuiltin);
    call->setDoesNotAccessMemory();
    call->setDoesNotThrow();
    return ir.CreateFPCast(call, operands[0]->getType()->getScalarType());
  });
}

Value* float_unary(IrBuilder& ir, UnaryOp op, Value* x) {
  switch (op) {
    case UnaryOp::neg: return ir.CreateFNeg(x);
    case UnaryOp::abs: return ir.CreateUnaryIntrinsic(intrinsic::fabs, x);
    case UnaryOp::floor: return ir.CreateUnaryIntrinsic(intrinsic::floor, x);
    case UnaryOp::ceil: return ir.CreateUnaryIntrinsic(intrinsic::ceil, x);
    case UnaryOp::round: return ir.CreateUnaryIntrinsic(intrinsic::roundeven, x);
    case UnaryOp::sqrt: return ir.CreateUnaryIntrinsic(intrinsic::sqrt, x);
    default: return call_libm(ir, to_string(op), {x});
  }
}

Value* integer_unary(IrBuilder& ir, UnaryOp op, DType dtype, Value* x) {
  switch (op) {
    case UnaryOp::neg: return ir.CreateNeg(x);
    case UnaryOp::abs:
      if (!is_signed_integer(dtype)) return x;
      return ir.CreateBinaryIntrinsic(intrinsic::abs, x, /*lowest is poison*/ ir.getFalse());
    case UnaryOp::bit_not: return ir.CreateNot(x);
    case UnaryOp::floor:
    case UnaryOp::ceil:
    case UnaryOp::round: return x;
    default:
      return lower_cast(ir, float_unary(ir, op, lower_cast(ir, x, dtype, DType::f64)), DType::f64,
                        dtype);
  }
}

/// The inner select is x86's `maxps` or `minps`, and the outer one folds away for a literal `b`.
Value* float_extreme(IrBuilder& ir, Value* b_wins, Value* a, Value* b) {
  Value* ordered = ir.CreateSelect(b_wins, b, a);
  return ir.CreateSelect(is_nan(ir, b), b, ordered);
}

Value* float_binary(IrBuilder& ir, BinaryOp op, Value* a, Value* b) {
  switch (op) {
    case BinaryOp::add: return ir.CreateFAdd(a, b);
    case BinaryOp::sub: return ir.CreateFSub(a, b);
    case BinaryOp::mul: return ir.CreateFMul(a, b);
    case BinaryOp::div: return ir.CreateFDiv(a, b);
    case BinaryOp::rem: return call_libm(ir, "fmod", {a, b});
    case BinaryOp::pow: return call_libm(ir, "pow", {a, b});
    case BinaryOp::max: return float_extreme(ir, ir.CreateFCmpOGT(b, a), a, b);
    case BinaryOp::min: return float_extreme(ir, ir.CreateFCmpOLT(b, a), a, b);
    default: fail("{} takes no floats", to_string(op));
  }
}

/// 1 takes the place of the divisors that can trap, 0 and -1. It gives the right remainder too.
Value* safe_divisor(IrBuilder& ir, bool is_signed, Value* b) {
  Value* traps = ir.CreateIsNull(b);
  if (is_signed) traps = ir.CreateOr(traps, ir.CreateICmpEQ(b, integer_like(b, -1)));
  return ir.CreateSelect(traps, integer_like(b, 1), b);
}

/// The divisor is safe. CPUs divide no vectors of integers, but an f64 holds enough of a quotient
/// of 32 bits for its whole part to be exact. LLVM does better with a constant.
Value* whole_quotient(IrBuilder& ir, bool is_signed, Value* a, Value* b) {
  llvm::Type* type = a->getType();
  if (lanes_of(a) == 1 || type->getScalarSizeInBits() > 32 || llvm::isa<llvm::Constant>(b)) {
    return is_signed ? ir.CreateSDiv(a, b) : ir.CreateUDiv(a, b);
  }
  llvm::Type* floats =
      type->getWithNewType(type->getScalarSizeInBits() < 32 ? ir.getFloatTy() : ir.getDoubleTy());
  if (is_signed) {
    Value* left = ir.CreateSIToFP(a, floats);
    return ir.CreateFPToSI(ir.CreateFDiv(left, ir.CreateSIToFP(b, floats)), type);
  }
  Value* left = ir.CreateUIToFP(a, floats);
  return ir.CreateFPToUI(ir.CreateFDiv(left, ir.CreateUIToFP(b, floats)), type);
}

Value* integer_remainder(IrBuilder& ir, bool is_signed, Value* a, Value* b) {
  Value* divisor = safe_divisor(ir, is_signed, b);
  return ir.CreateSub(a, ir.CreateMul(whole_quotient(ir, is_signed, a, divisor), divisor));
}

Value* integer_divide(IrBuilder& ir, bool is_signed, Value* a, Value* b) {
  Value* divisor = safe_divisor(ir, is_signed, b);
  Value* quotient = whole_quotient(ir, is_signed, a, divisor);
  Value* by_zero_or_minus_one = ir.CreateMul(a, b);
  return ir.CreateSelect(ir.CreateICmpEQ(divisor, b), quotient, by_zero_or_minus_one);
}

/// Squares and multiplies until each lane's exponent, read as unsigned, is used up.
Value* unsigned_power(IrBuilder& ir, Value* base, Value* exponent) {
  llvm::BasicBlock* before = ir.GetInsertBlock();
  llvm::BasicBlock* step = append_block(ir);
  llvm::BasicBlock* after = append_block(ir);
  ir.CreateBr(step);
  ir.SetInsertPoint(step);
  const auto carried = [&](Value* first) {
    llvm::PHINode* phi = ir.CreatePHI(first->getType(), 2);
    phi->addIncoming(first, before);
    return phi;
  };
  llvm::PHINode* product = carried(integer_like(base, 1));
  llvm::PHINode* square = carried(base);
  llvm::PHINode* bits = carried(exponent);
  Value* odd = ir.CreateIsNotNull(ir.CreateAnd(bits, 1));
  Value* next_product = ir.CreateSelect(odd, ir.CreateMul(product, square), product);
  Value* next_bits = ir.CreateLShr(bits, 1);
  product->addIncoming(next_product, step);
  square->addIncoming(ir.CreateMul(square, square), step);
  bits->addIncoming(next_bits, step);
  Value* more = ir.CreateIsNotNull(next_bits);
  ir.CreateCondBr(lanes_of(more) > 1 ? ir.CreateOrReduce(more) : more, step, after);
  ir.SetInsertPoint(after);
  return next_product;
}

Value* integer_power(IrBuilder& ir, bool is_signed, Value* base, Value* exponent) {
  Value* power = unsigned_power(ir, base, exponent);
  if (!is_signed) return power;
  // The bases -1, 0 and 1 are right already: only the exponent's parity matters to them.
  Value* large = ir.CreateICmpUGT(ir.CreateAdd(base, integer_like(base, 1)), integer_like(base, 2));
  Value* vanishes = ir.CreateAnd(ir.CreateIsNeg(exponent), large);
  return ir.CreateSelect(vanishes, integer_like(base, 0), power);
}

Value* shift(IrBuilder& ir, llvm::Instruction::BinaryOps opcode, Value* x, Value* count) {
  Value* in_range = ir.CreateICmpULT(count, integer_like(x, x->getType()->getScalarSizeInBits()));
  return ir.CreateSelect(in_range, ir.CreateBinOp(opcode, x, count), integer_like(x, 0));
}

Value* integer_binary(IrBuilder& ir, BinaryOp op, bool is_signed, Value* a, Value* b) {
  using llvm::Instruction;
  switch (op) {
    case BinaryOp::add: return ir.CreateAdd(a, b);
    case BinaryOp::sub: return ir.CreateSub(a, b);
    case BinaryOp::mul: return ir.CreateMul(a, b);
    case BinaryOp::div: return integer_divide(ir, is_signed, a, b);
    case BinaryOp::rem: return integer_remainder(ir, is_signed, a, b);
    case BinaryOp::pow: return integer_power(ir, is_signed, a, b);
    case BinaryOp::max:
      return ir.CreateBinaryIntrinsic(is_signed ? intrinsic::smax : intrinsic::umax, a, b);
    case BinaryOp::min:
      return ir.CreateBinaryIntrinsic(is_signed ? intrinsic::smin : intrinsic::umin, a, b);
    case BinaryOp::bit_and: return ir.CreateAnd(a, b);
    case BinaryOp::bit_or: return ir.CreateOr(a, b);
    case BinaryOp::bit_xor: return ir.CreateXor(a, b);
    case BinaryOp::shift_left: return shift(ir, Instruction::Shl, a, b);
    case BinaryOp::shift_right:
      return shift(ir, is_signed ? Instruction::AShr : Instruction::LShr, a, b);
  }
  fail("unknown binary op");
}

llvm::CmpInst::Predicate predicate_of(CompareOp op, DType dtype) {
  using enum llvm::CmpInst::Predicate;
  const auto by_dtype = [&](auto floats, auto signed_integers, auto others) {
    if (is_float(dtype)) return floats;
    return is_signed_integer(dtype) ? signed_integers : others;
  };
  switch (op) {
    case CompareOp::equal: return by_dtype(FCMP_OEQ, ICMP_EQ, ICMP_EQ);
    case CompareOp::not_equal: return by_dtype(FCMP_UNE, ICMP_NE, ICMP_NE);
    case CompareOp::less: return by_dtype(FCMP_OLT, ICMP_SLT, ICMP_ULT);
    case CompareOp::less_equal: return by_dtype(FCMP_OLE, ICMP_SLE, ICMP_ULE);
    case CompareOp::greater: return by_dtype(FCMP_OGT, ICMP_SGT, ICMP_UGT);
    case CompareOp::greater_equal: return by_dtype(FCMP_OGE, ICMP_SGE, ICMP_UGE);
  }
  fail("unknown comparison");
}

llvm::Type* with_lanes_of(const Value* x, llvm::Type* element) {
  return x->getType()->getWithNewType(element);
}

/// From f16 or bf16 to f32.
Value* widen(IrBuilder& ir, Value* bits, DType from) {
  llvm::Type* f32 = with_lanes_of(bits, ir.getFloatTy());
  if (from == DType::f16) {
    // Without the fence, LLVM would compare the halves themselves, which x86 does lane by lane.
    Value* halves = ir.CreateBitCast(bits, with_lanes_of(bits, ir.getHalfTy()));
    return ir.CreateArithmeticFence(ir.CreateFPExt(halves, f32), f32);
  }
  Value* wide = ir.CreateZExt(bits, with_lanes_of(bits, ir.getInt32Ty()));
  return ir.CreateBitCast(ir.CreateShl(wide, 16), f32);
}

/// From f32 to f16 or bf16. LLVM's own conversion to bf16 calls a function that libgcc may lack.
Value* narrow(IrBuilder& ir, Value* x, DType to) {
  llvm::Type* i16 = with_lanes_of(x, ir.getInt16Ty());
  if (to == DType::f16) {
    return ir.CreateBitCast(ir.CreateFPTrunc(x, with_lanes_of(x, ir.getHalfTy())), i16);
  }
  constexpr std::uint64_t quiet_bit = 0x400000;
  Value* bits = ir.CreateBitCast(x, with_lanes_of(x, ir.getInt32Ty()));
  Value* odd = ir.CreateAnd(ir.CreateLShr(bits, 16), 1);
  Value* rounded = ir.CreateAdd(ir.CreateAdd(bits, integer_like(bits, 0x7fff)), odd);
  Value* quiet = ir.CreateOr(bits, quiet_bit);
  return ir.CreateTrunc(ir.CreateLShr(ir.CreateSelect(is_nan(ir, x), quiet, rounded), 16), i16);
}

/// From f64 to f32, towards zero, with the last bit set if any was lost. Rounding that to 16 bits
/// gives what rounding the f64 would.
Value* round_to_odd(IrBuilder& ir, Value* x) {
  llvm::Type* i32 = with_lanes_of(x, ir.getInt32Ty());
  Value* nearest = ir.CreateFPTrunc(x, with_lanes_of(x, ir.getFloatTy()));
  Value* exact_size = ir.CreateUnaryIntrinsic(intrinsic::fabs, x);
  Value* size = ir.CreateUnaryIntrinsic(intrinsic::fabs, ir.CreateFPExt(nearest, x->getType()));
  Value* overshot = ir.CreateZExt(ir.CreateFCmpOGT(size, exact_size), i32);
  Value* inexact = ir.CreateZExt(ir.CreateFCmpONE(size, exact_size), i32);
  Value* truncated = ir.CreateSub(ir.CreateBitCast(nearest, i32), overshot);
  return ir.CreateBitCast(ir.CreateOr(truncated, inexact), nearest->getType());
}

/// To 8 or 16 bits, whose ends are exact as floats. Clamping those spares narrowing each mask.
Value* saturate_narrow(IrBuilder& ir, Value* x, DType to) {
  Value* lowest = float_like(x, traits(to).lowest.to_double());
  Value* highest = float_like(x, traits(to).highest.to_double());
  if (is_signed_integer(to)) x = ir.CreateSelect(is_nan(ir, x), float_like(x, 0), x);
  x = ir.CreateSelect(ir.CreateFCmpOGT(x, lowest), x, lowest);
  x = ir.CreateSelect(ir.CreateFCmpOLT(x, highest), x, highest);
  Value* whole = ir.CreateFPToSI(x, register_type(ir, DType::i32, lanes_of(x)));
  return ir.CreateTrunc(whole, register_type(ir, to, lanes_of(x)));
}

/// LLVM has intrinsics for this, but x86 takes their vectors apart.
Value* saturate(IrBuilder& ir, Value* x, DType to) {
  if (byte_size(to) <= 2) return saturate_narrow(ir, x, to);
  llvm::Type* type = register_type(ir, to, lanes_of(x));
  const bool is_signed = is_signed_integer(to);
  const double limit = std::ldexp(1.0, static_cast<int>(type->getScalarSizeInBits()) - is_signed);
  Value* result = is_signed ? ir.CreateFPToSI(x, type) : ir.CreateFPToUI(x, type);
  const auto replace = [&](Value* condition, Scalar value) {
    result = ir.CreateSelect(condition, lower_literal(ir, value, lanes_of(x)), result);
  };
  const Traits ends = traits(to);
  replace(ir.CreateFCmpOGE(x, float_like(x, limit)), ends.highest);
  replace(ir.CreateFCmpOLE(x, float_like(x, is_signed ? -limit : 0)), ends.lowest);
  replace(is_nan(ir, x), ends.zero);
  return result;
}

}  // namespace

llvm::Type* register_type(IrBuilder& ir, DType dtype, int lanes) {
  if (lanes > 1) return llvm::FixedVectorType::get(register_type(ir, dtype), lanes);
  switch (dtype) {
    case DType::boolean: return ir.getInt1Ty();
    case DType::f32: return ir.getFloatTy();
    case DType::f64: return ir.getDoubleTy();
    default: return ir.getIntNTy(8 * byte_size(dtype));
  }
}

llvm::Type* memory_type(IrBuilder& ir, DType dtype, int lanes) {
  return register_type(ir, dtype == DType::boolean ? DType::u8 : dtype, lanes);
}

Value* to_memory(IrBuilder& ir, DType dtype, Value* x) {
  return dtype == DType::boolean ? ir.CreateZExt(x, with_lanes_of(x, ir.getInt8Ty())) : x;
}

Value* from_memory(IrBuilder& ir, DType dtype, Value* x) {
  return dtype == DType::boolean ? ir.CreateIsNotNull(x) : x;
}

int lanes_of(const Value* x) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(x->getType());
  return vector != nullptr ? static_cast<int>(vector->getNumElements()) : 1;
}

Value* integer_like(const Value* x, std::int64_t value) {
  return llvm::ConstantInt::getSigned(x->getType(), value);
}

Value* splat(IrBuilder& ir, Value* x, int lanes) {
  return lanes_of(x) == lanes ? x : ir.CreateVectorSplat(lanes, x);
}

Value* lane_of(IrBuilder& ir, Value* x, int lane) {
  return lanes_of(x) == 1 ? x : ir.CreateExtractElement(x, lane);
}

Value* from_lanes(IrBuilder& ir, int lanes, llvm::function_ref<Value*(int)> make_lane) {
  Value* first = make_lane(0);
  if (lanes == 1) return first;
  Value* vector = llvm::PoisonValue::get(llvm::FixedVectorType::get(first->getType(), lanes));
  for (int lane = 0; lane < lanes; ++lane) {
    vector = ir.CreateInsertElement(vector, lane == 0 ? first : make_lane(lane), lane);
  }
  return vector;
}

llvm::BasicBlock* append_block(IrBuilder& ir) {
  return llvm::BasicBlock::Create(ir.getContext(), "", ir.GetInsertBlock()->getParent());
}

Value* lower_literal(IrBuilder& ir, Scalar value, int lanes) {
  llvm::Type* type = register_type(ir, value.dtype());
  Value* bits = ir.getIntN(type->getScalarSizeInBits(), value.bits());
  return splat(ir, ir.CreateBitCast(bits, type), lanes);
}

Value* lower_unary(IrBuilder& ir, UnaryOp op, DType dtype, Value* x) {
  return is_float(dtype) ? float_unary(ir, op, x) : integer_unary(ir, op, dtype, x);
}

Value* lower_binary(IrBuilder& ir, BinaryOp op, DType dtype, Value* a, Value* b) {
  if (is_float(dtype)) return float_binary(ir, op, a, b);
  if (dtype == DType::boolean && op == BinaryOp::max) return ir.CreateOr(a, b);
  if (dtype == DType::boolean && op == BinaryOp::min) return ir.CreateAnd(a, b);
  return integer_binary(ir, op, is_signed_integer(dtype), a, b);
}

Value* lower_compare(IrBuilder& ir, CompareOp op, DType dtype, Value* a, Value* b) {
  return ir.CreateCmp(predicate_of(op, dtype), a, b);
}

Value* lower_cast(IrBuilder& ir, Value* x, DType from, DType to) {
  if (from == to) return x;
  if (widened(from) != from) return lower_cast(ir, widen(ir, x, from), DType::f32, to);
  if (widened(to) != to) {
    const bool exact_in_f32 = from == DType::f32 || byte_size(from) <= 2;
    Value* single = exact_in_f32 ? lower_cast(ir, x, from, DType::f32)
                                 : round_to_odd(ir, lower_cast(ir, x, from, DType::f64));
    return narrow(ir, single, to);
  }
  if (to == DType::boolean) {
    return lower_compare(ir, CompareOp::not_equal, from, x,
                         llvm::Constant::getNullValue(x->getType()));
  }
  llvm::Type* type = register_type(ir, to, lanes_of(x));
  if (is_float(from)) return is_float(to) ? ir.CreateFPCast(x, type) : saturate(ir, x, to);
  if (!is_float(to)) return ir.CreateIntCast(x, type, is_signed_integer(from));
  return is_signed_integer(from) ? ir.CreateSIToFP(x, type) : ir.CreateUIToFP(x, type);
}

Value* lower_cast_for_arm(IrBuilder& ir, Value* x, DType from, DType to) {
  if (!is_float(from) && byte_size(from) == 8 && to == DType::f32) {
    // LLVM 19 takes a vector by way of f64, which rounds twice.
    return from_lanes(ir, lanes_of(x),
                      [&](int lane) { return lower_cast(ir, lane_of(ir, x, lane), from, to); });
  }
  if (is_float(from) && (to == DType::u8 || to == DType::u16)) {
    // The clamp at 0 becomes `fmaxnm`, which lets a signalling NaN through.
    Value* wide = lower_cast(ir, x, from, widened(from));
    return saturate(ir, ir.CreateSelect(is_nan(ir, wide), float_like(wide, 0), wide), to);
  }
  return lower_cast(ir, x, from, to);
}

Value* lower_bitcast(IrBuilder& ir, Value* x, DType from, DType to) {
  Value* bits = ir.CreateBitCast(to_memory(ir, from, x), memory_type(ir, to, lanes_of(x)));
  return from_memory(ir, to, bits);
}

Value* lower_reduction(IrBuilder& ir, BinaryOp op, DType dtype, Value* x) {
  // One test for NaN serves all the steps of a maximum or a minimum.
  const bool compares = is_float(dtype) && (op == BinaryOp::max || op == BinaryOp::min);
  Value* has_nan = compares && lanes_of(x) > 1 ? ir.CreateOrReduce(is_nan(ir, x)) : nullptr;
  while (lanes_of(x) > 1) {
    const int half = lanes_of(x) / 2;
    const auto part = [&](int first) {
      if (half == 1) return lane_of(ir, x, first);
      std::vector<int> chosen(half);
      std::iota(chosen.begin(), chosen.end(), first);
      return ir.CreateShuffleVector(x, chosen);
    };
    Value* lower = part(0);
    Value* upper = part(half);
    if (compares) {
      const CompareOp wins = op == BinaryOp::max ? CompareOp::greater : CompareOp::less;
      x = ir.CreateSelect(lower_compare(ir, wins, dtype, upper, lower), upper, lower);
    } else {
      x = lower_binary(ir, op, dtype, lower, upper);
    }
  }
  if (has_nan == nullptr) return x;
  return ir.CreateSelect(has_nan, llvm::ConstantFP::getNaN(x->getType()), x);
}

}  // namespace plait::backend
