// `x[key]`, and the functions that read or write at positions.

#include <plait/error.hpp>
#include <plait/ops/arranging.hpp>
#include <plait/ops/sorting.hpp>
#include <plait/ops/statistics.hpp>

#include <numeric>
#include <variant>

#include "functions/arguments.hpp"

namespace plait::python {
namespace {

[[noreturn]] void fail_index(const std::string& message) {
  try {
    fail(message);
  } catch (const Error& error) {
    throw nb::index_error(error.what());
  }
}

struct NewAxis {};
struct Rest {};
/// One item of a key. A tensor has integers, or is a mask.
using KeyItem = std::variant<NewAxis, Rest, nb::slice, Size, Tensor>;

KeyItem parse_item(nb::handle item) {
  if (item.is_none()) return NewAxis{};
  if (item.is(nb::ellipsis())) return Rest{};
  if (PySlice_Check(item.ptr())) return nb::borrow<nb::slice>(item);
  if (const std::optional<Size> position = parse<Size>(item)) return *position;
  if (is_list_or_tuple(item) && nb::len(item) == 0) return copy_to_tensor(item, DType::i64);
  const std::optional<Operand> indices = parse<Operand>(item);
  if (indices && kind_of(indices->dtype()) != Kind::real) return as_tensor(*indices);
  fail_index(
      "an index must be an integer, a slice, None, ..., or a tensor of integers or bools; "
      "got " +
      (indices ? standard_name(indices->dtype()) : class_name(item)));
}

bool is_mask(const KeyItem& item) {
  const auto* indices = std::get_if<Tensor>(&item);
  return indices != nullptr && indices->dtype() == DType::boolean;
}

/// How many axes of the tensor `item` applies to.
int axes_taken(const KeyItem& item) {
  if (is_mask(item)) return std::get<Tensor>(item).rank();
  return std::holds_alternative<NewAxis>(item) || std::holds_alternative<Rest>(item) ? 0 : 1;
}

/// A slice's start, stop or step. A tensor is read.
std::optional<Size> slice_part(const nb::slice& range, const char* name) {
  const nb::object part = range.attr(name);
  if (part.is_none()) return std::nullopt;
  if (nb::isinstance<DynamicSize>(part)) return parse<Size>(part);
  // Without an exception's type, it clamps what does not fit.
  const Py_ssize_t number = PyNumber_AsSsize_t(part.ptr(), nullptr);
  if (number != -1 || PyErr_Occurred() == nullptr) return number;
  if (!nb::isinstance<Tensor>(part)) throw nb::python_error();
  PyErr_Clear();
  fail_index(
      "a slice's bound must be an integer that can be read; for a traced start, use "
      "read_slice(x, start, count, axis)");
}

Tensor apply_slice(const Tensor& x, const AxisRef& axis, const nb::slice& range) {
  const std::optional<Size> start = slice_part(range, "start");
  const std::optional<Size> stop = slice_part(range, "stop");
  const std::int64_t step = slice_part(range, "step").value_or(1).value();
  const Size extent = x.extent(axis);
  if (!start && !stop && step == 1) return x;
  const Size first = start.value_or(step > 0 ? 0 : -1);
  const Size end = stop.value_or(step > 0 ? extent : Size(-1) - extent);
  if (step != 1 || first.is_dynamic() || end.is_dynamic() || extent.is_dynamic()) {
    return slice(x, axis, first, end, step);
  }
  // This way a loop over offsets compiles once.
  Py_ssize_t from = first.value();
  Py_ssize_t to = end.value();
  const Py_ssize_t count = PySlice_AdjustIndices(extent.value(), &from, &to, 1);
  return read_slice(x, from, count, axis);
}

/// The positions that `item`, an integer or a tensor of them, selects of `axis`.
Tensor positions_for(const Tensor& x, const AxisRef& axis, const KeyItem& item) {
  const auto* position = std::get_if<Size>(&item);
  if (position == nullptr) return std::get<Tensor>(item);
  const Size extent = x.extent(axis);
  if (!position->is_dynamic() && !extent.is_dynamic() &&
      (position->value() < -extent.value() || position->value() >= extent.value())) {
    fail_index("index " + to_string(*position) + " is out of range for an axis of extent " +
               to_string(extent));
  }
  return as_tensor(*position);
}

/// Goes through a key from the left, as NumPy does. Slices and new axes apply at once; integers and
/// masks wait, since they select together.
class Subscript {
 public:
  explicit Subscript(Tensor x) : x_(std::move(x)) {}

  void add(const KeyItem& item, int rest_count) {
    const bool selects = std::holds_alternative<Size>(item) || std::holds_alternative<Tensor>(item);
    is_split_ = is_split_ || (selects && !axes_.empty() && !last_selected_);
    last_selected_ = selects;
    if (is_mask(item)) {
      add_mask(std::get<Tensor>(item));
    } else if (selects) {
      add_indices(positions_for(x_, axis_, item));
    } else if (const auto* range = std::get_if<nb::slice>(&item)) {
      x_ = apply_slice(x_, axis_++, *range);
    } else if (std::holds_alternative<NewAxis>(item)) {
      x_ = expand_dims(x_, axis_++);
    } else {
      axis_ += rest_count;
    }
  }

  [[nodiscard]] Tensor result() const {
    if (axes_.size() == 1 || std::ranges::all_of(indices_, std::logical_not(), &Tensor::rank)) {
      Tensor y = x_;
      for (std::size_t i = axes_.size(); i-- > 0;) y = gather(y, indices_[i], axes_[i]);
      return y;
    }
    // The indices' axes come first, unless they can stand where the indexed ones stood.
    const Tensor y = gather_nd(x_, indices_, axes_);
    std::vector<int> from(y.rank() + axes_.size() - x_.rank());
    std::vector<int> to = from;
    std::iota(from.begin(), from.end(), 0);
    std::iota(to.begin(), to.end(), is_split_ ? 0 : axes_.front());
    return moveaxis(y, from, to);
  }

 private:
  void add_indices(const Tensor& indices) {
    indices_.push_back(indices);
    axes_.push_back(axis_++);
  }

  void add_mask(const Tensor& given) {
    // A single bool selects a new axis of extent 1, or nothing of it.
    if (given.rank() == 0) x_ = expand_dims(x_, axis_);
    const Tensor mask = given.rank() == 0 ? expand_dims(given, 0) : given;
    for (int i = 0; i < mask.rank(); ++i) {
      const Size own = mask.extent(i);
      const Size wanted = x_.extent(axis_ + i);
      if (own.is_dynamic() || wanted.is_dynamic() || own == wanted) continue;
      fail_index("the mask " + to_string(mask.shape()) + " does not fit " + to_string(x_.shape()) +
                 " from axis " + std::to_string(axis_) + " on");
    }
    std::vector<Dim> dims;
    dims.reserve(mask.rank());
    for (int i = 0; i < mask.rank(); ++i) dims.emplace_back(x_.extent(axis_ + i));
    // Dynamic extents are compared at run time.
    const Tensor fitted = expand(mask, dims);
    for (const Tensor& indices : without_gil([&] { return nonzero(fitted); })) add_indices(indices);
  }

  Tensor x_;
  int axis_ = 0;
  Tensors indices_;
  std::vector<int> axes_;
  bool last_selected_ = false;
  bool is_split_ = false;
};

Tensor index_by_position(const Tensor& x, const nb::tuple& key) {
  std::vector<KeyItem> items;
  int taken = 0;
  int ellipses = 0;
  for (const nb::handle item : key) {
    items.push_back(parse_item(item));
    taken += axes_taken(items.back());
    ellipses += std::holds_alternative<Rest>(items.back()) ? 1 : 0;
  }
  if (ellipses > 1) fail_index("an index may have only one ...");
  if (taken > x.rank()) {
    fail_index(std::to_string(taken) + " axes are indexed, but the shape is " +
               to_string(x.shape()));
  }
  if (!x.axes().empty() && std::ssize(items) > ellipses) {
    fail_index("the axes of " + to_string(x.shape()) + " have names, so index them by name: x[{\"" +
               std::string(x.axes()[0].name()) + "\": 0}]");
  }
  Subscript subscript(x);
  for (const KeyItem& item : items) subscript.add(item, x.rank() - taken);
  return subscript.result();
}

Tensor index_by_name(Tensor x, const nb::dict& key) {
  for (const auto [name, value] : key) {
    const std::optional<Axis> axis = parse<Axis>(name);
    if (!axis) fail_index("the keys of an index must be names of axes, not " + class_name(name));
    const KeyItem item = parse_item(value);
    if (const auto* range = std::get_if<nb::slice>(&item)) {
      x = apply_slice(x, *axis, *range);
    } else if (axes_taken(item) == 1 && !is_mask(item)) {
      x = gather(x, positions_for(x, *axis, item), *axis);
    } else {
      fail_index("a named axis takes an integer, a slice or a tensor of integers");
    }
  }
  return x;
}

Tensor get_item(const Tensor& x, const Hinted<"IndexLike">& key) {
  if (PyDict_Check(key.ptr())) return index_by_name(x, nb::borrow<nb::dict>(key));
  return index_by_position(
      x, PyTuple_Check(key.ptr()) ? nb::borrow<nb::tuple>(key) : nb::make_tuple(key));
}

void define_subscripts(TensorClass& tensor) {
  tensor.def("__getitem__", get_item, nb::arg().none(),
             "NumPy's indexing. A named tensor takes a dict: `x[{\"time\": slice(1, None)}]`.");
  tensor.def(
      "__setitem__",
      [](const Tensor&, const Hinted<"typing.Never">&, const Hinted<"object">&) {
        fail_type("a tensor cannot be changed; make a new one with where, scatter or update_slice");
      },
      nb::arg().none(), nb::arg().none(), "Raises a TypeError, since a tensor never changes.");
  tensor.def(
      "__iter__", [](const Tensor& x) -> Hinted<"Iterator[Tensor]"> {
        if (x.rank() == 0) fail_type("a scalar cannot be iterated over");
        return nb::iter(tuple_of(unstack(x, axis_at(x, 0))));
      },
      "Goes along the first axis.");
  tensor.def(
      "__contains__",
      [](const Tensor& x, const Operand& value) {
        const auto [elements, sought] = promoted(x, value);
        return without_gil([found = any_of(elements == sought)] { return found.item<bool>(); });
      },
      "Reads whether any element equals the value.");
}

}  // namespace

void define_indexing(nb::module_& module, TensorClass& tensor) {
  define_subscripts(tensor);
  module.def(
      "gather", gather, "x"_a, "indices"_a, "axis"_a,
      "The elements of `x` at the integer `indices` along `axis`, as in an embedding lookup.\n\n"
      "In the result, the axes of `indices` replace `axis`. A name that `indices`\n"
      "shares with another axis of `x` is a batch axis. Negative indices count from the\n"
      "end, and one that is out of range is an error.");
  module.def(
      "take",
      [](const Tensor& x, const Operand& indices, const std::optional<AxisRef>& axis) {
        return gather(x, indices, along_or_only("take", x, axis).axis);
      },
      "x"_a, "indices"_a, "axis"_a = nb::none(),
      "The same as `gather`, but a 1-D tensor needs no `axis`.");
  module.def(
      "take_along_axis",
      [](const Tensor& x, const Tensor& indices, const AxisRef& axis) {
        return take_along_axis(x, indices, axis);
      },
      "x"_a, "indices"_a, "axis"_a = -1,
      "Picks elements along `axis`, with `indices` that have the same axes as `x`.\n\n"
      "For the last axis of a matrix, `result[i, j] = x[i, indices[i, j]]`.");
  module.def(
      "gather_nd",
      [](const Tensor& x, const Tensors& indices, const Axes& axes) {
        return gather_nd(x, indices, axes);
      },
      "x"_a, "indices"_a, "axis"_a,
      "Gathers along several axes at once: `indices` has a tensor for each one in `axis`.\n\n"
      "The indices broadcast together, and their axes come first in the result.");
  module.def("scatter", scatter, "x"_a, "indices"_a, "updates"_a, "axis"_a,
             "A copy of `x` with `updates` written at `indices` along `axis`.\n\n"
             "`updates` is a scalar, or has the axes that `gather` would give. If an index is\n"
             "repeated, the last update wins.");
  module.def("scatter_add", scatter_add, "x"_a, "indices"_a, "updates"_a, "axis"_a,
             "Like `scatter`, but adds the updates to `x`. Repeated indices add up.");
  module.def(
      "slice",
      [](const Tensor& x, const AxisRef& axis, const Size& start, const Size& stop,
         std::int64_t step) { return slice(x, axis, start, stop, step); },
      "x"_a, "axis"_a, "start"_a, "stop"_a, "step"_a = 1,
      "The slice `start:stop:step` of one axis.\n\n"
      "The bounds are part of the compiled program. For a start that changes, use\n"
      "`read_slice`.");
  module.def(
      "read_slice", read_slice, "x"_a, "start"_a, "count"_a, "axis"_a,
      "The slice `start:start + count` of one axis, where `start` may be a traced tensor.\n\n"
      "A new `start` compiles nothing.");
  module.def(
      "update_slice", update_slice, "x"_a, "update"_a, "start"_a, "axis"_a,
      "A copy of `x` with `update` written from `start` on along `axis`, as for a KV cache.\n\n"
      "`start` is an integer. For a different start in each example, it is a tensor\n"
      "whose axes come before `axis` in `x`.");
}

}  // namespace plait::python
