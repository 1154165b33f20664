#include "backend/llvm/x86/allocate/allocate.hpp"

#include <utility>

namespace plait::backend::x86 {
namespace {

/// Further than any position.
constexpr std::int64_t far_away = std::int64_t{1} << 32;
/// A value that costs no store to evict counts as this many times further away.
constexpr int bias_to_stored_values = 3;

class Allocator {
 public:
  Allocator(const Function& function, Opcodes& opcodes, Mover& mover)
      : function_(function), opcodes_(opcodes), mover_(mover) {
    for (int block = 0; block < std::ssize(function.blocks); ++block) {
      for (const auto& [target, arguments] : function.blocks[block].edges) {
        if (target > block) predecessors_[target].push_back(block);
        for (std::size_t i = 0; i < arguments.size(); ++i) {
          Register& parameter = flows_into_[arguments[i]];
          if (parameter == none || target <= block)
            parameter = function.blocks[target].parameters[i];
        }
      }
    }
  }

  std::vector<AllocatedBlock> run() {
    for (block_ = 0; block_ < std::ssize(blocks_); ++block_) {
      enter_block();
      for (const Instruction& instruction : function_.blocks[block_].code) {
        instruction.pins != none ? allocate_pinned(instruction) : allocate_freely(instruction);
        ++position_;
      }
      exits_[block_] = contents_;
    }
    for (block_ = 0; block_ < std::ssize(blocks_); ++block_) {
      for (const Edge& edge : function_.blocks[block_].edges) resolve(edge);
    }
    return std::move(blocks_);
  }

 private:
  void enter_block() {
    const Block& block = function_.blocks[block_];
    position_ = liveness_.start_of(block_);
    for_each_register(contents_.occupied(), [&](Register place) { evict(place); });
    Contents& entry = entries_[block_];
    if (block_ > 0)
      entry = contents_on_entry(function_, liveness_, block_, predecessors_[block_], exits_);
    loop_ = block.loop != none ? &function_.loops[block.loop] : nullptr;
    residents_ = loop_ != nullptr ? entries_[loop_->header] : Contents();
    for_each_register(entry.occupied(), [&](Register place) {
      const Register value = entry.value_in(place);
      if (is_constant(value) && !residents_.holds(value)) return entry.clear(place);
      llvm::is_contained(block.parameters, value) ? define(value, place) : put(value, place);
    });
    if (block_ == 0) {
      for (const auto& [value, place] : function_.parameters) define(value, place);
    }
    find_last_uses(block);
  }

  void find_last_uses(const Block& block) {
    int position = position_;
    for (const Instruction& instruction : block.code) {
      function_.for_each_use(instruction, [&](Register value) {
        const bool stays =
            is_constant(value) ? residents_.holds(value) : liveness_.is_live_out(value, block_);
        if (!stays) last_uses_[value] = position;
      });
      ++position;
    }
    for (const Edge& edge : block.edges) {
      for (const Register argument : edge.arguments) last_uses_[argument] = none;
    }
  }

  void allocate_freely(const Instruction& given) {
    Instruction instruction = given;
    const bool overwrites = overwrites_source(instruction.opcode);
    choose_order(instruction, overwrites);
    fold_spilled_source(instruction);

    auto& sources = instruction.sources;
    llvm::SmallVector<Register*, 5> operands;
    for (Register& source : llvm::drop_begin(sources, overwrites ? 1 : 0))
      operands.push_back(&source);
    if (std::optional<Address>& address = instruction.address) {
      for (Register* part : {&address->base, &address->index}) {
        if (*part != none) operands.push_back(part);
      }
    }
    RegisterSet read = 0;
    for (const Register* operand : operands) read |= set_of(*operand);
    for (Register* operand : operands) {
      if (!is_loaded(*operand)) reload(*operand, read | (overwrites ? set_of(sources[0]) : 0));
      read |= set_of(*operand);
      *operand = places_[*operand];
    }
    if (overwrites)
      instruction.result = sources[0] = copy_to_overwrite(sources[0], given.result, read);
    release_dying(given);
    if (!overwrites && given.result != none) instruction.result = take_register(given.result, 0);
    blocks_[block_].code.push_back(instruction);
    if (given.result != none) define(given.result, instruction.result);
  }

  /// Puts a source that dies where it is overwritten, and one that is spilled where it can be read
  /// from memory.
  void choose_order(Instruction& instruction, bool overwrites) {
    const auto& sources = instruction.sources;
    const auto is_spare = [&](Register value) { return dies(value) && is_loaded(value); };
    if (instruction.symmetry == Symmetry::multiply_add) {
      const bool has_three = sources.size() == 3;
      if (!is_spare(sources[0]) && (is_spare(sources[1]) || is_spare(sources.back()))) {
        if (!is_spare(sources[1])) commute(instruction);
        opcodes_.reorder_multiply_add(instruction,
                                      has_three && !is_loaded(sources[0]) ? "213" : "132");
      } else if (!is_loaded(sources[1])) {
        commute(instruction);
      }
    } else if (instruction.symmetry != Symmetry::fixed && sources.size() == 2) {
      if (overwrites ? !is_spare(sources[0]) && is_spare(sources[1]) : !is_loaded(sources[0])) {
        commute(instruction);
      }
    }
  }

  void fold_spilled_source(Instruction& instruction) {
    if (instruction.memory_bytes == 0 || instruction.address) return;
    const Register value = instruction.sources.back();
    if (is_loaded(value) || !mover_.is_in_memory(value, instruction.memory_bytes)) return;
    const bool is_read_again_soon =
        !dies(value) && next_use(value, position_ + 1) < liveness_.start_of(block_ + 1);
    // One free register is left for the result.
    if (is_read_again_soon && std::popcount(free_registers(value)) > 1) return;
    opcodes_.fold(instruction, mover_.home_of(value));
  }

  /// A register that has `source`, and that `result` may take. The other operands are `read`.
  Register copy_to_overwrite(Register source, Register result, RegisterSet read) {
    const Location from = {source, places_[source]};
    if (from.place != none && dies(source)) return from.place;
    const Register place = take_register(result, read);
    if (place != from.place) blocks_[block_].code.push_back(mover_.move({result, place}, from));
    return place;
  }

  void allocate_pinned(const Instruction& given) {
    const Pins& pins = function_.pins[given.pins];
    std::vector<Move> moves;
    RegisterSet lost = pins.clobbered;
    for (const auto& [value, place] : pins.inputs) {
      moves.push_back({{value, place}, {value, places_[value]}});
      lost |= only(place);
    }
    const RegisterSet occupied = contents_.occupied();
    release_dying(given);
    for_each_register(contents_.occupied() & lost, [&](Register place) {
      const Register value = contents_.value_in(place);
      evict(place);
      const RegisterSet refuges = free_registers(value) & ~lost;
      if (refuges == 0) return;
      put(value, std::countr_zero(refuges));
      moves.push_back({{value, places_[value]}, {value, place}});
    });
    std::vector<Instruction>& code = blocks_[block_].code;
    mover_.move_all(std::move(moves), occupied, code);
    if (given.opcode != 0) {
      Instruction& made = code.emplace_back(given);
      made.result = none;
      if (pins.named != none) made.sources = {pins.named};
    }
    if (given.result != none) define(given.result, pins.result);
  }

  /// Makes the registers and homes at the end of this block what the target expects.
  void resolve(const Edge& edge) {
    const Contents& exit = exits_[block_];
    const Contents& entry = entries_[edge.target];
    const std::vector<Register>& parameters = function_.blocks[edge.target].parameters;
    std::vector<Move> moves;
    for (const auto [parameter, argument] : llvm::zip(parameters, edge.arguments)) {
      moves.push_back(
          {{parameter, entry.place_of(parameter)}, {argument, exit.place_of(argument)}});
    }
    for_each_register(entry.occupied(), [&](Register place) {
      const Register value = entry.value_in(place);
      if (llvm::is_contained(parameters, value) || exit.value_in(place) == value) return;
      moves.push_back({{value, place}, {value, exit.place_of(value)}});
    });
    mover_.move_all(std::move(moves), entry.occupied(), blocks_[block_].moves.emplace_back());
  }

  /// Frees a register for `value`, other than those that are `locked`.
  Register take_register(Register value, RegisterSet locked) {
    const RegisterSet free = free_registers(value) & ~locked;
    for (const Register wished_by : {value, flows_into_[value]}) {
      const Register wish = wished_by != none ? usual_places_[wished_by] : none;
      if (wish != none && (free & only(wish)) != 0) return wish;
    }
    // The next iteration of the loop will want its registers back.
    const RegisterSet unclaimed = free & ~residents_.occupied();
    if (free != 0) return std::countr_zero(unclaimed != 0 ? unclaimed : free);

    std::pair<std::int64_t, Register> furthest = {-1, none};
    for_each_register(bank_of(value) & ~locked, [&](Register place) {
      furthest = std::max(furthest, {distance_to_use(contents_.value_in(place)), place});
    });
    evict(furthest.second);
    return furthest.second;
  }

  [[nodiscard]] std::int64_t next_use(Register value, int from) const {
    const llvm::ArrayRef<int> uses = liveness_.uses_of(value);
    const int* found = std::ranges::lower_bound(uses, from);
    return found != uses.end() ? *found : far_away;
  }

  [[nodiscard]] std::int64_t distance_to_use(Register value) const {
    std::int64_t next = next_use(value, position_ + 1);
    bool is_stored = is_constant(value) || mover_.has_slot(value);
    if (loop_ != nullptr) {
      const int start = liveness_.start_of(loop_->header);
      const int end = liveness_.start_of(loop_->end);
      if (next >= end) {
        const std::int64_t first = residents_.holds(value) ? next_use(value, start) : far_away;
        next = first < end ? end + first - start : far_away + next;
      }
      is_stored |= !liveness_.is_defined_in(value, *loop_);
    }
    return (next - position_) * (is_stored ? bias_to_stored_values : 1);
  }

  void reload(Register value, RegisterSet locked) {
    const Register place = take_register(value, locked);
    blocks_[block_].code.push_back(mover_.move({value, place}, {value}));
    put(value, place);
  }

  void define(Register value, Register place) {
    if (contents_.value_in(place) != none) evict(place);
    if (liveness_.uses_of(value).empty()) return;
    put(value, place);
    const Register phi = flows_into_[value];
    if (phi != none && usual_places_[phi] == none) usual_places_[phi] = place;
    blocks_[block_].definitions.push_back({blocks_[block_].code.size(), {value, place}});
  }

  void put(Register value, Register place) {
    contents_.put(value, place);
    places_[value] = place;
    if (residents_.value_in(place) == value) usual_places_[value] = place;
  }

  void evict(Register place) {
    places_[contents_.value_in(place)] = none;
    contents_.clear(place);
  }

  void release_dying(const Instruction& instruction) {
    function_.for_each_use(instruction, [&](Register value) {
      if (dies(value) && is_loaded(value)) evict(places_[value]);
    });
  }

  [[nodiscard]] bool dies(Register value) const { return last_uses_[value] == position_; }
  [[nodiscard]] bool is_loaded(Register value) const { return places_[value] != none; }
  [[nodiscard]] bool is_constant(Register value) const {
    return function_.registers[value].is_constant();
  }
  [[nodiscard]] RegisterSet set_of(Register value) const {
    return is_loaded(value) ? only(places_[value]) : 0;
  }
  [[nodiscard]] RegisterSet bank_of(Register value) const {
    return registers_of(function_.registers[value].bank, function_);
  }
  [[nodiscard]] RegisterSet free_registers(Register value) const {
    return bank_of(value) & ~contents_.occupied();
  }

  const Function& function_;
  Opcodes& opcodes_;
  Mover& mover_;
  Liveness liveness_{function_};

  // For each block.
  std::vector<AllocatedBlock> blocks_{function_.blocks.size()};
  std::vector<llvm::SmallVector<int, 2>> predecessors_{function_.blocks.size()};
  std::vector<Contents> entries_{function_.blocks.size()};
  std::vector<Contents> exits_{function_.blocks.size()};

  // For each value.
  std::vector<Register> places_ = std::vector(function_.registers.size(), none);
  /// Where a loop, or the first argument for a parameter, has it.
  std::vector<Register> usual_places_ = places_;
  /// A parameter that it is an argument for; that of a loop, if it goes round one.
  std::vector<Register> flows_into_ = places_;
  /// The position in this block after which it is no longer needed, if there is one.
  std::vector<int> last_uses_ = places_;

  int block_ = 0;
  int position_ = 0;
  Contents contents_;
  /// The innermost loop, and the registers at its header.
  const Loop* loop_ = nullptr;
  Contents residents_;
};

}  // namespace

std::vector<AllocatedBlock> allocate(const Function& function, Opcodes& opcodes, Mover& mover) {
  return Allocator(function, opcodes, mover).run();
}

}  // namespace plait::backend::x86
