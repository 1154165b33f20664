// Functions that rename, regroup, repeat or cut axes.

#include <plait/ops/arranging.hpp>

#include "functions/arguments.hpp"

namespace plait::python {
namespace {

using Paddings = Hinted<"Mapping[Any, tuple[int | Size, int | Size]]">;

Tensor pad_axes(const Tensor& x, const Paddings& given, const Operand& fill) {
  const char* const expected = "pad: expected a dict from axes to pairs of counts, got ";
  if (!PyDict_Check(given.ptr())) fail_type(expected + class_name(given));
  std::vector<Padding> padding;
  for (const auto [key, value] : nb::borrow<nb::dict>(given)) {
    const std::optional<AxisRef> axis = parse<AxisRef>(key);
    const std::optional<SizeList> counts = parse<SizeList>(value);
    if (!axis || !counts || counts->values.size() != 2) {
      fail_type(expected + std::string(nb::repr(given).c_str()));
    }
    padding.push_back({*axis, counts->values[0], counts->values[1]});
  }
  return pad(x, padding, fill);
}

Tensor rename_axes(const Tensor& x, const std::map<std::string, std::string>& names) {
  std::vector<std::pair<Axis, Axis>> pairs;
  pairs.reserve(names.size());
  for (const auto& [from, to] : names) pairs.emplace_back(from, to);
  return rename(x, pairs);
}

Tensor move_axes(const Tensor& x, const Axes& source, const Axes& destination) {
  std::vector<int> positions;
  for (const AxisRef& place : destination) {
    if (place.axis) fail_type("moveaxis: a destination must be a position, not a name");
    positions.push_back(place.position);
  }
  return moveaxis(x, source, positions);
}

Tensor concat_parts(const Tensors& given, const std::optional<AxisRef>& axis) {
  Tensors parts = promoted_all(given);
  if (axis) return concat(parts, *axis);
  for (Tensor& part : parts) part = along_or_flat(part, std::nullopt).x;
  return concat(parts, parts.empty() ? 0 : axis_at(parts[0], 0));
}

Tensor roll_axes(const Tensor& x, const SizeList& shift, const std::optional<Axes>& given) {
  const std::vector<Size>& shifts = shift.values;
  const std::size_t count = given ? given->size() : 1;
  if (shifts.size() != 1 && shifts.size() != count) {
    fail("roll: expected one shift, or one for each axis, but got " +
         std::to_string(shifts.size()));
  }
  if (!given) {
    const Line line = along_or_flat(x, std::nullopt);
    return reshape(roll(line.x, shifts[0], line.axis), x.shape());
  }
  Tensor y = x;
  for (std::size_t i = 0; i < count; ++i) y = roll(y, shifts[i % shifts.size()], (*given)[i]);
  return y;
}

Tensor tile_axes(const Tensor& x, const SizeList& repetitions, const std::optional<Axes>& given) {
  const std::vector<Size>& counts = repetitions.values;
  const int count = static_cast<int>(counts.size());
  if (given && given->size() != counts.size()) fail("tile: expected a count for each axis");
  Tensor y = x;
  while (!given && y.rank() < count) y = expand_dims(y, 0);
  for (int i = 0; i < count; ++i) y = tile(y, counts[i], given ? (*given)[i] : AxisRef(i - count));
  return y;
}

void define_names(nb::module_& module) {
  module.def(
      "rename", [](const Tensor& x, Axis from, Axis to) { return rename(x, from, to); }, "x"_a,
      "old"_a, "new"_a, "Gives an axis another name.");
  module.def("rename", rename_axes, "x"_a, "names"_a,
             "With a dict from old names to new ones, it renames several axes at once, so two\n"
             "axes can swap their names.");
  module.def(
      "named", [](const Tensor& x, const std::vector<Axis>& axes) { return named(x, axes); }, "x"_a,
      "axes"_a, "Gives names to the axes of a positional tensor, in order.");
  module.def(
      "positional", [](const Tensor& x, const Axes& order) { return positional(x, order); }, "x"_a,
      "order"_a,
      "Drops the names of a tensor's axes. `order` lists them all, in the order of the result.");
}

void define_regrouping(nb::module_& module) {
  module.def(
      "reshape",
      [](const Tensor& x, const NewShape& shape, std::optional<bool> /*copy*/) {
        return reshape(x, shape);
      },
      "x"_a, "shape"_a, nb::kw_only(), "copy"_a = nb::none(),
      "The elements of `x` in row-major order, in a new `shape`.\n\n"
      "One extent may be -1, and is then inferred. `copy` has no effect. A tensor with\n"
      "several named axes needs the form with `axis`.");
  module.def(
      "reshape",
      [](const Tensor& x, const Axes& axes, const NewShape& parts) {
        return reshape(x, axes, parts);
      },
      "x"_a, "axis"_a, "parts"_a,
      "With `axis` and `parts`, it does a `merge` of those axes and then a `split` into `parts`.");
  module.def(
      "split",
      [](const Tensor& x, const AxisRef& axis, const NewShape& parts) {
        return split(x, axis, parts);
      },
      "x"_a, "axis"_a, "parts"_a,
      "Splits one axis into several: `split(x, \"pixel\", {\"row\": 28, \"column\": 28})`.\n\n"
      "The last part varies fastest. One extent may be -1, and is then inferred. Unlike\n"
      "NumPy's `split`, the result is one tensor.");
  module.def(
      "merge",
      [](const Tensor& x, const Axes& axes, const std::optional<Axis>& into) {
        return into ? merge(x, axes, *into) : merge(x, axes);
      },
      "x"_a, "axis"_a, "into"_a = nb::none(),
      "Flattens several axes into one: `merge(x, (\"row\", \"column\"), \"pixel\")`.\n\n"
      "The last listed axis varies fastest. The new axis stands where the foremost of\n"
      "the old ones stood. `into` is its name, for a named tensor.");
  module.def(
      "expand_dims", [](const Tensor& x, const AxisRef& axis) { return expand_dims(x, axis); },
      "x"_a, "axis"_a = 0, "Adds an axis of extent 1: at a position, or with a name, in front.");
  module.def(
      "squeeze", [](const Tensor& x, const Axes& axes) { return squeeze(x, axes); }, "x"_a,
      "axis"_a, "Drops some axes, which have extent 1.");
}

void define_reordering(nb::module_& module) {
  for (const char* name : {"permute", "permute_dims"}) {
    module.def(
        name, [](const Tensor& x, const Axes& order) { return permute(x, order); }, "x"_a, "axes"_a,
        "Reorders the axes. `axes` lists them all, as the result is to have them.");
  }
  module.def(
      "moveaxis", move_axes, "x"_a, "source"_a, "destination"_a,
      "Moves the axes `source` to the positions `destination`. The others keep their order.");
  module.def(
      "matrix_transpose", [](const Tensor& x) { return matrix_transpose(x); }, "x"_a,
      "Swaps the last two axes of a positional tensor.");
  module.def(
      "flip",
      [](const Tensor& x, const std::optional<Axes>& axes) {
        return flip(x, axes_or_all(x, axes));
      },
      "x"_a, "axis"_a = nb::none(), "Reverses some axes, or all.");
  module.def("roll", roll_axes, "x"_a, "shift"_a, "axis"_a = nb::none(),
             "Shifts the elements by `shift` along `axis`, wrapping round at the ends.\n\n"
             "Without an axis, the elements shift in row-major order.");
}

void define_repeating(nb::module_& module) {
  for (const char* name : {"expand", "broadcast_to"}) {
    module.def(
        name, [](const Tensor& x, const Shape& shape) { return expand(x, shape); }, "x"_a,
        "shape"_a,
        "Broadcasts `x` to `shape`: it repeats along the axes that it lacks or has with extent 1.");
  }
  module.def(
      "broadcast", [](const Tensor& x, const Shape& axes) { return broadcast(x, axes); }, "x"_a,
      "new_axes"_a,
      "Appends `new_axes`, a shape such as `{\"time\": 8}`, along which `x` repeats.");
  module.def(
      "broadcast_arrays",
      [](const nb::args& arrays) {
        return broadcast_arrays(tensors_in("broadcast_arrays", arrays));
      },
      nb::sig("def broadcast_arrays(*arrays: Operand) -> list[Tensor]"),
      "Each tensor, with the shape that an elementwise op on them all would give.");
  module.def("tile", tile_axes, "x"_a, "repetitions"_a, "axis"_a = nb::none(),
             "Repeats whole axes: `[1, 2]` becomes `[1, 2, 1, 2]`.\n\n"
             "`repetitions` has a count for each axis in `axis`, or by default for each of the\n"
             "last axes.");
  module.def(
      "repeat",
      [](const Tensor& x, const Size& count, const std::optional<AxisRef>& axis) {
        const Line line = along_or_flat(x, axis);
        return repeat(line.x, count, line.axis);
      },
      "x"_a, "repeats"_a, "axis"_a = nb::none(),
      "Repeats each element along `axis`: `[1, 2]` becomes `[1, 1, 2, 2]`.\n\n"
      "Without an axis, `x` is flattened first.");
  module.def(
      "repeat",
      [](const Tensor& x, const Tensor& counts, const std::optional<AxisRef>& axis) {
        const Line line = along_or_flat(x, axis);
        return without_gil([&] { return repeat(line.x, counts, line.axis); });
      },
      "x"_a, "repeats"_a, "axis"_a = nb::none(),
      "If `repeats` is a tensor, it has a count for each position of the axis.");
}

void define_joining(nb::module_& module) {
  module.def(
      "concat", concat_parts, "arrays"_a, "axis"_a.none() = 0,
      "Concatenates tensors along an existing axis. With `axis=None`, they are flattened first.");
  const auto stack = [](const std::vector<Operand>& parts, const AxisRef& axis) {
    return stack_along(as_dtype(parts, result_dtype(parts)), axis);
  };
  for (const char* name : {"stack", "stack_along"}) {
    module.def(
        name, stack, "arrays"_a, "axis"_a = 0,
        "Stacks tensors of one shape along a new axis, which is given by position or by name.");
  }
  module.def(
      "unstack", [](const Tensor& x, const AxisRef& axis) { return tuple_of(unstack(x, axis)); },
      "x"_a, "axis"_a = 0, "A tensor for each position of an axis, which disappears.");
  module.def(
      "pad", pad_axes, "x"_a, "padding"_a, "fill"_a = 0,
      "Pads axes with `fill`: `pad(x, {\"row\": (1, 2)})` adds one row before and two after.\n\n"
      "The keys of `padding` are names or positions. A negative count crops.");
}

}  // namespace

void define_movement(nb::module_& module) {
  define_names(module);
  define_regrouping(module);
  define_reordering(module);
  define_repeating(module);
  define_joining(module);
}

}  // namespace plait::python
