#pragma once

// Sequences whose length or whose positions are known only at run time.

#include "formats/onnx/call.hpp"

namespace plait::onnx {

/// A list has nodes for each element, which a tensor list does not.
inline constexpr std::int64_t longest_list = 1024;

/// Whether it lacks an extent.
bool is_ragged(const Layout& layout);
Layout layout_of(const Value& x);
/// Throws `Undecided` if the ranks differ.
Layout common_layout(const Layout& a, const Layout& b);

/// `layout` must be common to the elements.
TensorList tensor_list_of(const Item& sequence, const Layout& layout);
/// For a sequence that is not an empty list.
TensorList tensor_list_of(const Item& sequence);
TensorList tensor_list_of(const Split& split);
/// The tensor list whose elements lie along axis 0 of `x`.
TensorList unstacked(const Value& x);

/// A list if both sequences are.
Item chained(const Item& first, const Item& second);
TensorList part_of_list(Call& call, const TensorList& tensor_list, const Expr& start,
                        const Expr& count);
/// `position`, which is an i64 of rank 0 and may count from the end, as a position from 0 with at
/// least `room` elements from there on.
Expr settle_position(Call& call, const Value& position, const Expr& length, int room);
Value element_at(Call& call, const TensorList& tensor_list, const Value& position);

/// The elements along a new axis 0. Where there are none, the extents that are not known come from
/// `stated`, or are 0.
Value stacked(Call& call, const TensorList& tensor_list, const std::vector<Dimension>& stated = {});
Value concatenated(Call& call, const TensorList& tensor_list, int axis);

}  // namespace plait::onnx
