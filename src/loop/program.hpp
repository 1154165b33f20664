#pragma once

// The loop IR: structured loops over flat buffers, with explicit vectors. Positions and extents are
// symbolic expressions; data lives in registers.

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/arithmetic.hpp"
#include "sym/expr.hpp"

namespace plait::loop {

using sym::Expr;
using sym::Symbol;

/// Lane counts are powers of two, up to this.
inline constexpr int most_lanes = 64;

/// A scalar (one lane) or a vector. Written once, by the instruction whose `result` it is, and
/// visible from there to the end of that block. Only a `Variable` changes afterwards.
struct Register {
  int id = -1;
  DType dtype = DType::f32;
  int lanes = 1;

  bool operator==(const Register&) const = default;
};

/// Flat memory, at any alignment. `id` is unique in its routine.
struct Buffer {
  int id = -1;
  DType dtype = DType::f32;

  bool operator==(const Buffer&) const = default;
};

/// A place in a buffer, in elements.
///
/// An expression *varies* if it mentions a symbol that stands for a vector (see `Lanes` and
/// `Bind`); it then has a value for each lane. The offset of a vector load or store gives each
/// lane's place: `i + lane` is contiguous, `i` is one element for all lanes, and all else is
/// allowed too.
struct Address {
  Buffer buffer;
  Expr offset;
};

struct Instruction;
using Block = std::vector<Instruction>;

// Values. Operands have the result's lanes, unless it says otherwise. Registers of f16 and bf16 are
// only loaded, stored, selected and cast.

/// The same value in every lane.
struct Literal {
  Scalar value;
};
/// An expression's value, as i64.
struct Index {
  Expr value;
};
/// As in base/arithmetic.hpp. Float `exp` and those after it, `pow` and `rem` call libm for each
/// lane; math.hpp has the vector forms.
struct Unary {
  UnaryOp op;
};
struct Binary {
  BinaryOp op;
};
struct Compare {
  CompareOp op;
};
struct Select {};
/// `a * b + c`, with one rounding.
struct MultiplyAdd {};
/// Operands: i32 sums, i32 words, and a vector of i16 or i8 with as many bits as those. Each word
/// holds two or four integers of dtype `left`, lowest first. Its lane's sum grows by their products
/// with the vector's elements in that same place, and wraps. The vector may be given as words too.
struct Dot {
  DType left;
  /// A promise that the first two products of four sum to an i16, and so do the other two.
  bool pairs_fit = false;
  /// With `pairs_fit`: each half of a lane is an i16 sum of its own, of one of those pairs.
  bool in_halves = false;
};
/// To the result's dtype, as `plait::cast` does.
struct Cast {};
struct Bitcast {};
/// A scalar in every lane.
struct Splat {};
/// Lane `i` of the result is lane `lanes[i]` of the two operands, which are vectors of one type,
/// laid end to end. The result is a vector too.
struct Shuffle {
  std::vector<int> lanes;
};
/// A vector's lanes, combined into a scalar in a fixed order with add, mul, max or min.
struct ReduceLanes {
  BinaryOp op;
};

/// The result is a register that `Assign` may change; the operand is its first value. An
/// instruction that uses a variable sees its value at that moment.
struct Variable {};
/// Operands: a variable, and its new value.
struct Assign {};

/// From here to the end of the block, `symbol` is the operand: an i64 scalar or vector.
struct Bind {
  Symbol symbol;
};
/// From here to the end of the block, `symbol` is each lane's own number, in vectors of `count`.
struct Lanes {
  Symbol symbol;
  int count;
};

// Memory.

/// The optional operand is a bool mask, scalar or vector: where it is false, nothing is read and
/// the result is zero.
struct Load {
  Address address;
};
/// Operands: the value, and optionally a mask. Lanes are stored in rising order.
struct Store {
  Address address;
};
/// A hint to bring a line into the level 2 cache. The address need not be valid.
struct Prefetch {
  Address address;
  bool into_level1 = false;
};
/// Within the kernels' memory, by the host or by a CPU's kernel. The two ranges do not overlap.
struct Copy {
  Address to;
  Address from;
  Expr bytes;
};
/// Makes `buffer` the memory that starts at `start`, whose dtype may differ.
struct Alias {
  Buffer buffer;
  Address start;
};

// Only in the kernels of a GPU.

/// Makes `buffer` fast memory that the items of a work group share, aligned to 16 bytes. A vector
/// of neighbours in it must start at a multiple of its lanes.
struct Local {
  Buffer buffer;
  std::int64_t elements;
};
/// Waits until all items of the group are here, and lets each see what the others have stored.
struct Barrier {};

// Control.

/// Runs `body` with `index` at `begin`, `begin + 1`, ..., `end - 1`; not at all if `end <= begin`.
struct For {
  Symbol index;
  Expr begin;
  Expr end;
  Block body;
};
/// Runs `body` for as long as the operand, a variable that holds a scalar bool, is true.
struct While {
  Block body;
};
/// The operand is a scalar bool.
struct If {
  Block then_block;
  Block else_block;
};
/// Leaves a kernel or the host with the status `code`, which is above 0. The optional operand, a
/// scalar i64, is the value at fault, for the message.
struct Fail {
  int code;
};
/// Once in many times, asks the runtime whether to go on, and otherwise leaves with its status.
/// Only for the host, and for kernels of one task.
struct Poll {};
/// Runs the helper at `routine` in `Program::routines`.
struct Call {
  int routine;
  std::vector<Address> buffers;
  std::vector<Expr> integers;
};

// Only in the host routine.

/// Runs the kernel at `routine` once for each task below `tasks`, in any order and in parallel, and
/// waits. If a task fails, so does the host, with its status. `site` tells a profiler which launch
/// this is.
struct Launch {
  int routine;
  std::vector<Address> buffers;
  std::vector<Expr> integers;
  Expr tasks;
  int site;
};
/// Calls the user's C function at position `function`, which may fail as a kernel does.
struct NativeCall {
  int function;
  std::vector<Address> buffers;
  std::vector<Expr> integers;
  int site;
};
/// A scalar `Load` from the kernels' memory, once the launches so far have ended.
struct Fetch {
  Address address;
};
/// A scalar bool: whether the two are one place.
struct SameMemory {
  Address left;
  Address right;
};

// These make `buffer` 64-byte aligned memory. If there is none, the host fails with
// `out_of_memory`.

/// New memory, which becomes a result of the program.
struct Allocate {
  Buffer buffer;
  Expr bytes;
  int output;
};
/// The memory of a numbered slot, as it was left. If that is too small, the slot moves to more, and
/// only its first `kept` bytes come along.
struct Reserve {
  Buffer buffer;
  Expr bytes;
  Expr slot;
  Expr kept = 0;
};
/// Room for `runs` offsets in bytes from `table`, as i64, and then for the `run_bytes` at each. The
/// next launch fills it, and the runtime puts those bytes back if the call fails after that.
struct Journal {
  Buffer buffer;
  Address table;
  Expr runs;
  Expr run_bytes;
};

inline constexpr int out_of_memory = -1;

using Operation =
    std::variant<Literal, Index, Unary, Binary, Compare, Select, MultiplyAdd, Dot, Cast, Bitcast,
                 Splat, Shuffle, ReduceLanes, Variable, Assign, Bind, Lanes, Load, Store, Prefetch,
                 Alias, Local, Barrier, For, While, If, Fail, Poll, Call, Launch, NativeCall, Fetch,
                 Copy, SameMemory, Allocate, Reserve, Journal>;

struct Instruction {
  Operation operation;
  std::vector<Register> operands;
  std::optional<Register> result;
};

/// The task and the worker.
inline constexpr std::size_t implicit_kernel_integers = 2;

struct Routine {
  enum class Kind : std::uint8_t {
    /// The entry: extents, checks, allocation and launches.
    host,
    /// Launched. Its first two `integers` are not passed by the launch: they are the task, and the
    /// number of the worker that runs it, which is below the call's thread count and which no other
    /// task of the launch has at the same time. On a GPU a task is a work group, and the workers
    /// are
    /// its items.
    kernel,
    /// Called by kernels, and compiled once for all of them. It cannot fail.
    helper,
    /// Launched, with the arguments of a `runtime::BlasProduct`. It has no body: the GPU's library
    /// does the work.
    blas,
  };

  Kind kind = Kind::kernel;
  std::string name;
  /// The parameters. Memory that a kernel or helper writes through one is reached through no other.
  std::vector<Buffer> buffers;
  std::vector<Symbol> integers;
  Block body;
  /// For a GPU: the items of each work group.
  int group_size = 0;
};

struct Program {
  std::vector<Routine> routines;
  Routine host;
  /// The routines then run on a GPU, and the memory that they are given is its own.
  bool is_for_gpu = false;
};

/// Registers and symbols are numbered as they appear, so two routines that differ only in their
/// symbols' identity have one `body_text`.
std::string body_text(const Routine& routine);
/// One line, without nested blocks.
std::string to_string(const Instruction& instruction);
std::string to_string(const Program& program);

/// Throws `Error` for a register, buffer or symbol used out of scope, for operands of the wrong
/// type, and for an instruction that its kind of routine cannot have.
void verify(const Program& program);

}  // namespace plait::loop
