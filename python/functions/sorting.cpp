// Sorting, searching and sets.

#include <plait/ops/sorting.hpp>

#include "functions/arguments.hpp"

namespace plait::python {
namespace {

SortOrder order_for(bool descending) {
  return descending ? SortOrder::descending : SortOrder::ascending;
}

/// A named tuple of plait._results.
template <class... Fields>
nb::object result_tuple(const char* type, const Fields&... fields) {
  return nb::module_::import_("plait._results").attr(type)(fields...);
}

UniqueElements distinct(const Tensor& x) {
  return without_gil([&] { return unique(x); });
}

Tensor search(const Tensor& list, const Operand& values,
              const Hinted<"typing.Literal['left', 'right']">& side,
              const std::optional<Tensor>& sorter) {
  const auto [sorted, sought] =
      promoted(sorter ? gather(list, *sorter, axis_at(list, 0)) : list, values);
  return searchsorted(sorted, sought,
                      static_cast<SearchSide>(choice_of("side", side, {"left", "right"})));
}

void define_sets(nb::module_& module) {
  for (const char* name : {"unique", "unique_all"}) {
    module.def(
        name, [](const Tensor& x) -> Hinted<"plait._results.UniqueAll"> {
          const auto [values, indices, inverse_indices, counts] = distinct(x);
          return result_tuple("UniqueAll", values, indices, inverse_indices, counts);
        },
        "x"_a, "The distinct elements in order, with their positions and counts. NaNs all differ.");
  }
  module.def(
      "unique_counts", [](const Tensor& x) -> Hinted<"plait._results.UniqueCounts"> {
        const UniqueElements found = distinct(x);
        return result_tuple("UniqueCounts", found.values, found.counts);
      },
      "x"_a, "The distinct elements in order, and how often each comes.");
  module.def(
      "unique_inverse", [](const Tensor& x) -> Hinted<"plait._results.UniqueInverse"> {
        const UniqueElements found = distinct(x);
        return result_tuple("UniqueInverse", found.values, found.inverse_indices);
      },
      "x"_a, "The distinct elements in order, and which of them each element is.");
  module.def(
      "unique_values", [](const Tensor& x) { return distinct(x).values; }, "x"_a,
      "The distinct elements, in order.");
}

}  // namespace

void define_sorting(nb::module_& module) {
  const auto define_sort = [&](const char* name, decltype(&argsort) op, const char* doc) {
    const auto call = [op](const Tensor& x, const AxisRef& axis, bool descending, bool /*stable*/) {
      return op(x, axis, order_for(descending), Where::current());
    };
    module.def(name, call, "x"_a, "axis"_a = -1, nb::kw_only(), "descending"_a = false,
               "stable"_a = true, doc);
  };
  define_sort("sort", plait::sort, "The elements of an axis in order. NaN is above all numbers.");
  define_sort("argsort", argsort,
              "The positions that put an axis in order. Equal elements always keep theirs.");
  module.def(
      "top_k",
      [](const Tensor& x, const Size& k, const AxisRef& axis,
         bool descending) -> Hinted<"plait._results.TopK"> {
        const TopK found = top_k(x, k, axis, order_for(descending));
        return result_tuple("TopK", found.values, found.indices);
      },
      "x"_a, "k"_a, "axis"_a = -1, nb::kw_only(), "descending"_a = true,
      "The `values` and `indices` of the first `k` elements in order: by default, the greatest.");
  module.def("searchsorted", search, "x1"_a, "x2"_a, nb::kw_only(), "side"_a = "left",
             "sorter"_a = nb::none(),
             "Where each of `x2` would go in the list `x1`, which ascends or does so by `sorter`.");
  module.def(
      "nonzero",
      [](const Tensor& x, const std::optional<Axis>& into) {
        return tuple_of(without_gil([&] { return into ? nonzero(x, *into) : nonzero(x); }));
      },
      "x"_a, "into"_a = nb::none(),
      "For each axis, a list of the positions on it of the elements that are not zero.\n\n"
      "The lists of a named tensor go along the axis `into`.");
  define_sets(module);
}

}  // namespace plait::python
