// The floor under any server on this gRPC: it parses each request and answers with nothing.
#include "loadtest/baselines/bare_server.h"

int main() {
  return stator::baselines::ServeBare([](const auto& /*request*/, auto& /*response*/) {});
}
