#include <plait/narrow.hpp>

#include <array>
#include <utility>

#include "base/error.hpp"
#include "driver/model.hpp"
#include "driver/weights/weights.hpp"
#include "transform/narrow/narrow_weights.hpp"

namespace plait {

std::string_view to_string(WeightType type) {
  constexpr auto names = std::to_array<std::string_view>({"f16", "bf16", "i8", "i4"});
  return names.at(static_cast<std::size_t>(type));
}

Narrowed narrow_weights(const Model& model, const Narrowing& narrowing,
                        const CompileOptions& options) {
  const auto run = [&](const ir::Function& f, const std::vector<Array>& arguments) {
    const Model conversion = driver::make_model(f, driver::PortNames(f.parameters().size()),
                                                driver::PortNames(f.results().size()));
    return compile(conversion, options).run(arguments);
  };
  auto [contents, weights, error] =
      transform::narrow_weights(driver::contents_of(model), narrowing, run);
  return {driver::make_model(std::move(contents)), std::move(weights), error};
}

Narrowed narrow_weights(const Model& model, DType dtype, const CompileOptions& options) {
  for (const WeightType type : {WeightType::f16, WeightType::bf16, WeightType::i8}) {
    if (to_string(type) == to_string(dtype)) return narrow_weights(model, {type}, options);
  }
  fail("narrow_weights: the dtype must be f16, bf16 or i8, not {}", to_string(dtype));
}

}  // namespace plait
