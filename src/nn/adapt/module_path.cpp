#include "nn/adapt/module_path.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <sstream>
#include <vector>

namespace plait::adapt {
namespace {

/// The exporter repeats the name of a `Sequential` in those of its layers. The last part is the op.
std::string path_of_node(const std::string& label) {
  if (!label.starts_with('/')) return "";
  std::vector<std::string> parts;
  std::istringstream text(label.substr(1));
  for (std::string part; getline(text, part, '/');) {
    if (!parts.empty() && part.starts_with(parts.back() + ".")) parts.pop_back();
    parts.push_back(part);
  }
  if (!parts.empty()) parts.pop_back();
  return fmt::format("{}", fmt::join(parts, "."));
}

/// The readers of a weight list the dynamo exporter's modules beside its nodes.
std::string noted_module(const Weight& weight, const std::string& label) {
  if (!label.starts_with("node_") || !weight.provenance) return "";
  std::vector<std::string> modules;
  for (const std::string& reader : weight.provenance->readers) {
    if (!reader.starts_with("node_") && !weight.name.starts_with(reader + ".")) {
      modules.push_back(reader);
    }
  }
  return modules.empty() ? "" : modules.front();
}

}  // namespace

std::string module_path(const Weight& weight, const std::string& label, bool is_shared) {
  // Quantizers add to the name, as in "fc.weight_quantized".
  std::string stem = weight.name.substr(0, weight.name.rfind(".weight"));
  if (weight.name.ends_with(".weight") && !is_shared) return stem;
  for (const std::string& path : {path_of_node(label), noted_module(weight, label)}) {
    if (!path.empty()) return path;
  }
  return stem;
}

}  // namespace plait::adapt
