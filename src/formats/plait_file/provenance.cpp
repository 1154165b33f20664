#include "formats/plait_file/provenance.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "formats/plait_file/value_reader.hpp"
#include "formats/plait_file/value_writer.hpp"

namespace plait::plait_file {
namespace {

/// In the order of `Provenance::Kind`.
constexpr auto provenance_kinds =
    std::to_array<std::string_view>({"unknown", "parameter", "constant"});

Provenance read_provenance(const JsonPlace& item) {
  const auto* const kind = std::ranges::find(provenance_kinds, item["kind"].string());
  if (kind == provenance_kinds.end()) {
    item["kind"].reject("expected unknown, parameter or constant, not {}", item["kind"].string());
  }
  Provenance provenance = {.kind = static_cast<Provenance::Kind>(kind - provenance_kinds.begin())};
  for (const JsonPlace& path : item["readers"].items()) {
    provenance.readers.push_back(read_text(path));
  }
  return provenance;
}

}  // namespace

std::optional<std::string> encode_provenance(const std::vector<Weight>& weights) {
  ValueWriter value({}, {});
  std::vector<std::string> items;
  for (const Weight& weight : weights) {
    if (!weight.provenance || !is_float(weight.value.dtype())) continue;
    const auto kind = static_cast<std::size_t>(weight.provenance->kind);
    items.push_back(object_of({{"name", value(weight.name)},
                               {"kind", json_string(provenance_kinds.at(kind))},
                               {"readers", value(weight.provenance->readers)}}));
  }
  return items.empty() ? std::nullopt : std::optional(lines_of(items));
}

void decode_provenance(std::string_view text, std::vector<Weight>& weights) {
  std::map<std::string, Provenance> by_name;
  for (const JsonPlace& item : JsonPlace(text, "the provenance", 8).items()) {
    by_name.emplace(read_text(item["name"]), read_provenance(item));
  }
  for (Weight& weight : weights) {
    if (auto entry = by_name.extract(weight.name)) weight.provenance = std::move(entry.mapped());
  }
}

}  // namespace plait::plait_file
