#include <plait/narrow.hpp>

#include <utility>

#include "driver/model.hpp"
#include "driver/weights/weights.hpp"
#include "transform/narrow/narrow_weights.hpp"

namespace plait {

Narrowed narrow_weights(const Model& model, DType dtype, const CompileOptions& options) {
  const auto run = [&](const ir::Function& f, const std::vector<Array>& arguments) {
    const Model conversion = driver::make_model(f, driver::PortNames(f.parameters().size()),
                                                driver::PortNames(f.results().size()));
    return compile(conversion, options).run(arguments);
  };
  auto [contents, weights, error] =
      transform::narrow_weights(driver::contents_of(model), dtype, run);
  return {driver::make_model(std::move(contents)), std::move(weights), error};
}

}  // namespace plait
