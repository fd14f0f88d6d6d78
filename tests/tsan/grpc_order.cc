// Tells ThreadSanitizer of the order that gRPC promises, and keeps by means that the sanitizer cannot see.
// These definitions stand between gRPC's C++ library and its core. Each edge joins the start of one operation
// to its own completion, so no other pair of accesses is excused.
#include <dlfcn.h>
#include <grpc/grpc.h>
#include <sanitizer/tsan_interface.h>

namespace {

template <auto& kFunction>
auto Real(const char* name) {
  static const auto real = reinterpret_cast<decltype(&kFunction)>(::dlsym(RTLD_NEXT, name));
  return real;
}

}  // namespace

grpc_call_error grpc_call_start_batch(grpc_call* call, const grpc_op* ops, size_t nops, void* tag,
                                      void* reserved) {
  __tsan_release(tag);
  return Real<grpc_call_start_batch>(__func__)(call, ops, nops, tag, reserved);
}

grpc_call_error grpc_server_request_call(grpc_server* server, grpc_call** call, grpc_call_details* details,
                                         grpc_metadata_array* request_metadata,
                                         grpc_completion_queue* cq_bound_to_call,
                                         grpc_completion_queue* cq_for_notification, void* tag_new) {
  __tsan_release(tag_new);
  return Real<grpc_server_request_call>(__func__)(server, call, details, request_metadata, cq_bound_to_call,
                                                  cq_for_notification, tag_new);
}

grpc_event grpc_completion_queue_next(grpc_completion_queue* cq, gpr_timespec deadline, void* reserved) {
  const grpc_event event = Real<grpc_completion_queue_next>(__func__)(cq, deadline, reserved);
  if (event.type == GRPC_OP_COMPLETE) __tsan_acquire(event.tag);
  return event;
}

// Whichever thread drops a slice last destroys its owner.
grpc_slice grpc_slice_new_with_user_data(void* p, size_t len, void (*destroy)(void*), void* user_data) {
  struct Owner {
    void (*destroy)(void*);
    void* data;
  };
  auto* const owner = new Owner{destroy, user_data};
  __tsan_release(owner);
  const auto acquire_and_destroy = [](void* pointer) {
    __tsan_acquire(pointer);
    auto* const last = static_cast<Owner*>(pointer);
    last->destroy(last->data);
    delete last;
  };
  return Real<grpc_slice_new_with_user_data>(__func__)(p, len, acquire_and_destroy, owner);
}
