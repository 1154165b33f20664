#pragma once

// The primitives. Each is a struct of attributes, with its name and a list of its fields; printing,
// hashing, comparison and symbol substitution follow from that list. Primitives never broadcast or
// convert implicitly: the builders in build.hpp do.

#include <plait/array.hpp>

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/arithmetic.hpp"
#include "ir/types/type.hpp"

namespace plait::ir {

class Function;
class TypeChecker;
struct Value;
using Region = std::shared_ptr<const Function>;

/// The name of an attribute, and a reference to it.
template <class T>
struct Field {
  const char* name;
  T& value;
};
template <class T>
Field(const char*, T&) -> Field<T>;

struct NoFields {
  static void fields(auto& /*op*/, auto /*visit*/) {}
};

/// One spatial axis of a convolution or a pool. A negative `before` or `after` crops.
struct WindowAxis {
  Expr kernel = 1;
  Expr stride = 1;
  Expr before = 0;
  Expr after = 0;
  Expr dilation = 1;

  [[nodiscard]] Expr output_extent(const Expr& input) const;
  bool operator==(const WindowAxis&) const = default;
};
using Window = std::vector<WindowAxis>;

// Leaves.

/// An argument of a function. Two parameters are the same only if they are one node.
struct Parameter {
  static constexpr std::string_view name = "parameter";
  Type type;
  static void fields(auto& op, auto visit) { visit(Field{"type", op.type}); }
};

/// The node's label is the name of the weight, if it has one.
struct Constant {
  static constexpr std::string_view name = "constant";
  Array value;
  static void fields(auto& op, auto visit) { visit(Field{"value", op.value}); }
};

/// The weight at `position` among those that a program is prepared with. It has no value, so the
/// code that is compiled for it serves any. The node's label is its name. Only the driver makes
/// these, from constants and parameters, and no file holds one.
struct Weight {
  static constexpr std::string_view name = "weight";
  Type type;
  int position = 0;
  static void fields(auto& op, auto visit) {
    visit(Field{"type", op.type}, Field{"position", op.position});
  }
};

/// 0, 1, ..., extent - 1, as i64.
struct Iota {
  static constexpr std::string_view name = "iota";
  Expr extent;
  static void fields(auto& op, auto visit) { visit(Field{"extent", op.extent}); }
};

/// The value of an expression, as an i64 of rank 0.
struct FromExtent {
  static constexpr std::string_view name = "from_extent";
  Expr extent;
  static void fields(auto& op, auto visit) { visit(Field{"extent", op.extent}); }
};

/// Binds `symbol` to its operand, an i64 of rank 0, and gives that operand. A value outside the
/// symbol's bounds is a run-time error. The node must be among its function's `binders`.
struct ToExtent {
  static constexpr std::string_view name = "to_extent";
  Symbol symbol;
  static void fields(auto& op, auto visit) { visit(Field{"symbol", op.symbol}); }
};

// Elementwise. All operands have one shape.

struct Unary {
  static constexpr std::string_view name = "unary";
  UnaryOp kind;
  static void fields(auto& op, auto visit) { visit(Field{"kind", op.kind}); }
};

struct Binary {
  static constexpr std::string_view name = "binary";
  BinaryOp kind;
  static void fields(auto& op, auto visit) { visit(Field{"kind", op.kind}); }
};

struct Compare {
  static constexpr std::string_view name = "compare";
  CompareOp kind;
  static void fields(auto& op, auto visit) { visit(Field{"kind", op.kind}); }
};

/// Operands: a bool condition, the value where it holds, and the value where it does not.
struct Select : NoFields {
  static constexpr std::string_view name = "select";
};

struct Cast {
  static constexpr std::string_view name = "cast";
  DType dtype;
  static void fields(auto& op, auto visit) { visit(Field{"dtype", op.dtype}); }
};

/// The same bits as another dtype of the same size; neither is bool.
struct Bitcast {
  static constexpr std::string_view name = "bitcast";
  DType dtype;
  static void fields(auto& op, auto visit) { visit(Field{"dtype", op.dtype}); }
};

// Movement.

/// The same elements in row-major order.
struct Reshape {
  static constexpr std::string_view name = "reshape";
  Shape shape;
  static void fields(auto& op, auto visit) { visit(Field{"shape", op.shape}); }
};

/// Keeps the rank. Each extent of the operand is the result's or 1; which, may be known only at run
/// time.
struct Expand {
  static constexpr std::string_view name = "expand";
  Shape shape;
  static void fields(auto& op, auto visit) { visit(Field{"shape", op.shape}); }
};

/// The result's axis `i` is the operand's axis `order[i]`.
struct Permute {
  static constexpr std::string_view name = "permute";
  AxisList order;
  static void fields(auto& op, auto visit) { visit(Field{"order", op.order}); }
};

/// Operands: a tensor, and the value of rank 0 to fill with. A negative count crops.
struct Pad {
  static constexpr std::string_view name = "pad";
  std::vector<Expr> before;
  std::vector<Expr> after;
  static void fields(auto& op, auto visit) {
    visit(Field{"before", op.before}, Field{"after", op.after});
  }
};

/// On each axis, the result's position `i` is the operand's `starts + i * steps`. Steps may be
/// negative.
struct Slice {
  static constexpr std::string_view name = "slice";
  std::vector<Expr> starts;
  std::vector<Expr> steps;
  Shape shape;
  static void fields(auto& op, auto visit) {
    visit(Field{"starts", op.starts}, Field{"steps", op.steps}, Field{"shape", op.shape});
  }
};

struct Concat {
  static constexpr std::string_view name = "concat";
  int axis;
  static void fields(auto& op, auto visit) { visit(Field{"axis", op.axis}); }
};

/// Operands: a tensor, and integer indices whose shape is the tensor's but for `axis`. The result
/// has the indices' shape: `result[i, j] = x[indices[i, j], j]` for axis 0. Negative indices count
/// from the end, and one out of range is a run-time error.
struct Gather {
  static constexpr std::string_view name = "gather";
  int axis;
  static void fields(auto& op, auto visit) { visit(Field{"axis", op.axis}); }
};

/// Operands: a tensor, indices as for `Gather`, and updates of the indices' shape. With add it is
/// the transpose of `Gather`: the result is the tensor after `x[indices[i, j], j] += updates[i, j]`
/// for axis 0. Updates apply in order, and an index out of range is a run-time error.
struct Scatter {
  static constexpr std::string_view name = "scatter";
  int axis;
  /// Add, mul, max or min. Without one, an update replaces the element.
  std::optional<BinaryOp> kind = BinaryOp::add;
  static void fields(auto& op, auto visit) {
    visit(Field{"axis", op.axis}, Field{"kind", op.kind});
  }
};

/// The positions along `axis`, as i64, of the `count` least elements in order; with `descending`,
/// of the greatest. Equal elements keep their order, and NaN is above all numbers.
struct Sort {
  static constexpr std::string_view name = "sort";
  int axis;
  Expr count;
  bool descending = false;
  static void fields(auto& op, auto visit) {
    visit(Field{"axis", op.axis}, Field{"count", op.count}, Field{"descending", op.descending});
  }
};

// Ops that combine many elements. f16 and bf16 accumulate in f32 and round once. An op that has a
// `compute` type casts its operands to that, and its result back to the dtype that it has without.

/// `kind` is add, mul, max or min. The `axes`, in rising order, disappear.
struct Reduce {
  static constexpr std::string_view name = "reduce";
  BinaryOp kind;
  AxisList axes;
  static void fields(auto& op, auto visit) {
    visit(Field{"kind", op.kind}, Field{"axes", op.axes});
  }
};

/// Each position of `axis` gets the reduction of itself and those before it; with `reverse`, of
/// itself and those after it. `kind` is add, mul, max or min.
struct Cumulate {
  static constexpr std::string_view name = "cumulate";
  BinaryOp kind;
  int axis;
  bool reverse = false;
  static void fields(auto& op, auto visit) {
    visit(Field{"kind", op.kind}, Field{"axis", op.axis}, Field{"reverse", op.reverse});
  }
};

/// Sums products over the paired `sum` axes, for each position of the paired `batch` axes. The
/// result has the batch axes, the rest of the left operand, then the rest of the right. The
/// operands have one dtype, which is the result's; but any two 8-bit integers give i32.
struct Contract {
  static constexpr std::string_view name = "contract";
  AxisList left_batch;
  AxisList right_batch;
  AxisList left_sum;
  AxisList right_sum;
  std::optional<DType> compute = std::nullopt;
  static void fields(auto& op, auto visit) {
    visit(Field{"left_batch", op.left_batch}, Field{"right_batch", op.right_batch},
          Field{"left_sum", op.left_sum}, Field{"right_sum", op.right_sum},
          Field{"compute", op.compute});
  }

  /// The axes of an operand that are neither batch axes nor summed.
  [[nodiscard]] AxisList left_rest(int rank) const;
  [[nodiscard]] AxisList right_rest(int rank) const;
};

/// Cross-correlation, channels last. Input [batch, spatial..., channels] and weights
/// [kernel..., channels / groups, features] give [batch, spatial..., features]. Padding is zeros,
/// which are multiplied like any value. Dtypes are as for `Contract`.
struct Conv {
  static constexpr std::string_view name = "conv";
  Window window;
  std::int64_t groups = 1;
  std::optional<DType> compute = std::nullopt;
  static void fields(auto& op, auto visit) {
    visit(Field{"window", op.window}, Field{"groups", op.groups}, Field{"compute", op.compute});
  }
};

/// Reduces each window of [batch, spatial..., channels] with add or max. Padding takes no part.
struct Pool {
  static constexpr std::string_view name = "pool";
  BinaryOp kind;
  Window window;
  std::optional<DType> compute = std::nullopt;
  static void fields(auto& op, auto visit) {
    visit(Field{"kind", op.kind}, Field{"window", op.window}, Field{"compute", op.compute});
  }
};

// Ops with regions. A region gets every value through its parameters, and sees the symbols of the
// functions around it. The symbols that it binds itself stay inside, and so do its checks.

/// A named function of its operands, with a result for each of the body's. Code that does not know
/// the name uses the body. The body's parameters have the operands' types, and it binds no symbol.
struct Composite {
  static constexpr std::string_view name = "composite";
  std::string kind;
  Region body;
  /// The axes of the first operand that it works along, for the kinds that have any.
  AxisList axes = {};
  /// Custom derivative rules, or null. Each takes the operands, then the results. `jvp` goes on
  /// with a tangent for each operand and gives one for each result; `vjp` goes on with a cotangent
  /// for each result and gives one for each operand. A rule may cover only the first operands: the
  /// others follow the body. The derivatives of values that are not floats mean nothing.
  Region jvp = nullptr;
  Region vjp = nullptr;
  static void fields(auto& op, auto visit) {
    visit(Field{"kind", op.kind}, Field{"body", op.body}, Field{"axes", op.axes},
          Field{"jvp", op.jvp}, Field{"vjp", op.vjp});
  }
};

// Control flow. A node that has `symbols` binds them, so it must be among its function's `binders`.
// Each stands alone as an extent of one or more results. control.hpp has the builders.

/// Operands: a bool of rank 0, then the captured values, which are the parameters of both branches.
/// Runs one branch. An extent of `types` is that of both branches, or else one of `symbols`.
struct If {
  static constexpr std::string_view name = "if";
  Region then_branch;
  Region else_branch;
  std::vector<Type> types;
  std::vector<Symbol> symbols = {};
  static void fields(auto& op, auto visit) {
    visit(Field{"then", op.then_branch}, Field{"else", op.else_branch}, Field{"types", op.types},
          Field{"symbols", op.symbols});
  }
};

/// Operands: the first carried values, then the captured ones; the body has a parameter for each,
/// and gives the next carried values. It runs while the first of those, a bool of rank 0, is true,
/// and at most `bound` times. The results are the last carried values.
///
/// `symbols` are the carried extents that change: in the body, those of the current values, and
/// after the loop, those of the last.
struct While {
  static constexpr std::string_view name = "while";
  Region body;
  std::optional<Expr> bound = std::nullopt;
  std::vector<Symbol> symbols = {};
  /// Only for counting operations: nothing binds it.
  Symbol trips = Symbol::extent("trips");
  static void fields(auto& op, auto visit) {
    visit(Field{"body", op.body}, Field{"bound", op.bound}, Field{"symbols", op.symbols});
  }
};

/// Operands: `carried` first values, `scanned` values whose axis 0 is `length`, then the captured
/// ones. The body runs once for each position of that axis, from the last if `reverse`, and sees
/// the scanned values without it. It gives the next carried values, then any others, which the
/// node stacks at that position of a new axis 0. `symbols` are as for `While`.
struct Scan {
  static constexpr std::string_view name = "scan";
  Region body;
  int carried = 0;
  int scanned = 0;
  Expr length;
  bool reverse = false;
  std::vector<Symbol> symbols = {};
  static void fields(auto& op, auto visit) {
    visit(Field{"body", op.body}, Field{"carried", op.carried}, Field{"scanned", op.scanned},
          Field{"length", op.length}, Field{"reverse", op.reverse}, Field{"symbols", op.symbols});
  }
};

// Ops that other primitives define. They keep what a front end knows, for the passes and kernels
// that have a use for it.

/// An op with a type rule and a decomposition of its own, which are in src/ir/decomposable/. The
/// interpreter runs the decomposition, and so does each transform and back end that has no rule
/// for the op.
template <class T>
concept Decomposable =
    requires(const T& op, TypeChecker& checker, const std::vector<Value>& operands) {
      op.infer(checker);
      op.decompose(operands);
    };

/// Gives its operands as they are. No rewrite looks through it, so what is computed from its
/// results is not merged with the same work on its operands.
struct Barrier : NoFields {
  static constexpr std::string_view name = "barrier";
  static std::vector<Type> infer(TypeChecker& checker);
  static std::vector<Value> decompose(const std::vector<Value>& operands);
};

/// `softmax(score_mod(scale * queries . keys)) . values`, over the keys that each query sees. It
/// gives that, and each query's log-sum-exp. decomposable/attention.hpp has the operands.
///
/// A query that sees no key gives zeros. A NaN or an infinity in a value reaches only the queries
/// that see its key.
struct Attention {
  static constexpr std::string_view name = "dot_product_attention";
  /// A mask, a bias, a soft cap and the like, as elementwise ops of rank 0. It takes a scaled
  /// product, then an element of each score operand. It gives the score; whether the query sees the
  /// key, else the score is minus infinity or a large penalty; and perhaps a dropout's factor.
  Region score_mod;
  /// The query at position `i` sees no key after `i + causal_offset`, and none before
  /// `i + window_offset`.
  std::optional<Expr> causal_offset = std::nullopt;
  std::optional<Expr> window_offset = std::nullopt;
  /// The offsets hide nothing: they note where `score_mod` does, so that a kernel may skip those
  /// keys if it finds that they change no result. See `AttentionHints`.
  bool offsets_are_hints = false;
  /// Which optional operands there are.
  bool has_query_starts = false;
  bool has_lengths = false;
  bool has_sinks = false;
  /// For an attention that was written out. Every value meets every weight, so a NaN in one reaches
  /// all the queries, and a query that sees no key gives NaN. Only `score_mod` may hide keys.
  bool follows_ieee = false;
  /// With `follows_ieee`: weights that are NaN count as zeros.
  bool zeroes_nan_weights = false;
  static void fields(auto& op, auto visit) {
    visit(Field{"score_mod", op.score_mod}, Field{"causal_offset", op.causal_offset},
          Field{"window_offset", op.window_offset},
          Field{"offsets_are_hints", op.offsets_are_hints},
          Field{"has_query_starts", op.has_query_starts}, Field{"has_lengths", op.has_lengths},
          Field{"has_sinks", op.has_sinks}, Field{"follows_ieee", op.follows_ieee},
          Field{"zeroes_nan_weights", op.zeroes_nan_weights});
  }

  std::vector<Type> infer(TypeChecker& checker) const;
  [[nodiscard]] std::vector<Value> decompose(const std::vector<Value>& operands) const;
};

/// Operands: those of `forward`, its two results, and their cotangents. It gives the cotangent of
/// each float operand of `forward` but the scale.
struct AttentionBackward {
  static constexpr std::string_view name = "dot_product_attention_backward";
  Attention forward;
  /// Takes the parameters of `score_mod`, then the score's cotangent. It gives a cotangent for each
  /// of those parameters that is a float.
  Region score_vjp;
  static void fields(auto& op, auto visit) {
    Attention::fields(op.forward, [&](auto... of_forward) {
      visit(of_forward..., Field{"score_vjp", op.score_vjp});
    });
  }

  std::vector<Type> infer(TypeChecker& checker) const;
  [[nodiscard]] std::vector<Value> decompose(const std::vector<Value>& operands) const;
};

/// Operands: a tensor, an update that differs from it only in its extent along `axis`, and i64
/// starts. Those have the tensor's first few axes, which come before `axis`: none for one start, or
/// a batch's for one in each example. For axis 1, `result[i, starts[i] + j] = update[i, j]`.
///
/// A start is clamped so that the update fits; `update_slice` makes that an error instead. The
/// kernel writes into the tensor's own memory if nothing needs that any more.
struct UpdateSlice {
  static constexpr std::string_view name = "update_slice";
  int axis;
  /// The result's extent along `axis`. Zeros first lengthen the tensor to it.
  Expr length;
  /// Positions are taken modulo `length`, and not clamped.
  bool circular = false;
  /// What follows the update is of no use. It is zeros, but stays as it was in a cache that is
  /// updated in place.
  bool drops_rest = false;
  static void fields(auto& op, auto visit) {
    visit(Field{"axis", op.axis}, Field{"length", op.length}, Field{"circular", op.circular},
          Field{"drops_rest", op.drops_rest});
  }

  std::vector<Type> infer(TypeChecker& checker) const;
  [[nodiscard]] std::vector<Value> decompose(const std::vector<Value>& operands) const;
};

/// Quantized weights, as f32. Operands: the codes, packed into bytes along the last axis; the
/// scales; and optionally the zero points or the offsets. Those two have the codes' rank, and one
/// element for each `block` positions of `axis`; on any axis, an extent of 1 broadcasts.
struct Dequantize {
  static constexpr std::string_view name = "dequantize_weights";
  /// A row of the table in decomposable/weight_format.cpp.
  std::string format;
  /// The codes along the last axis.
  Expr length;
  int axis = 0;
  std::int64_t block = 1;
  /// 8 if the model allows a product to round its other operand to 8-bit integers; otherwise 0.
  int activation_bits = 0;
  static void fields(auto& op, auto visit) {
    visit(Field{"format", op.format}, Field{"length", op.length}, Field{"axis", op.axis},
          Field{"block", op.block}, Field{"activation_bits", op.activation_bits});
  }

  std::vector<Type> infer(TypeChecker& checker) const;
  [[nodiscard]] std::vector<Value> decompose(const std::vector<Value>& operands) const;
};

// Ops from outside Plait.

/// A setting of a custom op. Numbers are arrays, of rank 0 or more.
struct Attribute {
  std::string name;
  std::variant<Array, std::string, std::vector<std::string>> value;
};
using Attributes = std::vector<Attribute>;

/// Fills `results`, which have the node's types. It may throw, and many threads may call it at
/// once.
using Native = std::function<void(const std::vector<Array>& operands, std::vector<Array>& results)>;

/// An op that Plait knows only by its `types`. Without `native` it is opaque: it cannot be run, and
/// may have `symbols`, for extents that nothing else binds. An op that has a body or derivative
/// rules is a `Composite`, whose body may be one of these.
struct Custom {
  static constexpr std::string_view name = "custom";
  std::string kind;
  std::vector<Type> types;
  std::shared_ptr<const Native> native = nullptr;
  std::string domain = {};
  Attributes attributes = {};
  std::vector<Symbol> symbols = {};
  static void fields(auto& op, auto visit) {
    visit(Field{"kind", op.kind}, Field{"types", op.types}, Field{"native", op.native},
          Field{"domain", op.domain}, Field{"attributes", op.attributes},
          Field{"symbols", op.symbols});
  }
};

using Op =
    std::variant<Parameter, Constant, Weight, Iota, FromExtent, ToExtent, Unary, Binary, Compare,
                 Select, Cast, Bitcast, Reshape, Expand, Permute, Pad, Slice, Concat, Gather,
                 Scatter, Sort, Reduce, Cumulate, Contract, Conv, Pool, Composite, If, While, Scan,
                 Barrier, Attention, AttentionBackward, UpdateSlice, Dequantize, Custom>;

/// The op's name; for an elementwise, composite or custom op, that of its kind.
std::string_view name_of(const Op& op);
/// "axes=[1], kind=add". Leaves out what the name or the result's type says, and regions.
std::string attributes_text(const Op& op);

/// Unary, Binary, Compare, Select, Cast and Bitcast.
bool is_elementwise(const Op& op);
/// Reshape, Expand, Permute and Slice: each element of the result is one of the only operand's.
bool is_view(const Op& op);
bool is_decomposable(const Op& op);
/// If, While and Scan.
bool is_control_flow(const Op& op);

/// The regions that the op has, with the names of their fields.
std::vector<std::pair<std::string_view, Region>> regions_of(const Op& op);
/// `op` with what `change` makes of each of its regions.
Op with_regions(Op op, const std::function<Region(const Region&)>& change);

/// The field of a Contract, a Conv or a Pool; null for any other op.
const std::optional<DType>* compute_type_of(const Op& op);
std::optional<DType>* compute_type_of(Op& op);

/// Equal attributes. Regions, and constants of more than a few elements, are equal only to
/// themselves.
bool same_op(const Op& a, const Op& b);
std::size_t hash_op(const Op& op);

/// The symbols in the op's attributes, and those that its regions take from outside.
void collect_symbols(const Op& op, std::set<Symbol>& symbols);

}  // namespace plait::ir
