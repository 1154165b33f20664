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

Value* portable_dot(IrBuilder& ir, Value* sums, Value* a, DType left, Value* b) {
  llvm::Type* wide = register_type(ir, DType::i32, lanes_of(b));
  Value* wide_a = ir.CreateIntCast(a, wide, is_signed_integer(left));
  Value* products = ir.CreateMul(wide_a, ir.CreateSExt(b, wide));
  const int lanes = lanes_of(sums);
  const int group = lanes_of(b) / lanes;
  for (int place = 0; place < group; ++place) {
    std::vector<int> chosen(lanes);
    for (int lane = 0; lane < lanes; ++lane) chosen[lane] = lane * group + place;
    Value* terms = ir.CreateShuffleVector(products, chosen);
    sums = ir.CreateAdd(sums, ir.CreateBitCast(terms, sums->getType()));
  }
  return sums;
}

}  // namespace

Value* lower_dot(IrBuilder& ir, const Target& target, Value* sums, Value* words, DType left,
                 Value* right) {
  const auto* found = std::ranges::find_if(dot_instructions, [&](const DotInstruction& row) {
    return row.left == left && row.lanes == lanes_of(sums) && target.has_feature(row.feature);
  });
  Value* elements = ir.CreateBitCast(words, right->getType());
  if (found == dot_instructions.end()) return portable_dot(ir, sums, elements, left, right);

  llvm::Type* type = sums->getType();
  const auto call = [&](const std::vector<Value*>& operands) {
    return call_intrinsic(ir, found->intrinsic, type, operands);
  };
  if (left == DType::i16) return ir.CreateAdd(sums, call({elements, right}));
  if (left == DType::u8) return call({sums, words, ir.CreateBitCast(right, type)});
  return call({sums, elements, right});
}

}  // namespace plait::backend
