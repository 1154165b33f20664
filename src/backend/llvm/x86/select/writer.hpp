#pragma once

#include <map>
#include <tuple>

#include "backend/llvm/x86/opcodes.hpp"

namespace plait::backend::x86 {

/// The registers that hold a value between them, lowest lanes first.
using Parts = llvm::SmallVector<Register, 4>;

inline constexpr VirtualRegister in_integer = {Bank::integer};
inline constexpr VirtualRegister in_mask = {Bank::mask};
constexpr VirtualRegister in_vector(int bytes) { return {Bank::vector, std::max(bytes, 16)}; }

/// An instruction that has just been added, to say more about it. It stands for its result.
class Added {
 public:
  explicit Added(Instruction& instruction) : instruction_(&instruction) {}
  operator Register() const { return instruction_->result; }  // NOLINT(google-explicit-constructor)

  Added at(const Address& address) { return set(&Instruction::address, address); }
  Added with(std::int64_t immediate) { return set(&Instruction::immediate, immediate); }
  Added as(Role role) { return set(&Instruction::role, role); }
  Added as(Symmetry symmetry) { return set(&Instruction::symmetry, symmetry); }
  Added reads(int bytes) {
    return set(&Instruction::memory_bytes, static_cast<std::uint8_t>(bytes));
  }
  Added broadcasts(int bytes) {
    return set(&Instruction::broadcast_bytes, static_cast<std::uint8_t>(bytes));
  }
  Added calls(int symbol) { return set(&Instruction::target, symbol); }

 private:
  Added set(auto field, const auto& value) {
    instruction_->*field = value;
    return *this;
  }

  Instruction* instruction_;
};

/// Adds instructions and constants to a function.
class Writer {
 public:
  using Sources = std::initializer_list<Register>;

  Writer(Function& function, Opcodes& opcodes) : function_(function), opcodes_(opcodes) {}

  void continue_in(int block) {
    block_ = block;
    shared_.clear();
  }

  Added add(const llvm::Twine& name, VirtualRegister result, Sources sources = {});
  /// One without a result.
  Added act(const llvm::Twine& name, Sources sources = {}, Role role = Role::effect);
  /// With an empty name, there is nothing but the pins.
  Added pin(llvm::StringRef name, Pins pins, std::optional<VirtualRegister> result);
  /// As `add`, unless the block has that instruction already.
  Register share(const llvm::Twine& name, VirtualRegister result, Sources sources,
                 std::optional<std::int64_t> immediate = std::nullopt);

  Register integer(std::int64_t value);
  /// `bytes` are those of a whole register.
  Register vector(const std::string& bytes);
  Register zeros(int bytes) { return vector(std::string(bytes, '\0')); }
  /// The low `element` bytes of `value`, over and over.
  Register repeated(std::uint64_t value, int element, int bytes);
  Register mask(std::uint64_t bits) { return from_pool(bytes_of(bits, 8), Bank::mask); }
  Register address_of_zeros(int bytes);
  int symbol(llvm::StringRef name);

  static std::string bytes_of(std::uint64_t value, int count);

  [[nodiscard]] bool has_avx512() const { return function_.has_avx512; }
  [[nodiscard]] int vector_bytes() const { return has_avx512() ? 64 : 32; }
  [[nodiscard]] const char* width(int bytes) const { return opcodes_.width(bytes); }
  [[nodiscard]] const char* single_width() const { return opcodes_.single_width(); }

 private:
  Register constant(VirtualRegister kind);
  Register from_pool(const std::string& bytes, Bank bank);
  std::int64_t add_to_pool(const std::string& bytes);

  Function& function_;
  Opcodes& opcodes_;
  int block_ = 0;
  std::map<std::tuple<unsigned, Parts, std::optional<std::int64_t>>, Register> shared_;
  std::map<std::tuple<Bank, int, VirtualRegister::Source, std::int64_t>, Register> constants_;
  std::map<std::string, std::int64_t> offsets_;
  llvm::StringMap<int> symbols_;
};

}  // namespace plait::backend::x86
