#include "client/cli/json.h"

#include <map>

#include "client/cli/report.h"
#include "common/base/text.h"
#include "common/plan/error_kind.h"

namespace cubind {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// `index` is negative for a field that is not repeated.
Json ValueJson(const Message& message, const FieldDescriptor* field, int index) {
  using Reflection = google::protobuf::Reflection;
  const auto get = [&](auto single, auto repeated) -> decltype(auto) {
    const Reflection* reflection = message.GetReflection();
    return index < 0 ? (reflection->*single)(message, field)
                     : (reflection->*repeated)(message, field, index);
  };
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return get(&Reflection::GetInt32, &Reflection::GetRepeatedInt32);
    case FieldDescriptor::CPPTYPE_INT64:
      return get(&Reflection::GetInt64, &Reflection::GetRepeatedInt64);
    case FieldDescriptor::CPPTYPE_UINT32:
      return get(&Reflection::GetUInt32, &Reflection::GetRepeatedUInt32);
    case FieldDescriptor::CPPTYPE_UINT64:
      return get(&Reflection::GetUInt64, &Reflection::GetRepeatedUInt64);
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return get(&Reflection::GetDouble, &Reflection::GetRepeatedDouble);
    case FieldDescriptor::CPPTYPE_FLOAT:
      return get(&Reflection::GetFloat, &Reflection::GetRepeatedFloat);
    case FieldDescriptor::CPPTYPE_BOOL:
      return get(&Reflection::GetBool, &Reflection::GetRepeatedBool);
    case FieldDescriptor::CPPTYPE_ENUM:
      return std::string(get(&Reflection::GetEnum, &Reflection::GetRepeatedEnum)->name());
    case FieldDescriptor::CPPTYPE_STRING:
      return EscapeInvalidUtf8(get(&Reflection::GetString, &Reflection::GetRepeatedString));
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return MessageJson(index < 0
                             ? message.GetReflection()->GetMessage(message, field)
                             : message.GetReflection()->GetRepeatedMessage(message, field, index));
  }
  return nullptr;
}

Json FieldJson(const Message& message, const FieldDescriptor* field) {
  if (!field->is_repeated()) {
    const bool absent = field->has_presence() && !message.GetReflection()->HasField(message, field);
    return absent ? Json() : ValueJson(message, field, -1);
  }
  Json items = Json::array();
  for (int i = 0; i < message.GetReflection()->FieldSize(message, field); ++i) {
    items.push_back(ValueJson(message, field, i));
  }
  if (!field->is_map()) return items;
  std::map<std::string, Json> sorted;
  for (Json& item : items) {
    const Json& key = item["key"];
    sorted[key.is_string() ? key.get<std::string>() : key.dump()] = std::move(item["value"]);
  }
  return sorted;
}

}  // namespace

void PrintJson(const Json& json) {
  Print(json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n");
}

Json ErrorJson(const v1::Error& error) {
  Json json = {{"kind", NameOf(error.kind())}, {"message", error.message()}};
  if (error.retry_after_ms() != 0) json["retry_after_ms"] = error.retry_after_ms();
  return json;
}

Json MessageJson(const Message& message) {
  Json json = Json::object();
  const google::protobuf::Descriptor* type = message.GetDescriptor();
  for (int i = 0; i < type->field_count(); ++i) {
    json[std::string(type->field(i)->name())] = FieldJson(message, type->field(i));
  }
  return json;
}

}  // namespace cubind
