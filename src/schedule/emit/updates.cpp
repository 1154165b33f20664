#include "schedule/emit/updates.hpp"

#include "ir/build.hpp"
#include "ir/decomposable/update_slice.hpp"

namespace plait::schedule {
namespace {

/// The new elements that differ only after this many axes stay neighbours in the result.
int axes_before_run(const Value& update) {
  const auto* op = update.as<ir::UpdateSlice>();
  return op != nullptr ? op->axis + 1 : update.rank();
}

/// Where the new element at `index` goes.
Index destination(KernelWriter& writer, Evaluator& evaluator, Index index) {
  const Value& update = writer.kernel.root;
  if (const auto* op = update.as<ir::Scatter>()) {
    index[op->axis] = evaluator.addressed_position(*update.node, op->axis, index);
    return index;
  }
  const ir::UpdateSlice& op = *update.as<ir::UpdateSlice>();
  const Value starts = effective_starts(op, update.operand(1), update.operand(2));
  const Register start = evaluator.evaluate(starts, ir::first_of(index, starts.rank()));
  const Expr position = index[op.axis] + writer.builder.bind(start, {.lowest = 0});
  index[op.axis] = op.circular ? mod(position, op.length) : position;
  return index;
}

/// Whether `x` is in memory, in row-major order and without gaps.
bool lies_densely(const KernelWriter& writer, const Value& x) {
  const Index index = fresh_index(x.shape());
  const Element element = writer.locate(x, index);
  return writer.is_stored(element.value) && !ir::uniform_value(x) &&
         element.offset() == flatten(x.shape(), index);
}

/// By `memcpy`, which can write whole lines without reading them first.
Expr emit_dense_copy(KernelWriter& writer, const Value& from, const Value& to) {
  constexpr std::int64_t task_bytes = 128 << 10;
  const auto size = static_cast<std::int64_t>(byte_size(to.dtype()));
  const Expr elements = to.type().elements();
  const Expr begin = writer.task() * (task_bytes / size);
  const auto start = [&](const Value& x) {
    return loop::Address{writer.address_of(x, Index(x.rank(), 0)).buffer, begin};
  };
  writer.builder.emit(
      loop::Copy{start(to), start(from), min((elements - begin) * size, task_bytes)});
  return ceil_div(elements, task_bytes / size);
}

}  // namespace

const Value& new_elements(const Value& update) {
  return update.operand(update.as<ir::Scatter>() != nullptr ? 2 : 1);
}

JournalOf::JournalOf(const Value& update)
    : offsets(ir::parameter("offsets", {DType::i64, ir::first_of(new_elements(update).shape(),
                                                                 axes_before_run(update))})),
      elements(ir::parameter("elements", new_elements(update).type())),
      run_bytes(product(ir::rest_of(elements.shape(), offsets.rank())) *
                static_cast<std::int64_t>(byte_size(update.dtype()))) {}

Expr emit_table_copy(KernelWriter& writer, ElementLoop for_each) {
  const Value& update = writer.kernel.root;
  const auto* op = update.as<ir::UpdateSlice>();
  const Value table =
      op != nullptr ? before_update(*op, update.node->operands()) : update.operand(0);
  if (!writer.library.target().gpu && lies_densely(writer, table) && lies_densely(writer, update)) {
    return emit_dense_copy(writer, table, update);
  }
  return for_each(writer, update.shape(), [&](const Index& index, Evaluator evaluator) {
    const Register element = evaluator.evaluate(table, index);
    evaluator.store(writer.address_of(update, index), element);
  });
}

Expr emit_journal(KernelWriter& writer, ElementLoop for_each, const JournalOf& journal) {
  const Value& update = writer.kernel.root;
  const int axes = journal.offsets.rank();
  const auto element_bytes = static_cast<std::int64_t>(byte_size(update.dtype()));
  return for_each(writer, journal.elements.shape(), [&](const Index& index, Evaluator evaluator) {
    const Index place = destination(writer, evaluator, index);
    const Register old = evaluator.load(writer.address_of(update, place));
    evaluator.store(writer.address_of(journal.elements, index), old);

    const Index first = ir::joined(ir::first_of(place, axes), Index(update.rank() - axes));
    const Expr offset = flatten(update.shape(), first) * element_bytes;
    const loop::Address entry = writer.address_of(journal.offsets, ir::first_of(index, axes));
    if (axes == update.rank()) {
      evaluator.store(entry, writer.builder.index(offset, evaluator.strip().lanes));
    } else {
      writer.builder.store(entry, writer.builder.index(offset));
    }
  });
}

Expr emit_slice_update(KernelWriter& writer, ElementLoop for_each) {
  const Value& update = writer.kernel.root;
  const Value& fresh = new_elements(update);
  return for_each(writer, fresh.shape(), [&](const Index& index, Evaluator evaluator) {
    const Register element = evaluator.evaluate(fresh, index);
    evaluator.store(writer.address_of(update, destination(writer, evaluator, index)), element);
  });
}

}  // namespace plait::schedule
