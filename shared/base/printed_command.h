// Commands that a message tells the operator to run. Each stands between backticks and works as printed, so
// it is made whole where the message is made, and stays right on whichever node shows it. Thread-safe.
#pragma once

#include <string>
#include <string_view>

namespace redoubt {

// One word for a shell, whatever is in it. It has no backtick, and no control character.
std::string ShellWord(std::string_view text);
// A user's text for the prose around a command, where a backtick would start or end one.
std::string Mention(std::string_view text);

// Where this process's daemon is reached.
void SetOwnAddress(std::string address);
std::string OwnAddress();
// The options that name this process's key or certificates, each after a space. None for the default key.
void SetKeyArguments(std::string arguments);

// Such as "`redoubt forget b --node db1:7420 --database app`". `action` is printed as it is. An empty
// `database` or `operand` is left out.
std::string DaemonCommand(std::string_view action, std::string_view address, std::string_view database = {},
                          std::string_view operand = {});
std::string StatusCommandFor(std::string_view address = OwnAddress());

}  // namespace redoubt
