#include "server/store/remote/aws_identity.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <mutex>
#include <nlohmann/json.hpp>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "common/base/unique_fd.h"
#include "server/store/remote/credentials.h"

namespace cubind {
namespace {

constexpr absl::Duration kLongestProcess = absl::Seconds(60);
constexpr absl::Duration kRenewalMargin = absl::Minutes(5);
constexpr absl::Duration kPauseBetweenFetches = absl::Seconds(1);
constexpr char kRelativeUri[] = "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI";
constexpr char kFullUri[] = "AWS_CONTAINER_CREDENTIALS_FULL_URI";
// Where ECS and EKS give a container its credentials.
constexpr std::array kContainerAgents = {"169.254.170.2", "169.254.170.23", "[fd00:ec2::23]"};

std::string FormEncoded(absl::string_view text) {
  std::string encoded;
  for (const unsigned char c : text)
    encoded += absl::ascii_isalnum(c) ? std::string(1, c) : absl::StrFormat("%%%02X", c);
  return encoded;
}

// The text of the first such element. AWS's keys, tokens and codes need no escapes.
std::string XmlText(absl::string_view page, absl::string_view element) {
  const std::string tag = absl::StrCat("<", element, ">");
  const size_t start = page.find(tag);
  if (start == page.npos) return "";
  page.remove_prefix(start + tag.size());
  return std::string(absl::StripAsciiWhitespace(page.substr(0, page.find('<'))));
}

absl::StatusOr<AwsCredentials> Checked(const std::string& whose, AwsCredentials found,
                                       const std::string& expiry) {
  if (found.key_id.empty() || found.secret.empty())
    return Unavailable(whose, " gave no AccessKeyId and SecretAccessKey");
  if (!expiry.empty() && !absl::ParseTime(absl::RFC3339_full, expiry, &found.expiry, nullptr))
    return Unavailable(whose, " gave an Expiration that is not a time");
  if (std::ranges::any_of(found.key_id + found.session_token, absl::ascii_iscntrl))
    return InvalidRequest("the AWS key id or session token has a control character in it");
  return found;
}

absl::StatusOr<AwsCredentials> FromJson(const std::string& whose, const std::string& text,
                                        const char* token_field) {
  const auto json = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  const auto field = [&](const char* name) {
    return json.contains(name) && json[name].is_string() ? json[name].get<std::string>() : "";
  };
  return Checked(whose, {field("AccessKeyId"), field("SecretAccessKey"), field(token_field)},
                 field("Expiration"));
}

absl::StatusOr<AwsCredentials> FromProcess(const std::string& command) {
  const UniqueFd output(memfd_create("credentials", MFD_CLOEXEC));
  CUBIND_ASSIGN_OR_RETURN(
      const pid_t pid,
      Spawn({{"/bin/sh", "-c", command}, OwnEnvironment(), {{output.get(), STDOUT_FILENO}}}));
  int status = 0;
  for (const absl::Time end = absl::Now() + kLongestProcess; waitpid(pid, &status, WNOHANG) == 0;) {
    if (absl::Now() > end) kill(-pid, SIGKILL);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  if (status != 0) return Unavailable("credential_process failed; run it yourself to see why");
  return FromJson("credential_process", ContentOf(output.get()), "SessionToken");
}

// The authorization token must not travel in the clear, nor go to the instance's metadata service.
absl::StatusOr<std::string> ContainerUrl() {
  const std::string relative = FirstVariable({kRelativeUri});
  const std::string url = relative.empty() ? FirstVariable({kFullUri})
                                           : absl::StrCat("http://", kContainerAgents[0], relative);
  const Location place = Location::Parse(url.substr(0, url.find('?'))).value_or(Location());
  const std::string& host = place.authority;
  const auto is_host = [&](const std::string& name) {
    return host == name || absl::StartsWith(host, name + ":");
  };
  const bool is_loopback =
      is_host("localhost") || is_host("[::1]") ||
      (absl::StartsWith(host, "127.") && host.find_first_not_of("0123456789.:") == host.npos);
  if (place.kind == Location::Kind::kHttp && place.user.empty() &&
      (place.scheme == "https" || is_loopback || std::ranges::any_of(kContainerAgents, is_host))) {
    return url;
  }
  return InvalidRequest(relative.empty() ? kFullUri : kRelativeUri,
                        " must use https, or name this machine or the agent of ECS or EKS");
}

}  // namespace

std::string AmazonEndpoint(absl::string_view service, absl::string_view region) {
  return absl::StrCat("https://", service, ".", region, ".amazonaws.com",
                      absl::StartsWith(region, "cn-") ? ".cn" : "");
}

std::string AwsErrorCode(absl::string_view page) {
  constexpr size_t kLongestCode = 64;
  const std::string code = XmlText(page, "Code").substr(0, kLongestCode);
  return std::ranges::all_of(code, absl::ascii_isalnum) ? code : "";
}

absl::StatusOr<AwsIdentity::Choice> AwsIdentity::Choose(const AwsProfile& profile) {
  const AwsCredentials keys{FirstVariable({"AWS_ACCESS_KEY_ID"}),
                            FirstVariable({"AWS_SECRET_ACCESS_KEY"}),
                            FirstVariable({"AWS_SESSION_TOKEN"})};
  if (keys.key_id.empty() != keys.secret.empty())
    return InvalidRequest("set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither");
  const AwsCredentials in_files{profile.Setting("aws_access_key_id"),
                                profile.Setting("aws_secret_access_key"),
                                profile.Setting("aws_session_token")};
  const auto use_keys = [](const AwsCredentials& found) -> absl::StatusOr<Choice> {
    CUBIND_ASSIGN_OR_RETURN(AwsCredentials checked, Checked("", found, ""));
    return Choice{Source::kKeys, std::move(checked)};
  };
  if (!keys.key_id.empty()) return use_keys(keys);
  for (const Choice& web : {Choice{Source::kWebIdentity,
                                   {},
                                   FirstVariable({"AWS_WEB_IDENTITY_TOKEN_FILE"}),
                                   FirstVariable({"AWS_ROLE_ARN"}),
                                   FirstVariable({"AWS_ROLE_SESSION_NAME"})},
                            Choice{Source::kWebIdentity,
                                   {},
                                   profile.Setting("web_identity_token_file"),
                                   profile.Setting("role_arn"),
                                   profile.Setting("role_session_name")}}) {
    if (web.token_file.empty()) continue;
    if (web.role.empty())
      return InvalidRequest("a web identity token needs AWS_ROLE_ARN or role_arn");
    return web;
  }
  for (const char* other_way : {"role_arn", "sso_session", "sso_start_url"}) {
    if (profile.Setting(other_way).empty()) continue;
    return InvalidRequest("the AWS profile ", Quoted(profile.name()), " uses ", other_way,
                          ", which cubind cannot; give it a profile with `credential_process = ",
                          "aws configure export-credentials --profile NAME`");
  }
  if (!in_files.key_id.empty() && !in_files.secret.empty()) return use_keys(in_files);
  if (!profile.Setting("credential_process").empty()) return Choice{Source::kProcess};
  if (!FirstVariable({kRelativeUri, kFullUri}).empty()) {
    CUBIND_RETURN_IF_ERROR(ContainerUrl().status());
    return Choice{Source::kContainer};
  }
  return InvalidRequest("S3 needs credentials, but there are no keys for the profile ",
                        Quoted(profile.name()), " in ", profile.files(),
                        "; give the pod a role, set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, ",
                        "or add ?anonymous for a public bucket");
}

absl::Status AwsIdentity::CheckSetUp() {
  CUBIND_ASSIGN_OR_RETURN(const AwsProfile profile, AwsProfile::Read());
  return Choose(profile).status();
}

absl::StatusOr<std::string> AwsIdentity::Ask(const std::string& whom, HttpRequest request) {
  request.limit = 1 << 20;
  TransferDeadline deadline(kLongestFetch);
  absl::StatusOr<HttpResponse> response = client_.Send(request, deadline);
  if (!response.ok())
    return Unavailable(whom, " gave no credentials: ", response.status().message());
  if (response->status == 200) return std::move(response->body);
  return Unavailable(whom, " gave no credentials: HTTP status ", response->status, " ",
                     AwsErrorCode(response->body));
}

absl::StatusOr<AwsCredentials> AwsIdentity::FromWebIdentity(const Choice& choice,
                                                            const AwsProfile& profile) {
  CUBIND_ASSIGN_OR_RETURN(const std::string token, ReadSecret(choice.token_file));
  const std::string form = absl::StrCat(
      "Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleArn=", FormEncoded(choice.role),
      "&RoleSessionName=", choice.session.empty() ? "cubind" : FormEncoded(choice.session),
      "&WebIdentityToken=", FormEncoded(token));
  std::string url = profile.EndpointOf("sts");
  if (url.empty()) url = AmazonEndpoint("sts", region_);
  CUBIND_ASSIGN_OR_RETURN(const std::string page,
                          Ask("STS", {.url = url, .body = &form, .is_post = true}));
  return Checked("STS",
                 {XmlText(page, "AccessKeyId"), XmlText(page, "SecretAccessKey"),
                  XmlText(page, "SessionToken")},
                 XmlText(page, "Expiration"));
}

absl::StatusOr<AwsCredentials> AwsIdentity::FromContainer() {
  HttpRequest request{.avoids_proxy = true};
  CUBIND_ASSIGN_OR_RETURN(request.url, ContainerUrl());
  std::string token = FirstVariable({"AWS_CONTAINER_AUTHORIZATION_TOKEN"});
  if (const std::string file = FirstVariable({"AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"});
      !file.empty()) {
    CUBIND_ASSIGN_OR_RETURN(token, ReadSecret(file));
  }
  if (std::ranges::any_of(token, absl::ascii_iscntrl))
    return InvalidRequest("AWS_CONTAINER_AUTHORIZATION_TOKEN has a control character in it");
  if (!token.empty()) request.headers.push_back("Authorization: " + token);
  const std::string agent = "the container's credential agent";
  CUBIND_ASSIGN_OR_RETURN(const std::string text, Ask(agent, request));
  return FromJson(agent, text, "Token");
}

absl::StatusOr<AwsCredentials> AwsIdentity::Credentials() {
  CUBIND_ASSIGN_OR_RETURN(const AwsProfile profile, AwsProfile::Read());
  CUBIND_ASSIGN_OR_RETURN(const Choice choice, Choose(profile));
  if (choice.source == Source::kKeys) return choice.keys;
  const auto kept_if = [&](bool is_renewing) -> std::optional<absl::StatusOr<AwsCredentials>> {
    MutexLock lock(mutex_);
    const absl::Time now = absl::Now();
    const bool is_valid = kept_.ok() && now < kept_->expiry;
    if (now < renew_at_ || (is_renewing && is_valid)) return kept_;
    return std::nullopt;
  };
  // While one thread renews credentials that are still valid, the others go on with those.
  std::unique_lock<std::mutex> turn(renewing_, std::try_to_lock);
  if (auto kept = kept_if(!turn.owns_lock())) return *std::move(kept);
  if (!turn.owns_lock()) turn.lock();
  if (auto kept = kept_if(false)) return *std::move(kept);

  absl::StatusOr<AwsCredentials> fresh =
      choice.source == Source::kWebIdentity ? FromWebIdentity(choice, profile)
      : choice.source == Source::kProcess   ? FromProcess(profile.Setting("credential_process"))
                                            : FromContainer();
  MutexLock lock(mutex_);
  fetched_at_ = absl::Now();
  renew_at_ = fetched_at_ + kPauseBetweenFetches;
  if (fresh.ok()) {
    const absl::Duration life = fresh->expiry - fetched_at_;
    renew_at_ = std::max(renew_at_, fresh->expiry - std::min(kRenewalMargin, life / 2));
  }
  if (fresh.ok() || !kept_.ok() || kept_->expiry <= fetched_at_) kept_ = std::move(fresh);
  return kept_;
}

void AwsIdentity::RenewSoon() {
  MutexLock lock(mutex_);
  renew_at_ = std::min(renew_at_, fetched_at_ + 10 * kPauseBetweenFetches);
}

}  // namespace cubind
