#include "backend/llvm/dot.hpp"

#include <llvm/IR/Module.h>

#include <algorithm>
#include <array>
#include <vector>

namespace plait::backend {
namespace {

using llvm::Value;

struct DotInstruction {
  const char* feature;
  DType left;
  int lanes;
  const char* intrinsic;
};

constexpr auto dot_instructions = std::to_array<DotInstruction>({
    {"sse2", DType::i16, 4, "llvm.x86.sse2.pmadd.wd"},
    {"avx2", DType::i16, 8, "llvm.x86.avx2.pmadd.wd"},
    {"avx512bw", DType::i16, 16, "llvm.x86.avx512.pmaddw.d.512"},
    {"avxvnni", DType::u8, 8, "llvm.x86.avx512.vpdpbusd.256"},
    {"avx512vnni", DType::u8, 16, "llvm.x86.avx512.vpdpbusd.512"},
    {"dotprod", DType::i8, 4, "llvm.aarch64.neon.sdot.v4i32.v16i8"},
});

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

Value* lower_dot(IrBuilder& ir, const Target& target, Value* sums, Value* words, DType left,
                 Value* right) {
  const auto* found = std::ranges::find_if(dot_instructions, [&](const DotInstruction& row) {
    return row.left == left && row.lanes == lanes_of(sums) && target.has_feature(row.feature);
  });
  llvm::Type* type = sums->getType();
  Value* right_words = ir.CreateBitCast(right, type);
  if (found == dot_instructions.end()) return portable_dot(ir, sums, words, left, right_words);

  Value* elements = ir.CreateBitCast(words, right->getType());
  const auto call = [&](const std::vector<Value*>& operands) {
    return call_intrinsic(ir, found->intrinsic, type, operands);
  };
  if (left == DType::i16) return ir.CreateAdd(sums, call({elements, right}));
  if (left == DType::u8) return call({sums, words, right_words});
  return call({sums, elements, right});
}

}  // namespace plait::backend
