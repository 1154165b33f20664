#include <plait/tree.hpp>

#include <algorithm>

#include "base/error.hpp"

namespace plait::detail {

std::vector<Tensor> Leaves::tensors() const {
  std::vector<Tensor> tensors;
  tensors.reserve(pointers_.size());
  for (const Tensor* tensor : pointers_) tensors.push_back(*tensor);
  return tensors;
}

NamedTensors Leaves::named_tensors() const {
  NamedTensors tensors;
  for (std::size_t i = 0; i < paths_.size(); ++i) tensors.emplace_back(paths_[i], *pointers_[i]);
  return tensors;
}

std::vector<LeftOut> Leaves::left_out() const {
  std::vector<LeftOut> all;
  all.reserve(partial_.size());
  for (const auto& [path, object, gaps] : partial_) {
    all.push_back({path, left_out_bytes(object, *gaps)});
  }
  return all;
}

void Leaves::assign(std::vector<Tensor> tensors) const {
  if (tensors.size() != pointers_.size()) {
    fail("the tree holds {} tensors, but {} were given", pointers_.size(), tensors.size());
  }
  for (std::size_t i = 0; i < tensors.size(); ++i) *pointers_[i] = std::move(tensors[i]);
}

void Leaves::clear() const {
  for (Tensor* tensor : pointers_) *tensor = {};
}

std::string_view Leaves::next_name(std::string_view& names) const {
  if (!with_paths_) return {};
  names.remove_prefix(names.find_first_not_of(", "));
  std::string_view name = names.substr(0, names.find_first_of(", "));
  names.remove_prefix(name.size());
  if (name.ends_with('_')) name.remove_suffix(1);
  return name;
}

void Leaves::add_tensor(Tensor& tensor) {
  pointers_.push_back(&tensor);
  if (with_paths_) paths_.push_back(path_);
}

void Leaves::note_bytes(const void* bytes, std::size_t count) {
  structure_.append(static_cast<const char*>(bytes), count);
}

void Leaves::note_unlisted(std::span<const std::byte> object, const Gaps& gaps) {
  if (with_paths_ && !gaps.value_bits.empty()) partial_.push_back({path_, object, &gaps});
  if (gaps.may_point) unlisted_.reset();
  if (!unlisted_) return;
  for (const std::size_t offset : gaps.offsets) *unlisted_ += static_cast<char>(object[offset]);
}

void Leaves::note_count(std::size_t count) { note_bytes(&count, sizeof count); }

void Leaves::note(std::string_view text) {
  note_count(text.size());
  structure_ += text;
}

void Leaves::note(const Axis& axis) { note(axis.name()); }
void Leaves::note(const AxisRef& axis) { add(axis.axis).add(axis.position); }
void Leaves::note(const Size& size) { note(std::string_view(to_string(size))); }
void Leaves::note(const Dim& dim) { add(dim.axis).add(dim.extent); }

void Leaves::note(const Axes& axes) {
  note_count(axes.size());
  for (const AxisRef& axis : axes) note(axis);
}

void Leaves::note(const Shape& shape) {
  note_count(shape.size());
  for (const Dim& dim : shape) note(dim);
}

std::vector<Tensor> matching_tensors(const Leaves& tree, const Leaves& other) {
  const NamedTensors expected = tree.named_tensors();
  const NamedTensors found = other.named_tensors();
  const auto path = &NamedTensors::value_type::first;
  const auto [left, right] = std::ranges::mismatch(expected, found, {}, path, path);
  if (left != expected.end() || right != found.end()) {
    const auto text = [](auto place, const NamedTensors& tensors) {
      return place == tensors.end() ? "nothing more" : fmt::format("\"{}\"", place->first);
    };
    fail("the trees do not match: expected {}, but got {}", text(left, expected),
         text(right, found));
  }
  return other.tensors();
}

}  // namespace plait::detail
