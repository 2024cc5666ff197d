#include "server/store/remote/location.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/base/files.h"
#include "common/base/text.h"

namespace cubind {
namespace {

struct Scheme {
  absl::string_view name;
  Location::Kind kind;
  std::vector<absl::string_view> options;
};

absl::StatusOr<Scheme> SchemeNamed(absl::string_view name) {
  using enum Location::Kind;
  const std::vector<Scheme> schemes = {
      {"redis", kRedis, {"password-file", "prefix", "expire"}},
      {"rediss", kRedis, {"password-file", "prefix", "expire", "ca-file", "cert-file", "key-file"}},
      {"http", kHttp, {"password-file", "token-file", "layout"}},
      {"https",
       kHttp,
       {"password-file", "token-file", "layout", "ca-file", "cert-file", "key-file"}},
      {"s3", kS3, {"endpoint", "addressing", "dialect", "region", "anonymous", "ca-file"}},
      {"file", kFolder, {}}};
  for (const Scheme& scheme : schemes) {
    if (absl::EqualsIgnoreCase(scheme.name, name)) return scheme;
  }
  return InvalidRequest("the URL must start with redis://, rediss://, http://, https://, s3:// ",
                        "or, for a folder, file://");
}

absl::Status SecretInUrl() {
  return InvalidRequest("a password does not belong in the URL, where other users can see it; ",
                        "put it in a file and add ?password-file=FILE");
}

absl::Status ReadUrlOptions(absl::string_view query, const Scheme& scheme, Location& location) {
  for (const absl::string_view item : absl::StrSplit(query, '&', absl::SkipEmpty())) {
    const std::pair<absl::string_view, absl::string_view> parts =
        absl::StrSplit(item, absl::MaxSplits('=', 1));
    const std::string name = absl::AsciiStrToLower(parts.first);
    const std::string value = PercentDecoded(parts.second);
    if (name != "read-only" && name != "trusted" && std::ranges::count(scheme.options, name) == 0) {
      return InvalidRequest(Quoted(name), " is not an option of ", scheme.name, "://, which takes ",
                            absl::StrJoin(scheme.options, ", "), scheme.options.empty() ? "" : ", ",
                            "trusted and read-only");
    }
    if (name == "read-only" || name == "trusted" || name == "anonymous") {
      bool on = true;
      if (!value.empty() && !absl::SimpleAtob(value, &on)) {
        return InvalidRequest(name, " is either true or false");
      }
      if (on) location.options[name] = "true";
      continue;
    }
    if (value.empty()) return InvalidRequest("the option ", name, " needs a value");
    location.options[name] = absl::EndsWith(name, "-file") ? FromWorkingFolder(value) : value;
  }
  location.read_only = location.options.erase("read-only") > 0;
  return absl::OkStatus();
}

}  // namespace

// Neither libevent 2.1 nor libcurl 7.88 parses all the URLs that the flag takes. Both refuse
// `file://my dir` and `http://me@example.com@host`. libevent refuses the option `?read-only` and an
// IPv6 zone, and libcurl refuses a relative folder and a space in a file's name.
absl::StatusOr<Location> Location::Parse(absl::string_view url) {
  url = absl::StripAsciiWhitespace(url);
  const size_t scheme_end = url.find("://");
  CUBIND_ASSIGN_OR_RETURN(const Scheme scheme,
                          SchemeNamed(scheme_end == url.npos ? "" : url.substr(0, scheme_end)));
  url.remove_prefix(scheme_end + 3);
  Location location{.kind = scheme.kind, .scheme = std::string(scheme.name)};
  // A password may hold any of the characters that end a host's name.
  const size_t at = scheme.kind == Kind::kFolder ? url.npos : url.rfind('@');
  if (at != url.npos) {
    if (url.substr(0, at).find_first_of(":/?") != url.npos) return SecretInUrl();
    location.user = PercentDecoded(url.substr(0, at));
    url.remove_prefix(at + 1);
  }
  auto [place, query] =
      std::pair<absl::string_view, absl::string_view>(absl::StrSplit(url, absl::MaxSplits('?', 1)));
  CUBIND_RETURN_IF_ERROR(ReadUrlOptions(query, scheme, location));
  while (absl::EndsWith(place, "/")) place.remove_suffix(1);
  if (place.empty()) return InvalidRequest("nothing follows ", scheme.name, "://");
  if (scheme.kind == Kind::kFolder) {
    location.path = FromWorkingFolder(PercentDecoded(place));
    return location;
  }
  if (!std::ranges::all_of(place, absl::ascii_isgraph) || absl::StrContains(place, '#')) {
    return InvalidRequest("write spaces, # and letters beyond ASCII in the URL as %XX");
  }
  const size_t slash = std::min(place.find('/'), place.size());
  location.authority = std::string(place.substr(0, slash));
  location.path = std::string(place.substr(slash));
  if (location.authority.empty()) return InvalidRequest("the URL names no host");
  return location;
}

std::string Location::Option(const std::string& name) const {
  const auto found = options.find(name);
  return found == options.end() ? "" : found->second;
}

std::string Location::ToString() const {
  const std::string prefix = Option("prefix");
  return EscapeInvalidUtf8(
      absl::StrCat(scheme, "://", authority, path, prefix.empty() ? "" : "?prefix=", prefix));
}

}  // namespace cubind
