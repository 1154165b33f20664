#include "backend/llvm/x86/allocate/contents.hpp"

#include <llvm/ADT/MapVector.h>

#include <cmath>

namespace plait::backend::x86 {
namespace {

/// A guess at the iterations of a loop.
constexpr double weight_of_a_loop = 4;
/// Parameters leave room for the operands of an instruction.
constexpr int registers_for_operands = 3;

/// What a loop reads and does not define, the most often read first.
std::vector<Register> invariants_of(const Loop& loop, const Function& function,
                                    const Liveness& liveness) {
  llvm::SmallMapVector<Register, double, 32> weights;
  for (int at = loop.header; at < loop.end; ++at) {
    const Block& block = function.blocks[at];
    const double weight = std::pow(weight_of_a_loop, function.loops[block.loop].depth);
    for (const Instruction& instruction : block.code) {
      function.for_each_use(instruction, [&](Register value) {
        if (!liveness.is_defined_in(value, loop)) weights[value] += weight;
      });
    }
  }
  auto ranked = weights.takeVector();
  std::ranges::sort(ranked, {}, [](const auto& x) { return std::pair(-x.second, x.first); });
  const auto values = llvm::make_first_range(ranked);
  return {values.begin(), values.end()};
}

/// The values, other than its parameters, that a loop should have in registers.
std::vector<Register> residents_of(int number, const Contents& before, const Function& function,
                                   const Liveness& liveness) {
  const Loop& loop = function.loops[number];
  const std::vector<Register> invariants = invariants_of(loop, function, liveness);
  std::vector<Register> residents;
  for (const Bank bank : banks) {
    const auto is_in_bank = [&](Register value) { return function.registers[value].bank == bank; };
    const RegisterSet all = registers_of(bank, function);
    int room = std::popcount(all) - liveness.pressure(number, bank);
    // Those that do not fit need a register to pass through.
    if (std::ranges::count_if(invariants, is_in_bank) > room) --room;
    for (const Register value : invariants) {
      if (is_in_bank(value) && room-- > 0) residents.push_back(value);
    }
    for_each_register(before.occupied() & all, [&](Register place) {
      const Register value = before.value_in(place);
      const bool passes_through =
          liveness.is_live_in(value, loop.header) && !llvm::is_contained(invariants, value);
      if (passes_through && room-- > 0) residents.push_back(value);
    });
  }
  return residents;
}

/// The values that all of `predecessors` leave in registers, and that are still needed.
std::vector<Register> survivors_of(llvm::ArrayRef<int> predecessors, int block,
                                   const std::vector<Contents>& exits, const Function& function,
                                   const Liveness& liveness) {
  const Contents& last = exits[predecessors.back()];
  std::vector<Register> survivors;
  for_each_register(last.occupied(), [&](Register place) {
    const Register value = last.value_in(place);
    const bool is_needed =
        function.registers[value].is_constant() || liveness.is_live_in(value, block);
    const auto holds_it = [&](int other) { return exits[other].holds(value); };
    if (is_needed && llvm::all_of(predecessors.drop_back(), holds_it)) survivors.push_back(value);
  });
  return survivors;
}

}  // namespace

Contents contents_on_entry(const Function& function, const Liveness& liveness, int block,
                           llvm::ArrayRef<int> predecessors, const std::vector<Contents>& exits) {
  const Block& entered = function.blocks[block];
  const Contents& before = exits[predecessors.back()];
  const bool is_header = entered.loop != none && function.loops[entered.loop].header == block;
  const std::vector<Register> kept =
      is_header ? residents_of(entered.loop, before, function, liveness)
                : survivors_of(predecessors, block, exits, function, liveness);

  // Each value with the register that would spare the last predecessor a move.
  std::vector<Pin> wishes;
  std::array<int, banks.size()> taken = {};
  const auto admit = [&](Register value, int left_free) {
    const Bank bank = function.registers[value].bank;
    int& count = taken[static_cast<int>(bank)];
    if (count + left_free >= std::popcount(registers_of(bank, function))) return false;
    ++count;
    return true;
  };
  const Edge& edge =
      *std::ranges::find(function.blocks[predecessors.back()].edges, block, &Edge::target);
  for (const auto [parameter, argument] : llvm::zip(entered.parameters, edge.arguments)) {
    if (admit(parameter, is_header ? registers_for_operands : 0)) {
      wishes.push_back({parameter, before.place_of(argument)});
    }
  }
  const std::ptrdiff_t parameters = std::ssize(wishes);
  for (const Register value : kept) {
    if (admit(value, 0)) wishes.push_back({value, before.place_of(value)});
  }
  std::rotate(wishes.begin(), wishes.begin() + parameters, wishes.end());

  Contents contents;
  std::erase_if(wishes, [&](const Pin& wish) {
    if (wish.place == none || contents.value_in(wish.place) != none) return false;
    contents.put(wish.value, wish.place);
    return true;
  });
  for (const Pin& wish : wishes) {
    const RegisterSet free =
        registers_of(function.registers[wish.value].bank, function) & ~contents.occupied();
    // The highest of the integer registers survive calls.
    contents.put(wish.value, std::bit_width(free) - 1);
  }
  return contents;
}

}  // namespace plait::backend::x86
