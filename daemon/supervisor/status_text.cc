#include "daemon/supervisor/status_text.h"

#include "redoubt/v1/admin.pb.h"
#include "shared/base/text.h"

namespace redoubt {
namespace {

void MendText(google::protobuf::Message& message) {
  using Field = google::protobuf::FieldDescriptor;
  const google::protobuf::Reflection& access = *message.GetReflection();
  std::vector<const Field*> fields;
  access.ListFields(message, &fields);
  for (const Field* field : fields) {
    const bool text = field->type() == Field::TYPE_STRING, nested = field->type() == Field::TYPE_MESSAGE;
    if (!field->is_repeated()) {
      if (text) access.SetString(&message, field, ReplaceInvalid(access.GetString(message, field)));
      if (nested) MendText(*access.MutableMessage(&message, field));
      continue;
    }
    for (int i = 0; i < access.FieldSize(message, field); ++i) {
      if (text)
        access.SetRepeatedString(&message, field, i,
                                 ReplaceInvalid(access.GetRepeatedString(message, field, i)));
      if (nested) MendText(*access.MutableRepeatedMessage(&message, field, i));
    }
  }
}

}  // namespace

void Normalize(v1::NodeStatus& status) {
  for (v1::DatabaseStatus& database : *status.mutable_databases()) {
    database.mutable_lag();
    database.mutable_storage();
    for (v1::FollowerStatus& follower : *database.mutable_followers()) follower.mutable_lag();
  }
  MendText(status);
}

}  // namespace redoubt
