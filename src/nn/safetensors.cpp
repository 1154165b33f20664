#include "formats/safetensors.hpp"

#include <nlohmann/json.hpp>
#include <plait/safetensors.hpp>

#include <algorithm>
#include <cstdlib>
#include <set>

#include "base/text.hpp"
#include "ir/build.hpp"
#include "tensor/make.hpp"

namespace plait {
namespace {

/// The metadata under this key are JSON: for each named tensor, the list of its axes.
constexpr const char* axes_key = "plait.axes";
using AxisNames = std::map<std::string, std::vector<std::string>>;

AxisNames read_axis_names(const Safetensors& file) {
  const auto text = file.metadata.find(axes_key);
  if (text == file.metadata.end()) return {};
  try {
    return nlohmann::json::parse(text->second).get<AxisNames>();
  } catch (const nlohmann::json::exception&) {
    fail("its metadata \"{}\" are not lists of axes", axes_key);
  }
}

/// Points at a tensor that is `name` at another depth, as when a whole `TrainState` was saved and
/// only its parameters are loaded. It prefers the one that is nearest in depth.
std::string depth_hint(const std::map<std::string, Tensor>& stored, const std::string& name) {
  const auto gap = [&](const std::string& other) {
    return std::abs(std::ranges::count(other, '.') - std::ranges::count(name, '.'));
  };
  const std::string* nearest = nullptr;
  for (const auto& [other, unused] : stored) {
    if (!other.ends_with("." + name) && !name.ends_with("." + other)) continue;
    if (nearest == nullptr || gap(other) < gap(*nearest)) nearest = &other;
  }
  if (nearest == nullptr) return "";
  return fmt::format(", but the file has \"{}\"; load it with a tree like the one that was saved",
                     *nearest);
}

Tensor to_tensor(const std::string& name, const Array& array,
                 const std::vector<std::string>& axis_names) {
  const std::vector<Axis> axes(axis_names.begin(), axis_names.end());
  const std::set<std::string> distinct(axis_names.begin(), axis_names.end());
  if (!axes.empty() && (axes.size() != array.shape().size() || distinct.size() != axes.size())) {
    fail("tensor \"{}\" has rank {}, but its axes are [{}]", name, array.shape().size(),
         join(axis_names, ", ", std::identity()));
  }
  return Tensor::from(array, axes);
}

/// `stored` with the axes of `like`, if it fits them.
std::optional<Tensor> arrange_like(const Tensor& stored, const Tensor& like) {
  if (stored.dtype() != like.dtype() || stored.rank() != like.rank()) return std::nullopt;
  ir::AxisList order = ir::axis_range(0, like.rank());
  if (!stored.axes().empty()) {
    for (std::size_t i = 0; i < like.axes().size(); ++i) {
      if (!stored.has(like.axes()[i])) return std::nullopt;
      order[i] = std::ranges::find(stored.axes(), like.axes()[i]) - stored.axes().begin();
    }
  }
  if (ir::pick(tensor::type_of(stored).shape, order) != tensor::type_of(like).shape) {
    return std::nullopt;
  }
  if (stored.axes() == like.axes()) return stored;
  if (std::ranges::is_sorted(order)) return Tensor::from(stored.to_array(), like.axes());
  return tensor::make_tensor({stored}, like.axes(), Where::current(),
                             [&](const tensor::Values& x) { return ir::permute(x[0], order); });
}

/// Whether `like[index]` is the `skipped` of a `TrainState`. States that were saved before there
/// was one counted every step for every parameter.
bool is_count_of_skips(const NamedTensors& like, std::size_t index) {
  constexpr std::string_view field = "skipped";
  const auto& [name, x] = like[index];
  return index > 0 && name.ends_with(field) && x.dtype() == DType::i64 && x.rank() == 1 &&
         like[index - 1].first == name.substr(0, name.size() - field.size()) + "steps";
}

}  // namespace

void detail::save_tensors(const std::filesystem::path& path, const NamedTensors& tensors) {
  std::vector<Tensor> all;
  for (const auto& [name, tensor] : tensors) all.push_back(tensor);
  evaluate(all);

  Safetensors file;
  AxisNames axis_names;
  for (const auto& [name, tensor] : tensors) {
    file.arrays.emplace_back(name, tensor.to_array());
    for (const Axis& axis : tensor.axes()) axis_names[name].emplace_back(axis.name());
  }
  try {
    if (!axis_names.empty()) file.metadata[axes_key] = nlohmann::json(axis_names).dump();
  } catch (const nlohmann::json::type_error&) {
    fail("{}: a name is not valid UTF-8", path.string());
  }
  write_safetensors(path, file);
}

std::map<std::string, Tensor> load_safetensors(const std::filesystem::path& path) {
  const Safetensors file = read_safetensors(path);
  try {
    AxisNames axis_names = read_axis_names(file);
    std::map<std::string, Tensor> tensors;
    for (const auto& [name, array] : file.arrays) {
      tensors.emplace(name, to_tensor(name, array, axis_names[name]));
    }
    return tensors;
  } catch (const Error& error) {
    fail("{}: {}", path.string(), error.what());
  }
}

std::vector<Tensor> detail::load_tensors(const std::filesystem::path& path,
                                         const NamedTensors& like) {
  std::map<std::string, Tensor> stored = load_safetensors(path);
  std::vector<Tensor> tensors;
  for (const auto& [name, wanted] : like) {
    const auto found = stored.extract(name);
    if (!found && is_count_of_skips(like, tensors.size())) {
      const std::vector<std::int64_t> none(wanted.shape()[0].extent.value(), 0);
      tensors.push_back(Tensor::from(none, wanted.shape()));
      continue;
    }
    if (!found)
      fail("{}: tensor \"{}\" is missing{}", path.string(), name, depth_hint(stored, name));
    const std::optional<Tensor> arranged = arrange_like(found.mapped(), wanted);
    if (!arranged) {
      fail("{}: tensor \"{}\" is {}, but {} is wanted", path.string(), name,
           tensor::type_text(found.mapped()), tensor::type_text(wanted));
    }
    tensors.push_back(*arranged);
  }
  if (!stored.empty()) {
    fail("{}: tensor \"{}\" has no place in the tree", path.string(), stored.begin()->first);
  }
  return tensors;
}

}  // namespace plait
