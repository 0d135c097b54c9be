# The wire protocol. Messages and gRPC stubs are separate targets, so that the codec needs no gRPC.
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)
set(wire_dir ${PROJECT_BINARY_DIR}/generated)
foreach(name health inference)
  set(stem ${wire_dir}/proto/${name})
  add_custom_command(
    OUTPUT ${stem}.pb.cc ${stem}.pb.h ${stem}.grpc.pb.cc ${stem}.grpc.pb.h
    COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out=${wire_dir} --grpc_out=${wire_dir}
            --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN} ${PROJECT_SOURCE_DIR}/proto/${name}.proto
    DEPENDS ${PROJECT_SOURCE_DIR}/proto/${name}.proto
    VERBATIM)
  list(APPEND message_sources ${stem}.pb.cc)
  list(APPEND stub_sources ${stem}.grpc.pb.cc)
endforeach()
add_custom_target(stator_wire_sources DEPENDS ${message_sources} ${stub_sources})
add_dependencies(stator_generated stator_wire_sources)

add_library(stator_wire_messages STATIC ${message_sources})
add_dependencies(stator_wire_messages stator_wire_sources)
target_include_directories(stator_wire_messages SYSTEM PUBLIC ${wire_dir})
target_link_libraries(stator_wire_messages PUBLIC stator_model_config)

find_library(GRPC_REFLECTION grpc++_reflection REQUIRED)
add_library(stator_wire_stubs STATIC ${stub_sources})
target_link_libraries(stator_wire_stubs
  PUBLIC stator_wire_messages ${GRPC_REFLECTION} PkgConfig::grpc)

add_library(stator_frontend STATIC
  field_count.cc
  frontends.cc
  grpc_frontend.cc
  grpc_health.cc
  grpc_inference.cc
  profile_json.cc
  raw_strings.cc
  request_decoder.cc
  responses.cc
  typed_contents.cc)
target_compile_definitions(stator_frontend PUBLIC STATOR_VERSION="${PROJECT_VERSION}")
target_link_libraries(stator_frontend
  PUBLIC stator_repository stator_wire_stubs nlohmann_json::nlohmann_json)
