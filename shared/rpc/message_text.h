#pragma once

namespace google::protobuf {
class Message;
}

namespace redoubt {

// Makes every string in it valid UTF-8, without which it could be neither sent nor printed as JSON.
void MendText(google::protobuf::Message& message);

}  // namespace redoubt
