#include "common/plan/key.h"

#include <endian.h>

#include "common/base/text.h"

namespace cubind {
namespace {

void AddCompileFields(const v1::CompileJob& job, KeyWriter& key) {
  key.Add("program", job.program_name()).Add("directory", job.real_directory());
  if (job.clean_files()) key.Add("files", "cleaned");
  for (const std::string& option : job.options()) key.Add("option", option);
  for (const std::string& name : job.name_expressions()) key.Add("name expression", name);
  for (const v1::Header& header : job.headers()) {
    key.Add("header", header.name()).Add("content", header.content());
  }
  key.Add("source", job.source());
}

void AddLinkFields(const v1::LinkJob& job, KeyWriter& key) {
  for (const std::string& option : job.options()) key.Add("link option", option);
  for (const v1::LinkInput& input : job.inputs()) {
    key.Add("input", input.name()).Add("content", input.object());
  }
}

void AddPackFields(const v1::PackJob& job, KeyWriter& key) {
  for (const std::string& option : job.options()) key.Add("pack option", option);
  for (const v1::PackJob::Part& part : job.parts()) {
    key.Add("part", absl::StrCat(part.format(), " ", part.arch())).Add("content", part.content());
  }
}

}  // namespace

KeyWriter::KeyWriter(absl::string_view domain, std::string* transcript) : transcript_(transcript) {
  Add("domain", domain);
}

KeyWriter& KeyWriter::Add(absl::string_view label, absl::string_view value) {
  for (const absl::string_view text : {label, value}) {
    const uint64_t length = htole64(text.size());
    hasher_.Add({reinterpret_cast<const char*>(&length), sizeof length}).Add(text);
  }
  if (transcript_ != nullptr) {
    constexpr size_t kLongestShown = 200;
    absl::StrAppend(transcript_, label, ": ",
                    value.size() <= kLongestShown
                        ? Quoted(value)
                        : absl::StrCat(value.size(), " bytes, sha256 ", Digest::Of(value).Hex()),
                    "\n");
  }
  return *this;
}

Digest KeyOf(const Plan& plan, const Tenant& tenant, std::string* transcript) {
  KeyWriter key("cubind key 1", transcript);
  key.Add("tenant", tenant.name).Add("tool", plan.tool.Hex());
  if (plan.job.has_compile()) AddCompileFields(plan.job.compile(), key);
  if (plan.job.has_link()) AddLinkFields(plan.job.link(), key);
  if (plan.job.has_pack()) AddPackFields(plan.job.pack(), key);
  return key.Finish();
}

}  // namespace cubind
