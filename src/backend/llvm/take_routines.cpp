#include "backend/llvm/take_routines.hpp"

#include <llvm/BinaryFormat/ELF.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/error.hpp"

namespace plait::backend {
namespace {

namespace elf = ::llvm::ELF;

std::string_view elf_bytes(std::string_view file, std::size_t offset, std::size_t size) {
  if (offset > file.size() || size > file.size() - offset) fail("an object file ends too soon");
  return file.substr(offset, size);
}

template <class Record>
std::vector<Record> elf_records(std::string_view file, std::size_t offset, std::size_t count) {
  const std::string_view bytes = elf_bytes(file, offset, count * sizeof(Record));
  std::vector<Record> records(count);
  std::ranges::copy(bytes, reinterpret_cast<char*>(records.data()));
  return records;
}

template <class Record>
std::string_view elf_bytes(const std::vector<Record>& records) {
  return {reinterpret_cast<const char*>(records.data()), records.size() * sizeof(Record)};
}

/// An object file in memory, section by section.
class ElfFile {
 public:
  explicit ElfFile(std::string_view file)
      : header_(elf_records<elf::Elf64_Ehdr>(file, 0, 1).front()),
        sections_(elf_records<elf::Elf64_Shdr>(file, header_.e_shoff, header_.e_shnum)) {
    for (const elf::Elf64_Shdr& section : sections_) {
      const bool is_stored = section.sh_type != elf::SHT_NOBITS;
      contents_.push_back(is_stored ? elf_bytes(file, section.sh_offset, section.sh_size) : "");
    }
    const auto table = std::ranges::find(sections_, elf::SHT_SYMTAB, &elf::Elf64_Shdr::sh_type);
    if (table == sections_.end()) fail("an object file has no symbols");
    symbols_ = elf_records<elf::Elf64_Sym>(file, table->sh_offset,
                                           table->sh_size / sizeof(elf::Elf64_Sym));
    names_ = contents_.at(table->sh_link);
  }

  /// The symbols of the routines that it defines, each with its section.
  [[nodiscard]] std::vector<std::pair<std::string, std::size_t>> routines() const {
    std::vector<std::pair<std::string, std::size_t>> routines;
    for (const elf::Elf64_Sym& symbol : symbols_) {
      if (symbol.getType() != elf::STT_FUNC || symbol.st_shndx == elf::SHN_UNDEF) continue;
      const std::string_view name = names_.substr(symbol.st_name);
      routines.emplace_back(name.substr(0, name.find('\0')), symbol.st_shndx);
    }
    return routines;
  }

  void drop_section(std::size_t dropped) {
    for (std::size_t i = 0; i < sections_.size(); ++i) {
      const bool relocates_it =
          sections_[i].sh_type == elf::SHT_RELA && sections_[i].sh_info == dropped;
      if (i != dropped && !relocates_it) continue;
      sections_[i].sh_size = 0;
      contents_[i] = {};
    }
    for (elf::Elf64_Sym& symbol : symbols_) {
      if (symbol.st_shndx != dropped) continue;
      symbol.st_value = symbol.st_size = 0;
      if (symbol.getBinding() == elf::STB_LOCAL) continue;
      symbol.setBindingAndType(elf::STB_GLOBAL, elf::STT_NOTYPE);
      symbol.st_shndx = elf::SHN_UNDEF;
    }
  }

  [[nodiscard]] std::string write() const {
    std::string file(sizeof(header_), '\0');
    const auto append = [&](std::string_view bytes) {
      file.append(-file.size() % alignof(elf::Elf64_Shdr), '\0');
      file += bytes;
      return file.size() - bytes.size();
    };
    std::vector<elf::Elf64_Shdr> sections = sections_;
    for (std::size_t i = 1; i < sections.size(); ++i) {
      const bool has_symbols = sections[i].sh_type == elf::SHT_SYMTAB;
      sections[i].sh_offset = append(has_symbols ? elf_bytes(symbols_) : contents_[i]);
    }
    elf::Elf64_Ehdr header = header_;
    header.e_shoff = append(elf_bytes(sections));
    std::memcpy(file.data(), &header, sizeof(header));
    return file;
  }

 private:
  elf::Elf64_Ehdr header_;
  std::vector<elf::Elf64_Shdr> sections_;
  std::vector<std::string_view> contents_;
  std::vector<elf::Elf64_Sym> symbols_;
  std::string_view names_;
};

}  // namespace

std::string take_routines(std::string_view file, std::set<std::string>& wanted) {
  ElfFile object(file);
  const std::size_t wanted_before = wanted.size();
  for (const auto& [symbol, section] : object.routines()) {
    if (wanted.erase(symbol) == 0) object.drop_section(section);
  }
  return wanted.size() == wanted_before ? "" : object.write();
}

}  // namespace plait::backend
