#include "nn/training/data/dataset.hpp"

#include "base/error.hpp"
#include "nn/training/data/fingerprint.hpp"

namespace plait::training {
namespace {

template <class Action>
auto in_part(const std::string& name, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    if (name.empty()) throw;
    fail("{}: {}", name, error.what());
  }
}

}  // namespace

Dataset::Dataset(const std::vector<Examples>& parts, const std::string& role, Intake intake)
    : intake_(std::move(intake)) {
  for (const Examples& source : parts) {
    std::string name = fmt::format("{}[{}]", role, parts_.size());
    if (parts.size() == 1) name = role == "data" ? "" : role;
    if (const auto* path = std::get_if<std::filesystem::path>(&source)) name = path->string();
    parts_.push_back({name, source});
  }
}

const std::vector<Array>& Dataset::open(std::size_t position) {
  Part& part = parts_[position];
  if (!part.arrays.empty()) return part.arrays;
  close();
  auto* const path = std::get_if<std::filesystem::path>(&part.source);
  const NamedArrays data = path != nullptr ? read_examples(*path, intake_, notes_)
                                           : std::exchange(std::get<NamedArrays>(part.source), {});
  // The program may change its folder before the next epoch.
  if (path != nullptr) *path = absolute(*path);
  std::vector<Array> arrays =
      in_part(part.name, [&] { return checked_examples(data, intake_, notes_); });

  Fingerprint contents;
  for (const Array& array : arrays) contents.add(array);
  if (!part.fingerprint.empty() && part.fingerprint != contents.text()) {
    fail("{}: the archive has changed since the run began", part.name);
  }
  part.fingerprint = contents.text();
  part.shapes = shapes_of(arrays);
  return part.arrays = std::move(arrays);
}

void Dataset::close() {
  for (Part& part : parts_) {
    if (std::holds_alternative<std::filesystem::path>(part.source)) part.arrays.clear();
  }
}

void Dataset::check_each(const std::function<void(const std::vector<Array>&)>& check) {
  for (std::size_t i = 0; i < size(); ++i) {
    const std::vector<Array>& arrays = open(i);
    in_part(parts_[i].name, [&] { check(arrays); });
  }
}

std::string Dataset::fingerprint() const {
  if (size() == 1) return parts_.front().fingerprint;
  Fingerprint all;
  for (const Part& part : parts_) all.add(part.fingerprint);
  return all.text();
}

}  // namespace plait::training
