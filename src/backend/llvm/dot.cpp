#include "backend/llvm/dot.hpp"

#include <llvm-c/Core.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/Module.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/error.hpp"

namespace plait::backend {
namespace {

using llvm::Value;

enum class DotKind : std::uint8_t { pmaddwd, pmaddubsw, vpdpwssd, vpdpbusd, smull, sdot };

struct DotInstruction {
  DotKind kind;
  int lanes;
  const char* feature;
  const char* intrinsic;
};

constexpr auto dot_instructions = std::to_array<DotInstruction>({
    {DotKind::pmaddwd, 4, "sse2", "llvm.x86.sse2.pmadd.wd"},
    {DotKind::pmaddwd, 8, "avx2", "llvm.x86.avx2.pmadd.wd"},
    {DotKind::pmaddwd, 16, "avx512bw", "llvm.x86.avx512.pmaddw.d.512"},
    {DotKind::pmaddubsw, 8, "avx2", "llvm.x86.avx2.pmadd.ub.sw"},
    {DotKind::pmaddubsw, 16, "avx512bw", "llvm.x86.avx512.pmaddubs.w.512"},
    {DotKind::vpdpwssd, 8, "avxvnni", "llvm.x86.avx512.vpdpwssd.256"},
    {DotKind::vpdpwssd, 16, "avx512vnni", "llvm.x86.avx512.vpdpwssd.512"},
    {DotKind::vpdpbusd, 8, "avxvnni", "llvm.x86.avx512.vpdpbusd.256"},
    {DotKind::vpdpbusd, 16, "avx512vnni", "llvm.x86.avx512.vpdpbusd.512"},
    {DotKind::smull, 4, "neon", "llvm.aarch64.neon.smull.v4i32"},
    {DotKind::sdot, 4, "dotprod", "llvm.aarch64.neon.sdot.v4i32.v16i8"},
});

/// Null if the target has no such instruction.
const char* intrinsic_for(DotKind kind, int lanes, const Target& target) {
  for (const DotInstruction& row : dot_instructions) {
    if (row.kind == kind && row.lanes == lanes && target.has_feature(row.feature))
      return row.intrinsic;
  }
  return nullptr;
}

/// The operands are cast to the types that LLVM declares: `vpdpbusd` takes words in LLVM 19, and
/// bytes in LLVM 22. An overloaded intrinsic has its types in its name, and they are the operands'.
Value* call_intrinsic(IrBuilder& ir, std::string_view name, llvm::Type* result,
                      std::vector<Value*> operands) {
  const llvm::Intrinsic::ID id = LLVMLookupIntrinsicID(name.data(), name.size());
  if (id == llvm::Intrinsic::not_intrinsic) fail("cannot generate code: LLVM has no {}", name);
  std::vector<llvm::Type*> types(operands.size());
  std::ranges::transform(operands, types.begin(), &Value::getType);
  llvm::FunctionType* type = llvm::Intrinsic::isOverloaded(id)
                                 ? llvm::FunctionType::get(result, types, false)
                                 : llvm::Intrinsic::getType(ir.getContext(), id);
  for (std::size_t i = 0; i < operands.size(); ++i) {
    operands[i] = ir.CreateBitCast(operands[i], type->getParamType(i));
  }
  return ir.CreateCall(ir.GetInsertBlock()->getModule()->getOrInsertFunction(name, type), operands);
}

/// The integer of `dtype` at `place` in each of the words.
Value* part_of_words(IrBuilder& ir, Value* words, DType dtype, std::size_t place) {
  return ir.CreateTrunc(ir.CreateLShr(words, 8 * byte_size(dtype) * place),
                        register_type(ir, dtype, lanes_of(words)));
}

/// The sums, after the products at the places in [`first`, `end`) of each word.
Value* portable_dot(IrBuilder& ir, Value* sums, Value* a, DType left, Value* b, std::size_t first,
                    std::size_t end) {
  const DType right = left == DType::i16 ? DType::i16 : DType::i8;
  for (std::size_t place = first; place < end; ++place) {
    const auto factor = [&](Value* words, DType dtype) {
      return ir.CreateIntCast(part_of_words(ir, words, dtype, place), sums->getType(),
                              is_signed_integer(dtype));
    };
    Value* first_factor = factor(a, left);
    sums = ir.CreateAdd(sums, ir.CreateMul(first_factor, factor(b, right)));
  }
  return sums;
}

/// What `pmaddubsw` gives where it does not saturate, as words.
Value* portable_pairs(IrBuilder& ir, Value* a, DType left, Value* b) {
  Value* zero = integer_like(a, 0);
  return ir.CreateOr(ir.CreateAnd(portable_dot(ir, zero, a, left, b, 0, 2), 0xffff),
                     ir.CreateShl(portable_dot(ir, zero, a, left, b, 2, 4), 16));
}

/// `a + b`, which LLVM must compute here. It would otherwise add up the products of an unrolled
/// loop among themselves first, and run out of registers.
Value* add_in_order(IrBuilder& ir, Value* a, Value* b) {
  llvm::Type* type = a->getType();
  auto* nothing = llvm::InlineAsm::get(llvm::FunctionType::get(type, {type}, false), "", "=v,0",
                                       /*hasSideEffects=*/false);
  return ir.CreateCall(nothing, {ir.CreateAdd(a, b)});
}

}  // namespace

Value* lower_dot(IrBuilder& ir, const Target& target, const loop::Dot& dot, Value* sums,
                 Value* words, Value* right) {
  const int lanes = lanes_of(sums);
  llvm::Type* type = sums->getType();
  Value* right_words = ir.CreateBitCast(right, type);
  const int per_word = dot.left == DType::i16 ? 2 : 4;
  right = ir.CreateBitCast(
      right, register_type(ir, per_word == 2 ? DType::i16 : DType::i8, per_word * lanes));
  Value* elements = ir.CreateBitCast(words, right->getType());

  llvm::Type* halves = register_type(ir, DType::i16, 2 * lanes);
  const auto find_for = [&](DType left, DotKind kind) {
    return dot.left == left ? intrinsic_for(kind, lanes, target) : nullptr;
  };
  const char* pmaddubsw = dot.pairs_fit ? find_for(DType::u8, DotKind::pmaddubsw) : nullptr;

  if (dot.in_halves) {
    Value* before = ir.CreateBitCast(sums, halves);
    return ir.CreateBitCast(
        pmaddubsw != nullptr
            ? add_in_order(ir, before, call_intrinsic(ir, pmaddubsw, halves, {elements, right}))
            : ir.CreateAdd(before, ir.CreateBitCast(
                                       portable_pairs(ir, words, dot.left, right_words), halves)),
        type);
  }
  for (const char* name :
       {find_for(DType::i16, DotKind::vpdpwssd), find_for(DType::u8, DotKind::vpdpbusd)}) {
    if (name != nullptr) return call_intrinsic(ir, name, type, {sums, words, right_words});
  }
  if (const char* name = find_for(DType::i8, DotKind::sdot)) {
    return call_intrinsic(ir, name, type, {sums, elements, right});
  }
  if (const char* name = find_for(DType::i16, DotKind::pmaddwd)) {
    return add_in_order(ir, sums, call_intrinsic(ir, name, type, {elements, right}));
  }
  if (const char* name = find_for(DType::i16, DotKind::smull)) {
    // Each of these and its add become one `smlal`.
    for (const std::size_t place : {0, 1}) {
      sums =
          ir.CreateAdd(sums, call_intrinsic(ir, name, type,
                                            {part_of_words(ir, words, DType::i16, place),
                                             part_of_words(ir, right_words, DType::i16, place)}));
    }
    return sums;
  }
  if (pmaddubsw != nullptr) {
    Value* pairs = call_intrinsic(ir, pmaddubsw, halves, {elements, right});
    return lower_dot(ir, target, {DType::i16}, sums, ir.CreateBitCast(pairs, type),
                     integer_like(pairs, 1));
  }
  return portable_dot(ir, sums, words, dot.left, right_words, 0, per_word);
}

}  // namespace plait::backend
