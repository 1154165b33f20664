#pragma once

// An ONNX graph while it is being built. It knows dtypes, and nothing of shapes.

#include <plait/array.hpp>
#include <plait/model.hpp>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "base/scalar.hpp"
#include "formats/weight.hpp"

namespace plait::onnx::writer {

/// The first opset with `Gelu`. A file gets the later one only if it needs `BitCast`.
inline constexpr int usual_opset = 20;
inline constexpr int bit_cast_opset = 26;

class Graph;
struct Body;
using Integers = std::vector<std::int64_t>;

/// A tensor of the file. The default one is an input that is left out.
struct Var {
  Graph* graph = nullptr;
  int id = -1;
  DType dtype = DType::f32;
};
using Vars = std::vector<Var>;

struct Attribute {
  std::string name;
  std::variant<std::int64_t, float, std::string, Integers, Array, std::shared_ptr<Body>> value;
};
using Attributes = std::vector<Attribute>;

struct Operator {
  std::string type;
  Vars inputs;
  Attributes attributes;
  Vars outputs;
  /// The file has it with a suffix, if others have the same.
  std::string name;
  /// It stays although nothing reads its output.
  bool is_check = false;
};

/// An input or an output. An extent with neither a size nor a text is unknown.
struct Terminal {
  Var var;
  std::vector<Extent> shape;
  /// Those of the main graph have names.
  std::string name = {};
};

/// The main graph, a branch or a loop's body.
struct Body {
  std::vector<Terminal> inputs;
  std::vector<Operator> operators;
  std::vector<Terminal> outputs;
};

struct Initializer {
  Var var;
  std::string name;
  Array value;
};

/// ONNX's number for a dtype.
std::int64_t data_type_of(DType dtype);

/// Operators go to the innermost body that is open, and constants to the main one.
class Graph {
 public:
  explicit Graph(int opset) : opset_(opset) {}
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() = default;

  /// Gives the output of an equal operator instead, if one is in sight.
  Var add(const std::string& type, DType dtype, Vars inputs, Attributes attributes = {});
  /// Always a new operator.
  Vars add_with_outputs(std::string type, const std::vector<DType>& dtypes, Vars inputs,
                        Attributes attributes = {});
  /// Fails at run time, under this name, unless `fault`, an i64, is 0.
  void add_check(std::string name, const Var& fault);

  /// One for each value. It is a `Constant` node, which no tool takes for a weight.
  Var literal(const Array& value);
  Var literal(Scalar value) { return literal(to_array(value)); }
  Var list(const Integers& values);
  /// One for each array in memory and name.
  Var initializer(const std::string& name, const Array& value);

  Var add_input(DType dtype, std::vector<Extent> shape, std::string name = "");
  void add_output(Var var, std::vector<Extent> shape, std::string name = "");
  /// A subgraph, which gets all that `build` adds.
  std::shared_ptr<Body> nested(const std::function<void()>& build);
  /// What `build` adds goes to the main graph.
  Var in_main(const std::function<Var()>& build);

  /// The operator that gives `var`, if that is in the innermost body.
  [[nodiscard]] std::optional<Operator> producer(const Var& var) const;

  [[nodiscard]] int opset() const { return opset_; }
  [[nodiscard]] const Body& main() const { return *open_.front().body; }
  [[nodiscard]] const std::vector<Initializer>& initializers() const { return initializers_; }

  /// Names the operators that are added next.
  std::string label;
  int needed_opset = usual_opset;

 private:
  struct Open {
    std::shared_ptr<Body> body = std::make_shared<Body>();
    /// By all that an operator's result depends on.
    std::unordered_map<std::string, Var> known;
    /// From a tensor's id to the position of its operator.
    std::unordered_map<int, std::size_t> producers;
  };

  Var new_var(DType dtype) { return {this, next_id_++, dtype}; }
  Vars append(Open& open, Operator op, const std::vector<DType>& dtypes);

  int opset_;
  int next_id_ = 0;
  std::vector<Open> open_ = std::vector<Open>(1);
  std::vector<Initializer> initializers_;
  std::map<std::pair<std::string, ArrayIdentity>, Var> stored_;
};

}  // namespace plait::onnx::writer
