#pragma once

#include "backend/llvm/x86/opcodes.hpp"

namespace plait::backend::x86 {

/// A value, in a physical register or, with `none`, at its home.
struct Location {
  Register value;
  Register place = none;

  bool operator==(const Location& other) const {
    return place == other.place && (place != none || value == other.value);
  }
};

struct Move {
  Location to;
  Location from;
};

/// Moves values between registers and their *homes*. That of a constant is its immediate or the
/// pool. Any other value gets a slot in the frame when its home is first mentioned.
class Mover {
 public:
  Mover(Function& function, Opcodes& opcodes) : function_(function), opcodes_(opcodes) {}

  [[nodiscard]] bool has_slot(Register value) const {
    return value < std::ssize(slots_) && slots_[value] != none;
  }
  /// Whether an instruction can read so many bytes of the home of `value`.
  [[nodiscard]] bool is_in_memory(Register value, int bytes) const;
  Address home_of(Register value);

  /// At most one side may be a home. Leaves the flags as they are.
  Instruction move(Location to, Location from);
  /// Does all `moves` as if at once. It may overwrite any register that is not `occupied`.
  void move_all(std::vector<Move> moves, RegisterSet occupied, std::vector<Instruction>& code);

 private:
  Instruction make_constant(Register place, Register value);
  void move_between_homes(const Move& move, RegisterSet occupied, std::vector<Instruction>& code);
  /// A free register for `value`, or else a new slot.
  Location spare_location(Register value, RegisterSet occupied);

  Function& function_;
  Opcodes& opcodes_;
  std::vector<int> slots_;
};

}  // namespace plait::backend::x86
