// Each line keeps the least elements that it has seen in a heap, with the greatest of them on top,
// and then takes the heap apart from the top. That is O(n log count), and most elements of a long
// line cost one comparison.
//
// An entry of the heap is two u64: a key that orders elements of any dtype, and the element's
// position, which breaks ties. So one helper serves every sort of a program.

#include <utility>

#include "schedule/cpu/generators.hpp"
#include "schedule/cpu/tasks.hpp"
#include "schedule/emit/sort_key.hpp"

namespace plait::schedule::cpu {
namespace {

struct HeapEntry {
  Register key;
  Register position;
};

/// The children of slot `i` are `2 * i + 1` and `2 * i + 2`.
class Heap {
 public:
  Heap(loop::Builder& builder, loop::Buffer words) : builder_(builder), words_(words) {}

  [[nodiscard]] HeapEntry load(const Expr& slot) const {
    return {builder_.load({words_, slot * 2}), builder_.load({words_, slot * 2 + 1})};
  }

  void store(const Expr& slot, const HeapEntry& entry) const {
    builder_.store({words_, slot * 2}, entry.key);
    builder_.store({words_, slot * 2 + 1}, entry.position);
  }

  /// Moves the entry at `start` down among the first `size`, until no child comes after it.
  void sift(const Expr& start, const Expr& size) const {
    const HeapEntry entry = load(start);
    const Register hole = builder_.variable(builder_.index(start));
    const auto has_child = [&](const Expr& slot) {
      return builder_.compare(CompareOp::less, builder_.index(slot * 2 + 1), builder_.index(size));
    };
    const Register goes_on = builder_.variable(has_child(start));
    builder_.repeat_while(goes_on, [&] {
      const Expr parent = slot_in(hole);
      const Expr child = later_of(parent * 2 + 1, min(parent * 2 + 2, size - 1));
      const HeapEntry riser = load(child);
      builder_.assign(goes_on, precedes(entry, riser));
      builder_.when(goes_on, [&] {
        store(parent, riser);
        builder_.assign(hole, builder_.index(child));
        builder_.assign(goes_on, has_child(child));
      });
    });
    store(slot_in(hole), entry);
  }

 private:
  [[nodiscard]] Expr slot_in(Register number) const { return builder_.bind(number, {.lowest = 0}); }

  [[nodiscard]] Register precedes(const HeapEntry& a, const HeapEntry& b) const {
    return builder_.select(builder_.compare(CompareOp::equal, a.key, b.key),
                           builder_.compare(CompareOp::less, a.position, b.position),
                           builder_.compare(CompareOp::less, a.key, b.key));
  }

  [[nodiscard]] Expr later_of(const Expr& a, const Expr& b) const {
    const Register is_second = precedes(load(a), load(b));
    return slot_in(builder_.select(is_second, builder_.index(b), builder_.index(a)));
  }

  loop::Builder& builder_;
  loop::Buffer words_;
};

loop::Routine sift_routine() {
  loop::Builder builder;
  const loop::Buffer words = builder.new_buffer(DType::u64);
  const Symbol start = Symbol::extent("start");
  const Symbol size = Symbol::extent("size");
  Heap(builder, words).sift(start, size);
  return {.kind = loop::Routine::Kind::helper,
          .name = "sift",
          .buffers = {words},
          .integers = {start, size},
          .body = builder.finish()};
}

}  // namespace

Expr emit_sort(KernelWriter& writer) {
  loop::Builder& builder = writer.builder;
  const Value& anchor = writer.kernel.anchor.value();
  const ir::Sort& op = *anchor.as<ir::Sort>();
  Shape lines = anchor.operand(0).shape();
  const Expr length = std::exchange(lines[op.axis], 1);

  const loop::Buffer words = writer.scratch(DType::u64, max(op.count, 1) * 2);
  const Heap heap(builder, words);
  const int sift = writer.library.helper("sift", sift_routine);
  const auto put = [&](const Expr& slot, const HeapEntry& entry, const Expr& size) {
    heap.store(slot, entry);
    builder.emit(loop::Call{sift, {{words, 0}}, {slot, size}});
  };

  const Boxes boxes = share_out(writer, lines, length);
  for_each_point(builder, lines, boxes.ranges, [&](Index index) {
    // The first elements fill the heap from its last slot. Each later one may replace the top.
    builder.repeat(length, [&](const Expr& position) {
      index[op.axis] = position;
      const Register key = sort_key(writer, index);
      const HeapEntry entry = {key, builder.bitcast(builder.index(position), DType::u64)};
      builder.when_less(
          position, op.count, [&] { put(op.count - 1 - position, entry, op.count); },
          [&] {
            builder.when(builder.compare(CompareOp::less, key, heap.load(0).key),
                         [&] { put(0, entry, op.count); });
          });
    });
    builder.repeat(op.count, [&](const Expr& taken) {
      const Expr last = op.count - 1 - taken;
      index[op.axis] = last;
      Evaluator(writer).finish_anchor(index, builder.bitcast(heap.load(0).position, DType::i64));
      put(0, heap.load(last), last);
    });
  });
  return boxes.tasks;
}

}  // namespace plait::schedule::cpu
