#include "backend/llvm/x86/opcodes.hpp"

#include <llvm/ADT/Sequence.h>
#include <llvm/ADT/SmallString.h>

#include <memory>
#include <optional>
#include <string>

#include "backend/llvm/c_api.hpp"
#include "backend/llvm/triple.hpp"

namespace plait::backend::x86 {
namespace {

/// The table has the pseudo-instructions first, and then the real ones by their names.
std::optional<unsigned> search(llvm::StringRef name) {
  const llvm::MCInstrInfo& table = instruction_table();
  const auto all = llvm::seq(table.getNumOpcodes());
  const auto found = llvm::partition_point(all, [&](unsigned opcode) {
    return table.get(opcode).isPseudo() || table.getName(opcode) < name;
  });
  if (found == all.end() || table.getName(*found) != name) return std::nullopt;
  return *found;
}

/// Plait spells instructions as LLVM 22 does. In LLVM 19, some names call a mask register "r",
/// leave out the "i" of an immediate, or have a small "x": "KANDQkk" is "KANDQrr" there, and
/// "VINSERTF64X4Zrri" is "VINSERTF64x4Zrr".
std::string older_spelling(llvm::StringRef name) {
  const llvm::StringRef stem = name.rtrim("rki");
  const llvm::StringRef operands = name.drop_front(stem.size());
  std::string older = stem.str();
  if (const std::size_t at = older.find("X4"); at != std::string::npos) older[at] = 'x';
  if (operands == "ki") return older + "ri";
  if (llvm::is_contained({"kk", "kr", "rk", "rri"}, operands)) return older + "rr";
  return name.str();
}

}  // namespace

const llvm::Target& architecture() {
  start_llvm();
  std::string error;
  return *llvm::TargetRegistry::lookupTarget(TripleArgument(triple), error);
}

const llvm::MCInstrInfo& instruction_table() {
  static const llvm::MCInstrInfo* const table = architecture().createMCInstrInfo();
  return *table;
}

bool overwrites_source(unsigned opcode) {
  return instruction_table().get(opcode).getOperandConstraint(1, llvm::MCOI::TIED_TO) == 0;
}

unsigned Opcodes::operator()(const llvm::Twine& name) {
  llvm::SmallString<32> room;
  const llvm::StringRef text = name.toStringRef(room);
  unsigned& opcode = known_[text];
  if (opcode != 0) return opcode;
  std::optional<unsigned> found = search(text);
  if (!found) found = search(older_spelling(text));
  if (!found) throw Declined{"no " + text.str()};
  return opcode = *found;
}

const char* Opcodes::width(int bytes) const {
  if (!has_avx512_) return bytes == 32 ? "Y" : "";
  if (bytes == 64) return "Z";
  return bytes == 32 ? "Z256" : "Z128";
}

void Opcodes::fold(Instruction& instruction, const Address& address, const char* suffix) {
  const auto [before, after] = instruction_table().getName(instruction.opcode).rsplit('r');
  instruction.opcode = (*this)(before + "m" + suffix + after);
  instruction.sources.pop_back();
  instruction.address = address;
}

void Opcodes::reorder_multiply_add(Instruction& instruction, llvm::StringRef form) {
  const auto [before, after] = instruction_table().getName(instruction.opcode).split("231");
  instruction.opcode = (*this)(before + form + after);
  auto& sources = instruction.sources;
  std::swap(sources[0], sources[1]);
  if (form == "213") std::swap(sources[1], sources[2]);
  instruction.symmetry = form == "213" ? Symmetry::commutes : Symmetry::fixed;
}

bool commute(Instruction& instruction) {
  auto& sources = instruction.sources;
  if (instruction.symmetry == Symmetry::multiply_add && sources.size() == 3) {
    std::swap(sources[1], sources[2]);
    return true;
  }
  if (instruction.symmetry == Symmetry::commutes && sources.size() >= 2) {
    std::swap(sources[0], sources[1]);
    return true;
  }
  if (instruction.symmetry != Symmetry::choice || sources.size() != 2) return false;
  std::swap(sources[0], sources[1]);
  instruction.immediate = instruction.immediate.value_or(0) ^ 1;
  return true;
}

}  // namespace plait::backend::x86
