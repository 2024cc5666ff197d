#include "client/warm/json_fields.h"

#include "absl/strings/escaping.h"
#include "common/text.h"

namespace cubind {

absl::StatusOr<JsonValue> ParseJsonObject(absl::string_view text) {
  thread_local simdjson::dom::parser parser;
  JsonValue value;
  switch (parser.parse(text.empty() ? "" : text.data(), text.size()).get(value)) {
    case simdjson::SUCCESS:
      if (value.is_object()) return value;
      return InvalidRequest("it is JSON, but not one object in braces");
    case simdjson::UTF8_ERROR:
      return InvalidRequest("it is not UTF-8; save the file as UTF-8");
    case simdjson::UNCLOSED_STRING:
      return InvalidRequest(
          "it is not valid JSON: it ends inside a string, so it may be cut short");
    case simdjson::UNESCAPED_CHARS:
      return InvalidRequest("it is not valid JSON: a string holds a tab or another control ",
                            "character that is not escaped");
    case simdjson::STRING_ERROR:
      return InvalidRequest("it is not valid JSON: a string holds a wrong backslash escape");
    default:
      return InvalidRequest("it is not valid JSON; it starts ", Quoted(text.substr(0, 40)));
  }
}

void JsonFields::Reject(absl::string_view name, absl::string_view wanted) const {
  status_.Update(InvalidRequest(Quoted(name), " must be ", wanted));
}

std::optional<JsonValue> JsonFields::Find(const char* name) const {
  JsonValue value;
  if (object_[name].get(value) != simdjson::SUCCESS || value.is_null()) return std::nullopt;
  return value;
}

template <typename T>
std::optional<T> JsonFields::Typed(const char* name, absl::string_view wanted) const {
  const std::optional<JsonValue> value = Find(name);
  if (!value) return std::nullopt;
  T typed{};
  if (value->get(typed) == simdjson::SUCCESS) return typed;
  Reject(name, wanted);
  return std::nullopt;
}

std::string JsonFields::Text(const char* name) const {
  return std::string(Typed<std::string_view>(name, "a string").value_or(""));
}

double JsonFields::Number(const char* name) const {
  return Typed<double>(name, "a number").value_or(0);
}

bool JsonFields::Bool(const char* name, bool otherwise) const {
  return Typed<bool>(name, "true or false").value_or(otherwise);
}

std::string JsonFields::BytesOf(JsonValue value, absl::string_view name) const {
  std::string_view text;
  if (value.get(text) == simdjson::SUCCESS) return std::string(text);
  std::string bytes;
  if (value["base64"].get(text) != simdjson::SUCCESS ||
      !absl::Base64Unescape({text.data(), text.size()}, &bytes)) {
    Reject(name, "a string");
  }
  return bytes;
}

std::string JsonFields::Bytes(const char* name) const {
  const std::optional<JsonValue> value = Find(name);
  return value ? BytesOf(*value, name) : "";
}

std::vector<JsonValue> JsonFields::List(const char* name) const {
  std::vector<JsonValue> items;
  if (const auto list = Typed<simdjson::dom::array>(name, "a list")) {
    for (const JsonValue item : *list) items.push_back(item);
  }
  return items;
}

std::vector<std::string> JsonFields::Texts(const char* name) const {
  std::vector<std::string> texts;
  for (const JsonValue item : List(name)) {
    std::string_view text;
    if (item.get(text) != simdjson::SUCCESS) Reject(name, "a list of strings");
    texts.emplace_back(text);
  }
  return texts;
}

std::vector<JsonFields> JsonFields::Objects(const char* name) const {
  std::vector<JsonFields> objects;
  for (const JsonValue item : List(name)) {
    if (!item.is_object()) Reject(name, "a list of objects");
    objects.push_back(Nested(item));
  }
  return objects;
}

std::vector<std::pair<std::string, JsonValue>> JsonFields::Members(const char* name) const {
  std::vector<std::pair<std::string, JsonValue>> members;
  if (const auto object = Typed<simdjson::dom::object>(name, "an object")) {
    for (const auto [key, value] : *object) members.emplace_back(key, value);
  }
  return members;
}

std::vector<std::string> JsonFields::Names() const {
  std::vector<std::string> names;
  simdjson::dom::object object;
  if (object_.get(object) == simdjson::SUCCESS) {
    for (const auto member : object) names.emplace_back(member.key);
  }
  return names;
}

}  // namespace cubind
