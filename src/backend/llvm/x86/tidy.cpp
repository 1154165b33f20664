#include "backend/llvm/x86/tidy.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

namespace plait::backend::x86 {
namespace {

class Tidier {
 public:
  Tidier(Function& function, Opcodes& opcodes)
      : function_(function),
        opcodes_(opcodes),
        uses_(function.registers.size()),
        loads_(function.registers.size()) {}

  void run() {
    for (const Block& block : function_.blocks) {
      for (const Instruction& instruction : block.code) count_uses(instruction, 1);
      for (const Edge& edge : block.edges) {
        for (const Register argument : edge.arguments) ++uses_[argument];
      }
    }
    for (Block& block : std::views::reverse(function_.blocks)) remove_unused(block);
    for (Block& block : function_.blocks) {
      fold_loads(block);
      std::erase_if(block.code,
                    [](const Instruction& x) { return x.opcode == 0 && x.pins == none; });
    }
  }

 private:
  void count_uses(const Instruction& instruction, int change) {
    function_.for_each_use(instruction, [&](Register value) { uses_[value] += change; });
  }

  void remove_unused(Block& block) {
    bool wants_flags = block.edges.size() == 2;
    for (Instruction& instruction : std::views::reverse(block.code)) {
      const bool is_wanted = instruction.role == Role::compare ? std::exchange(wants_flags, false)
                                                               : instruction.role == Role::effect;
      if (is_wanted || (instruction.result != none && uses_[instruction.result] > 0)) {
        wants_flags |= instruction.role == Role::reads_flags;
        continue;
      }
      count_uses(instruction, -1);
      instruction = {};
    }
  }

  void fold_loads(Block& block) {
    ++stretch_;
    for (Instruction& instruction : block.code) {
      if (instruction.memory_bytes > 0 && !instruction.address) fold_any_source(instruction);
      if (instruction.role == Role::effect) ++stretch_;
      const bool copies = instruction.role == Role::move || instruction.role == Role::broadcast;
      if (copies && instruction.address && uses_[instruction.result] == 1) {
        loads_[instruction.result] = {&instruction, stretch_};
      }
    }
  }

  void fold_any_source(Instruction& reader) {
    const auto& sources = reader.sources;
    if (load_for(reader, sources.back()) == nullptr) {
      const bool is_multiply_add = reader.symmetry == Symmetry::multiply_add;
      if (sources.size() >= 2 && load_for(reader, sources[sources.size() - 2]) != nullptr) {
        commute(reader);
      } else if (is_multiply_add && load_for(reader, sources.front()) != nullptr) {
        opcodes_.reorder_multiply_add(reader, "213");
      }
    }
    Instruction* load = load_for(reader, sources.back());
    if (load == nullptr || !load->address) return;
    opcodes_.fold(reader, *load->address, load->role == Role::broadcast ? "b" : "");
    *load = {};
  }

  /// The load of `value`, if `reader` can do that itself.
  [[nodiscard]] Instruction* load_for(const Instruction& reader, Register value) const {
    const auto [load, stretch] = loads_[value];
    if (stretch != stretch_) return nullptr;
    const bool fits = load->role == Role::broadcast ? load->memory_bytes == reader.broadcast_bytes
                                                    : load->memory_bytes >= reader.memory_bytes;
    return fits ? load : nullptr;
  }

  struct Load {
    Instruction* instruction = nullptr;
    int stretch = 0;
  };

  Function& function_;
  Opcodes& opcodes_;
  std::vector<int> uses_;
  std::vector<Load> loads_;
  /// Numbers the stretches of code in which memory does not change.
  int stretch_ = 0;
};

}  // namespace

void tidy(Function& function, Opcodes& opcodes) { Tidier(function, opcodes).run(); }

}  // namespace plait::backend::x86
