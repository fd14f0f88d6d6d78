#include "shared/rpc/methods.h"

#include <gmock/gmock.h>

#include <set>

#include "redoubt/v1/admin.pb.h"
#include "redoubt/v1/changes.pb.h"
#include "redoubt/v1/election.pb.h"
#include "redoubt/v1/proxy.pb.h"
#include "redoubt/v1/replication.pb.h"
#include "shared/rpc/cluster_key.h"
#include "shared/rpc/router.h"

namespace redoubt {
namespace {

using google::protobuf::Descriptor;
using testing::HasSubstr;

std::string Signature(std::string_view path, const Descriptor* request, const Descriptor* reply) {
  return fmt::format("{}({}) returns ({})", path, request->full_name(), reply->full_name());
}

template <typename Visitor>
void ForEachMethod(Visitor visit) {
  std::apply([&](const auto&... each) { (visit(each), ...); }, method::kAll);
}

TEST(Methods, TheTableAndTheServicesAgree) {
  std::vector<std::string> in_table, in_services;
  std::set<const google::protobuf::FileDescriptor*> files;
  ForEachMethod([&]<typename Request, typename Reply>(const Method<Request, Reply>& method) {
    in_table.push_back(Signature(method.path, Request::descriptor(), Reply::descriptor()));
    files.insert(Request::descriptor()->file());
  });
  for (const auto* file : files) {
    for (int s = 0; s < file->service_count(); ++s) {
      const auto& service = *file->service(s);
      for (int m = 0; m < service.method_count(); ++m) {
        const auto& method = *service.method(m);
        in_services.push_back(Signature(fmt::format("/{}/{}", service.full_name(), method.name()),
                                        method.input_type(), method.output_type()));
      }
    }
  }
  EXPECT_THAT(in_table, testing::UnorderedElementsAreArray(in_services));
}

TEST(Methods, EveryRequestNamesItsDatabaseWhereTheDaemonLooks) {
  ForEachMethod([]<typename Request, typename Reply>(const Method<Request, Reply>& method) {
    // A group's report is for the whole node, and must not seem to name one.
    const auto* const field = Request::descriptor()->FindFieldByNumber(v1::Addressed::kDatabaseFieldNumber);
    EXPECT_EQ(field == nullptr ? "" : field->name(), method.path == method::kExchange.path ? "" : "database")
        << method.path;
  });
}

TEST(Methods, ACallReachesItsHandlerOnlyWithTheRight) {
  Router<> router;
  router.Answer(method::kHead, [](const v1::HeadRequest& request) {
    v1::HeadReply reply;
    reply.set_epoch(request.hops());
    return reply;
  });
  const auto key = std::make_shared<Keyring>(GenerateClusterKey());
  const auto server = Server::Listen("127.0.0.1:0", key, [&](const std::string& path, const auto& call) {
    if (!router.Serve(Admit(path, {Right::kMonitor, Right::kRead}, call)))
      throw Error(Fault::kUsage, "no handler");
  });
  const auto channel = Channel::To(fmt::format("127.0.0.1:{}", server->port()), key);
  const auto refusal = [&]<typename Request, typename Reply>(const Method<Request, Reply>& method) {
    try {
      return channel->Ask(method, Request(), 60s).GetTypeName();
    } catch (const Error& error) {
      return std::string(error.what());
    }
  };

  v1::HeadRequest request;
  request.set_hops(7);
  EXPECT_EQ(channel->Ask(method::kHead, request, 60s).epoch(), 7);
  EXPECT_EQ(refusal(method::kStatus), "no handler");
  EXPECT_THAT(refusal(method::kPromote), HasSubstr("needs the operator right"));
  EXPECT_THAT(refusal(method::kSeed), HasSubstr("needs the member right"));
  EXPECT_THAT(refusal(Method<v1::Report, v1::Report>("/redoubt.v1.Admin/Other")), HasSubstr("no such call"));
}

}  // namespace
}  // namespace redoubt
