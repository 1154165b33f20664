#include "driver/session/feedbacks.hpp"

#include <algorithm>
#include <cstring>

#include "base/dtype.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "driver/model.hpp"

namespace plait::driver {
namespace {

std::string port_type(const Port& port) {
  return fmt::format("{}[{}]", to_string(port.dtype),
                     join(port.shape, ", ", [](const Extent& extent) { return extent.text; }));
}

/// The extent that the arrays `given` for `ports` have for each symbol. The first array decides.
std::map<std::string, std::int64_t> given_extents(const std::vector<Port>& ports,
                                                  const std::vector<Array>& given) {
  std::map<std::string, std::int64_t> known;
  for (std::size_t i = 0; i < given.size(); ++i) {
    const std::size_t rank = std::min(ports[i].shape.size(), given[i].shape().size());
    for (std::size_t axis = 0; axis < rank; ++axis) {
      known.emplace(ports[i].shape[axis].text, given[i].shape()[axis]);
    }
  }
  return known;
}

/// Whether a state has the same extent along `axis` after a call as before it.
bool stays(const Port& input, const Port& output, std::size_t axis) {
  return axis < output.shape.size() && output.shape[axis].text == input.shape[axis].text;
}

/// The name of the input that `kept` pairs `output` with, if it does.
std::optional<std::string> paired_input(const Kept& kept, const std::string& output) {
  if (output == kept.output) return kept.input;
  const std::size_t star = kept.output.find('*');
  const std::size_t input_star = kept.input.find('*');
  if (star == std::string::npos || input_star == std::string::npos ||
      output.size() + 1 < kept.output.size() || !output.starts_with(kept.output.substr(0, star)) ||
      !output.ends_with(kept.output.substr(star + 1))) {
    return std::nullopt;
  }
  const std::size_t length = output.size() + 1 - kept.output.size();
  return std::string(kept.input).replace(input_star, 1, output, star, length);
}

void require_pair_fits(const Port& output, const Port& input, bool is_typed) {
  const auto may_be_equal = [](const Extent& a, const Extent& b) {
    return !a.size || !b.size || a.size == b.size;
  };
  if (is_typed && (output.dtype != input.dtype ||
                   !std::ranges::equal(output.shape, input.shape, may_be_equal))) {
    fail(R"(output "{}" is {}, and cannot be kept as input "{}", which is {})", output.name,
         port_type(output), input.name, port_type(input));
  }
}

}  // namespace

std::string port_names(const std::vector<Port>& ports) {
  return ports.empty() ? "none"
                       : join(ports, ", ", [](const Port& port) { return '"' + port.name + '"'; });
}

std::vector<Feedback> find_feedbacks(const Model& model, const std::vector<Kept>& kept) {
  const std::vector<Port>& inputs = model.inputs();
  const std::vector<Port>& outputs = model.outputs();
  std::vector<Feedback> feedbacks;
  const auto add = [&](int result, const std::string& name) {
    const auto input = std::ranges::find(inputs, name, &Port::name);
    if (input == inputs.end()) {
      fail(R"(there is no input "{}" to keep "{}" as; the model has {})", name,
           outputs[result].name, port_names(inputs));
    }
    const auto parameter = static_cast<int>(input - inputs.begin());
    if (std::ranges::count(feedbacks, result, &Feedback::result) > 0) {
      fail("output \"{}\" is kept twice", outputs[result].name);
    }
    if (std::ranges::count(feedbacks, parameter, &Feedback::parameter) > 0) {
      fail("two outputs are kept as input \"{}\"", name);
    }
    // Without a graph, an output has only the type that the file states, if any.
    require_pair_fits(outputs[result], *input, model.state().graph.has_value());
    feedbacks.push_back({parameter, result});
  };
  for (const Kept& pair : kept) {
    const std::size_t before = feedbacks.size();
    for (int i = 0; i < std::ssize(outputs); ++i) {
      if (const auto input = paired_input(pair, outputs[i].name)) add(i, *input);
    }
    if (feedbacks.size() > before) continue;
    fail(R"(there is no output "{}" to keep as "{}"; the model has {})", pair.output, pair.input,
         port_names(outputs));
  }
  std::ranges::sort(feedbacks, {}, &Feedback::parameter);
  return feedbacks;
}

void require_fit(const Port& input, const Array& value) {
  const auto allows = [](const Extent& extent, std::int64_t size) {
    return extent.size.value_or(size) == size;
  };
  if (value.dtype() != input.dtype || !std::ranges::equal(input.shape, value.shape(), allows)) {
    fail("state \"{}\" must be {}, but got {}", input.name, port_type(input), type_text(value));
  }
}

Port with_required_extents(Port input, const ir::Value& parameter, const ir::Function& f) {
  for (const ir::Check& check : f.effects().checks) {
    if (check.relation != ir::Check::Relation::equal) continue;
    for (int axis = 0; axis < parameter.rank(); ++axis) {
      const ir::Expr& extent = parameter.shape()[axis];
      if (check.left == extent && check.right.constant())
        input.shape[axis].size = check.right.constant();
      if (check.right == extent && check.left.constant())
        input.shape[axis].size = check.left.constant();
    }
  }
  return input;
}

Array first_state(const Port& input, const Port& output, const std::vector<Port>& ports,
                  const std::vector<Array>& given) {
  std::map<std::string, std::int64_t> known = given_extents(ports, given);
  std::vector<std::int64_t> shape;
  for (const Extent& extent : input.shape) {
    const int otherwise = stays(input, output, shape.size()) ? 1 : 0;
    shape.push_back(extent.size.value_or(known.emplace(extent.text, otherwise).first->second));
  }
  Array zeros = Array::allocate(input.dtype, shape);
  std::memset(zeros.data(), 0, zeros.bytes());
  return zeros;
}

std::optional<Extent> conflicting_extent(const Port& input, const Port& output, const Array& state,
                                         const std::vector<Port>& ports,
                                         const std::vector<Array>& given) {
  const auto has_rank = [](const Port& port, const Array& array) {
    return port.shape.size() == array.shape().size();
  };
  if (!has_rank(input, state) || !std::ranges::equal(ports, given, has_rank)) return std::nullopt;
  const std::map<std::string, std::int64_t> known = given_extents(ports, given);
  for (std::size_t axis = 0; axis < input.shape.size(); ++axis) {
    if (input.shape[axis].size || !stays(input, output, axis)) continue;
    const auto found = known.find(input.shape[axis].text);
    if (found != known.end() && found->second != state.shape()[axis]) {
      return Extent{state.shape()[axis], found->first};
    }
  }
  return std::nullopt;
}

}  // namespace plait::driver
