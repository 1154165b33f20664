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
        "x"_a,
        "The sorted distinct elements of `x`, as a named tuple.\n\n"
        "It has the `values`, the `indices` at which each first occurs, the\n"
        "`inverse_indices` that rebuild `x` from the values, and the `counts`. No NaN\n"
        "equals another.");
  }
  module.def(
      "unique_counts", [](const Tensor& x) -> Hinted<"plait._results.UniqueCounts"> {
        const UniqueElements found = distinct(x);
        return result_tuple("UniqueCounts", found.values, found.counts);
      },
      "x"_a, "The fields `values` and `counts` of `unique_all`.");
  module.def(
      "unique_inverse", [](const Tensor& x) -> Hinted<"plait._results.UniqueInverse"> {
        const UniqueElements found = distinct(x);
        return result_tuple("UniqueInverse", found.values, found.inverse_indices);
      },
      "x"_a, "The fields `values` and `inverse_indices` of `unique_all`.");
  module.def(
      "unique_values", [](const Tensor& x) { return distinct(x).values; }, "x"_a,
      "The sorted distinct elements of `x`.");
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
  define_sort("sort", plait::sort,
              "Sorts along `axis`. The sort is always stable, and NaN is above all numbers.");
  define_sort("argsort", argsort, "The indices that sort `axis`. The sort is always stable.");
  module.def(
      "top_k",
      [](const Tensor& x, const Size& k, const AxisRef& axis,
         bool descending) -> Hinted<"plait._results.TopK"> {
        const TopK found = top_k(x, k, axis, order_for(descending));
        return result_tuple("TopK", found.values, found.indices);
      },
      "x"_a, "k"_a, "axis"_a = -1, nb::kw_only(), "descending"_a = true,
      "The `k` greatest elements along `axis`, as a named tuple of `values` and `indices`.\n\n"
      "They are sorted. With `descending=False`, they are the `k` smallest.");
  module.def(
      "searchsorted", search, "x1"_a, "x2"_a, nb::kw_only(), "side"_a = "left",
      "sorter"_a = nb::none(),
      "The indices at which the elements of `x2` would be inserted in the sorted 1-D `x1`.\n\n"
      "`side` says whether a value goes before or after equal ones. If `x1` does not\n"
      "ascend, `sorter` has the indices that sort it.");
  module.def(
      "nonzero",
      [](const Tensor& x, const std::optional<Axis>& into) {
        return tuple_of(without_gil([&] { return into ? nonzero(x, *into) : nonzero(x); }));
      },
      "x"_a, "into"_a = nb::none(),
      "The indices of the nonzero elements: a 1-D tensor for each axis of `x`.\n\n"
      "If `x` is named, `into` names the axis of those tensors.");
  define_sets(module);
}

}  // namespace plait::python
