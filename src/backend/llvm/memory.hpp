#pragma once

#include <unordered_map>
#include <vector>

#include "backend/llvm/indices.hpp"
#include "loop/program.hpp"

namespace plait::backend {

/// Stack memory that lasts for the whole of the function that `ir` is in.
llvm::AllocaInst* allocate_on_stack(IrBuilder& ir, llvm::Type* type);

/// The buffers of one routine, and all access to them. A null mask has every lane on.
class Memory {
 public:
  Memory(IrBuilder& ir, Indices& indices) : ir_(ir), indices_(indices) {}

  void bind(const loop::Buffer& buffer, llvm::Value* start);
  /// Tells LLVM that what is written through one of `buffers` is reached through no other.
  void declare_disjoint(const std::vector<loop::Buffer>& buffers);
  void alias(const loop::Buffer& buffer, const loop::Address& start);

  llvm::Value* pointer(const loop::Address& address, int lane = 0);
  llvm::Value* load(const loop::Address& address, int lanes, llvm::Value* mask);
  void store(const loop::Address& address, llvm::Value* value, llvm::Value* mask);
  void prefetch(const loop::Prefetch& hint);

 private:
  struct Region {
    llvm::Value* start = nullptr;
    llvm::AAMDNodes aliasing;
  };

  struct Place {
    llvm::Value* start;
    llvm::Type* element;
    sym::Expr terms;
    int lane;

    bool operator==(const Place&) const = default;
  };
  struct PlaceHash {
    std::size_t operator()(const Place& place) const {
      return llvm::hash_combine(place.start, place.terms.hash(), place.lane);
    }
  };

  llvm::Value* load_lanes(const loop::Address& address, int lanes, llvm::Value* mask);
  llvm::Value* load_contiguous(const loop::Address& address, int lanes, llvm::Value* mask);
  llvm::Value* load_broadcast(const loop::Address& address, int lanes, llvm::Value* mask);
  llvm::Value* load_contiguous_or_broadcast(const loop::Address& address, const sym::Expr& stride,
                                            int lanes, llvm::Value* mask);
  /// Lanes that lie close together in a constant pattern, by whole loads and a shuffle; else null.
  llvm::Value* load_shuffled(const loop::Address& address, int lanes, llvm::Value* mask);
  /// Reads `count` elements from the place of `lane`, or zeros where the scalar `mask` is false.
  llvm::Value* read(const loop::Address& address, int lane, int count, llvm::Value* mask);
  void store_lanes(const loop::Address& address, llvm::Value* value, llvm::Value* mask);

  llvm::Value* zeros();
  llvm::Value* annotate(const loop::Address& address, llvm::Instruction* access) const;

  IrBuilder& ir_;
  Indices& indices_;
  std::unordered_map<int, Region> regions_;
  /// The pointers so far, and the block and the count of rebindings that they are good for.
  std::unordered_map<Place, llvm::Value*, PlaceHash> places_;
  std::pair<llvm::BasicBlock*, int> places_made_;
  /// Where the stores of masked-off lanes go.
  llvm::Value* discard_ = nullptr;
};

}  // namespace plait::backend
