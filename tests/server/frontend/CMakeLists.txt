stator_add_test(frontend_test
  SOURCES grpc_test.cc request_test.cc
  LIBRARIES stator_frontend stator_metrics stator_server_fixtures)
