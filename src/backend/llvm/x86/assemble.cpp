#include "backend/llvm/x86/assemble.hpp"

#include <llvm/BinaryFormat/ELF.h>
#include <llvm/MC/MCAsmBackend.h>
#include <llvm/MC/MCAsmInfo.h>
#include <llvm/MC/MCCodeEmitter.h>
#include <llvm/MC/MCContext.h>
#include <llvm/MC/MCExpr.h>
#include <llvm/MC/MCInst.h>
#include <llvm/MC/MCInstPrinter.h>
#include <llvm/MC/MCObjectFileInfo.h>
#include <llvm/MC/MCObjectWriter.h>
#include <llvm/MC/MCRegisterInfo.h>
#include <llvm/MC/MCSectionELF.h>
#include <llvm/MC/MCStreamer.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/MCTargetOptions.h>
#include <llvm/Support/FormattedStream.h>

#include <memory>

#include "backend/llvm/c_api.hpp"
#include "backend/llvm/triple.hpp"
#include "backend/llvm/x86/opcodes.hpp"

namespace plait::backend::x86 {
namespace {

using llvm::MCOperand;
using Reference = llvm::MCSymbolRefExpr;

constexpr std::uint64_t cache_line_bytes = 64;

template <class Object>
std::unique_ptr<Object> unique(Object* object) {
  return std::unique_ptr<Object>(object);
}

#if LLVM_VERSION_MAJOR >= 21
using OwnedPrinter = std::unique_ptr<llvm::MCInstPrinter>;
auto relocation_named(const llvm::MCAsmInfo& syntax, const char* name) {
  return syntax.getSpecifierForName(name).value();
}
#else
using OwnedPrinter = llvm::MCInstPrinter*;
auto relocation_named(const llvm::MCAsmInfo&, const char* name) {
  return Reference::getVariantKindForName(name);
}
#endif

/// What the assembler knows of x86. It never changes, so all threads share it.
struct Tables {
  Tables() {
    for (const llvm::MCRegisterClass& members : registers->regclasses()) {
      auto& by_encoding = by_class.emplace_back();
      for (const llvm::MCPhysReg member : members) {
        const llvm::StringRef name = registers->getName(member);
        if (name == "RIP") instruction_pointer = member;
        // These have the encodings of other registers of their classes.
        if (name.ends_with("IP") || name.ends_with("H")) continue;
        by_encoding[registers->getEncodingValue(member) % by_encoding.size()] = member;
      }
      if (llvm::StringRef(registers->getRegClassName(&members)) == "GR64") words = members.getID();
    }
  }

  llvm::MCTargetOptions options;
  std::unique_ptr<llvm::MCRegisterInfo> registers{
      architecture().createMCRegInfo(TripleArgument(triple))};
  std::unique_ptr<llvm::MCAsmInfo> syntax{
      architecture().createMCAsmInfo(*registers, TripleArgument(triple), options)};
  /// It decides only the padding, of which all CPUs with AVX2 decode the long forms quickly.
  std::unique_ptr<llvm::MCSubtargetInfo> cpu{
      architecture().createMCSubtargetInfo(TripleArgument(triple), "x86-64", "+fast-15bytenop")};
  std::vector<std::array<llvm::MCPhysReg, 32>> by_class;
  unsigned words = 0;
  llvm::MCPhysReg instruction_pointer = 0;
};

class Assembler {
 public:
  explicit Assembler(LLVMCodeGenFileType form) {
    context_.setObjectFileInfo(sections_.get());
    const llvm::Target& x86 = architecture();
    auto encoder = unique(x86.createMCCodeEmitter(instruction_table(), context_));
    auto backend =
        unique(x86.createMCAsmBackend(*tables_.cpu, *tables_.registers, tables_.options));
    if (form == LLVMObjectFile) {
      auto writer = backend->createObjectWriter(stream_);
      out_.reset(x86.createMCObjectStreamer(context_.getTargetTriple(), context_,
                                            std::move(backend), std::move(writer),
                                            std::move(encoder), *tables_.cpu));
    } else {
      out_.reset(x86.createAsmStreamer(
          context_, std::make_unique<llvm::formatted_raw_ostream>(stream_),
          OwnedPrinter(x86.createMCInstPrinter(context_.getTargetTriple(), 0, *tables_.syntax,
                                               instruction_table(), *tables_.registers)),
          nullptr, std::move(backend)));
    }
    out_->initSections(/*NoExecStack=*/true, *tables_.cpu);
  }

  void add(const Listing& function) {
    function_ = &function;
    labels_.assign(function.labels, nullptr);
    pool_ = context_.createTempSymbol();
    llvm::MCSymbol* start = context_.getOrCreateSymbol(function.name);
    out_->switchSection(context_.getELFSection(".text." + function.name, llvm::ELF::SHT_PROGBITS,
                                               llvm::ELF::SHF_ALLOC | llvm::ELF::SHF_EXECINSTR));
    out_->emitSymbolAttribute(start, llvm::MCSA_Global);
    out_->emitSymbolAttribute(start, llvm::MCSA_ELF_TypeFunction);
    align(cache_line_bytes);
    out_->emitLabel(start);
    for (const Instruction& instruction : function.code) {
      if (instruction.role == Role::label) {
        if (instruction.immediate) align(*instruction.immediate);
        out_->emitLabel(label(instruction.target));
      } else {
        out_->emitInstruction(translate(instruction), *tables_.cpu);
      }
    }
    align(cache_line_bytes);
    out_->emitLabel(pool_);
    out_->emitELFSize(start,
                      llvm::MCBinaryExpr::createSub(refer_to(pool_), refer_to(start), context_));
    out_->emitBytes(function.pool);
  }

  std::string finish() {
    out_->finish();
    out_.reset();
    return std::string(file_);
  }

 private:
  static const Tables& shared_tables() {
    static const Tables* const tables = std::make_unique<Tables>().release();
    return *tables;
  }

  void align(std::uint64_t bytes) {
    out_->emitCodeAlignment(llvm::Align(bytes), tables_.cpu.get());
  }

  llvm::MCSymbol* label(int number) {
    if (labels_[number] == nullptr) labels_[number] = context_.createTempSymbol();
    return labels_[number];
  }

  const llvm::MCExpr* refer_to(const llvm::MCSymbol* symbol) {
    return Reference::create(symbol, context_);
  }
  const llvm::MCExpr* refer_to(int symbol, const char* relocation) {
    return Reference::create(context_.getOrCreateSymbol(function_->symbols[symbol]),
                             relocation_named(*tables_.syntax, relocation), context_);
  }

  /// The part of a physical register that is in a class, as `eax` is of `rax`.
  [[nodiscard]] MCOperand register_in(unsigned register_class, Register number) const {
    if (number == none) return MCOperand::createReg(0);
    const int first = number >= physical::k0     ? physical::k0
                      : number >= physical::xmm0 ? physical::xmm0
                                                 : 0;
    return MCOperand::createReg(tables_.by_class[register_class][number - first]);
  }

  void add_address(llvm::MCInst& out, const Address& address) {
    using enum Address::Space;
    MCOperand base =
        register_in(tables_.words, address.space == frame ? physical::rsp : address.base);
    MCOperand displacement = MCOperand::createImm(address.displacement);
    if (address.space == pool || address.space == linker) {
      base = MCOperand::createReg(tables_.instruction_pointer);
      displacement = MCOperand::createExpr(
          address.space == linker
              ? refer_to(address.displacement, "gotpcrel")
              : llvm::MCBinaryExpr::createAdd(
                    refer_to(pool_), llvm::MCConstantExpr::create(address.displacement, context_),
                    context_));
    }
    const MCOperand segment = MCOperand::createReg(0);
    for (const MCOperand& part :
         {base, MCOperand::createImm(address.scale), register_in(tables_.words, address.index),
          displacement, segment}) {
      out.addOperand(part);
    }
  }

  llvm::MCInst translate(const Instruction& instruction) {
    llvm::MCInst out;
    out.setOpcode(instruction.opcode);
    const auto operands = instruction_table().get(instruction.opcode).operands();
    const auto add_register = [&](Register number) {
      out.addOperand(register_in(operands[out.size()].RegClass, number));
    };
    const std::optional<Address>& address = instruction.address;
    const bool starts_with_address =
        address && operands.front().OperandType == llvm::MCOI::OPERAND_MEMORY;
    if (instruction.target != none) {
      out.addOperand(MCOperand::createExpr(instruction.role == Role::jump
                                               ? refer_to(label(instruction.target))
                                               : refer_to(instruction.target, "plt")));
    }
    if (starts_with_address) add_address(out, *address);
    if (instruction.result != none) add_register(instruction.result);
    for (const Register source : instruction.sources) add_register(source);
    if (address && !starts_with_address) add_address(out, *address);
    if (instruction.immediate) out.addOperand(MCOperand::createImm(*instruction.immediate));
    if (out.size() != operands.size()) {
      fail("internal error: {} takes {} operands, but got {}",
           instruction_table().getName(instruction.opcode).str(), operands.size(), out.size());
    }
    return out;
  }

  const Tables& tables_ = shared_tables();
  llvm::MCContext context_{llvm::Triple(triple),
                           tables_.syntax.get(),
                           tables_.registers.get(),
                           tables_.cpu.get(),
                           nullptr,
                           &tables_.options};
  std::unique_ptr<llvm::MCObjectFileInfo> sections_{
      architecture().createMCObjectFileInfo(context_, /*PIC=*/true)};
  llvm::SmallString<0> file_;
  llvm::raw_svector_ostream stream_{file_};
  std::unique_ptr<llvm::MCStreamer> out_;

  const Listing* function_ = nullptr;
  std::vector<llvm::MCSymbol*> labels_;
  llvm::MCSymbol* pool_ = nullptr;
};

}  // namespace

std::string assemble(const std::vector<Listing>& functions, LLVMCodeGenFileType form) {
  const auto assembler = make_owned<Assembler>(form);
  for (const Listing& function : functions) assembler->add(function);
  return assembler->finish();
}

}  // namespace plait::backend::x86
