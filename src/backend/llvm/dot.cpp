#include "backend/llvm/dot.hpp"

#include <llvm/IR/Module.h>

#include <algorithm>
#include <array>
#include <vector>

namespace plait::backend {
namespace {

using llvm::Value;

enum class DotKind : std::uint8_t { pmaddwd, pmaddubsw, vpdpbusd, sdot };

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
    {DotKind::vpdpbusd, 8, "avxvnni", "llvm.x86.avx512.vpdpbusd.256"},
    {DotKind::vpdpbusd, 16, "avx512vnni", "llvm.x86.avx512.vpdpbusd.512"},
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

Value* call_intrinsic(IrBuilder& ir, const char* name, llvm::Type* result,
                      const std::vector<Value*>& operands) {
  std::vector<llvm::Type*> types(operands.size());
  std::ranges::transform(operands, types.begin(), &Value::getType);
  llvm::Module& module = *ir.GetInsertBlock()->getModule();
  return ir.CreateCall(
      module.getOrInsertFunction(name, llvm::FunctionType::get(result, types, false)), operands);
}

/// The integer of `dtype` at `place` in each of the words.
Value* part_of_words(IrBuilder& ir, Value* words, DType dtype, std::size_t place) {
  const std::size_t spare_bits = 32 - 8 * byte_size(dtype);
  Value* at_top = ir.CreateShl(words, spare_bits - 8 * byte_size(dtype) * place);
  return is_signed_integer(dtype) ? ir.CreateAShr(at_top, spare_bits)
                                  : ir.CreateLShr(at_top, spare_bits);
}

Value* portable_dot(IrBuilder& ir, Value* sums, Value* a, DType left, Value* b) {
  const DType right = left == DType::i16 ? DType::i16 : DType::i8;
  for (std::size_t place = 0; place < byte_size(DType::i32) / byte_size(left); ++place) {
    Value* factor = part_of_words(ir, a, left, place);
    sums = ir.CreateAdd(sums, ir.CreateMul(factor, part_of_words(ir, b, right, place)));
  }
  return sums;
}

}  // namespace

Value* lower_dot(IrBuilder& ir, const Target& target, const loop::Dot& dot, Value* sums,
                 Value* words, Value* right) {
  const int lanes = lanes_of(sums);
  const auto find = [&](DotKind kind) { return intrinsic_for(kind, lanes, target); };
  llvm::Type* type = sums->getType();
  Value* right_words = ir.CreateBitCast(right, type);
  const int per_word = dot.left == DType::i16 ? 2 : 4;
  right = ir.CreateBitCast(
      right, register_type(ir, per_word == 2 ? DType::i16 : DType::i8, per_word * lanes));
  Value* elements = ir.CreateBitCast(words, right->getType());

  if (const char* name = find(DotKind::pmaddwd); name != nullptr && dot.left == DType::i16) {
    return ir.CreateAdd(sums, call_intrinsic(ir, name, type, {elements, right}));
  }
  if (const char* name = find(DotKind::vpdpbusd); name != nullptr && dot.left == DType::u8) {
    return call_intrinsic(ir, name, type, {sums, words, right_words});
  }
  if (const char* name = find(DotKind::sdot); name != nullptr && dot.left == DType::i8) {
    return call_intrinsic(ir, name, type, {sums, elements, right});
  }
  if (const char* name = find(DotKind::pmaddubsw);
      name != nullptr && dot.left == DType::u8 && dot.pairs_fit) {
    Value* pairs =
        call_intrinsic(ir, name, register_type(ir, DType::i16, 2 * lanes), {elements, right});
    return lower_dot(ir, target, {DType::i16}, sums, ir.CreateBitCast(pairs, type),
                     integer_like(pairs, 1));
  }
  return portable_dot(ir, sums, words, dot.left, right_words);
}

}  // namespace plait::backend
