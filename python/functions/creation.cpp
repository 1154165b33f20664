// Tensors made from a shape: filled, counted or random.

#include <plait/ops/networks.hpp>
#include <plait/ops/ranges.hpp>

#include "functions/arguments.hpp"

namespace plait::python {
namespace {

using GivenDType = std::optional<DType>;

/// The `dtype=` and `device=` that end the standard's creation functions.
DType dtype_on(const DeviceName& device, GivenDType given, DType otherwise) {
  require_host(device);
  return given.value_or(otherwise);
}

template <class F, class... Parameters>
void define_maker(nb::module_& module, const char* name, const char* doc, F make,
                  const Parameters&... parameters) {
  module.def(name, make, parameters..., "dtype"_a = nb::none(), nb::kw_only(),
             "device"_a = nb::none(), doc);
}

void define_filled(nb::module_& module) {
  struct Filling {
    std::string name;
    Tensor (*make)(const Shape&, DType, Where);
    std::string doc;
  };
  for (const Filling& row :
       {Filling{"zeros", zeros, "A tensor of zeros"}, Filling{"ones", ones, "A tensor of ones"},
        Filling{"empty", zeros, "A tensor of zeros, since a tensor cannot be filled in later"}}) {
    const auto of_shape = [make = row.make](const Shape& shape, GivenDType dtype,
                                            const DeviceName& device) {
      return make(shape, dtype_on(device, dtype, default_float), Where::current());
    };
    const auto like = [make = row.make](const Tensor& x, GivenDType dtype,
                                        const DeviceName& device) {
      return make(x.shape(), dtype_on(device, dtype, x.dtype()), Where::current());
    };
    define_maker(module, row.name.c_str(), (row.doc + "; float32 by default.").c_str(), of_shape,
                 "shape"_a);
    define_maker(module, (row.name + "_like").c_str(),
                 (row.doc + ". It has the axes of `x`, and by default its dtype.").c_str(), like,
                 "x"_a);
  }
  define_maker(
      module, "full",
      "A tensor of `shape` with `fill_value` everywhere.\n\n"
      "Without a `dtype`, a float gives float32 and an integer gives int64.",
      [](const Shape& shape, const Operand& value, GivenDType dtype, const DeviceName& device) {
        return full(shape, value, dtype_on(device, dtype, result_dtype({&value, 1})));
      },
      "shape"_a, "fill_value"_a);
  define_maker(
      module, "full_like",
      "A tensor with the axes of `x` and `fill_value` everywhere.\n\n"
      "By default it also has the dtype of `x`.",
      [](const Tensor& x, const Operand& value, GivenDType dtype, const DeviceName& device) {
        return full(x.shape(), value, dtype_on(device, dtype, x.dtype()));
      },
      "x"_a, "fill_value"_a);
}

template <class Number>
Tensor range_of(const Number& start, const std::optional<Number>& stop, const Number& step,
                GivenDType dtype, const DeviceName& device) {
  const DType usual = std::is_same_v<Number, Size> ? default_integer : default_float;
  return arange(stop ? start : Number(0), stop.value_or(start), step,
                dtype_on(device, dtype, usual));
}

Tensors grid_of(const nb::args& arrays, nb::handle indexing) {
  Tensors lists = tensors_in("meshgrid", arrays);
  const bool swaps = choice_of("indexing", indexing, {"xy", "ij"}) == 0 && lists.size() > 1;
  if (swaps) std::swap(lists[0], lists[1]);
  Tensors grids = meshgrid(lists);
  if (swaps) std::swap(grids[0], grids[1]);
  return grids;
}

void define_ranges(nb::module_& module) {
  const char* const range_doc =
      "The numbers `start`, `start + step`, ... up to but not including `stop`.\n\n"
      "With one argument, it counts from 0 up to that argument. Integers give int64,\n"
      "and floats give float32. The result is positional; `iota` counts along a named\n"
      "axis.";
  define_maker(module, "arange", range_doc, range_of<Size>, "start"_a, "stop"_a = nb::none(),
               "step"_a = 1);
  define_maker(module, "arange", range_doc, range_of<double>, "start"_a, "stop"_a = nb::none(),
               "step"_a = 1);
  module.def(
      "iota",
      [](const Dim& dim, GivenDType dtype) { return iota(dim, dtype.value_or(DType::i64)); },
      "dim"_a, "dtype"_a = nb::none(),
      "0, 1, 2, ... along one axis: `iota((\"time\", 8))`, or `iota(8)`. It is int64 by default.");
  module.def(
      "linspace",
      [](double start, double stop, const Dim& count, GivenDType dtype, const DeviceName& device,
         bool endpoint) {
        return linspace(start, stop, count, dtype_on(device, dtype, default_float), endpoint);
      },
      "start"_a, "stop"_a, "num"_a, "dtype"_a = nb::none(), nb::kw_only(), "device"_a = nb::none(),
      "endpoint"_a = true,
      "`num` evenly spaced numbers from `start` to `stop`.\n\n"
      "`num` is a count, or a named one such as `(\"time\", 8)`. If `endpoint` is False,\n"
      "the numbers end one step before `stop`.");
  module.def(
      "eye",
      [](const Dim& rows, const std::optional<Dim>& columns, const Size& diagonal, GivenDType dtype,
         const DeviceName& device) {
        return eye(rows, columns.value_or(rows), dtype_on(device, dtype, default_float), diagonal);
      },
      "n_rows"_a, "n_cols"_a = nb::none(), nb::kw_only(), "k"_a = 0, "dtype"_a = nb::none(),
      "device"_a = nb::none(),
      "An identity matrix, or one whose ones lie `k` places above the main diagonal.");
  module.def("meshgrid", grid_of, "arrays"_a, "indexing"_a = "xy",
             nb::sig("def meshgrid(*arrays: Operand, indexing: typing.Literal['xy', 'ij'] = 'xy') "
                     "-> list[Tensor]"),
             "Coordinate grids: each 1-D tensor, repeated along the axes of the others.\n\n"
             "With `indexing=\"ij\"`, the axes are in the order of the tensors. \"xy\" swaps the\n"
             "first two.");
  module.def(
      "one_hot",
      [](const Operand& indices, const Dim& classes, GivenDType dtype) {
        return one_hot(as_tensor(indices), classes, dtype.value_or(default_float));
      },
      "indices"_a, "classes"_a, "dtype"_a = nb::none(),
      "One-hot vectors for integer `indices`, along a new last axis; float32 by default.\n\n"
      "`classes` is the count of classes, or a named one such as `(\"digit\", 10)`. An\n"
      "index that is negative or too large gives only zeros.");
}

void define_triangle(nb::module_& module, const char* name, const char* doc,
                     Tensor (*by_position)(const Tensor&, const Size&, Where),
                     Tensor (*by_name)(const Tensor&, Axis, Axis, const Size&, Where)) {
  module.def(
      name, [=](const Tensor& x, const Size& k) { return by_position(x, k, Where::current()); },
      "x"_a, "k"_a = 0, doc);
  module.def(
      name,
      [=](const Tensor& x, Axis rows, Axis columns, const Size& k) {
        return by_name(x, rows, columns, k, Where::current());
      },
      "x"_a, "rows"_a, "columns"_a, "k"_a = 0,
      "For a named tensor, `rows` and `columns` name the two axes of the matrix.");
}

void define_random(nb::module_& module) {
  module.def("random_key", random_key, "seed"_a,
             "A random key for an integer `seed`. A key is a uint64 scalar.\n\n"
             "The same key always gives the same numbers, so use `derive_key` to make one for\n"
             "each draw.");
  module.def(
      "derive_key",
      [](const Tensor& key, const Operand& number) { return derive_key(key, as_tensor(number)); },
      "key"_a, "number"_a,
      "A new random key, made from `key` and an integer such as the number of a step.\n\n"
      "If `number` is a tensor of integers, the result has a key for each element.");
  const auto define_draw = [&](const char* name, decltype(&uniform) draw, const char* doc) {
    const auto call = [draw](const Tensor& key, const Shape& shape, GivenDType dtype) {
      return draw(key, shape, dtype.value_or(default_float), Where::current());
    };
    module.def(name, call, "key"_a, "shape"_a, "dtype"_a = nb::none(), doc);
  };
  define_draw("uniform", uniform,
              "Uniform random numbers in [0, 1), drawn from a `random_key`; float32 by default.");
  define_draw("normal", normal,
              "Standard normal random numbers, drawn from a `random_key`; float32 by default.");
  module.def(
      "categorical",
      [](const Tensor& key, const Tensor& logits, const AxisRef& axis) {
        return categorical(key, logits, axis);
      },
      "key"_a, "logits"_a, "axis"_a = -1,
      "Samples an index along `axis`, with the probabilities `softmax(logits, axis)`.\n\n"
      "The result is int64, and has the other axes of `logits`.");
}

}  // namespace

void define_creation(nb::module_& module) {
  define_filled(module);
  define_ranges(module);
  define_triangle(
      module, "tril",
      "The lower triangle of the last two axes: zeros replace what lies above diagonal `k`.", tril,
      tril);
  define_triangle(
      module, "triu",
      "The upper triangle of the last two axes: zeros replace what lies below diagonal `k`.", triu,
      triu);
  define_random(module);
}

}  // namespace plait::python
