#pragma once

// When an argument of `jit` is packed.
//
// A call packs its weight arguments itself, until some come again unchanged. Then the function is
// compiled once more, as a *variant* that takes those as weights, and their values are packed once.
// A pack serves every call that has all its values, and is freed with the first of them. Other
// values for the same arguments need another pack, but no other variant.
// The parts of narrow tensors are weights for certain, so those are packed at their first call.

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "tensor/lazy/history.hpp"
#include "tensor/lazy/program.hpp"

namespace plait::tensor {

/// A function of `jit`, ready to run. Many threads may run it at once.
class PackingProgram {
 public:
  /// The results at the `updated` positions overwrite their arguments. The arguments at the
  /// positions `parts` belong to narrow tensors.
  PackingProgram(std::shared_ptr<const ir::Function> f, CompileOptions options,
                 const std::vector<int>& updated, const std::vector<int>& differentiated,
                 const std::vector<int>& parts);

  /// `arguments` are the values of `cells`, or for updated ones perhaps copies.
  std::vector<Array> run(const Cells& cells, const std::vector<Array>& arguments);

 private:
  /// For each of `weights_`, the id of its value; or 0, to leave it out.
  using Ids = std::vector<std::uint64_t>;

  struct Variant {
    /// Only which are 0 counts.
    Ids weights;
    Preparer preparer;
  };
  struct Packed {
    Ids values;
    std::shared_ptr<Pack> pack;
    /// The calls that it would have served since it expired.
    int missed = 0;
  };

  /// For the calls that pack their arguments themselves. It is compiled when the first one comes.
  const Program& plain();
  /// Null if the call is to pack its arguments itself.
  std::shared_ptr<const Program> find_or_pack(const Cells& cells,
                                              const std::vector<Array>& arguments);
  /// Notes the values of a call, and gives those that a recent one has had too.
  Ids repeated(const Ids& given);
  /// Null if there is none, and it is too soon to compile one.
  const Variant* variant_for(const Ids& wanted);
  std::shared_ptr<const Program> pack(const Variant& variant, const Cells& cells,
                                      const std::vector<Array>& arguments);
  [[nodiscard]] std::size_t bytes_of(const Ids& ids) const;

  std::shared_ptr<const ir::Function> function_;
  CompileOptions options_;
  std::vector<driver::InPlace> in_place_;
  std::mutex plain_mutex_;
  std::optional<Program> plain_;
  /// The positions of the arguments that are worth packing once, and their sizes.
  std::vector<int> weights_;
  std::vector<std::size_t> weight_bytes_;
  std::vector<bool> is_part_;

  /// Guards all below. It is held while packing, so that threads with the same weights wait for
  /// one.
  std::mutex mutex_;
  std::deque<Ids> recent_calls_;
  /// What `repeated` gave last, and how often it had given that just before.
  Ids last_repeated_;
  std::int64_t streak_ = 0;
  /// The streak that it takes to replace a pack with one that shares most of its values.
  std::int64_t patience_ = 2;
  /// The calls that are yet to ask for a new variant before it is compiled.
  std::int64_t calls_to_wait_ = 0;
  std::deque<Variant> variants_;
  std::vector<Packed> packs_;
};

}  // namespace plait::tensor
