#include "graph/c_function.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <mutex>
#include <vector>

#include "base/error.hpp"
#include "base/overloaded.hpp"

namespace plait::graph {
namespace {

plait_buffer buffer_of(const Array& array) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the names are literals.
  const char* dtype = to_string(array.dtype()).data();
  return {const_cast<void*>(array.data()), dtype, array.shape().size(), array.shape().data(),
          array.size()};
}

std::vector<plait_buffer> buffers_of(const std::vector<Array>& arrays) {
  std::vector<plait_buffer> buffers;
  buffers.reserve(arrays.size());
  for (const Array& array : arrays) buffers.push_back(buffer_of(array));
  return buffers;
}

Array aligned(const Array& array) {
  const auto address = reinterpret_cast<std::uintptr_t>(array.data());
  return address % byte_size(array.dtype()) == 0 ? array : array.copy();
}

/// One after the other, each with a zero after it.
Array bytes_of(const std::vector<std::string>& texts) {
  std::vector<std::uint8_t> bytes;
  for (const std::string& text : texts) {
    bytes.insert(bytes.end(), text.begin(), text.end());
    bytes.push_back(0);
  }
  return Array::from(bytes, {std::ssize(bytes)});
}

class CFunction {
 public:
  CFunction(plait_function function, void* context, const ir::Attributes& attributes)
      : function_(function), context_(context) {
    const auto as_array = Overloaded{
        [](const Array& array) { return aligned(array); },
        [](const std::string& text) { return bytes_of({text}); },
        [](const std::vector<std::string>& texts) { return bytes_of(texts); },
    };
    attributes_.reserve(attributes.size());
    for (const auto& [name, value] : attributes) {
      attributes_.emplace_back(name, std::visit(as_array, value));
    }
  }

  void operator()(const std::vector<Array>& operands, std::vector<Array>& results) const {
    std::vector<Array> usable(operands.size());
    std::ranges::transform(operands, usable.begin(), aligned);
    const std::vector<plait_buffer> inputs = buffers_of(usable);
    const std::vector<plait_buffer> outputs = buffers_of(results);
    std::vector<plait_attribute> attributes;
    attributes.reserve(attributes_.size());
    for (const auto& [name, value] : attributes_) {
      attributes.push_back({name.c_str(), buffer_of(value)});
    }
    const plait_call call = {inputs.size(),  inputs.data(),     outputs.size(),
                             outputs.data(), attributes.size(), attributes.data()};
    const int status = function_(context_, &call);
    if (status != 0) fail("its function failed with status {}", status);
  }

  /// The settings are compared by their bytes, since large ones are copied on the way here.
  bool operator==(const CFunction& other) const {
    const auto same = [](const auto& left, const auto& right) {
      const Array& a = left.second;
      const Array& b = right.second;
      return left.first == right.first && a.dtype() == b.dtype() && a.shape() == b.shape() &&
             (a.size() == 0 || std::memcmp(a.data(), b.data(), a.bytes()) == 0);
    };
    return function_ == other.function_ && context_ == other.context_ &&
           std::ranges::equal(attributes_, other.attributes_, same);
  }

 private:
  plait_function function_;
  void* context_;
  NamedArrays attributes_;
};

}  // namespace

std::shared_ptr<const ir::Native> native_of(plait_function function, void* context,
                                            const ir::Attributes& attributes) {
  static std::mutex mutex;
  static std::vector<std::weak_ptr<const ir::Native>> made;
  CFunction wanted(function, context, attributes);
  const std::lock_guard lock(mutex);
  std::erase_if(made, [](const auto& entry) { return entry.expired(); });
  for (const auto& entry : made) {
    std::shared_ptr<const ir::Native> native = entry.lock();
    if (native && *native->target<CFunction>() == wanted) return native;
  }
  auto native = std::make_shared<const ir::Native>(std::move(wanted));
  made.push_back(native);
  return native;
}

}  // namespace plait::graph
