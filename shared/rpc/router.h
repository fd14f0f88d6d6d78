// The serving side of the table of methods: admitting a call, and handing it to its typed handler.
#pragma once

#include <initializer_list>
#include <map>

#include "shared/rpc/rpc.h"

namespace redoubt {

// What a caller's key lets it do.
class Rights {
 public:
  constexpr Rights(std::initializer_list<Right> rights) {
    for (const Right right : rights) bits_ |= Bit(right);
  }
  static constexpr Rights All() { return {Right::kMonitor, Right::kRead, Right::kMember, Right::kOperator}; }

  constexpr bool Has(Right right) const { return (bits_ & Bit(right)) != 0; }

 private:
  static constexpr unsigned Bit(Right right) { return 1U << static_cast<unsigned>(right); }

  unsigned bits_ = 0;
};

// A call that its caller may make, with its first message.
struct AdmittedCall {
  MethodInfo method;
  std::string database;
  bool exact_name = false;  // See v1::Addressed.
  std::string request;      // As bytes, which only a Router reads.
  std::shared_ptr<Call> call;
};

// Waits for the first message. Throws if the method is unknown, or needs a right that the caller lacks.
AdmittedCall Admit(std::string_view path, Rights rights, const std::shared_ptr<Call>& call);

// A handler for each method that something serves. A handler takes the `Context`, if any, and then the
// request. It may block, and what it throws fails the call. Thread-safe once it is filled.
template <typename... Context>
class Router {
 public:
  // `handler(context..., request)` returns the only reply.
  template <typename Request, typename Reply, typename Handler>
  void Answer(const Method<Request, Reply>& method, Handler handler) {
    Run(method, [handler](Context&... context, const Request& request, Call& call) {
      const Reply reply = handler(context..., request);
      call.Write(reply);
    });
  }

  // `handler(context..., request, call)` writes the replies. The call ends when it returns.
  template <typename Request, typename Reply, typename Handler>
  void Run(const Method<Request, Reply>& method, Handler handler) {
    Keep(method, [handler](Context&... context, const Request& request, const std::shared_ptr<Call>& call) {
      handler(context..., request, *call);
      call->Finish();
    });
  }

  // The same, but the handler gets a share in the call, which goes on after it returns.
  template <typename Request, typename Reply, typename Handler>
  void Keep(const Method<Request, Reply>& method, Handler handler) {
    const auto parse_and_handle = [handler](Context&... context, const AdmittedCall& admitted) {
      Request request;
      if (!request.ParseFromString(admitted.request))
        throw Error(Fault::kUsage, "the request is not a valid " + request.GetTypeName());
      handler(context..., request, admitted.call);
    };
    const bool is_new = handlers_.emplace(method.path, parse_and_handle).second;
    REDOUBT_CHECK(is_new);
  }

  // False if the method has no handler here.
  [[nodiscard]] bool Serve(Context&... context, const AdmittedCall& admitted) const {
    const auto found = handlers_.find(admitted.method.path);
    if (found == handlers_.end()) return false;
    found->second(context..., admitted);
    return true;
  }

 private:
  std::map<std::string_view, std::function<void(Context&..., const AdmittedCall&)>> handlers_;
};

}  // namespace redoubt
