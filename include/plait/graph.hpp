#pragma once

// The graph of a model, to read. Functions, nodes and values are handles: immutable, cheap to copy,
// safe to share between threads, and valid for as long as they are held.

#include <plait/attributes.hpp>
#include <plait/axis.hpp>
#include <plait/dtype.hpp>
#include <plait/export.hpp>
#include <plait/model.hpp>
#include <plait/tensor.hpp>

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace plait::graph {

struct Type {
  DType dtype = DType::f32;
  Shape shape = {};

  bool operator==(const Type&) const = default;
};

/// A line of the program that built a node.
struct Location {
  std::string file;
  int line = 0;
};

/// The geometry of a convolution or a pool. Each list has an entry for each spatial axis.
struct PLAIT_API Window {
  std::vector<Size> input;
  std::vector<Size> kernel;
  std::vector<Size> stride;
  std::vector<Size> padding;
  std::vector<Size> padding_after;
  std::vector<Size> dilation;

  [[nodiscard]] int spatial_axes() const { return static_cast<int>(input.size()); }
  [[nodiscard]] Size output_extent(int axis) const;
  /// The products over the spatial axes.
  [[nodiscard]] Size output_volume() const;
  [[nodiscard]] Size kernel_volume() const;
};

class Function;
class Value;
struct Phi;

/// An op applied to values.
class PLAIT_API Node {
 public:
  /// "add", "conv", "softmax", "while", or the name of a custom op.
  [[nodiscard]] std::string op() const;
  /// Whether the op is a user's or an opaque one, whatever its name.
  [[nodiscard]] bool is_custom() const;
  [[nodiscard]] std::vector<Value> inputs() const;
  [[nodiscard]] std::vector<Value> outputs() const;
  [[nodiscard]] Attributes attributes() const;

  /// Its name in a model's file, or that of the input or the weight that it is; else empty.
  [[nodiscard]] std::string label() const;
  [[nodiscard]] std::optional<Location> location() const;
  /// A multiply-add is two.
  [[nodiscard]] Size operation_count() const;

  /// The branches of an "if"; the body of a loop; the body and the rules of a composite.
  [[nodiscard]] std::vector<Function> regions() const;
  /// The values that a loop carries.
  [[nodiscard]] std::vector<Phi> phis() const;
  /// For "conv" and "pool".
  [[nodiscard]] std::optional<Window> window() const;

  // "contract", "conv" and "pool" may fix the dtype that they compute in. Other ops give nothing.

  [[nodiscard]] std::optional<DType> fixed_compute_type() const;
  /// The fixed type, or else that of the inputs; i32, if those are an i8 and a u8.
  [[nodiscard]] std::optional<DType> effective_compute_type() const;
  /// The effective type, if all the inputs have it too.
  [[nodiscard]] std::optional<DType> uniform_compute_type() const;

  // New nodes with the same op, label and location. They throw if no type follows for the result.

  [[nodiscard]] Node with_inputs(const std::vector<Value>& inputs) const;
  [[nodiscard]] Node with_compute_type(std::optional<DType> dtype) const;

  /// The op, as tensor code. It takes the inputs' axes by position, and broadcasts nothing.
  [[nodiscard]] std::vector<Tensor> apply(const std::vector<Tensor>& inputs,
                                          Where where = Where::current()) const;

  /// Whether they are one node.
  bool operator==(const Node& other) const;
  [[nodiscard]] std::size_t hash() const;

  struct State;
  explicit Node(std::shared_ptr<const State> state) : state_(std::move(state)) {}
  [[nodiscard]] const State& state() const { return *state_; }

 private:
  std::shared_ptr<const State> state_;
};

/// One output of a node. The producer of a function's parameter has the op "parameter".
class PLAIT_API Value {
 public:
  /// Throws if `producer` has no such output.
  Value(Node producer, int index);

  [[nodiscard]] Node producer() const { return producer_; }
  [[nodiscard]] int index() const { return index_; }
  /// Its axes are positional.
  [[nodiscard]] Type type() const;

  bool operator==(const Value&) const = default;

 private:
  Node producer_;
  int index_;
};

/// A carried value of a loop. `parameter` is `first` in the first step, and in each later one what
/// `next` was in the step before. Those two belong to the body; `first` and `last` lie outside it.
struct Phi {
  Value first;
  Value parameter;
  Value next;
  Value last;
};

/// The graph of a model, or a region of a node. A region gets all it uses through its parameters.
class PLAIT_API Function {
 public:
  explicit Function(const Model& model);

  /// For a region: "then", "else", "body", "jvp" or "vjp". Empty for a model's.
  [[nodiscard]] std::string name() const;
  [[nodiscard]] std::vector<Value> parameters() const;
  [[nodiscard]] std::vector<Value> results() const;
  /// Its instructions, each after those that it needs. Parameters and regions are left out.
  [[nodiscard]] std::vector<Node> nodes() const;
  /// The nodes that take `value`, in order, each once. The first call indexes the function.
  [[nodiscard]] std::vector<Node> consumers(const Value& value) const;

  /// The symbols that it does not compute from data, in alphabetical order.
  [[nodiscard]] std::vector<std::string> symbols() const;
  [[nodiscard]] Size operation_count() const;

  /// The function from the same parameters to `results`. It is not verified.
  [[nodiscard]] Function with_results(const std::vector<Value>& results) const;

  struct State;
  explicit Function(std::shared_ptr<const State> state) : state_(std::move(state)) {}
  [[nodiscard]] const State& state() const { return *state_; }

 private:
  std::shared_ptr<const State> state_;
};

/// Throws if a value or a symbol is used outside its function or region. Types cannot be wrong
/// here: that part of verification runs whenever a node is made.
PLAIT_API void verify(const Function& function);

/// Verifies it. The inputs are named by the parameters' labels, and the outputs "output0" and on.
PLAIT_API Model to_model(const Function& function);

/// "f32[batch, 10]".
PLAIT_API std::string to_string(const Type& type);
/// For people to read. The text may change between releases.
PLAIT_API std::string to_string(const Function& function);

}  // namespace plait::graph

template <>
struct std::hash<plait::graph::Node> {
  std::size_t operator()(const plait::graph::Node& node) const { return node.hash(); }
};

template <>
struct std::hash<plait::graph::Value> {
  std::size_t operator()(const plait::graph::Value& value) const {
    return value.producer().hash() + static_cast<std::size_t>(value.index());
  }
};
