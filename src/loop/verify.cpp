#include <algorithm>
#include <bit>
#include <map>
#include <set>
#include <string_view>

#include "base/error.hpp"
#include "loop/program.hpp"

namespace plait::loop {
namespace {

/// The definitions that are visible, which can be rolled back to an earlier `size`.
template <class Key, class Meaning>
class Scope {
 public:
  /// False if `key` is visible already.
  bool define(const Key& key, Meaning meaning) {
    const bool is_new = visible_.emplace(key, meaning).second;
    if (is_new) order_.push_back(key);
    return is_new;
  }

  [[nodiscard]] const Meaning* find(const Key& key) const {
    const auto found = visible_.find(key);
    return found == visible_.end() ? nullptr : &found->second;
  }

  [[nodiscard]] std::size_t size() const { return order_.size(); }

  void roll_back(std::size_t size) {
    for (; order_.size() > size; order_.pop_back()) visible_.erase(order_.back());
  }

 private:
  std::map<Key, Meaning> visible_;
  std::vector<Key> order_;
};

bool is_lane_count(int lanes) {
  return lanes <= most_lanes && lanes > 0 && std::has_single_bit(static_cast<unsigned>(lanes));
}

class Verifier {
 public:
  Verifier(const Program& program, const Routine& routine) : program_(program), routine_(routine) {}

  void run() {
    if (routine_.kind == Routine::Kind::kernel) {
      require(routine_.integers.size() >= implicit_kernel_integers,
              "a kernel's first integers are its task and its worker");
    }
    require((routine_.group_size > 0) ==
                (program_.is_for_gpu && routine_.kind == Routine::Kind::kernel),
            "the kernels of a GPU have a group size, and nothing else has");
    for (const Buffer& buffer : routine_.buffers) define(buffer);
    for (const Symbol& symbol : routine_.integers) define(symbol, 1);
    check(routine_.body);
  }

 private:
  struct Definition {
    Register value;
    bool is_variable = false;
  };

  void require(bool holds, std::string_view rule) const {
    if (holds) return;
    fail("invalid loop IR in \"{}\": {}{}", routine_.name, rule,
         current_ != nullptr ? ", at: " + to_string(*current_) : "");
  }

  void define(const Buffer& buffer) {
    require(buffers_.define(buffer.id, buffer.dtype), "a buffer is defined twice");
  }
  void define(const Symbol& symbol, int lanes) {
    require(symbols_.define(symbol, lanes), "a symbol is bound twice");
  }

  void use(const Register& value) const {
    const Definition* definition = registers_.find(value.id);
    require(definition != nullptr && definition->value == value, "a register is out of scope");
  }
  void use(const Expr& expr, int lanes = 1) const {
    std::set<Symbol> symbols;
    collect_symbols(expr, symbols);
    for (const Symbol& symbol : symbols) {
      const int* own = symbols_.find(symbol);
      if (own == nullptr) require(false, "the symbol \"" + symbol.name() + "\" is out of scope");
      require(own == nullptr || *own == 1 || *own == lanes,
              "an expression varies over other lanes than its use has");
    }
  }
  void use(const Address& address, int lanes = 1) const {
    const DType* dtype = buffers_.find(address.buffer.id);
    require(dtype != nullptr && *dtype == address.buffer.dtype, "a buffer is out of scope");
    use(address.offset, lanes);
  }

  void check(const Block& block) {
    const std::size_t registers = registers_.size();
    const std::size_t buffers = buffers_.size();
    const std::size_t symbols = symbols_.size();
    for (const Instruction& instruction : block) {
      current_ = &instruction;
      for (const Register& operand : instruction.operands) use(operand);
      std::visit([&](const auto& operation) { check(operation); }, instruction.operation);
      if (!instruction.result) continue;
      const Register& value = *instruction.result;
      require(is_lane_count(value.lanes), "the lanes are not a power of two up to 64");
      const bool is_variable = std::holds_alternative<Variable>(instruction.operation);
      require(registers_.define(value.id, {value, is_variable}), "a register is written twice");
    }
    registers_.roll_back(registers);
    buffers_.roll_back(buffers);
    symbols_.roll_back(symbols);
  }

  // The form of the current instruction.

  [[nodiscard]] const Register& operand(std::size_t position) const {
    return current_->operands[position];
  }
  [[nodiscard]] Register result() const { return current_->result.value_or(Register{}); }

  void takes(std::size_t operands) const {
    require(current_->operands.size() == operands, "the number of operands is wrong");
  }
  void is_value(std::size_t operands) const {
    takes(operands);
    require(current_->result.has_value(), "the result is missing");
  }
  void is_statement(std::size_t operands) const {
    takes(operands);
    require(!current_->result, "there can be no result");
  }
  void has_type(const Register& value, DType dtype, int lanes) const {
    require(value.dtype == dtype, "a register has the wrong dtype");
    require(value.lanes == lanes, "a register has the wrong lanes");
  }
  /// All operands have the result's type.
  void is_uniform(std::size_t operands) const {
    is_value(operands);
    for (const Register& value : current_->operands) {
      has_type(value, result().dtype, result().lanes);
    }
  }
  void computes_in(DType dtype, bool is_taken = true) const {
    require(widened(dtype) == dtype, "f16 and bf16 have no arithmetic");
    require(is_taken, "the op does not take this dtype");
  }
  [[nodiscard]] bool has_mask(std::size_t position, int lanes) const {
    if (current_->operands.size() <= position) return false;
    has_type(operand(position), DType::boolean, operand(position).lanes == 1 ? 1 : lanes);
    return true;
  }

  // Values.

  void check(const Literal& literal) const {
    is_value(0);
    has_type(result(), literal.value.dtype(), result().lanes);
  }
  void check(const Index& index) const {
    is_value(0);
    has_type(result(), DType::i64, result().lanes);
    use(index.value, result().lanes);
  }
  void check(const Unary& unary) const {
    is_uniform(1);
    computes_in(result().dtype, row_of(unary.op).takes(result().dtype));
  }
  void check(const Binary& binary) const {
    is_uniform(2);
    computes_in(result().dtype, row_of(binary.op).takes(result().dtype));
  }
  void check(const Compare&) const {
    is_value(2);
    has_type(operand(1), operand(0).dtype, operand(0).lanes);
    has_type(result(), DType::boolean, operand(0).lanes);
    computes_in(operand(0).dtype);
  }
  void check(const Select&) const {
    is_value(3);
    has_type(operand(0), DType::boolean, result().lanes);
    has_type(operand(1), result().dtype, result().lanes);
    has_type(operand(2), result().dtype, result().lanes);
  }
  void check(const MultiplyAdd&) const {
    is_uniform(3);
    computes_in(result().dtype, is_float(result().dtype));
  }
  void check(const Dot& dot) const {
    is_value(3);
    for (const Register& value : {result(), operand(0), operand(1)}) {
      has_type(value, DType::i32, result().lanes);
    }
    const bool has_pairs = dot.left == DType::i16;
    require(has_pairs || dot.left == DType::i8 || dot.left == DType::u8,
            "a dot product takes i16, i8 or u8");
    require(!dot.in_halves || (dot.pairs_fit && !has_pairs),
            "only pairs of bytes that fit an i16 are summed in halves");
    if (operand(2).dtype == DType::i32) return has_type(operand(2), DType::i32, result().lanes);
    has_type(operand(2), has_pairs ? DType::i16 : DType::i8, result().lanes * (has_pairs ? 2 : 4));
  }
  void check(const Cast&) const {
    is_value(1);
    has_type(operand(0), operand(0).dtype, result().lanes);
  }
  void check(const Bitcast&) const {
    check(Cast{});
    require(byte_size(operand(0).dtype) == byte_size(result().dtype), "the dtypes differ in size");
  }
  void check(const Splat&) const {
    is_value(1);
    has_type(operand(0), result().dtype, 1);
  }
  void check(const Shuffle& shuffle) const {
    is_value(2);
    const int given = operand(0).lanes;
    has_type(operand(1), operand(0).dtype, given);
    has_type(result(), operand(0).dtype, static_cast<int>(shuffle.lanes.size()));
    require(given > 1 && result().lanes > 1, "a shuffle takes vectors, and gives one");
    for (const int lane : shuffle.lanes) require(lane >= 0 && lane < 2 * given, "no such lane");
  }
  void check(const ReduceLanes& reduce) const {
    using enum BinaryOp;
    is_value(1);
    has_type(result(), operand(0).dtype, 1);
    require(reduce.op == add || reduce.op == mul || reduce.op == max || reduce.op == min,
            "lanes are reduced with add, mul, max or min");
    computes_in(result().dtype, row_of(reduce.op).takes(result().dtype));
  }
  void check(const Variable&) const { is_uniform(1); }
  void check(const Assign&) const {
    is_statement(2);
    require(registers_.find(operand(0).id)->is_variable, "only a variable can be assigned");
    has_type(operand(1), operand(0).dtype, operand(0).lanes);
  }
  void check(const Bind& bind) {
    is_statement(1);
    has_type(operand(0), DType::i64, operand(0).lanes);
    define(bind.symbol, operand(0).lanes);
  }
  void check(const Lanes& lanes) {
    is_statement(0);
    require(is_lane_count(lanes.count), "the lanes are not a power of two up to 64");
    define(lanes.symbol, lanes.count);
  }

  // Memory.

  void check(const Load& load) const {
    is_value(has_mask(0, result().lanes) ? 1 : 0);
    has_type(result(), load.address.buffer.dtype, result().lanes);
    use(load.address, result().lanes);
  }
  void check(const Store& store) const {
    const int lanes = current_->operands.empty() ? 1 : operand(0).lanes;
    is_statement(has_mask(1, lanes) ? 2 : 1);
    has_type(operand(0), store.address.buffer.dtype, lanes);
    use(store.address, lanes);
  }
  void check(const Prefetch& prefetch) const {
    is_statement(0);
    use(prefetch.address);
  }
  void check(const Alias& alias) {
    is_statement(0);
    use(alias.start);
    define(alias.buffer);
  }

  void check(const Local& local) {
    check(Barrier{});
    require(local.elements > 0, "local memory is not empty");
    define(local.buffer);
  }
  void check(const Barrier&) const {
    is_statement(0);
    require(routine_.group_size > 0, "only a GPU's kernel has work groups");
  }

  // Control.

  void check(const For& loop) {
    is_statement(0);
    use(loop.begin);
    use(loop.end);
    const std::size_t symbols = symbols_.size();
    define(loop.index, 1);
    check(loop.body);
    symbols_.roll_back(symbols);
  }
  void check(const While& loop) {
    is_statement(1);
    has_type(operand(0), DType::boolean, 1);
    require(registers_.find(operand(0).id)->is_variable, "the condition must be a variable");
    check(loop.body);
  }
  void check(const If& branch) {
    is_statement(1);
    has_type(operand(0), DType::boolean, 1);
    check(branch.then_block);
    check(branch.else_block);
  }
  void check(const Fail& failure) const {
    const bool has_value = !current_->operands.empty();
    is_statement(has_value ? 1 : 0);
    if (has_value) has_type(operand(0), DType::i64, 1);
    require(routine_.kind != Routine::Kind::helper, "a helper cannot fail");
    require(failure.code > 0, "a failure's code is above 0");
  }
  void check(const Poll&) const {
    is_statement(0);
    require(routine_.kind != Routine::Kind::helper, "a helper cannot poll");
  }
  void check(const Call& call) const {
    require(routine_.kind != Routine::Kind::host, "the host cannot call a helper");
    check_arguments(call, Routine::Kind::helper, 0);
  }
  void check(const Launch& launch) const {
    require(routine_.kind == Routine::Kind::host, "only the host launches");
    check_arguments(launch, Routine::Kind::kernel, implicit_kernel_integers);
    use(launch.tasks);
  }
  void check(const NativeCall& call) const {
    is_statement(0);
    require(routine_.kind == Routine::Kind::host, "only the host calls a C function");
    for (const Address& address : call.buffers) use(address);
    for (const Expr& integer : call.integers) use(integer);
  }
  void check(const Fetch& fetch) const {
    is_value(0);
    require(routine_.kind == Routine::Kind::host, "only the host fetches");
    has_type(result(), fetch.address.buffer.dtype, 1);
    use(fetch.address);
  }
  void check(const Copy& copy) const {
    is_statement(0);
    require(routine_.kind == Routine::Kind::host || !program_.is_for_gpu,
            "a GPU's kernel cannot copy");
    use(copy.to);
    use(copy.from);
    use(copy.bytes);
  }
  void check(const SameMemory& same) const {
    is_value(0);
    require(routine_.kind == Routine::Kind::host, "only the host compares addresses");
    has_type(result(), DType::boolean, 1);
    use(same.left);
    use(same.right);
  }
  void check(const Journal& journal) {
    use(journal.table);
    use(journal.runs);
    check(Allocate{journal.buffer, journal.run_bytes, 0});
  }
  void check(const Reserve& reserve) {
    use(reserve.slot);
    use(reserve.kept);
    check(Allocate{reserve.buffer, reserve.bytes, 0});
  }
  void check(const Allocate& allocate) {
    is_statement(0);
    require(routine_.kind == Routine::Kind::host, "only the host allocates");
    require(allocate.output >= 0, "an output's number is not negative");
    use(allocate.bytes);
    define(allocate.buffer);
  }

  /// A buffer may be passed as one of another dtype, as with an `Alias`.
  template <class Invocation>
  void check_arguments(const Invocation& invocation, Routine::Kind kind,
                       std::size_t implicit_integers) const {
    is_statement(0);
    require(invocation.routine >= 0 && invocation.routine < std::ssize(program_.routines),
            "there is no such routine");
    const Routine& callee = program_.routines[invocation.routine];
    const bool is_blas = callee.kind == Routine::Kind::blas;
    require((is_blas ? Routine::Kind::kernel : callee.kind) == kind,
            "kernels are launched, and helpers are called");
    require(invocation.buffers.size() == callee.buffers.size() &&
                invocation.integers.size() + implicit_integers == callee.integers.size(),
            "the number of arguments is wrong");
    for (const Address& address : invocation.buffers) use(address);
    for (const Expr& integer : invocation.integers) use(integer);
  }

  const Program& program_;
  const Routine& routine_;
  const Instruction* current_ = nullptr;
  Scope<int, Definition> registers_;
  Scope<int, DType> buffers_;
  Scope<Symbol, int> symbols_;  // With the lanes of each.
};

}  // namespace

void verify(const Program& program) {
  for (const Routine& routine : program.routines) {
    if (routine.kind == Routine::Kind::host) fail("invalid loop IR: there is a second host");
    Verifier(program, routine).run();
  }
  if (program.host.kind != Routine::Kind::host) fail("invalid loop IR: the host's kind is wrong");
  Verifier(program, program.host).run();
}

}  // namespace plait::loop
