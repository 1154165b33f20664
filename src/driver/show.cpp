#include <plait/executable.hpp>

#include "driver/compile.hpp"
#include "driver/model.hpp"

namespace plait {

std::string show(const Model& model, Stage stage, const CompileOptions& options) {
  const ir::Function& function = model.state().function();
  const driver::Options settings = driver::options_of(options);
  switch (stage) {
    case Stage::graph: return to_string(function);
    case Stage::optimized: return to_string(driver::prepare(function, settings));
    case Stage::loops: return to_string(driver::lower(function, settings));
    default: return backend::generate_assembly(driver::lower(function, settings), settings.target);
  }
}

}  // namespace plait
