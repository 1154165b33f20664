// Loads, stores and their addresses.

#include <llvm/IR/Module.h>
#include <llvm/IR/PatternMatch.h>

#include "backend/llvm/x86/select/selector.hpp"

namespace plait::backend::x86 {
namespace {

Address moved(Address address, int bytes) {
  address.displacement += bytes;
  return address;
}

bool is_all_true(const llvm::Value* mask) { return match(mask, llvm::PatternMatch::m_AllOnes()); }

}  // namespace

/// Takes in the steps that lead to `pointer`: any constant ones, and one with an index, if that is
/// in the reader's block. From further away, it would keep two registers in place of one.
Address Selector::address_of(const Value* pointer, const llvm::Instruction& reader) {
  Address address;
  while (const auto* step = llvm::dyn_cast<llvm::GetElementPtrInst>(pointer)) {
    if (step->getNumIndices() != 1 || step->getType()->isVectorTy()) decline(*step);
    const auto size = static_cast<std::int64_t>(
        step->getModule()->getDataLayout().getTypeAllocSize(step->getSourceElementType()));
    const Value* index = step->getOperand(1);
    if (size > 8 || !index->getType()->isIntegerTy(64)) decline(*step);
    const auto* constant = llvm::dyn_cast<llvm::ConstantInt>(index);
    // This leaves room for the later parts of a vector.
    if (constant != nullptr && llvm::isInt<28>(constant->getSExtValue()) &&
        llvm::isInt<31>(address.displacement + size * constant->getSExtValue())) {
      address.displacement += static_cast<std::int32_t>(size * constant->getSExtValue());
    } else if (address.index == none && step->getParent() == reader.getParent()) {
      address.index = register_of(index);
      address.scale = static_cast<std::uint8_t>(size);
    } else {
      break;
    }
    pointer = step->getPointerOperand();
  }
  if (const auto found = stack_objects_.find(pointer); found != stack_objects_.end()) {
    address.space = Address::Space::frame;
    return moved(address, found->second.displacement);
  }
  address.base = register_of(pointer);
  return address;
}

Parts Selector::load(const Value* pointer, const llvm::Instruction& at) {
  const Address address = address_of(pointer, at);
  if (is_in_integer(at.getType())) {
    const int bytes =
        at.getType()->isPointerTy() ? 8 : static_cast<int>(at.getType()->getIntegerBitWidth()) / 8;
    const std::string bits = std::to_string(8 * bytes);
    return {out_.add(bytes < 4 ? "MOVZX32rm" + bits : "MOV" + bits + "rm", in_integer)
                .at(address)
                .as(Role::move)
                .reads(bytes)};
  }
  const Layout layout = layout_of(at.getType());
  const int bytes = layout.element * layout.lanes;
  const std::string name = plain_move(layout);
  return each_part(layout, [&](int i) {
    return out_.add(name + "rm", in_vector(bytes))
        .at(moved(address, i * bytes))
        .as(Role::move)
        .reads(bytes);
  });
}

void Selector::store(const Value* value, const Value* pointer, const llvm::Instruction& at) {
  const Address address = address_of(pointer, at);
  const Parts parts = parts_of(value);
  const llvm::Type* type = value->getType();
  if (is_in_integer(type)) {
    const unsigned bits = type->isPointerTy() ? 64 : type->getIntegerBitWidth();
    out_.act("MOV" + llvm::Twine(bits) + "mr", {parts.front()}).at(address);
    return;
  }
  const Layout layout = layout_of(type);
  const int bytes = layout.element * layout.lanes;
  const std::string name = plain_move(layout);
  for (int i = 0; i < layout.parts; ++i)
    out_.act(name + "mr", {parts[i]}).at(moved(address, i * bytes));
}

/// The mask, and false past the end of the vector.
Parts Selector::access_mask(const Value* mask, const Layout& layout) {
  if (layout.element == 1 && !out_.has_avx512()) throw Declined{"masked bytes"};
  Parts parts = mask_of(mask, layout.element, lanes_in(mask->getType()));
  if (layout.element * layout.lanes == layout.bytes()) return parts;
  const Register within = constant_mask(layout, [](int) { return true; }).front();
  return {out_.has_avx512() ? out_.add("KANDQkk", in_mask, {parts.front(), within})
                            : bitwise("AND", layout, parts.front(), within)};
}

Parts Selector::masked_load(const llvm::IntrinsicInst& at) {
  if (is_all_true(mask_operand(at))) return load(at.getOperand(0), at);
  const auto* otherwise = llvm::dyn_cast<llvm::Constant>(last_operand(at));
  if (otherwise == nullptr || !(otherwise->isNullValue() || llvm::isa<llvm::UndefValue>(otherwise)))
    decline(at);
  const Layout layout = layout_of(at.getType());
  const Address address = address_of(at.getOperand(0), at);
  const Parts mask = access_mask(mask_operand(at), layout);
  const std::string name = masked_move(layout) + (out_.has_avx512() ? "rmkz" : "rm");
  return each_part(layout, [&](int i) {
    return out_.add(name, in_vector(layout.bytes()), {mask[i]})
        .at(moved(address, i * layout.bytes()));
  });
}

void Selector::masked_store(const llvm::IntrinsicInst& at) {
  if (is_all_true(mask_operand(at))) return store(at.getOperand(0), at.getOperand(1), at);
  const Layout layout = layout_of(at.getOperand(0)->getType());
  const Address address = address_of(at.getOperand(1), at);
  const Parts mask = access_mask(mask_operand(at), layout);
  const Parts parts = parts_of(at.getOperand(0));
  const std::string name = masked_move(layout) + (out_.has_avx512() ? "mrk" : "mr");
  for (int i = 0; i < layout.parts; ++i)
    out_.act(name, {mask[i], parts[i]}).at(moved(address, i * layout.bytes()));
}

std::string Selector::plain_move(const Layout& layout) const {
  const int bytes = layout.element * layout.lanes;
  if (bytes < 4) throw Declined{"a vector of two bytes"};
  if (bytes >= 16) return std::string("VMOVUPS") + out_.width(bytes);
  return std::string(bytes == 4 ? "VMOVSS" : "VMOVSD") + out_.single_width();
}

std::string Selector::masked_move(const Layout& layout) const {
  const std::string name = out_.has_avx512()     ? "VMOVDQU" + std::to_string(8 * layout.element)
                           : layout.element == 4 ? "VMASKMOVPS"
                                                 : "VMASKMOVPD";
  return name + out_.width(layout.bytes());
}

}  // namespace plait::backend::x86
