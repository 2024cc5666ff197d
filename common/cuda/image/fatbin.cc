// Reads the code in fatbins. fatbin_entries.h finds it.
#include <lz4.h>
#include <zstd.h>

#include <algorithm>
#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_join.h"
#include "common/base/offsets.h"
#include "common/base/text.h"
#include "common/cuda/image/embedded_text.h"
#include "common/cuda/image/fatbin_entries.h"
#include "common/cuda/image/formats.h"
#include "common/cuda/image/unpacker.h"

namespace cubind {
namespace {

absl::Status AddCode(const StoredCode& stored, Unpacker& unpacker, std::vector<Code>& codes) {
  const CodeLabel& label = stored.label;
  if (label.kind == CodeLabel::Kind::kOther) return absl::OkStatus();
  Code code{.lto_ir = true};
  if (label.kind != CodeLabel::Kind::kLtoIr) {
    CUBIND_ASSIGN_OR_RETURN(const std::string_view bytes, unpacker.Unpack(stored));
    CUBIND_ASSIGN_OR_RETURN(
        code, label.kind == CodeLabel::Kind::kPtx ? ReadPtx(bytes) : ReadCubin(bytes));
  }
  code.arch.number = label.arch;
  if (label.variant != '\0') code.arch.variant = label.variant;
  if (stored.in_group) code.oldest_driver = std::max(code.oldest_driver, kOldestDriverForGroups);
  if (stored.compression == StoredCode::Compression::kLz4) code.compression = "lz4";
  if (stored.compression == StoredCode::Compression::kZstd) code.compression = "zstd";
  codes.push_back(std::move(code));
  return absl::OkStatus();
}

// Whether `test` holds for the entries of a fatbin that lies anywhere in `input`.
bool AnyFatbinIn(std::string_view input, absl::FunctionRef<bool(std::string_view)> test) {
  for (size_t at = 0; (at = input.find(kFatbinMagic)) != std::string_view::npos;) {
    input.remove_prefix(at);
    const auto entries = FatbinEntries(input);
    if (entries && test(*entries)) return true;
    input.remove_prefix(entries ? entries->data() + entries->size() - input.data()
                                : kFatbinMagic.size());
  }
  return false;
}

// Entries that cannot be read may be of a newer format, or a program's own data.
bool HaveCutCubin(std::string_view entries) {
  bool cut = false;
  Unpacker unpacker;
  ForEachCode(entries, [&](const StoredCode& code) {
    if (code.label.kind != CodeLabel::Kind::kSass) return;
    cut |= IsTruncatedImage(unpacker.Unpack(code).value_or(""));
  });
  return cut;
}

// NVIDIA does not say whether the driver goes by the section's name or by its type.
bool HasHostSection(std::string_view code) {
  constexpr uint32_t kHostSection = SHT_LOPROC + 0x87;
  if (!OffsetsOf(".nv.host", {code.data(), code.size()}).empty()) return true;
  const std::string_view table = IsElf(code) ? ElfSectionTable(code).value_or("") : "";
  for (uint64_t at = 0; const auto section = RecordAt<Elf64_Shdr>(table, at);
       at += sizeof(Elf64_Shdr)) {
    if (section->sh_type == kHostSection) return true;
  }
  return false;
}

bool AreAllLtoIr(std::string_view entries) {
  bool lto_ir = false;
  bool other = false;
  const char* fault = ForEachCode(entries, [&](const StoredCode& code) {
    lto_ir |= code.label.kind == CodeLabel::Kind::kLtoIr;
    other |= code.label.kind == CodeLabel::Kind::kSass || code.label.kind == CodeLabel::Kind::kPtx;
  });
  return fault == nullptr && lto_ir && !other;
}

}  // namespace

absl::StatusOr<std::string_view> Unpacker::Unpack(const StoredCode& code) {
  const std::string_view stored = code.stored;
  if (code.compression == StoredCode::Compression::kNone) {
    return stored.substr(code.offset, code.size);
  }
  if (stored.data() != source_) {
    const uint64_t size = code.unpacked_size;
    if (size > budget_ || stored.size() > kMaxImageBytes) {
      return LimitExceeded("the fatbin says that it unpacks to more than ",
                           HumanBytes(kMaxImageBytes), ", the most that is read; split it by arch");
    }
    budget_ -= size;
    source_ = nullptr;
    // Left uninitialised, so that a false size costs no memory.
    unpacked_ = std::make_unique_for_overwrite<char[]>(size);
    const bool whole =
        code.compression == StoredCode::Compression::kZstd
            ? ZSTD_decompress(unpacked_.get(), size, stored.data(), stored.size()) == size
            : LZ4_decompress_safe(stored.data(), unpacked_.get(), static_cast<int>(stored.size()),
                                  static_cast<int>(size)) == static_cast<int>(size);
    if (!whole) return Damaged("fatbin", "an entry does not decompress");
    source_ = stored.data();
  }
  return std::string_view(unpacked_.get() + code.offset, code.size);
}

bool LinksOnlyWithLto(std::string_view input) {
  return IsLtoIr(input) || AnyFatbinIn(input, AreAllLtoIr);
}

bool EmbeddedCodeHas(std::string_view object, std::string_view text) {
  // PTX spells a string as a list of numbers. A fatbin may hold it without the spaces.
  const std::vector<int> numbers(text.begin(), text.end());
  const std::string spaced = absl::StrJoin(numbers, ", ");
  const std::string packed = absl::StrJoin(numbers, ",");
  bool found = false;
  Unpacker unpacker;
  const auto search = [&](const StoredCode& stored) {
    const std::string_view code = unpacker.Unpack(stored).value_or("");
    const auto has = [&](std::string_view part) {
      return code.find(part) != std::string_view::npos;
    };
    found |= stored.label.kind == CodeLabel::Kind::kPtx ? has(spaced) || has(packed) : has(text);
  };
  return AnyFatbinIn(object, [&](std::string_view entries) {
    ForEachCode(entries, search);
    return found;
  });
}

bool MayHoldHostObject(std::string_view bytes) {
  Unpacker unpacker;
  bool found = false;
  const auto search = [&](const StoredCode& stored) {
    if (found || stored.label.kind == CodeLabel::Kind::kLtoIr) return;
    const absl::StatusOr<std::string_view> code = unpacker.Unpack(stored);
    found = !code.ok() || HasHostSection(*code);
  };
  return HasHostSection(bytes) ||
         (IsFatbin(bytes) && AnyFatbinIn(bytes, [&](std::string_view entries) {
            return ForEachCode(entries, search) != nullptr || found;
          }));
}

bool IsCutImage(std::string_view bytes) {
  if (bytes.starts_with(ELFMAG "\1"))  // ELFCLASS32, as from `gcc -m32`.
    return !ElfSectionTable<Elf32_Ehdr, Elf32_Shdr, Elf32_Phdr>(bytes);
  if (IsTruncatedImage(bytes)) return true;
  const auto elf = IsElf(bytes) ? RecordAt<Elf64_Ehdr>(bytes, 0) : std::nullopt;
  return (elf ? elf->e_machine != EM_CUDA : IsFatbin(bytes)) && AnyFatbinIn(bytes, HaveCutCubin);
}

absl::StatusOr<std::vector<Code>> ReadFatbin(std::string_view bytes) {
  std::vector<Code> codes;
  Unpacker unpacker;
  // A program's .nv_fatbin section is several fatbins, with padding between them.
  while (!bytes.empty()) {
    if (!IsFatbin(bytes)) return Damaged("fatbin", "it holds bytes that belong to no entry");
    const auto entries = FatbinEntries(bytes);
    if (!entries) return Damaged("fatbin", "it is shorter than its header says");
    absl::Status status;
    const char* fault = ForEachCode(*entries, [&](const StoredCode& code) {
      if (status.ok()) status = AddCode(code, unpacker, codes);
    });
    CUBIND_RETURN_IF_ERROR(status);
    if (fault != nullptr) return Damaged("fatbin", fault);
    bytes.remove_prefix(entries->data() + entries->size() - bytes.data());
    bytes.remove_prefix(std::min(bytes.find_first_not_of('\0'), bytes.size()));
  }
  if (codes.empty()) return InvalidRequest("the fatbin holds no SASS, PTX or LTO-IR");
  return codes;
}

}  // namespace cubind
