#include "server/compile/explain/recipe_store.h"

#include <algorithm>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "common/base/kernel_name.h"
#include "common/base/text.h"
#include "common/cuda/arch.h"
#include "common/records/cache_folder.h"
#include "common/records/records.h"

namespace cubind {
namespace {

// `room` is how much more content the Recipe may hold.
void FillText(v1::Recipe::Text& text, absl::string_view content, size_t& room) {
  text.set_digest(Digest::Of(content).bytes());
  if (content.size() > room) return;
  room -= content.size();
  text.set_content(std::string(content));
}

}  // namespace

v1::Recipe RecipeOf(const Plan& plan, const Digest& key, const Tenant& tenant) {
  const internal::Task& task = plan.task;
  const Locations& locations = plan.locations;
  const absl::string_view source =
      absl::StripPrefix(task.inputs(0).content(), locations.LineDirective());
  v1::Recipe recipe;
  v1::CompileSummary& summary = *recipe.mutable_summary();
  summary.set_name(locations.caller_name());
  summary.set_kernel(task.name_expressions().empty()
                         ? FirstKernelName({source.data(), source.size()})
                         : task.name_expressions(0));
  if (plan.tool->version != 0) summary.set_toolkit(CudaVersionName(plan.tool->version));
  summary.set_key(key.Hex());
  summary.set_arch(plan.arch);

  recipe.set_key(key.bytes());
  recipe.set_tenant(tenant.PrivateName());
  recipe.set_toolkit_digest(plan.tool->digest.bytes());
  *recipe.mutable_options() = task.arguments();
  recipe.mutable_options()->MergeFrom(task.environment());
  for (const auto* mounts : {&locations.client_mounts(), &locations.toolkit_mounts()}) {
    for (const v1::Mount& mount : *mounts) {
      v1::Mount& copy = *recipe.add_mounts() = mount;
      copy.set_name(EscapeInvalidUtf8(mount.name()));
    }
  }
  *recipe.mutable_name_expressions() = task.name_expressions();
  recipe.set_keyed_name(task.real_directory().empty() ? locations.BaseName()
                                                      : task.inputs(0).name());
  recipe.set_keyed_directory(task.real_directory());
  size_t room = size_t{1} << 20;
  FillText(*recipe.mutable_source(), source, room);
  for (const v1::Header& header : HeadersOf(task)) {
    v1::Recipe::Text& text = *recipe.add_headers();
    text.set_name(header.name());
    FillText(text, header.content(), room);
  }
  return recipe;
}

v1::Recipe RecipeOf(const v1::ArtifactRequest& upload, const Digest& key, const Tenant& tenant) {
  const v1::ArtifactKey& artifact = upload.upload().key();
  v1::Recipe recipe;
  recipe.set_is_artifact(true);
  recipe.set_key(key.bytes());
  recipe.set_tenant(tenant.PrivateName());
  recipe.mutable_summary()->set_name(artifact.kind());
  recipe.mutable_summary()->set_kernel(artifact.name());
  recipe.mutable_summary()->set_key(key.Hex());
  std::map<std::string, std::string> parts(upload.key_parts().begin(), upload.key_parts().end());
  if (parts.empty()) parts["key"] = artifact.hash();
  if (!artifact.variant().empty()) parts["variant"] = artifact.variant();
  for (const auto& [name, digest] : parts) {
    v1::Recipe::Text& part = *recipe.add_key_parts();
    part.set_name(name);
    part.set_digest(digest);
  }
  return recipe;
}

uint64_t RecipeStore::BudgetWithin(uint64_t cache_budget) {
  // The cap bounds the time of an explanation, which reads every Recipe.
  constexpr uint64_t kMost = uint64_t{128} << 20;
  return std::min(cache_budget / 16, kMost);
}

RecipeStore::RecipeStore(const std::string& cache_folder, uint64_t budget,
                         const std::vector<std::string>& read_only_caches)
    : store_(RecipeFolderOf(cache_folder), budget, /*quiet=*/true),
      folders_{CacheFolder(RecipeFolderOf(cache_folder))} {
  for (const std::string& cache : read_only_caches) folders_.emplace_back(RecipeFolderOf(cache));
}

void RecipeStore::Keep(v1::Recipe recipe, const v1::Entry& entry) {
  const Digest name = EntryKey(Digest::FromBytes(entry.key()).value_or(Digest()),
                               Digest::FromBytes(entry.set_digest()).value_or(Digest()));
  if (const std::optional<v1::Recipe> earlier = ReadRecipe(folders_.front(), name)) {
    // A Recipe that was imported from a bundle has no time.
    recipe.set_earlier_micros(std::max<int64_t>(earlier->summary().compiled_at_micros(), 1));
    // So that the plain compile that replaces a withdrawn Entry can be explained.
    recipe.set_shortcut(earlier->shortcut());
  }
  if (!entry.shortcut().empty()) recipe.set_shortcut(entry.shortcut());
  recipe.set_set_digest(entry.set_digest());
  recipe.set_failed(entry.failed());
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  recipe.mutable_summary()->set_compiled_at_micros(
      std::chrono::duration_cast<std::chrono::microseconds>(now).count());
  store_.Put(name, std::make_shared<const std::string>(ToRecord(recipe)));
}

absl::Status RecipeStore::ForEach(const Tenant& tenant,
                                  const std::function<absl::Status(v1::Recipe&)>& visit) const {
  const std::string owner = tenant.PrivateName();
  absl::Status status;
  for (const CacheFolder& folder : folders_) {
    folder.ForEach([&](const Digest& name, const FileStamp&) {
      if (!status.ok()) return;
      std::optional<v1::Recipe> recipe = ReadRecipe(folder, name);
      if (!recipe || recipe->tenant() != owner) return;
      if (&folder != folders_.data()) recipe->mutable_summary()->clear_compiled_at_micros();
      status = visit(*recipe);
    });
  }
  return status;
}

}  // namespace cubind
