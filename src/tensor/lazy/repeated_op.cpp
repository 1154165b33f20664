#include "tensor/lazy/repeated_op.hpp"

#include <algorithm>
#include <string>

#include "tensor/lazy/history.hpp"
#include "tensor/lazy/recent.hpp"
#include "tensor/transforms/trace.hpp"

namespace plait::tensor {
namespace {

struct RecordedOp {
  std::shared_ptr<const ir::Function> body;
  Names names;
  transform::Vanishing vanishing;
};

/// Each of its extents is then a number.
bool is_untraced(const Tensor* x) {
  return x->state() != nullptr && x->state()->cell->trace == nullptr;
}

void write_key(std::string_view op, std::initializer_list<const Tensor*> operands, Where where,
               std::string& key) {
  const auto add = [&](const auto&... values) {
    (key.append(reinterpret_cast<const char*>(&values), sizeof values), ...);
  };
  const auto address = [](const char* text) { return reinterpret_cast<std::uintptr_t>(text); };
  const Location line = origin_of(where).location;
  key.clear();
  add(address(line.file), line.line, operands.size());
  for (const Tensor* x : operands) {
    const Cell& cell = *cell_of(*x);
    add(cell.type.dtype, cell.vanishing, cell.type.rank(), x->axes().empty());
    for (const ir::Expr& extent : cell.type.shape) add(extent.offset());
    // Like the name of a file, that of an axis stays where it is.
    for (const Axis& axis : x->axes()) add(address(axis.name().data()), axis.name().size());
  }
  key += op;
}

}  // namespace

Tensor record_or_repeat(std::string_view op, std::initializer_list<const Tensor*> operands,
                        Where where, const std::function<Tensor()>& record) {
  if (Tracer::innermost() != nullptr || !std::ranges::all_of(operands, is_untraced))
    return record();
  // Static destructors may record ops after the thread's own have run.
  thread_local bool has_ended = false;
  if (has_ended) return record();
  thread_local struct Memory {
    ~Memory() { has_ended = true; }
    Recent<RecordedOp> ops;
    std::string key;
  } memory;

  write_key(op, operands, where, memory.key);
  const std::shared_ptr<RecordedOp> known = memory.ops.find(memory.key);
  if (known == nullptr) {
    std::string key = memory.key;
    Tensor y = record();
    const Cell& cell = *cell_of(y);
    memory.ops.add(std::move(key), std::make_shared<RecordedOp>(
                                       RecordedOp{cell.step->body, y.axes(), cell.vanishing}));
    return y;
  }
  Cells cells;
  cells.reserve(operands.size());
  for (const Tensor* x : operands) cells.push_back(cell_of(*x));
  auto cell = std::make_shared<Cell>(known->body->results().front().type());
  cell->step = std::make_shared<Application>(known->body, std::move(cells));
  cell->vanishing = known->vanishing;
  return hold(std::move(cell), known->names);
}

}  // namespace plait::tensor
