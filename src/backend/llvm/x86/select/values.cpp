#include <llvm/IR/Constants.h>
#include <llvm/IR/Module.h>

#include <bit>

#include "backend/llvm/x86/select/selector.hpp"

namespace plait::backend::x86 {
namespace {

std::uint64_t bits_in(const llvm::Constant* scalar) {
  if (const auto* integer = llvm::dyn_cast<llvm::ConstantInt>(scalar))
    return integer->getZExtValue();
  if (const auto* number = llvm::dyn_cast<llvm::ConstantFP>(scalar)) {
    return number->getValue().bitcastToAPInt().getZExtValue();
  }
  if (scalar->isNullValue() || llvm::isa<llvm::UndefValue>(scalar)) return 0;
  throw Declined{"a constant expression"};
}

}  // namespace

void Selector::decline(const llvm::Instruction& at) {
  const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&at);
  throw Declined{call != nullptr ? call->getCalledFunction()->getName().str() : at.getOpcodeName()};
}

int Selector::lanes_in(const llvm::Type* type) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(type);
  return vector != nullptr ? static_cast<int>(vector->getNumElements()) : 1;
}

Layout Selector::layout_of(int element, int lanes, bool is_float) const {
  if (!std::has_single_bit(static_cast<unsigned>(lanes))) throw Declined{"an odd number of lanes"};
  const int in_a_part = std::min(lanes, out_.vector_bytes() / element);
  return {element, in_a_part, lanes / in_a_part, is_float};
}

/// Bytes are there for the bools in memory.
Layout Selector::layout_of(const llvm::Type* type) const {
  const unsigned bits = type->getScalarSizeInBits();
  if (bits != 8 && bits != 32 && bits != 64)
    throw Declined{"elements of " + std::to_string(bits) + " bits"};
  return layout_of(static_cast<int>(bits / 8), lanes_in(type), type->isFPOrFPVectorTy());
}

Parts Selector::parts_of(const Value* value) {
  if (is_mask(value->getType())) return mask_of(value, 4, lanes_in(value->getType()));
  if (const auto found = values_.find(value); found != values_.end()) return found->second.parts;
  if (const auto* callee = llvm::dyn_cast<llvm::Function>(value)) {
    const Address slot = {.space = Address::Space::linker,
                          .displacement = out_.symbol(callee->getName())};
    return {out_.add("MOV64rm", in_integer).at(slot)};
  }
  if (const auto found = stack_objects_.find(value); found != stack_objects_.end()) {
    return {out_.add("LEA64r", in_integer).at(found->second)};
  }
  Parts parts = make_constant(*llvm::cast<llvm::Constant>(value));
  give(*value, parts);
  return parts;
}

Parts Selector::make_constant(const llvm::Constant& constant) {
  const llvm::Type* type = constant.getType();
  if (const auto* global = llvm::dyn_cast<llvm::GlobalVariable>(&constant)) {
    if (!global->isConstant() || !global->getInitializer()->isNullValue())
      throw Declined{"a global"};
    const auto bytes =
        global->getParent()->getDataLayout().getTypeAllocSize(global->getValueType());
    return {out_.address_of_zeros(static_cast<int>(bytes))};
  }
  if (is_in_integer(type)) return {out_.integer(static_cast<std::int64_t>(bits_in(&constant)))};
  const Layout layout = layout_of(type);
  if (const llvm::Constant* one = type->isVectorTy() ? constant.getSplatValue() : &constant) {
    return Parts(layout.parts, out_.repeated(bits_in(one), layout.element, layout.bytes()));
  }
  if (llvm::isa<llvm::ConstantExpr>(constant)) throw Declined{"a constant expression"};
  return each_part(layout, [&](int part) {
    std::string bytes;
    for (int lane = part * layout.lanes; lane < (part + 1) * layout.lanes; ++lane) {
      bytes += Writer::bytes_of(bits_in(constant.getAggregateElement(lane)), layout.element);
    }
    bytes.resize(layout.bytes());
    return out_.vector(bytes);
  });
}

Parts Selector::new_registers(const llvm::Type* type) {
  if (is_in_integer(type)) return {function_.add_register(in_integer)};
  const Layout layout = is_mask(type) ? layout_of(4, lanes_in(type)) : layout_of(type);
  const VirtualRegister kind =
      is_mask(type) && out_.has_avx512() ? in_mask : in_vector(layout.bytes());
  return each_part(layout, [&](int) { return function_.add_register(kind); });
}

Parts Selector::each_part(const Layout& layout, llvm::function_ref<Register(int)> make) {
  Parts parts;
  for (int part = 0; part < layout.parts; ++part) parts.push_back(make(part));
  return parts;
}

}  // namespace plait::backend::x86
