#pragma once

#include <string>

#include "shared/base/error.h"

namespace redoubt {

template <typename Request>
Request ParseRequest(const std::string& bytes) {
  Request request;
  if (!request.ParseFromString(bytes))
    throw Error(Fault::kUsage, "the request is not a valid " + request.GetTypeName());
  return request;
}

}  // namespace redoubt
