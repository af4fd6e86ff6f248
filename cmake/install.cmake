# What `cmake --install` puts in place: the SDK and, if they are built, the programs.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

foreach(part sdk load model base services messages)
  set_target_properties(deltaq_${part} PROPERTIES EXPORT_NAME ${part})
  install(TARGETS deltaq_${part} EXPORT deltaq COMPONENT sdk
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
endforeach()
install(DIRECTORY base/include/ model/include/ client/sdk/include/ client/load/include/
  TYPE INCLUDE COMPONENT sdk)
install(DIRECTORY ${PROJECT_BINARY_DIR}/generated/deltaq TYPE INCLUDE COMPONENT sdk
  FILES_MATCHING PATTERN "*.pb.h" PATTERN "*.grpc.pb.h" EXCLUDE)
# Beside the headers, where protoc finds its own imports too.
install(DIRECTORY proto/deltaq TYPE INCLUDE COMPONENT sdk FILES_MATCHING PATTERN "*.proto")

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/deltaq)
write_basic_package_version_file(deltaq-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT deltaq NAMESPACE deltaq:: FILE deltaq-targets.cmake
  DESTINATION ${package_dir} COMPONENT sdk)
install(FILES cmake/deltaq-config.cmake ${PROJECT_BINARY_DIR}/deltaq-config-version.cmake
  DESTINATION ${package_dir} COMPONENT sdk)

if(NOT DELTAQ_PROGRAMS)
  return()
endif()

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME programs)
install(TARGETS deltaqd deltaq)
# systemd looks in lib, whatever the platform calls its folder of libraries.
install(DIRECTORY deploy/systemd/ DESTINATION lib/systemd/system PATTERN "*.conf" EXCLUDE)
install(FILES deploy/systemd/sysusers.conf DESTINATION lib/sysusers.d RENAME deltaq.conf)
install(FILES deploy/deltaqd.toml deploy/prometheus/alerts.yml
  DESTINATION ${CMAKE_INSTALL_DATADIR}/deltaq)
install(DIRECTORY docs TYPE DOC OPTIONAL)
install(FILES README.md TYPE DOC OPTIONAL)

install(CODE "set(completion_dir \"${CMAKE_INSTALL_DATADIR}/bash-completion/completions\")")
install(CODE [[
  cmake_path(ABSOLUTE_PATH completion_dir BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}")
  file(MAKE_DIRECTORY "$ENV{DESTDIR}${completion_dir}")
  execute_process(COMMAND "$<TARGET_FILE:deltaq>" completion bash
    OUTPUT_FILE "$ENV{DESTDIR}${completion_dir}/deltaq" COMMAND_ERROR_IS_FATAL ANY)
  list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${completion_dir}/deltaq")
]])
