# find_package(deltaq) defines deltaq::sdk and, for those who write a target, deltaq::load.

include(CMakeFindDependencyMacro)
find_dependency(Threads)
find_dependency(absl)
find_dependency(fmt)
find_dependency(OpenSSL)
find_dependency(Protobuf)
find_dependency(gRPC)
find_dependency(PkgConfig)
pkg_check_modules(LZ4 REQUIRED QUIET IMPORTED_TARGET liblz4)
pkg_check_modules(UTF8PROC REQUIRED QUIET IMPORTED_TARGET libutf8proc)
pkg_check_modules(XXHASH REQUIRED QUIET IMPORTED_TARGET libxxhash)

include("${CMAKE_CURRENT_LIST_DIR}/deltaq-targets.cmake")
