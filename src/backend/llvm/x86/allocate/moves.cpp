#include "backend/llvm/x86/allocate/moves.hpp"

#include <llvm/Support/MathExtras.h>

#include <algorithm>
#include <bit>

#include "backend/llvm/x86/allocate/liveness.hpp"

namespace plait::backend::x86 {

using Source = VirtualRegister::Source;

bool Mover::is_in_memory(Register value, int bytes) const {
  const VirtualRegister& kind = function_.registers[value];
  return kind.bytes >= bytes && (kind.source == Source::computed || kind.source == Source::pool);
}

Address Mover::home_of(Register value) {
  const VirtualRegister& kind = function_.registers[value];
  if (kind.is_constant()) {
    return {.space = Address::Space::pool,
            .displacement = static_cast<std::int32_t>(kind.constant)};
  }
  if (!has_slot(value)) {
    slots_.resize(function_.registers.size(), none);
    slots_[value] = function_.reserve(kind.bytes, kind.bytes).displacement;
  }
  return {.space = Address::Space::frame, .displacement = slots_[value]};
}

Instruction Mover::move(Location to, Location from) {
  const VirtualRegister kind = function_.registers[from.value];
  if (from.place == none && !is_in_memory(from.value, 0))
    return make_constant(to.place, from.value);

  Instruction made = {.result = to.place};
  if (from.place != none) made.sources = {from.place};
  if (from.place == none || to.place == none) {
    made.address = home_of(from.place == none ? from.value : to.value);
  }
  const char in_register = kind.bank == Bank::mask ? 'k' : 'r';
  const std::array form = {to.place == none ? 'm' : in_register,
                           from.place == none ? 'm' : in_register, '\0'};
  if (kind.bank == Bank::vector) {
    const int bytes = std::min(kind.bytes, function_.registers[to.value].bytes);
    made.opcode = opcodes_(llvm::Twine("VMOVAPS") + opcodes_.width(bytes) + form.data());
  } else {
    made.opcode = opcodes_(llvm::Twine(kind.bank == Bank::mask ? "KMOVQ" : "MOV64") + form.data());
  }
  return made;
}

Instruction Mover::make_constant(Register place, Register value) {
  const VirtualRegister& kind = function_.registers[value];
  if (kind.source == Source::pool_address) {
    return {.opcode = opcodes_("LEA64r"), .result = place, .address = home_of(value)};
  }
  if (kind.source == Source::zero) {
    return {opcodes_(llvm::Twine("VXORPS") + opcodes_.width(16) + "rr"), place, {place, place}};
  }
  const char* name = llvm::isInt<32>(kind.constant) ? "MOV64ri32" : "MOV64ri";
  if (llvm::isUInt<31>(kind.constant)) name = "MOV32ri";
  return {.opcode = opcodes_(name), .result = place, .immediate = kind.constant};
}

void Mover::move_all(std::vector<Move> moves, RegisterSet occupied,
                     std::vector<Instruction>& code) {
  for (const auto& [to, from] : moves) {
    for (const Register place : {to.place, from.place}) occupied |= place == none ? 0 : only(place);
  }
  std::erase_if(moves, [](const Move& x) { return x.to == x.from; });
  const auto is_free_to_go = [&](const Move& x) {
    return std::ranges::find(moves, x.to, &Move::from) == moves.end();
  };
  const auto perform = [&](const Move& x) {
    if (x.to.place == none && x.from.place == none) return move_between_homes(x, occupied, code);
    code.push_back(move(x.to, x.from));
  };
  while (!moves.empty()) {
    if (const auto next = std::ranges::find_if(moves, is_free_to_go); next != moves.end()) {
      perform(*next);
      moves.erase(next);
      continue;
    }
    // Only cycles are left, so each source is read once. Setting one aside breaks its cycle.
    Location& from = moves.front().from;
    const Location aside = spare_location(from.value, occupied);
    if (aside.place != none) occupied |= only(aside.place);
    perform({aside, from});
    from = aside;
  }
}

void Mover::move_between_homes(const Move& move_wanted, RegisterSet occupied,
                               std::vector<Instruction>& code) {
  const auto& [to, from] = move_wanted;
  const Bank bank = function_.registers[from.value].bank;
  const RegisterSet all = registers_of(bank, function_);
  const RegisterSet free = all & ~occupied;
  const Location by_way_of = {from.value, std::countr_zero(free != 0 ? free : all)};
  Register borrowed = none;
  if (free == 0) {
    const int vector_bytes = function_.has_avx512 ? 64 : 32;
    borrowed = function_.add_register({bank, bank == Bank::vector ? vector_bytes : 8});
    code.push_back(move({borrowed}, {borrowed, by_way_of.place}));
  }
  code.push_back(move(by_way_of, from));
  code.push_back(move(to, by_way_of));
  if (borrowed != none) code.push_back(move({borrowed, by_way_of.place}, {borrowed}));
}

Location Mover::spare_location(Register value, RegisterSet occupied) {
  const VirtualRegister kind = function_.registers[value];
  const RegisterSet free = registers_of(kind.bank, function_) & ~occupied;
  if (free != 0) return {value, std::countr_zero(free)};
  return {function_.add_register({kind.bank, kind.bytes})};
}

}  // namespace plait::backend::x86
