#include "engines/nvcc/plan/private_names.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/base/digest.h"
#include "common/cuda/image/framing.h"

namespace cubind::engines::nvcc {

std::string WithOwnPrivateNames(std::string object, absl::string_view place) {
  const std::string usual = absl::StrCat("_", kUsualSeed);
  const auto header = RecordAt<Elf64_Ehdr>(object, 0);
  if (!IsElf(object) || !header || header->e_machine == EM_CUDA) return object;
  const std::string_view table = ElfSectionTable(object).value_or("");
  const auto section_at = [&](uint64_t index) {
    return RecordAt<Elf64_Shdr>(table, index * sizeof(Elf64_Shdr));
  };
  const auto data_of = [&](const std::optional<Elf64_Shdr>& section) {
    return section ? Slice(object, section->sh_offset, section->sh_size).value_or("") : "";
  };
  const std::string_view names = data_of(
      section_at(header->e_shstrndx == SHN_XINDEX ? section_at(0).value_or(Elf64_Shdr{}).sh_link
                                                  : header->e_shstrndx));

  const std::string own = absl::StrFormat("_%010u", Digest::Of(place).Start<uint32_t>());
  for (uint64_t i = 0; const auto section = section_at(i); ++i) {
    const std::string_view name = names.substr(std::min<size_t>(section->sh_name, names.size()));
    if (section->sh_type != SHT_STRTAB && !name.starts_with(".rodata._ZTS")) continue;
    const std::string_view data = data_of(section);
    for (size_t at = 0; (at = data.find(usual, at)) != std::string_view::npos; ++at) {
      std::ranges::copy(own, &object[section->sh_offset + at]);
    }
  }
  return object;
}

}  // namespace cubind::engines::nvcc
