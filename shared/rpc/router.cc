#include "shared/rpc/router.h"

#include <algorithm>
#include <array>

#include "redoubt/v1/admin.pb.h"

namespace redoubt {
namespace {

constexpr Duration kFirstMessageTimeout = 30s;
constexpr auto kMethods = std::apply(
    [](const auto&... each) { return std::array{MethodInfo{each.path, each.right}...}; }, method::kAll);

const char* NameOf(Right right) {
  switch (right) {
    case Right::kMonitor:
      return "monitor";
    case Right::kRead:
      return "read";
    case Right::kMember:
      return "member";
    case Right::kOperator:
      return "operator";
  }
  return "";
}

}  // namespace

AdmittedCall Admit(std::string_view path, Rights rights, const std::shared_ptr<Call>& call) {
  const auto* const method = std::ranges::find(kMethods, path, &MethodInfo::path);
  if (method == kMethods.end())
    throw Error(Fault::kUsage, "the daemon knows no such call",
                "use the same version of redoubt on both sides");
  if (!rights.Has(method->right)) {
    throw Error(Fault::kRefused, fmt::format("{} needs the {} right", path, NameOf(method->right)),
                "use a key that has it");
  }
  v1::Addressed first;
  if (!call->Read(first, kFirstMessageTimeout)) throw Error(Fault::kUsage, "the call came without a request");
  return {*method, first.database(), first.exact_name(), first.SerializeAsString(), call};
}

}  // namespace redoubt
