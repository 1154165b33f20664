#pragma once

// How values lie in registers:
// - A scalar integer or bool is zero-extended to 64 bits.
// - A vector takes as many registers as it needs. Past its end, they hold anything. A scalar float
//   is a vector of one lane.
// - A vector of bools is a *mask* for vectors with elements of some size, and has a part for each
//   of theirs. With AVX-512 that is a mask register; with AVX2, elements of all ones or all zeros.

#include <llvm/ADT/DenseMap.h>
#include <llvm/IR/IntrinsicInst.h>

#include "backend/llvm/x86/select/shuffles.hpp"

namespace plait::backend::x86 {

struct Layout {
  /// In bytes.
  int element;
  /// Of each part.
  int lanes;
  int parts;
  bool is_float;

  /// Of each register.
  [[nodiscard]] int bytes() const { return std::max(element * lanes, 16); }
};

struct Mask {
  Parts parts;
  int element = 4;
};

// These count from the end, as a masked load or store has an alignment before its mask only up to
// LLVM 21.

/// Of a masked load, the value of the lanes that are not read.
inline const llvm::Value* last_operand(const llvm::IntrinsicInst& at) {
  return at.getArgOperand(at.arg_size() - 1);
}
inline const llvm::Value* mask_operand(const llvm::IntrinsicInst& at) {
  return at.getType()->isVoidTy() ? last_operand(at) : at.getArgOperand(at.arg_size() - 2);
}

/// As x86 numbers them. Flipping the lowest bit gives the opposite.
enum class Condition : std::uint8_t {
  overflow = 0,
  below = 2,
  above_equal,
  equal,
  not_equal,
  below_equal,
  above,
  parity = 10,
  no_parity,
  less,
  greater_equal,
  less_equal,
  greater,
};

/// An integer of `element` bytes, as the names of instructions have it.
inline const char* letter_for(int element) {
  return std::array{"B", "W", "D", "Q"}.at(llvm::Log2_32(element));
}

class Selector {
 public:
  using Value = llvm::Value;

  Selector(Function& function, Opcodes& opcodes) : function_(function), out_(function, opcodes) {}

  void run(llvm::Function& source);

 private:
  // values.cpp
  [[noreturn]] static void decline(const llvm::Instruction& at);
  static int lanes_in(const llvm::Type* type);
  static bool is_in_integer(const llvm::Type* type) { return type->isIntOrPtrTy(); }
  static bool is_mask(const llvm::Type* type) {
    return type->isVectorTy() && type->isIntOrIntVectorTy(1);
  }
  [[nodiscard]] Layout layout_of(int element, int lanes, bool is_float = false) const;
  [[nodiscard]] Layout layout_of(const llvm::Type* type) const;
  Parts parts_of(const Value* value);
  Register register_of(const Value* value) { return parts_of(value).front(); }
  Parts make_constant(const llvm::Constant& constant);
  Parts new_registers(const llvm::Type* type);
  void give(const Value& value, Parts parts, int mask_element = 4) {
    values_[&value] = {std::move(parts), mask_element};
  }
  /// `make` takes the number of a part.
  static Parts each_part(const Layout& layout, llvm::function_ref<Register(int)> make);

  // control.cpp
  void order_blocks(llvm::Function& source);
  void take_parameters(const llvm::Function& source);
  void select(const llvm::Instruction& at);
  void select_intrinsic(const llvm::IntrinsicInst& at);
  void select_call(const llvm::CallInst& at);
  void select_terminator(const llvm::Instruction& at);

  // scalars.cpp
  void select_scalar_binary(const llvm::Instruction& at);
  Register scalar_binary(const llvm::Instruction& at, const Value* a, const Value* b);
  Register scalar_divide(const llvm::Instruction& at);
  Register divide_by_constant(Register x, const llvm::APInt& divisor);
  Register scalar_cast(const llvm::Instruction& at);
  Register scalar_intrinsic(const llvm::IntrinsicInst& at);
  /// Sets the flags. The next instruction must read them.
  Condition test(const Value* condition, const llvm::Instruction& reader);
  Condition compare_integers(llvm::CmpInst::Predicate predicate, const Value* a, const Value* b);
  Register choose(Condition condition, Register then_value, Register else_value);
  Register from_flags(Condition condition);

  // vectors.cpp
  /// The end of a name such as "VADDPSY" or "VPADDDY".
  [[nodiscard]] std::string suffix_for(const Layout& layout) const;
  Added lanewise(const char* name, const Layout& layout, Writer::Sources sources,
                 const char* form = "rr");
  Parts pairwise(const char* name, const Value* a, const Value* b, Symmetry symmetry);
  Added bitwise(const char* name, const Layout& layout, Register a, Register b);
  Parts bitwise(const char* name, const Value* x, std::uint64_t constant);
  Parts vector_binary(const llvm::Instruction& at);
  Parts vector_shift(const char* name, const Value* x, const Value* count);
  Parts vector_intrinsic(const llvm::IntrinsicInst& at);
  Parts multiply_add(const llvm::IntrinsicInst& at);
  Parts vector_cast(const llvm::Instruction& at);
  Parts convert(const std::string& name, const Parts& source, const Layout& from, const Layout& to);

  // masks.cpp
  /// `value` may be a scalar, for all of so many `lanes`.
  Parts mask_of(const Value* value, int element, int lanes);
  Parts resize_mask(Mask mask, int element, int lanes);
  Parts constant_mask(const Layout& layout, llvm::function_ref<bool(int)> is_set);
  /// An integer with a bit for each lane of a part, and anything above those.
  Register bits_of(Register part, const Layout& layout);
  Parts compare_vectors(llvm::CmpInst::Predicate predicate, const Value* a, const Value* b);
  Register compare_without_avx512(llvm::CmpInst::Predicate predicate, const Layout& layout,
                                  Register a, Register b);
  void select_compare(const llvm::CmpInst& at);
  void select_mask_binary(const llvm::Instruction& at);
  Register any_lane(const Value* mask);
  Register blend(const Layout& layout, Register mask, Register then_value, Register else_value);
  Parts vector_select(const llvm::SelectInst& at);
  Parts from_mask(const llvm::Instruction& at);

  // lanes.cpp
  Register to_vector_register(const Value* scalar);
  Register extract_lane(const llvm::Instruction& at);
  void insert_lane(const llvm::Instruction& at);
  void select_shuffle(const llvm::ShuffleVectorInst& at);

  // addresses.cpp
  Address address_of(const Value* pointer, const llvm::Instruction& reader);
  Parts load(const Value* pointer, const llvm::Instruction& at);
  void store(const Value* value, const Value* pointer, const llvm::Instruction& at);
  [[nodiscard]] std::string plain_move(const Layout& layout) const;
  [[nodiscard]] std::string masked_move(const Layout& layout) const;
  Parts access_mask(const Value* mask, const Layout& layout);
  Parts masked_load(const llvm::IntrinsicInst& at);
  void masked_store(const llvm::IntrinsicInst& at);

  Function& function_;
  Writer out_;
  std::vector<const llvm::BasicBlock*> order_;
  llvm::DenseMap<const llvm::BasicBlock*, int> positions_;
  /// The size of the elements matters only for masks.
  llvm::DenseMap<const Value*, Mask> values_;
  llvm::DenseMap<const Value*, Address> stack_objects_;
  /// The groups of 16 bytes of a vector that is being put together lane by lane.
  llvm::DenseMap<const Value*, Parts> unfinished_;
};

}  // namespace plait::backend::x86
