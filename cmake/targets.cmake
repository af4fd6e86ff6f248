# How every library, program and test of deltaq is declared.

option(DELTAQ_WERROR "Treat compiler warnings as errors" OFF)
option(DELTAQ_PCH "Precompile the headers of other libraries" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
# One translation unit for each target reads the libraries' headers seldom, and builds several times as fast.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(absl REQUIRED)
find_package(fmt REQUIRED)
find_package(Protobuf REQUIRED)

set(DELTAQ_WARNINGS -Wall -Wextra -Wpedantic -Wshadow -Wnon-virtual-dtor
    -Wno-missing-field-initializers $<$<BOOL:${DELTAQ_WERROR}>:-Werror>
    $<$<CXX_COMPILER_ID:Clang>:-Wthread-safety>
    # GCC 12 raises these inside the standard library, for correct code.
    "$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized;-Wno-restrict>"
    # A unity build makes GCC take each source file for a header.
    $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)

# The sets of precompiled headers. Each is built once, for all who name it.
set(DELTAQ_PCH_base <algorithm> <chrono> <filesystem> <functional> <map> <memory> <mutex>
    <optional> <set> <span> <string> <thread> <variant> <vector> <absl/status/statusor.h>
    <absl/container/flat_hash_map.h> <absl/time/time.h> <fmt/format.h>
    <google/protobuf/generated_message_reflection.h> <google/protobuf/map_field_inl.h>
    <google/protobuf/map_entry.h> <google/protobuf/extension_set.h>
    <google/protobuf/duration.pb.h> <google/protobuf/timestamp.pb.h>)
set(DELTAQ_PCH_grpc ${DELTAQ_PCH_base} <grpcpp/grpcpp.h> <grpcpp/impl/codegen/proto_utils.h>
    <grpcpp/impl/codegen/server_callback_handlers.h> <grpcpp/impl/codegen/method_handler.h>)
set(DELTAQ_PCH_test ${DELTAQ_PCH_base} <random> <gmock/gmock.h> <gtest/gtest.h>)

function(deltaq_precompile target set)
  if(NOT DELTAQ_PCH)
    return()
  endif()
  if(NOT TARGET deltaq_pch_${set})
    file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/pch/${set}/empty.cc CONTENT "")
    add_library(deltaq_pch_${set} OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/pch/${set}/empty.cc)
    target_link_libraries(deltaq_pch_${set} PRIVATE fmt::fmt)
    if(set STREQUAL "test")
      target_link_libraries(deltaq_pch_${set} PRIVATE GTest::gmock)
    endif()
    target_compile_options(deltaq_pch_${set} PRIVATE ${DELTAQ_WARNINGS})
    target_precompile_headers(deltaq_pch_${set} PRIVATE ${DELTAQ_PCH_${set}})
  endif()
  target_precompile_headers(${target} REUSE_FROM deltaq_pch_${set})
endfunction()

# The arguments of the three functions below:
#   SOURCES  default: the .cc files of the current folder
#   USES     what it links
#   PCH      base (the default; test for tests) or grpc
function(deltaq_configure target default_pch)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "PCH" "SOURCES;USES")
  if(NOT arg_SOURCES)
    file(GLOB arg_SOURCES CONFIGURE_DEPENDS *.cc)
  endif()
  if(NOT arg_PCH)
    set(arg_PCH ${default_pch})
  endif()
  target_sources(${target} PRIVATE ${arg_SOURCES})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(${target} PRIVATE ${DELTAQ_WARNINGS})
  target_link_libraries(${target} PUBLIC ${arg_USES} absl::statusor absl::time fmt::fmt)
  deltaq_precompile(${target} ${arg_PCH})
endfunction()

function(deltaq_library target)
  add_library(${target} STATIC)
  deltaq_configure(${target} base ${ARGN})
endfunction()

function(deltaq_program target)
  add_executable(${target})
  deltaq_configure(${target} base ${ARGN})
endfunction()

function(deltaq_test target)
  add_executable(${target})
  deltaq_configure(${target} test ${ARGN})
  target_link_libraries(${target} PRIVATE GTest::gmock_main)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
  add_test(NAME ${target} COMMAND ${target} --gtest_brief=1 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()

# Compiles .proto files, named relative to `root`, into a library. With GRPC, it
# holds their service stubs instead of their messages.
function(deltaq_proto_library target root)
  cmake_parse_arguments(PARSE_ARGV 2 arg "GRPC" "" "FILES;USES")
  set(out ${PROJECT_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${out})
  if(arg_GRPC)
    find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)
    set(flags --grpc_out=${out} --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN})
    set(suffix grpc.pb)
    set(pch grpc)
  else()
    set(flags --cpp_out=${out})
    set(suffix pb)
    set(pch base)
  endif()
  add_library(${target} STATIC)
  foreach(file ${arg_FILES})
    string(REGEX REPLACE "proto$" ${suffix} stem ${out}/${file})
    add_custom_command(OUTPUT ${stem}.cc ${stem}.h DEPENDS ${root}/${file}
      COMMAND protobuf::protoc -I ${root} ${flags} ${root}/${file})
    target_sources(${target} PRIVATE ${stem}.cc)
    set_source_files_properties(${stem}.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  endforeach()
  target_include_directories(${target} SYSTEM PUBLIC $<BUILD_INTERFACE:${out}>)
  target_link_libraries(${target} PUBLIC ${arg_USES} protobuf::libprotobuf PRIVATE fmt::fmt)
  target_compile_options(${target} PRIVATE ${DELTAQ_WARNINGS})
  deltaq_precompile(${target} ${pch})
endfunction()
