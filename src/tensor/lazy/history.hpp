#pragma once

// What tensors are made of. Nodes of the graph IR never change, so they could neither take a value
// nor let go of their operands. Hence each op keeps its few nodes in a function of their own, a
// step, and the links between steps are cells, which can do both.

#include <plait/tensor.hpp>

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "ir/function.hpp"
#include "tensor/lazy/elements.hpp"
#include "tensor/make.hpp"
#include "transform/autodiff/structural_zero.hpp"

namespace plait::tensor {

struct Cell;
struct Recipe;
struct Trace;
using CellPtr = std::shared_ptr<Cell>;
using Cells = std::vector<CellPtr>;

/// The tensors that a value depends on by ways that can no longer be followed. Only those that the
/// user holds are kept, since no derivative can be asked for the others.
class Lineage {
 public:
  void add(const CellPtr& cell);
  void add(const Lineage& other);
  [[nodiscard]] bool empty() const { return members_.empty() && first_ > last_; }
  /// Never false for a held cell that was added.
  [[nodiscard]] bool may_contain(const Cell& cell) const;

 private:
  struct Member {
    std::uint64_t id;
    std::weak_ptr<const Cell> cell;
  };
  void add(const Member& member);

  /// In order of id. The oldest of too many are known only as the range `first_` to `last_`.
  std::vector<Member> members_;
  std::uint64_t first_ = UINT64_MAX;
  std::uint64_t last_ = 0;
};

/// One application of an op or of a transformed function.
struct Application {
  Application(std::shared_ptr<const ir::Function> function, Cells cells)
      : body(std::move(function)), operands(std::move(cells)) {}
  Application(const Application&) = delete;
  Application& operator=(const Application&) = delete;
  ~Application();

  std::shared_ptr<const ir::Function> body;
  Cells operands;
  /// The body serves many extents: its parameters have symbols where the operands have numbers.
  bool generic = false;
  /// Filled only if there are several.
  std::vector<std::weak_ptr<Cell>> results;
  /// The tensors that were built into the body.
  Lineage hidden;
};

/// Rises with each call, so a cell's is above those of all that it depends on.
std::uint64_t next_id();

struct Cell {
  /// A `foreign` value lies in the memory of another library, which may change it between calls.
  enum class Source : std::uint8_t { owned, literal, borrowed, foreign };

  explicit Cell(ir::Type of_type, std::shared_ptr<const Trace> in_trace = nullptr)
      : type(std::move(of_type)), trace(std::move(in_trace)) {}

  const ir::Type type;
  /// The innermost trace whose parameters or symbols it depends on. A traced cell has no value.
  const std::shared_ptr<const Trace> trace;
  const std::uint64_t id = next_id();
  /// Whether a `Tensor` refers to it. Once false, it stays so.
  std::atomic<bool> held = false;
  /// Whether a derivative has been taken with respect to it, or to what follows from it. Only a
  /// traced cell is ever marked.
  std::atomic<bool> differentiated = false;
  /// It is settled before the cell is shared, and so outlasts the history that it follows from.
  transform::Vanishing vanishing;
  /// Set for a narrow cell, before it is shared; see narrow.hpp.
  std::shared_ptr<const Recipe> recipe;

  // Once the cell is shared, `lock_history` guards these.

  /// Null for data, for a parameter of a trace, and once the history is dropped.
  std::shared_ptr<const Application> step;
  int index = 0;
  /// Whatever shares the elements shares this pointer, so its count tells if they are free.
  ElementsPtr value;
  Source source = Source::owned;
  /// Where the dropped history led, and the results of its own step that it is computed from.
  std::shared_ptr<const Lineage> lost;
};

/// Held while cells are read or changed, and never while code is compiled or run.
[[nodiscard]] std::unique_lock<std::mutex> lock_history();

/// The cells with a step that pass `follow`, as far as they lead up from `roots`: each after its
/// operands.
Cells upstream(const Cells& roots, const std::function<bool(const Cell&)>& follow = nullptr);

/// All that `cells` are, or that a derivative of theirs can reach.
Lineage lineage_of(const Cells& cells);

void drop_history(const Cells& cells);

/// What a cell holds of `array`. A GPU that reads it keeps its copy.
ElementsPtr as_value(Array array);

/// The value of a computed cell, as an array that counts among its holders.
Array shared_value(const Cell& cell);

Tensor hold(CellPtr cell, Names names);
/// Throws for a tensor that was never given a value, or was moved from.
const CellPtr& cell_of(const Tensor& x);
Cells cells_of(const std::vector<Tensor>& tensors);

transform::Vanishings vanishings_of(const Cells& cells);
/// For new `parameters` that will never stand for anything but `arguments`, or their like.
void inherit_vanishing(const std::vector<Tensor>& parameters, const std::vector<Tensor>& arguments);
/// For code that acts on the answer: a `jit` around it will tell such arguments apart.
transform::Vanishing ask_vanishing(const Tensor& x);

}  // namespace plait::tensor

namespace plait {

/// A cell has at most one.
struct Tensor::State {
  State(tensor::CellPtr of_cell, tensor::Names axes)
      : cell(std::move(of_cell)), names(std::move(axes)) {
    cell->held = true;
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() { cell->held = false; }

  tensor::CellPtr cell;
  tensor::Names names;
};

}  // namespace plait
