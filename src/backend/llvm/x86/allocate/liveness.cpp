#include "backend/llvm/x86/allocate/liveness.hpp"

#include <algorithm>
#include <bit>
#include <ranges>

namespace plait::backend::x86 {
namespace {

/// The sets grow with the square of a function's length. This is 64 MB.
constexpr std::size_t most_live_bits = std::size_t{1} << 29;

}  // namespace

RegisterSet registers_of(Bank bank, const Function& function) {
  if (bank == Bank::integer) return 0xffff & ~only(physical::rsp);
  // As a mask, k0 means none.
  if (bank == Bank::mask) return RegisterSet{0xfe} << physical::k0;
  return RegisterSet{function.has_avx512 ? 0xffffffff : 0xffff} << physical::xmm0;
}

Liveness::Liveness(const Function& function)
    : function_(function),
      uses_(function.registers.size()),
      blocks_(function.registers.size(), none),
      bits_(function.registers.size(), none),
      pressures_(function.loops.size()) {
  find_uses();
  find_live_sets();
  std::vector<int> marks(function.registers.size(), none);
  for (int block = 0; block < std::ssize(function.blocks); ++block) {
    if (function.blocks[block].loop != none) measure_pressure(block, marks);
  }
}

bool Liveness::is_live_out(Register value, int block) const {
  return std::ranges::any_of(function_.blocks[block].edges,
                             [&](const Edge& edge) { return is_live_in(value, edge.target); });
}

void Liveness::find_uses() {
  for (const Pin& parameter : function_.parameters) blocks_[parameter.value] = 0;
  int position = 0;
  for (const Block& block : function_.blocks) {
    const auto here = static_cast<int>(starts_.size());
    const auto use = [&](Register value) {
      uses_[value].push_back(position);
      if (blocks_[value] == here || blocks_[value] == none || bits_[value] != none) return;
      bits_[value] = static_cast<int>(values_of_bits_.size());
      values_of_bits_.push_back(value);
    };
    starts_.push_back(position);
    for (const Register parameter : block.parameters) blocks_[parameter] = here;
    for (const Instruction& instruction : block.code) {
      function_.for_each_use(instruction, use);
      if (instruction.result != none) blocks_[instruction.result] = here;
      ++position;
    }
    for (const Edge& edge : block.edges) std::ranges::for_each(edge.arguments, use);
    ++position;
  }
  starts_.push_back(position);
}

/// In SSA form, one pass over the forward edges is enough, if what is live at the header of a loop
/// is then made live in all of it.
void Liveness::find_live_sets() {
  const std::vector<Block>& blocks = function_.blocks;
  if (blocks.size() * values_of_bits_.size() > most_live_bits) throw Declined{"its length"};
  live_in_.assign(blocks.size(), llvm::BitVector(values_of_bits_.size()));
  for (int here = static_cast<int>(blocks.size()) - 1; here >= 0; --here) {
    llvm::BitVector& live = live_in_[here];
    const auto use = [&](Register value) {
      if (bits_[value] != none) live.set(bits_[value]);
    };
    const auto define = [&](Register value) {
      if (value != none && bits_[value] != none) live.reset(bits_[value]);
    };
    for (const Edge& edge : blocks[here].edges) {
      if (edge.target > here) live |= live_in_[edge.target];
      std::ranges::for_each(edge.arguments, use);
    }
    for (const Instruction& instruction : std::views::reverse(blocks[here].code)) {
      define(instruction.result);
      function_.for_each_use(instruction, use);
    }
    std::ranges::for_each(blocks[here].parameters, define);
  }
  for (const Loop& loop : function_.loops) {
    for (int block = loop.header + 1; block < loop.end; ++block) {
      live_in_[block] |= live_in_[loop.header];
    }
  }
}

/// Goes backwards through the block, once for each loop around it. `marks` has a value of its own
/// for what is live in each such pass.
void Liveness::measure_pressure(int block, std::vector<int>& marks) {
  const Block& code = function_.blocks[block];
  for (int at = code.loop; at != none; at = function_.loops[at].parent) {
    const Loop& loop = function_.loops[at];
    const int mark = block + loop.depth * static_cast<int>(function_.blocks.size());
    std::array<int, banks.size()> live = {};
    const auto count_of = [&](Register value) -> int& {
      return live[static_cast<int>(function_.registers[value].bank)];
    };
    const auto use = [&](Register value) {
      if (is_defined_in(value, loop) && std::exchange(marks[value], mark) != mark)
        ++count_of(value);
    };
    const auto note = [&](RegisterSet clobbered) {
      for (const Bank bank : banks) {
        const int taken =
            clobbered == 0 ? 0 : std::popcount(clobbered & registers_of(bank, function_));
        int& most = pressures_[at][static_cast<int>(bank)];
        most = std::max(most, live[static_cast<int>(bank)] + taken);
      }
    };
    for (const Edge& edge : code.edges) {
      std::ranges::for_each(edge.arguments, use);
      for (const unsigned bit : live_in_[edge.target].set_bits()) use(values_of_bits_[bit]);
    }
    note(0);
    for (const Instruction& instruction : std::views::reverse(code.code)) {
      const Register result = instruction.result;
      if (result != none && marks[result] == mark) --count_of(result);
      if (instruction.pins != none) note(function_.pins[instruction.pins].clobbered);
      function_.for_each_use(instruction, use);
      note(0);
    }
  }
}

}  // namespace plait::backend::x86
