#pragma once

// x86-64 machine code in SSA form: what instruction selection makes, and register allocation takes.

#include <llvm/ADT/SmallVector.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace plait::backend::x86 {

/// A position in `Function::registers`. After allocation, the number of a physical register.
using Register = int;
inline constexpr int none = -1;

enum class Bank : std::uint8_t { integer, vector, mask };
inline constexpr std::array banks = {Bank::integer, Bank::vector, Bank::mask};

/// The physical registers of all banks are numbered through, each bank in the order of encoding.
namespace physical {
enum : std::uint8_t {
  rax,
  rcx,
  rdx,
  rbx,
  rsp,
  rbp,
  rsi,
  rdi,
  r8,
  r9,
  r10,
  r11,
  r12,
  r13,
  r14,
  r15,
  xmm0 = 16,
  k0 = 48
};
inline constexpr int count = 56;
}  // namespace physical

/// A bit for each physical register.
using RegisterSet = std::uint64_t;
constexpr RegisterSet only(Register number) { return RegisterSet{1} << number; }
inline constexpr RegisterSet callee_saved = only(physical::rbx) | only(physical::rbp) |
                                            only(physical::r12) | only(physical::r13) |
                                            only(physical::r14) | only(physical::r15);

struct Address {
  /// What the displacement is added to: `base` alone, the stack pointer, or the function's pool of
  /// constants. For `linker`, it is the position of a symbol, whose address is stored there.
  enum class Space : std::uint8_t { memory, frame, pool, linker };

  Space space = Space::memory;
  std::uint8_t scale = 1;
  Register base = none;
  Register index = none;
  std::int32_t displacement = 0;
};

struct VirtualRegister {
  /// All but `computed` are constants. No instruction defines those: they are made where needed.
  enum class Source : std::uint8_t { computed, immediate, zero, pool, pool_address };

  Bank bank = Bank::integer;
  int bytes = 8;
  Source source = Source::computed;
  /// The immediate, or the offset in the pool.
  std::int64_t constant = 0;

  [[nodiscard]] bool is_constant() const { return source != Source::computed; }
};

enum class Role : std::uint8_t {
  /// Has no effect but its result.
  compute,
  /// These two copy their only operand, which may be memory, to the lowest lane or to all lanes.
  move,
  broadcast,
  /// Sets the flags for the instructions right after it.
  compare,
  reads_flags,
  /// Stores and calls.
  effect,
  /// Only after allocation.
  label,
  jump,
};

/// How the sources may change places.
enum class Symmetry : std::uint8_t {
  fixed,
  commutes,
  /// A conditional move, if its condition is inverted.
  choice,
  /// The 231 form of an FMA, which has the forms 132 and 213 too.
  multiply_add,
};

struct Instruction {
  /// LLVM's number; 0 for an instruction that is only its `pins`.
  unsigned opcode = 0;
  Register result = none;
  /// In Intel's order. If the opcode overwrites an operand, that is the first.
  llvm::SmallVector<Register, 3> sources = {};
  std::optional<Address> address = {};
  std::optional<std::int64_t> immediate = {};

  Role role = Role::compute;
  Symmetry symmetry = Symmetry::fixed;
  /// How much it reads of `address` or, with none, of its last source if memory may replace that.
  std::uint8_t memory_bytes = 0;
  /// The size of an element, if one in memory may replace the last source and fill all lanes.
  std::uint8_t broadcast_bytes = 0;
  /// A position in `Function::pins`.
  int pins = none;
  /// The label of a jump, or the position of the symbol that is called.
  int target = none;
};

struct Pin {
  Register value;
  Register place;
};

/// The operands of an instruction that takes them in particular registers, as calls and `div` do.
struct Pins {
  std::vector<Pin> inputs = {};
  /// The one of those places that the instruction names.
  Register named = none;
  Register result = none;
  RegisterSet clobbered = 0;
};

struct Edge {
  int target;
  /// For the target's parameters.
  std::vector<Register> arguments = {};
};

struct Block {
  /// Its phis.
  std::vector<Register> parameters;
  std::vector<Instruction> code;
  /// With none, the function returns. Of two, the first is taken if the flags meet `condition`.
  std::vector<Edge> edges;
  int condition = 0;
  /// The innermost.
  int loop = none;
};

/// The blocks from `header` up to `end`.
struct Loop {
  int header;
  int end = 0;
  int parent = none;
  int depth = 1;
  bool is_innermost = true;
};

struct Function {
  std::string name;
  /// Whether it has the instructions and the registers of AVX-512, and not only those of AVX2.
  bool has_avx512 = false;
  std::vector<VirtualRegister> registers;
  std::vector<Pin> parameters;
  /// Only the edges to the header of a loop lead backwards.
  std::vector<Block> blocks;
  /// Each comes before those within it.
  std::vector<Loop> loops;
  std::vector<Pins> pins;
  std::vector<std::string> symbols;
  std::string pool;
  int frame_bytes = 0;

  Register add_register(VirtualRegister added) {
    registers.push_back(added);
    return static_cast<Register>(registers.size()) - 1;
  }

  /// Room on the stack. The frame itself is aligned to `frame_alignment`.
  Address reserve(int bytes, int alignment) {
    const int start = (frame_bytes + alignment - 1) / alignment * alignment;
    frame_bytes = start + bytes;
    return {.space = Address::Space::frame, .displacement = start};
  }

  void for_each_use(const Instruction& instruction, const auto& visit) const {
    for (const Register source : instruction.sources) visit(source);
    if (const std::optional<Address>& address = instruction.address) {
      if (address->base != none) visit(address->base);
      if (address->index != none) visit(address->index);
    }
    if (instruction.pins == none) return;
    for (const Pin& pin : pins[instruction.pins].inputs) visit(pin.value);
  }
};

inline constexpr int frame_alignment = 64;

/// Thrown for a function that is left to LLVM's code generator.
struct Declined {
  std::string reason;
};

}  // namespace plait::backend::x86
