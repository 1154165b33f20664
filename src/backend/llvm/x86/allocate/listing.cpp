#include "backend/llvm/x86/allocate/listing.hpp"

#include <utility>

#include "backend/llvm/x86/allocate/allocate.hpp"

namespace plait::backend::x86 {
namespace {

/// What a CPU fetches at a time. A short loop that straddles two such pieces runs slower.
constexpr int loop_alignment = 32;

/// A block's label is its position, and the epilogue's is the next.
class Lister {
 public:
  Lister(Function& function, Opcodes& opcodes)
      : function_(function), opcodes_(opcodes), mover_(function, opcodes) {}

  Listing run() {
    const std::vector<AllocatedBlock> blocks = allocate(function_, opcodes_, mover_);
    for (int block = 0; block < epilogue_; ++block) {
      list_code(block, blocks[block]);
      list_edges(block, blocks[block]);
    }
    add_frame();
    return {std::move(function_.name), std::move(code_), labels_, std::move(function_.symbols),
            std::move(function_.pool)};
  }

 private:
  static Instruction label(int number) { return {.role = Role::label, .target = number}; }

  Instruction jump(int target, std::optional<std::int64_t> condition = std::nullopt) {
    return {.opcode = opcodes_(condition ? "JCC_1" : "JMP_1"),
            .immediate = condition,
            .role = Role::jump,
            .target = target};
  }

  void list_code(int block, const AllocatedBlock& allocated) {
    code_.push_back(label(block));
    if (const int number = function_.blocks[block].loop; number != none) {
      const Loop& loop = function_.loops[number];
      if (loop.header == block && loop.is_innermost) code_.back().immediate = loop_alignment;
    }
    auto next = allocated.code.begin();
    const auto list_up_to = [&](auto end) {
      for (; next != end; ++next) {
        if (next->pins != none && instruction_table().get(next->opcode).isCall())
          clear_upper_halves();
        code_.push_back(*next);
      }
    };
    for (const auto& [end, location] : allocated.definitions) {
      if (!mover_.has_slot(location.value)) continue;
      list_up_to(allocated.code.begin() + static_cast<std::ptrdiff_t>(end));
      code_.push_back(mover_.move({location.value}, location));
    }
    list_up_to(allocated.code.end());
  }

  void list_edges(int block, const AllocatedBlock& allocated) {
    const std::vector<Edge>& edges = function_.blocks[block].edges;
    const auto follow = [&](std::size_t edge, std::vector<Instruction>& code, int next_label) {
      llvm::append_range(code, allocated.moves[edge]);
      if (edges[edge].target != next_label) code.push_back(jump(edges[edge].target));
    };
    if (edges.empty()) {
      if (block + 1 != epilogue_) code_.push_back(jump(epilogue_));
      return;
    }
    if (edges.size() == 1) return follow(0, code_, block + 1);

    const std::size_t near = edges[0].target == block + 1 || edges[1].target <= block ? 0 : 1;
    const std::size_t far = 1 - near;
    const int goes_far = function_.blocks[block].condition ^ static_cast<int>(far);
    if (allocated.moves[far].empty()) {
      code_.push_back(jump(edges[far].target, goes_far));
    } else if (edges[far].target <= block) {
      // A loop goes round with one taken jump.
      code_.push_back(jump(labels_, goes_far ^ 1));
      follow(far, code_, none);
      code_.push_back(label(labels_++));
    } else {
      code_.push_back(jump(labels_, goes_far));
      detours_.push_back(label(labels_++));
      follow(far, detours_, none);
    }
    follow(near, code_, block + 1);
  }

  /// The caller's stack pointer is left in rax, for the parameters that it has passed in memory.
  void add_frame() {
    using physical::rax;
    using physical::rsp;
    RegisterSet written = 0;
    for (const Instruction& instruction : llvm::concat<Instruction>(code_, detours_)) {
      if (instruction.result != none) written |= only(instruction.result);
    }
    std::vector<Instruction> saves;
    code_.push_back(label(epilogue_));
    const auto save = [&](Register from, Register restored) {
      const Register slot = function_.add_register({});
      saves.push_back(mover_.move({slot}, {slot, from}));
      code_.push_back(mover_.move({slot, restored}, {slot}));
    };
    for_each_register(written & callee_saved, [&](Register place) { save(place, place); });
    save(rax, rsp);
    clear_upper_halves();
    code_.push_back({opcodes_("RET64")});
    llvm::append_range(code_, detours_);

    std::vector<Instruction> prologue = {
        {opcodes_("MOV64rr"), rax, {rsp}},
        {opcodes_("SUB64ri32"), rsp, {rsp}, std::nullopt, function_.frame_bytes},
        {opcodes_("AND64ri8"), rsp, {rsp}, std::nullopt, -frame_alignment}};
    llvm::append_range(prologue, saves);
    code_.insert(code_.begin(), prologue.begin(), prologue.end());
  }

  /// Other code may use SSE, which is slow while those halves of the vectors hold anything.
  void clear_upper_halves() {
    if (has_wide_vectors_) code_.push_back({opcodes_("VZEROUPPER")});
  }

  Function& function_;
  Opcodes& opcodes_;
  Mover mover_;
  bool has_wide_vectors_ = std::ranges::any_of(
      function_.registers, [](const VirtualRegister& kind) { return kind.bytes > 16; });
  int epilogue_ = static_cast<int>(function_.blocks.size());
  int labels_ = epilogue_ + 1;
  std::vector<Instruction> code_;
  /// The moves of conditional jumps. They come after the epilogue.
  std::vector<Instruction> detours_;
};

}  // namespace

Listing list_on_physical_registers(Function function, Opcodes& opcodes) {
  return Lister(function, opcodes).run();
}

}  // namespace plait::backend::x86
