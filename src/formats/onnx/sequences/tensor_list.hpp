#pragma once

// Sequences whose length or whose positions are known only at run time.

#include "formats/onnx/call.hpp"

namespace plait::onnx {

/// Whether it lacks an extent.
bool is_ragged(const Layout& layout);
Layout layout_of(const Value& x);
/// Throws `Undecided` if the ranks differ.
Layout common_layout(const Layout& a, const Layout& b);

/// `layout` must be common to the elements.
TensorList tensor_list_of(const Item& sequence, const Layout& layout);
/// For a sequence that is not an empty list.
TensorList tensor_list_of(const Item& sequence);
/// The tensor list whose elements lie along axis 0 of `x`.
TensorList unstacked(const Value& x);

/// A list if both sequences are.
Item chained(const Item& first, const Item& second);
TensorList part_of_list(Call& call, const TensorList& tensor_list, const Expr& start,
                        const Expr& count);
/// `position` is an integer of rank 0, and may count from the end.
Value element_at(Call& call, const TensorList& tensor_list, const Value& position);

/// The elements along a new axis 0. Where there are none, the extents that are not known come from
/// `stated`, or are 0.
Value stacked(Call& call, const TensorList& tensor_list, const std::vector<Dimension>& stated = {});
Value concatenated(Call& call, const TensorList& tensor_list, int axis);

}  // namespace plait::onnx
