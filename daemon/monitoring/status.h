// A node's status, as programs and people read it.
#pragma once

#include <string>

#include "redoubt/v1/admin.pb.h"

namespace redoubt {

// One line, with every field under its name in the .proto file.
std::string ToJson(const google::protobuf::Message& message);

// A table of the databases and their followers, then whatever needs saying.
std::string StatusTable(const v1::NodeStatus& status);

}  // namespace redoubt
