// Linked into every program of the ThreadSanitizer build. TSAN_OPTIONS adds to these, or overrides them.

// - A report is a crash, because a daemon that is killed or calls quick_exit has no status to tell it by.
// - gRPC, Abseil and protobuf are not instrumented, so the sanitizer would see their calls of malloc and
//   memcpy, but not the atomics and futexes that order them.
extern "C" const char* __tsan_default_options() {
  return "halt_on_error=1 abort_on_error=1 ignore_noninstrumented_modules=1 atexit_sleep_ms=0";
}
