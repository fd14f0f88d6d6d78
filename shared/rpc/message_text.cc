#include "shared/rpc/message_text.h"

#include <google/protobuf/message.h>

#include "shared/base/text.h"

namespace redoubt {

void MendText(google::protobuf::Message& message) {
  using Field = google::protobuf::FieldDescriptor;
  const google::protobuf::Reflection& access = *message.GetReflection();
  std::vector<const Field*> fields;
  std::string scratch;
  access.ListFields(message, &fields);
  for (const Field* field : fields) {
    const bool text = field->type() == Field::TYPE_STRING, nested = field->type() == Field::TYPE_MESSAGE;
    if (!field->is_repeated()) {
      if (text && !IsUtf8(access.GetStringReference(message, field, &scratch)))
        access.SetString(&message, field, ReplaceInvalid(access.GetString(message, field)));
      if (nested) MendText(*access.MutableMessage(&message, field));
      continue;
    }
    for (int i = 0; i < access.FieldSize(message, field); ++i) {
      if (text && !IsUtf8(access.GetRepeatedStringReference(message, field, i, &scratch)))
        access.SetRepeatedString(&message, field, i,
                                 ReplaceInvalid(access.GetRepeatedString(message, field, i)));
      if (nested) MendText(*access.MutableRepeatedMessage(&message, field, i));
    }
  }
}

}  // namespace redoubt
