#pragma once

namespace redoubt {

namespace v1 {
class NodeStatus;
}

// Adds the parts that readers may count on, and mends text that is not UTF-8, such as a file's name.
void Normalize(v1::NodeStatus& status);

}  // namespace redoubt
