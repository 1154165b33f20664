#pragma once

#include <functional>
#include <map>
#include <set>
#include <unordered_map>
#include <vector>

#include "loop/builder.hpp"
#include "schedule/host/guards.hpp"
#include "schedule/host/host.hpp"

namespace plait::schedule {

using loop::Address;

/// The host routine while it is written: what all its blocks share.
class HostRoutine {
 public:
  HostRoutine(const ir::Function& function, Library& library, Schedule& schedule);

  loop::Builder builder;
  Guards guards;

  [[nodiscard]] const std::vector<Address>& arguments() const { return arguments_; }
  [[nodiscard]] std::set<Symbol> given_symbols() const;
  Address constant(const Value& value);

  /// The first of `count` slots that nothing else uses.
  int new_slots(int count = 1);
  Address reserve(DType dtype, const Expr& bytes, const Expr& slot, const Expr& kept = 0);
  /// A new slot for `parts`, whose sizes stay the same throughout a call. Gives the place of each.
  /// Where the device limits the size of one allocation, each has a slot of its own.
  std::vector<Address> reserve_together(const std::vector<Expr>& parts);
  Address allocate_output(const ir::Type& type, int output);
  void copy(const Address& to, const Address& from, const ir::Type& type);
  void call_native(const HostStep& step, std::vector<Address> buffers);

  /// Tells the caller the value of `symbol`, for its messages and its results' extents.
  void report(const Symbol& symbol, loop::Register value, const ir::Node& binder);
  void bind(const Symbol& symbol, loop::Register value, const ir::Node& binder);

  void finish();

 private:
  Address declare(DType dtype);
  /// Notes that some memory has the size `extent`, which data may decide.
  void note_size(const Expr& extent);

  Schedule& schedule_;
  loop::Routine& routine_;
  bool limits_allocations_;
  std::vector<Address> arguments_;
  std::unordered_map<Value, Address> constants_;
  loop::Buffer reported_ = builder.new_buffer(DType::i64);
  std::map<Symbol, const ir::Node*> binders_;
  int slots_ = 0;
};

/// What a block is given by the code around it.
struct Surroundings {
  std::vector<Address> arguments;
  std::set<Symbol> known;
  /// The memory for a result that is not in place. It is asked for once, when `type` is known.
  std::function<Address(int result, const ir::Type& type)> destination;
};

void write_block(HostRoutine& host, const Block& block, Surroundings surroundings);

/// Runs the branch or the loop of `step`, and binds its symbols. `results` has the memory of each
/// result that has no extents of its own, and gets that of the others.
void write_control(HostRoutine& host, const HostStep& step, const std::set<Symbol>& known,
                   const std::vector<Address>& operands, std::vector<Address>& results);

}  // namespace plait::schedule
